"""The vector engine's operations and stages. Enum members keep the vendor's spelling."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator

import attrs

from rngd_jit.dtypes import DType
from rngd_jit.errors import ConstraintError
from rngd_jit.isa.memory import Buffer, View
from rngd_jit.mapping import Axis, Mapping


class Operation(enum.Enum):
    """Each member's value is `(name, ALU)`. A pass may use each ALU once."""

    @property
    def alu(self) -> str:
        """The ALU that it takes."""
        alu: str = self.value[1]
        return alu

    def __repr__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    __str__ = __repr__
    __hash__ = object.__hash__  # Enum's own runs in Python


class LogicBinaryOpI32(Operation):
    """For `vector_logic` on i32. `a` is the stream and `b` the operand; shifts take `b` modulo 32."""

    BitAnd = "and", "LogicAnd"
    """The bits that both have."""
    BitOr = "or", "LogicOr"
    """The bits that either has."""
    BitXor = "xor", "LogicXor"
    """The bits that only one has."""
    LeftShift = "shift_left", "LogicLshift"
    """`a << b`. Bits that leave the top are lost."""
    LogicRightShift = "shift_right_logical", "LogicRshift"
    """`a >> b`, with zeros coming in at the top."""
    ArithRightShift = "shift_right", "LogicRshift"
    """`a >> b`, with copies of the sign coming in: `a / 2**b`, rounded down."""


class LogicBinaryOpF32(Operation):
    """For `vector_logic` on the bit patterns of f32. `a` is the stream and `b` the operand."""

    BitAnd = "and", "LogicAnd"
    """The bits that both have. With `-0.0` it leaves only the sign."""
    BitOr = "or", "LogicOr"
    """The bits that either has. With `-0.0` it gives `-abs(a)`."""
    BitXor = "xor", "LogicXor"
    """The bits that only one has. With `-0.0` it gives `-a`."""


class FxpBinaryOp(Operation):
    """For `vector_fxp`, on i32. `a` is the stream and `b` the operand; shifts take `b` modulo 32.

    To wrap is to keep the low 32 bits, and to saturate is to stop at `-2**31` or `2**31 - 1`. The product of
    two integers is `MulInt`, not `MulFxp`.
    """

    AddFxp = "add", "FxpAdd"
    """`a + b`, wrapping."""
    AddFxpSat = "add_saturating", "FxpAdd"
    """`a + b`, saturating."""
    SubFxp = "subtract", "FxpAdd"
    """`a - b`, wrapping."""
    SubFxpSat = "subtract_saturating", "FxpAdd"
    """`a - b`, saturating."""
    LeftShift = "shift_left", "FxpLshift"
    """`a << b`, wrapping."""
    LeftShiftSat = "shift_left_saturating", "FxpLshift"
    """`a * 2**b`, saturating."""
    MulFxp = "multiply_fixed", "FxpMul"
    """`a * b / 2**31`, to nearest with ties upward, saturating. It reads both as fractions from -1 to 1, so
    small integers give 0: 3 times 5 is `15 / 2**31`. Use it to scale, as by a half with `b = 2**30`, and
    `MulInt` to multiply integers."""
    MulInt = "multiply", "FxpMul"
    """`a * b`, wrapping."""
    LogicRightShift = "shift_right_logical", "FxpRshift"
    """`a >> b`, with zeros coming in at the top."""
    ArithRightShift = "shift_right", "FxpRshift"
    """`a / 2**b`, rounded down."""
    ArithRightShiftRound = "shift_right_rounding", "FxpRshift"
    """`a / 2**b`, to nearest with ties away from zero."""


class FpUnaryOp(Operation):
    """For `vector_fp_unary`, on f32. Each flushes subnormals to zero, in its argument `a` and its result."""

    Exp = "exp", "FpExp"
    """`exp(a)`."""
    NegExp = "exp_negated", "FpExp"
    """`exp(-a)`, not `-exp(a)`."""
    Sqrt = "sqrt", "FpFpu"
    """The square root; NaN below 0."""
    Tanh = "tanh", "FpFpu"
    """`tanh(a)`."""
    Sigmoid = "sigmoid", "FpFpu"
    """`1 / (1 + exp(-a))`."""
    Erf = "erf", "FpFpu"
    """The error function."""
    Log = "log", "FpFpu"
    """The natural logarithm; minus infinity at 0, and NaN below."""
    Sin = "sin", "FpFpu"
    """`sin(a)` in radians; NaN unless `a` is within 2 pi of 0."""
    Cos = "cos", "FpFpu"
    """`cos(a)` in radians; NaN unless `a` is within 2 pi of 0."""


class FpMulAlu(enum.Enum):
    """Which ALU a `FpBinaryOp.MulF` takes. All give the same product, and a pass may use each once."""

    Mul0 = "FpMul0"
    """The first multiplier."""
    Mul1 = "FpMul1"
    """The second multiplier."""
    Fma = "FpFma"
    """The fused multiply-add, which `AddF`, `SubF` and `FmaF` also need."""


class FpBinaryOp(Operation):
    """For `vector_fp_binary`: IEEE f32, to nearest even. `a` is the stream and `b` the operand."""

    AddF = "float_add", "FpFma"
    """`a + b`."""
    SubF = "float_subtract", "FpFma"
    """`a - b`."""
    DivF = "float_divide", "FpFpu"
    """`a / b`. `vector_fp_div` has another divider, which leaves this ALU free."""
    MulFMul0 = "float_multiply", "FpMul0"
    """`a * b`; the same as `MulF(FpMulAlu.Mul0)`."""
    MulFMul1 = "float_multiply", "FpMul1"
    """`a * b`; the same as `MulF(FpMulAlu.Mul1)`."""
    MulFFma = "float_multiply", "FpFma"
    """`a * b`; the same as `MulF(FpMulAlu.Fma)`."""

    @classmethod
    def MulF(cls, alu: FpMulAlu) -> FpBinaryOp:
        """A multiply on one of the three ALUs that can do it."""
        if not isinstance(alu, FpMulAlu):
            raise ConstraintError(f"MulF takes FpMulAlu.Mul0, FpMulAlu.Mul1 or FpMulAlu.Fma, not {alu!r}")
        return cls(("float_multiply", alu.value))


class FpTernaryOp(Operation):
    """For `vector_fp_ternary`, on f32, with the operands `(a, b)`."""

    FmaF = "float_fma", "FpFma"
    """`stream * a + b`, rounded once."""


class FpDivBinaryOp(Operation):
    """What `vector_fp_div` does. The step takes no operation, since there is only this one."""

    DivF = "float_divide", "ReduceFpDiv"
    """`stream / operand`."""


class ClipBinaryOpI32(Operation):
    """For `vector_clip` on i32. `a` is the stream and `b` the operand."""

    Min = "minimum", "ClipMin"
    """The lesser."""
    Max = "maximum", "ClipMax"
    """The greater. With 0 it is a ReLU."""
    AbsMin = "abs_minimum", "ClipMin"
    """The one of lesser magnitude, with its sign; `b` in a tie."""
    AbsMax = "abs_maximum", "ClipMax"
    """The one of greater magnitude, with its sign; `b` in a tie."""
    AddFxp = "add", "ClipAdd"
    """`a + b`, keeping the low 32 bits."""
    AddFxpSat = "add_saturating", "ClipAdd"
    """`a + b`, stopping at `-2**31` or `2**31 - 1`."""


class ClipBinaryOpF32(Operation):
    """For `vector_clip` on f32. `a` is the stream and `b` the operand."""

    Min = "float_minimum", "ClipMin"
    """The lesser. If only one is NaN, the other."""
    Max = "float_maximum", "ClipMax"
    """The greater; NaN if either is. With 0.0 it is a ReLU."""
    AbsMin = "float_abs_minimum", "ClipMin"
    """The one of lesser magnitude, with its sign; `b` in a tie, or if either is NaN."""
    AbsMax = "float_abs_maximum", "ClipMax"
    """The one of greater magnitude, with its sign; `b` in a tie, and NaN if either is."""
    Add = "float_add", "ClipAdd"
    """`a + b`, on all 8 elements of a flit at once."""


class IntraSliceReduceOpI32(Operation):
    """For `vector_intra_slice_reduce` on i32: pairwise in a packet, then in time order, without padding."""

    AddSat = "add_saturating", "ReduceAccTree"
    """The sum. Each addition saturates, so the order matters if one overflows."""
    Max = "maximum", "ReduceAccTree"
    """The greatest."""
    Min = "minimum", "ReduceAccTree"
    """The least."""


class IntraSliceReduceOpF32(Operation):
    """For `vector_intra_slice_reduce` on f32: pairwise in a packet, then in time order, without padding."""

    Add = "float_add", "ReduceAccTree"
    """The sum, rounded at each addition."""
    Max = "float_maximum", "ReduceAccTree"
    """The greatest; NaN if any is."""
    Min = "float_minimum", "ReduceAccTree"
    """The least of those that are not NaN."""


class InterSliceReduceOpI32(Operation):
    """For `vector_inter_slice_reduce` on i32: in slice order, without padding."""

    Add = "add", "InterSlice"
    """The sum's low 32 bits."""
    AddSat = "add_saturating", "InterSlice"
    """The sum. Each addition saturates, so the order matters if one overflows."""
    Max = "maximum", "InterSlice"
    """The greatest."""
    Min = "minimum", "InterSlice"
    """The least."""


class InterSliceReduceOpF32(Operation):
    """For `vector_inter_slice_reduce` on f32: in slice order, without padding."""

    Add = "float_add", "InterSlice"
    """The sum, rounded at each addition."""
    Max = "float_maximum", "InterSlice"
    """The greatest; NaN if any is."""
    Min = "float_minimum", "InterSlice"
    """The least of those that are not NaN."""
    Mul = "float_multiply", "InterSlice"
    """The product, rounded at each multiplication."""


LogicOp = LogicBinaryOpI32 | LogicBinaryOpF32
"""An operation of the logic stage, for the stream's type."""
ClipOp = ClipBinaryOpI32 | ClipBinaryOpF32
"""An operation of the clip stage, for the stream's type."""
IntraSliceReduceOp = IntraSliceReduceOpI32 | IntraSliceReduceOpF32
"""A reduction within a slice, for the stream's type."""
InterSliceReduceOp = InterSliceReduceOpI32 | InterSliceReduceOpF32
"""A reduction over slices, for the stream's type."""


class BinaryArgMode(enum.Enum):
    """What each argument is: 0 the stream, 1 the operand. In a zip, 0 and 1 are the two groups."""

    Mode00 = 0, 0
    """`op(stream, stream)`. With a multiply, the square."""
    Mode01 = 0, 1
    """`op(stream, operand)`, as in a step without `_with_mode`."""
    Mode10 = 1, 0
    """`op(operand, stream)`."""
    Mode11 = 1, 1
    """`op(operand, operand)`."""


class TernaryArgMode(enum.Enum):
    """What each argument is: 0 the stream, 1 the first operand `a`, 2 the second operand `b`."""

    Mode012 = 0, 1, 2
    """`stream * a + b`, as in a step without `_with_mode`."""
    Mode002 = 0, 0, 2
    """`stream * stream + b`."""
    Mode102 = 1, 0, 2
    """`a * stream + b`."""
    Mode112 = 1, 1, 2
    """`a * a + b`."""
    Mode020 = 0, 2, 0
    """`stream * b + stream`."""
    Mode021 = 0, 2, 1
    """`stream * b + a`."""
    Mode120 = 1, 2, 0
    """`a * b + stream`."""


class Comparison(enum.Enum):
    Equal = "equal"
    Less = "less"
    Greater = "greater"
    LessUnsigned = "less_unsigned"
    GreaterUnsigned = "greater_unsigned"
    True_ = "true"
    False_ = "false"


ALL_TAGS = 0xFFFF
"""A guard is a set of 4-bit tags, with bit `t` set if tag `t` passes."""

Number = int | float
"""An `int` in an i32 stream and a `float` in an f32 one."""


@attrs.frozen(repr=False)
class StashRead:
    """As an operand: what the pass stashed earlier."""

    def __repr__(self) -> str:
        return "Stash"


def _forms(operands: tuple[object, ...]) -> tuple[object, ...]:
    """By its text a NaN equals itself, and the two zeros differ."""
    return tuple(each.form if isinstance(each, View) else repr(each) for each in operands)


@attrs.frozen(cache_hash=True)
class Slot:
    """One operand of an operation. An element takes the first slot whose guard passes its tag."""

    guard: int
    operands: tuple[Number | View | StashRead, ...] = attrs.field(eq=_forms)
    """None for a unary operation, one for a binary and two for a ternary. A `View` is in the VRF."""


@attrs.frozen(cache_hash=True)
class Tag:
    """Starts the chain. Comparison `i` of the element with its number sets bit `i`; with none, tags are 0."""

    comparisons: tuple[tuple[Comparison, Number], ...] = attrs.field(eq=_forms)


@attrs.frozen(cache_hash=True)
class Unzip:
    """Starts the chain in pair mode: the stream's `axis`, of size 2, picks the group."""

    axis: Axis
    time: Mapping


@attrs.frozen(cache_hash=True)
class Apply:
    """An elementwise operation. Elements that no slot takes pass through unchanged."""

    operation: Operation
    mode: tuple[int, ...]
    """An argument mode's value; `(0,)` for a unary operation."""
    groups: tuple[tuple[Slot, ...], ...]
    """The slots of the stream, or in pair mode of each group."""


@attrs.frozen(cache_hash=True)
class Zip:
    """Ends pair mode by combining the two groups."""

    operation: Operation
    mode: tuple[int, ...]


@attrs.frozen(cache_hash=True)
class Convert:
    """To f32 or i32. The fixed-point side has `int_width` integer bits; None keeps the bits unchanged."""

    dtype: DType
    int_width: int | None


@attrs.frozen(cache_hash=True)
class StashWrite:
    """Keeps the stream for one later operation, in the part of the VRF that `buffer` reserves."""

    buffer: Buffer = attrs.field(eq=False)


class Regrouping(enum.StrEnum):
    narrow_split = enum.auto()
    narrow_trim = enum.auto()
    widen_concat = enum.auto()
    widen_pad = enum.auto()


@attrs.frozen(cache_hash=True)
class Regroup:
    """Narrows the packet to 4 elements or widens it to 8. Values do not change."""

    way: Regrouping
    time: Mapping
    packet: Mapping


@attrs.frozen(cache_hash=True)
class IntraSliceReduce:
    """Reduces every digit of `axis` in the slice: a tree over the packet, then in time order."""

    operation: Operation
    axis: Axis
    time: Mapping
    packet: Mapping


@attrs.frozen(cache_hash=True)
class InterSliceReduce:
    """Reduces over each run of `ring` neighbouring slices, in slice order."""

    operation: Operation
    ring: int
    space: Mapping
    time: Mapping


VectorStage = Tag | Unzip | Apply | Zip | Convert | StashWrite | Regroup | IntraSliceReduce | InterSliceReduce


def operands_of(stages: Iterable[object]) -> Iterator[Number | View | StashRead]:
    """Every operand of the elementwise operations among the stages."""
    for stage in stages:
        if isinstance(stage, Apply):
            yield from (operand for group in stage.groups for slot in group for operand in slot.operands)
