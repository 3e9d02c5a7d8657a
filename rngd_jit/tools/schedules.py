"""Opens the vendor compiler's schedule files."""

from __future__ import annotations

import os
from pathlib import Path

from rngd_jit.analysis.scheduled import Scheduled, timing_of
from rngd_jit.errors import ArgumentError, UsageError
from rngd_jit.sdk import schedule_file
from rngd_jit.timing import MODELS, Model, Timing


class _Default(str):
    """A default that can be told from the same word when it is given."""


DEFAULT_MODEL = _Default("silicon")


def load_schedule(path: str | os.PathLike[str]) -> Timing:
    """The file that `cargo furiosa-opt compile --dump-schedule` writes, for `profile` and `diff`.

    Its cycles are the compiler's own, so its band is exact. The file has no MACs, so `macs` is 0.
    """
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"load_schedule takes the name of a file, not a {type(path).__name__}")
    return timing_of(schedule_file.read(Path(path).expanduser()), Path(path).name)


def scheduled(timing: Timing) -> Scheduled:
    if not isinstance(timing, Scheduled):
        raise ArgumentError(
            "this takes a kernel or what load_schedule gives, not an estimate: pass its kernel"
        )
    return timing


def model_for(model: str | Model, *sides: object) -> str | Model:
    """The model that times the kernels among `sides`. Beside a schedule, the default is the compiler's."""
    schedules = [isinstance(side, Timing) for side in sides]
    if model is DEFAULT_MODEL:
        return "compiler" if any(schedules) else "silicon"
    if all(schedules) and model not in ("compiler", MODELS["compiler"]):
        name = model.name if isinstance(model, Model) else model
        raise UsageError(f"a schedule has the compiler's own cycles: the {name} model is for a kernel")
    return model
