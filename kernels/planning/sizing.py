"""What a plan asks of each memory and engine. This counts bytes and flits; `rooflines` has the cycles."""

from functools import cached_property
from math import inf, prod
from typing import NamedTuple

from rngd_jit import chip
from rngd_jit.chip import DM_BYTES, DM_WORD_BYTES, FLIT_BYTES, LANES
from rngd_jit.timing import rooflines
from rngd_jit.timing.models import COMPILER, Model

from .._common import round_up
from .compacting import compaction
from .plan import Plan
from .transfers import Transfers

MODEL = COMPILER
"""The vendor's scheduler orders the kernel by these costs, which rest on far more figures than a card's."""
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
        self.shares = plan.shares(length[plan.shared]) if plan.shared else 1
        if plan.shared:
            self.loaded[self.roles.circles] = length | {plan.shared: length[plan.shared] // self.shares}
        self.cells = [
            prod([round_up(loaded.get(dim, 1), grains.get(dim, 1)) for dim in order])
            for loaded, grains, (order, _) in zip(
                self.loaded, self.roles.grains, self.roles.held, strict=True
            )
        ]
        self.circles = self.roles.circles == self.roles.streams
        """Whether a ring would carry the rows, and not what waits in the TRF."""
        self.waiting = self.cells[1 - self.roles.streams] * (1 if self.circles else self.shares)
        """The cells in the TRF."""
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

    def room(self, plan: Plan) -> Room:
        problem, roles, dm = self.problem, self.roles, 0
        for at, operand in enumerate(problem.operands):
            order, needed = roles.held[at]
            dm += operand.dtype.nbytes(self.cells[at]) * min(self.plan.buffers, self.times[at])
            passes = (order[-1] != needed) + (operand.dtype != problem.dtype) if at < 2 else 0
            dm += passes * problem.dtype.nbytes(self.cells[at])
        dm += plan.parks_shares * problem.dtype.nbytes(self.waiting)
        result = problem.out.nbytes(self.sums)
        dm += result * (min(self.plan.buffers, self.results) + roles.turns_result)
        if gathered := plan.gathered:
            dm += problem.out.nbytes(prod([cut.length for cut in gathered.values()]))
        if self.rounds > self.results:
            dm += 3 * problem.sum_type.nbytes(self.sums)
        staying = result * self.results if problem.stays else 0
        trf = problem.dtype.nbytes(self.waiting) / chip.TRF_BYTES
        vrf = problem.sum_type.nbytes(sum(self.cells[2:])) / chip.VRF_BYTES
        return Room(
            trf, vrf, (dm + staying) / (SHARED_DM if problem.shares_memory else OWN_DM), staying / STAYING_DM
        )

    def cycles(self, plan: Plan) -> float:
        """Roughly, for the whole kernel. `plan` is this one, or the same with another way to store."""
        steps = self._work + [(step, self.results) for step in self._transfers.stores(plan)]
        if plan.buffers == 1:
            steps = [(step._replace(cycles=step.cycles * times), 1) for step, times in steps]
        return rooflines.pipeline(steps, model=MODEL) + (
            compaction(plan).cycles(MODEL) if plan.compacts else 0
        )

    def wasted_cycles(self) -> float:
        """Those of its loads, less what it takes to read each operand once; and of the passes that prepare
        what comes whole from earlier work, since other loads will have run ahead of that."""
        late = [at for at, operand in enumerate(self.problem.operands) if operand.untiled == operand.dims]
        waits = sum([step.cycles for at in late for step in self._preparing(at)])
        nbytes = sum(
            [each.dtype.nbytes(prod([dim.size for dim in each.dims])) for each in self.problem.operands]
        )
        loads = sum([times * load.cycles for times, load in zip(self.times, self._loads, strict=True)])
        return waits + loads - nbytes / MODEL.hbm_bytes_per_cycle

    @cached_property
    def _transfers(self) -> Transfers:
        return Transfers(self.plan, MODEL)

    @cached_property
    def _loads(self) -> list[rooflines.Floor]:
        return [self._transfers.load(at) for at in range(len(self.cells))]

    @cached_property
    def _work(self) -> list[tuple[rooflines.Floor, int]]:
        """The steps before the stores, and how often each is taken."""
        roles, problem, model = self.roles, self.problem, MODEL
        chains = [
            (
                inf if problem.operands[at].is_late else self.times[at],
                self.times[at],
                [self._loads[at], *self._preparing(at)],
            )
            for at in range(len(problem.operands))
        ]
        # As the scheduler has them: what is loaded once, and then what has the most work behind it.
        chains.sort(key=lambda chain: (chain[0], -sum([step.cycles for step in chain[2][1:]])))
        steps = [(step, times) for _, times, chain in chains for step in chain]
        if self.shares < self.plan.ring:
            steps.insert(0, (rooflines.Floor("load", model.bitmap_cycles), self.rounds))
        steps.append((self._contraction(model), self.rounds))
        if self.rounds > self.results:
            steps.append((rooflines.stream(2 * self.sums // LANES, model), self.rounds - self.results))
        if roles.turns_result:
            steps.append(
                (rooflines.stream(problem.out.nbytes(self.sums) // DM_WORD_BYTES, model), self.results)
            )
        return steps

    def _preparing(self, at: int) -> list[rooflines.Floor]:
        """The passes between an operand's load and its use. A transposed flit has one word."""
        if at > 1:
            return []
        plan, dtype, (order, needed), cells = (
            self.plan,
            self.problem.dtype,
            self.roles.held[at],
            self.cells[at],
        )
        flits = [cells // chip.VECTOR_WIDTH] * (self.problem.operands[at].dtype != dtype)
        flits += [dtype.nbytes(cells) // DM_WORD_BYTES] * (order[-1] != needed)
        passes = [rooflines.stream(each, MODEL) for each in flits]
        if at == self.roles.streams:
            return passes
        ring = plan.ring * plan.slots(self.roles.summed) if plan.ring > 1 and not self.circles else 1
        passes.append(rooflines.stream(dtype.nbytes(cells) // FLIT_BYTES, MODEL, ring=ring))
        return (
            passes + [rooflines.stream(dtype.nbytes(self.waiting) // FLIT_BYTES, MODEL)] * plan.parks_shares
        )

    def _contraction(self, model: Model) -> rooflines.Floor:
        plan, roles, length = self.plan, self.roles, self.length
        products, parts = prod(length.values()) // plan.lanes, plan.slots(roles.summed)
        flits = self.problem.dtype.nbytes(products // plan.reuse) // FLIT_BYTES
        ring, flits = (plan.ring, flits * plan.ring // self.shares) if self.circles else (1, flits)
        results = self.sums // LANES
        if self.problem.finish or self.problem.scaled:
            results *= chip.VECTOR_WIDTH // chip.NARROW_WIDTH
            results *= length.get(self.problem.scaled, 1) if self.problem.scaled else 1
        packets = products // plan.width(length[roles.packet])
        return rooflines.contraction(flits, packets, results, parts, model, ring=ring)
