"""Where a kernel's cycles and memory go."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from importlib.util import find_spec
from itertools import accumulate
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

from rngd_jit import chip
from rngd_jit.errors import ArgumentError, Location, ToolError
from rngd_jit.isa.instructions import Pass, Transfer
from rngd_jit.isa.memory import Buffer, Memory
from rngd_jit.isa.program import Program
from rngd_jit.isa.stages import Contract
from rngd_jit.runtime import Kernel
from rngd_jit.timing import MODELS, Span, cost
from rngd_jit.tools.critical_path import Step, critical_path

if TYPE_CHECKING:
    from rngd_jit.tools.profile_plot import Picture

ON_CHIP = (Memory.DM, Memory.TRF, Memory.VRF)


def program_of(kernel: Kernel) -> Program:
    if not isinstance(kernel, Kernel):
        raise ArgumentError(
            f"this takes a kernel, not a {type(kernel).__name__}: pass a function decorated with @device(), "
            "or call the factory that returns one"
        )
    return kernel.trace()


class Line(NamedTuple):
    """The instructions that one line of source issued."""

    location: Location
    instructions: int
    cycles: int
    critical_cycles: int
    """Those on the critical path, with the waits ahead of them."""


class Roofline(NamedTuple):
    """What a kernel asks of the whole device, and the most that the device can do."""

    macs: int
    hbm_bytes: int
    """Read and written by DMA; a byte that is replicated counts each time."""
    peak_mac_per_ns: float
    """For the kernel's mix of types; 0 if it has no contraction."""
    peak_hbm_bytes_per_ns: float


class Profile:
    """A kernel's modelled run. `str()` is the report, and Jupyter shows it as tables."""

    def __init__(self, kernel: Kernel, model: str = "silicon") -> None:
        self.program = program_of(kernel)
        self.timing = kernel.estimate(model)
        self.spans = sorted(self.timing.spans, key=lambda span: span.position)
        """In the program's order."""
        self._kernel = kernel

    @cached_property
    def critical_path(self) -> tuple[Step, ...]:
        return critical_path(self.program, self.spans, self.timing.model)

    @cached_property
    def models(self) -> dict[str, Profile]:
        """The same kernel under each model."""
        return {name: self if name == self.timing.model else Profile(self._kernel, name) for name in MODELS}

    @cached_property
    def lines(self) -> list[Line]:
        """Those that hold the kernel up longest come first."""
        critical = {step.position: step.wait + step.cycles for step in self.critical_path}
        issued: dict[Location, list[Span]] = {}
        for span in self.spans:
            issued.setdefault(Location(span.file, span.line), []).append(span)
        lines = (
            Line(
                at, len(spans), sum(s.cycles for s in spans), sum(critical.get(s.position, 0) for s in spans)
            )
            for at, spans in issued.items()
        )
        return sorted(lines, key=lambda line: (-line.critical_cycles, -line.cycles))

    @cached_property
    def queues(self) -> list[tuple[str, ...]]:
        """All that each instruction occupies, in the program's order."""
        return [cost(step, self.timing.model, self.program.trace.topology).queues for step in self.program]

    @cached_property
    def roofline(self) -> Roofline:
        topology, model = self.program.trace.topology, MODELS[self.timing.model]
        moved, ideal_cycles = 0, 0.0
        for step, span in zip(self.program, self.spans, strict=True):
            if isinstance(step, Transfer):
                sides = sum(view.buffer.memory is Memory.HBM for view in (step.source, step.target))
                moved += sides * step.source.dtype.nbytes(prod(loop.trips for loop in step.nest.loops))
            elif isinstance(step, Pass) and (contract := step.stage(Contract)):
                width = contract.weights.dtype.elements(2 * chip.FLIT_BYTES)
                ideal_cycles += span.macs / (topology.slices * chip.LANES * width)
        macs = self.timing.macs
        bandwidth = min(model.hbm_bytes_per_cycle, topology.pes * model.engine_bytes_per_cycle)
        return Roofline(macs, moved, macs / ideal_cycles if macs else 0.0, topology.chips * bandwidth)

    def lifetimes(self, clusters: Iterable[int]) -> dict[Buffer, tuple[int, int]]:
        """The cycles from each on-chip buffer's first use in these clusters to the end of its last."""
        wanted = set(clusters)
        lives: dict[Buffer, tuple[int, int]] = {}
        for step, span in zip(self.program, self.spans, strict=True):
            for begin, end in (when for at, when in span.clusters.items() if at in wanted):
                for buffer in (b for b in step.buffers if b.memory in ON_CHIP):
                    first, last = lives.get(buffer, (begin, end))
                    lives[buffer] = min(first, begin), max(last, end)
        return lives

    def memory(self, cluster: int) -> dict[str, list[tuple[int, int]]]:
        """For DM, TRF and VRF: each cycle at which the use changes, and the bytes a slice from then on."""
        changes = {memory.name: Counter({0: 0, self.timing.cycles: 0}) for memory in ON_CHIP}
        for buffer, (begin, end) in self.lifetimes([cluster]).items():
            changes[buffer.memory.name][begin] += buffer.nbytes
            changes[buffer.memory.name][end] -= buffer.nbytes
        return {
            name: list(zip(sorted(moves), accumulate(moves[time] for time in sorted(moves)), strict=True))
            for name, moves in changes.items()
        }

    def as_json(self) -> dict[str, Any]:
        """The fields of `Timing` under their own names, and the rest of the report."""
        from rngd_jit.tools.exports import as_json

        return as_json(self)

    def chrome_trace(self) -> dict[str, Any]:
        """For `json.dump`; Perfetto opens the file."""
        from rngd_jit.tools.exports import chrome_trace

        return chrome_trace(self)

    def schedule(self) -> dict[str, Any]:
        """For `json.dump`: the fields of the vendor compiler's schedule file."""
        from rngd_jit.tools.vendor_schedule import schedule

        return schedule(self)

    def plot(self) -> Picture:
        """A matplotlib figure of the timeline, the memory in use and the roofline."""
        if find_spec("matplotlib") is None:
            raise ToolError("a plot needs matplotlib: pip install 'rngd-jit[plot]'")
        from rngd_jit.tools.profile_plot import figure

        return figure(self)

    def report(self, full: bool = False) -> str:
        """Long tables are cut to their costliest rows, unless `full`."""
        from rngd_jit.tools.profile_report import as_text

        return as_text(self, full)

    def __str__(self) -> str:
        return self.report()

    def _repr_html_(self) -> str:
        from rngd_jit.tools.profile_report import as_html

        return as_html(self)

    def __repr__(self) -> str:
        return f"<Profile {self.timing.kernel}: {self.timing.cycles:,} cycles, {self.timing.model} model>"


def profile(kernel: Kernel, model: str = "silicon") -> Profile:
    """Where a kernel's cycles and memory go. It needs no data, and runs nothing."""
    return Profile(kernel, model)
