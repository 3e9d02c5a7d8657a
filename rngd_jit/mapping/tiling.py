"""A tile of a mapping: the same positions with most of them hidden, and an offset."""

from __future__ import annotations

from typing import Any, NamedTuple

from rngd_jit.errors import MappingError
from rngd_jit.mapping.digits import missing, partition
from rngd_jit.mapping.nest import Loop
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.sequencer import Level, walk
from rngd_jit.mapping.terms import Padding, Term, Terms, cached, compact, normalize, padded, resized, size_of


class Window(NamedTuple):
    """The tiles of one length along one index. They differ only in where they start.

    Its methods only add, divide and compare, so a start may also be a number that is not known yet.
    """

    terms: Terms
    length: int
    positions: int
    """Of the index."""
    loops: tuple[Loop, ...]
    """From the index's positions to the mapping's."""
    grain: int
    """A start is a multiple of this."""
    period: int
    """A tile does not cross a multiple of this."""

    def offset(self, start: Any) -> Any:
        offset = 0
        for loop in self.loops:
            offset, start = offset + start // loop.step * loop.stride, start % loop.step
        return offset

    def holds(self, start: Any) -> Any:
        return (start >= 0) & (start <= self.positions - self.length)

    def is_block(self, start: Any) -> Any:
        whole = start % self.grain <= 0
        return (
            whole
            if self.period >= self.positions
            else whole & (start % self.period <= self.period - self.length)
        )


def outside(index: Terms, start: object, length: int) -> MappingError:
    index = compact(index)
    return MappingError(
        f"a tile of {length} from {start} lies outside m[{notation(index)}], which has "
        f"{size_of(index)} positions"
    )


def scattered(terms: Terms, index: Terms, start: object, length: int) -> MappingError:
    return MappingError(
        f"a tile of {length} from {start} along m[{notation(compact(index))}] is not one block of "
        f"m[{notation(terms)}], which splits that axis; tile along one of its parts"
    )


@cached
def window(terms: Terms, index: Terms, length: int) -> Window | None:
    """None if no tile of that length, which fits the index, is one block. The rest is `Bottom` padding."""
    index = compact(index)
    count = size_of(index)
    if lacking := missing(index, terms):
        raise MappingError(f"cannot tile along {notation(lacking)}: m[{notation(terms)}] does not hold it")
    loops = walk((Level(index),), (Level(terms),)).merged().loops
    if length == count:
        return Window(terms, length, count, (), 1, count)
    # The tile is a box: whole inner loops, a range of one loop, and one trip of each loop outside that.
    cut = sum(loop.step > length for loop in loops)
    boxed = all(term.atom in {t.atom for t in index} for term in resized(index, length))
    if cut == len(loops) or length % loops[cut].step or not boxed:
        return None
    period = loops[cut - 1].step if cut else count
    return Window(narrowed(terms, index, length), length, count, loops[: cut + 1], loops[cut].step, period)


def tile(terms: Terms, index: Terms, start: int, length: int) -> tuple[Terms, int]:
    """The mapping and offset of `length` positions of `index` from `start`."""
    if length < 1 or not 0 <= start <= size_of(compact(index)) - length:
        raise outside(index, start, length)
    found = window(terms, index, length)
    if not found or not found.is_block(start):
        raise scattered(terms, index, start, length)
    return found.terms, found.offset(start)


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
