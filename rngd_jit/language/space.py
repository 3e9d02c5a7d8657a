"""Where a tensor or a stream lies on the device."""

from __future__ import annotations

from typing import Literal

import attrs

from rngd_jit.chip import Topology
from rngd_jit.errors import ConstraintError
from rngd_jit.isa.index import Int
from rngd_jit.isa.memory import View
from rngd_jit.language import views
from rngd_jit.language.scalars import Whole
from rngd_jit.language.shuffle import Units
from rngd_jit.mapping import Mapping, MappingLike, as_mapping, m, memoised, pad, padding_advice
from rngd_jit.mapping.terms import same_cells


@attrs.frozen(eq=False)
class Space:
    """The spatial mappings as the user declared them."""

    chip: Mapping
    cluster: Mapping
    slice: Mapping
    mapping: Mapping
    """All three as instructions see them, with the slices that a tile hides as `Bottom` padding."""
    shift: Int = 0
    """Of the first position, in slices."""

    def holds(self, view: View) -> bool:
        """Whether a view has the same cells in the same slices."""
        ours, theirs = views.opened(self.mapping.terms), views.opened(view.space.terms)
        return self.shift == view.first_unit and same_cells(ours, theirs)

    @property
    def chips(self) -> Units:
        return Units("chip", self.chip.size, self.cluster.size * self.slice.size)

    @property
    def clusters(self) -> Units:
        return Units("cluster", self.cluster.size, self.slice.size)

    def _levels(self) -> dict[str, tuple[Mapping, int]]:
        """Each level's part of `mapping`, and the slices between two of its positions."""
        outer, slices = self.mapping.split(self.slice.size)
        chips, clusters = outer.split(self.cluster.size)
        return {
            "chip": (chips, self.chips.width),
            "cluster": (clusters, self.clusters.width),
            "slice": (slices, 1),
        }

    def held(self, level: str) -> Mapping:
        """One level, with what a tile hides as `Bottom` padding."""
        return self._levels()[level][0]

    def tile(
        self,
        level: Literal["chip", "cluster", "slice"],
        window: tuple[views.Start, MappingLike, Whole],
        given: MappingLike | None,
        writable: bool,
    ) -> Space:
        """With one level cut to a tile's (start, Index, length)."""
        levels = self._levels()
        whole, width = levels[level]
        held, start = views.cut(whole, *window, given, level.title())
        terms = (
            term for name, (part, _) in levels.items() for term in (held if name == level else part).terms
        )
        named = {"chip": self.chip, "cluster": self.cluster, "slice": self.slice}
        named[level] = views.declared(held, given, writable)
        chip, cluster, slice = named.values()
        mapping = Mapping(tuple(terms), axes=m[chip, cluster, slice].axes)
        return Space(chip, cluster, slice, mapping, self.shift + start * width)

    def reshape(self, chip: MappingLike, cluster: MappingLike, slice: MappingLike) -> Space:
        chip, cluster, slice = as_mapping(chip), as_mapping(cluster), as_mapping(slice)
        parts = tuple(
            views.relabelled(held, given, self.shift // width % held.size, held.size, name.title())
            for (name, (held, width)), given in zip(
                self._levels().items(), (chip, cluster, slice), strict=True
            )
        )
        return Space(chip, cluster, slice, m[parts], self.shift)

    def __str__(self) -> str:
        start = f" from slice {self.shift}" if self.shift else ""
        return f"chip {self.chip!r}, cluster {self.cluster!r}, slice {self.slice!r}{start}"


def chip_mapping(topology: Topology, chip: MappingLike | None) -> Mapping:
    """A checked `Chip` mapping. Without one, a tensor lies on the first chip."""
    if chip is None:
        return pad(1, topology.chips) if topology.chips > 1 else m[1]
    return _sized(chip, topology.chips, "Chip", "chips", topology)


def space(topology: Topology, chip: MappingLike | None, cluster: MappingLike, slice: MappingLike) -> Space:
    """Spatial mappings, checked against the device."""
    return _space(topology, chip_mapping(topology, chip), as_mapping(cluster), as_mapping(slice))


@memoised
def _space(topology: Topology, chip: Mapping, cluster: Mapping, slice: Mapping) -> Space:
    cluster = _sized(cluster, topology.clusters_per_chip, "Cluster", "clusters on a chip", topology)
    slice = _sized(slice, topology.slices_per_cluster, "Slice", "slices in a cluster", topology)
    return Space(chip, cluster, slice, m[chip, cluster, slice])


def _sized(given: MappingLike, size: int, name: str, units: str, topology: Topology) -> Mapping:
    mapping = as_mapping(given)
    if mapping.size != size:
        advice = f"use {padding_advice(mapping, size)}" if mapping.size < size else "move the rest to Element"
        raise ConstraintError(
            f"the {name} mapping {mapping!r} has {mapping.size} positions, but the number of {units} is "
            f"{size} with {topology}; {advice}"
        )
    return mapping
