"""Brings a tensor in HBM into a form that loads in tiles: row-major, with rows that start on words."""

from collections.abc import Callable
from functools import lru_cache
from itertools import product
from math import prod

from rngd_jit import Context, DType, HbmTensor, chip, m, pad, resize
from rngd_jit.chip import DM_BYTES, FLIT_BYTES, HBM_BLOCK_BYTES, SLICES_PER_CHIP
from rngd_jit.compiler import sketch

from .._common import ceil_div, round_up
from .._loops import rounds
from .._tiling import pieces
from .layout import padded_to
from .plan import CLUSTERS, word
from .problem import Dim, Dims, Operand, Window, axis_named, row_major, tile_of, wants_even_tiles
from .search import UNEVEN
from .sizing import MODEL
from .space import divisors

MOST_BYTES = DM_BYTES // 8
"""Of a slice, for the rows that it spaces out at once."""
_MOST_STRIPS = 16
"""Of a row. Each takes three instructions for each phase."""


def aligned(dims: Dims, dtype: DType) -> Operand:
    """How a dense tensor is loaded: as it is, or from a copy whose rows are padded."""
    if len(dims) < 2 or dims[-1].size % word(dtype) == 0:
        return Operand(dims, dtype)
    size, block = dims[-1].size, dtype.elements(HBM_BLOCK_BYTES)
    return Operand(
        dims, dtype, pitch=round_up(size, min(block, max(word(dtype), 1 << (size - 1).bit_length())))
    )


def staged(ctx: Context, tensor: HbmTensor, operand: Operand) -> HbmTensor:
    """`tensor`, which is dense and has the operand's dimensions, as `operand` has it."""
    if not operand.pitch:
        return tensor
    *outer, last = operand.dims
    rows, columns = Dim.of("Row", prod(dim.size for dim in outer)), Dim.of("Column", last.size)
    way = _cheapest(rows, columns, operand.pitch, operand.dtype, wants_even_tiles(ctx))
    copy = way(ctx, tensor.reshape(row_major((rows, columns))), rows, columns, operand.pitch)
    return copy.reshape(row_major(operand.dims, operand.pitch))


def _copied(ctx: Context, tensor: HbmTensor, rows: Dim, columns: Dim, pitch: int) -> HbmTensor:
    """One instruction, but each row is a partial write."""
    return tensor.to_hbm(ctx.tdma, row_major((rows, columns), pitch))


def _group(pitch: int, dtype: DType) -> int:
    """So many rows are whole words before they are padded, and whole blocks afterwards."""
    return max(word(dtype), dtype.elements(HBM_BLOCK_BYTES) // pitch)


def _spaced(ctx: Context, tensor: HbmTensor, rows: Dim, columns: Dim, pitch: int) -> HbmTensor:
    """Each slice loads some rows as one run, and a fetch, which can start at any byte, reads them apart."""
    dtype, result = tensor.dtype, HbmTensor.new(tensor.dtype, row_major((rows, columns), pitch))
    group, Row = _group(pitch, dtype), pad(columns.axis, pitch)
    most = SLICES_PER_CHIP * (MOST_BYTES // dtype.nbytes(group * pitch)) * group
    even = (each for each in divisors(rows.size) if most < 4 * each <= 4 * most and each % word(dtype) == 0)
    step = rows.size if rows.size <= most else max(even, default=most)

    def space(start: int, count: int) -> None:
        each, windows = round_up(ceil_div(count, SLICES_PER_CHIP), group), {rows: Window(start, count)}
        slices, Own = padded_to(rows.first(count), SLICES_PER_CHIP * each).split(each)
        where = slices.split(SLICES_PER_CHIP // CLUSTERS)
        dense = tile_of(tensor, [rows], windows).to_dm(ctx.tdma, *where, m[Own, columns.axis])
        busy = ceil_div(count, each)
        plain = padded_to(axis_named("Busy", busy), SLICES_PER_CHIP).split(SLICES_PER_CHIP // CLUSTERS)
        Local = axis_named("Row_in", each)
        Flits, Flit = Row.split(min(pitch, dtype.elements(FLIT_BYTES)))
        fetched = ctx.main.begin(dense.reshape(*plain, m[Local, columns.axis])).fetch(m[Local, Flits], Flit)
        apart = fetched.collect().commit_trim(Flit).commit(m[Local, Row])
        apart.reshape(*where, m[Own, Row]).to_hbm_view(ctx.tdma, tile_of(result, [rows], windows))

    for at in rounds(ctx, rows.size // step):
        space(at * step, step)
    if rest := rows.size % step:
        space(rows.size - rest, rest)
    return result


def _in_strips(ctx: Context, tensor: HbmTensor, rows: Dim, columns: Dim, pitch: int) -> HbmTensor:
    """For long rows, or those of awkward lengths. Rows that lie a word's worth of rows apart start alike
    within a word, so a strip of them is loaded from the word before it, and fetched from there."""
    dtype, phases = tensor.dtype, word(tensor.dtype)
    Groups = axis_named("Group", rows.size // phases)
    Dense, Apart = axis_named("Dense", phases * columns.size), axis_named("Apart", phases * pitch)
    source, target = tensor.reshape(m[Groups, Dense]), HbmTensor.new(dtype, m[Groups, Apart])
    each, flit = ceil_div(Groups.size, SLICES_PER_CHIP), dtype.elements(FLIT_BYTES)
    block = dtype.elements(HBM_BLOCK_BYTES)
    slices, Own = padded_to(Groups, SLICES_PER_CHIP * each).split(each)
    where = slices.split(SLICES_PER_CHIP // CLUSTERS)
    plain = padded_to(axis_named("Busy", ceil_div(Groups.size, each)), SLICES_PER_CHIP).split(
        SLICES_PER_CHIP // CLUSTERS
    )
    width, Local = (
        round_up(dtype.elements(MOST_BYTES) // each, block),
        axis_named("Row_in", each),
    )
    for phase, (start, count) in product(range(phases), pieces(range, pitch, width)):
        # Whole blocks, since a run of any other length may go in very short packets.
        Loaded, wanted = resize(Dense, min(count + block, Dense.size)), phase * columns.size + start
        first = min(wanted - wanted % phases, Dense.size - Loaded.size)
        Cells, shift = (
            axis_named("Cell", max(Loaded.size, round_up(wanted - first + count, phases))),
            wanted - first,
        )
        held = source.tile(first, Dense, Loaded.size).to_dm(
            ctx.tdma, *where, m[Own, padded_to(Loaded, Cells.size)]
        )
        shifted = held.reshape(*plain, m[Local, Cells]).tile(shift, Cells, count)
        Flits, Flit = resize(Cells, count).split(flit)
        moved = ctx.main.begin(shifted).fetch(m[Local, Flits], Flit).collect().commit_trim(Flit).commit()
        moved.reshape(*where, m[Own, resize(Apart, count)]).to_hbm_view(
            ctx.tdma, target.tile(phase * pitch + start, Apart, count)
        )
    return target.reshape(row_major((rows, columns), pitch))


Way = Callable[[Context, HbmTensor, Dim, Dim, int], HbmTensor]


@lru_cache
def _cheapest(rows: Dim, columns: Dim, pitch: int, dtype: DType, in_even_tiles: bool) -> Way:
    is_short = dtype.nbytes(_group(pitch, dtype) * pitch) <= MOST_BYTES
    has_strips = (
        rows.size % word(dtype) == 0 and HBM_BLOCK_BYTES < dtype.nbytes(pitch) <= _MOST_STRIPS * MOST_BYTES
    )
    has_strips &= dtype.nbytes(rows.size * pitch) <= _MOST_STRIPS * MOST_BYTES * SLICES_PER_CHIP * word(dtype)
    possible: dict[Way, bool] = {
        _spaced: is_short,
        _in_strips: has_strips and not (is_short and in_even_tiles),
    }
    ways = [way for way, fits in possible.items() if fits]
    if rows.size <= chip.SEQUENCER_STEPS or not ways:
        ways.append(_copied)

    def cycles(way: Way) -> float:
        def steps(ctx: Context) -> HbmTensor:
            return way(ctx, HbmTensor.new(dtype, row_major((rows, columns))), rows, columns, pitch)

        return sum(cost.cycles for cost in sketch.costs(steps, MODEL)) * (UNEVEN if way is _in_strips else 1)

    return min(ways, key=cycles)
