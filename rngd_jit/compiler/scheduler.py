"""A list scheduler over Main, Sub, the vector engine and the DMA queue, with the compiler model's costs."""

from __future__ import annotations

import heapq
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import attrs

from rngd_jit.compiler.allocation import ALIGNMENTS
from rngd_jit.compiler.baseline import Order
from rngd_jit.compiler.budget import Budget
from rngd_jit.compiler.dependencies import Graph
from rngd_jit.compiler.lifetimes import Lifetime
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Buffer, Memory
from rngd_jit.timing import Cost
from rngd_jit.timing.replay import handover

LOOKAHEAD = 16
"""How many of each queue's next instructions may compete. More would only fill memory sooner."""


GOOD_ENOUGH = 1.02
"""A schedule within this factor of its busiest queue leaves a second attempt nothing to gain."""


class Schedule(NamedTuple):
    order: Order
    cycles: int
    lives: list[Lifetime]
    """Of the buffers on the chip. Each lasts until its users have ended, so that to reuse an address between
    two lives makes nothing wait."""


@attrs.define(eq=False)
class _Task:
    instruction: Instruction
    position: int
    """In the baseline."""
    queues: tuple[str, ...]
    cycles: int
    buffers: list[Buffer]
    unmet: int
    followers: list[tuple[_Task, int]] = attrs.Factory(list)
    """With the cycles that each must leave after this one's end."""
    tail: int = 0
    """The longest chain of work that has to follow it."""
    ready: int = 0
    begun: bool = False


def schedule(
    baseline: Order, lives: Sequence[Lifetime], graph: Graph, costs: Sequence[Cost], share: float
) -> Schedule:
    """`lives` are the baseline's, and `costs` are by number. Early work may fill `share` of each memory."""

    def simulate(priority: Callable[[_Task], tuple[int, int]]) -> Schedule:
        budgets = {
            memory: Budget(
                [life for life in lives if life.buffer.memory is memory],
                len(baseline),
                int(memory.value * share),
                alignments[0],
            )
            for memory, alignments in ALIGNMENTS.items()
        }
        return _Simulation(_tasks(baseline, graph, costs), budgets, priority).run(sync=baseline[-1])

    busy: Counter[str] = Counter()
    for cost in costs[:-1]:
        busy.update(dict.fromkeys(cost.queues, cost.cycles))
    first = simulate(_most_work_behind)
    if first.cycles <= GOOD_ENOUGH * max(busy.values(), default=0):
        return first
    return min(first, simulate(_earliest), key=lambda found: found.cycles)


def _most_work_behind(task: _Task) -> tuple[int, int]:
    """A task's own length does not count: of two loads, the one that feeds Sub goes first, so that Sub
    overlaps the other."""
    return -task.tail, task.position


def _earliest(task: _Task) -> tuple[int, int]:
    """Finishes one round of a loop before the next, where the other would leave all stores to last."""
    return 0, task.position


def _tasks(baseline: Order, graph: Graph, costs: Sequence[Cost]) -> list[_Task]:
    tasks: dict[int, _Task] = {}
    for position, instruction in enumerate(baseline[:-1]):
        cost, earlier = costs[instruction.number], graph[instruction.number]
        buffers = [buffer for buffer in instruction.buffers if buffer.memory is not Memory.HBM]
        task = tasks[instruction.number] = _Task(
            instruction, position, cost.queues, cost.cycles, buffers, len(earlier)
        )
        for number in earlier:
            tasks[number].followers.append(
                (task, handover(tasks[number].instruction, instruction, "compiler"))
            )
    following: dict[str, _Task] = {}
    for task in reversed(tasks.values()):
        # Work whose result nothing reads is there to be timed, as when a benchmark repeats a pass. It stays
        # ahead of the rest of its queue, or it would hide behind the kernel's last store.
        unread = not task.followers and task.instruction.writes[0].buffer.memory is not Memory.HBM
        if unread and (later := following.get(task.instruction.queue)):
            task.followers.append((later, 0))
            later.unmet += 1
        following[task.instruction.queue] = task
        task.tail = max((gap + other.cycles + other.tail for other, gap in task.followers), default=0)
    return list(tasks.values())


class _Simulation:
    """Whenever a queue is free, starts the ready instruction that comes first by `priority`."""

    def __init__(
        self, tasks: list[_Task], budgets: dict[Memory, Budget], priority: Callable[[_Task], tuple[int, int]]
    ) -> None:
        self.tasks, self.budgets, self.priority = tasks, budgets, priority
        self.now = self.frontier = 0
        self.waiting: defaultdict[str, deque[_Task]] = defaultdict(deque)
        for task in tasks:
            self.waiting[task.instruction.queue].append(task)
        self.free: defaultdict[str, int] = defaultdict(int)
        self.users = Counter(buffer for task in tasks for buffer in task.buffers)
        self.first: dict[Buffer, int] = {}
        self.end: defaultdict[Buffer, int] = defaultdict(int)
        self.events: list[tuple[int, int, Buffer | None]] = []
        """The moments at which something may become possible, each with the buffer that it releases."""
        self.order: list[Instruction] = []
        self.begins: list[int] = []

    def run(self, sync: Instruction) -> Schedule:
        while self.frontier < len(self.tasks):
            if task := self._choose():
                self._begin(task)
            elif self.events:
                self._advance()
            else:  # the budgets round up and hold some memory back, but the baseline is known to fit
                self._begin(self.tasks[self.frontier])
        lives = [
            Lifetime(buffer, first, bisect_left(self.begins, self.end[buffer]) - 1)
            for buffer, first in self.first.items()
        ]
        return Schedule((*self.order, sync), max(self.free.values(), default=0), lives)

    def _choose(self) -> _Task | None:
        ready = [
            task
            for queue, waiting in self.waiting.items()
            if self.free[queue] <= self.now
            for task in islice(waiting, LOOKAHEAD)
            if not task.unmet and task.ready <= self.now
        ]
        ready.sort(key=self.priority)
        ready = [task for task in ready if all(self.free[queue] <= self.now for queue in task.queues)]
        for at, task in enumerate(ready):
            if self._fits(task):
                # When earlier work is waiting for memory, a store that frees some goes before a load that
                # takes more. Otherwise loads would run ahead until the queues could only take turns.
                starved = any(other.position < task.position and not self._fits(other) for other in ready)
                freeing = (other for other in ready[at:] if starved and self._takes_nothing(other))
                return next(freeing, task)
        return None

    def _takes_nothing(self, task: _Task) -> bool:
        return all(buffer in self.first for buffer in task.buffers)

    def _fits(self, task: _Task) -> bool:
        new: dict[Memory, list[Buffer]] = {}
        for buffer in task.buffers:
            if buffer not in self.first:
                new.setdefault(buffer.memory, []).append(buffer)
        return all(self.budgets[memory].allows(buffers, self.frontier) for memory, buffers in new.items())

    def _begin(self, task: _Task) -> None:
        end = self.now + task.cycles
        for buffer in task.buffers:
            if buffer not in self.first:
                self.first[buffer] = len(self.order)
                self.budgets[buffer.memory].take(buffer, self.frontier)
            self.end[buffer] = max(self.end[buffer], end)
            self.users[buffer] -= 1
            if not self.users[buffer]:
                self.budgets[buffer.memory].retire(buffer, self.frontier)
                heapq.heappush(self.events, (self.end[buffer], buffer.number, buffer))
        for queue in task.queues:
            self.free[queue] = end
        for moment in {end, *(end + gap for _, gap in task.followers)}:
            heapq.heappush(self.events, (moment, -1, None))
        for follower, gap in task.followers:
            follower.unmet -= 1
            follower.ready = max(follower.ready, end + gap)
        task.begun = True
        self.waiting[task.instruction.queue].remove(task)
        self.order.append(task.instruction)
        self.begins.append(self.now)
        while self.frontier < len(self.tasks) and self.tasks[self.frontier].begun:
            self.frontier += 1

    def _advance(self) -> None:
        self.now = self.events[0][0]
        while self.events and self.events[0][0] == self.now:
            if buffer := heapq.heappop(self.events)[2]:
                self.budgets[buffer.memory].release(buffer)
