"""Sums, maxima and minima along either axis of a matrix."""

from typing import Annotated, cast

from rngd_jit import ArgumentError, Context, DType, HbmTensor, Kernel, bf16, device, i8, i16, i32

from . import ops
from ._common import check_choice, factory
from ._matrices import axes_for, row_major
from ._vector import FLOATS
from .ops.reducing import REDUCTIONS

_MOST_BYTES = {"rows": 8 << 20, "cols": 64 << 20}
"""Of a column, and of a row. A slice takes eight columns at least."""


@factory
def reduce(
    rows: int = 4096, cols: int = 4096, *, op: str = "sum", axis: int = 1, dtype: DType = bf16
) -> Kernel:
    """A kernel for the sum, max or min of `x[rows, cols]` along `axis`, as in NumPy.

    bf16 and f32 give f32. i8, i16 and i32 give i32, and their sums saturate.
    """
    check_choice("op", op, REDUCTIONS)
    check_choice("axis", axis, (0, 1, -1, -2))
    check_choice("dtype", dtype, (*FLOATS, i8, i16, i32))
    R, C = axes_for(rows, cols)
    name, Over, Kept = ("cols", C, R) if axis % 2 else ("rows", R, C)
    if Over.size > (most := dtype.elements(_MOST_BYTES[name])):
        raise ArgumentError(
            f"what is reduced must fit one cluster, so {name} is at most {most:,}, not {Over.size:,}; "
            "reduce the matrix in parts"
        )

    @device()
    def reduce(ctx: Context, x: Annotated[HbmTensor, dtype, row_major(R, C, dtype)]) -> HbmTensor:
        return cast(HbmTensor, ops.reduce(ctx, x, op, over=Over, out=Kept))

    return reduce
