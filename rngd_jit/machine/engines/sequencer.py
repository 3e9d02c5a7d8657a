"""Moves cells along loop nests: DMA with its gather and scatter, fills, and a chain's fetch and commit."""

from __future__ import annotations

from typing import Any

import numpy as np

from rngd_jit.machine.engines.intrinsics import (
    base_of,
    block_offsets,
    memcpy,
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
def _move_strided(target: Any, to: int, step: int, source: Any, at: int, stride: int, count: int) -> None:
    if step == 1 and stride == 0:  # on its own, so that it becomes a vector fill
        value = source[at]
        for n in range(count):
            target[to + n] = value
    else:
        for n in range(count):
            target[to + n * step] = source[at + n * stride]


@helper
def _move_nibbles(target: Any, to: int, step: int, source: Any, at: int, stride: int, count: int) -> None:
    for _ in range(count):
        nibble, shift = source[at >> 1] >> (at & 1) * 4 & 15, (to & 1) * 4
        target[to >> 1] = target[to >> 1] & (0xF0 >> shift) | nibble << shift
        to, at = to + step, at + stride


@helper
def _move(bits: int, target: int, to: int, step: int, source: int, at: int, stride: int, count: int) -> None:
    if step == 1 and stride == 1 and ((to | at | count) * bits) & 7 == 0:
        target, source, nbytes = target + (to * bits >> 3), source + (at * bits >> 3), count * bits >> 3
        if nbytes == 32:  # a known length is one vector move and no call
            memcpy(target, source, 32)
        elif nbytes == 16:
            memcpy(target, source, 16)
        elif nbytes == 8:
            memcpy(target, source, 8)
        else:
            memcpy(target, source, nbytes)
    elif bits == 32:
        _move_strided(pointer(target, np.uint32), to, step, pointer(source, np.uint32), at, stride, count)
    elif bits == 16:
        _move_strided(pointer(target, np.uint16), to, step, pointer(source, np.uint16), at, stride, count)
    elif bits == 8:
        _move_strided(pointer(target, np.uint8), to, step, pointer(source, np.uint8), at, stride, count)
    else:
        _move_nibbles(pointer(target, np.uint8), to, step, pointer(source, np.uint8), at, stride, count)


@helper
def _capacity(port: Any, frame: int) -> int:
    """The elements that a port may touch. An argument's bytes can be fewer than its buffer's."""
    elements: int = min(port.nbytes, read_space(frame, port.space).nbytes - port.offset) * 8 // port.bits
    return elements


@helper
def _start_block(op: Any, slice_: int, block: int, rooms: Any) -> None:
    """What is left of each bound once the slice and the outer loops have taken their share."""
    for bound in range(op.bounds):
        weights = pointer(op.weights_at + 8 * bound * (op.nest.depth + 2), np.int64)
        room, rest = pointer(op.rooms_at, np.int64)[slice_ * op.bounds + bound], block
        for level in range(op.nest.depth):
            rest, counter = divmod(rest, read_loop(op.nest.loops_at, level).trips)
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
        if weights[0]:
            count = min(count, (room - 1) // weights[0] + 1)
    return count


def copy(operands: int, frame: int, slice_: int) -> int:
    """Every run is checked against both ends of both ports, since indices and arguments come from users."""
    op = read_copy(operands, 0)
    fault = pointer(read_space(frame, OWN).base, np.int64)
    rooms = pointer(read_space(frame, OWN).base + 8, np.int64)
    source, target = base_of(op.source, frame), base_of(op.target, frame)
    source_end, target_end = _capacity(op.source, frame), _capacity(op.target, frame)
    bits, bounds, stride, step = op.source.bits, op.bounds, op.nest.run.source, op.nest.run.target
    row_stride, row_step, count = op.nest.rows.source, op.nest.rows.target, op.nest.run.trips
    for block in range(op.nest.blocks):
        at, to, key = block_offsets(op.nest, block)
        at, to = at + origin_of(op.source, slice_), to + origin_of(op.target, slice_)
        _start_block(op, slice_, block, rooms)
        if op.index_rows and _live_cells(op, 0, rooms):
            key += origin_of(op.index, slice_)
            if key >= _capacity(op.index, frame):
                return OUT_OF_BOUNDS
            fault[0] = pointer(base_of(op.index, frame), np.int32)[key]
            picked, rest = divmod(fault[0], op.index_scale)
            if rest or not 0 <= picked < op.index_rows:
                return BAD_INDEX
            at, to = at + picked * op.index_source, to + picked * op.index_target
        for row in range(op.nest.rows.trips):
            if bounds:
                count = _live_cells(op, row, rooms)
                if count == 0:
                    break
            if at + (count - 1) * stride >= source_end or to + (count - 1) * step >= target_end:
                return OUT_OF_BOUNDS
            _move(bits, target, to, step, source, at, stride, count)
            at, to = at + row_stride, to + row_step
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
            if to + count > end:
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


def stream(bits: int, inward: bool) -> Any:
    """A chain's link between memory, walked by the nest's `source` strides, and a register.

    A register holds 4-bit elements one to a byte.
    """

    def link(out: int, a: int, nest_at: int, _: int, first: int, count: int) -> int:
        nest = read_nest(nest_at, 0)
        run, stride, rows, row_stride = nest.run.trips, nest.run.source, nest.rows.trips, nest.rows.source
        row, column = divmod(first, run)
        block, row = divmod(row, rows)
        spacing = 2 if bits == 4 else 1
        done = 0
        while done < count:
            at = block_offsets(nest, block)[0] + row * row_stride
            while row < rows and done < count:
                take = min(run - column, count - done)
                if inward:
                    _move(bits, out, done * spacing, spacing, a, at + column * stride, stride, take)
                else:
                    _move(bits, out, at + column * stride, stride, a, done * spacing, spacing, take)
                done, at, row, column = done + take, at + row_stride, row + 1, 0
            block, row = block + 1, 0
        return OK

    return link
