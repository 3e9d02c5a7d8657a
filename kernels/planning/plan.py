"""A plan: which operand streams, what fills a packet, and how each dimension is cut.

One operand's tile waits in the TRF, with its *columns* on the lanes, and the other's *rows* stream past it.
Slices that need the same tile of one of the two form rings: each loads a share of it, and the switch passes
those round. The other is copied by DMA. The innermost slices take parts of one summed dimension, and their
sums are reduced.
"""

from functools import cached_property, lru_cache
from math import gcd, prod
from typing import NamedTuple

import attrs

from rngd_jit import DType, chip
from rngd_jit.chip import (
    DM_WORD_BYTES,
    FLIT_BYTES,
    HBM_BLOCK_BYTES,
    LANES,
    SLICES_PER_CHIP,
    SLICES_PER_CLUSTER,
)

from .._common import ceil_div, round_up
from .problem import Dim, Dims, Operand, Problem

CLUSTERS = SLICES_PER_CHIP // SLICES_PER_CLUSTER
PACKET = 2 * FLIT_BYTES
TURNED_COLUMNS = chip.VECTOR_WIDTH
"""What the transpose engine reads of each flit, in every release."""
_ONLY = Dim.of("Only", 1)
"""The row of an operand that has no dimensions."""


def word(dtype: DType) -> int:
    return dtype.elements(DM_WORD_BYTES)


class Cut(NamedTuple):
    """A tile has `step` positions of a dimension, dealt to clusters and then to slices, `length` to each."""

    step: int
    clusters: int
    slots: int
    """A power of two. Those past the tile's end are idle."""
    length: int

    def live(self, count: int) -> int:
        """The slots of the first cluster that have work in a tile of `count`."""
        return min(self.slots, ceil_div(count, self.length))


@attrs.frozen(slots=False, eq=False)
class Roles:
    """The part that each dimension plays, once it is settled which operand streams and what a packet holds.

    Each role has at least one dimension, of size 1 if need be. The hardware runs along its last.
    """

    problem: Problem
    streams: int
    """Of the problem's operands."""
    circles: int
    """The one that may go round rings."""
    sums_packets: bool
    """Whether a packet holds summed cells. If not, it holds rows, which meet one cell of the TRF."""
    batch: Dims
    rows: Dims
    columns: Dims
    summed: Dims

    @cached_property
    def dims(self) -> Dims:
        """In the order in which their tiles nest."""
        return self.batch + self.columns + self.rows + self.summed

    @property
    def streamed(self) -> Operand:
        return self.problem.operands[self.streams]

    @property
    def stationary(self) -> Operand:
        return self.problem.operands[1 - self.streams]

    @property
    def across(self) -> Dims:
        """Those in which the slices of a ring differ: the ones that its operand lacks."""
        return self.columns if self.circles == self.streams else self.rows

    @property
    def down(self) -> Dims:
        """That operand's own."""
        return self.rows if self.circles == self.streams else self.columns

    @property
    def packet(self) -> Dim:
        return (self.summed if self.sums_packets else self.rows)[-1]

    @property
    def leaving(self) -> Dim:
        """The dimension along which a flit of sums runs."""
        return (self.columns if self.sums_packets else self.rows)[-1]

    @cached_property
    def turns_result(self) -> bool:
        return bool(self.problem.result) and self.problem.result[-1] != self.leaving

    @cached_property
    def result(self) -> Dims:
        """The order of a slice's results."""
        return _ending(self.batch + self.rows + self.columns, self.problem.result or (self.leaving,))

    @cached_property
    def held(self) -> tuple[tuple[Dims, Dim], ...]:
        """For each operand: the order in which a slice gets its cells, and what a pass needs innermost."""
        found = []
        for at, operand in enumerate(self.problem.operands):
            if at < 2:
                own = self.batch + (self.rows if at == self.streams else self.columns) + self.summed
                needed = self.packet if at == self.streams else self.summed[-1]
            else:
                own = operand.dims or (_ONLY,)
                needed = self.leaving if self.leaving in own else own[-1]
            # DMA cannot repeat a scalar along a row, so one is loaded by itself and then transposed.
            found.append((_ending(own, operand.dims or (needed if needed.size == 1 else _ONLY,)), needed))
        return tuple(found)

    @cached_property
    def grains(self) -> tuple[dict[Dim, int], ...]:
        """For each operand, what the lengths in a slice are padded to a multiple of."""
        found, dtype = [], self.problem.dtype
        for at, (operand, (order, needed)) in enumerate(zip(self.problem.operands, self.held, strict=True)):
            used = dtype if at < 2 else operand.dtype
            grains = {needed: word(used) if at == self.streams else used.elements(FLIT_BYTES)}
            if order[-1] != needed or operand.dtype != used:
                grains[order[-1]] = max(grains.get(order[-1], 1), TURNED_COLUMNS, word(operand.dtype))
            found.append(grains)
        return tuple(found)

    @cached_property
    def steps(self) -> dict[Dim, int]:
        """What a tile of each dimension, and a slice's part of one, must start on a multiple of."""
        steps = dict.fromkeys(self.dims, 1)
        for operand in self.problem.operands:
            if operand.dims:
                steps[operand.dims[-1]] = max(steps[operand.dims[-1]], word(operand.dtype))
        if self.sums_packets:
            steps[self.packet] = max(steps[self.packet], self.problem.dtype.elements(FLIT_BYTES))
        return steps

    @cached_property
    def units(self) -> dict[Dim, int]:
        """What each length is a multiple of. A summed one has no padding to make it so, unless it is cut."""
        units = dict(self.steps)
        for grains in self.grains:
            for dim, grain in grains.items():
                if dim in units and dim not in self.summed:
                    units[dim] = max(units[dim], grain)
        least = LANES if self.sums_packets else self.problem.dtype.elements(FLIT_BYTES)
        units[self.leaving] = max(units[self.leaving], least)
        units[self.result[-1]] = max(units[self.result[-1]], word(self.problem.out))
        return units

    @cached_property
    def unspread(self) -> set[Dim]:
        return {dim for operand in self.problem.operands for dim in operand.unspread}

    @cached_property
    def untiled(self) -> set[Dim]:
        return {dim for operand in self.problem.operands for dim in operand.untiled}


def _ending(dims: Dims, last: Dims) -> Dims:
    return tuple(dim for dim in dims if dim not in last) + last


@attrs.frozen(slots=False, cache_hash=True)
class Plan:
    roles: Roles
    cuts: tuple[Cut, ...]
    """For each of the roles' dimensions."""
    ring: int
    shared: Dim | None
    """The dimension of which each slice of a ring loads a share."""
    buffers: int = 2
    """The tiles of each operand that DM has room for. With two, the next loads while one is in use."""
    gathers: int = 0
    """In so many clusters, if any, DMA first brings the results together in whole blocks of HBM."""
    compacts: bool = False
    """Whether the result's rows are stored with their padding, which a second trip takes out."""

    @cached_property
    def cut(self) -> dict[Dim, Cut]:
        return dict(zip(self.roles.dims, self.cuts, strict=True))

    @cached_property
    def gathered(self) -> dict[Dim, Cut] | None:
        """How the result is cut once it is gathered, if it is and can be."""
        result, out = self.roles.problem.result, self.roles.problem.out
        if not (self.gathers and result):
            return None
        cuts = {dim: self.cut[dim] for dim in result}
        if self.gathers < CLUSTERS:
            cuts = {
                dim: cut._replace(clusters=1, slots=cut.clusters * cut.slots) for dim, cut in cuts.items()
            }
        last, row = cuts[result[-1]], out.nbytes(result[-1].size)
        if row % HBM_BLOCK_BYTES == 0 or len(result) == 1:
            together = min(last.slots, HBM_BLOCK_BYTES // gcd(HBM_BLOCK_BYTES, out.nbytes(last.length)))
            cuts[result[-1]], rows = (
                last._replace(slots=last.slots // together, length=last.length * together),
                1,
            )
        elif last.clusters == 1 and last.step == result[-1].size:
            cuts[result[-1]], rows = (
                last._replace(slots=1, length=last.step),
                HBM_BLOCK_BYTES // gcd(HBM_BLOCK_BYTES, row),
            )
        else:
            return None
        if last.step % word(out):
            return None
        for dim in result[-2:-1]:
            room = SLICES_PER_CLUSTER // prod([cut.slots for each, cut in cuts.items() if each != dim])
            cuts[dim] = _in_rows_of(rows, dim, cuts[dim], room)
        return cuts if prod([cut.slots for cut in cuts.values()]) <= SLICES_PER_CLUSTER else None

    @property
    def stored(self) -> Dims:
        """The result's dimensions, as its tiles are stored."""
        result = self.roles.problem.result
        if not self.compacts:
            return result
        length = self.cut[result[-1]].length
        return *result[:-1], Dim.of(f"{result[-1].name}_padded", round_up(result[-1].size, length))

    def slots(self, dims: Dims) -> int:
        return prod([self.cut[dim].slots for dim in dims])

    @property
    def idle(self) -> int:
        """One ring in so many is live. Spread out, they reach all of a cluster's DMA engines."""
        return SLICES_PER_CLUSTER // self.slots(self.roles.dims)

    @property
    def lanes(self) -> int:
        length = self.cut[self.roles.columns[-1]].length
        # The reducer that adds up scaled sums has room for one lane's packet of rows, and no more.
        return (
            1 if self.roles.problem.scaling and not self.roles.sums_packets else min(LANES, length & -length)
        )

    @property
    def reuse(self) -> int:
        """How many rows of the TRF each packet meets. They all need room to be summed in."""
        if self.roles.problem.scaling:
            most = (
                chip.REDUCE_SLOTS * chip.NARROW_WIDTH // chip.VECTOR_WIDTH if self.roles.sums_packets else 1
            )
        else:
            each = LANES if self.roles.sums_packets else self.lanes * chip.ACCUMULATOR_COLUMNS
            most = chip.ACCUMULATORS // each
        rows = self.cut[self.roles.columns[-1]].length // self.lanes
        return next(count for count in range(min(most, rows), 0, -1) if rows % count == 0)

    def shares(self, length: int) -> int:
        """How many of a ring's slices load `length` of the shared dimension. Those of a sum are equal."""
        if not self.shared or self.shared not in self.roles.summed:
            return self.ring
        units, odd = divmod(length, share_unit(self.roles, self.shared, length))
        return 1 if odd else equal_shares(units, self.ring)

    @property
    def parks_shares(self) -> bool:
        """Whether a ring's shares go to DM before the TRF, since they cut across its lanes or its rows."""
        if self.shared != (dim := self.roles.columns[-1]):
            return False
        share, met = self.cut[dim].length // self.ring, self.lanes * self.reuse
        return share % self.lanes > 0 or max(share, met) % min(share, met) > 0

    def width(self, length: int) -> int:
        """The elements of a packet, where a slice streams `length` of them in a row."""
        return packet_width(self.roles, length)

    def extent(self, operand: int, dim: Dim, length: int) -> int:
        """The positions that an operand's tensor in DM has for `length` of a dimension."""
        return round_up(length, self.roles.grains[operand].get(dim, 1))

    def pieces(self, dim: Dim) -> tuple[int, list[int]]:
        """How many whole tiles it has, and what each further one takes.

        A sum has no padding, so what is left of one goes in whole parts, and then as one short part.
        If few of a ring's slices could share that, its odd end goes alone.
        """
        cut = self.cut[dim]
        whole, rest = divmod(dim.size, cut.step)
        short = rest % cut.length if dim in self.roles.summed else 0
        odd = 0
        if short and dim == self.shared and 2 * self.shares(short) <= self.ring:
            odd = short % (self.ring * share_unit(self.roles, dim, cut.length))
        return whole, [count for count in (rest - short, short - odd, odd) if count]

    @cached_property
    def tiles(self) -> dict[Dim, int]:
        return {dim: whole + len(rest) for dim in self.roles.dims for whole, rest in [self.pieces(dim)]}

    @cached_property
    def uneven(self) -> Dims:
        """Those that its tiles do not divide, as the DMA of releases before 0.10 may demand."""
        return tuple(
            dim for dim in self.roles.dims if self.tiles[dim] > 1 and (dim.size % self.cut[dim].step)
        )

    @property
    def is_even(self) -> bool:
        return not self.uneven

    def __str__(self) -> str:
        roles, parts = self.roles, []
        for dim, cut in self.cut.items():
            if dim.size > 1:
                counts = self.tiles[dim], cut.clusters, cut.live(cut.step)
                named = zip(counts, ("tiles", "clusters", "slices"), strict=True)
                factors = [*(f"{count} {name}" for count, name in named if count > 1), str(cut.length)]
                parts.append(f"{dim.name} = {' x '.join(factors)}")
        features = {
            f"{'ba'[roles.streams]} in the TRF": True,
            f"packets of {roles.packet.name}": roles.packet.size > 1,
            f"{'ab'[roles.circles]} round a ring of {self.ring}": self.ring > 1,
            "gathered" + " in one cluster" * (self.gathers == 1): self.gathers > 0,
            "compacted": self.compacts,
            "one buffer": self.buffers == 1,
        }
        return "; ".join(filter(None, map(", ".join, (filter(features.get, features), parts))))


def _in_rows_of(rows: int, dim: Dim, cut: Cut, room: int) -> Cut:
    """With lengths that are multiples of `rows`, in as many of `room` slices as leave none of them ragged."""
    may_recut = cut.slots == 1 or cut.length % rows == 0
    while (cut.length % rows or cut.slots > room) and cut.slots > 1:
        cut = cut._replace(slots=cut.slots // 2, length=cut.length * 2)
    ways = [cut]
    while cut.length % (2 * rows) == 0 and cut.slots < room:
        ways.append(cut := cut._replace(slots=cut.slots * 2, length=cut.length // 2))
    if cut.clusters == 1 and may_recut and (count := ceil_div(cut.step, rows)) <= room:
        ways.append(cut._replace(slots=1 << (count - 1).bit_length(), length=rows))
    counts = cut.step, dim.size % cut.step
    even = (
        way
        for way in reversed(ways)
        if all(count % way.length == 0 or count < way.length for count in counts)
    )
    return next(even, ways[-1])


def share_unit(roles: Roles, dim: Dim, length: int) -> int:
    """What a ring's share of a dimension is a multiple of."""
    if dim == roles.packet and roles.circles == roles.streams:
        return packet_width(roles, length)
    is_padded_alone = dim in roles.summed and dim != roles.held[roles.circles][1]
    return max(roles.steps[dim], 1 if is_padded_alone else roles.grains[roles.circles].get(dim, 1))


@lru_cache(maxsize=4096)
def equal_shares(units: int, ring: int) -> int:
    """The most that divide them, up to `ring`."""
    return next((count for count in range(min(ring, units), 0, -1) if units % count == 0), 1)


def packet_width(roles: Roles, length: int) -> int:
    dtype = roles.problem.dtype
    wide = dtype.elements(PACKET)
    fits = length % wide == 0 and (roles.sums_packets or wide <= chip.ACCUMULATOR_COLUMNS)
    return wide if fits else dtype.elements(FLIT_BYTES)
