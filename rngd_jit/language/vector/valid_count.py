"""The valid count generator, which keeps padding out of an intra-slice reduction.

It has three time filters, each of which drops whole flits by one threshold on the slice's number and one on
time, and one packet clipper, which keeps a prefix of each flit, of the same length in every slice.
"""

from __future__ import annotations

from itertools import groupby
from typing import NoReturn

from rngd_jit import chip
from rngd_jit.errors import ConstraintError
from rngd_jit.isa.vector import Regroup, Regrouping
from rngd_jit.language.recorder import doubt
from rngd_jit.language.stream import Stream
from rngd_jit.language.vector.steps import HALVES
from rngd_jit.mapping import Axis
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.terms import Group, Term, Terms, normalize, split, unpadded


def check_valid_counts(stream: Stream, axis: Axis) -> None:
    """The generator can tell the live elements of a 4-way stream from the padding of `axis`."""
    time, packet = _flits(stream)
    slices, symbol = stream.space.slice.terms, axis.axes[0]
    _check_filters(slices, time, packet)
    if any(term.atom == symbol and term.live < term.size for term in packet):
        _refuse_packet(axis, packet)
    own = [term for term in _ungrouped(stream.space.mapping.terms) + time + packet if term.atom == symbol]
    top = next((term for term in own if term.is_ragged), None)
    if top is None:
        return
    # Low digits that divide the axis evenly are all live or all padding, and need no counter.
    in_slice, in_time, in_packet = (
        [t for t in terms if t.atom == symbol and t.stride <= top.stride and top.limit % (t.stride * t.live)]
        for terms in (_ungrouped(slices), time, packet)
    )
    if in_packet and (len(packet) > 1 or packet[0].stride > 1):
        _refuse_packet(axis, packet)
    if in_packet and in_slice:
        problem = (
            f"the valid count generator clips alike in every slice, but {axis.name} = {top.limit} ends "
            f"inside the packet m[{notation(packet)}] of one slice only; keep {axis.name} out of the packet "
            "or out of the slices"
        )
        if not in_time:
            raise ConstraintError(problem)
        # The book reduces this very placement in one chapter, and rules it out in another.
        doubt(f"{problem}. Padding is left out here, but may not be on the card")
    if len(in_time) > chip.SEQUENCER_LOOPS:
        raise ConstraintError(
            f"a counter of the valid count generator has {chip.SEQUENCER_LOOPS} loops, but time holds "
            f"{axis.name} in {len(in_time)} pieces; keep more of its digits together"
        )
    if in_time and (unaligned := tuple(term for term in in_slice if term not in slices)):
        raise ConstraintError(
            f"the valid count generator reads {axis.name} from bits of a slice's number, so "
            f"{notation(unaligned)} needs a size and a stride that are powers of two in "
            f"{stream.space.slice!r}; pad each of its terms to a power of two, and not the group"
        )
    if in_slice:
        _check_thresholds(axis, top, in_slice, in_time)


def _ungrouped(terms: Terms) -> Terms:
    """With each padded group opened. Only digits that are not whole bits of a position stay in groups."""
    opened: list[Term] = []
    for term in terms:
        opened += (
            _ungrouped(term.atom.terms) if isinstance(term.atom, Group) and term.is_whole_group else [term]
        )
    return tuple(opened)


def _flits(stream: Stream) -> tuple[Terms, Terms]:
    """The time and the packet, less its tail of padding, before narrowing: counts are made 8-way."""
    time, packet = stream.time.terms, stream.packet.terms
    if any(isinstance(stage, Regroup) and stage.way is Regrouping.narrow_split for stage in stream.stages):
        time, halves = split(time, HALVES)
        packet = normalize(halves + packet)
    return time, unpadded(packet)


def _refuse_packet(axis: Axis, packet: Terms) -> NoReturn:
    raise ConstraintError(
        f"the valid count generator keeps a prefix of each flit, so a packet that holds the padded axis "
        f"{axis.name} must hold its lowest digits and nothing else, not m[{notation(packet)}]; move the rest "
        "to time"
    )


def _check_filters(slices: Terms, time: Terms, packet: Terms) -> None:
    timed = {term.atom for term in time}
    padded = [term for term in time if term.is_padded] + [term for term in slices if term.is_ragged]
    tracked = {term.atom: term for term in padded if term.atom and term.atom in timed}
    if packet and packet[-1].atom:  # the clipper follows this one
        tracked.pop(packet[-1].atom, None)
    if len(tracked) > chip.TIME_FILTERS:
        raise ConstraintError(
            f"the valid count generator follows at most {chip.TIME_FILTERS} padded axes in time, and this "
            f"stream has {len(tracked)}: {notation(tuple(tracked.values()))}; fetch one without its padding"
        )


def _check_thresholds(axis: Axis, top: Term, in_slice: list[Term], in_time: list[Term]) -> None:
    def by_stride(terms: list[Term]) -> list[Term]:
        return sorted(terms, key=lambda term: -term.stride)

    rule = (
        f"the valid count generator finds the end of {axis.name} by one threshold on slices and one on time"
    )
    if in_slice != by_stride(in_slice):
        raise ConstraintError(
            f"{rule}, so its digits must descend in the slice mapping; order them as "
            f"{notation(tuple(by_stride(in_slice)))}"
        )
    runs = [timed for timed, _ in groupby(by_stride(in_slice + in_time), key=in_time.__contains__)]
    if len(runs) > len(set(runs)):
        raise ConstraintError(
            f"{rule}, so its digits in the slices ({notation(tuple(in_slice))}) must not mix with those in "
            f"time ({notation(tuple(in_time))}); give the slices only the highest digits, or only the lowest"
        )
    if top in in_time:
        step, excess = min(term.stride for term in in_time), top.stride * top.size - top.limit
        if excess > step:
            raise ConstraintError(
                f"{rule}, so with its highest digits in time only the last step may hold padding: at most "
                f"{step} positions, not {excess}; pad {axis.name} to {top.limit + -top.limit % step}"
            )
