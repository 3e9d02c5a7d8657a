"""Reads a replay's totals, spans and critical path off its events."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from rngd_jit.forking import lazy
from rngd_jit.isa.control import For, Round, Sync
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.program import Program
from rngd_jit.timing.advice import advice
from rngd_jit.timing.evidence import NO_EVIDENCE, Errors, Mechanism, band, errors_of, mechanism
from rngd_jit.timing.models import Model, model_named
from rngd_jit.timing.replay import Replay, Stretch
from rngd_jit.timing.results import Timing
from rngd_jit.timing.spans import ClusterCounter, Deferred, Loop, MadeFrom, Region, Span, Step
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
    made_from = MadeFrom(program.trace, model_named(model), scalars or {})
    return _Reading(Replay(program, made_from.model, made_from.scalars), notes).timing(made_from)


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
        self._mechanisms: dict[int, Mechanism] = {}

    def timing(self, made_from: MadeFrom) -> Timing:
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
        useful = min(macs, replay.program.trace.useful_macs or macs)
        self.useful_share = useful / macs if macs else 1.0
        return Timing(
            kernel=replay.program.trace.name,
            model=replay.model.name,
            cycles=replay.cycles,
            macs=useful,
            clusters=tuple(map(ClusterCounter, self.ends)),
            busy={queue: max(cycles) for queue, cycles in busy.items()},
            spans=Deferred(self._spans, spans) if len(replay.sequence) > 1 else tuple(self._spans()),
            regions=self._regions(),
            loops=self._loops(),
            path=Deferred(self._path),
            band=Deferred(self._band),
            made_from=made_from,
        )

    def _band(self) -> tuple[int, int]:
        """What is on the critical path counts by its mechanism, and all of it once more for the order."""
        exposed: Counter[Mechanism] = Counter()
        for stretch, path, count in zip(self.replay.stretches, self._paths, self.counts, strict=True):
            on_the_path = {event: event.ends[at] - event.begins[at] for event, at, _ in path}
            for instruction, work, event in _work(stretch):
                if event in on_the_path:
                    exposed[self._mechanism(instruction, work)] += count * on_the_path[event]
        cycles = self.replay.cycles
        exposed[Mechanism.Control] += cycles - exposed.total()
        exposed[Mechanism.Order] = cycles
        return band(cycles, exposed, self.replay.model.name)

    def _mechanism(self, instruction: Instruction, work: Cost) -> Mechanism:
        if id(work) not in self._mechanisms:  # instructions of one shape share their cost
            self._mechanisms[id(work)] = mechanism(instruction, self.topology)
        return self._mechanisms[id(work)]

    @lazy
    def _paths(self) -> list[list[tuple[Event, int, str]]]:
        return [_critical_path(stretch) for stretch in self.replay.stretches]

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

    @lazy
    def _idle_at(self) -> Event | None:
        """An idle cluster is named once, where it would help most. An idle chip is a matter of Chip
        mappings."""
        if all(self.ends[: self.topology.clusters_per_chip]):
            return None
        events = (event for stretch in self.replay.stretches for event in stretch.events[:-1])
        return max(events, key=lambda event: max(event.cost.bounds.values()), default=None)

    def _spans(self) -> Iterator[Span]:
        notes, model = self.notes(), self.replay.model.name
        known: dict[tuple[int, bool], tuple[str | None, Errors]] = {}

        def spans(stretch: Stretch) -> Iterator[_Template]:
            for instruction, work, event in _work(stretch):
                if (key := (id(work), event is self._idle_at)) not in known:
                    errors = errors_of(self._mechanism(instruction, work), model)
                    known[key] = advice(instruction, work, self.topology, key[1]), errors
                note, errors = known[key]
                if event.position in notes:
                    note = " ".join(filter(None, (note, notes[event.position])))
                yield _Template(*_interval(event), instruction, event, note, errors)

        templates = [sorted(spans(stretch), key=attrgetter("begin")) for stretch in self.replay.stretches]
        for stretch, start in self.replay:
            yield from [template.at(start, self.useful_share) for template in templates[stretch]]

    def _path(self) -> Iterator[Step]:
        reached = 0
        for stretch, start in self.replay:
            for event, at, cause in self._paths[stretch]:
                begin, end = start + event.begins[at], start + event.ends[at]
                yield Step(event.position, at, begin, end, begin - reached, cause if reached else "launch")
                reached = end


class _Template(NamedTuple):
    """A span of a stretch that starts at 0."""

    begin: int
    end: int
    instruction: Instruction
    event: Event
    note: str | None
    errors: Errors

    def at(self, start: int, useful_share: float) -> Span:
        begin, end, instruction, event, note, errors = self
        work, (file, line) = event.cost, instruction.location
        macs = work.macs and max(1, round(work.macs * useful_share))
        return Span(
            position=event.position,
            kind=instruction.kind,
            queue=instruction.queue,
            queues=work.queues,
            begin=start + begin,
            end=start + end,
            clusters={at: (start + event.begins[at], start + event.ends[at]) for at in work.clusters},
            file=file,
            line=line,
            macs=macs,
            mac_per_ns_per_slice=macs / work.mac_slices / (end - begin) if macs else 0.0,
            bounds=dict(work.bounds),
            advice=note,
            has_evidence=errors is not NO_EVIDENCE,
            errors=errors,
        )


def _critical_path(stretch: Stretch) -> list[tuple[Event, int, str]]:
    """Each event, its cluster and what held it back, found backwards from the barrier."""
    path, event, cluster = [], stretch.events[-1], 0
    while blocker := event.blocker(cluster):
        path.append((event, cluster, blocker.cause))
        event, cluster = blocker.event, blocker.cluster
    path.append((event, cluster, "barrier"))
    return path[not isinstance(stretch.instructions[-1], Sync) :][::-1]
