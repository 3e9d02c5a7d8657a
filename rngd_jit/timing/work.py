"""What an instruction costs, whenever it runs, and which clusters do the work."""

from __future__ import annotations

from functools import cached_property

import attrs

from rngd_jit.chip import Topology

QUEUES = ("main", "sub", "vector", "dma")


@attrs.frozen(kw_only=True)
class Cost:
    """One instruction on an otherwise idle device."""

    queues: tuple[str, ...]
    """All that it occupies, the one that issues it first."""
    clusters: dict[int, int]
    """The cycles of each cluster that takes part."""
    bounds: dict[str, int]
    """The cycles that each stage alone would need, in the order in which the data meets them."""
    joint: bool = False
    """Whether its clusters exchange data, and so start and end together."""
    macs: int = 0
    mac_slices: int = 0
    """The slices that share `macs`."""
    live: tuple[int, ...] = ()
    """The clusters in which it has live slices."""
    hidden: int = 0
    """The cycles of its start-up that overlap the instruction before it, if it has to queue behind one."""

    @cached_property
    def cycles(self) -> int:
        return max(self.clusters.values())

    @property
    def setup(self) -> tuple[()]:
        """Nothing: what must be done first is an instruction of its own, of kind `setup`."""
        return ()

    @cached_property
    def in_step(self) -> Cost:
        """For a timeline of one cluster, on which all wait for the slowest, as a schedule has it."""
        return Cost(queues=self.queues, clusters={0: self.cycles}, bounds=self.bounds)


def slowest(bounds: dict[str, int]) -> str:
    """The stage with the largest bound; of several, the earliest."""
    return max(bounds, key=bounds.__getitem__)


def live_counts(mask: int, width: int) -> dict[int, int]:
    """For each group of `width` neighbouring slices that has live ones in `mask`, how many it has."""
    groups = range(-(-mask.bit_length() // width))
    counts = {group: (mask >> group * width & (1 << width) - 1).bit_count() for group in groups}
    return {group: count for group, count in counts.items() if count}


def in_lockstep(cycles: int, mask: int, topology: Topology) -> dict[int, int]:
    """A cluster's slices run side by side, so it takes as long with one live slice as with all."""
    return dict.fromkeys(live_counts(mask, topology.slices_per_cluster), cycles)
