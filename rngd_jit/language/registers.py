"""Stores to the tensor and vector register files."""

from __future__ import annotations

from rngd_jit.dtypes import f32, i32
from rngd_jit.errors import MappingError
from rngd_jit.isa.memory import View
from rngd_jit.isa.stages import Write
from rngd_jit.language.checks import check_dtype, every_position, joined, settle
from rngd_jit.language.stream import Stream, TuTensor, by_shape
from rngd_jit.language.tensors import TrfTensor, VrfTensor, lanes, new_trf, new_vrf
from rngd_jit.mapping import MappingLike


class CanApplyToTrf(TuTensor):
    def to_trf(self, lane: MappingLike, element: MappingLike | None = None) -> TrfTensor:
        """Stores the stream in the TRF. `lane` is the outermost part of time, and `element` all the rest."""
        stream, lane = self._stream, lanes(lane)
        if stream.time.size % lane.size:
            raise MappingError(
                f"the {lane.size} lanes of {lane!r} do not divide the {stream.time.size} flits of time "
                f"{stream.time!r}; fetch with the lane mapping outermost in time"
            )
        outer, inner = stream.time.split(stream.time.size // lane.size)
        settle(lane, outer, "the lane of to_trf", f"lanes are the outermost part of time {stream.time!r}")
        rule = "each lane holds its flits in the order in which they arrive"
        element = settle(element, joined(inner, stream.packet), "the element of to_trf", rule)
        tensor = new_trf(stream.recorder, stream.dtype, stream.space, lane, element)
        _store(stream, tensor._view)
        return tensor


class CanApplyToVrf(TuTensor):
    def to_vrf(self, element: MappingLike | None = None) -> VrfTensor:
        """Stores the stream in the VRF, as `m[Time, Packet]` unless `element` orders its digits otherwise."""
        stream = self._stream
        check_dtype(stream.dtype, (i32, f32), "to_vrf", "widen the stream with fetch_cast")
        element = joined(stream.time, stream.packet) if element is None else element
        tensor = new_vrf(stream.recorder, stream.dtype, stream.space, element)
        stream.check_same_digits(tensor._view, "to_vrf")
        _store(stream, tensor._view)
        return tensor


def _store(stream: Stream, target: View) -> None:
    stream.write(target, _last_stage(stream, target))


@by_shape
def _last_stage(stream: Stream, target: View) -> Write:
    nest = every_position(stream.time.terms, stream.packet.terms, target.local)
    return stream.last_stage(target, nest, stream.flit)
