"""The errors and warnings that a kernel can cause, and the source location that each one names."""

from __future__ import annotations

import contextlib
import functools
import linecache
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple

_PACKAGE = os.path.dirname(__file__) + os.sep
# Our own frames, and those that lie between them: cached properties, context managers and attrs' methods.
_NOT_THE_USERS = (_PACKAGE, functools.__file__, contextlib.__file__, "<attrs ")


class Location(NamedTuple):
    """A line of the user's source."""

    file: str
    line: int

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def is_ours(file: str) -> bool:
    return file.startswith(_NOT_THE_USERS)


_foreign_line: ContextVar[Location | None] = ContextVar("foreign_line", default=None)


@contextlib.contextmanager
def located(location: Location) -> Iterator[None]:
    """Makes `here()` a line that is not on Python's stack, for a reader of another language."""
    token = _foreign_line.set(location)
    try:
        yield
    finally:
        _foreign_line.reset(token)


def here() -> Location:
    """The innermost line on the stack that is the user's, not ours."""
    if location := _foreign_line.get():
        return location
    frame: FrameType = sys._getframe(1)
    while frame.f_back and is_ours(frame.f_code.co_filename):
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno)


class KernelError(Exception):
    """A kernel or its data was refused."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        self.message = message
        """What is wrong, without the line."""
        self.location = location or here()
        """The `file` and `line` to change."""
        self._callers: list[Location] = []
        super().__init__(message, self.location)

    def __str__(self) -> str:
        source = self.location.text
        callers = "".join(f"\n  called from {each}" for each in self._callers)
        return f"{self.location}: {self.message}" + (f"\n    {source}" if source else "") + callers

    def _render_traceback_(self) -> list[str]:
        """What IPython shows: the user's own frames, and then the message, which has the last of them."""
        frames = [
            (frame, line)
            for error in filter(None, (self, self.__cause__))
            for frame, line in traceback.walk_tb(error.__traceback__)
            if not is_ours(frame.f_code.co_filename)
            and not frame.f_globals.get("__name__", "").startswith("IPython.")
        ]
        # Those beyond the line to change are a library's.
        ends = (
            at for at, (frame, line) in enumerate(frames) if (frame.f_code.co_filename, line) == self.location
        )
        calls = traceback.StackSummary.extract(frames[: max(ends, default=None)]).format()
        heading = ["Traceback (most recent call last):"] if calls else []
        notes = getattr(self, "__notes__", [])
        return [*heading, *map(str.rstrip, calls), f"{type(self).__name__}: {self}", *notes]


def add_caller(error: KernelError, location: Location) -> None:
    """Names a call that led to the error, where the kernel is not Python and so has no traceback."""
    if location not in (error.location, *error._callers):
        error._callers.append(location)


class MappingError(KernelError):
    """Mappings that do not fit together."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message, location)
        self._pictured: list[Callable[[], Any]] = []

    def draw(self, path: str | os.PathLike[str] | None = None) -> Any:
        """A picture of what the refused step was given and asked for, with the cells at fault marked.

        With `path`, it is saved as an SVG or a PNG.
        """
        if not (pictures := [picture for each in self._pictured if (picture := each())]):
            raise ToolError(
                "this error has no tensor or stream to draw; call .draw() on each of its mappings"
            )
        return sum(pictures[1:], pictures[0]).save(path)

    def _render_traceback_(self) -> list[str]:
        hint = ["`import sys; sys.last_value.draw()` shows the step's layouts."] * bool(self._pictured)
        return [*super()._render_traceback_(), *hint]

    def __reduce__(self) -> tuple[Any, ...]:
        """Without its pictures, which hold the trace."""
        return type(self), self.args, vars(self) | {"_pictured": []}


class ConstraintError(KernelError):
    """A hardware rule is broken."""


class CapacityError(KernelError):
    """DM, TRF, VRF or HBM is too small for what is asked of it."""


class ArgumentError(KernelError):
    """Host data does not fit the parameter that it was given for."""


class UndefinedValueError(KernelError):
    """Check mode found an undefined value in a live output cell."""


class ToolError(KernelError):
    """A tool cannot use a file or a service. No line of source is at fault, so the message names none."""

    def __str__(self) -> str:
        return self.message


class UsageError(ToolError):
    """A tool was asked for a kernel, a setting or a format that does not exist: exit status 2."""


class KernelWarning(UserWarning):
    """A kernel is legal but doubtful."""


_held: ContextVar[list[tuple[str, Location]] | None] = ContextVar("held_warnings", default=None)
_said: ContextVar[set[tuple[str, Location]] | None] = ContextVar("said_warnings", default=None)


def warn(message: str, location: Location | None = None) -> None:
    """Raises a `KernelWarning` at the user's line."""
    warning, held, said = (message, location or here()), _held.get(), _said.get()
    if held is not None:
        held.append(warning)
    elif said is None or warning not in said:
        warnings.warn_explicit(message, KernelWarning, *warning[1])
        if said is not None:
            said.add(warning)


@contextlib.contextmanager
def warning_once() -> Iterator[None]:
    """Drops a warning that a line has given already, in an earlier round of a loop."""
    token = _said.set(set())
    try:
        yield
    finally:
        _said.reset(token)


@contextlib.contextmanager
def holding_warnings() -> Iterator[list[tuple[str, Location]]]:
    """Collects the arguments of `warn` instead, for work that may yet be thrown away."""
    held: list[tuple[str, Location]] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)
