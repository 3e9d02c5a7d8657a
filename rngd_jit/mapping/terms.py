"""The normal form of a mapping: a tuple of terms, outermost first, and the algebra on it.

A term is one digit of a mixed-radix position. Digit `d` adds `d * stride` to its atom's index if
`d < live`, and is padding otherwise. A split that leaves a ragged edge (`B # 64 / 32, B # 64 % 32`
with B = 51) gives terms whose digits are each live while their sum is not: `Term.limit` bounds that sum.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator
from functools import lru_cache
from math import gcd, prod
from typing import NamedTuple

cached = lru_cache(maxsize=1 << 14)


class Padding(enum.Enum):
    """What padded positions hold: anything, zeros, or cells that must not be written."""

    Top = ""
    """May hold anything, and may be written. The vendor writes `A # 8`."""
    Zero = "{0}"
    """Holds zeros. The vendor writes `A #{0} 8`."""
    Bottom = "{!}"
    """Must not be written, like the cells outside a tile. The vendor writes `A #{!} 8`."""

    __hash__ = object.__hash__  # terms are hashed constantly, and Enum's own hash runs in Python


class Symbol(NamedTuple):
    """An axis, as terms refer to it."""

    name: str
    size: int


class Group(NamedTuple):
    """Terms that were padded or cut off their own boundaries, and so count as one axis."""

    terms: Terms
    size: int


Atom = Symbol | Group


class Term(NamedTuple):
    atom: Atom | None
    """None for a broadcast, and for plain padding."""
    stride: int
    size: int
    live: int
    kind: Padding = Padding.Top
    window: int | None = None
    """Where a ragged term's range ends, if short of its atom's end: 100 in `M % 100 # 128 / 32`."""

    @property
    def limit(self) -> int:
        """The bound on the sum of this term and its atom's lower digits."""
        if self.window:
            return self.window
        return self.atom.size if self.atom else self.live

    @property
    def end(self) -> int:
        """The term holds its atom's digits from `stride` up to here."""
        return min(self.stride * self.live, self.limit)

    @property
    def is_ragged(self) -> bool:
        """Whether its last live digit is only partly live, once the digits below it are added."""
        return self.stride * self.live > self.limit

    @property
    def is_padded(self) -> bool:
        return self.live < self.size or self.is_ragged

    @property
    def is_whole_group(self) -> bool:
        return isinstance(self.atom, Group) and self.stride == 1 and self.live == self.atom.size


Terms = tuple[Term, ...]
Cell = frozenset[tuple[Symbol, int]] | Padding


def size_of(terms: Iterable[Term]) -> int:
    return prod(term.size for term in terms)


def whole(atom: Atom) -> Term:
    return Term(atom, 1, atom.size, atom.size)


def blank(size: int, kind: Padding = Padding.Top) -> Term:
    """`1 # size`."""
    return Term(None, 1, size, 1, kind)


def _tidy(term: Term) -> Term:
    """Clears the fields that change no cell, so that equal terms compare equal."""
    if term.live == 1:
        return blank(term.size, term.kind)
    if term.window and not term.is_ragged:
        term = term._replace(window=None)
    return term if term.is_padded else term._replace(kind=Padding.Top)


def _merge(outer: Term, inner: Term) -> Term | None:
    size = outer.size * inner.size
    if outer.live == 1:
        fits = not inner.is_padded or inner.kind is outer.kind
        return inner._replace(size=size, kind=outer.kind) if fits else None
    if inner.is_padded or outer.atom != inner.atom:
        return None
    live = outer.live * inner.size
    if inner.atom:
        if outer.stride != inner.stride * inner.size:
            return None
        live = min(live, -(-outer.limit // inner.stride))
    return _tidy(outer._replace(stride=inner.stride, size=size, live=live))


@cached
def normalize(terms: Terms) -> Terms:
    """Merges neighbours, drops terms of one position and opens the groups that need not be groups."""
    done: list[Term] = []
    for term in reversed(terms):
        if term.size > 1:
            term = _tidy(term)
            while done and (merged := _merge(term, done[-1])):
                term = merged
                done.pop()
            done.append(term)
    done.reverse()
    for at, term in enumerate(done):
        if isinstance(term.atom, Group) and term.is_whole_group:
            opened = _padded(term.atom.terms, term.size, term.kind)
            if opened != (term,):
                return normalize((*done[:at], *opened, *done[at + 1 :]))
    return tuple(done)


def _group(terms: Terms) -> Term:
    return whole(Group(terms, size_of(terms)))


def _peel(terms: Terms, size: int) -> tuple[Terms, Terms, int]:
    """Takes off inner terms while their product divides `size`: (the rest, those, what is left of size)."""
    at = len(terms)
    while at and size % terms[at - 1].size == 0:
        at -= 1
        size //= terms[at].size
    return terms[:at], terms[at:], size


def _padded(terms: Terms, size: int, kind: Padding) -> Terms:
    outer, inner, size = _peel(terms, size)
    if not outer:
        return (blank(size, kind), *inner)
    if len(outer) == 1 and (not outer[0].is_padded or outer[0].kind is kind):
        return (outer[0]._replace(size=size, kind=kind), *inner)
    if (factor := gcd(size, outer[-1].size)) > 1:
        high, low = split(outer, factor)
        return (*_padded(high, size // factor, kind), *low, *inner)
    return (_group(outer)._replace(size=size, kind=kind), *inner)


@cached
def padded(terms: Terms, size: int, kind: Padding) -> Terms:
    """Grows to `size` positions."""
    return normalize(_padded(terms, size, kind))


@cached
def resized(terms: Terms, size: int) -> Terms:
    """Keeps the first `size` positions."""
    outer, inner, size = _peel(terms, size)
    if size == 1:
        return inner
    at = len(outer) - 1
    while at and size_of(outer[at:]) < size:
        at -= 1
    if at < len(outer) - 1 and (factor := gcd(size, outer[-1].size)) > 1:
        high, low = split(outer, factor)
        return normalize((*resized(high, size // factor), *low, *inner))
    top = outer[at] if at == len(outer) - 1 else _group(outer[at:])
    return normalize((top._replace(size=size, live=min(size, top.live)), *inner))


def split_term(term: Term, size: int) -> tuple[Term, Term]:
    """Splits into an outer term and an inner one of `size` positions, which must divide the term's."""
    count = term.size // size
    if term.live <= size:
        return blank(count, term.kind), _tidy(term._replace(size=size))
    if term.live % size and (term.atom is None or term.stride * term.live < term.limit):
        if term.atom is None:
            live_part = term._replace(size=term.live, kind=Padding.Top)
            term = _group((live_part,))._replace(size=term.size, kind=term.kind)
        else:
            term = term._replace(window=term.stride * term.live)
    stride = term.stride * size if term.atom else 1
    outer = term._replace(stride=stride, size=count, live=-(-term.live // size))
    return _tidy(outer), _tidy(term._replace(size=size, live=size))


@cached
def split(terms: Terms, size: int) -> tuple[Terms, Terms]:
    """(`terms / size`, `terms % size`). `size` must divide the number of positions."""
    outer, inner, size = _peel(terms, size)
    if size == 1:
        return outer, inner
    # Grouping as little as possible, a factor at a time, gives `E / 64` and `E / 32 % 2` the same group.
    at = len(outer) - 1
    while (factor := gcd(size_of(outer[at:]), size)) == 1:
        at -= 1
    if outer[-1].atom is None and 1 < gcd(outer[-1].live, outer[-1].size, factor) < factor:
        factor = gcd(outer[-1].live, outer[-1].size, factor)
    high, low = split_term(outer[at] if at == len(outer) - 1 else _group(outer[at:]), factor)
    outer, middle = split(normalize((*outer[:at], high)), size // factor)
    return outer, normalize((*middle, low, *inner))


def unpadded(terms: Terms) -> Terms:
    """Without the padding that follows the last live position of the outermost term."""
    while terms and terms[0].live < terms[0].size:
        terms = normalize((terms[0]._replace(size=terms[0].live), *terms[1:]))
    return terms


@cached
def compact(terms: Terms) -> Terms:
    """Each distinct cell once, in order: no broadcasts, and no padding but that of a ragged edge."""
    kept: list[Term] = []
    for term in terms:
        if isinstance(term.atom, Group) and term.is_whole_group:
            kept += compact(term.atom.terms)
        elif term.atom:
            kept.append(term._replace(size=term.live, kind=Padding.Top))
    merged = normalize(tuple(kept))
    return merged if merged == terms else compact(merged)


def depth(atom: Atom | None) -> int:
    """How many groups deep an atom goes."""
    return 1 + max(depth(term.atom) for term in atom.terms) if isinstance(atom, Group) else 0


def cell(terms: Terms, position: int) -> Cell:
    """The non-zero indices at a position, or its kind of padding. Outer padding wins over inner."""
    found: dict[Atom, list[tuple[tuple[int, ...], Term, int]]] = {}
    dead: dict[tuple[int, ...], Padding] = {}

    def read(terms: Terms, position: int, path: tuple[int, ...]) -> None:
        for at in reversed(range(len(terms))):
            term = terms[at]
            position, digit = divmod(position, term.size)
            if digit >= term.live:
                dead[*path, at] = term.kind
            elif term.atom and digit:
                found.setdefault(term.atom, []).append(((*path, at), term, digit * term.stride))

    read(terms, position, ())
    indices = []
    while found:
        # A group adds to the atoms inside it, so it is summed before them.
        atom = max(found, key=depth)
        parts = found.pop(atom)
        edges = [(path, term) for path, term, _ in parts if term.is_ragged]
        for path, term in edges:
            if sum(value for _, lower, value in parts if lower.stride < term.limit) >= term.limit:
                dead[path] = term.kind
        index = sum(value for _, _, value in parts)
        if index >= atom.size and not dead:
            return Padding.Top  # only digits that are held twice can overshoot without a ragged edge
        if isinstance(atom, Symbol):
            indices.append((atom, index))
        elif index < atom.size:
            read(atom.terms, index, min(path for path, _, _ in parts))
    return dead[min(dead)] if dead else frozenset(indices)


def symbols(terms: Iterable[Term]) -> list[Symbol]:
    """The axes that the terms mention, in order, with repeats."""
    found: list[Symbol] = []
    for term in terms:
        if isinstance(term.atom, Group):
            found += symbols(term.atom.terms)
        elif term.atom:
            found.append(term.atom)
    return found


def has_padding(terms: Terms, kind: Padding) -> bool:
    return any(
        (term.is_padded and term.kind is kind)
        or (isinstance(term.atom, Group) and has_padding(term.atom.terms, kind))
        for term in terms
    )


@cached
def rekind(terms: Terms, old: Padding, new: Padding) -> Terms:
    """With one kind of padding declared as another."""

    def change(term: Term) -> Term:
        if isinstance(term.atom, Group):
            term = term._replace(atom=Group(rekind(term.atom.terms, old, new), term.atom.size))
        return term._replace(kind=new) if term.kind is old else term

    return normalize(tuple(map(change, terms)))


def weighted(terms: Terms, weight: int = 1) -> Iterator[tuple[Term, int]]:
    """Each term with the distance between two of its neighbouring digits."""
    weight *= size_of(terms)
    for term in terms:
        weight //= term.size
        yield term, weight


def _edges(terms: Terms) -> Iterator[int]:
    """The positions on either side of the end of each term's live range."""
    placed = sorted(weighted(terms), key=lambda pair: -pair[0].stride)
    for term, weight in placed:
        yield from (digit * weight for digit in {1, term.live - 1, term.live, term.size - 1} - {term.size})
        for index in (term.limit - 1, term.limit) if term.is_ragged else ():
            position = 0
            for lower, step in placed:
                if lower.atom == term.atom:
                    digit = min(index // lower.stride, lower.live - 1)
                    index, position = index - digit * lower.stride, position + digit * step
            yield position


def _evened(terms: Terms) -> Terms:
    """Without the ragged edges that nothing reaches, since their axis has no other digits. For comparing."""
    named = symbols(terms)
    return tuple(
        term._replace(
            window=term.stride * term.live, kind=term.kind if term.live < term.size else Padding.Top
        )
        if isinstance(term.atom, Symbol) and named.count(term.atom) == 1
        else term
        for term in terms
    )


def same_cells(left: Terms, right: Terms) -> bool:
    """Whether both have the same cell at every position."""
    if left == right or size_of(left) != size_of(right):
        return left == right
    if any(cell(left, at) != cell(right, at) for terms in (left, right) for at in _edges(terms)):
        return False
    # Only ragged splits and groups can be spelled two ways. Enumerate just the terms that they involve.
    left, right = _evened(left), _evened(right)
    shared = set(weighted(left)) & set(weighted(right))
    while True:
        rest = [tuple(pair[0] for pair in weighted(terms) if pair not in shared) for terms in (left, right)]
        involved = set(symbols(rest[0] + rest[1]))
        tied = {pair for pair in shared if involved.intersection(symbols([pair[0]]))}
        if not tied:
            return all(cell(rest[0], at) == cell(rest[1], at) for at in range(size_of(rest[0])))
        shared -= tied
