"""Packs a long, tight program by choosing only which buffer lies above which; addresses follow at the end.

While addresses are open, a buffer can still slide to make room for one that comes much later. All that the
past leaves behind is how far apart each two live buffers must be, so many stackings are followed at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rngd_jit.compiler.lifetimes import Lifetime
from rngd_jit.isa.memory import Buffer

WIDTHS = (8, 64, 512, 2048)
"""How many stackings are followed. A dead end is tried again from a little earlier with the next width."""
REWIND = 24
"""How many buffers earlier, for each widening."""
MOST_DISTANCES = 1 << 22
"""In one step. It bounds the time and memory that many live buffers would take."""

FLOOR, CEILING = -1, -2
"""They stand beside the buffers' own numbers, which are their places in `lives`."""


class _Choice(NamedTuple):
    below: int
    above: int
    before: _Choice | None


class _Beam(NamedTuple):
    members: list[int]
    """The floor, the ceiling, and the buffers that are live."""
    distances: NDArray[np.float32]
    """[stacking, a, b]: the least distance from member a's start up to b's, or -inf if b is the lower."""
    choices: list[_Choice | None]


def beam_search(
    lives: Sequence[Lifetime], capacity: int, alignment: int, widths: Sequence[int] = WIDTHS
) -> dict[Buffer, int] | None:
    """An address for each buffer, or None if no stacking that was followed fits."""
    sizes = np.array([*(life.size(alignment) for life in lives), 0, 0], np.float32)
    horizon = max(life.last for life in lives)
    lasts = np.array([*(life.last for life in lives), horizon, horizon])
    beams = [_Beam([FLOOR, CEILING], np.array([[[0, 0], [-np.inf, 0]]], np.float32), [None])]
    level, stuck, at = 0, -1, 0
    while at < len(lives):
        level = level if at <= stuck else 0
        if beam := _insert(beams[-1], at, sizes, lasts - lives[at].first, capacity, widths[level]):
            beams = [*beams[-REWIND * len(widths) :], beam]
            at += 1
        elif level + 1 < len(widths):
            level, stuck = level + 1, max(stuck, at)
            back = min(REWIND * level, len(beams) - 1)
            beams, at = beams[: len(beams) - back], at - back
        else:
            return None
    return _settle(lives, beams[-1].choices[0], alignment)


def _insert(
    beam: _Beam, new: int, sizes: NDArray[np.float32], left: NDArray[np.int64], capacity: int, width: int
) -> _Beam | None:
    """The best stackings with one more buffer. `left` is how many more instructions each buffer lives for."""
    kept = np.flatnonzero(left[beam.members] >= 0)
    members = [*(beam.members[at] for at in kept), new]
    distances = beam.distances[: MOST_DISTANCES // len(members) ** 3, kept[:, None], kept]
    # Each two neighbours, from the floor up, are a place for the new buffer.
    upward = np.argsort(np.isfinite(distances).sum(axis=1), axis=1)
    parent = np.arange(len(distances)).repeat(len(kept) - 1)
    below, above = upward[:, :-1].ravel(), upward[:, 1:].ravel()
    to_new = distances[parent, :, below] + sizes[members][below, None]
    from_new = distances[parent, above, :] + sizes[new]
    fits = np.flatnonzero(to_new[:, 0] + from_new[:, 1] <= capacity)
    if not fits.size:
        return None
    grown = np.zeros((fits.size, len(members), len(members)), np.float32)
    grown[:, :-1, -1], grown[:, -1, :-1] = to_new[fits], from_new[fits]
    grown[:, :-1, :-1] = np.maximum(distances[parent[fits]], to_new[fits, :, None] + from_new[fits, None, :])
    # Buffers that stay long should be free to lie close together. Equal scores are nearly always twins.
    weights = np.sqrt(np.minimum.outer(left[members], left[members]))
    weights[0, 1] = 0  # floor to ceiling is settled by the past, and has only to fit
    spans = np.maximum(grown + sizes[members], 0)
    best = np.unique((spans * weights).sum(axis=(1, 2)).round(), return_index=True)[1][:width]
    choices: list[_Choice | None] = [
        _Choice(members[below[at]], members[above[at]], beam.choices[parent[at]]) for at in fits[best]
    ]
    return _Beam(members, grown[best], choices)


def _settle(lives: Sequence[Lifetime], choice: _Choice | None, alignment: int) -> dict[Buffer, int]:
    """Lets each buffer drop onto those that were chosen to lie below it."""
    under: dict[int, list[int]] = {at: [] for at in (FLOOR, CEILING, *range(len(lives)))}
    for at in reversed(range(len(lives))):
        assert choice
        below, above, choice = choice
        under[at].append(below)
        under[above].append(at)
    addresses, ends = {}, {FLOOR: 0}
    for at in TopologicalSorter(under).static_order():
        if at >= 0:
            addresses[lives[at].buffer] = max(ends[below] for below in under[at])
            ends[at] = addresses[lives[at].buffer] + lives[at].size(alignment)
    return addresses
