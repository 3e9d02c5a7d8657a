"""Asks the kernel library for its plans. It lies above this package, and so is loaded by name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rngd_jit.errors import ArgumentError, UsageError
from rngd_jit.timing import Timing
from rngd_jit.tools.loading import find, parse_settings

_PLANNER = "rngd_kernels.einstein:alternatives"


def ranked(spec: str, settings: Sequence[str], count: int, model: str) -> list[tuple[str, Timing]]:
    """The best plans for an einsum in the planner's order: each in words, with its whole kernel's timing."""
    try:
        plans: Any = find(_PLANNER)(spec, count, **parse_settings(settings))
    except ArgumentError as error:
        raise UsageError(error.message) from None
    return [(str(plan), kernel.estimate(model)) for plan, kernel in plans]
