"""Where a tensor or a stream lies on the device."""

from __future__ import annotations

import attrs

from rngd_jit.chip import Topology
from rngd_jit.errors import ConstraintError
from rngd_jit.isa.memory import View
from rngd_jit.mapping import Mapping, MappingLike, Padding, as_mapping, m, pad
from rngd_jit.mapping.terms import rekind, same_cells


@attrs.frozen(eq=False)
class Space:
    """The spatial mappings as the user declared them."""

    chip: Mapping
    cluster: Mapping
    slice: Mapping
    mapping: Mapping
    """All three as instructions see them, with the slices that a tile hides as `Bottom` padding."""
    shift: int = 0
    """Of the first position, in slices."""

    def holds(self, view: View) -> bool:
        """Whether a view has the same cells in the same slices."""
        ours, theirs = (
            rekind(side.terms, Padding.Bottom, Padding.Top) for side in (self.mapping, view.space)
        )
        return self.shift == view.shift and same_cells(ours, theirs)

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
    chip = chip_mapping(topology, chip)
    cluster = _sized(cluster, topology.clusters_per_chip, "Cluster", "clusters on a chip", topology)
    slice = _sized(slice, topology.slices_per_cluster, "Slice", "slices in a cluster", topology)
    return Space(chip, cluster, slice, m[chip, cluster, slice])


def _sized(given: MappingLike, size: int, name: str, units: str, topology: Topology) -> Mapping:
    mapping = as_mapping(given)
    if mapping.size != size:
        advice = f"use pad({mapping!r}, {size})" if mapping.size < size else "move the rest to Element"
        raise ConstraintError(
            f"the {name} mapping {mapping!r} has {mapping.size} positions, but the number of {units} is "
            f"{size} with {topology}; {advice}"
        )
    return mapping
