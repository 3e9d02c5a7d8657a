"""Between a logical host array, with one dimension per axis, and a tensor's bytes on the device."""

from __future__ import annotations

from functools import lru_cache
from math import prod

import numpy as np

from rngd_jit.dtypes import DType
from rngd_jit.errors import MappingError
from rngd_jit.forking import lazy
from rngd_jit.isa.memory import View
from rngd_jit.mapping import Level, Nest, Padding, m, walk
from rngd_jit.mapping.digits import digits, extents
from rngd_jit.mapping.terms import Group, Symbol, Terms, has_padding, size_of
from rngd_jit.runtime.census import Census
from rngd_jit.runtime.values import Array, Bytes

NIBBLE = 0xF


def layout_of(view: View) -> HostLayout:
    """The layout of a view whose buffer is given unit after unit: chips for HBM, and otherwise slices."""
    axes = m[view.space, view.element].axes
    return _layout(view.dtype, view.space.terms, view.element.terms, axes, _pitch(view))


def start_of(view: View) -> int:
    """The view's first position in those bytes, in elements."""
    return view.shift * _pitch(view) + view.offset


def _pitch(view: View) -> int:
    return view.dtype.elements(view.buffer.nbytes)


class HostLayout:
    """Moves cells between the two forms. `pitch` is the distance between units, in elements.

    Cells are moved at the width of the host's type, so 4-bit ones are packed last and unpacked first.
    """

    def __init__(
        self, dtype: DType, space: Terms, element: Terms, axes: tuple[Symbol, ...], pitch: int
    ) -> None:
        self.dtype, self.axes = dtype, axes
        self._space, self._element, self._pitch = space, element, pitch
        self._width = dtype.numpy.itemsize
        self._packed = dtype.bits == 4 and not dtype.in_stream_only
        self._positions = size_of(space) * pitch
        self._nests = self._derive_nests()
        if self._nests:
            counts = extents(space + element)
            self.shape = tuple(counts.get(axis, 1) for axis in axes)
        else:
            self.shape = tuple(int(rank.max()) + 1 for rank in self._ranks[1])

    def _derive_nests(self) -> tuple[Nest, Nest] | None:
        """For upload and download. None if axes that are padded or cut as one leave no loops to walk."""
        terms = self._space + self._element
        counts = extents(terms)
        if any(isinstance(atom, Group) for atom in counts):
            return None
        logical, weight = [], prod(counts.values())
        for axis in self.axes:
            weight //= counts.get(axis, 1)
            logical.append(Level(tuple(term for term in digits(terms) if term.atom == axis), weight))
        every = (Level(self._space, self._pitch), Level(self._element))
        first = tuple(Level(_first_copy(level.terms), level.weight) for level in every)
        try:
            return walk(every, tuple(logical)).merged(), walk(first, tuple(logical)).merged()
        except MappingError:
            return None

    @lazy
    def _ranks(self) -> tuple[Array, list[Array]]:
        positions, ranks = Census(self._space + self._element).ranks(self.axes)
        unit, position = np.divmod(positions, size_of(self._element))
        return unit * self._pitch + position, ranks

    def _scattered(self) -> tuple[Array, Array]:
        """The live positions on the device, and the logical cell of each."""
        positions, ranks = self._ranks
        return positions, np.ravel_multi_index(ranks, self.shape) if ranks else np.zeros_like(positions)

    @lazy
    def _in_order(self) -> bool:
        """Whether the logical cells are the first positions on the device, each once and in order."""
        if not self._nests or self._nests[0].size != prod(self.shape):
            return False
        return not self._nests[0].bounds and all(loop.step == loop.stride for loop in self._nests[0].loops)

    @property
    def is_verbatim(self) -> bool:
        """Whether a contiguous host array has the very bytes that the device does."""
        return self._in_order and not self._packed and prod(self.shape) == self._positions

    def to_device(self, array: Array) -> Bytes:
        """New bytes, from a contiguous array of the right type and size. Undefined padding holds poison."""
        from rngd_jit import machine

        cells: Bytes = machine.allocate(self._positions * self._width)
        if not self._in_order or array.nbytes < cells.size:
            self._fill_padding(cells, machine.POISON)
        self._put(array, cells)
        return _packed(cells, machine.allocate(cells.size // 2)) if self._packed else cells

    def write(self, array: Array, data: Bytes, start: int = 0) -> None:
        """Puts such an array in the live cells of `data`, from element `start`, and leaves all others."""
        cells = _unpacked(data) if self._packed else data
        self._put(array, cells[start * self._width :])
        if self._packed:
            _packed(cells, data)

    def _put(self, array: Array, cells: Bytes) -> None:
        from rngd_jit import machine

        logical = array.reshape(-1).view(np.uint8)
        if self._in_order:
            cells[: logical.size] = logical
        elif self._nests:
            machine.relayout(self._nests[0], 8 * self._width, cells, logical, True)
        else:
            positions, sources = self._scattered()
            cells.reshape(-1, self._width)[positions] = logical.reshape(-1, self._width)[sources]

    def agrees_with(self, other: HostLayout) -> bool:
        """Whether each logical cell, counted in row-major order, has the same positions in both."""
        if self._nests and other._nests and not (self._nests[0].bounds or other._nests[0].bounds):
            return self._nests[0] == other._nests[0]
        return all(map(np.array_equal, self._scattered(), other._scattered()))

    def _fill_padding(self, cells: Bytes, poison: int) -> None:
        terms, size = self._space + self._element, size_of(self._element)
        if size == self._pitch and not self.has(*Padding):
            return
        if self._packed:
            cells[::2], cells[1::2] = poison & NIBBLE, poison >> 4
        else:
            cells.fill(poison)
        if has_padding(terms, Padding.Zero):
            census = Census(terms)
            units = cells.view(f"u{self._width}").reshape(-1, self._pitch)[:, :size]
            np.copyto(units, 0, where=census.flat(census.padding[Padding.Zero]).reshape(units.shape))

    def has(self, *kinds: Padding) -> bool:
        """Whether there is padding of any of these kinds."""
        return any(has_padding(self._space + self._element, kind) for kind in kinds)

    def padding(self, *kinds: Padding) -> Bytes:
        """The bits of the device's bytes that are padding of these kinds."""
        terms, cells = self._space + self._element, np.zeros(self._positions, np.bool_)
        if self.has(*kinds):
            census, units = Census(terms), cells.reshape(-1, self._pitch)[:, : size_of(self._element)]
            for kind in kinds:
                units |= census.flat(census.padding[kind]).reshape(units.shape)
        bits = cells.view(np.uint8)
        if self._packed:
            return bits[::2] * np.uint8(NIBBLE) | bits[1::2] * np.uint8(NIBBLE << 4)
        return (bits * np.uint8(0xFF)).repeat(self._width)

    def marked(self, bits: Bytes, start: int = 0) -> Array:
        """Which logical cells have any bit set, in bytes that are laid out as the device's are."""
        return np.asarray(self.to_host(bits, start, copy=False).view(f"u{self._width}") != 0)

    def to_host(self, data: Bytes, start: int = 0, copy: bool = True) -> Array:
        """The logical array at element `start` of `data`. Without `copy` the two may share memory."""
        from rngd_jit import machine

        if self._packed:
            data, copy = _unpacked(data), False
        cells, nbytes = data[start * self._width :], prod(self.shape) * self._width
        if self._in_order:
            # A small part is copied anyway, so that it does not keep the whole alive.
            logical = cells[:nbytes].copy() if copy or 2 * nbytes < data.size else cells[:nbytes]
        else:
            # Zeros, for the cells of the logical box that a mapping cut off its boundaries does not hold.
            logical = np.zeros(nbytes, np.uint8)
            if self._nests:
                machine.relayout(self._nests[1], 8 * self._width, cells, logical, False)
            else:
                positions, targets = self._scattered()
                targets, first = np.unique(targets, return_index=True)
                logical.reshape(-1, self._width)[targets] = cells.reshape(-1, self._width)[positions[first]]
        return logical.view(self.dtype.numpy).reshape(self.shape)


_layout = lru_cache(maxsize=256)(HostLayout)


def _unpacked(data: Bytes) -> Bytes:
    nibbles = np.empty(2 * data.size, np.uint8)
    np.bitwise_and(data, NIBBLE, out=nibbles[::2])
    np.right_shift(data, 4, out=nibbles[1::2])
    return nibbles


def _packed(nibbles: Bytes, into: Bytes) -> Bytes:
    np.left_shift(nibbles[1::2], 4, out=into)
    nibbles &= NIBBLE
    into |= nibbles[::2]
    return into


def _first_copy(terms: Terms) -> Terms:
    """With each broadcast cut down to its first position, and the rest of it padding."""
    return tuple(
        term._replace(atom=Group(_first_copy(term.atom.terms), term.atom.size))
        if isinstance(term.atom, Group)
        else term._replace(live=term.live if term.atom else 1)
        for term in terms
    )
