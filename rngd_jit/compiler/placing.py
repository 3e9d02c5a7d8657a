"""Orders a trace and places its buffers."""

from __future__ import annotations

from rngd_jit.compiler.allocation import allocate, allocate_quickly, check_hbm, excess
from rngd_jit.compiler.baseline import Order, candidates
from rngd_jit.compiler.dependencies import Graph, dependencies
from rngd_jit.compiler.lifetimes import Lifetime, lifetimes
from rngd_jit.compiler.scheduler import schedule
from rngd_jit.compiler.waits import waits
from rngd_jit.isa.program import Program
from rngd_jit.isa.trace import Trace
from rngd_jit.timing.costs import costs
from rngd_jit.timing.models import COMPILER

SHARES = (1.0, 0.85, 0.6)
"""Of each memory, for the scheduler to fill. If its order leaves the gaps too small to use, it gets less."""


def compile_trace(trace: Trace, reorder: bool = True) -> Program:
    """Orders and places a trace, or raises `CapacityError`. Without `reorder` it keeps source order."""
    graph = dependencies(trace.instructions)
    order, lives, overflow = _baseline(trace, graph, reorder)
    if overflow:
        check_hbm(lives, order)
    elif reorder:
        work = costs(trace.instructions, COMPILER, trace.topology)
        for share in SHARES:
            scheduled = schedule(order, lives, graph, work, share)
            plain = lifetimes(trace, scheduled.order)
            if not excess(plain) and (addresses := allocate_quickly(scheduled.lives, plain)) is not None:
                return Program(trace, scheduled.order, addresses, waits(scheduled.order, graph, addresses))
    addresses = allocate(lives, order)
    return Program(trace, order, addresses, waits(order, graph, addresses))


def _baseline(trace: Trace, graph: Graph, reorder: bool) -> tuple[Order, list[Lifetime], float]:
    """The first order that fits, or else the one that comes nearest, which the refusal then describes."""
    tried = []
    for order in candidates(trace, graph) if reorder else [trace.instructions]:
        lives = lifetimes(trace, order)
        tried.append((order, lives, excess(lives)))
        if not tried[-1][2]:
            break
    return min(tried, key=lambda attempt: attempt[2])


def hbm_bytes(program: Program) -> int:
    """The most HBM that a program holds at once on each chip, its arguments and results included."""
    return check_hbm(lifetimes(program.trace, program.instructions), program.instructions)
