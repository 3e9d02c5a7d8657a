"""Which host values a tensor accepts, and their conversion to its type."""

from __future__ import annotations

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rngd_jit.dtypes import DType
from rngd_jit.errors import ArgumentError, warn

Array: TypeAlias = NDArray[Any]
Bytes: TypeAlias = NDArray[np.uint8]

_USUAL_VIEWS = {4: ("uint8",), 8: ("uint8",), 16: ("uint16", "int16")}
"""By a float's width, the integers that other libraries hold its bits in."""


def as_array(value: Any, what: str) -> Array:
    """`value` as NumPy sees it, without a copy if it has memory to share. `what` names it in errors."""
    try:
        if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
            return _of_torch(value)
        if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
            return np.from_dlpack(value)
        return np.asarray(value)
    except (TypeError, ValueError, BufferError, RuntimeError, OverflowError) as error:
        raise ArgumentError(f"{what} cannot be read as an array: {error}") from error


def _of_torch(tensor: Any) -> Array:
    """Torch gives NumPy none of the narrow floats, though it names them as ml_dtypes does."""
    tensor, name = tensor.detach(), str(tensor.dtype).removeprefix("torch.")
    if not name.startswith(("bfloat", "float8")):
        return np.asarray(tensor.resolve_neg().numpy())
    import ml_dtypes  # noqa: F401 - it teaches NumPy the names

    bits = getattr(sys.modules["torch"], "int16" if tensor.element_size() == 2 else "int8")
    return np.asarray(tensor.view(bits).numpy().view(name))


def _is_integer(host: np.dtype[Any]) -> bool:
    # By name, since the types of ml_dtypes belong to none of NumPy's kinds.
    return host.name.startswith(("int", "uint"))


def _is_float(host: np.dtype[Any]) -> bool:
    return host.name.startswith(("float", "bfloat"))


def _is_builtin(host: np.dtype[Any]) -> bool:
    return host.type.__module__ == "numpy"


def check_kind(array: Array, dtype: DType, what: str) -> None:
    """Refuses what holds no numbers, and floats for an integer type."""
    if array.dtype.name in _USUAL_VIEWS.get(dtype.bits, ()) and dtype.is_float:
        warn(
            f"{what} is {dtype}, and these {array.dtype.name} values are converted as numbers. If they are "
            f"the bits of floats, pass the floats themselves, or .view(ml_dtypes.{dtype.numpy.name})"
        )
    if _is_integer(array.dtype) or (dtype.is_float and _is_float(array.dtype)):
        return
    wanted = "floats or integers" if dtype.is_float else "integers"
    if array.dtype.kind in "OSU":
        sample = f" such as {array.flat[0]!r:.60}" if array.size else ""
        raise ArgumentError(f"{what} is {dtype} and takes an array of {wanted}, not values{sample}")
    raise ArgumentError(
        f"{what} is {dtype} and takes {wanted}, not {array.dtype.name}; "
        f"if that is intended, convert it with .astype({dtype.numpy.name})"
    )


def convert(array: Array, dtype: DType, what: str) -> Array:
    """A contiguous, aligned array of the host's type for `dtype`: `array` itself if it already is one."""
    if array.dtype != dtype.numpy:
        if not _is_builtin(array.dtype):
            # ml_dtypes has no casts between most of its own types.
            array = array.astype(np.int8 if _is_integer(array.dtype) else np.float32)
        if _is_integer(array.dtype):
            _check_range(array, dtype, what)
        with np.errstate(over="ignore", invalid="ignore"):
            converted = array.astype(dtype.numpy, order="C")
        if _is_float(array.dtype) and dtype.bits <= 8:
            _check_nans(array, converted, dtype, what)
        return converted
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def _limits(dtype: DType) -> tuple[int, int]:
    if not dtype.is_float:
        return dtype.range[0], dtype.range[-1]
    import ml_dtypes  # slow to import, and integer kernels have no need of it

    largest = int(float(ml_dtypes.finfo(dtype.numpy).max))  # type: ignore[no-untyped-call]
    return -largest, largest


def _check_range(array: Array, dtype: DType, what: str) -> None:
    low, high = _limits(dtype)
    if int(array.min()) < low:
        raise _out_of_range(array, int(array.argmin()), dtype, what)
    if int(array.max()) > high:
        raise _out_of_range(array, int(array.argmax()), dtype, what)


def _check_nans(array: Array, converted: Array, dtype: DType, what: str) -> None:
    """f8e4m3 turns what is too large into NaN, and f4e2m1 turns NaN into a number. Neither is rounding."""
    changed = np.isnan(array) != np.isnan(converted)
    if changed.any():
        raise _out_of_range(array, int(changed.argmax()), dtype, what)


def _out_of_range(array: Array, at: int, dtype: DType, what: str) -> ArgumentError:
    low, high = _limits(dtype)
    index = tuple(map(int, np.unravel_index(at, array.shape)))
    return ArgumentError(
        f"{what} holds {array[index]} at {list(index)}, out of range: {dtype} runs from {low} to {high}"
    )


def check_updatable(value: object, array: Array, dtype: DType, what: str) -> None:
    """Refuses an argument that could not take the kernel's writes. `array` is `as_array(value)`."""
    written = f"{what} is written by the kernel and updated in place, so it"
    if not np.may_share_memory(array, as_array(value, what)):
        raise ArgumentError(f"{written} must be a NumPy array or a DeviceArray, not a {type(value).__name__}")
    repeats = any(stride == 0 and count > 1 for stride, count in zip(array.strides, array.shape, strict=True))
    if repeats or not array.flags.writeable:
        raise ArgumentError(f"{written} cannot be read-only or a broadcast; pass a copy")
    if not np.can_cast(dtype.numpy, array.dtype, "safe"):
        raise ArgumentError(
            f"{written} must hold any {dtype}, and {array.dtype.name} does not; make it {dtype.numpy.name}"
        )
