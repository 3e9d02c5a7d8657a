"""Lower bounds on cycles, from counts of bytes and flits and a model's peak rates.

They take microseconds where a real cost takes milliseconds, so a planner can use them to choose which of
thousands of plans to cost. A bound that is too high loses plans; one that is too low only wastes time.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from math import gcd
from typing import Literal, NamedTuple

from rngd_jit import chip
from rngd_jit.timing.commands import packet_bytes
from rngd_jit.timing.dma import bank_wait, replica_wait, shared_wait
from rngd_jit.timing.models import SILICON, Model
from rngd_jit.timing.tensor_unit import ring_latency
from rngd_jit.timing.traffic import Tile, unused_bits

Direction = Literal["load", "store"]

_TRANSFERS = ("load", "store")
_BLOCK = chip.HBM_BLOCK_BYTES
_REPEATED = 0.5
"""Requests for one block follow one another if an engine uses one network, and not if it uses both."""


class Floor(NamedTuple):
    """The least that one instruction takes."""

    kind: Direction | Literal["pass", "contraction"]
    cycles: float


@lru_cache(maxsize=1 << 12)
def transfer(
    kind: Direction,
    runs: int,
    run: int,
    engines: float,
    model: Model = SILICON,
    *,
    spacing: int = _BLOCK,
    copies: int = 1,
    tile: Tile = (),
    sharing: int = 1,
) -> Floor:
    """To move `runs` runs of `run` bytes between HBM and DM, shared equally by so many DMA `engines`.

    Args:
        spacing: Every run starts on a multiple of this.
        copies: How many slices get the same bytes.
        tile: Where the bytes lie, if they may leave banks unused.
        sharing: How many of the requests that are in flight together lie in one block.
    """
    packet = packet_bytes(run, into_dm=kind == "load")
    packets, spacing = runs * (run // packet), gcd(spacing, packet if packet < run else 0, _BLOCK)
    accesses = packets * (1 + (packet - 1) // spacing * spacing / _BLOCK)
    wait = replica_wait(copies, model) + (bank_wait(*unused_bits(tile), model) if tile else 0)
    wait += shared_wait(sharing, _REPEATED, model) if sharing > 2 else 0
    rate = model.hbm_bytes_per_cycle if kind == "load" else model.hbm_write_bytes_per_cycle
    cycles = accesses * (_BLOCK / min(rate, engines * model.engine_bytes_per_cycle) + wait / engines)
    if kind == "store" and gcd(spacing, packet) < _BLOCK:
        requests = -(-packet // _BLOCK)
        turns = packets * requests * model.modify_channel_cycles / chip.HBM_CHANNELS
        cycles = max(cycles, turns + engines * model.modify_cycles / requests)
    start = model.load_cycles if kind == "load" else model.store_cycles
    start += model.fan_out_cycles if engines > 2 else 0
    return Floor(kind, start + cycles)


def engines_at_work(engines: float, networks: float, model: Model = SILICON) -> float:
    """An engine falls short of its rate if all its slices are on one network."""
    return min(engines, networks * chip.NETWORK_BYTES_PER_CYCLE / model.engine_bytes_per_cycle)


def copy(runs: int, run: int, engines: float, sources: int, model: Model = SILICON) -> Floor:
    """To move `runs` runs of `run` bytes between the slices of each cluster, from so many `sources`."""
    packet = packet_bytes(run, into_dm=True)
    requests, nbytes = runs * (run // packet) * -(-packet // _BLOCK), runs * run
    engine = max(requests * model.copy_request_cycles, nbytes / chip.NETWORK_BYTES_PER_CYCLE) / engines
    start = model.copy_cycles + (model.fan_out_cycles if engines > 2 else 0)
    return Floor("store", start + max(engine, nbytes / sources / model.slice_bytes_per_cycle))


def stream(flits: int, model: Model = SILICON, *, ring: int = 1) -> Floor:
    """A pass whose busiest engine handles so many flits, each of which may go round a `ring` of slices."""
    return Floor("pass", model.pass_cycles + ring_latency(ring, model) + ring * flits)


def contraction(
    flits: int, packets: int, results: int, reduced: int, model: Model = SILICON, *, ring: int = 1
) -> Floor:
    """A pass that contracts.

    Args:
        flits: Those that a slice contracts.
        packets: Those that its lanes multiply.
        results: The flits that leave its accumulators.
        reduced: The slices whose results are added up.
        ring: The slices that pass their flits round. Those of other parts of a sum lie between them.
    """
    latency = model.pass_cycles + model.contraction_cycles + (reduced - 1) * model.reduce_cycles_per_hop
    if ring > 1:
        flits, latency = flits * reduced, latency + ring_latency(ring * reduced, model)
    return Floor("contraction", latency + max(flits, packets, results * model.drain_cycles_per_flit))


Steps = Iterable[tuple[Floor, int]]
"""Each with how often it is done in all."""


def pipeline(steps: Steps, later: Steps = (), model: Model = SILICON) -> float:
    """A whole kernel, from the `steps` that lead to its first store, and those that only `later` rounds take.

    A pass needs the steps before it. The rounds after the first may overlap in any way.
    """
    loaded = first = passes = moves = loads = multiplying = drain = 0.0
    for (kind, cycles), times in steps:
        if kind in _TRANSFERS:
            moves += times * (cycles - model.queued_dma_cycles)
        else:
            passes += (times - 1) * cycles
        if kind == "load":
            loaded += cycles - (model.queued_dma_cycles if loaded else 0)
            loads, drain = moves, 0
        else:
            first, drain = max(first, loaded) + cycles, drain + cycles
        if kind == "contraction":
            multiplying += times * cycles
    for (kind, cycles), times in later:
        if kind in _TRANSFERS:
            moves += times * (cycles - model.queued_dma_cycles)
        else:
            passes += times * cycles
    # Beside a contraction, DMA is either slowed or idle.
    busiest = max(first + passes, loads + drain, moves + model.dma_slowdown * multiplying)
    return model.launch_cycles + busiest + model.final_sync_cycles
