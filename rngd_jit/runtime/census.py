"""What lies at every position of a mapping, as arrays. For the few questions that no loop nest answers."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

import numpy as np

from rngd_jit.mapping.terms import Atom, Group, Padding, Symbol, Term, Terms, depth
from rngd_jit.runtime.values import Array

Path = tuple[int, ...]
"""A term's place in the mapping, through any groups. The outermost sorts first."""


class _Part(NamedTuple):
    """What one term adds to its atom's index."""

    path: Path
    term: Term
    value: Array


class Census:
    """`mapping.terms.cell` at all positions at once.

    Every array broadcasts to `shape`, which has a dimension for each term, and is no larger than it must be.
    """

    def __init__(self, terms: Terms) -> None:
        self.shape = tuple(term.size for term in terms)
        self._parts: dict[Atom, list[_Part]] = {}
        self._indices: dict[Symbol, Array] = {}
        self._padding: list[tuple[Path, Padding, Array]] = []
        self._read(terms, np.indices(self.shape, sparse=True), ())
        while self._parts:
            self._sum(max(self._parts, key=depth))  # a group adds to the atoms inside it, so it goes first
        self.live: Array = np.array(True)
        self.padding: dict[Padding, Array] = dict.fromkeys(Padding, np.array(False))
        """Where each kind is."""
        for _, kind, where in sorted(self._padding, key=lambda found: found[0]):
            if where.any():
                self.padding[kind] = self.padding[kind] | (where & self.live)
                self.live = self.live & ~where

    def _read(self, terms: Terms, digits: tuple[Array, ...], path: Path) -> None:
        for at, (term, digit) in enumerate(zip(terms, digits, strict=True)):
            dead = digit >= term.live
            self._padding.append(((*path, at), term.kind, dead))
            if term.atom:
                part = _Part((*path, at), term, np.where(dead, 0, digit * term.stride))
                self._parts.setdefault(term.atom, []).append(part)

    def _sum(self, atom: Atom) -> None:
        parts = self._parts.pop(atom)
        for path, term, _ in parts:
            if term.is_ragged:
                below = [part for part in parts if part.term.stride < term.limit]
                self._padding.append((path, term.kind, _total(below) >= term.limit))
        index = _total(parts)
        if isinstance(atom, Group):
            rest, digits = np.where(index < atom.size, index, 0), []
            for term in reversed(atom.terms):
                rest, digit = np.divmod(rest, term.size)
                digits.append(digit)
            self._read(atom.terms, tuple(reversed(digits)), min(part.path for part in parts))
        else:
            self._indices[atom] = index

    def flat(self, values: Array) -> Array:
        """One value for each position."""
        return np.broadcast_to(values, self.shape).reshape(prod(self.shape))

    def ranks(self, axes: tuple[Symbol, ...]) -> tuple[Array, list[Array]]:
        """The live positions, and at each the rank of every axis's index among its distinct live indices."""
        positions = np.flatnonzero(self.flat(self.live))
        indices = (self.flat(self._indices.get(axis, np.array(0)))[positions] for axis in axes)
        return positions, [np.unique(index, return_inverse=True)[1] for index in indices]


def _total(parts: list[_Part]) -> Array:
    return sum((part.value for part in parts), np.array(0))
