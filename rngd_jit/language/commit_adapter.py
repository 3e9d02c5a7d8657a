"""The commit adapter: trims each flit, and may then narrow f32 to bf16."""

from __future__ import annotations

from rngd_jit import chip
from rngd_jit.dtypes import DType, bf16
from rngd_jit.errors import ConstraintError
from rngd_jit.isa.stages import Adapt, Adapter
from rngd_jit.language.checks import check_storable, given_mapping, in_bytes, joined, round_up, settle
from rngd_jit.language.commit import CanApplyCommit
from rngd_jit.language.conversions import check_conversion
from rngd_jit.language.stream import Stream, TuTensor, by_shape
from rngd_jit.mapping import Mapping, MappingLike, Padding, digits, resize
from rngd_jit.mapping.terms import Terms, cached, cell, size_of


class CommitCastTensor(CanApplyCommit):
    """A trimmed stream, narrowed to bf16."""


class CanApplyCommitCast(TuTensor):
    def commit_cast(self, dtype: DType = bf16) -> CommitCastTensor:
        """Narrows f32 to bf16 on the way to DM. Unlike `cast`, it leaves the vector engine free for Sub."""
        return _narrowed(self._stream, Adapter.commit_cast, dtype)

    def commit_cast_relu(self, dtype: DType = bf16) -> CommitCastTensor:
        """As `commit_cast`, with negative values and -0 becoming +0. NaN stays NaN."""
        return _narrowed(self._stream, Adapter.commit_cast_relu, dtype)


def _narrowed(stream: Stream, step: Adapter, dtype: DType) -> CommitCastTensor:
    if stream.queue != "main":
        raise ConstraintError(
            f"only Main has {step}; begin this pass on ctx.main, or use cast before the trim"
        )
    check_conversion("commit_cast", stream.dtype, dtype)
    narrowed, size = stream.then(Adapt(step, dtype), dtype=dtype), stream.packet.size
    if size % narrowed.word:
        raise ConstraintError(
            f"{step} halves the packet and DM is written {chip.DM_WORD_BYTES} B at a time, so it takes 16 or "
            f"32 B, but {stream.packet!r} is {in_bytes(stream.dtype, size)}; give commit_trim a packet of "
            f"{round_up(size, narrowed.word)} elements"
        )
    return CommitCastTensor(narrowed)


class CommitTrimTensor(CanApplyCommitCast, CanApplyCommit):
    """A stream whose packets are cut to the width that is written."""


class CanApplyCommitTrim(TuTensor):
    def commit_trim(self, packet: MappingLike | None = None) -> CommitTrimTensor:
        """Keeps the first 8, 16, 24 or 32 B of each flit: by default the fewest that hold every live cell."""
        return CommitTrimTensor(self._stream.then(packet=_trimmed(self._stream, given_mapping(packet))))


@by_shape
def _trimmed(stream: Stream, packet: Mapping | None) -> Mapping:
    check_storable(stream.dtype)
    shortest = _shortest_trim(stream)
    size = shortest if packet is None else packet.size
    if size % stream.word or size > stream.flit:
        raise ConstraintError(
            f"commit_trim keeps 8, 16, 24 or 32 B, but {packet!r} is {in_bytes(stream.dtype, size)}; "
            f"{joined(resize(stream.packet, shortest))!r} holds every live cell"
        )
    rule = f"a trim keeps the start of the packet {stream.packet!r}"
    return settle(packet, joined(resize(stream.packet, size)), "the packet of commit_trim", rule)


@cached
def live_length(packet: Terms) -> int:
    """The positions up to the last live one."""
    return 1 + max(at for at in range(size_of(packet)) if not isinstance(cell(packet, at), Padding))


def _shortest_trim(stream: Stream) -> int:
    """A cut through the padding inside a digit, as `m[B, pad(1, 4)]` to 6, would hide it from later moves."""
    packet = stream.packet
    for size in range(round_up(live_length(packet.terms), stream.word), stream.flit, stream.word):
        if not digits.missing(packet.terms, resize(packet, size).terms):
            return size
    return stream.flit
