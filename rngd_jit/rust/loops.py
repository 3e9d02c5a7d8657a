"""Loops. A `for` is rolled unless it has `#[unroll]`; `while` and `loop` are unrolled.

A rolled loop's body is read once, for all rounds. Where that cannot be done, the attempt is thrown away and
each round is read by itself, but the rounds are still kept apart and timed as a rolled loop's.
"""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from math import prod
from typing import Any

from rngd_jit.errors import KernelError, holding_warnings, located, warn
from rngd_jit.isa.index import Counter
from rngd_jit.language import control
from rngd_jit.language.recorder import Recorder, active
from rngd_jit.origin import Stack
from rngd_jit.rust import counters, frames, loop_rules, patterns
from rngd_jit.rust.budget import MAX_STEPS
from rngd_jit.rust.choices import stack_at
from rngd_jit.rust.counters import Need, RoundsDiffer
from rngd_jit.rust.differences import Copies, changing_constant
from rngd_jit.rust.statements import Jump, Statements
from rngd_jit.rust.syntax import LimitError, Node
from rngd_jit.rust.values import MAX_ROUNDS, Progression, Type, check_length
from rngd_jit.rust.variables import Env
from rngd_jit.sdk.spellings import unreleased
from rngd_jit.source.program import Block, For, Rounds, Statement, has_effects

_Round = Callable[[int], AbstractContextManager[None]]
"""Is around the round with that number."""
_END = object()
_SAMPLE = 4
"""If the second and third rounds of a body with no branch cost the same, so will the rest."""
_BRANCHING = re.compile(r"\b(if|match|while|break|continue|return|else)\b")


class Loops(Statements):
    """The part of the evaluator that repeats."""

    _rounds = 1
    """Of the `for` loops that are being read a round at a time, multiplied."""
    _certain = 1
    """The rounds of the loops with no branch that are around the code being read, multiplied."""
    _failed: dict[tuple[Node, Stack], Need | None] | None = None
    """The loops inside the outermost rolled one that are not tried again, or a nest would take ages."""

    def __init__(self) -> None:
        super().__init__()
        self._copies: Copies = {}

    def _for_expression(self, node: Node, env: Env, expected: Type) -> Any:
        if node in self.bodies.bounded:
            raise node.error(f"{unreleased('#[bound]')}; {loop_rules.GUARD}")
        items, recorder = self.evaluate(node["value"], env), active()
        if recorder is None:
            return self._each(node, env, items, self._copy)
        loop_rules.check_range(node, items, node in self.bodies.unrolled, recorder)
        if node in self.bodies.unrolled:
            return self._each(node, env, items, self._copy)
        around = self._failed
        self._failed = failed = {} if around is None else around
        try:
            key = node, stack_at(node, recorder)
            is_tried = isinstance(items, Progression) and key not in failed and self._wasted < MAX_STEPS
            if is_tried and items.numbers:
                if not (failure := self._attempt(node, env, items, recorder)):
                    return ()
                failed[key] = failure.need
                if items.is_long:
                    raise _too_long(failure.need, node)
            return self._apart(node, env, items, recorder, failed.get(key))
        finally:
            self._failed = around

    def _copy(self, count: int) -> AbstractContextManager[None]:
        """Is around a round of an unrolled loop."""
        recorder = active()
        if recorder is None or self._failed is None:  # no rolled loop will compare its rounds
            return contextlib.nullcontext()
        return self._noting(recorder.levels[-1].statements, count)

    @contextlib.contextmanager
    def _noting(self, statements: list[Statement], count: int) -> Iterator[None]:
        first = len(statements)
        try:
            yield
        finally:
            for each in statements[first:]:
                self._copies[id(each)] = each, (count, *self._copies.get(id(each), (each, ()))[1])

    def _attempt(self, node: Node, env: Env, items: Progression, recorder: Recorder) -> RoundsDiffer | None:
        """Records the loop with one body; or leaves everything as it was, and says why."""
        numbers, before, steps = items.numbers, recorder.checkpoint(), self.budget.steps
        counter = control.next_counter(recorder, (numbers[-1] - numbers[0]) // numbers.step + 1)
        try:
            with holding_warnings() as warnings:
                body = self._once(node, env, items, counter, recorder)
        except (RoundsDiffer, KernelError, Jump, RecursionError) as error:
            recorder.rewind(before)
            self._wasted, self.budget.steps = self._wasted + self.budget.steps - steps, steps
            if isinstance(error, RoundsDiffer):
                if counter in error.counters:
                    return error
                raise
            if isinstance(error, KernelError) and items.is_long:
                raise
            return RoundsDiffer()  # if the error is real, a round will meet it with plain numbers
        if body:
            recorder.append(For(counter, body, stack_at(node, recorder), recorder.regions, before.buffers))
        for warning in warnings:
            warn(*warning)
        return None

    def _once(self, node: Node, env: Env, items: Progression, counter: Counter, recorder: Recorder) -> Block:
        with located(node.location):
            level = recorder.open(counter)
        try:
            with frames.inside(frames.Loop(node, counter)):
                inner = env.inner()
                self.bind(node["pattern"], counters.progression(items.numbers, items.kind, counter), inner)
                if jump := self._round(node, inner):
                    raise jump
        finally:
            recorder.abandon(level)
        return tuple(level.statements)

    def _apart(self, node: Node, env: Env, items: Any, recorder: Recorder, need: Need | None) -> Any:
        """Records the loop with a body for each round."""
        bodies: list[Block] = []
        try:
            result = self._each(node, env, items, lambda _: control.grouped(recorder, bodies))
        except Jump as left:
            result = left
        if not need and isinstance(result, Jump) and len(bodies) > 1:  # the first round did not take it
            jump = result.node.parts[0].text
            need = Need(f"the condition of a `{jump}`", result.node.location, is_bound=True)
        if not bodies[-1]:  # it only found that there are no more
            bodies.pop()
        loop = Rounds(tuple(bodies), stack_at(node, recorder), recorder.regions)
        if any(bodies):
            recorder.append(loop)
        if has_effects((loop,)):
            rolled = prod(each.trips for each in recorder.levels[-1].scope if isinstance(each, Counter))
            _check_rounds(rolled * self._rounds * len(bodies), node)
            if need := need or changing_constant(loop, self._copies):
                loop_rules.refuse_changing(need, node, items, recorder)
        if isinstance(result, Jump):
            raise result
        return result

    def _each(self, node: Node, env: Env, items: Any, around: _Round) -> Any:
        self.spend_on([items] if isinstance(items, Progression) else [], node)
        rounds, outer = patterns.elements(items, node["value"]), self._rounds
        self._rounds *= len(rounds) if isinstance(rounds, list) else 1
        try:
            _check_rounds(self._rounds, node)  # better than to find out a step at a time
            with frames.inside(frame := frames.Loop(node, is_unrolled=node in self.bodies.unrolled)):
                return self._loop(node, env, rounds, partial(_entered, frame, around))
        finally:
            self._rounds = outer

    def _while_expression(self, node: Node, env: Env, expected: Type) -> Any:
        return self._loop(node, env, itertools.count(), self._copy)

    _loop_expression = _while_expression

    def _loop(self, node: Node, env: Env, rounds: Iterable[Any], around: _Round) -> Any:
        outer, total = self._certain, 1
        if not _BRANCHING.search(node["body"].text) and node.kind != "while_expression":
            total = (
                len(rounds)
                if isinstance(rounds, list)
                else MAX_ROUNDS
                if node.kind == "loop_expression"
                else 1
            )
            is_fixed = not any(map(env.find, (node.get("value") or node.parts[0]).walk()))
            total *= outer if is_fixed else 1
        self._certain = total
        try:
            return self._repeat(node, env, iter(rounds), around)
        finally:
            self._certain = outer

    def _repeat(self, node: Node, env: Env, rounds: Iterator[Any], around: _Round) -> Any:
        marks: list[int] = []
        for count in itertools.count(1):
            with around(count):  # an iterator's closures may do work too
                if (each := next(rounds, _END)) is _END:
                    break
                inner = env.inner()
                if node.kind == "for_expression":
                    self.bind(node["pattern"], each, inner)
                elif node.kind == "while_expression":
                    goes_on = self.truth(node["condition"], inner)
                    if not counters.constant(goes_on, "the condition of a `while`", node, is_bound=True):
                        break
                check_length(count, node)
                if count <= _SAMPLE:
                    marks.append(self.budget.steps)
                    self._foresee(node, marks)
                if jump := self._round(node, inner):
                    return jump.value
        return ()

    def _foresee(self, node: Node, marks: list[int]) -> None:
        """Refuses now a loop that would pass the limit. `marks` has the steps before each round so far."""
        costs = {later - earlier for earlier, later in itertools.pairwise(marks[1:])}
        if len(marks) == _SAMPLE and len(costs) == 1 and costs.pop() * self._certain > MAX_STEPS:
            self.spend(MAX_STEPS, node)

    def _round(self, node: Node, env: Env) -> Jump | None:
        """Runs the body, and gives the `break` that ends this loop, if it meets one."""
        label = node.first("label")
        try:
            self.evaluate(node["body"], env)
        except Jump as jump:
            if jump.node.kind == "return_expression" or jump.label not in (None, label and label.variable):
                raise
            if jump.node.kind == "break_expression":
                return jump
        return None


def _entered(frame: frames.Loop, around: _Round, count: int) -> AbstractContextManager[None]:
    frame.visits.clear()
    return around(count)


def _too_long(need: Need | None, node: Node) -> LimitError:
    reason = (
        f"{need.what} at {need.location} must be a constant"
        if need
        else "it changes an outer variable, jumps, or uses its counter in more than arithmetic and `if`"
    )
    return LimitError(
        f"this loop must be read a round at a time, since {reason}; such a loop has a limit of "
        f"{MAX_ROUNDS:,} rounds",
        node.location,
    )


def _check_rounds(rounds: int, node: Node) -> None:
    if rounds > MAX_STEPS:
        message = f"nested loops unroll to {rounds:,} rounds, past the limit of {MAX_STEPS:,}"
        raise LimitError(message, node.location)
