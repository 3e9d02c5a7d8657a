"""What the author's Python holds at some point of a trace, to compare with another point."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from numbers import Number
from types import FrameType, ModuleType

import numpy as np

from rngd_jit.language.scalars import RuntimeInt
from rngd_jit.language.traced import Traced

_DEEPEST = 4
"""How many containers or attributes deep a variable is searched."""
_LARGEST_ARRAY = 1 << 20
"""In bytes. A larger one is taken for data, not for a counter."""


class Variables:
    """Of some frames, with the globals that they name."""

    def __init__(self, frames: Iterable[FrameType]) -> None:
        self.own: dict[tuple[int, str], object] = {}
        """By frame and name: a frame's own number or index, or a list of the numbers of its tensors."""
        self.rest: list[object] = []
        """Every other plain value that can be seen. An iterator might be anywhere, and so equals nothing."""
        for depth, frame in enumerate(frames):
            for name, value in frame.f_locals.items():
                if isinstance(value, RuntimeInt):
                    self.own[depth, name] = value._value
                elif isinstance(value, int | np.integer) and name not in frame.f_code.co_freevars:
                    self.own[depth, name] = int(value)
                elif tensors := self._search(value):
                    self.own[depth, name] = tensors
            for name in frame.f_code.co_names:
                self._search(frame.f_globals.get(name))

    def changed_since(self, old: Variables) -> list[tuple[int, str]]:
        return [key for key in old.own | self.own if old.own.get(key) != self.own.get(key)]

    def _search(self, value: object, depth: int = _DEEPEST) -> list[int]:
        """Gives its tensors, and adds the rest to `rest`."""
        if isinstance(value, Traced):
            return [value._made[2].number]
        if isinstance(value, Number | np.generic | str | RuntimeInt):
            self.rest.append(repr(value))  # in which a NaN equals itself
        elif isinstance(value, np.ndarray):
            self.rest.append(value.tobytes() if value.nbytes <= _LARGEST_ARRAY else None)
        elif isinstance(value, Iterator):
            self.rest.append(object())
        elif depth and (members := _members(value)):
            self.rest.append(len(members))
            return [number for member in members for number in self._search(member, depth - 1)]
        return []


def _members(value: object) -> list[object]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple | deque | set):
        return list(value)
    if isinstance(value, type | ModuleType) or type(value).__module__.startswith("rngd_jit."):
        return []
    slots = (getattr(value, name, None) for name in getattr(type(value), "__slots__", ()))
    return [*getattr(value, "__dict__", {}).values(), *slots]
