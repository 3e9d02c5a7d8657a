"""The collect engine: packets of any length to flits."""

from __future__ import annotations

from rngd_jit import chip
from rngd_jit.dtypes import i32
from rngd_jit.errors import ConstraintError
from rngd_jit.isa.stages import Collect, Fetch
from rngd_jit.language.cast import CanApplyCast
from rngd_jit.language.checks import given_mapping, in_bytes, joined, round_up, settle
from rngd_jit.language.commit_adapter import CanApplyCommitTrim
from rngd_jit.language.contraction import CanApplyContractOuter
from rngd_jit.language.recorder import doubt, forbid
from rngd_jit.language.registers import CanApplyToTrf, CanApplyToVrf
from rngd_jit.language.stream import Stream, TuTensor, by_shape
from rngd_jit.language.transpose import CanApplyTranspose
from rngd_jit.language.vector.entry import CanApplyVectorInit
from rngd_jit.mapping import Mapping, MappingLike, pad, padding_advice
from rngd_jit.sdk.versions import V0_7, V0_8, until


class CollectTensor(
    CanApplyToTrf,
    CanApplyToVrf,
    CanApplyContractOuter,
    CanApplyVectorInit,
    CanApplyCast,
    CanApplyTranspose,
    CanApplyCommitTrim,
):
    """A stream whose packets are one flit each."""


class CanApplyCollect(TuTensor):
    def collect(self, time: MappingLike | None = None, packet: MappingLike | None = None) -> CollectTensor:
        """Pads each packet to whole flits of 32 B, and makes each flit a step of time."""
        stream = self._stream
        stage = _collect(stream, given_mapping(time), given_mapping(packet))
        _check_reads(stream)
        return CollectTensor(stream.then(stage, time=stage.time, packet=stage.packet))


def _check_reads(stream: Stream) -> None:
    """A read may be short of a word only if the fetch adapter has since widened it to whole words."""
    fetch, read, packet = stream.stages[0], stream.sources[0].dtype, stream.packet
    assert isinstance(fetch, Fetch)
    nbytes, word = chip.DM_WORD_BYTES, read.elements(chip.DM_WORD_BYTES)
    if stream.queue == "sub" and fetch.access < word and stream.dtype is not i32:
        raise ConstraintError(
            f"Sub reads {nbytes} B at a time, or half of that to cast i4 to i32, but the packet {packet!r} "
            f"is read in runs of {in_bytes(read, fetch.access)}; fetch whole words, or fetch on ctx.main"
        )
    if packet.size % stream.word:
        (forbid if packet.size % word else doubt)(
            f"the vendor's SDK takes a fetched packet only if it is a multiple of {nbytes} B after any cast, "
            f"and {packet!r} is {in_bytes(stream.dtype, packet.size)} of {stream.dtype}; fetch "
            + padding_advice(packet, round_up(packet.size, stream.word))
        )
    elif packet.size % word:
        forbid(
            f"a fetched packet is a multiple of {nbytes} B even before a cast, and {packet!r} is "
            f"{in_bytes(read, packet.size)} of {read}; fetch "
            f"{padding_advice(packet, round_up(packet.size, word))}, or use SDK {V0_8} or later",
            until(V0_7),
        )


@by_shape
def _collect(stream: Stream, time: Mapping | None, packet: Mapping | None) -> Collect:
    flits, flit = pad(stream.packet, round_up(stream.packet.size, stream.flit)).split(stream.flit)
    rule = f"a flit is {chip.FLIT_BYTES} B, or {stream.flit} {stream.dtype} elements"
    packet = settle(packet, flit, "the packet of collect", rule)
    time = settle(time, joined(stream.time, flits), "the time of collect", "a packet's flits go innermost")
    return Collect(time, packet)
