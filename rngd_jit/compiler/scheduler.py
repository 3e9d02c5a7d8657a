"""A list scheduler over Main, Sub, the vector engine and the DMA queue, with the compiler model's costs.

Each block is scheduled alone, with the buffers that outlive it held throughout.
"""

from __future__ import annotations

import heapq
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import attrs

from rngd_jit.compiler.allocation import ALIGNMENTS
from rngd_jit.compiler.baseline import Order
from rngd_jit.compiler.budget import Budget
from rngd_jit.compiler.dependencies import Graph
from rngd_jit.compiler.lifetimes import Lifetime
from rngd_jit.isa.control import blocks
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Buffer, Memory
from rngd_jit.timing import Cost
from rngd_jit.timing.costs import handover
from rngd_jit.timing.models import COMPILER
from rngd_jit.timing.timeline import Timeline

LOOKAHEAD = 16
"""How many of each queue's next instructions may compete. More would only fill memory sooner."""

GOOD_ENOUGH = 1.02
"""A schedule within this factor of its busiest queue leaves a second attempt nothing to gain."""


class Schedule(NamedTuple):
    order: Order
    lives: list[Lifetime]
    """Of the buffers on the chip. Each lasts until its users have ended, so that to reuse an address between
    two lives makes nothing wait."""


@attrs.define(eq=False)
class _Task:
    instruction: Instruction
    position: int
    """In the block's baseline."""
    cost: Cost
    buffers: list[Buffer]
    unmet: int
    """The tasks that it follows, and one more until it is among its queue's next."""
    followers: list[tuple[_Task, int]] = attrs.Factory(list)
    """With the cycles that each must leave after this one's end."""
    tail: int = 0
    """The longest chain of work that has to follow it."""
    ready: int = 0
    begun: bool = False


_Priority = Callable[[_Task], tuple[int, int]]


def schedule(
    baseline: Order, lives: Sequence[Lifetime], graph: Graph, costs: Sequence[Cost], share: float
) -> Schedule:
    """`lives` are the baseline's, and `costs` are by number. Early work may fill `share` of each memory."""
    waiting = deque(life for life in lives if life.buffer.memory in ALIGNMENTS)
    found = {life.buffer: life for life in waiting}
    order: list[Instruction] = []
    live: list[Lifetime] = []
    for first, last, _ in blocks(baseline):
        live = [life for life in live if life.last >= first]
        while waiting and waiting[0].first < last:
            live.append(waiting.popleft())
        if first < last:
            inside = [Lifetime(life.buffer, life.first - first, life.last - first) for life in live]
            best = _schedule_block(baseline[first:last], inside, graph, costs, share)
            order += best.order
            for buffer, begin, end in best.lives():
                old = found[buffer]
                found[buffer] = Lifetime(buffer, old.first if begin < 0 else first + begin, first + end)
        order.append(baseline[last])
    return Schedule(tuple(order), sorted(found.values(), key=lambda life: life.first))


def _schedule_block(
    baseline: Order, lives: Sequence[Lifetime], graph: Graph, costs: Sequence[Cost], share: float
) -> _Simulation:
    """A life that starts below 0, or ends past the block, is one that another block shares."""

    def simulate(priority: _Priority) -> _Simulation:
        return _Simulation(_tasks(baseline, graph, costs, kept), lives, share, priority)

    kept = {life.buffer for life in lives if life.last >= len(baseline)}
    busy: Counter[str] = Counter()
    for instruction in baseline:
        for queue in costs[instruction.number].queues:
            busy[queue] += costs[instruction.number].in_step.cycles
    first = simulate(_most_work_behind)
    if first.timeline.cycles <= GOOD_ENOUGH * max(busy.values()):
        return first
    return min(first, simulate(_earliest), key=lambda found: found.timeline.cycles)


def _most_work_behind(task: _Task) -> tuple[int, int]:
    """A task's own length does not count: of two loads, the one that feeds Sub goes first, so that Sub
    overlaps the other."""
    return -task.tail, task.position


def _earliest(task: _Task) -> tuple[int, int]:
    """Finishes one round of a loop before the next, where the other would leave all stores to last."""
    return 0, task.position


def _tasks(baseline: Order, graph: Graph, costs: Sequence[Cost], kept: set[Buffer]) -> list[_Task]:
    tasks: dict[int, _Task] = {}
    for position, instruction in enumerate(baseline):
        earlier = graph[instruction.number]
        buffers = [buffer for buffer in instruction.buffers if buffer.memory in ALIGNMENTS]
        task = _Task(instruction, position, costs[instruction.number].in_step, buffers, len(earlier) + 1)
        tasks[instruction.number] = task
        for number in earlier:
            tasks[number].followers.append((task, handover(tasks[number].instruction, instruction, COMPILER)))
    following: dict[str, _Task] = {}
    for task in reversed(tasks.values()):
        # Only what reads a result says how soon it is needed. Work whose result nothing reads has no such
        # measure, and keeps its place in its queue.
        written = task.instruction.writes[0].buffer
        unread = not task.followers and written.memory is not Memory.HBM and written not in kept
        if unread and (later := following.get(task.instruction.queue)):
            task.followers.append((later, 0))
            later.unmet += 1
        following[task.instruction.queue] = task
        for other, gap in task.followers:
            task.tail = max(task.tail, gap + other.cost.cycles + other.tail)
    return list(tasks.values())


class _Simulation:
    """Whenever a queue is free, starts the ready instruction that comes first by `priority`."""

    def __init__(
        self, tasks: list[_Task], lives: Sequence[Lifetime], share: float, priority: _Priority
    ) -> None:
        self.tasks, self.priority, self._lives = tasks, priority, lives
        self.timeline = Timeline()
        self.now = self.frontier = 0
        self.order: list[Instruction] = []
        self.users = Counter(buffer for task in tasks for buffer in task.buffers)
        self.users.update(life.buffer for life in lives if life.last >= len(tasks))
        self.first: dict[Buffer, int] = {}
        self.end: defaultdict[Buffer, int] = defaultdict(int)
        self.moments: list[tuple[int, int, Buffer | None]] = []
        """At which something may become possible, each with the buffer that it releases."""
        self.budgets = _budgets(lives, len(tasks), share)
        for life in lives:
            if life.first < 0:
                self.first[life.buffer] = life.first
                self.budgets[life.buffer.memory].take(life.buffer, 0)
        self.waiting: defaultdict[str, deque[_Task]] = defaultdict(deque)
        self.candidates: defaultdict[str, list[_Task]] = defaultdict(list)
        """Of each queue's next tasks, those whose inputs have all begun."""
        for task in tasks:
            self.waiting[task.instruction.queue].append(task)
        for queue in list(self.waiting) * LOOKAHEAD:
            self._admit(queue)
        self._run()

    def lives(self) -> list[Lifetime]:
        begins = [event.begins[0] for event in self.timeline.events]
        return [
            Lifetime(
                buffer,
                self.first[buffer],
                last if self.users[buffer] else bisect_left(begins, self.end[buffer]) - 1,
            )
            for buffer, _, last in self._lives
        ]

    def _run(self) -> None:
        while self.frontier < len(self.tasks):
            if task := self._choose():
                self._begin(task)
            elif self.moments:
                self._advance()
            else:  # the budgets round up and hold some memory back, but the baseline is known to fit
                self._begin(self.tasks[self.frontier])

    def _admit(self, queue: str) -> None:
        if self.waiting[queue]:
            self._meet(self.waiting[queue].popleft())

    def _meet(self, task: _Task) -> None:
        task.unmet -= 1
        if not task.unmet:
            self.candidates[task.instruction.queue].append(task)

    def _choose(self) -> _Task | None:
        now = self.now
        idle = {queue for queue, (free,) in self.timeline.free.items() if free <= now}
        ready = [
            task
            for queue, candidates in self.candidates.items()
            if queue in idle
            for task in candidates
            if task.ready <= now and idle.issuperset(task.cost.queues)
        ]
        if not ready or all(budget.is_roomy for budget in self.budgets.values()):
            return min(ready, key=self.priority, default=None)
        ready.sort(key=self.priority)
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
        (end,) = self.timeline.issue(task.cost, not_before=self.now).ends
        for buffer in task.buffers:
            if buffer not in self.first:
                self.first[buffer] = len(self.order)
                self.budgets[buffer.memory].take(buffer, self.frontier)
            self.end[buffer] = max(self.end[buffer], end)
            self.users[buffer] -= 1
            if not self.users[buffer]:
                self.budgets[buffer.memory].retire(buffer, self.frontier)
                heapq.heappush(self.moments, (self.end[buffer], buffer.number, buffer))
        heapq.heappush(self.moments, (end, -1, None))
        for follower, gap in task.followers:
            follower.ready = max(follower.ready, end + gap)
            self._meet(follower)
            if gap:
                heapq.heappush(self.moments, (end + gap, -1, None))
        task.begun = True
        self.candidates[task.instruction.queue].remove(task)
        self._admit(task.instruction.queue)
        self.order.append(task.instruction)
        while self.frontier < len(self.tasks) and self.tasks[self.frontier].begun:
            self.frontier += 1

    def _advance(self) -> None:
        self.now = self.moments[0][0]
        while self.moments and self.moments[0][0] == self.now:
            if buffer := heapq.heappop(self.moments)[2]:
                self.budgets[buffer.memory].release(buffer)


def _budgets(lives: Sequence[Lifetime], positions: int, share: float) -> dict[Memory, Budget]:
    inside: defaultdict[Memory, list[Lifetime]] = defaultdict(list)
    for buffer, first, last in lives:
        inside[buffer.memory].append(Lifetime(buffer, max(first, 0), min(last, positions - 1)))
    # A memory that holds one thing at a time has no gaps to leave room for.
    return {
        memory: Budget(
            own, positions, max(int(memory.capacity * share), ALIGNMENTS[memory][0]), ALIGNMENTS[memory][0]
        )
        for memory, own in inside.items()
    }
