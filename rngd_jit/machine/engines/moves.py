"""Moves a rectangle of cells. How is chosen once for all its rows, since most rows are a few bytes long."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from rngd_jit.machine.engines.intrinsics import intrinsic, memcpy, pointer
from rngd_jit.machine.engines.simd import Writer
from rngd_jit.machine.jit import helper
from rngd_jit.machine.records import OK

LONG_RUN_BYTES = 512
"""From here on, the C library's copy is worth its call."""
TILE = 8
"""The side of the squares that are transposed in registers."""


@helper
def _move_runs_by(
    piece: int, target: int, step: int, source: int, stride: int, rows: int, nbytes: int
) -> None:
    """A piece of known length is one vector move. The last may overlap the one before it."""
    last = nbytes - piece
    for _ in range(rows):
        at = 0
        while at < last:
            memcpy(target + at, source + at, piece)
            at += piece
            if piece < 32:  # there are at most two
                break
        memcpy(target + last, source + last, piece)
        target, source = target + step, source + stride


@helper
def _move_runs(target: int, step: int, source: int, stride: int, rows: int, nbytes: int) -> None:
    if nbytes >= LONG_RUN_BYTES or nbytes < 4:
        for row in range(rows):
            memcpy(target + row * step, source + row * stride, nbytes)
    elif nbytes >= 32:
        _move_runs_by(32, target, step, source, stride, rows, nbytes)
    elif nbytes >= 16:
        _move_runs_by(16, target, step, source, stride, rows, nbytes)
    elif nbytes >= 8:
        _move_runs_by(8, target, step, source, stride, rows, nbytes)
    else:
        _move_runs_by(4, target, step, source, stride, rows, nbytes)


@intrinsic
def _turn_tile(_: Any, target: Any, to: Any, step: Any, source: Any, at: Any, stride: Any) -> Any:
    """Transposes a square whose rows are `stride` apart into one whose rows are `step` apart."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        w, kind = Writer(builder), ir.VectorType(ir.IntType(source.dtype.bitwidth), TILE)

        def rows(cells: Any, first: Any, pitch: Any) -> list[Any]:
            return [
                builder.ptrtoint(builder.gep(cells, [w.at(first, n, pitch)]), first.type) for n in range(TILE)
            ]

        turned = w.transposed([w.load(kind, address) for address in rows(*values[3:])])
        for row, address in zip(turned, rows(*values[:3]), strict=True):
            w.store(row, address)

    return types.void(target, types.int64, types.int64, source, types.int64, types.int64), emit


def mover(bits: int) -> Any:
    """Each side is an address, and then in elements its start and the distances between rows and cells."""
    kind, size = {4: np.uint8, 8: np.uint8, 16: np.uint16, 32: np.uint32}[bits], bits // 8

    def move(
        target: int, to: int, row_step: int, step: int,
        source: int, at: int, row_stride: int, stride: int,
        rows: int, count: int,
    ) -> int:  # fmt: skip
        if step == 1 and stride == 1:
            target, source = target + to * size, source + at * size
            _move_runs(target, row_step * size, source, row_stride * size, rows, count * size)
            return OK
        into, out_of = pointer(target, kind), pointer(source, kind)
        turned_rows = turned = 0
        if step == 1 and row_stride == 1 and stride:
            turned_rows, turned = rows & -TILE, count & -TILE
            for row in range(0, turned_rows, TILE):
                for n in range(0, turned, TILE):
                    _turn_tile(into, to + row * row_step + n, row_step, out_of, at + row + n * stride, stride)
        for row in range(turned_rows if turned == count else 0, rows):
            row_to, row_at = to + row * row_step, at + row * row_stride
            if step == 1 and stride == 0:  # on its own, so that it becomes a vector fill
                value = out_of[row_at]
                for n in range(count):
                    into[row_to + n] = value
            else:
                for n in range(turned if row < turned_rows else 0, count):
                    into[row_to + n * step] = out_of[row_at + n * stride]
        return OK

    return move if size else _move_nibbles


def _move_nibbles(
    target: int, to: int, row_step: int, step: int,
    source: int, at: int, row_stride: int, stride: int,
    rows: int, count: int,
) -> int:  # fmt: skip
    into, out_of = pointer(target, np.uint8), pointer(source, np.uint8)
    for _ in range(rows):
        if step == 1 and stride == 1 and (to | at | count) & 1 == 0:
            memcpy(target + (to >> 1), source + (at >> 1), count >> 1)
        else:
            for n in range(count):
                written, read = to + n * step, at + n * stride
                nibble, shift = out_of[read >> 1] >> (read & 1) * 4 & 15, (written & 1) * 4
                into[written >> 1] = into[written >> 1] & (0xF0 >> shift) | nibble << shift
        to, at = to + row_step, at + row_stride
    return OK
