"""Cuts tensors into pieces that every release of the SDK can move, and fills the padding that is read."""

from math import lcm
from typing import TypeVar, cast

from rngd_jit import (
    ArgumentError,
    Axis,
    Context,
    DmTensor,
    DType,
    HbmTensor,
    Mapping,
    Padding,
    axes,
    chip,
    m,
    pad,
    resize,
)
from rngd_jit.chip import DM_BYTES, DM_WORD_BYTES, HBM_BLOCK_BYTES, SLICES_PER_CHIP, SLICES_PER_CLUSTER

from .._common import ceil_div, padded, round_up
from .moving import Tensor, copy_into

T = TypeVar("T", bound=Tensor)

CLUSTERS = chip.Topology().clusters_per_chip


def axes_of(x: Tensor) -> list[Axis]:
    whole = m[x.cluster, x.slice, x.element] if isinstance(x, DmTensor) else x.element
    return [Axis(symbol.name, symbol.size) for symbol in whole.axes]


def evened(size: int, most: int) -> int:
    """The length of as few pieces as `most` needs: the same for all, if that can be."""
    count = ceil_div(size, most)
    return most if size % count else size // count


def _lengthened(element: Mapping, axis: Axis, length: int) -> Mapping:
    """With `axis` padded to a multiple of `length`, if it is outermost."""
    if not element.terms or element.terms[0] != axis.terms[0]:
        return element
    return pad(element, element.size // axis.size * round_up(axis.size, length))


def window(x: T, axis: Axis, first: int, count: int) -> T:
    """A tile to read. Before SDK 0.10 it must divide its axis, so that is padded where it can be."""
    if count == axis.size:
        return x
    longer = _lengthened(x.element, axis, count)
    return cast(T, (x if longer.size == x.element.size else x.pad(longer)).tile(first, axis, count))


class Outlet:
    """A new tensor in HBM that is written in tiles of its outermost axis.

    If they do not divide that axis, they go to a longer one, and its start is copied at the end.
    """

    def __init__(self, dtype: DType, element: Mapping, axis: Axis, length: int) -> None:
        self._element, self._axis = element, axis
        last = axis.size % length
        self.tensor = HbmTensor.new(dtype, _lengthened(element, axis, lcm(length, last)) if last else element)

    def tile(self, first: int, count: int) -> HbmTensor:
        return self.tensor if count == self._axis.size else self.tensor.tile(first, self._axis, count)

    def whole(self, ctx: Context) -> HbmTensor:
        if self.tensor.element.size == self._element.size:
            return self.tensor
        (Cell,) = axes(Cell=self._element.size)
        flat = self.tensor.reshape(pad(Cell, self.tensor.element.size))
        return flat.to_hbm(ctx.tdma, Cell).reshape(self._element)


def word_aligned(ctx: Context, x: Tensor, inner: Axis, fill: float) -> HbmTensor:
    """A copy whose rows along `inner` go on with `fill` to whole words, which DMA can bring to DM."""
    outer, block = m[*(axis for axis in axes_of(x) if axis != inner)], x.dtype.elements(HBM_BLOCK_BYTES)
    body, row = inner.size // block * block, padded(inner, x.dtype.elements(DM_WORD_BYTES))
    if not isinstance(x, HbmTensor) or x.element != m[outer, inner]:
        x.to_hbm_view(ctx.tdma, copy := _blank(ctx, x.dtype, m[outer, row], fill))
        return copy
    (Row,) = axes(Row=outer.size)
    if not body:
        copy = _blank(ctx, x.dtype, m[Row, row], fill)
        _copy_rows(ctx, x.reshape(m[Row, inner]), copy, Row)
        return copy.reshape(m[outer, row])
    # Long rows go as whole blocks, since a partial write is many times slower, and then their tails.
    Tail, Cell = axes(Tail=inner.size - body, Cell=x.element.size)
    (Wide,), Twice = axes(Wide=2 * body), pad(Cell, 2 * Cell.size)
    copy = HbmTensor.new(x.dtype, m[Row, Wide])
    x.reshape(m[Row, pad(resize(Wide, body), inner.size)]).to_hbm_view(ctx.tdma, copy.tile(0, Wide, body))
    shifted = x.reshape(Cell).pad(Twice).tile(body, Twice, Cell.size)
    tails = shifted.reshape(m[pad(Row, 2 * Row.size), pad(Tail, inner.size)]).to_hbm(ctx.tdma, m[Row, Tail])
    tails.to_hbm_view(ctx.tdma, ends := _blank(ctx, x.dtype, m[Row, pad(Tail, block)], fill))
    ends.reshape(m[Row, resize(Wide, block)]).to_hbm_view(ctx.tdma, copy.tile(body, Wide, block))
    return copy.reshape(m[outer, pad(inner, Wide.size)])


def _copy_rows(ctx: Context, x: HbmTensor, target: HbmTensor, Row: Axis) -> None:
    """As many at a time as a sequencer can count."""
    step = evened(Row.size, chip.SEQUENCER_STEPS)
    for first in range(0, Row.size, step):
        count = min(step, Row.size - first)
        window(x, Row, first, count).to_hbm_view(
            ctx.tdma, target.tile(first, Row, count) if count < Row.size else target
        )


def _blank(ctx: Context, dtype: DType, element: Mapping, fill: float) -> HbmTensor:
    (Cell,) = axes(Cell=element.size)
    Cells = padded(Cell, SLICES_PER_CHIP * dtype.elements(HBM_BLOCK_BYTES))
    Slices, Own = Cells.split(Cells.size // SLICES_PER_CHIP)
    if dtype.nbytes(Own.size) > DM_BYTES:
        raise ArgumentError(
            f"rows of {dtype} that are not whole words of {DM_WORD_BYTES} B are padded on the chip, and "
            f"{Cell.size:,} cells do not fit it; pad the rows, or take fewer at a time"
        )
    blank = DmTensor.new(dtype, *Slices.split(SLICES_PER_CLUSTER), Own)
    blank.memset(fill, ctx.sub)
    return blank.to_hbm(ctx.tdma, Cell).reshape(element)


def ragged(axis: Axis, count: int, slices: int, share: int) -> tuple[Mapping, Mapping]:
    """The first `count` positions of `axis` over some slices, and in each. A load leaves the rest alone."""
    holes = Padding.Bottom if count > share else Padding.Top
    return pad(resize(axis, count), slices * share, holes).split(share)


def filled(
    ctx: Context,
    x: Tensor,
    where: tuple[Mapping, Mapping],
    layout: tuple[Mapping, Mapping, Mapping],
    fill: float | None,
) -> DmTensor:
    """`x` under the mappings of `layout`, with `fill` in their padding, as a tensor of the slices `where`."""
    whole = DmTensor.new(x.dtype, *where, *axes(Cell=layout[2].size))
    if fill is not None:
        whole.memset(fill, ctx.sub)
    copy_into(ctx, x, whole.reshape(*layout))
    return whole
