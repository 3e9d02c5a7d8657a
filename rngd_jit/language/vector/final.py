"""Out of the vector engine."""

from __future__ import annotations

from rngd_jit.language.commit import CanApplyCommitTrim
from rngd_jit.language.registers import CanApplyToVrf
from rngd_jit.language.stream import TuTensor


class VectorFinalTensor(CanApplyToVrf, CanApplyCommitTrim):
    """A stream that has left the vector engine."""


class CanApplyVectorFinal(TuTensor):
    def vector_final(self) -> VectorFinalTensor:
        """Leaves the vector engine."""
        return VectorFinalTensor(self._stream)
