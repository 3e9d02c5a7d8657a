"""RMSNorm, LayerNorm and softmax along the rows of a matrix. They compute in f32 and round once."""

from math import inf
from numbers import Real
from typing import Annotated

from rngd_jit import (
    ArgumentError,
    BinaryArgMode,
    ClipBinaryOpF32,
    Context,
    DmTensor,
    DType,
    FpBinaryOp,
    FpTernaryOp,
    FpUnaryOp,
    HbmTensor,
    IntraSliceReduceOpF32,
    Kernel,
    VectorFpTensor,
    VrfTensor,
    bf16,
    device,
)

from ._common import check_choice, factory
from ._rows import Rows
from ._tiling import Tile
from ._vector import FLOATS, committed, like

_SUM, _MAX = IntraSliceReduceOpF32.Add, IntraSliceReduceOpF32.Max


@factory
def rms_norm(rows: int = 4096, cols: int = 4096, *, eps: float = 1e-5, dtype: DType = bf16) -> Kernel:
    """A kernel for `x / sqrt(mean(x ** 2) + eps) * weight`, with `x[rows, cols]` and `weight[cols]`."""
    _check_eps(eps)
    layout = _layout(rows, cols, dtype, widest=1024)  # the weights take half of the VRF

    @device()
    def rms_norm(
        ctx: Context,
        x: Annotated[HbmTensor, dtype, layout.matrix],
        weight: Annotated[HbmTensor, dtype, layout.row],
    ) -> HbmTensor:
        y = HbmTensor.new(dtype, layout.matrix)
        weights = layout.load_vector(ctx, weight)
        for tile in layout.tiles(ctx):
            part = tile.load(ctx, x, layout.cols)
            root = _root_mean(ctx, layout, tile, layout.reduce(ctx, tile, part, _SUM, _squared), eps)
            result = (
                layout.stream(ctx, tile, part)
                .vector_fp_binary(FpBinaryOp.DivF, root)
                .vector_fp_binary(FpBinaryOp.MulFMul0, layout.per_column(ctx, tile, weights))
                .vector_widen_concat()
                .vector_final()
            )
            committed(result, like(part)).to_hbm_view(ctx.tdma, tile.of(y))
        return y

    return rms_norm


@factory
def layer_norm(rows: int = 4096, cols: int = 4096, *, eps: float = 1e-5, dtype: DType = bf16) -> Kernel:
    """A kernel for `(x - mean(x)) / sqrt(var(x) + eps) * weight + bias`, with `weight` and `bias` of `cols`.

    The variance is summed about the mean, so a large mean does not cancel it away.
    """
    _check_eps(eps)
    layout = _layout(rows, cols, dtype, widest=512)  # the weights and biases take half of the VRF

    def normalize(ctx: Context, tile: Tile, x: DmTensor) -> VectorFpTensor:
        sums = layout.reduce(ctx, tile, x, _SUM)
        mean = layout.per_row(ctx, tile, sums, lambda s: s.vector_fp_binary(FpBinaryOp.DivF, float(cols)))

        def centred(stream: VectorFpTensor) -> VectorFpTensor:
            return stream.vector_fp_binary(FpBinaryOp.SubF, mean)

        squares = layout.reduce(ctx, tile, x, _SUM, lambda stream: _squared(centred(stream)))
        deviation = _root_mean(ctx, layout, tile, squares, eps)
        return centred(layout.stream(ctx, tile, x)).vector_fp_binary(FpBinaryOp.DivF, deviation)

    @device()
    def layer_norm(
        ctx: Context,
        x: Annotated[HbmTensor, dtype, layout.matrix],
        weight: Annotated[HbmTensor, dtype, layout.row],
        bias: Annotated[HbmTensor, dtype, layout.row],
    ) -> HbmTensor:
        y = HbmTensor.new(dtype, layout.matrix)
        weights, biases = layout.load_vector(ctx, weight), layout.load_vector(ctx, bias)
        for tile in layout.tiles(ctx):
            part = tile.load(ctx, x, layout.cols)
            result = (
                normalize(ctx, tile, part)
                .vector_fp_binary(FpBinaryOp.MulFMul0, layout.per_column(ctx, tile, weights))
                .vector_widen_concat()
                .vector_clip(ClipBinaryOpF32.Add, layout.per_column(ctx, tile, biases))
                .vector_final()
            )
            committed(result, like(part)).to_hbm_view(ctx.tdma, tile.of(y))
        return y

    return layer_norm


@factory
def softmax(rows: int = 4096, cols: int = 4096, *, dtype: DType = bf16) -> Kernel:
    """A kernel for the softmax of each row of `x[rows, cols]`. An element of `-inf` gives 0."""
    layout = _layout(rows, cols, dtype, widest=16384)

    def normalize(ctx: Context, tile: Tile, x: DmTensor) -> DmTensor:
        peak = layout.per_row(ctx, tile, layout.reduce(ctx, tile, x, _MAX))

        def exponential(stream: VectorFpTensor) -> VectorFpTensor:
            return stream.vector_fp_binary(FpBinaryOp.SubF, peak).vector_fp_unary(FpUnaryOp.Exp)

        total = layout.per_row(ctx, tile, layout.reduce(ctx, tile, x, _SUM, exponential))
        shares = exponential(layout.stream(ctx, tile, x)).vector_fp_div(total)
        return committed(shares.vector_widen_concat().vector_final(), like(x))

    @device()
    def softmax(ctx: Context, x: Annotated[HbmTensor, dtype, layout.matrix]) -> HbmTensor:
        y = HbmTensor.new(dtype, layout.matrix)
        for tile in layout.tiles(ctx):
            normalize(ctx, tile, tile.load(ctx, x, layout.cols)).to_hbm_view(ctx.tdma, tile.of(y))
        return y

    return softmax


def _layout(rows: int, cols: int, dtype: DType, widest: int) -> Rows:
    check_choice("dtype", dtype, FLOATS)
    return Rows(rows, cols, dtype, widest)


def _check_eps(eps: object) -> None:
    if isinstance(eps, bool) or not isinstance(eps, Real) or not 0 <= float(eps) < inf:
        raise ArgumentError(f"eps must be a finite number of at least 0, not {eps!r}")


def _squared(stream: VectorFpTensor) -> VectorFpTensor:
    return stream.vector_fp_binary_with_mode(FpBinaryOp.MulFMul0, BinaryArgMode.Mode00, 0.0)


def _root_mean(ctx: Context, layout: Rows, tile: Tile, squares: DmTensor, eps: float) -> VrfTensor:
    def finish(total: VectorFpTensor) -> VectorFpTensor:
        mean = total.vector_fp_ternary(FpTernaryOp.FmaF, (1 / layout.C.size, float(eps)))
        return mean.vector_fp_unary(FpUnaryOp.Sqrt)

    return layout.per_row(ctx, tile, squares, finish)
