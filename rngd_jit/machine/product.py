"""Blocks a product of rows and sets of weights for the host's caches, and writes the engine's record."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rngd_jit.chip import FLIT_BYTES, LANES
from rngd_jit.machine import records
from rngd_jit.machine.encoder import ONCE, Encoder, Port
from rngd_jit.machine.engines import contraction as engine
from rngd_jit.machine.engines import packing, tiles
from rngd_jit.machine.engines.microkernels import Form
from rngd_jit.machine.operands import Offsets, Operand, offsets
from rngd_jit.machine.places import ALIGNMENT, Stored
from rngd_jit.mapping import Nest

GROUP_BYTES = 16 << 10
"""Of packed weights: half of a first-level cache."""
PANEL_BYTES = 128 << 10
"""Of packed rows, which stay in the second-level cache."""
STREAMED_BYTES = 4 << 10
"""The same for rows that are used only once. So few let the next ones arrive during the arithmetic."""
PREFETCH_BYTES = 8 << 10
MAX_KEPT_BYTES = 1 << 20
"""Of packed operands that a thread keeps from slice to slice: about a second-level cache."""


def round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


class _Side(NamedTuple):
    """The rows, or the weights."""

    operand: Operand
    port: Port
    starts: Offsets
    outputs: Offsets
    """Of each row or set, in elements of the operand and of the sums."""
    copies: int
    """If slices read the same cells, as in a ring, how many different ones a thread meets in turn. Else 0."""

    def nbytes(self, stride: int) -> int:
        return self.operand.stored.distance(stride) * self.operand.stored.bits // 8


class Product:
    """`nest` walks the slices and the kept digits, through the rows, the weights and the sums."""

    def __init__(
        self,
        encoder: Encoder,
        form: Form,
        nest: Nest,
        rows: Operand,
        weights: Operand,
        sums: Stored,
        depth: int,
    ) -> None:
        self.encoder, self.form, self.nest, self.sums, self.depth = encoder, form, nest, sums, depth
        if rows.order is not None and not form.is_float:  # integers are summed as the rows lie
            rows, weights = rows._replace(order=None), weights._replace(steps=weights.steps[rows.order])
        self.rows, self.weights = self._side(0, rows), self._in_sets(self._side(1, weights))
        self.batches = [
            (trips, self.rows.nbytes(left), 4 * out, self.weights.nbytes(right))
            for trips, _, (left, right, out), _ in nest.within(1).merged().loops
            if left and right
        ]
        self.count, sets = len(self.rows.starts), len(self.weights.starts)
        self.shape = min(tiles.shapes(form), key=lambda shape: self._cost(shape, self.count, sets))
        self.sets, is_streamed = round_up(sets, self.shape.sets), sets <= self.shape.sets
        # Rows that are used once come from memory, which is fastest read from end to end.
        deepest = GROUP_BYTES * (4 if is_streamed else 1) * 8 // (form.lanes * self.shape.sets * form.bits)
        self.block = _evenly(depth, deepest, packing.MAX_STEP)
        self.pitch = self.block * form.bits // 8 + ALIGNMENT  # with room for a set's first sums
        most = (STREAMED_BYTES if is_streamed else PANEL_BYTES) // self.pitch
        self.panel = _evenly(self.count, most, self.shape.rows)

    def _side(self, at: int, operand: Operand) -> _Side:
        """The loops that move only this operand are its own. One that moves neither counts as the rows'."""
        stored, loops = operand.stored, self.nest.within(1).loops
        own = [loop for loop in loops if not loop.strides[1 - at] and (not at or loop.strides[1])]
        starts = offsets((loop.trips, stored.distance(loop.strides[at])) for loop in own)
        outputs = offsets((loop.trips, loop.strides[2]) for loop in own)
        slices = self.nest.within(0).loops if stored.unit else ()
        shared = [n for n, loop in enumerate(slices) if not loop.strides[at]]
        copies = prod(loop.trips for loop in slices[shared[-1] + 1 :]) if shared else 0
        port = self.encoder.proved_port(stored, self.nest, at, self.sums, operand.extent)
        return _Side(operand, port, starts, outputs, copies)

    def _in_sets(self, side: _Side) -> _Side:
        """Each vector's worth of lanes is a set."""
        lanes = side.operand.lanes
        sets = lanes[:, None] if self.form.across else _padded(lanes, LANES).reshape(-1, LANES)
        outputs = np.add.outer(side.outputs, np.arange(len(sets)) * self.form.lanes).ravel()
        return side._replace(
            starts=np.add.outer(side.starts, sets).reshape(len(outputs), -1), outputs=outputs
        )

    @staticmethod
    def _cost(shape: tiles.Shape, rows: int, sets: int) -> int:
        """Products and loads, with those that an edge wastes."""
        each = 2 * shape.rows * shape.sets + shape.rows + shape.sets
        return -(-rows // shape.rows) * -(-sets // shape.sets) * each

    def emit(self) -> None:
        encoder, form, shape, sums = self.encoder, self.form, self.shape, self.sums
        pack = packing.pack_columns if form.across else packing.pack_lanes
        rows = self._operand(
            self.rows,
            packing.pack_rows,
            self.count,
            self.pitch,
            self.panel,
            form.across,
            self._pitch_in_place(),
        )
        weights = self._operand(self.weights, pack, self.sets, form.lanes * self.pitch, shape.sets, False)
        record = np.zeros(1, records.CONTRACT)
        record["rows"], record["weights"], record["nest"] = (
            rows,
            weights,
            encoder.nest(self.batches, ONCE, ONCE),
        )
        record["depth"], record["block"], record["group"] = self.depth, self.block, shape.sets
        record["panel"] = self.count if rows["whole_bytes"] or not rows["pack"] else self.panel
        record["multiply"], record["shape"] = engine.multiplier(form), tiles.shapes(form).index(shape)
        if form.across:
            record["unit_bits"], record["places_at"] = form.unit.bit_length() - 1, self._table(self._places())
        lanes = round_up(len(self.weights.operand.lanes) * (form.lanes if form.across else 1), form.lanes)
        record["target"] = encoder.proved_port(sums, self.nest, 2, sums, lanes)
        self._prefetch(
            record, [side for side, its in ((self.rows, rows), (self.weights, weights)) if not its["key"]]
        )
        work = self.nest.within(1).size * lanes // LANES * self.depth
        encoder.emit("contract", engine.contract, record, sums.slices, work)

    def _operand(
        self,
        side: _Side,
        pack: Callable[..., Any],
        number: int,
        pitch: int,
        part: int,
        whole: bool,
        in_place: int = 0,
    ) -> Any:
        """Its record. It is packed a `part` at a time, unless it must be `whole` or is worth keeping.

        With the pitch that it has `in_place`, it is packed only if it is worth keeping.
        """
        encoder, record, bits = self.encoder, np.zeros((), records.OPERAND), side.operand.stored.bits
        record["port"] = side.port
        record["number"], record["pitch"], record["lanes"] = number, pitch, side.starts[0].size
        record["step_bits"] = 0 if pack is packing.pack_columns else (FLIT_BYTES * 8 // bits).bit_length() - 1
        record["offsets_at"] = self._table(_padded(side.starts, tiles.MAX_SIDE) * bits // 8)
        record["outputs_at"] = self._table(_padded(side.outputs, tiles.MAX_SIDE) * 4)
        record["steps_at"] = self._table(_padded(side.operand.steps, 2) * bits // 8)
        pieces = prod(trips for trips, *_ in self.batches) * -(-self.depth // self.block)
        nbytes = records.ENTRY_BYTES + pieces * number * pitch
        is_kept = 0 < side.copies * nbytes <= MAX_KEPT_BYTES
        if in_place and not is_kept:
            record["pitch"] = in_place
        else:
            record["pack"] = engine.packer(pack, self.form, side.operand.dtype)
        if is_kept:
            record["key"] = encoder.keep(record)
            wanted = encoder.sizes.get(records.KEPT, records.ENTRY_BYTES) + side.copies * nbytes
            encoder.sizes[records.KEPT] = min(wanted, MAX_KEPT_BYTES + records.ENTRY_BYTES)
        record["whole_bytes"] = nbytes if is_kept or whole else 0
        record["packed"] = encoder.fixed_port(
            encoder.scratch(0 if is_kept else nbytes if whole else part * pitch)
        )
        return record

    def _pitch_in_place(self) -> int:
        """The bytes from row to row, if rows that are used once already lie as tiles read them. Else 0."""
        operand = self.rows.operand
        if self.sets != 1 or operand.stored.bits != 8 or not tiles.reads_in_place(self.form, self.shape):
            return 0
        gaps = np.unique(np.diff(self.rows.starts))
        is_even = len(gaps) == 1 and np.array_equal(operand.steps, np.arange(0, self.depth, FLIT_BYTES))
        return int(gaps[0]) if is_even else 0

    def _places(self) -> Offsets:
        """Where each unit of the depth is packed in a row, from the block in which it is summed."""
        summed, order, block = np.arange(0, self.depth, self.form.unit), self.rows.operand.order, self.block
        blocks, within = np.divmod(summed if order is None else np.argsort(order), block)
        places: Offsets = (blocks - summed // block) * self.count * self.pitch + within * self.form.bits // 8
        return places

    def _prefetch(self, record: NDArray[Any], sides: list[_Side]) -> None:
        """The larger of the operands that will come from memory, evenly over all the tiles."""
        found = max(map(self._ahead, sides), key=lambda ahead: ahead[-1], default=(self.rows.port, 0, 0))
        record["ahead"], record["slices_ahead"], nbytes = found
        count = prod(trips for trips, *_ in self.batches) * -(-self.count // self.shape.rows)
        count *= self.sets // self.shape.sets * tiles.prefetches(self.form, self.shape, self.depth)
        record["pace"], record["last_slice"] = min(-(-nbytes // count), ALIGNMENT), self.encoder.slices - 1

    def _ahead(self, side: _Side) -> tuple[Port, int, int]:
        """What is worth prefetching for an operand: where, how many slices on, and how many bytes."""
        stored = side.operand.stored
        nbytes = (int(side.starts.max() - side.operand.lanes.max()) + side.operand.extent) * stored.bits // 8
        if loaded := self.encoder.loaded.get(stored.place):  # in cache, as the next slice's should be
            return loaded, 1, nbytes
        if stored.place.space == records.OWN:
            return side.port, 0, 0
        if nbytes <= GROUP_BYTES:
            return side.port, 1, nbytes
        space, offset, *rest = side.port
        return (space, offset + PREFETCH_BYTES, *rest), 0, nbytes

    def _table(self, entries: Offsets) -> int:
        return self.encoder.constant(entries.astype(np.int64).tobytes()).offset


def _evenly(total: int, most: int, multiple: int) -> int:
    """The size of the fewest equal parts of about `most`."""
    return round_up(-(-total // -(-total // max(most, 1))), multiple)


def _padded(entries: Offsets, multiple: int) -> Offsets:
    """With the last again, so that an edge only repeats work."""
    return np.concatenate([entries, *[entries[-1:]] * (-len(entries) % multiple)])
