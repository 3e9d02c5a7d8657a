"""Compares the timing models with published figures."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import entry_points
from statistics import mean, median
from typing import Any, NamedTuple, Protocol

import attrs
import numpy as np

from rngd_jit.errors import KernelWarning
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
    band: tuple[float, float] = (1, 1)
    """What the estimate's band allows of the figure, as multiples of the prediction."""

    @property
    def error(self) -> float:
        """As a fraction of the published figure; positive where the prediction is larger."""
        return self.predicted / self.figure.published - 1

    @property
    def group(self) -> str:
        return f"{self.figure.model} model, {'whole kernels' if self.figure.whole else 'instructions'}"

    @property
    def subject(self) -> str:
        """An instruction's figure may say which `subject` it is of, such as `transfers`."""
        return "whole kernels" if self.figure.whole else getattr(self.figure, "subject", "instructions")

    @property
    def is_in_band(self) -> bool:
        return self.band[0] <= self.figure.published / self.predicted <= self.band[1]


class Accuracy(NamedTuple):
    """Of one model on the figures of one subject. Errors are fractions, without their signs."""

    model: str
    subject: str
    fitted: bool
    figures: int
    median_error: float
    p90_error: float
    worst_error: float
    in_band: float
    band_ratio: float
    """The median of high over low."""


def installed_figures() -> list[Figure]:
    points = sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name)
    return [figure for point in points for figure in point.load()()]


def compare(figure: Figure) -> Comparison:
    with warnings.catch_warnings(action="ignore", category=KernelWarning):
        timing = figure.kernel().estimate(figure.model)
    predicted = figure.read(timing)
    # An instruction's figure is held to the band of its own span, and any other to the whole kernel's.
    span = getattr(figure.read, "span", None)
    low, high = span(timing)._errors if span else (cycles / timing.cycles for cycles in timing.band)
    return Comparison(figure, round(predicted), (low, high))


def accuracies(comparisons: Iterable[Comparison]) -> list[Accuracy]:
    """The unfitted come first."""
    groups: defaultdict[tuple[bool, str, str], list[Comparison]] = defaultdict(list)
    for comparison in comparisons:
        groups[comparison.figure.fitted, comparison.figure.model, comparison.subject].append(comparison)
    found = []
    for (fitted, model, subject), group in sorted(groups.items()):
        errors = np.percentile([abs(each.error) for each in group], (50, 90, 100), method="inverted_cdf")
        inside = mean(each.is_in_band for each in group)
        ratio = median(each.band[1] / each.band[0] for each in group)
        found.append(Accuracy._make((model, subject, fitted, len(group), *errors.tolist(), inside, ratio)))
    return found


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
            | {"predicted": c.predicted, "error": c.error, "in_band": c.is_in_band}
            for c in comparisons
        ],
        "summary": {name: _summary(group) for name, group in _groups(comparisons).items()},
        "accuracy": [each._asdict() for each in accuracies(comparisons)],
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


def _accuracy_row(found: Accuracy) -> Sequence[str | int]:
    errors = (f"{error:.1%}" for error in (found.median_error, found.p90_error, found.worst_error))
    band = f"{found.in_band:.0%}", f"{found.band_ratio:.2f}"
    return f"{found.model} model, {found.subject}", found.figures, *errors, *band


def as_summary(comparisons: Sequence[Comparison]) -> str:
    found = accuracies(comparisons)
    tables = [
        table((name, "figures", "median", "90%", "worst", "in band", "high / low"), "<>>>>>>", rows)
        for name, fitted in (
            ("Errors on unfitted figures", False),
            ("On fitted ones, which are no test", True),
        )
        if (rows := [_accuracy_row(each) for each in found if each.fitted == fitted])
    ]
    return "\n\n".join(tables)
