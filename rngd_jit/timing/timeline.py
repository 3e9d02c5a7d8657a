"""The one engine that turns costs and waits into times. Each event keeps what it waited for.

Each cluster issues one list of commands, in order, so a wait holds up all that is behind it. A pass is issued
when its queues are free. A transfer is issued at once, and then takes its turn in the DMA queue.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rngd_jit.timing.work import QUEUES, Cost

Times = Sequence[int]
"""One for each cluster."""


class Wait(NamedTuple):
    """An event that must have ended `delay` ago: in the cluster that waits, or after a sync in them all."""

    event: Event
    cause: str = "data"
    delay: int = 0
    syncs: bool = False


class Blocker(NamedTuple):
    released: int
    event: Event
    cluster: int
    cause: str


class Event:
    """One piece of work. A cluster that sits it out keeps its waits, and begins and ends it at once."""

    __slots__ = ("begins", "cost", "ends", "issued", "position", "previous", "waits")

    def __init__(
        self,
        position: int,
        cost: Cost,
        issued: Times,
        begins: Times,
        ends: Times,
        waits: Sequence[Wait],
        previous: Event | None,
    ) -> None:
        self.position, self.cost, self.waits = position, cost, waits
        self.issued, self.begins, self.ends = issued, begins, ends
        self.previous = previous
        """In the command list."""

    def blocker(self, cluster: int) -> Blocker | None:
        """What held it back longest. In a tie, memory is blamed last: more of it would gain nothing."""
        found: list[Blocker] = []
        for at in self.cost.clusters if self.cost.joint else (cluster,):
            found += self._awaited(at)
            found += self._ahead(at)
            if all(each.released < self.issued[at] for each in found):
                found += self._holding_the_list(at)
        return max(found, key=lambda each: (each.released, _BLAME.get(each.cause, 0)), default=None)

    def _awaited(self, cluster: int) -> Iterator[Blocker]:
        for event, cause, delay, syncs in self.waits:
            for at in event.cost.clusters:
                if syncs or at == cluster:
                    yield Blocker(event.ends[at] + delay, event, at, cause)

    def _ahead(self, cluster: int) -> Iterator[Blocker]:
        """The event before it in each of its queues."""
        queues, event = set(self.cost.queues), self.previous
        while queues and event:
            if cluster in event.cost.clusters and not queues.isdisjoint(event.cost.queues):
                queues.difference_update(event.cost.queues)
                yield Blocker(event.ends[cluster], event, cluster, "queue")
            event = event.previous

    def _holding_the_list(self, cluster: int) -> Iterator[Blocker]:
        """What the commands before it waited for, which were issued with it."""
        issued, event = self.issued[cluster], self.previous
        while event and event.issued[cluster] == issued:
            for each in (*event._awaited(cluster), *event._ahead(cluster)):
                if each.released <= issued:
                    yield each._replace(cause="queue")
            event = event.previous


_BLAME = {"sync": 3, "data": 2, "queue": 1}


class Timeline:
    """Starts idle, at time 0."""

    def __init__(self, clusters: int = 1) -> None:
        self.issued: Times = [0] * clusters
        """When the latest command was issued."""
        self.free = {queue: [0] * clusters for queue in (*QUEUES, "core")}
        """When each queue falls free."""
        self.events: list[Event] = []

    @property
    def cycles(self) -> int:
        return max(map(max, self.free.values()))

    @property
    def last(self) -> list[Event]:
        """The latest event of each queue in each cluster. Once they have ended, all have."""
        ends = {(queue, at) for queue, free in self.free.items() for at, time in enumerate(free) if time}
        found = []
        for event in reversed(self.events):
            if not ends:
                break
            if own := ends.intersection((q, at) for q in event.cost.queues for at in event.cost.clusters):
                ends -= own
                found.append(event)
        return found

    def issue(self, cost: Cost, waits: Sequence[Wait] = (), not_before: int = 0, position: int = 0) -> Event:
        """Adds a command to each cluster's list."""
        issued = [max(time, not_before) for time in self.issued] if not_before else list(self.issued)
        for event, _, delay, syncs in waits:
            for at, end in enumerate([max(event.ends)] * len(issued) if syncs else event.ends):
                if end + delay > issued[at]:
                    issued[at] = end + delay
        queues = [self.free[queue] for queue in cost.queues]
        begins, ends = issued[:], issued[:]
        for at, cycles in cost.clusters.items():
            for free in queues:
                if free[at] > begins[at]:
                    begins[at] = free[at]
            ends[at] = begins[at] + cycles - min(cost.hidden, begins[at] - issued[at])
        if cost.joint:
            _join(cost, begins, ends)
        for free in queues:
            for at in cost.clusters:
                free[at] = ends[at]
        self.issued = issued if cost.queues[0] == "dma" else begins
        previous = self.events[-1] if self.events else None
        self.events.append(event := Event(position, cost, self.issued, begins, ends, waits, previous))
        return event


def _join(cost: Cost, begins: list[int], ends: list[int]) -> None:
    begin = max(begins[at] for at in cost.clusters)
    end = begin + max(ends[at] - begins[at] for at in cost.clusters)
    for at in cost.clusters:
        begins[at], ends[at] = begin, end
