"""How a transfer is cut into commands, and they into packets.

Each PE's engine serves its own slices. A command is a box: the same loops for every slice that it names. A
load may read past a ragged edge, so each engine needs one. A store may not, so it takes a command for each
box that the edge leaves.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from math import ceil, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rngd_jit import chip
from rngd_jit.mapping import Bound
from rngd_jit.timing.moves import Move, Shares, Units

Place = tuple[int, ...]
Flags = NDArray[np.bool_]


class Command(NamedTuple):
    engine: int
    """Numbered through the whole device."""
    turn: int
    """How many of that engine's commands come before it."""
    packets: int
    packet_bytes: int
    slices: int = 0
    networks: int = 0

    @property
    def requests_per_packet(self) -> int:
        return ceil(self.packet_bytes / chip.HBM_BLOCK_BYTES)

    @property
    def requests(self) -> int:
        return self.packets * self.requests_per_packet


def packet_bytes(run: int, into_dm: bool) -> int:
    """A run of whole blocks goes a block at a time. Any other goes in equal packets, as large as may be."""
    if run % chip.HBM_BLOCK_BYTES == 0:
        return chip.HBM_BLOCK_BYTES
    unit = chip.DM_WORD_BYTES if into_dm and run % chip.DM_WORD_BYTES == 0 else 1
    return next(size for size in range(min(run, chip.DMA_PACKET_BYTES), 0, -unit) if run % size == 0)


def padded(slices: int) -> int:
    """The vendor's compiler takes a ragged loop over slices to run on to a power of two."""
    return 1 << (slices - 1).bit_length()


def commands(move: Move, units: Units) -> tuple[Command, ...]:
    if move.driver.in_hbm:
        return tuple(_shared_out(move, units))
    turns: Counter[int] = Counter()
    found = []
    for runs, run, box in _boxes(move, units):
        size = packet_bytes(run, into_dm=not move.target.in_hbm)
        for engine, own in _by_engine(box).items():
            networks = len({each // chip.SLICES_PER_NETWORK for each in own})
            slices = len(own) if move.target.in_hbm else padded(len(own))
            found.append(Command(engine, turns[engine], slices * runs * run // size, size, slices, networks))
            turns[engine] += 1
    return tuple(found)


def _shared_out(move: Move, units: Units) -> Iterator[Command]:
    """Within HBM no slice says whose work it is, so a chip's engines share the packets equally."""
    size, pes = packet_bytes(move.run_bytes, into_dm=False), move.topology.pes
    whole = prod(move.trips(move.within)) * move.run_bytes // size
    for unit, share in zip(units.numbers.tolist(), units.shares.prod(axis=1).tolist(), strict=True):
        packets = max(1, round(whole * share))
        each = ceil(packets / pes)
        yield from (Command(unit * pes + pe, 0, each, size) for pe in range(ceil(packets / each)))


def _by_engine(slices: Sequence[int]) -> dict[int, list[int]]:
    found = defaultdict(list)
    for each in slices:
        found[each // chip.SLICES_PER_PE].append(each)
    return found


def _boxes(move: Move, units: Units) -> Iterator[tuple[int, int, list[int]]]:
    """Each box's runs in one slice, their bytes, and its slices."""
    runs = prod(move.trips(move.within))
    if not move.target.in_hbm:
        yield runs, move.run_bytes, units.numbers.tolist()
        return
    cuts_runs = [not any(bound.weights[at] for at in move.within) for bound in move.nest.bounds]
    for group in _cut_together(move, units):
        numbers, shares = units.numbers[group], units.shares[group]
        edges = zip(move.nest.bounds, shares.T, strict=True)
        for pieces in product(*(_pieces(column, _parts_clusters(move, bound)) for bound, column in edges)):
            run, count, inside = float(move.run_bytes), float(runs), np.ones(len(numbers), np.bool_)
            for (part, slices), cuts in zip(pieces, cuts_runs, strict=True):
                run, count = (run * part, count) if cuts else (run, count * part)
                inside &= slices
            for box in _rectangles([_place(each) for each in numbers[inside].tolist()]):
                yield max(1, round(count)), max(1, round(run)), [_slice(*place) for place in box]


def _parts_clusters(move: Move, bound: Bound) -> bool:
    cluster = move.topology.slices_per_cluster * move.driver.pitch
    loops = (move.nest.loops[at] for at in move.across if bound.weights[at])
    return any(loop.step * (loop.trips - 1) >= cluster for loop in loops)


def _pieces(shares: Shares, parts_clusters: bool) -> list[tuple[float, Flags]]:
    """What one edge leaves: each piece's share of a slice's part, and the slices that have that piece.

    An edge that parts the clusters cuts the elements first, and any other the slices.
    """
    ends = sorted({0.0, *shares.tolist()})
    if parts_clusters:
        return [(high - low, shares >= high) for low, high in pairwise(ends)]
    return [(end, shares == end) for end in reversed(ends[1:])]


def _cut_together(move: Move, units: Units) -> Iterator[Flags]:
    """Each engine is cut alone, unless the clusters differ. Then engines that are alike in the first cluster
    share their commands' loops in the second, and so are cut wherever any of them is."""
    engines = units.numbers // chip.SLICES_PER_PE
    held = {
        engine: ((units.numbers % chip.SLICES_PER_PE)[own].tobytes(), units.shares[own].tobytes())
        for engine in sorted(set(engines.tolist()))
        for own in [engines == engine]
    }
    width = chip.PES_PER_CLUSTER
    later = {engine for engine in held if engine % move.topology.pes >= width}
    differ = any(held.get(engine - width) != held[engine] for engine in later)
    differ |= any(engine + width not in held for engine in held.keys() - later)
    groups = defaultdict(list)
    for engine in held:
        together = differ and engine in later
        groups[(engine // width, held.get(engine - width)) if together else engine].append(engine)
    return (np.isin(engines, group) for group in groups.values())


def _place(number: int) -> Place:
    """In the order of a command's loops: the slice in its network, the network, and the engine."""
    engine, own = divmod(number, chip.SLICES_PER_PE)
    return own % chip.SLICES_PER_NETWORK, own // chip.SLICES_PER_NETWORK, engine


def _slice(own: int, network: int, engine: int) -> int:
    return engine * chip.SLICES_PER_PE + network * chip.SLICES_PER_NETWORK + own


def _rectangles(places: Sequence[Place]) -> Iterator[list[Place]]:
    """Cuts a set of places into boxes, along the outermost coordinate first."""
    if not places or not places[0]:
        yield from [[*places]] if places else []
        return
    rests: defaultdict[int, list[Place]] = defaultdict(list)
    for place in sorted(places):
        rests[place[0]].append(place[1:])
    alike: defaultdict[tuple[Place, ...], list[int]] = defaultdict(list)
    for first, rest in rests.items():
        alike[tuple(rest)].append(first)
    for shared, firsts in alike.items():
        for box in _rectangles(shared):
            yield [(first, *place) for first in firsts for place in box]
