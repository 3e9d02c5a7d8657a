"""The vector engine's i32 arithmetic stage."""

from __future__ import annotations

from rngd_jit.dtypes import i32
from rngd_jit.isa.vector import BinaryArgMode, FxpBinaryOp
from rngd_jit.language.checks import check_dtype, expect
from rngd_jit.language.stream import TuTensor
from rngd_jit.language.vector.final import CanApplyVectorFinal
from rngd_jit.language.vector.operands import Operand, apply


class CanApplyFxp(TuTensor):
    def vector_fxp(self, op: FxpBinaryOp, operand: Operand) -> VectorFxpTensor:
        """`op(stream, operand)` on i32. The operand is a number or a tensor in the VRF."""
        return self.vector_fxp_with_mode(op, BinaryArgMode.Mode01, operand)

    def vector_fxp_with_mode(self, op: FxpBinaryOp, mode: BinaryArgMode, operand: Operand) -> VectorFxpTensor:
        """`vector_fxp` with the arguments that `mode` picks: `Mode10` is `op(operand, stream)`."""
        expect(op, FxpBinaryOp, "the operation of vector_fxp")
        expect(mode, BinaryArgMode, "the mode of vector_fxp_with_mode")
        check_dtype(self.dtype, (i32,), "vector_fxp", "use the float stages for f32")
        return VectorFxpTensor(apply(self._stream, op, mode.value, operand))


class VectorFxpTensor(CanApplyFxp, CanApplyVectorFinal):
    """A stream in the i32 arithmetic stage."""
