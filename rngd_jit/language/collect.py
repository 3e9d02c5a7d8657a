"""The collect engine: packets of any length to flits."""

from __future__ import annotations

from rngd_jit import chip
from rngd_jit.isa.stages import Collect
from rngd_jit.language.cast import CanApplyCast
from rngd_jit.language.checks import given_mapping, in_bytes, joined, round_up, settle
from rngd_jit.language.commit_adapter import CanApplyCommitTrim
from rngd_jit.language.contraction import CanApplyContractOuter
from rngd_jit.language.recorder import doubt
from rngd_jit.language.registers import CanApplyToTrf, CanApplyToVrf
from rngd_jit.language.stream import Stream, TuTensor, by_shape
from rngd_jit.language.transpose import CanApplyTranspose
from rngd_jit.language.vector.entry import CanApplyVectorInit
from rngd_jit.mapping import Mapping, MappingLike, pad, padding_advice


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
        if (size := stream.packet.size) % stream.word:
            doubt(
                f"the vendor's SDK takes a fetched packet only if it is a multiple of {chip.DM_WORD_BYTES} B "
                f"after any cast, and {stream.packet!r} is {in_bytes(stream.dtype, size)} of {stream.dtype}; "
                f"fetch {padding_advice(stream.packet, round_up(size, stream.word))}"
            )
        return CollectTensor(stream.then(stage, time=stage.time, packet=stage.packet))


@by_shape
def _collect(stream: Stream, time: Mapping | None, packet: Mapping | None) -> Collect:
    flits, flit = pad(stream.packet, round_up(stream.packet.size, stream.flit)).split(stream.flit)
    rule = f"a flit is {chip.FLIT_BYTES} B, or {stream.flit} {stream.dtype} elements"
    packet = settle(packet, flit, "the packet of collect", rule)
    time = settle(time, joined(stream.time, flits), "the time of collect", "a packet's flits go innermost")
    return Collect(time, packet)
