"""Finds benchmark cases, runs them, and checks their values."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from importlib.metadata import entry_points
from typing import Any, Protocol

import attrs

from rngd_jit.runtime import Device, DeviceArray, Kernel
from rngd_jit.timing import Span, Timing

ENTRY_POINT_GROUP = "rngd_jit.bench"
"""Each entry point in it names a function that returns cases."""

LAUNCHES = 3
"""The fastest counts: the first may compile, and touches fresh memory."""


class Case(Protocol):
    """A kernel for one whole chip, with one result and its data."""

    name: str
    parameters: dict[str, int]
    """What sets it apart, as columns of the table."""
    peak_mac_per_ns: int
    """Of one slice, for the case's type."""
    card_cycles: int | None
    """The published time of its main pass on a card."""

    def kernel(self) -> Kernel: ...

    def upload(self, dev: Device) -> Sequence[DeviceArray]: ...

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
        """The pass that does the most work."""
        return max(self.timing.spans, key=lambda span: span.macs)

    @property
    def share_of_peak(self) -> float:
        return self.span.mac_per_ns_per_slice / self.case.peak_mac_per_ns

    @property
    def error(self) -> float | None:
        """Of the pass's cycles, relative to the card's."""
        return self.span.cycles / self.case.card_cycles - 1 if self.case.card_cycles else None

    @property
    def gmac_per_second(self) -> float:
        return self.timing.macs / self.seconds / 1e9


def installed_cases() -> list[Case]:
    points = sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name)
    return [case for point in points for case in point.load()()]


def measure(case: Case, model: str, threads: int | None, on_step: Callable[[str], None]) -> Measurement:
    """Runs one case. `on_step` hears what is about to be done."""
    on_step("tracing")
    kernel = case.kernel()
    timing = kernel.estimate(model)
    on_step("loading the emulator and the data")
    dev = Device(threads=threads)
    arguments = case.upload(dev)
    seconds = []
    for launch in range(LAUNCHES):
        on_step("running" if launch else "compiling if need be, and running")
        start = time.perf_counter()
        run = dev.launch(kernel, *arguments)
        seconds.append(time.perf_counter() - start)
    on_step("checking against NumPy")
    return Measurement(case, timing, min(seconds), case.is_correct(run.outputs[0].numpy()))
