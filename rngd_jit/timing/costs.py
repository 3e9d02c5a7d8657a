"""The cost of any instruction. It needs no addresses and no order, so a scheduler can ask first."""

from __future__ import annotations

from rngd_jit.chip import Topology
from rngd_jit.isa.instructions import Instruction, Memset, Pass, Transfer
from rngd_jit.timing.dma import transfer_cost
from rngd_jit.timing.models import Model, model_named
from rngd_jit.timing.tensor_unit import memset_cost, pass_cost
from rngd_jit.timing.work import Cost


def cost(instruction: Instruction, model: str | Model, topology: Topology) -> Cost:
    """The queues that an instruction occupies, and for how long in each cluster."""
    model = model_named(model)
    if isinstance(instruction, Pass):
        return pass_cost(instruction, model, topology)
    if isinstance(instruction, Transfer):
        return transfer_cost(instruction, model, topology)
    if isinstance(instruction, Memset):
        return memset_cost(instruction, model, topology)
    return Cost(
        queues=(instruction.queue,),
        clusters=dict.fromkeys(range(topology.clusters), model.final_sync_cycles),
        bounds={"sync": model.final_sync_cycles},
        joint=True,
    )
