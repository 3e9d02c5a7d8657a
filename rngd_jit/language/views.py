"""New names for a buffer's cells: tiles, reshapes and padding. None of them moves a byte."""

from __future__ import annotations

import operator
from typing import SupportsIndex, cast

import attrs

from rngd_jit.errors import MappingError
from rngd_jit.isa.index import Int
from rngd_jit.isa.memory import Memory, View
from rngd_jit.language.checks import check_distinct
from rngd_jit.language.recorder import require
from rngd_jit.language.scalars import RuntimeInt, Whole, integer
from rngd_jit.mapping import Loop, Mapping, MappingLike, Padding, as_mapping, memoised, tiling
from rngd_jit.mapping.nest import reach
from rngd_jit.mapping.sequencer import cells
from rngd_jit.mapping.terms import (
    Terms,
    cell,
    compact,
    has_padding,
    normalize,
    padded,
    rekind,
    resized,
    same_cells,
    size_of,
    symbols,
    weighted,
)

Start = Whole | RuntimeInt
"""A tile's first position: a number, a rolled loop's index or a runtime scalar."""


def whole_number(value: object, what: str) -> int:
    """One that is known while tracing."""
    number = integer(value, what)
    return number if isinstance(number, int) else operator.index(cast(SupportsIndex, value))


def opened(terms: Terms) -> Terms:
    """With a tile's holes as ordinary padding, which is how a reader declares them."""
    return rekind(terms, Padding.Bottom, Padding.Top)


def _named(terms: Terms, like: Mapping) -> Mapping:
    """Keeps the order of the axes, which is that of a host array's dimensions."""
    present = symbols(terms)
    return Mapping(terms, axes=[axis for axis in like.axes if axis in present or axis.size == 1])


def _window(held: Terms, index: Terms, length: int, into_padding: bool) -> tiling.Window | None:
    if len(index) == 1 and length <= index[0].live:
        (along,) = index
        weight = dict(weighted(held)).get(along)
        if along.atom is None and opened(index) == opened(held):
            # A bare number has no name to look for, so it can be tiled only as the whole mapping.
            terms, positions, weight = (
                padded(resized(held, length), along.size, Padding.Bottom),
                along.live,
                1,
            )
        elif into_padding and along.atom and weight and along.kind is not Padding.Bottom:
            # The last tile of a padded axis has the shape of the others, and takes in some padding.
            hidden = along._replace(live=length, kind=Padding.Bottom)
            terms, positions = (
                normalize(tuple(hidden if term == along else term for term in held)),
                along.size,
            )
        else:
            return tiling.window(held, index, length)
        return tiling.Window(terms, length, positions, (Loop(positions, 1, (weight,), 0),), 1, positions)
    return tiling.window(held, index, length)


@memoised
def _tiles(
    held: Mapping, index: Mapping, length: int, into_padding: bool
) -> tuple[tiling.Window, Mapping] | None:
    window = _window(held.terms, index.terms, length, into_padding)
    return window and (window, _named(window.terms, held))


def cut(
    held: Mapping, start: Start, index: MappingLike, length: Whole, given: MappingLike | None, name: str
) -> tuple[Mapping, Int]:
    """A tile of the mapping called `name`, with `Bottom` holes, and the position where it starts."""
    first = integer(start, "a tile's start, which comes before its Index,")
    length, index = whole_number(length, "a tile's length"), as_mapping(index)
    along, count = index.terms, size_of(compact(index.terms))
    if not 1 <= length <= count:
        raise tiling.outside(along, first, length)
    into_padding = index.size > count and (not isinstance(first, int) or first + length > count)
    if not (found := _tiles(held, index, length, into_padding)):
        raise tiling.scattered(held.terms, along, first, length)
    window, tiled = found
    require(window.holds(first), first, lambda at: tiling.outside(along, at, length))
    require(window.is_block(first), first, lambda at: tiling.scattered(held.terms, along, at, length))
    if given is None:
        return tiled, window.offset(first)
    return _as_given(held, tiled, as_mapping(given), index, length, name), window.offset(first)


@memoised
def _as_given(
    held: Mapping, tiled: Mapping, given: Mapping, index: Mapping, length: int, name: str
) -> Mapping:
    if not same_cells(opened(given.terms), opened(tiled.terms)):
        raise MappingError(
            f"the tile's {name} must be {Mapping(opened(tiled.terms))!r}, not {given!r}: a tile of "
            f"{held!r} keeps "
            f"every position, with all but {length:,} of {index!r} as padding; leave {name} out to derive it"
        )
    return _named(tiled.terms, given)


def declared(held: Mapping, given: MappingLike | None, writable: bool) -> Mapping:
    """What a tile reports as its mapping: the user's spelling, or else the vendor's for such a view."""
    if given is not None:
        return as_mapping(given)
    return held if writable else _read_only(held)


@memoised
def _read_only(held: Mapping) -> Mapping:
    return _named(opened(held.terms), held)


def tile(view: View, start: Start, index: MappingLike, length: Whole, element: MappingLike | None) -> View:
    held, offset = cut(view.element, start, index, length, element, "Element")
    return View(view.buffer, view.dtype, view.space, held, view.start + offset, view.first_unit)


def chip_tile(view: View, start: Start, index: MappingLike, length: Whole, chip: MappingLike | None) -> View:
    """Of a view of HBM."""
    held, shift = cut(view.space, start, index, length, chip, "Chip")
    return attrs.evolve(view, space=held, first_unit=view.first_unit + shift)


def relabelled(held: Mapping, given: Mapping, start: Int, room: int, name: str) -> Mapping:
    """`given` in place of a mapping that begins at `start` of `room` positions. Holes stay holes."""
    if given.size != held.size:
        raise MappingError(
            f"reshape moves nothing, so {name} keeps its {held.size:,} positions, but {given!r} has "
            f"{given.size:,}; pad it to that size, or move the tensor with DMA"
        )
    span = extent(given.terms)

    def explain(at: int) -> MappingError:
        return MappingError(
            f"as {name}, {given!r} reaches position {at + span - 1:,} of a tensor that has {room:,}, since "
            f"this view starts at {at:,}; keep the padding of {held!r} as padding"
        )

    require(start <= room - span, start, explain)
    if not has_padding(held.terms, Padding.Bottom):
        return given
    terms = tuple(
        term._replace(kind=Padding.Bottom)
        if term.live < term.size and cell(held.terms, term.live * weight) is Padding.Bottom
        else term
        for term, weight in weighted(given.terms)
    )
    return _named(terms, given)


def extent(terms: Terms) -> int:
    """The positions up to the last one that holds a value: a live cell, or a zero."""
    if has_padding(terms, Padding.Zero):
        return 1 + sum(
            ((term.size if has_padding((term,), Padding.Zero) else term.live) - 1) * weight
            for term, weight in weighted(terms)
        )
    loops = cells(terms).loops
    return 1 + reach(loops, [loop.step for loop in loops])


def reshape(view: View, space: Mapping, element: MappingLike) -> View:
    """In DM, `space` has been through `relabelled` level by level."""
    if view.buffer.memory is Memory.HBM:
        space = relabelled(view.space, space, view.first_unit, view.space.size, "Chip")
    room = view.dtype.elements(view.buffer.nbytes)
    held = relabelled(view.element, as_mapping(element), view.start, room, "Element")
    check_distinct(space.terms + held.terms, "the reshaped tensor")
    return attrs.evolve(view, space=space, element=held)


def _check_padded(narrow: Mapping, wide: Mapping, step: str, kinds: tuple[Padding, ...]) -> None:
    rule = f"{step} changes only the padding after the last cell"
    if wide.size < narrow.size:
        other = "unpad" if step == "pad" else "pad"
        raise MappingError(
            f"{rule}, but {narrow!r} has {narrow.size:,} positions and {wide!r} only {wide.size:,}; "
            f"use {other}"
        )
    grown = [opened(padded(opened(narrow.terms), wide.size, kind)) for kind in kinds]
    if not any(same_cells(terms, opened(wide.terms)) for terms in grown):
        raise MappingError(
            f"{rule}: {narrow!r} padded to {wide.size:,} positions is {Mapping(grown[0])!r}, not {wide!r}"
        )


def pad(view: View, element: Mapping) -> View:
    held = view.element
    _check_padded(held, element, "pad", (Padding.Top,))
    tiled = bool(held.terms) and held.terms[0].kind is Padding.Bottom
    terms = padded(held.terms, element.size, Padding.Bottom if tiled else Padding.Top)
    return attrs.evolve(view, element=_named(terms, element))


def unpad(view: View, element: Mapping) -> View:
    _check_padded(element, view.element, "unpad", (Padding.Top, Padding.Zero))
    terms = resized(view.element.terms, element.size)
    return attrs.evolve(view, element=_named(terms, element))
