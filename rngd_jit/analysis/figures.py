"""The few figures by which kernels are compared."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from rngd_jit.analysis.memory import peaks
from rngd_jit.analysis.profile import program_of, reportable
from rngd_jit.chip import TICKS_PER_CYCLE
from rngd_jit.compiler import hbm_bytes
from rngd_jit.runtime import Kernel
from rngd_jit.timing import Model


@attrs.frozen
class Figures:
    """A kernel's totals, as a run, a sweep and a diff report them."""

    kernel: str
    """The kernel's name."""
    model: str
    """The name of the timing model."""
    cycles: int
    """As `Timing.cycles`."""
    macs: int
    """As `Timing.macs`."""
    instructions: int
    """The length of its `Program`."""
    limit: str
    """The stage that limits the instructions which take the most cycles in all."""
    busy: dict[str, int]
    """As `Timing.busy`."""
    peak_bytes: dict[str, int]
    """Of `dm`, `trf` and `vrf` in each slice, and of `hbm` on each chip."""
    band: tuple[int, int] = attrs.field(default=attrs.Factory(lambda self: (self.cycles,) * 2, True))
    """As `Timing.band`."""

    @property
    def ticks(self) -> int:
        """Twice the cycles."""
        return self.cycles * TICKS_PER_CYCLE

    @property
    def mac_per_ns(self) -> float:
        """`macs / cycles`."""
        return self.macs / self.cycles

    def as_json(self) -> dict[str, Any]:
        """All of these by name, for `json.dump`."""
        return attrs.asdict(self) | {
            "band": list(self.band),
            "ticks": self.ticks,
            "mac_per_ns": self.mac_per_ns,
        }

    def __str__(self) -> str:
        rate = f", {self.mac_per_ns:,.1f} MAC/ns" if self.macs else ""
        low, high = self.band
        totals = f"{self.cycles:,} cycles, {self.ticks:,} ticks{rate}"
        band = f"band: {low:,} to {high:,} cycles, nine times in ten"
        return f"{self.kernel}: {totals} ({self.model} model)\n{band}"


def figures_of(kernel: Kernel, model: str | Model, scalars: Mapping[str, int] | None = None) -> Figures:
    program, timing = program_of(kernel), reportable(kernel, model, scalars)
    on_chip = {memory.lower(): use["peak"] for memory, use in peaks(program).items()}
    limits: dict[str, int] = {}
    for span in timing.spans:
        limits[span.limit] = limits.get(span.limit, 0) + span.cycles
    return Figures(
        kernel=timing.kernel,
        model=timing.model,
        cycles=timing.cycles,
        macs=timing.macs,
        instructions=len(program),
        limit=max(limits, key=limits.__getitem__),
        busy=dict(timing.busy),
        peak_bytes=on_chip | {"hbm": hbm_bytes(program)},
        band=timing.band,
    )
