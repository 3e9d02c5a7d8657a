"""What the kernels share: checks of a factory's arguments, and padding."""

import functools
import inspect
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from numbers import Integral
from typing import Any, ParamSpec, TypeVar

import numpy as np

from rngd_jit import ArgumentError, DType, Mapping, dtypes, m, pad
from rngd_jit.errors import Location

P = ParamSpec("P")
T = TypeVar("T")


def factory(function: Callable[P, T]) -> Callable[P, T]:
    """Blames a bad argument on the caller's line, and takes a type as NumPy or torch spells it too."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def make(*args: P.args, **kwargs: P.kwargs) -> T:
        with suppress(TypeError):  # the call itself says best what is missing
            bound = signature.bind(*args, **kwargs)
            for name in bound.arguments.keys() & {"dtype", "out", "weights"}:
                bound.arguments[name] = _as_dtype(bound.arguments[name])
            args, kwargs = bound.args, bound.kwargs  # type: ignore[assignment]
        try:
            return function(*args, **kwargs)
        except ArgumentError as error:
            caller = sys._getframe(1)
            raise ArgumentError(error.message, Location(caller.f_code.co_filename, caller.f_lineno)) from None

    return make


def _as_dtype(given: Any) -> object:
    """Our type of that name, or else what was given."""
    if isinstance(given, DType | str):
        return given
    is_numpys = isinstance(given, type) and issubclass(given, np.generic)
    name = np.dtype(given).name if is_numpys else str(given).removeprefix("torch.")
    ours = (each for each in vars(dtypes).values() if isinstance(each, DType) and not each.in_stream_only)
    return next((each for each in ours if name in (each.name, each.numpy.name)), given)


def check_sizes(**sizes: object) -> None:
    """Refuse, by its name, any size that is not a whole number of at least 1."""
    for name, size in sizes.items():
        if isinstance(size, bool) or not isinstance(size, Integral) or int(size) < 1:
            raise ArgumentError(f"{name} must be a whole number of at least 1, not {size!r}")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not one of `choices`."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def ceil_div(size: int, part: int) -> int:
    return -(-size // part)


def round_up(size: int, multiple: int) -> int:
    return ceil_div(size, multiple) * multiple


def padded(axis: Mapping, multiple: int) -> Mapping:
    """`axis`, padded to the next multiple if it is not one."""
    return pad(axis, round_up(axis.size, multiple)) if axis.size % multiple else m[axis]
