"""A two-dimensional convolution: a contraction whose rows are loaded from shifted views of one image."""

from __future__ import annotations

from itertools import product
from math import gcd, lcm
from numbers import Integral
from typing import Annotated, Any

import attrs

from rngd_jit import ArgumentError, Context, DmTensor, DType, HbmTensor, Kernel, Mapping, bf16, device, m
from rngd_jit.chip import HBM_BLOCK_BYTES, SLICES_PER_CHIP

from ._common import ceil_div, check_sizes, factory, round_up
from ._loops import rounds
from .planning.dense import check_fits, dense_problem, dims, multiply, plans
from .planning.layout import padded_to
from .planning.plan import CLUSTERS
from .planning.problem import Dim, Dims, Operand, Placement, Window, Windows, axis_named, row_major, tile_of
from .planning.space import divisors
from .planning.staging import aligned, staged

_MOST_ZERO_BLOCKS = 16
"""Of each slice. Sub fills a word a cycle, so more would take longer than another store."""


@attrs.frozen
class _Patches(Operand):
    """The image under each tap of the filter. It lies in a *frame*, which has zeros round it."""

    taps: Dims
    sides: Dims
    """The batch, and then the height and width of the result, as the first positions of the frame's."""
    stride: int
    corner: tuple[int, int]
    """Where in the frame the padded image starts."""

    @property
    def unspread(self) -> Dims:
        return self.taps

    @property
    def stacked(self) -> Dims:
        return tuple(tap for tap in self.taps if tap.size > 1)

    @property
    def phases(self) -> Dims:
        return dims(PhaseY=self.stride, PhaseX=self.stride)

    @property
    def frame(self) -> Mapping:
        (batch, down, across), (y, x) = self.sides, self.phases
        return m[
            batch.axis,
            down.axis,
            y.axis,
            across.axis,
            x.axis,
            row_major(self.dims[-1:], self.pitch // self.stride),
        ]

    def blank(self, ctx: Context) -> HbmTensor:
        return HbmTensor.new(self.dtype, self.frame)

    def load(self, ctx: Context, data: Any, windows: Windows, where: Placement) -> DmTensor:
        target = DmTensor.new(self.dtype, *where)
        spans = [windows.get(tap, Window(0, 1)) for tap in self.taps]
        for tap in product(*(range(span.size) for span in spans)):
            view, part = (
                tile_of(data, [dim for dim in (self.sides[0], self.dims[-1]) if dim in windows], windows),
                target,
            )
            for at, (side, phase) in enumerate(zip(self.sides[1:], self.phases, strict=True)):
                shift, offset = divmod(self.corner[at] + spans[at].start + tap[at], self.stride)
                start, count = windows.get(side, Window(0, 1))
                view = view.tile(start + shift, side.axis, count) if count < side.whole else view
                view = view.tile(offset, phase.axis, 1) if self.stride > 1 else view
                part = (
                    part.tile(tap[at], self.taps[at].first(spans[at].size), 1) if spans[at].size > 1 else part
                )
            view.to_dm_view(ctx.tdma, part)
        return target


def _side(needed: int, size: int, results: int, stride: int, unit: int) -> int:
    """The frame's, in pixels. If that costs little, the image's and the result's divide it, for SDK 0.6."""
    even = round_up(needed, lcm(size, results * stride, unit))
    return even if even <= 3 * needed else round_up(needed, lcm(stride, unit))


def _zeros(ctx: Context, dtype: DType, size: int) -> HbmTensor:
    """So many, which are whole blocks."""
    Blocks, Block = dims(Blocks=dtype.nbytes(size) // HBM_BLOCK_BYTES, Cell=dtype.elements(HBM_BLOCK_BYTES))
    step = max(each for each in divisors(Blocks.size) if each <= SLICES_PER_CHIP * _MOST_ZERO_BLOCKS)
    each = ceil_div(step, SLICES_PER_CHIP)
    slices, own = padded_to(Blocks.first(step), SLICES_PER_CHIP * each).split(each)
    where = slices.split(SLICES_PER_CHIP // CLUSTERS)
    source = DmTensor.new(dtype, *where, m[own, Block.axis])
    source.memset(0, ctx.sub)
    zeros = HbmTensor.new(dtype, row_major((Blocks, Block)))
    for at in rounds(ctx, Blocks.size // step):
        source.to_hbm_view(ctx.tdma, tile_of(zeros, [Blocks], {Blocks: Window(at * step, step)}))
    return zeros


def _framed(ctx: Context, x: HbmTensor, image: Operand, patches: _Patches, padding: int) -> HbmTensor:
    batch, height, width, channels = image.dims
    Pixel = axis_named("Pixel", image.pitch or channels.size)
    Down, Across = (axis_named(side.name, side.whole * patches.stride) for side in patches.sides[1:])
    rows, columns = Dim(Down.name, height.size, Down.size), Dim(Across.name, width.size, Across.size)
    source = staged(ctx, x, image).reshape(
        m[batch.axis, rows.first(rows.size), columns.first(columns.size), Pixel]
    )
    if (rows.size, columns.size) == (Down.size, Across.size):
        return source.reshape(patches.frame)
    size, element = patches.frame.size, m[batch.axis, Down, Across, Pixel]
    frame = _zeros(ctx, x.dtype, size).reshape(element) if padding else HbmTensor.new(x.dtype, element)
    top, left = (start + padding for start in patches.corner)
    source.to_hbm_view(ctx.tdma, frame.tile(top, Down, rows.size).tile(left, Across, columns.size))
    return frame.reshape(patches.frame)


@factory
def conv2d(
    batch: int,
    height: int,
    width: int,
    channels: int,
    filters: int,
    size: int,
    *,
    stride: int = 1,
    padding: int = 0,
    dtype: DType = bf16,
    out: DType | None = None,
) -> Kernel:
    """A kernel that correlates `x[batch, height, width, channels]` with `w[filters, size, size, channels]`.

    The result is `(batch, rows, columns, filters)`, with `(height + 2 * padding - size) // stride + 1` rows,
    and columns likewise. The types are those of `einsum`.

    Args:
        padding: The zeros on each of the four sides.
    """
    check_sizes(
        batch=batch, height=height, width=width, channels=channels, filters=filters, size=size, stride=stride
    )
    if isinstance(padding, bool) or not isinstance(padding, Integral) or padding < 0:
        raise ArgumentError(f"padding must be a whole number of at least 0, not {padding!r}")
    if size > min(height, width) + 2 * padding:
        raise ArgumentError(
            f"a filter of size {size:,} does not fit an image of {height:,} x {width:,}, padded by {padding}"
        )
    B, H, W, C, F, TapY, TapX = dims(B=batch, H=height, W=width, C=channels, F=filters, TapY=size, TapX=size)
    stride, padding = int(stride), int(padding)
    Y, X = dims(
        **{name: (side.size + 2 * padding - size) // stride + 1 for name, side in (("Y", H), ("X", W))}
    )
    problem = dense_problem((B, Y, X, C), (F, C), (B, Y, X, F), dtype, out)
    image, patches = aligned((B, H, W, C), dtype), None
    if (size, stride, padding) != (1, 1, 0):
        pixel = image.pitch or C.size
        # The image's rows start on blocks of the frame, so that they are written as whole ones.
        unit = (
            HBM_BLOCK_BYTES // gcd(HBM_BLOCK_BYTES, dtype.nbytes(pixel))
            if padding or H.size % stride or W.size % stride
            else 1
        )
        left = round_up(padding, unit) - padding
        down = _side(H.size + 2 * padding, H.size, Y.size, stride, 1)
        across = _side(left + W.size + 2 * padding, W.size, X.size, stride, unit)
        sides = B, Y._replace(whole=down // stride), X._replace(whole=across // stride)
        taps, kept = (TapY, TapX) if size > 1 else (), tuple(dim for dim in sides if dim.size > 1)
        patches = _Patches(
            (*taps, *kept, C), dtype, (TapY, TapX), sides, stride, (0, left), pitch=pixel * stride
        )
        last = (F,) if filters > 1 else ()
        problem = attrs.evolve(problem, a=patches, b=aligned((*last, *taps, C), dtype), result=kept + last)
        check_fits(
            (dims(Frame=patches.frame.size), dtype), (image.dims, dtype), (problem.result, problem.out)
        )
    (plan,) = plans(problem)
    Image, Filters = row_major((B, H, W, C)), row_major((F, TapY, TapX, C))

    @device(macs=problem.macs)
    def conv2d(
        ctx: Context, x: Annotated[HbmTensor, dtype, Image], w: Annotated[HbmTensor, dtype, Filters]
    ) -> HbmTensor:
        source = _framed(ctx, x, image, patches, padding) if patches else x
        return multiply(ctx, plan, source, w).reshape(row_major((B, Y, X, F)))

    return conv2d
