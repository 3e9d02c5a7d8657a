"""Runs a program on real bytes."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from copy import copy
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rngd_jit.errors import ArgumentError, KernelError
from rngd_jit.isa.instructions import Instruction, Transfer
from rngd_jit.isa.memory import Buffer, Memory
from rngd_jit.isa.program import Program
from rngd_jit.isa.trace import Probe
from rngd_jit.machine import records
from rngd_jit.machine.encoder import Encoder, out_of_bounds
from rngd_jit.machine.phases import Encoded, phase_of
from rngd_jit.machine.places import Bytes, Place, Stored, allocate
from rngd_jit.machine.plan import Plan
from rngd_jit.machine.poison import POISON, poisoned
from rngd_jit.machine.sharing import with_shared_weights
from rngd_jit.machine.straight import Course, Straightener, known
from rngd_jit.machine.threads import Crew, Fault
from rngd_jit.mapping import Nest


class Outcome(NamedTuple):
    hbm: dict[Buffer, Bytes]
    """Every argument's and every result's bytes."""
    probes: dict[Probe, Bytes]
    """For each time that a probe is reached, its buffer's bytes in each slice, one slice after another."""


class Executable:
    """A program encoded for the interpreter. Without `fuse`, each instruction has phases of its own."""

    def __init__(self, program: Program, fuse: bool = True, scalars: Mapping[str, int] | None = None) -> None:
        self.program = program = with_shared_weights(Straightener(program).straightened(scalars or {}))
        """What runs: every round of every loop, with buffers of its own."""
        self._plan = Plan(program, fuse)
        self._unbound = Encoded(self._plan)
        self._bind(scalars or {})
        trace = program.trace
        self._results = [view.buffer for view in trace.results]
        first: dict[Buffer, int] = {}
        last: dict[Buffer, int] = {}
        for number, phase in enumerate(self.phases):
            for buffer in (b for i in phase.instructions for b in i.buffers if b.memory is Memory.HBM):
                first.setdefault(buffer, number)
                last[buffer] = number
        self._born: defaultdict[int, list[Buffer]] = defaultdict(list)
        self._freed: defaultdict[int, list[Buffer]] = defaultdict(list)
        arguments = {parameter.view.buffer for parameter in trace.parameters}
        for buffer in (buffer for buffer in self._plan.apart if buffer not in arguments):
            self._born[first.get(buffer, -1)].append(buffer)
            if buffer not in self._results:
                self._freed[last[buffer]].append(buffer)
        self._cuts = sorted(
            {0, len(self.phases), *self._born, *(number + 1 for number in self._freed)} - {-1}
        )
        """The threads come back to Python only where a buffer in HBM is made or freed."""

    def _bind(self, scalars: Mapping[str, int]) -> None:
        self._code = self._unbound.bound(known(scalars))
        self.phases = [phase for stretch in self._code.stretches for phase in stretch]

    def rebound(self, scalars: Mapping[str, int]) -> Executable:
        """For other scalars of the same course. Only the instructions that use them are encoded again."""
        other = copy(self)
        other._bind(scalars)
        return other

    def run(
        self,
        arguments: Mapping[Buffer, Bytes],
        threads: int,
        poison: Callable[[Buffer], int] = lambda _: POISON,
        on_phase: Callable[[int, float], None] | None = None,
        spare: dict[int, Bytes] | None = None,
    ) -> Outcome:
        """`arguments` has each parameter's contiguous bytes; `poison` gives that of a fresh buffer.

        `spare` keeps the chip's memories from one run to the next, since a new page costs more than a pass
        over it. A run takes them out while it works, so threads may share it.
        """
        spare = {} if spare is None else spare
        plan, code = self._plan, self._code
        sizes = code.encoder.sizes | plan.shared_bytes
        spaces = records.FIRST_HBM + len(plan.apart) + len(code.probes)
        crew = Crew(spaces, sizes.pop(records.OWN), threads, code, sizes.pop(records.KEPT, 0))
        for space, nbytes in sizes.items():
            if nbytes:
                kept = spare.pop(space, None)
                crew.attach(space, kept if kept is not None and kept.nbytes >= nbytes else allocate(nbytes))
        crew.attach(records.POISONS, np.array([poison(buffer) for buffer in code.poisoned], np.int64))
        for buffer, memory in arguments.items():
            crew.attach(plan.places[buffer].space, memory)
        for probe, place in code.probes.items():
            seen = poisoned(allocate(place.nbytes), poison(probe.view.buffer))
            if (given := arguments.get(probe.view.buffer)) is not None:
                seen[: given.size] = given
            crew.attach(place.space, seen)
        self._allocate(crew, -1, poison)
        for first, end in pairwise(range(len(self.phases) + 1) if on_phase else self._cuts):
            self._allocate(crew, first, poison)
            start = time.perf_counter()
            if fault := crew.run(self.phases[first:end]):
                raise _error(self.phases[first + fault.phase].owners[fault.step], fault)
            if on_phase:
                on_phase(first, time.perf_counter() - start)
            for buffer in self._freed.get(end - 1, ()):
                crew.detach(plan.places[buffer].space)
        spare.update({space: crew.memories[space] for space, nbytes in sizes.items() if nbytes})
        return Outcome(
            {buffer: crew.memories[plan.places[buffer].space] for buffer in (*arguments, *self._results)},
            {probe: crew.memories[place.space] for probe, place in code.probes.items()},
        )

    def _allocate(self, crew: Crew, phase: int, poison: Callable[[Buffer], int]) -> None:
        for buffer in self._born.get(phase, ()):
            place = self._plan.places[buffer]
            memory = allocate(place.nbytes)
            if buffer not in self._code.filled:
                poisoned(memory, poison(buffer))
            crew.attach(place.space, memory)


class Executables:
    """Makes a program's executables, and keeps one of each of the `most` latest courses to start from."""

    def __init__(self, program: Program, most: int) -> None:
        self._program, self._straightener = program, Straightener(program)
        self._made: Callable[[Course], list[Executable]] = lru_cache(most)(lambda _: [])

    def __call__(self, scalars: Mapping[str, int]) -> Executable:
        if made := self._made(self._straightener.course(scalars)):
            return made[0].rebound(scalars)
        made.append(Executable(self._program, scalars=scalars))
        return made[0]


def _error(instruction: Instruction, fault: Fault) -> KernelError:
    if fault.status != records.BAD_INDEX:
        return out_of_bounds(instruction.location)
    assert isinstance(instruction, Transfer) and instruction.index
    rows, scale = instruction.index.rows, instruction.index.scale
    legal = f"row numbers from 0 to {rows - 1:,}"
    if scale > 1:
        legal = f"byte offsets: multiples of the row's {scale:,} B, from 0 to {(rows - 1) * scale:,}"
    return ArgumentError(
        f"the {instruction.kind}'s index holds {fault.value:,}, which picks none of the {rows:,} rows. "
        f"Its values are {legal}",
        instruction.location,
    )


def relayout(nest: Nest, bits: int, driver: Bytes, other: Bytes, into_driver: bool) -> None:
    """Copies the cells of `walk(driver's layout, other's layout)` from one array of bytes to the other."""
    encoder = Encoder(slices=1)
    sides = [
        Stored(Place(records.FIRST_HBM + number, 0, memory.nbytes), bits, (), 0, ())
        for number, memory in enumerate((driver, other))
    ]
    local = Nest(tuple(loop._replace(level=1) for loop in nest.loops), nest.bounds)
    encoder.move(local, sides[0], sides[1], into_driver)
    crew = Crew(records.FIRST_HBM + 2, records.HEADER_BYTES, 1, encoder)
    crew.attach(records.FIRST_HBM, driver)
    crew.attach(records.FIRST_HBM + 1, other)
    if crew.run([phase_of(encoder, encoder.steps)]):
        raise out_of_bounds(None)
