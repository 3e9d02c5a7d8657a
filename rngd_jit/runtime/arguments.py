"""Checks a caller's values against a kernel's parameters, and gives each its bytes on the device."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache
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
from rngd_jit.runtime.layout import HostLayout, layout_of, start_of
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
    is_relaid: bool = False
    """Whether it is a `DeviceArray` whose bytes lie otherwise, so that the kernel gets a copy."""

    @property
    def in_place(self) -> Held | None:
        """The array on the device, if the kernel runs on its own bytes."""
        return self.value if isinstance(self.value, Held) and not self.is_relaid else None

    def to_device(self) -> Bytes:
        """The bytes that the machine runs on. Those of a host array are its own only if nothing can tell."""
        view, value = self.parameter.view, self.value
        if self.in_place:
            return _from_start(self.in_place, self.in_place._storage.data)
        if isinstance(value, Held):
            return layout_of(view).to_device(_cells(value, value._storage.data))
        borrow = not (self.written or self.returned)
        return device_bytes(value, view, _describe(self.parameter), borrow)

    @cached_property
    def undefined(self) -> Bytes | None:
        """What its storage knows of the bits of `to_device`, if it is on a device in check mode."""
        view, value = self.parameter.view, self.value
        if not isinstance(value, Held) or (known := value._storage.undefined) is None:
            return None
        if self.in_place:
            return _from_start(value, known)
        bits = layout_of(view).padding(Padding.Top, Padding.Bottom)
        layout_of(view).write(_cells(value, known), bits)
        return bits

    def write_back(self, data: Bytes) -> None:
        """Updates the caller's array, if the kernel wrote a copy of it."""
        if not self.written or self.in_place:
            return
        layout, value = layout_of(self.parameter.view), self.value
        if not isinstance(value, Held):
            np.copyto(value, layout.to_host(data, copy=False).reshape(value.shape))
            return
        for new, old in ((data, value._storage.data), (self.undefined, value._storage.undefined)):
            if new is not None and old is not None:
                layout_of(value._view).write(layout.to_host(new, copy=False), old, start_of(value._view))


def _from_start(array: Held, data: Bytes) -> Bytes:
    return data[start_of(array._view) * array.dtype.bits // 8 :]


def _cells(array: Held, data: Bytes) -> Array:
    """The array's logical cells, from its storage's bytes or from the marks on them."""
    return layout_of(array._view).to_host(data, start_of(array._view), copy=False)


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
        is_relaid = False
        if parameter.is_scalar:
            number = value[()] if isinstance(value, np.ndarray) and not value.shape else value
            checked = np.array(scalar_value(parameter, number), view.dtype.numpy)
        elif isinstance(value, Held):
            is_relaid = _needs_a_copy(value, view, written, memories, what)
            _check_whole_chips(value, compiled.target, what)
            checked = value
        else:
            checked = host_array(value, view, what, compiled.signature.sees_unit_axis)
            if written:
                check_updatable(value, checked, view.dtype, what)
        arguments.append(Argument(parameter, checked, written, view.buffer in results, is_relaid))
    _check_apart(arguments)
    for argument in arguments:
        if argument.is_relaid:
            warn(_copying(argument))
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
    if (ignore_ones or 1 in shape) and _squeezed(array.shape) == _squeezed(shape):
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


def _needs_a_copy(array: Held, view: View, written: bool, memories: Collection[object], what: str) -> bool:
    """Refuses an array that cannot serve at all. Only one in HBM is ever copied."""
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
    is_named_alike = all(_serves(given, wanted, written) for given, wanted in pairs)
    ours, theirs = layout_of(held), layout_of(view)
    if memory is Memory.HBM:
        if held.dtype != view.dtype or not (
            is_named_alike or _squeezed(ours.shape) == _squeezed(theirs.shape)
        ):
            raise ArgumentError(
                f"{what} is a {kind} of {held.dtype}, {_notation(held)}, but the parameter is {view.dtype}, "
                f"{_notation(view)}. It needs that type and shape, {theirs.shape}, and has {ours.shape}"
            )
    elif held.dtype != view.dtype or held.element.size != view.element.size or not is_named_alike:
        raise ArgumentError(
            f"{what} is a {kind} of {held.dtype}, {_notation(held)}, but the parameter is "
            f"{view.dtype}, {_notation(view)}. Allocate it with the parameter's type and mapping"
        )
    if start_of(held) * view.dtype.bits % 8 or (
        view.space.size > 1 and held.buffer.nbytes != view.buffer.nbytes
    ):
        return True
    if is_named_alike:
        return False
    return view.element.size > held.element.size or not _lie_alike(ours, theirs, written)


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(count for count in shape if count != 1)


@lru_cache(maxsize=256)
def _lie_alike(given: HostLayout, wanted: HostLayout, written: bool) -> bool:
    """Whether the cells are in the same places, the zeros that are wanted are there, and nothing that must be
    kept is in padding that the kernel may write."""

    def meet(ours: tuple[Padding, ...], theirs: tuple[Padding, ...]) -> bool:
        if not (given.has(*ours) and wanted.has(*theirs)):
            return False
        one, other = given.padding(*ours), wanted.padding(*theirs)
        return bool((one[: other.size] & other[: one.size]).any())

    top, zero, bottom = Padding.Top, Padding.Zero, Padding.Bottom
    if not given.agrees_with(wanted) or meet((top, bottom), (zero,)):
        return False
    return not (written and meet((zero, bottom), (top,)))


def _copying(argument: Argument) -> str:
    assert isinstance(argument.value, Held)
    held, view = argument.value._view, argument.parameter.view
    advice = "Upload it with the parameter's mapping"
    if start_of(held) * view.dtype.bits % 8:
        advice = "It starts in the middle of a byte"
    elif argument.written and layout_of(held).has(Padding.Bottom):
        advice = "A parameter that is written declares Padding.Bottom around a tile"
    return (
        f"{_describe(argument.parameter)} lies as {_notation(held)}, but the parameter as {_notation(view)}, "
        f"so it is laid out anew{', and back afterwards' * argument.written}. A card would need that copy, "
        f"and the cycles leave it out. {advice}"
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
