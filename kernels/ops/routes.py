"""The cheapest way from one layout to another, by way of others if need be."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from math import inf, prod
from typing import NamedTuple

from rngd_jit import DType, Mapping, MappingError, chip, m
from rngd_jit.chip import Topology
from rngd_jit.mapping import digits
from rngd_jit.mapping.terms import Terms
from rngd_jit.timing import rooflines
from rngd_jit.timing.models import SILICON

from .._common import padded
from .hops import Hop, broadcasts, by_dma, hops
from .layouts import (
    Layout,
    Shape,
    in_hbm,
    in_rows,
    in_words,
    innermost,
    live_terms,
    runs_alike,
    shape_of,
    staggered,
    word,
)
from .spreading import gathered, granules
from .trials import trial

_MOST_BYTES = chip.DM_BYTES // 4
"""Of each slice, for a tensor that is only on its way."""
_LONG_FLITS = 16
_LEAST = SILICON.pass_cycles
"""What any instruction takes."""


class Route(NamedTuple):
    cycles: float
    steps: tuple[tuple[Hop, Layout], ...] = ()

    def then(self, other: "Route") -> "Route":
        sync = SILICON.reload_sync_cycles if self.steps and self.steps[-1][1].in_hbm else 0
        return Route(self.cycles + sync + other.cycles, self.steps + other.steps)


_NONE = Route(inf)


def _cheaper(*routes: Route) -> Route:
    return min(routes, key=lambda route: route.cycles)


class Router(NamedTuple):
    """Each of its searches builds on the one before, and all are remembered."""

    dtype: DType
    topology: Topology

    @lru_cache(maxsize=1 << 12)  # noqa: B019, a router is a small value
    def tried(self, hop: Hop, source: Layout, target: Layout) -> Route:
        return Route(
            trial(lambda ctx: hop(ctx, source.new(self.dtype), target), self.topology), ((hop, target),)
        )

    def _in_flits(self, terms: Terms) -> Mapping:
        """A pass moves a flit at a time only if that divides the rows. Short ones are whole words."""
        flit = self.dtype.elements(chip.FLIT_BYTES)
        is_long = terms and terms[-1].size > _LONG_FLITS * flit
        return in_rows(terms, flit if is_long else word(self.dtype))

    def _fits(self, layout: Layout) -> bool:
        return layout.in_hbm or self.dtype.nbytes(layout.element.size) <= _MOST_BYTES

    @lru_cache(maxsize=1 << 12)  # noqa: B019
    def direct(self, source: Layout, target: Layout) -> Route:
        """With each slice's cells in much the same order at both ends."""
        if source == target:
            return Route(0)
        best = _NONE
        for hop in hops(source, target):
            if best.cycles > (SILICON.copy_cycles if hop is by_dma else _LEAST):
                best = _cheaper(best, self.tried(hop, source, target))
        if _LEAST * (4 if source.in_hbm else 2) < best.cycles and best.steps and not target.in_hbm:
            with suppress(MappingError):
                for pieces, hop in broadcasts(source, target, self.dtype):
                    last = self.tried(hop, pieces, target)
                    if last.cycles < best.cycles:
                        best = _cheaper(best, self.direct(source, pieces).then(last))
        return best

    def _through(self, best: Route, *layouts: Layout) -> Route:
        """The better of `best` and the route that stops at each layout."""
        route = Route(0)
        for source, target in pairwise(layouts):
            if route.cycles + _LEAST >= best.cycles or not (target is layouts[-1] or self._fits(target)):
                return best
            route = route.then(self.direct(source, target))
        return _cheaper(best, route)

    @lru_cache(maxsize=1 << 12)  # noqa: B019
    def turned(self, source: Layout, target: Layout) -> Route:
        """With a pass before or after that changes the order, or both."""
        best = self.direct(source, target)
        # Only a store can take cells one at a time, and that is slow.
        if best.cycles < inf and (not target.in_hbm or runs_alike(source.element, target.element)):
            return best
        for before in self._like(source, target):
            best = self._through(best, source, before, target)
        for after in self._like(target, source):
            best = self._through(best, source, after, target)
        if best.cycles == inf and not (source.in_hbm or target.in_hbm):
            ends = (end.holding(in_words(live_terms(end.element), self.dtype)) for end in (source, target))
            best = self._through(best, source, *ends, target)
        return best

    def _like(self, layout: Layout, other: Layout) -> Iterator[Layout]:
        """Elements for its slices that DMA may be able to trade with `other`."""
        if layout.in_hbm:
            return
        terms, end, unit = live_terms(layout.element), innermost(other.element), word(self.dtype)
        if end is None:
            yield layout.holding(in_words(terms, self.dtype))
            return
        # Padding lets the transpose engine turn whole words.
        own = innermost(layout.element)
        wide = tuple(
            padded(Mapping((t,)), chip.VECTOR_WIDTH).terms[0] if own and t[:2] == own[:2] else t
            for t in terms
        )
        if rows := tuple(term for term in terms if term[:2] == end[:2]):
            rest = tuple(term for term in wide if term[:2] != end[:2])
            yield layout.holding(staggered(self._in_flits(rest + rows), self.dtype))
        if other.in_hbm:
            order = [term.atom for term in live_terms(other.element)]
            dense = sorted(terms, key=lambda t: (order.index(t.atom) if t.atom in order else -1, -t.stride))
            yield layout.holding(padded(Mapping(tuple(dense)), unit))

    @lru_cache(maxsize=1 << 12)  # noqa: B019
    def regrouped(self, source: Layout, target: Layout) -> Route:
        """By way of slices whose runs suit HBM: whole words to load, and whole blocks to store."""
        best = self.turned(source, target)
        if source.in_hbm == target.in_hbm:
            return best
        outer = source if source.in_hbm else target
        shape = shape_of(outer)
        blocks = -(-self.dtype.nbytes(prod(each.size for each in shape.values())) // chip.HBM_BLOCK_BYTES)
        floor = rooflines.transfer("store", blocks, chip.HBM_BLOCK_BYTES, self.topology.pes).cycles
        if best.cycles < (inf if source.in_hbm else floor + SILICON.copy_cycles):
            return best
        least = granules(
            outer.element, self.dtype, chip.DM_WORD_BYTES if source.in_hbm else chip.HBM_BLOCK_BYTES
        )
        for stop in filter(self._fits, dict.fromkeys(gathered(shape, least, self.topology))):
            stop = stop.holding(padded(stop.element, word(self.dtype)))
            if source.in_hbm and (first := self.direct(source, stop)).cycles < best.cycles:
                rows = stop.holding(self._in_flits(live_terms(stop.element)))
                best = _cheaper(best, first.then(self.turned(stop, target)))
                best = _cheaper(best, first.then(self.direct(stop, rows)).then(self.turned(rows, target)))
            elif target.in_hbm and (last := self.direct(stop, target)).cycles < best.cycles:
                rows = stop.holding(self._in_flits(live_terms(stop.element)))
                best = _cheaper(best, self.turned(source, stop).then(last))
                best = _cheaper(best, self.turned(source, rows).then(self.direct(rows, stop)).then(last))
        return best

    @lru_cache(maxsize=1 << 12)  # noqa: B019
    def route(self, source: Layout, target: Layout) -> Route:
        """By way of HBM too, where any cell can be written anywhere."""
        best = self.regrouped(source, target)
        if best.cycles < SILICON.store_cycles + SILICON.reload_sync_cycles + SILICON.load_cycles:
            return best
        if best.cycles < inf and (source.in_hbm or target.in_hbm) and len(best.steps) < 3:
            return best
        for stop in dict.fromkeys(map(in_hbm, self._stopovers(source, target))):
            if stop not in (source, target) and (first := self.regrouped(source, stop)).cycles < best.cycles:
                last = self.regrouped(stop, target)
                if last.cycles == inf and not target.in_hbm:
                    ends = (in_hbm(each) for each in self._stopovers(source, target))
                    last = _cheaper(*(self.direct(stop, end).then(self.direct(end, target)) for end in ends))
                best = _cheaper(best, first.then(last))
        return best

    def _stopovers(self, source: Layout, target: Layout) -> Iterator[Mapping]:
        own = shape_of(source)
        wanted: Shape = {axis: own[axis] for axis in shape_of(target) if axis in own}
        for shape in (wanted, own):
            yield row_major(shape, self.dtype)
            # Axes that are split as one move only to and from a dense run of them.
            if any(term not in digits.ungrouped(end.terms) for end in (source, target) for term in end.terms):
                yield m[1, *shape.values()]
        yield in_words(m[1, *wanted.values()].terms, self.dtype)


def row_major(shape: Shape, dtype: DType) -> Mapping:
    """For a tensor in HBM that only blocks will read. Its rows are whole blocks, unless they are short."""
    *outer, row = shape.values() or [m[1]]
    unit = min(dtype.elements(chip.HBM_BLOCK_BYTES), max(word(dtype), 1 << (row.size - 1).bit_length()))
    return Mapping(m[1, *outer, padded(row, unit)].terms)
