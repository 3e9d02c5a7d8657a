"""The rounds in which something runs, and what expressions come to in all of them at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from rngd_jit.errors import ArgumentError, KernelError, Location
from rngd_jit.isa import index
from rngd_jit.isa.index import Arithmetic, Compare, Counter, Int, Joined, Scalar, Select, Truth

Scope = tuple[Counter | Truth, ...]
"""The loops and conditions around something, outermost first."""
Integers = NDArray[Any]

_WIDEST = 1 << 31
"""Operands this large could overflow 64 bits, so they are worked on as Python's integers."""


def _is_wide(values: Integers) -> bool:
    return bool(values.max(initial=0) >= _WIDEST or values.min(initial=0) <= -_WIDEST)


@attrs.frozen(eq=False)
class Rounds:
    """`count` rounds, in order, with each counter's value in each."""

    scalars: Mapping[str, int]
    if_unknown: bool
    """What a comparison is taken to be if it needs a scalar that is not among `scalars`."""
    count: int = 1
    counters: dict[Counter, Integers] = attrs.Factory(dict)

    def within(self, scope: Iterable[Counter | Truth]) -> Rounds:
        rounds = self
        for each in scope:
            rounds = rounds._repeated(each) if isinstance(each, Counter) else rounds._where(each)
        return rounds

    def _repeated(self, counter: Counter) -> Rounds:
        counters = {outer: values.repeat(counter.trips) for outer, values in self.counters.items()}
        counters[counter] = np.tile(np.arange(counter.trips), self.count)
        return attrs.evolve(self, count=self.count * counter.trips, counters=counters)

    def _where(self, condition: Truth) -> Rounds:
        kept = self.truths(condition)
        counters = {counter: values[kept] for counter, values in self.counters.items()}
        return attrs.evolve(self, count=int(kept.sum()), counters=counters)

    def only(self, at: int) -> Rounds:
        counters = {counter: values[at : at + 1] for counter, values in self.counters.items()}
        return attrs.evolve(self, count=1, counters=counters)

    def knows(self, value: Int | Truth) -> bool:
        return index.scalars_in(value) <= self.scalars.keys()

    def values(self, value: Int) -> Integers:
        """One for each round; 0 if it needs a scalar that is not known."""
        with np.errstate(divide="ignore"):  # where it matters, a requirement has ruled that out
            return np.broadcast_to(self._value(value) if self.knows(value) else 0, self.count)

    def _value(self, value: Int) -> Any:
        if isinstance(value, Arithmetic):
            left, right = np.asarray(self._value(value.left)), np.asarray(self._value(value.right))
            if _is_wide(left) or _is_wide(right):
                left, right = left.astype(object), right.astype(object)
                right = right + (right == 0) if value.sign in ("//", "%") else right
            return index.ARITHMETIC[value.sign](left, right)
        if isinstance(value, Select):
            arms = [np.asarray(self._value(each)) for each in (value.then, value.otherwise)]
            then, otherwise = (each.astype(object) for each in arms) if any(map(_is_wide, arms)) else arms
            return np.where(self.truths(value.condition), then, otherwise)
        if isinstance(value, Scalar):
            return self.scalars[value.name]
        return self.counters[value] if isinstance(value, Counter) else value

    def truths(self, condition: Truth) -> NDArray[np.bool_]:
        if isinstance(condition, Joined):
            left, right = self.truths(condition.left), self.truths(condition.right)
            return left & right if condition.sign == "&" else left | right
        if isinstance(condition, Compare) and self.knows(condition):
            sides = self.values(condition.left), self.values(condition.right)
            return np.asarray(index.COMPARISONS[condition.sign](*sides), bool)
        return np.full(self.count, condition if isinstance(condition, bool) else self.if_unknown)


class Requirement(NamedTuple):
    """A rule about a number that only the device knows."""

    scope: Scope
    condition: Truth
    subject: Int
    explain: Callable[[int], KernelError]
    """Gives the error for a value of `subject` that breaks it."""
    location: Location

    def check(self, scalars: Mapping[str, int]) -> None:
        """In the rounds that are sure to run. Only a scalar's value can make it an `ArgumentError`."""
        rounds = Rounds(scalars, if_unknown=False).within(self.scope)
        if not (broken := rounds.truths(index.negated(self.condition))).any():
            return
        at = int(broken.argmax())
        error = self.explain(int(rounds.values(self.subject)[at]))
        causes = [f"{name}={scalars[name]:,}" for name in sorted(self.scalars & scalars.keys())]
        kind = ArgumentError if causes else type(error)
        if rounds.counters:
            causes.append(f"round {', '.join(str(values[at]) for values in rounds.counters.values())}")
        raise kind(f"{error.message} (at {' and '.join(causes)})", self.location)

    @property
    def scalars(self) -> set[str]:
        """Those that decide whether it holds, or whether it has to."""
        return set().union(*map(index.scalars_in, (*self.scope, self.condition)))
