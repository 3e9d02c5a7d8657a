"""The names that a kernel's annotations can see, and the line on which it is defined."""

from __future__ import annotations

import inspect
import linecache
import typing
from contextlib import suppress
from types import FunctionType
from typing import Any

from rngd_jit.errors import Location


def visible_names(function: FunctionType) -> dict[str, Any]:
    """The variables around a function that has just been defined, as they are now.

    Under `from __future__ import annotations`, a factory's variable that only an annotation mentions is in
    no closure. It can be found only in the factory's frame, and only while that is still running.
    """
    names: dict[str, Any] = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            names[name] = cell.cell_contents
    code, frame = function.__code__, inspect.currentframe()
    while frame:
        if any(constant is code for constant in frame.f_code.co_consts):
            names = {**frame.f_locals, **names}
            code = frame.f_code
        frame = frame.f_back
    return {**function.__globals__, **names}


def read_annotations(function: FunctionType) -> None:
    """Python 3.14 evaluates them when they are first read, by when a loop's variable may have moved on."""
    with suppress(NameError):  # a name that is defined further down; tracing reads them again
        inspect.get_annotations(function)


def definition(function: FunctionType) -> Location:
    """The line of the `def`. Python itself records that of the first decorator."""
    file, first = function.__code__.co_filename, function.__code__.co_firstlineno
    lines = linecache.getlines(file, function.__globals__)[first - 1 :]
    header = f"def {function.__code__.co_name}"
    return Location(file, next((at for at, text in enumerate(lines, first) if header in text), first))


def forget_annotations() -> None:
    """Empties `typing`'s caches, for which it has no public call.

    It caches `Annotated[...]` by equality, and so would hand one kernel another's mapping that has the same
    cells but is spelled differently, or lacks an axis of size 1.
    """
    for clear in getattr(typing, "_cleanups", ()):
        clear()
