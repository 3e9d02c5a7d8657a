"""RMSNorm, LayerNorm and softmax along the rows of a matrix. They compute in f32 and round once."""

from typing import Annotated, cast

from rngd_jit import ArgumentError, Axis, Context, DType, HbmTensor, Kernel, Mapping, bf16, device

from . import ops
from ._common import check_choice, factory
from ._matrices import axes_for, row_major
from ._vector import FLOATS
from .ops.reducing import check_eps


@factory
def rms_norm(rows: int = 4096, cols: int = 4096, *, eps: float = 1e-5, dtype: DType = bf16) -> Kernel:
    """A kernel for `x / sqrt(mean(x ** 2) + eps) * weight`, with `x[rows, cols]` and `weight[cols]`."""
    check_eps(eps)
    Matrix, C = _rows(rows, cols, dtype, most=1 << 18)

    @device()
    def rms_norm(
        ctx: Context, x: Annotated[HbmTensor, dtype, Matrix], weight: Annotated[HbmTensor, dtype, C]
    ) -> HbmTensor:
        return cast(HbmTensor, ops.rms_norm(ctx, x, weight, over=C, eps=eps, out=Matrix))

    return rms_norm


@factory
def layer_norm(rows: int = 4096, cols: int = 4096, *, eps: float = 1e-5, dtype: DType = bf16) -> Kernel:
    """A kernel for `(x - mean(x)) / sqrt(var(x) + eps) * weight + bias`, with `weight` and `bias` of `cols`.

    The variance is summed about the mean, so a large mean does not cancel it away.
    """
    check_eps(eps)
    Matrix, C = _rows(rows, cols, dtype, most=1 << 17)

    @device()
    def layer_norm(
        ctx: Context,
        x: Annotated[HbmTensor, dtype, Matrix],
        weight: Annotated[HbmTensor, dtype, C],
        bias: Annotated[HbmTensor, dtype, C],
    ) -> HbmTensor:
        return cast(HbmTensor, ops.layer_norm(ctx, x, weight, bias, over=C, eps=eps, out=Matrix))

    return layer_norm


@factory
def softmax(rows: int = 4096, cols: int = 4096, *, dtype: DType = bf16) -> Kernel:
    """A kernel for the softmax of each row of `x[rows, cols]`. An element of `-inf` gives 0."""
    Matrix, C = _rows(rows, cols, dtype, most=1 << 22)

    @device()
    def softmax(ctx: Context, x: Annotated[HbmTensor, dtype, Matrix]) -> HbmTensor:
        return cast(HbmTensor, ops.softmax(ctx, x, over=C, out=Matrix))

    return softmax


def _rows(rows: int, cols: int, dtype: DType, most: int) -> tuple[Mapping, Axis]:
    check_choice("dtype", dtype, FLOATS)
    R, C = axes_for(rows, cols)
    if cols > most:
        raise ArgumentError(
            f"a row must fit one cluster, so cols is at most {most:,}, not {cols:,}; split the rows"
        )
    return row_major(R, C, dtype), C
