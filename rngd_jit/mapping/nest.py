"""A sequencer's loop nest: the answer to "walking this stream, where is each cell in that buffer?"."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple


class Loop(NamedTuple):
    """One loop. All distances are in elements, since some elements take half a byte."""

    trips: int
    step: int
    """The distance in the stream."""
    strides: tuple[int, ...]
    """The distance in each buffer; 0 where the buffer lacks these digits."""
    level: int
    """Which of the stream's levels the loop came from."""

    @property
    def stride(self) -> int:
        return self.strides[0]


class Bound(NamedTuple):
    """A cell is live only where the loop counters, times these weights, add up to less than `limit`."""

    weights: tuple[int, ...]
    limit: int


class Nest(NamedTuple):
    """Loops, outermost first, with a bound for each ragged edge."""

    loops: tuple[Loop, ...]
    bounds: tuple[Bound, ...] = ()

    @property
    def size(self) -> int:
        return prod(loop.trips for loop in self.loops)

    def within(self, *levels: int) -> Nest:
        """The loops of some levels, with the other counters at zero."""
        return self.select([at for at, loop in enumerate(self.loops) if loop.level in levels])

    def select(self, order: Sequence[int]) -> Nest:
        """Some of the loops in a new order, with the other counters at zero."""
        bounds = (Bound(tuple(bound.weights[at] for at in order), bound.limit) for bound in self.bounds)
        loops = tuple(self.loops[at] for at in order)
        return Nest(loops, tuple(bound for bound in bounds if reach(loops, bound.weights) >= bound.limit))

    def merged(self, most_trips: int | None = None, across_levels: bool = False) -> Nest:
        """Neighbours joined wherever one loop does the work of two, but never past `most_trips`.

        `across_levels` is the hardware's view of a stream, in which only the buffers' strides matter.
        """
        loops: list[Loop] = []
        kept: list[int] = []
        for at in reversed(range(len(self.loops))):
            loop = self.loops[at]
            if loops and (most_trips is None or loop.trips * loops[-1].trips <= most_trips):
                inner = loops[-1]
                pairs = list(zip(loop.strides, inner.strides, strict=True))
                pairs += [(bound.weights[at], bound.weights[kept[-1]]) for bound in self.bounds]
                if not across_levels:
                    pairs.append((loop.step, inner.step))
                same_level = across_levels or loop.level == inner.level
                if same_level and all(high == low * inner.trips for high, low in pairs):
                    loops[-1] = inner._replace(trips=loop.trips * inner.trips)
                    continue
            loops.append(loop)
            kept.append(at)
        bounds = (Bound(tuple(b.weights[at] for at in reversed(kept)), b.limit) for b in self.bounds)
        return Nest(tuple(reversed(loops)), tuple(bounds))

    def __str__(self) -> str:
        return "[" + ", ".join(f"{loop.trips}:{loop.stride}" for loop in self.loops) + "]"


def reach(loops: Sequence[Loop], weights: Sequence[int]) -> int:
    """The weighted sum of the counters at the last step."""
    return sum((loop.trips - 1) * weight for loop, weight in zip(loops, weights, strict=True))
