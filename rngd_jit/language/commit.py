"""The commit engine: a stream to DM."""

from __future__ import annotations

from math import prod

import attrs

from rngd_jit import chip
from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.isa.memory import View
from rngd_jit.isa.stages import Write
from rngd_jit.language.checks import (
    check_aligned,
    check_start,
    contiguous,
    copies,
    every_position,
    in_bytes,
    joined,
)
from rngd_jit.language.recorder import forbid
from rngd_jit.language.space import Space
from rngd_jit.language.stored import writable
from rngd_jit.language.stream import Stream, TuTensor, by_shape
from rngd_jit.language.tensors import DmTensor, new_dm
from rngd_jit.language.views import opened
from rngd_jit.mapping import Level, Mapping, MappingLike, Padding
from rngd_jit.mapping.terms import Group, Symbol, Terms, cached, cell, rekind, size_of
from rngd_jit.sdk.versions import V0_7, V0_8, until


class CanApplyCommit(TuTensor):
    def commit(self, element: MappingLike | None = None) -> DmTensor:
        """Writes the stream to a new tensor in DM: `m[Time, Packet]`, or its digits in another order."""
        stream = self._stream
        element = joined(stream.time, stream.packet) if element is None else element
        tensor = new_dm(stream.recorder, stream.dtype, stream.space, element)
        _commit(stream, tensor._view, "commit")
        return tensor

    def commit_view(self, target: DmTensor) -> None:
        """Writes the stream into an existing tensor in DM, or a tile of one."""
        stream = self._stream
        view = writable(target, DmTensor, "the target of commit_view")
        if view.dtype != stream.dtype:
            raise ConstraintError(
                f"commit_view cannot write a stream of {stream.dtype} to a tensor of {view.dtype}; cast the "
                f"stream, or give the target the type {stream.dtype}"
            )
        ours, theirs = stream.space, target._space
        if not (ours.holds(view) or _with_plain_slices(ours).holds(view)):
            raise MappingError(
                f"each slice commits to its own DM, but the stream has {stream.space} and the target has "
                f"{target._space}; commit to a new tensor and move that with to_dm_view"
            )
        if theirs.slice != ours.slice and theirs.slice != Mapping(opened(ours.slice.terms)):
            forbid(
                f"commit_view needs the stream's Slice mapping {ours.slice!r} on its target, with the same "
                f"kind of padding, not {theirs.slice!r}; declare the target so, or use SDK {V0_8} or later",
                until(V0_7),
            )
        _commit(stream, view, "commit_view")


def _with_plain_slices(space: Space) -> Space:
    """A target need not promise the zeros that a stream's idle slices hold."""
    clusters, slices = space.mapping.split(space.slice.size)
    plain = Mapping(rekind(slices.terms, Padding.Zero, Padding.Top))
    return attrs.evolve(space, mapping=joined(clusters, plain))


def _commit(stream: Stream, target: View, step: str) -> None:
    last = _last_stage(stream, target, step)
    check_start(target, chip.DM_WORD_BYTES, step)
    stream.write(target, last)


@by_shape
def _last_stage(stream: Stream, target: View, step: str) -> Write:
    stream.check_same_digits(target, step)
    sent, held = copies(stream.local_terms), copies(target.element.terms)
    if sent != held:
        raise MappingError(
            f"{step} writes each position once, but bare numbers repeat each cell {sent} times in the stream "
            f"and {held} times in {target.element!r}; {Mapping(stream.local_terms)!r} would hold it"
        )
    local, element = _copies_named(stream.local_terms), _copies_named(target.element.terms)
    time, packet = local[: len(stream.time.terms)], local[len(stream.time.terms) :]
    nest = every_position(time, packet, (Level(element),))

    piece, _ = contiguous(nest.within(1).loops)
    if piece % stream.word:
        raise MappingError(
            f"{step} writes pieces that are a multiple of {chip.DM_WORD_BYTES} B, but the packet "
            f"{stream.packet!r} lands in {target.element!r} in pieces of {in_bytes(stream.dtype, piece)}; "
            "end the target with the packet's digits, or change the packet with transpose"
        )
    if not _padding_fits(time, packet, element):
        advice = f"trim it with commit_trim, or pad the target as in {Mapping(stream.local_terms)!r}"
        if size_of(packet) == stream.word:
            advice = (
                f"DM is written in words of {chip.DM_WORD_BYTES} B, so end the target with that packet. A "
                "later pass can close the gaps with transpose"
            )
        raise MappingError(
            f"{step} writes the padding of the packet {stream.packet!r} too, and in {target.element!r} that "
            f"would land on other cells or outside the tensor; {advice}"
        )
    if _least_room(time) * size_of(packet) > _writable_positions(element):
        raise MappingError(
            f"{step} writes {size_of(local):,} positions, padding included, but {target.element!r} has room "
            f"for {_writable_positions(element):,}; pad the target as in {Mapping(stream.local_terms)!r}"
        )
    strides = [loop.stride for loop in nest.loops if loop.step >= piece]
    advice = f"pad the rows of {target.element!r} to a multiple of {stream.word} elements"
    check_aligned(stream.dtype, strides, chip.DM_WORD_BYTES, f"each stride of {step}", advice)
    return stream.last_stage(target, nest, piece)


@cached
def _copies_named(terms: Terms) -> Terms:
    """With the bare numbers as digits of one axis, so that each copy in a stream has its own address."""
    axis = Symbol("<copies>", copies(terms))
    named = []
    for at, term in enumerate(terms):
        bare = term.atom is None and term.live > 1
        named.append(term._replace(atom=axis, stride=copies(terms[at + 1 :])) if bare else term)
    return tuple(named)


@cached
def _padding_fits(time: Terms, packet: Terms, element: Terms) -> bool:
    """Whether the padding of each live step's packet lands on writable padding of the target."""
    live_steps = tuple(term._replace(size=term.live) for term in time)
    nest = every_position(live_steps, packet, (Level(element),))
    # The stream writes every live cell of the target, so padding misses them if no address comes up twice.
    last = 0
    for loop in sorted(nest.loops, key=lambda loop: loop.stride):
        if loop.stride <= last:
            return False
        last += (loop.trips - 1) * loop.stride
    addresses = [0]
    for loop in nest.within(1).loops:
        addresses = [address + trip * loop.stride for address in addresses for trip in range(loop.trips)]
    return last < size_of(element) and all(cell(element, at) is not Padding.Bottom for at in addresses)


def _least_room(time: Terms) -> int:
    """In packets. Padding that repeats a whole live range has its own loop, so its writes may overlap."""
    apart = prod(term.size if term.size % term.live else term.live for term in time)
    return min(size_of(time), apart + 1)


def _writable_positions(terms: Terms) -> int:
    count = 1
    for term in terms:
        positions = term.live if term.kind is Padding.Bottom else term.size
        if isinstance(term.atom, Group) and term.is_whole_group:
            positions -= term.live - _writable_positions(term.atom.terms)
        count *= positions
    return count
