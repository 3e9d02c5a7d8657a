"""The contraction's inner loop: a few packed rows against a few sets of weights, summed in registers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from llvmlite import ir

from rngd_jit.machine.engines.intrinsics import I32, I64
from rngd_jit.machine.engines.microkernels import BIASES, Form
from rngd_jit.machine.engines.simd import Value, Writer, splat

MAX_SIDE = 8
"""A tile's rows and its sets each divide this."""
_QUIET_NAN = 0x7FC00000


class Shape(NamedTuple):
    rows: int
    sets: int


def shapes(form: Form) -> list[Shape]:
    """Those that fit the registers. A tree keeps a partial sum at each of its levels, and so has fewer."""
    sums = 4 if form.tree > 1 else form.kernel.accumulators
    found = [Shape(min(sums // sets, MAX_SIDE), sets) for sets in (1, 2, 4) if sets < sums]
    return [*found, Shape(1, 4)]


def reads_in_place(form: Form, shape: Shape) -> bool:
    """Whether rows of bytes may stay where they lie. Sets would need a pitch of their own, so one only."""
    return form.bits == 8 and not form.across and shape.sets == 1


class Arguments(NamedTuple):
    variant: Value
    """Twice the shape's number, plus 1 if a product of floats may be inexact, or if rows are not packed."""
    rows: Value
    weights: Value
    pitch: Value
    depth: Value
    number: Value
    """Of rows."""
    target: Value
    row_outputs_at: Value
    set_outputs_at: Value
    """Each row's and each set's offset in the target. At an edge the last is repeated."""
    places_at: Value
    """With `across`, the offset in a row of each unit of the depth."""
    carries: Value
    """Whether the target holds the sums of an earlier part of the depth."""
    ahead: Value
    pace: Value
    """What to prefetch, and by how many bytes to go on for each of `prefetches`."""


Operands = Callable[[Value], list[tuple[Value, Value]]]
"""For a unit of the depth, the two vectors that each of a tile's sums multiplies."""


Trips = Callable[[], AbstractContextManager[Value]]
"""The loop over the depth, which gives the first unit of each packet."""


def _trip(form: Form) -> int:
    """In elements."""
    return max(form.unit, form.tree)


def _prefetches_a_trip(form: Form, shape: Shape) -> int:
    """Enough cache lines for an operand that is used once."""
    streamed = shape.rows if shape.rows > 1 else shape.sets * form.lanes
    return -(-streamed * _trip(form) * (2 if form.is_float else 1) // 64)


def prefetches(form: Form, shape: Shape, depth: int) -> int:
    """Of one tile. Spread among the arithmetic they cost nothing, whereas in a burst they stall it."""
    return depth // _trip(form) * _prefetches_a_trip(form, shape)


def multiply(form: Form, w: Writer, *values: Value) -> Value:
    """Where every product of floats is exact, a fused multiply-add gives the same bits as the two apart.

    It gives the address that prefetching has reached.
    """
    given, b = Arguments(*values), w.b
    (ahead,) = w.variables([given.ahead])
    given = given._replace(ahead=ahead)
    for number, shape in enumerate(shapes(form)):
        with b.if_then(b.icmp_signed("==", b.lshr(given.variant, I64(1)), I64(number))):
            if not (form.kernel.fuses if form.is_float else form.is_biased and reads_in_place(form, shape)):
                _tiles(w, form, given, shape, is_raw=form.is_float)
                continue
            with b.if_else(b.trunc(given.variant, ir.IntType(1))) as branches:
                for branch, is_raw in zip(branches, (True, False), strict=True):
                    with branch:
                        _tiles(w, form, given, shape, is_raw)
    return b.load(ahead)


def _tiles(w: Writer, form: Form, given: Arguments, shape: Shape, is_raw: bool) -> None:
    """Raw floats are multiplied and added apart. Raw bytes lie unpacked, and so still lack their bias."""
    b = w.b
    sets = [w.at(given.weights, form.lanes * n, given.pitch) for n in range(shape.sets)]
    set_outputs = [w.at(given.target, at) for at in w.entries(given.set_outputs_at, 0, shape.sets)]

    @contextmanager
    def trips() -> Iterator[Value]:
        with w.loop(b.udiv(given.depth, I64(form.unit)), _trip(form) // form.unit) as unit:
            for _ in range(_prefetches_a_trip(form, shape)):
                w.prefetch(b.load(given.ahead))
                b.store(w.at(b.load(given.ahead), given.pace), given.ahead)
            yield unit

    with w.loop(given.number, shape.rows) as first:
        numbers = (w.lesser(w.at(first, n), w.at(given.number, -1)) for n in range(shape.rows))
        rows = [w.at(given.rows, number, given.pitch) for number in numbers]

        def operands(unit: Value) -> list[tuple[Value, Value]]:
            place = (
                w.entries(given.places_at, unit, 1)[0] if form.across else w.at(I64(0), unit, 4 * form.width)
            )
            cells = [w.load(ir.IntType(32 * form.width), w.at(row, place)) for row in rows]
            xs = [b.bitcast(w.repeated(each, form.lanes), form.vector) for each in cells]
            if is_raw and form.is_biased:
                xs = [b.xor(x, splat(x, BIASES)) for x in xs]
            ws = [w.load(form.vector, w.at(each, w.at(unit, 1), form.vector_bytes)) for each in sets]
            return [(x, weights) for x in xs for weights in ws]

        def outputs() -> list[Value]:
            offsets = w.entries(given.row_outputs_at, first, shape.rows)
            return [w.at(start, offset) for offset in offsets for start in set_outputs]

        if form.is_float:
            carried = _carried(w, form, outputs(), given.carries)
            totals = _float_sums(w, form, operands, trips, carried, fused=not is_raw)
        else:
            starts = [w.load(form.vector, each) for each in sets] * shape.rows
            sums = _integer_sums(w, form, operands, trips, starts)
            totals = list(map(b.add, sums, _carried(w, form, outputs(), given.carries)))
        for lanes, at in zip(
            (part for each in totals for part in w.parts(each, form.lanes)), outputs(), strict=True
        ):
            w.store(lanes, at)


def _carried(w: Writer, form: Form, outputs: list[Value], carries: Value) -> list[Value]:
    lanes = [w.load(ir.VectorType(form.vector.element, form.lanes), at) for at in outputs]
    vectors = [w.joined(lanes[n : n + form.width]) for n in range(0, len(lanes), form.width)]
    is_later = w.b.icmp_signed("!=", carries, I64(0))
    return [w.b.select(is_later, vector, form.vector(None)) for vector in vectors]


def _folded(w: Writer, form: Form, sums: list[Value]) -> list[Value]:
    """Where a lane has two cells, adds them, which leaves two rows' or sets' sums in one vector."""
    if form.width == 1:
        return sums
    add = w.b.fadd if form.is_float else w.b.add
    return [add(*w.neighbours(w.joined(pair))) for pair in zip(sums[::2], sums[1::2], strict=True)]


def _integer_sums(
    w: Writer, form: Form, operands: Operands, trips: Trips, starts: list[Value]
) -> list[Value]:
    sums = w.variables(starts)
    with trips() as unit:
        for total, pair in zip(sums, operands(unit), strict=True):
            w.b.store(form.dot(w, w.b.load(total), *pair), total)
    return _folded(w, form, [w.b.load(total) for total in sums])


def _float_sums(
    w: Writer, form: Form, operands: Operands, trips: Trips, starts: list[Value], fused: bool
) -> list[Value]:
    """In the hardware's order: a pairwise tree in each packet, then time."""
    b, leaves = w.b, form.tree // form.width

    def tree(first: Value, count: int) -> list[Value]:
        if count == 1:
            return [b.fmul(*pair) for pair in operands(first)]
        return added(tree(first, count // 2), w.at(first, count // 2), count // 2)

    def added(earlier: list[Value], first: Value, count: int) -> list[Value]:
        if count > 1 or not fused:
            return list(map(b.fadd, earlier, tree(first, count)))
        name, pairs = f"fma.v{form.vector.count}f32", operands(first)
        return [w.call(name, form.vector, *pair, each) for pair, each in zip(pairs, earlier, strict=True)]

    sums = w.variables(starts)
    with trips() as first:
        totals = [b.load(total) for total in sums]
        if form.width == 1:
            totals = added(totals, first, leaves)
        else:
            totals = list(map(b.fadd, totals, _folded(w, form, tree(first, leaves))))
        for total, slot in zip(totals, sums, strict=True):
            b.store(total, slot)
    totals = [b.load(total) for total in sums]
    quiet = b.bitcast(splat(w.view(totals[0], I32), _QUIET_NAN), form.vector)
    return [b.select(b.fcmp_unordered("uno", each, each), quiet, each) for each in totals]
