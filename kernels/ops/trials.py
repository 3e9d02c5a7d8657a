"""Costs a way of doing something by tracing it, which also holds it to the hardware's rules."""

from collections.abc import Callable
from math import inf

from rngd_jit import CapacityError, ConstraintError, Context, MappingError
from rngd_jit.chip import Topology
from rngd_jit.compiler import sketch
from rngd_jit.errors import holding_warnings
from rngd_jit.timing.models import SILICON, Model


def cycles(steps: Callable[[Context], object], topology: Topology, model: Model = SILICON) -> float:
    """Of its instructions one after another, with the syncs between clusters."""
    costs = sketch.costs(steps, model, topology)
    return sum(cost.cycles + cost.joint * model.reload_sync_cycles for cost in costs)


def trial(steps: Callable[[Context], object], topology: Topology) -> float:
    """Its cycles, which are infinite if it is refused or doubted."""
    try:
        with holding_warnings() as doubts:
            found = cycles(steps, topology)
    except (MappingError, ConstraintError, CapacityError):
        return inf
    return inf if doubts else found


def one_chip(ctx: Context) -> Topology:
    """Each chip lays out its own part, and all alike."""
    return Topology(pes=ctx.topology.pes)
