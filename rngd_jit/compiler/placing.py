"""Orders a trace and places its buffers."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from rngd_jit.chip import DM_WORD_BYTES
from rngd_jit.compiler.allocation import allocate, allocate_quickly, check_hbm, excess
from rngd_jit.compiler.baseline import Order, candidates
from rngd_jit.compiler.dependencies import Graph, dependencies
from rngd_jit.compiler.lifetimes import Lifetime, lifetimes, peak
from rngd_jit.compiler.scheduler import schedule
from rngd_jit.compiler.tiles import tile_dependencies
from rngd_jit.compiler.waits import waits
from rngd_jit.errors import CapacityError
from rngd_jit.isa.memory import Memory
from rngd_jit.isa.program import Program
from rngd_jit.isa.trace import Trace
from rngd_jit.timing.costs import costs
from rngd_jit.timing.models import COMPILER

SHARES = (1.0, 0.85, 0.6)
"""Of each memory, for the scheduler to fill. If its order leaves the gaps too small to use, it gets less."""


class _Baseline(NamedTuple):
    order: Order
    graph: Graph
    lives: list[Lifetime]


def compile_trace(trace: Trace, reorder: bool = True) -> Program:
    """Orders and places a trace, or raises `CapacityError`. Without `reorder` it keeps source order.

    If no order fits, the refusal describes the one that comes nearest.
    """
    tried: dict[Order, tuple[float, _Baseline]] = {}
    for baseline in _baselines(trace, reorder):
        if baseline.order not in tried:
            overflow = excess(baseline.lives)
            if reorder and not overflow and (program := _scheduled(trace, baseline)):
                return program
            tried[baseline.order] = overflow, baseline
    *others, last = _nearest(tried.values())
    for baseline in others:
        with suppress(CapacityError):
            return _placed(trace, baseline)
    return _placed(trace, last)


def _baselines(trace: Trace, reorder: bool) -> Iterator[_Baseline]:
    for find in (dependencies, tile_dependencies) if reorder else (dependencies,):
        graph = find(trace.instructions)
        for order in candidates(trace, graph) if reorder else [trace.instructions]:
            yield _Baseline(order, graph, lifetimes(trace, order))


def _nearest(tried: Collection[tuple[float, _Baseline]]) -> list[_Baseline]:
    """All that fit, or else the one that overflows least."""
    fitting = [baseline for overflow, baseline in tried if not overflow]
    return fitting or [min(tried, key=lambda each: each[0])[1]]


def _scheduled(trace: Trace, baseline: _Baseline) -> Program | None:
    """None if no schedule packs without a search."""
    work = costs(trace.instructions, COMPILER, trace.topology)
    for share in SHARES:
        order, lives = schedule(baseline.order, baseline.lives, baseline.graph, work, share)
        plain = lifetimes(trace, order)
        if not excess(plain) and (addresses := allocate_quickly(lives, plain)) is not None:
            return Program(trace, order, addresses, waits(order, baseline.graph, addresses))
    return None


def _placed(trace: Trace, baseline: _Baseline) -> Program:
    order, graph, lives = baseline
    check_hbm(lives, order)
    addresses = allocate(lives, order)
    return Program(trace, order, addresses, waits(order, graph, addresses))


def hbm_bytes(program: Program) -> int:
    """The most HBM that a program holds at once on each chip, its arguments and results included."""
    return check_hbm(lifetimes(program.trace, program.instructions), program.instructions)


def dm_bytes(program: Program) -> int:
    """The most DM that a program's own tensors hold at once in each slice. Its arguments do not count."""
    return _own_dm(lifetimes(program.trace, program.instructions))


def least_dm_bytes(program: Program) -> int:
    """`dm_bytes`, in the leanest order that is known."""
    return min(dm_bytes(program), *(_own_dm(each.lives) for each in _baselines(program.trace, reorder=True)))


def _own_dm(lives: list[Lifetime]) -> int:
    own = [life for life in lives if life.buffer.memory is Memory.DM and life.first >= 0]
    return peak(own, DM_WORD_BYTES)[0]
