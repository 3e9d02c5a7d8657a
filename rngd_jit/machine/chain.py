"""Builds a chain: elementwise links that a stream passes through one cache-sized chunk at a time."""

from __future__ import annotations

import attrs
import numpy as np

from rngd_jit.machine import records
from rngd_jit.machine.encoder import ONCE, Encoder, Port, Row
from rngd_jit.machine.engines import sequencer, vector
from rngd_jit.machine.engines.alu import SCALARS
from rngd_jit.machine.jit import compiled
from rngd_jit.machine.places import Place, Stored
from rngd_jit.mapping import Level, walk
from rngd_jit.mapping.digits import missing
from rngd_jit.mapping.sequencer import has_copies, split_groups
from rngd_jit.mapping.terms import Terms, size_of

REGISTER_BYTES = 4 * records.CHUNK


@attrs.define(eq=False)
class Value:
    """A chunk of a stream. One with no port yet gets a register."""

    port: Port | None = None


class Chain:
    """`order` is the stream without its padding and broadcasts; every value in the chain follows it."""

    def __init__(self, encoder: Encoder, space: Terms, shift: int, order: Terms) -> None:
        self.encoder = encoder
        self.shape = Stored(Place(records.OWN, 0, 0), 32, space, shift, (Level(order),))
        self.order = order
        self._links: list[tuple[int, Value, tuple[Value, ...]]] = []

    def temporary(self, bits: int) -> Stored:
        """Scratch memory that holds the stream in the chain's own order."""
        return self.encoder.temporary(bits, self.shape.space, self.shape.shift, self.shape.levels)

    def load(self, source: Stored) -> Value:
        found = self._reach(source)
        if found is None:
            staged = self.temporary(source.bits)
            self.encoder.copy(source, staged)
            return self.load(staged)
        memory, nest = found
        if nest is None:
            return memory
        return self._link(
            compiled(f"fetch_{source.bits}", sequencer.stream(source.bits, True)).address, memory, nest
        )

    def constant(self, element: np.generic) -> Value:
        return Value(self.encoder.fixed_port(self.encoder.constant(element.tobytes() * records.CHUNK)))

    def apply(self, name: str, *arguments: Value) -> Value:
        return self._link(compiled(name, vector.elementwise(*SCALARS[name])).address, *arguments)

    def look_up(self, keys: Value, table: np.ndarray) -> Value:
        link = compiled(f"lookup_{table.itemsize}", vector.lookup(np.dtype(f"u{table.itemsize}").type))
        return self._link(
            link.address, keys, Value(self.encoder.fixed_port(self.encoder.constant(table.tobytes())))
        )

    def finish(self, value: Value, target: Stored) -> None:
        """Writes `value` to the live cells of `target`, and emits the chain."""
        whole = self.shape.space + self.order, target.space + target.terms
        once_each = not missing(*whole) and not missing(*whole[::-1])
        once_each &= not any(map(has_copies, target.terms))
        # Only a walk in the target's own order can follow a group that the target alone splits.
        once_each &= split_groups(target.layout) <= split_groups(self.shape.layout)
        found = self._reach(target) if once_each or target.levels == self.shape.levels else None
        if found is None:
            staged = self.temporary(target.bits)
            self.finish(value, staged)
            self.encoder.copy(staged, target)
            return
        memory, nest = found
        if nest is None and value.port is None:
            value.port = memory.port
        else:
            if nest is None:
                memory, nest = (
                    Value((*(memory.port or ())[:-1], 0)),
                    self._nest([(size_of(self.order), 1, 0, 0)]),
                )
            link = compiled(f"commit_{target.bits}", sequencer.stream(target.bits, False))
            self._links.append((link.address, memory, (value, nest)))
        self._emit()

    def _reach(self, stored: Stored) -> tuple[Value, Value | None] | None:
        """The memory, and its nest unless it lies in order. None if the walk has a ragged edge."""
        count = size_of(self.order)
        if stored.levels == self.shape.levels and not stored.unit and stored.place.space == records.OWN:
            rows: list[Row] = [(count, 1, 0, 0)]
            port = self.encoder.own_port(stored)
            if (stored.start + count) * stored.bits > 8 * stored.place.nbytes:
                return None
        else:
            nest = walk(self.shape.as_stream, stored.layout)
            if nest.bounds or (stored.bits == 4 and stored.unit):
                return None
            port = self.encoder.proved_port(stored, nest, 0, self.shape, run=1)
            rows = [
                (loop.trips, stored.distance(loop.stride), 0, 0) for loop in nest.within(1).merged().loops
            ]
        if stored.start * stored.bits % 8:
            return None
        if stored.bits > 4 and rows in ([], [(count, 1, 0, 0)]):
            return Value((*port[:-1], 1)), None
        return Value(port), self._nest(rows)

    def _nest(self, rows: list[Row]) -> Value:
        rows = [ONCE, ONCE, *rows] if len(rows) < 2 else rows
        record = np.array(
            [self.encoder.nest([row for row in rows[:-2] if row != ONCE], *rows[-2:])], records.NEST
        )
        return Value(
            self.encoder.fixed_port(Place(records.CONSTANTS, self.encoder.keep(record), record.nbytes))
        )

    def _link(self, function: int, *arguments: Value) -> Value:
        self._links.append((function, Value(), arguments))
        return self._links[-1][1]

    def _emit(self) -> None:
        last_use = {value: at for at, (_, _, arguments) in enumerate(self._links) for value in arguments}
        registers: set[Value] = set()
        free: list[Port | None] = []
        links = []
        for at, (function, out, arguments) in enumerate(self._links):
            if out.port is None:
                out.port = (
                    free.pop() if free else self.encoder.fixed_port(self.encoder.scratch(REGISTER_BYTES))
                )
                registers.add(out)
            free += [
                value.port
                for value in dict.fromkeys(arguments)
                if value in registers and last_use[value] == at
            ]
            links.append((function, out.port, *(value.port for value in (arguments * 3)[:3])))
        count = size_of(self.order)
        record = np.array(
            [(count, len(links), self.encoder.keep(np.array(links, records.LINK)))], records.CHAIN
        )
        self.encoder.emit("chain", vector.chain, record, self.shape.slices, count * len(links))
