"""Matrix products of any size that fits HBM: GEMM, GEMV and a quantised linear layer."""

from __future__ import annotations

from numbers import Integral
from typing import Annotated, Any

import attrs

from rngd_jit import (
    ArgumentError,
    ClipBinaryOpI32,
    Context,
    DType,
    FpBinaryOp,
    FpMulAlu,
    FxpBinaryOp,
    HbmTensor,
    Kernel,
    TagMode,
    VrfTensor,
    device,
    f32,
    i8,
    i32,
)

from ._common import check_choice, check_sizes, factory
from .planning.dense import dense_problem, dims, multiply, plans
from .planning.passes import WHOLE_NUMBERS
from .planning.problem import Operand, Stage, row_major

LONGEST_QUANTISED_K = (1 << 17) - 1
"""One more product of -128 and -128 would overflow an i32."""


@factory
def gemm(m: int, n: int, k: int, dtype: DType = i8, *, transposed_b: bool = False) -> Kernel:
    """A kernel for `a @ b`, where `a` is `(m, k)` and `b` is `(k, n)`.

    Args:
        dtype: i8, which sums in i32 and wraps, or f8e4m3, f8e5m2 or bf16, which sum in f32.
        transposed_b: Whether `b` is given as `(n, k)`, for `a @ b.T`. That saves transposing it on the chip.
    """
    check_sizes(m=m, n=n, k=k)
    check_choice("transposed_b", transposed_b, (False, True))
    M, N, K = dims(M=m, N=n, K=k)
    second = (N, K) if transposed_b else (K, N)
    (plan,) = plans(problem := dense_problem((M, K), second, (M, N), dtype))
    A, B = row_major((M, K)), row_major(second)

    @device(macs=problem.macs)
    def gemm(ctx: Context, a: Annotated[HbmTensor, dtype, A], b: Annotated[HbmTensor, dtype, B]) -> HbmTensor:
        return multiply(ctx, plan, a, b).reshape(row_major((M, N)))

    return gemm


@factory
def gemv(n: int, k: int, dtype: DType = i8) -> Kernel:
    """A kernel for `w @ x`, where `w` is `(n, k)` and `x` is `(k,)`. The types are those of `gemm`."""
    check_sizes(n=n, k=k)
    M, K = dims(M=n, K=k)
    (plan,) = plans(problem := dense_problem((M, K), (K,), (M,), dtype))
    W, X = row_major((M, K)), K.axis

    @device(macs=problem.macs)
    def gemv(ctx: Context, w: Annotated[HbmTensor, dtype, W], x: Annotated[HbmTensor, dtype, X]) -> HbmTensor:
        return multiply(ctx, plan, w, x).reshape(M.axis)

    return gemv


def _requantised(sums: Any, biases: VrfTensor, scales: VrfTensor, zero_point: int, least: int) -> Any:
    return (
        sums.vector_intra_slice_tag(TagMode.Zero)
        .vector_fxp(FxpBinaryOp.AddFxpSat, biases)
        .vector_fxp_to_fp(WHOLE_NUMBERS)
        .vector_narrow_split()
        .vector_fp_binary(FpBinaryOp.MulF(FpMulAlu.Mul0), scales)
        .vector_widen_concat()
        .vector_fp_to_fxp(WHOLE_NUMBERS)
        .vector_clip(ClipBinaryOpI32.AddFxpSat, zero_point)
        .vector_clip(ClipBinaryOpI32.Max, least)
        .vector_clip(ClipBinaryOpI32.Min, i8.range[-1])
    )


@factory
def quantised_linear(m: int, n: int, k: int, *, zero_point: int = 0, relu: bool = False) -> Kernel:
    """A kernel for `clip(round((x @ w.T + bias) * scale) + zero_point, -128, 127)`, in i8.

    `x` is i8 `(m, k)`, `w` is i8 `(n, k)`, `bias` is i32 `(n,)` and `scale` is f32 `(n,)`. The biased sum
    saturates, is scaled in f32, and is rounded with ties away from zero. For an input with a zero point `z`,
    subtract `z * w.sum(1)` from the bias.

    Args:
        zero_point: The result that stands for 0.
        relu: Whether results are clipped below at `zero_point`.
    """
    check_sizes(m=m, n=n, k=k)
    check_choice("relu", relu, (False, True))
    if isinstance(zero_point, bool) or not isinstance(zero_point, Integral) or zero_point not in i8.range:
        raise ArgumentError(f"zero_point must be a whole number from -128 to 127, not {zero_point!r}")
    if k > LONGEST_QUANTISED_K:
        raise ArgumentError(
            f"k must be at most {LONGEST_QUANTISED_K:,}, or a sum could overflow i32, not {k:,}"
        )
    M, N, K = dims(M=m, N=n, K=k)
    columns = tuple(Operand((N,) if n > 1 else (), dtype) for dtype in (i32, f32))
    finish = Stage(_requantised, columns, (int(zero_point), int(zero_point) if relu else i8.range[0]))
    (plan,) = plans(problem := attrs.evolve(dense_problem((M, K), (N, K), (M, N), i8), out=i8, finish=finish))
    X, W, Columns = row_major((M, K)), row_major((N, K)), N.axis

    @device(macs=problem.macs)
    def quantised_linear(
        ctx: Context,
        x: Annotated[HbmTensor, i8, X],
        w: Annotated[HbmTensor, i8, W],
        bias: Annotated[HbmTensor, i32, Columns],
        scale: Annotated[HbmTensor, f32, Columns],
    ) -> HbmTensor:
        return multiply(ctx, plan, x, w, bias, scale).reshape(row_major((M, N)))

    return quantised_linear
