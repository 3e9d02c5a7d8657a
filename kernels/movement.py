"""Copy and transpose."""

from typing import Annotated, cast

from rngd_jit import Context, DType, HbmTensor, Kernel, bf16, device, f8e4m3, f8e5m2, f32, i8, i16, i32, m, u8

from . import ops
from ._common import check_choice, factory
from ._matrices import axes_for, row_major

_TYPES = (i8, u8, i16, i32, f8e4m3, f8e5m2, bf16, f32)


@factory
def copy(rows: int = 4096, cols: int = 4096, *, dtype: DType = bf16) -> Kernel:
    """A kernel that copies a matrix by way of DM: the least time that an elementwise kernel can take."""
    check_choice("dtype", dtype, _TYPES)
    Matrix = m[axes_for(rows, cols)]

    @device()
    def copy(ctx: Context, x: Annotated[HbmTensor, dtype, Matrix]) -> HbmTensor:
        return cast(HbmTensor, ops.cast(ctx, x, dtype, out=Matrix))

    return copy


@factory
def transpose(rows: int = 4096, cols: int = 4096, *, dtype: DType = bf16) -> Kernel:
    """A kernel that turns `x[rows, cols]` into `y[cols, rows]`, for any type of 8, 16 or 32 bits."""
    R, C = axes_for(rows, cols)
    check_choice("dtype", dtype, _TYPES)

    @device()
    def transpose(ctx: Context, x: Annotated[HbmTensor, dtype, row_major(R, C, dtype)]) -> HbmTensor:
        return cast(HbmTensor, ops.cast(ctx, x, dtype, out=row_major(C, R, dtype)))

    return transpose
