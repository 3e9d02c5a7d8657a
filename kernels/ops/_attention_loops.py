"""Takes attention's operands through the slices: sets of heads, blocks of tokens, and chunks of keys."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from rngd_jit import Axis, Context, DmTensor, HbmTensor, Mapping, axes, bf16, i32, m, pad, resize
from rngd_jit.chip import DM_WORD_BYTES

from .._common import ceil_div, round_up
from .._loops import rolled
from ._attention_passes import OWN, Layout, Masking, Softmax
from ._attention_plan import OWN_ROWS, Plan
from ._counting import counted
from ._cutting import CLUSTERS, Outlet, axes_of, filled, ragged, window, word_aligned
from .moving import Tensor, place, store, write

_MOST_UNROLLED = 24
"""Chunks, each of about 20 instructions."""
_FEW_COPIES = 16
"""DMA makes so many at no cost beyond their bytes."""


class Axes(NamedTuple):
    """The caller's. One that its tensors lack has size 1."""

    heads: Axis
    rows: Axis
    keys: Axis
    head: Axis


class Operands(NamedTuple):
    q: Tensor
    keys: Tensor
    values: Tensor
    mask: Tensor | None = None
    own_key: Tensor | None = None
    own_value: Tensor | None = None

    def with_heads(self, change: Callable[[Tensor], Tensor]) -> Operands:
        """With `change` made to all but the mask."""
        held = {name: x for name, x in self._asdict().items() if x is not None and name != "mask"}
        return self._replace(**{name: change(x) for name, x in held.items()})


class Attention:
    """The instructions of one plan."""

    def __init__(self, ctx: Context, plan: Plan, named: Axes, scale: float) -> None:
        self._ctx, self._plan, self._axes, self._layout = ctx, plan, named, Layout(plan, scale)
        self._cluster, self._heads = self._layout.spread(resize(named.heads, plan.heads))
        self._Head = pad(named.head, plan.width)
        self._tokens = named.keys if plan.problem.is_causal else axes(Token=1)[0]
        keys = named.keys
        self._Shown = Axis(keys.name, round_up(keys.size, i32.elements(DM_WORD_BYTES)))

    def run(self, given: Operands) -> Tensor:
        ctx, plan, named = self._ctx, self._plan, self._axes
        sets, blocks = plan.problem.heads // plan.heads, list(plan.blocks())
        whole, is_cut = m[*axes_of(given.q)], sets * plan.chunks > 1
        given = given.with_heads(lambda x: self._loadable(x, named.head, is_cut))
        if given.mask is not None:
            mask = self._loadable(given.mask, named.keys, is_cut)
            if isinstance(mask, HbmTensor) and named.keys != self._Shown:
                mask = mask.reshape(pad(self._Shown, mask.element.size))
            given = given._replace(mask=mask)
        counters = self._counters() if plan.problem.is_causal else None
        if sets * len(blocks) == 1:
            return self._block(given, counters, 0, *blocks[0])
        result = Outlet(bf16, whole, self._tokens, plan.step)
        for at in rolled(ctx, 1, 0, sets) if sets * plan.chunks > _MOST_UNROLLED else range(sets):
            for first, count, seen in blocks:
                averages = self._block(given, counters, at * plan.heads, first, count, seen)
                write(
                    ctx, averages, window(result.tile(first, count), named.heads, at * plan.heads, plan.heads)
                )
        return result.whole(ctx)

    def _loadable(self, x: Tensor, inner: Axis, is_cut: bool) -> Tensor:
        """`x`, or a copy in HBM, which alone can be cut anywhere."""
        if inner.size % x.dtype.elements(DM_WORD_BYTES):
            return word_aligned(self._ctx, x, inner, 0)
        if is_cut and isinstance(x, DmTensor):
            return store(self._ctx, x, m[*(axis for axis in axes_of(x) if axis != inner), inner])
        return x

    def _counters(self) -> tuple[DmTensor, DmTensor]:
        """The numbers from 0 in every slice, and each query's place in its block."""
        plan, layout = self._plan, self._layout
        each = max(plan.each, i32.elements(DM_WORD_BYTES))
        (Place,) = axes(Place=plan.block // plan.each * each)
        longest = plan.ring * plan.share_of(min(plan.chunk, plan.problem.keys))
        numbers = counted(self._ctx, max(Place.size, longest), layout.cluster, layout.slice)
        Slices, Each = Place.split(each)
        Side, Ring = Slices.split(plan.token_ring)
        source, target = (pad(1, CLUSTERS), Side) if plan.across == "tokens" else (layout.cluster,) * 2
        first = numbers.reshape(source, m[layout.heads, pad(1, plan.ring)], pad(Place, numbers.element.size))
        element = m[plan.queries // each, Each] if plan.each > 1 else Each
        dealt = first.to_dm(self._ctx.tdma, m[layout.heads, plan.row_ring, Ring], element, cluster=target)
        return numbers, layout.own(dealt, layout.Query if plan.each > 1 else pad(1, each))

    def _block(
        self,
        given: Operands,
        counters: tuple[DmTensor, DmTensor] | None,
        head: int,
        first: int,
        count: int,
        seen: int,
    ) -> DmTensor:
        """What `count` tokens from `first` make of the first `seen` keys, in the set of heads from `head`."""
        ctx, plan, layout, named = self._ctx, self._plan, self._layout, self._axes
        given = given.with_heads(lambda x: window(x, named.heads, head, plan.heads))
        Slices, Each = pad(resize(self._tokens, count), plan.block).split(plan.each)
        Side, Tokens = Slices.split(plan.token_ring)
        Rows, Row = pad(named.rows, plan.row_ring * plan.rows).split(plan.rows)
        element = m[pad(Row, plan.queries // plan.each), Each, self._Head]
        cluster, rings = Side if plan.across == "tokens" else self._cluster, m[self._heads, Rows, Tokens]
        q = window(given.q, self._tokens, first, count)
        queries = self._queries(q, m[CLUSTERS] if plan.across == "keys" else cluster, rings, element)
        softmax = Softmax(ctx, layout, queries, ceil_div(seen, plan.chunk))

        # The chunks that need steps of their own go first, and all others may then share a rolled loop.
        alike = (first if counters else seen) // plan.chunk
        for start in range(alike * plan.chunk, seen, plan.chunk):
            length = min(plan.chunk, seen - start)
            horizon = counters and layout.horizon(ctx, *counters, plan.share_of(length), start - first)
            self._chunk(softmax, given, start, length, start == alike * plan.chunk, horizon)
        leading = int(alike * plan.chunk == seen)
        if leading:
            self._chunk(softmax, given, 0, plan.chunk, is_first=True)
        unrolled = max(2, _MOST_UNROLLED // (2 * ceil_div(plan.problem.tokens, plan.block)))
        for at in rolled(ctx, unrolled, 0, alike - leading):
            self._chunk(softmax, given, (at + leading) * plan.chunk, plan.chunk, is_first=False)

        if plan.across != "keys":
            return softmax.result().reshape(cluster, m[rings, pad(1, plan.parts)], element)
        Parts, Some = layout.shared_out(element / plan.width)
        return softmax.result().reshape(cluster, m[rings, Parts], m[Some, self._Head])

    def _queries(self, q: Tensor, cluster: Mapping, rings: Mapping, element: Mapping) -> DmTensor:
        """With a copy in each part."""
        plan, layout = self._plan, self._layout
        is_dense = plan.queries == plan.rows * plan.each and plan.width == plan.problem.size
        if is_dense or plan.parts <= _FEW_COPIES:
            return self._loaded(q, cluster, m[rings, plan.parts], element)
        # The switch can pass pieces round only once their padding is live.
        Cells = m[layout.Query, layout.Col]
        first = self._loaded(q, cluster, m[rings, pad(1, plan.parts)], element)
        return place(
            self._ctx,
            first.reshape(layout.cluster, layout.firsts, Cells),
            layout.cluster,
            layout.slice,
            Cells,
        )

    def _chunk(
        self,
        softmax: Softmax,
        given: Operands,
        start: int,
        count: int,
        is_first: bool,
        masking: Masking | None = None,
    ) -> None:
        plan, Keys, share = self._plan, self._axes.keys, self._plan.share_of(count)
        rows = share + OWN_ROWS * (is_first and plan.problem.has_own)
        if given.mask is not None:
            masking = self._layout.bias(self._ctx, self._mask(given.mask, start, count, rows), rows)
        cluster, Ring, Parts, Share = self._dealt(Keys, count, share)
        where = cluster, m[self._heads, Ring, Parts], m[pad(Share, rows), self._Head]
        keys, values = (
            self._loaded(window(x, Keys, start, count), *where, count < plan.loaders * share, rows > share)
            for x in (given.keys, given.values)
        )
        for own, chunk in ((given.own_key, keys), (given.own_value, values)):
            if own is not None and is_first:
                self._append(own, chunk)
        softmax.take(keys, values, masking, is_first)

    def _dealt(self, axis: Axis, count: int, share: int) -> tuple[Mapping, Mapping, Mapping, Mapping]:
        """So many positions of `axis`, over the clusters, a ring, the parts and one slice's share."""
        plan = self._plan
        Loaders, Share = ragged(axis, count, plan.loaders, share)
        Rest, Ring = Loaders.split(plan.ring)
        Side, Parts = Rest.split(plan.parts)
        return {"keys": Side, "tokens": m[CLUSTERS]}.get(plan.across, self._cluster), Ring, Parts, Share

    def _loaded(
        self,
        x: Tensor,
        cluster: Mapping,
        slice: Mapping,
        element: Mapping,
        is_ragged: bool = False,
        is_written: bool = False,
    ) -> DmTensor:
        """`x` under these mappings, with zeros in the padding that is summed over."""
        needs_zeros = is_ragged or (x.dtype == bf16 and self._Head.size > self._axes.head.size)
        if not needs_zeros and not is_written:
            return place(self._ctx, x, cluster, slice, element)
        where = self._layout.cluster, self._layout.slice
        return filled(self._ctx, x, where, (cluster, slice, element), 0 if needs_zeros else None)

    def _append(self, own: Tensor, chunk: DmTensor) -> None:
        """Copies a row for each head to the end of every slice's share."""
        plan = self._plan
        (Row,) = axes(Row=chunk.element.size // plan.width)
        cluster = m[CLUSTERS] if plan.across == "keys" else self._cluster
        rows = chunk.reshape(cluster, m[self._heads, plan.ring * plan.parts], m[Row, self._Head])
        own.to_dm_view(self._ctx.tdma, rows.tile(Row.size - OWN_ROWS, Row, OWN_ROWS))

    def _mask(self, mask: Tensor, start: int, count: int, rows: int) -> DmTensor:
        """For all the keys that pass a slice, in whole words. Each loader has so many `rows`."""
        ctx, plan, layout = self._ctx, self._plan, self._layout
        share, shown = plan.share_of(count), round_up(count, i32.elements(DM_WORD_BYTES))
        cluster, Ring, Parts, Share = self._dealt(self._Shown, shown, share)
        where = cluster, m[self._heads, plan.ring, Parts], m[Ring, pad(Share, rows)]
        loaded = self._loaded(
            window(mask, self._Shown, start, shown), *where, shown < plan.loaders * share, rows > share
        )
        if rows > share:
            Loader, Row = axes(Loader=plan.ring, Row=rows)
            Last = resize(Row, OWN_ROWS)
            marks = DmTensor.new(i32, layout.cluster, layout.slice, Last)
            marks.memset(OWN, ctx.sub)
            ends = layout.own(loaded, m[Loader, Row]).tile(share, Row, OWN_ROWS)
            ctx.sub.begin(marks).fetch(Loader, Last).collect().commit_trim(Last).commit_view(ends)
        return loaded
