"""Rolled loops and branches.

A loop's body is kept once, so it must do the same in every round. To know that, the body's Python runs twice:
the second run must take the same steps as the first, and leave the kernel's variables as the first did. If
any other state moves, such as a list or an iterator, it runs for every round, and each is held to the first.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, zip_longest
from typing import NoReturn

from rngd_jit.errors import ConstraintError, Location
from rngd_jit.isa.index import Counter, Truth
from rngd_jit.language import host_code
from rngd_jit.language.recorder import Level, Recorder
from rngd_jit.language.scalars import RuntimeInt
from rngd_jit.language.variables import Variables
from rngd_jit.origin import blamed, frames_within
from rngd_jit.source.program import Block, For, If, Rounds, Statement, Step, walk

_REMEDY = (
    "A rolled loop's body is traced for all of its rounds at once. Work numbers out from the loop's index, "
    "pass data through tensors made before the loop, or unroll it with range"
)
_NOT_ENTERED = "ctx.when guards only the body of a with statement; write `with ctx.when(condition):`"


def next_counter(recorder: Recorder, trips: int) -> Counter:
    return Counter(sum(isinstance(each, Counter) for each in recorder.levels[-1].scope), trips)


class Range:
    """What `ctx.range` gives. Iterating over it traces the loop."""

    def __init__(self, recorder: Recorder, trips: int) -> None:
        self._recorder, self._trips = recorder, trips

    def __iter__(self) -> Iterator[RuntimeInt]:
        return self._rounds(is_alone=host_code.starts_a_loop(sys._getframe(1)))

    def __reversed__(self) -> NoReturn:
        raise ConstraintError(f"a rolled loop counts up from 0; use `{self._trips - 1} - index` to go down")

    def _rounds(self, is_alone: bool) -> Iterator[RuntimeInt]:
        recorder = self._recorder
        recorder.check_current("this ctx.range")
        if self._trips < 1:
            return
        counter, stack, before = next_counter(recorder, self._trips), recorder.stack(), recorder.checkpoint()
        level = recorder.open(counter)
        yield RuntimeInt(recorder, level, counter)
        body = recorder.close(level)
        first, after = _variables(recorder), recorder.checkpoint()
        for at in range(1, self._trips):
            recorder.rewind(before)
            again = recorder.open(counter)
            yield RuntimeInt(recorder, again, counter)
            where = _first_difference(body, recorder.close(again))
            if where or at in (1, self._trips - 1):
                now = _variables(recorder)
                _check_repeated(level, where, [name for _, name in now.changed_since(first)])
                if is_alone and now.rest == first.rest:
                    break
        recorder.rewind(after)
        recorder.append(For(counter, body, stack, recorder.regions, before.buffers))


class Branch:
    """What `ctx.when` gives. Its body's Python always runs, so that must decide nothing that follows."""

    def __init__(self, recorder: Recorder, condition: Truth) -> None:
        self._recorder, self._condition = recorder, condition
        if (caller := next(frames_within(recorder.stacks.tracer), None)) and host_code.drops_result(caller):
            raise ConstraintError(_NOT_ENTERED)

    def __bool__(self) -> NoReturn:
        raise ConstraintError(_NOT_ENTERED)

    def __enter__(self) -> None:
        recorder = self._recorder
        self._frames = list(islice(frames_within(recorder.stacks.tracer), self._condition is not True))
        if self._frames and (jump := host_code.jump_out(self._frames[0])):
            raise ConstraintError(
                f"Python would take this {jump[0]} whatever the condition of the ctx.when around it; put the "
                "work that it skips under ctx.when(~condition)",
                jump[1],
            )
        self._before, self._values = Variables(self._frames), recorder.values
        self._stack, self._level = recorder.stack(), recorder.open(self._condition)

    def __exit__(self, failure: object, *_: object) -> None:
        recorder = self._recorder
        try:
            if failure is None:
                self._check_variables()
                body = recorder.close(self._level)
                recorder.append(If(self._condition, body, self._stack, recorder.regions))
        finally:
            recorder.abandon(self._level)
            self._frames = []

    def _check_variables(self) -> None:
        now = Variables(self._frames)
        for key in now.changed_since(self._before):
            held = now.own.get(key)
            is_new = isinstance(held, list) and max(held) >= self._values  # refused where it is used
            if key in self._before.own and not is_new and host_code.may_read(self._frames[0], key[1]):
                raise ConstraintError(
                    f"the Python variable `{key[1]}` is changed under this ctx.when and read afterwards, but "
                    "Python changes it whatever the condition. Move the work that reads it under the "
                    "ctx.when, and the other case under ctx.when(~condition)",
                    self._level.location,
                )


@contextmanager
def grouped(recorder: Recorder, bodies: list[Block]) -> Iterator[None]:
    """Takes what is recorded inside as one round of a `Rounds`. Its tensors stay valid afterwards."""
    statements = recorder.levels[-1].statements
    first = len(statements)
    try:
        yield
    finally:
        bodies.append(tuple(statements[first:]))
        del statements[first:]


def _variables(recorder: Recorder) -> Variables:
    return Variables(frames_within(recorder.stacks.tracer))


def _said(statement: Statement | None) -> str:
    """By its text, in which a NaN equals itself."""
    if isinstance(statement, Step):
        return repr((statement.name, statement.operands, statement.regions))
    if isinstance(statement, For | If):
        return repr((statement[0], len(statement.body)))
    return repr(len(statement.bodies)) if isinstance(statement, Rounds) else ""


def _first_difference(one: Block, other: Block) -> Location | None:
    pairs = zip_longest(walk(one), walk(other))
    return next((blamed((b or a).stack).location for a, b in pairs if _said(a) != _said(b)), None)


def _check_repeated(loop: Level, where: Location | None, names: list[str]) -> None:
    """`where` is a step that differs between two rounds, and `names` are the variables that do."""
    carried = f"the Python variable `{names[0]}`" if names else "a Python variable"
    if where:
        problem = f"this step differs between rounds of the loop at {loop.location}, since {carried} changes"
        raise ConstraintError(f"{problem} from one round to the next. {_REMEDY}", where)
    if names:
        raise ConstraintError(f"{carried} is carried from one round to the next. {_REMEDY}", loop.location)
