"""Rolled loops and branches.

A loop's body is kept once, so it must do the same in every round. To know that, the body's Python runs twice:
the second run must take the same steps as the first, and leave the kernel's variables as the first did.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from types import ModuleType

from rngd_jit.errors import ConstraintError, Location
from rngd_jit.isa.index import Counter, Truth
from rngd_jit.language.recorder import Level, Recorder
from rngd_jit.language.scalars import RuntimeInt
from rngd_jit.language.traced import Traced
from rngd_jit.origin import frames_within
from rngd_jit.source.program import Block, For, If, Rounds, Statement, Step, walk

_DEEPEST = 4
"""How many containers or attributes deep a variable is searched for tensors."""
_REMEDY = (
    "A rolled loop's body is traced for all of its rounds at once. Work numbers out from the loop's index, "
    "pass data through tensors made before the loop, or unroll it with range"
)


def next_counter(recorder: Recorder, trips: int) -> Counter:
    return Counter(sum(isinstance(each, Counter) for each in recorder.levels[-1].scope), trips)


class Range:
    """What `ctx.range` gives. Iterating over it traces the loop."""

    def __init__(self, recorder: Recorder, trips: int) -> None:
        self._recorder, self._trips = recorder, trips

    def __iter__(self) -> Iterator[RuntimeInt]:
        recorder = self._recorder
        recorder.check_current("this ctx.range")
        if self._trips < 1:
            return
        counter, stack, before = next_counter(recorder, self._trips), recorder.stack(), recorder.checkpoint()
        level = recorder.open(counter)
        yield RuntimeInt(recorder, level, counter)
        body = recorder.close(level)
        if self._trips > 1:
            variables, after = _variables(recorder), recorder.checkpoint()
            recorder.rewind(before)
            again = recorder.open(counter)
            yield RuntimeInt(recorder, again, counter)
            _check_repeated(level, (body, recorder.close(again)), (variables, _variables(recorder)))
            recorder.rewind(after)
        recorder.append(For(counter, body, stack, recorder.regions, before.buffers))


@contextmanager
def branch(recorder: Recorder, condition: Truth) -> Iterator[None]:
    stack, level = recorder.stack(), recorder.open(condition)
    try:
        yield
        body = recorder.close(level)
    finally:
        recorder.abandon(level)
    recorder.append(If(condition, body, stack, recorder.regions))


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


_Variables = dict[tuple[int, str], object]


def _variables(recorder: Recorder) -> _Variables:
    """The integers and the tensors that the variables of the kernel and of its helpers hold."""
    found: _Variables = {}
    for depth, frame in enumerate(frames_within(recorder.stacks.tracer)):
        for name, value in frame.f_locals.items():
            if isinstance(value, int) and name not in frame.f_code.co_freevars:
                found[depth, name] = value
            elif isinstance(value, RuntimeInt):
                found[depth, name] = value._value
            elif tensors := list(_tensors(value, _DEEPEST)):
                found[depth, name] = tensors
    return found


def _tensors(value: object, depth: int) -> Iterator[int]:
    if isinstance(value, Traced):
        yield value._made[2].number
        return
    is_foreign = not type(value).__module__.startswith("rngd_jit.") and not isinstance(
        value, type | ModuleType
    )
    held = (
        getattr(value, "__dict__", value)
        if is_foreign and not isinstance(value, dict | list | tuple)
        else value
    )
    if depth and isinstance(held, dict | list | tuple | deque):
        for member in held.values() if isinstance(held, dict) else held:
            yield from _tensors(member, depth - 1)


def _said(statement: Statement | None) -> str:
    """By its text, in which a NaN equals itself."""
    if isinstance(statement, Step):
        return repr((statement.name, statement.operands, statement.regions))
    if isinstance(statement, For | If):
        return repr((statement[0], len(statement.body)))
    return repr(len(statement.bodies)) if isinstance(statement, Rounds) else ""


def _check_repeated(
    loop: Level, bodies: tuple[Block, Block], variables: tuple[_Variables, _Variables]
) -> None:
    old, new = variables
    names = [f"`{key[1]}`" for key in old | new if old.get(key) != new.get(key)]
    where: Location | None = None
    for first, second in zip_longest(*map(walk, bodies)):
        if _said(first) != _said(second):
            where = (second or first).stack[0].location
            break
    carried = f"the Python variable {names[0]}" if names else "a Python variable"
    if where:
        problem = f"this step differs between rounds of the loop at {loop.location}, since {carried} changes"
        raise ConstraintError(f"{problem} from one round to the next. {_REMEDY}", where)
    if names:
        raise ConstraintError(f"{carried} is carried from one round to the next. {_REMEDY}", loop.location)
