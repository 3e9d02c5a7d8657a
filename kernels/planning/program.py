"""The instructions that carry out a plan. The scheduler overlaps each tile with the next."""

from collections.abc import Iterator, Sequence
from typing import Any

from rngd_jit import (
    Context,
    DmTensor,
    HbmTensor,
    InterSliceReduceOpF32,
    InterSliceReduceOpI32,
    LaneMode,
    Mapping,
    SwitchConfig,
    TrfTensor,
    m,
)
from rngd_jit.chip import LANES
from rngd_jit.compiler.sketch import Rounds

from .._loops import nest
from .compacting import compaction
from .layout import Layout, joined
from .passes import added, converted, narrowed, turned
from .plan import Plan
from .problem import Dim, Dims, Window, Windows, axis_named, row_major, tile_of

Ready = dict[int, Any]
"""The operands' tiles that are on the chip, by their places in the problem."""


def stored(ctx: Context, plan: Plan, data: Sequence[Any], sampled: Rounds | None = None) -> HbmTensor:
    """The contraction as a new row-major tensor. `data` has what each operand loads from."""
    problem = plan.roles.problem
    result = HbmTensor.new(problem.out, row_major(plan.stored))
    _Program(ctx, plan, data, sampled).write(result)
    return compaction(plan).run(ctx, result).reshape(row_major(problem.result)) if plan.compacts else result


def staying(ctx: Context, plan: Plan, data: Sequence[Any]) -> DmTensor:
    """The same in DM, in the slices that summed it."""
    program = _Program(ctx, plan, data, None)
    layout = Layout(plan, program.untiled)
    element = joined(*map(program.tile_axis, program.kept), layout.locals(plan.roles.result))
    result = DmTensor.new(plan.roles.problem.out, layout.cluster, layout.slices(reduced=True), element)
    program.write(result)
    return result.reshape(*layout.whole_result())


def sketch(plan: Plan, ctx: Context, rounds: Rounds) -> HbmTensor:
    """A result that stays is stored all the same: whatever takes it next has to move it much as far."""
    return stored(ctx, plan, [operand.blank(ctx) for operand in plan.roles.problem.operands], rounds)


class _Program:
    def __init__(self, ctx: Context, plan: Plan, data: Sequence[Any], sampled: Rounds | None) -> None:
        self.ctx, self.plan, self.data = ctx, plan, data
        self.roles, self.problem = roles, problem = plan.roles, plan.roles.problem
        tiled = [dim for dim in roles.dims if plan.tiles[dim] > 1]
        self.kept = tuple(dim for dim in tiled if dim not in roles.summed)
        self.summed = tuple(dim for dim in tiled if dim in roles.summed)
        self.loops = dict.fromkeys(tiled, sampled or range)
        if not sampled:
            # Sums are carried from one tile to the next in new tensors, which a rolled loop cannot do.
            plain = {*self.summed, *(dim for operand in problem.operands for dim in operand.unrolled)}
            loops = zip(tiled, nest(ctx, *(plan.tiles[dim] for dim in tiled)), strict=True)
            self.loops.update({dim: loop for dim, loop in loops if dim not in plain})
        scales = 2 + len(problem.scaling.operands if problem.scaling else ())
        self.scales, self.finishing = range(2, scales), range(scales, len(problem.operands))
        self.untiled = {dim: Window(0, dim.size) for dim in roles.dims if dim not in tiled}

    def write(self, result: HbmTensor | DmTensor) -> None:
        for windows, ready in self._tiles(self.kept, self.untiled, {}):
            layout, stream = Layout(self.plan, windows), self._results(windows, ready)
            if isinstance(result, HbmTensor):
                tile = stream.commit(layout.locals(self.roles.result)).reshape(*layout.result())
                if cuts := self.plan.gathered:
                    where = layout.gathered(cuts)
                    tile = tile.to_dm(self.ctx.tdma, where.slice, where.element, cluster=where.cluster)
                tile.to_hbm_view(self.ctx.tdma, tile_of(result, self.problem.result, windows))
                continue
            target = result
            for dim in self.kept:
                target = target.tile(windows[dim].start // self.plan.cut[dim].step, self.tile_axis(dim), 1)
            stream.commit_view(target)

    def _tiles(self, dims: Dims, windows: Windows, ready: Ready) -> Iterator[tuple[Windows, Ready]]:
        """Each tile of `dims`. An operand is loaded as soon as all its windows are known."""
        ready = dict(ready)
        for at in (1 - self.roles.streams, self.roles.streams, *self.scales, *self.finishing):
            needs = self.roles.held[at][0] + (() if at in self.finishing else self.roles.summed)
            if at not in ready and all(dim in windows for dim in needs if dim in self.plan.cut):
                ready[at] = self._prepared(at, Layout(self.plan, windows))
        if not dims:
            yield windows, ready
            return
        dim, step = dims[0], self.plan.cut[dims[0]].step
        whole, rest = self.plan.pieces(dim)
        for index in self.loops[dim](whole):
            yield from self._tiles(dims[1:], windows | {dim: Window(index * step, step)}, ready)
        start = whole * step
        for count in rest:
            yield from self._tiles(dims[1:], windows | {dim: Window(start, count)}, ready)
            start += count

    def _prepared(self, at: int, layout: Layout) -> Any:
        """An operand's tile, where a pass takes it from: DM, the TRF or the VRF."""
        ctx, roles, operand = self.ctx, self.roles, self.problem.operands[at]
        (order, needed), reduced = roles.held[at], at in self.finishing
        tensor = operand.load(ctx, self.data[at], layout.windows, layout.placement(at, reduced=reduced))
        where = layout.cluster, layout.slices(loading=at == roles.circles, reduced=reduced)
        plain = layout.cluster, layout.slices(reduced=reduced)
        if at < 2 and operand.dtype != self.problem.dtype:
            tensor = converted(
                ctx, tensor.reshape(*plain, axis_named("Cell", tensor.element.size)), self.problem.dtype
            )
        if order[-1] != needed:
            sides = {dim: axis_named(f"{dim.name}_side", layout.extent(at, dim)) for dim in order}
            box = tensor.reshape(*plain, joined(*sides.values()))
            stream = turned(ctx, box, list(sides.values()), order.index(needed))
            order = (*(dim for dim in order if dim != needed), needed)
            tensor = stream.commit(joined(*(sides[dim] for dim in order)))
        tensor = tensor.reshape(*where, layout.element(at, order))
        if at > 1:
            fetched = ctx.sub.begin(tensor).fetch(
                layout.element(at, order[:-1]), layout.element(at, order[-1:])
            )
            return fetched.collect().to_vrf()
        return tensor if at == roles.streams else self._filled(tensor, layout, order)

    def _circled(self, stream: Any, layout: Layout) -> Any:
        """With all of a ring's shares, innermost in time."""
        plan = self.plan
        if layout.share()[0].size < plan.ring:
            # Only routes of its own keep a slice from waiting for those that have no share.
            return stream.switch(SwitchConfig.CustomBroadcast(), layout.slices())
        return stream.switch(
            SwitchConfig.Broadcast1(plan.ring, plan.slots(self.roles.summed)), layout.slices()
        )

    def _filled(self, tensor: DmTensor, layout: Layout, order: Dims) -> TrfTensor:
        """Sub would leave Main free, but takes four times as long, and a full TRF keeps Main waiting."""
        plan, roles, at = self.plan, self.roles, 1 - self.roles.streams
        circles, packet = plan.ring > 1 and at == roles.circles, layout.element(at, order[-1:])
        own = {dim: layout.loaded(at, dim) for dim in order[:-1]}
        if plan.parks_shares:
            shares = self._circled(
                self.ctx.main.begin(tensor).fetch(joined(*own.values()), packet), layout
            ).collect()
            own, circles = {dim: layout.local(dim) for dim in own}, False
            tensor = shares.commit_trim(shares.packet).commit(joined(*own.values(), packet))
        own[roles.columns[-1]], Lane = own[roles.columns[-1]].split(plan.lanes)
        stream: Any = self.ctx.main.begin(tensor).fetch(joined(Lane, *own.values()), packet)
        filled: TrfTensor = (self._circled(stream, layout) if circles else stream).collect().to_trf(Lane)
        return filled

    def _contracted(self, layout: Layout, ready: Ready) -> Any:
        """Each slice's sums over its own part."""
        plan, roles, at = self.plan, self.roles, self.roles.streams
        # Rows are fetched again for each sweep, and each packet meets the reused columns in turn.
        Sweep, Reuse = layout.local(roles.columns[-1]).split(plan.lanes)[0].split(plan.reuse)
        Sweep, circles = m[layout.locals(roles.columns[:-1]), Sweep], plan.ring > 1 and at == roles.circles
        own = {dim: layout.loaded(at, dim) for dim in roles.rows + roles.summed}
        own[roles.packet], Packet = own[roles.packet].split(plan.width(own[roles.packet].size))
        kept = joined(layout.locals(roles.batch), Sweep, *(own[dim] for dim in roles.rows))
        Scaled = own.pop(self.problem.scaled, m[1]) if self.problem.scaled else m[1]
        summed, Share = (
            joined(*(own[dim] for dim in roles.summed if dim in own)),
            layout.share()[0] if circles else m[1],
        )
        begun = self.ctx.main.begin(ready[at])
        # The switch puts a ring's shares innermost in time, so whatever is summed inside them is one packet.
        if plan.shared in roles.rows:
            stream: Any = begun.fetch(kept, m[Scaled, summed, Packet])
            kept = m[kept, Share]
        else:
            stream = begun.fetch(m[kept, Scaled, summed], Packet)
            summed = m[summed, Share]
        if circles:
            stream = self._circled(stream, layout)
        return (
            stream.collect()
            .contract_outer(ready[1 - at], m[kept, Scaled, summed, Reuse], Packet)
            .contract_packet(m[1] if roles.sums_packets else Packet)
            .contract_time(m[kept, Scaled, Reuse])
            .contract_lane(LaneMode.Interleaved if roles.sums_packets else LaneMode.Sequential)
        )

    def _sums(self, layout: Layout, ready: Ready, finishes: bool) -> Any:
        """The stream of a tile's sums, in the slices that own them."""
        problem, stream = self.problem, self._contracted(layout, ready)
        reduces, finish = layout.parts() > 1, problem.finish if finishes else None
        if not (reduces or finish or problem.scaling):
            return stream
        stream = stream.vector_init()
        if problem.scaling:
            Scaled = layout.local(problem.scaled) if problem.scaled else m[1]
            stream = problem.scaling(stream, [ready[at] for at in self.scales], Scaled)
        if reduces:
            add = InterSliceReduceOpF32.Add if problem.dtype.is_float else InterSliceReduceOpI32.Add
            stream = stream.vector_inter_slice_reduce(add, layout.slices(reduced=True))
        return (finish(stream, [ready[at] for at in self.finishing]) if finish else stream).vector_final()

    def _results(self, windows: Windows, ready: Ready) -> Any:
        """The stream of one tile of the result, ready to be committed."""
        ctx, roles, problem, layout = self.ctx, self.roles, self.problem, Layout(self.plan, windows)
        order = (*(dim for dim in roles.result if dim != roles.leaving), roles.leaving)
        element, stream = layout.locals(order), None
        for part, operands in self._tiles(self.summed, windows, ready):
            earlier = None if stream is None else stream.commit_trim(stream.packet).commit(element)
            stream = self._sums(Layout(self.plan, part), operands, finishes=not self.summed)
            if earlier is not None:
                stream = added(ctx, stream.commit_trim(stream.packet).commit(element), earlier)
        assert stream is not None
        if self.summed and problem.finish:
            sums = stream.commit_trim(stream.packet).commit(element)
            stream = ctx.main.begin(sums).fetch(*element.split(LANES)).collect().vector_init()
            stream = problem.finish(stream, [ready[at] for at in self.finishing]).vector_final()
        last = narrowed(stream, problem.out)
        if roles.turns_result:
            sides = [layout.local(dim) for dim in order]
            last = turned(ctx, last.commit(element), sides, order.index(roles.result[-1]))
        return last

    def tile_axis(self, dim: Dim) -> Mapping:
        return axis_named(f"{dim.name}_tile", self.plan.tiles[dim])
