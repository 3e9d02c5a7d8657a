"""Chooses a matrix product's plan. This file counts bytes and flits; every cycle comes from `rngd_jit`."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from math import inf

from rngd_jit import CapacityError, Context, DType
from rngd_jit.compiler.sketch import Rounds, predict
from rngd_jit.timing import rooflines

from ._common import FLIT, LANES, SLICES_PER_CLUSTER, SLICES_PER_PE, ceil_div
from ._product import Product
from ._product_plan import PACKET, SUM_BYTES, WORD, Plan, Problem, spreads, tilings
from ._search import least
from ._tiling import power_of_two

Sketch = Callable[[Product, Context, Rounds], None]
"""Takes a kernel's steps, on operands of its own."""

FIXED_WORK = 32 << 20
"""In bytes: what any plan is charged, so that small products are judged by their cycles alone."""


def work(problem: Problem, plan: Plan) -> int:
    """The bytes that it writes to any memory, and one for each packet that a lane multiplies.

    Copies and padding count, although idle slices may take them at no cost in cycles.
    """
    m, n, k = plan
    rows, columns, depth = m.size, n.size, k.size * problem.item
    a = n.tiles * n.clusters * n.groups * rows * depth
    b = m.clusters * m.groups * columns * depth * (3 if problem.transposes else 2)
    sums = 2 * k.tiles * rows * columns * problem.out_item
    return FIXED_WORK + a + b + sums + rows * columns * depth // PACKET


def _engines(plan: Plan) -> float:
    """How many DMA engines are at work: the live slices, over those of the busiest engine."""
    m, n, k = plan
    levels = (m.groups, n.groups, plan.idle, n.ring, k.groups)
    lives = (m.groups, n.groups, 1, n.ring, k.groups)
    engines, stride = float(m.clusters * n.clusters), SLICES_PER_CLUSTER
    for size, live in zip(levels, lives, strict=True):
        stride //= power_of_two(size)
        engines *= live / max(1, min(live, SLICES_PER_PE // stride))
    return engines


@lru_cache
def _filling(block: int, transposes: bool) -> tuple[rooflines.Floor, ...]:
    """The passes that take a block of so many bytes to the TRF. The transpose engine gives a word a flit."""
    return tuple(rooflines.stream(block // each) for each in ((WORD, FLIT) if transposes else (FLIT,)))


def _contraction(problem: Problem, plan: Plan) -> rooflines.Floor:
    m, n, k = plan
    rows, depth, parts = m.ring * m.length, k.length * problem.item, power_of_two(k.groups)
    results = rows * ceil_div(n.length, LANES)
    # A row shares its ring with the rows of the other parts of k.
    flits = rows * depth // FLIT * (parts if n.ring > 1 else 1)
    return rooflines.contraction(flits, results * depth // PACKET, results, parts)


def floor(problem: Problem, plan: Plan) -> float:
    """The least that the whole kernel takes."""
    m, n, k = plan
    rows, depth, engines = m.ring * m.length, k.length * problem.item, _engines(plan)
    owners = m.clusters * n.clusters * m.groups * n.groups * n.ring
    workers, blocks, rounds = owners * k.groups, n.tiles * k.tiles, n.tiles * k.tiles * m.tiles
    all_of_k, all_of_n = k.size == k.length, n.size == n.length

    def moved(kind: rooflines.Direction, slices: int, runs: int, run: int, adjacent: bool) -> rooflines.Floor:
        """Of so many runs in each slice, which are one if they are adjacent."""
        if adjacent:
            return rooflines.transfer(kind, slices, runs * run, engines)
        return rooflines.transfer(kind, slices * runs, run, engines)

    if problem.transposes:
        b = moved("load", workers, k.length, n.length * problem.item, all_of_n)
    else:
        b = moved("load", workers, n.length, depth, all_of_k)
    sums = owners, rows, n.length * problem.out_item, all_of_n
    steps = [
        *[(step, blocks) for step in (b, *_filling(n.length * depth, problem.transposes))],
        *[(moved("load", owners, n.length, SUM_BYTES, adjacent=True), n.tiles)] * problem.column_values,
        (moved("load", workers, m.length, depth, all_of_k and m.ring == 1), rounds),
        (_contraction(problem, plan), rounds),
        (moved("store", *sums), rounds),
    ]
    if k.tiles == 1:
        return rooflines.pipeline(steps)
    carrying = moved("load", *sums), rooflines.stream(2 * rows * n.length // LANES)
    return rooflines.pipeline(steps, [(step, rounds - n.tiles * m.tiles) for step in carrying])


@cache
def best_plan(problem: Problem, dtype: DType, sketch: Sketch) -> Plan:
    """The plan with the least product of cycles and work: 1% more work has to save 1% of the cycles."""

    def bounded(spread: Plan) -> tuple[float, Plan]:
        """Its passes alone are quick to count, and rule out most spreads."""
        _, n, k = spread
        filling = _filling(n.length * k.length * problem.item, problem.transposes)
        cycles = sum([step.cycles for step in (*filling, _contraction(problem, spread))])
        return n.tiles * k.tiles * cycles * work(problem, spread), spread

    def tiled(spread: Plan) -> list[tuple[float, Plan]]:
        return [(floor(problem, plan) * work(problem, plan), plan) for plan in tilings(problem, spread)]

    def score(plan: Plan) -> float:
        try:
            return predict(partial(sketch, Product(problem, dtype, plan))) * work(problem, plan)
        except CapacityError:  # its padding outgrows HBM
            return inf

    return least(map(bounded, spreads(problem)), tiled, score)
