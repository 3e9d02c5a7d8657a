"""What a rolled loop loses because its rounds cannot overlap, found by scheduling a few of them unrolled."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

import attrs
import numpy as np

from rngd_jit.compiler.lifetimes import lifetimes
from rngd_jit.compiler.placing import compile_trace
from rngd_jit.errors import CapacityError
from rngd_jit.isa.control import Block, End, For, If, Round, Sync, blocks
from rngd_jit.isa.index import Expr, Scalar, scalars_in
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.memory import ON_CHIP, Buffer
from rngd_jit.isa.program import Program
from rngd_jit.isa.rounds import Integers, Rounds
from rngd_jit.isa.unrolling import Unrolled
from rngd_jit.timing import Model, estimate

SAMPLED_ROUNDS = 16
"""Later rounds are taken to go at the pace of the second half of these."""
WORTH_SAYING = 0.03
"""Of a loop's cycles."""
_GUESSES = (1, 1 << 20)
"""For a runtime scalar that is not known. The second is for a loop in which the first divides by zero."""


def unrolling_advice(program: Program, model: Model, scalars: Mapping[str, int]) -> dict[int, str]:
    """For each innermost loop that unrolling would speed up, a note at the position of its first work."""
    found, notes = blocks(program.instructions), {}
    ends = {
        end.opened: block.last for block in found if isinstance(end := program.instructions[block.last], End)
    }
    for head, block in enumerate(found):
        loop = program.instructions[block.last]
        if not isinstance(loop, For) or loop.counter.trips == 1:
            continue
        inside = [each for each in found[head + 1 :] if each.last <= ends[loop]]
        if any(_stays(program.instructions[each.last]) for each in inside):
            continue
        entered = Rounds(scalars, if_unknown=True).within(block.scope)
        if not entered.count:
            continue
        entry, work, first = entered.only(0), np.zeros(loop.counter.trips, np.int64), None
        for each in (each for each in inside if each.last > each.first):
            running = entry.within(each.scope[len(block.scope) :]).counters[loop.counter]
            work[running] += each.last - each.first
            first = first or (each.first if running.size else None)
        if first is None or np.count_nonzero(work) < 2:
            continue
        rolled, unrolled = _cycles(program, head, block, model, entry, work)
        if rolled - unrolled >= WORTH_SAYING * rolled > 0:
            again = ", each time that it is entered" if entered.count > 1 else ""
            notes[first] = (
                f"The {loop.counter.trips:,} rounds of the rolled loop on line {loop.line} cannot overlap. "
                f"Unrolling it, with range or in Rust with #[unroll], would save about {rolled - unrolled:,} "
                f"of its {rolled:,} cycles{again}. Two tiles in each round would save a part of that."
            )
    return notes


def _cycles(
    program: Program, head: int, block: Block, model: Model, entry: Rounds, work: Integers
) -> tuple[int, int]:
    """Rolled and unrolled, or zeros if that cannot be told. `work` counts each round's instructions."""
    names = [parameter.name for parameter in program.trace.parameters if parameter.is_scalar]
    counters: dict[Expr, int] = {each: int(at[0]) for each, at in entry.counters.items()}
    for guess in _GUESSES:
        scalars = {Scalar(name): entry.scalars.get(name, guess + at) for at, name in enumerate(names)}
        with suppress(ZeroDivisionError, CapacityError):
            return _Sample(program, head, block, model, counters | scalars).cycles(work)
        if entry.scalars.keys() >= set(names):
            break
    return 0, 0


def _stays(barrier: Instruction) -> bool:
    """Whether a barrier inside a loop would still part its rounds once that is unrolled."""
    return bool(scalars_in(barrier.condition)) if isinstance(barrier, If) else not isinstance(barrier, End)


class _Sample:
    """The loop that block `head` opens, as it is first entered, beside the buffers that outlive it."""

    def __init__(
        self, program: Program, head: int, block: Block, model: Model, known: dict[Expr, int]
    ) -> None:
        self.program, self.head, self.model, self.known = program, head, model, known
        self.location = program.instructions[block.last].location
        lives = lifetimes(program.trace, program.instructions)
        self.held: tuple[Buffer, ...] = tuple(
            life.buffer
            for life in lives
            if life.buffer.memory in ON_CHIP and life.first <= block.last <= life.last
        )

    def cycles(self, work: Integers) -> tuple[int, int]:
        """Rolled, and unrolled. Rounds that a guard leaves empty are not sampled."""
        sampled = np.flatnonzero(work)[:SAMPLED_ROUNDS].tolist()
        early = sampled[: len(sampled) // 2]
        together, half = self._cycles(sampled), self._cycles(early)
        apart = sum(self._cycles([at]) for at in sampled)
        total, seen, seen_early = (int(each.sum()) for each in (work, work[sampled], work[early]))
        return apart * total // seen, together + (together - half) * (total - seen) // (seen - seen_early)

    def _cycles(self, rounds: list[int]) -> int:
        """Of some rounds as one block."""
        trace = self.program.trace
        unrolled = Unrolled(trace, trace.instructions, self.known)
        opening = Round(number=0, location=self.location, at=0, trips=1, held=self.held)
        unrolled.instructions.append(opening)
        for at in rounds:
            unrolled.rounds(self.head, range(at, at + 1))
        last = len(unrolled.instructions)
        closing = End(number=last, location=self.location, opened=opening, held=self.held)
        instructions = (*unrolled.instructions, closing, Sync(number=last + 1, location=self.location))
        sample = compile_trace(attrs.evolve(trace, instructions=instructions, probes=(), requirements=()))
        return estimate(sample, self.model).cycles - self.model.launch_cycles - self.model.final_sync_cycles
