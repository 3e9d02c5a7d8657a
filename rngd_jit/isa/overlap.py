"""Whether two views share memory."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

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
    box_a, box_b = _box(a), _box(b)
    distance = b.offset * b.dtype.bits - a.offset * a.dtype.bits
    if distance > _reach(box_a) or -distance > _reach(box_b):
        return False
    # Tiles that interleave, such as two blocks of columns, are apart within a row: modulo the row's stride.
    return not any(
        _reach(box_a, modulus) < distance % modulus < modulus - _reach(box_b, modulus)
        for modulus in {stride for _, stride in box_a + box_b}
    )


def overlapping(views: Sequence[View]) -> list[list[int]]:
    """For each view of one buffer, the places in `views` of those that it overlaps, its own among them.

    Views are sorted along whichever stride tells most of them apart, so thousands of tiles stay cheap.
    """
    found = [[at] for at in range(len(views))]
    if len(views) > 1:
        boxes = [_box(view) for view in views]
        moduli = {stride for box in set(boxes) for _, stride in box} | {8 * views[0].buffer.nbytes}
        starts = np.array([view.offset * view.dtype.bits for view in views])
        ranges = [_ranges(starts, boxes, modulus) for modulus in sorted(moduli)]
        lows, highs = (np.column_stack(side) for side in zip(*ranges, strict=True))
        order, ends = min(map(_sweep, lows.T, highs.T), key=lambda sweep: int(sweep[1].sum()))
        for rank, (one, end) in enumerate(zip(order.tolist(), ends.tolist(), strict=True)):
            if end > rank + 1:
                near = order[rank + 1 : end]
                for other in near[
                    ((lows[near] <= highs[one]) & (highs[near] >= lows[one])).all(axis=1)
                ].tolist():
                    if overlaps(views[one], views[other]):
                        found[one].append(other)
                        found[other].append(one)
    return found


def _ranges(starts: np.ndarray, boxes: Sequence[Footprint], modulus: int) -> tuple[np.ndarray, np.ndarray]:
    """Each box's lowest and highest bit modulo a stride; all of the range if it wraps round."""
    reaches = {box: _reach(box, modulus) for box in set(boxes)}
    low = starts % modulus
    high = low + [reaches[box] for box in boxes]
    return np.where(high < modulus, low, 0), np.minimum(high, modulus - 1)


def _sweep(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ranges by their start, and for each the rank of the first that starts after it has ended."""
    order = np.argsort(low, kind="stable")
    return order, np.searchsorted(low[order], high[order], side="right")


def _box(view: View) -> Footprint:
    return ((view.dtype.bits, 1), *_footprint(view.element.terms, view.dtype.bits))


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
