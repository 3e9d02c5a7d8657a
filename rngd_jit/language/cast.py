"""The cast engine: 32-bit elements to narrower ones."""

from __future__ import annotations

from rngd_jit.dtypes import DType
from rngd_jit.isa.stages import Adapt, Adapter
from rngd_jit.language.checks import joined, settle
from rngd_jit.language.commit_adapter import CanApplyCommitTrim
from rngd_jit.language.conversions import check_conversion
from rngd_jit.language.stream import TuTensor
from rngd_jit.language.transpose import CanApplyTranspose
from rngd_jit.mapping import MappingLike, pad


class CastTensor(CanApplyTranspose, CanApplyCommitTrim):
    """Eight narrowed elements at the start of each flit."""


class CanApplyCast(TuTensor):
    def cast(self, dtype: DType, packet: MappingLike | None = None) -> CastTensor:
        """Narrows i32 to i4, i8 or i16, or f32 to bf16 or an 8-bit float, and pads the packet to a flit.

        Integers keep their low bits. The pass occupies the vector engine, which `commit_cast` does not.
        """
        stream = self._stream
        check_conversion("cast", stream.dtype, dtype)
        narrowed = stream.then(Adapt(Adapter.cast, dtype), dtype=dtype)
        rule = f"the narrowed elements are padded to a flit of {narrowed.flit}"
        packet = settle(packet, joined(pad(stream.packet, narrowed.flit)), "the packet of cast", rule)
        return CastTensor(narrowed.then(packet=packet))
