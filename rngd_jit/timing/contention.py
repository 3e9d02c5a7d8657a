"""What instructions that run side by side cost each other. They share DM's banks, and DMA comes last."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence

import attrs

from rngd_jit.isa.instructions import Instruction
from rngd_jit.timing.models import Model
from rngd_jit.timing.work import Cost, Intervals


class _Occupancy:
    """When one queue of each cluster is at work. A queue issues in order, so its intervals come sorted."""

    def __init__(self, clusters: int, issued: Iterable[Intervals]) -> None:
        self.begins: list[list[int]] = [[] for _ in range(clusters)]
        self.totals = [[0] for _ in range(clusters)]
        for intervals in issued:
            for at, (begin, end) in intervals.items():
                self.begins[at].append(begin)
                self.totals[at].append(self.totals[at][-1] + end - begin)

    def _until(self, at: int, time: int) -> int:
        begun, totals = bisect_right(self.begins[at], time), self.totals[at]
        return min(totals[begun], totals[begun - 1] + time - self.begins[at][begun - 1]) if begun else 0

    def during(self, at: int, begin: int, end: int) -> int:
        return self._until(at, end) - self._until(at, begin)


def contended(
    instructions: Sequence[Instruction],
    costs: Sequence[Cost],
    alone: Sequence[Intervals],
    model: Model,
    clusters: int,
) -> list[Cost]:
    """Each cost, lengthened for what it overlaps in `alone`: a replay in which nothing is contended."""
    issued = list(zip(instructions, costs, alone, strict=True))
    contractions = _Occupancy(clusters, (when for _, work, when in issued if work.macs))
    transfers = _Occupancy(clusters, (when for step, _, when in issued if _is_dma(step)))
    slowed = []
    for instruction, work, when in issued:
        delays: dict[int, float] = {}
        if _is_dma(instruction):
            delays = {at: model.dma_slowdown * contractions.during(at, *span) for at, span in when.items()}
        elif instruction.queue == "sub":
            delays = {
                at: model.sub_delay_cycles * transfers.during(at, begin, end) / (end - begin)
                for at, (begin, end) in when.items()
            }
        if any(delays.values()):
            work = attrs.evolve(work, clusters={at: n + round(delays[at]) for at, n in work.clusters.items()})
        slowed.append(work)
    return slowed


def _is_dma(instruction: Instruction) -> bool:
    return instruction.queue == "dma" and instruction.kind != "sync"
