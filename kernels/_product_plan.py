"""Chooses how a matrix product is cut into tiles and spread over the slices.

Each slice keeps a block of `b`, `columns` by `depth`, in its TRF, and rows of `a` stream past it.
Neighbouring slices take parts of `k`, and their sums are reduced. The slices of a ring take different columns
and the same rows: each loads a share of those rows, and the switch passes them round.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product
from math import prod
from typing import NamedTuple

from ._common import FLIT, HBM_BLOCK, LANES, SLICES_PER_CLUSTER, SLICES_PER_PE, TRF_BYTES, ceil_div

WORD = 8
PACKET = 64
SUM_BYTES = 4
COLUMNS = (16, 32, 64, 128, 256)
TILE_BYTES = 160 << 10
"""Of DM, for one tile's rows and sums. Two tiles and two blocks of `b` fit together."""

# Rounded figures of the silicon model. They only rank plans, which are too many to trace and estimate.
_READ_BYTES_PER_CYCLE = 1300
_WRITE_BYTES_PER_CYCLE = 820
_ENGINE_BYTES_PER_CYCLE = 160
_MISALIGNED_READ_COST = 1.5
_SHARED_READ_COST = 1.25
_PARTIAL_WRITE_COST = 12
_DMA_START = 450
_PASS_START = 700
_HOP_CYCLES = 9
_CONTENTION = 0.2

_SMALL_COPIES_BYTES = 2 << 20
_ROWS_PER_COPY = 512


class Problem(NamedTuple):
    m: int
    n: int
    k: int
    item: int
    """The bytes of an input element."""
    transposes: bool
    """Whether `b` comes as `[k, n]`, so that its blocks must be transposed for the TRF."""
    out_item: int = SUM_BYTES
    """The bytes of a result. One narrower than a sum cannot carry over between tiles of `k`."""


class Cut(NamedTuple):
    """The factors of one padded axis, outermost first."""

    tiles: int
    clusters: int
    groups: int
    ring: int
    length: int

    @property
    def size(self) -> int:
        return self.tiles * self.clusters * self.groups * self.ring * self.length


class Plan(NamedTuple):
    m: Cut
    n: Cut
    k: Cut

    @property
    def idle(self) -> int:
        """One ring in so many is live. Spread out, they reach all of a cluster's DMA engines."""
        groups = prod(power_of_two(cut.groups) for cut in self)
        return SLICES_PER_CLUSTER // (groups * self.n.ring)


def power_of_two(count: int) -> int:
    """The least that is at least `count`."""
    return 1 << (count - 1).bit_length()


def _powers(most: int) -> list[int]:
    return [1 << bit for bit in range(most.bit_length())]


def _cut(size: int, clusters: int, groups: int, ring: int, lengths: range) -> Cut:
    """The fewest tiles, then the shortest of `lengths` and the fewest groups that cover `size`."""
    tiles = ceil_div(size, clusters * groups * ring * lengths[-1])
    share = ceil_div(size, tiles * clusters * ring)
    length = max(lengths.start, ceil_div(share, groups * lengths.step) * lengths.step)
    return Cut(tiles, clusters, ceil_div(share, length), ring, length)


def _depth_cuts(problem: Problem, columns: int) -> Iterator[Cut]:
    packet, most = PACKET // problem.item, TRF_BYTES // max(columns, LANES) // problem.item
    yield _cut(problem.k, 1, 1, 1, range(packet, most + 1, packet))
    # Parts shorter than a block waste HBM's bandwidth, and leave more partial sums than products.
    block = HBM_BLOCK // problem.item
    for groups, step in product(_powers(SLICES_PER_CLUSTER)[1:], (packet, block)):
        yield _cut(problem.k, 1, groups, 1, range(block, most + 1, step))


def _plans(problem: Problem) -> Iterator[Plan]:
    for columns in (1,) if problem.n == 1 and problem.out_item == SUM_BYTES else COLUMNS:
        for k in dict.fromkeys(_depth_cuts(problem, columns)):
            if k.tiles == 1 or problem.out_item == SUM_BYTES:
                yield from _spreads(problem, columns, k)


def _spreads(problem: Problem, columns: int, k: Cut) -> Iterator[Plan]:
    """The ways to share rows and columns among the slices that `k` leaves."""
    room, blocks = SLICES_PER_CLUSTER // power_of_two(k.groups), ceil_div(problem.n, columns)
    most_rows = TILE_BYTES // (columns * SUM_BYTES)
    for (m_clusters, n_clusters), across in product(((1, 1), (2, 1), (1, 2)), _powers(room)):
        if across * n_clusters >= 2 * blocks:
            continue
        for ring in {1, *_powers(across)[-3:]}:
            n = _cut(problem.n, n_clusters, across // ring, ring, range(columns, columns + 1))
            longest = TILE_BYTES // (k.length * problem.item + ring * columns * SUM_BYTES)
            for groups, rows in product(_powers(room // across), _powers(min(longest, most_rows))[-5:]):
                # A single column's sums leave in pairs, and fill whole blocks if there are enough of them.
                step = 1 if columns > 1 else min(rows, HBM_BLOCK // SUM_BYTES)
                if groups * m_clusters * ring < 2 * problem.m and columns * rows > 1:
                    yield Plan(_cut(problem.m, m_clusters, groups, ring, range(step, rows + 1, step)), n, k)


def _engines(plan: Plan) -> float:
    """How many of a cluster's DMA engines are at work: its live slices, over those of the busiest engine."""
    levels = (plan.m.groups, plan.n.groups, plan.idle, plan.n.ring, plan.k.groups)
    lives = (plan.m.groups, plan.n.groups, 1, plan.n.ring, plan.k.groups)
    engines, stride = 1.0, SLICES_PER_CLUSTER
    for size, live in zip(levels, lives, strict=True):
        stride //= power_of_two(size)
        engines *= live / max(1, min(live, SLICES_PER_PE // stride))
    return engines


def _transfer(nbytes: int, run: int, rate: float, penalty: float) -> float:
    """`penalty` is the cost of a block of HBM, where runs are not whole blocks."""
    waste = 1 if run % HBM_BLOCK == 0 else penalty * ceil_div(run, HBM_BLOCK) * HBM_BLOCK / run
    return _DMA_START + nbytes * waste / rate


def _dma_cycles(problem: Problem, plan: Plan) -> tuple[float, float, float]:
    """To load a block of `b`, to load a tile of `a`, and to store a tile of the result."""
    m, n, k = plan
    clusters, rows, depth = m.clusters * n.clusters, m.ring * m.length, k.length * problem.item
    owners = clusters * m.groups * n.groups * n.ring
    rate = _ENGINE_BYTES_PER_CYCLE * clusters * _engines(plan)
    reading, writing = min(rate, _READ_BYTES_PER_CYCLE), min(rate, _WRITE_BYTES_PER_CYCLE)
    # A slice that has whole rows moves them all as one run.
    b_run = n.length * problem.item if problem.transposes else depth * (n.length if k.size == k.length else 1)
    a_run = depth * (m.length if k.size == k.length and m.ring == 1 else 1)
    out_run = n.length * problem.out_item * (rows if n.size == n.length else 1)
    a_reading = reading / _SHARED_READ_COST if n.groups > 1 else reading
    return (
        _transfer(owners * k.groups * n.length * depth, b_run, reading, _MISALIGNED_READ_COST),
        _transfer(owners * k.groups * m.length * depth, a_run, a_reading, _MISALIGNED_READ_COST),
        _transfer(owners * rows * n.length * problem.out_item, out_run, writing, _PARTIAL_WRITE_COST),
    )


def _cycles(problem: Problem, plan: Plan) -> float:
    """DMA and the passes overlap, but for the first loads and the last store."""
    m, n, k = plan
    load_b, load_a, store = _dma_cycles(problem, plan)
    rows, depth, parts = m.ring * m.length, k.length * problem.item, power_of_two(k.groups)
    block = n.length * depth
    fill = _PASS_START + block / FLIT + (_PASS_START + block / WORD if problem.transposes else 0)
    # A flit meets two TRF rows in a cycle, and shares its ring with the flits of the other parts of k.
    steps = rows * depth / FLIT * max(1, n.length / (2 * LANES), parts if n.ring > 1 else 1)
    contract = _PASS_START + steps + _HOP_CYCLES * parts + 2 * n.ring * parts

    blocks, carried = n.tiles * k.tiles, n.tiles * (k.tiles - 1) * m.tiles
    main = blocks * (fill + m.tiles * contract) + carried * (_PASS_START + 2 * rows * n.length / LANES)
    dma = blocks * (load_b + m.tiles * (load_a + store)) + carried * store
    # The overlap is never perfect, so of two plans with equal passes the one with less traffic wins.
    contention = _CONTENTION * min(dma, main - contract)
    return max(dma + contract, load_b + max(0, load_a - fill) + main + store) + contention


def _is_thrifty(problem: Problem, plan: Plan) -> bool:
    """Whether the copies of `b` are few or small, or each meets many rows.

    More copies would save a few microseconds on the card, and take longer to emulate than the product itself.
    """
    copies = plan.m.clusters * plan.m.groups
    spare_bytes = (copies - 1) * plan.n.size * plan.k.size * problem.item
    return copies <= 2 or spare_bytes <= _SMALL_COPIES_BYTES or plan.m.size >= copies * _ROWS_PER_COPY


@cache
def plan_product(problem: Problem) -> Plan:
    """The plan that should take the fewest cycles."""
    plans = (plan for plan in dict.fromkeys(_plans(problem)) if _is_thrifty(problem, plan))
    return min(plans, key=lambda plan: _cycles(problem, plan))
