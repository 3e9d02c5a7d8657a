"""The cost of a pass. Its engines overlap, so it takes their latencies plus the slowest one's bound."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from math import ceil
from typing import NamedTuple

from rngd_jit import chip
from rngd_jit.dtypes import f32
from rngd_jit.isa.instructions import Memset, Pass
from rngd_jit.isa.memory import Memory, View
from rngd_jit.isa.stages import Adapt, Adapter, Collect, Contract, Fetch, Switch, Transpose, VectorInit, Write
from rngd_jit.isa.vector import InterSliceReduce, Regroup, StashRead, StashWrite, Tag, Unzip, Zip, operands_of
from rngd_jit.mapping import live_count, live_mask
from rngd_jit.timing.models import Model
from rngd_jit.timing.work import Cost, in_lockstep


class Demand(NamedTuple):
    """What a pass asks of one engine, in cycles."""

    bound: int
    latency: int = 0


def _accesses(stage: Fetch | Write) -> int:
    return stage.time.size * ceil(stage.packet.size / stage.access)


def _adapts(instruction: Pass, adapter: Adapter) -> bool:
    return any(isinstance(stage, Adapt) and stage.adapter is adapter for stage in instruction.stages)


def _fetched_bytes(instruction: Pass, stage: Fetch) -> int:
    return instruction.sources[0].dtype.nbytes(stage.time.size * stage.packet.size)


def fetch(instruction: Pass, model: Model) -> Demand | None:
    """One read a cycle, and at most one flit out. Sub reads only a word at a time."""
    if not (stage := instruction.stage(Fetch)):
        return None
    width = chip.FLIT_BYTES if instruction.queue == "main" else chip.DM_WORD_BYTES
    collect = instruction.stage(Collect)
    # What a switch adds to the stream is its own work.
    flits = collect.time.size if collect and not instruction.stage(Switch) else 0
    return Demand(max(_accesses(stage), ceil(_fetched_bytes(instruction, stage) / width), flits))


def lookup(instruction: Pass, model: Model) -> Demand | None:
    """The fetch adapter's table passes fewer bytes than the sequencer can read."""
    source = instruction.stage(Fetch)
    if not source or not _adapts(instruction, Adapter.table_lookup):
        return None
    return Demand(ceil(_fetched_bytes(instruction, source) / model.lookup_bytes_per_cycle))


def switch(instruction: Pass, model: Model) -> Demand | None:
    """Every flit travels round its whole ring. What Sub commits travels a word at a time."""
    if not (stage := instruction.stage(Switch)):
        return None
    by_words = instruction.queue == "sub" and instruction.target.buffer.memory is Memory.DM
    packets = stage.input_flits * (chip.FLIT_BYTES // chip.DM_WORD_BYTES if by_words else 1)
    return Demand(stage.ring * packets, ring_latency(stage.ring, model))


def ring_latency(ring: int, model: Model) -> int:
    cluster = chip.PES_PER_CLUSTER * chip.SLICES_PER_PE
    return {cluster: model.full_ring_cycles, cluster // 2: model.half_ring_cycles}.get(ring, 0)


def mac(instruction: Pass, model: Model) -> Demand | None:
    """All lanes take one packet a cycle, however narrow it is."""
    stage = instruction.stage(Contract)
    return Demand(stage.outer_time.size, model.contraction_cycles) if stage else None


def vector(instruction: Pass, model: Model) -> Demand | None:
    """One packet a cycle at the chain's narrowest point. Both groups of a pair go through the same ALUs."""
    if not (entry := instruction.stage(VectorInit)):
        return None
    steps, groups, latency = entry.time.size, 1, model.vector_cycles
    for stage in instruction.stages:
        if isinstance(stage, Unzip | Zip):
            groups = 2 if isinstance(stage, Unzip) else 1
        elif isinstance(stage, Regroup):
            steps = max(steps, groups * stage.time.size)
        elif isinstance(stage, InterSliceReduce):
            steps = max(steps, stage.time.size)
            latency += (stage.ring - 1) * model.reduce_cycles_per_hop - model.reduce_exit_cycles
            if not any(isinstance(each, Tag | Unzip) for each in instruction.stages):
                latency -= model.chain_cycles
    return Demand(ceil(steps * _pace(instruction, entry, model)), latency)


def _pace(instruction: Pass, entry: VectorInit, model: Model) -> float:
    """The cycles of a step, which waits for floats that are new from the VRF, or only just stashed there."""
    floats = (x for x in operands_of(instruction.stages) if isinstance(x, View) and x.dtype is f32)
    flits = max((f32.nbytes(view.element.size) / chip.FLIT_BYTES for view in floats), default=0)
    pace = 1 + (model.operand_cycles_per_step - 1) * min(1, flits / entry.time.size)
    for stage, following in pairwise(instruction.stages):
        if isinstance(stage, StashWrite) and StashRead() in operands_of([following]):
            return max(pace, model.stash_cycles_per_step)
    return pace


def transpose(instruction: Pass, model: Model) -> Demand | None:
    """A matrix that fits one of the two buffers fills while the one before it drains."""
    if not (stage := instruction.stage(Transpose)):
        return None
    matrices = stage.time.size // stage.out_rows
    alone = stage.in_flits + stage.out_rows
    overlaps = stage.in_cols <= chip.TRANSPOSE_BUFFER_COLUMNS
    return Demand(alone + (matrices - 1) * (max(stage.in_flits, stage.out_rows) if overlaps else alone))


def commit(instruction: Pass, model: Model) -> Demand | None:
    """One write to DM, or one flit to a register file, a cycle; slower straight from the accumulators."""
    if not (stage := instruction.stage(Write)):
        return None
    contract = instruction.stage(Contract)
    drain = ceil(contract.time.size * model.drain_cycles_per_flit) if contract else 0
    if instruction.target.buffer.memory is not Memory.DM:
        return Demand(max(stage.time.size, drain))
    return Demand(max(_accesses(stage), drain), model.commit_cycles)


ENGINES: tuple[Callable[[Pass, Model], Demand | None], ...] = (
    fetch,
    lookup,
    switch,
    mac,
    vector,
    transpose,
    commit,
)
"""In the pipeline's order. Each gives None for a pass that does not use it, and its name to its bound."""


def _same_bank_accesses(stage: Fetch | Write, view: View) -> int:
    """How many accesses in a row start in the same bank of DM."""
    period, inside = view.dtype.elements(chip.DM_BANKS * chip.DM_WORD_BYTES), 1
    for loop in reversed(stage.nest.loops):
        if loop.stride % period and inside * loop.trips > stage.access:
            break
        inside *= loop.trips
    return inside // stage.access


def starves_dma(instruction: Pass) -> bool:
    """Whether a pass keeps one bank for so long that the vendor's compiler runs no DMA beside it."""
    ends = (instruction.stage(Fetch), instruction.sources[0]), (instruction.stage(Write), instruction.target)
    return any(
        _same_bank_accesses(stage, view) >= chip.BANK_STARVATION_ACCESSES
        for stage, view in ends
        if stage and view.buffer.memory is Memory.DM
    )


def _queues(instruction: Pass) -> tuple[str, ...]:
    queues: list[str] = [instruction.queue]
    if instruction.queue == "main" and instruction.target.buffer.memory is not Memory.DM:
        queues.append("sub")  # the register files are written through Sub's port
    if instruction.stage(VectorInit) or _adapts(
        instruction, Adapter.cast
    ):  # casts are the vector engine's too
        queues.append("vector")
    if starves_dma(instruction):
        queues.append("dma")
    return tuple(queues)


def pass_cost(instruction: Pass, model: Model, topology: chip.Topology) -> Cost:
    demands = {engine.__name__: demand for engine in ENGINES if (demand := engine(instruction, model))}
    bounds = {name: demand.bound for name, demand in demands.items()}
    cycles = model.pass_cycles + sum(demand.latency for demand in demands.values()) + max(bounds.values())
    contract, routed = instruction.stage(Contract), instruction.stage(Switch)
    working = live_mask(routed.space.terms) if routed else instruction.sources[0].units
    return Cost(
        queues=_queues(instruction),
        clusters=in_lockstep(cycles, instruction.slices, topology),
        bounds=bounds,
        macs=contract.macs if contract else 0,
        mac_slices=working.bit_count(),
    )


def memset_cost(instruction: Memset, model: Model, topology: chip.Topology) -> Cost:
    """A commit with nothing to fetch."""
    target = instruction.target
    width = chip.FLIT_BYTES if instruction.queue == "main" else chip.DM_WORD_BYTES
    writes = ceil(target.dtype.nbytes(live_count(target.element.terms)) / width)
    cycles = model.pass_cycles + model.commit_cycles + writes
    return Cost(
        queues=(instruction.queue,),
        clusters=in_lockstep(cycles, instruction.slices, topology),
        bounds={"commit": writes},
    )
