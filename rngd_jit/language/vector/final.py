"""Out of the vector engine."""

from __future__ import annotations

from rngd_jit.language.cast import CanApplyCast
from rngd_jit.language.commit_adapter import CanApplyCommitTrim
from rngd_jit.language.registers import CanApplyToVrf
from rngd_jit.language.stream import TuTensor
from rngd_jit.language.transpose import CanApplyTranspose


class VectorFinalTensor(CanApplyToVrf, CanApplyCast, CanApplyTranspose, CanApplyCommitTrim):
    """A stream that has left the vector engine."""


class CanApplyVectorFinal(TuTensor):
    def vector_final(self) -> VectorFinalTensor:
        """Leaves the vector engine."""
        return VectorFinalTensor(self._stream)
