"""Copy and transpose."""

from collections.abc import Iterator
from typing import Annotated

from rngd_jit import (
    Context,
    DType,
    HbmTensor,
    Kernel,
    Mapping,
    axes,
    bf16,
    device,
    f8e4m3,
    f8e5m2,
    f32,
    i8,
    i16,
    i32,
    m,
    pad,
    resize,
    u8,
)

from ._common import FLIT, HBM_BLOCK, SLICES, ceil_div, check_choice, check_sizes, factory, padded
from ._loops import nest
from ._tiling import dealt, pieces, power_of_two
from ._vector import WAYS
from .pointwise import dense, in_runs

_TYPES = (i8, u8, i16, i32, f8e4m3, f8e5m2, bf16, f32)
_WORD = 8  # the bytes of rows that the transpose engine turns at once


@factory
def copy(rows: int = 4096, cols: int = 4096, *, dtype: DType = bf16) -> Kernel:
    """A kernel that copies a matrix by way of DM: the least time that an elementwise kernel can take."""
    check_choice("dtype", dtype, _TYPES)
    Matrix = dense(rows, cols, dtype)

    @device()
    def copy(ctx: Context, x: Annotated[HbmTensor, dtype, Matrix]) -> HbmTensor:
        return in_runs(ctx, [x], lambda parts, _: parts[0])

    return copy


@factory
def transpose(rows: int = 4096, cols: int = 4096, *, dtype: DType = bf16) -> Kernel:
    """A kernel that turns `x[rows, cols]` into `y[cols, rows]`, for any type of 8, 16 or 32 bits."""
    check_sizes(rows=rows, cols=cols)
    check_choice("dtype", dtype, _TYPES)
    R, C = axes(R=rows, C=cols)
    # A slice turns a square whose side is an HBM block, so that both reads and writes are whole blocks.
    height, width = (min(dtype.elements(HBM_BLOCK), max(WAYS, power_of_two(axis.size))) for axis in (R, C))
    across = min(SLICES, power_of_two(ceil_div(C.size, width)))
    tile_rows, tile_cols = SLICES // across * height, across * width
    word, flit = dtype.elements(_WORD), dtype.elements(FLIT)

    @device()
    def transpose(ctx: Context, x: Annotated[HbmTensor, dtype, m[R, padded(C, width)]]) -> HbmTensor:
        y = HbmTensor.new(dtype, m[C, padded(R, height)])
        for (top, tall), (left, long) in _tiles(ctx, R.size, tile_rows, C.size, tile_cols):
            Down, Rows = pad(resize(R, tall), tile_rows).split(height)
            Across, Cols = pad(resize(C, long), tile_cols).split(width)
            Square, Turned = m[Rows, _staggered(Cols, dtype)], m[Cols, _staggered(Rows, dtype)]
            Cluster, Slice = dealt(m[Across, Down] if rows > cols else m[Down, Across])
            squares = x.tile(top, R, tall).tile(left, C, long).to_dm(ctx.tdma, Cluster, Slice, Square)
            turned = (
                ctx.main.begin(squares)
                .fetch(m[Cols / WAYS, Rows], Cols % WAYS)
                .collect()
                .transpose(m[Cols / WAYS, Rows / word, Cols % WAYS], pad(Rows % word, flit))
                .commit_trim(Rows % word)
                .commit(Turned)
            )
            turned.to_hbm_view(ctx.tdma, y.tile(top, R, tall).tile(left, C, long))
        return y

    return transpose


def _tiles(
    ctx: Context, rows: int, tile_rows: int, cols: int, tile_cols: int
) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
    """Each one's start and length, down and across."""
    down, across = nest(ctx, ceil_div(rows, tile_rows), ceil_div(cols, tile_cols))
    for band in pieces(down, rows, tile_rows):
        for part in pieces(across, cols, tile_cols):
            yield band, part


def _staggered(row: Mapping, dtype: DType) -> Mapping:
    """A flit after each row keeps a column out of a single DM bank, which would shut DMA out.

    Rows shorter than an HBM block stay dense, so that several make one write.
    """
    return pad(row, row.size + dtype.elements(FLIT)) if dtype.nbytes(row.size) == HBM_BLOCK else row
