"""The base of tensors and streams: each stands for one value of the source program."""

from __future__ import annotations

from typing import Any

from rngd_jit.dtypes import DType
from rngd_jit.language.recorder import Level, Recorder, Result, Steps
from rngd_jit.mapping import Mapping
from rngd_jit.source.program import Value

UNMADE: Any = None
"""In place of a value, until the step that makes it has ended."""


class Traced(Steps, Result):
    __slots__ = ("_made",)
    _made: tuple[Recorder, Level, Value]

    def _type(self) -> tuple[DType, dict[str, Mapping]]:
        raise TypeError(f"{type(self).__name__} has no type")

    def _adopt(self, recorder: Recorder) -> Value:
        if getattr(self, "_made", UNMADE) is UNMADE:  # a step that changes nothing gives its receiver back
            value = Value(recorder.values, type(self).__name__, *self._type())
            object.__setattr__(self, "_made", (recorder, recorder.levels[-1], value))
            recorder.values += 1
        return self._made[2]

    def _as_operand(self, recorder: Recorder) -> Value:
        maker, level, value = self._made
        if not level.is_open and maker is recorder:  # the step itself refuses one of another kernel
            level.check_open(value.kind)
        return value
