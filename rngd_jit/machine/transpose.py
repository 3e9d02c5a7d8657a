"""Encodes the transpose engine."""

from __future__ import annotations

from rngd_jit.isa.stages import Transpose
from rngd_jit.machine.flow import Flow
from rngd_jit.machine.places import Stored
from rngd_jit.mapping import Level
from rngd_jit.mapping.sequencer import split_groups
from rngd_jit.mapping.terms import (
    Padding,
    Symbol,
    Term,
    normalize,
    padded,
    resized,
    same_cells,
    size_of,
    split,
)


def transpose(flow: Flow, stage: Transpose) -> None:
    """Most need no move of their own: the next stage finds each cell by its indices."""
    if split_groups(tuple(map(Level, (flow.time, flow.packet, stage.time.terms, stage.packet.terms)))):
        _move_positions(flow, stage)
    else:
        flow.settle()
    flow.time, flow.packet = stage.time.terms, stage.packet.terms


def _move_positions(flow: Flow, stage: Transpose) -> None:
    """Rows that cut across a group have no strides in its axes, so this turns matrices as the card does."""
    gathered = stage.in_flits // stage.in_rows
    width, flit = stage.in_cols // gathered, stage.packet.size
    matrices = size_of(flow.time) // stage.in_flits
    flow.packet = padded(flow.packet, flit, Padding.Top)  # as a cast does, which is no stage of its own
    arrived = _with_every_position(flow)
    turned = flow.temporary((Level(normalize(stage.time.terms + stage.packet.terms)),))

    # Padded columns are trimmed from each packet of a row, or else from the row's end.
    kept, rest = divmod(stage.out_rows, gathered)
    evenly = normalize(split(flow.time, gathered)[1] + resized(flow.packet, kept or 1))
    if rest or not same_cells(split(stage.time.terms, stage.out_rows)[1], evenly):
        kept = width
    for packet, first in enumerate(range(0, stage.out_rows, kept)):
        counts = {"matrix": matrices, "column": min(kept, stage.out_rows - first), "row": stage.in_rows}
        digits = [normalize((Term(Symbol(f"<{name}>", n), 1, n, n),)) for name, n in counts.items()]
        source, target = (
            stored._replace(levels=tuple(map(Level, digits, strides)), start=start)
            for stored, strides, start in (
                (arrived, (stage.in_flits * flit, 1, gathered * flit), packet * flit),
                (turned, (stage.out_rows * flit, flit, 1), first * flit),
            )
        )
        flow.encoder.copy(source, target)
    flow.rest(turned)


def _with_every_position(flow: Flow) -> Stored:
    """A chain drops the holes of a group that it holds whole, so a layout that has them comes between."""
    terms = flow.time + flow.packet
    distinct = normalize(tuple(term._replace(size=term.live) for term in terms if term.atom))
    flow.write(flow.temporary((Level(distinct),)))
    stored = flow.temporary((Level(normalize(terms)),))
    flow.encoder.copy(flow.sources[0], stored)
    return stored
