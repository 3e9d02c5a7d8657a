"""Encodes the contraction engine as rows times sets of weights, whose depth is the summed digits.

Usually the stream gives the rows, and the TRF's lanes lie across the host's vectors. The two change places
where the stream fills a vector better: with the columns of a packet that is not summed, or against few lanes.
"""

from __future__ import annotations

from rngd_jit.chip import LANES
from rngd_jit.errors import MappingError
from rngd_jit.isa.memory import SLICE_STRIDE
from rngd_jit.isa.stages import Contract
from rngd_jit.machine import operands
from rngd_jit.machine.engines import microkernels
from rngd_jit.machine.engines.microkernels import Form
from rngd_jit.machine.flow import Flow
from rngd_jit.machine.operands import Request, held_as
from rngd_jit.machine.places import Stored
from rngd_jit.machine.product import Product, round_up
from rngd_jit.machine.sharing import SHARES
from rngd_jit.mapping import Level, live_count, walk
from rngd_jit.mapping.digits import only, without
from rngd_jit.mapping.sequencer import split_groups
from rngd_jit.mapping.terms import Group, Terms, compact, normalize, size_of, split

FEW_LANES = 2


def contract(flow: Flow, stage: Contract, trf: Stored, target: Stored | None) -> None:
    """If the sums are next committed to a `target`, they may come to rest there at once."""
    encoder, held = flow.encoder, _held(flow, stage, trf)
    columns, tree = split(stage.outer_packet.terms, stage.tree)
    kept = compact(stage.kept_time.terms + columns)
    summed = normalize(stage.summed_time.terms + tree)
    lanes, across = _streamed_lanes(flow, held, stage, kept, columns)
    if lanes:
        rows, weights = held, flow
        kept = compact(without(kept, lanes) + stage.lane.terms)
    else:
        rows, weights, lanes = flow, held, stage.lane.terms
    form = Form.of(microkernels.chosen(), held_as(rows.dtype), held_as(weights.dtype), stage.tree, across)
    # An integer row is whole units, and whole bytes of i4.
    depth = round_up(size_of(summed), 1 if form.is_float else 8)
    left, right = operands.locate(
        kept,
        Request(rows, only(kept, rows.time + rows.packet), (), summed, depth, any_order=across),
        Request(
            weights, only(kept, weights.time + weights.packet), lanes, summed, depth, form.lanes * across
        ),
    )
    if target and _takes_vectors(target, kept, lanes, form.lanes, left.stored, right.stored):
        sums = target
    else:
        sums = flow.temporary((Level(kept, round_up(size_of(lanes), form.lanes)), Level(lanes)), bits=32)
    stream = Level(flow.space, SLICE_STRIDE), Level(kept)
    nest = walk(stream, left.stored.layout, right.stored.layout, sums.layout)
    Product(encoder, form, nest, left, right, sums, depth).emit()
    flow.dtype, flow.time, flow.packet = stage.dtype, stage.time.terms, stage.packet.terms
    flow.rest(sums)


def _takes_vectors(target: Stored, kept: Terms, lanes: Terms, length: int, *others: Stored) -> bool:
    """Whether it has each sum once and nothing else, with the lanes side by side in whole vectors."""
    if any(isinstance(term.atom, Group) for term in target.space + target.terms + kept + lanes):
        return False
    try:
        nest = walk((Level(target.space, 0), Level(kept), Level(lanes)), target.layout)
        walk((Level(kept),), target.layout, *(each.layout for each in others))
    except MappingError:
        return False
    run = [(loop.trips, loop.stride) for loop in nest.within(2).merged().loops]
    return (
        run == [(round_up(size_of(lanes), length), 1)]
        and not nest.bounds
        and all(loop.stride for loop in nest.within(1).loops)
        and nest.size == live_count(target.space + target.terms)
    )


def _held(flow: Flow, stage: Contract, trf: Stored) -> Flow:
    """The TRF's tensor, as a stream."""
    terms = trf.terms
    if stage.weights.buffer.memory is SHARES:
        trf = trf._replace(unit=SLICE_STRIDE)
        terms = only(stage.lane.terms + stage.outer_time.terms + stage.outer_packet.terms, trf.space + terms)
    held = Flow(flow.encoder, stage.weights.dtype, flow.space, flow.shift, terms, ())
    held.rest(trf)
    return held


def _streamed_lanes(
    flow: Flow, held: Flow, stage: Contract, kept: Terms, columns: Terms
) -> tuple[Terms, bool]:
    """The digits of the stream that go across a vector, if any, and whether they are a packet's columns."""
    if split_groups((Level(stage.kept_time.terms), Level(stage.lane.terms), Level(columns))):
        return (), False
    if stage.tree == 1 and size_of(compact(columns)) >= LANES and not only(columns, held.time):
        return compact(columns), True
    own = compact(without(kept, held.time))
    others = compact(stage.lane.terms + without(kept, flow.time + flow.packet))
    return own if size_of(others) <= FEW_LANES and size_of(own) >= LANES else (), False
