"""Encodes work as the records that engines decode, and turns a nest's outer level into per-slice tables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rngd_jit.errors import CapacityError, Location
from rngd_jit.isa.instructions import Index
from rngd_jit.isa.memory import SLICE_STRIDE
from rngd_jit.machine import records
from rngd_jit.machine.engines import moves, sequencer
from rngd_jit.machine.jit import compiled
from rngd_jit.machine.loops import ONCE as ONCE
from rngd_jit.machine.loops import Row as Row
from rngd_jit.machine.loops import tidied
from rngd_jit.machine.places import Place, Stored, aligned, allocate
from rngd_jit.mapping import Bound, Layout, Loop, Nest, walk
from rngd_jit.mapping.nest import reach
from rngd_jit.mapping.terms import Terms, size_of

MAX_SCRATCH_BYTES = 1 << 30
"""For one slice's share of one instruction. Only a stream that broadcasts DM a thousand times needs more."""

Port = tuple[int, ...]


class Step(NamedTuple):
    engine: int
    operands_at: int
    slices: int
    """A bit for each slice that runs it."""
    work: int
    """Roughly, the elements that one slice handles."""


BARRIER = Step(0, 0, 0, 0)
"""Among the steps: every slice must get here before any goes on."""


class Grid(NamedTuple):
    """A nest's loops over slices: (trips, slices per trip) for each, and the first slice."""

    loops: tuple[tuple[int, int], ...]
    first: int


@lru_cache(maxsize=1024)
def _table(grid: Grid, slices: int, strides: tuple[int, ...], origin: int) -> NDArray[np.int64]:
    """For each slice on the grid, `origin` plus its counters times `strides`; 0 for the others."""
    places, values = np.array([grid.first]), np.array([origin], np.int64)
    for (trips, step), stride in zip(grid.loops, strides, strict=True):
        places = np.add.outer(places, np.arange(trips) * step).ravel()
        values = np.add.outer(values, np.arange(trips) * stride).ravel()
    table = np.zeros(slices, np.int64)
    table[places] = values
    return table


def grid_of(nest: Nest, driver: Stored) -> Grid:
    unit = driver.unit or SLICE_STRIDE
    return Grid(
        tuple((loop.trips, loop.step // unit) for loop in nest.loops if loop.level == 0), driver.shift
    )


def _mask(live: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(live, bitorder="little").tobytes(), "little")


class Encoder:
    """Collects steps, and keeps alive every array whose address they hold."""

    def __init__(self, slices: int, own_bytes: int = records.HEADER_BYTES) -> None:
        self.slices = slices
        self.steps: list[Step] = []
        self.sizes = {records.OWN: own_bytes, records.RING_IN: 0, records.RING_OUT: 0}
        """The bytes that a run must provide for these spaces."""
        self.loaded: dict[Place, Port] = {}
        """For a thread's own tensors that were loaded in one piece, where from. A hint for prefetching."""
        self._scratch_start = self._scratch_end = own_bytes
        self._location: Location | None = None
        self._arrays: dict[int, tuple[NDArray[Any], int]] = {}
        self._constants: dict[bytes, Place] = {}
        self._trunk: Encoder | None = None

    def branch(self) -> Encoder:
        """One that goes on from here, and leaves this one as it is. It keeps this one's arrays alive."""
        other = copy(self)
        other.steps, other.sizes, other.loaded = [], dict(self.sizes), {}
        other._arrays, other._constants, other._trunk = {}, {}, self
        return other

    def begin(self, location: Location) -> None:
        """Starts an instruction, which may use all scratch memory again."""
        self._location, self._scratch_end = location, self._scratch_start

    def keep(self, array: NDArray[Any]) -> int:
        if id(array) not in self._arrays:
            self._arrays[id(array)] = array, array.ctypes.data
        return self._arrays[id(array)][1]

    def constant(self, data: bytes) -> Place:
        if data not in self._constants:
            array = allocate(len(data))
            array[:] = np.frombuffer(data, np.uint8)
            self._constants[data] = Place(records.CONSTANTS, self.keep(array), len(data))
        return self._constants[data]

    def scratch(self, nbytes: int) -> Place:
        place = Place(records.OWN, self._scratch_end, nbytes)
        self._scratch_end += aligned(nbytes)
        if self._scratch_end > MAX_SCRATCH_BYTES:
            raise CapacityError(
                f"emulating this pass needs {self._scratch_end:,} B for a slice's stream, and the limit is "
                f"{MAX_SCRATCH_BYTES:,} B; split it into shorter passes (estimate() has no such limit)",
                self._location,
            )
        self.sizes[records.OWN] = max(self.sizes[records.OWN], self._scratch_end)
        return place

    def temporary(self, bits: int, space: Terms, shift: int, levels: Layout) -> Stored:
        elements = max(size_of(level.terms) * level.weight for level in levels)
        return Stored(self.scratch(-(-elements * bits // 8)), bits, space, shift, levels)

    def emit(
        self, name: str, engine: Callable[..., int], record: NDArray[Any], slices: int, work: int
    ) -> None:
        self.steps.append(Step(compiled(name, engine).address, self.keep(record), slices, work))

    def nest(self, outer: Sequence[Row], rows: Row, run: Row) -> tuple[Any, ...]:
        loops = self.keep(np.array(list(reversed(outer)), records.LOOP)) if outer else 0
        return prod(loop[0] for loop in outer), len(outer), loops, rows, run

    def own_port(self, stored: Stored, advance: int = 0) -> Port:
        """Each slice's own part."""
        return self._port(stored, self._own_origins(stored), advance)

    def _own_origins(self, stored: Stored) -> NDArray[np.int64]:
        return _table(Grid(((self.slices, 1),), 0), self.slices, (stored.pitch,), 0)

    def _port(self, stored: Stored, origins: NDArray[np.int64], advance: int) -> Port:
        return (*stored.place[:3], stored.bits, self.keep(origins), stored.start, advance)

    def fixed_port(self, place: Place) -> Port:
        return self.own_port(Stored(place, 8, (), 0, ()))

    def _origins(self, stored: Stored, grid: Grid, strides: Sequence[int]) -> NDArray[np.int64]:
        return _table(grid, self.slices, tuple(map(stored.distance, strides)), stored.shift * stored.pitch)

    def port(self, stored: Stored, grid: Grid, strides: Sequence[int], advance: int = 0) -> Port:
        """The part that each slice of a grid works on, given the strides of the grid's loops."""
        if stored.unit:
            origins = self._origins(stored, grid, strides)
        elif stored.is_lifted:
            origins = self._own_origins(stored) + _table(grid, self.slices, tuple(strides), 0)
        else:
            origins = self._own_origins(stored)
        return self._port(stored, origins, advance)

    def proved_port(
        self, stored: Stored, nest: Nest, side: int, driver: Stored, run: int, advance: int = 0
    ) -> Port:
        """The port of an engine that checks nothing: the whole nest, and `run` elements on, lie inside."""
        strides = [loop.strides[side] for loop in nest.loops if loop.level == 0]
        inner = [loop for loop in nest.loops if loop.level]
        grid = grid_of(nest, driver)
        if stored.unit:
            origin = int(self._origins(stored, grid, strides).max())
        else:
            origin = (driver.slices.bit_length() - 1) * stored.pitch
        end = (
            origin
            + stored.start
            + reach(inner, [stored.distance(loop.strides[side]) for loop in inner])
            + run
        )
        if end * stored.bits > 8 * stored.place.nbytes:
            raise out_of_bounds(self._location)
        return self.port(stored, grid, strides, advance)

    def copy(self, source: Stored, target: Stored) -> None:
        """Writes each live cell of `target`, in the slice that holds it."""
        self.move(walk(target.as_stream, source.layout), target, source, into_driver=True)

    def fill(self, target: Stored, element: bytes) -> None:
        self.copy(Stored(self.constant(element), target.bits, (), 0, ()), target)

    def fill_bytes(
        self, place: Place, nbytes: int, slices: int, value: Place, loops: Sequence[Row] = ()
    ) -> None:
        """Repeats the bytes at `value` over each slice's part of a place, at each trip of `loops`."""
        record = self._filling(place, nbytes, value, value.nbytes, loops)
        self.emit("copy", sequencer.copy, record, slices, nbytes)

    def poison(self, place: Place, nbytes: int, slices: int, seed: Place, loops: Sequence[Row] = ()) -> None:
        """`fill_bytes` with the poison at `seed`."""
        self.emit("poison", sequencer.poison, self._filling(place, nbytes, seed, 1, loops), slices, nbytes)

    def _filling(
        self, place: Place, nbytes: int, value: Place, unit: int, loops: Sequence[Row]
    ) -> NDArray[Any]:
        source, target = (self.own_port(Stored(where, 8 * unit, (), 0, ())) for where in (value, place))
        nest = self.nest(loops[:-1], loops[-1] if loops else ONCE, (nbytes // unit, 0, 1, 0))
        return _plain_copy(8 * unit, nest, source, target)

    def copy_along(self, bits: int, loops: Sequence[Row], source: Port, target: Port, slices: int) -> None:
        *outer, rows, run = tidied(loops)
        record = _plain_copy(bits, self.nest(outer, rows, run), source, target)
        self.emit("copy", sequencer.copy, record, slices, prod(loop[0] for loop in loops))

    def move(
        self,
        nest: Nest,
        driver: Stored,
        other: Stored,
        into_driver: bool,
        index: tuple[Index, Stored] | None = None,
        grid: Grid | None = None,
    ) -> None:
        """Copies along a nest. Its steps are `driver`'s, and its strides `other`'s and then the index's."""
        grid = grid or grid_of(nest, driver)
        spatial = [at for at, loop in enumerate(nest.loops) if loop.level == 0]
        ports = [self.port(driver, grid, [nest.loops[at].step for at in spatial])]
        for side, stored in enumerate((other, index[1]) if index else (other,)):
            ports.append(self.port(stored, grid, [nest.loops[at].strides[side] for at in spatial]))
        rooms = [
            _table(grid, self.slices, tuple(-bound.weights[at] for at in spatial), bound.limit)
            for bound in nest.bounds
        ]
        live = _table(grid, self.slices, (0,) * len(spatial), 1) > 0
        for room in rooms:
            live &= room > 0
        local = _innermost_pair(nest)
        rows: list[Row] = []
        for loop in local.loops:
            far, key = other.distance(loop.stride), index[1].distance(loop.strides[1]) if index else 0
            rows.append(
                (loop.trips, far, loop.step, key) if into_driver else (loop.trips, loop.step, far, key)
            )
        if not rooms and not index and driver.place != other.place:
            rows = tidied(rows)
        weights_at = rooms_at = 0
        if rooms:
            weights_at = self.keep(np.array([bound.weights[::-1] for bound in local.bounds], np.int64))
            rooms_at = self.keep(np.column_stack(rooms))
        picks = (0, 0, 0, 0)
        if index:
            shifts = (index[0].stride, 0) if into_driver else (0, index[0].stride)
            picks = (index[0].rows, index[0].scale, *shifts)
        source, target = (ports[1], ports[0]) if into_driver else ports[:2]
        if (
            into_driver
            and not driver.place.pitch
            and other.place.space >= records.FIRST_HBM
            and rows[-2] == ONCE
        ):
            self.loaded[driver.place] = source
        record = (len(rooms), weights_at, rooms_at, *picks, self.nest(rows[:-2], *rows[-2:]), source, target)
        self.emit(
            "copy",
            sequencer.copy,
            np.array([(mover(other.bits if into_driver else driver.bits), *record, ports[-1])], records.COPY),
            _mask(live),
            local.size,
        )


def mover(bits: int) -> int:
    """The address of the engine that moves rectangles of such cells."""
    return int(compiled(f"move_{bits}", moves.mover(bits)).address)


def _plain_copy(bits: int, nest: tuple[Any, ...], source: Port, target: Port) -> NDArray[Any]:
    """With no bounds and no index."""
    return np.array([(mover(bits), 0, 0, 0, 0, 0, 0, 0, nest, source, target, target)], records.COPY)


def _innermost_pair(nest: Nest) -> Nest:
    """One slice's loops, merged, ending in two that do not step through an index."""
    order = [at for at, loop in enumerate(nest.loops) if loop.level]
    bounds = tuple(Bound(tuple(bound.weights[at] for at in order), bound.limit) for bound in nest.bounds)
    loops, bounds = Nest(tuple(nest.loops[at]._replace(level=1) for at in order), bounds).merged()
    while len(loops) < 2 or any(any(loop.strides[1:]) for loop in loops[-2:]):
        at = len(loops) - 1 if loops and not any(loops[-1].strides[1:]) else len(loops)
        loops = (*loops[:at], Loop(1, 0, (0, 0), 1), *loops[at:])
        bounds = tuple(Bound((*b.weights[:at], 0, *b.weights[at:]), b.limit) for b in bounds)
    return Nest(loops, bounds)


def out_of_bounds(location: Location | None) -> CapacityError:
    return CapacityError(
        "this reaches past the end of its tensor: a reshape has made live what a tile or a view's padding "
        "only pretended to hold",
        location,
    )
