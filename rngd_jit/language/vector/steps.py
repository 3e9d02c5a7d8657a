"""The steps that a single stream and a pair share: conversions, and changes of the packet's width."""

from __future__ import annotations

import numbers
from typing import Self

from rngd_jit.chip import NARROW_WIDTH, VECTOR_WIDTH
from rngd_jit.dtypes import DType, f32, i32
from rngd_jit.errors import ConstraintError, MappingError, here
from rngd_jit.isa.vector import Convert, Regroup, Regrouping
from rngd_jit.language.checks import check_dtype, expect, joined, settle
from rngd_jit.language.scalars import Whole
from rngd_jit.language.stream import Stream, TuTensor
from rngd_jit.mapping import Mapping, MappingLike, live_count, pad

HALVES = VECTOR_WIDTH // NARROW_WIDTH


class CanApplyReinterpret(TuTensor):
    def vector_reinterpret(self, dtype: DType) -> Self:
        """Reads the same bits as i32 or f32. It takes no stage and no ALU."""
        expect(dtype, DType, "the type of vector_reinterpret")
        check_dtype(dtype, (i32, f32), "vector_reinterpret", "narrow the stream with cast after vector_final")
        if dtype == self.dtype:
            return self
        return type(self)(self._stream.then(Convert(dtype, None), dtype=dtype))


def convert(stream: Stream, dtype: DType, int_width: Whole) -> Stream:
    step, source = ("vector_fxp_to_fp", i32) if dtype == f32 else ("vector_fp_to_fxp", f32)
    check_dtype(stream.dtype, (source,), step, f"the stream is {dtype} already")
    if isinstance(int_width, bool) or not isinstance(int_width, numbers.Integral):
        raise ConstraintError(f"the int_width of {step} must be an integer, not {int_width!r}")
    if int(int_width) not in range(i32.bits):
        raise ConstraintError(
            f"the int_width of {step} is 0 to 31, not {int_width}; 31 converts whole numbers"
        )
    return stream.then(Convert(dtype, int(int_width)), dtype=dtype)


def _regroup(stream: Stream, way: Regrouping, time: Mapping, packet: Mapping) -> Stream:
    return stream.then(Regroup(way, time, packet), time=time, packet=packet)


def narrow_split(stream: Stream, time: MappingLike | None, packet: MappingLike | None) -> Stream:
    halves, half = stream.packet.split(NARROW_WIDTH)
    rule = f"each half of the packet {stream.packet!r} becomes a step, innermost in time"
    time = settle(time, joined(stream.time, halves), "the time of vector_narrow_split", rule)
    packet = settle(packet, half, "the packet of vector_narrow_split", rule)
    return _regroup(stream, Regrouping.narrow_split, time, packet)


def narrow_trim(stream: Stream, packet: MappingLike | None) -> Stream:
    halves, half = stream.packet.split(NARROW_WIDTH)
    if live_count(halves.terms) > 1:
        raise MappingError(
            f"vector_narrow_trim drops the last {NARROW_WIDTH} elements of the packet, but in "
            f"{stream.packet!r} they are not all padding; use "
            f"vector_narrow_split({joined(stream.time, halves)!r}, {half!r})"
        )
    rule = f"a trim keeps the first {NARROW_WIDTH} elements of {stream.packet!r}"
    packet = settle(packet, half, "the packet of vector_narrow_trim", rule)
    return _regroup(stream, Regrouping.narrow_trim, stream.time, packet)


def widen_concat(stream: Stream, time: MappingLike | None, packet: MappingLike | None) -> Stream:
    if stream.time.size % HALVES:
        raise MappingError(
            f"vector_widen_concat joins steps in twos, but time {stream.time!r} has {stream.time.size}; use "
            "vector_widen_pad"
        )
    steps, halves = stream.time.split(HALVES)
    rule = f"each two steps of time {stream.time!r} become the halves of one packet"
    time = settle(time, steps, "the time of vector_widen_concat", rule)
    packet = settle(packet, joined(halves, stream.packet), "the packet of vector_widen_concat", rule)
    return _regroup(stream, Regrouping.widen_concat, time, packet)


def widen_pad(stream: Stream, packet: MappingLike | None) -> Stream:
    rule = f"{NARROW_WIDTH} undefined elements follow those of {stream.packet!r}"
    packet = settle(packet, joined(pad(stream.packet, VECTOR_WIDTH)), "the packet of vector_widen_pad", rule)
    return _regroup(stream, Regrouping.widen_pad, stream.time, packet).then(padded_at=here())
