"""Which instruction of one schedule is which of another, although they may run in another order."""

from __future__ import annotations

import os
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence

from rngd_jit.analysis.dataflow import Work

_DEPTHS = (4, 2, 1)
"""How far along the flow of data two instructions' surroundings are compared."""

Pair = tuple[Work | None, Work | None]


def _surroundings(work: Sequence[Work]) -> list[list[int]]:
    """For each depth from 0, a number for each instruction that stands for the kinds that near to it."""
    readers: list[list[int]] = [[] for _ in work]
    for at, each in enumerate(work):
        for source in each.sources:
            readers[source].append(at)
    levels = [[hash((each.kind, each.queues[0])) for each in work]]
    for _ in range(max(_DEPTHS)):
        near = levels[-1].__getitem__
        levels.append(
            [
                hash((near(at), frozenset(map(near, each.sources)), frozenset(map(near, readers[at]))))
                for at, each in enumerate(work)
            ]
        )
    return levels


def _clues(work: Sequence[Work]) -> dict[int, list[Hashable]]:
    """For each but the control steps, by start time: what it may share with its partner, the surest first."""
    levels = _surroundings(work)
    found: dict[int, list[Hashable]] = {}
    last = max(each.operation.end for each in work)
    for at, each in sorted(enumerate(work), key=lambda item: item[1].operation.begin):
        if each.kind == "control":
            continue
        (file, line), text = each.operation.source
        place, words = (os.path.basename(file), line), "".join(text.split())
        # The sync that ends a kernel is like any other in all else.
        size = (
            sum(t.size for t in each.writes or each.reads),
            each.kind == "sync" and each.operation.end == last,
        )
        flows = [levels[depth][at] for depth in (*_DEPTHS, 0)]
        found[at] = [
            (flows[0], place, words, size),
            (flows[-1], place, words) if line else None,
            (flows[0], words) if words else None,
            (flows[-1], words) if words else None,
            (each.queues[0], place) if line else None,
            *(clue for flow in flows for clue in ((flow, size), None if each.kind == "sync" else flow)),
            flows[-1],
        ]
    return found


def paired(old: Sequence[Work], new: Sequence[Work]) -> list[Pair]:
    """By start time. Instructions that no clue tells apart are paired in the order in which they run."""
    ours, theirs = _clues(old), _clues(new)
    pairs: list[Pair] = []
    for level in range(len(next(iter(ours.values()), ()))):
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for at, clues in theirs.items():
            waiting[clues[level]].append(at)
        for at, clues in list(ours.items()):
            if clues[level] is not None and (like := waiting[clues[level]]):
                pairs.append((old[at], new[like[0]]))
                del ours[at], theirs[like.popleft()]
    pairs += [(old[at], None) for at in ours] + [(None, new[at]) for at in theirs]
    return sorted(pairs, key=lambda pair: [each.operation.begin for each in pair[::-1] if each])
