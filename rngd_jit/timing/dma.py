"""The cost of a transfer: its runs become requests, which each PE's engine issues and HBM serves.

Requests are taken to spread evenly over HBM's channels, and a write of part of a block to cost as much
as a whole one. Replicated loads and unaligned stores are therefore slower than this says.
"""

from __future__ import annotations

from math import ceil, gcd, prod

from rngd_jit import chip
from rngd_jit.chip import Topology
from rngd_jit.isa.instructions import Transfer
from rngd_jit.isa.memory import Memory, View
from rngd_jit.mapping import Loop
from rngd_jit.timing.models import Model
from rngd_jit.timing.work import Cost, in_lockstep, live_counts


def _driver(transfer: Transfer) -> View:
    return transfer.source if transfer.source_drives else transfer.target


def _in_hbm(transfer: Transfer) -> list[View]:
    return [view for view in (transfer.source, transfer.target) if view.buffer.memory is Memory.HBM]


def _outer_loops(transfer: Transfer) -> tuple[Loop, ...]:
    loops = transfer.nest.loops
    return loops[: len(loops) - transfer.run_loops]


def _runs(transfer: Transfer) -> int:
    """Of one slice; from HBM to HBM, of one chip."""
    return prod(loop.trips for loop in _outer_loops(transfer) if loop.level)


def _blocks_per_run(transfer: Transfer, side: View) -> float:
    """The HBM blocks that a run touches, averaged over the places in a block where runs start."""
    block = side.dtype.elements(chip.HBM_BLOCK_BYTES)
    strides = [loop.step if side is _driver(transfer) else loop.stride for loop in _outer_loops(transfer)]
    if transfer.index and side is not _driver(transfer):
        strides.append(transfer.index.stride)
    spacing = gcd(block, *strides)
    return 1 + (side.offset % spacing + transfer.run - 1) // spacing * spacing / block


def _requests_per_run(transfer: Transfer) -> float:
    if sides := _in_hbm(transfer):
        return sum(_blocks_per_run(transfer, side) for side in sides)
    return ceil(transfer.source.dtype.nbytes(transfer.run) / chip.HBM_BLOCK_BYTES)


def _engine_bytes(transfer: Transfer, topology: Topology) -> dict[int, list[float]]:
    """For each cluster, the bytes that each of its busy engines requests."""
    driver = _driver(transfer)
    each = _runs(transfer) * _requests_per_run(transfer) * chip.HBM_BLOCK_BYTES
    shares: dict[int, float]
    if driver.buffer.memory is Memory.HBM:
        chips = live_counts(driver.units, 1)
        shares = {at * topology.pes + pe: 1 / topology.pes for at in chips for pe in range(topology.pes)}
    else:
        shares = dict(live_counts(driver.units, chip.SLICES_PER_PE))
    clusters: dict[int, list[float]] = {}
    for engine, share in shares.items():
        cluster = engine * chip.SLICES_PER_PE // topology.slices_per_cluster
        clusters.setdefault(cluster, []).append(share * each)
    return clusters


def hbm(cluster: int, engine_bytes: dict[int, list[float]], model: Model, topology: Topology) -> int:
    """A chip's clusters share its bandwidth equally for as long as both have requests left."""
    own, per_chip = sum(engine_bytes[cluster]), topology.clusters_per_chip
    rivals = (sum(engines) for at, engines in engine_bytes.items() if at // per_chip == cluster // per_chip)
    return ceil(sum(min(own, rival) for rival in rivals) / model.hbm_bytes_per_cycle)


def engines(cluster: int, engine_bytes: dict[int, list[float]], model: Model) -> int:
    """A cluster waits for its busiest engine."""
    return ceil(max(engine_bytes[cluster]) / model.engine_bytes_per_cycle)


def _latency(transfer: Transfer, model: Model) -> int:
    if transfer.source.buffer.memory is Memory.HBM:
        return model.load_cycles
    return model.store_cycles if transfer.target.buffer.memory is Memory.HBM else model.copy_cycles


def _crosses_clusters(transfer: Transfer, topology: Topology) -> bool:
    """Whether a move from DM to DM takes any cell to another cluster."""
    source, target, width = transfer.source, transfer.target, topology.slices_per_cluster
    if source.shift // width != target.shift // width:
        return True
    pitch = width * source.pitch
    return any(
        loop.step != loop.stride and max(loop.step, loop.stride) * (loop.trips - 1) >= pitch
        for loop in transfer.nest.loops
    )


def _parallel_copy_cost(transfer: Transfer, model: Model, topology: Topology) -> Cost:
    """Sub copies within every slice at once, a word a cycle."""
    words = _runs(transfer) * ceil(transfer.source.dtype.nbytes(transfer.run) / chip.DM_WORD_BYTES)
    return Cost(
        queues=(transfer.queue,),
        clusters=in_lockstep(model.pass_cycles + model.commit_cycles + words, transfer.slices, topology),
        bounds={"fetch": words, "commit": words},
    )


def transfer_cost(transfer: Transfer, model: Model, topology: Topology) -> Cost:
    if transfer.queue != "dma":
        return _parallel_copy_cost(transfer, model, topology)
    engine_bytes, uses_hbm = _engine_bytes(transfer, topology), bool(_in_hbm(transfer))
    stages = {"hbm": {at: hbm(at, engine_bytes, model, topology) for at in engine_bytes}} if uses_hbm else {}
    stages["dma"] = {at: engines(at, engine_bytes, model) for at in engine_bytes}
    latency = _latency(transfer, model)
    # A cluster that only supplies the data, or an index, takes part without issuing requests.
    clusters = in_lockstep(latency, transfer.slices, topology)
    clusters |= {at: latency + max(stage[at] for stage in stages.values()) for at in engine_bytes}
    return Cost(
        queues=("dma",),
        clusters=dict(sorted(clusters.items())),
        bounds={name: max(stage.values()) for name, stage in stages.items()},
        joint=not uses_hbm and _crosses_clusters(transfer, topology),
    )
