"""The intra-slice chain on a single stream. A stage may follow any that comes before it in this order:

tag, logic, fxp, fxp_to_fp, narrow, float, intra-slice reduce, divide, widen, fp_to_fxp, clip.
The stream is 4-way from narrow to widen, and 8-way elsewhere.
"""

from __future__ import annotations

from rngd_jit.dtypes import f32, i32
from rngd_jit.isa.vector import (
    ALL_TAGS,
    BinaryArgMode,
    ClipOp,
    FpBinaryOp,
    FpDivBinaryOp,
    FpTernaryOp,
    FpUnaryOp,
    FxpBinaryOp,
    InterSliceReduceOp,
    IntraSliceReduceOp,
    LogicOp,
    TernaryArgMode,
)
from rngd_jit.language.scalars import Whole
from rngd_jit.language.stream import TuTensor
from rngd_jit.language.vector import reducers, steps
from rngd_jit.language.vector.branch import TagGuard, passing_tags
from rngd_jit.language.vector.final import CanApplyVectorFinal
from rngd_jit.language.vector.operands import Operand, TernaryOperand, apply, apply_unary
from rngd_jit.language.vector.stash import CanApplyStash
from rngd_jit.language.vector.steps import CanApplyReinterpret
from rngd_jit.mapping import Axis, MappingLike


class VectorInterSliceReduceTensor(CanApplyVectorFinal, CanApplyReinterpret):
    """A stream that has been reduced over slices."""


class CanApplyInterSliceReduce(TuTensor):
    def vector_inter_slice_reduce(
        self, op: InterSliceReduceOp, slice: MappingLike, time: MappingLike | None = None
    ) -> VectorInterSliceReduceTensor:
        """Reduces the innermost digits of the slices, those that `slice` lacks.

        In their place `slice` has `pad(1, n)`, a new axis that gets copies, or digits taken from time.
        """
        return VectorInterSliceReduceTensor(reducers.inter_slice(self._stream, op, slice, time))


class FromClip(CanApplyVectorFinal, CanApplyReinterpret):
    """The clip stage and the exit. Each `From...` class offers one stage and all that may follow it."""

    def vector_clip(self, op: ClipOp, operand: Operand) -> VectorClipTensor:
        """The minimum, maximum or sum of the stream and the operand."""
        return self.vector_clip_with_mode(op, BinaryArgMode.Mode01, operand)

    def vector_clip_with_mode(self, op: ClipOp, mode: BinaryArgMode, operand: Operand) -> VectorClipTensor:
        """`vector_clip` with the arguments that `mode` picks."""
        return VectorClipTensor(apply(self._stream, "vector_clip", op, mode, operand))


class FromFpToFxp(FromClip):
    def vector_fp_to_fxp(self, int_width: Whole) -> VectorFpToFxpTensor:
        """f32 to i32 with `31 - int_width` fraction bits: to nearest, ties away from zero, saturating."""
        return VectorFpToFxpTensor(steps.convert(self._stream, i32, int_width))


class FromWiden(CanApplyReinterpret):
    def vector_widen_concat(
        self, time: MappingLike | None = None, packet: MappingLike | None = None
    ) -> VectorWidenTensor:
        """Back to 8-way: each two steps become one packet."""
        return VectorWidenTensor(steps.widen_concat(self._stream, time, packet))

    def vector_widen_pad(self, packet: MappingLike | None = None) -> VectorWidenTensor:
        """Back to 8-way: each packet gains 4 elements, which are undefined and not zero."""
        return VectorWidenTensor(steps.widen_pad(self._stream, packet))


class FromFpDiv(FromWiden):
    def vector_fp_div(self, operand: Operand) -> VectorFpDivTensor:
        """`stream / operand`, on a divider of its own that comes after the reduction."""
        return self.vector_fp_div_with_mode(BinaryArgMode.Mode01, operand)

    def vector_fp_div_with_mode(self, mode: BinaryArgMode, operand: Operand) -> VectorFpDivTensor:
        """`vector_fp_div` with the arguments that `mode` picks: `Mode10` is `operand / stream`."""
        return VectorFpDivTensor(apply(self._stream, "vector_fp_div", FpDivBinaryOp.DivF, mode, operand))


class VectorFpTensor(FromFpDiv, CanApplyStash):
    """A 4-way stream, just narrowed or in the float stage."""

    def vector_fp_unary(self, op: FpUnaryOp | tuple[TagGuard, FpUnaryOp]) -> VectorFpTensor:
        """A function of each element or, given `(guard, op)`, of those that pass the guard."""
        tags = ALL_TAGS
        match op:
            case (guard, guarded):
                tags, op = passing_tags(guard), guarded
        return VectorFpTensor(apply_unary(self._stream, op, tags))

    def vector_fp_binary(self, op: FpBinaryOp, operand: Operand) -> VectorFpTensor:
        """`op(stream, operand)` on f32."""
        return self.vector_fp_binary_with_mode(op, BinaryArgMode.Mode01, operand)

    def vector_fp_binary_with_mode(
        self, op: FpBinaryOp, mode: BinaryArgMode, operand: Operand
    ) -> VectorFpTensor:
        """`vector_fp_binary` with the arguments that `mode` picks."""
        return VectorFpTensor(apply(self._stream, "vector_fp_binary", op, mode, operand))

    def vector_fp_ternary(self, op: FpTernaryOp, operands: TernaryOperand) -> VectorFpTensor:
        """`stream * a + b`, rounded once, for operands `(a, b)`. `b` is a number."""
        return self.vector_fp_ternary_with_mode(op, TernaryArgMode.Mode012, operands)

    def vector_fp_ternary_with_mode(
        self, op: FpTernaryOp, mode: TernaryArgMode, operands: TernaryOperand
    ) -> VectorFpTensor:
        """`vector_fp_ternary` with the arguments that `mode` picks: `Mode120` is `a * b + stream`."""
        return VectorFpTensor(apply(self._stream, "vector_fp_ternary", op, mode, operands))

    def vector_intra_slice_reduce(
        self,
        op: IntraSliceReduceOp,
        axis: Axis,
        time: MappingLike | None = None,
        packet: MappingLike | None = None,
    ) -> VectorIntraSliceReduceTensor:
        """Reduces every digit of `axis` in time and the packet. Each result takes its last element's tag."""
        return VectorIntraSliceReduceTensor(reducers.intra_slice(self._stream, op, axis, time, packet))


class FromNarrow(FromFpToFxp):
    def vector_narrow_split(
        self, time: MappingLike | None = None, packet: MappingLike | None = None
    ) -> VectorFpTensor:
        """To 4-way, for the float and reduce stages: each half of a packet becomes a step."""
        return VectorFpTensor(steps.narrow_split(self._stream, time, packet))

    def vector_narrow_trim(self, packet: MappingLike | None = None) -> VectorFpTensor:
        """To 4-way, for the float and reduce stages: drops each packet's second half, which is padding."""
        return VectorFpTensor(steps.narrow_trim(self._stream, packet))


class FromFxp(FromNarrow, CanApplyStash):
    def vector_fxp(self, op: FxpBinaryOp, operand: Operand) -> VectorFxpTensor:
        """`op(stream, operand)` on i32. An operand is a number, a VRF tensor, `Stash` or `Branched`."""
        return self.vector_fxp_with_mode(op, BinaryArgMode.Mode01, operand)

    def vector_fxp_with_mode(self, op: FxpBinaryOp, mode: BinaryArgMode, operand: Operand) -> VectorFxpTensor:
        """`vector_fxp` with the arguments that `mode` picks: `Mode10` is `op(operand, stream)`."""
        return VectorFxpTensor(apply(self._stream, "vector_fxp", op, mode, operand))

    def vector_fxp_to_fp(self, int_width: Whole) -> VectorFxpToFpTensor:
        """i32 with `31 - int_width` fraction bits to f32."""
        return VectorFxpToFpTensor(steps.convert(self._stream, f32, int_width))


class VectorBranchTensor(FromFxp):
    """A tagged stream at the start of the chain."""

    def vector_logic(self, op: LogicOp, operand: Operand) -> VectorLogicTensor:
        """`op(stream, operand)` on the elements' bits."""
        return self.vector_logic_with_mode(op, BinaryArgMode.Mode01, operand)

    def vector_logic_with_mode(self, op: LogicOp, mode: BinaryArgMode, operand: Operand) -> VectorLogicTensor:
        """`vector_logic` with the arguments that `mode` picks."""
        return VectorLogicTensor(apply(self._stream, "vector_logic", op, mode, operand))


class VectorLogicTensor(VectorBranchTensor, CanApplyInterSliceReduce):
    """A stream in the logic stage."""


class VectorFxpTensor(FromFxp, CanApplyInterSliceReduce):
    """A stream in the i32 arithmetic stage."""


class VectorFxpToFpTensor(FromNarrow, CanApplyInterSliceReduce):
    """A stream just converted to f32."""


class VectorIntraSliceReduceTensor(FromFpDiv):
    """A 4-way stream that has been reduced within each slice."""


class VectorFpDivTensor(FromWiden, CanApplyStash):
    """A 4-way stream that has left the divider."""


class VectorWidenTensor(FromFpToFxp, CanApplyInterSliceReduce):
    """A stream that is 8-way again."""


class VectorFpToFxpTensor(FromClip, CanApplyInterSliceReduce):
    """A stream just converted to i32."""


class VectorClipTensor(FromClip, CanApplyStash, CanApplyInterSliceReduce):
    """A stream in the clip stage."""
