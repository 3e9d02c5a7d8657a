"""Unrolls a placed program for one launch, so that the engines see only straight code."""

from __future__ import annotations

from collections.abc import Mapping

from rngd_jit.errors import CapacityError
from rngd_jit.isa.control import blocks
from rngd_jit.isa.index import Scalar
from rngd_jit.isa.program import Program
from rngd_jit.isa.rounds import Rounds
from rngd_jit.isa.unrolling import Unrolled

MAX_INSTRUCTIONS = 1 << 19
"""That one launch executes. Each is encoded, at some kilobytes."""


def straightened(program: Program, scalars: Mapping[str, int]) -> Program:
    """Each round's buffers are new ones at the body's addresses, so they start with poison every time."""
    found = blocks(program.instructions)
    if len(found) == 1 and not scalars:
        return program
    everywhere = Rounds(scalars, if_unknown=False)
    count = sum(everywhere.within(block.scope).count * (block.last - block.first) for block in found)
    if count > MAX_INSTRUCTIONS:
        raise CapacityError(
            f"this launch executes {count:,} instructions, and the limit for emulating one is "
            f"{MAX_INSTRUCTIONS:,}; work on larger tiles (estimate() has no such limit)",
            program.instructions[-1].location,
        )
    unrolled = Unrolled(
        program.trace, program.instructions, {Scalar(name): value for name, value in scalars.items()}
    )
    trace, placed = unrolled.whole(), program.addresses
    addresses = placed | {new: placed[old] for new, old in unrolled.originals.items() if old in placed}
    return Program(trace, tuple(unrolled.instructions), addresses, ((),) * len(unrolled.instructions))
