"""The transpose engine: swaps a few steps of time with the start of the packet."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rngd_jit import chip
from rngd_jit.errors import ConstraintError, MappingError
from rngd_jit.isa.stages import Transpose
from rngd_jit.language.checks import check_storable, joined
from rngd_jit.language.commit_adapter import CanApplyCommitTrim, live_length
from rngd_jit.language.recorder import doubt, forbid
from rngd_jit.language.stream import Stream, TuTensor
from rngd_jit.mapping import Mapping, MappingLike, as_mapping, pad, padding_advice, resize
from rngd_jit.mapping.terms import Terms, cached, depth
from rngd_jit.sdk.versions import V0_6, V0_7, V0_9, since, until

MOST_COLUMNS = 2 * chip.TRANSPOSE_BUFFER_COLUMNS


class _Matrix(NamedTuple):
    """One way to read a stream as matrices: time is `m[outer, rows, gathered]`."""

    outer: Mapping
    rows: Mapping
    gathered: Mapping
    """The consecutive packets that make up one row."""
    columns: Mapping
    """The start of each packet, which is all that the engine reads."""
    packet: Mapping
    """The rows, padded to a flit."""

    def times(self) -> Iterator[Mapping]:
        """Each time that can come out, from that with all padded columns trimmed to that with none."""
        yield from self._trimmed(self.gathered, self.columns)
        yield from self.times_trimmed_once()

    def times_trimmed_once(self) -> Iterator[Mapping]:
        """Those that lose columns only at the end of a row, and not at the end of each of its packets."""
        return self._trimmed(joined(), joined(self.gathered, self.columns))

    def _trimmed(self, before: Mapping, whole: Mapping) -> Iterator[Mapping]:
        for kept in range(live_length(whole.terms), whole.size + 1):
            yield joined(self.outer, before, resize(whole, kept))


class TransposeTensor(CanApplyCommitTrim):
    """A stream with up to 8 B of elements at the start of each flit."""


class CanApplyTranspose(TuTensor):
    def transpose(
        self, time: MappingLike | None = None, packet: MappingLike | None = None
    ) -> TransposeTensor:
        """Turns time `m[T, Rows, G]` and packet `Columns` into time `m[T, G, Columns]` and packet `Rows`.

        `Rows` is at most 8 B of elements and `Columns` at most 16 elements (8 of 32 bits), each padded to
        a flit; `m[G, Columns]` is at most 32. Either mapping may be left out if the other settles it.
        """
        stream = self._stream
        check_storable(stream.dtype)
        time = None if time is None else as_mapping(time)
        packet = None if packet is None else as_mapping(packet)
        width = _width(stream)
        _check_packet(stream, packet)
        matrices = _matrices(stream.time.terms, stream.packet.terms, width, stream.word)
        matrix, time = _choose(stream, matrices, time, packet)
        _check_releases(stream, matrix, time)
        packet = matrix.packet if packet is None else packet
        stage = Transpose(
            time,
            packet,
            in_rows=matrix.rows.size,
            in_cols=matrix.gathered.size * width,
            out_rows=time.size // matrix.outer.size,
            in_flits=matrix.rows.size * matrix.gathered.size,
        )
        return TransposeTensor(stream.then(stage, time=time, packet=packet))


def _width(stream: Stream) -> int:
    """The elements that the engine reads of each flit. It doubles them only for a packet that needs it."""
    single, live = max(stream.word, chip.VECTOR_WIDTH), live_length(stream.packet.terms)
    if live <= single:
        return single

    def too_wide(width: int) -> str:
        return (
            f"transpose reads the first {width} {stream.dtype} elements of each flit, but the packet "
            f"{stream.packet!r} has live cells in its first {live}; fetch packets of {width} elements"
        )

    widest = 2 * single if stream.dtype.bits in (8, 16) else single
    if live > widest:
        raise ConstraintError(too_wide(widest))
    forbid(f"{too_wide(single)}, or use SDK {V0_7} or later, which read {widest}", until(V0_6))
    return widest


def _check_releases(stream: Stream, matrix: _Matrix, time: Mapping) -> None:
    if matrix.gathered.size > 1 and time not in matrix.times_trimmed_once():
        untrimmed = joined(matrix.outer, matrix.gathered, matrix.columns)
        forbid(
            f"transpose trims columns only at the end of a row, but time {time!r} trims each of the row's "
            f"{matrix.gathered.size} packets; use time {untrimmed!r}",
            since(V0_7),
        )
    if matrix.rows.size > chip.VECTOR_WIDTH:
        doubt(
            f"the vendor's compiler may refuse a transpose of {matrix.rows.size} rows of {stream.dtype}, "
            "which 0.10 mends; use that release",
            until(V0_9),
        )


def _check_packet(stream: Stream, packet: Mapping | None) -> None:
    if packet is None:
        return
    if packet.size != stream.flit:
        if packet.size > stream.word:
            advice = f"pad at most {stream.word} rows to {stream.flit}, and leave the outer digits in time"
        else:
            advice = f"use {padding_advice(packet, stream.flit)}"
        raise ConstraintError(
            f"the packet of transpose is a flit of {stream.flit} {stream.dtype} elements, but {packet!r} has "
            f"{packet.size}; {advice}"
        )
    if (rows := live_length(packet.terms)) > stream.word:
        raise ConstraintError(
            f"transpose takes at most {stream.word} rows of {stream.dtype}, which is {chip.DM_WORD_BYTES} B, "
            f"but the packet {packet!r} has {rows}; leave its outer digits in time"
        )


@cached
def _matrices(time: Terms, packet: Terms, width: int, most_rows: int) -> tuple[_Matrix, ...]:
    """Those with the most rows come first."""
    steps, flit = Mapping(time), Mapping(packet)
    found = []
    for count in range(most_rows, 0, -1):
        for packets in (1, 2, 4):
            if packets * width <= MOST_COLUMNS and steps.size % (count * packets) == 0:
                rest, gathered = steps.split(packets)
                outer, rows = rest.split(count)
                found.append(
                    _Matrix(outer, rows, gathered, flit.split(width)[1], joined(pad(rows, flit.size)))
                )
    return tuple(found)


def _choose(
    stream: Stream, matrices: tuple[_Matrix, ...], time: Mapping | None, packet: Mapping | None
) -> tuple[_Matrix, Mapping]:
    """The one reading that gives what was asked for, and its time."""
    placed = [matrix for matrix in matrices if packet is None or matrix.packet == packet]
    answers: dict[tuple[Mapping, Mapping], _Matrix] = {}
    for matrix in placed:
        if time is None or time in matrix.times():
            answers.setdefault((next(matrix.times()) if time is None else time, matrix.packet), matrix)
    if len(answers) == 1:
        (((time, _), matrix),) = answers.items()
        return matrix, time
    # A reading that cuts across the stream's digits is legal, but seldom what was meant.
    offered = sorted(answers.values() or placed or matrices, key=_nesting)[:4]
    ways = "; ".join(dict.fromkeys(f"time {next(way.times())!r}, packet {way.packet!r}" for way in offered))
    source = f"time {stream.time!r}, packet {stream.packet!r}"
    if answers:
        raise MappingError(f"transpose can turn {source} in several ways, so name one, such as: {ways}")
    asked = ", ".join(f"{name} {given!r}" for name, given in (("time", time), ("packet", packet)) if given)
    raise MappingError(
        f"transpose cannot turn {source} into {asked}: the rows are consecutive steps of time, with at most "
        f"{MOST_COLUMNS} columns inside them, and the columns go innermost in time. It can give: {ways}"
    )


def _nesting(matrix: _Matrix) -> int:
    return max((depth(term.atom) for term in matrix.outer.terms + matrix.rows.terms), default=0)
