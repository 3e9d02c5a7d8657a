"""The normal form of a mapping: a tuple of terms, outermost first, and the algebra on it.

A term is one digit of a mixed-radix position. Digit `d` adds `d * stride` to its atom's index if
`d < live`, and is padding otherwise. A split that leaves a ragged edge (`B # 64 / 32, B # 64 % 32`
with B = 51) gives terms whose digits are each live while their sum is not: `Term.limit` bounds that sum.
"""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from math import prod
from typing import NamedTuple

cached = lru_cache(maxsize=1 << 14)


class Padding(enum.Enum):
    """What padded positions hold: anything, zeros, or cells that must not be written."""

    Top = ""
    Zero = "{0}"
    Bottom = "{!}"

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
    window: tuple[int, int] | None = None
    """The stride and end of the term that this one was raggedly split from, if short of the atom's end."""

    @property
    def limit(self) -> int:
        """The bound on the sum of this term and those that share its atom and window."""
        if self.window:
            return self.window[1]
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
    if term.window and term.stride == term.window[0] and term.end == term.window[1]:
        term = term._replace(window=None)
    return term if term.is_padded else term._replace(kind=Padding.Top)


def _merge(outer: Term, inner: Term) -> Term | None:
    size = outer.size * inner.size
    if outer.live == 1:
        fits = not inner.is_padded or inner.kind is outer.kind
        return inner._replace(size=size, kind=outer.kind) if fits else None
    if inner.is_padded or (outer.atom, outer.window) != (inner.atom, inner.window):
        return None
    live = outer.live * inner.size
    if inner.atom:
        if outer.stride != inner.stride * inner.size:
            return None
        live = min(live, -(-inner.limit // inner.stride))
    return _tidy(inner._replace(size=size, live=live, kind=outer.kind))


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
    plain = len(outer) == 1 and (not outer[0].is_padded or outer[0].kind is kind)
    return ((outer[0] if plain else _group(outer))._replace(size=size, kind=kind), *inner)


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
    while size_of(outer[at:]) < size:
        at -= 1
    top = outer[at] if at == len(outer) - 1 else _group(outer[at:])
    return normalize((top._replace(size=size, live=min(size, top.live)), *inner))


def split_term(term: Term, size: int) -> tuple[Term, Term]:
    """Splits into an outer term and an inner one of `size` positions, which must divide the term's."""
    count = term.size // size
    if term.live <= size:
        return blank(count, term.kind), _tidy(term._replace(size=size))
    if term.live % size and (term.atom is None or term.stride * term.live < term.limit):
        if term.atom is None or term.window:
            live_part = term._replace(size=term.live, kind=Padding.Top)
            term = _group((live_part,))._replace(size=term.size, kind=term.kind)
        else:
            term = term._replace(window=(term.stride, term.stride * term.live))
    stride = term.stride * size if term.atom else 1
    outer = term._replace(stride=stride, size=count, live=-(-term.live // size))
    return _tidy(outer), _tidy(term._replace(size=size, live=size))


@cached
def split(terms: Terms, size: int) -> tuple[Terms, Terms]:
    """(`terms / size`, `terms % size`). `size` must divide the number of positions."""
    outer, inner, size = _peel(terms, size)
    if size == 1:
        return outer, inner
    at = len(outer) - 1
    while size_of(outer[at:]) % size:
        at -= 1
    high, low = split_term(outer[at] if at == len(outer) - 1 else _group(outer[at:]), size)
    return normalize((*outer[:at], high)), normalize((low, *inner))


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
    return merged if len(merged) == len(kept) else compact(merged)


def cell(terms: Terms, position: int) -> Cell:
    """The non-zero indices at a position, or its kind of padding. Outer padding wins over inner."""
    sums: Counter[tuple[Atom, tuple[int, int] | None]] = Counter()
    kinds: dict[Atom, Padding] = {}
    pending = [(terms, position)]
    while pending:
        terms, position = pending.pop()
        weight = size_of(terms)
        for term in terms:
            weight //= term.size
            digit, position = divmod(position, weight)
            if digit >= term.live:
                return term.kind
            if term.atom and digit:
                if term.is_ragged:
                    kinds[term.atom] = term.kind
                for window in {term.window, None}:
                    sums[term.atom, window] += digit * term.stride
                    if sums[term.atom, window] >= (window[1] if window else term.atom.size):
                        return kinds.get(term.atom, Padding.Top)
        if not pending:
            groups = [atom for atom, window in sums if isinstance(atom, Group) and not window]
            pending = [(group.terms, sums.pop((group, None))) for group in groups]
    return frozenset(
        (atom, index) for (atom, window), index in sums.items() if isinstance(atom, Symbol) and not window
    )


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


def same_cells(left: Terms, right: Terms) -> bool:
    """Whether both have the same cell at every position."""
    if left == right or size_of(left) != size_of(right):
        return left == right
    # Different normal forms nearly always differ at the edge of a term. Only ragged splits and groups can
    # be spelled two ways, and then we enumerate what is left once the shared outer and inner terms are gone.
    for terms in (left, right):
        weight = 1
        for term in reversed(terms):
            for digit in {1, term.live - 1, term.live, term.size - 1} - {term.size}:
                if cell(left, digit * weight) != cell(right, digit * weight):
                    return False
            weight *= term.size
    for edge, rest in ((0, slice(1, None)), (-1, slice(-1))):
        while left and right and left[edge] == right[edge]:
            if set(symbols([left[edge]])) & set(symbols(left[rest] + right[rest])):
                break
            left, right = left[rest], right[rest]
    return all(cell(left, at) == cell(right, at) for at in range(size_of(left)))


def notation(terms: Terms) -> str:
    """The vendor's notation for a normal form."""
    return ", ".join(map(_term_notation, terms)) or "1"


def _term_notation(term: Term) -> str:
    if term.atom is None:
        text, size = str(term.live), term.live
    else:
        text = term.atom.name if isinstance(term.atom, Symbol) else f"[{notation(term.atom.terms)}]"
        size, stride = term.atom.size, term.stride
        if term.window:
            text, size = _digits_notation(text, size, term.window[0], term.window[1] // term.window[0], term)
            stride //= term.window[0]
        text, size = _digits_notation(text, size, stride, term.live, term)
    return f"{text} #{term.kind.value} {term.size}" if size < term.size else text


def _digits_notation(text: str, size: int, stride: int, count: int, term: Term) -> tuple[str, int]:
    if size % stride:
        size += -size % stride
        text += f" #{term.kind.value} {size}"
    if stride > 1:
        size //= stride
        text += f" / {stride}"
    if count < size:
        # A window's lower digits are written through its padded size, since `=` would forget the window.
        if size % count and term.window and size * stride < term.window[1] // term.window[0] + stride:
            size += -size % count
            text += f" # {size}"
        text += f" = {count}" if size % count else f" % {count}"
    return text, count
