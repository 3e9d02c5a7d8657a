"""Compares the timing models with published figures."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import entry_points
from statistics import median
from typing import Any, Protocol

import attrs

from rngd_jit.runtime import Kernel
from rngd_jit.timing import Timing
from rngd_jit.timing.report import CLOCKS, table

ENTRY_POINT_GROUP = "rngd_jit.validate"
"""Each entry point in it names a function that returns figures."""

CLOSE = 0.1
LEGEND = (
    "fitted: a constant was chosen by looking at this figure, or at a part of it.\n"
    "assumed: the source leaves out a part of the layout. docs/timing.md names the sources."
)


class Figure(Protocol):
    """A published timing, with a kernel that does the same work."""

    name: str
    source: str
    model: str
    unit: str
    published: float
    whole: bool
    """Whether it times a whole kernel, and not one instruction."""
    fitted: bool
    assumed: bool
    kernel: Callable[[], Kernel]
    read: Callable[[Timing], float]
    """Picks the same quantity out of an estimate."""


@attrs.frozen
class Comparison:
    figure: Figure
    predicted: int

    @property
    def error(self) -> float:
        """As a fraction of the published figure; positive where the prediction is larger."""
        return self.predicted / self.figure.published - 1

    @property
    def group(self) -> str:
        return f"{self.figure.model} model, {'whole kernels' if self.figure.whole else 'instructions'}"


def installed_figures() -> list[Figure]:
    points = sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name)
    return [figure for point in points for figure in point.load()()]


def compare(figure: Figure) -> Comparison:
    return Comparison(figure, round(figure.read(figure.kernel().estimate(figure.model))))


def _groups(comparisons: Iterable[Comparison]) -> dict[str, list[Comparison]]:
    groups: dict[str, list[Comparison]] = {}
    for comparison in comparisons:
        groups.setdefault(comparison.group, []).append(comparison)
    return groups


def _summary(comparisons: Sequence[Comparison]) -> dict[str, float]:
    errors = [abs(comparison.error) for comparison in comparisons]
    return {
        "figures": len(errors),
        "median_error": median(errors),
        "worst_error": max(errors),
        "within_10_percent": sum(error <= CLOSE for error in errors),
    }


def as_json(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    fields = ("name", "source", "model", "whole", "fitted", "assumed", "unit", "published")
    return {
        "clocks": CLOCKS,
        "figures": [
            {field: getattr(c.figure, field) for field in fields}
            | {"predicted": c.predicted, "error": c.error}
            for c in comparisons
        ],
        "summary": {name: _summary(group) for name, group in _groups(comparisons).items()},
    }


def _row(comparison: Comparison) -> Sequence[str | int]:
    figure = comparison.figure
    notes = ", ".join(note for note in ("fitted", "assumed") if getattr(figure, note))
    numbers = round(figure.published), comparison.predicted, figure.unit, f"{comparison.error:+.1%}"
    return figure.name, figure.source, *numbers, notes


def _section(name: str, group: Sequence[Comparison]) -> str:
    header = (name, "source", "published", "model", "unit", "error", "notes")
    verdict = "median error {median_error:.1%}, worst {worst_error:.1%}; "
    verdict += "{within_10_percent} of {figures} within 10%"
    return f"{table(header, '<<>><><', [_row(c) for c in group])}\n{verdict.format(**_summary(group))}"


def as_text(comparisons: Sequence[Comparison]) -> str:
    sections = (_section(name, group) for name, group in _groups(comparisons).items())
    return "\n\n".join([*sections, f"{LEGEND}\n{CLOCKS}"])
