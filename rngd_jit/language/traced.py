"""The base of tensors and streams: each stands for one value of the source program."""

from __future__ import annotations

import sys
from numbers import Number
from types import FrameType
from typing import Any

from rngd_jit.dtypes import DType
from rngd_jit.errors import is_ours, warn
from rngd_jit.language.drawing import sheet_for
from rngd_jit.language.host_code import is_comparing
from rngd_jit.language.recorder import Level, Recorder, Result, Steps, active, no_step
from rngd_jit.mapping import Mapping, m
from rngd_jit.mapping.picture import Picture, Where, svg_if_possible
from rngd_jit.source.program import Value

UNMADE: Any = None
"""In place of a value, until the step that makes it has ended."""

_WAYS_TO_BRANCH = (
    "Choose by element with TagMode.Comparison and Branched, or by a runtime scalar with ctx.when"
)


class Traced(Steps, Result):
    __slots__ = ("_made",)
    _made: tuple[Recorder, Level, Value]

    def _type(self) -> tuple[DType, dict[str, Mapping]]:
        raise TypeError(f"{type(self).__name__} has no type")

    def _adopt(self, recorder: Recorder) -> Value:
        if getattr(self, "_made", UNMADE) is UNMADE:  # a step that changes nothing gives its receiver back
            value = Value(recorder.values, type(self).__name__, *self._type(), getattr(self, "_view", None))
            object.__setattr__(self, "_made", (recorder, recorder.levels[-1], value))
            recorder.values += 1
        return self._made[2]

    def _as_operand(self, recorder: Recorder) -> Value:
        maker, level, value = self._made
        if not level.is_open and maker is recorder:  # the step itself refuses one of another kernel
            level.check_open(value.kind)
        return value

    @no_step
    def draw(self, path: Where = None) -> Picture:
        """A picture of which cell lies in which cluster, slice, step, lane and byte, abridged.

        With `path`, it is saved as an SVG or a PNG while the kernel is traced. It adds nothing to the kernel.
        """
        dtype, mappings = self._type()
        return Picture([sheet_for(type(self).__name__, dtype, mappings or {"element": m[1]})]).save(path)

    def _repr_svg_(self) -> str | None:
        return svg_if_possible(self.draw)

    def __bool__(self) -> bool:
        if _is_authors(sys._getframe(1)):
            warn(
                f"Python tests this {type(self).__name__} while the kernel is traced, when it has no values, "
                f"so it is always true. {_WAYS_TO_BRANCH}; for an optional tensor, write `is not None`"
            )
        return True

    def __eq__(self, other: object) -> bool:
        frame = sys._getframe(1)
        is_data = isinstance(other, Number) or hasattr(other, "__array_interface__")
        if _is_authors(frame) and (is_data or (isinstance(other, Traced | list) and is_comparing(frame))):
            warn(
                f"Python compares this {type(self).__name__} while the kernel is traced, when it has no "
                f"values, so it equals nothing but itself. {_WAYS_TO_BRANCH}; for the same tensor, write `is`"
            )
        return True if other is self else NotImplemented

    __hash__ = object.__hash__


def _is_authors(frame: FrameType) -> bool:
    return active() is not None and not is_ours(frame.f_code.co_filename)
