"""New names for a buffer's cells: tiles, reshapes and padding. None of them moves a byte."""

from __future__ import annotations

import operator
from typing import SupportsIndex

import attrs

from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.isa.memory import Memory, View
from rngd_jit.language.checks import check_distinct
from rngd_jit.mapping import Mapping, MappingLike, Padding, as_mapping, tiling
from rngd_jit.mapping.nest import reach
from rngd_jit.mapping.sequencer import cells
from rngd_jit.mapping.terms import (
    Terms,
    cell,
    has_padding,
    normalize,
    padded,
    rekind,
    resized,
    same_cells,
    symbols,
    weighted,
)


def whole_number(value: object, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, SupportsIndex) or getattr(value, "shape", None):
        raise ConstraintError(f"{what} must be a whole number, not {value!r}")
    return operator.index(value)


def opened(terms: Terms) -> Terms:
    """With a tile's holes as ordinary padding, which is how a reader declares them."""
    return rekind(terms, Padding.Bottom, Padding.Top)


def _named(terms: Terms, like: Mapping) -> Mapping:
    """Keeps the order of the axes, which is that of a host array's dimensions."""
    present = symbols(terms)
    return Mapping(terms, axes=[axis for axis in like.axes if axis in present or axis.size == 1])


def _window(held: Terms, index: Terms, start: int, length: int) -> tuple[Terms, int]:
    if len(index) == 1 and start >= 0 and 0 < length <= index[0].live:
        (along,), end = index, start + length
        if along.atom is None and end <= along.live and opened(index) == opened(held):
            # A bare number has no name to look for, so it can be tiled only as the whole mapping.
            return padded(resized(held, length), along.size, Padding.Bottom), start
        weight = dict(weighted(held)).get(along)
        if along.atom and weight and along.kind is not Padding.Bottom and along.live < end <= along.size:
            # The last tile of a padded axis has the shape of the others, and takes in some padding.
            hidden = along._replace(live=length, kind=Padding.Bottom)
            return normalize(tuple(hidden if term == along else term for term in held)), start * weight
    return tiling.tile(held, index, start, length)


def cut(
    held: Mapping, start: int, index: MappingLike, length: int, given: MappingLike | None, name: str
) -> tuple[Mapping, int]:
    """A tile of the mapping called `name`, with `Bottom` holes, and the position where it starts."""
    start = whole_number(start, "a tile's start, which comes before its Index,")
    length, index = whole_number(length, "a tile's length"), as_mapping(index)
    terms, offset = _window(held.terms, index.terms, start, length)
    if given is None:
        return _named(terms, held), offset
    given = as_mapping(given)
    if not same_cells(opened(given.terms), opened(terms)):
        raise MappingError(
            f"the tile's {name} must be {Mapping(opened(terms))!r}, not {given!r}: a tile of {held!r} keeps "
            f"every position, with all but {length:,} of {index!r} as padding; leave {name} out to derive it"
        )
    return _named(terms, given), offset


def declared(held: Mapping, given: MappingLike | None, writable: bool) -> Mapping:
    """What a tile reports as its mapping: the user's spelling, or else the vendor's for such a view."""
    if given is not None:
        return as_mapping(given)
    return held if writable else _named(opened(held.terms), held)


def tile(view: View, start: int, index: MappingLike, length: int, element: MappingLike | None) -> View:
    held, offset = cut(view.element, start, index, length, element, "Element")
    return attrs.evolve(view, element=held, offset=view.offset + offset)


def chip_tile(view: View, start: int, index: MappingLike, length: int, chip: MappingLike | None) -> View:
    """Of a view of HBM."""
    held, shift = cut(view.space, start, index, length, chip, "Chip")
    return attrs.evolve(view, space=held, shift=view.shift + shift)


def relabelled(held: Mapping, given: Mapping, start: int, room: int, name: str) -> Mapping:
    """`given` in place of a mapping that begins at `start` of `room` positions. Holes stay holes."""
    if given.size != held.size:
        raise MappingError(
            f"reshape moves nothing, so {name} keeps its {held.size:,} positions, but {given!r} has "
            f"{given.size:,}; pad it to that size, or move the tensor with DMA"
        )
    if (end := start + _extent(given.terms)) > room:
        raise MappingError(
            f"as {name}, {given!r} reaches position {end - 1:,} of a tensor that has {room:,}, since this "
            f"view starts at {start:,}; keep the padding of {held!r} as padding"
        )
    if not has_padding(held.terms, Padding.Bottom):
        return given
    terms = tuple(
        term._replace(kind=Padding.Bottom)
        if term.live < term.size and cell(held.terms, term.live * weight) is Padding.Bottom
        else term
        for term, weight in weighted(given.terms)
    )
    return _named(terms, given)


def _extent(terms: Terms) -> int:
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
        space = relabelled(view.space, space, view.shift, view.space.size, "Chip")
    room = view.dtype.elements(view.buffer.nbytes)
    held = relabelled(view.element, as_mapping(element), view.offset, room, "Element")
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
