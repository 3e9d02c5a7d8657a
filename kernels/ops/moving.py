"""Moves a tensor from one layout to another."""

from math import inf
from typing import cast

from rngd_jit import (
    ArgumentError,
    ConstraintError,
    Context,
    DmTensor,
    HbmTensor,
    Mapping,
    MappingError,
    Padding,
    chip,
    m,
)
from rngd_jit.chip import Topology
from rngd_jit.language.reusing import reused
from rngd_jit.mapping import MappingLike, digits
from rngd_jit.mapping.terms import Symbol, blank, symbols, whole
from rngd_jit.origin import block
from rngd_jit.timing.models import SILICON, Model

from .._common import ceil_div
from .hops import by_dma
from .layouts import Layout, in_hbm, layout_of, opened, shape_of
from .layouts import Tensor as Tensor
from .routes import Router, row_major
from .trials import cycles, one_chip

_MOST_REUSED = chip.DM_BYTES // 64
"""Bytes of each slice, for a copy that stays in DM in case another block wants the same."""


@block
def place(
    ctx: Context, tensor: Tensor, cluster: MappingLike, slice: MappingLike, element: MappingLike
) -> DmTensor:
    """`tensor` in DM under these mappings, by the way of least cost. Digits that only they have are copies.

    The result may share the tensor's cells, so it is only for reading.
    """
    target = Layout(m[cluster], m[slice], m[element])
    if not isinstance(tensor, HbmTensor | DmTensor):
        raise ArgumentError(f"place takes a tensor in HBM or DM, not {tensor!r}")

    def move() -> DmTensor:
        return cast(DmTensor, moved(ctx, tensor, target))

    is_small = tensor.dtype.nbytes(target.element.size) <= _MOST_REUSED
    return reused(tensor, target, move) if is_small else move()


def place_cycles(
    tensor: Tensor, cluster: Mapping, slice: Mapping, element: Mapping, model: Model = SILICON
) -> int:
    """Of the instructions that `place` would issue, one after another, with their syncs between clusters."""
    dtype, source = tensor.dtype, layout_of(tensor)
    topology = Topology(pes=cluster.size * slice.size // chip.SLICES_PER_PE)
    return round(cycles(lambda ctx: place(ctx, source.new(dtype), cluster, slice, element), topology, model))


def moved(ctx: Context, x: Tensor, target: Layout, into: HbmTensor | None = None) -> Tensor:
    """The last step writes `into` a tensor of the target's layout, if there is one."""
    source = layout_of(x)
    if digits.missing(source.terms, target.terms):
        return by_dma(ctx, x, target)  # which says what would be dropped
    router = Router(x.dtype, one_chip(ctx))
    route = router.route(*(each.opened() for each in (source, target)))
    if not route.steps or route.steps[0][0] is not by_dma:
        x = unshifted(ctx, x)
    if not route.steps and route.cycles < inf and into is None:
        return x
    # Where there is no route, DMA says why.
    *steps, (last, _) = route.steps if route.steps and route.cycles < inf else ((by_dma, target),)
    try:
        for hop, layout in steps:
            x = hop(ctx, x, layout)
        if into is None:
            return last(ctx, x, target)
    except ConstraintError:
        # A trial cannot know where a tile starts. Between places in HBM, that may be any byte.
        if route.cycles == inf or not source.in_hbm or layout_of(x) != source:
            raise
        return moved(ctx, x.to_hbm(ctx.tdma, row_major(shape_of(source), x.dtype)), target, into)
    x.to_hbm_view(ctx.tdma, into)
    return into


def unshifted(ctx: Context, x: Tensor) -> Tensor:
    """A tile of slices or clusters lies elsewhere than its mappings say, so it is moved to where they do."""
    if not isinstance(x, DmTensor) or not x.hides_slices:
        return x
    return x.to_dm(ctx.tdma, opened(x.slice), opened(x.element), cluster=opened(x.cluster))


def copy_into(ctx: Context, x: Tensor, target: DmTensor) -> None:
    """Writes only the target's live cells, so its padding keeps what it held."""
    router, source, wanted = Router(x.dtype, one_chip(ctx)), layout_of(x).opened(), layout_of(target).opened()
    if router.tried(by_dma, source, wanted).cycles == inf:
        shape = shape_of(source)
        x = store(
            ctx, x, row_major({axis: shape[axis] for axis in shape_of(wanted) if axis in shape}, x.dtype)
        )
    x.to_dm_view(ctx.tdma, target)


def store(ctx: Context, x: Tensor, element: Mapping) -> HbmTensor:
    """All of `x` at once, into a new tensor in HBM."""
    write(ctx, x, y := HbmTensor.new(x.dtype, element, chip=x.chip))
    return y


def write(ctx: Context, x: Tensor, target: HbmTensor) -> None:
    if lacking := digits.missing(target.element.terms, layout_of(x).terms):
        raise MappingError(
            f"the target {target.element!r} has {Mapping(lacking)!r}, which the tensor "
            f"{Mapping(layout_of(x).terms)!r} lacks; a store makes no copies"
        )
    x, target = _with_padding(x, target)
    moved(ctx, x, in_hbm(target.element), target)


def _with_padding(x: Tensor, target: HbmTensor) -> tuple[Tensor, HbmTensor]:
    """With the padding of the target's rows as live, so that the slice at their end writes whole blocks."""
    *outer, row = target.element.terms or [blank(1)]
    if (
        not isinstance(x, DmTensor)
        or not isinstance(row.atom, Symbol)
        or row.atom not in x.slice.axes + x.cluster.axes
    ):
        return x, target
    own = [term for term in layout_of(x).terms if row.atom in symbols([term])]
    is_plain = row.kind is Padding.Top and row.stride == 1 and row.live == row.atom.size < row.size
    if (
        not is_plain
        or any(t.atom != row.atom or t.window for t in own)
        or max(t.stride * t.size for t in own) < row.size
    ):
        return x, target
    Row, top = Symbol(f"{row.atom.name}_padded", row.size), max(own, key=lambda term: term.stride)

    def widened(mapping: Mapping) -> Mapping:
        terms = (t._replace(live=ceil_div(row.size, t.stride)) if t == top else t for t in mapping.terms)
        return Mapping(tuple(t._replace(atom=Row) if t.atom == row.atom else t for t in terms))

    return x.reshape(*map(widened, layout_of(x)[:3])), target.reshape(Mapping((*outer, whole(Row))))
