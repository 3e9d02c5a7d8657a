"""What a transfer asks of the DMA engines and of HBM, whatever the model: its requests and their addresses.

Requests are counted from the loop nest. Their addresses are only sampled, so the work does not grow with
the tensor, and the tiles of a loop share one answer.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import ceil, gcd, prod
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rngd_jit import chip
from rngd_jit.chip import Topology
from rngd_jit.isa.instructions import Transfer
from rngd_jit.isa.memory import Memory, View
from rngd_jit.mapping import Bound, Nest

Integers = NDArray[np.int64]

_BLOCK_BITS = 8 * chip.HBM_BLOCK_BYTES
_SAMPLES = 512


class Engine(NamedTuple):
    """The share of one PE's DMA engine."""

    cluster: int
    requests: int
    busiest_network: int
    """The requests to whichever of its two networks of slices has more."""
    ragged: bool
    """Whether its slices take unequal shares, which one command cannot describe."""


class Window(NamedTuple):
    """The requests that one cluster has in flight together. An engine takes its slices in turn."""

    requests: int
    depth: int
    """Of the busiest engine."""
    addresses: int
    blocks: int

    @property
    def per_block(self) -> float:
        return self.requests / self.blocks


class Port(NamedTuple):
    """One side of a transfer that lies in HBM."""

    writes: bool
    aligned: bool
    """Whether every run is made of whole blocks."""
    blocks_per_request: float
    channels: int
    window: Window


class Traffic(NamedTuple):
    engines: tuple[Engine, ...]
    request_bytes: float
    """On average."""
    ports: tuple[Port, ...]
    crosses_clusters: bool
    off_chip: float
    """The share of the requests that go from one chip to another."""


class _Side(NamedTuple):
    """All that matters of a view."""

    in_hbm: bool
    pitch: int
    shift: int
    offset: int
    """Within a block."""

    def chips(self, addresses: Integers, topology: Topology) -> Integers:
        return self.units(addresses) // (1 if self.in_hbm else topology.slices_per_chip)

    def units(self, addresses: Integers) -> Integers:
        return addresses // self.pitch + self.shift


class _Move(NamedTuple):
    """All that matters of a transfer."""

    nest: Nest
    run: int
    run_loops: int
    bits: int
    driver: _Side
    other: _Side
    source_drives: bool
    row_stride: int
    topology: Topology

    @property
    def outer(self) -> range:
        """The loops that step from run to run."""
        return range(len(self.nest.loops) - self.run_loops)

    @property
    def requests_per_run(self) -> int:
        return ceil(self.run * self.bits / _BLOCK_BITS)

    def trips(self, loops: Sequence[int]) -> list[int]:
        return [self.nest.loops[at].trips for at in loops]


def traffic(transfer: Transfer, topology: Topology) -> Traffic:
    sides = _side(transfer.source), _side(transfer.target)
    driver, other = sides if transfer.source_drives else sides[::-1]
    row_stride = transfer.index.stride if transfer.index else 0
    shape = transfer.nest, transfer.run, transfer.run_loops, transfer.source.dtype.bits
    return _traffic(_Move(*shape, driver, other, transfer.source_drives, row_stride, topology))


def _side(view: View) -> _Side:
    in_hbm = view.buffer.memory is Memory.HBM
    offset = view.offset % view.dtype.elements(chip.HBM_BLOCK_BYTES) if in_hbm else 0
    return _Side(in_hbm, view.pitch, view.shift, offset)


def _counters(trips: Sequence[int], steps: Integers) -> Integers:
    """A row of loop counters for each of these steps of a nest."""
    inside = [prod(trips[at + 1 :]) for at in range(len(trips))]
    return steps[:, None] // np.array(inside, np.int64) % np.array(trips, np.int64)


def _picked(weights: Sequence[int], loops: Sequence[int]) -> Integers:
    return np.array([weights[at] for at in loops], np.int64)


def _live_share(move: _Move, bound: Bound, across: Sequence[int], units: Integers) -> NDArray[np.float64]:
    """How much of each slice's part lies inside a ragged edge."""
    weights = _picked(bound.weights, across)
    left = bound.limit - units @ weights
    # An edge that is the same in every slice does not shorten a run: that padding travels along.
    loops = range(len(move.nest.loops)) if weights.any() else move.outer
    inner = [(bound.weights[at], move.nest.loops[at].trips) for at in loops if at not in across]
    inner = sorted(pair for pair in inner if pair[0])
    share, part = np.zeros(len(units)), 1.0
    while inner:
        weight, trips = inner.pop()
        reach = sum(weight * (trips - 1) for weight, trips in inner)
        whole = np.clip((left - reach - 1) // weight + 1, 0, trips)
        part /= trips
        share += whole * part
        left = np.where(whole < trips, left - whole * weight, 0)
    return share + (left > 0) * part


def _engines(move: _Move, units: Integers, requests: Integers) -> tuple[Engine, ...]:
    topology = move.topology
    if move.driver.in_hbm:  # a chip's engines share the work equally
        pes = min(topology.pes, int(requests.max()))
        return tuple(
            Engine(
                unit * topology.clusters_per_chip + pe // chip.PES_PER_CLUSTER, ceil(count / pes), 0, False
            )
            for unit, count in zip(units.tolist(), requests.tolist(), strict=True)
            for pe in range(pes)
        )
    shares = np.zeros((topology.chips * topology.pes, chip.SLICES_PER_PE), np.int64)
    shares.flat[units] = requests
    networks = shares.reshape(len(shares), -1, chip.SLICES_PER_NETWORK).sum(axis=2)
    ragged = ((shares > 0) & (shares < shares.max(axis=1, keepdims=True))).any(axis=1)
    return tuple(
        Engine(pe * chip.SLICES_PER_PE // topology.slices_per_cluster, sum(pair), max(pair), bool(ragged[pe]))
        for pe, pair in enumerate(networks.tolist())
        if any(pair)
    )


def _window(move: _Move, strides: Sequence[int], offset: int, starts: Integers, units: Integers) -> Window:
    """The first requests of the first cluster stand for all. `starts` has each unit's first address."""
    if move.driver.in_hbm:
        starts, sharing = starts[:1], 1
    else:
        first = units // move.topology.slices_per_cluster == units.min() // move.topology.slices_per_cluster
        starts, sharing = starts[first], int(np.bincount(units[first] // chip.SLICES_PER_PE).max())
    within = [at for at in move.outer if move.nest.loops[at].level]
    trips = [*move.trips(within), move.requests_per_run]
    each = min(prod(trips), ceil(chip.DMA_QUEUE_REQUESTS / sharing))
    steps = np.append(_picked(strides, within) * move.bits, _BLOCK_BITS)
    bits = ((starts[:, None] + offset) * move.bits + _counters(trips, np.arange(each)) @ steps).ravel()
    return Window(
        bits.size, each * sharing, len(set(bits.tolist())), len(set((bits // _BLOCK_BITS).tolist()))
    )


def _channels(blocks: Integers) -> int:
    """A block's lowest bit picks the stack, and the XOR of the next five groups of 4 bits a channel in it."""
    folded = blocks >> 1 ^ blocks >> 5 ^ blocks >> 9 ^ blocks >> 13 ^ blocks >> 17
    return int(np.count_nonzero(np.bincount((folded & 15) << 1 | blocks & 1)))


@lru_cache
def _scattered(dimensions: int) -> NDArray[np.float64]:
    """The same points of the unit cube every time. Evenly spaced ones would beat against the strides."""
    draw = Random(0).random
    return np.array([[draw() for _ in range(dimensions)] for _ in range(_SAMPLES)])


def _live_runs(move: _Move, runs: Integers) -> Integers:
    """Those that start inside every ragged edge, or else the first run. The others have no real address."""
    for bound in move.nest.bounds:
        runs = runs[runs @ _picked(bound.weights, move.outer) < bound.limit]
    return runs if len(runs) else np.zeros((1, len(move.outer)), np.int64)


def _alignment(move: _Move, side: _Side, strides: Sequence[int]) -> tuple[bool, float]:
    """Whether runs are whole blocks, and the blocks that a request touches, wherever runs start."""
    block = _BLOCK_BITS // move.bits
    spacing = gcd(block, move.row_stride, *(strides[at] % side.pitch for at in move.outer))
    blocks = 1 + (side.offset % spacing + move.run - 1) // spacing * spacing / block
    return gcd(spacing, side.offset, move.run) == block, max(1, blocks / move.requests_per_run)


@lru_cache(maxsize=4096)
def _traffic(move: _Move) -> Traffic:
    loops, topology = move.nest.loops, move.topology
    steps = [loop.step for loop in loops]
    # An index's values are not known, so each of its cells is taken to pick another row.
    strides = [loop.stride for loop in loops]
    rows = 1
    for at in reversed(range(len(loops))):
        if any(loops[at].strides[1:]):
            strides[at] += rows * move.row_stride
            rows *= loops[at].trips

    across = [at for at in move.outer if not loops[at].level]
    counters = _counters(move.trips(across), np.arange(prod(move.trips(across))))
    share = np.ones(len(counters))
    for bound in move.nest.bounds:
        share *= _live_share(move, bound, across, counters)
    live = share > 0
    live[0] |= not live.any()  # a tile of nothing but padding is still a command
    counters, share = counters[live], share[live]
    units = move.driver.units(counters @ _picked(steps, across))
    whole = prod(loops[at].trips for at in move.outer if loops[at].level) * move.requests_per_run
    requests = np.ceil(np.round(share * whole, 6)).clip(1).astype(np.int64)

    trips = [*move.trips(move.outer), move.requests_per_run]
    sample = (_scattered(len(trips)) * trips).astype(np.int64)
    runs, pieces = sample[:, :-1], sample[:, -1]
    ports = []
    for side, distances, writes in (
        (move.driver, steps, not move.source_drives),
        (move.other, strides, move.source_drives),
    ):
        if side.in_hbm:
            blocks = (runs @ _picked(distances, move.outer) + side.offset) * move.bits // _BLOCK_BITS + pieces
            window = _window(move, distances, side.offset, counters @ _picked(distances, across), units)
            ports.append(Port(writes, *_alignment(move, side, distances), _channels(blocks), window))

    runs = _live_runs(move, runs)
    here, there = runs @ _picked(steps, move.outer), runs @ _picked([lp.stride for lp in loops], move.outer)
    width = topology.slices_per_cluster
    return Traffic(
        engines=_engines(move, units, requests),
        request_bytes=move.run * move.bits / 8 / move.requests_per_run,
        ports=tuple(ports),
        crosses_clusters=not ports
        and bool((move.driver.units(here) // width != move.other.units(there) // width).any()),
        off_chip=float((move.driver.chips(here, topology) != move.other.chips(there, topology)).mean()),
    )
