"""What a plan's transfers ask of DMA: their runs, their copies and the engines that share them."""

from collections.abc import Iterable
from functools import lru_cache
from math import gcd, prod
from typing import NamedTuple

import attrs

from rngd_jit import DType, chip
from rngd_jit.chip import DM_WORD_BYTES, HBM_BLOCK_BYTES, SLICES_PER_CLUSTER
from rngd_jit.timing import rooflines
from rngd_jit.timing.commands import padded
from rngd_jit.timing.models import Model
from rngd_jit.timing.traffic import Tile

from .._common import ceil_div
from .compacting import compaction
from .plan import CLUSTERS, Cut, Plan
from .problem import Dim, Dims

Cuts = dict[Dim, Cut]
Levels = tuple[tuple[int, int], ...]
"""The digits of a slice's number, outermost first: how many positions each has, and how many are live."""


class _Runs(NamedTuple):
    nbytes: int
    """Of those that lie together in both HBM and a slice."""
    spacing: int
    """What each starts on a multiple of."""
    last: int
    """The bytes of the last in a row, if that is shorter."""


def _runs(dims: Dims, cuts: Cuts, dtype: DType, pitch: int = 0) -> _Runs:
    run = stride = 1
    for at, dim in enumerate(reversed(dims)):
        cut, inside = cuts[dim], stride
        run, stride = inside * min(cut.length, cut.step), inside * max(dim.size, 0 if at else pitch)
        if cut.length != dim.size or run != stride:
            starts = [stride] * (at + 1 < len(dims)) + [run] * (cut.length < dim.size)
            starts += [inside * cut.step] * (cut.step < dim.size)
            last = inside * (cut.step % cut.length) if cut.length < cut.step else 0
            return _Runs(
                dtype.nbytes(run), gcd(HBM_BLOCK_BYTES, *map(dtype.nbytes, starts)), dtype.nbytes(last)
            )
    return _Runs(dtype.nbytes(run), HBM_BLOCK_BYTES, 0)


def _tile(dims: Dims, cuts: Cuts, dtype: DType, pitch: int = 0) -> Tile:
    loops, stride = [], 1
    for at, dim in enumerate(reversed(dims)):
        step = cuts[dim].step
        loops.append((step, dtype.nbytes(stride)) if at else (dtype.nbytes(step), 1))
        stride *= max(dim.size, 0 if at else pitch)
    return tuple(loops)


@lru_cache(maxsize=4096)
def _most_live(levels: Levels, width: int) -> int:
    """Of so many neighbouring slices."""
    count, stride = 1, SLICES_PER_CLUSTER
    for slots, live in levels:
        stride //= slots
        count *= max(1, min(live, width // stride))
    return count


@lru_cache(maxsize=4096)
def _busy(levels: Levels) -> tuple[float, float]:
    """How many of a cluster's DMA engines are at work, and of its networks: the live slices over the most
    that one of them has."""
    live = prod(live for _, live in levels)
    return live / _most_live(levels, chip.SLICES_PER_PE), live / _most_live(levels, chip.SLICES_PER_NETWORK)


def _engines(cuts: Iterable[Cut], levels: Levels, model: Model) -> float:
    """`cuts` are the tensor's own. The second cluster may have less of it to move than the first."""
    halves = prod([min(2, max(1, cut.step / (cut.slots * cut.length))) for cut in cuts if cut.clusters > 1])
    return halves * rooflines.engines_at_work(*_busy(levels), model)


def _is_ragged(cut: Cut) -> bool:
    """Whether an engine must have both full slices and a short one. Each has commands of its own."""
    full, short = divmod(cut.step % (cut.slots * cut.length), cut.length)
    return short > 0 and full >= chip.PES_PER_CLUSTER


def _levels(plan: Plan) -> tuple[Levels, tuple[int, int]]:
    """Of the slices that own sums; and the parts of those sums."""
    roles, ring = plan.roles, plan.ring
    own = {dim: (cut.slots, cut.live(cut.step)) for dim, cut in plan.cut.items()}
    across, parts = (
        tuple(map(prod, zip(*map(own.get, dims), strict=True))) for dims in (roles.across, roles.summed)
    )
    rings = (across[0] // ring, ceil_div(across[1], ring)), (plan.idle, 1), (ring, min(ring, across[1]))
    return (*[own[dim] for dim in roles.batch + roles.down], *rings), (parts[0], parts[1])


class Transfers:
    """Of a plan's tiles."""

    def __init__(self, plan: Plan, model: Model) -> None:
        self.plan, self.model = plan, model
        self.owners, self.parts = _levels(plan)
        self.owning = _engines(plan.cuts, self.owners, model)

    def _cells(self, dims: Dims) -> int:
        """Of a tile, on average."""
        return prod([ceil_div(dim.size, self.plan.tiles[dim]) for dim in dims])

    def load(self, at: int) -> rooflines.Floor:
        plan, roles, cuts = self.plan, self.plan.roles, self.plan.cut
        operand = roles.problem.operands[at]
        dims = tuple([dim for dim in operand.dims if dim not in operand.stacked])
        has_parts, copies = at < 2 or roles.problem.scaled in dims, 1
        for dim, cut in cuts.items():
            if dim not in dims and (has_parts or dim not in roles.summed):
                copies *= cut.clusters * cut.live(cut.step)
        if at == roles.circles and plan.shared:
            copies, shared = ceil_div(copies, plan.ring), cuts[plan.shared]
            cuts = cuts | {plan.shared: shared._replace(length=shared.length // plan.shares(shared.length))}
        run, spacing, _ = _runs(dims, cuts, operand.dtype, operand.pitch)
        nbytes = operand.dtype.nbytes(self._cells(dims))
        runs = copies * ceil_div(nbytes, run)
        # Neighbouring slices ask at the same time for the parts of a sum, which may lie in one block.
        neighbours = (
            min(HBM_BLOCK_BYTES // run, cuts[dims[-1]].slots) if dims and dims[-1] in roles.summed else 1
        )
        clusters = prod([cut.clusters for dim, cut in cuts.items() if dim not in dims])
        levels = (*self.owners, self.parts) if has_parts else self.owners
        engines = min(
            runs, clusters * _engines([plan.cut[dim] for dim in dims if dim in cuts], levels, self.model)
        )
        served = _most_live(levels, chip.SLICES_PER_PE)
        kind, cycles = rooflines.transfer(
            "load",
            runs * padded(served) // served,
            run,
            engines,
            self.model,
            spacing=spacing,
            copies=copies,
            tile=_tile(dims, plan.cut, operand.dtype, operand.pitch),
            sharing=neighbours,
        )
        return rooflines.Floor(kind, cycles * prod([cuts[dim].length for dim in operand.stacked]))

    def stores(self, way: Plan) -> list[rooflines.Floor]:
        """Of a tile of the result, after the copy that gathers it if there is one."""
        plan, problem = self.plan, self.plan.roles.problem
        if way.compacts:
            run = problem.out.nbytes(plan.cut[problem.result[-1]].length)
            runs = problem.out.nbytes(self._cells(problem.result[:-1]) * way.stored[-1].size) // run
            return [rooflines.transfer("store", runs, run, min(runs, self.owning), self.model)]
        if not (gathered := way.gathered):
            return [self._store(plan.cut, self.owning)]
        levels = tuple([(cut.slots, cut.live(cut.step)) for cut in gathered.values()])
        engines, last = _engines(gathered.values(), levels, self.model), plan.cut[problem.result[-1]]
        run, owners = (
            problem.out.nbytes(min(last.length, last.step)),
            2 * prod([live for _, live in self.owners]),
        )
        runs = ceil_div(problem.out.nbytes(prod([cut.step for cut in gathered.values()])), run)
        copy = rooflines.copy(runs, run, engines, owners, self.model)
        if any(cut.clusters < plan.cut[dim].clusters for dim, cut in gathered.items()):
            copy = copy._replace(cycles=copy.cycles + self.model.reload_sync_cycles)
        return [copy, self._store(gathered, engines)]

    def _store(self, cuts: Cuts, engines: float) -> rooflines.Floor:
        """A ragged edge takes one more command."""
        dims, dtype = self.plan.roles.problem.result, self.plan.roles.problem.out
        run, spacing, last = _runs(dims, cuts, dtype)
        nbytes = dtype.nbytes(self._cells(dims))
        runs = ceil_div(nbytes, run)
        whole = rooflines.transfer(
            "store", runs, run, min(engines, runs), self.model, spacing=spacing, tile=_tile(dims, cuts, dtype)
        )
        if not last:
            ragged = any(_is_ragged(cuts[dim]) for dim in dims)
            return whole._replace(cycles=whole.cycles + ragged * self.model.store_cycles)
        edge = next(cuts[dim] for dim in reversed(dims) if cuts[dim].length != dim.size)
        if edge.clusters > 1 and edge.step - edge.length > edge.slots * edge.length:
            # It cuts the runs of the second cluster's slices, whether they are at the edge or not.
            parts = [(runs // 2, each, engines / 2) for each in (last, run - last)]
        else:
            parts = [(ceil_div(runs, ceil_div(edge.step, edge.length)), last, 1.0)]
        more = sum([rooflines.transfer("store", *part, self.model, spacing=spacing).cycles for part in parts])
        return whole._replace(cycles=whole.cycles + more)


def other_stores(plan: Plan) -> list[Plan]:
    """The same plan with other ways to store its results, if storing them as they lie breaks blocks."""
    problem = plan.roles.problem
    result, out = problem.result, problem.out
    run, spacing, last = _runs(result, plan.cut, out)
    if gcd(run, spacing, last) == HBM_BLOCK_BYTES or not result:
        return []
    row, cut = out.nbytes(result[-1].size), plan.cut[result[-1]]
    if row % HBM_BLOCK_BYTES == 0:
        # What stays on the chip is not gathered, so its own runs are what the next block finds.
        return [] if problem.stays else [attrs.evolve(plan, gathers=CLUSTERS)]
    is_halved = any(each.clusters > 1 for each in plan.cuts)
    ways = [
        attrs.evolve(plan, gathers=clusters) for clusters in ((CLUSTERS, 1) if is_halved else (CLUSTERS,))
    ]
    has_whole_blocks = cut.step == result[-1].size and out.nbytes(cut.length) % HBM_BLOCK_BYTES == 0
    if len(result) > 1 and row % DM_WORD_BYTES == 0 and has_whole_blocks:
        compacted = attrs.evolve(plan, compacts=True)
        ways += [compacted] * compaction(compacted).fits
    return ways
