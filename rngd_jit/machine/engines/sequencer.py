"""Moves cells along loop nests: DMA with its gather and scatter, fills, and a chain's fetch and commit."""

from __future__ import annotations

from typing import Any

import numpy as np

from rngd_jit.machine.engines.intrinsics import (
    base_of,
    block_offsets,
    call,
    origin_of,
    pointer,
    read_copy,
    read_loop,
    read_nest,
    read_space,
)
from rngd_jit.machine.jit import helper
from rngd_jit.machine.records import BAD_INDEX, NOISE, OK, OUT_OF_BOUNDS, OWN

_ODD = 0x5851F42D4C957F2D
"""A multiplier that mixes well."""


@helper
def _capacity(port: Any, frame: int) -> int:
    """The bits that a port may touch. An argument's bytes can be fewer than its buffer's."""
    bits: int = min(port.nbytes, read_space(frame, port.space).nbytes - port.offset) * 8
    return bits


@helper
def _start_block(op: Any, slice_: int, block: int, rooms: Any) -> None:
    """What is left of each bound once the slice and the outer loops have taken their share."""
    for bound in range(op.bounds):
        weights = pointer(op.weights_at + 8 * bound * (op.nest.depth + 2), np.int64)
        room, rest = pointer(op.rooms_at, np.int64)[slice_ * op.bounds + bound], block
        for level in range(op.nest.depth):
            trips = read_loop(op.nest.loops_at, level).trips
            rest, counter = (0, rest) if rest < trips else divmod(rest, trips)
            room -= counter * weights[level + 2]
        rooms[bound] = room


@helper
def _live_cells(op: Any, row: int, rooms: Any) -> int:
    count: int = op.nest.run.trips
    for bound in range(op.bounds):
        weights = pointer(op.weights_at + 8 * bound * (op.nest.depth + 2), np.int64)
        room = rooms[bound] - row * weights[1]
        if room <= 0:
            return 0
        if room <= (count - 1) * weights[0]:
            count = (room - 1) // weights[0] + 1
    return count


@helper
def _rows_alike(op: Any, row: int, count: int, rooms: Any) -> int:
    """How many rows from this one on have its `count` of live cells. No later row has more."""
    rows: int = op.nest.rows.trips - row
    for bound in range(op.bounds):
        weights = pointer(op.weights_at + 8 * bound * (op.nest.depth + 2), np.int64)
        room = rooms[bound] - row * weights[1] - (count - 1) * weights[0]
        if room <= (rows - 1) * weights[1]:
            rows = (room - 1) // weights[1] + 1
    return rows


def copy(operands: int, frame: int, slice_: int) -> int:
    """Every run is checked against both ends of both ports, since indices and arguments come from users."""
    op = read_copy(operands, 0)
    fault = pointer(read_space(frame, OWN).base, np.int64)
    rooms = pointer(read_space(frame, OWN).base + 8, np.int64)
    source, target = base_of(op.source, frame), base_of(op.target, frame)
    source_end, target_end = _capacity(op.source, frame), _capacity(op.target, frame)
    bits, stride, step = op.source.bits, op.nest.run.source, op.nest.run.target
    row_stride, row_step = op.nest.rows.source, op.nest.rows.target
    for block in range(op.nest.blocks):
        at, to, key = block_offsets(op.nest, block)
        at, to = at + origin_of(op.source, slice_), to + origin_of(op.target, slice_)
        _start_block(op, slice_, block, rooms)
        if op.index_rows and _live_cells(op, 0, rooms):
            key += origin_of(op.index, slice_)
            if (key + 1) * op.index.bits > _capacity(op.index, frame):
                return OUT_OF_BOUNDS
            fault[0] = pointer(base_of(op.index, frame), np.int32)[key]
            picked, rest = divmod(fault[0], op.index_scale)
            if rest or not 0 <= picked < op.index_rows:
                return BAD_INDEX
            at, to = at + picked * op.index_source, to + picked * op.index_target
        row: Any = np.int64(0)  # numba would compile the helpers once more for a literal
        while row < op.nest.rows.trips:
            count = _live_cells(op, row, rooms)
            if count == 0:
                break
            rows = _rows_alike(op, row, count, rooms)
            read = at + (rows - 1) * row_stride + (count - 1) * stride + 1
            written = to + (rows - 1) * row_step + (count - 1) * step + 1
            if read * bits > source_end or written * bits > target_end:
                return OUT_OF_BOUNDS
            call(op.mover, (target, to, row_step, step, source, at, row_stride, stride, rows, count))
            row, at, to = row + rows, at + rows * row_stride, to + rows * row_step
    return OK


def poison(operands: int, frame: int, slice_: int) -> int:
    """Fills the runs of a `copy`, in bytes, with the poison that is its source."""
    op = read_copy(operands, 0)
    seed, count = pointer(base_of(op.source, frame), np.int64)[0], op.nest.run.trips
    target, end = pointer(base_of(op.target, frame), np.uint8), _capacity(op.target, frame)
    key, flip = np.uint64((seed >> 1) * _ODD + (slice_ << 40)), np.uint64(255 * (seed & 1))
    for block in range(op.nest.blocks):
        to = block_offsets(op.nest, block)[1] + origin_of(op.target, slice_)
        for _ in range(op.nest.rows.trips):
            if 8 * (to + count) > end:
                return OUT_OF_BOUNDS
            if seed < NOISE:
                for at in range(to, to + count):
                    target[at] = seed
            else:
                for at in range(to, to + count):
                    mixed = (key + np.uint64(at)) * np.uint64(_ODD)
                    target[at] = (mixed ^ mixed >> np.uint64(29)) * np.uint64(_ODD) >> np.uint64(56) ^ flip
            to += op.nest.rows.target
    return OK


def stream(spacing: int, inward: bool) -> Any:
    """A chain's link between memory, walked by the nest's `source` strides, and a register.

    A register holds 4-bit elements one to a byte, so their `spacing` is 2.
    """

    def link(out: int, a: int, nest_at: int, mover: int, first: int, count: int) -> int:
        nest = read_nest(nest_at, 0)
        run, stride, rows, row_stride = nest.run.trips, nest.run.source, nest.rows.trips, nest.rows.source
        block = row = column = done = 0
        if first:
            row, column = divmod(first, run)
            block, row = divmod(row, rows)
        while done < count:
            taken, take = 1, min(run - column, count - done)
            if take == run:
                taken = rows - row if (rows - row) * run <= count - done else (count - done) // run
            at = block_offsets(nest, block)[0] + row * row_stride + column * stride
            memory, register = (at, row_stride, stride), (done * spacing, run * spacing, spacing)
            written, read = (register, memory) if inward else (memory, register)
            call(mover, (out, *written, a, *read, taken, take))
            done, row, column = done + taken * take, row + taken, 0
            if row == rows:
                block, row = block + 1, 0
        return OK

    return link
