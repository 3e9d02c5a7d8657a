"""Rewrites the loops of a move, outermost first, so that the copy engine has long runs and few of them."""

from __future__ import annotations

from collections.abc import Sequence

Row = tuple[int, int, int, int]
"""A LOOP record."""
ONCE: Row = (1, 0, 0, 0)


def joined(reads: Sequence[Row], writes: Sequence[Row]) -> list[Row] | None:
    """One nest for two that walk the same stream, each by its `source` strides. None if they cut it apart."""
    sides = [[row[:2] for row in rows if row[0] > 1] for rows in (reads, writes)]
    loops: list[Row] = []
    while all(sides):
        pair = [side.pop() for side in sides]
        trips = min(count for count, _ in pair)
        for side, (count, stride) in zip(sides, pair, strict=True):
            if count % trips:
                return None
            if count > trips:
                side.append((count // trips, stride * trips))
        loops.insert(0, (trips, pair[0][1], pair[1][1], 0))
    return loops


def tidied(rows: Sequence[Row]) -> list[Row]:
    """At least two loops that move the same cells. If none is written twice, they go in the target's order,
    with the source's innermost second to last, which makes a transpose a rectangle."""
    loops = [row for row in rows if row[0] > 1]
    ordered = sorted(loops, key=lambda row: -row[2])
    if _writes_once(ordered):
        loops = []
        for trips, source, target, _ in ordered:
            if loops and loops[-1][1:3] == (trips * source, trips * target):
                trips *= loops.pop()[0]
            loops.append((trips, source, target, 0))
        if loops and loops[-1][1] > 1:
            loops[:-1] = sorted(loops[:-1], key=lambda row: row[1] == 1)
    return [ONCE] * (2 - len(loops)) + loops


def _writes_once(ordered: Sequence[Row]) -> bool:
    reach = 0
    for trips, _, target, _ in reversed(ordered):
        if target <= reach:
            return False
        reach += (trips - 1) * target
    return True
