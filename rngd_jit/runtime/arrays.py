"""Tensors that stay in a device's HBM between launches."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pickle import PicklingError
from typing import Any, ClassVar, NoReturn

import attrs
import numpy as np

from rngd_jit.chip import HBM_BLOCK_BYTES, HBM_BYTES
from rngd_jit.dtypes import DType
from rngd_jit.errors import CapacityError, Location, here, warn
from rngd_jit.forking import Lock
from rngd_jit.isa.memory import Buffer, View
from rngd_jit.language import views
from rngd_jit.language.drawing import sheet_for
from rngd_jit.mapping import Mapping, MappingLike, Padding, as_mapping
from rngd_jit.mapping.picture import Picture, Where, svg_if_possible
from rngd_jit.mapping.terms import has_padding
from rngd_jit.runtime.layout import layout_of, start_of
from rngd_jit.runtime.values import Array, Bytes


@attrs.frozen(eq=False)
class Storage:
    """The bytes of one buffer, by chip or by slice. Its room is free once nothing refers to it."""

    owner: object
    """The device's account of that memory."""
    buffer: Buffer
    data: Bytes
    undefined: Bytes | None = None
    """In check mode, the bits of `data` that nothing has defined."""


def blocks(buffer: Buffer) -> int:
    """The bytes that a buffer takes on each chip, in whole blocks."""
    return buffer.nbytes + -buffer.nbytes % HBM_BLOCK_BYTES


class Hbm:
    """Keeps count of what one device's arrays hold on each chip."""

    def __init__(self) -> None:
        self._held = 0
        self._lock = Lock()  # reentrant, since the collector may free an array at any moment

    def __reduce__(self) -> NoReturn:
        raise PicklingError("a Device belongs to its process; make another one there")

    def room_for(self, nbytes: int, what: str) -> AbstractContextManager[None]:
        """Guards the making of so many bytes a chip, which both the device and the host must have."""
        if self._held + nbytes > HBM_BYTES:
            held = f" beside the {self._held:,} B of this device's arrays" if self._held else ""
            raise CapacityError(
                f"HBM is too small: {what} needs {nbytes:,} B{held}, against {HBM_BYTES:,} B a chip. "
                "Drop the arrays that are no longer needed, or spread it over more chips"
            )
        return _host_memory(nbytes, what, here())

    def keep(self, buffer: Buffer, data: Bytes, undefined: Bytes | None = None) -> Storage:
        storage = Storage(self, buffer, data, undefined)
        self._count(blocks(buffer))
        weakref.finalize(storage, self._count, -blocks(buffer))
        return storage

    def _count(self, nbytes: int) -> None:
        with self._lock:
            self._held += nbytes


@contextmanager
def _host_memory(nbytes: int, what: str, location: Location) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        message = f"{what} needs {nbytes:,} B a chip, which fits HBM but not this computer's memory"
        raise CapacityError(message, location) from error


class Held:
    """A tensor that a device keeps between launches."""

    _storage: Storage
    _view: View
    _UNDEFINED: ClassVar[str]
    """Why live cells may be undefined."""

    @property
    def dtype(self) -> DType:
        """The type of its cells."""
        return self._view.dtype

    @property
    def element(self) -> Mapping:
        """The order of the cells within one memory."""
        return self._view.element

    @property
    def shape(self) -> tuple[int, ...]:
        """That of `numpy()`."""
        return layout_of(self._view).shape

    def numpy(self) -> Array:
        """A copy on the host, with one dimension per axis and no padding."""
        layout, start, undefined = layout_of(self._view), start_of(self._view), self._storage.undefined
        if undefined is not None and (cells := layout.marked(undefined, start)).any():
            warn(f"{cells.sum():,} cells of this array are undefined: {self._UNDEFINED}")
        return layout.to_host(self._storage.data, start)

    def draw(self, path: Where = None) -> Picture:
        """A picture of which cell lies at which byte, abridged. With `path`, it is saved as SVG or PNG."""
        mappings = {level: getattr(self, level, None) for level in ("chip", "cluster", "slice", "element")}
        held = {level: each for level, each in mappings.items() if each is not None}
        return Picture([sheet_for(type(self).__name__, self.dtype, held)]).save(path)

    def _repr_svg_(self) -> str | None:
        return svg_if_possible(self.draw)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError(f"a {type(self).__name__} reaches the host only as a copy")
        return self.numpy() if dtype is None else self.numpy().astype(dtype)

    def __reduce__(self) -> NoReturn:
        raise PicklingError(
            f"a {type(self).__name__} stays on its device; send its .numpy(), and upload that"
        )


class DeviceArray(Held):
    """A tensor in a device's HBM, from `Device.upload`, `zeros`, `upload_bytes` or `Run.outputs`."""

    _UNDEFINED = "a reshape has made its padding live"
    _is_chip_tile = False

    def __init__(self, storage: Storage, view: View) -> None:
        self._storage, self._view = storage, view

    @property
    def chip(self) -> Mapping:
        """Which cells each chip holds."""
        return self._view.space

    def _seen_as(self, view: View, is_chip_tile: bool = False) -> DeviceArray:
        array = DeviceArray(self._storage, view)
        array._is_chip_tile = is_chip_tile or self._is_chip_tile
        return array

    def tobytes(self) -> bytes:
        """A copy in the device's layout, chip after chip, with its padding: what `upload_bytes` takes."""
        view = self._view
        nbytes = self.dtype.nbytes(self.element.size)
        if not start_of(view) and nbytes == view.buffer.nbytes:
            return self._storage.data.tobytes()
        # The padding of a tile that starts further in would run past the end of the array.
        alone = attrs.evolve(view, buffer=attrs.evolve(view.buffer, nbytes=nbytes), start=0, first_unit=0)
        return layout_of(alone).to_device(self.numpy()).tobytes()

    def tile(
        self, start: int, index: MappingLike, length: int, element: MappingLike | None = None
    ) -> DeviceArray:
        """The `length` positions of `index` from `start`, in the same bytes, as a tensor's `tile` gives.

        A parameter that takes it declares the other positions as padding: `Padding.Bottom`, if it is written.
        """
        return self._seen_as(views.tile(self._view, start, index, length, element))

    def chip_tile(
        self, start: int, index: MappingLike, length: int, chip: MappingLike | None = None
    ) -> DeviceArray:
        """`tile` along the Chip mapping."""
        return self._seen_as(views.chip_tile(self._view, start, index, length, chip), is_chip_tile=True)

    def reshape(self, element: MappingLike, *, chip: MappingLike | None = None) -> DeviceArray:
        """The same bytes under mappings of the same sizes. Padding that becomes `Padding.Zero` is zeroed."""
        space = self.chip if chip is None else as_mapping(chip)
        view = views.reshape(self._view, space, element)
        if has_padding(view.terms, Padding.Zero):
            self._zero(view)
        return self._seen_as(view)

    def _zero(self, view: View) -> None:
        first = start_of(view) * view.dtype.bits // 8
        data = self._storage.data[first:]
        zeros = layout_of(view).padding(Padding.Zero)[: data.size]
        kept = ~(zeros & layout_of(self._view).padding(Padding.Top)[: data.size])
        data[: kept.size] &= kept
        if self._storage.undefined is not None:
            self._storage.undefined[first : first + kept.size] &= kept
        if (data[: zeros.size] & zeros).any():
            warn(
                f"{view.element!r} declares Padding.Zero over cells of {self.element!r} that hold other "
                "values, and a kernel will take them for zeros; upload the part that is wanted instead"
            )

    def __dlpack__(self, **options: Any) -> Any:
        """A copy, as `numpy()` gives."""
        if options.get("copy") is False:
            raise BufferError("a DeviceArray reaches the host only as a copy")
        if self.dtype.numpy.isbuiltin != 1:
            raise BufferError(f"NumPy cannot export {self.dtype} by DLPack; use .numpy().astype(np.float32)")
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def __copy__(self) -> DeviceArray:
        return self._seen_as(self._view)

    def __repr__(self) -> str:
        chip = f", chip={self.chip!r}" if self.chip.size > 1 else ""
        return f"<DeviceArray {self.dtype}, {self.element!r}{chip}>"
