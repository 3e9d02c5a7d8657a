"""The tensor and vector register files: their tensors, and the stores that make them."""

from __future__ import annotations

import attrs

from rngd_jit.chip import LANE_COUNTS
from rngd_jit.dtypes import DType, f32, i32
from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.isa.memory import Memory, View
from rngd_jit.isa.stages import VectorInit, Write
from rngd_jit.language.checks import check_dtype, every_position, expect, joined, settle
from rngd_jit.language.recorder import Recorder, current, doubt
from rngd_jit.language.space import Space, space
from rngd_jit.language.stored import SliceTensor, new_view
from rngd_jit.language.stream import Stream, TuTensor, by_shape
from rngd_jit.mapping import Mapping, MappingLike, as_mapping, m


@attrs.frozen(eq=False, repr=False)
class TrfTensor(SliceTensor):
    """The stationary operand of a contraction. `element` is what one lane holds."""

    _MAPPINGS = ("chip", "cluster", "slice", "lane", "element")

    lane: Mapping

    @staticmethod
    def new(
        dtype: DType,
        cluster: MappingLike,
        slice: MappingLike,
        lane: MappingLike,
        element: MappingLike,
        *,
        chip: MappingLike | None = None,
    ) -> TrfTensor:
        """A tensor whose cells are undefined, for checking or timing a contraction without its load."""
        recorder = current("TrfTensor.new")
        where = space(recorder.topology, chip, cluster, slice)
        return new_trf(recorder, expect(dtype, DType, "a tensor's dtype"), where, lanes(lane), element)


@attrs.frozen(eq=False, repr=False)
class VrfTensor(SliceTensor):
    """An operand of the vector engine."""

    @staticmethod
    def new(
        dtype: DType,
        cluster: MappingLike,
        slice: MappingLike,
        element: MappingLike,
        *,
        chip: MappingLike | None = None,
    ) -> VrfTensor:
        """A tensor whose cells are undefined, for checking or timing a vector pass without its load."""
        recorder = current("VrfTensor.new")
        check_dtype(dtype, (i32, f32), "the VRF", "the vector engine computes in no other type")
        return new_vrf(recorder, dtype, space(recorder.topology, chip, cluster, slice), element)


def lanes(given: MappingLike) -> Mapping:
    """A checked `Lane` mapping."""
    lane = as_mapping(given)
    if lane.size not in LANE_COUNTS:
        raise ConstraintError(
            f"the TRF has 1, 2, 4 or 8 lanes, but {lane!r} has {lane.size} positions; pad it, or leave a "
            "part of it to the element mapping"
        )
    return lane


def new_trf(recorder: Recorder, dtype: DType, where: Space, lane: Mapping, element: MappingLike) -> TrfTensor:
    element = as_mapping(element)
    return TrfTensor(
        recorder, new_view(recorder, Memory.TRF, dtype, where, m[lane, element]), element, where, lane
    )


def new_vrf(recorder: Recorder, dtype: DType, where: Space, element: MappingLike) -> VrfTensor:
    element = as_mapping(element)
    return VrfTensor(recorder, new_view(recorder, Memory.VRF, dtype, where, element), element, where)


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
        sdk = stream.recorder.sdk
        is_computed = stream.queue == "main" and any(isinstance(each, VectorInit) for each in stream.stages)
        if is_computed and sdk and sdk <= (0, 6):
            doubt(
                f"with SDK {sdk}, a vector pass on Main that ends in to_vrf has been seen to "
                "hang a card; commit it, and load the VRF in a second pass on ctx.sub, or use a later SDK"
            )
        _store(stream, tensor._view)
        return tensor


def _store(stream: Stream, target: View) -> None:
    stream.write(target, _last_stage(stream, target))


@by_shape
def _last_stage(stream: Stream, target: View) -> Write:
    nest = every_position(stream.time.terms, stream.packet.terms, target.local)
    return stream.last_stage(target, nest, stream.flit)
