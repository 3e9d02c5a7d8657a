"""The mappings of a fetch lift: digits of time take the place of a broadcast in space."""

from __future__ import annotations

from typing import Any

import attrs

from rngd_jit import chip
from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.isa.stages import Dimension, Lift
from rngd_jit.language.checks import check_aligned, check_distinct, joined
from rngd_jit.language.space import Space
from rngd_jit.language.stream import Stream
from rngd_jit.language.views import opened
from rngd_jit.mapping import Level, Mapping, digits, m, walk
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.terms import Terms, normalize, same_cells, symbols

_DIMENSIONS = "chip", "cluster", "slice"


def lifted(stream: Stream, dimension: Dimension, new: Mapping, time: Mapping | None) -> Stream:
    """The stream after a lift. Its `Fetch` still has the time that it had before."""
    step = f"fetch_{dimension}_lift"
    space, taken = _space(stream.space, dimension, new, step)
    if absent := digits.missing(taken, stream.time.terms):
        raise MappingError(
            f"{step} takes its digits out of time, and {stream.time!r} lacks {notation(absent)}; fetch with "
            "them in time"
        )
    after = stream.then(space=space, time=_time(stream.time, taken, time, new.size, step))
    check_distinct(after.terms, f"the stream after {step}")
    source = stream.sources[0]
    bases = walk((Level(normalize(space.mapping.terms)),), (Level(source.element.terms),))
    check_aligned(
        source.dtype,
        [loop.stride for loop in bases.loops],
        chip.DM_WORD_BYTES,
        f"the distance between two reads of {step}",
        f"lift digits that lie further out in {source.element!r}, or pad its rows",
    )
    return after.then(Lift(dimension, space.mapping, bases))


def _halvings(mapping: Mapping) -> list[Mapping]:
    """Its factors, outermost first: what is odd of it, and then one for each 2."""
    found = []
    while mapping.size % 2 == 0:
        mapping, pair = mapping.split(2)
        found.append(pair)
    return [mapping, *reversed(found)]


def _space(space: Space, dimension: Dimension, new: Mapping, step: str) -> tuple[Space, Terms]:
    """The space with one mapping replaced, and the digits that have come into it."""
    old: Mapping = getattr(space, dimension)
    if new.size != old.size:
        raise ConstraintError(
            f"{step} keeps the size of the {dimension} mapping, but {old!r} has {old.size} positions and "
            f"{new!r} has {new.size}; put digits of time in place of a bare number of the same size"
        )
    taken: Terms = ()
    factors = []
    for before, after, held in zip(*map(_halvings, (old, new, space.held(dimension))), strict=True):
        if same_cells(opened(before.terms), opened(after.terms)):
            factors.append(held)  # it keeps what a tile hides
            continue
        if before.terms != m[2].terms:  # an odd broadcast splits into factors that only look like one
            raise MappingError(
                f"{step} replaces only broadcasts, in factors of 2, but from {old!r} to {new!r} it would put "
                f"{after!r} in place of {before!r}; load the tensor with a bare number there, or move its "
                "cells with switch or to_dm"
            )
        if not symbols(after.terms):
            raise MappingError(
                f"{step} puts digits of time in place of a broadcast, but {new!r} has the padding {after!r} "
                "there; keep the bare number, or reshape the tensor before the pass"
            )
        factors.append(after)
        taken += after.terms
    if not taken:
        raise MappingError(
            f"{step} lifts nothing, since the {dimension} mapping is {old!r} already; put digits of time in "
            "place of one of its bare numbers, or leave the step out"
        )
    parts = {name: space.held(name) for name in _DIMENSIONS}
    parts[dimension] = joined(*factors)
    declared: dict[str, Any] = {dimension: new}
    return attrs.evolve(space, mapping=joined(*parts.values()), **declared), normalize(taken)


def _time(old: Mapping, taken: Terms, given: Mapping | None, units: int, step: str) -> Mapping:
    """What is left of time, which may be in another order."""
    if given is None:
        return Mapping(digits.without(old.terms, taken), axes=old.axes)
    kept = given.terms + taken
    is_rest = not (
        digits.missing(old.terms, kept) or digits.missing(kept, old.terms) or digits.repeated(kept)
    )
    if not is_rest or old.size % given.size or units % (old.size // given.size):
        raise MappingError(
            f"the time of {step} is {old!r} without the lifted {notation(taken)}, in any order, and "
            f"{given!r} is not; use {_time(old, taken, None, units, step)!r}"
        )
    return given
