"""Writes LLVM's vector IR, for the loops whose best form its vectoriser does not find."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from rngd_jit.machine.engines.intrinsics import I8, I32, I64

F32 = ir.FloatType()
Value = Any
"""An IR value."""


def bits_of(kind: Any) -> int:
    if isinstance(kind, ir.VectorType):
        return int(kind.count * bits_of(kind.element))
    return 32 if kind == F32 else int(kind.width)


def splat(like: Value, number: int) -> Value:
    return like.type([number] * like.type.count)


class Writer:
    """A builder, `b`, and what it lacks. Addresses are integers, and a Python integer stands for an i64."""

    def __init__(self, builder: Any) -> None:
        self.b = builder

    def at(self, address: Value, index: Value | int, stride: Value | int = 1) -> Value:
        index, stride = (I64(each) if isinstance(each, int) else each for each in (index, stride))
        return self.b.add(address, self.b.mul(index, stride))

    def load(self, kind: Any, address: Value) -> Value:
        return self.b.load(self.b.inttoptr(address, kind.as_pointer()), align=1)

    def store(self, value: Value, address: Value) -> None:
        self.b.store(value, self.b.inttoptr(address, value.type.as_pointer()), align=1)

    def entries(self, table: Value, first: Value | int, count: int) -> list[Value]:
        return [self.load(I64, self.at(self.at(table, first, 8), n, 8)) for n in range(count)]

    def call(self, name: str, result: Any, *arguments: Value) -> Value:
        kind = ir.FunctionType(result, [each.type for each in arguments])
        return self.b.call(cgutils.get_or_insert_function(self.b.module, kind, f"llvm.{name}"), arguments)

    def prefetch(self, address: Value) -> None:
        self.call(
            "prefetch.p0", ir.VoidType(), self.b.inttoptr(address, I8.as_pointer()), *map(I32, (0, 3, 1))
        )

    @contextmanager
    def loop(self, stop: Value, step: int = 1) -> Iterator[Value]:
        with cgutils.for_range_slice(self.b, I64(0), stop, I64(step)) as (index, _):
            yield index

    def variables(self, values: Iterable[Value]) -> list[Value]:
        """Slots that carry values round a loop."""
        slots = []
        for value in values:
            slots.append(cgutils.alloca_once(self.b, value.type))
            self.b.store(value, slots[-1])
        return slots

    def view(self, value: Value, element: Any) -> Value:
        return self.b.bitcast(value, ir.VectorType(element, bits_of(value.type) // bits_of(element)))

    def pick(self, a: Value, b: Value, places: Iterable[int]) -> Value:
        """Elements of `a` and `b` laid end to end."""
        places = list(places)
        return self.b.shuffle_vector(a, b, ir.VectorType(I32, len(places))(places))

    def repeated(self, value: Value, count: int) -> Value:
        one = self.b.insert_element(ir.VectorType(value.type, 1)(None), value, I32(0))
        return self.pick(one, one, [0] * count)

    def joined(self, parts: Sequence[Value]) -> Value:
        """A power of two of vectors, end to end."""
        if len(parts) == 1:
            return parts[0]
        low, high = self.joined(parts[: len(parts) // 2]), self.joined(parts[len(parts) // 2 :])
        return self.pick(low, high, range(2 * low.type.count))

    def parts(self, value: Value, count: int) -> list[Value]:
        """A vector cut into some of `count` elements."""
        return [self.pick(value, value, range(at, at + count)) for at in range(0, value.type.count, count)]

    def neighbours(self, value: Value) -> tuple[Value, Value]:
        """The even elements, and the odd."""
        even, odd = (self.pick(value, value, range(first, value.type.count, 2)) for first in (0, 1))
        return even, odd

    def lesser(self, a: Value, b: Value) -> Value:
        """Unsigned."""
        return self.b.select(self.b.icmp_unsigned("<", a, b), a, b)

    def transposed(self, rows: Sequence[Value]) -> list[Value]:
        """A square of as many rows as each has parts. Each round swaps one bit of the two indices."""
        size, kind = len(rows), rows[0].type
        rows = [self.view(row, ir.IntType(bits_of(kind) // size)) for row in rows]
        for bit in (1 << power for power in range(size.bit_length() - 1)):
            lower = [size + n - bit if n & bit else n for n in range(size)]
            for low in (n for n in range(size) if not n & bit):
                pair = rows[low], rows[low + bit]
                rows[low], rows[low + bit] = (
                    self.pick(*pair, lower),
                    self.pick(*pair, (n + bit for n in lower)),
                )
        return [self.b.bitcast(row, kind) for row in rows]
