"""The ways to find the largest of each row, and their floors."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations_with_replacement
from math import inf, lcm, prod
from typing import NamedTuple

from rngd_jit import DType, bf16, i32
from rngd_jit.chip import (
    DM_BYTES,
    DM_WORD_BYTES,
    FLIT_BYTES,
    SLICES_PER_CHIP,
    SLICES_PER_CLUSTER,
    SLICES_PER_PE,
    VRF_BYTES,
)
from rngd_jit.timing import rooflines
from rngd_jit.timing.models import SILICON

from ._common import ceil_div, round_up
from ._tiling import power_of_two
from ._vector import WAYS
from .ops._cutting import evened

NARROW = WAYS // 2
WORD = i32.elements(DM_WORD_BYTES)
OPERAND = i32.elements(VRF_BYTES // 2)
"""The cells of a pass's one long operand."""
MOST_COLUMNS = 1 << 24
"""Labels are compared as floats."""

LOW_HALF = (1 << bf16.bits) - 1
"""The bits of an f32 that a bf16 lacks."""

_SHORT_OPERAND = OPERAND // 4
_MOST_ROWS = VRF_BYTES // 8 // FLIT_BYTES  # a row's number is a flit of the VRF
_MOST_BYTES = DM_BYTES // 4
_FANS = (32, 16, 8, 4, 2)
_MOST_LEVELS = 4


class Problem(NamedTuple):
    rows: int
    cols: int
    k: int
    dtype: DType


class Step(NamedTuple):
    """Finds the `k` largest of some candidates, which are dealt to a ring of slices for each row."""

    ring: int
    own: int
    """The candidates of a slice."""
    piece: int
    """All pairs are compared, so many of each slice's at a time. With 0, `k` rounds pick one each."""
    is_packed: bool = False
    """Whether a key and its label share an i32, as those of bf16 can. A round is then one pass."""


class Plan(NamedTuple):
    """A tree of maxima over each row, of which only the `k` largest nodes of a level are opened."""

    problem: Problem
    room: int
    """The slices of a row."""
    each: int
    """The rows that share them."""
    fans: tuple[int, ...]
    """The children of a node, from the lowest level up."""
    own: int
    """The columns that a slice loads."""
    steps: tuple[Step, ...]
    """From the highest level down."""

    @property
    def batch(self) -> int:
        return evened(self.problem.rows, SLICES_PER_CHIP // self.room * self.each)

    @property
    def loaders(self) -> int:
        """The slices that get some of a row."""
        return ceil_div(self.problem.cols, self.own)


def _powers(most: int) -> list[int]:
    return [1 << exponent for exponent in range(most.bit_length())]


def _passes(*steps: float) -> float:
    return sum(rooflines.stream(round(count)).cycles for count in steps)


def _step_floor(step: Step, each: int, k: int) -> float:
    cells, hops = each * step.own, (step.ring - 1) * SILICON.reduce_cycles_per_hop
    if step.is_packed:
        return k * _passes(cells / NARROW, 0) + _passes(cells / WAYS, each * k, 0)
    if not step.piece:
        return (
            k * _passes(*[cells / NARROW + hops, 0] * 2)
            + (k - 1) * _passes(cells / WAYS)
            + _passes(cells / WORD, each * k)
        )
    latency = {
        SLICES_PER_CLUSTER: SILICON.full_ring_cycles,
        SLICES_PER_CLUSTER // 2: SILICON.half_ring_cycles,
    }.get(step.ring, 0)
    others = step.piece * step.ring
    compared = _passes(each * others / WORD + latency, cells * others / NARROW + latency, cells / WORD)
    return step.own // step.piece * compared + _passes(
        cells / WORD, cells * round_up(k, WAYS) / NARROW + hops
    )


@lru_cache(maxsize=1 << 12)
def _best_step(
    count: int, k: int, room: int, each: int, unit: int, is_top: bool, packs: bool
) -> tuple[float, Step]:
    """Each slice's share is a multiple of `unit`. At the top, all rows have the same labels."""
    found = [(inf, Step(0, 0, 0))]
    for ring in _powers(min(room, power_of_two(ceil_div(count, NARROW)))):
        least = ceil_div(count, ring)
        own = round_up(least, lcm(unit, NARROW if least <= NARROW else WAYS))
        steps = []
        fits = i32.nbytes(each * max(own, WORD * k)) <= _MOST_BYTES
        if fits and own * (1 if is_top else each) <= OPERAND:
            steps.append(Step(ring, own, 0, packs and ring == 1))
        pieces = [
            n
            for n in range(NARROW, own + 1, NARROW)
            if own % n == 0 and each * ring * max(n, WAYS) <= OPERAND
        ]
        if pieces and fits and each * own <= _SHORT_OPERAND:
            steps.append(Step(ring, own, max(n for n in pieces if n == NARROW or n % WAYS == 0)))
        dealing = 2 * SILICON.copy_cycles * (ring > 1)
        found += [(_step_floor(step, each, k) + dealing, step) for step in steps]
    return min(found)


def _trees(problem: Problem) -> Iterator[tuple[int, ...]]:
    """Each level has at least `k` nodes. The lowest is gathered from the input's type, in whole words."""
    yield ()
    for levels in range(1, _MOST_LEVELS + 1):
        for fans in combinations_with_replacement(_FANS, levels):
            if problem.cols >= problem.k * prod(fans) and problem.dtype.nbytes(fans[0]) >= DM_WORD_BYTES:
                yield fans


def _planned(problem: Problem, room: int, each: int, fans: tuple[int, ...]) -> tuple[float, Plan] | None:
    _, cols, k, dtype = problem
    span = prod(fans)
    packs = dtype == bf16 and round_up(cols, WORD * span) <= LOW_HALF + 1
    own = round_up(ceil_div(cols, room), WORD * span)
    nodes = ceil_div(cols, own) * own // span if fans else cols
    found = [_best_step(nodes, k, room, each, own // span if fans else 1, True, packs)]
    found += [_best_step(k * fan, k, room, each, 1, False, packs) for fan in reversed(fans)]
    plan = Plan(problem, room, each, fans, own if fans else found[0][1].own, tuple(step for _, step in found))
    cycles = sum(floor for floor, _ in found)
    if (
        cycles == inf
        or dtype.nbytes(each * plan.own) > _MOST_BYTES
        or (fans and each * round_up(k, WAYS) > OPERAND)
    ):
        return None
    engines = (
        min(SLICES_PER_CHIP, ceil_div(plan.batch, each) * room)
        / max(room, SLICES_PER_PE)
        * ceil_div(plan.loaders, SLICES_PER_PE)
    )
    runs, engines = plan.batch * plan.loaders, max(1, engines)
    cycles += rooflines.transfer("load", runs, dtype.nbytes(min(cols, plan.own)), engines).cycles
    cycles += _passes(each * plan.own / (NARROW if fans else WAYS))
    for level, fan in enumerate(fans):
        width = i32 if level else dtype
        cycles += rooflines.transfer(
            "store", runs, width.nbytes(plan.own // prod(fans[:level])), engines
        ).cycles
        cycles += (
            rooflines.transfer("store", plan.batch, i32.nbytes(k), engines).cycles
            + SILICON.reload_sync_cycles
        )
        cycles += (
            rooflines.transfer("load", plan.batch * k, width.nbytes(fan), engines).cycles
            + SILICON.index_cycles
        )
        cycles += _passes(0, each * k * fan / WAYS)
    return cycles * ceil_div(problem.rows, plan.batch), plan


def plans(problem: Problem) -> list[tuple[float, Plan]]:
    """All that fit, each with its floor, the most promising first."""
    found = []
    for room in _powers(SLICES_PER_CLUSTER):
        most = min(_MOST_ROWS, ceil_div(problem.rows, SLICES_PER_CHIP // room))
        for each in {most, *_powers(most)}:
            found += [plan for fans in _trees(problem) if (plan := _planned(problem, room, each, fans))]
    return sorted(found, key=lambda pair: (pair[0], pair[1][1:]))
