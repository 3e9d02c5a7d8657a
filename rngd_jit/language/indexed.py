"""Gather and scatter: DMA in which an index picks the row of the tensor in HBM."""

from __future__ import annotations

import attrs

from rngd_jit import chip
from rngd_jit.dtypes import i32
from rngd_jit.errors import CapacityError, ConstraintError, MappingError
from rngd_jit.isa.instructions import Index
from rngd_jit.isa.memory import Memory, View
from rngd_jit.language.checks import check_aligned, check_dtype, copies
from rngd_jit.language.dma import check_cells, check_store, emit_move
from rngd_jit.language.recorder import Recorder, doubt
from rngd_jit.language.views import opened
from rngd_jit.mapping import Level, Mapping, MappingLike, as_mapping, digits, live_count, live_mask, walk
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.terms import Terms, compact, same_cells, split
from rngd_jit.mapping.tiling import narrowed


def gather(recorder: Recorder, table: View, index: View, target: View, step: str) -> None:
    """The index is scaled if it lies in HBM."""
    _check_index(index, table, target, step)
    if index.buffer.memory is Memory.DM:
        _check_spm(index, recorder.topology)
    payload = digits.missing(target.terms, index.terms)
    rows = digits.missing(table.element.terms, payload)
    # An axis that all three hold is a batch, unless it is the only one that can number the rows.
    if gone := {term.atom for term in digits.missing(table.element.terms, target.terms)}:
        rows = tuple(term for term in rows if term.atom in gone)
    row, picks = _one_row(table, rows, index, step)
    check_cells(row, target, step)
    advice = f"pad the rows of {table.element!r}"
    check_aligned(table.dtype, [picks.stride], chip.DM_WORD_BYTES, "the distance between two rows", advice)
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


def scatter(recorder: Recorder, source: View, index: View, table: View, given: MappingLike | None) -> None:
    step = "dma_scatter"
    _check_index(index, table, source, step)
    if given is None:
        key = digits.missing(index.element.terms, table.terms) or digits.digits(index.element.terms)
    else:
        key = as_mapping(given).terms
    within = split(source.space.terms, recorder.topology.slices_per_cluster)[1] + source.element.terms
    for terms, holder in ((within, "the source's Slice and Element"), (index.element.terms, "the index")):
        if lacking := digits.missing(key, terms):
            raise MappingError(
                f"the Key of {step}, m[{notation(key)}], must lie wholly in {holder}, but "
                f"m[{notation(terms)}] lacks {notation(lacking)}"
            )
    payload = digits.missing(source.terms, key)
    row, picks = _one_row(table, digits.missing(table.element.terms, payload), index, step)
    check_cells(source, row, step, picked=key)
    check_store(source, row)
    emit_move(recorder, "tdma", source, row, picks, table)


def _check_index(index: View, table: View, dm: View, step: str) -> None:
    check_dtype(index.dtype, [i32], f"the index of {step}", "declare it as i32")
    chips = split(index.space.terms, index.space.size // table.space.size)[0]
    if not same_cells(opened(chips), opened(table.space.terms)):
        raise MappingError(
            f"the index of {step} must have the Chip mapping of the tensor that it indexes, {table.space!r}, "
            f"not m[{notation(chips)}]"
        )
    if lacking := digits.missing(index.terms, dm.terms):
        raise MappingError(
            f"{step} moves a row for each cell of its index, m[{notation(index.terms)}], but the tensor in "
            f"DM, m[{notation(dm.terms)}], lacks {notation(lacking)}; add it there, or tile the index"
        )


def _check_spm(index: View, topology: chip.Topology) -> None:
    entries = live_count(
        compact(split(index.space.terms, topology.slices_per_cluster)[1] + index.element.terms)
    )
    if i32.nbytes(entries) > chip.SPM_INDEX_BYTES:
        raise CapacityError(
            f"a cluster's index of an unscaled gather lies in one PE's SPM, which has "
            f"{chip.SPM_INDEX_BYTES:,} B, but these {entries:,} entries need {i32.nbytes(entries):,} B; "
            f"gather {i32.elements(chip.SPM_INDEX_BYTES):,} rows at a time, or use dma_gather_scaled"
        )


def _one_row(table: View, rows: Terms, index: View, step: str) -> tuple[View, Index]:
    """The table's first row, given the digits that number its rows, and how the index reaches the others."""
    element = table.element
    named = {term.atom for term in rows} or {axis for axis in element.axes if axis.size == 1}
    if not named or (rows and len(named) > 1):
        raise MappingError(
            f"{step} picks along one axis of {element!r}: the one that is not part of a row in DM. Here "
            + (f"that leaves m[{notation(rows)}]; reshape them into one" if rows else "none is left")
        )
    loops = walk((Level(rows),), (Level(element.terms),)).merged().loops
    if len(loops) > 1:
        raise ConstraintError(
            f"{step} needs rows that are evenly spaced, but {element!r} splits m[{notation(rows)}] into "
            f"{len(loops)} parts; keep that axis in one piece"
        )
    stride, scale = loops[0].stride if loops else element.size, 1
    check_aligned(table.dtype, [stride], 1, "the distance between two rows", f"pad the rows of {element!r}")
    if index.buffer.memory is Memory.HBM:
        scale = table.dtype.nbytes(stride)
    row = attrs.evolve(table, element=Mapping(narrowed(element.terms, rows, 1)))
    return row, Index(index, live_count(rows), stride, scale)
