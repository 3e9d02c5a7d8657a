"""The loops and branches around the code that is being read, and what each makes of an assignment."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import attrs

from rngd_jit.isa.index import Counter
from rngd_jit.rust.counters import RoundsDiffer
from rngd_jit.rust.releases import applies, hold
from rngd_jit.rust.scalars import Scalar
from rngd_jit.rust.syntax import Node
from rngd_jit.sdk.versions import V0_10, since


@attrs.define(eq=False)
class Frame:
    outer: Frame | None = attrs.field(default=None, init=False)


@attrs.define(eq=False)
class Loop(Frame):
    """A `for`. It has a `counter` while one body is being read for all of its rounds."""

    node: Node
    counter: Counter | None = None
    is_unrolled: bool = False
    ranges: dict[object, range] = attrs.Factory(dict)
    """What the loops inside it went over, in the first round that met each."""
    visits: dict[object, int] = attrs.Factory(dict)
    """How often this round has met each of them."""


@attrs.define(eq=False)
class Arm(Frame):
    """One side of a choice. `before` has what the outer variables that it has changed held."""

    before: dict[Cell, Any] = attrs.Factory(dict)

    def undo(self) -> dict[Cell, Any]:
        """Gives those variables their old values again, and returns the new ones."""
        changed = {each: each.value for each in self.before}
        for each, old in self.before.items():
            each.value = old
        return changed


_innermost: ContextVar[Frame | None] = ContextVar("frame", default=None)


@contextmanager
def inside(frame: Frame) -> Iterator[None]:
    frame.outer = _innermost.get()
    token = _innermost.set(frame)
    try:
        yield
    finally:
        _innermost.reset(token)


def around(last: Frame | None = None) -> Iterator[Frame]:
    """The open frames from the innermost, up to but without `last`."""
    frame = _innermost.get()
    while frame and frame is not last:
        yield frame
        frame = frame.outer


class Cell:
    """Holds a variable or a temporary."""

    __slots__ = ("_frame", "value")

    def __init__(self, value: Any) -> None:
        self.value, self._frame = value, _innermost.get()

    def get(self) -> Any:
        return self.value

    def set(self, new: Any) -> None:
        if _innermost.get() is not self._frame:
            self._note([*around(self._frame)], new)
        self.value = new

    def _note(self, crossed: list[Frame], new: Any) -> None:
        loops = [each for each in crossed if isinstance(each, Loop)]
        if counter := next((each.counter for each in loops if each.counter), None):
            raise RoundsDiffer(counter)
        if loops and applies(since(V0_10)) and _changes_scalar(self.value, new):
            hold(
                "a `for` loop cannot assign to a scalar that is declared before it; work the number out from "
                "the loop's counter, or carry it in a tensor",
                since(V0_10),
                loops[-1].node,
            )
        if arm := next((each for each in crossed if isinstance(each, Arm)), None):
            arm.before.setdefault(self, self.value)


def _changes_scalar(old: Any, new: Any) -> bool:
    if isinstance(new, Scalar | bool):
        return old is not new
    old, new = (tuple(each.fields.values()) if hasattr(each, "fields") else each for each in (old, new))
    is_group = type(old) is type(new) and type(new) in (list, tuple)
    return is_group and any(_changes_scalar(*pair) for pair in zip(old, new, strict=False))
