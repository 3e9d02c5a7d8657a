"""Checks and derivations that several engines share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from math import prod
from typing import TypeVar

from rngd_jit import chip
from rngd_jit.dtypes import DType
from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.isa.index import Int, divides
from rngd_jit.isa.memory import View
from rngd_jit.isa.overlap import apart
from rngd_jit.language.drawing import pictured_difference
from rngd_jit.language.recorder import require
from rngd_jit.mapping import (
    Layout,
    Level,
    Loop,
    Mapping,
    MappingLike,
    Nest,
    as_mapping,
    digits,
    memoised,
    walk,
)
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.terms import Terms, cached, size_of

T = TypeVar("T")

_WAYS_IN = {
    "TrfTensor": "a pass over a DM tensor that ends in to_trf makes one",
    "SpmTensor": "to_dm and then to_spm make one",
}


def wrong_type(value: object, kind: str, what: str) -> ConstraintError:
    way = f"; {_WAYS_IN[kind]}" if kind in _WAYS_IN else ""
    return ConstraintError(f"{what} must be of type {kind}, not {value!r}{way}")


def expect(value: object, kind: type[T], what: str) -> T:
    """Refuses an argument of the wrong Python type."""
    if not isinstance(value, kind):
        raise wrong_type(value, kind.__name__, what)
    return value


def check_dtype(dtype: DType, legal: Sequence[DType], step: str, advice: str) -> None:
    if dtype not in legal:
        raise ConstraintError(f"{step} takes {' or '.join(map(str, legal))}, not {dtype}; {advice}")


def check_storable(dtype: DType) -> None:
    if expect(dtype, DType, "a tensor's dtype").in_stream_only:
        raise ConstraintError(f"{dtype} exists only on its way to a contraction; DM and HBM cannot hold it")


@memoised
def joined(*parts: Mapping) -> Mapping:
    """`m[*parts]`, spelled in its normal form."""
    terms = tuple(term for part in parts for term in part.terms)
    return Mapping(terms, axes=[axis for part in parts for axis in part.axes])


def settle(given: MappingLike | None, derived: Mapping, what: str, rule: str) -> Mapping:
    """A mapping with one legal answer: derived if it was left out, and checked if it was given."""
    if given is None:
        return derived
    given = as_mapping(given)
    if given != derived:
        error = MappingError(f"{what} must be {derived!r}, not {given!r}: {rule}")
        error._pictured.append(partial(pictured_difference, what, given, derived))
        raise error
    return given


def check_distinct(terms: Terms, what: str) -> None:
    if twice := digits.repeated(terms):
        raise MappingError(
            f"{notation(twice)} appears twice in {what}, m[{notation(terms)}]; each digit of an axis has one "
            "place, so use another axis or a bare number for copies"
        )


def copies(terms: Terms) -> int:
    """How many times bare numbers repeat each cell."""
    return prod(term.live for term in terms if term.atom is None)


def round_up(count: int, unit: int) -> int:
    return count + -count % unit


def in_bytes(dtype: DType, elements: int) -> str:
    """A length for a message. A 4-bit one may end in half a byte."""
    whole, bits = divmod(elements * dtype.bits, 8)
    return f"{whole:,}{'.5' if bits else ''} B"


def check_aligned(dtype: DType, distances: Iterable[Int], nbytes: int, what: str, advice: str) -> None:
    """Each of the distances, given in elements, must be a multiple of `nbytes`."""

    def explain(distance: int) -> ConstraintError:
        return ConstraintError(
            f"{what} must be a multiple of {nbytes} B, not {in_bytes(dtype, distance)}; {advice}"
        )

    for distance in distances:
        require(divides(nbytes * 8, distance * dtype.bits), distance, explain)


def check_start(view: View, nbytes: int, what: str) -> None:
    """A tile must start at a multiple of `nbytes`."""
    if divides(nbytes * 8, view.start * view.dtype.bits) is not True:
        advice = f"start the tile at a multiple of {max(1, view.dtype.elements(nbytes))} elements"
        check_aligned(view.dtype, [view.start], nbytes, f"the offset of {what}", advice)


def check_apart(reads: Iterable[View], written: View, kind: str) -> None:
    """No instruction may write what it reads."""

    def explain(_: int) -> ConstraintError:
        return ConstraintError(
            f"this {kind} writes cells of {written.buffer.label} that it also reads; write to a new tensor, "
            "or to a tile that it does not read"
        )

    for read in reads:
        if read.buffer is written.buffer:
            require(apart(read, written), 0, explain)


def given_mapping(given: MappingLike | None) -> Mapping | None:
    return None if given is None else as_mapping(given)


@cached
def every_position(time: Terms, packet: Terms, buffer: Layout) -> Nest:
    """Where a sequencer goes in a buffer for a stream, padding included. Level 1 is the packet."""
    return walk((Level(time, size_of(packet)), Level(packet)), buffer, padding=True)


def check_reachable(space: Terms, stream: Terms, buffer: Layout) -> None:
    """Derives the live cells' nest as the machine will, so that a failure names the user's line."""
    walk((Level(space, 0), Level(stream)), buffer)


def contiguous(loops: Sequence[Loop], stride: int = 1) -> tuple[int, Sequence[Loop]]:
    """The length of the innermost run of cells that lie `stride` apart, and the loops outside that run."""
    run, at = 1, len(loops)
    while at and loops[at - 1].stride == run * stride:
        at -= 1
        run *= loops[at].trips
    return run, loops[:at]


def sequenced(nest: Nest, engine: str) -> Nest:
    """The loops as an engine's sequencer holds them."""
    merged = nest.merged(chip.SEQUENCER_STEPS, across_levels=True)
    check_loops(merged, engine)
    return merged


def check_loops(nest: Nest, engine: str, others: int = 0) -> None:
    """A merged nest, with so many other loops, must fit a sequencer."""
    if len(nest.loops) + others > chip.SEQUENCER_LOOPS:
        raise ConstraintError(
            f"the {engine} sequencer has {chip.SEQUENCER_LOOPS} loops, and this needs "
            f"{len(nest.loops) + others} after merging: {nest}; keep more digits in the same order on both "
            "sides, or reorder in two steps"
        )
    for loop in nest.loops:
        if loop.trips > chip.SEQUENCER_STEPS:
            raise ConstraintError(
                f"a loop of the {engine} sequencer has at most {chip.SEQUENCER_STEPS:,} steps, and this "
                f"needs {loop.trips:,}: {nest}; work on one tile at a time"
            )
