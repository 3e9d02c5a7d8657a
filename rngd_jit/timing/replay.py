"""Replays a program: in each cluster, every queue issues in order and waits for what `after` names."""

from __future__ import annotations

from collections.abc import Sequence

from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import Memory
from rngd_jit.isa.program import Program
from rngd_jit.timing.advice import advice
from rngd_jit.timing.contention import contended
from rngd_jit.timing.costs import cost
from rngd_jit.timing.models import Model, model_named
from rngd_jit.timing.results import ClusterCounter, Region, Span, Timing
from rngd_jit.timing.work import QUEUES, Cost, Intervals, live_counts


class Queues:
    """When each queue of each cluster falls free, and how long it has worked."""

    def __init__(self, clusters: int, start: int) -> None:
        self.free = {queue: [start] * clusters for queue in QUEUES}
        self.busy = {queue: [0] * clusters for queue in QUEUES}

    def issue(self, work: Cost, ready: Sequence[int]) -> Intervals:
        """Occupies the queues as soon as they are free and each cluster's inputs are ready."""
        begins = {at: max(ready[at], *(self.free[q][at] for q in work.queues)) for at in work.clusters}
        ends = {at: begin + work.clusters[at] for at, begin in begins.items()}
        if work.hidden:
            for at, begin in begins.items():
                if self.busy[work.queues[0]][at]:
                    ends[at] -= min(work.hidden, begin - ready[at])
        if work.joint:
            begin, length = max(begins.values()), max(ends[at] - begins[at] for at in begins)
            intervals = dict.fromkeys(begins, (begin, begin + length))
        else:
            intervals = {at: (begin, ends[at]) for at, begin in begins.items()}
        for queue in work.queues:
            for at, (begin, end) in intervals.items():
                self.free[queue][at] = end
                self.busy[queue][at] += end - begin
        return intervals

    def set_up(self, work: Cost) -> list[int]:
        """Issues a pass's setup, and gives the time at which each cluster has finished it."""
        ready = [0] * len(self.free["dma"])
        for step in work.setup:
            load = Cost(queues=step.queues, clusters=dict.fromkeys(work.clusters, step.cycles), bounds={})
            for at, (_, end) in self.issue(load, ready).items():
                ready[at] = end
        return ready

    def drained(self) -> int:
        return max(max(times) for times in self.free.values())


def handover(writer: Instruction, reader: Instruction, model: str | Model) -> int:
    """The cycles between one instruction's end and the start of another that depends on it."""
    stored = [view.buffer for view in writer.writes if view.buffer.memory is Memory.HBM]
    reloads = stored and any(view.buffer in stored for view in reader.reads)
    return model_named(model).reload_sync_cycles if reloads else 0


def _ready(program: Program, position: int, done: list[list[int]], model: Model) -> list[int]:
    """When each cluster has what an instruction waits for."""
    ready = [0] * program.trace.topology.clusters
    for earlier in program.after[position]:
        ends = done[earlier]
        if sync := handover(program.instructions[earlier], program.instructions[position], model):
            # Any cluster may have stored the bytes that this one reads.
            ends = [max(ends) + sync] * len(ends)
        ready = list(map(max, ready, ends))
    return ready


def _span(
    position: int, instruction: Instruction, work: Cost, intervals: Intervals, note: str | None
) -> Span:
    begin = min(begin for begin, _ in intervals.values())
    end = max(end for _, end in intervals.values())
    return Span(
        position=position,
        kind=instruction.kind,
        queue=instruction.queue,
        begin=begin,
        end=end,
        clusters=intervals,
        file=instruction.file,
        line=instruction.line,
        macs=work.macs,
        mac_per_ns_per_slice=work.macs / work.mac_slices / (end - begin) if work.macs else 0.0,
        bounds=work.bounds,
        advice=note,
    )


def _counters(program: Program, issued: list[Intervals]) -> tuple[ClusterCounter, ...]:
    topology = program.trace.topology
    ends = [0] * topology.clusters
    for instruction, intervals in zip(program, issued, strict=True):
        for at in live_counts(instruction.slices, topology.slices_per_cluster):
            ends[at] = max(ends[at], intervals[at][1])
    return tuple(map(ClusterCounter, ends))


def _regions(program: Program, spans: list[Span]) -> dict[str, Region]:
    members: dict[str, list[Span]] = {}
    for instruction, span in zip(program, spans, strict=True):
        for name in instruction.regions:
            members.setdefault(name, []).append(span)
    return {
        name: Region(begin=min(span.begin for span in inside), end=max(span.end for span in inside))
        for name, inside in members.items()
    }


def _setups(program: Program, costs: Sequence[Cost]) -> dict[int, list[int]]:
    """For each position, the passes whose setup is issued just ahead of it.

    A setup needs no data, so it goes ahead of the last instruction that its pass waits for, though not
    ahead of the pass that the previous setup was for.
    """
    ahead: dict[int, list[int]] = {}
    earliest = 0
    for position, work in enumerate(costs):
        if work.setup:
            ahead.setdefault(max((earliest, *program.after[position])), []).append(position)
            earliest = position + 1
    return ahead


def _replay(program: Program, costs: Sequence[Cost], model: Model) -> tuple[Queues, list[Intervals]]:
    clusters = program.trace.topology.clusters
    queues, setups = Queues(clusters, model.launch_cycles), _setups(program, costs)
    configured: dict[int, list[int]] = {}
    done: list[list[int]] = []
    issued: list[Intervals] = []
    for position, (instruction, work) in enumerate(zip(program, costs, strict=True)):
        configured |= {later: queues.set_up(costs[later]) for later in setups.get(position, ())}
        if instruction.kind == "sync":
            ready = [queues.drained()] * clusters
        else:
            ready = _ready(program, position, done, model)
        if work.setup:
            ready = list(map(max, ready, configured.pop(position)))
        intervals = queues.issue(work, ready)
        # A cluster that sits an instruction out still hands its waits on to those that follow it.
        done.append([intervals[at][1] if at in intervals else time for at, time in enumerate(ready)])
        issued.append(intervals)
    return queues, issued


def estimate(program: Program, model: str | Model = "silicon") -> Timing:
    """A program's time on the card, or with `model="compiler"` in the vendor compiler's schedule."""
    model, topology = model_named(model), program.trace.topology
    costs = [cost(instruction, model, topology) for instruction in program]
    queues, issued = _replay(program, costs, model)
    if model.dma_slowdown or model.sub_delay_cycles:
        slowed = contended(program.instructions, costs, issued, model, topology.clusters)
        queues, issued = _replay(program, slowed, model)
    counters = _counters(program, issued)
    # An idle cluster is named once, where it would help most. An idle chip is a matter of the Chip mapping.
    idle = not all(counter.cycles for counter in counters[: topology.clusters_per_chip])
    longest = max(costs, key=lambda work: 0 if "sync" in work.bounds else max(work.bounds.values()))
    spans = [
        _span(
            position,
            instruction,
            work,
            intervals,
            advice(instruction, work, topology, idle and work is longest),
        )
        for position, (instruction, work, intervals) in enumerate(zip(program, costs, issued, strict=True))
    ]
    return Timing(
        kernel=program.trace.name,
        model=model.name,
        cycles=queues.drained(),
        macs=sum(span.macs for span in spans),
        clusters=counters,
        busy={queue: max(cycles) for queue, cycles in queues.busy.items()},
        spans=tuple(sorted(spans, key=lambda span: span.begin)),
        regions=_regions(program, spans),
    )
