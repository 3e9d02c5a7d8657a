"""Which digits of which axes a mapping holds, whatever their order and padding."""

from __future__ import annotations

from itertools import pairwise

from rngd_jit.errors import MappingError
from rngd_jit.mapping.terms import (
    Atom,
    Group,
    Term,
    Terms,
    cached,
    notation,
    split_term,
    symbols,
    whole,
)

Spans = dict[Atom, list[tuple[int, int]]]


def _spans(terms: Terms) -> Spans:
    """Each atom's (stride, end) ranges, ascending and merged. A group that is all there is opened."""
    found: Spans = {}
    for term in terms:
        if term.atom:
            found.setdefault(term.atom, []).append((term.stride, term.end))
    for atom, ranges in found.items():
        merged: list[tuple[int, int]] = []
        for start, end in sorted(ranges):
            if merged and merged[-1][1] == start:
                start = merged.pop()[0]
            merged.append((start, end))
        found[atom] = merged
    for atom, ranges in found.items():
        if isinstance(atom, Group) and ranges == [(1, atom.size)]:
            return _spans((*(term for term in terms if term.atom != atom), *atom.terms))
    return found


def _term(atom: Atom, start: int, end: int) -> Term:
    count = -(-end // start)
    return Term(atom, start, count, count, window=(1, end) if end % start and end < atom.size else None)


@cached
def digits(terms: Terms) -> Terms:
    """The same digits sorted: atoms in their order of appearance, each from its most significant digit."""
    return tuple(_term(atom, *span) for atom, spans in _spans(terms).items() for span in reversed(spans))


@cached
def missing(terms: Terms, other: Terms) -> Terms:
    """The digits of `terms` that `other` does not hold."""
    held = _spans(other)
    lacking: list[Term] = []
    for atom, spans in _spans(terms).items():
        if isinstance(atom, Group) and not missing(atom.terms, other):
            continue
        for start, end in reversed(spans):
            for low, high in reversed(held.get(atom, [])):
                if low < end and high > start:
                    if high < end:
                        lacking.append(_term(atom, high, end))
                    end = low
            if start < end:
                lacking.append(_term(atom, start, end))
    return tuple(lacking)


@cached
def repeated(terms: Terms) -> Terms:
    """Digits that the terms hold twice. No tensor or stream may."""
    spans = _spans(terms)
    for atom, ranges in spans.items():
        for (_, end), (start, later_end) in pairwise(ranges):
            if start < end:
                return (_term(atom, start, min(end, later_end)),)
        if isinstance(atom, Group):
            others = tuple(term for term in terms if term.atom != atom)
            if twice := repeated((*others, *atom.terms)):
                return twice
    return ()


@cached
def partition(terms: Terms, chosen: Terms) -> tuple[tuple[Term, bool], ...]:
    """Splits `terms` at the edges of the `chosen` digits, and says of each piece whether it is chosen."""
    spans = _spans(chosen)
    pieces: list[tuple[Term, bool]] = []
    for term in terms:
        if isinstance(term.atom, Group) and term.atom not in spans:
            outside = missing((whole(term.atom),), chosen)
            if outside and missing(term.atom.terms, outside):
                raise MappingError(
                    f"cannot take {notation(chosen)} out of {notation((term,))}, whose axes are padded or "
                    "split as one; pad a single axis instead"
                )
            pieces.append((term, not outside))
            continue
        ranges = spans.get(term.atom, []) if term.atom else []
        inside = []
        for edge in sorted({edge for span in ranges for edge in span if term.stride < edge < term.end}):
            if edge % term.stride or term.size % (edge // term.stride):
                raise MappingError(f"{notation((term,))} does not split evenly into {notation(chosen)}")
            term, low = split_term(term, edge // term.stride)
            inside.append(low)
        for piece in (term, *reversed(inside)):
            pieces.append((piece, any(low <= piece.stride < high for low, high in ranges)))
    return tuple(pieces)


def only(terms: Terms, chosen: Terms) -> Terms:
    """The pieces of `terms` that hold `chosen` digits, in order."""
    return tuple(term for term, picked in partition(terms, chosen) if picked)


def without(terms: Terms, chosen: Terms) -> Terms:
    """The pieces of `terms` that hold no `chosen` digit, in order."""
    return tuple(term for term, picked in partition(terms, chosen) if not picked)


def extents(terms: Terms) -> dict[Atom, int]:
    """How many distinct live indices each atom has."""
    counts: dict[Atom, int] = {}
    for atom, spans in _spans(terms).items():
        # A ragged edge cuts off the end of the range, so rank the largest index that is still live.
        rank, room = 0, atom.size - 1
        for start, end in reversed(spans):
            room = min(room, end - 1)
            digit, room = divmod(room, start)
            rank = rank * -(-end // start) + digit
        counts[atom] = rank + 1
    return counts


def mentions(terms: Terms, other: Terms) -> bool:
    """Whether the two have an axis in common."""
    return not set(symbols(terms)).isdisjoint(symbols(other))
