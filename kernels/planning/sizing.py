"""What a plan asks of each memory and engine. This counts bytes and flits; `rooflines` has the cycles."""

from math import prod
from typing import NamedTuple

from rngd_jit import chip
from rngd_jit.timing import rooflines
from rngd_jit.timing.models import Model

from .._common import (
    DM_BYTES,
    DM_WORD,
    FLIT,
    LANES,
    round_up,
)
from .plan import Plan
from .transfers import Transfers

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
        self.times = [self._times(at) for at in range(len(self.cells))]

    def _times(self, operand: int) -> int:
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
            dm += operand.dtype.nbytes(self.cells[at]) * min(self.plan.buffers, self.times[at])
            passes = (order[-1] != needed) + (operand.dtype != problem.dtype) if at < 2 else 0
            dm += passes * problem.dtype.nbytes(self.cells[at])
        result = problem.out.nbytes(self.sums)
        dm += result * (min(self.plan.buffers, self.results) + roles.turns_result)
        if gathered := self.plan.gathered:
            dm += problem.out.nbytes(prod([cut.length for cut in gathered.values()]))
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
        roles, problem, transfers = self.roles, self.problem, Transfers(self.plan, model)
        chains = [
            (
                self.times[at],
                [transfers.load(at), *[rooflines.stream(flits, model) for flits in self._preparing(at)]],
            )
            for at in range(len(problem.operands))
        ]
        # As the scheduler has them: what is loaded once, and then what has the most work behind it.
        chains.sort(key=lambda chain: (chain[0], -sum([step.cycles for step in chain[1][1:]])))
        steps = [(step, times) for times, chain in chains for step in chain]
        steps.append((self._contraction(model), self.rounds))
        if self.rounds > self.results:
            steps.append((rooflines.stream(2 * self.sums // LANES, model), self.rounds - self.results))
        if roles.turns_result:
            steps.append((rooflines.stream(problem.out.nbytes(self.sums) // DM_WORD, model), self.results))
        steps += [(step, self.results) for step in transfers.stores()]
        if self.plan.buffers == 1:
            steps = [(step._replace(cycles=step.cycles * times), 1) for step, times in steps]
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
