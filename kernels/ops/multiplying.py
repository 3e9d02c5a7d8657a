"""A contraction in the layout that one operand has already, for a kernel that lays out its own weights."""

from collections.abc import Callable, Collection
from functools import lru_cache, partial
from math import gcd, inf
from typing import NamedTuple

from rngd_jit import Context, DmTensor, DType, LaneMode, Mapping, chip, m
from rngd_jit.chip import Topology
from rngd_jit.mapping.terms import Symbol, size_of, symbols

from .._common import padded
from .._tiling import power_of_two
from .layouts import Layout, Tensor, as_copies, has_only, layout_of, live_terms, renamed
from .moving import place
from .shapes import count, joint_shape
from .trials import one_chip, trial


class InPlace(NamedTuple):
    cycles: float
    run: Callable[[], DmTensor]


def in_place(ctx: Context, a: Tensor, b: Tensor, over: Collection[Symbol]) -> InPlace | None:
    """The contraction, if the larger operand can go to the TRFs as it lies. The other is brought to it.

    That takes whole sums in each slice, innermost and in whole flits.
    """
    streamed, held = sorted((a, b), key=lambda x: count(joint_shape(x)))
    if not over or not isinstance(held, DmTensor) or held.hides_slices or a.dtype != b.dtype:
        return None
    terms, shared = held.element.terms, joint_shape(a).keys() & joint_shape(b).keys()
    summed = tuple(term for term in terms if not set(over).isdisjoint(symbols([term])))
    is_local = shared.issuperset(over) and set(over).isdisjoint(symbols(layout_of(held).space))
    is_whole = terms[-len(summed) :] == summed and not any(term.is_padded for term in summed)
    if not is_local or not is_whole or size_of(summed) % held.dtype.elements(chip.FLIT_BYTES):
        return None
    cycles = _cycles(
        a.dtype, layout_of(streamed).opened(), layout_of(held).opened(), len(summed), one_chip(ctx)
    )
    return InPlace(cycles, partial(_product, ctx, streamed, held, len(summed))) if cycles < inf else None


@lru_cache(maxsize=256)
def _cycles(dtype: DType, streamed: Layout, held: Layout, inner: int, topology: Topology) -> float:
    return trial(
        lambda ctx: _product(ctx, streamed.new(dtype), DmTensor.new(dtype, *held[:3]), inner), topology
    )


def _product(ctx: Context, streamed: Tensor, held: DmTensor, inner: int) -> DmTensor:
    """The last `inner` terms of the element are summed."""
    shape, own = joint_shape(streamed), joint_shape(held)
    Summed, kept = Mapping(held.element.terms[-inner:]), live_terms(Mapping(held.element.terms[:-inner]))
    Batch, Columns = (Mapping(tuple(t for t in kept if has_only(t, shape) == side)) for side in (True, False))
    Rows = m[1, *(positions for axis, positions in shape.items() if axis not in own)]
    # The lanes take neighbours along one axis, so that sums leave in whole words.
    last = Mapping(Columns.terms[-1:])
    lanes = gcd(chip.LANES, last.size)
    lanes = lanes if lanes >= chip.NARROW_WIDTH else min(chip.LANES, power_of_two(last.size))
    Groups, Lane = padded(last, lanes).split(lanes)
    Reuse = m[Mapping(Columns.terms[:-1]), Groups]
    cluster, slices = (as_copies(level.terms, shape) for level in (held.cluster, held.slice))
    rows = place(ctx, streamed, cluster, slices, Mapping(m[Batch, Rows, Summed].terms))
    Steps, Packet = Summed.split(gcd(Summed.size, held.dtype.elements(2 * chip.FLIT_BYTES)))
    stationary = ctx.main.begin(held).fetch(m[Lane, Batch, Reuse], Summed).collect().to_trf(Lane)
    return (
        ctx.main.begin(renamed(rows, layout_of(held).holding(rows.element)))
        .fetch(m[Batch, Rows, Steps], Packet)
        .collect()
        .contract_outer(stationary, m[Batch, Rows, Steps, Reuse], Packet)
        .contract_packet(m[1])
        .contract_time(m[Batch, Rows, Reuse])
        .contract_lane(LaneMode.Interleaved)
        .commit_trim()
        .commit()
    )
