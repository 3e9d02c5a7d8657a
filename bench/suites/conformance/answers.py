"""What an answer is made of. Answers use NumPy alone, and never the emulator."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import attrs
import numpy as np

from rngd_jit.runtime.values import Array

Formula: TypeAlias = Callable[..., Any]
"""From the arguments, in order, to the output or a tuple of them: the results, then the written arguments.

An output is broadcast to the kernel's shape. A masked array masks the cells that are left undefined.
"""
Draw: TypeAlias = Callable[[np.random.Generator, tuple[int, ...], np.dtype[Any]], Any]
"""Gives one argument's values, from a generator and its shape and type."""
Observer: TypeAlias = Callable[..., list[Any]]
"""Takes a kernel, its arguments by name and a number of threads, and gives masked outputs."""


class Source(enum.Enum):
    tested = enum.auto()
    """It is what one of the vendor's tests expects."""
    derived = enum.auto()
    """It is our reading of the kernel."""


@attrs.frozen
class Tolerance:
    """How far a float may be from its answer. Integers are always exact, and NaN agrees with NaN."""

    relative: float = 0.0
    of_rms: float = 0.0
    """A share of the root mean square of the whole answer, for sums whose terms cancel."""
    signed_zeros: bool = False


BITS = Tolerance(signed_zeros=True)
VALUE = Tolerance()


@attrs.frozen
class Case:
    """One launch, and what it should give."""

    formula: Formula
    label: str = "random inputs"
    draws: Mapping[str, Draw] = attrs.field(factory=dict)
    """By patterns of parameters' names; the first match counts. The rest are as for `rngd-jit run`."""
    tolerance: Tolerance = BITS
    observer: Observer | None = None
    """For a test that does more on the host than launch the kernel and read its outputs."""


@attrs.frozen
class Answer:
    source: Source
    cases: tuple[Case, ...]
    note: str = ""
    """Shown beside a disagreement whose cause is known."""


Table: TypeAlias = dict[str, Answer]
"""By patterns of functions' paths; the first match counts."""


def tested(formula: Formula, tolerance: Tolerance = BITS, draws: Mapping[str, Draw] | None = None) -> Answer:
    """What the vendor's test of the function expects."""
    return Answer(Source.tested, (Case(formula, draws=draws or {}, tolerance=tolerance),))


def derived(formula: Formula, tolerance: Tolerance = BITS, draws: Mapping[str, Draw] | None = None) -> Answer:
    """For a function that the vendor does not test, or only launches."""
    return attrs.evolve(tested(formula, tolerance, draws), source=Source.derived)


def uniform(low: float, high: float) -> Draw:
    return lambda rng, shape, _: low + (high - low) * rng.random(shape, np.float32)


def among(*values: float) -> Draw:
    return lambda rng, shape, _: rng.choice(values, shape)


def only(shape: tuple[int, ...], where: Any, values: Array) -> Any:
    """An output of which only the cells `where` are written."""
    output = np.ma.masked_array(np.zeros(shape, values.dtype), mask=True)
    output[where] = values
    return output


def updated(array: Array, where: Any, values: Array) -> Array:
    """An argument of which the cells `where` are written, while the rest keep their values."""
    output = array.copy()
    output[where] = values
    return output
