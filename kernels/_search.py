"""Finds the best of many plans, when only a few can be scored."""

import heapq
from collections.abc import Callable, Iterable
from math import inf
from typing import TypeVar

T = TypeVar("T")

MOST_SCORED = 12
"""Each takes as long as tracing a small kernel."""
GAIN = 1.005
"""What a plan must be able to gain over the best so far, to be worth scoring."""


def least(
    families: Iterable[tuple[float, T]],
    members: Callable[[T], Iterable[tuple[float, T]]],
    score: Callable[[T], float],
) -> T:
    """The member of any family with the least score, found best first.

    Each family and each member comes with a lower bound on its scores, and is opened or scored only when
    nothing else has a lower one. In a tie, they are compared themselves.
    """
    heap = [(bound, True, family) for bound, family in families]
    heapq.heapify(heap)
    scores: dict[T, float] = {}
    while heap and len(scores) < MOST_SCORED:
        bound, is_family, found = heapq.heappop(heap)
        if bound * GAIN >= min(scores.values(), default=inf):
            break
        if is_family:
            for own, member in members(found):
                heapq.heappush(heap, (own, False, member))
        elif found not in scores:
            scores[found] = score(found)
    return min(scores, key=scores.__getitem__)
