"""A tile of a mapping: the same positions with most of them hidden, and an offset."""

from __future__ import annotations

from rngd_jit.errors import MappingError
from rngd_jit.mapping.digits import missing, partition
from rngd_jit.mapping.nest import Loop
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.sequencer import Level, walk
from rngd_jit.mapping.terms import Padding, Term, Terms, cached, compact, normalize, padded, resized, size_of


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
    if length == count:
        return terms, 0
    first, last = _counters(loops, start), _counters(loops, start + length - 1)
    # The tile is a box: whole inner loops, a range of one loop, and one trip of each loop outside that.
    cut = sum(loop.step > length for loop in loops)
    aligned = cut < len(loops) and length % loops[cut].step == 0 and not any(first[cut + 1 :])
    boxed = all(term.atom in {t.atom for t in index} for term in resized(index, length))
    if not (aligned and boxed and first[:cut] == last[:cut]):
        raise MappingError(
            f"a tile of {length} from {start} along m[{notation(index)}] is not one block of "
            f"m[{notation(terms)}], which splits that axis; tile along one of its parts"
        )
    offset = sum(counter * loop.stride for counter, loop in zip(first, loops, strict=True))
    return narrowed(terms, index, length), offset


def _counters(loops: tuple[Loop, ...], position: int) -> list[int]:
    counters = []
    for loop in loops:
        counter, position = divmod(position, loop.step)
        counters.append(counter)
    return counters


@cached
def narrowed(terms: Terms, index: Terms, length: int) -> Terms:
    """`terms` with only the first `length` positions of `index` left live."""
    index = compact(index)
    kept = resized(index, length)
    if kept == index:
        return terms
    for along in index:
        pieces = partition(terms, (along,))
        if {piece.atom for piece, chosen in pieces if chosen} != {along.atom}:
            raise MappingError(
                f"cannot tile along {notation((along,))}: it and m[{notation(terms)}] pad or split "
                "different axes as one; pad a single axis instead"
            )
        result: list[Term] = []
        for piece, chosen in pieces:
            ends = [t.end for t in kept if t.atom == piece.atom and t.stride <= piece.stride < t.end]
            live = -(-ends[0] // piece.stride) if ends else 1
            hidden = chosen and live < piece.live
            result += padded(resized((piece,), live), piece.size, Padding.Bottom) if hidden else (piece,)
        terms = tuple(result)
    return normalize(terms)
