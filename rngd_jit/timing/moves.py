"""A transfer, reduced to all that its cost can depend on, so that the tiles of a loop share one answer."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rngd_jit import chip
from rngd_jit.chip import Topology
from rngd_jit.isa.instructions import Transfer
from rngd_jit.isa.memory import Memory, View
from rngd_jit.mapping import Bound, Nest

Integers = NDArray[np.int64]
Shares = NDArray[np.float64]


class Side(NamedTuple):
    in_hbm: bool
    pitch: int
    shift: int
    offset: int
    """Within a block."""
    strides: tuple[int, ...]
    """For each loop, in elements. Only the driver's go from one slice or chip to another."""

    def chips(self, addresses: Integers, topology: Topology) -> Integers:
        return self.units(addresses) // (1 if self.in_hbm else topology.slices_per_chip)

    def units(self, addresses: Integers) -> Integers:
        return addresses // self.pitch + self.shift


class Move(NamedTuple):
    """The `driver` is the side whose slices, or chips, the nest's outermost loops go through."""

    nest: Nest
    run: int
    run_loops: int
    bits: int
    driver: Side
    other: Side
    source_drives: bool
    row_stride: int
    topology: Topology

    @property
    def outer(self) -> range:
        """The loops that step from run to run."""
        return range(len(self.nest.loops) - self.run_loops)

    @property
    def across(self) -> list[int]:
        """Those that go from one unit to another."""
        return [at for at in self.outer if not self.nest.loops[at].level]

    @property
    def within(self) -> list[int]:
        return [at for at in self.outer if self.nest.loops[at].level]

    @property
    def run_bytes(self) -> int:
        return -(-self.run * self.bits // 8)

    @property
    def target(self) -> Side:
        return self.other if self.source_drives else self.driver

    def trips(self, loops: Sequence[int]) -> list[int]:
        return [self.nest.loops[at].trips for at in loops]


def move_of(transfer: Transfer, topology: Topology) -> Move:
    views = transfer.source, transfer.target
    driver, other = views if transfer.source_drives else views[::-1]
    nest = transfer.issued
    loops, row_stride = nest.loops, transfer.index.stride if transfer.index else 0
    # An index's values are not known, so each of its cells is taken to pick another row.
    strides, rows = [loop.stride % other.pitch for loop in loops], 1
    for at in reversed(range(len(loops))):
        if any(loops[at].strides[1:]):
            strides[at] += rows * row_stride
            rows *= loops[at].trips
    sides = _side(driver, [loop.step for loop in loops]), _side(other, strides)
    shape = nest, transfer.run, transfer.run_loops, transfer.source.dtype.bits
    return Move(*shape, *sides, transfer.source_drives, row_stride, topology)


def _side(view: View, strides: Sequence[int]) -> Side:
    in_hbm = view.buffer.memory is Memory.HBM
    offset = view.offset % view.dtype.elements(chip.HBM_BLOCK_BYTES) if in_hbm else 0
    return Side(in_hbm, view.pitch, view.shift, offset, tuple(strides))


def counters(trips: Sequence[int], steps: Integers) -> Integers:
    """A row of loop counters for each of these steps of a nest."""
    inside = [prod(trips[at + 1 :]) for at in range(len(trips))]
    return steps[:, None] // np.array(inside, np.int64) % np.array(trips, np.int64)


def picked(weights: Sequence[int], loops: Sequence[int]) -> Integers:
    return np.array([weights[at] for at in loops], np.int64)


class Units(NamedTuple):
    """The driver's live slices, or chips."""

    numbers: Integers
    counters: Integers
    """A row for each, of the loops across units."""
    shares: Shares
    """A row for each: how much of its part lies inside each ragged edge."""


def live_units(move: Move) -> Units:
    trips = move.trips(move.across)
    every = counters(trips, np.arange(prod(trips)))
    shares = np.ones((len(every), len(move.nest.bounds)))
    for at, bound in enumerate(move.nest.bounds):
        shares[:, at] = _live_share(move, bound, every)
    live = shares.prod(axis=1) > 0
    if not live.any():  # a tile of nothing but padding is still a command
        live[0], shares[0] = True, 1
    numbers = move.driver.units(every[live] @ picked(move.driver.strides, move.across))
    return Units(numbers, every[live], shares[live].round(12))


def _live_share(move: Move, bound: Bound, units: Integers) -> Shares:
    across = move.across
    weights = picked(bound.weights, across)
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
    share += (left > 0) * part
    return share
