"""Stores to the tensor and vector register files."""

from __future__ import annotations

from rngd_jit import chip
from rngd_jit.dtypes import f32, i32
from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.isa.memory import Memory, View
from rngd_jit.language.checks import check_dtype, every_position, joined, settle
from rngd_jit.language.stream import Stream, TuTensor
from rngd_jit.language.tensors import TrfTensor, VrfTensor, new_view
from rngd_jit.mapping import MappingLike, as_mapping, m


class CanApplyToTrf(TuTensor):
    def to_trf(self, lane: MappingLike, element: MappingLike | None = None) -> TrfTensor:
        """Stores the stream in the TRF. `lane` is the outermost part of time, and `element` all the rest."""
        stream, lane = self._stream, as_mapping(lane)
        if lane.size not in chip.LANE_COUNTS:
            raise ConstraintError(
                f"the TRF has 1, 2, 4 or 8 lanes, but {lane!r} has {lane.size} positions; pad it, or leave a "
                "part of it to the element mapping"
            )
        if stream.time.size % lane.size:
            raise MappingError(
                f"the {lane.size} lanes of {lane!r} do not divide the {stream.time.size} flits of time "
                f"{stream.time!r}; fetch with the lane mapping outermost in time"
            )
        outer, inner = stream.time.split(stream.time.size // lane.size)
        settle(lane, outer, "the lane of to_trf", f"lanes are the outermost part of time {stream.time!r}")
        rule = "each lane holds its flits in the order in which they arrive"
        element = settle(element, joined(inner, stream.packet), "the element of to_trf", rule)
        view = new_view(stream.recorder, Memory.TRF, stream.dtype, stream.space, m[lane, element])
        _store(stream, view)
        return TrfTensor(stream.recorder, view, element, stream.space, lane)


class CanApplyToVrf(TuTensor):
    def to_vrf(self, element: MappingLike | None = None) -> VrfTensor:
        """Stores the stream in the VRF, as `m[Time, Packet]` unless `element` orders its digits otherwise."""
        stream = self._stream
        check_dtype(stream.dtype, (i32, f32), "to_vrf", "widen the stream with fetch_cast")
        element = joined(stream.time, stream.packet) if element is None else as_mapping(element)
        view = new_view(stream.recorder, Memory.VRF, stream.dtype, stream.space, element)
        stream.check_same_digits(view, "to_vrf")
        _store(stream, view)
        return VrfTensor(stream.recorder, view, element, stream.space)


def _store(stream: Stream, target: View) -> None:
    stream.write(target, every_position(stream.time.terms, stream.packet.terms, target.local), stream.flit)
