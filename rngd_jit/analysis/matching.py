"""What two sequences have in common, in time that is linear in their lengths."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from rapidfuzz.distance import LCSseq

WINDOW = 1 << 14
"""So many items of each are compared at once, at a bit of memory for each pair."""


def runs(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[bool, slice, slice]]:
    """Cuts both into parts, and says of each pair whether they are equal or have nothing in common."""
    i = j = 0
    for at, to in _common(old, new):
        if (i, j) != (at, to):
            yield False, slice(i, at), slice(j, to)
        i, j = at + 1, to + 1
        yield True, slice(at, i), slice(to, j)
    if (i, j) != (len(old), len(new)):
        yield False, slice(i, len(old)), slice(j, len(new))


def _common(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[int, int]]:
    """The positions of a common subsequence: the longest, if both fit one window."""
    numbers: dict[Hashable, int] = {}
    a, b = ([numbers.setdefault(item, len(numbers)) for item in items] for items in (old, new))
    # What only one side has cannot match, and would only fill the windows.
    shared = set(a) & set(b)
    ours, theirs = ([at for at, number in enumerate(side) if number in shared] for side in (a, b))
    i = j = 0
    while i < len(ours) and j < len(theirs):
        here, there = ours[i : i + WINDOW], theirs[j : j + WINDOW]
        blocks = LCSseq.editops([a[at] for at in here], [b[at] for at in there]).as_matching_blocks()
        pairs = [(block.a + at, block.b + at) for block in blocks for at in range(block.size)]
        if i + WINDOW < len(ours) or j + WINDOW < len(theirs):
            # Near a window's far edge, a better partner may lie just outside.
            pairs = [pair for pair in pairs if max(pair) < WINDOW // 2] or pairs[:1]
        yield from ((here[at], there[to]) for at, to in pairs)
        last = pairs[-1] if pairs else (WINDOW // 2, WINDOW // 2)
        i, j = i + last[0] + 1, j + last[1] + 1
