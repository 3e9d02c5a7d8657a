"""What a transfer asks of the DMA engines and of HBM, whatever the model: its commands and their addresses.

Commands are counted from the loop nest. Addresses are only sampled, so the work does not grow with the
tensor.
"""

from __future__ import annotations

from functools import lru_cache
from math import ceil, gcd, prod
from random import Random
from typing import NamedTuple

import numpy as np

from rngd_jit import chip
from rngd_jit.chip import Topology
from rngd_jit.isa.instructions import Transfer
from rngd_jit.timing.commands import Command, commands, packet_bytes, padded
from rngd_jit.timing.moves import Integers, Move, Shares, Side, Units, counters, live_units, move_of, picked

_BLOCK = chip.HBM_BLOCK_BYTES
_SAMPLES = 512
_IN_FLIGHT = 16
"""How many of each engine's requests meet in HBM's queues."""
_CROWDED_BLOCKS, _CROWD_PACKETS = 17, 4096
"""An engine that writes more of either, and to a stretch of its own, is not held up by its earlier writes."""
_WRITES_AHEAD, _LEAST_BLOCKS = 64, 2
"""How far an engine's writes run ahead: in packets, or in blocks if that is further."""

_BANK_GROUP_BITS = {13: 16 << 10, 19: 700 << 10}
_BANK_BITS = {18: 320 << 10}
"""The address bits that pick a bank group or a bank, each with the span from which both values are in use
often enough to count."""


Tile = tuple[tuple[int, int], ...]
"""The loops over some bytes of HBM, as trips and strides."""


def unused_bits(tile: Tile) -> tuple[int, int]:
    """How many of those that pick a bank group, and a bank, a tile leaves as they are."""

    def reach(modulus: int) -> int:
        return sum((trips - 1) * (stride % modulus) for trips, stride in tile)

    span = reach(chip.HBM_BYTES) + 1
    groups, banks = (
        sum(span < least or not reach(2 << bit) >> bit for bit, least in bits.items())
        for bits in (_BANK_GROUP_BITS, _BANK_BITS)
    )
    return groups, banks


class Crowd(NamedTuple):
    """An engine whose writes keep returning to a few blocks."""

    blocks: float
    """Those that it can work on at once."""
    packets: float
    """For each of them."""


class Port(NamedTuple):
    """One side of a transfer that lies in HBM."""

    writes: bool
    offset: int
    spacing: int
    """In bytes: within a block, runs start at `offset` plus any multiple of this."""
    span: int
    """The bytes from its first to its last."""
    crowd: Crowd | None
    channels: int
    fixed_groups: int
    """How many of the address bits that pick a bank group never change; likewise the next, for a bank."""
    fixed_banks: int
    repeated: float
    """The share of an engine's requests that go to another part of the same block as the one before."""
    per_block: float
    """Of the places that are in flight together, how many lie in each block."""
    copies: int
    """How many slices of a cluster get the same bytes; and next, of a chip."""
    chip_copies: int

    def is_whole(self, packet: int) -> bool:
        """Whether packets of so many bytes are whole blocks."""
        return gcd(self.spacing, self.offset, packet) == _BLOCK

    def blocks(self, packet: int) -> float:
        """How many a packet touches, on average."""
        spacing = gcd(self.spacing, packet) if self.span > packet else self.spacing
        return 1 + (self.offset % spacing + packet - 1) // spacing * spacing / _BLOCK


class Traffic(NamedTuple):
    commands: tuple[Command, ...]
    ports: tuple[Port, ...]
    crosses_clusters: bool
    off_chip: float
    """The share of the requests that go from one chip to another."""


def traffic(transfer: Transfer, topology: Topology) -> Traffic:
    """The parts of a transfer have engines of their own, and run side by side."""
    flows = [_traffic(move_of(piece, topology)) for piece in transfer.pieces()]
    return Traffic(
        commands=tuple(command for flow in flows for command in flow.commands),
        ports=flows[0].ports,
        crosses_clusters=any(flow.crosses_clusters for flow in flows),
        off_chip=max(flow.off_chip for flow in flows),
    )


@lru_cache(maxsize=4096)
def _traffic(move: Move) -> Traffic:
    units, topology = live_units(move), move.topology
    trips = [*move.trips(move.outer), ceil(move.run_bytes / _BLOCK)]
    sample = (_scattered(len(trips)) * trips).astype(np.int64)
    ports = tuple(_port(move, side, units, sample) for side in (move.driver, move.other) if side.in_hbm)
    runs = _live_runs(move, sample[:, :-1])
    here = runs @ picked(move.driver.strides, move.outer)
    there = runs @ picked([loop.stride for loop in move.nest.loops], move.outer)
    width = topology.slices_per_cluster
    return Traffic(
        commands=commands(move, units),
        ports=ports,
        crosses_clusters=not ports
        and bool((move.driver.units(here) // width != move.other.units(there) // width).any()),
        off_chip=float((move.driver.chips(here, topology) != move.other.chips(there, topology)).mean()),
    )


@lru_cache
def _scattered(dimensions: int) -> Shares:
    """The same points of the unit cube every time. Evenly spaced ones would beat against the strides."""
    draw = Random(0).random
    return np.array([[draw() for _ in range(dimensions)] for _ in range(_SAMPLES)])


def _live_runs(move: Move, runs: Integers) -> Integers:
    """Those that start inside every ragged edge, or else the first run. The others have no real address."""
    for bound in move.nest.bounds:
        runs = runs[runs @ picked(bound.weights, move.outer) < bound.limit]
    return runs if len(runs) else np.zeros((1, len(move.outer)), np.int64)


def _port(move: Move, side: Side, units: Units, sample: Integers) -> Port:
    # Each chip has its own HBM, so a step to another chip changes no address.
    within = [stride % side.pitch if side is move.driver else stride for stride in side.strides]
    strides = [stride * move.bits // 8 for stride in within]
    offset, outer = side.offset * move.bits // 8, picked(strides, move.outer)
    addresses = sample @ np.append(outer, _BLOCK) + offset
    span = int((np.array(move.trips(move.outer), np.int64) - 1) @ outer) + move.run_bytes
    trips = zip(move.across, move.trips(move.across), strict=True)
    reach = span + sum((padded(count) - count) * strides[at] for at, count in trips)

    def fixed(bits: dict[int, int]) -> int:
        skipped = {bit: span >> bit and not np.ptp(addresses >> bit & 1) for bit in bits}
        return sum(bool(reach < least or skipped[bit]) for bit, least in bits.items())

    def copies(slices: int) -> int:
        first = starts[units.numbers // slices == units.numbers[0] // slices]
        return 1 if move.driver.in_hbm else len(first) // len(set(first.tolist()))

    starts, engines = (
        units.counters @ picked(strides, move.across) + offset,
        units.numbers // chip.SLICES_PER_PE,
    )
    queues = _first_requests(move, strides, starts, units.numbers)
    places = np.unique(np.concatenate(queues))
    stays = (np.diff(queues[0] // _BLOCK) == 0) & (np.diff(queues[0]) != 0)
    return Port(
        writes=side is move.target,
        offset=offset,
        spacing=gcd(_BLOCK, move.row_stride * move.bits // 8, *outer.tolist()),
        span=span,
        crowd=_crowd(move, strides, starts[engines == engines[0]]) if side is move.target else None,
        channels=_channels(addresses // _BLOCK),
        fixed_groups=fixed(_BANK_GROUP_BITS),
        fixed_banks=fixed(_BANK_BITS),
        repeated=float(stays.sum() / max(1, stays.size)),
        per_block=places.size / np.unique(places // _BLOCK).size,
        copies=copies(move.topology.slices_per_cluster),
        chip_copies=copies(move.topology.slices_per_chip),
    )


def _crowd(move: Move, strides: list[int], starts: Integers) -> Crowd | None:
    """Of the first engine, whose units begin at `starts`. Within HBM, engines share out the longest loop."""
    size = packet_bytes(move.run_bytes, into_dm=False)
    if size >= _BLOCK:
        return None
    loops = [(strides[at], move.nest.loops[at].trips) for at in move.within]
    loops.append((size, move.run_bytes // size))
    steps, trips = map(list, zip(*sorted(loops, reverse=True), strict=True))
    is_striped = False
    if move.driver.in_hbm:
        longest = trips.index(max(trips))
        trips[longest], is_striped = ceil(trips[longest] / move.topology.pes), prod(trips[:longest]) > 1
    count = min(prod(trips), ceil(_CROWD_PACKETS / len(starts)))
    addresses = (counters(trips, np.arange(count)) @ np.array(steps))[:, None] + starts
    blocks = min(np.unique(addresses // _BLOCK).size, (int(np.ptp(addresses)) + size) / _BLOCK)
    if addresses.size == 1 or not (is_striped or (count == prod(trips) and blocks <= _CROWDED_BLOCKS)):
        return None
    packets = addresses.size / max(1, blocks)
    return Crowd(min(blocks, max(_LEAST_BLOCKS, _WRITES_AHEAD / packets)), packets)


def _first_requests(move: Move, strides: list[int], starts: Integers, numbers: Integers) -> list[Integers]:
    """The addresses that each engine of one chip asks for first. `starts` has each unit's first address.

    An engine sends a packet to each of its slices in turn, and alternates between its two networks.
    """
    size = packet_bytes(move.run_bytes, into_dm=not move.target.in_hbm)
    trips = [*move.trips(move.within), move.run_bytes // size]
    steps = np.append(picked(strides, move.within), size)
    inner = counters(trips, np.arange(min(prod(trips), _IN_FLIGHT))) @ steps
    engines = numbers // chip.SLICES_PER_PE
    queues = []
    for engine in sorted(set(engines.tolist()))[: move.topology.pes]:
        own = engines == engine
        turns = starts[own][np.argsort(numbers[own] % chip.SLICES_PER_NETWORK, kind="stable")]
        queues.append((inner[:, None] + turns).ravel()[:_IN_FLIGHT])
    return queues


def _channels(blocks: Integers) -> int:
    """A block's lowest bit picks the stack, and the XOR of the next five groups of 4 bits a channel in it."""
    folded = blocks >> 1 ^ blocks >> 5 ^ blocks >> 9 ^ blocks >> 13 ^ blocks >> 17
    return int(np.count_nonzero(np.bincount((folded & 15) << 1 | blocks & 1)))
