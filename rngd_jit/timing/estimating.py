"""Reads a replay's totals, spans and critical path off its events."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np

from rngd_jit.isa.control import For, Round, Sync
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.program import Program
from rngd_jit.timing.advice import advice
from rngd_jit.timing.models import Model, model_named
from rngd_jit.timing.replay import Replay, Stretch
from rngd_jit.timing.results import Timing
from rngd_jit.timing.spans import ClusterCounter, Deferred, Loop, Region, Span, Step
from rngd_jit.timing.timeline import Event
from rngd_jit.timing.work import QUEUES, Cost

Notes = Callable[[], Mapping[int, str]]
"""Gives advice from outside the model, by position. It is called only if the spans are read."""


def estimate(
    program: Program,
    model: str | Model = "silicon",
    scalars: Mapping[str, int] | None = None,
    notes: Notes = dict,
) -> Timing:
    """A program's time on the card, or with `model="compiler"` in the vendor compiler's schedule.

    All work is counted that is guarded by a runtime scalar which is not among `scalars`.
    """
    return _Reading(Replay(program, model_named(model), scalars or {}), notes).timing()


def _work(stretch: Stretch) -> Iterator[tuple[Instruction, Cost, Event]]:
    """What has a span. A loop's or a branch's control is a wait between spans."""
    count = len(stretch.events) - (not isinstance(stretch.instructions[-1], Sync))
    return zip(stretch.instructions[:count], stretch.costs, stretch.events, strict=False)


def _interval(event: Event) -> tuple[int, int]:
    clusters = event.cost.clusters
    return min([event.begins[at] for at in clusters]), max([event.ends[at] for at in clusters])


class _Reading:
    def __init__(self, replay: Replay, notes: Notes) -> None:
        self.replay, self.notes, self.topology = replay, notes, replay.program.trace.topology
        stretches = len(replay.stretches)
        self.counts: list[int] = np.bincount(replay.sequence, minlength=stretches).tolist()
        firsts, lasts = np.full(stretches, replay.cycles), np.zeros(stretches, np.int64)
        np.minimum.at(firsts, replay.sequence, replay.starts)
        np.maximum.at(lasts, replay.sequence, replay.starts)
        self.firsts: list[int] = firsts.tolist()
        self.lasts: list[int] = lasts.tolist()

    def timing(self) -> Timing:
        replay, clusters = self.replay, self.topology.clusters
        busy = {queue: [0] * clusters for queue in QUEUES}
        self.ends, macs, spans = [0] * clusters, 0, 0
        for stretch, count, last in zip(replay.stretches, self.counts, self.lasts, strict=True):
            for _, work, event in _work(stretch):
                macs, spans = macs + count * work.macs, spans + count
                for at in work.live:
                    self.ends[at] = max(self.ends[at], last + event.ends[at])
                for queue in work.queues:
                    for at in work.clusters:
                        busy[queue][at] += count * (event.ends[at] - event.begins[at])
        return Timing(
            kernel=replay.program.trace.name,
            model=replay.model.name,
            cycles=replay.cycles,
            macs=macs,
            clusters=tuple(map(ClusterCounter, self.ends)),
            busy={queue: max(cycles) for queue, cycles in busy.items()},
            spans=Deferred(self._spans, spans) if len(replay.sequence) > 1 else tuple(self._spans()),
            regions=self._regions(),
            loops=self._loops(),
            path=Deferred(self._path),
        )

    def _regions(self) -> dict[str, Region]:
        found: dict[str, tuple[int, int]] = {}
        for stretch, first, last in zip(self.replay.stretches, self.firsts, self.lasts, strict=True):
            for instruction, _, event in _work(stretch):
                for name in instruction.regions:
                    begin, end = _interval(event)
                    earliest, latest = found.get(name, (first + begin, last + end))
                    found[name] = min(earliest, first + begin), max(latest, last + end)
        return {name: Region(begin=begin, end=end) for name, (begin, end) in found.items()}

    def _loops(self) -> tuple[Loop, ...]:
        """The written-out rounds of one loop count together."""
        loops: dict[object, Loop] = {}
        for stretch, count in zip(self.replay.stretches, self.counts, strict=True):
            for opening in stretch.block.around:
                if isinstance(opening, For | Round):
                    key = opening if isinstance(opening, For) else opening.stack
                    old = loops.get(key) or Loop(opening.number, opening.file, opening.line, 0, 0)
                    ends_a_round = getattr(stretch.instructions[-1], "opened", None) is opening
                    loops[key] = old._replace(
                        rounds=old.rounds + count * ends_a_round, cycles=old.cycles + count * stretch.cycles
                    )
        return tuple(loops.values())

    @cached_property
    def _idle_at(self) -> Event | None:
        """An idle cluster is named once, where it would help most. An idle chip is a matter of Chip
        mappings."""
        if all(self.ends[: self.topology.clusters_per_chip]):
            return None
        events = (event for stretch in self.replay.stretches for event in stretch.events[:-1])
        return max(events, key=lambda event: max(event.cost.bounds.values()), default=None)

    def _spans(self) -> Iterator[Span]:
        notes = self.notes()
        advised: dict[tuple[int, bool], str | None] = {}  # instructions of one shape share their cost

        def note(instruction: Instruction, work: Cost, event: Event) -> str | None:
            if (key := (id(work), event is self._idle_at)) not in advised:
                advised[key] = advice(instruction, work, self.topology, key[1])
            return " ".join(filter(None, (advised[key], notes.get(event.position)))) or None

        templates = [
            sorted(
                ((each[0], each[2], note(*each)) for each in _work(stretch)),
                key=lambda each: _interval(each[1])[0],
            )
            for stretch in self.replay.stretches
        ]
        for stretch, start in self.replay:
            for instruction, event, text in templates[stretch]:
                yield _span(instruction, event, start, text)

    def _path(self) -> Iterator[Step]:
        paths = [_critical_path(stretch) for stretch in self.replay.stretches]
        reached = 0
        for stretch, start in self.replay:
            for event, at, cause in paths[stretch]:
                begin, end = start + event.begins[at], start + event.ends[at]
                yield Step(event.position, at, begin, end, begin - reached, cause if reached else "launch")
                reached = end


def _span(instruction: Instruction, event: Event, start: int, note: str | None) -> Span:
    work, (begin, end) = event.cost, _interval(event)
    return Span(
        position=event.position,
        kind=instruction.kind,
        queue=instruction.queue,
        queues=work.queues,
        begin=start + begin,
        end=start + end,
        clusters={at: (start + event.begins[at], start + event.ends[at]) for at in work.clusters},
        file=instruction.location.file,
        line=instruction.location.line,
        macs=work.macs,
        mac_per_ns_per_slice=work.macs / work.mac_slices / (end - begin) if work.macs else 0.0,
        bounds=dict(work.bounds),
        advice=note,
    )


def _critical_path(stretch: Stretch) -> list[tuple[Event, int, str]]:
    """Each event, its cluster and what held it back, found backwards from the barrier."""
    path, event, cluster = [], stretch.events[-1], 0
    while blocker := event.blocker(cluster):
        path.append((event, cluster, blocker.cause))
        event, cluster = blocker.event, blocker.cluster
    path.append((event, cluster, "barrier"))
    return path[not isinstance(stretch.instructions[-1], Sync) :][::-1]
