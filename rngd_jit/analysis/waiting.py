"""A schedule's critical path. The file says when each instruction runs and not why, so that is inferred."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rngd_jit.analysis.dataflow import Work
from rngd_jit.timing.spans import Step

_GAPS = {"data": 200, "queue": 200, "barrier": 1000, "memory": 0, "order": 0}
"""For each cause, the most idle cycles that real schedules leave after it. A tie goes to the earlier."""
_RANKS = {cause: -at for at, cause in enumerate(_GAPS)}


class _Ended:
    """Some work, by when it ends."""

    def __init__(self) -> None:
        self.ends: list[int] = []
        self.work: list[Work] = []

    def add(self, work: Work) -> None:
        self.ends.append(work.operation.end)
        self.work.append(work)

    def last_by(self, cycle: int) -> list[Work]:
        count = bisect_right(self.ends, cycle)
        return self.work[bisect_left(self.ends, self.ends[count - 1]) : count] if count else []


class _Waits:
    def __init__(self, work: Sequence[Work]) -> None:
        self.work, self.everything, self.syncs = work, _Ended(), _Ended()
        self.queues: dict[str, _Ended] = defaultdict(_Ended)
        for each in sorted(work, key=lambda each: each.operation.end):
            self.everything.add(each)
            if each.kind == "sync":
                self.syncs.add(each)
            for queue in each.queues:
                self.queues[queue].add(each)

    def _candidates(self, work: Work) -> Iterator[tuple[Work, str]]:
        begin = work.operation.begin
        latest = self.everything.last_by(begin)
        if work.kind == "sync":
            yield from ((each, "order") for each in latest)
            return
        yield from ((self.work[at], "data") for at in work.sources if self.work[at].operation.end <= begin)
        yield from ((each, "queue") for queue in work.queues for each in self.queues[queue].last_by(begin))
        yield from ((each, "barrier") for each in self.syncs.last_by(begin))
        for each in latest:
            reused = any(new.overlaps(old) for new in work.writes for old in each.reads + each.writes)
            yield each, "memory" if reused else "order"

    def blocker(self, work: Work) -> tuple[Work | None, str]:
        """Of all that could have released it just then, what ended last."""

        def likelihood(candidate: tuple[Work, str]) -> tuple[int, bool, int, int]:
            end, cause = candidate[0].operation.end, candidate[1]
            return min(work.operation.begin, end + _GAPS[cause]), cause != "order", end, _RANKS[cause]

        found, cause = max(self._candidates(work), key=likelihood, default=(None, "launch"))
        return found, "sync" if found and work.kind == "sync" else cause


def critical_path(work: Sequence[Work]) -> list[Step]:
    """From the launch to whatever ends last."""
    waits, path = _Waits(work), []
    step: Work | None = waits.everything.work[-1]
    while step:
        before, cause = waits.blocker(step)
        begin, end = step.operation.begin, step.operation.end
        path.append(
            Step(step.position, 0, begin, end, begin - (before.operation.end if before else 0), cause)
        )
        step = before
    return path[::-1]
