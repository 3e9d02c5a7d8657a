"""Sums, maxima and minima along either axis of a matrix."""

from typing import Annotated

from rngd_jit import (
    ArgumentError,
    Context,
    DType,
    HbmTensor,
    IntraSliceReduceOpF32,
    IntraSliceReduceOpI32,
    Kernel,
    axes,
    bf16,
    device,
    i8,
    i16,
    i32,
    m,
    pad,
    resize,
)

from ._common import HBM_BLOCK, SLICES_PER_CLUSTER, ceil_div, check_choice, check_sizes, factory, padded
from ._rows import OVER_SLICES, WORD, Reduction, Rows
from ._tiling import TILE_BYTES, power_of_two, tiles
from ._vector import FLOATS, WAYS, floats, wide

_OPS: dict[str, tuple[Reduction, Reduction]] = {
    "sum": (IntraSliceReduceOpF32.Add, IntraSliceReduceOpI32.AddSat),
    "max": (IntraSliceReduceOpF32.Max, IntraSliceReduceOpI32.Max),
    "min": (IntraSliceReduceOpF32.Min, IntraSliceReduceOpI32.Min),
}
_RESULTS_A_BLOCK = i32.elements(HBM_BLOCK)
_MOST_BYTES = 256 << 10  # of a slice's share of the reduced axis: half of DM


@factory
def reduce(
    rows: int = 4096, cols: int = 4096, *, op: str = "sum", axis: int = 1, dtype: DType = bf16
) -> Kernel:
    """A kernel for the sum, max or min of `x[rows, cols]` along `axis`, as in NumPy.

    bf16 and f32 give f32. i8, i16 and i32 give i32, and their sums saturate.
    """
    check_choice("op", op, _OPS)
    check_choice("axis", axis, (0, 1, -1, -2))
    check_choice("dtype", dtype, (*FLOATS, i8, i16, i32))
    on_floats, on_integers = _OPS[op]
    build = _each_row if axis % 2 else _each_column
    return build(rows, cols, on_floats if dtype.is_float else on_integers, dtype)


def _each_row(rows: int, cols: int, op: Reduction, dtype: DType) -> Kernel:
    layout = Rows(rows, cols, dtype, widest=dtype.elements(_MOST_BYTES))

    @device()
    def reduce_rows(ctx: Context, x: Annotated[HbmTensor, dtype, layout.matrix]) -> HbmTensor:
        y = HbmTensor.new(wide(dtype), padded(layout.R, _RESULTS_A_BLOCK))
        for tile in layout.tiles(ctx):
            totals = layout.reduce(ctx, tile, tile.load(ctx, x, layout.cols), op)
            first = totals.reshape(tile.cluster, m[tile.groups, pad(1, layout.ring.size)], totals.element)
            # Writes to one HBM block take turns, so a slice gathers a block's results and packs them first.
            Blocks, Block = pad(resize(layout.R, tile.count), SLICES_PER_CLUSTER * _RESULTS_A_BLOCK).split(
                _RESULTS_A_BLOCK
            )
            gathered = first.to_dm(ctx.tdma, Blocks, m[Block, WORD], cluster=pad(1, 2))
            packed = (
                ctx.main.begin(gathered)
                .fetch(Block, WORD)
                .collect()
                .transpose(Block / 2, pad(Block % 2, WAYS))
                .commit_trim(Block % 2)
                .commit()
            )
            packed.to_hbm_view(ctx.tdma, tile.of(y))
        return y

    return reduce_rows


def _each_column(rows: int, cols: int, op: Reduction, dtype: DType) -> Kernel:
    check_sizes(rows=rows, cols=cols)
    R, C = axes(R=rows, C=cols)
    tallest = dtype.elements(_MOST_BYTES) // WAYS * SLICES_PER_CLUSTER
    if R.size > tallest:
        raise ArgumentError(
            f"{WAYS} columns must fit one cluster, so rows is at most {tallest:,}, not {rows:,}; "
            "reduce the matrix in parts"
        )
    block = min(dtype.elements(HBM_BLOCK), max(WAYS, power_of_two(C.size)))
    # The ring grows to keep a slice at 64 rows of a block; past a cluster, rows grow and columns shrink.
    ring = min(SLICES_PER_CLUSTER, power_of_two(ceil_div(R.size, TILE_BYTES // HBM_BLOCK)))
    height = power_of_two(ceil_div(R.size, ring))
    Ring, Down = pad(R, ring * height).split(height)
    width = min(block, dtype.elements(_MOST_BYTES) // height)

    @device()
    def reduce_columns(ctx: Context, x: Annotated[HbmTensor, dtype, m[R, padded(C, block)]]) -> HbmTensor:
        y = HbmTensor.new(wide(dtype), padded(C, block))
        for tile in tiles(ctx, C, dtype.elements(TILE_BYTES) // height, least=width, group=Ring):
            Across = tile.local
            part = tile.of(x).to_dm(ctx.tdma, tile.cluster, tile.slice, m[Down, Across])
            stream = ctx.main.begin(part).fetch(m[Across / WAYS, Down], Across % WAYS).fetch_cast(wide(dtype))
            partial = floats(stream.collect()).vector_intra_slice_reduce(op, R).vector_widen_concat()
            totals = (
                partial.vector_inter_slice_reduce(OVER_SLICES[op], m[tile.groups, pad(1, ring)])
                if ring > 1
                else partial
            )
            totals.vector_final().commit_trim(Across % WAYS).commit().to_hbm_view(ctx.tdma, tile.of(y))
        return y

    return reduce_columns
