"""Encodes the contraction engine as rows times sets of weights, whose depth is the summed digits.

Usually the stream gives the rows, and the TRF's lanes lie across the host's vectors. Where a packet is not
summed its columns do, and the two change places.
"""

from __future__ import annotations

from math import prod
from typing import Any, NamedTuple

import numpy as np

from rngd_jit.chip import FLIT_BYTES, LANES
from rngd_jit.dtypes import DType
from rngd_jit.isa.stages import Contract
from rngd_jit.machine import operands, records
from rngd_jit.machine.encoder import ONCE, Encoder, Port
from rngd_jit.machine.engines import contraction as engine
from rngd_jit.machine.engines import microkernels, packing, tiles
from rngd_jit.machine.engines.microkernels import Form
from rngd_jit.machine.flow import Flow
from rngd_jit.machine.operands import Offsets, Operand, Request, held_as, offsets
from rngd_jit.machine.places import ALIGNMENT, Stored
from rngd_jit.mapping import Level, Nest, walk
from rngd_jit.mapping.digits import only
from rngd_jit.mapping.sequencer import split_groups
from rngd_jit.mapping.terms import compact, normalize, size_of, split

GROUP_BYTES = 16 << 10
"""Of packed weights: half of a first-level cache."""
PANEL_BYTES = 128 << 10
"""Of packed rows, which stay in the second-level cache."""
STREAMED_BYTES = 2 << 10
"""The same for rows that are used only once. So few let the next ones arrive during the arithmetic."""
PREFETCH_BYTES = 8 << 10


class _Side(NamedTuple):
    """The rows, or the weights."""

    operand: Operand
    dtype: DType
    port: Port
    starts: Offsets
    outputs: Offsets
    """Of each row or set, in elements of the operand and of the sums."""
    copies: int
    """If slices read the same cells, as in a ring, how many different ones a thread meets in turn. Else 0."""


def contract(flow: Flow, stage: Contract, trf: Stored) -> None:
    columns, tree = split(stage.outer_packet.terms, stage.tree)
    time, summed = stage.kept_time.terms, normalize(stage.summed_time.terms + tree)
    across = stage.tree == 1 and size_of(compact(columns)) >= LANES and not only(columns, trf.terms)
    across = across and not split_groups((Level(time), Level(stage.lane.terms), Level(columns)))
    form = Form.of(
        microkernels.chosen(), held_as(flow.dtype), held_as(stage.weights.dtype), stage.tree, across
    )
    # An integer row is whole units, and whole bytes of i4.
    depth = _round_up(size_of(summed), 1 if form.is_float else 8)
    kept = compact(time + (stage.lane.terms if across else columns))
    lanes = compact(columns) if across else stage.lane.terms

    held = Flow(flow.encoder, stage.weights.dtype, flow.space, flow.shift, trf.terms, ())
    held.rest(trf)
    rows, weights = (held, flow) if across else (flow, held)
    found = operands.locate(
        kept,
        Request(rows, only(kept, rows.time + rows.packet), (), summed, depth, any_order=across),
        Request(
            weights, only(kept, weights.time + weights.packet), lanes, summed, depth, form.lanes * across
        ),
    )
    sums = flow.temporary((Level(kept, _round_up(size_of(lanes), form.lanes)), Level(lanes)), bits=32)
    nest = walk((sums.as_stream[0], Level(kept)), *(each.stored.layout for each in found), sums.layout)
    left, right = (
        _side(flow.encoder, nest, at, found[at], held_as(each.dtype), sums)
        for at, each in enumerate((rows, weights))
    )
    _emit(flow.encoder, form, nest, left, right, sums, depth)
    flow.dtype, flow.time, flow.packet = stage.dtype, stage.time.terms, stage.packet.terms
    flow.rest(sums)


def _round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


def _side(encoder: Encoder, nest: Nest, at: int, operand: Operand, dtype: DType, sums: Stored) -> _Side:
    """The loops that move only this operand are its own. One that moves neither counts as the rows'."""
    stored = operand.stored
    own = [loop for loop in nest.within(1).loops if not loop.strides[1 - at] and (not at or loop.strides[1])]
    starts = offsets((loop.trips, stored.distance(loop.strides[at])) for loop in own)
    outputs = offsets((loop.trips, loop.strides[2]) for loop in own)
    slices = nest.within(0).loops if stored.unit else ()
    shared = [n for n, loop in enumerate(slices) if not loop.strides[at]]
    copies = prod(loop.trips for loop in slices[shared[-1] + 1 :]) if shared else 0
    return _Side(
        operand, dtype, encoder.proved_port(stored, nest, at, sums, operand.extent), starts, outputs, copies
    )


def _shape(form: Form, rows: int, sets: int) -> tiles.Shape:
    def cost(shape: tiles.Shape) -> int:
        """Products and loads, with those that an edge wastes. Weights are the larger loads."""
        each = 2 * shape.rows * shape.sets + shape.rows + (3 if form.across else 1) * shape.sets
        return -(-rows // shape.rows) * -(-sets // shape.sets) * each

    return min(tiles.shapes(form), key=cost)


def _evenly(total: int, most: int, multiple: int) -> int:
    """The size of the fewest equal parts of about `most`."""
    return _round_up(-(-total // -(-total // max(most, 1))), multiple)


def _emit(
    encoder: Encoder, form: Form, nest: Nest, rows: _Side, weights: _Side, sums: Stored, depth: int
) -> None:
    lanes, order = weights.operand.lanes, rows.operand.order
    if form.across:  # each run of columns is a set
        outputs = np.add.outer(weights.outputs, np.arange(len(lanes)) * form.lanes).ravel()
        weights = weights._replace(starts=np.add.outer(weights.starts, lanes).ravel(), outputs=outputs)
    else:
        weights = weights._replace(starts=np.add.outer(weights.starts, _padded(lanes, LANES)))
    if order is not None and not form.is_float:  # integers are summed as the rows lie
        weights = weights._replace(operand=weights.operand._replace(steps=weights.operand.steps[order]))
        order = None
    shape = _shape(form, len(rows.starts), len(weights.starts))
    # Rows that are used once come from memory, which is fastest read from end to end.
    group_bytes = GROUP_BYTES * (1 if len(weights.starts) > shape.sets else 4)
    block = _evenly(depth, group_bytes * 8 // (form.lanes * shape.sets * form.bits), packing.MAX_STEP)
    pitch = block * form.bits // 8 + ALIGNMENT  # an odd number of cache lines, with room for the first sums
    batches = [
        (loop.trips, _bytes(rows, loop.strides[0]), 4 * loop.strides[2], _bytes(weights, loop.strides[1]))
        for loop in nest.within(1).merged().loops
        if loop.strides[0] and loop.strides[1]
    ]
    pieces = prod(trips for trips, *_ in batches) * -(-depth // block)

    count, sets = len(rows.starts), _round_up(len(weights.starts), shape.sets)
    panel = _evenly(count, (PANEL_BYTES if sets > shape.sets else STREAMED_BYTES) // pitch, shape.rows)
    left = _operand(encoder, form, rows, packing.pack_rows, count, pitch, panel, pieces, form.across)
    pack = packing.pack_columns if form.across else packing.pack_lanes
    right = _operand(encoder, form, weights, pack, sets, form.lanes * pitch, shape.sets, pieces, False)

    record = np.zeros(1, records.CONTRACT)
    record["rows"], record["weights"], record["nest"] = left, right, encoder.nest(batches, ONCE, ONCE)
    record["depth"], record["block"], record["group"] = depth, block, shape.sets
    record["panel"] = count if left["whole_bytes"] else panel
    record["multiply"], record["shape"] = engine.multiplier(form), tiles.shapes(form).index(shape)
    if form.across:
        record["unit_bits"] = form.unit.bit_length() - 1
        record["places_at"] = _table(encoder, _places(form, order, depth, block, count * pitch))
    record["target"] = encoder.proved_port(sums, nest, 2, sums, sums.levels[0].weight)
    tiles_run = pieces // -(-depth // block) * -(-count // shape.rows) * sets // shape.sets
    record["ahead"], record["slices_ahead"], nbytes = max(
        (_ahead(encoder, side) for side, kept in ((rows, left), (weights, right)) if not kept["key"]),
        key=lambda ahead: ahead[-1],
        default=(rows.port, 0, 0),
    )
    record["pace"] = min(-(-nbytes // (tiles_run * tiles.prefetches(form, shape, depth))), ALIGNMENT)
    record["last_slice"] = encoder.slices - 1
    work = nest.within(1).size * sums.levels[0].weight // LANES * depth
    encoder.emit("contract", engine.contract, record, sums.slices, work)


def _operand(
    encoder: Encoder,
    form: Form,
    side: _Side,
    pack: Any,
    number: int,
    pitch: int,
    part: int,
    pieces: int,
    whole: bool,
) -> Any:
    """Its record. It is packed a `part` at a time, unless it must be `whole` or is worth keeping."""
    record, bits = np.zeros((), records.OPERAND), side.dtype.bits
    record["pack"], record["port"] = engine.packer(pack, form, side.dtype), side.port
    record["number"], record["pitch"], record["lanes"] = number, pitch, side.starts[0].size
    record["step_bits"] = 0 if pack is packing.pack_columns else (FLIT_BYTES * 8 // bits).bit_length() - 1
    record["offsets_at"] = _table(encoder, _padded(side.starts, tiles.MAX_SIDE) * bits // 8)
    record["outputs_at"] = _table(encoder, _padded(side.outputs, tiles.MAX_SIDE) * 4)
    record["steps_at"] = _table(encoder, _padded(side.operand.steps, 2) * bits // 8)
    nbytes = records.ENTRY_BYTES + pieces * number * pitch
    is_kept = 0 < side.copies * nbytes < records.KEPT_BYTES
    if is_kept:
        record["key"] = encoder.keep(record)
        if records.KEPT not in encoder.sizes:  # it takes its bytes from OWN, above all scratch so far
            encoder.sizes[records.KEPT] = 0
            encoder.sizes[records.OWN] += records.KEPT_BYTES
    record["whole_bytes"] = nbytes if is_kept or whole else 0
    record["packed"] = encoder.fixed_port(
        encoder.scratch(0 if is_kept else nbytes if whole else part * pitch)
    )
    return record


def _ahead(encoder: Encoder, side: _Side) -> tuple[Port, int, int]:
    """What is worth prefetching for an operand: where, how many slices on, and how many bytes."""
    stored = side.operand.stored
    nbytes = (int(side.starts.max()) + side.operand.extent) * stored.bits // 8
    if loaded := encoder.loaded.get(
        stored.place
    ):  # it has just come into the cache, as the next slice's must
        return loaded, 1, nbytes
    if stored.place.space == records.OWN:
        return side.port, 0, 0
    if nbytes <= GROUP_BYTES:
        return side.port, 1, nbytes
    space, offset, *rest = side.port
    return (space, offset + PREFETCH_BYTES, *rest), 0, nbytes


def _places(form: Form, order: Offsets | None, depth: int, block: int, block_bytes: int) -> Offsets:
    """Where each unit of the depth is packed in a row, from the start of the block in which it is summed."""
    summed = np.arange(0, depth, form.unit)
    held = summed if order is None else np.argsort(order)
    return (held // block - summed // block) * block_bytes + held % block * form.bits // 8


def _bytes(side: _Side, stride: int) -> int:
    return side.operand.stored.distance(stride) * side.dtype.bits // 8


def _padded(entries: Offsets, multiple: int) -> Offsets:
    """With the last again, so that an edge only repeats work."""
    return np.concatenate([entries, *[entries[-1:]] * (-len(entries) % multiple)])


def _table(encoder: Encoder, entries: Offsets) -> int:
    return encoder.constant(entries.astype(np.int64).tobytes()).offset
