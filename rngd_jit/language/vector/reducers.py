"""The two reducers: within a slice, and over a ring of neighbouring slices."""

from __future__ import annotations

from itertools import dropwhile
from math import gcd

import attrs

from rngd_jit import chip
from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.isa.index import divides
from rngd_jit.isa.stages import Switch
from rngd_jit.isa.switch_config import InterTransposeConfig
from rngd_jit.isa.vector import InterSliceReduce, IntraSliceReduce, Operation
from rngd_jit.language.checks import check_distinct, check_reachable, copies, expect, joined, settle
from rngd_jit.language.recorder import doubt, forbid, require
from rngd_jit.language.stream import Stream
from rngd_jit.language.vector.operands import check_operation
from rngd_jit.language.vector.stash import check_unpaired
from rngd_jit.language.vector.valid_count import check_valid_counts
from rngd_jit.mapping import Axis, Level, Mapping, MappingLike, Padding, as_mapping, digits, live_mask, pad
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.terms import (
    Term,
    Terms,
    cached,
    compact,
    normalize,
    rekind,
    same_cells,
    size_of,
    split,
    split_term,
)
from rngd_jit.sdk.versions import V0_9, since

_REFUSED_BLOCKING_FLITS = 18


def intra_slice(
    stream: Stream, op: Operation, axis: Axis, time: MappingLike | None, packet: MappingLike | None
) -> Stream:
    step = "vector_intra_slice_reduce"
    check_operation(stream, op, step)
    check_unpaired(stream, step)
    expect(axis, Axis, f"the axis of {step}")
    if axis.size > 1 and not digits.mentions(stream.local_terms, axis.terms):
        raise MappingError(
            f"{step} reduces time and the packet, but {axis.name} is in neither {stream.time!r} nor "
            f"{stream.packet!r}; vector_inter_slice_reduce reduces over slices"
        )
    pieces = digits.partition(stream.time.terms, axis.terms)
    time = _kept_time(stream, axis, time)
    rule = f"the tree reduces a packet that holds {axis.name} to one element, and leaves any other as it is"
    packet = settle(packet, _kept_packet(stream, axis), f"the packet of {step}", rule)
    inner = tuple(term for term, reduced in dropwhile(lambda piece: not piece[1], pieces) if not reduced)
    if (slots := min(size_of(inner), time.size)) > chip.REDUCE_SLOTS:
        better = Mapping(time.terms + digits.only(stream.time.terms, axis.terms))
        raise ConstraintError(
            f"{step} has {chip.REDUCE_SLOTS} accumulator slots, but needs {slots}, one for each step of "
            f"m[{notation(inner)}] inside {axis.name} in time {stream.time!r}; order time as {better!r}"
        )
    check_valid_counts(stream, axis)
    return stream.then(IntraSliceReduce(op, axis, time, packet), time=time, packet=packet)


def _kept_time(stream: Stream, axis: Axis, given: MappingLike | None) -> Mapping:
    kept = Mapping(digits.without(stream.time.terms, axis.terms))
    if given is not None:
        # Steps of plain padding may be the axis's own (`R # 8 / 4` when R is 3), so either reading is legal.
        given, reduced = as_mapping(given), compact(digits.only(stream.time.terms, axis.terms))
        fits = stream.time.size % given.size == 0 and given.size * size_of(reduced) <= stream.time.size
        same = same_cells(compact(given.terms), compact(kept.terms))
        if fits and same and copies(given.terms) == copies(kept.terms):
            return given
    rule = f"it is time {stream.time!r} without {axis.name}"
    return settle(given, kept, "the time of vector_intra_slice_reduce", rule)


def _kept_packet(stream: Stream, axis: Axis) -> Mapping:
    if not digits.mentions(stream.packet.terms, axis.terms):
        return stream.packet
    if others := tuple(term for term in digits.without(stream.packet.terms, axis.terms) if term.live > 1):
        raise MappingError(
            f"vector_intra_slice_reduce reduces all of a packet or none of it, but {stream.packet!r} holds "
            f"{notation(others)} beside {axis.name}; move one of them to time"
        )
    return pad(1, chip.NARROW_WIDTH)


def inter_slice(stream: Stream, op: Operation, slice: MappingLike, time: MappingLike | None) -> Stream:
    step, space, slice = "vector_inter_slice_reduce", stream.space, as_mapping(slice)
    check_operation(stream, op, step)
    if slice.size != space.slice.size:
        raise ConstraintError(
            f"the Slice mapping {slice!r} has {slice.size} positions, but a cluster has {space.slice.size} "
            "slices; put pad(1, n), a new axis or digits of time in the place of those that are reduced"
        )
    ring = _ring(space.slice, slice)
    misplaced = f"a ring of {ring} slices starts at a multiple of {ring}, but this tile starts at slice"
    require(
        divides(ring, space.shift),
        space.shift,
        lambda at: ConstraintError(f"{misplaced} {at}; move it there with to_dm"),
    )
    _doubt_blocking(stream)
    slots = slice.split(ring)[1]
    rule = f"it is time {stream.time!r} without the digits that move to the slices"
    kept = Mapping(digits.without(stream.time.terms, slots.terms))
    time = settle(time, kept, f"the time of {step}", rule)
    rings = space.mapping.split(ring)[0]
    after = attrs.evolve(space, slice=slice, mapping=joined(rings, slots))
    local = normalize(time.terms + stream.packet.terms)
    check_distinct(after.mapping.terms + local, f"the result of {step}")
    reduced = (Level(rings.terms, 0), Level(compact(stream.local_terms)))
    check_reachable(after.mapping.terms, local, reduced)
    return stream.then(InterSliceReduce(op, ring, after.mapping, time), space=after, time=time)


def _doubt_blocking(stream: Stream) -> None:
    """The vendor shows two such passes that its compiler refuses, and does not state the limit."""
    for switch in stream.stages:
        if isinstance(switch, Switch) and isinstance(config := switch.config, InterTransposeConfig):
            flits = config.slice1 * config.time0 * switch.input_flits // switch.time.size
            if flits >= _REFUSED_BLOCKING_FLITS:
                doubt(
                    f"the vendor's compiler may refuse an InterTranspose that sends {flits} flits in a row "
                    "before an inter-slice reduce; shorten the packet or time0, or switch in another pass",
                    since(V0_9),
                )


def _ring(before: Mapping, after: Mapping) -> int:
    """The fewest neighbouring slices outside which the two mappings agree."""
    ring, (old, new) = 1, (rekind(side.terms, Padding.Bottom, Padding.Top) for side in (before, after))
    while not _agree_outside(old, new, ring):
        ring *= 2
    inner = split(old, ring)[1]
    lost = digits.missing(inner, after.terms)
    if kept := digits.missing(inner, lost):
        better = Mapping(digits.without(before.terms, lost) + digits.only(before.terms, lost))
        advice = f"load the tensor with slice {better!r}" if lost else "reorder slices with switch"
        raise MappingError(
            f"vector_inter_slice_reduce reduces the innermost digits of the slices and leaves the others in "
            f"place, but from {before!r} to {after!r} the ring of {ring} slices also holds {notation(kept)}, "
            f"which is kept; {advice}"
        )
    idle, reduced = _without_idle(inner)
    if idle:
        better = Mapping((*split(old, ring)[0], *idle, *reduced))
        forbid(
            "vector_inter_slice_reduce reduces the innermost slices, with none between them, and the "
            f"vendor's compiler refuses any others; in {before!r}, {notation(idle)} lies inside the reduced "
            f"{notation(lost)}. Load the tensor with slice {better!r}"
        )
    if ring == 1:
        doubt(
            f"vector_inter_slice_reduce reduces nothing, since the slice mapping stays {after!r}; put "
            "pad(1, n) or a new axis in the place of the digits to reduce"
        )
    return ring


@cached
def _agree_outside(old: Terms, new: Terms, ring: int) -> bool:
    """Rings that start on a padded group's holes look like padding, so each live slice must also have one."""
    rings, slices = split(new, ring)[0], live_mask(old)
    return same_cells(split(old, ring)[0], rings) and all(
        live_mask(rings) >> at // ring & 1 for at in range(slices.bit_length()) if slices >> at & 1
    )


def _without_idle(ring: Terms) -> tuple[Terms, Terms]:
    """The factors of padding or of copies that lie inside a ring's outermost digit, and the other terms."""
    idle: list[Term] = []
    rest: list[Term] = []
    for term in ring:
        if any(outer.atom for outer in rest):
            needed = gcd(term.size, 1 << (term.live - 1).bit_length()) if term.atom else 1
            if term.live <= needed < term.size or not term.atom:
                spare, term = split_term(term, needed)
                idle.append(spare)
        rest.append(term)
    return tuple(idle), tuple(rest)
