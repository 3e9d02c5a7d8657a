"""Encodes a whole program as phases: lists of steps that slices run independently, with a barrier between."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from copy import copy
from functools import lru_cache
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from rngd_jit.isa.index import Expr, Int, substituted
from rngd_jit.isa.instructions import Instruction, Memset, Pass, Transfer
from rngd_jit.isa.memory import Buffer, Memory, View
from rngd_jit.isa.overlap import overlaps
from rngd_jit.isa.stages import Write
from rngd_jit.isa.trace import Probe
from rngd_jit.machine import records
from rngd_jit.machine.dma import encode_transfer
from rngd_jit.machine.encoder import BARRIER, Encoder, Step
from rngd_jit.machine.places import Place, Stored, stored_bits
from rngd_jit.machine.plan import Plan, zeroed
from rngd_jit.machine.tensor_unit import encode_pass
from rngd_jit.mapping import Level, Nest, Padding, walk
from rngd_jit.mapping.terms import has_padding

STEP_WORK = 128
"""What it costs to start a step in a slice, as so many elements."""


@attrs.frozen(eq=False)
class Phase:
    steps: NDArray[Any]
    owners: tuple[Instruction, ...]
    """The instruction that each step belongs to."""
    slices: NDArray[np.int64]
    work: int
    record: bytes
    """Its PHASE."""

    @property
    def instructions(self) -> tuple[Instruction, ...]:
        return tuple(dict.fromkeys(self.owners))


@lru_cache(maxsize=1024)
def _flags(mask: int, slices: int) -> NDArray[np.uint8]:
    return np.unpackbits(np.frombuffer(mask.to_bytes(-(-slices // 8), "little"), np.uint8), bitorder="little")


def phase_of(encoder: Encoder, steps: list[Step], owners: tuple[Instruction, ...] = ()) -> Phase:
    everywhere = 0
    for step in steps:
        everywhere |= step.slices
    rows = [
        (step.engine, step.operands_at, encoder.keep(_flags(step.slices, encoder.slices))) for step in steps
    ]
    table, slices = np.array(rows, records.STEP), np.flatnonzero(_flags(everywhere, encoder.slices))
    work = sum((STEP_WORK + step.work) * step.slices.bit_count() for step in steps)
    # In a scatter two slices may pick the same row, so they run in order.
    ordered = any(owner.kind == "scatter" for owner in owners[:1])
    record = (
        table.ctypes.data,
        len(table),
        slices.ctypes.data,
        len(slices),
        work // max(1, len(slices)),
        ordered,
    )
    return Phase(table, owners, slices, work, np.array(record, records.PHASE).tobytes())


def _watchers(probes: Sequence[Probe], work: Sequence[Instruction]) -> dict[Instruction, list[Probe]]:
    """The probes that see each write: those that follow it, until the same cells are written again."""
    watchers: defaultdict[Instruction, list[Probe]] = defaultdict(list)
    latest: defaultdict[Buffer, dict[object, Instruction]] = defaultdict(dict)
    pending = deque(sorted(work, key=lambda each: each.number) if probes else ())
    for probe in sorted(probes, key=lambda each: each.position):
        while pending and pending[0].number < probe.position:
            target = pending[0].writes[0]
            latest[target.buffer][target.form] = pending.popleft()
        for instruction in latest[probe.view.buffer].values():
            if overlaps(instruction.writes[0], probe.view):
                watchers[instruction].append(probe)
    return watchers


class Encoded:
    """A program's phases, and what must be set up around them.

    Instructions that depend on a runtime scalar, and the phases of their stretches, are left to `bound`.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        trace = plan.program.trace
        self.encoder = Encoder(trace.topology.slices, plan.own_bytes)
        self.poisoned: list[Buffer] = []
        """The on-chip buffers that get poison, in the order of the POISONS space."""
        self.filled: set[Buffer] = set()
        """The HBM buffers that need none."""
        self.probes: dict[Probe, Place] = {}
        self._watching = _watchers(trace.probes, plan.work)
        for number, probe in enumerate(trace.probes):
            pitch = probe.view.buffer.nbytes * stored_bits(probe.view.dtype) // probe.view.dtype.bits
            space = records.FIRST_HBM + len(plan.apart) + number
            self.probes[probe] = Place(space, 0, pitch * trace.topology.slices, pitch)
        self._known: Mapping[Expr, int] = {}
        self._fixed: dict[Instruction, list[Step]] = {}
        self.stretches: list[list[Phase]] = []
        self._open: list[int] = []
        for number, stretch in enumerate(plan.stretches):
            steps = {each: self._steps(each) for each in stretch if not each.varies}
            if len(steps) == len(stretch):
                self.stretches.append(self._phases(steps))
            else:
                self.stretches.append([])
                self._open.append(number)
                self._fixed |= steps

    def bound(self, known: Mapping[Expr, int]) -> Encoded:
        """All of the program, for these values of its scalars."""
        code = copy(self)
        code._known, code.encoder, code.stretches = known, self.encoder.branch(), list(self.stretches)
        code.poisoned, code.filled = list(self.poisoned), set(self.filled)
        for number in self._open:
            steps = {
                each: self._fixed[each] if each in self._fixed else code._steps(each)
                for each in self.plan.stretches[number]
            }
            code.stretches[number] = code._phases(steps)
        return code

    def _phases(self, stretch: Mapping[Instruction, list[Step]]) -> list[Phase]:
        phases: list[list[tuple[Step, Instruction]]] = [[]]
        for instruction, steps in stretch.items():
            for step in steps:
                if step is BARRIER:
                    phases.append([])
                else:
                    phases[-1].append((step, instruction))
        return [
            phase_of(self.encoder, [step for step, _ in phase], tuple(owner for _, owner in phase))
            for phase in filter(None, phases)
        ]

    def _steps(self, instruction: Instruction) -> list[Step]:
        self.encoder.steps = []
        self._encode(instruction)
        return self.encoder.steps

    def _value(self, number: Int) -> Int:
        return substituted(number, self._known)

    def _locate(self, view: View) -> Stored:
        return self.plan.locate(attrs.evolve(view, start=self._value(view.start)) if view.moves else view)

    def _encode(self, instruction: Instruction) -> None:
        encoder, locate = self.encoder, self._locate
        encoder.begin(instruction.location)
        self._poison(instruction)
        target = instruction.writes[0]
        if instruction.kind == "pass" and target.buffer not in self.plan.fresh[instruction]:
            self._commit_padding(instruction, target)
        if zeroed(instruction):
            self._zero(target)
        elif instruction.kind == "scatter" and target.buffer not in self.plan.arguments:
            for strip in locate(target)._replace(unit=target.pitch).zero_strips():
                encoder.fill(strip, bytes(4))
        if target.buffer in self.plan.borrowed:
            self._reach_the_end(target)
        elif isinstance(instruction, Transfer):
            encode_transfer(encoder, instruction.counted(self._value), locate)
        elif isinstance(instruction, Pass):
            encode_pass(encoder, instruction, locate)
        elif isinstance(instruction, Memset):
            encoder.fill(locate(target), np.array(instruction.value).astype(target.dtype.numpy).tobytes())
        # A probe keeps a copy of each earlier write, so it needs no place in the order and costs no cycles.
        for probe in self._watching.get(instruction, ()):
            written = locate(target).defined()
            loops = walk(written.as_stream, ()).loops
            nest = Nest(tuple(loop._replace(strides=(loop.step,)) for loop in loops))
            encoder.move(nest, written, written._replace(place=self.probes[probe]), into_driver=False)

    def _reach_the_end(self, borrowed: View) -> None:
        """Copies each slice's last byte to nowhere: only a copy checks that an argument is long enough."""
        encoder, place = self.encoder, self.plan.places[borrowed.buffer]
        last = encoder.own_port(Stored(place, 8, (), 0, (), borrowed.buffer.nbytes - 1))
        encoder.copy_along(8, (), last, encoder.fixed_port(encoder.scratch(1)), borrowed.units)

    def _poison(self, instruction: Instruction) -> None:
        for buffer in self.plan.fresh[instruction]:
            nbytes = self.plan.needs_poison(instruction, buffer)
            if buffer.memory is Memory.HBM:
                if not nbytes:
                    self.filled.add(buffer)
            elif nbytes:
                seed = self._poison_of(buffer)
                self.encoder.poison(self.plan.places[buffer], nbytes, self.plan.units[buffer], seed)
        if self.plan.reads_fresh_remotely(instruction):
            self.encoder.steps.append(BARRIER)

    def _poison_of(self, buffer: Buffer) -> Place:
        self.poisoned.append(buffer)
        return Place(records.POISONS, 8 * (len(self.poisoned) - 1), 8)

    def _commit_padding(self, instruction: Instruction, target: View) -> None:
        """A commit writes its packets' padding too, over whatever the tensor held there."""
        write = instruction.stage(Write) if isinstance(instruction, Pass) else None
        if write and any(has_padding(write.time.terms + write.packet.terms, kind) for kind in Padding):
            steps = tuple(term._replace(size=term.live) for term in write.time.terms)
            stream = (Level(steps, write.packet.size), Level(write.packet.terms))
            *outer, run = walk(stream, (Level(target.element.terms),), padding=True).merged().loops
            nbytes, place = target.dtype.nbytes, self.plan.places[target.buffer]
            start, seed = nbytes(self._locate(target).start), self._poison_of(target.buffer)
            loops = [(loop.trips, 0, nbytes(loop.stride), 0) for loop in outer]
            place = place._replace(offset=place.offset + start, nbytes=place.nbytes - start)
            self.encoder.poison(place, nbytes(run.trips), target.units, seed, loops)

    def _zero(self, target: View) -> None:
        """Zeros the padding that is declared zero, along with the cells that are about to be written."""
        if target.buffer.memory is not Memory.HBM:
            self.encoder.fill(self._locate(target).defined(), bytes(4))
            return
        # HBM belongs to no slice, so the slices that write it must wait until it is zeroed.
        self.encoder.fill(self._locate(target).defined()._replace(unit=target.pitch), bytes(4))
        self.encoder.steps.append(BARRIER)
