"""Whether two views share memory."""

from __future__ import annotations

from rngd_jit.isa.memory import View
from rngd_jit.mapping.terms import Group, Padding, Terms, cached

Footprint = tuple[tuple[int, int], ...]
"""A box of bits, as (count, stride) for each side."""


def overlaps(a: View, b: View) -> bool:
    """Whether the two may touch the same cell. Padding counts as touched unless it is `Bottom`.

    Exact for tiles of one tensor. Otherwise it may see an overlap that is not there, but never misses one.
    """
    if a.buffer is not b.buffer or not a.units & b.units:
        return False
    box_a, box_b = (
        ((view.dtype.bits, 1), *_footprint(view.element.terms, view.dtype.bits)) for view in (a, b)
    )
    distance = b.offset * b.dtype.bits - a.offset * a.dtype.bits
    if distance > _reach(box_a) or -distance > _reach(box_b):
        return False
    # Tiles that interleave, such as two blocks of columns, are apart within a row: modulo the row's stride.
    return not any(
        _reach(box_a, modulus) < distance % modulus < modulus - _reach(box_b, modulus)
        for modulus in {stride for _, stride in box_a + box_b}
    )


@cached
def _footprint(terms: Terms, stride: int) -> Footprint:
    sides: list[tuple[int, int]] = []
    for term in reversed(terms):
        count = term.live if term.kind is Padding.Bottom else term.size
        if isinstance(term.atom, Group) and term.is_whole_group and count == term.live:
            sides += _footprint(term.atom.terms, stride)
        elif count > 1:
            sides.append((count, stride))
        stride *= term.size
    return tuple(sides)


def _reach(box: Footprint, modulus: int | None = None) -> int:
    """From the box's first bit to its last, leaving out the sides that step by multiples of `modulus`."""
    return sum((count - 1) * stride for count, stride in box if modulus is None or stride % modulus)
