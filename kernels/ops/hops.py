"""The moves that take one instruction, or none."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from math import gcd

from rngd_jit import Context, DmTensor, DType, Mapping, MappingError, SwitchConfig, axes, chip, m, pad
from rngd_jit.mapping import digits
from rngd_jit.mapping.terms import symbols, weighted

from .._common import ceil_div, padded, round_up
from .._tiling import power_of_two
from .layouts import (
    Layout,
    Tensor,
    as_copies,
    in_same_slices,
    innermost,
    layout_of,
    live_terms,
    opened,
    renamed,
    runs_alike,
    word,
)

Hop = Callable[[Context, Tensor, Layout], Tensor]


def hops(source: Layout, target: Layout) -> Iterator[Hop]:
    """Those that are worth a trial."""
    if in_same_slices(source, target):
        yield by_renaming if opened(source.element) == opened(target.element) else by_pass
    yield by_dma
    if source.in_hbm or target.in_hbm or not runs_alike(source.element, target.element):
        return
    ring = 1
    while source.slice.split(ring)[0] != target.slice.split(ring)[0]:
        ring *= 2
    # The trial finds which of these, if any, gives the target's slices.
    if source.cluster == target.cluster and 1 < ring <= chip.SLICES_PER_NETWORK:
        for inner in (1 << power for power in range(ring.bit_length() - 1)):
            for kind in (SwitchConfig.Broadcast1, SwitchConfig.Transpose, SwitchConfig.InterTranspose):
                yield partial(by_switch, kind, ring // inner, inner)


def by_renaming(ctx: Context, x: Tensor, target: Layout) -> Tensor:
    assert isinstance(x, DmTensor)
    return renamed(x, target)


def by_dma(ctx: Context, x: Tensor, target: Layout) -> Tensor:
    if target.in_hbm:
        return x.to_hbm(ctx.tdma, target.element)
    if not isinstance(x, DmTensor):
        return x.to_dm(ctx.tdma, target.cluster, target.slice, target.element)
    (Own,) = axes(Cluster=target.cluster.size)
    is_copied = (
        not x.hides_slices
        and x.cluster == m[Own.size]
        and not digits.mentions(target.cluster.terms, layout_of(x).terms)
    )
    if not is_copied or Own.size == 1 or (not symbols(target.cluster.terms) and target.cluster != x.cluster):
        return x.to_dm(ctx.tdma, target.slice, target.element, cluster=target.cluster)
    # Unless the copies have a name, both clusters read the first one's, and so must sync.
    return (
        x.reshape(Own, x.slice, x.element).to_dm(ctx.tdma, target.slice, target.element).reshape(*target[:3])
    )


def _packets(element: Mapping, dtype: DType) -> tuple[Mapping, Mapping]:
    """The time and packet that write all of `element`, without the steps that are only padding."""
    row = element.terms[-1]
    size = gcd(row.size, dtype.elements(chip.FLIT_BYTES), round_up(row.live, word(dtype)))
    time, packet = element.split(max(size, word(dtype)))
    return Mapping(tuple(term._replace(size=term.live) for term in time.terms)), packet


def by_pass(ctx: Context, x: Tensor, target: Layout) -> Tensor:
    """Gives each slice's cells a new order or new padding."""
    assert isinstance(x, DmTensor)
    element, dtype = target.element, x.dtype
    is_aligned = element.terms[-1].size % word(dtype) == 0
    if innermost(element) is None or (is_aligned and runs_alike(x.element, element)):
        time, packet = _packets(element, dtype)
        return renamed(
            ctx.main.begin(x).fetch(time, packet).collect().commit_trim(packet).commit(element), target
        )
    # The transpose engine makes a word of the target from several reads, each of which has up to 8 columns.
    words, rows = element.split(word(dtype))
    if not is_aligned and len(element.terms) > 2 and any(term.is_padded for term in element.terms):
        raise MappingError(
            f"no loops follow words that run over both the rows and the padding of {element!r}"
        )
    if not is_aligned:  # a word runs over a row's end, so no edge in the slices may cut the rows
        x = x.reshape(as_copies(x.cluster.terms, ()), as_copies(x.slice.terms, ()), x.element)
    outer, columns, end = list(live_terms(words)), m[1], innermost(x.element)
    for at, term in enumerate(outer if is_aligned and end else ()):
        if end and (term.atom, term.stride) == (end.atom, end.stride):
            room = next(own.size for own in words.terms if own[:2] == term[:2])
            count = gcd(room, chip.VECTOR_WIDTH)
            upper, columns = padded(Mapping((term,)), count).split(count)
            outer[at : at + 1] = upper.terms
            break
    flit, time = dtype.elements(chip.FLIT_BYTES), Mapping(tuple(outer))
    turned = (
        ctx.main.begin(x)
        .fetch(m[time, rows], padded(columns, word(dtype)))
        .collect()
        .transpose(m[time, columns], pad(rows, flit))
        .commit_trim(rows)
    )
    return renamed(turned.commit(element), target)


def by_switch(
    kind: Callable[..., SwitchConfig], slice1: int, slice0: int, ctx: Context, x: Tensor, target: Layout
) -> Tensor:
    assert isinstance(x, DmTensor)
    time, packet = _packets(x.element, x.dtype)
    config = kind(slice1, slice0, 1) if kind is SwitchConfig.InterTranspose else kind(slice1, slice0)
    if kind is SwitchConfig.InterTranspose:
        leaving = target.slice.split(slice0)[0].split(slice1)[1]
        time = m[Mapping(digits.without(time.terms, leaving.terms)), leaving]
    stream = ctx.main.begin(x).fetch(time, packet).switch(config, target.slice)
    return stream.collect().commit_trim(packet).commit(target.element)


def broadcasts(source: Layout, target: Layout, dtype: DType) -> Iterator[tuple[Layout, Hop]]:
    """Ways to make copies with the switch, where DMA would read its source once for each.

    Each has the layout in which the slices of a ring hold a piece each, and the hop that passes those round.
    """
    slices, flit = as_copies(target.slice.terms, symbols(source.terms)), dtype.elements(chip.FLIT_BYTES)
    for at, (term, stride) in enumerate(weighted(slices.terms)):
        most = power_of_two(term.live)
        counts = () if term.atom else {most, max(1, min(most, chip.SLICES_PER_PE // stride))} - {1}
        for count, unit in product(sorted(counts), (flit, word(dtype))):
            # Pieces that are not whole flits are slow, and pay only if the source has them already.
            length = round_up(ceil_div(target.element.size, count), unit)
            if unit == flit or length == source.element.size:
                pieces, piece = pad(target.element, count * length).split(length)
                rest = term._replace(size=term.size // count, live=ceil_div(term.live, count))
                ring = Mapping((*slices.terms[:at], rest, *pieces.terms, *slices.terms[at + 1 :]))
                yield Layout(target.cluster, ring, piece), partial(_passed_round, count, stride)


def _passed_round(count: int, stride: int, ctx: Context, x: Tensor, target: Layout) -> Tensor:
    assert isinstance(x, DmTensor)
    # A card can hang on a ring with dead slices, so those that hold padding are named as live too.
    Ring, From, To, Part, Piece = axes(
        Ring=x.slice.size // count // stride, From=count, To=count, Part=stride, Piece=x.element.size
    )
    time, packet = Piece.split(gcd(Piece.size, x.dtype.elements(chip.FLIT_BYTES)))
    whole = (
        ctx.main.begin(x.reshape(target.cluster, m[Ring, From, Part], Piece))
        .fetch(time, packet)
        .switch(SwitchConfig.Broadcast1(slice1=count, slice0=stride), m[Ring, To, Part])
        .collect()
        .commit_trim(packet)
        .commit(m[From, Piece])
    )
    if whole.element.size == target.element.size:
        return renamed(whole, target)
    return renamed(whole, target.holding(pad(target.element, whole.element.size))).unpad(target.element)
