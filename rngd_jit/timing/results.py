"""What an estimate gives. A cycle is 1 ns; a tick, of the card's profile counter, is half of that."""

from __future__ import annotations

import attrs

from rngd_jit.chip import TICKS_PER_CYCLE
from rngd_jit.timing.work import slowest


@attrs.frozen(kw_only=True)
class Region:
    """A stretch of the run, in cycles since the launch."""

    begin: int
    end: int

    @property
    def cycles(self) -> int:
        return self.end - self.begin

    @property
    def ticks(self) -> int:
        return self.cycles * TICKS_PER_CYCLE


@attrs.frozen(kw_only=True)
class Span(Region):
    """One instruction, from the first cluster's start to the last one's end."""

    position: int
    """Its instruction's place in the `Program`, which starts its line of the listing."""
    kind: str
    queue: str
    clusters: dict[int, tuple[int, int]]
    """`(begin, end)` in each cluster that took part."""
    file: str
    line: int
    macs: int
    mac_per_ns_per_slice: float
    """Per live slice, over the span's own cycles."""
    bounds: dict[str, int]
    """The cycles that each stage alone would need."""
    advice: str | None
    """The change that would lift the limit, if one is known."""

    @property
    def limit(self) -> str:
        """The stage with the largest bound; a tie goes to the earlier stage."""
        return slowest(self.bounds)


@attrs.frozen
class ClusterCounter:
    cycles: int
    """When the cluster's last instruction with live slices ends; 0 if it has none."""

    @property
    def ticks(self) -> int:
        return self.cycles * TICKS_PER_CYCLE


@attrs.frozen(kw_only=True, repr=False)
class Timing:
    """A kernel's modelled time. `str()` is a report."""

    kernel: str
    model: str
    cycles: int
    """From the launch to the end of the final sync."""
    macs: int
    """Multiply-adds on live cells, over the whole device."""
    clusters: tuple[ClusterCounter, ...]
    busy: dict[str, int]
    """The occupied cycles of `main`, `sub`, `vector` and `dma`, each in the cluster that uses it most."""
    spans: tuple[Span, ...]
    """One for each instruction, by start time."""
    regions: dict[str, Region]
    """For each `ctx.span` name, from the start of its first instruction to the end of its last."""

    @property
    def ticks(self) -> int:
        return self.cycles * TICKS_PER_CYCLE

    @property
    def mac_per_ns(self) -> float:
        return self.macs / self.cycles

    def __str__(self) -> str:
        from rngd_jit.timing.report import report

        return report(self)

    def _repr_html_(self) -> str:
        from rngd_jit.timing.display import as_html

        return as_html(self)

    def __repr__(self) -> str:
        return f"<Timing {self.kernel}: {self.cycles:,} cycles, {self.ticks:,} ticks, {self.model} model>"
