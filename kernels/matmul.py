"""Matrix products of any size that fits HBM: GEMM, GEMV and a quantised linear layer."""

from collections.abc import Sequence
from numbers import Integral
from typing import Annotated

import rngd_jit
from rngd_jit import (
    ArgumentError,
    ClipBinaryOpI32,
    Context,
    DType,
    FpBinaryOp,
    FpMulAlu,
    FxpBinaryOp,
    HbmTensor,
    InterSliceReduceOpI32,
    Kernel,
    TagMode,
    bf16,
    chip,
    device,
    f8e4m3,
    f8e5m2,
    f32,
    i8,
    i32,
)
from rngd_jit.compiler.sketch import Rounds

from ._common import LANES, check_choice, check_sizes, factory
from ._product import Product
from ._product_choice import Sketch, best_plan
from ._product_plan import Problem

DTYPES = (i8, f8e4m3, f8e5m2, bf16)
HBM_BYTES = chip.HBM_BYTES
LONGEST_QUANTISED_K = (1 << 17) - 1
"""One more product of -128 and -128 would overflow an i32."""

_WHOLE_NUMBERS = 31  # the int_width of a fixed-point number with no fraction


def _sketch(product: Product, ctx: Context, rounds: Rounds) -> None:
    product.multiply(ctx, *product.operands(), rngd_jit.m[product.M, product.N], rounds)


def _problem(m: int, n: int, k: int, dtype: DType, *, transposes: bool = False) -> Problem:
    check_choice("dtype", dtype, DTYPES)
    return Problem(int(m), int(n), int(k), dtype.nbytes(1), bool(transposes))


def _product(problem: Problem, dtype: DType, sketch: Sketch = _sketch) -> Product:
    m, n, k = problem.m, problem.n, problem.k
    if (nbytes := dtype.nbytes((m + n) * k) + m * n * problem.out_item) > HBM_BYTES:
        raise ArgumentError(
            f"the operands and the result need {nbytes:,} B and HBM has {HBM_BYTES:,}; "
            "multiply a part of the rows or columns at a time"
        )
    return Product(problem, dtype, best_plan(problem, dtype, sketch))


@factory
def gemm(m: int, n: int, k: int, dtype: DType = i8, *, transposed_b: bool = False) -> Kernel:
    """A kernel for `a @ b`, where `a` is `(m, k)` and `b` is `(k, n)`.

    Args:
        dtype: i8, which sums in i32 and wraps, or f8e4m3, f8e5m2 or bf16, which sum in f32.
        transposed_b: Whether `b` is given as `(n, k)`, for `a @ b.T`. That saves transposing it on the chip.
    """
    check_sizes(m=m, n=n, k=k)
    check_choice("transposed_b", transposed_b, (False, True))
    product = _product(_problem(m, n, k, dtype, transposes=not transposed_b and n > 1), dtype)
    M, N, K = product.M, product.N, product.K
    A, B = rngd_jit.m[M, K], rngd_jit.m[N, K] if transposed_b else rngd_jit.m[K, N]

    @device(macs=product.macs)
    def gemm(ctx: Context, a: Annotated[HbmTensor, dtype, A], b: Annotated[HbmTensor, dtype, B]) -> HbmTensor:
        return product.multiply(ctx, a, b, rngd_jit.m[M, N])

    return gemm


@factory
def gemv(n: int, k: int, dtype: DType = i8) -> Kernel:
    """A kernel for `w @ x`, where `w` is `(n, k)` and `x` is `(k,)`. The types are those of `gemm`."""
    check_sizes(n=n, k=k)
    product = _product(_problem(n, 1, k, dtype), dtype)
    Rows, K = product.M, product.K
    W = rngd_jit.m[Rows, K]

    @device(macs=product.macs)
    def gemv(ctx: Context, w: Annotated[HbmTensor, dtype, W], x: Annotated[HbmTensor, dtype, K]) -> HbmTensor:
        return product.multiply(ctx, w, x, Rows)

    return gemv


def _requantised(
    ctx: Context,
    product: Product,
    operands: Sequence[HbmTensor],
    zero_point: int,
    least: int,
    rounds: Rounds | None = None,
) -> HbmTensor:
    x, w, bias, scale = operands
    Flits, Flit = product.columns.split(LANES)
    y = HbmTensor.new(i8, rngd_jit.m[product.M, product.N])
    columns, _, rows = product.loops(ctx, rounds)
    for column in columns(product.plan.n.tiles):
        block = product.load_block(ctx, w, column, 0)
        biases, scales = (
            ctx.sub.begin(product.load_columns(ctx, values, column)).fetch(Flits, Flit).collect().to_vrf()
            for values in (bias, scale)
        )
        for row in rows(product.plan.m.tiles):
            partial = product.contract(ctx, x, block, row, 0).vector_init()
            sums = (
                partial.vector_inter_slice_reduce(InterSliceReduceOpI32.Add, product.owners)
                if product.plan.k.groups > 1
                else partial
            )
            (
                sums.vector_intra_slice_tag(TagMode.Zero)
                .vector_fxp(FxpBinaryOp.AddFxpSat, biases)
                .vector_fxp_to_fp(_WHOLE_NUMBERS)
                .vector_narrow_split()
                .vector_fp_binary(FpBinaryOp.MulF(FpMulAlu.Mul0), scales)
                .vector_widen_concat()
                .vector_fp_to_fxp(_WHOLE_NUMBERS)
                .vector_clip(ClipBinaryOpI32.AddFxpSat, zero_point)
                .vector_clip(ClipBinaryOpI32.Max, least)
                .vector_clip(ClipBinaryOpI32.Min, i8.range[-1])
                .vector_final()
                .cast(i8)
                .commit_trim(Flit)
                .commit()
                .to_hbm_view(ctx.tdma, product.result_tile(y, row, column))
            )
    return y


def _sketch_requantised(product: Product, ctx: Context, rounds: Rounds) -> None:
    operands = *product.operands(), HbmTensor.new(i32, product.N), HbmTensor.new(f32, product.N)
    _requantised(ctx, product, operands, 0, 0, rounds)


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
    problem = _problem(m, n, k, i8)._replace(out_item=1, column_values=2)
    product = _product(problem, i8, _sketch_requantised)
    M, N, K = product.M, product.N, product.K
    X, W = rngd_jit.m[M, K], rngd_jit.m[N, K]

    @device(macs=product.macs)
    def quantised_linear(
        ctx: Context,
        x: Annotated[HbmTensor, i8, X],
        w: Annotated[HbmTensor, i8, W],
        bias: Annotated[HbmTensor, i32, N],
        scale: Annotated[HbmTensor, f32, N],
    ) -> HbmTensor:
        return _requantised(
            ctx, product, (x, w, bias, scale), zero_point, zero_point if relu else i8.range[0]
        )

    return quantised_linear
