"""The few figures by which kernels are compared."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from typing import Any

import attrs

from rngd_jit.chip import TICKS_PER_CYCLE
from rngd_jit.compiler import hbm_bytes
from rngd_jit.runtime import Kernel
from rngd_jit.text import printable
from rngd_jit.timing.report import WIDTH
from rngd_jit.tools.disassembly import peaks
from rngd_jit.tools.profiling import program_of


@attrs.frozen
class Figures:
    kernel: str
    model: str
    cycles: int
    macs: int
    instructions: int
    limit: str
    """The stage that limits the instructions which take the most cycles in all."""
    busy: dict[str, int]
    peak_bytes: dict[str, int]
    """Of `dm`, `trf` and `vrf` in each slice, and of `hbm` on each chip."""

    @property
    def ticks(self) -> int:
        return self.cycles * TICKS_PER_CYCLE

    @property
    def mac_per_ns(self) -> float:
        return self.macs / self.cycles

    def as_json(self) -> dict[str, Any]:
        return attrs.asdict(self) | {"ticks": self.ticks, "mac_per_ns": self.mac_per_ns}

    def __str__(self) -> str:
        rate = f", {self.mac_per_ns:,.1f} MAC/ns" if self.macs else ""
        return f"{self.kernel}: {self.cycles:,} cycles, {self.ticks:,} ticks{rate} ({self.model} model)"


def figures_of(kernel: Kernel, model: str) -> Figures:
    program, timing = program_of(kernel), kernel.estimate(model)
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
    )


def paragraphs(lines: Iterable[str], indent: str = "    ") -> str:
    """Printable lines, folded to the width of a report."""
    return "\n".join(
        textwrap.fill(printable(line), WIDTH, subsequent_indent=indent, break_on_hyphens=False)
        for line in lines
    )
