"""How much of each memory a program uses."""

from __future__ import annotations

from rngd_jit.compiler.lifetimes import lifetimes, peak
from rngd_jit.isa.memory import IN_A_SLICE, ON_CHIP
from rngd_jit.isa.program import Program


def peaks(program: Program) -> dict[str, dict[str, int]]:
    """For DM, TRF, VRF and, if it is used, SPM: the most bytes of a slice or a PE that are live at once,
    the end of the highest buffer, and the size."""
    lives = lifetimes(program.trace, program.instructions)
    return {
        memory.name: {
            "peak": peak([life for life in lives if life.buffer.memory is memory], 1)[0],
            "top": max(
                (at + b.nbytes for b, at in program.addresses.items() if b.memory is memory), default=0
            ),
            "size": memory.capacity,
        }
        for memory in ON_CHIP
        if memory in IN_A_SLICE or any(buffer.memory is memory for buffer in program.addresses)
    }
