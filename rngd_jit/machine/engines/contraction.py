"""The contraction engine: packs a block of each operand while it is in cache, and runs tiles over the two."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from rngd_jit.dtypes import DType
from rngd_jit.machine.engines import tiles
from rngd_jit.machine.engines.intrinsics import (
    address_of,
    block_offsets,
    call,
    intrinsic,
    pointer,
    read_contract,
    read_entry,
    read_space,
)
from rngd_jit.machine.engines.microkernels import Form
from rngd_jit.machine.engines.simd import Value, Writer
from rngd_jit.machine.jit import compiled, helper
from rngd_jit.machine.records import ENTRY_BYTES, KEPT, OK

_writers: dict[str, Callable[..., Value]] = {}
"""By name, since a function in a closure would keep numba from finding it in the cache."""


@intrinsic
def _written(_: Any, name: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _writers[name.literal_value](Writer(builder), *cgutils.unpack_tuple(builder, values[1]))

    return types.int64(name, arguments), emit


@cache
def packer(side: Callable[..., Value], form: Form, dtype: DType) -> int:
    """The address of one of `packing`'s functions, compiled for a form and a type."""
    name = f"{side.__name__}_{form.name}_{dtype}"
    _writers[name] = partial(side, form, dtype)

    def pack(a: int, b: int, c: int, d: int, e: int, f: int, g: int) -> Any:
        return _written(name, (a, b, c, d, e, f, g))

    return int(compiled(name, pack).address)


@cache
def multiplier(form: Form) -> int:
    """The address of `tiles.multiply`, compiled for a form. With every shape, it serves any size."""
    name = f"multiply_{form.name}"
    _writers[name] = partial(tiles.multiply, form)

    def multiply(a, b, c, d, e, f, g, h, i, j, k, m, n):  # type: ignore[no-untyped-def]
        return _written(name, (a, b, c, d, e, f, g, h, i, j, k, m, n))

    return int(compiled(name, multiply).address)


def contract(operands: int, frame: int, slice_: int) -> int:
    op = read_contract(operands, 0)
    target, piece = address_of(op.target, frame, slice_, 0), 0
    rows, weights = _start(op, op.rows, 0, frame, slice_), _start(op, op.weights, 2, frame, slice_)
    ahead = address_of(op.ahead, frame, min(slice_ + op.slices_ahead, op.last_slice), 0)
    for batch in range(op.nest.blocks):
        at, to, other = block_offsets(op.nest, batch)
        for first in range(0, op.depth, op.block):
            depth, w, wild_w = min(op.block, op.depth - first), 0, 0
            places_at = op.places_at + 8 * (first >> op.unit_bits)
            # A group of weights stays in the first-level cache while a panel of rows goes by.
            for row in range(0, op.rows.number, op.panel):
                panel = min(op.panel, op.rows.number - row)
                x, wild_x = _packed(op.rows, rows, at, piece, row, panel, first, depth)
                for set_ in range(0, op.weights.number, op.group):
                    if row == 0 or op.weights.number > op.group:
                        w, wild_w = _packed(op.weights, weights, other, piece, set_, op.group, first, depth)
                    inputs = 2 * op.shape + (wild_x | wild_w), x, w, op.rows.pitch, depth, panel
                    outputs = target + to, op.rows.outputs_at + 8 * row, op.weights.outputs_at + 8 * set_
                    ahead = call(op.multiply, (*inputs, *outputs, places_at, first, ahead, op.pace))
            piece += 1
    return OK


@helper
def _start(op: Any, side: Any, stride: int, frame: int, slice_: int) -> tuple[int, int, int]:
    """Where an operand lies and where it is packed; and if that is done whole, now, whether it is wild."""
    source, packed = address_of(side.port, frame, slice_, 0), address_of(side.packed, frame, slice_, 0)
    if not side.whole_bytes:
        return source, packed, 0
    if side.key:
        packed = _kept(frame, side.key, source, side.whole_bytes)
    entry = read_entry(packed, 0)
    if not side.key or entry.wild < 0:
        wild, at = 0, packed + ENTRY_BYTES
        for batch in range(op.nest.blocks):
            start = source + block_offsets(op.nest, batch)[stride]
            for first in range(0, op.depth, op.block):
                wild |= _pack(side, at, start, 0, side.number, first, min(op.block, op.depth - first))
                at += side.number * side.pitch
        entry.wild = wild
    return source, packed + ENTRY_BYTES, entry.wild


@helper
def _kept(frame: int, key: int, source: int, nbytes: int) -> int:
    """The address of an operand's entry in this thread's KEPT space. When that is full, it is emptied."""
    space = read_space(frame, KEPT)
    at: int = space.base
    while read_entry(at, 0).key:
        entry = read_entry(at, 0)
        if entry.key == key and entry.source == source:
            return at
        at += entry.nbytes
    if at + nbytes + ENTRY_BYTES > space.base + space.nbytes:
        at = space.base
    new = read_entry(at, 0)
    new.key, new.source, new.nbytes, new.wild = key, source, nbytes, -1
    read_entry(at + nbytes, 0).key = 0
    return at


@helper
def _packed(
    side: Any, start: Any, offset: int, piece: int, row: int, number: int, first: int, depth: int
) -> tuple[int, int]:
    """Where some rows or sets are packed, for a block of the depth, and 1 if they are wild or not packed."""
    source, packed, wild = start
    if not side.pack:
        return source + offset + pointer(side.offsets_at, np.int64)[row] + first, 1
    if side.whole_bytes:
        return packed + (piece * side.number + row) * side.pitch, wild
    return packed, _pack(side, packed, source + offset, row, number, first, depth)


@helper
def _pack(side: Any, packed: int, source: int, row: int, number: int, first: int, depth: int) -> int:
    offsets_at = side.offsets_at + 8 * row * side.lanes
    steps_at = side.steps_at + 8 * (first >> side.step_bits)
    wild: int = call(side.pack, (packed, side.pitch, source, offsets_at, number, steps_at, depth))
    return wild
