"""The one engine that turns costs and waits into times. Each event keeps what it waited for.

In each cluster, every queue issues in order. The scheduler, both models, the critical path and the kernel
library's planners all get their times here.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rngd_jit.timing.work import QUEUES, Cost

Times = tuple[int, ...]
"""One for each cluster."""


class Wait(NamedTuple):
    """An event that must have ended. With a `delay`, it must have ended in every cluster, that long ago."""

    event: Event
    cause: str = "data"
    delay: int = 0


class Blocker(NamedTuple):
    released: int
    event: Event
    cluster: int
    cause: str


class Event:
    """One piece of work. A cluster that sits it out begins and ends it at once, and so hands its waits on."""

    __slots__ = ("ahead", "begins", "cost", "ends", "position", "waits")

    def __init__(
        self,
        position: int,
        cost: Cost,
        begins: Times,
        ends: Times,
        waits: Sequence[Wait],
        ahead: list[_Users],
    ) -> None:
        self.position, self.cost, self.begins, self.ends = position, cost, begins, ends
        self.waits = waits
        self.ahead = ahead
        """For each of its queues, the event before it in each cluster."""

    def blocker(self, cluster: int) -> Blocker | None:
        """What held it back longest. In a tie, memory is blamed last: more of it would gain nothing."""
        found: list[Blocker] = []
        for at in self.cost.clusters if self.cost.joint else (cluster,):
            found += self._awaited(at)
            earlier = (event for users in self.ahead if (event := users[at]))
            found += (Blocker(event.ends[at], event, at, "queue") for event in earlier)
        return max(found, key=lambda each: (each.released, _BLAME.get(each.cause, 0)), default=None)

    def _awaited(self, cluster: int) -> Iterator[Blocker]:
        pending, seen = list(self.waits), set()
        while pending:
            event, cause, delay = pending.pop()
            if delay:
                yield from (Blocker(event.ends[at] + delay, event, at, cause) for at in event.cost.clusters)
            elif cluster in event.cost.clusters:
                yield Blocker(event.ends[cluster], event, cluster, cause)
            elif event not in seen:
                seen.add(event)
                pending += event.waits


_Users = tuple[Event | None, ...]
_BLAME = {"sync": 3, "data": 2, "queue": 1}


class Timeline:
    """Starts idle, at time 0."""

    def __init__(self, clusters: int = 1) -> None:
        self._zero: Times = (0,) * clusters
        self.free = dict.fromkeys((*QUEUES, "core"), self._zero)
        """When each queue falls free."""
        self._users: dict[str, _Users] = dict.fromkeys(self.free, (None,) * clusters)
        self.events: list[Event] = []

    @property
    def cycles(self) -> int:
        return max(map(max, self.free.values()))

    @property
    def last(self) -> list[Event]:
        """The latest event of each queue in each cluster. Once they have ended, all have."""
        return list(dict.fromkeys(event for users in self._users.values() for event in users if event))

    def issue(self, cost: Cost, waits: Sequence[Wait] = (), not_before: int = 0, position: int = 0) -> Event:
        """Occupies the queues as soon as they are free and each cluster has what it waits for."""
        clusters = len(self._zero)
        ready = (not_before,) * clusters
        for event, _, delay in waits:
            ready = tuple(map(max, ready, (max(event.ends) + delay,) * clusters if delay else event.ends))
        begins = ready
        for queue in cost.queues:
            begins = tuple(map(max, begins, self.free[queue]))
        ahead = [self._users[queue] for queue in cost.queues]
        event = Event(position, cost, *_interval(cost, ready, begins, ahead[0]), waits, ahead)
        for queue, users in zip(cost.queues, ahead, strict=True):
            if len(cost.clusters) == clusters:
                self.free[queue], self._users[queue] = event.ends, (event,) * clusters
            else:
                takes = [at in cost.clusters for at in range(clusters)]
                self.free[queue] = tuple(map(_chosen, takes, event.ends, self.free[queue]))
                self._users[queue] = tuple(
                    event if taken else old for taken, old in zip(takes, users, strict=True)
                )
        self.events.append(event)
        return event


def _chosen(first: bool, one: int, other: int) -> int:
    return one if first else other


def _interval(cost: Cost, ready: Times, earliest: Times, before: _Users) -> tuple[Times, Times]:
    begins, ends = list(ready), list(ready)
    for at, cycles in cost.clusters.items():
        begins[at] = earliest[at]
        ends[at] = earliest[at] + cycles
        if cost.hidden and before[at]:
            ends[at] -= min(cost.hidden, earliest[at] - ready[at])
    if cost.joint:
        begin = max(begins[at] for at in cost.clusters)
        end = begin + max(ends[at] - begins[at] for at in cost.clusters)
        for at in cost.clusters:
            begins[at], ends[at] = begin, end
    return tuple(begins), tuple(ends)
