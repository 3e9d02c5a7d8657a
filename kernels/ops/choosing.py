"""Picks a block's layout and tiles, by the cost of a few that its shape suggests."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from math import inf, log, prod
from typing import NamedTuple

import attrs

from rngd_jit import CapacityError, Context, DmTensor, DType, HbmTensor, Mapping, chip, f32, m, pad
from rngd_jit.chip import Topology
from rngd_jit.mapping.terms import Symbol, symbols
from rngd_jit.timing.models import SILICON

from .. import _tiling
from .._common import ceil_div, round_up
from .frames import OPERAND_BYTES, Frame, ring_of
from .layouts import Layout, Tensor, in_rows, innermost, layout_of, live_terms, staggered, word
from .moving import write
from .shapes import Windows, count, cut, joint_shape, tile
from .spreading import Counts, first_cluster, granules, parts_of, shares, spread
from .trials import trial

_ROOM = chip.DM_BYTES // 2
"""Of each slice, for a block's operands and result."""
_MOST_ROWS = OPERAND_BYTES // chip.FLIT_BYTES // 2
_LEEWAY = 4
"""How many times longer or shorter than the best a tile may be, so as to divide its axis."""
_UNEVEN = 1.25
"""What tiles that do not divide their axis must gain, since an SDK before 0.10 may refuse them."""
_REMEMBERED = 1 << 12
_known: dict[tuple[object, ...], float] = {}
"""The cycles of each trial. A model's layers all ask the same."""


@attrs.frozen
class Job:
    name: tuple[object, ...]
    """All that its passes depend on, but for constants. Jobs that are equal cost the same."""
    compute: Callable[..., DmTensor] = attrs.field(eq=False)
    """From a `Frame` and the operands to the result, in that frame."""
    dtype: DType
    """Of the result."""
    over: tuple[Symbol, ...] = ()
    drops: bool = False
    """Whether the result lacks the axes of `over`."""
    moves: bool = False
    """Whether the result is the operand itself."""


class Plan(NamedTuple):
    least: Counts
    """The granule of each axis, of which a slice takes a multiple."""
    lengths: Counts
    """Of a tile, along the axes that are cut."""
    topology: Topology
    """The slices that take part: all, or the first cluster's."""


def _row(x: Tensor) -> object:
    end = innermost(x.element)
    return end and end.atom


class Chooser:
    """`y` is where the result goes, if that is HBM."""

    def __init__(self, job: Job, operands: Sequence[Tensor], y: HbmTensor | None, topology: Topology) -> None:
        self.job, self.operands, self.y, self.topology = job, operands, y, topology
        self.shape = joint_shape(*operands)
        self.row = next(reversed(self.shape), None)
        self.whole = list(filter(self._is_whole, operands))
        self.cell_bytes = sum(x.dtype.nbytes(1) for x in self.whole)
        self.cell_bytes += 0 if job.drops or job.moves else job.dtype.nbytes(1)
        self.packet = max(chip.NARROW_WIDTH, word(job.dtype), *(word(x.dtype) for x in operands))
        self.tile = (self.whole or operands)[0].dtype.elements(_tiling.TILE_BYTES)
        if job.over and not job.drops:  # each row's statistics take flits of the VRF
            row = _tiling.power_of_two(max(chip.VECTOR_WIDTH, count({a: self.shape[a] for a in job.over})))
            self.tile = min(self.tile, row * _MOST_ROWS)
        # An operand that runs along the rows is repeated for each, and should fit the VRF.
        repeated = [
            own for own in map(joint_shape, operands) if self.row in own and len(own) < len(self.shape)
        ]
        self.ringed = set(job.over or (axis for own in repeated for axis in own))
        is_limited = repeated and self.row in self.ringed
        self.widest = min(
            self.tile, f32.elements(OPERAND_BYTES) // len(repeated) if is_limited else self.tile
        )

    def _is_whole(self, x: Tensor) -> bool:
        return len(joint_shape(x)) == len(self.shape)

    def layout(self, plan: Plan, lengths: Counts | None = None) -> Layout:
        """Of the first tile, or of one with those lengths."""
        shape = cut(self.shape, plan.lengths if lengths is None else lengths)
        each = shares(shape, plan.least, plan.topology, self.ringed, self.widest)
        layout = spread(shape, each, plan.topology, self.ringed)
        if plan.topology != self.topology:
            layout = layout._replace(cluster=pad(1, self.topology.clusters_per_chip))
        if not layout.element.terms:
            return layout.holding(pad(1, self.packet))
        if self.job.moves and self.y is not None and _row(self.y) != self.row:
            return layout.holding(staggered(layout.element, self.job.dtype))
        return layout

    def _fits(self, layout: Layout) -> bool:
        return layout.element.size * self.cell_bytes <= _ROOM

    def _granules(self) -> Iterator[Counts]:
        """For rows in whole blocks; then for runs of rows that DMA can load, or store in whole blocks."""
        ends = [x for x in (*self.whole, self.y) if isinstance(x, HbmTensor) and self._is_whole(x)]
        block = max(x.dtype.elements(chip.HBM_BLOCK_BYTES) for x in ends or self.operands)
        packet, rows = max(chip.VECTOR_WIDTH, self.packet), {self.row, *map(_row, ends)}
        plain = {
            axis: min(block, max(packet, _tiling.power_of_two(positions.size)))
            for axis, positions in self.shape.items()
            if axis in rows
        }
        # A long column leaves room for only a few beside it.
        while self.row and self.row not in self.job.over and plain[self.row] > packet:
            smallest = {axis: plain.get(axis, 1) for axis in self.shape if axis not in self.job.over}
            if self._fits(self.layout(Plan(plain, smallest, self.topology))):
                break
            plain[self.row] //= 2
        yield plain
        # Each slice of a ring adds to the wait for its result, so a few rows may do better with shorter ones.
        is_long = self.row in self.job.over and self.shape[self.row].size > chip.LANES * block
        if self.row and is_long and count(self.shape) <= block * self.topology.slices:
            yield plain | {self.row: 2 * block}
        for x in ends:
            runs = granules(x.element, x.dtype, chip.HBM_BLOCK_BYTES if x is self.y else chip.DM_WORD_BYTES)
            if len(runs) > 1 and self.row in runs:
                wide = {axis: round_up(runs.get(axis, plain[axis]), packet) for axis in plain}
                yield runs | wide

    def _cycles(self, layout: Layout, where: Windows) -> float:
        forms = [(x.dtype, layout_of(x)) for x in (*self.operands, self.y) if x is not None]

        def one_tile(ctx: Context) -> None:
            parts = [tile(own.opened().new(dtype), self.shape, where) for dtype, own in forms]
            result = self.job.compute(Frame(ctx, layout, self.job.over), *parts[: len(self.operands)])
            if self.y is not None and isinstance(target := parts[-1], HbmTensor):
                write(ctx, result, target)

        key = self.job, *forms, self.y is None, layout, *where.items(), self.topology
        if key not in _known:
            if len(_known) >= _REMEMBERED:
                _known.clear()
            _known[key] = trial(one_tile, self.topology, is_alone=self.y is not None and not where)
        return _known[key]

    def on_chip(self) -> Layout | None:
        """The layout in which all of it costs least, if any has room."""
        on_chip = [x for x in self.operands if isinstance(x, DmTensor)]
        own = [self._own(x) for x in on_chip if self.row in joint_shape(x) or not self.shape]
        layouts = [layout for layout in (*own, *self._fresh(bool(on_chip))) if layout and self._fits(layout)]
        layouts = list(dict.fromkeys(layouts))
        if len(layouts) == 1 and not own:
            return layouts[0]
        costs = [self._cycles(layout, {}) + self._owed(layout) for layout in layouts]
        return layouts[costs.index(min(costs))] if min(costs, default=inf) < inf else None

    def _fresh(self, from_dm: bool) -> Iterator[Layout]:
        """Over the chip; and for little work in one cluster, in one slice, or repeated in each cluster."""
        one, is_small = first_cluster(self.topology), count(self.shape) <= self.tile * chip.SLICES_PER_PE
        for least in self._granules():
            yield self.layout(Plan(least, {}, self.topology))
            layouts = [self.layout(Plan(least, {}, one))] * (from_dm or is_small)
            if from_dm and count(self.shape) <= self.tile and self.row:
                whole = {
                    a: round_up(own.size, self.packet if a == self.row else 1)
                    for a, own in self.shape.items()
                }
                layouts.append(self.layout(Plan(whole, {}, one)))
            for layout in layouts:
                if self.y is None and is_small:
                    yield layout._replace(cluster=m[layout.cluster.size])
                else:
                    yield layout

    def _owed(self, layout: Layout) -> float:
        """What takes a result that stays will most likely want all of it in each cluster, and so sync."""
        is_everywhere = self.y is not None or layout.cluster == m[layout.cluster.size]
        return 0 if is_everywhere else SILICON.reload_sync_cycles

    def _own(self, x: DmTensor) -> Layout | None:
        """Its layout, less its padding, if what is reduced lies within rings that hold nothing else."""
        layout, over = layout_of(x), set(self.job.over)
        ring = x.slice.split(ring_of(layout, over))[1]
        if over.intersection(symbols(x.cluster.terms)) or not over.issuperset(symbols(ring.terms)):
            return None
        lacking = (own for axis, own in self.shape.items() if axis not in joint_shape(x))
        terms = m[1, *lacking].terms + live_terms(x.element)
        if (row := innermost(x.element)) is None:
            return layout.holding(m[Mapping(terms), pad(1, self.packet)])
        packet = self.packet if row.live <= self.packet else max(self.packet, chip.VECTOR_WIDTH)
        return layout.holding(Mapping(in_rows(terms, packet).terms))

    def streamed(self) -> Plan:
        plans: list[Plan] = []
        is_long = count(self.shape) > self.tile * self.topology.slices
        for least in self._granules():
            # Clusters that end at different cells must cut their blocks there, so one may do better alone.
            is_ragged = any(self.shape[axis].size % least[axis] for axis in least)
            for topology in (self.topology, first_cluster(self.topology))[: 1 + is_ragged]:
                for is_even in (True, False)[: 1 + (is_ragged and is_long and topology == self.topology)]:
                    plan = self._tiled(Plan(least, {}, topology), is_even)
                    plans += [plan] * (plan not in plans and self._fits(self.layout(plan)))
        if not plans:
            over = {axis: self.shape[axis] for axis in self.job.over}
            room = self.topology.slices_per_cluster * _ROOM // self.cell_bytes
            raise CapacityError(
                f"the {count(over):,} cells along {', '.join(axis.name for axis in over)} must fit one "
                f"cluster, which has room for at most {room:,}; work on tiles of them"
            )
        return min(plans, key=self._total) if len(plans) > 1 else plans[0]

    def _total(self, plan: Plan) -> float:
        kinds = []
        for axis, length in plan.lengths.items():
            times, rest = divmod(self.shape[axis].size, length)
            kinds.append([(0, length, times), *[(times * length, rest, 1)] * bool(rest)])
        total = 0.0
        for kind in product(*kinds):
            where = {axis: each[:2] for axis, each in zip(plan.lengths, kind, strict=True)}
            layout = self.layout(plan, {axis: length for axis, (_, length) in where.items()})
            total += self._cycles(layout, where) * prod(times for *_, times in kind)
        return total * (_UNEVEN if any(len(each) > 1 for each in kinds) else 1)

    def _tiled(self, plan: Plan, is_even: bool) -> Plan:
        """Cuts outer axes first, until a slice's share is a tile's."""
        for axis in (axis for axis in self.shape if axis not in self.job.over):
            shape, granule = cut(self.shape, plan.lengths), plan.least.get(axis, 1)
            each, size = shares(shape, plan.least, plan.topology, self.ringed, self.widest), shape[axis].size
            granules_each = max(1, self.tile * each[axis] // prod(each.values()) // granule)
            share = granule * _tiling.power_of_two(granules_each + 1) // 2
            is_cut = prod(each.values()) > self.tile
            length = min(size, share * parts_of(shape[axis], each[axis])) if is_cut else size
            if is_even:
                length = next(
                    filter(partial(self._has_room, plan, axis), _divisors(size, length, granule)), length
                )
            elif length > granule and axis == next(iter(self.shape)):
                length -= length % granule
            if length < size:
                plan = plan._replace(lengths=plan.lengths | {axis: length})
        return plan

    def _has_room(self, plan: Plan, axis: Symbol, length: int) -> bool:
        inner = list(self.shape)[list(self.shape).index(axis) + 1 :]
        smallest = {each: plan.least.get(each, 1) for each in inner if each not in self.job.over}
        return self._fits(self.layout(plan, plan.lengths | smallest | {axis: length}))


def _divisors(size: int, length: int, granule: int) -> list[int]:
    """The lengths near `length` that cut `size` evenly into whole granules, the nearest first."""
    tiles = ceil_div(size, length)
    even = (size // n for n in range(ceil_div(tiles, _LEEWAY), tiles * _LEEWAY) if size % n == 0)
    return sorted((n for n in even if n == size or n % granule == 0), key=lambda n: abs(log(n / length)))
