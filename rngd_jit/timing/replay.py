"""Times a program block by block.

A block starts on an idle device, so it is timed once for each case that its costs tell apart, however many
rounds run it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from rngd_jit.isa.control import Block, End, For, Round, Sync, blocks
from rngd_jit.isa.index import Int
from rngd_jit.isa.instructions import Instruction, Pass
from rngd_jit.isa.memory import Memory, View
from rngd_jit.isa.program import Program
from rngd_jit.isa.rounds import Integers, Rounds, Scope
from rngd_jit.timing.contention import contended
from rngd_jit.timing.costs import cases, costs
from rngd_jit.timing.handover import addressing_cycles, handover, needs_data, needs_sync, setting_cycles
from rngd_jit.timing.models import Model
from rngd_jit.timing.timeline import Event, Timeline, Wait
from rngd_jit.timing.work import Cost


class Stretch(NamedTuple):
    """One case of one block, timed from 0. Its last event is the barrier's."""

    block: Block
    instructions: Sequence[Instruction]
    """With their views where this case has them."""
    costs: Sequence[Cost]
    """As they are alone."""
    events: Sequence[Event]

    @property
    def cycles(self) -> int:
        return max(self.events[-1].ends)


class Replay:
    """`sequence` has the stretch that runs at each turn, and `starts` the cycle at which it does."""

    def __init__(self, program: Program, model: Model, scalars: Mapping[str, int]) -> None:
        self.program, self.model = program, model
        self.stretches: list[Stretch] = []
        self._rounds: dict[Scope, Rounds] = {(): Rounds(scalars, if_unknown=True)}
        found = blocks(program.instructions)
        chosen, turns = [], []
        for block, (first, lengths) in zip(found, _turns(program.instructions, found), strict=True):
            rounds = self._within(block.scope)
            chosen.append(self._cases(block, rounds))
            counters = zip(rounds.counters.values(), lengths, strict=True)
            turns.append(sum((values * length for values, length in counters), np.full(rounds.count, first)))
        self.sequence: Integers = np.concatenate(chosen)[np.argsort(np.concatenate(turns), kind="stable")]
        cycles = np.array([stretch.cycles for stretch in self.stretches])[self.sequence]
        self.starts: Integers = model.launch_cycles + np.cumsum(cycles) - cycles
        self.cycles = int(self.starts[-1] + cycles[-1])

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self.sequence.tolist(), self.starts.tolist(), strict=True)

    def _within(self, scope: Scope) -> Rounds:
        if scope not in self._rounds:
            self._rounds[scope] = self._within(scope[:-1]).within(scope[-1:])
        return self._rounds[scope]

    def _cases(self, block: Block, rounds: Rounds) -> Integers:
        """Times each case of a block, and gives the stretch of each round."""
        instructions = self.program.instructions[block.first : block.last + 1]
        moving = [each for each in instructions if each.varies]
        which, examples = np.zeros(rounds.count, np.int64), [0][: rounds.count]
        for number in dict.fromkeys(each for step in moving for each in cases(step)):
            values = rounds.values(number).astype(np.int64)
            which, examples = _distinct(which * (int(values.max(initial=0)) + 1) + values)
        first = len(self.stretches)
        for example in examples:
            placed = _in_round(instructions, rounds.only(example)) if moving else instructions
            self.stretches.append(self._time(block, placed))
        return first + which

    def _time(self, block: Block, instructions: Sequence[Instruction]) -> Stretch:
        topology = self.program.trace.topology
        alone = costs(instructions, self.model, topology)
        events = self._issue(block, alone)
        if slowed := contended(events[:-1], self.model, topology.clusters):
            events = self._issue(block, [*slowed, alone[-1]])
        return Stretch(block, instructions, alone, events)

    def _issue(self, block: Block, costs: Sequence[Cost]) -> list[Event]:
        steps, model, first = self.program.instructions, self.model, block.first
        timeline = Timeline(self.program.trace.topology.clusters)
        events = timeline.events
        in_a_loop = any(isinstance(opening, For | Round) for opening in block.around)
        for position in range(first, block.last):
            step, cost, waits = steps[position], costs[position - first], []
            for earlier in self.program.after[position]:
                writer, event = steps[earlier], events[earlier - first]
                delay = handover(writer, event.cost, step, model)
                if needs_data(writer, step):
                    waits.append(Wait(event, "data", delay, needs_sync(writer, event.cost)))
                elif delay or writer.queue != step.queue:
                    waits.append(Wait(event, "memory", delay))
            if first:
                not_before = _after_a_barrier(step, in_a_loop, model)
            else:
                not_before = addressing_cycles(steps[: block.last], costs[0], model) if position == 1 else 0
            timeline.issue(cost, waits, not_before, position)
        self._close(timeline, block, costs[-1])
        return events

    def _close(self, timeline: Timeline, block: Block, cost: Cost) -> None:
        """A barrier waits for all of its block, and for the syncs that the block's writes need.

        The final sync is the last of those. It follows the transfers, so passes that outlast them hide it.
        """
        steps, waits = self.program.instructions, [Wait(event, "sync") for event in timeline.last]
        if not isinstance(steps[block.last], Sync):
            written = (event for event in timeline.events if needs_sync(steps[event.position], event.cost))
            waits += [Wait(event, "data", self.model.reload_sync_cycles, True) for event in written]
        elif hidden := timeline.cycles - max(*timeline.issued, *timeline.free["dma"]):
            cost = attrs.evolve(cost, clusters=dict.fromkeys(cost.clusters, max(cost.cycles - hidden, 1)))
        timeline.issue(cost, waits, 0, block.last)


def _after_a_barrier(instruction: Instruction, in_a_loop: bool, model: Model) -> int:
    """The soonest that it can start in its block. Nothing is made ready across a barrier, and in each round
    of a loop the clusters sync before they store."""
    if instruction.writes[0].buffer.memory is Memory.HBM:
        return model.reload_sync_cycles if in_a_loop else 0
    return setting_cycles(instruction, model) if isinstance(instruction, Pass) else 0


def _distinct(keys: Integers) -> tuple[Integers, list[int]]:
    """Numbers the distinct keys, and gives a place where each is found. Unlike `np.unique`, it does not
    sort."""
    places = np.full(int(keys.max(initial=0)) + 1, -1)
    places[keys] = np.arange(len(keys))
    present = places >= 0
    return (np.cumsum(present) - 1)[keys], places[present].tolist()


def _in_round(instructions: Sequence[Instruction], only: Rounds) -> list[Instruction]:
    def value(number: Int) -> int:
        return int(only.values(number)[0])

    def fixed(view: View) -> View:
        return attrs.evolve(view, start=value(view.start), first_unit=value(view.first_unit))

    return [each.rebound(fixed, each.number).counted(value) if each.varies else each for each in instructions]


def _turns(instructions: Sequence[Instruction], found: Sequence[Block]) -> list[tuple[int, list[int]]]:
    """If nothing were skipped: each block's first turn, and the turns in a round of each loop around it."""
    firsts, opened, lengths, turn = [], {}, {}, 0
    for block in found:
        firsts.append(turn)
        turn += 1
        if isinstance(barrier := instructions[block.last], For):
            opened[barrier] = turn
        elif isinstance(barrier, End) and isinstance(loop := barrier.opened, For):
            lengths[loop] = turn - opened[loop]
            turn = opened[loop] + lengths[loop] * loop.counter.trips
    return [
        (first, [lengths[each] for each in block.around if isinstance(each, For)])
        for first, block in zip(firsts, found, strict=True)
    ]
