"""A tile of a mapping: the same positions with most of them hidden, and an offset."""

from __future__ import annotations

from rngd_jit.errors import MappingError
from rngd_jit.mapping.digits import missing, partition
from rngd_jit.mapping.sequencer import Level, walk
from rngd_jit.mapping.terms import (
    Padding,
    Terms,
    cached,
    compact,
    normalize,
    notation,
    padded,
    resized,
    size_of,
)


def tile(terms: Terms, index: Terms, start: int, length: int) -> tuple[Terms, int]:
    """The mapping and offset of `length` positions of `index` from `start`. The rest is `Bottom` padding."""
    index = compact(index)
    count = size_of(index)
    if length < 1 or start < 0 or start + length > count:
        raise MappingError(
            f"a tile of {length} from {start} lies outside m[{notation(index)}], which has {count} positions"
        )
    if lacking := missing(index, terms):
        raise MappingError(f"cannot tile along {notation(lacking)}: m[{notation(terms)}] does not hold it")
    loops = walk((Level(index),), (Level(terms),)).merged().loops
    # The tile is a box: whole inner loops, a range of one loop, and one trip of each loop outside that.
    cut = next((loop for loop in reversed(loops) if loop.step * loop.trips >= length), None)
    step, span = (cut.step, cut.step * cut.trips) if cut else (1, 1)
    boxed = all(term.atom in {t.atom for t in index} for term in resized(index, length))
    if not boxed or length % step or start % step or start % span + length > span:
        raise MappingError(
            f"a tile of {length} from {start} along m[{notation(index)}] is not one block of "
            f"m[{notation(terms)}], which splits that axis; tile along one of its parts"
        )
    offset = sum(start // loop.step % loop.trips * loop.stride for loop in loops)
    return narrowed(terms, index, length), offset


@cached
def narrowed(terms: Terms, index: Terms, length: int) -> Terms:
    """`terms` with only the first `length` positions of `index` left live."""
    kept = resized(compact(index), length)
    result = []
    for piece, chosen in partition(terms, index):
        if chosen:
            ends = [t.end for t in kept if t.atom == piece.atom and t.stride <= piece.stride < t.end]
            live = min(piece.live, -(-ends[0] // piece.stride)) if ends else 1
            if live < piece.live:
                result += padded(resized((piece,), live), piece.size, Padding.Bottom)
                continue
        result.append(piece)
    return normalize(tuple(result))
