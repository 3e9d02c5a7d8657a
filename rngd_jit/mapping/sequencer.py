"""The one derivation: a stream's mappings and a buffer's give a loop nest, symbolically.

Fetch, commit, DMA, the register files' readers and host transfers all use it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rngd_jit.errors import MappingError
from rngd_jit.mapping.digits import extents, missing
from rngd_jit.mapping.nest import Bound, Loop, Nest, reach
from rngd_jit.mapping.terms import (
    Atom,
    Group,
    Padding,
    Term,
    Terms,
    cached,
    cell,
    notation,
    size_of,
    whole,
)


class Level(NamedTuple):
    """A mapping, and the distance between two neighbouring positions of it."""

    terms: Terms
    weight: int = 1


Layout = tuple[Level, ...]


class _Segment(NamedTuple):
    """An atom's digits from `start` up to `end`, which a buffer holds `stride` apart."""

    start: int
    end: int
    stride: int | None
    """None inside a split group, where the digits have no stride of their own."""


def terms_of(layout: Layout) -> Terms:
    return tuple(term for level in layout for term in level.terms)


def _weighted(terms: Terms, weight: int) -> Iterator[tuple[Term, int]]:
    weight *= size_of(terms)
    for term in terms:
        weight //= term.size
        yield term, weight


def _joined(segments: list[_Segment]) -> list[_Segment]:
    joined: list[_Segment] = []
    for segment in sorted(segments, key=lambda segment: segment.start):
        if joined and (last := joined[-1]).end == segment.start and last.stride is not None:  # noqa: SIM102
            if last.end % last.start == 0 and segment.stride == last.stride * (last.end // last.start):
                segment = joined.pop()._replace(end=segment.end)
        joined.append(segment)
    return joined


@cached
def _segments(buffer: Layout) -> dict[Atom, list[_Segment]]:
    found: dict[Atom, list[_Segment]] = {}

    def add(terms: Terms, weight: int, opaque: bool) -> None:
        for term, stride in _weighted(terms, weight):
            if term.atom:
                segment = _Segment(term.stride, term.end, None if opaque else stride)
                if segment not in found.setdefault(term.atom, []):
                    found[term.atom].append(segment)
            if isinstance(term.atom, Group):
                add(term.atom.terms, stride, opaque or not term.is_whole_group)

    for level in buffer:
        add(*level, opaque=False)
    return {atom: _joined(segments) for atom, segments in found.items()}


def _has_holes(group: Group) -> bool:
    return any(
        term.is_padded or (isinstance(term.atom, Group) and _has_holes(term.atom)) for term in group.terms
    )


def _group_segments(group: Group, buffer: Layout, padding: bool) -> list[_Segment]:
    """Where a buffer that holds the group's axes separately has the group's own digits."""
    inner = walk((Level(group.terms),), buffer, padding=True)
    if _has_holes(group) and not padding and any(loop.stride for loop in inner.loops):
        raise MappingError(
            f"[{notation(group.terms)}] has padding inside it and is split off its own boundaries, so it "
            "moves only to and from the same group; split it between its terms instead"
        )
    return _joined([_Segment(loop.step, loop.step * loop.trips, loop.stride) for loop in inner.loops])


def _locate(term: Term, start: int, buffer: Layout, padding: bool) -> tuple[int, int] | None:
    """The stride of the term's digit `start` in a buffer, and the digit up to which that holds."""
    assert term.atom
    segments = _segments(buffer).get(term.atom)
    if segments is None and isinstance(term.atom, Group):
        segments = _group_segments(term.atom, buffer, padding)
    for segment in segments or ():
        if start < segment.start:
            return 0, segment.start
        if start < segment.end:
            if segment.stride is None or start % segment.start:
                return None
            return segment.stride * (start // segment.start), segment.end
    return 0, term.end


def _decompose(term: Term, buffers: tuple[Layout, ...], padding: bool) -> list[tuple[int, tuple[int, ...]]]:
    """One term as (trips, strides), innermost first: it is cut wherever a buffer's stride changes."""
    left, start = term.size if padding else term.live, term.stride
    loops = []
    while True:
        strides, edge, culprit = [], term.end, buffers[0]
        for buffer in buffers:
            found = _locate(term, start, buffer, padding)
            if found is None:
                raise _incompatible(term, buffer)
            strides.append(found[0])
            if found[1] < edge:
                edge, culprit = found[1], buffer
        if edge == term.end:
            return [*loops, (left, tuple(strides))]
        trips = edge // start
        # Only a buffer that goes on past the edge can take a last, partial round of this loop.
        partial = left % trips if trips else 0
        beyond = _locate(term, edge, culprit, padding)
        if edge % start or (partial and (padding or not beyond or not beyond[0])):
            raise _incompatible(term, culprit)
        loops.append((trips, tuple(strides)))
        left, start = -(-left // trips), edge


def _incompatible(term: Term, buffer: Layout) -> MappingError:
    return MappingError(
        f"no loop nest walks {notation((term,))} through m[{notation(terms_of(buffer))}]: the two split or "
        "cut the axis at sizes that do not divide each other. Split it the same way on both sides"
    )


def _opened(terms: Terms, weight: int, buffers: tuple[Layout, ...]) -> Iterator[tuple[Term, int]]:
    """Terms with their steps. A group that is only padded is opened, unless a buffer splits it."""
    for term, step in _weighted(terms, weight):
        if isinstance(term.atom, Group) and term.is_whole_group:  # noqa: SIM102
            if not any(term.atom in split_groups(buffer) for buffer in buffers):
                yield from _opened(term.atom.terms, step, buffers)
                continue
        yield term, step


def split_groups(layout: Layout) -> set[Group]:
    return {t.atom for t in terms_of(layout) if isinstance(t.atom, Group) and not t.is_whole_group}


@cached
def walk(stream: Layout, *buffers: Layout, padding: bool = False) -> Nest:
    """Walking `stream` in order, where is each cell in each buffer?

    The nest visits live cells only, and has a bound for each ragged edge. With `padding` it visits every
    position, as the fetch and commit sequencers do, and has no bounds. Digits that a buffer lacks, and
    bare broadcasts, have stride 0.
    """
    loops: list[Loop] = []
    sums: dict[object, tuple[int, dict[int, int]]] = {}
    for number, level in enumerate(stream):
        for term, step in _weighted(*level) if padding else _opened(*level, buffers):
            if term.atom:
                pieces = _decompose(term, buffers, padding)
            elif padding and term.live == 1:
                pieces = [(term.size, ())]
            else:
                pieces = [(term.size if padding else term.live, (0,) * len(buffers))]
            scaled, scale = [], 1
            for trips, strides in pieces:
                scaled.append((trips, strides, scale))
                scale *= trips
            own_key = len(loops)
            for trips, strides, scale in reversed(scaled):
                if trips == 1:
                    continue
                if term.atom and not padding:
                    sums.setdefault(own_key, (term.live, {}))[1][len(loops)] = scale
                    for window in {term.window, None}:
                        limit = window[1] if window else term.atom.size
                        sums.setdefault((term.atom, window), (limit, {}))[1][len(loops)] = scale * term.stride
                loops.append(Loop(trips, step * scale, strides, number))
    # Plain padding is read and written straight on from the loop inside it.
    following = (1,) * len(buffers)
    for at in reversed(range(len(loops))):
        if not loops[at].strides:
            loops[at] = loops[at]._replace(strides=following)
        following = tuple(stride * loops[at].trips for stride in loops[at].strides)
    bounds = (
        Bound(tuple(weights.get(at, 0) for at in range(len(loops))), limit)
        for limit, weights in sums.values()
    )
    return Nest(tuple(loops), tuple(dict.fromkeys(b for b in bounds if reach(loops, b.weights) >= b.limit)))


@cached
def spread(source: Layout, target: Layout, *others: Layout) -> Nest:
    """`walk` for a write that the source drives: each distinct cell is read once and every copy written.

    Loops for the target's broadcasts, and for digits that only it holds, come first, with step 0.
    """
    last = len(source) - 1
    distinct = tuple(
        Level(tuple(t if t.atom else t._replace(live=1) for t in level.terms), level.weight)
        for level in source
    )
    nest = walk(distinct, target, *others)
    lacking = missing(terms_of(target), terms_of(source))
    copies = [loop._replace(step=0, level=last) for loop in walk((Level(lacking),), target, *others).loops]
    for level in target:
        for term, stride in _weighted(*level):
            if term.atom is None and term.live > 1 and stride:
                copies.append(Loop(term.live, 0, (stride, *(0 for _ in others)), last))
    bounds = (Bound((0,) * len(copies) + bound.weights, bound.limit) for bound in nest.bounds)
    return Nest((*copies, *nest.loops), tuple(bounds))


def cells(terms: Terms) -> Nest:
    """The live positions of one mapping, as a nest whose steps are those positions."""
    return walk((Level(terms),), (Level(terms),))


@cached
def live_count(terms: Terms) -> int:
    """The number of live positions, with every copy that a broadcast makes."""
    count = 1
    for atom, extent in extents(terms).items():
        if isinstance(atom, Group):
            part = tuple(term for term in terms if term.atom == atom)
            extent = sum(not isinstance(cell(part, at), Padding) for at in range(size_of(part)))
        count *= extent
    return count * _copies(terms)


def _copies(terms: Terms) -> int:
    count = 1
    for term in terms:
        if term.atom is None:
            count *= term.live
    for group in {term.atom for term in terms if isinstance(term.atom, Group)}:
        if not missing((whole(group),), terms):
            count *= _copies(group.terms)
    return count


@cached
def live_mask(terms: Terms) -> int:
    """Bit `n` is set if position `n` is live. For short mappings: those of chips, clusters and slices."""
    nest = cells(terms)
    if nest.bounds or any(isinstance(term.atom, Group) for term in terms):
        return sum(1 << at for at in range(size_of(terms)) if not isinstance(cell(terms, at), Padding))
    mask = 1
    for loop in nest.loops:
        mask = sum(mask << trip * loop.step for trip in range(loop.trips))
    return mask
