"""Moves that treat each chip or each cluster differently. Such a move is one instruction, in parts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import attrs

from rngd_jit.errors import ConstraintError
from rngd_jit.isa.instructions import Parts
from rngd_jit.isa.memory import View
from rngd_jit.language.views import whole_number
from rngd_jit.mapping import Mapping, Padding, live_mask
from rngd_jit.mapping.terms import blank, split


@attrs.frozen
class Units:
    """The chips of a device, or the clusters of each chip."""

    name: str
    count: int
    width: int
    """Of one unit, in the positions of a view's `space`."""

    def choices(self, given: object, step: str) -> list[int]:
        """A user's list, with a whole number for each unit."""
        if not isinstance(given, Iterable) or isinstance(given, str | bytes | set | dict):
            raise ConstraintError(f"{step} takes a list with a number for each {self.name}, not {given!r}")
        numbers = [whole_number(number, f"each entry in the list of {step}") for number in given]
        if len(numbers) != self.count:
            raise ConstraintError(
                f"{step} takes a number for each {self.name}, so {self.count} of them, not {len(numbers)}"
            )
        return numbers

    def live(self, view: View) -> list[int]:
        level = split(split(view.space.terms, self.width)[0], self.count)[1]
        return [unit for unit in range(self.count) if live_mask(level) >> unit & 1]

    def only(self, view: View, unit: int, offset: int = 0) -> View:
        """One unit's cells, or those so many elements further on."""
        outer, inner = split(view.space.terms, self.width)
        terms = (*split(outer, self.count)[0], blank(self.count, Padding.Bottom), *inner)
        first = view.first_unit + unit * self.width
        return attrs.evolve(view, space=Mapping(terms), first_unit=first, start=view.start + offset)


class Picks(NamedTuple):
    """What each of the target's units takes: which unit of the source, and from how far along its Element."""

    units: Units
    sources: tuple[int, ...]
    offsets: tuple[int, ...]

    @staticmethod
    def own(units: Units) -> Picks:
        return Picks(units, tuple(range(units.count)), (0,) * units.count)

    def shuffled(self, source: View, pattern: object, step: str) -> Picks:
        """Unit `n` takes unit `pattern[n]`."""
        name, sources, live = self.units.name, self.units.choices(pattern, step), self.units.live(source)
        for unit, chosen in enumerate(sources):
            if chosen not in (live if unit in live else range(self.units.count)):
                raise ConstraintError(
                    f"{step} gives {name} {unit} the cells of {name} {chosen}, but the tensor has "
                    f"cells only in {name}s {live}; name one of those"
                )
        return self._replace(sources=tuple(sources))

    def shifted(self, offsets: Iterable[int]) -> Picks:
        return self._replace(offsets=tuple(map(sum, zip(self.offsets, offsets, strict=True))))

    @property
    def repeated(self) -> int | None:
        """A source that two units take, if they are no permutation."""
        return next((each for each in self.sources if self.sources.count(each) > 1), None)


def parted(source: View, target: View, *levels: Picks) -> Parts:
    """A part for each live unit of the innermost level."""
    parts = [(source, target)]
    for units, sources, offsets in levels:
        parts = [
            (units.only(read, sources[unit], offsets[unit]), units.only(written, unit))
            for read, written in parts
            for unit in units.live(source)
        ]
    return tuple(parts)


def not_a_permutation(step: str, chip: int) -> str:
    return f"{step} takes a permutation, but names chip {chip} twice; make copies with a bare number in to_dm"
