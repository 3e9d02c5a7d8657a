"""A sweep's points, ranked: as a table, CSV, JSON and a plot."""

from __future__ import annotations

import csv
import io
import math
import os
import textwrap
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import attrs

from rngd_jit.analysis.figures import Figures
from rngd_jit.figures import check_can_draw
from rngd_jit.files import check_target, write_together
from rngd_jit.reports.lines import BAND, band_cell, paragraphs
from rngd_jit.text import printable
from rngd_jit.timing.report import CLOCKS, WIDTH, table

ORDERS: dict[str, tuple[str, Callable[[Figures], float], int]] = {
    "cycles": ("cycles of the 1 GHz clock", lambda figures: figures.cycles, 1),
    "mac_per_ns": ("MAC/ns over the whole device", lambda figures: figures.mac_per_ns, -1),
    "dm": ("peak DM, bytes a slice", lambda figures: figures.peak_bytes["dm"], 1),
}
"""Each ranking's title and value, and 1 if less is better or -1 if more is."""
_File = str | os.PathLike[str]
PICTURES = (".png", ".svg")
MOST_BARS = 40
_FIGURES = ("cycles", "ticks", "macs", "mac_per_ns", "limit", "instructions")
_MEMORIES = ("dm", "trf", "vrf", "hbm")


@attrs.frozen
class Point:
    """One combination of settings, with its figures or the reason why it was refused."""

    settings: dict[str, Any]
    """The factory's arguments."""
    figures: Figures | None
    """None if it was refused."""
    reason: str | None = None
    """Why it was refused."""
    warnings: tuple[str, ...] = ()
    """Those that its kernel gave."""

    def label(self, names: Sequence[str] = ()) -> str:
        """Its settings as `name=value`: those that are named, or else all."""
        return printable(" ".join(f"{name}={self.settings[name]}" for name in names or self.settings))


@attrs.frozen(repr=False)
class Sweep:
    """`points` has the best first and the refused last. `str()` is a table."""

    name: str
    """The factory's name."""
    model: str
    """The name of the timing model."""
    by: str
    """What ranks the points: `cycles`, `mac_per_ns` or `dm`."""
    points: tuple[Point, ...]

    @classmethod
    def of(cls, name: str, model: str, points: Sequence[Point], by: str | None) -> Sweep:
        """Ranks the points: by default by MAC/ns if all of them multiply, and otherwise by cycles."""
        by = by or ("mac_per_ns" if all(p.figures.macs for p in points if p.figures) else "cycles")
        _, value, sign = ORDERS[by]
        ranked = sorted(points, key=lambda point: sign * value(point.figures) if point.figures else math.inf)
        return cls(name, model, by, tuple(ranked))

    def as_json(self) -> list[dict[str, Any]]:
        """A row for each point. Those that were refused have a `reason`, and None for each figure."""
        return [
            {
                "rank": rank if point.figures else None,
                "settings": {name: _plain(value) for name, value in point.settings.items()},
                "model": self.model,
                **{name: getattr(point.figures, name, None) for name in _FIGURES},
                "band": list(point.figures.band) if point.figures else None,
                **{f"{m}_bytes": point.figures.peak_bytes[m] if point.figures else None for m in _MEMORIES},
                "reason": point.reason,
                "warnings": list(point.warnings),
            }
            for rank, point in enumerate(self.points, 1)
        ]

    def save(self, *, csv: _File | None = None, plot: _File | None = None) -> None:
        """Writes the rows as CSV, a bar chart as PNG or SVG, or both: all of them whole, or none."""
        files = [(Path(csv), self._csv())] if csv else []
        write_together(files + ([(Path(plot), self._picture(Path(plot)))] if plot else []))

    def _csv(self) -> bytes:
        """Text that a spreadsheet would take for a formula gets an apostrophe before it."""
        text, rows = io.StringIO(), []
        for row in self.as_json():
            row["band_low"], row["band_high"] = row.pop("band") or (None, None)
            settings = {f"set_{n}" if n in row else n: value for n, value in row.pop("settings").items()}
            rows.append({"rank": row["rank"], **settings, **row, "warnings": "\n".join(row["warnings"])})
        csv.writer(text).writerows([map(_cell, rows[0]), *(map(_cell, row.values()) for row in rows)])
        return text.getvalue().encode(errors="backslashreplace")

    def _picture(self, path: Path) -> bytes:
        """A bar for each point, best at the top, as PNG or SVG."""
        check_plot(path)
        import matplotlib
        from matplotlib.figure import Figure

        title, value, _ = ORDERS[self.by]
        shown, varied = self.points[:MOST_BARS], self._varied()
        image = io.BytesIO()
        with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}):
            figure = Figure(figsize=(9, 1.5 + 0.28 * len(shown)), layout="constrained")
            axes = figure.subplots()
            bars = axes.barh(range(len(shown)), [value(p.figures) if p.figures else 0 for p in shown])
            notes = [
                f"{value(p.figures):,.0f} ({p.figures.limit})" if p.figures else "refused" for p in shown
            ]
            axes.bar_label(bars, notes, padding=4, fontsize=9)
            axes.set_yticks(
                range(len(shown)), [textwrap.fill(p.label(varied), 60) for p in shown], fontsize=9
            )
            axes.set(xlabel=f"{title} (and the main limit)", ylim=(len(shown) - 0.4, -0.6))
            axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.margins(x=0.22)
            axes.spines[["top", "right"]].set_visible(False)
            cut = f", the best {len(shown)} of {len(self.points):,}" if len(shown) < len(self.points) else ""
            axes.set_title(printable(f"{self.name}, {self.model} model{cut}"), loc="left")
            figure.savefig(image, format=path.suffix[1:].lower(), dpi=120)
        return image.getvalue()

    def _varied(self) -> list[str]:
        return [name for name in self.points[0].settings if len({p.label([name]) for p in self.points}) > 1]

    def _table(self) -> str:
        varied = self._varied()
        header = ("cycles", "band", "ticks", "MAC/ns", "limit", "DM bytes")
        figures: list[Sequence[str | int]] = [
            (f.cycles, band_cell(f.band), f.ticks, f"{f.mac_per_ns:,.1f}", f.limit, f.peak_bytes["dm"])
            if (f := point.figures)
            else ("refused", "", "", "", "", "")
            for point in self.points
        ]
        ranks = [str(rank) if point.figures else "-" for rank, point in enumerate(self.points, 1)]
        settings = [[printable(str(point.settings[name])) for name in varied] for point in self.points]
        rows = [(rank, *values, *cells) for rank, values, cells in zip(ranks, settings, figures, strict=True)]
        text = table(("rank", *varied, *header), ">" * len(varied) + ">>>>><>", rows)
        if max(map(len, text.split("\n"))) <= WIDTH:
            return text
        # Too many settings for a column each: they go under their figures.
        top, *lines = table(
            ("rank", *header), ">>>>><>", [(r, *c) for r, c in zip(ranks, figures, strict=True)]
        ).split("\n")
        labels = (paragraphs([" " * 6 + point.label(varied)], " " * 6) for point in self.points)
        return "\n".join([top, *(f"{line}\n{label}" for line, label in zip(lines, labels, strict=True))])

    def _notes(self) -> list[str]:
        """Each reason or warning once, after the points that have it."""
        varied = self._varied()
        notes: dict[tuple[str, str], list[str]] = {}
        for point in self.points:
            for note in (
                [("refused", point.reason)] if point.reason else [("warning", w) for w in point.warnings]
            ):
                notes.setdefault(note, []).append(point.label(varied))
        return [
            paragraphs([f"{kind}: {'; '.join(labels)}", *(f"    {line}" for line in text.split("\n"))])
            for (kind, text), labels in notes.items()
        ]

    def __str__(self) -> str:
        varied = self._varied()
        fixed = [name for name in self.points[0].settings if name not in varied]
        name = f"{self.name} with {self.points[0].label(fixed)}" if fixed else self.name
        title = paragraphs([f"{name}, ranked by {ORDERS[self.by][0]} ({self.model} model)"])
        return "\n\n".join([title, self._table(), *self._notes(), f"{BAND}\n{CLOCKS}"])

    __repr__ = __str__


def check_plot(path: Path) -> None:
    """Refuses a plot that could not be made, before any work is done for it."""
    check_target(path, PICTURES)
    check_can_draw()


def _plain(value: object) -> object:
    """A setting as JSON can hold it."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real) and math.isfinite(value):
        return float(value)
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else str(value)


def _cell(value: object) -> object:
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else value
