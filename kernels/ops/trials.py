"""Costs a way of doing something by tracing it, which also holds it to the hardware's rules."""

from collections.abc import Callable
from math import inf

from rngd_jit import CapacityError, ConstraintError, Context, MappingError
from rngd_jit.chip import Topology
from rngd_jit.compiler import sketch
from rngd_jit.errors import holding_warnings
from rngd_jit.timing.models import SILICON, Model

_OVERLAPPED = 0.5
"""The share of a pass that is taken to run under some transfer, since DMA is what most kernels wait for."""


def cycles(
    steps: Callable[[Context], object], topology: Topology, model: Model = SILICON, overlapped: float = 0
) -> float:
    """Of its instructions one after another, with the syncs between clusters."""
    return sum(
        cost.cycles * (1 if cost.queues[0] == "dma" else 1 - overlapped)
        + cost.joint * model.reload_sync_cycles
        for cost in sketch.costs(steps, model, topology)
    )


def trial(steps: Callable[[Context], object], topology: Topology, is_alone: bool = False) -> float:
    """Its cycles, which are infinite if it is refused or doubted. Steps that are alone overlap nothing."""
    try:
        with holding_warnings() as doubts:
            found = cycles(steps, topology, overlapped=0 if is_alone else _OVERLAPPED)
    except (MappingError, ConstraintError, CapacityError):
        return inf
    return inf if doubts else found


def one_chip(ctx: Context) -> Topology:
    """Each chip lays out its own part, and all alike."""
    return Topology(pes=ctx.topology.pes)
