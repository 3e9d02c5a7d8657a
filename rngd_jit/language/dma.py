"""The DMA engine: any move between two views of HBM, DM or the scratchpad."""

from __future__ import annotations

from typing import NamedTuple

from rngd_jit import chip
from rngd_jit.dtypes import DType
from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.isa.instructions import Index, Parts
from rngd_jit.isa.memory import Memory, View
from rngd_jit.language.checks import (
    check_aligned,
    check_apart,
    check_loops,
    check_start,
    copies,
    in_bytes,
    round_up,
)
from rngd_jit.language.recorder import Recorder, doubt, issuer
from rngd_jit.language.views import opened
from rngd_jit.mapping import Layout, Level, Nest, Padding, digits, spread, walk
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.sequencer import split_groups
from rngd_jit.mapping.terms import Group, Terms, cached, has_padding, same_cells, size_of
from rngd_jit.sdk.versions import V0_10
from rngd_jit.source.effects import Move, Route


def transfer(ctx: object, source: View, target: View, step: str, parts: Parts = ()) -> None:
    """Checks and emits a move. `step` is the method that the user called."""
    memories = (source.buffer.memory, target.buffer.memory)
    within_hbm = Memory.DM not in memories
    recorder, engine = issuer(ctx, step, *(("tdma", "pdma") if within_hbm else ("tdma",)))
    check_cells(source, target, step)
    if memories == (Memory.DM, Memory.HBM):
        check_store(source, target)
    emit_move(recorder, engine, source, target, parts=parts)
    if recorder.sdk and recorder.sdk < V0_10:
        _doubt_uneven_tiles(recorder, source, target)


def _doubt_uneven_tiles(recorder: Recorder, *views: View) -> None:
    """The older check is in a closed library, so only the changelog says that it refuses these."""
    for term in (term for view in views for term in view.element.terms):
        if term.kind is Padding.Bottom and term.atom and term.size % term.live:
            doubt(
                f"DMA moves a tile whose width does not divide its axis, as {term.live:,} of {term.size:,} "
                f"here, from SDK {V0_10}, so {recorder.sdk} may refuse it; use tiles that divide the axis, "
                "or pad it"
            )


def parallel_copy(ctx: object, source: View, target: View, step: str, parts: Parts = ()) -> None:
    """`transfer` from DM to DM on Sub, which leaves the DMA queue free."""
    recorder, engine = issuer(ctx, step, "sub")
    check_cells(source, target, step)
    if lacking := digits.missing(target.terms, source.terms):
        raise MappingError(
            f"a parallel copy does not replicate: the target m[{notation(target.terms)}] has "
            f"{notation(lacking)}, which the source m[{notation(source.terms)}] lacks; copy on ctx.tdma"
        )
    if source.first_unit != target.first_unit or not same_cells(
        opened(source.space.terms), opened(target.space.terms)
    ):
        doubt(
            f"{step} moves cells from slices {source.space!r} (first: {source.first_unit}) to "
            f"{target.space!r} "
            f"(first: {target.first_unit}), but Sub is only known to copy within a slice; copy on ctx.tdma"
        )
    emit_move(recorder, engine, source, target, parts=parts)


def emit_move(
    recorder: Recorder,
    engine: str,
    source: View,
    target: View,
    index: Index | None = None,
    table: View | None = None,
    parts: Parts = (),
) -> None:
    """Emits a move whose cells have been checked. With an index, the HBM side is one row."""
    keys = (index.view.remote,) if index else ()
    reads, writes = zip(*parts or [(source, target)], strict=True)
    found = route(source.dtype, _side(reads[0]), _side(writes[0]), *keys)
    for read, written in zip(reads, writes, strict=True):
        check_starts(read, written, found.source_drives)
    if not index or not table:
        check_apart(reads, target, "copy")
    elif found.source_drives:
        check_apart((index.view,), table, "scatter")
    else:
        check_apart((index.view,), target, "gather")
    recorder.emit(Move(engine, source, target, found, index, table, parts))


class Side(NamedTuple):
    """All of a view that a move's loops depend on."""

    memory: Memory
    space: Terms
    element: Terms
    pitch: int

    @property
    def remote(self) -> Layout:
        return Level(self.space, self.pitch), Level(self.element)


def _side(view: View) -> Side:
    return Side(view.buffer.memory, view.space.terms, view.element.terms, view.pitch)


@cached
def route(dtype: DType, source: Side, target: Side, *keys: Layout) -> Route:
    """A move's loops, with their alignment and the sequencer's limits checked. `keys` is the index, if
    any."""
    source_drives = target.memory is Memory.HBM
    if source_drives and source.memory is Memory.HBM:
        source_drives = bool(split_groups(source.remote)) and not split_groups(target.remote)
    if source_drives:
        nest = spread(source.remote, target.remote, *keys)
    else:
        nest = walk(target.remote, source.remote, *keys)
    return Route(nest, source_drives, *_plan_runs(nest, dtype, source, target, source_drives))


def check_starts(source: View, target: View, source_drives: bool) -> None:
    into_dm = target.buffer.memory is Memory.DM
    sides = [(source, "source"), (target, "target")]
    for view, side in sides if source_drives else reversed(sides):
        if view.start:
            check_start(
                view, chip.DM_WORD_BYTES if into_dm else 1, f"the {side} of a move{' into DM' * into_dm}"
            )


def check_fill(target: View) -> None:
    """A tile is filled as if it were moved onto itself."""
    route(target.dtype, _side(target), _side(target))
    check_starts(target, target, source_drives=False)


def check_cells(source: View, target: View, step: str, picked: Terms = ()) -> None:
    """Each cell of the source must have a place. A scatter's index gives one to the `picked` digits."""
    if source.dtype != target.dtype:
        raise ConstraintError(
            f"{step} cannot turn {source.dtype} into {target.dtype}: DMA moves bytes unchanged, so give the "
            f"target the type {source.dtype}, or cast in a pass"
        )
    held, wanted = source.terms, target.terms
    if dropped := digits.missing(held, wanted + picked):
        raise MappingError(
            f"{step} would drop {notation(dropped)}: the source m[{notation(source.terms)}] holds it and the "
            f"target m[{notation(target.terms)}] does not; add it to the target, or tile the source first"
        )
    if has_padding(wanted, Padding.Zero) and not has_padding(held, Padding.Zero):
        doubt(
            f"the target m[{notation(target.terms)}] declares Padding.Zero and the source "
            f"m[{notation(source.terms)}] has none; on a card, DMA does not make the zeros"
        )


def check_store(source: View, target: View) -> None:
    """On a card, a store writes each cell of DM once, so it cannot replicate as a load does."""
    advice = (
        "make the copies in DM first, by loading or fetching with {} in a mapping, or store once for each"
    )
    if lacking := digits.missing(target.terms, source.terms):
        raise MappingError(
            f"a store does not replicate: the target m[{notation(target.terms)}] has {notation(lacking)}, "
            f"which the source m[{notation(source.terms)}] lacks; {advice.format(notation(lacking))}"
        )
    wanted, held = copies(target.terms), copies(source.terms)
    if wanted > held:
        raise MappingError(
            f"a store does not replicate: the target m[{notation(target.terms)}] has {wanted} copies of each "
            f"cell and the source m[{notation(source.terms)}] has {held}; {advice.format(wanted)}"
        )


def _plan_runs(nest: Nest, dtype: DType, source: Side, target: Side, source_drives: bool) -> tuple[int, int]:
    """A move's `run` and `run_loops`."""
    driver, other = (source, target) if source_drives else (target, source)
    into_dm = target.memory is Memory.DM
    nbytes = chip.DM_WORD_BYTES if into_dm else 1
    unit = max(1, dtype.elements(nbytes))

    needed, run, run_loops = _shared_run(nest, driver, other)
    if run % unit:
        # Padding need not all travel, and the target's own may take whatever follows in the source.
        room = _with_padding(target.element, needed)
        ends = (round_up(run, unit), run - run % unit)
        run = next((end for end in ends if needed <= end <= room), run)
    move = "a move into DM" if into_dm else "a move"
    if run % unit:
        raise ConstraintError(
            f"{move} needs runs that are a multiple of {nbytes} B, but only {in_bytes(dtype, run)} lie "
            f"together in both m[{notation(source.element)}] and m[{notation(target.element)}]; "
            f"keep the same digits innermost on both sides, or pad them to {round_up(run, unit)} elements. "
            "To reorder single cells, use a pass with transpose"
        )
    outer = nest.select(range(len(nest.loops) - run_loops))
    steps, strides = [loop.step for loop in outer.loops], [loop.stride for loop in outer.loops]
    for view, distances in ((driver, steps), (other, strides)):
        side = f"the {'source' if view is source else 'target'} of {move}"
        within = [distance % view.pitch for distance in distances]
        advice = f"pad the rows of m[{notation(view.element)}] to a multiple of {unit} elements"
        check_aligned(dtype, within, nbytes, f"each stride in {side}", advice)
    check_loops(outer.merged(chip.SEQUENCER_STEPS), "DMA", others=int(run_loops > 0))
    return run, run_loops


def _shared_run(nest: Nest, driver: Side, other: Side) -> tuple[int, int, int]:
    """The run that both sides share: its length without and with the padding at its end, and its loops."""
    sides = (driver.element, other.element)
    needed, loops = 1, 0
    for loop in reversed(nest.loops):
        adjacent = needed <= loop.step <= min(_with_padding(side, needed) for side in sides)
        if (
            not adjacent
            or loop.step != loop.stride
            or loop.level == 0
            or loop.stride >= size_of(other.element)
        ):
            break
        if any(loop.strides[1:]):  # the next index may pick any row
            break
        needed, loops = loop.step * loop.trips, loops + 1
    return needed, min(_with_padding(side, needed) for side in sides), loops


def _with_padding(terms: Terms, run: int, weight: int = 1) -> int:
    """The length of a mapping's innermost `run` positions together with the writable padding after them."""
    for term in reversed(terms):
        if isinstance(term.atom, Group) and term.is_whole_group:
            run = _with_padding(term.atom.terms, run, weight)
        if run < weight * term.size:
            if run < weight * term.live or term.kind is Padding.Bottom:
                break
            run = weight * term.size
        weight *= term.size
    return run
