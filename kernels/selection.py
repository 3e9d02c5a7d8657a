"""The `k` largest of each row, and where they are."""

from functools import lru_cache
from math import inf
from typing import Annotated

from rngd_jit import (
    ArgumentError,
    Axis,
    Context,
    DmTensor,
    DType,
    FxpBinaryOp,
    HbmTensor,
    IntraSliceReduceOpI32,
    Kernel,
    Mapping,
    VrfTensor,
    axes,
    device,
    f32,
    i32,
    m,
    pad,
    resize,
)
from rngd_jit.chip import DM_WORD_BYTES, SLICES_PER_CHIP, SLICES_PER_CLUSTER
from rngd_jit.compiler import sketch

from ._common import ceil_div, check_choice, check_sizes, factory, padded, round_up
from ._loops import rolled
from ._tiling import power_of_two
from ._topk_plan import MOST_COLUMNS, WORD, Plan, Problem, plans
from ._topk_steps import LOWEST, Finder, Word, as_floats, as_keys, narrowed, packets, paired
from ._vector import FLOATS, WAYS
from .ops._counting import counted, renamed, tagged
from .ops._cutting import CLUSTERS, Outlet, filled, ragged, window, word_aligned
from .ops.moving import store, write

_MOST_TIMED = 3
_NEAR = 1.2
"""A plan is timed in full only if its floor is at most so many times the lowest."""


@factory
def topk(rows: int = 1, cols: int = 150000, k: int = 50, *, dtype: DType = f32) -> Kernel:
    """The `k` largest of each row of `x[rows, cols]`, in descending order, and their i32 indices.

    Of equal values the first comes first. NaNs are all equal and above infinity, and -0 is below +0.
    """
    check_sizes(rows=rows, cols=cols, k=k)
    check_choice("dtype", dtype, FLOATS)
    if k > cols:
        raise ArgumentError(f"k may be at most cols, {cols:,}, not {k:,}")
    plan = _chosen(Problem(int(rows), int(cols), int(k), dtype))
    R, C = axes(R=rows, C=cols)

    @device()
    def topk(ctx: Context, x: Annotated[HbmTensor, dtype, m[R, C]]) -> tuple[HbmTensor, HbmTensor]:
        return Search(ctx, plan).run(x)

    return topk


@lru_cache(maxsize=256)
def _chosen(problem: Problem) -> Plan:
    rows, cols, k, dtype = problem
    if cols > MOST_COLUMNS // 2 or not (found := plans(problem)):
        raise ArgumentError(
            f"the candidates for k = {k:,} of cols = {cols:,} do not fit a cluster; take the largest of "
            "each part of a row, and then of those"
        )

    def cycles(plan: Plan) -> int:
        return sketch.predict(
            lambda ctx, _: Search(ctx, plan).run(HbmTensor.new(dtype, m[axes(R=rows, C=cols)]))
        )

    near = [plan for floor, plan in found[:_MOST_TIMED] if floor <= _NEAR * found[0][0]]
    return min(near, key=cycles) if len(near) > 1 else near[0]


class Search:
    """The instructions of one plan.

    A row's `k` largest cells lie under the `k` largest nodes of any level of a tree of maxima, if ties go
    to the first. So each level's winners name the children that are gathered from the level below.
    """

    def __init__(self, ctx: Context, plan: Plan) -> None:
        self._ctx, self._plan, (rows, _, k, dtype) = ctx, plan, plan.problem
        self._R, self._K, self._Row, Slot = axes(
            R=rows, K=k, Row=plan.each, Slot=ceil_div(plan.batch, plan.each)
        )
        self._Best = padded(self._K, max(dtype.elements(DM_WORD_BYTES), min(WAYS, power_of_two(k))))
        self._cluster, self._groups = self._spread(Slot)
        self._firsts = m[self._groups, pad(1, plan.room)]
        self._finders = [
            Finder(ctx, step, self._cluster, self._groups, self._Row, self._K, self._Best)
            for step in plan.steps
        ]
        top, places = self._finders[0], self._Best.size * any(step.piece for step in plan.steps)
        most = max(
            top.Own.size, WORD * top.Ring.size, places, *plan.fans, WORD * plan.batch * bool(plan.fans)
        )
        self._numbers = counted(ctx, most, self._cluster, m[self._groups, *axes(Spot=plan.room)])
        self._labels = self._top_labels(top)
        self._rows = self._row_numbers() if plan.fans and rows > 1 else None

    def _spread(self, slots: Mapping) -> tuple[Mapping, Mapping]:
        """The Cluster mapping and the outer part of Slice."""
        return pad(slots, SLICES_PER_CHIP // self._plan.room).split(SLICES_PER_CLUSTER // self._plan.room)

    def _dealt(self, count: int) -> tuple[Mapping, Mapping, Mapping]:
        """So many real rows over the clusters, over the groups of slices, and in each."""
        slots, each = padded(resize(self._R, count), self._plan.each).split(self._plan.each)
        return *self._spread(slots), each

    def _top_labels(self, top: Finder) -> DmTensor:
        """The highest level's nodes are simply numbered."""
        ctx, numbers, (Steps, Packet) = self._ctx, self._numbers, packets(top.Own)
        start: VrfTensor | int = 0
        if top.Ring.size > 1:
            (Half,) = axes(Half=WORD)
            first = numbers.reshape(top.cluster, self._firsts, pad(m[top.Ring, Half], numbers.element.size))
            doubled = first.to_dm(ctx.tdma, top.slice, Half).reshape(top.cluster, top.slice, Word)
            start = (
                tagged(ctx.sub, doubled, m[1], Word)
                .vector_fxp(FxpBinaryOp.MulInt, top.Own.size // WORD)
                .vector_final()
                .to_vrf()
            )
        own = renamed(numbers.reshape(top.cluster, top.slice, numbers.element), top.Own)
        stream = tagged(ctx.main, own, m[self._Row if top.step.piece else 1, Steps], Packet)
        return stream.vector_fxp(FxpBinaryOp.AddFxp, start).vector_final().commit_trim(Packet).commit()

    def _row_numbers(self) -> DmTensor:
        """Twice each row's number in its batch."""
        (Half,), numbers, batch = axes(Half=WORD), self._numbers, self._plan.batch
        cluster, groups, each = self._dealt(batch)
        first = numbers.reshape(
            pad(1, CLUSTERS),
            pad(1, SLICES_PER_CLUSTER),
            pad(m[resize(self._R, batch), Half], numbers.element.size),
        )
        dealt = first.to_dm(
            self._ctx.tdma, m[groups, pad(1, self._plan.room)], m[each, Half], cluster=cluster
        )
        return dealt.reshape(self._cluster, self._firsts, m[self._Row, Word])

    def run(self, x: HbmTensor) -> tuple[HbmTensor, HbmTensor]:
        ctx, R, batch, (rows, cols, _, dtype) = self._ctx, self._R, self._plan.batch, self._plan.problem
        (C,) = axes(C=cols)
        if cols % dtype.elements(DM_WORD_BYTES):
            x, (C,) = word_aligned(ctx, x, C, -inf), axes(C=round_up(cols, dtype.elements(DM_WORD_BYTES)))
            x = x.reshape(m[R, pad(C, x.element.size // rows)])
        outlets = [Outlet(kind, m[R, self._K], R, batch) for kind in (dtype, i32)]

        def take(first: int, count: int) -> None:
            cluster, groups, each = self._dealt(count)
            for outlet, best in zip(outlets, self._batch(window(x, R, first, count), C, count), strict=True):
                element = pad(m[each, self._Best], best.element.size)
                write(
                    ctx,
                    best.reshape(cluster, m[groups, pad(1, self._plan.room)], element),
                    outlet.tile(first, count),
                )

        for at in rolled(ctx, 2, 0, rows // batch):
            take(at * batch, batch)
        if rest := rows % batch:
            take(rows - rest, rest)
        return outlets[0].whole(ctx), outlets[1].whole(ctx)

    def _batch(self, x: HbmTensor, C: Axis, count: int) -> tuple[DmTensor, DmTensor]:
        ctx, plan, Row = self._ctx, self._plan, self._Row
        cluster, groups, each = self._dealt(count)
        ring = plan.room if plan.fans else plan.steps[0].ring
        Ring, Own = axes(Ring=ring, Own=plan.own)
        idle, (Slices, Share) = pad(1, plan.room // ring), ragged(C, C.size, ring, plan.own)
        where, layout = (
            (self._cluster, m[self._groups, idle, Ring]),
            (cluster, m[groups, idle, Slices], m[each, Share]),
        )
        loaded = (
            x.to_dm(ctx.tdma, *layout) if C.size == ring * plan.own else filled(ctx, x, where, layout, -inf)
        )
        nodes, levels = loaded.reshape(*where, m[Row, Own]), []
        for fan in plan.fans:
            levels.append(self._kept(nodes, fan, count))
            nodes = self._parents(nodes, fan)
        top, *lower = self._finders
        keys = self._keys(nodes) if not levels else self._shared(top, nodes, plan.loaders, LOWEST)
        best, labels = top.best(
            keys.reshape(top.cluster, top.slice, m[Row, top.Own]), self._labels, self._numbers, not lower
        )
        for finder, level in zip(lower, reversed(levels), strict=True):
            keys, labels = self._children(level, labels, count)
            keys, labels = self._shared(finder, keys, 1, LOWEST), self._shared(finder, labels, 1, 0)
            best, labels = finder.best(keys, labels, self._numbers, finder is lower[-1])
        assert best is not None
        return as_floats(ctx, best, m[Row, self._Best], x.dtype), labels

    def _keys(self, x: DmTensor) -> DmTensor:
        if x.dtype == i32:
            return x
        time, packet = packets(x.element)
        return as_keys(self._ctx, x, time, packet).vector_final().commit_trim(packet).commit(x.element)

    def _parents(self, nodes: DmTensor, fan: int) -> DmTensor:
        Node, Fan = axes(Node=nodes.element.size // self._Row.size // fan, Fan=fan)
        Parents, (Steps, Packet) = m[self._Row, Node], packets(Fan)
        keys = as_keys(self._ctx, renamed(nodes, m[Parents, Fan]), m[Parents, Steps], Packet)
        highest = narrowed(keys, Packet).vector_intra_slice_reduce(IntraSliceReduceOpI32.Max, Fan, Parents)
        return paired(highest.vector_widen_pad().vector_final())

    def _kept(self, nodes: DmTensor, fan: int, count: int) -> tuple[HbmTensor, Axis, Axis]:
        """A level in HBM, with one axis for the parents of all rows, since SDK 0.6 gathers along only one."""
        plan, own = self._plan, nodes.element.size // self._Row.size
        (cluster, groups, each), (Node,) = self._dealt(count), axes(Node=plan.loaders * own)
        Slices, Share = pad(Node, plan.room * own).split(own)
        named = nodes.reshape(cluster, m[groups, Slices], m[each, Share])
        Parent, Fan = axes(Parent=count * Node.size // fan, Fan=fan)
        return store(self._ctx, named, m[resize(self._R, count), Node]).reshape(m[Parent, Fan]), Parent, Fan

    def _children(
        self, level: tuple[HbmTensor, Axis, Axis], parents: DmTensor, count: int
    ) -> tuple[DmTensor, DmTensor]:
        """The keys and labels of all that lie under some nodes, in the first slice of each group."""
        ctx, Row, K, (table, Parent, Fan) = self._ctx, self._Row, self._K, level
        cluster, groups, each = self._dealt(count)
        firsts, nbytes = m[groups, pad(1, self._plan.room)], table.dtype.nbytes(Fan.size)
        Steps, packet = packets(self._Best)
        time = m[Row, Steps]
        start: VrfTensor | int = 0
        if self._rows is not None:
            pitch = Parent.size // count * nbytes // WORD
            start = (
                tagged(ctx.sub, self._rows, Row, Word)
                .vector_fxp(FxpBinaryOp.MulInt, pitch)
                .vector_final()
                .to_vrf()
            )
        scaled = tagged(ctx.main, parents, time, packet).vector_fxp(FxpBinaryOp.MulInt, nbytes)
        offsets = scaled.vector_fxp(FxpBinaryOp.AddFxp, start).vector_final().commit_trim(packet).commit()
        index = store(
            ctx, offsets.reshape(cluster, firsts, m[each, self._Best]), m[resize(self._R, count), K]
        )
        picked = table.gather(Parent).by_byte_offsets(index).to_dm(ctx.tdma, cluster, firsts, m[each, K, Fan])

        starts = (
            tagged(ctx.sub, parents, time, packet)
            .vector_fxp(FxpBinaryOp.MulInt, Fan.size)
            .vector_final()
            .to_vrf()
        )
        within, (Steps, Packet) = (
            self._numbers.reshape(self._cluster, self._firsts, pad(Fan, self._numbers.element.size)),
            packets(Fan),
        )
        labels = tagged(ctx.main, within, m[Row, K, Steps], Packet).vector_fxp(FxpBinaryOp.AddFxp, starts)
        keys = self._keys(picked.reshape(self._cluster, self._firsts, m[Row, K, Fan]))
        return keys, labels.vector_final().commit_trim(Packet).commit()

    def _shared(self, finder: Finder, x: DmTensor, holders: int, fill: int) -> DmTensor:
        """The candidates that the first few slices of each group hold, dealt to a step's ring."""
        ctx, Row, ring, own = self._ctx, self._Row, finder.Ring.size, finder.Own.size
        held, where = x.element.size // Row.size, (finder.cluster, finder.slice)
        if held == own and holders == ring:
            return x.reshape(*where, m[Row, finder.Own])
        (Node,) = axes(Node=holders * held)
        Slices, Share = pad(Node, self._plan.room * held).split(held)
        source = x.reshape(self._cluster, m[self._groups, Slices], m[Row, Share])
        Slices, Share = ragged(Node, Node.size, ring, own)
        layout = self._cluster, m[finder.rings, Slices], m[Row, Share]
        dealt = (
            source.to_dm(ctx.tdma, *layout[1:])
            if Node.size == ring * own
            else filled(ctx, source, where, layout, fill)
        )
        return dealt.reshape(*where, m[Row, finder.Own])
