"""Unrolls a placed program for one launch, so that the engines see only straight code."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping
from typing import NamedTuple

from rngd_jit.errors import CapacityError
from rngd_jit.isa.control import blocks
from rngd_jit.isa.index import Expr, Scalar, scalars_in
from rngd_jit.isa.program import Program
from rngd_jit.isa.rounds import Rounds
from rngd_jit.isa.trace import Trace
from rngd_jit.isa.unrolling import Unrolled

MAX_INSTRUCTIONS = 1 << 19
"""That one launch executes. Each is encoded, at some kilobytes."""
MAX_PROBE_BYTES = 8 << 30
"""Each time that a probe is reached, it keeps its whole buffer in every slice."""


def _check_probes(trace: Trace, lasts: list[int], times: list[int]) -> None:
    """Each block ends at its place in `lasts`, and runs so many `times`."""
    kept = (times[bisect_left(lasts, each.position)] * each.view.buffer.nbytes for each in trace.probes)
    if (nbytes := sum(kept) * trace.topology.slices) > MAX_PROBE_BYTES:
        raise CapacityError(
            f"the probes of this launch keep {nbytes:,} B, and the limit is {MAX_PROBE_BYTES:,} B; put a "
            "probe in a long loop under ctx.when, so that only some rounds reach it",
            trace.probes[-1].view.buffer.location,
        )


class Course(NamedTuple):
    """Launches of one course run the same instructions in the same slices. Only offsets and counts differ."""

    rounds: tuple[tuple[int | bytes, ...], ...]
    """In which each block runs."""
    settled: tuple[int, ...]
    """The values of the scalars that have a say in more than that."""


class Straightener:
    def __init__(self, program: Program) -> None:
        self._program, self._blocks = program, blocks(program.instructions)
        views = (view for each in program for view in each.reads + each.writes)
        self._steering = set().union(*(scalars_in(view.first_unit) for view in views if view.moves))

    def _is_settled(self, scalar: str) -> bool:
        """It picks slices or chips, or may decide which writes a probe sees."""
        return scalar in self._steering or bool(self._program.trace.probes)

    def _rounds(self, scalars: Mapping[str, int]) -> list[Rounds]:
        everywhere = Rounds(scalars, if_unknown=False)
        return [everywhere.within(block.scope) for block in self._blocks]

    def course(self, scalars: Mapping[str, int]) -> Course:
        def summary(rounds: Rounds) -> tuple[int | bytes, ...]:
            return rounds.count, *(values.tobytes() for values in rounds.counters.values())

        settled = tuple(value for name, value in sorted(scalars.items()) if self._is_settled(name))
        return Course(tuple(map(summary, self._rounds(scalars))), settled)

    def straightened(self, scalars: Mapping[str, int]) -> Program:
        """For every launch of these scalars' course.

        Each round's buffers are new ones at the body's addresses, so they start with poison every time.
        """
        program, found = self._program, self._blocks
        times = [rounds.count for rounds in self._rounds(scalars)]
        _check_probes(program.trace, [block.last for block in found], times)
        if len(found) == 1 and not any(map(self._is_settled, scalars)):
            return program
        count = sum(each * (block.last - block.first) for each, block in zip(times, found, strict=True))
        if count > MAX_INSTRUCTIONS:
            raise CapacityError(
                f"this launch executes {count:,} instructions, and the limit for emulating one is "
                f"{MAX_INSTRUCTIONS:,}; work on larger tiles (estimate() has no such limit)",
                program.instructions[-1].location,
            )
        kept = [Scalar(name) for name in scalars if not self._is_settled(name)]
        unrolled = Unrolled(program.trace, program.instructions, known(scalars), kept)
        trace, placed = unrolled.whole(), program.addresses
        addresses = placed | {new: placed[old] for new, old in unrolled.originals.items() if old in placed}
        return Program(trace, tuple(unrolled.instructions), addresses, ((),) * len(unrolled.instructions))


def known(scalars: Mapping[str, int]) -> dict[Expr, int]:
    return {Scalar(name): value for name, value in scalars.items()}
