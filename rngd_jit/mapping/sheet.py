"""A layout as a table of its cells, abridged to the positions at which something changes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from rngd_jit.mapping.terms import Padding, Symbol, Terms, cell, normalize, size_of, symbols, weighted

_COLUMNS = 16
_SHOWN = {"chip": 2, "cluster": 2, "slice": 4, "pe": 2, "lane": 3}
"""Positions of each of these levels, within the first position of the level outside it."""
_ROWS = 6
_NARROWEST = 8
"""Of a row that is cut from an Element."""


class Level(NamedTuple):
    name: str
    terms: Terms


class Square(NamedTuple):
    """What lies at one position."""

    holds: tuple[int, ...] | Padding | None
    """The index of each of the sheet's axes. None is past the end."""
    is_copy: bool = False
    is_marked: bool = False


class Row(NamedTuple):
    place: tuple[str, ...]
    """Under each heading."""
    squares: list[Square]
    follows_gap: bool


class Sheet(NamedTuple):
    title: str
    axes: tuple[Symbol, ...]
    headings: tuple[str, ...]
    unit: str
    """Of the columns."""
    columns: list[tuple[str, bool]]
    """Each one's label, and whether some before it are left out."""
    rows: list[Row]
    mark: str
    """What a marked square means."""
    goes_on: bool = False
    """Whether rows after the last are left out."""


def telling(terms: Terms, most: int) -> list[int]:
    """The positions to show: where each digit first moves, where padding begins, and then the first ones."""
    size = size_of(terms)
    digits = list(weighted(terms))[::-1]
    edge = next((at for at in range(min(size, 1 << 12)) if isinstance(cell(terms, at), Padding)), 1)
    wanted = [0, 1, *(weight for _, weight in digits), edge, edge - 1, size - 1]
    wanted += [term.live * weight for term, weight in digits] + list(range(most))
    return sorted(list(dict.fromkeys(at for at in wanted if 0 <= at < size))[:most])


def _gaps(positions: list[int]) -> list[bool]:
    return [at - before > 1 for before, at in zip([-1, *positions], positions, strict=False)]


def _square(terms: Terms, position: int, axes: Sequence[Symbol], lost: Terms = ()) -> Square:
    if position >= size_of(terms):
        return Square(None)
    if isinstance(found := cell(terms, position), Padding):
        return Square(found)
    index = dict(found)
    is_copy = any(term.atom is None and position // weight % term.size for term, weight in weighted(terms))
    is_lost = any(
        isinstance(term.atom, Symbol) and index.get(term.atom, 0) // term.stride % term.live for term in lost
    )
    return Square(tuple(index.get(axis, 0) for axis in axes), is_copy, is_lost)


def _in_rows(terms: Terms) -> tuple[Terms, Terms]:
    """The terms that count rows, and those of one row."""
    at = next((at for at in reversed(range(len(terms))) if size_of(terms[at:]) >= _NARROWEST), 0)
    return terms[:at], terms[at:]


def _places(levels: Sequence[Level], is_first: bool = True) -> Iterator[tuple[int, ...]]:
    """The first unit of each level is shown in detail, and the others in a row or two."""
    if not levels:
        yield ()
        return
    most = _SHOWN.get(levels[0].name, _ROWS) if is_first else 1 + (len(levels) == 1)
    for at in telling(levels[0].terms, most):
        yield from ((at, *rest) for rest in _places(levels[1:], is_first and not at))


def sheet_of(
    title: str, levels: Sequence[Level], axes: Sequence[Symbol] = (), bits: int = 0, lost: Terms = ()
) -> Sheet:
    """`levels` are outermost first; with `bits`, the last is in bytes. `lost` digits are marked."""
    whole = normalize(tuple(term for level in levels for term in level.terms))
    axes = tuple(dict.fromkeys([*axes, *symbols(whole)]))
    *outer, (name, inner) = levels
    scale, unit = (Decimal(bits) / 8, "byte") if bits else (Decimal(1), "position")
    if name != "packet":
        rows, inner = _in_rows(inner)
        outer.append(Level(unit, rows))
    outer = [level for level in outer if size_of(level.terms) > 1]
    width = size_of(inner)
    columns = telling(inner, _COLUMNS if width <= _COLUMNS else _COLUMNS * 3 // 4)
    made, before = [], -1
    for place in _places(outer):
        number = 0
        for level, at in zip(outer, place, strict=True):
            number = number * size_of(level.terms) + at
        labels = (
            f"{(at * width * scale).normalize() if level.name == unit else Decimal(at):f}"
            for level, at in zip(outer, place, strict=True)
        )
        squares = [_square(whole, number * width + at, axes, lost) for at in columns]
        made.append(Row(tuple(labels), squares, number - before > 1))
        before = number
    headings = tuple("step" if level.name == "time" else level.name for level in outer)
    labelled = [
        (f"{(at * scale).normalize():f}", gap) for at, gap in zip(columns, _gaps(columns), strict=True)
    ]
    unit, goes_on = "+" * (unit in headings) + unit, (before + 1) * width < size_of(whole)
    return Sheet(title, axes, headings, unit, labelled, made, "has no place in the result", goes_on)


def side_by_side(title: str, mappings: dict[str, Terms]) -> Sheet:
    """A row for each mapping, at the same positions. Those at which they differ are marked."""
    every = list(mappings.values())
    axes = tuple(dict.fromkeys(axis for terms in every for axis in symbols(terms)))

    def differs(at: int) -> bool:
        return len({_square(terms, at, axes).holds for terms in every}) > 1

    found = sorted({at for terms in every for at in telling(terms, 64)} | {min(map(size_of, every))})
    odd = [at for at in found if differs(at)]
    wanted = [
        *odd[:3],
        *(at - 1 for at in odd[:1] if at),
        *(at for terms in every for at in telling(terms, 8)),
        *found[:-1],
    ]
    columns = sorted(list(dict.fromkeys(wanted))[:_COLUMNS])
    rows = [
        Row((label,), [_square(terms, at, axes)._replace(is_marked=differs(at)) for at in columns], False)
        for label, terms in mappings.items()
    ]
    labelled = [(str(at), gap) for at, gap in zip(columns, _gaps(columns), strict=True)]
    return Sheet(title, axes, ("",), "position", labelled, rows, "differs")
