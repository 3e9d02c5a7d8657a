"""A linear layer whose weights are narrow, with a scale for each block of them."""

from __future__ import annotations

from typing import Annotated, Any

from rngd_jit import (
    ArgumentError,
    Axis,
    Context,
    DType,
    FpBinaryOp,
    FpMulAlu,
    HbmTensor,
    IntraSliceReduceOpF32,
    Kernel,
    TagMode,
    VrfTensor,
    bf16,
    device,
    f4e2m1,
    f8e4m3,
    f32,
    i4,
    i8,
)

from ._common import check_choice, check_sizes, factory
from .planning.dense import dims, multiply, plans
from .planning.problem import Dim, Dims, Problem, Stage, row_major
from .planning.staging import aligned

WEIGHTS = (i4, i8, f4e2m1, f8e4m3)


def _scaled(sums: Any, scales: VrfTensor, blocks: Axis | None = None) -> Any:
    stream = sums.vector_intra_slice_tag(TagMode.Zero).vector_narrow_split()
    stream = stream.vector_fp_binary(FpBinaryOp.MulF(FpMulAlu.Mul0), scales)
    if blocks is not None and blocks.size > 1:
        stream = stream.vector_intra_slice_reduce(IntraSliceReduceOpF32.Add, blocks)
    return stream.vector_widen_concat()


def _longer_than_one(*given: Dim) -> Dims:
    return tuple(dim for dim in given if dim.size > 1)


@factory
def scaled_linear(m: int, n: int, k: int, *, weights: DType, block: int) -> Kernel:
    """A kernel for `x @ (w * scale).T` in f32, where each scale serves `block` neighbours along `k`.

    `x` is bf16 `(m, k)`, `w` is `(n, k)` and `scale` is f32 `(n, k / block)`. Each block's sum is scaled,
    so no weight is rounded. Blocks that are multiples of 16 are the fastest.

    Args:
        weights: The type of `w`: i4, i8, f4e2m1 or f8e4m3.
    """
    check_sizes(m=m, n=n, k=k, block=block)
    check_choice("weights", weights, WEIGHTS)
    if k % block:
        raise ArgumentError(f"block must divide k, and {block:,} does not divide {k:,}")
    if block * weights.bits % 8:
        raise ArgumentError(f"a block of {weights} is whole bytes, so block must be even, not {block:,}")
    M, N, K, Block, Within = dims(M=m, N=n, K=k, Block=k // block, Within=block)
    x, w = (
        aligned(_longer_than_one(M, Block, Within), bf16),
        aligned(_longer_than_one(N, Block, Within), weights),
    )
    stage, result = Stage(_scaled, (aligned(_longer_than_one(N, Block), f32),)), _longer_than_one(M, N)
    if block < k:
        problem = Problem(x, w, result, bf16, f32, scaling=stage, scaled=Block)
    else:
        problem = Problem(x, w, result, bf16, f32, finish=stage)
    (plan,) = plans(problem)
    X, W, Scales = row_major((M, K)), row_major((N, K)), row_major((N, Block))

    @device(macs=problem.macs)
    def scaled_linear(
        ctx: Context,
        x: Annotated[HbmTensor, bf16, X],
        w: Annotated[HbmTensor, weights, W],
        scale: Annotated[HbmTensor, f32, Scales],
    ) -> HbmTensor:
        return multiply(ctx, plan, x, w, scale).reshape(row_major((M, N)))

    return scaled_linear
