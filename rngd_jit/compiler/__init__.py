"""From a trace to a program: the order of the instructions, their addresses, and what each waits for."""

from __future__ import annotations

from rngd_jit.compiler.allocation import allocate, allocate_quickly, check_hbm, excess
from rngd_jit.compiler.baseline import Order, candidates
from rngd_jit.compiler.dependencies import Graph, dependencies
from rngd_jit.compiler.lifetimes import Lifetime, lifetimes
from rngd_jit.compiler.scheduler import schedule
from rngd_jit.compiler.waits import waits
from rngd_jit.isa.program import Program, Trace
from rngd_jit.timing import cost

__all__ = ["compile_trace", "hbm_bytes"]

SHARES = (1.0, 0.85, 0.6)
"""Of each memory, for the scheduler to fill. If its order leaves the gaps too small to use, it gets less."""


def compile_trace(trace: Trace, reorder: bool = True) -> Program:
    """Orders and places a trace, or raises `CapacityError`. Without `reorder` it keeps source order."""
    graph = dependencies(trace.instructions)
    order, lives = (
        _baseline(trace, graph) if reorder else (trace.instructions, lifetimes(trace, trace.instructions))
    )
    check_hbm(lives, order)
    if reorder and not excess(lives):
        costs = [cost(instruction, "compiler", trace.topology) for instruction in trace.instructions]
        for share in SHARES:
            scheduled = schedule(order, lives, graph, costs, share)
            plain = lifetimes(trace, scheduled.order)
            if not excess(plain) and (addresses := allocate_quickly(scheduled.lives, plain)) is not None:
                return Program(trace, scheduled.order, addresses, waits(scheduled.order, graph, addresses))
    addresses = allocate(lives, order)
    return Program(trace, order, addresses, waits(order, graph, addresses))


def _baseline(trace: Trace, graph: Graph) -> tuple[Order, list[Lifetime]]:
    """The first order that fits, or else the one that comes nearest, which the refusal then describes."""
    tried = []
    for order in candidates(trace, graph):
        tried.append((order, lifetimes(trace, order)))
        if not excess(tried[-1][1]):
            return tried[-1]
    return min(tried, key=lambda attempt: excess(attempt[1]))


def hbm_bytes(program: Program) -> int:
    """The most HBM that a program holds at once on each chip, its arguments and results included."""
    return check_hbm(lifetimes(program.trace, program.instructions), program.instructions)
