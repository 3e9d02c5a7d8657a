"""Elementwise kernels. Rows mean nothing to them, so they deal a matrix to the slices as one long run."""

from collections.abc import Callable
from math import sqrt
from typing import Annotated

from rngd_jit import (
    ClipBinaryOpF32,
    ClipBinaryOpI32,
    CollectTensor,
    Context,
    DmTensor,
    DType,
    FpBinaryOp,
    FpTernaryOp,
    FpUnaryOp,
    FxpBinaryOp,
    HbmTensor,
    Kernel,
    Mapping,
    Stash,
    VectorFinalTensor,
    VectorFpTensor,
    axes,
    bf16,
    device,
    i32,
    m,
    pad,
)

from ._common import HBM_BLOCK, check_choice, check_sizes, factory, round_up
from ._tiling import TILE_BYTES, tiles
from ._vector import FLOATS, WAYS, committed, flits, floats, like, operand, wide

_PIECE = 1024  # f32 operands that fit the VRF beside the stash
_FUNCTIONS = {
    "exp": FpUnaryOp.Exp,
    "log": FpUnaryOp.Log,
    "sqrt": FpUnaryOp.Sqrt,
    "tanh": FpUnaryOp.Tanh,
    "sigmoid": FpUnaryOp.Sigmoid,
    "erf": FpUnaryOp.Erf,
}
_FLOAT_OPS: dict[str, FpBinaryOp | ClipBinaryOpF32] = {
    "add": FpBinaryOp.AddF,
    "subtract": FpBinaryOp.SubF,
    "multiply": FpBinaryOp.MulFMul0,
    "divide": FpBinaryOp.DivF,
    "maximum": ClipBinaryOpF32.Max,
    "minimum": ClipBinaryOpF32.Min,
}
_INTEGER_OPS: dict[str, FxpBinaryOp | ClipBinaryOpI32] = {
    "add": FxpBinaryOp.AddFxp,
    "subtract": FxpBinaryOp.SubFxp,
    "multiply": FxpBinaryOp.MulInt,
    "maximum": ClipBinaryOpI32.Max,
    "minimum": ClipBinaryOpI32.Min,
}


@factory
def unary(rows: int = 4096, cols: int = 4096, *, op: str = "exp", dtype: DType = bf16) -> Kernel:
    """A kernel for `op(x)`, where `op` is exp, log, sqrt, tanh, sigmoid or erf, in bf16 or f32."""
    check_choice("op", op, _FUNCTIONS)
    return _of_one(rows, cols, dtype, lambda x: floats(x).vector_fp_unary(_FUNCTIONS[op]))


@factory
def gelu(rows: int = 4096, cols: int = 4096, *, dtype: DType = bf16) -> Kernel:
    """A kernel for the exact GELU, `x * (1 + erf(x / sqrt(2))) / 2`, in bf16 or f32."""
    return _of_one(
        rows,
        cols,
        dtype,
        lambda x: (
            floats(x)
            .vector_stash()
            .vector_fp_binary(FpBinaryOp.MulFMul0, sqrt(0.5))
            .vector_fp_unary(FpUnaryOp.Erf)
            .vector_fp_ternary(FpTernaryOp.FmaF, (0.5, 0.5))
            .vector_fp_binary(FpBinaryOp.MulFMul1, Stash)
        ),
    )


@factory
def binary(rows: int = 4096, cols: int = 4096, *, op: str = "add", dtype: DType = bf16) -> Kernel:
    """A kernel for `op(a, b)`: add, subtract, multiply, divide, maximum or minimum, in bf16, f32 or i32.

    Integers wrap, and have no divide. `maximum` passes a NaN on and `minimum` ignores it, as the card does.
    """
    check_choice("dtype", dtype, (*FLOATS, i32))
    check_choice(f"op for {dtype}", op, _FLOAT_OPS if dtype.is_float else _INTEGER_OPS)
    operation = _FLOAT_OPS[op] if dtype.is_float else _INTEGER_OPS[op]

    def zipped(ctx: Context, a: DmTensor, b: DmTensor, run: Mapping) -> VectorFinalTensor:
        (Side,) = axes(Side=2)
        stream = ctx.main.begin_interleaved(a, b, Side).fetch(m[run / WAYS, Side], run % WAYS)
        pair = stream.fetch_cast(wide(dtype)).collect().vector_init().vector_intra_slice_unzip(Side)
        if isinstance(operation, FpBinaryOp):
            return pair.vector_narrow_split().vector_fp_zip(operation).vector_widen_concat().vector_final()
        if isinstance(operation, FxpBinaryOp):
            return pair.vector_fxp_zip(operation).vector_final()
        return pair.vector_clip_zip(operation).vector_final()

    return _of_two(rows, cols, dtype, lambda ctx, a, b, run: committed(zipped(ctx, a, b, run), like(a)))


@factory
def swiglu(rows: int = 4096, cols: int = 4096, *, dtype: DType = bf16) -> Kernel:
    """A kernel for `a * sigmoid(a) * b`, where `a` is the gate, in bf16 or f32. It rounds to bf16 once."""
    check_choice("dtype", dtype, FLOATS)

    def combine(ctx: Context, gate: DmTensor, up: DmTensor, run: Mapping) -> DmTensor:
        # Pair mode has no stash, so `up` comes through the VRF, a piece at a time.
        y, length = like(gate), min(run.size, _PIECE)
        for first in range(0, run.size, length):
            a, b, out = (x.tile(first, run, length) for x in (gate, up, y))
            Piece = run % length
            result = (
                floats(flits(ctx, a, m[1], Piece))
                .vector_stash()
                .vector_fp_unary(FpUnaryOp.Sigmoid)
                .vector_fp_binary(FpBinaryOp.MulFMul0, Stash)
                .vector_fp_binary(FpBinaryOp.MulFMul1, operand(ctx, b, m[1], Piece))
            )
            committed(result.vector_widen_concat().vector_final(), out)
        return y

    return _of_two(rows, cols, dtype, combine)


def _of_one(rows: int, cols: int, dtype: DType, chain: Callable[[CollectTensor], VectorFpTensor]) -> Kernel:
    check_choice("dtype", dtype, FLOATS)
    Matrix = dense(rows, cols, dtype)

    def compute(ctx: Context, x: DmTensor, run: Mapping) -> DmTensor:
        result = chain(flits(ctx, x, m[1], run)).vector_widen_concat().vector_final()
        return committed(result, like(x))

    @device()
    def elementwise(ctx: Context, x: Annotated[HbmTensor, dtype, Matrix]) -> HbmTensor:
        return in_runs(ctx, [x], lambda parts, run: compute(ctx, parts[0], run))

    return elementwise


def _of_two(
    rows: int,
    cols: int,
    dtype: DType,
    combine: Callable[[Context, DmTensor, DmTensor, Mapping], DmTensor],
) -> Kernel:
    Matrix = dense(rows, cols, dtype)

    @device()
    def elementwise(
        ctx: Context, a: Annotated[HbmTensor, dtype, Matrix], b: Annotated[HbmTensor, dtype, Matrix]
    ) -> HbmTensor:
        return in_runs(ctx, [a, b], lambda parts, run: combine(ctx, parts[0], parts[1], run))

    return elementwise


def dense(rows: int, cols: int, dtype: DType) -> Mapping:
    """A row-major matrix with no gap between rows, padded after its last cell to a whole HBM block."""
    check_sizes(rows=rows, cols=cols)
    R, C = axes(R=rows, C=cols)
    return pad(m[R, C], round_up(R.size * C.size, dtype.elements(HBM_BLOCK)))


def in_runs(
    ctx: Context,
    inputs: list[HbmTensor],
    compute: Callable[[list[DmTensor], Mapping], DmTensor],
) -> HbmTensor:
    """A tensor like the `dense` inputs, from `compute` on each slice's run."""
    dtype, Matrix = inputs[0].dtype, inputs[0].element
    # The padding is taken along as if it were live, so that every write is of whole blocks.
    (N,) = axes(N=Matrix.size)
    y = HbmTensor.new(dtype, Matrix)
    for tile in tiles(ctx, N, dtype.elements(TILE_BYTES), least=dtype.elements(HBM_BLOCK)):
        parts = [tile.load(ctx, x.reshape(N)) for x in inputs]
        compute(parts, tile.local).to_hbm_view(ctx.tdma, tile.of(y.reshape(N)))
    return y
