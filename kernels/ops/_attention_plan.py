"""How attention is shared among the slices, and the plans that are worth costing."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Literal, NamedTuple

from rngd_jit import bf16, chip, f32
from rngd_jit.chip import DM_BYTES, FLIT_BYTES, LANES, SLICES_PER_CLUSTER, SLICES_PER_PE, TRF_BYTES, VRF_BYTES
from rngd_jit.timing import rooflines
from rngd_jit.timing.models import SILICON

from .._common import ceil_div, round_up
from .._tiling import power_of_two
from ._cutting import CLUSTERS, evened

FLIT_CELLS = bf16.elements(FLIT_BYTES)
OWN_ROWS = 2
"""The copies of a token's own key that follow each slice's share of the cache. Their masks fill a word."""
LARGEST_HEAD = 512

_MOST_QUERIES = 96  # a flit of the VRF for each, from each cluster
_MOST_KEYS = f32.elements(VRF_BYTES // 2)  # their mask is an operand
_CHUNK_BYTES = DM_BYTES // 8  # of keys, of values or of sums, with room to load the next ones
_REUSES = chip.ACCUMULATORS // (LANES * chip.ACCUMULATOR_COLUMNS)
_MOST_BLOCKS = 16  # each block of tokens has instructions of its own

Across = Literal["heads", "tokens", "keys", "nothing"]


class Problem(NamedTuple):
    heads: int
    """Key heads."""
    rows: int
    """The queries of one token that share a key head."""
    keys: int
    size: int
    is_causal: bool = False
    """Whether each key has a token that asks. Otherwise there is one token, and a mask."""
    has_own: bool = False
    """Whether that token's own key and value come apart from the others."""
    is_even: bool = False
    """Whether chunks must divide the keys."""

    @property
    def tokens(self) -> int:
        return self.keys if self.is_causal else 1


class Plan(NamedTuple):
    """Each key head has `row_ring * token_ring * parts` slices in a cluster.

    The slices of a ring hold different queries, and the switch shows all of them the same keys. Neighbouring
    `parts` hold the same queries and different keys, and add up their results.
    """

    problem: Problem
    heads: int
    """At a time."""
    across: Across
    """What the clusters share out."""
    row_ring: int
    token_ring: int
    parts: int
    each: int
    """The tokens of a slice."""
    width: int
    """A head with its padding."""
    share: int = 1
    """The most keys that one slice loads at a time."""

    def clusters(self, across: Across) -> int:
        return CLUSTERS if self.across == across else 1

    @property
    def places(self) -> int:
        """For heads, in a cluster."""
        return power_of_two(self.heads) // self.clusters("heads")

    @property
    def ring(self) -> int:
        return self.row_ring * self.token_ring

    @property
    def rows(self) -> int:
        """Of a slice, less padding."""
        return ceil_div(self.problem.rows, self.row_ring)

    @property
    def queries(self) -> int:
        """Of a slice, with the padding that fills half of the lanes or all of them."""
        count = self.rows * self.each
        return round_up(count, LANES if count > LANES // 2 else LANES // 2)

    @property
    def rounds(self) -> int:
        return ceil_div(self.queries, LANES)

    @property
    def reuses(self) -> int:
        """The rounds whose weights meet one packet of values."""
        return max(count for count in range(1, _REUSES + 1) if self.rounds % count == 0)

    @property
    def packet(self) -> int:
        """Of a contraction, in cells."""
        return FLIT_CELLS if self.width % (2 * FLIT_CELLS) else 2 * FLIT_CELLS

    @property
    def block(self) -> int:
        """The tokens that ask at a time."""
        return self.clusters("tokens") * self.token_ring * self.each

    @property
    def step(self) -> int:
        """The tokens of a block, less padding."""
        return evened(self.problem.tokens, self.block)

    @property
    def loaders(self) -> int:
        """The slices among which a head's keys are dealt."""
        return self.clusters("keys") * self.parts * self.ring

    @property
    def chunk(self) -> int:
        """The keys that are taken at a time."""
        return self.loaders * self.share

    def share_of(self, keys: int) -> int:
        """Two masks fill a word, and no reduction is over less."""
        return round_up(ceil_div(keys, self.loaders), 1 if self.problem.is_causal and self.ring > 1 else 2)

    def blocks(self) -> Iterator[tuple[int, int, int]]:
        """Of each block: its first token, its tokens, and the keys that they see."""
        tokens = self.problem.tokens
        for first in range(0, tokens, self.step):
            count = min(self.step, tokens - first)
            yield first, count, first + count if self.problem.is_causal else self.problem.keys

    @property
    def chunks(self) -> int:
        """In all, for one set of heads."""
        return sum(ceil_div(seen, self.chunk) for _, _, seen in self.blocks())


def _powers(most: int) -> list[int]:
    return [1 << exponent for exponent in range(most.bit_length())]


def _layouts(problem: Problem) -> Iterator[Plan]:
    counts = [
        count
        for count in range(1, min(problem.heads, CLUSTERS * SLICES_PER_CLUSTER) + 1)
        if problem.heads % count == 0
    ]
    widths = {round_up(problem.size, cells) for cells in (FLIT_CELLS, 2 * FLIT_CELLS)}
    ways: tuple[Across, ...] = ("heads", "tokens" if problem.is_causal else "keys", "nothing")
    for heads, across, width in product(counts, ways, sorted(widths)):
        alone = Plan(problem, heads, across, 1, 1, 1, 1, width)
        if not 1 <= alone.places <= SLICES_PER_CLUSTER:
            continue
        for row_ring in _powers(min(SLICES_PER_CLUSTER // alone.places, power_of_two(problem.rows))):
            room, plan = SLICES_PER_CLUSTER // alone.places // row_ring, alone._replace(row_ring=row_ring)
            if problem.is_causal:
                for each in _powers(min(_MOST_QUERIES, power_of_two(problem.tokens))):
                    needed = power_of_two(ceil_div(problem.tokens, each * plan.clusters("tokens")))
                    yield plan._replace(token_ring=min(room, needed), each=each)
            else:
                for parts in _powers(min(room, power_of_two(problem.keys))):
                    yield plan._replace(parts=parts)


def _fitted(plan: Plan) -> Iterator[Plan]:
    """With the longest chunks that fit, and with shorter ones, which fill the pipeline sooner."""
    problem, half = plan.problem, bf16.elements(TRF_BYTES // 2) // plan.queries
    if plan.queries > _MOST_QUERIES or plan.width > min(half, f32.elements(_CHUNK_BYTES) // plan.queries):
        return
    seen = min(_MOST_KEYS, half // FLIT_CELLS * FLIT_CELLS) // plan.ring
    most = (min(seen, bf16.elements(_CHUNK_BYTES) // plan.width) - OWN_ROWS * problem.has_own) // 2 * 2
    if problem.is_causal:
        yield from [plan._replace(share=seen if seen < 2 else most)] * (seen > 0)
    elif most > 0:
        fewest = ceil_div(problem.keys, most * plan.loaders)
        for share in {plan.share_of(ceil_div(problem.keys, fewest * more)) for more in (1, 2, 4)}:
            yield plan._replace(share=share)


def _chunk_floors(plan: Plan, keys: int) -> tuple[float, float]:
    """The cycles of one chunk on DMA, and on Main."""
    problem, share = plan.problem, plan.share_of(keys)
    seen, hops = share * plan.ring, (plan.parts - 1) * SILICON.reduce_cycles_per_hop
    passing = seen * plan.parts if plan.ring > 1 else seen  # the switch takes the parts' rows in turn too
    flits, scores = passing * plan.width // FLIT_CELLS, seen * plan.rounds
    packets, sums = scores * plan.width // plan.packet, plan.queries * plan.width // LANES
    passes = [
        rooflines.contraction(flits, packets, scores, 1),
        rooflines.contraction(flits * plan.rounds // plan.reuses, packets, sums, 1),
        *(rooflines.stream(steps) for steps in (2 * scores + hops, 0, 2 * scores, scores // 2, 2 * sums)),
    ]
    together = share if not problem.is_causal and plan.width == problem.size else 1
    runs = plan.heads * plan.clusters("tokens") * ceil_div(keys, together)
    load = rooflines.transfer("load", runs, bf16.nbytes(together * problem.size), _engines(plan))
    return 2 * load.cycles, sum(each.cycles for each in passes)


def _engines(plan: Plan) -> float:
    """As many as would be busy, if all had the share of the busiest."""
    used = plan.heads * plan.ring * plan.parts * plan.clusters("tokens") * plan.clusters("keys")
    spaced = SLICES_PER_CLUSTER // plan.places
    return used / min(SLICES_PER_PE, plan.ring * plan.parts * ceil_div(SLICES_PER_PE, spaced))


def floor(plan: Plan) -> float:
    """The cycles that the plan's longest instructions take at their peak rates."""
    problem, dma, main = plan.problem, 0.0, 0.0
    whole = _chunk_floors(plan, min(plan.chunk, problem.keys))
    copies = plan.heads * problem.rows * plan.parts * plan.clusters("keys")
    finish = rooflines.stream(plan.queries * plan.width // 4).cycles
    finish += 2 * (plan.parts - 1) * SILICON.reduce_cycles_per_hop
    finish += SILICON.reload_sync_cycles * 2 * (plan.across == "keys")
    for _, tokens, seen in plan.blocks():
        count, rest = divmod(seen, plan.chunk)
        last = _chunk_floors(plan, rest) if rest else (0, 0)
        queries = rooflines.transfer("load", copies * tokens, bf16.nbytes(problem.size), _engines(plan))
        dma += count * whole[0] + last[0] + queries.cycles
        main += count * whole[1] + last[1] + finish
    sets = problem.heads // plan.heads
    return max(sets * dma + whole[1] / 2 + finish, sets * main + whole[0] / 2 + queries.cycles)


def plans(problem: Problem) -> list[Plan]:
    """All that fit, the most promising first."""
    found = [plan for layout in _layouts(problem) for plan in _fitted(layout)]
    found = [plan for plan in found if not (problem.is_even and problem.keys % plan.chunk)]
    fewest = min((ceil_div(problem.tokens, plan.block) for plan in found), default=0)
    short = (plan for plan in found if ceil_div(problem.tokens, plan.block) <= max(fewest, _MOST_BLOCKS))
    return sorted(short, key=lambda plan: (floor(plan), plan))
