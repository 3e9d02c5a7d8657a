"""Where cells lie in the host's memory while a program runs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rngd_jit.dtypes import DType
from rngd_jit.isa.memory import SLICE_STRIDE
from rngd_jit.mapping import Layout, Level, live_mask
from rngd_jit.mapping.digits import mentions, missing
from rngd_jit.mapping.sequencer import terms_of
from rngd_jit.mapping.terms import Group, Padding, Term, Terms, blank, cell, has_padding, size_of, weighted
from rngd_jit.mapping.tiling import tile

Bytes = NDArray[np.uint8]
ALIGNMENT = 64


def allocate(nbytes: int) -> Bytes:
    """Uninitialised bytes that start on a cache line. Pages that nothing touches cost nothing."""
    raw = np.empty(nbytes + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + nbytes]


def aligned(nbytes: int) -> int:
    return nbytes + -nbytes % ALIGNMENT


def stored_bits(dtype: DType) -> int:
    """The host keeps the extra bit of i5 and i9 by doubling their width."""
    return dtype.bits * (2 if dtype.in_stream_only else 1)


class Place(NamedTuple):
    """A stretch of one of the frame's spaces."""

    space: int
    offset: int
    nbytes: int
    """From `offset` to the end of the last slice's part."""
    pitch: int = 0
    """The bytes between two slices, or two chips of HBM. 0 in a thread's own memory."""
    is_cold: bool = False
    """Whether what is written here has left the host's caches by the time that it is read."""


class Stored(NamedTuple):
    """A tensor or a stream at rest."""

    place: Place
    bits: int
    space: Terms
    shift: int
    levels: Layout
    start: int = 0
    unit: int = 0
    """The stride that stands for one slice or chip in nests, if other slices read it. Otherwise 0."""
    is_lifted: bool = False
    """Whether a nest's loops over slices give each an offset in its own part."""

    @property
    def layout(self) -> Layout:
        """As the buffer of a walk."""
        return (Level(self.space, self.unit), *self.levels)

    @property
    def as_stream(self) -> Layout:
        return (Level(self.space, self.unit or SLICE_STRIDE), *self.levels)

    @property
    def terms(self) -> Terms:
        return terms_of(self.levels)

    @property
    def slices(self) -> int:
        return live_mask(self.space) << self.shift

    @property
    def pitch(self) -> int:
        """In elements."""
        return self.place.pitch * 8 // self.bits

    def distance(self, stride: int) -> int:
        """A nest's stride in the host's elements."""
        units, rest = divmod(stride, self.unit) if self.unit else (0, stride)
        return units * self.pitch + rest

    def pick(self, axis: Terms, index: int) -> Stored:
        """The cells at one index of an axis of size 2."""
        if not missing(axis, self.space):
            space, shift = tile(self.space, axis, index, 1)
            return self._replace(space=space, shift=self.shift + shift)
        for at, level in enumerate(self.levels):
            if not missing(axis, level.terms):
                terms, offset = tile(level.terms, axis, index, 1)
                levels = (*self.levels[:at], Level(terms, level.weight), *self.levels[at + 1 :])
                return self._replace(levels=levels, start=self.start + offset * level.weight)
        return self

    def defined(self) -> Stored:
        """The box around its live cells and its zero padding, as broadcasts."""
        levels = tuple(Level(zero_box(level.terms), level.weight) for level in self.levels)
        return self._replace(space=zero_box(self.space), levels=levels)

    def zero_strips(self) -> Iterator[Stored]:
        """Each term's zero padding without the live cells, for a write that leaves some of those alone."""
        box = self.defined()
        for at, (term, weight) in enumerate(weighted(self.terms)):
            if term.kind is Padding.Zero and term.live < term.size:
                strip = Term(None, 1, term.size, term.size - term.live)
                terms = (*box.terms[:at], strip, *box.terms[at + 1 :])
                yield box._replace(levels=(Level(terms),), start=self.start + term.live * weight)
        # A ragged edge, or padding inside a group, is no range of one term's digits.
        irregular = tuple(
            term
            for term in self.space + self.terms
            if (term.is_ragged or isinstance(term.atom, Group)) and has_padding((term,), Padding.Zero)
        )
        yield from self.dead_runs(irregular, Padding.Zero)

    def dead_runs(self, among: Terms, *kinds: Padding) -> Iterator[Stored]:
        """The padding of some kinds along the axes of `among`, found cell by cell, one run at a time."""
        layout = (Level(self.space), *self.levels)
        tied = [
            (number, term, weight)
            for number, level in enumerate(layout)
            for term, weight in weighted(*level)
            if mentions((term,), among)
        ]
        if not tied:
            return
        terms = tuple(term for _, term, _ in tied)
        last = terms[-1]
        for row in range(0, size_of(terms), last.size):
            positions = range(row, row + last.size)
            for dead, group in groupby(positions, lambda at: cell(terms, at) in kinds):
                if not dead:
                    continue
                run = list(group)
                moved = [0] * len(layout)
                for (number, term, weight), (_, step) in zip(tied, weighted(terms), strict=True):
                    moved[number] += run[0] // step % term.size * weight
                held = {term: blank(term.size) for term in terms} | {last: Term(None, 1, last.size, len(run))}
                space, *levels = (Level(tuple(held.get(t, t) for t in ts), weight) for ts, weight in layout)
                yield self._replace(
                    space=space.terms,
                    shift=self.shift + moved[0],
                    levels=tuple(levels),
                    start=self.start + sum(moved[1:]),
                )


def zero_box(terms: Terms) -> Terms:
    """Broadcasts over the live cells and the zero padding, and over none of a tile's holes."""
    box = []
    for term in terms:
        live = term.size if term.kind is Padding.Zero else term.live
        if isinstance(term.atom, Group) and term.is_whole_group and live == term.live:
            inner = Group(zero_box(term.atom.terms), term.atom.size)
            box.append(term._replace(atom=inner))
        else:
            box.append(Term(None, 1, term.size, live))
    return tuple(box)


def stacked(*parts: Terms) -> Layout:
    """Levels laid out one inside the other, with no gaps."""
    return tuple(Level(part, size_of(sum(parts[at + 1 :], ()))) for at, part in enumerate(parts))
