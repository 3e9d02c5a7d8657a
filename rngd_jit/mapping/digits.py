"""Which digits of which axes a mapping holds, whatever their order and padding."""

from __future__ import annotations

from itertools import pairwise

from rngd_jit.errors import MappingError
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.terms import Atom, Group, Term, Terms, cached, depth, split_term, symbols, whole

Spans = dict[Atom, list[tuple[int, int]]]


def _own_spans(terms: Terms) -> Spans:
    found: Spans = {}
    for term in terms:
        if term.atom:
            found.setdefault(term.atom, []).append((term.stride, term.end))
    for atom, ranges in found.items():
        merged: list[tuple[int, int]] = []
        for start, end in sorted(ranges):
            if merged and merged[-1][1] == start and start % merged[-1][0] == 0:
                start = merged.pop()[0]
            merged.append((start, end))
        found[atom] = merged
    return found


@cached
def ungrouped(terms: Terms) -> Terms:
    """With each group whose digits are all there replaced by its own terms. Positions are not kept."""
    for atom, ranges in _own_spans(terms).items():
        if isinstance(atom, Group) and ranges == [(1, atom.size)]:
            at = [term.atom for term in terms].index(atom)
            return ungrouped((*terms[:at], *atom.terms, *(t for t in terms[at:] if t.atom != atom)))
    return terms


def _spans(terms: Terms) -> Spans:
    """Each atom's (stride, end) ranges, ascending and merged."""
    return _own_spans(ungrouped(terms))


def _term(atom: Atom, start: int, end: int) -> Term:
    count = -(-end // start)
    return Term(atom, start, count, count, window=end if end % start and end < atom.size else None)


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
                if low < end and high > start and (low > start or start % low == 0):
                    if high < end:
                        lacking.append(_term(atom, high, end))
                    end = low
            if start < end:
                lacking.append(_term(atom, start, end))
    return tuple(lacking)


@cached
def repeated(terms: Terms) -> Terms:
    """Digits that the terms hold twice. No tensor or stream may."""
    terms = ungrouped(terms)
    spans = _own_spans(terms)
    for atom, ranges in spans.items():
        for (_, end), (start, later_end) in pairwise(ranges):
            if start < end:
                return (_term(atom, start, min(end, later_end)),)
    group = max(spans, key=depth, default=None)
    if isinstance(group, Group):
        return repeated((*(term for term in terms if term.atom != group), *group.terms))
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
            lows = [low for low, high in ranges if low <= piece.stride < high]
            if lows and piece.stride % lows[0]:
                raise MappingError(f"{notation((piece,))} does not split evenly into {notation(chosen)}")
            pieces.append((piece, bool(lows)))
    return tuple(pieces)


def only(terms: Terms, chosen: Terms) -> Terms:
    """The pieces of `terms` that hold `chosen` digits, in order."""
    return tuple(term for term, picked in partition(terms, chosen) if picked)


def without(terms: Terms, chosen: Terms) -> Terms:
    """The pieces of `terms` that hold no `chosen` digit, in order."""
    return tuple(term for term, picked in partition(terms, chosen) if not picked)


def extents(terms: Terms) -> dict[Atom, int]:
    """How many distinct live indices each atom has."""
    return {atom: _count_below(spans, atom.size) for atom, spans in _spans(terms).items()}


def _count_below(spans: list[tuple[int, int]], limit: int) -> int:
    if not spans:
        return 1
    *lower, (start, end) = spans
    full, rest = divmod(min(limit, end), start)
    return full * _count_below(lower, start) + (_count_below(lower, rest) if rest else 0)


def mentions(terms: Terms, other: Terms) -> bool:
    """Whether the two have an axis in common."""
    return not set(symbols(terms)).isdisjoint(symbols(other))
