"""Finds the best plans: thousands are sized, the best of those refined, and only the best few traced."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from math import ceil, inf, prod, sqrt
from operator import itemgetter
from typing import NamedTuple

from rngd_jit import CapacityError, ConstraintError, MappingError
from rngd_jit.chip import DM_WORD_BYTES, FLIT_BYTES, HBM_BLOCK_BYTES, LANES
from rngd_jit.compiler import sketch
from rngd_jit.timing import rooflines

from . import program
from .plan import PACKET, Plan, Roles
from .problem import Problem
from .sizing import MODEL, Room, Sizes
from .space import BATCH, COLUMNS, ROWS, SUMMED, Choice, all_roles, neighbours, planned, spreads
from .transfers import other_stores

SIZED = 400
"""The spreads that are looked at, at most."""
NEAR = 1.05
"""A spread whose floor is this many times the best rough cycles is not looked at."""
REFINED = 20
"""The spreads whose tiles and rings are varied."""
TRACED = 14
ATTEMPTS = 4
"""For each plan that is wanted, since some are refused."""
HOPE = 1.03
"""A plan whose rough cycles are this many times the best traced ones is not traced."""
TIE = 1.0002
"""Plans so close are ranked by their bands. A wider margin would let fewer rows cost more cycles."""
UNEVEN = 1.25
"""What a plan with a short last tile must gain, since a release before 0.10 may refuse it."""
FEWER_ROWS = TIE
"""The same, if that tile only has fewer rows of whole blocks. More would let fewer rows cost more cycles."""
DOUBTED = 4
"""The same, in a kernel that is held to such a release."""


class Found(NamedTuple):
    plan: Plan
    cycles: int


def _judged(sizes: Sizes, cycles: float) -> float:
    """Its cycles, with what it costs besides.

    A block's last passes mostly overlap its neighbours' loads, which its own loads hold up. So what those
    take beyond their bytes counts twice.
    """
    plan, problem = sizes.plan, sizes.problem
    if problem.shares_memory:
        cycles += sizes.wasted_cycles()
    if plan.is_even or problem.wants_even_tiles:
        return cycles * (1 if plan.is_even else DOUBTED)
    *rows, last = problem.result or plan.roles.result
    in_rows = all(dim in rows for dim in plan.uneven) and problem.out.nbytes(last.size) % HBM_BLOCK_BYTES == 0
    return cycles * (FEWER_ROWS if in_rows else UNEVEN)


def _score(found: Found) -> float:
    return _judged(Sizes(found.plan), found.cycles)


class _Sizer:
    """Remembers the rough cycles of every plan that fits."""

    def __init__(self) -> None:
        self.rough: dict[Plan, float] = {}
        self._known: dict[Plan, float | Room] = {}

    def __call__(self, roles: Roles, choice: Choice) -> tuple[float, Choice]:
        """Of the nearest choice that fits, with more tiles if need be."""
        while True:
            plan = planned(roles, choice)
            if (found := self._known.get(plan)) is None:
                found = self._known[plan] = self._sized(plan)
            if not isinstance(found, Room):
                return found, choice
            if not (smaller := _smaller(plan, choice, max(found.trf, found.vrf), found.dm)):
                return inf, choice
            choice = smaller

    def _sized(self, plan: Plan) -> float | Room:
        """Its cycles, by the best way to store its results; or else the room that it lacks."""
        room = (sizes := Sizes(plan)).room(plan)
        if room.staying > 1 or (plan.roles.problem.stays and not _fills_its_slices(plan)):
            return inf
        if max(room) > 1:
            return room
        others = (way for way in other_stores(plan) if way.compacts or way.gathered)
        ways = [plan, *(way for way in others if max(sizes.room(way)) <= 1)]
        found = {way: _judged(sizes, sizes.cycles(way)) for way in ways}
        self.rough |= found
        return min(found.values())

    def best(self, roles: Roles, choices: Iterable[Choice]) -> tuple[float, Choice]:
        return min((self(roles, each) for each in choices), key=itemgetter(0))

    def refine(self, roles: Roles, cycles: float, choice: Choice) -> None:
        """Goes downhill."""
        while (better := self.best(roles, neighbours(roles, choice)))[0] < cycles:
            cycles, choice = better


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
            unit *= plan.ring if dim == plan.shared and role != SUMMED else 1
            left *= 1 if dim in roles.untiled else max(1, plan.cut[dim].length // unit)
        if left >= 2 * least and choice.tiles[role] < prod(dim.size for dim in by_role[role]):
            wanted = 1 << (ceil(registers if registers > 1 else dm) - 1).bit_length()
            return choice.with_tiles(role, choice.tiles[role] * min(wanted, left // least))
    if choice.ring > 1:
        return choice._replace(ring=choice.ring // 2)
    return choice._replace(buffers=1) if choice.buffers > 1 else None


def _floors(roles: Roles) -> Iterator[tuple[float, Roles, Choice]]:
    """Quick to count, and they rule out most spreads: the longer of its passes and of its loads, and a little
    of the shorter."""
    by_role, item = (roles.batch, roles.columns, roles.rows, roles.summed), roles.problem.dtype.nbytes(1)
    sizes = [
        (prod(dim.size for dim in dims), prod(roles.units[dim] for dim in dims[-1:])) for dims in by_role
    ]
    turning = [FLIT_BYTES // DM_WORD_BYTES * (order[-1] != needed) for order, needed in roles.held]
    stationary, streamed = (each.dtype.bits / 8 for each in (roles.stationary, roles.streamed))
    rows_circle = roles.circles == roles.streams
    start = rooflines.pipeline(
        [(rooflines.transfer(kind, 1, HBM_BLOCK_BYTES, 1, MODEL), 1) for kind in ("load", "load", "store")],
        model=MODEL,
    )
    for choice in spreads(roles):
        slots = [count << (role == choice.halved) for role, count in enumerate(choice.slots)]
        batch, columns, rows, summed = (
            max(size / count, least) for (size, least), count in zip(sizes, slots, strict=True)
        )
        held, passing = batch * columns * summed, batch * rows * summed
        loaded = (held, passing / choice.ring) if rows_circle else (held / choice.ring, passing)
        ring = slots[SUMMED] if choice.ring > 1 and not rows_circle else 1
        flits = (
            (held * ring + loaded[0] * turning[1 - roles.streams] + loaded[1] * turning[roles.streams])
            * item
            / FLIT_BYTES
        )
        flits += max(
            passing * item * max(columns / LANES / PACKET, 1 / FLIT_BYTES), batch * rows * columns / LANES
        )
        nbytes = prod(slots) * (loaded[0] * stationary + loaded[1] * streamed)
        both = flits, nbytes / MODEL.hbm_bytes_per_cycle
        yield start + max(both) + min(both) / 4, roles, choice


def _candidates(problem: Problem) -> list[tuple[float, Plan]]:
    """By their rough cycles."""
    size, families, best = _Sizer(), [], inf
    ways = sorted((way for roles in all_roles(problem) for way in _floors(roles)), key=itemgetter(0))
    for at, (floor, roles, choice) in enumerate(ways):
        if floor > NEAR * best or (at >= SIZED and best < inf):
            break
        _, choice = size(roles, choice)
        plain = choice._replace(ring=1) if roles.circles == roles.streams else choice
        cycles, choice = size.best(
            roles, (choice, choice._replace(in_blocks=True), choice._replace(reuse=2), plain)
        )
        families.append((cycles, roles, choice))
        best = min(best, cycles)
    for cycles, roles, choice in sorted(families, key=itemgetter(0))[:REFINED]:
        if cycles < inf:
            size.refine(roles, cycles, choice)
    return sorted(((cycles, plan) for plan, cycles in size.rough.items()), key=itemgetter(0))


_Family = tuple[Roles, tuple[bool, ...]]
"""Plans with the same roles, and tiles of the same dimensions, are likely to be misjudged alike."""


def _traced(candidates: Iterable[tuple[float, Plan]], count: int, *, thorough: bool = False) -> list[Found]:
    """Up to `count`, while any may still win. A family that proved slower than it looked gives way."""
    queues: dict[_Family, deque[tuple[float, Plan]]] = {}
    for rough, plan in candidates:
        queue = queues.setdefault((plan.roles, tuple([each > 1 for each in plan.tiles.values()])), deque())
        # An equal one is most likely the same but for which role has the clusters.
        if not queue or queue[-1][0] != rough:
            queue.append((rough, plan))
    found: list[Found] = []
    best, errors = inf, dict[_Family, float]()

    def hope(family: _Family) -> float:
        return queues[family][0][0] * sqrt(errors.get(family, 1)) if queues[family] else inf

    for _ in range(ATTEMPTS * count if queues else 0):
        family = min(queues, key=hope)
        if len(found) == count or hope(family) >= (inf if thorough else HOPE * best):
            break
        rough, plan = queues[family].popleft()
        if any(str(each.plan) == str(plan) for each in found):  # it differs only in its idle slices
            continue
        with suppress(CapacityError, ConstraintError, MappingError):  # as by a memory or a sequencer
            found.append(Found(plan, sketch.predict(partial(program.sketch, plan), MODEL)))
            score = _score(found[-1])
            best, errors[family] = min(best, score), min(errors.get(family, inf), score / rough)
    return sorted(found, key=_score)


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
    found = _tie_broken(_traced(candidates, TRACED))
    if len(found) < count:
        known = {str(each.plan) for each in found}
        others = _traced(
            (each for each in candidates if str(each[1]) not in known), count - len(found), thorough=True
        )
        found[1:] = sorted(found[1:] + others, key=_score)
    return found[:count]
