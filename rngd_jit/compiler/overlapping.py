"""What a rolled loop loses because its rounds cannot overlap, found by scheduling a few of them unrolled."""

from __future__ import annotations

from collections.abc import Mapping

import attrs

from rngd_jit.compiler.lifetimes import lifetimes
from rngd_jit.compiler.placing import compile_trace
from rngd_jit.errors import CapacityError
from rngd_jit.isa.control import Barrier, Block, End, For, If, Round, Sync, blocks
from rngd_jit.isa.index import Expr, Scalar, scalars_in
from rngd_jit.isa.memory import ON_CHIP, Buffer
from rngd_jit.isa.program import Program
from rngd_jit.isa.rounds import Rounds
from rngd_jit.isa.unrolling import Unrolled
from rngd_jit.timing import Model, estimate

SAMPLED_ROUNDS = 16
"""Later rounds are taken to go at the pace of the second half of these."""
WORTH_SAYING = 0.03
"""Of a loop's cycles."""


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
        body = program.instructions[block.last + 1 : ends[loop]]
        if any(map(_stays, (each for each in body if isinstance(each, Barrier)))):
            continue
        try:
            rolled, unrolled = _Sample(program, head, block, model, scalars).cycles(loop.counter.trips)
        except CapacityError:
            continue
        if rolled - unrolled >= WORTH_SAYING * rolled > 0:
            notes[block.last + 1 + next(at for at, each in enumerate(body) if each.writes)] = (
                f"The {loop.counter.trips:,} rounds of the rolled loop on line {loop.line} cannot overlap. "
                f"Unrolling it, with range or in Rust with #[unroll], would save about {rolled - unrolled:,} "
                f"of its {rolled:,} cycles. Two tiles in each round would save a part of that."
            )
    return notes


def _stays(barrier: Barrier) -> bool:
    """Whether a barrier inside a loop would still part its rounds once that is unrolled."""
    return bool(scalars_in(barrier.condition)) if isinstance(barrier, If) else not isinstance(barrier, End)


class _Sample:
    """The loop that block `head` opens, as it is first entered, beside the buffers that are live across
    it."""

    def __init__(
        self, program: Program, head: int, block: Block, model: Model, scalars: Mapping[str, int]
    ) -> None:
        self.program, self.head, self.model = program, head, model
        self.location = program.instructions[block.last].location
        entered = Rounds(scalars, if_unknown=True).within(block.scope)
        self.known: dict[Expr, int] = {each: int(at[:1].sum()) for each, at in entered.counters.items()}
        names = (parameter.name for parameter in program.trace.parameters if parameter.is_scalar)
        self.known |= {Scalar(name): scalars.get(name, 1) for name in names}
        lives = lifetimes(program.trace, program.instructions)
        self.held: tuple[Buffer, ...] = tuple(
            life.buffer
            for life in lives
            if life.buffer.memory in ON_CHIP and life.first <= block.last <= life.last
        )

    def cycles(self, trips: int) -> tuple[int, int]:
        """Rolled, and unrolled."""
        sampled = min(trips, SAMPLED_ROUNDS)
        together, half = self._cycles(range(sampled)), self._cycles(range(sampled // 2))
        apart = sum(self._cycles(range(at, at + 1)) for at in range(sampled))
        return apart * trips // sampled, together + (together - half) * (trips - sampled) // (
            sampled - sampled // 2
        )

    def _cycles(self, rounds: range) -> int:
        """Of some rounds as one block."""
        trace = self.program.trace
        unrolled = Unrolled(trace, trace.instructions, self.known)
        opening = Round(number=0, location=self.location, at=0, trips=1, held=self.held)
        unrolled.instructions.append(opening)
        unrolled.rounds(self.head, rounds)
        last = len(unrolled.instructions)
        closing = End(number=last, location=self.location, opened=opening, held=self.held)
        instructions = (*unrolled.instructions, closing, Sync(number=last + 1, location=self.location))
        sample = compile_trace(attrs.evolve(trace, instructions=instructions, probes=(), requirements=()))
        return estimate(sample, self.model).cycles - self.model.launch_cycles - self.model.final_sync_cycles
