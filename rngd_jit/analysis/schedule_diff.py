"""A schedule file beside another, or beside a kernel, which is written as one so that like meets like."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import attrs

from rngd_jit.analysis.dataflow import Work
from rngd_jit.analysis.diff import Change, Step
from rngd_jit.analysis.exporting import schedule_of
from rngd_jit.analysis.figures import Figures, figures_of
from rngd_jit.analysis.pairing import Pair, paired
from rngd_jit.analysis.profile import KernelAnalysis
from rngd_jit.analysis.scheduled import ScheduleAnalysis, Scheduled, timing_of
from rngd_jit.runtime import Kernel
from rngd_jit.timing import Model, Span


class Side(NamedTuple):
    title: str
    figures: Figures
    work: Sequence[Work]
    spans: Sequence[Span] = ()
    """A kernel's own, by the positions of `work`."""

    @classmethod
    def of_file(cls, timing: Scheduled) -> Side:
        profile = ScheduleAnalysis(timing)
        figures = Figures(
            kernel=timing.kernel,
            model=timing.model,
            cycles=timing.cycles,
            macs=0,
            instructions=sum(work.kind != "control" for work in profile.work),
            limit="unknown",
            busy=timing.busy,
            peak_bytes={memory.lower(): use["peak"] for memory, use in profile.peaks.items()},
        )
        return cls(profile.title, figures, profile.work)

    @classmethod
    def of_kernel(cls, kernel: Kernel, model: str | Model, scalars: Mapping[str, int] | None = None) -> Side:
        profile = KernelAnalysis(kernel, model, scalars)
        _, like, work, _ = cls.of_file(timing_of(schedule_of(profile), profile.timing.kernel))
        figures = attrs.evolve(
            figures_of(kernel, model, scalars),
            instructions=like.instructions,
            busy=like.busy,
            peak_bytes=like.peak_bytes,
        )
        return cls(profile.title, figures, work, profile.timing.spans)

    @property
    def control(self) -> int:
        return sum(each.operation.end - each.operation.begin for each in self.work if each.kind == "control")

    def step(self, rounds: Sequence[Work | None], with_text: bool) -> Step | None:
        if (first := rounds[0]) is None:
            return None
        (file, line), text = first.operation.source
        span = self.spans[first.position] if self.spans else None
        return Step(
            position=span.position if span else first.position,
            queue=first.queues[0],
            kind=span.kind if span else first.kind,
            source=f"{os.path.basename(file)}:{line}" if line else "",
            fields=tuple(text.split("\n")) if with_text and line else (),
            cycles=sum(each.operation.end - each.operation.begin for each in rounds if each),
            limit=span.limit if span else "unknown",
            begin=first.operation.begin,
            times=len(rounds),
        )


def side_by_side(old: Side, new: Side) -> tuple[list[Change], bool]:
    """Every instruction with its partner, a loop's rounds together; and whether any queue's order differs."""
    pairs = paired(old.work, new.work)
    rounds = [Counter(work.position for work in side.work) for side in (old, new)]
    rows: dict[Hashable, list[Pair]] = {}
    for at, pair in enumerate(pairs):
        # One side may have a loop rolled and the other unrolled.
        looped = ((n, work.position) for n, work in enumerate(pair) if work and rounds[n][work.position] > 1)
        rows.setdefault((next(looped, at), *map(bool, pair)), []).append(pair)
    files = not old.spans and not new.spans
    changes = [
        Change(old.step([a for a, _ in row], files), new.step([b for _, b in row], files))
        for row in rows.values()
    ]
    starts = sorted((a.queues[0], a.operation.begin, b.operation.begin) for a, b in pairs if a and b)
    return changes, any(a[0] == b[0] and a[2] > b[2] for a, b in pairwise(starts))
