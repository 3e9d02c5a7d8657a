"""Encodes the contraction engine as rows times weights.

The summed digits become each row's depth. Weights are widened and packed once a slice, and padding is zeroed
on both sides so that it never contributes. Dense i8 rows are read straight from DM.
"""

from __future__ import annotations

import numpy as np

from rngd_jit.chip import LANES
from rngd_jit.dtypes import f32, i8, i16
from rngd_jit.isa.stages import Contract
from rngd_jit.machine import records
from rngd_jit.machine.adapters import adapt
from rngd_jit.machine.encoder import ONCE, Row
from rngd_jit.machine.engines.contraction import INTEGER_UNROLL, float_contraction, integer_contraction
from rngd_jit.machine.flow import Flow
from rngd_jit.machine.places import Stored, stacked
from rngd_jit.mapping import Level, walk
from rngd_jit.mapping.digits import only
from rngd_jit.mapping.terms import Terms, compact, normalize, size_of, split

LANE_GAP = 32
"""Elements between two lanes' weights, so that a depth of 2,048 does not put all 8 in one cache set."""


def contract(flow: Flow, stage: Contract, trf: Stored) -> None:
    columns, tree = split(stage.outer_packet.terms, stage.tree)
    kept, summed = compact(stage.kept_time.terms + columns), normalize(stage.summed_time.terms + tree)
    is_float = flow.dtype.is_float
    depth = size_of(summed) + (0 if is_float else -size_of(summed) % INTEGER_UNROLL)
    rows = _rows(flow, kept, summed, depth)
    weights = _weights(flow, stage, trf, kept, summed, depth)
    sums = flow.temporary((Level(kept, LANES), Level(stage.lane.terms)), bits=32)

    nest = walk((sums.as_stream[0], Level(kept)), rows.layout, weights.layout, sums.layout)
    loops: list[Row] = [
        (loop.trips, rows.distance(loop.stride), loop.strides[2], loop.strides[1])
        for loop in nest.within(1).merged().loops
    ]
    # The longest loop that keeps its weights goes innermost, where they stay in L1.
    inner = max((loop for loop in loops if not loop[3]), default=ONCE)
    encoder = flow.encoder
    extents = depth, LANES * depth if is_float else stage.lane.size * (depth + LANE_GAP), LANES
    ports = [
        encoder.proved_port(stored, nest, side, sums, extent)
        for side, (stored, extent) in enumerate(zip((rows, weights, sums), extents, strict=True))
    ]
    others = [loop for loop in loops if loop is not inner]
    others, pair = _paired(others) if is_float else (others, ONCE)
    outer = encoder.nest(others, inner, pair)
    loaded = encoder.loaded.get(rows.place, (0,) * len(ports[0]))
    record = np.array(
        [(depth, depth + LANE_GAP, encoder.slices - 1, outer, *ports, loaded)], records.CONTRACT
    )
    if is_float:
        name, engine = f"contract_float_{stage.tree}_{pair[0]}", float_contraction(stage.tree, pair[0])
    else:
        name, engine = (
            f"contract_i{rows.bits}_{stage.lane.size}",
            integer_contraction(rows.bits, stage.lane.size),
        )
    encoder.emit(name, engine, record, sums.slices, size_of(kept) * depth)
    flow.dtype, flow.time, flow.packet = stage.dtype, stage.time.terms, stage.packet.terms
    flow.rest(sums)


def _paired(loops: list[Row]) -> tuple[list[Row], Row]:
    """Splits off two sets of weights that meet the same rows, if a time broadcast has an even number."""
    for at, (trips, source, target, weights) in enumerate(loops):
        if source == 0 and trips % 2 == 0:
            rest = (trips // 2, 0, 2 * target, 2 * weights)
            return [*loops[:at], rest, *loops[at + 1 :]], (2, 0, target, weights)
    return loops, ONCE


def _rows(flow: Flow, kept: Terms, summed: Terms, depth: int) -> Stored:
    levels = (Level(only(kept, flow.time + flow.packet), depth), Level(summed))
    if flow.dtype == i8 and flow.is_at_rest:
        source = flow.sources[0]
        nest = walk((Level(flow.space, 0), *levels), source.layout)
        run = [(loop.trips, loop.stride) for loop in nest.within(2).merged().loops]
        if run == [(depth, 1)] and not nest.bounds and not flow.holes(source):
            return source
    if flow.dtype != i8:
        adapt(flow, f32 if flow.dtype.is_float else i16)
    return flow.arrange(levels, bytes(1))


def _weights(flow: Flow, stage: Contract, trf: Stored, kept: Terms, summed: Terms, depth: int) -> Stored:
    dtype, lane, sets = stage.weights.dtype, stage.lane.terms, only(kept, trf.terms)
    reader = Flow(flow.encoder, dtype, flow.space, flow.shift, trf.terms, ())
    reader.rest(trf)
    adapt(reader, f32 if dtype.is_float else i16)
    if dtype.is_float:
        return reader.arrange((Level(sets, depth * LANES), Level(summed, LANES), Level(lane)), bytes(1))
    pitch = depth + LANE_GAP
    dense = depth == size_of(summed) and reader.is_dense(stacked(sets, lane, summed))
    return reader.arrange(
        (Level(sets, stage.lane.size * pitch), Level(lane, pitch), Level(summed)), bytes(1), dense
    )
