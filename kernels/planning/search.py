"""Finds the best plans: thousands are sized, the best of those refined, and only the best few traced."""

from collections.abc import Iterable
from functools import lru_cache, partial
from math import ceil, inf, prod
from typing import NamedTuple

from rngd_jit import CapacityError, ConstraintError
from rngd_jit.compiler import sketch
from rngd_jit.timing import rooflines
from rngd_jit.timing.models import COMPILER

from .._common import FLIT, HBM_BLOCK, LANES, SLICES, SLICES_PER_PE
from . import program
from .plan import PACKET, Plan, Roles
from .problem import Problem
from .sizing import Sizes
from .space import BATCH, COLUMNS, ROWS, SUMMED, Choice, all_roles, neighbours, planned, spreads

MODEL = COMPILER
"""The vendor's scheduler orders the kernel by these costs, and they rest on far more figures than a card's."""
SIZED = 700
"""The spreads that are looked at, at most."""
REFINED = 24
"""Those of them whose tiles and rings are varied."""
TRACED = 14
NEAR = 1.25
"""A plan whose rough cycles are this many times the best traced ones cannot win."""
TIE = 1.002
UNEVEN = 1.25
"""What a plan with a short last tile must gain, since releases before 0.10 may refuse it."""


class Found(NamedTuple):
    plan: Plan
    cycles: int


def _handicap(plan: Plan) -> float:
    return 1 if plan.is_even else UNEVEN


class _Sizer:
    """Remembers the rough cycles of every plan that fits."""

    def __init__(self) -> None:
        self.rough: dict[Plan, float] = {}

    def __call__(self, roles: Roles, choice: Choice) -> tuple[float, Choice]:
        """Of the nearest choice that fits, with more tiles if need be."""
        while True:
            plan = planned(roles, choice)
            if plan in self.rough:
                return self.rough[plan], choice
            sizes = Sizes(plan)
            room = sizes.room()
            if room.staying > 1 or (roles.problem.stays and not _fills_its_slices(plan)):
                return inf, choice
            if max(room) <= 1:
                self.rough[plan] = sizes.cycles(MODEL) * _handicap(plan)
                return self.rough[plan], choice
            if not (smaller := _smaller(plan, choice, max(room.trf, room.vrf), room.dm)):
                return inf, choice
            choice = smaller

    def refine(self, roles: Roles, cycles: float, choice: Choice) -> None:
        """Goes downhill."""
        while (best := min((self(roles, each) for each in neighbours(choice)), key=lambda found: found[0]))[
            0
        ] < cycles:
            cycles, choice = best


def _fills_its_slices(plan: Plan) -> bool:
    """Tiles that are padded each by itself cannot be named as one tensor."""
    cuts = ((plan.cut[dim], plan.tiles[dim]) for dim in plan.roles.result)
    return all(tiles == 1 or cut.step == cut.clusters * cut.slots * cut.length for cut, tiles in cuts)


def _smaller(plan: Plan, choice: Choice, registers: float, dm: float) -> Choice | None:
    """With more tiles of whichever role loses least by it. The figures are how overfull the memories are."""
    roles = plan.roles
    by_role = roles.batch, roles.columns, roles.rows, roles.summed
    # Two rows of the TRF for each packet keep the lanes busy, and so those columns go last.
    order = ((BATCH, 1), (COLUMNS, 2), (SUMMED, 1), (COLUMNS, 1))
    for role, least in order if registers > 1 else (order[0], (ROWS, 1), *order[1:]):
        left = 1
        for dim in by_role[role]:
            unit = max(roles.units[dim], plan.lanes if dim == roles.columns[-1] else 1)
            unit *= plan.ring if dim == plan.shared and role == ROWS else 1
            left *= 1 if dim in roles.untiled else max(1, plan.cut[dim].length // unit)
        if left >= 2 * least and choice.tiles[role] < prod(dim.size for dim in by_role[role]):
            wanted = 1 << (ceil(registers if registers > 1 else dm) - 1).bit_length()
            return choice.with_tiles(role, choice.tiles[role] * min(wanted, left // least))
    return choice._replace(ring=choice.ring // 2) if choice.ring > 1 else None


def _floor(roles: Roles, choice: Choice) -> float:
    """Quick to count, and rules out most spreads: the longer of its passes and of its transfers, and a little
    of the shorter."""
    problem, slots = (
        roles.problem,
        [count << (role == choice.halved) for role, count in enumerate(choice.slots)],
    )
    batch, columns, rows, summed = (
        max(prod(dim.size for dim in dims) / count, prod(roles.units[dim] for dim in dims[-1:]))
        for dims, count in zip((roles.batch, roles.columns, roles.rows, roles.summed), slots, strict=True)
    )
    item, slices = problem.dtype.nbytes(1), prod(slots)
    waiting, streamed = batch * columns * summed * item, batch * rows * summed * item
    flits = waiting / FLIT + max(
        streamed * max(1, columns / LANES) / PACKET, streamed / FLIT, batch * rows * columns / LANES
    )
    nbytes = slices * (waiting + streamed / choice.ring)
    load = rooflines.transfer("load", ceil(nbytes / HBM_BLOCK), HBM_BLOCK, SLICES / SLICES_PER_PE, MODEL)
    both = rooflines.stream(ceil(flits), MODEL).cycles, load.cycles
    return max(both) + min(both) / 4


def _candidates(problem: Problem) -> list[tuple[float, Plan]]:
    """By their rough cycles."""
    size, families = _Sizer(), []
    ways = [
        (_floor(roles, choice), roles, choice) for roles in all_roles(problem) for choice in spreads(roles)
    ]
    ways.sort(key=lambda way: way[0])
    for at, (_, roles, choice) in enumerate(ways):
        if at >= SIZED and size.rough:
            break
        starts = [choice, choice._replace(in_blocks=True), choice._replace(ring=1)]
        families.append(
            (*min((size(roles, each) for each in dict.fromkeys(starts)), key=lambda found: found[0]), roles)
        )
    families.sort(key=lambda family: family[0])
    for cycles, choice, roles in families[:REFINED]:
        if cycles < inf:
            size.refine(roles, cycles, choice)
    return sorted(((cycles, plan) for plan, cycles in size.rough.items()), key=lambda found: found[0])


def _traced(candidates: Iterable[tuple[float, Plan]], count: int, near: float) -> list[Found]:
    found: list[Found] = []
    best, seen, refused = inf, set(), 0
    for rough, plan in candidates:
        if len(found) == count or rough > near * best or refused > 2 * count:
            break
        if rough in seen:  # most likely the same plan but for which role has the clusters
            continue
        try:
            found.append(Found(plan, sketch.predict(partial(program.sketch, plan), MODEL)))
        except (CapacityError, ConstraintError):  # it outgrows a memory, or a sequencer's loops
            refused += 1
            continue
        seen.add(rough)
        best = min(best, found[-1].cycles * _handicap(plan))
    return sorted(found, key=lambda each: each.cycles * _handicap(each.plan))


def _tie_broken(found: list[Found]) -> list[Found]:
    """Of those that are as good as the best, the one whose band ends lowest goes first."""

    def highest(each: Found) -> float:
        timing = sketch.sampled(partial(program.sketch, each.plan), MODEL)
        return each.cycles * timing.band[1] / timing.cycles

    tied = [
        each
        for each in found[:3]
        if found[0].cycles <= each.cycles <= TIE * found[0].cycles and each.plan.is_even
    ]
    first = min(tied, key=highest) if len(tied) > 1 else None
    return sorted(found, key=lambda each: each is not first)


@lru_cache(maxsize=256)
def best_plans(problem: Problem, count: int = 1) -> list[Found]:
    """The best first, which is the same for any `count`. There are none if no plan fits the chip."""
    candidates = _candidates(problem)
    found = _tie_broken(_traced(candidates, TRACED, NEAR))
    if len(found) < count:
        known = {each.plan for each in found}
        others = _traced((each for each in candidates if each[1] not in known), count - len(found), inf)
        found[1:] = sorted(found[1:] + others, key=lambda each: each.cycles * _handicap(each.plan))
    return found[:count]
