"""From a trace to a program: the order of the instructions, their addresses, and what each waits for."""

from __future__ import annotations

from rngd_jit.compiler.allocation import allocate, check_hbm
from rngd_jit.compiler.dependencies import waits
from rngd_jit.compiler.lifetimes import lifetimes
from rngd_jit.isa.program import Program, Trace

__all__ = ["compile_trace", "hbm_bytes"]


def compile_trace(trace: Trace, reorder: bool = True) -> Program:
    """Orders and places a trace, or raises `CapacityError`.

    Without `reorder`, source order is promised. With it, the order is the compiler's to choose, and
    callers may rely only on `Program.after`.
    """
    order = trace.instructions
    lives = lifetimes(trace, order)
    check_hbm(lives, order)
    addresses = allocate(lives, order)
    return Program(trace, order, addresses, waits(trace, order, addresses))


def hbm_bytes(program: Program) -> int:
    """The most HBM that a program holds at once on each chip, its arguments and results included."""
    return check_hbm(lifetimes(program.trace, program.instructions), program.instructions)
