"""Reads the contraction's operands where they lie, and packs them as the tiles want them.

A packed row is its cells in order. A packed set of weights is a vector of first sums, and then the vectors
that meet a row's cells in turn. Each packer gives 1 if a product with what it read may be inexact, or else 0.
"""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

from llvmlite import ir

from rngd_jit.chip import FLIT_BYTES, LANES
from rngd_jit.dtypes import DType, bf16, f8e4m3, f8e5m2
from rngd_jit.machine.engines.intrinsics import I8, I16, I32, I64
from rngd_jit.machine.engines.microkernels import BIASES, Form
from rngd_jit.machine.engines.simd import Value, Writer, splat

MAX_STEP = 64
"""Every step, in elements, divides this."""

_EXPONENT, _MANTISSA_BITS, _BIAS = 0x7F80, 7, 127
"""Of bf16."""
_TAME = range(_BIAS - 64 << _MANTISSA_BITS, _BIAS + 64 << _MANTISSA_BITS)
"""The magnitudes from 2**-64 up to 2**64. A product of two neither underflows nor overflows, so is exact."""
_F8 = {f8e4m3: (3, 7, 0x7F), f8e5m2: (2, 15, 0x7C)}
"""The mantissa's bits, the exponent's bias, and the least magnitude that is not finite."""


class Arguments(NamedTuple):
    packed: Value
    pitch: Value
    """The bytes between two packed rows or sets."""
    source: Value
    offsets_at: Value
    """Of each row or set in the source, in bytes; for `pack_lanes`, of each lane of each set."""
    number: Value
    """Of rows or sets."""
    steps_at: Value
    """The offset of each flit along the depth; for `pack_columns`, of each element."""
    depth: Value


class _Decoder:
    """Turns the bytes of `count` elements into integers or bf16, and notes any float that is not tame."""

    def __init__(self, w: Writer, form: Form, dtype: DType, count: int) -> None:
        self.w, self.form, self.dtype, self.count = w, form, dtype, count
        (self._wildest,) = w.variables([ir.VectorType(I16, count)(None)])

    def read(self, start: Value, offsets: list[Value]) -> Value:
        """An equal share of the elements from each offset."""
        w, piece = self.w, ir.VectorType(I8, self.dtype.nbytes(self.count // len(offsets)))
        raw = w.joined([w.load(piece, w.at(start, offset)) for offset in offsets])
        if self.form.is_float:
            return self._flushed(w.view(raw, I16)) if self.dtype == bf16 else self._from_f8(raw)
        values = self._from_i4(raw) if self.dtype.bits == 4 else w.view(raw, ir.IntType(self.dtype.bits))
        return w.b.sext(values, ir.VectorType(ir.IntType(self.form.bits), self.count))

    def any_wild(self) -> Value:
        b = self.w.b
        wildest = b.load(self._wildest)
        wild = b.bitcast(b.icmp_unsigned(">=", wildest, splat(wildest, len(_TAME))), ir.IntType(self.count))
        return b.zext(b.icmp_unsigned("!=", wild, wild.type(0)), I64)

    def _from_i4(self, raw: Value) -> Value:
        b = self.w.b
        low, high = (b.ashr(side, splat(raw, 4)) for side in (b.shl(raw, splat(raw, 4)), raw))
        return self.w.pick(low, high, _interleaved(self.count, 2))

    def _flushed(self, values: Value) -> Value:
        """Subnormals become 0. Sums start from +0, so no zero's sign ever shows."""
        b, zero = self.w.b, values.type(None)
        exponents = b.and_(values, splat(values, _EXPONENT))
        is_zero = b.icmp_unsigned("==", exponents, zero)
        excess = b.select(is_zero, zero, b.sub(exponents, splat(values, _TAME.start)))
        wildest = b.load(self._wildest)
        b.store(b.select(b.icmp_unsigned(">", excess, wildest), excess, wildest), self._wildest)
        return b.select(is_zero, zero, values)

    def _from_f8(self, raw: Value) -> Value:
        """As a function of the code, bf16's bits are the least of some lines: one for the normal numbers,
        and one for each binade of the subnormal ones."""
        w, b, (mantissa, bias, special) = self.w, self.w.b, _F8[self.dtype]
        codes = b.sext(raw, ir.VectorType(I16, self.count))
        magnitudes, bits = b.and_(codes, splat(codes, 0x7F)), splat(codes, -1)
        for binade in range(mantissa + 1):
            start = _BIAS - bias - mantissa + binade << _MANTISSA_BITS
            line = b.add(b.shl(magnitudes, splat(codes, _MANTISSA_BITS - binade)), splat(codes, start))
            bits = w.lesser(bits, line)
        is_special = b.icmp_unsigned(">=", magnitudes, splat(codes, special))
        bits = b.select(is_special, b.or_(bits, splat(codes, _EXPONENT)), bits)
        bits = b.select(b.icmp_unsigned("==", magnitudes, codes.type(None)), magnitudes, bits)
        return b.or_(bits, b.and_(codes, splat(codes, -1 << 15)))


class _Flits:
    """Reads along the depth in whole steps, so what is packed past its end must never be used."""

    def __init__(self, w: Writer, form: Form, dtype: DType, steps_at: Value) -> None:
        self.w, self.form, self.steps_at = w, form, steps_at
        self.flit = dtype.elements(FLIT_BYTES)
        self.count = 8 * form.vector_bytes // min(form.bits, 16)
        """The elements of a vector, before floats are widened."""
        self.step = max(self.count, self.flit, form.tree if form.width > 1 else 1)
        self.decoder = _Decoder(w, form, dtype, self.step)

    def offsets(self, first: Value) -> list[Value]:
        return self.w.entries(self.steps_at, self.w.b.udiv(first, I64(self.flit)), self.step // self.flit)

    def read(self, row: Value, offsets: list[Value]) -> list[Value]:
        values = self.decoder.read(row, offsets)
        if self.form.is_float:
            # Once `cells` has parted each vector in two, the halves of each tree run side by side.
            order = _interleaved(self.step, self.form.width, self.form.tree)
            values = self.w.pick(values, values, (order[n] for n in _interleaved(self.step, 2, self.count)))
        return [self.w.view(part, I32) for part in self.w.parts(values, self.count)]

    def cells(self, vector: Value) -> list[Value]:
        if not self.form.is_float:
            return [vector]
        return [self.w.b.shl(vector, splat(vector, 16)), self.w.b.and_(vector, splat(vector, -1 << 16))]


def _interleaved(count: int, ways: int, within: int = 0) -> list[int]:
    """The order that takes in turn from `ways` equal parts of all the places, or of every `within`."""
    size = within or count
    return [n // size * size + n % ways * (size // ways) + n % size // ways for n in range(count)]


def pack_rows(form: Form, dtype: DType, w: Writer, *values: Value) -> Value:
    given = Arguments(*values)
    flits = _Flits(w, form, dtype, given.steps_at)
    with w.loop(given.number) as number:
        row = w.at(given.source, *w.entries(given.offsets_at, number, 1))
        packed = w.at(given.packed, number, given.pitch)
        with w.loop(given.depth, flits.step) as first:
            read = flits.read(row, flits.offsets(first))
            vectors = [cells for vector in read for cells in flits.cells(vector)]
            for n, vector in enumerate(vectors):
                cells = w.b.xor(vector, splat(vector, BIASES)) if form.is_biased else vector
                w.store(cells, w.at(w.at(packed, first, form.bits // 8), n, form.vector_bytes))
    return flits.decoder.any_wild()


def pack_lanes(form: Form, dtype: DType, w: Writer, *values: Value) -> Value:
    """Weights of which each lane lies along the depth, as in the TRF."""
    given, b = Arguments(*values), w.b
    flits, zero = _Flits(w, form, dtype, given.steps_at), ir.VectorType(I32, form.vector.count)(None)
    with w.loop(given.number) as number:
        starts = w.entries(given.offsets_at, b.mul(number, I64(LANES)), LANES)
        lanes = [w.at(given.source, start) for start in starts]
        packed, biases = w.at(given.packed, number, given.pitch), w.variables([zero] * LANES)
        with w.loop(given.depth, flits.step) as first:
            offsets, vectors = flits.offsets(first), []
            for n, square in enumerate(zip(*(flits.read(lane, offsets) for lane in lanes), strict=True)):
                if form.is_biased:
                    bias = _biases(w, form, w.at(b.sub(given.depth, first), -n, flits.count))
                    for total, lane in zip(biases, square, strict=True):
                        b.store(form.dot(w, b.load(total), bias, lane), total)
                turned = [flits.cells(vector) for vector in w.transposed(square)]
                vectors += [vector for part in zip(*turned, strict=True) for vector in part]
            for n, vector in enumerate(vectors, 1):
                w.store(vector, w.at(w.at(packed, first, LANES * form.bits // 8), n, form.vector_bytes))
        w.store(reduce(b.sub, w.transposed([b.load(total) for total in biases]), zero), packed)
    return flits.decoder.any_wild()


def _biases(w: Writer, form: Form, left: Value) -> Value:
    """For the first `left` bytes of a vector."""
    places = form.vector(list(range(0, form.vector_bytes, 4)))
    inside = w.b.icmp_signed("<", places, w.repeated(w.b.trunc(left, I32), form.vector.count))
    return w.b.select(inside, splat(places, BIASES), form.vector(None))


def pack_columns(form: Form, dtype: DType, w: Writer, *values: Value) -> Value:
    """Weights whose lanes lie side by side, as a packet's columns do."""
    given, b = Arguments(*values), w.b
    decoder, zero = _Decoder(w, form, dtype, form.unit * form.lanes), ir.VectorType(I32, form.lanes)(None)
    with w.loop(given.number) as number:
        columns = w.at(given.source, *w.entries(given.offsets_at, number, 1))
        packed, (bias,) = w.at(given.packed, number, given.pitch), w.variables([zero])
        with w.loop(given.depth, form.unit) as first:
            read = decoder.read(columns, w.entries(given.steps_at, first, form.unit))
            if form.is_float:
                vector = b.shl(b.zext(read, zero.type), splat(zero, 16))
            else:
                vector = w.view(w.pick(read, read, _interleaved(decoder.count, form.unit)), I32)
            if form.is_biased:
                b.store(form.dot(w, b.load(bias), splat(zero, BIASES), vector), bias)
            w.store(vector, w.at(w.at(packed, first, form.lanes * form.bits // 8), form.vector_bytes))
        w.store(b.sub(zero, b.load(bias)), packed)
    return decoder.any_wild()
