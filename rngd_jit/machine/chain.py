"""Builds a chain: elementwise links that a stream passes through one cache-sized chunk at a time."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import attrs
import numpy as np

from rngd_jit.machine import records
from rngd_jit.machine.encoder import Encoder, Port, mover
from rngd_jit.machine.engines import fused, sequencer, vector
from rngd_jit.machine.engines.alu import SCALARS
from rngd_jit.machine.jit import compiled
from rngd_jit.machine.loops import ONCE, Row, joined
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
    constant_at: int = 0
    """The address of its chunk, if it is a constant."""
    origin: _Walk | None = None
    """If it is only what memory holds."""


class _Walk(NamedTuple):
    """A chain's way through memory."""

    stored: Stored
    port: Port
    loops: list[Row]

    @property
    def is_in_order(self) -> bool:
        return self.stored.bits > 4 and [loop[1] for loop in self.loops] in ([], [1])

    def memory(self, advances: bool) -> Value:
        return Value((*self.port[:-1], advances))


class _Link(NamedTuple):
    function: int | str
    """An address, or the name of an operation that fuses."""
    out: Value
    arguments: tuple[Value, ...]


@attrs.define
class _Fusion:
    """Operations that each take the result of the one before, and a constant or the one `third` value."""

    stream: Value
    out: Value
    third: Value | None = None
    steps: list[tuple[str, int, int]] = attrs.Factory(list)

    def add(self, link: _Link) -> bool:
        """Whether it could."""
        if not isinstance(link.function, str) or self.out not in link.arguments:
            return False
        stream_at = link.arguments.index(self.out)
        operand = link.arguments[1 - stream_at]
        if not operand.constant_at:
            if self.third not in (None, operand):
                return False
            self.third = operand
        self.steps.append((link.function, stream_at, operand.constant_at))
        self.out = link.out
        return True


class Chain:
    """`order` is the stream without its padding and broadcasts; every value in the chain follows it."""

    def __init__(self, encoder: Encoder, space: Terms, shift: int, order: Terms) -> None:
        self.encoder = encoder
        self.shape = Stored(Place(records.OWN, 0, 0), 32, space, shift, (Level(order),))
        self.order = order
        self._links: list[_Link] = []

    def temporary(self, bits: int) -> Stored:
        """Scratch memory that holds the stream in the chain's own order."""
        return self.encoder.temporary(bits, self.shape.space, self.shape.shift, self.shape.levels)

    def load(self, source: Stored) -> Value:
        found = self._reach(source)
        if found is None:
            staged = self.temporary(source.bits)
            self.encoder.copy(source, staged)
            return self.load(staged)
        if found.is_in_order:
            value = found.memory(advances=True)
        else:
            value = Value()
            self._stream(found, value, inward=True)
        value.origin = found
        return value

    def constant(self, element: np.generic) -> Value:
        place = self.encoder.constant(element.tobytes() * records.CHUNK)
        return Value(self.encoder.fixed_port(place), place.offset)

    def apply(self, name: str, *arguments: Value) -> Value:
        if name in fused.OPERATIONS:
            return self._link(name, *arguments)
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
        if value.origin and self._copy(value.origin, found):
            return
        if found.is_in_order and value.port is None:
            value.port = found.memory(advances=True).port
        else:
            self._stream(found, value, inward=False)
        self._fuse(bypassing=value if found.is_in_order and target.place.is_cold else None)
        self._emit()

    def _copy(self, source: _Walk, target: _Walk) -> bool:
        """A stream that nothing changes needs no registers, if one nest can walk both sides."""
        loops = joined(source.loops, target.loops)
        if loops is None or source.stored.bits != target.stored.bits or source.port[:2] == target.port[:2]:
            return False
        self.encoder.copy_along(source.stored.bits, loops, source.port, target.port, self.shape.slices)
        return True

    def _reach(self, stored: Stored) -> _Walk | None:
        """None if the walk has a ragged edge."""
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
        return None if stored.start * stored.bits % 8 else _Walk(stored, port, [r for r in rows if r[0] > 1])

    def _stream(self, way: _Walk, value: Value, inward: bool) -> None:
        """Adds the link that fetches a value, or commits it."""
        rows, spacing = [ONCE] * (2 - len(way.loops)) + way.loops, 2 if way.stored.bits == 4 else 1
        nest = np.array([self.encoder.nest(rows[:-2], *rows[-2:])], records.NEST)
        link = compiled(f"{'fetch' if inward else 'commit'}_{spacing}", sequencer.stream(spacing, inward))
        out, given = (value, way.memory(advances=False)) if inward else (way.memory(advances=False), value)
        addresses = self.encoder.keep(nest), mover(way.stored.bits)
        self._links.append(_Link(link.address, out, (given, *map(self._address, addresses))))

    def _address(self, address: int) -> Value:
        return Value(self.encoder.fixed_port(Place(records.CONSTANTS, address, 0)))

    def _link(self, function: int | str, *arguments: Value) -> Value:
        self._links.append(_Link(function, Value(), arguments))
        return self._links[-1].out

    def _fuse(self, bypassing: Value | None) -> None:
        """Replaces each run of named operations by one link."""
        uses = Counter(value for link in self._links for value in link.arguments)
        pending, self._links = self._links[::-1], []
        while pending:
            link = pending.pop()
            if isinstance(link.function, str):
                stream = link.arguments[bool(link.arguments[0].constant_at)]
                fusion = _Fusion(stream, stream)
                fusion.add(link)
                while pending and uses[fusion.out] == 1 and not fusion.out.port and fusion.add(pending[-1]):
                    pending.pop()
                steps = self.encoder.constant(fused.listed(fusion.steps, fusion.out is bypassing))
                arguments = stream, self._address(steps.offset), fusion.third or stream
                link = _Link(compiled("fused", fused.link).address, fusion.out, arguments)
            self._links.append(link)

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
