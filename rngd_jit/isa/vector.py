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
        alu: str = self.value[1]
        return alu

    def __repr__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    __str__ = __repr__
    __hash__ = object.__hash__  # Enum's own runs in Python


class LogicBinaryOpI32(Operation):
    BitAnd = "and", "LogicAnd"
    BitOr = "or", "LogicOr"
    BitXor = "xor", "LogicXor"
    LeftShift = "shift_left", "LogicLshift"
    LogicRightShift = "shift_right_logical", "LogicRshift"
    ArithRightShift = "shift_right", "LogicRshift"


class LogicBinaryOpF32(Operation):
    BitAnd = "and", "LogicAnd"
    BitOr = "or", "LogicOr"
    BitXor = "xor", "LogicXor"


class FxpBinaryOp(Operation):
    AddFxp = "add", "FxpAdd"
    AddFxpSat = "add_saturating", "FxpAdd"
    SubFxp = "subtract", "FxpAdd"
    SubFxpSat = "subtract_saturating", "FxpAdd"
    LeftShift = "shift_left", "FxpLshift"
    LeftShiftSat = "shift_left_saturating", "FxpLshift"
    MulFxp = "multiply_fixed", "FxpMul"
    MulInt = "multiply", "FxpMul"
    LogicRightShift = "shift_right_logical", "FxpRshift"
    ArithRightShift = "shift_right", "FxpRshift"
    ArithRightShiftRound = "shift_right_rounding", "FxpRshift"


class FpUnaryOp(Operation):
    Exp = "exp", "FpExp"
    NegExp = "exp_negated", "FpExp"
    Sqrt = "sqrt", "FpFpu"
    Tanh = "tanh", "FpFpu"
    Sigmoid = "sigmoid", "FpFpu"
    Erf = "erf", "FpFpu"
    Log = "log", "FpFpu"
    Sin = "sin", "FpFpu"
    Cos = "cos", "FpFpu"


class FpMulAlu(enum.Enum):
    Mul0 = "FpMul0"
    Mul1 = "FpMul1"
    Fma = "FpFma"


class FpBinaryOp(Operation):
    AddF = "float_add", "FpFma"
    SubF = "float_subtract", "FpFma"
    DivF = "float_divide", "FpFpu"
    MulFMul0 = "float_multiply", "FpMul0"
    MulFMul1 = "float_multiply", "FpMul1"
    MulFFma = "float_multiply", "FpFma"

    @classmethod
    def MulF(cls, alu: FpMulAlu) -> FpBinaryOp:
        """A multiply on one of the three ALUs that can do it."""
        if not isinstance(alu, FpMulAlu):
            raise ConstraintError(f"MulF takes FpMulAlu.Mul0, FpMulAlu.Mul1 or FpMulAlu.Fma, not {alu!r}")
        return cls(("float_multiply", alu.value))


class FpTernaryOp(Operation):
    FmaF = "float_fma", "FpFma"


class FpDivBinaryOp(Operation):
    DivF = "float_divide", "ReduceFpDiv"


class ClipBinaryOpI32(Operation):
    Min = "minimum", "ClipMin"
    Max = "maximum", "ClipMax"
    AbsMin = "abs_minimum", "ClipMin"
    AbsMax = "abs_maximum", "ClipMax"
    AddFxp = "add", "ClipAdd"
    AddFxpSat = "add_saturating", "ClipAdd"


class ClipBinaryOpF32(Operation):
    Min = "float_minimum", "ClipMin"
    Max = "float_maximum", "ClipMax"
    AbsMin = "float_abs_minimum", "ClipMin"
    AbsMax = "float_abs_maximum", "ClipMax"
    Add = "float_add", "ClipAdd"


class IntraSliceReduceOpI32(Operation):
    AddSat = "add_saturating", "ReduceAccTree"
    Max = "maximum", "ReduceAccTree"
    Min = "minimum", "ReduceAccTree"


class IntraSliceReduceOpF32(Operation):
    Add = "float_add", "ReduceAccTree"
    Max = "float_maximum", "ReduceAccTree"
    Min = "float_minimum", "ReduceAccTree"


class InterSliceReduceOpI32(Operation):
    Add = "add", "InterSlice"
    AddSat = "add_saturating", "InterSlice"
    Max = "maximum", "InterSlice"
    Min = "minimum", "InterSlice"


class InterSliceReduceOpF32(Operation):
    Add = "float_add", "InterSlice"
    Max = "float_maximum", "InterSlice"
    Min = "float_minimum", "InterSlice"
    Mul = "float_multiply", "InterSlice"


LogicOp = LogicBinaryOpI32 | LogicBinaryOpF32
ClipOp = ClipBinaryOpI32 | ClipBinaryOpF32
IntraSliceReduceOp = IntraSliceReduceOpI32 | IntraSliceReduceOpF32
InterSliceReduceOp = InterSliceReduceOpI32 | InterSliceReduceOpF32


class BinaryArgMode(enum.Enum):
    """What each argument is: 0 the stream, 1 the operand. In a zip, 0 and 1 are the two groups."""

    Mode00 = 0, 0
    Mode01 = 0, 1
    Mode10 = 1, 0
    Mode11 = 1, 1


class TernaryArgMode(enum.Enum):
    """What each argument is: 0 the stream, 1 the first operand, 2 the second."""

    Mode012 = 0, 1, 2
    Mode002 = 0, 0, 2
    Mode102 = 1, 0, 2
    Mode112 = 1, 1, 2
    Mode020 = 0, 2, 0
    Mode021 = 0, 2, 1
    Mode120 = 1, 2, 0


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
