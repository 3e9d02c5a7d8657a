"""Gather and scatter: DMA in which an index picks the row of the tensor in HBM.

An index in HBM holds byte offsets, and one in the scratchpad row numbers.
"""

from __future__ import annotations

import attrs

from rngd_jit import chip
from rngd_jit.dtypes import i32
from rngd_jit.errors import MappingError
from rngd_jit.isa.index import Int, compare, select
from rngd_jit.isa.instructions import Index
from rngd_jit.isa.memory import Memory, View
from rngd_jit.language.checks import check_aligned, check_dtype, copies
from rngd_jit.language.dma import check_cells, check_store, emit_move
from rngd_jit.language.recorder import Recorder, doubt
from rngd_jit.language.runs import locate
from rngd_jit.language.views import extent, opened
from rngd_jit.mapping import Mapping, digits, live_mask, m
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.terms import Terms, same_cells, split


def gather(
    recorder: Recorder,
    table: View,
    indexed: Mapping,
    index: View,
    target: View,
    step: str,
    prefix: Int | None = None,
) -> None:
    """With a `prefix`, only so many entries of each chip's index count."""
    row, picks = _first_row(table, indexed, index, step)
    check_cells(row, target, step)
    advice = f"pad the rows of {table.element!r}"
    check_aligned(table.dtype, [picks.stride], chip.DM_WORD_BYTES, "the distance between two rows", advice)
    if prefix is not None:
        entries = index.element.size
        short = select(compare(">", prefix, 0), entries - prefix, entries)
        picks = attrs.evolve(picks, skipped=select(compare("<", prefix, entries), short, 0))
    emit_move(recorder, "tdma", row, target, picks, table)
    _check_clusters(recorder.topology, row, index, target, step)


def _check_clusters(topology: chip.Topology, row: View, index: View, target: View, step: str) -> None:
    """A gather makes no copies across clusters, except where each cluster holds an index of its own."""

    def clusters(view: View) -> Terms:
        return split(split(view.space.terms, topology.slices_per_cluster)[0], topology.clusters_per_chip)[1]

    filled = clusters(target)
    if copies(filled) == 1 and not digits.missing(filled, row.terms + index.terms):
        return
    if index.buffer.memory is Memory.HBM or live_mask(filled) & ~live_mask(clusters(index)):
        doubt(
            f"{step} does not replicate across clusters, but the Cluster mapping m[{notation(filled)}] is in "
            "neither the table nor the index. With SDK 0.6 a card left rubbish in cluster 1; give the index "
            "that axis too, or gather into pad(1, 2) and copy with to_dm"
        )


def scatter(
    recorder: Recorder, table: View, indexed: Mapping, index: View, source: View, key: Terms, step: str
) -> None:
    """`key` has the digits of the source that only the index gives a place."""
    row, picks = _first_row(table, indexed, index, step)
    check_cells(source, row, step, picked=key)
    check_store(source, row)
    emit_move(recorder, "tdma", source, row, picks, table)


def check_index(index: View, table: View, step: str) -> None:
    check_dtype(index.dtype, [i32], f"the index of {step}", "declare it as i32")
    chips, shared = split(index.space.terms, index.space.size // table.space.size)[0], m[table.space.size]
    if not any(same_cells(opened(chips), opened(each.terms)) for each in (table.space, shared)):
        raise MappingError(
            f"a chip reads only its own index, so that of {step} must have the Chip mapping of the tensor "
            f"that it indexes, {table.space!r}, or a copy on each chip, {shared!r}; it has "
            f"m[{notation(chips)}]"
        )


def check_entries(index: View, dm: View, step: str) -> None:
    if lacking := digits.missing(index.terms, dm.terms):
        raise MappingError(
            f"{step} moves a row for each cell of its index, m[{notation(index.terms)}], but the tensor in "
            f"DM, m[{notation(dm.terms)}], lacks {notation(lacking)}; add it there, or tile the index"
        )


def _first_row(table: View, indexed: Mapping, index: View, step: str) -> tuple[View, Index]:
    """The table's first row, and how the index reaches the others."""
    run = locate(table.element, indexed, f"the rows of {step}")
    advice = f"pad the rows of {table.element!r}"
    check_aligned(table.dtype, [run.stride], 1, "the distance between two rows", advice)
    scale = table.dtype.nbytes(run.stride) if index.buffer.memory is Memory.HBM else 1
    return attrs.evolve(table, element=run.first), Index(index, extent(indexed.terms), run.stride, scale)
