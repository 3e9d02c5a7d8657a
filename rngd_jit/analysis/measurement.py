"""A benchmark case, and the rates that one run of it gives."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, floor
from typing import Any, Protocol

import attrs

from rngd_jit.chip import Topology
from rngd_jit.runtime import Kernel
from rngd_jit.timing import Span, Timing

_SLICES = Topology(1, 8).slices


class Case(Protocol):
    """A kernel for one whole chip, with one result and its data.

    It may also have `vendor_cycles`: those of the vendor compiler's own schedule for the same work.
    """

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
    scheduled: Timing | None = None
    """In the compiler model, where the vendor's figure is there to compare it with."""

    @property
    def vendor_cycles(self) -> int | None:
        return getattr(self.case, "vendor_cycles", None)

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
    def band(self) -> tuple[int, int]:
        """Of `cycles`."""
        if not self.case.focus:
            return self.timing.band
        low, high = self.span._errors
        return floor(low * self.cycles), ceil(high * self.cycles)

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
