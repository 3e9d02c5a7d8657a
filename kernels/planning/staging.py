"""Brings a tensor in HBM into a form that loads in tiles: row-major, with rows that start on words."""

from functools import lru_cache, partial
from math import prod

from rngd_jit import Context, DType, HbmTensor, chip, m, pad
from rngd_jit.compiler import sketch

from .._common import DM_BYTES, DM_WORD, FLIT, HBM_BLOCK, SLICES, ceil_div, round_up
from .._loops import rounds
from .layout import CLUSTERS, padded_to
from .plan import word
from .problem import Dim, Dims, Operand, Window, axis_named, row_major, tile_of
from .sizing import MODEL
from .space import divisors

MOST_BYTES = DM_BYTES // 8
"""Of a slice, for the rows that it spaces out at once."""


def aligned(dims: Dims, dtype: DType) -> Operand:
    """How a dense tensor is loaded: as it is, or from a copy whose rows are padded."""
    if len(dims) < 2 or dims[-1].size % word(dtype) == 0:
        return Operand(dims, dtype)
    size, block = dims[-1].size, dtype.elements(HBM_BLOCK)
    return Operand(
        dims, dtype, pitch=round_up(size, min(block, max(word(dtype), 1 << (size - 1).bit_length())))
    )


def staged(ctx: Context, tensor: HbmTensor, operand: Operand) -> HbmTensor:
    """`tensor`, which is dense and has the operand's dimensions, as `operand` has it."""
    if not operand.pitch:
        return tensor
    *outer, last = operand.dims
    rows, columns = Dim.of("Row", prod(dim.size for dim in outer)), Dim.of("Column", last.size)
    way = _spaced if _is_worth_a_pass(rows, columns, operand.pitch, operand.dtype) else _copied
    copy = way(ctx, tensor.reshape(row_major((rows, columns))), rows, columns, operand.pitch)
    return copy.reshape(row_major(operand.dims, operand.pitch))


def _copied(ctx: Context, tensor: HbmTensor, rows: Dim, columns: Dim, pitch: int) -> HbmTensor:
    """One instruction, but each row is a partial write."""
    return tensor.to_hbm(ctx.tdma, row_major((rows, columns), pitch))


def _group(pitch: int, dtype: DType) -> int:
    """So many rows are whole words before they are padded, and whole blocks afterwards."""
    return max(word(dtype), dtype.elements(HBM_BLOCK) // pitch)


def _spaced(ctx: Context, tensor: HbmTensor, rows: Dim, columns: Dim, pitch: int) -> HbmTensor:
    """Each slice loads some rows as one run, and a fetch, which can start at any byte, reads them apart."""
    dtype, result = tensor.dtype, HbmTensor.new(tensor.dtype, row_major((rows, columns), pitch))
    group, Row = _group(pitch, dtype), pad(columns.axis, pitch)
    most = SLICES * (MOST_BYTES // dtype.nbytes(group * pitch)) * group
    even = (each for each in divisors(rows.size) if most < 4 * each <= 4 * most and each % word(dtype) == 0)
    step = rows.size if rows.size <= most else max(even, default=most)

    def space(start: int, count: int) -> None:
        each, windows = round_up(ceil_div(count, SLICES), group), {rows: Window(start, count)}
        slices, Own = padded_to(rows.first(count), SLICES * each).split(each)
        where = slices.split(SLICES // CLUSTERS)
        dense = tile_of(tensor, [rows], windows).to_dm(ctx.tdma, *where, m[Own, columns.axis])
        busy = ceil_div(count, each)
        plain = padded_to(axis_named("Busy", busy), SLICES).split(SLICES // CLUSTERS)
        Local = axis_named("Row_in", each)
        Flits, Flit = Row.split(min(pitch, dtype.elements(FLIT)))
        fetched = ctx.main.begin(dense.reshape(*plain, m[Local, columns.axis])).fetch(m[Local, Flits], Flit)
        apart = fetched.collect().commit_trim(Flit).commit(m[Local, Row])
        apart.reshape(*where, m[Own, Row]).to_hbm_view(ctx.tdma, tile_of(result, [rows], windows))

    for at in rounds(ctx, rows.size // step):
        space(at * step, step)
    if rest := rows.size % step:
        space(rows.size - rest, rest)
    return result


@lru_cache
def _is_worth_a_pass(rows: Dim, columns: Dim, pitch: int, dtype: DType) -> bool:
    if columns.size * dtype.bits % DM_WORD or dtype.nbytes(_group(pitch, dtype) * pitch) > MOST_BYTES:
        return False
    if rows.size > chip.SEQUENCER_STEPS:
        return True

    def steps(way: "partial[HbmTensor]", ctx: Context) -> None:
        way(ctx, HbmTensor.new(dtype, row_major((rows, columns))), rows, columns, pitch)

    copied, spaced = (
        sum(cost.cycles for cost in sketch.costs(partial(steps, partial(way)), MODEL))
        for way in (_copied, _spaced)
    )
    return spaced < copied
