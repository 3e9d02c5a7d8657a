"""Orders each block as the vendor's compiler does: a free queue takes its earliest ready instruction of the
baseline. The vendor then searches for a shorter schedule; a second attempt, with other transfers first,
stands in for that. The command list has the instructions by their starts, with passes ahead of transfers.

Each block is scheduled alone, with the buffers that outlive it held throughout.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from functools import partial
from heapq import heappop, heappush
from math import inf
from typing import NamedTuple

from rngd_jit.compiler.allocation import ALIGNMENTS
from rngd_jit.compiler.baseline import Order
from rngd_jit.compiler.budget import Budget
from rngd_jit.compiler.dependencies import Graph
from rngd_jit.compiler.lifetimes import Lifetime
from rngd_jit.isa.control import blocks
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Buffer, Memory
from rngd_jit.timing.handover import handover
from rngd_jit.timing.models import COMPILER
from rngd_jit.timing.timeline import Timeline
from rngd_jit.timing.work import QUEUES, Cost

LOOKAHEAD = 16
"""How many of each queue's next instructions may compete. More would only fill memory sooner."""

GOOD_ENOUGH = 1.02
"""A schedule within this factor of its busiest queue leaves a second attempt nothing to gain."""


class Schedule(NamedTuple):
    order: Order
    lives: list[Lifetime]
    """Of the buffers on the chip. Each lasts until its users have ended, so that to reuse an address between
    two lives makes nothing wait."""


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
            block = _shorter(partial(_Block, baseline[first:last], inside, graph, costs, share))
            order += block.order
            for buffer, begin, end in block.lives():
                old = found[buffer]
                found[buffer] = Lifetime(buffer, old.first if begin < 0 else first + begin, first + end)
        order.append(baseline[last])
    return Schedule(tuple(order), sorted(found.values(), key=lambda life: life.first))


def _shorter(attempt: Callable[[Sequence[int] | None], _Block]) -> _Block:
    first = attempt(None)
    if first.cycles <= GOOD_ENOUGH * first.busiest():
        return first
    return min(first, attempt(first.by_work_behind()), key=lambda block: block.cycles)


class _Block:
    """Its instructions go by their positions in its baseline. They compete by those too, or else by `ranks`.
    With those, no transfer starts that would delay a better one whose start is already known.

    A life that starts below 0, or ends past the block, is one that another block shares.
    """

    def __init__(
        self,
        baseline: Order,
        lives: Sequence[Lifetime],
        graph: Graph,
        costs: Sequence[Cost],
        share: float,
        ranks: Sequence[int] | None,
    ) -> None:
        self.baseline, self._lives = baseline, lives
        self.rank = ranks.__getitem__ if ranks else None
        self.costs = [costs[instruction.number] for instruction in baseline]
        positions = {instruction.number: at for at, instruction in enumerate(baseline)}
        self.followers: list[list[int]] = [[] for _ in baseline]
        self.unmet = [len(graph[instruction.number]) + 1 for instruction in baseline]
        """The instructions that each follows, and one more until it is among its queue's next."""
        self.waiting: dict[str, deque[int]] = {queue: deque() for queue in ("main", "sub", "dma")}
        for at, instruction in enumerate(baseline):
            self.waiting[instruction.queue].append(at)
            for number in graph[instruction.number]:
                self.followers[positions[number]].append(at)
        self.candidates: dict[str, list[int]] = {queue: [] for queue in self.waiting}
        """Of each queue's next instructions, in order, those whose inputs have all begun."""
        self.ready = [0] * len(baseline)
        self.timeline = Timeline()
        self.moments: list[int] = []
        """At which something may become possible."""
        self.begins: dict[int, int] = {}
        self.now = self.frontier = 0

        self.budgets = _budgets(lives, len(baseline), share)
        self.users = Counter(buffer for instruction in baseline for buffer in instruction.buffers)
        self.users.update(life.buffer for life in lives if life.last >= len(baseline))
        self.first = {life.buffer: life.first for life in lives if life.first < 0}
        self.end = dict.fromkeys(self.users, 0)
        self.releases: list[tuple[int, int, Buffer]] = []
        for buffer in self.first:
            self.budgets[buffer.memory].take(buffer)
        self._run()
        self.order = [baseline[at] for at in self.begins]
        self.cycles = self.timeline.cycles

    def busiest(self) -> int:
        """The cycles for which its busiest queue is at work."""
        return max(sum([cost.cycles for cost in self.costs if queue in cost.queues]) for queue in QUEUES)

    def by_work_behind(self) -> list[int]:
        """Ranks that put first the transfer with the longest chain of work behind it, and move no pass.

        Its own length does not count, so short loads that long passes wait for go ahead of a long load.
        """
        behind = [0] * len(self.baseline)
        for at in reversed(range(len(behind))):
            chains = (
                self._gap(at, each) + self.costs[each].cycles + behind[each] for each in self.followers[at]
            )
            behind[at] = max(chains, default=0)
        return [
            at - behind[at] * len(behind) if each.queue == "dma" else at
            for at, each in enumerate(self.baseline)
        ]

    def _gap(self, at: int, follower: int) -> int:
        return handover(self.baseline[at], self.costs[at], self.baseline[follower], COMPILER)

    def _run(self) -> None:
        for waiting in self.waiting.values():
            for _ in range(min(LOOKAHEAD, len(waiting))):
                self._meet(waiting.popleft())
        while self.frontier < len(self.baseline):
            if (at := self._choose()) is not None:
                self._begin(at)
            elif self.moments:
                self.now = heappop(self.moments)
                while self.releases and self.releases[0][0] <= self.now:
                    buffer = heappop(self.releases)[2]
                    self.budgets[buffer.memory].release(buffer)
            else:  # the budgets round up and hold some memory back, but the baseline is known to fit
                self._begin(self.frontier)

    def lives(self) -> list[Lifetime]:
        begins = list(self.begins.values())
        return [
            Lifetime(
                buffer,
                self.first[buffer],
                last if self.users[buffer] else bisect_left(begins, self.end[buffer]) - 1,
            )
            for buffer, _, last in self._lives
        ]

    def _meet(self, at: int) -> None:
        self.unmet[at] -= 1
        if not self.unmet[at]:
            insort(self.candidates[self.baseline[at].queue], at, key=self.rank)

    def _choose(self) -> int | None:
        main, sub = self._first_ready("main"), self._first_ready("sub")
        if main is None:
            return self._first_ready("dma") if sub is None else sub
        return main if sub is None else min(main, sub)

    def _first_ready(self, queue: str) -> int | None:
        now = self.now
        if self.timeline.free[queue][0] > now:
            return None
        is_patient, due = self.rank and queue == "dma", inf
        for at in self.candidates[queue]:
            if self.ready[at] > now:
                due = min(due, self.ready[at]) if is_patient else inf
            elif now + self.costs[at].cycles <= due and self._can_start(at):
                return at
        return None

    def _can_start(self, at: int) -> bool:
        for queue in self.costs[at].queues:
            if self.timeline.free[queue][0] > self.now:
                return False
        new: dict[Memory, list[Buffer]] = {}
        for buffer in self.baseline[at].buffers:
            if buffer not in self.first and buffer.memory in self.budgets:
                new.setdefault(buffer.memory, []).append(buffer)
        return not new or all(self.budgets[memory].allows(own, self.frontier) for memory, own in new.items())

    def _begin(self, at: int) -> None:
        instruction, cost = self.baseline[at], self.costs[at]
        (end,) = self.timeline.issue(cost.in_step, not_before=self.now).ends
        heappush(self.moments, end)
        for buffer in instruction.buffers:
            if budget := self.budgets.get(buffer.memory):
                self._use(buffer, budget, end)
        for follower in self.followers[at]:
            if gap := self._gap(at, follower):
                heappush(self.moments, end + gap)
            self.ready[follower] = max(self.ready[follower], end + gap)
            self._meet(follower)
        self.candidates[instruction.queue].remove(at)
        if waiting := self.waiting[instruction.queue]:
            self._meet(waiting.popleft())
        self.begins[at] = self.now
        while self.frontier in self.begins:
            self.frontier += 1

    def _use(self, buffer: Buffer, budget: Budget, end: int) -> None:
        if buffer not in self.first:
            self.first[buffer] = len(self.begins)
            budget.take(buffer)
        self.end[buffer] = max(self.end[buffer], end)
        self.users[buffer] -= 1
        if not self.users[buffer]:
            budget.retire(buffer)
            heappush(self.releases, (self.end[buffer], buffer.number, buffer))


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
