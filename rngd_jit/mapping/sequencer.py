"""The one derivation: a stream's mappings and a buffer's give a loop nest, symbolically.

Fetch, commit, DMA, the register files' readers and host transfers all use it.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise, product
from math import prod
from typing import NamedTuple

from rngd_jit.errors import MappingError
from rngd_jit.mapping.digits import extents, mentions, missing, repeated, ungrouped
from rngd_jit.mapping.nest import Bound, Loop, Nest, reach
from rngd_jit.mapping.notation import notation
from rngd_jit.mapping.terms import (
    Atom,
    Group,
    Padding,
    Symbol,
    Term,
    Terms,
    cached,
    cell,
    depth,
    has_padding,
    same_cells,
    size_of,
    split,
    symbols,
    weighted,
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


class _Piece(NamedTuple):
    """An atom's digits from `start` up to `end`, which one loop of the stream runs through."""

    start: int
    end: int
    trips: int
    strides: tuple[int, ...]
    """Empty for plain padding, which has no place in a buffer."""


def terms_of(layout: Layout) -> Terms:
    return tuple(term for level in layout for term in level.terms)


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
    _refuse_repeats(buffer)
    found: dict[Atom, list[_Segment]] = {}

    def add(terms: Terms, weight: int | None) -> None:
        for term, stride in weighted(terms, weight or 0):
            if term.atom:
                segment = _Segment(term.stride, term.end, None if weight is None else stride)
                found.setdefault(term.atom, []).append(segment)

    for level in buffer:
        add(*level)
    segments = {}
    while found:
        atom = max(found, key=depth)
        segments[atom] = first, *_ = _joined(found.pop(atom))
        if isinstance(atom, Group):
            add(atom.terms, first.stride if (first.start, first.end) == (1, atom.size) else None)
    return segments


def _refuse_repeats(layout: Layout) -> None:
    if twice := repeated(terms_of(layout)):
        raise MappingError(f"m[{notation(terms_of(layout))}] holds {notation(twice)} twice; keep one of them")


def _has_holes(group: Group) -> bool:
    return any(
        term.is_padded or (isinstance(term.atom, Group) and _has_holes(term.atom)) for term in group.terms
    )


def _has_edge(group: Group, terms: Terms) -> bool:
    """Whether one of its axes has a ragged edge outside it."""
    return any(term.is_ragged and term.atom != group and mentions((term,), group.terms) for term in terms)


def _holed(terms: Terms) -> list[Group]:
    """The groups with dead positions of their own: padding inside, or a ragged edge that lies outside."""
    groups = (term.atom for term in terms if isinstance(term.atom, Group))
    return [group for group in groups if _has_holes(group) or _has_edge(group, terms)]


def _refuse_holes(terms: Terms, buffers: tuple[Layout, ...]) -> None:
    for group, buffer in product(_holed(terms), buffers):
        if group in _segments(buffer) or (_embedded(group, buffer) and not _has_edge(group, terms)):
            continue
        if any(segment.stride for segment in _held(group, buffer)):
            raise MappingError(
                f"[{notation(group.terms)}] has padding inside it and is split off its own boundaries, so it "
                "moves only to and from the same group; split it between its terms instead"
            )


@cached
def _embedded(group: Group, buffer: Layout) -> list[_Segment]:
    """Where a buffer has a group's very positions and plain holes, though its normal form names no group."""
    if not _has_holes(group) or any(
        has_padding(group.terms, kind) for kind in (Padding.Zero, Padding.Bottom)
    ):
        return []
    lowest = group.terms[-1]
    for terms, weight in (level for level in buffer if not split_groups((level,))):
        for term, step in weighted(terms):
            if term.atom == lowest.atom and lowest.stride % term.stride == 0:
                step *= lowest.stride // term.stride  # the group has only the upper part of this term
            fits = size_of(terms) % (step * group.size) == 0
            if fits and same_cells(split(split(terms, step)[0], group.size)[1], group.terms):
                return [_Segment(1, group.size, step * weight)]
    return []


def _group_segments(group: Group, buffer: Layout) -> list[_Segment]:
    """Where a buffer that holds the group's axes separately has the group's own digits."""
    inner = walk((Level(group.terms),), buffer, padding=True)
    return _joined([_Segment(loop.step, loop.step * loop.trips, loop.stride) for loop in inner.loops])


def _held(atom: Atom, buffer: Layout) -> list[_Segment]:
    segments = _segments(buffer).get(atom)
    if segments is None and isinstance(atom, Group):
        return _embedded(atom, buffer) or _group_segments(atom, buffer)
    return segments or []


def _stride(term: Term, start: int, end: int, segments: list[_Segment]) -> int | None:
    """The stride of the term's digits from `start` to `end`, which cross no segment's edge, if any fits."""
    below = 1
    for segment in segments:
        if segment.start <= start < segment.end:
            fits = segment.stride is not None and start % segment.start == 0
            return (segment.stride or 0) * (start // segment.start) if fits else None
        if segment.end <= start:
            below = segment.end
    # What the buffer holds below is repeated, and a last partial round is more likely a cut than a broadcast.
    return None if start % below or (end % below and below > term.stride) else 0


def _decompose(term: Term, buffers: tuple[Layout, ...], padding: bool) -> list[_Piece]:
    """One term's loops, outermost first: it is cut wherever a buffer's stride changes."""
    if term.atom is None:
        strides = () if padding and term.live == 1 else (0,) * len(buffers)
        return [_Piece(1, term.live, term.size if padding else term.live, strides)]
    held = [_held(term.atom, buffer) for buffer in buffers]
    cuts = {
        edge: buffer
        for buffer, segments in zip(buffers, held, strict=True)
        for segment in segments
        for edge in (segment.start, segment.end)
        if term.stride < edge < term.end
    }
    pieces = []
    for start, end in pairwise([term.stride, *sorted(cuts), term.end]):
        extent = term.stride * term.size if padding and end == term.end else end
        if start % term.stride or (padding and extent % start):
            raise _incompatible(term, cuts.get(start) or cuts[end])
        found = []
        for buffer, segments in zip(buffers, held, strict=True):
            if (stride := _stride(term, start, end, segments)) is None:
                raise _incompatible(term, buffer)
            found.append(stride)
        pieces.append(_Piece(start, end, -(-extent // start), tuple(found)))
    return pieces[::-1]


def _incompatible(term: Term, buffer: Layout) -> MappingError:
    return MappingError(
        f"no loop nest walks {notation((term,))} through m[{notation(terms_of(buffer))}]: the two split or "
        "cut the axis at sizes that do not divide each other. Split it the same way on both sides"
    )


def _opened(terms: Terms, weight: int, buffers: tuple[Layout, ...]) -> Iterator[tuple[Term, int]]:
    """Terms with their steps. A group that is only padded is opened, unless a buffer splits it."""
    for term, step in weighted(terms, weight):
        if isinstance(term.atom, Group) and term.is_whole_group:  # noqa: SIM102
            if not any(term.atom in split_groups(buffer) for buffer in buffers):
                yield from _opened(term.atom.terms, step, buffers)
                continue
        yield term, step


def split_groups(layout: Layout) -> set[Group]:
    """The groups that a layout holds in pieces, or in part."""
    terms = (term for level in layout for term, _ in _opened(*level, ()))
    return {term.atom for term in terms if isinstance(term.atom, Group)}


def holed_groups(*layouts: Layout) -> Terms:
    """The groups whose inner padding a walk may visit, since one of the layouts splits them."""
    parted = {group for layout in layouts for group in split_groups(layout)}
    holed = (group for layout in layouts for group in _holed(terms_of(layout)))
    return tuple(whole(group) for group in dict.fromkeys(holed) if group in parted)


@cached
def walk(stream: Layout, *buffers: Layout, padding: bool = False) -> Nest:
    """Walking `stream` in order, where is each cell in each buffer?

    The nest visits live cells only, and has a bound for each ragged edge. With `padding` it visits every
    position, as the fetch and commit sequencers do, and has no bounds. Digits that a buffer lacks, and
    bare broadcasts, have stride 0. No bound can skip the padding inside a group that is split off its own
    boundaries, so that is visited too, and lands on the same padding in a buffer that holds the group.
    """
    _refuse_repeats(stream)
    if not padding:
        _refuse_holes(tuple(term for level in stream for term, _ in _opened(*level, buffers)), buffers)
    loops: list[Loop] = []
    digits: list[tuple[Atom | None, _Piece]] = []
    for number, level in enumerate(stream):
        for term, step in weighted(*level) if padding else _opened(*level, buffers):
            for piece in _decompose(term, buffers, padding):
                if piece.trips > 1:
                    loops.append(Loop(piece.trips, step * piece.start // term.stride, piece.strides, number))
                    digits.append((term.atom, piece))
    # Plain padding is read and written straight on from the loop inside it.
    following = (1,) * len(buffers)
    for at in reversed(range(len(loops))):
        if not loops[at].strides:
            loops[at] = loops[at]._replace(strides=following)
        following = tuple(stride * loops[at].trips for stride in loops[at].strides)
    bounds = (
        Bound(tuple(p.start if a == atom and p.start < edge.end else 0 for a, p in digits), edge.end)
        for atom, edge in digits
        if edge.end % edge.start and not padding
    )
    return Nest(tuple(loops), tuple(bound for bound in bounds if reach(loops, bound.weights) >= bound.limit))


def _is_broadcast(term: Term) -> bool:
    return not symbols([term])


def has_copies(term: Term) -> bool:
    if isinstance(term.atom, Group):
        return any(map(has_copies, term.atom.terms))
    return term.atom is None and term.live > 1


@cached
def spread(source: Layout, target: Layout, *others: Layout) -> Nest:
    """`walk` for a write that the source drives: each distinct cell is read once and every copy written.

    Loops for the target's broadcasts, and for digits that only it holds, come first, with step 0.
    """
    last, buffers = len(source) - 1, (target, *others)
    read = [
        (number, Level((term,), step))
        for number, level in enumerate(source)
        for term, step in _opened(*level, buffers)
        if not _is_broadcast(term)
    ]
    written = [pair for level in target for pair in _opened(*level, (source,))]
    hidden = [
        {term for term in terms if has_copies(term) and not _is_broadcast(term)}
        for terms in (terms_of(tuple(level for _, level in read)), [term for term, _ in written])
    ]
    if {term.atom for term in hidden[0]} != {term.atom for term in hidden[1]}:
        raise MappingError(
            f"{notation((min(hidden[0] ^ hidden[1], key=str),))} splits a broadcast and axes as one, so it "
            "moves only to and from the same group; split it between its terms instead"
        )
    lacking = missing(terms_of(target), terms_of(source))
    for term in lacking:
        if term.is_ragged and not any((t.atom, t.stride) == (term.atom, term.stride) for t, _ in written):
            raise _incompatible(term, source)
    fan = tuple(Level((term,), stride) for term, stride in written if _is_broadcast(term) and stride)
    copies = walk(fan, fan)
    nest = walk((Level(lacking, 0), *(level for _, level in read)), *buffers)
    numbers = [last, *(number for number, _ in read)]
    before, after = (0,) * len(copies.loops), (0,) * len(nest.loops)
    return Nest(
        (
            *(Loop(loop.trips, 0, (loop.step, *(0 for _ in others)), last) for loop in copies.loops),
            *(loop._replace(level=numbers[loop.level]) for loop in nest.loops),
        ),
        (
            *(Bound(bound.weights + after, bound.limit) for bound in copies.bounds),
            *(Bound(before + bound.weights, bound.limit) for bound in nest.bounds),
        ),
    )


def cells(terms: Terms) -> Nest:
    """The live positions of one mapping, as a nest whose steps are those positions."""
    return walk((Level(terms),), (Level(terms),))


@cached
def live_count(terms: Terms) -> int:
    """The number of live positions, with every copy that a broadcast makes."""
    terms = ungrouped(terms)
    # Part of a group with padding inside it has no closed form, so that part alone is counted cell by cell.
    groups = tuple(term for term in terms if isinstance(term.atom, Group))
    holed = _holed(terms)
    counted = tuple(term for term in terms if holed and (term in groups or mentions((term,), groups)))
    rest = tuple(term for term in terms if term not in counted)
    return (
        sum(not isinstance(cell(counted, at), Padding) for at in range(size_of(counted)))
        * prod(extents(rest).values())
        * prod(term.live for term in rest if term.atom is None)
    )


@cached
def live_mask(terms: Terms) -> int:
    """Bit `n` is set if position `n` is live. For short mappings: those of chips, clusters and slices.

    Padding inside a group of which the terms hold only a part does not count: a slice whose first cell is
    such padding may hold live cells after it.
    """
    parted = {term.atom for term in ungrouped(terms) if isinstance(term.atom, Group)}
    opaque: dict[Atom | None, Atom] = {group: Symbol(notation(group.terms), group.size) for group in parted}
    terms = tuple(term._replace(atom=opaque.get(term.atom, term.atom)) for term in terms)
    if any(term.is_ragged or isinstance(term.atom, Group) for term in terms):
        return sum(1 << at for at in range(size_of(terms)) if not isinstance(cell(terms, at), Padding))
    mask = 1
    for term, step in weighted(terms):
        mask = sum(mask << digit * step for digit in range(term.live))
    return mask
