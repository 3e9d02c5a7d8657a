"""The chain of instructions that sets a kernel's length."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rngd_jit.isa.program import Program
from rngd_jit.timing import Span, cost
from rngd_jit.timing.replay import handover


class Step(NamedTuple):
    """An instruction on the path. The steps' waits and cycles add up to the kernel's cycles."""

    position: int
    cluster: int
    begin: int
    end: int
    wait: int
    """Since the step before ended: the launch, a sync before a reload, or the loading of a table."""
    cause: str
    """What held it back: `launch`, `data`, `memory` that it reuses, its `queue`, or the final `sync`."""

    @property
    def cycles(self) -> int:
        return self.end - self.begin


def needs_data(program: Program, earlier: int, later: int) -> bool:
    """Whether one instruction reads a buffer that the other wrote. Any other wait is for memory."""
    written = {view.buffer for view in program.instructions[earlier].writes}
    return any(view.buffer in written for view in program.instructions[later].reads)


class _Blocker(NamedTuple):
    released: int
    position: int
    cluster: int
    cause: str

    def rank(self) -> tuple[int, bool, bool]:
        """In a tie, memory is blamed last: more of it would gain nothing."""
        return self.released, self.cause == "data", self.cause == "queue"


class _Waits:
    """Everything that each instruction had to wait for, in each cluster."""

    def __init__(self, program: Program, spans: Sequence[Span], model: str) -> None:
        self.program, self.spans, self.model = program, spans, model
        self.costs = [cost(instruction, model, program.trace.topology) for instruction in program]
        self.ahead: dict[tuple[int, int], list[int]] = {}
        last: dict[tuple[str, int], int] = {}
        for position, work in enumerate(self.costs):
            for at in spans[position].clusters:
                self.ahead[position, at] = [last[q, at] for q in work.queues if (q, at) in last]
                last |= {(queue, at): position for queue in work.queues}

    def _ends(self, position: int, cause: str, delay: int = 0) -> Iterator[_Blocker]:
        for at, (_, end) in self.spans[position].clusters.items():
            yield _Blocker(end + delay, position, at, cause)

    def _dependencies(self, position: int, cluster: int) -> Iterator[_Blocker]:
        steps = self.program.instructions
        pending, seen = [(earlier, position) for earlier in self.program.after[position]], set()
        while pending:
            earlier, later = pending.pop()
            cause = "data" if needs_data(self.program, earlier, later) else "memory"
            if delay := handover(steps[earlier], steps[later], self.model):
                yield from self._ends(earlier, cause, delay)
            elif cluster in self.spans[earlier].clusters:
                yield _Blocker(self.spans[earlier].clusters[cluster][1], earlier, cluster, cause)
            elif earlier not in seen:  # a cluster that sat it out still inherits its waits
                seen.add(earlier)
                pending += [(before, earlier) for before in self.program.after[earlier]]

    def blockers(self, position: int, cluster: int) -> Iterator[_Blocker]:
        if self.spans[position].kind == "sync":
            for earlier in range(position):
                yield from self._ends(earlier, "sync")
            return
        for at in self.spans[position].clusters if self.costs[position].joint else (cluster,):
            yield from self._dependencies(position, at)
            for earlier in self.ahead[position, at]:
                yield _Blocker(self.spans[earlier].clusters[at][1], earlier, at, "queue")


def critical_path(program: Program, spans: Sequence[Span], model: str) -> tuple[Step, ...]:
    """From the launch to the final sync. `spans` are in the program's order."""
    waits = _Waits(program, spans, model)
    steps: list[Step] = []
    position, cluster = len(program) - 1, min(spans[-1].clusters)
    while True:
        begin, end = spans[position].clusters[cluster]
        last = max(waits.blockers(position, cluster), key=_Blocker.rank, default=None)
        if last is None:
            return Step(position, cluster, begin, end, begin, "launch"), *reversed(steps)
        wait = begin - spans[last.position].clusters[last.cluster][1]
        steps.append(Step(position, cluster, begin, end, wait, last.cause))
        position, cluster = last.position, last.cluster
