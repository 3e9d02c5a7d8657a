"""Finds where the contraction engine can read an operand.

One at rest, in this slice or another, is read in place if it has no padding and lies in long enough runs.
Any other is first laid out anew with zeros for its padding, so that this never contributes.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rngd_jit.chip import FLIT_BYTES
from rngd_jit.dtypes import DType, i8, i16
from rngd_jit.errors import MappingError
from rngd_jit.machine.flow import Flow
from rngd_jit.machine.places import Stored, stored_bits
from rngd_jit.mapping import Layout, Level, walk
from rngd_jit.mapping.terms import Terms, size_of

MAX_DEPTH_IN_PLACE = 1 << 20
"""Only a broadcast is deeper, and its table of offsets would be larger than its copy."""

Offsets = NDArray[np.int64]


class Request(NamedTuple):
    flow: Flow
    kept: Terms
    lanes: Terms
    """The digits across a vector of weights; none for rows."""
    summed: Terms
    depth: int
    """That of `summed`, with padding."""
    run: int = 0
    """How many lanes must lie side by side. With 0 it is the depth that must, in flits."""
    any_order: bool = False
    """Whether the depth may be read in the order in which it lies."""

    @property
    def levels(self) -> Layout:
        """As it would be laid out anew."""
        lanes = size_of(self.lanes) + -size_of(self.lanes) % (self.run or 1)
        across, along = (1, lanes) if self.run else (self.depth, 1)
        return Level(self.kept, lanes * self.depth), Level(self.lanes, across), Level(self.summed, along)


class Operand(NamedTuple):
    """Offsets count elements."""

    stored: Stored
    dtype: DType
    lanes: Offsets
    """Of each lane, or of each run of them."""
    steps: Offsets
    """Of each flit of the depth, or with runs of lanes of each element."""
    extent: int
    """What the lanes and the depth span."""
    order: Offsets | None = None
    """The places of the summed digits in the order of `steps`, if that is not their own."""


def held_as(dtype: DType) -> DType:
    return {8: i8, 16: i16}[stored_bits(dtype)] if dtype.in_stream_only else dtype


def offsets(loops: Iterable[tuple[int, int]]) -> Offsets:
    """Of every trip through some loops, given as trips and stride, outermost first."""
    found = np.zeros(1, np.int64)
    for trips, stride in loops:
        found = np.add.outer(found, np.arange(trips) * stride).ravel()
    return found


def locate(kept: Terms, *requests: Request) -> list[Operand]:
    """The operands of one contraction, in layouts that one nest over `kept` can walk."""
    layouts = [layout for each in requests for layout in (each.flow.sources[0].layout, each.levels)]
    try:
        walk((Level(kept),), *layouts)
    except MappingError:  # two of them split an axis at sizes that do not divide each other
        return list(map(_arranged, requests))
    return [_in_place(each) or _arranged(each) for each in requests]


def _in_place(request: Request) -> Operand | None:
    flow, source = request.flow, request.flow.sources[0]
    if not flow.is_at_rest or flow.holes(source._replace(levels=request.levels)):
        return None
    try:
        nest = walk((Level(flow.space, 0), *request.levels), source.layout)
    except MappingError:
        return None
    if nest.bounds or nest.within(3).size != request.depth or request.depth > MAX_DEPTH_IN_PLACE:
        return None
    lanes, steps = (
        offsets((loop.trips, source.distance(loop.stride)) for loop in nest.within(level).loops)
        for level in (2, 3)
    )
    extent, order = int(lanes.max() + steps.max() + 1), np.argsort(steps) if request.any_order else None
    if request.run:
        lanes = _runs(lanes, request.run)
    else:
        steps = _runs(steps if order is None else steps[order], FLIT_BYTES * 8 // source.bits)
    starts = np.array([source.start, *(loop.stride for loop in nest.within(0, 1).loops)])
    if not (lanes.size and steps.size) or any(
        (each * source.bits % 8).any() for each in (starts, lanes, steps)
    ):
        return None
    return Operand(source, held_as(flow.dtype), lanes, steps, extent, order)


def _runs(cells: Offsets, length: int) -> Offsets:
    """Where each run of a length starts; nothing unless the cells are all in such runs."""
    is_whole = len(cells) % length == 0 and (np.diff(cells.reshape(-1, length)) == 1).all()
    return cells[::length] if is_whole else cells[:0]


def _arranged(request: Request) -> Operand:
    whole, across, along = (level.weight for level in request.levels)
    stored, dtype = request.flow.arrange(request.levels, bytes(1)), held_as(request.flow.dtype)
    if request.run:
        return Operand(
            stored, dtype, np.arange(0, along, request.run), np.arange(request.depth) * along, whole
        )
    request.flow.encoder.scratch(FLIT_BYTES)  # a row's last flit is read whole
    flits = np.arange(0, request.depth, FLIT_BYTES * 8 // stored.bits)
    return Operand(stored, dtype, np.arange(0, whole, across), flits, whole)
