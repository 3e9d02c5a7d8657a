"""The contraction engine's inner loops, in portable LLVM vector IR. Each gives all 8 lanes of a row."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from rngd_jit.chip import FLIT_BYTES, LANES
from rngd_jit.machine.engines.intrinsics import (
    I8,
    I16,
    I32,
    I64,
    address_of,
    block_offsets,
    intrinsic,
    read_contract,
)
from rngd_jit.machine.records import OK

INTEGER_UNROLL = FLIT_BYTES
"""An integer row's depth is a multiple of this."""
PREFETCH_BYTES = 2048

_F32 = ir.FloatType()
_SUMS, _FLOAT_SUMS = ir.VectorType(I32, LANES), ir.VectorType(_F32, LANES)


def _load(builder: Any, base: Any, index: Any, vector: Any) -> Any:
    """A vector, or a scalar, at an index that counts scalars."""
    element = vector.element if isinstance(vector, ir.VectorType) else vector
    at = builder.gep(builder.inttoptr(base, element.as_pointer()), [index])
    return builder.load(builder.bitcast(at, vector.as_pointer()), align=1)


def _store(builder: Any, value: Any, address: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=1)


def _shuffle(builder: Any, a: Any, b: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(picks)), picks))


def _add_picks(builder: Any, a: Any, b: Any, left: list[int], distance: int) -> Any:
    right = [pick + distance for pick in left]
    return builder.add(_shuffle(builder, a, b, left), _shuffle(builder, a, b, right))


def _prefetch(builder: Any, address: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [I8.as_pointer(), I32, I32, I32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [builder.inttoptr(address, I8.as_pointer()), I32(0), I32(3), I32(1)])


def _totals(builder: Any, sums: list[Any]) -> Any:
    """Eight vectors as the vector of their totals. Until the last step no shuffle crosses 128 bits."""
    while len(sums) > 2:
        pairs = zip(sums[::2], sums[1::2], strict=True)
        sums = [_add_picks(builder, a, b, [0, 2, 8, 10, 4, 6, 12, 14], 1) for a, b in pairs]
    return _add_picks(builder, sums[0], sums[1], [0, 1, 2, 3, 8, 9, 10, 11], 4)


@intrinsic
def _integer_row(
    _: Any, out: Any, x: Any, w: Any, lane_stride: Any, depth: Any, ahead: Any, bits: Any, lanes: Any
) -> Any:
    """A row of i8 or i16 against i16 weights laid out as [lane][depth]. It prefetches from `ahead`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        out, x, w, lane_stride, depth, ahead = values[:6]
        wide, narrow = ir.VectorType(I32, 16), ir.VectorType(ir.IntType(bits.literal_value), 16)
        sums = [cgutils.alloca_once_value(builder, _SUMS(None)) for _ in range(LANES)]
        weights = [builder.add(w, builder.mul(lane_stride, I64(2 * n))) for n in range(lanes.literal_value)]
        with cgutils.for_range_slice(builder, I64(0), depth, I64(INTEGER_UNROLL)) as (start, _):
            _prefetch(builder, builder.add(ahead, builder.mul(start, I64(bits.literal_value // 8))))
            for half in range(0, INTEGER_UNROLL, 16):
                at = builder.add(start, I64(half))
                xs = builder.sext(_load(builder, x, at, narrow), wide)
                for total, lane in zip(sums, weights, strict=False):
                    # Multiplying first and adding neighbours after is the form that becomes vpmaddwd.
                    ws = builder.sext(_load(builder, lane, at, ir.VectorType(I16, 16)), wide)
                    products = builder.mul(xs, ws)
                    pairs = _add_picks(builder, products, products, list(range(0, 16, 2)), 1)
                    builder.store(builder.add(builder.load(total), pairs), total)
        _store(builder, _totals(builder, [builder.load(total) for total in sums]), out)

    return types.void(*[types.int64] * 6, bits, lanes), emit


@intrinsic
def _float_block(_: Any, outs: Any, rows: Any, weights: Any, depth: Any, tree: Any, sets: Any) -> Any:
    """Two rows of f32 against one or two sets of weights laid out as [depth][8]: a pairwise tree in each
    packet, then time order. Loads are the limit, so rows and sets share them. A fused multiply-add would
    change the results."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        outs, rows, weights = (cgutils.unpack_tuple(builder, value) for value in values[:3])
        weights = weights[: sets.literal_value]

        def add_up(start: Any, first: int, count: int) -> list[Any]:
            if count > 1:
                halves = add_up(start, first, count // 2), add_up(start, first + count // 2, count // 2)
                return [builder.fadd(a, b) for a, b in zip(*halves, strict=True)]
            at = builder.add(start, I64(first))
            ws = [_load(builder, w, builder.mul(at, I64(LANES)), _FLOAT_SUMS) for w in weights]
            xs = [
                builder.insert_element(_FLOAT_SUMS(None), _load(builder, x, at, _F32), I32(0)) for x in rows
            ]
            return [builder.fmul(_shuffle(builder, x, x, [0] * LANES), w) for w in ws for x in xs]

        sums = [cgutils.alloca_once_value(builder, _FLOAT_SUMS(None)) for _ in range(2 * len(weights))]
        with cgutils.for_range_slice(builder, I64(0), values[3], I64(tree.literal_value)) as (start, _):
            for total, packet in zip(sums, add_up(start, 0, tree.literal_value), strict=True):
                builder.store(builder.fadd(builder.load(total), packet), total)
        quiet = builder.bitcast(_SUMS([0x7FC00000] * LANES), _FLOAT_SUMS)
        for total, out in zip(sums, outs, strict=False):
            value = builder.load(total)
            _store(builder, builder.select(builder.fcmp_unordered("uno", value, value), quiet, value), out)

    return types.void(outs, rows, weights, types.int64, tree, sets), emit


def integer_contraction(bits: int, lanes: int) -> Any:
    """Wrapping sums are exact in any order, so this one needs no tree."""

    def contract(operands: int, frame: int, slice_: int) -> int:
        op = read_contract(operands, 0)
        source, weights = address_of(op.source, frame, slice_, 0), address_of(op.weights, frame, slice_, 0)
        target = address_of(op.target, frame, slice_, 0)
        depth, lane_stride, x_step, out_step = (
            op.depth,
            op.lane_stride,
            op.nest.rows.source,
            op.nest.rows.target,
        )
        distance = PREFETCH_BYTES
        if op.loaded.nbytes:
            # These rows were just loaded and are in cache, so fetch those that the next slice will load.
            distance = address_of(op.loaded, frame, min(slice_ + 1, op.last_slice), 0) - source
        for block in range(op.nest.blocks):
            at, to, row_set = block_offsets(op.nest, block)
            for row in range(op.nest.rows.trips):
                x, out = source + (at + row * x_step) * (bits // 8), target + 4 * (to + row * out_step)
                _integer_row(out, x, weights + 2 * row_set, lane_stride, depth, x + distance, bits, lanes)
        return OK

    return contract


def float_contraction(tree: int, sets: int) -> Any:
    """With two `sets`, the nest's `run` goes from the first set of weights to the second."""

    def contract(operands: int, frame: int, slice_: int) -> int:
        op = read_contract(operands, 0)
        source, weights = address_of(op.source, frame, slice_, 0), address_of(op.weights, frame, slice_, 0)
        target = address_of(op.target, frame, slice_, 0)
        depth, rows, x_step, out_step = op.depth, op.nest.rows.trips, op.nest.rows.source, op.nest.rows.target
        other_out, other_weights = 4 * op.nest.run.target, 4 * op.nest.run.other
        for block in range(op.nest.blocks):
            at, to, row_set = block_offsets(op.nest, block)
            ws = weights + 4 * row_set, weights + 4 * row_set + other_weights
            for row in range(0, rows, 2):
                second = min(row + 1, rows - 1)  # an odd last row is its own partner
                xs = source + 4 * (at + row * x_step), source + 4 * (at + second * x_step)
                out0, out1 = target + 4 * (to + row * out_step), target + 4 * (to + second * out_step)
                _float_block((out0, out1, out0 + other_out, out1 + other_out), xs, ws, depth, tree, sets)
        return OK

    return contract
