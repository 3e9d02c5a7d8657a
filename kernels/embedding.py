"""Embedding lookup: rows of a table in HBM, picked by the DMA engine."""

from functools import partial
from itertools import chain
from typing import Annotated

from rngd_jit import (
    ArgumentError,
    Context,
    DType,
    HbmTensor,
    Kernel,
    axes,
    bf16,
    device,
    f32,
    i8,
    i32,
    m,
    pad,
    resize,
)
from rngd_jit.chip import DM_BYTES, SLICES_PER_CHIP

from ._common import check_choice, check_sizes, factory, padded
from ._loops import rounds
from ._tiling import pieces

_PER_SLICE = 2
"""Two ids fill a word of DM."""
_BATCH = SLICES_PER_CHIP * _PER_SLICE
_PER_TURN = 2 * _PER_SLICE
_FEW = 64
"""So many ids take less time in one cluster than a second gather would."""
_WIDEST_ROW = DM_BYTES // (2 * _PER_SLICE)


@factory
def embedding(tokens: int = 1024, vocabulary: int = 32768, width: int = 1024, dtype: DType = bf16) -> Kernel:
    """`table[ids]`, for `table[vocabulary, width]` and i32 `ids[tokens]`.

    An id outside the table is an `ArgumentError` at launch. A resident table is `m[V, W]`, with `W` padded
    to a multiple of 8 B.
    """
    check_sizes(tokens=tokens, vocabulary=vocabulary, width=width)
    check_choice("dtype", dtype, (i8, bf16, f32))
    if dtype.nbytes(width) > _WIDEST_ROW:
        raise ArgumentError(
            f"a row must fit {_WIDEST_ROW:,} B, but {width:,} of {dtype} take {dtype.nbytes(width):,} B; "
            "split the table by columns"
        )
    N, V, W = axes(N=tokens, V=vocabulary, W=width)
    Row = padded(W, dtype.elements(8))

    @device()
    def embedding(
        ctx: Context,
        table: Annotated[HbmTensor, dtype, m[V, Row]],
        ids: Annotated[HbmTensor, i32, padded(N, _PER_SLICE)],
    ) -> HbmTensor:
        rows = HbmTensor.new(dtype, m[N, Row])
        # An index has no padding, so what two clusters cannot share evenly goes to the first alone.
        shared = N.size - N.size % _PER_TURN if N.size > _FEW or not N.size % _PER_TURN else 0
        alone = [(shared, N.size - shared)] * (shared < N.size)
        for first, count in chain(pieces(partial(rounds, ctx), shared, _BATCH), alone):
            Batch = pad(resize(N, count), _BATCH // 2 if count % _PER_TURN else _BATCH)
            # Neighbours go to different PEs, so that a short batch still uses every DMA engine.
            cluster, slices, pair = Batch / 2 % 2, m[Batch / 4 % 4, Batch / 16], Batch % 2
            if count % _PER_TURN:
                cluster, slices = pad(1, 2), m[Batch / 2 % 4, Batch / 8]
            picks = ids.tile(first, N, count).to_dm(ctx.tdma, cluster, slices, pair)
            picked = table.dma_gather_unscaled(picks, cluster, slices, m[pair, Row])
            picked.to_hbm_view(ctx.tdma, rows.tile(first, N, count))
        return rows

    return embedding
