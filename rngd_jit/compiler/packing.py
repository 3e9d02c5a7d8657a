"""Addresses for buffers whose lifetimes are known: ways to pack them into one memory."""

from __future__ import annotations

import random
from bisect import bisect_left
from collections.abc import Sequence

from rngd_jit.compiler.lifetimes import Lifetime, peak, sweep
from rngd_jit.isa.memory import Buffer

SEARCH_STEPS = 300_000
"""How many pairs of buffers the search compares before it gives up."""
MIN_ROUNDS = 8
MAX_ROUNDS = 2_000


def first_fit(lives: Sequence[Lifetime], capacity: int, alignment: int) -> dict[Buffer, int] | None:
    """Gives each buffer the lowest gap that is free when it is first used. None if one finds no gap."""
    addresses: dict[Buffer, int] = {}
    gaps = [(0, capacity)]
    for life, begins in sweep(lives):
        size = life.size(alignment)
        if not begins:
            _release(gaps, addresses[life.buffer], addresses[life.buffer] + size)
            continue
        at = next((at for at, (start, end) in enumerate(gaps) if end - start >= size), None)
        if at is None:
            return None
        start, end = gaps[at]
        addresses[life.buffer] = start
        gaps[at : at + 1] = [(start + size, end)] if start + size < end else []
    return addresses


def _release(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    low = high = bisect_left(gaps, (start, end))
    if low and gaps[low - 1][1] == start:
        low -= 1
        start = gaps[low][0]
    if high < len(gaps) and gaps[high][0] == end:
        end = gaps[high][1]
        high += 1
    gaps[low:high] = [(start, end)]


def largest_first(lives: Sequence[Lifetime], capacity: int, alignment: int) -> dict[Buffer, int] | None:
    """Drops each buffer to the lowest address that it can have, from the largest to the smallest."""
    sizes = {life.buffer: life.size(alignment) for life in lives}
    if peak(lives, alignment)[0] > capacity:
        return None
    addresses = _drop(sorted(sizes, key=sizes.__getitem__, reverse=True), sizes, _rivals(lives))
    return addresses if all(at + sizes[buffer] <= capacity for buffer, at in addresses.items()) else None


def search(lives: Sequence[Lifetime], capacity: int, alignment: int) -> dict[Buffer, int] | None:
    """Packs with the whole program in view, for when `first_fit` leaves the free memory in pieces.

    Some order of the buffers gives the best packing when each drops to the lowest address that it can, but
    to find that order is NP-hard. So this tries the usual ones, and then moves whatever overflows forward.
    """
    sizes = {life.buffer: life.size(alignment) for life in lives}
    rivals = _rivals(lives)
    rounds = SEARCH_STEPS // sum(len(others) + 1 for others in rivals.values())
    priorities: list[dict[Buffer, float]] = [
        {life.buffer: sizes[life.buffer] for life in lives},
        {life.buffer: life.last - life.first + 1 for life in lives},
        {life.buffer: life.last + 1 for life in lives},
        {life.buffer: sizes[life.buffer] * (life.last - life.first + 1) for life in lives},
    ]
    chance = random.Random(0)  # seeded, so that a kernel always gets the same addresses
    for attempt in range(min(max(rounds, MIN_ROUNDS), MAX_ROUNDS)):
        priority = priorities[attempt % len(priorities)]
        addresses = _drop(sorted(sizes, key=priority.__getitem__, reverse=True), sizes, rivals)
        overflowing = [buffer for buffer, start in addresses.items() if start + sizes[buffer] > capacity]
        if not overflowing:
            return addresses
        for buffer in overflowing:
            priority[buffer] = priority[chance.choice(rivals[buffer])] * chance.uniform(1, 1.5)
    return None


def _rivals(lives: Sequence[Lifetime]) -> dict[Buffer, list[Buffer]]:
    """For each buffer, those that are live at some time when it is."""
    rivals: dict[Buffer, list[Buffer]] = {}
    live: dict[Buffer, None] = {}
    for life, begins in sweep(lives):
        if begins:
            rivals[life.buffer] = list(live)
            for other in live:
                rivals[other].append(life.buffer)
            live[life.buffer] = None
        else:
            del live[life.buffer]
    return rivals


def _drop(
    order: list[Buffer], sizes: dict[Buffer, int], rivals: dict[Buffer, list[Buffer]]
) -> dict[Buffer, int]:
    addresses: dict[Buffer, int] = {}
    for buffer in order:
        address = 0
        for start, size in sorted(
            (addresses[other], sizes[other]) for other in rivals[buffer] if other in addresses
        ):
            if address + sizes[buffer] <= start:
                break
            address = max(address, start + size)
        addresses[buffer] = address
    return addresses
