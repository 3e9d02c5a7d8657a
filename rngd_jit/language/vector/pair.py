"""Pair mode: two groups pass through the chain side by side, sharing its ALUs, until a zip joins them."""

from __future__ import annotations

from rngd_jit import chip
from rngd_jit.dtypes import f32, i32
from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.isa.vector import (
    ALL_TAGS,
    BinaryArgMode,
    ClipOp,
    FpBinaryOp,
    FpDivBinaryOp,
    FpTernaryOp,
    FpUnaryOp,
    FxpBinaryOp,
    LogicOp,
    TernaryArgMode,
    Unzip,
)
from rngd_jit.language.checks import expect, settle
from rngd_jit.language.scalars import Whole
from rngd_jit.language.stream import Stream
from rngd_jit.language.vector import steps
from rngd_jit.language.vector.chain import (
    VectorClipTensor,
    VectorFpTensor,
    VectorFxpTensor,
    VectorLogicTensor,
)
from rngd_jit.language.vector.operands import (
    GroupOperand,
    GroupTernaryOperand,
    apply_pair,
    apply_unary,
    zip_pair,
)
from rngd_jit.language.vector.steps import CanApplyReinterpret
from rngd_jit.mapping import Axis, Mapping, MappingLike
from rngd_jit.mapping.terms import blank, size_of

GROUPS = 2


def unzip(stream: Stream, axis: Axis, time: MappingLike | None) -> Stream:
    step = "vector_intra_slice_unzip"
    if expect(axis, Axis, f"the axis of {step}").size != GROUPS:
        raise ConstraintError(
            f"{step} makes {GROUPS} groups, but {axis.name} has size {axis.size}; reshape the tensor so that "
            f"an axis of size {GROUPS} picks the group"
        )
    terms = stream.time.terms
    at = next((at for at, term in enumerate(terms) if term.atom == axis.axes[0]), None)
    if at is None:
        raise MappingError(
            f"{step} sorts whole flits into groups, so {axis.name} must be a term of time, which is "
            f"{stream.time!r}; fetch with {axis.name} innermost in time"
        )
    outer, inner = (*terms[:at], blank(terms[at].size // GROUPS)), terms[at + 1 :]
    if (waiting := size_of(inner) * chip.FLIT_BYTES) > chip.UNZIP_GROUP_BYTES:
        raise ConstraintError(
            f"{step} holds at most {chip.UNZIP_GROUP_BYTES:,} B of one group until the other comes, but "
            f"{waiting:,} B lie inside {axis.name} in time {stream.time!r}; order time as "
            f"{Mapping(outer + inner + axis.terms)!r}"
        )
    rule = f"it is time {stream.time!r} without {axis.name}"
    time = settle(time, Mapping(outer + inner), f"the time of {step}", rule)
    return stream.then(Unzip(axis, time), time=time)


class VectorClipPair(CanApplyReinterpret):
    """Two groups with only the clip stage ahead. Each earlier class adds a stage to those that follow."""

    def vector_clip(self, op: ClipOp, group0: GroupOperand, group1: GroupOperand) -> VectorClipPair:
        """A minimum, maximum or sum in each group, with its own operand. `None` skips a group."""
        return self.vector_clip_with_mode(op, BinaryArgMode.Mode01, group0, group1)

    def vector_clip_with_mode(
        self, op: ClipOp, mode: BinaryArgMode, group0: GroupOperand, group1: GroupOperand
    ) -> VectorClipPair:
        """`vector_clip` with the arguments that `mode` picks in each group."""
        return VectorClipPair(apply_pair(self._stream, "vector_clip", op, mode, group0, group1))

    def vector_clip_zip(self, op: ClipOp) -> VectorClipTensor:
        """Ends pair mode with `op(group0, group1)`."""
        return self.vector_clip_zip_with_mode(op, BinaryArgMode.Mode01)

    def vector_clip_zip_with_mode(self, op: ClipOp, mode: BinaryArgMode) -> VectorClipTensor:
        """`vector_clip_zip` with the groups that `mode` picks: `Mode10` is `op(group1, group0)`."""
        return VectorClipTensor(zip_pair(self._stream, "vector_clip", op, mode))


class VectorWidenPair(VectorClipPair):
    """Two groups that are 8-way again."""

    def vector_fp_to_fxp(self, int_width: Whole) -> VectorClipPair:
        """Both groups to i32 with `31 - int_width` fraction bits."""
        return VectorClipPair(steps.convert(self._stream, i32, int_width))


class VectorFpDivPair(CanApplyReinterpret):
    """Two 4-way groups that have left the divider."""

    def vector_widen_concat(
        self, time: MappingLike | None = None, packet: MappingLike | None = None
    ) -> VectorWidenPair:
        """Both groups back to 8-way."""
        return VectorWidenPair(steps.widen_concat(self._stream, time, packet))


class VectorFpPair(VectorFpDivPair):
    """Two 4-way groups, just narrowed or in the float stage."""

    def vector_fp_unary(self, op: FpUnaryOp, group0: bool, group1: bool) -> VectorFpPair:
        """A function of each element, in the groups whose flag is true."""
        flags = [expect(flag, bool, "each group's flag in vector_fp_unary") for flag in (group0, group1)]
        return VectorFpPair(apply_unary(self._stream, op, *(ALL_TAGS if flag else None for flag in flags)))

    def vector_fp_ternary(
        self, op: FpTernaryOp, group0: GroupTernaryOperand, group1: GroupTernaryOperand
    ) -> VectorFpPair:
        """`stream * a + b` in each group, with its own `(a, b)`. `None` skips a group."""
        return self.vector_fp_ternary_with_mode(op, TernaryArgMode.Mode012, group0, group1)

    def vector_fp_ternary_with_mode(
        self, op: FpTernaryOp, mode: TernaryArgMode, group0: GroupTernaryOperand, group1: GroupTernaryOperand
    ) -> VectorFpPair:
        """`vector_fp_ternary` with the arguments that `mode` picks in each group."""
        return VectorFpPair(apply_pair(self._stream, "vector_fp_ternary", op, mode, group0, group1))

    def vector_fp_binary(self, op: FpBinaryOp, group0: GroupOperand, group1: GroupOperand) -> VectorFpPair:
        """f32 arithmetic in each group, with its own operand. `None` skips a group."""
        return self.vector_fp_binary_with_mode(op, BinaryArgMode.Mode01, group0, group1)

    def vector_fp_binary_with_mode(
        self, op: FpBinaryOp, mode: BinaryArgMode, group0: GroupOperand, group1: GroupOperand
    ) -> VectorFpPair:
        """`vector_fp_binary` with the arguments that `mode` picks in each group."""
        return VectorFpPair(apply_pair(self._stream, "vector_fp_binary", op, mode, group0, group1))

    def vector_fp_zip(self, op: FpBinaryOp) -> VectorFpTensor:
        """Ends pair mode with `op(group0, group1)`."""
        return self.vector_fp_zip_with_mode(op, BinaryArgMode.Mode01)

    def vector_fp_zip_with_mode(self, op: FpBinaryOp, mode: BinaryArgMode) -> VectorFpTensor:
        """`vector_fp_zip` with the groups that `mode` picks: `Mode10` is `op(group1, group0)`."""
        return VectorFpTensor(zip_pair(self._stream, "vector_fp_binary", op, mode))

    def vector_fp_div(self, group0: GroupOperand, group1: GroupOperand) -> VectorFpDivPair:
        """A division in each group, with its own operand. `None` skips a group."""
        return self.vector_fp_div_with_mode(BinaryArgMode.Mode01, group0, group1)

    def vector_fp_div_with_mode(
        self, mode: BinaryArgMode, group0: GroupOperand, group1: GroupOperand
    ) -> VectorFpDivPair:
        """`vector_fp_div` with the arguments that `mode` picks in each group."""
        return VectorFpDivPair(
            apply_pair(self._stream, "vector_fp_div", FpDivBinaryOp.DivF, mode, group0, group1)
        )


class VectorFxpToFpPair(VectorWidenPair):
    """Two groups just converted to f32."""

    def vector_narrow_split(
        self, time: MappingLike | None = None, packet: MappingLike | None = None
    ) -> VectorFpPair:
        """Both groups to 4-way, for the float stages."""
        return VectorFpPair(steps.narrow_split(self._stream, time, packet))


class VectorFxpPair(VectorFxpToFpPair):
    """Two groups in the i32 arithmetic stage."""

    def vector_fxp_to_fp(self, int_width: Whole) -> VectorFxpToFpPair:
        """Both groups from i32 with `31 - int_width` fraction bits to f32."""
        return VectorFxpToFpPair(steps.convert(self._stream, f32, int_width))

    def vector_fxp(self, op: FxpBinaryOp, group0: GroupOperand, group1: GroupOperand) -> VectorFxpPair:
        """i32 arithmetic in each group, with its own operand. `None` skips a group."""
        return self.vector_fxp_with_mode(op, BinaryArgMode.Mode01, group0, group1)

    def vector_fxp_with_mode(
        self, op: FxpBinaryOp, mode: BinaryArgMode, group0: GroupOperand, group1: GroupOperand
    ) -> VectorFxpPair:
        """`vector_fxp` with the arguments that `mode` picks in each group."""
        return VectorFxpPair(apply_pair(self._stream, "vector_fxp", op, mode, group0, group1))

    def vector_fxp_zip(self, op: FxpBinaryOp) -> VectorFxpTensor:
        """Ends pair mode with `op(group0, group1)`."""
        return self.vector_fxp_zip_with_mode(op, BinaryArgMode.Mode01)

    def vector_fxp_zip_with_mode(self, op: FxpBinaryOp, mode: BinaryArgMode) -> VectorFxpTensor:
        """`vector_fxp_zip` with the groups that `mode` picks: `Mode10` is `op(group1, group0)`."""
        return VectorFxpTensor(zip_pair(self._stream, "vector_fxp", op, mode))


class VectorTensorPair(VectorFxpPair):
    """Two groups, just unzipped or in the logic stage."""

    def vector_logic(self, op: LogicOp, group0: GroupOperand, group1: GroupOperand) -> VectorTensorPair:
        """An operation on bits in each group, with its own operand. `None` skips a group."""
        return self.vector_logic_with_mode(op, BinaryArgMode.Mode01, group0, group1)

    def vector_logic_with_mode(
        self, op: LogicOp, mode: BinaryArgMode, group0: GroupOperand, group1: GroupOperand
    ) -> VectorTensorPair:
        """`vector_logic` with the arguments that `mode` picks in each group."""
        return VectorTensorPair(apply_pair(self._stream, "vector_logic", op, mode, group0, group1))

    def vector_logic_zip(self, op: LogicOp) -> VectorLogicTensor:
        """Ends pair mode with `op(group0, group1)`."""
        return self.vector_logic_zip_with_mode(op, BinaryArgMode.Mode01)

    def vector_logic_zip_with_mode(self, op: LogicOp, mode: BinaryArgMode) -> VectorLogicTensor:
        """`vector_logic_zip` with the groups that `mode` picks: `Mode10` is `op(group1, group0)`."""
        return VectorLogicTensor(zip_pair(self._stream, "vector_logic", op, mode))
