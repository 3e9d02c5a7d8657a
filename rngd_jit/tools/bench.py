"""Finds benchmark cases, runs them, and checks their values."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Protocol

import attrs

from rngd_jit.chip import Topology
from rngd_jit.runtime import Device, DeviceArray, Kernel
from rngd_jit.timing import Span, Timing

ENTRY_POINT_GROUP = "rngd_jit.bench"
"""Each entry point in it is a suite: a function that returns cases."""

LAUNCHES = 3
"""The fastest counts: the first may compile, and touches fresh memory."""

_SLICES = Topology(1, 8).slices


class Case(Protocol):
    """A kernel for one whole chip, with one result and its data."""

    name: str
    parameters: dict[str, int | str]
    """What sets it apart, as columns of the table."""
    focus: str | None
    """The kind of the instruction that it measures, such as "pass"; None for the whole kernel."""
    nbytes: int
    """What that moves over the whole chip, if it is judged by bytes; 0 if it is judged by MACs."""
    peak_mac_per_ns: int
    """Of one slice, for the case's type; 0 if it is judged by bytes."""
    card_cycles: int | None
    """The published time of the measured instruction on a card."""
    tolerance: float
    """The relative error that `is_correct` allows."""

    def kernel(self) -> Kernel: ...

    def arrays(self) -> Sequence[Any]: ...

    def is_correct(self, result: Any) -> bool: ...


@attrs.frozen
class Measurement:
    case: Case
    timing: Timing
    seconds: float
    """Of one launch from resident arrays, on this computer."""
    correct: bool

    @property
    def span(self) -> Span:
        """The measured instruction; for a whole kernel, its longest."""
        spans = [span for span in self.timing.spans if self.case.focus in (None, span.kind)]
        return max(spans, key=lambda span: span.cycles)

    @property
    def cycles(self) -> int:
        """Of what the case measures, as are the rates below."""
        return self.span.cycles if self.case.focus else self.timing.cycles

    @property
    def limit(self) -> str:
        """The slowest stage of an instruction, or the busiest queue of a whole kernel."""
        return self.span.limit if self.case.focus else max(self.timing.busy, key=self.timing.busy.__getitem__)

    @property
    def mac_per_ns_per_slice(self) -> float:
        return self.span.mac_per_ns_per_slice if self.case.focus else self.timing.mac_per_ns / _SLICES

    @property
    def bytes_per_ns(self) -> float | None:
        return self.case.nbytes / self.cycles if self.case.nbytes else None

    @property
    def share_of_peak(self) -> float | None:
        peak = self.case.peak_mac_per_ns
        return self.mac_per_ns_per_slice / peak if peak else None

    @property
    def share_of_peak_in_passes(self) -> float | None:
        """Over the cycles of the contraction passes alone."""
        peak = self.case.peak_mac_per_ns * _SLICES
        cycles = sum(span.cycles for span in self.timing.spans if span.macs)
        return self.timing.macs / cycles / peak if peak and cycles else None

    @property
    def error(self) -> float | None:
        """Of the cycles, relative to the card's."""
        return self.cycles / self.case.card_cycles - 1 if self.case.card_cycles else None

    @property
    def gmac_per_second(self) -> float:
        return self.timing.macs / self.seconds / 1e9

    @property
    def gigabytes_per_second(self) -> float | None:
        return self.case.nbytes / self.seconds / 1e9 if self.case.nbytes else None


def installed_suites() -> dict[str, EntryPoint]:
    """By name, in order. `.load()()` gives a suite's cases."""
    points = entry_points(group=ENTRY_POINT_GROUP)
    return {name: points[name] for name in sorted(points.names)}


def upload(dev: Device, kernel: Kernel, arrays: Iterable[Any]) -> list[DeviceArray]:
    """A kernel's arguments, resident in HBM as its parameters lay them out."""
    views = [parameter.view for parameter in kernel.trace().trace.parameters]
    return [dev.upload(array, view.dtype, view.element) for array, view in zip(arrays, views, strict=True)]


def measure(case: Case, model: str, threads: int | None, on_step: Callable[[str], None]) -> Measurement:
    """Runs one case. `on_step` hears what is about to be done."""
    on_step("tracing")
    kernel = case.kernel()
    timing = kernel.estimate(model)
    on_step("loading the emulator and the data")
    dev = Device(threads=threads)
    arguments = upload(dev, kernel, case.arrays())
    seconds = []
    for launch in range(LAUNCHES):
        on_step("running" if launch else "compiling if need be, and running")
        start = time.perf_counter()
        run = dev.launch(kernel, *arguments)
        seconds.append(time.perf_counter() - start)
    on_step("checking against NumPy")
    return Measurement(case, timing, min(seconds), case.is_correct(run.outputs[0].numpy()))
