"""Whether two views share memory."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rngd_jit.isa.index import Int, Truth, compare, parted
from rngd_jit.isa.memory import View
from rngd_jit.mapping import live_mask
from rngd_jit.mapping.terms import Group, Padding, Terms, cached

Footprint = tuple[tuple[int, int], ...]
"""A box of bits, as (count, stride) for each side."""


def apart(a: View, b: View) -> Truth:
    """Whether two views of one buffer touch no common cell. Padding counts as touched unless it is `Bottom`.

    Exact for tiles of one tensor. Otherwise it may see an overlap that is not there, but never misses one.
    """
    box_a, box_b = _box(a), _box(b)
    distance = _distance(a.start * a.dtype.bits, b.start * b.dtype.bits)
    found = _in_other_units(a, b) | (distance > _reach(box_a)) | (distance < -_reach(box_b))
    # Tiles that interleave, such as two blocks of columns, are apart within a row: modulo the row's stride.
    for modulus in sorted({stride for _, stride in box_a + box_b}) if found is not True else ():
        within = distance % modulus
        found |= (within > _reach(box_a, modulus)) & (within < modulus - _reach(box_b, modulus))
    return found


def overlaps(a: View, b: View) -> bool:
    """Whether the two may touch the same cell, in a round that they share."""
    return a.buffer is b.buffer and apart(a, b) is not True


def _distance(a: Int, b: Int) -> Int:
    (moving_a, fixed_a), (moving_b, fixed_b) = parted(a), parted(b)
    return fixed_b - fixed_a if moving_a == moving_b else b - a


def _in_other_units(a: View, b: View) -> Truth:
    ours, theirs = live_mask(a.space.terms), live_mask(b.space.terms)
    distance = _distance(a.first_unit, b.first_unit)

    def meet(apart: int) -> int:
        return ours & theirs << apart if apart >= 0 else ours << -apart & theirs

    if isinstance(distance, int):
        return not meet(distance)

    # Halving keeps the condition shallow, though there may be a term for each slice.
    def avoids(distances: list[int]) -> Truth:
        half = len(distances) // 2
        return (
            avoids(distances[:half]) & avoids(distances[half:])
            if half
            else compare("!=", distance, distances[0])
        )

    return avoids([each for each in range(1 - theirs.bit_length(), ours.bit_length()) if meet(each)])


def overlapping(views: Sequence[View]) -> list[list[int]]:
    """For each view of one buffer, the places in `views` of those that it overlaps, its own among them.

    Views are sorted along whichever stride tells most of them apart, so thousands of tiles stay cheap.
    """
    if len({parted(view.start)[0] for view in views}) > 1:  # no one order holds in every round
        return [[at for at, other in enumerate(views) if overlaps(view, other)] for view in views]
    found = [[at] for at in range(len(views))]
    if len(views) > 1:
        boxes = [_box(view) for view in views]
        moduli = {stride for box in set(boxes) for _, stride in box} | {8 * views[0].buffer.nbytes}
        starts = np.array([parted(view.start)[1] * view.dtype.bits for view in views])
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
