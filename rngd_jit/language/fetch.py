"""The fetch engine: DM to a stream of packets."""

from __future__ import annotations

from math import gcd

from rngd_jit import chip
from rngd_jit.dtypes import i4
from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.isa.stages import Dimension, Fetch
from rngd_jit.language.checks import (
    check_aligned,
    check_distinct,
    check_reachable,
    contiguous,
    every_position,
    given_mapping,
    in_bytes,
    round_up,
    sequenced,
)
from rngd_jit.language.collect import CanApplyCollect
from rngd_jit.language.fetch_adapter import (
    CanApplyFetchCast,
    CanApplyFetchTableLookup,
    CanApplyFetchZeroPointSub,
)
from rngd_jit.language.lift import lifted
from rngd_jit.language.recorder import forbid
from rngd_jit.language.stream import Stream, TuTensor, by_shape
from rngd_jit.language.switch import CanApplySwitch
from rngd_jit.mapping import Axis, Mapping, MappingLike, Nest, as_mapping, digits, padding_advice, spelling
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.terms import symbols
from rngd_jit.sdk.versions import V0_7, since

_WHOLE_BYTES, _EVEN_ROWS = "each stride and offset of a fetch", "pad the rows to an even length"


class FetchSliceLiftTensor(
    CanApplyFetchTableLookup, CanApplyFetchCast, CanApplyFetchZeroPointSub, CanApplySwitch, CanApplyCollect
):
    """Packets that each slice read from its own offset."""


class FetchClusterLiftTensor(FetchSliceLiftTensor):
    """Packets that each cluster read from its own offset."""

    def fetch_slice_lift(self, slice: MappingLike, time: MappingLike | None = None) -> FetchSliceLiftTensor:
        """Shares steps of time among slices that hold the same cells, so that each reads only its own part.

        `slice` has digits of time in place of bare numbers, and `time` the rest. No cell moves, but each
        slice's offset must first be loaded, added to the tensor's address and stored.
        """
        return FetchSliceLiftTensor(_lift(self._stream, "slice", slice, time))


class FetchChipLiftTensor(FetchClusterLiftTensor):
    """Packets that each chip read from its own offset."""

    def fetch_cluster_lift(
        self, cluster: MappingLike, time: MappingLike | None = None
    ) -> FetchClusterLiftTensor:
        """`fetch_slice_lift` for clusters. It needs no setup."""
        return FetchClusterLiftTensor(_lift(self._stream, "cluster", cluster, time))


class FetchTensor(FetchChipLiftTensor):
    """Packets as the fetch sequencer read them."""

    def fetch_chip_lift(self, chip: MappingLike, time: MappingLike | None = None) -> FetchChipLiftTensor:
        """`fetch_slice_lift` for chips. It needs no setup."""
        return FetchChipLiftTensor(_lift(self._stream, "chip", chip, time))


class BeginTensor(TuTensor):
    """A tensor in DM at the start of a pass, or two with the axis that alternates between them."""

    def __init__(self, stream: Stream, interleave: Axis | None = None) -> None:
        super().__init__(stream)
        self._interleave = interleave
        source = stream.sources[0]
        if interleave is None and not source.moves:
            mappings = spelling(stream.packet, source.space, source.element)
            kind = stream.queue, stream.dtype, stream.space, source.start, source.first_unit, mappings
            self._precedents = stream.recorder.precedents.setdefault(kind, {})

    def fetch(self, time: MappingLike, packet: MappingLike) -> FetchTensor:
        """Reads one `packet` at each step of `time`. Digits that the tensor lacks read the same cells again.

        Every cell must be read, but for those that a `resize` leaves out.
        """
        stream, source = self._stream, self._stream.sources[0]
        stage = _fetch(stream, as_mapping(time), as_mapping(packet), self._interleave)
        check_aligned(source.dtype, [source.start], 1, _WHOLE_BYTES, _EVEN_ROWS)
        if (stride := _innermost_stride(stream, stage.packet)) != 1:
            forbid(
                f"a fetched packet ends with the tensor's innermost digits, but {stage.packet!r} "
                f"{f'steps by {stride} through' if stride else 'ends with copies of a cell of'} "
                f"{source.element!r}; move the packet's last digits to time",
                since(V0_7),
            )
        return FetchTensor(stream.then(stage, time=stage.time, packet=stage.packet))


@by_shape
def _fetch(begun: Stream, time: Mapping, packet: Mapping, interleave: Axis | None) -> Fetch:
    stream = begun.then(time=time, packet=packet)
    check_distinct(stream.terms, "the stream")
    _check_all_read(stream)
    return _sequence(stream, interleave)


def _lift(stream: Stream, dimension: Dimension, new: MappingLike, time: MappingLike | None) -> Stream:
    """A lift is part of the read, so the sequencer gets new loops."""
    stream = lifted(stream, dimension, as_mapping(new), given_mapping(time))
    fetch, *lifts = stream.stages
    assert isinstance(fetch, Fetch)
    return stream._replace(stages=(_sequence(stream, fetch.interleave), *lifts))


def _sequence(stream: Stream, interleave: Axis | None) -> Fetch:
    time, packet, source = stream.time, stream.packet, stream.sources[0]
    if interleave and digits.missing(interleave.terms, time.terms):
        raise MappingError(
            f"an interleaved fetch takes whole packets from each tensor in turn, so {interleave} "
            f"belongs in its time, which is {time!r}; use m[{time}, {interleave}]"
        )
    check_reachable(stream.space.mapping.terms, Mapping(stream.local_terms).terms, source.local)
    nest = every_position(time.terms, packet.terms, source.local)
    access = _read_size(stream, nest)
    return Fetch(time, packet, sequenced(nest, "fetch"), access, interleave)


@by_shape
def _innermost_stride(stream: Stream, packet: Mapping) -> int:
    loops = every_position((), packet.terms, stream.sources[0].local).loops
    return loops[-1].stride if loops else 1


def _check_all_read(stream: Stream) -> None:
    source = stream.sources[0]
    resized = stream.time.resized_axes | stream.packet.resized_axes
    unread = tuple(t for t in digits.missing(source.terms, stream.terms) if resized.isdisjoint(symbols([t])))
    if unread:
        raise MappingError(
            f"fetch leaves {notation(unread)} of {source.element!r} unread with time {stream.time!r} and "
            f"packet {stream.packet!r}; add it to one of them, or read a part with tile or resize"
        )


def _read_size(stream: Stream, nest: Nest) -> int:
    """The elements in one read: a power of two that divides both the packet and the contiguous run."""
    dtype, packet, source = stream.dtype, stream.packet, stream.sources[0]
    repeats = bool(nest.loops) and nest.loops[-1].stride == 0
    run, outer = contiguous(nest.loops, 0 if repeats else 1)
    nbytes = chip.DM_WORD_BYTES if stream.queue == "sub" else 1
    unit = max(1, dtype.elements(nbytes))
    if stream.queue == "sub" and dtype is i4 and gcd(packet.size, run, unit) == unit // 2:
        unit //= 2  # as it does for a cast to i32, which collect sees to
    rule = f"Sub reads {nbytes} B at a time" if stream.queue == "sub" else "fetch reads whole bytes"
    if packet.size % unit:
        raise ConstraintError(
            f"{rule}, but the packet {packet!r} is {in_bytes(dtype, packet.size)}; use "
            + padding_advice(packet, round_up(packet.size, unit))
        )
    if run % unit:
        raise ConstraintError(
            f"{rule}, but the packet {packet!r} lies in {source.element!r} in runs of "
            f"{in_bytes(dtype, run)}; end the packet with the tensor's innermost digits"
        )
    check_aligned(dtype, [loop.stride for loop in outer], 1, _WHOLE_BYTES, _EVEN_ROWS)
    return unit if stream.queue == "sub" else gcd(packet.size, run, stream.flit)
