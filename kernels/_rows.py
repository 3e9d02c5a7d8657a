"""The layout of kernels that reduce along rows: a ring of neighbouring slices shares each row."""

from collections.abc import Callable, Iterator
from math import gcd

from rngd_jit import (
    ArgumentError,
    Context,
    DmTensor,
    DType,
    HbmTensor,
    InterSliceReduceOpF32,
    InterSliceReduceOpI32,
    IntraSliceReduceOpF32,
    IntraSliceReduceOpI32,
    SwitchConfig,
    TagMode,
    VectorFpTensor,
    VrfTensor,
    axes,
    m,
    pad,
)

from ._common import DM_WORD, FLIT, HBM_BLOCK, SLICES, SLICES_PER_CLUSTER, ceil_div, check_sizes, padded
from ._tiling import TILE_BYTES, Tile, power_of_two, tiles
from ._vector import WAYS, flits, floats, operand, wide

Reduction = IntraSliceReduceOpF32 | IntraSliceReduceOpI32

OVER_SLICES: dict[Reduction, InterSliceReduceOpF32 | InterSliceReduceOpI32] = {
    IntraSliceReduceOpF32.Add: InterSliceReduceOpF32.Add,
    IntraSliceReduceOpF32.Max: InterSliceReduceOpF32.Max,
    IntraSliceReduceOpF32.Min: InterSliceReduceOpF32.Min,
    IntraSliceReduceOpI32.AddSat: InterSliceReduceOpI32.AddSat,
    IntraSliceReduceOpI32.Max: InterSliceReduceOpI32.Max,
    IntraSliceReduceOpI32.Min: InterSliceReduceOpI32.Min,
}
WORD = pad(1, 2)
"""One 32-bit value in a DM word of its own."""

_MOST_REPLICATED = 512 << 10  # up to so many bytes, DMA's copies cost less than a pass over the switch
_MOST_ROWS = 32  # a row's statistic takes a flit of the VRF, so this many take 1 KiB


class Rows:
    """How a `rows` by `cols` matrix lies in HBM and in DM, with at most `widest` columns in a slice."""

    def __init__(self, rows: int, cols: int, dtype: DType, widest: int) -> None:
        check_sizes(rows=rows, cols=cols)
        if cols > (most := widest * SLICES_PER_CLUSTER):
            raise ArgumentError(
                f"a row must fit one cluster, so cols is at most {most:,}, not {cols:,}; split the rows"
            )
        self.dtype = dtype
        self.R, self.C = axes(R=rows, C=cols)
        rows, cols, block = self.R.size, self.C.size, dtype.elements(HBM_BLOCK)
        # A ring costs time for each row, so it is only as long as it takes to fit or to fill the chip.
        spare = min(SLICES_PER_CLUSTER, SLICES // power_of_two(rows), power_of_two(ceil_div(cols, block)))
        ring = max(spare, power_of_two(ceil_div(cols, min(widest, dtype.elements(TILE_BYTES)))))
        ring = min(ring, SLICES_PER_CLUSTER)
        self.row = padded(self.C, min(block, max(WAYS, power_of_two(cols))))
        self.matrix = m[self.R, self.row]
        # The valid count generator needs a power of two between the slices of a ragged axis.
        whole = self.row if ring == 1 or cols % (ring * block) == 0 else pad(self.C, power_of_two(cols))
        self.ring, self.cols = whole.split(whole.size // ring)

    def tiles(self, ctx: Context | None) -> Iterator[Tile]:
        most = min(_MOST_ROWS, self.dtype.elements(TILE_BYTES) // self.cols.size)
        return tiles(ctx, self.R, most, group=self.ring)

    def stream(self, ctx: Context, tile: Tile, x: DmTensor) -> VectorFpTensor:
        """Every element of a tile, at the float stage."""
        return floats(flits(ctx, x, tile.local, self.cols))

    def reduce(
        self,
        ctx: Context,
        tile: Tile,
        x: DmTensor,
        op: Reduction,
        term: Callable[[VectorFpTensor], VectorFpTensor] = lambda stream: stream,
    ) -> DmTensor:
        """`op` over `term` of each row's elements, as `m[tile.local, WORD]` in every slice of its ring."""
        # An axis that is ragged in the slices may not be so in the packet too.
        packet = WAYS if self.ring.size == 1 else gcd(self.C.size, WAYS)
        # Before SDK 0.8, a fetch reads whole words even if a cast then widens them.
        words = padded(self.cols % packet if packet > 1 else m[1], x.dtype.elements(DM_WORD))
        tagged = (
            ctx.main.begin(x)
            .fetch(m[tile.local, self.cols / packet], words)
            .fetch_cast(wide(x.dtype))
            .collect()
            .vector_init()
            .vector_intra_slice_tag(TagMode.Zero)
        )
        halves = tagged.vector_narrow_split() if packet == WAYS else tagged.vector_narrow_trim()
        part = term(halves).vector_intra_slice_reduce(op, self.C).vector_widen_pad()
        if self.ring.size == 1:
            return part.vector_final().commit_trim(WORD).commit()
        (Copy,) = axes(Copy=self.ring.size)
        total = part.vector_inter_slice_reduce(OVER_SLICES[op], m[tile.groups, Copy])
        return total.vector_final().commit_trim(WORD).commit()

    def per_row(
        self,
        ctx: Context,
        tile: Tile,
        totals: DmTensor,
        finish: Callable[[VectorFpTensor], VectorFpTensor] | None = None,
    ) -> VrfTensor:
        """The result of `reduce`, or `finish` of it, as an operand for the tile's elements."""
        totals = totals.reshape(tile.cluster, tile.slice, totals.element)
        if finish is None:
            return ctx.sub.begin(totals).fetch(tile.local, WORD).collect().to_vrf()
        stream = ctx.main.begin(totals).fetch(tile.local, WORD).collect().vector_init()
        values = stream.vector_intra_slice_tag(TagMode.Zero).vector_narrow_trim()
        return finish(values).vector_widen_pad().vector_final().to_vrf()

    def load_vector(self, ctx: Context, vector: HbmTensor) -> DmTensor:
        """A value for each column, in every ring of the first tile. No later tile uses other rings."""
        tile = next(self.tiles(None))
        copies = ceil_div(tile.count, tile.each)
        if copies * self.dtype.nbytes(self.row.size) <= _MOST_REPLICATED or tile.groups.size == 1:
            return vector.to_dm(ctx.tdma, tile.cluster, tile.slice, self.cols)
        # Each ring loads a piece, and the switch passes all the pieces round the cluster.
        flit, rings = self.dtype.elements(FLIT), tile.groups.size
        length = max(flit, power_of_two(self.cols.size) // rings)
        Pieces, Piece = pad(self.cols, rings * length).split(length)
        pieces = vector.to_dm(ctx.tdma, tile.cluster, m[Pieces, self.ring], Piece)
        # A card can hang on a ring with dead slices, so those that hold padding are named as live too.
        From, To, Part, E = axes(From=rings, To=rings, Part=self.ring.size, E=length)
        gathered = (
            ctx.main.begin(pieces.reshape(tile.cluster, m[From, Part], E))
            .fetch(E / flit, E % flit)
            .switch(SwitchConfig.Broadcast1(slice1=rings, slice0=Part.size), m[To, Part])
            .collect()
            .commit_trim(E % flit)
            .commit(m[From, E])
        )
        return gathered.reshape(tile.cluster, tile.slice, m[Pieces, Piece]).unpad(self.cols)

    def per_column(self, ctx: Context, tile: Tile, vector: DmTensor) -> VrfTensor:
        """The result of `load_vector` as an operand for the tile's elements."""
        return operand(ctx, vector.reshape(tile.cluster, tile.slice, self.cols), m[1], self.cols)
