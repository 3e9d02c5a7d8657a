"""What a plan asks of each memory and each engine. This counts bytes and flits; `rooflines` has the cycles."""

from math import gcd, prod
from typing import NamedTuple

from rngd_jit import DType, chip
from rngd_jit.timing import rooflines
from rngd_jit.timing.models import Model

from .._common import (
    DM_BYTES,
    DM_WORD,
    FLIT,
    HBM_BLOCK,
    LANES,
    SLICES_PER_CLUSTER,
    SLICES_PER_PE,
    ceil_div,
    round_up,
)
from .plan import Plan
from .problem import Dim, Dims

OWN_DM = DM_BYTES * 7 // 8
"""The rest is for the gaps that the allocator leaves."""
SHARED_DM = DM_BYTES // 2
"""For a block, beside which other tensors are live."""
STAYING_DM = DM_BYTES // 8
"""For a result that is left on the chip."""


class Room(NamedTuple):
    """Each as a share of what there is."""

    trf: float
    vrf: float
    dm: float
    staying: float


class Sizes:
    """Of a plan's whole tiles, in one slice."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.roles, self.problem = plan, plan.roles, plan.roles.problem
        self.length = length = {dim: cut.length for dim, cut in plan.cut.items()}
        self.loaded = [length] * len(self.problem.operands)
        if plan.shared:
            self.loaded[self.roles.streams] = length | {plan.shared: length[plan.shared] // plan.ring}
        self.cells = [
            prod([round_up(loaded.get(dim, 1), grains.get(dim, 1)) for dim in order])
            for loaded, grains, (order, _) in zip(
                self.loaded, self.roles.grains, self.roles.held, strict=True
            )
        ]
        self.sums = prod([length[dim] for dim in self.roles.result])
        self.rounds = prod(plan.tiles.values())
        self.results = prod([plan.tiles[dim] for dim in self.roles.result])

    def times(self, operand: int) -> int:
        """How often it is loaded: once for each round of the loops down to the innermost that moves it."""
        own, times, rounds = self.roles.held[operand][0], 1, 1
        for dim, tiles in self.plan.tiles.items():
            rounds *= tiles
            if tiles > 1 and dim in own:
                times = rounds
        return times

    def room(self) -> Room:
        problem, roles, dm = self.problem, self.roles, 0
        for at, operand in enumerate(problem.operands):
            order, needed = roles.held[at]
            # The next tile loads while this one is in use.
            dm += operand.dtype.nbytes(self.cells[at]) * min(2, self.times(at))
            passes = (order[-1] != needed) + (operand.dtype != problem.dtype) if at < 2 else 0
            dm += passes * problem.dtype.nbytes(self.cells[at])
        result = problem.out.nbytes(self.sums)
        dm += result * (min(2, self.results) + roles.turns_result)
        if self.rounds > self.results:
            dm += 3 * problem.sum_type.nbytes(self.sums)
        staying = result * self.results if problem.stays else 0
        trf = problem.dtype.nbytes(self.cells[1 - roles.streams]) / chip.TRF_BYTES
        vrf = problem.sum_type.nbytes(sum(self.cells[2:])) / chip.VRF_BYTES
        return Room(
            trf, vrf, (dm + staying) / (SHARED_DM if problem.shares_memory else OWN_DM), staying / STAYING_DM
        )

    def cycles(self, model: Model) -> float:
        """Roughly, for the whole kernel."""
        roles, problem = self.roles, self.problem
        steps: list[tuple[rooflines.Floor, int]] = []
        for at in (1 - roles.streams, roles.streams, *range(2, len(problem.operands))):
            operand, times = problem.operands[at], self.times(at)
            stack = prod([self.length[dim] for dim in operand.stacked])
            load = self._transfer("load", at, model)
            steps.append((load._replace(cycles=stack * load.cycles), times))
            steps += [(rooflines.stream(flits, model), times) for flits in self._preparing(at)]
        steps.append((self._contraction(model), self.rounds))
        flits = self.sums // LANES
        if self.rounds > self.results:
            steps.append((rooflines.stream(2 * flits, model), self.rounds - self.results))
        if roles.turns_result:
            steps.append((rooflines.stream(problem.out.nbytes(self.sums) // DM_WORD, model), self.results))
        steps.append((self._transfer("store", None, model), self.results))
        return rooflines.pipeline(steps, model=model)

    def _preparing(self, at: int) -> list[int]:
        """The flits of each pass between an operand's load and its use. A transposed flit has one word."""
        if at > 1:
            return []
        dtype, (order, needed), cells = self.problem.dtype, self.roles.held[at], self.cells[at]
        passes = [cells // chip.VECTOR_WIDTH] * (self.problem.operands[at].dtype != dtype)
        passes += [dtype.nbytes(cells) // DM_WORD] * (order[-1] != needed)
        return passes + [dtype.nbytes(cells) // FLIT] * (at != self.roles.streams)

    def _contraction(self, model: Model) -> rooflines.Floor:
        plan, roles, length = self.plan, self.roles, self.length
        products, parts = prod(length.values()) // plan.lanes, plan.slots(roles.summed)
        flits = self.problem.dtype.nbytes(products // plan.reuse) // FLIT
        results = self.sums // LANES
        if self.problem.finish or self.problem.scaled:
            results *= chip.VECTOR_WIDTH // chip.NARROW_WIDTH
            results *= length.get(self.problem.scaled, 1) if self.problem.scaled else 1
        packets = products // plan.width(length[roles.packet])
        return rooflines.contraction(flits, packets, results, parts, model, ring=plan.ring)

    def _transfer(self, kind: rooflines.Direction, at: int | None, model: Model) -> rooflines.Floor:
        """One tile of an operand, or of the result."""
        plan, roles, problem = self.plan, self.roles, self.problem
        if at is None:
            dims, dtype, pitch, lengths = problem.result, problem.out, 0, self.length
        else:
            operand, lengths = problem.operands[at], self.loaded[at]
            dims, dtype, pitch = operand.dims, operand.dtype, operand.pitch
            dims = tuple(dim for dim in dims if dim not in operand.stacked)
        has_parts = at is not None and (at < 2 or problem.scaled in dims)
        slices = copies = 1
        for dim, cut in plan.cut.items():
            if has_parts or dim not in roles.summed:
                live = ceil_div(cut.step, cut.length) if dim in dims else cut.clusters * cut.live(cut.step)
                slices, copies = slices * live, copies * (1 if dim in dims else live)
        cells = prod([plan.cut[dim].step for dim in dims])
        if at == roles.streams:
            copies = ceil_div(copies, plan.ring)
        run, spacing = _run(dims, lengths, plan, pitch, dtype)
        nbytes = dtype.nbytes(cells)
        runs = copies * ceil_div(nbytes, run)
        engines = min(self._engines(at == roles.streams), runs)
        return rooflines.transfer(
            kind, runs, run, engines, model, spacing=spacing, copies=copies, span=nbytes
        )

    def _engines(self, rings_are_full: bool) -> float:
        """How many DMA engines are at work: the live slices, over those of the busiest engine."""
        plan, roles, engines, stride = self.plan, self.roles, 1.0, SLICES_PER_CLUSTER
        levels = []
        for dim in roles.batch + roles.rows + roles.columns:
            cut = plan.cut[dim]
            levels.append((cut.slots, cut.live(cut.step)))
            engines *= (
                min(cut.clusters, cut.step / (cut.slots * cut.length))
                if cut.step > cut.slots * cut.length
                else 1
            )
        for slots, live in levels:
            stride //= slots
            engines *= live / max(1, min(live, SLICES_PER_PE // stride))
        return engines * max(1, plan.slots(roles.summed) // SLICES_PER_PE)


def _run(dims: Dims, lengths: dict[Dim, int], plan: Plan, pitch: int, dtype: DType) -> tuple[int, int]:
    """The bytes that lie together in both HBM and a slice, and what every such run starts on a multiple of."""
    run, stride = 1, 1
    for at, dim in enumerate(reversed(dims)):
        step = plan.cut[dim].step
        run, stride = stride * min(lengths[dim], step), stride * max(dim.size, 0 if at else pitch)
        if lengths[dim] != dim.size or run != stride:
            starts = [stride] * (at + 1 < len(dims)) + [run] * (min(lengths[dim], step) < dim.size)
            return dtype.nbytes(run), gcd(HBM_BLOCK, *map(dtype.nbytes, starts))
    return dtype.nbytes(run), HBM_BLOCK
