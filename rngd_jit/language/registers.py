"""The tensor and vector register files: their tensors, and the stores that make them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, overload

import attrs

from rngd_jit.chip import LANE_COUNTS
from rngd_jit.dtypes import DType, f32, i32
from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.isa.memory import Memory, View
from rngd_jit.isa.stages import VectorInit, Write
from rngd_jit.language import views
from rngd_jit.language.checks import check_dtype, every_position, expect, joined, settle
from rngd_jit.language.recorder import Issuer, Recorder, current, doubt, forbid, issuer, step
from rngd_jit.language.space import Space, space
from rngd_jit.language.stored import SliceTensor, new_view, readable
from rngd_jit.language.stream import Stream, TuTensor, by_shape
from rngd_jit.mapping import Mapping, MappingLike, as_mapping, m
from rngd_jit.sdk.calls import forms
from rngd_jit.sdk.versions import V0_6, V0_7, Sdk, since, until

BORROWS_SUB = {name: forms("", name)[-1].releases.first for name in ("to_trf", "to_vrf")}
"""The release from which a store from Main takes `ctx.sub`."""


@attrs.frozen(eq=False, repr=False)
class TrfTensor(SliceTensor):
    """The stationary operand of a contraction. `element` is what one lane holds."""

    _MAPPINGS = ("chip", "cluster", "slice", "lane", "element")

    lane: Mapping
    """Which cells each of the 1, 2, 4 or 8 lanes holds."""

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

    def reshape(
        self,
        cluster: MappingLike,
        slice: MappingLike,
        element: MappingLike,
        *,
        chip: MappingLike | None = None,
    ) -> VrfTensor:
        """The same bytes under mappings of the same sizes, as with an axis in place of a broadcast."""
        where = self._space.reshape(self.chip if chip is None else chip, cluster, slice)
        view = views.reshape(readable(self, VrfTensor, "the tensor of reshape"), where.mapping, element)
        return attrs.evolve(self, view=view, element=as_mapping(element), space=where)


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


def _context_first(store: Callable[..., Any]) -> Callable[..., Any]:
    """Lets `ctx` come before the mappings, and records the step alike with it and without."""
    recorded = step(store)

    @functools.wraps(recorded)
    def either(self: TuTensor, *args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], Issuer):
            return recorded(self, *args[1:], ctx=args[0], **kwargs)
        return recorded(self, *args, **kwargs)

    return either


def _check_context(stream: Stream, ctx: Issuer | None, name: str, mappings: str) -> None:
    """Main writes the register files through Sub's port, and later releases make the author say so."""
    first, bare = BORROWS_SUB[name], f"{name}({mappings}), or {name}() in Rust"
    if ctx is None:
        if stream.queue == "main":
            forbid(
                f"{name} on Main takes the Sub context, which it occupies too; write "
                f"{name}(ctx.sub, {mappings}), or {name}(&mut device.sub) in Rust",
                since(first),
            )
        return
    if stream.queue == "sub":
        raise ConstraintError(f"{name} takes a context only on Main, and this pass is on Sub; write {bare}")
    issuer(ctx, f"the write of {name}", "sub")
    forbid(
        f"{name} takes no context, as it does on Main from SDK {first}; write {bare}",
        until(Sdk(first.major, first.minor - 1)),
    )


class CanApplyToTrf(TuTensor):
    @overload
    def to_trf(
        self, lane: MappingLike, element: MappingLike | None = None, *, ctx: Issuer | None = None
    ) -> TrfTensor: ...

    @overload
    def to_trf(self, ctx: Issuer, /, lane: MappingLike, element: MappingLike | None = None) -> TrfTensor: ...

    @_context_first
    def to_trf(
        self, lane: MappingLike, element: MappingLike | None = None, *, ctx: Issuer | None = None
    ) -> TrfTensor:
        """Stores the stream in the TRF. `lane` is the outermost part of time, and `element` all the rest.

        From Main it occupies Sub too, and may be written `to_trf(ctx.sub, lane, element)`.
        """
        stream = self._stream
        _check_context(stream, ctx, "to_trf", "Lane, Element")
        lane = lanes(lane)
        if stream.time.size % lane.size:
            raise MappingError(
                f"the {lane.size} lanes of {lane!r} do not divide the {stream.time.size} flits of time "
                f"{stream.time!r}; fetch with the lane mapping outermost in time"
            )
        outer, inner = stream.time.split(stream.time.size // lane.size)
        rule = f"lanes are the outermost part of time {stream.time!r}, so start fetch's time with {lane!r}"
        settle(lane, outer, "the lane of to_trf", rule)
        rule = "each lane holds its flits in the order in which they arrive"
        element = settle(element, joined(inner, stream.packet), "the element of to_trf", rule)
        tensor = new_trf(stream.recorder, stream.dtype, stream.space, lane, element)
        _store(stream, tensor._view)
        return tensor


class CanApplyToVrf(TuTensor):
    @overload
    def to_vrf(self, element: MappingLike | None = None, *, ctx: Issuer | None = None) -> VrfTensor: ...

    @overload
    def to_vrf(self, ctx: Issuer, /, element: MappingLike | None = None) -> VrfTensor: ...

    @_context_first
    def to_vrf(self, element: MappingLike | None = None, *, ctx: Issuer | None = None) -> VrfTensor:
        """Stores the stream in the VRF, as `m[Time, Packet]` unless `element` orders its digits otherwise.

        From Main it occupies Sub too, and may be written `to_vrf(ctx.sub, element)`.
        """
        stream = self._stream
        _check_context(stream, ctx, "to_vrf", "Element")
        check_dtype(stream.dtype, (i32, f32), "to_vrf", "widen the stream with fetch_cast")
        arriving = joined(stream.time, stream.packet)
        tensor = new_vrf(
            stream.recorder, stream.dtype, stream.space, arriving if element is None else element
        )
        stream.check_same_digits(tensor._view, "to_vrf")
        if tensor.element != arriving:
            forbid(
                f"to_vrf keeps the stream as it arrives, padding included, so its element is {arriving!r} "
                f"and not {tensor.element!r}; for another order, fetch in that order",
                since(V0_7),
            )
        if stream.queue == "main" and any(isinstance(each, VectorInit) for each in stream.stages):
            doubt(
                "a vector pass on Main that ends in to_vrf has been seen to hang a card; commit it, and load "
                "the VRF in a second pass on ctx.sub, or use a later SDK",
                until(V0_6),
            )
        _store(stream, tensor._view)
        return tensor


def _store(stream: Stream, target: View) -> None:
    stream.write(target, _last_stage(stream, target))


@by_shape
def _last_stage(stream: Stream, target: View) -> Write:
    nest = every_position(stream.time.terms, stream.packet.terms, target.local)
    return stream.last_stage(target, nest, stream.flit)
