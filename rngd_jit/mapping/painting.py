"""Draws sheets of cells with matplotlib. Lengths are in inches, from the top left."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from rngd_jit.mapping.sheet import Sheet, Square
from rngd_jit.mapping.terms import Padding

_HIGH, _GAP, _LETTER, _MARGIN = 0.24, 0.13, 0.068, 0.12
"""A row, what is left out, a letter, and the edge of the picture."""
_BOLDER = 1.2
"""How much wider a letter of the title is."""
_NARROWEST = 5.6
_GREY, _RED = "#666666", "#c1121f"
_PADDINGS: dict[Padding, tuple[str, str, dict[str, Any]]] = {
    Padding.Top: ("#", "padding", {"facecolor": "#ececec"}),
    Padding.Zero: ("#0", "zeros", {"facecolor": "#ececec"}),
    Padding.Bottom: ("#!", "not to be written", {"facecolor": "#c9c9c9"}),
}


def _text(square: Square) -> str:
    if isinstance(square.holds, Padding):
        return _PADDINGS[square.holds][0]
    return "" if square.holds is None else ",".join(map(str, square.holds)) or "x"


class _Painter:
    def __init__(self, axes: Axes) -> None:
        self._axes, self.top, self.right = axes, _MARGIN, _NARROWEST

    def _write(self, x: float, y: float, text: str, **style: Any) -> None:
        style = {"ha": "center", "va": "center", "size": 8, "family": "monospace", **style}
        self._axes.text(x, y + _HIGH / 2, text, parse_math=False, **style)

    def _box(self, x: float, y: float, width: float, square: Square, colour: Any) -> None:
        style: dict[str, Any] = {"facecolor": colour, "edgecolor": "white", "linewidth": 1}
        if isinstance(square.holds, Padding):
            style |= _PADDINGS[square.holds][2]
        elif square.is_copy:
            style |= {
                "facecolor": "white",
                "edgecolor": _GREY,
                "linestyle": ":",
                "linewidth": 0.8,
                "zorder": 2,
            }
        elif square.holds is None:
            style |= {"facecolor": "white"}
        if square.is_marked:
            style |= {"edgecolor": _RED, "linestyle": "-", "linewidth": 1.3, "zorder": 2.5}
        self._axes.add_patch(Rectangle((x + 0.01, y + 0.01), width - 0.02, _HIGH - 0.02, **style))
        self._write(
            x + width / 2, y, _text(square), color="black" if isinstance(square.holds, tuple) else _GREY
        )

    def sheet(self, sheet: Sheet) -> None:
        squares = [square for row in sheet.rows for square in row.squares]
        width = _LETTER * (
            1.5 + max(3, *map(len, map(_text, squares)), *(len(label) for label, _ in sheet.columns))
        )
        margins = [
            _LETTER * (2 + max(len(heading), *(len(row.place[at]) for row in sheet.rows)))
            for at, heading in enumerate(sheet.headings)
        ]
        lefts = list(accumulate(margins, initial=_MARGIN))
        start = max(lefts[-1], _MARGIN + _LETTER * (len(sheet.unit) + 2))
        xs = list(accumulate((width + _GAP * gap for _, gap in sheet.columns[1:]), initial=start))
        self.right = max(self.right, xs[-1] + width + _MARGIN)
        whole = re.sub(r"(\w+ )?m\[.*?\](?=,|$)", lambda each: each[0].replace(" ", "\0"), sheet.title)
        for line in textwrap.wrap(whole, int((self.right - 2 * _MARGIN) / _LETTER / _BOLDER)):
            self._write(_MARGIN, self.top, line.replace("\0", " "), ha="left", size=9, weight="bold")
            self.top += _HIGH * 0.8
        self._write(start - _LETTER, self.top, sheet.unit, ha="right", color=_GREY)
        for x, (label, gap) in zip(xs, sheet.columns, strict=True):
            self._write(x + width / 2, self.top, label, color=_GREY)
            self._write(x - _GAP / 2, self.top, "…" * gap, color=_GREY)
        if any(sheet.headings):
            self.top += _HIGH * 0.75
            for left, margin, heading in zip(lefts, margins, sheet.headings, strict=False):
                self._write(left + margin - _LETTER, self.top, heading, ha="right", color=_GREY)
        self.top += _HIGH
        self._rows(sheet, lefts, xs, width)
        self._key(sheet, squares, width)

    def _rows(self, sheet: Sheet, lefts: list[float], xs: list[float], width: float) -> None:
        colours, before = _colours(sheet), tuple[str, ...]()
        for row in sheet.rows:
            kept = next(
                (at for at, pair in enumerate(zip(before, row.place, strict=False)) if pair[0] != pair[1]), 0
            )
            if row.follows_gap:
                self._gap(xs[0] + width / 2)
            if before and kept < len(row.place) - 1:
                self._axes.plot(
                    [lefts[kept], xs[-1] + width], [self.top + 0.02] * 2, color=_GREY, linewidth=0.5
                )
                self.top += 0.05
            for right, label in list(zip(lefts[1:], row.place, strict=True))[kept:]:
                self._write(right - _LETTER, self.top, label, ha="right")
            for x, square in zip(xs, row.squares, strict=True):
                self._box(x, self.top, width, square, colours.get(square.holds))
            self.top, before = self.top + _HIGH, row.place
        if sheet.goes_on:
            self._gap(xs[0] + width / 2)

    def _gap(self, x: float) -> None:
        self._write(x, self.top - (_HIGH - _GAP) / 2 - 0.02, "…", color=_GREY)
        self.top += _GAP

    def _key(self, sheet: Sheet, squares: list[Square], width: float) -> None:
        names = ",".join(axis.name for axis in sheet.axes)
        self.top += _GAP / 2
        self._write(
            _MARGIN, self.top, text := f"each cell: {names or 'the one value'}", ha="left", color=_GREY
        )
        x, first = _MARGIN + _LETTER * (len(text) + 3), (0,) * len(sheet.axes)
        entries = [
            (Square(kind), said)
            for kind, (_, said, _) in _PADDINGS.items()
            if Square(kind).holds in {each.holds for each in squares}
        ]
        entries += [(Square(first, is_copy=True), "a copy")] * any(each.is_copy for each in squares)
        entries += [(Square(None, is_marked=True), sheet.mark)] * any(each.is_marked for each in squares)
        for square, said in entries:
            self._box(x, self.top, width, square, None)
            self._write(x + width + _LETTER, self.top, said, ha="left", color=_GREY)
            x += width + _LETTER * (len(said) + 4)
        self.right, self.top = max(self.right, x), self.top + _HIGH + _MARGIN


def _colours(sheet: Sheet) -> dict[object, tuple[float, ...]]:
    """A cell has one colour in every picture: its hue tells the outer axes, and its depth the last one."""
    colours: dict[object, tuple[float, ...]] = {}
    for index in {each.holds for row in sheet.rows for each in row.squares if isinstance(each.holds, tuple)}:
        *outer, last = index or (0,)
        hue = sum(at * (3 * place + 1) for place, at in enumerate(outer[::-1])) % 9
        depth = 0.2 + 0.45 * last / max(1, sheet.axes[-1].size - 1 if sheet.axes else 1)
        shade = to_rgb(colormaps["tab10"](hue + (hue >= 7)))  # the eighth is grey, as padding is
        colours[index] = tuple(1 - depth * (1 - part) for part in shade)
    return colours


def painted(sheets: Sequence[Sheet]) -> Figure:
    figure = Figure()
    painter = _Painter(axes := figure.add_axes((0, 0, 1, 1)))
    for sheet in sheets:
        painter.sheet(sheet)
    figure.set_size_inches(painter.right, painter.top)
    axes.set(xlim=(0, painter.right), ylim=(painter.top, 0))
    axes.set_axis_off()
    return figure
