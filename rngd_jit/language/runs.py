"""A run of neighbouring axes in a tensor's Element: what an index numbers, and what a slice picks along."""

from __future__ import annotations

from typing import NamedTuple

from rngd_jit.errors import MappingError
from rngd_jit.language.views import opened
from rngd_jit.mapping import Mapping, Padding, digits, memoised
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.terms import Terms, blank, same_cells, size_of, split


class Run(NamedTuple):
    stride: int
    """Between two of its positions, in elements."""
    first: Mapping
    """The Element with the run's other positions hidden, as in a tile."""
    rest: Mapping
    """The Element without the run."""


def as_held(element: Mapping, chosen: Terms) -> Mapping:
    """Some digits of an Element, in its order and with the padding that they have there."""
    return Mapping(opened(digits.only(element.terms, chosen)))


@memoised
def locate(element: Mapping, axes: Mapping, what: str) -> Run:
    """`what` names the argument that `axes` was given as."""
    if lacking := digits.missing(axes.terms, element.terms):
        raise MappingError(f"{what} has {notation(lacking)}, which {element!r} lacks; name axes that it has")
    pieces = digits.partition(element.terms, axes.terms)
    places = [at for at, (_, is_chosen) in enumerate(pieces) if is_chosen]
    stride = size_of(term for term, _ in pieces[max(places, default=-1) + 1 :])
    if element.size % (stride * axes.size) == 0:
        around, inner = split(element.terms, stride)
        outer, found = split(around, axes.size)
        if same_cells(opened(found), opened(axes.terms)):
            hidden = blank(axes.size, Padding.Bottom)
            return Run(stride, Mapping((*outer, hidden, *inner)), Mapping(outer + inner))
    is_together = bool(places) and places[-1] - places[0] < len(places)
    advice = f"write {as_held(element, axes.terms)!r}" if is_together else "keep those axes side by side"
    raise MappingError(
        f"{what} must be one run of {element!r}, in the same order and with the same padding, and {axes!r} "
        f"is not; {advice}"
    )
