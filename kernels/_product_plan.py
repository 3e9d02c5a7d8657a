"""The ways in which a matrix product can be cut into tiles and spread over the slices.

Each slice keeps a block of `b`, `columns` by `depth`, in its TRF, and rows of `a` stream past it.
Neighbouring slices take parts of `k`, and their sums are reduced. The slices of a ring take different columns
and the same rows: each loads a share of those rows, and the switch passes them round.
"""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import NamedTuple

from rngd_jit import chip

from ._common import FLIT, HBM_BLOCK, LANES, SLICES_PER_CLUSTER, TRF_BYTES, ceil_div
from ._tiling import power_of_two

WORD = chip.DM_WORD_BYTES
PACKET = 2 * FLIT
SUM_BYTES = 4
COLUMNS = (16, 32, 64, 128, 256)
TILE_BYTES = 160 << 10
"""Of DM, for one tile's rows and sums. Two tiles and two blocks of `b` fit together."""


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
    column_values: int = 0
    """How many more operands there are with a 32-bit value for each column."""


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


def spreads(problem: Problem) -> Iterator[Plan]:
    """The ways to share the work among the slices. Each has all its rows in one tile, which may not fit."""
    for columns in (1,) if problem.n == 1 and problem.out_item == SUM_BYTES else COLUMNS:
        for k in dict.fromkeys(_depth_cuts(problem, columns)):
            if k.tiles == 1 or problem.out_item == SUM_BYTES:
                yield from _spreads(problem, columns, k)


def _spreads(problem: Problem, columns: int, k: Cut) -> Iterator[Plan]:
    """The ways to share rows and columns among the slices that `k` leaves."""
    room, blocks = SLICES_PER_CLUSTER // power_of_two(k.groups), ceil_div(problem.n, columns)
    for (m_clusters, n_clusters), across in product(((1, 1), (2, 1), (1, 2)), _powers(room)):
        if across * n_clusters >= 2 * blocks:
            continue
        for ring in {1, *_powers(across)[-3:]}:
            n = _cut(problem.n, n_clusters, across // ring, ring, range(columns, columns + 1))
            for groups in _powers(room // across):
                if (loaders := groups * m_clusters * ring) < 2 * problem.m:
                    yield Plan(Cut(1, m_clusters, groups, ring, ceil_div(problem.m, loaders)), n, k)


def tilings(problem: Problem, spread: Plan) -> set[Plan]:
    """The ways to cut its rows into tiles that fit DM."""
    m, n, k = spread
    longest = TILE_BYTES // (k.length * problem.item + m.ring * n.length * SUM_BYTES)
    found = set()
    for rows in _powers(longest)[-5:]:
        # A single column's sums leave in pairs, and fill whole blocks if there are enough of them.
        step = 1 if n.length > 1 else min(rows, HBM_BLOCK // SUM_BYTES)
        if n.length * rows > 1:
            found.add(Plan(_cut(problem.m, m.clusters, m.groups, m.ring, range(step, rows + 1, step)), n, k))
    return found
