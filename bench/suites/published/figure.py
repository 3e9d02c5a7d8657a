"""A known timing, and how to read the same quantity from an estimate."""

from collections.abc import Callable

import attrs

from rngd_jit import Kernel, Timing
from rngd_jit.timing import Span

Reading = Callable[[Timing], float]


@attrs.frozen
class SpanReading:
    """Reads one of the spans of a kind."""

    kind: str
    index: int = 0
    quantity: Callable[[Span], float] = lambda span: span.cycles

    def span(self, timing: Timing) -> Span:
        return [span for span in timing.spans if span.kind == self.kind][self.index]

    def __call__(self, timing: Timing) -> float:
        return self.quantity(self.span(timing))


@attrs.frozen
class Figure:
    name: str
    source: str
    published: float
    """The middle of the range, where one was given."""
    kernel: Callable[[], Kernel]
    read: Reading
    fitted: bool = False
    """Whether a constant of the model was chosen by looking at it."""
    assumed: bool = False
    """Whether the source leaves out a part of the layout that changes the prediction."""
    model: str = "compiler"
    unit: str = "cycles"
    whole: bool = False

    @property
    def subject(self) -> str:
        kind = getattr(self.read, "kind", None)
        return "transfers" if kind in ("load", "store", "copy", "gather", "scatter") else "passes"
