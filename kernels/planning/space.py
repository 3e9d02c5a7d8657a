"""The plans that there are for a problem. A few small numbers, its `Choice`, stand for each."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import permutations, product
from math import gcd, isqrt, lcm, prod
from typing import NamedTuple

from rngd_jit.chip import FLIT_BYTES, HBM_BLOCK_BYTES, LANES, SLICES_PER_CLUSTER

from .._common import ceil_div, round_up
from .plan import Cut, Plan, Roles, equal_shares, packet_width, share_unit
from .problem import Dim, Dims, Problem

BATCH, COLUMNS, ROWS, SUMMED = range(4)
"""The roles, in the order in which a choice has a number for each."""

SHORT_RUNS = 1.5
"""What a ring must gain by sharing out the cells of each row, and not whole rows."""

Counts = tuple[int, ...]


class Choice(NamedTuple):
    halved: int | None
    """The role that the clusters divide. Sums cannot be reduced across them."""
    slots: Counts
    tiles: Counts
    ring: int
    """The longest that is wanted."""
    in_blocks: bool
    """Whether a slice's rows are lengthened to whole blocks of HBM."""
    buffers: int = 2
    fills: bool = False
    """Whether tiles fill their slices, though the last is then short. If not, they are equal if possible."""

    reuse: int = 1
    """A slice's columns are padded to a multiple of so many rows of the TRF, for each packet to meet."""
    pads: bool = False
    """Whether a ring shares out rows or columns even where sharing a sum would waste less."""

    def with_tiles(self, role: int, count: int) -> "Choice":
        return self._replace(tiles=(*self.tiles[:role], count, *self.tiles[role + 1 :]))


def all_roles(problem: Problem) -> Iterator[Roles]:
    """Either operand may stream, in packets of summed cells or of rows, and either may go round rings."""
    for streams, circles, sums_packets in product((0, 1), (0, 1), (True, False)):
        streamed, stationary = problem.operands[streams].dims, problem.operands[1 - streams].dims
        last = problem.result[-1:]
        batch = tuple(dim for dim in problem.result if dim in streamed and dim in stationary)
        rows = tuple(dim for dim in problem.result if dim not in stationary)
        columns = tuple(dim for dim in problem.result if dim not in streamed)
        summed = tuple(dim for dim in problem.dims if dim not in problem.result)
        wanted = streamed[-1:] + stationary[-1:] if sums_packets else stationary[-1:]
        if sums_packets:
            # Padding would be summed too, so packets run along a dimension that fills them.
            flit = problem.dtype.elements(FLIT_BYTES)
            filling = [dim for dim in summed if dim.size % flit == 0 and dim != problem.scaled]
            if not filling:
                continue
            wanted = (*(dim for dim in wanted if dim in filling), max(filling, key=lambda dim: dim.size))
        yield Roles(
            problem,
            streams,
            circles,
            sums_packets,
            batch,
            _led_by(rows, streamed[-1:] + last, "OneRow"),
            _led_by(columns, last, "OneColumn"),
            _led_by(summed, wanted, "OneTerm"),
        )


def _led_by(dims: Dims, wanted: Dims, stand_in: str) -> Dims:
    """With the first that is wanted, or else the longest, at the end."""
    longest = max(dims, key=lambda dim: dim.size, default=Dim.of(stand_in, 1))
    main = next((dim for dim in wanted if dim in dims), longest)
    return *(dim for dim in dims if dim != main), main


def _by_role(roles: Roles) -> tuple[Dims, ...]:
    return roles.batch, roles.columns, roles.rows, roles.summed


def _powers(most: int) -> list[int]:
    return [1 << bit for bit in range(most.bit_length())]


def ring_role(roles: Roles) -> int:
    return COLUMNS if roles.circles == roles.streams else ROWS


def spreads(roles: Roles) -> Iterator[Choice]:
    """The ways to share the work among clusters and slices, with no tiles yet."""
    problem, most = roles.problem, []
    for role, dims in enumerate(_by_role(roles)):
        parts = [ceil_div(dim.size, roles.units[dim]) for dim in dims if dim not in roles.unspread]
        bits = [(count - 1).bit_length() for count in parts]
        most.append(1 << (max(bits, default=0) if role == SUMMED else sum(bits)))
    halvings: list[int | None] = [role for role in (BATCH, COLUMNS, ROWS) if most[role] > 1]
    for halved in halvings or [None]:
        limits = [min(count >> (role == halved), SLICES_PER_CLUSTER) for role, count in enumerate(most)]
        for slots in product(*map(_powers, limits)):
            ring = slots[ring_role(roles)]
            if prod(slots) <= SLICES_PER_CLUSTER and (ring > 1 or roles.circles == roles.streams):
                yield Choice(halved, slots, (1, 1, 1, 1), ring, in_blocks=False, fills=problem.stays)


def neighbours(roles: Roles, choice: Choice) -> Iterator[Choice]:
    """Those that differ a little in their tiles, buffers, ring, rounding or slices."""
    across = ring_role(roles)
    for role, count in enumerate(choice.tiles):
        for other in sorted({count // 2, count - 1, count + 1, 2 * count} - {0}):
            yield choice.with_tiles(role, other)
    for more, fewer in ((SUMMED, COLUMNS), (COLUMNS, SUMMED), (ROWS, COLUMNS), (COLUMNS, ROWS)):
        if choice.tiles[fewer] > 1:
            yield choice.with_tiles(more, 2 * choice.tiles[more]).with_tiles(fewer, choice.tiles[fewer] // 2)
    if choice.buffers > 1 and choice.tiles[ROWS] > 1:
        yield choice.with_tiles(ROWS, choice.tiles[ROWS] // 2)._replace(buffers=1)
    for ring in (1, choice.ring // 2, 2 * choice.ring):
        if 1 <= ring <= choice.slots[across]:
            yield choice._replace(ring=ring)
    yield choice._replace(in_blocks=not choice.in_blocks)
    yield from (choice._replace(reuse=each) for each in (1, 2, 3, 4))
    yield choice._replace(ring=min(LANES, choice.slots[across]), pads=not choice.pads)
    yield choice._replace(fills=not choice.fills)
    for role in (BATCH, ROWS, COLUMNS):
        yield choice.with_tiles(role, 2 * choice.tiles[role])._replace(fills=True)
    for giver, taker in permutations(range(len(choice.slots)), 2):
        if choice.slots[giver] > 1 and (taker != BATCH or choice.slots[taker] > 1):
            slots = list(choice.slots)
            slots[giver], slots[taker] = slots[giver] // 2, slots[taker] * 2
            ring = (
                slots[across]
                if choice.ring > 1 and choice.ring == choice.slots[across]
                else min(choice.ring, slots[across])
            )
            yield (moved := choice._replace(slots=tuple(slots), ring=ring))
            yield moved.with_tiles(giver, 2 * choice.tiles[giver])


def planned(roles: Roles, choice: Choice) -> Plan:
    cut: dict[Dim, Cut] = {}
    for role in range(len(choice.slots)):
        numbers = (
            choice.slots[role],
            choice.tiles[role],
            choice.halved == role,
            choice.in_blocks,
            choice.fills,
        )
        cut.update(_role_cuts(roles, role, *numbers))
    if choice.reuse > 1 and (own := cut[roles.columns[-1]]).length > LANES:
        length = round_up(own.length, lcm(LANES * choice.reuse, roles.units[roles.columns[-1]]))
        cut[roles.columns[-1]] = own._replace(length=length)
    ring, shared = choice.ring, None
    if ring > 1:
        shared, unit = _share(roles, cut, ring, choice.pads)
        if shared in roles.down:
            whole = lcm(ring * unit, roles.units[shared])
            cut[shared] = cut[shared]._replace(length=round_up(cut[shared].length, whole))
    return Plan(roles, tuple([cut[dim] for dim in roles.dims]), ring, shared, choice.buffers)


def _share(roles: Roles, cut: dict[Dim, Cut], ring: int, pads: bool) -> tuple[Dim, int]:
    """What a ring's slices divide among them, and in what units: the outermost of those that waste least."""
    best: list[tuple[float, int, Dim, int]] = []
    order, _ = roles.held[roles.circles]
    for dim in order:
        if dim not in cut or dim in roles.unspread or dim in roles.batch:
            continue
        own = cut[dim]
        units, odd = divmod(own.length, unit := share_unit(roles, dim, own.length))
        if dim in roles.down:
            waste = round_up(own.length, ring * unit) / own.length
        elif (
            not pads
            and dim in roles.problem.operands[roles.circles].dims
            and dim != roles.problem.scaled
            and not odd
        ):
            waste = ring / equal_shares(units, ring)
        else:
            continue
        # Shares of a row are short runs, and so must waste much less.
        best.append((waste * (SHORT_RUNS if dim == order[-1] else 1), len(best), dim, unit))
    return min(best)[2:]


@lru_cache(maxsize=1 << 14)
def _role_cuts(
    roles: Roles, role: int, slots: int, tiles: int, halved: bool, in_blocks: bool, fills: bool
) -> tuple[tuple[Dim, Cut], ...]:
    """Deals a role's clusters, slices and tiles to its dimensions."""
    dims = _by_role(roles)[role]
    if not dims:
        return ()
    left = {dim: ceil_div(dim.size, roles.units[dim]) for dim in dims}
    clusters, spread, timed = (dict.fromkeys(dims, 1) for _ in range(3))

    def deal(counts: dict[Dim, int], factor: int, barred: set[Dim]) -> None:
        """To the one that it pads least, and of those the outermost."""
        if allowed := [dim for dim in dims if dim not in barred]:
            dim = min(allowed, key=lambda dim: round_up(left[dim], factor) / left[dim])
            counts[dim] *= factor
            left[dim] = ceil_div(left[dim], factor)

    if halved:
        deal(clusters, 2, roles.unspread)
    for factor in [slots] if role == SUMMED else [2] * (slots.bit_length() - 1):
        deal(spread, factor, roles.unspread)
    twos = tiles & -tiles
    for factor in [tiles // twos] + [2] * (twos.bit_length() - 1):
        deal(timed, factor, roles.untiled)
    cutting = _summed_cut if role == SUMMED else _kept_cut
    return tuple(
        (dim, cutting(roles, dim, Cut(dim.size, clusters[dim], spread[dim], 0), timed[dim], in_blocks, fills))
        for dim in dims
    )


@lru_cache(maxsize=1024)
def divisors(size: int) -> list[int]:
    low = [each for each in range(1, isqrt(size) + 1) if size % each == 0]
    return sorted({*low, *(size // each for each in low)})


def _block(roles: Roles, dim: Dim) -> int:
    """So many make whole blocks of the tensors whose rows run along `dim`, or of the result's rows."""
    problem = roles.problem
    ends = [(each.dims[-1:], each.dtype.elements(HBM_BLOCK_BYTES)) for each in (problem.a, problem.b)]
    if result := problem.result:
        rows = HBM_BLOCK_BYTES // gcd(HBM_BLOCK_BYTES, problem.out.nbytes(result[-1].size))
        ends += [(result[-1:], problem.out.elements(HBM_BLOCK_BYTES)), (result[-2:-1], rows)]
    return max([count for last, count in ends if last == (dim,)], default=1)


def _kept_cut(roles: Roles, dim: Dim, cut: Cut, tiles: int, in_blocks: bool, fills: bool) -> Cut:
    """Tiles that divide the dimension if some are nearly as long as wanted. Each is padded in its slices."""
    most = ceil_div(dim.size, tiles)
    even = (each for each in reversed(divisors(dim.size)) if not fills and most < 2 * each <= 2 * most)
    step = dim.size if tiles == 1 else next((each for each in even if each % roles.steps[dim] == 0), 0)
    least = ceil_div(step or most, cut.clusters * cut.slots)
    unit = roles.units[dim]
    if dim == roles.columns[-1]:
        unit = max(unit, min(LANES, 1 << (least - 1).bit_length()))
    if in_blocks and least < dim.size:
        unit = lcm(unit, _block(roles, dim))
    if dim == roles.packet and least > 2 * unit:
        unit = lcm(unit, packet_width(roles, 0))
    length = round_up(least, unit)
    return cut._replace(step=step or min(dim.size, cut.clusters * cut.slots * length), length=length)


def _summed_cut(roles: Roles, dim: Dim, cut: Cut, tiles: int, in_blocks: bool, fills: bool) -> Cut:
    """Equal parts if some are nearly as short as wanted, and as many of them in a tile as divide the rest."""
    unit = lcm(roles.steps[dim], _block(roles, dim) if in_blocks else 1)
    least = round_up(ceil_div(dim.size, cut.slots * tiles), unit)
    if least >= dim.size:
        return cut._replace(length=dim.size)
    even = (
        each for each in divisors(dim.size) if not fills and least <= each < 2 * least and each % unit == 0
    )
    length = next(even, least)
    parts = min(cut.slots, dim.size // length)
    if dim.size % length == 0 and not fills:
        counts = reversed(divisors(dim.size // length))
        parts = next((each for each in counts if parts < 2 * each <= 2 * parts), parts)
    if dim in roles.untiled and parts * length < dim.size:
        return cut._replace(length=dim.size)
    return cut._replace(step=parts * length, length=length)
