"""Blocks that reduce over axes: sums and extremes, the norms and softmax."""

from math import inf, prod
from numbers import Real
from typing import Any

from rngd_jit import (
    ArgumentError,
    Axis,
    BinaryArgMode,
    CapacityError,
    ClipBinaryOpF32,
    Context,
    DmTensor,
    DType,
    FpBinaryOp,
    FpTernaryOp,
    FpUnaryOp,
    IntraSliceReduceOpF32,
    IntraSliceReduceOpI32,
    MappingError,
    VectorFpTensor,
    VrfTensor,
)
from rngd_jit.mapping.terms import Symbol
from rngd_jit.origin import block

from .._common import check_choice
from .._vector import wide
from .choosing import Job
from .elementwise import NUMBERS, float_result
from .frames import Finished, Floats, Frame, Reduction, floats
from .layouts import Tensor
from .running import Target, run
from .shapes import axes_of, joint_shape

Over = Axis | tuple[Axis, ...]

_SUM, _MAX = IntraSliceReduceOpF32.Add, IntraSliceReduceOpF32.Max
REDUCTIONS: dict[str, tuple[Reduction, Reduction]] = {
    "sum": (_SUM, IntraSliceReduceOpI32.AddSat),
    "max": (_MAX, IntraSliceReduceOpI32.Max),
    "min": (IntraSliceReduceOpF32.Min, IntraSliceReduceOpI32.Min),
}


@block
def reduce(ctx: Context, x: Tensor, op: str = "sum", *, over: Over, out: Target | None = None) -> Tensor:
    """The sum, max or min over those axes. Floats give f32, and integers i32, whose sums saturate."""
    check_choice("op", op, REDUCTIONS)
    axes = axes_of(over, joint_shape(x))
    check_choice("the tensor's type", x.dtype, NUMBERS)
    operation = REDUCTIONS[op][not x.dtype.is_float]
    job = Job((op,), lambda frame, x: frame.reduce(operation, x), wide(x.dtype), axes, drops=True)
    try:
        return run(ctx, job, [x], out)
    except CapacityError:
        if len(axes) < 2:
            raise
    *outer, inner = (Axis(*axis) for axis in axes)
    return reduce(ctx, reduce(ctx, x, op, over=inner), op, over=tuple(outer), out=out)


@block
def rms_norm(
    ctx: Context,
    x: Tensor,
    weight: Tensor | None = None,
    *,
    over: Over,
    eps: float = 1e-5,
    dtype: DType | None = None,
    out: Target | None = None,
) -> Tensor:
    """`x / sqrt(mean(x ** 2) + eps) * weight`."""
    return _norm(ctx, x, weight, None, over, eps, dtype, out, is_centred=False)


@block
def layer_norm(
    ctx: Context,
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    over: Over,
    eps: float = 1e-5,
    dtype: DType | None = None,
    out: Target | None = None,
) -> Tensor:
    """`(x - mean(x)) / sqrt(var(x) + eps) * weight + bias`.

    The variance is summed about the mean, so a large mean does not cancel it away.
    """
    return _norm(ctx, x, weight, bias, over, eps, dtype, out, is_centred=True)


@block
def softmax(
    ctx: Context, x: Tensor, *, over: Over, dtype: DType | None = None, out: Target | None = None
) -> Tensor:
    """A cell of `-inf` gives 0."""
    result = float_result(dtype, x)

    def exponential(stream: VectorFpTensor, peak: VrfTensor) -> VectorFpTensor:
        return stream.vector_fp_binary(FpBinaryOp.SubF, peak).vector_fp_unary(FpUnaryOp.Exp)

    def share(stream: Any, peak: VrfTensor, total: VrfTensor) -> Any:
        return floats(stream, lambda x: exponential(x, peak).vector_fp_div(total))  # type: ignore[arg-type, return-value]

    def compute(frame: Frame, x: Tensor) -> DmTensor:
        x = frame.take(x)
        peak = frame.reduce(_MAX, x)
        return frame.map(share, result, x, peak, frame.reduce(_SUM, x, exponential, peak))

    return run(ctx, Job(("softmax",), compute, result, axes_of(over, joint_shape(x))), [x], out)


def check_eps(eps: object) -> None:
    if isinstance(eps, bool) or not isinstance(eps, Real) or not 0 <= float(eps) < inf:
        raise ArgumentError(f"eps must be a finite number of at least 0, not {eps!r}")


def _norm(
    ctx: Context,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    over: Over,
    eps: float,
    dtype: DType | None,
    out: Target | None,
    is_centred: bool,
) -> Tensor:
    check_eps(eps)
    tensors = [each for each in (x, weight, bias) if each is not None]
    result, shape = float_result(dtype, *tensors), joint_shape(x)
    if extra := [axis.name for axis in joint_shape(*tensors) if axis not in shape]:
        raise MappingError(f"a norm's weight and bias have only axes of its tensor, which lacks {extra[0]}")
    axes: tuple[Symbol, ...] = axes_of(over, shape)
    count = prod(shape[axis].size for axis in axes)

    def centred(stream: VectorFpTensor, *mean: VrfTensor) -> VectorFpTensor:
        return stream.vector_fp_binary(FpBinaryOp.SubF, mean[0]) if is_centred else stream

    def squared(stream: VectorFpTensor, *mean: VrfTensor) -> VectorFpTensor:
        return centred(stream, *mean).vector_fp_binary_with_mode(
            FpBinaryOp.MulFMul0, BinaryArgMode.Mode00, 0.0
        )

    def root(total: VectorFpTensor) -> VectorFpTensor:
        return total.vector_fp_ternary(FpTernaryOp.FmaF, (1 / count, float(eps))).vector_fp_unary(
            FpUnaryOp.Sqrt
        )

    def scaled(stream: VectorFpTensor, *operands: VrfTensor) -> VectorFpTensor:
        stream = centred(stream, *operands).vector_fp_binary(FpBinaryOp.DivF, operands[is_centred])
        return (
            stream
            if weight is None
            else stream.vector_fp_binary(FpBinaryOp.MulFMul0, operands[1 + is_centred])
        )

    def shifted(stream: Any, *operands: VrfTensor) -> Any:
        stream = floats(stream, scaled, *operands)
        return stream if bias is None else stream.vector_clip(ClipBinaryOpF32.Add, operands[-1])

    def compute(frame: Frame, x: Tensor, *vectors: Tensor) -> DmTensor:
        x = frame.take(x)
        average: Floats = lambda total: total.vector_fp_binary(FpBinaryOp.DivF, float(count))  # noqa: E731
        mean = [Finished(frame.reduce(_SUM, x), average)] if is_centred else []
        deviation = Finished(frame.reduce(_SUM, x, squared, *mean), root)
        return frame.map(shifted, result, x, *mean, deviation, *vectors)

    return run(ctx, Job(("norm", is_centred, bias is None), compute, result, axes), tensors, out)
