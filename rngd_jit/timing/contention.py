"""What instructions that run side by side cost each other. They share DM's banks, and DMA comes last."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence

import attrs

from rngd_jit.timing.models import Model
from rngd_jit.timing.timeline import Event
from rngd_jit.timing.work import Cost


class _Occupancy:
    """When one queue of each cluster is at work. A queue issues in order, so its intervals come sorted."""

    def __init__(self, clusters: int, events: Iterable[Event]) -> None:
        self.begins: list[list[int]] = [[] for _ in range(clusters)]
        self.totals = [[0] for _ in range(clusters)]
        for event in events:
            for at in event.cost.clusters:
                self.begins[at].append(event.begins[at])
                self.totals[at].append(self.totals[at][-1] + event.ends[at] - event.begins[at])

    def _until(self, at: int, time: int) -> int:
        begun, totals = bisect_right(self.begins[at], time), self.totals[at]
        return min(totals[begun], totals[begun - 1] + time - self.begins[at][begun - 1]) if begun else 0

    def during(self, event: Event, at: int) -> int:
        return self._until(at, event.ends[at]) - self._until(at, event.begins[at])


def contended(alone: Sequence[Event], model: Model, clusters: int) -> list[Cost] | None:
    """Each event's cost, lengthened for what it overlaps where nothing is contended. None if none changes."""
    contractions = [event for event in alone if event.cost.macs]
    on_sub = any(event.cost.queues[0] == "sub" for event in alone)
    if not ((contractions and model.dma_slowdown) or (on_sub and model.sub_delay_cycles)):
        return None
    multiplying = _Occupancy(clusters, contractions)
    moving = _Occupancy(clusters, (event for event in alone if event.cost.queues[0] == "dma"))
    slowed = []
    for event in alone:
        work, delays = event.cost, {}
        if work.queues[0] == "dma":
            delays = {at: model.dma_slowdown * multiplying.during(event, at) for at in work.clusters}
        elif work.queues[0] == "sub":
            lengths = {at: event.ends[at] - event.begins[at] for at in work.clusters}
            delays = {at: model.sub_delay_cycles * moving.during(event, at) / n for at, n in lengths.items()}
        if any(delays.values()):
            work = attrs.evolve(work, clusters={at: n + round(delays[at]) for at, n in work.clusters.items()})
        slowed.append(work)
    return slowed
