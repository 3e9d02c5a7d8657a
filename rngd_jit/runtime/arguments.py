"""Checks a caller's values against a kernel's parameters, and gives each its bytes on the device."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import combinations

import attrs
import numpy as np

from rngd_jit.errors import ArgumentError, warn
from rngd_jit.isa.memory import Memory, View
from rngd_jit.isa.overlap import overlaps
from rngd_jit.isa.trace import Parameter
from rngd_jit.language.views import opened
from rngd_jit.mapping import Mapping, Padding
from rngd_jit.mapping.terms import rekind, resized, same_cells, unpadded
from rngd_jit.runtime.arrays import DeviceArray, Held
from rngd_jit.runtime.compiled import Compiled, Scalars, scalar_value
from rngd_jit.runtime.layout import layout_of, start_of
from rngd_jit.runtime.values import Array, Bytes, as_array, check_kind, check_updatable, convert
from rngd_jit.sdk.versions import V0_10, Target

OVERLAP_WORK = 1 << 20
"""NumPy's exact test can take exponential time. Past this many candidates we assume an overlap."""


@attrs.frozen(eq=False)
class Argument:
    """A value that fits its parameter."""

    parameter: Parameter
    value: Array | Held
    written: bool
    returned: bool

    def to_device(self) -> Bytes:
        """The bytes that the machine runs on. Those of a host array are its own only if nothing can tell."""
        view, value = self.parameter.view, self.value
        if isinstance(value, Held):
            return value._storage.data[self._first_byte :]
        borrow = not (self.written or self.returned)
        return device_bytes(value, view, _describe(self.parameter), borrow)

    @property
    def _first_byte(self) -> int:
        return start_of(self.value._view) * self.value.dtype.bits // 8 if isinstance(self.value, Held) else 0

    @property
    def undefined(self) -> Bytes | None:
        """What its storage knows of the bits of `to_device`, if it is on a device in check mode."""
        known = self.value._storage.undefined if isinstance(self.value, Held) else None
        return None if known is None else known[self._first_byte :]

    def write_back(self, data: Bytes) -> None:
        """Updates the caller's host array, if the kernel wrote it."""
        if self.written and not isinstance(self.value, Held):
            result = layout_of(self.parameter.view).to_host(data, copy=False)
            np.copyto(self.value, result.reshape(self.value.shape))


def _describe(parameter: Parameter) -> str:
    return f"argument `{parameter.name}`"


def bind(compiled: Compiled, values: Sequence[object], memories: Collection[object]) -> list[Argument]:
    """One `Argument` for each parameter, or an `ArgumentError`. `memories` are the launching device's."""
    trace = compiled.program.trace
    results = {view.buffer for view in trace.results}
    arguments = []
    for parameter, value in zip(trace.parameters, values, strict=True):
        view, what = parameter.view, _describe(parameter)
        written = view.buffer in compiled.written
        checked: Array | Held
        if parameter.is_scalar:
            number = value[()] if isinstance(value, np.ndarray) and not value.shape else value
            checked = np.array(scalar_value(parameter, number), view.dtype.numpy)
        elif isinstance(value, Held):
            _check_held(value, view, written, memories, what)
            _check_whole_chips(value, compiled.target, what)
            checked = value
        else:
            checked = host_array(value, view, what, compiled.signature.sees_unit_axis)
            if written:
                check_updatable(value, checked, view.dtype, what)
        arguments.append(Argument(parameter, checked, written, view.buffer in results))
    _check_apart(arguments)
    return arguments


def scalars_of(arguments: Sequence[Argument]) -> Scalars:
    given = (each for each in arguments if each.parameter.is_scalar)
    return tuple(sorted((each.parameter.name, int(np.asarray(each.value))) for each in given))


def host_array(value: object, view: View, what: str, ignore_ones: bool = False) -> Array:
    """`value` as an array of the view's shape and kind of number."""
    array, layout = as_array(value, what), layout_of(view)
    check_kind(array, view.dtype, what)
    shape = layout.shape
    if array.shape == shape or (not shape and array.shape == (1,)):
        return array
    if (ignore_ones or 1 in shape) and array.squeeze().shape == tuple(count for count in shape if count != 1):
        return array
    names = ", ".join(axis.name for axis in layout.axes)
    raise ArgumentError(
        f"{what} has shape {array.shape}, but {_notation(view)} takes {shape}: "
        f"one dimension for each axis ({names or 'there are none'}), without padding"
    )


def device_bytes(array: Array, view: View, what: str, borrow: bool) -> Bytes:
    """A checked host array in the device's layout. With `borrow` these may be the array's own bytes."""
    layout, converted = layout_of(view), convert(array, view.dtype, what)
    if layout.is_verbatim and (borrow or converted is not array):
        return converted.reshape(-1).view(np.uint8)
    return layout.to_device(converted)


def _notation(view: View) -> str:
    units = "on chips" if view.buffer.memory is Memory.HBM else "in slices"
    return repr(view.element) + (f" {units} {view.space!r}" if view.space.size > 1 else "")


def _check_whole_chips(array: Held, target: Target | None, what: str) -> None:
    if isinstance(array, DeviceArray) and array._is_chip_tile and target and target.sdk >= V0_10:
        message = (
            f"with SDK {target.sdk}, a launch takes no chip_tile, and {what} is one; pass the whole array, "
            "and take the chip_tile inside the kernel"
        )
        if target.is_strict:
            raise ArgumentError(message)
        warn(message)


def _check_held(array: Held, view: View, written: bool, memories: Collection[object], what: str) -> None:
    held, kind, memory = array._view, type(array).__name__, view.buffer.memory
    if array._storage.owner not in memories:
        raise ArgumentError(
            f"{what} is a {kind} of another device. Launch on that device, or pass its .numpy()"
        )
    if held.buffer.memory is not memory:
        raise ArgumentError(
            f"{what} is a {kind}, in {held.buffer.memory.name}, but the parameter is in {memory.name}. "
            "Move it with a kernel that takes one of each, or pass its .numpy()"
        )
    pairs = ((held.space, view.space), (held.element, view.element))
    is_alike = held.dtype == view.dtype and (memory is Memory.HBM or held.element.size == view.element.size)
    if not is_alike or not all(_serves(given, wanted, written) for given, wanted in pairs):
        advice = (
            f"{'Upload' if memory is Memory.HBM else 'Allocate'} it with the parameter's type and mapping"
        )
        if is_alike and all(_serves(given, wanted, False) for given, wanted in pairs):
            advice = (
                "The kernel writes it, so declare the same kinds of padding: Padding.Bottom around a tile"
            )
        raise ArgumentError(
            f"{what} is a {kind} of {held.dtype}, {_notation(held)}, but the parameter is "
            f"{view.dtype}, {_notation(view)}. {advice}"
        )
    if start_of(held) * view.dtype.bits % 8:
        raise ArgumentError(
            f"{what} starts at element {start_of(held)} of {view.dtype}, in the middle of a byte"
        )
    if view.space.size > 1 and held.buffer.nbytes != view.buffer.nbytes:
        raise ArgumentError(
            f"{what} is part of an array of {held.buffer.nbytes:,} B a chip, but the parameter has "
            f"{view.buffer.nbytes:,} B; pass its .numpy()"
        )


def _serves(given: Mapping, wanted: Mapping, written: bool) -> bool:
    """A kernel that only reads, and expects nothing of the padding, may be given any kind."""
    terms = given.terms
    if Mapping(unpadded(terms)).size <= wanted.size < given.size:
        terms = resized(terms, wanted.size)  # the padding after the last cell need not be declared
    if written:
        return same_cells(terms, wanted.terms)
    forms = (terms, rekind(terms, Padding.Zero, Padding.Top))
    return any(same_cells(opened(form), opened(wanted.terms)) for form in forms)


def _check_apart(arguments: list[Argument]) -> None:
    for one, other in combinations(arguments, 2):
        if (one.written or other.written) and _share(one.value, other.value):
            writer, other = (one, other) if one.written else (other, one)
            raise ArgumentError(
                f"{_describe(writer.parameter)} is written by the kernel and overlaps "
                f"{_describe(other.parameter)}; pass a copy for one of them"
            )


def _share(one: Array | Held, other: Array | Held) -> bool:
    if isinstance(one, Held) and isinstance(other, Held):
        return one._storage is other._storage and overlaps(one._view, other._view)
    if isinstance(one, Held) or isinstance(other, Held):
        return False
    try:
        return np.shares_memory(one, other, max_work=OVERLAP_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
