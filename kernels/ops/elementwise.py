"""Blocks that work on each cell alone. An operand repeats along the axes that it lacks."""

from collections.abc import Callable
from functools import partial
from math import sqrt
from numbers import Real
from typing import Any

from rngd_jit import (
    ArgumentError,
    BinaryArgMode,
    ClipBinaryOpF32,
    ClipBinaryOpI32,
    Context,
    DmTensor,
    DType,
    FpBinaryOp,
    FpTernaryOp,
    FpUnaryOp,
    FxpBinaryOp,
    HbmTensor,
    Stash,
    VectorFpTensor,
    bf16,
    f8e4m3,
    f8e5m2,
    f32,
    i8,
    i16,
    i32,
    m,
)
from rngd_jit.language.vector.operands import number
from rngd_jit.origin import block

from .._common import check_choice
from .._vector import FLOATS, wide
from .choosing import Job
from .frames import Floats, Frame, floats
from .layouts import Tensor
from .running import Target, run
from .shapes import count, joint_shape

NUMBERS = (*FLOATS, f8e4m3, f8e5m2, i8, i16, i32)
"""The types that the vector engine can read and write."""
_WHOLE_NUMBERS = i32.bits - 1


def _silu(x: VectorFpTensor) -> VectorFpTensor:
    return x.vector_stash().vector_fp_unary(FpUnaryOp.Sigmoid).vector_fp_binary(FpBinaryOp.MulFMul0, Stash)


def _gelu(x: VectorFpTensor) -> VectorFpTensor:
    return (
        x.vector_stash()
        .vector_fp_binary(FpBinaryOp.MulFMul0, sqrt(0.5))
        .vector_fp_unary(FpUnaryOp.Erf)
        .vector_fp_ternary(FpTernaryOp.FmaF, (0.5, 0.5))
        .vector_fp_binary(FpBinaryOp.MulFMul1, Stash)
    )


def _function(op: FpUnaryOp) -> Floats:
    return lambda x: x.vector_fp_unary(op)


FUNCTIONS: dict[str, Floats] = {
    **{name: _function(FpUnaryOp[name.title()]) for name in ("exp", "log", "sqrt", "tanh", "sigmoid", "erf")},
    "gelu": _gelu,
    "silu": _silu,
}
FLOAT_OPS: dict[str, FpBinaryOp | ClipBinaryOpF32] = {
    "add": FpBinaryOp.AddF,
    "subtract": FpBinaryOp.SubF,
    "multiply": FpBinaryOp.MulFMul0,
    "divide": FpBinaryOp.DivF,
    "maximum": ClipBinaryOpF32.Max,
    "minimum": ClipBinaryOpF32.Min,
}
INTEGER_OPS: dict[str, FxpBinaryOp | ClipBinaryOpI32] = {
    "add": FxpBinaryOp.AddFxp,
    "subtract": FxpBinaryOp.SubFxp,
    "multiply": FxpBinaryOp.MulInt,
    "maximum": ClipBinaryOpI32.Max,
    "minimum": ClipBinaryOpI32.Min,
}


def float_result(dtype: DType | None, *operands: Tensor) -> DType:
    """`dtype`, or by default the first operand's. All are checked."""
    joint_shape(*operands)
    for x in operands:
        check_choice("an operand's type", x.dtype, FLOATS)
    check_choice("dtype", dtype or operands[0].dtype, FLOATS)
    return dtype or operands[0].dtype


def _moving(x: Tensor) -> Job:
    return Job(("move",), Frame.take, x.dtype, moves=True)


@block
def store(ctx: Context, x: Tensor, out: Target) -> HbmTensor:
    """`x` in HBM. `out` is the element of a new tensor, or a tensor or a tile to write, with the same axes.

    A tensor that is in HBM under that element already is given back as it is.
    """
    joint_shape(x)
    if isinstance(x, HbmTensor) and not isinstance(out, HbmTensor | DmTensor) and x.element == m[out]:
        return x.reshape(out)
    y = run(ctx, _moving(x), [x], out)
    assert isinstance(y, HbmTensor)
    return y


@block
def cast(ctx: Context, x: Tensor, dtype: DType, *, out: Target | None = None) -> Tensor:
    """`x` as `dtype`. A float becomes the nearest i32, and a narrower integer keeps the low bits of that."""
    joint_shape(x)
    if x.dtype == dtype:
        return x if out is None else run(ctx, _moving(x), [x], out)
    check_choice("the tensor's type", x.dtype, NUMBERS)
    check_choice("dtype", dtype, NUMBERS)

    def convert(stream: Any) -> Any:
        return (stream.vector_fxp_to_fp if dtype.is_float else stream.vector_fp_to_fxp)(_WHOLE_NUMBERS)

    chain = None if x.dtype.is_float == dtype.is_float else convert
    return run(ctx, Job(("cast",), lambda frame, x: frame.map(chain, dtype, x), dtype), [x], out)


@block
def unary(
    ctx: Context, x: Tensor, op: str, *, dtype: DType | None = None, out: Target | None = None
) -> Tensor:
    """`op(x)`: exp, log, sqrt, tanh, sigmoid, erf, gelu or silu."""
    check_choice("op", op, FUNCTIONS)
    result = float_result(dtype, x)
    chain = partial(floats, steps=FUNCTIONS[op])
    return run(ctx, Job((op,), lambda frame, x: frame.map(chain, result, x), result), [x], out)


@block
def swiglu(
    ctx: Context, gate: Tensor, up: Tensor, *, dtype: DType | None = None, out: Target | None = None
) -> Tensor:
    """`gate * sigmoid(gate) * up`."""
    result = float_result(dtype, gate, up)

    def gated(stream: Any, factor: Any) -> Any:
        return floats(stream, lambda x: _silu(x).vector_fp_binary(FpBinaryOp.MulFMul1, factor))

    def compute(frame: Frame, gate: Tensor, up: Tensor) -> DmTensor:
        return frame.map(gated, result, gate, up)

    if joint_shape(gate).keys() != joint_shape(gate, up).keys():
        return binary(ctx, unary(ctx, gate, "silu", dtype=f32), up, "multiply", dtype=result, out=out)
    return run(ctx, Job(("swiglu",), compute, result), [gate, up], out)


@block
def binary(
    ctx: Context,
    a: Tensor | float,
    b: Tensor | float,
    op: str,
    *,
    dtype: DType | None = None,
    out: Target | None = None,
) -> Tensor:
    """`op(a, b)`: add, subtract, multiply, divide, maximum or minimum. One of the two may be a number.

    Tensors of two float types give f32, and integers i32. Integers wrap, and have no divide.
    """
    tensors: list[Any] = [x for x in (a, b) if not isinstance(x, Real)] or [a]
    joint_shape(*tensors)
    types = {x.dtype for x in tensors}
    is_float = tensors[0].dtype.is_float
    for each in types:
        check_choice("an operand's type", each, NUMBERS)
        if each.is_float != is_float:
            raise ArgumentError(f"the operands are {tensors[0].dtype} and {each}; cast one of them first")
    result = dtype or (bf16 if types == {bf16} else f32 if is_float else i32)
    check_choice("dtype", result, [each for each in NUMBERS if each.is_float == is_float])
    check_choice(f"op for {tensors[0].dtype}", op, FLOAT_OPS if is_float else INTEGER_OPS)
    for each in (a, b):
        if isinstance(each, Real):  # a trial would take its error for a layout's
            number(wide(result), each, "a number")
    operation = FLOAT_OPS[op] if is_float else INTEGER_OPS[op]
    stage = {FpBinaryOp: "fp", FxpBinaryOp: "fxp"}.get(type(operation), "clip")

    def applied(is_swapped: bool) -> Callable[[Any, Any], Any]:
        mode = BinaryArgMode.Mode10 if is_swapped else BinaryArgMode.Mode01
        if stage == "fp":
            return lambda x, other: floats(x, lambda s: s.vector_fp_binary_with_mode(operation, mode, other))
        return lambda x, other: getattr(x, f"vector_{stage}_with_mode")(operation, mode, other)

    def zipped(pair: Any) -> Any:
        if stage == "fp":
            return pair.vector_narrow_split().vector_fp_zip(operation).vector_widen_concat()
        return getattr(pair, f"vector_{stage}_zip")(operation)

    def compute(frame: Frame, *parts: Tensor) -> DmTensor:
        if len(parts) == 1:
            is_swapped = isinstance(a, Real)
            return frame.map(lambda x: applied(is_swapped)(x, a if is_swapped else b), result, *parts)
        if is_pair:
            return frame.zip(zipped, result, *parts)
        return frame.map(applied(lead == 1), result, parts[lead], parts[1 - lead])

    shapes = [joint_shape(x) for x in tensors]
    is_pair = len(types) == 1 and shapes[0].keys() == shapes[-1].keys()
    lead = max(range(len(shapes)), key=lambda at: count(shapes[at]))
    return run(ctx, Job((op,), compute, result), tensors, out)
