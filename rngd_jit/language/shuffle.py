"""Moves that treat each chip or each cluster differently, as one transfer for each."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import attrs

from rngd_jit.errors import ConstraintError
from rngd_jit.isa.memory import View
from rngd_jit.language.dma import transfer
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

    def live(self, view: View) -> Iterator[int]:
        level = split(split(view.space.terms, self.width)[0], self.count)[1]
        return (unit for unit in range(self.count) if live_mask(level) >> unit & 1)

    def only(self, view: View, unit: int) -> View:
        outer, inner = split(view.space.terms, self.width)
        terms = (*split(outer, self.count)[0], blank(self.count, Padding.Bottom), *inner)
        return attrs.evolve(view, space=Mapping(terms), first_unit=view.first_unit + unit * self.width)


def shuffle(ctx: object, source: View, target: View, units: Units, pattern: object, step: str) -> None:
    """Unit `n` of the target takes unit `pattern[n]` of the source."""
    sources, live = units.choices(pattern, step), list(units.live(source))
    for unit, chosen in enumerate(sources):
        if chosen not in (live if unit in live else range(units.count)):
            raise ConstraintError(
                f"{step} gives {units.name} {unit} the cells of {units.name} {chosen}, but the tensor has "
                f"cells only in {units.name}s {live}; name one of those"
            )
    for unit in live:
        transfer(ctx, units.only(source, sources[unit]), units.only(target, unit), step)
