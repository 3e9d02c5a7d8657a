"""Whether two traces do the same work, whatever their buffers, axes, loops and scalars are called."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from rngd_jit.dtypes import SCALAR_TYPES
from rngd_jit.errors import ArgumentError
from rngd_jit.isa.control import Barrier, End, For, If, Round, blocks
from rngd_jit.isa.index import Condition, Expr, nodes
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Buffer
from rngd_jit.isa.rounds import Rounds, Scope
from rngd_jit.isa.trace import Trace
from rngd_jit.mapping import Mapping
from rngd_jit.mapping.terms import Symbol

_OF_THE_TEXT = (
    "number",
    "location",
    "stack",
    "regions",
    "reads",
    "writes",
    "buffers",
    "name",
    "label",
    "config",
)
"""Fields that do not bear on the work, or follow from others."""
_TRIALS = 24
"""Random sets of values for several runtime scalars. Expressions are compared at each, in every round."""


def first_difference(one: Trace, other: Trace, axes: dict[Symbol, str]) -> Instruction | None:
    """The first instruction of `one` that `other` does not repeat. `axes` has their names in `other`."""
    same = _Comparison(one, other, axes)
    if not same.values([one.topology, one.parameters], [other.topology, other.parameters]):
        return one.instructions[-1]
    for ours, theirs in itertools.zip_longest(_scoped(one), _scoped(other)):
        if not ours or not theirs or not same.instructions(ours, theirs):
            return ours[0] if ours else one.instructions[-1]
    return None if same.values(one.results, other.results) else one.instructions[-1]


def check_takes_the_same(one: Trace, other: Trace) -> None:
    """Raises the `ArgumentError` with which `other` refuses runtime scalars that `one` takes."""
    for ours, theirs in _scalars(one, other):
        try:
            for requirement in one.requirements:
                requirement.check(ours)
        except ArgumentError:
            continue
        for requirement in other.requirements:
            requirement.check(theirs)


def _scalars(one: Trace, other: Trace) -> list[list[dict[str, int]]]:
    """For each trial, the values by the names of each trace."""
    names = [[each.name for each in trace.parameters if each.is_scalar] for trace in (one, other)]
    return [[dict(zip(each, trial, strict=False)) for each in names] for trial in _trials(one)]


def _scoped(trace: Trace) -> Iterator[tuple[Instruction, Scope]]:
    for block in blocks(trace.instructions):
        yield from ((each, block.scope) for each in trace.instructions[block.first : block.last + 1])


def _trials(trace: Trace) -> list[list[int]]:
    """A value for each scalar, among those near the program's own constants."""
    kinds = [SCALAR_TYPES[each.view.dtype.name].range for each in trace.parameters if each.is_scalar]
    guards = (each.condition for each in trace.instructions if isinstance(each, If))
    near = {
        node + off for guard in guards for node in nodes(guard) if isinstance(node, int) for off in (-1, 0, 1)
    }
    rng, choices = np.random.default_rng(0), [*range(-3, 9), *sorted(near)[:_TRIALS]]
    drawn = [[each] * len(kinds) for each in choices]
    drawn += [[choices[at] for at in rng.integers(len(choices), size=len(kinds))] for _ in range(_TRIALS)]
    trials = {
        tuple(each if each in kind else 0 for each, kind in zip(trial, kinds, strict=True)) for trial in drawn
    }
    return [list(trial) for trial in sorted(trials)]


class _Comparison:
    def __init__(self, one: Trace, other: Trace, axes: dict[Symbol, str]) -> None:
        self._axes = axes
        self._buffers: dict[Buffer, Buffer] = {}
        self._taken: set[Buffer] = set()
        self._scopes: Sequence[Scope] = ((), ())
        self._mappings: set[tuple[int, int]] = set()
        """Pairs that are known to be the same. The traces keep them alive."""
        self._scalars = _scalars(one, other)

    def instructions(self, ours: tuple[Instruction, Scope], theirs: tuple[Instruction, Scope]) -> bool:
        one, other, self._scopes = ours[0], theirs[0], (ours[1], theirs[1])
        if isinstance(one, For | Round):  # a round by itself is a loop of one
            trips = [
                each.counter.trips if isinstance(each, For) else isinstance(each, Round)
                for each in (one, other)
            ]
            return trips[0] == trips[1]
        if isinstance(one, If) and isinstance(other, If):
            return self.values(one.condition, other.condition)
        return type(one) is type(other) and (isinstance(one, Barrier | End) or self.values(one, other))

    def values(self, one: Any, other: Any) -> bool:
        if isinstance(one, Expr | Condition) or isinstance(other, Expr | Condition):
            return all(self._in_every_round(one, other, scalars) for scalars in self._scalars)
        if isinstance(one, Mapping) and isinstance(other, Mapping):
            if (id(one), id(other)) not in self._mappings and Mapping(self._renamed(one.terms)) != other:
                return False
            self._mappings.add((id(one), id(other)))
            return True
        if isinstance(one, Buffer):
            return isinstance(other, Buffer) and self._paired(one, other)
        if isinstance(one, Symbol):
            return bool(self._renamed(one) == other)
        if isinstance(one, tuple | list) and isinstance(other, tuple | list):
            return len(one) == len(other) and all(map(self.values, one, other))
        if attrs.has(kind := type(one)) and not isinstance(one, enum.Enum):
            fields = (
                field.name for field in attrs.fields(kind) if field.name not in _OF_THE_TEXT and field.init
            )
            return kind is type(other) and all(
                self.values(getattr(one, name), getattr(other, name)) for name in fields
            )
        if isinstance(one, float):
            return bool(np.float32(one).tobytes() == np.float32(other).tobytes())
        return bool(one == other)

    def _paired(self, one: Buffer, other: Buffer) -> bool:
        if (
            one not in self._buffers
            and other not in self._taken
            and (one.memory, one.nbytes) == (other.memory, other.nbytes)
        ):
            self._buffers[one] = other
            self._taken.add(other)
        return self._buffers.get(one) is other

    def _renamed(self, part: Any) -> Any:
        if isinstance(part, Symbol):
            return Symbol(self._axes.get(part, part.name), part.size)
        if not isinstance(part, tuple):
            return part
        members = [self._renamed(each) for each in part]
        return type(part)(*members) if hasattr(part, "_fields") else tuple(members)

    def _in_every_round(self, one: Any, other: Any, scalars: list[dict[str, int]]) -> bool:
        found = []
        for value, scope, known in zip((one, other), self._scopes, scalars, strict=True):
            rounds = Rounds(known, if_unknown=True).within(scope)
            found.append(
                rounds.truths(value) if isinstance(value, Condition | bool) else rounds.values(value)
            )
        return bool(np.array_equal(found[0], found[1]))
