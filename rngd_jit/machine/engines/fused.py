"""The cheap operations of two operands, and the link that takes a stream through a list of them at once.

The link interprets its list for one block of elements at a time, which stays in the CPU's registers. So the
stream is read once and written once, and a new list needs no new code.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import zip_longest
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from rngd_jit.machine import cpu
from rngd_jit.machine.engines.intrinsics import I32, I64, intrinsic, pointer
from rngd_jit.machine.engines.simd import F32, Value, Writer
from rngd_jit.machine.records import OK

Operation = Callable[[Writer, Value, Value], Value]
"""Of two i32, or two vectors of them. Floats come and go as their bits."""

NAN_BITS = 0x7FC00000
LINE = 64
AHEAD_BYTES = 4096
"""How far ahead the stream is prefetched. The CPU's own prefetcher stops at each page."""
BLOCK = 128 if "avx512f" in cpu.target().features else 64
"""Elements: eight registers of AVX-512 or AVX2."""


def _plain(instruction: str) -> Operation:
    return lambda w, a, b: getattr(w.b, instruction)(a, b)


def _shift(instruction: str) -> Operation:
    return lambda w, a, b: getattr(w.b, instruction)(a, w.b.and_(b, b.type(31)))


def _builtin(name: str) -> Operation:
    def operation(w: Writer, a: Value, b: Value) -> Value:
        width = f"v{a.type.count}" if isinstance(a.type, ir.VectorType) else ""
        return w.call(f"{name}.{width}i32", a.type, a, b)

    return operation


def _floats(w: Writer, *values: Value) -> list[Value]:
    return [w.b.bitcast(x, F32) if x.type == I32 else w.view(x, F32) for x in values]


def _arithmetic(instruction: str, any_nan: bool = False) -> Operation:
    """Hosts differ in the sign and payload of the NaNs that they make."""

    def operation(w: Writer, a: Value, b: Value) -> Value:
        x = getattr(w.b, instruction)(*_floats(w, a, b))
        bits = w.b.bitcast(x, a.type)
        return bits if any_nan else w.b.select(w.b.fcmp_unordered("uno", x, x), a.type(NAN_BITS), bits)

    return operation


def _float_minimum(w: Writer, a: Value, b: Value) -> Value:
    """It ignores a NaN."""
    x, y = _floats(w, a, b)
    return w.b.select(w.b.or_(w.b.fcmp_ordered("<", x, y), w.b.fcmp_unordered("uno", y, y)), a, b)


def _float_maximum(w: Writer, a: Value, b: Value) -> Value:
    x, y = _floats(w, a, b)
    greater = w.b.bitcast(w.b.select(w.b.fcmp_ordered(">", x, y), x, y), a.type)
    return w.b.select(w.b.fcmp_unordered("uno", x, y), a.type(NAN_BITS), greater)


def _last_tag(w: Writer, a: Value, b: Value) -> Value:
    """Padding has the tag -1."""
    return w.b.select(w.b.icmp_signed("<", b, b.type(0)), a, b)


_ARITHMETIC = {
    "float_add": "fadd",
    "float_subtract": "fsub",
    "float_multiply": "fmul",
    "float_divide": "fdiv",
}
_SAME_FOR_ANY_NAN = {*_ARITHMETIC, "float_maximum"}

OPERATIONS: dict[str, Operation] = {
    "and": _plain("and_"),
    "or": _plain("or_"),
    "xor": _plain("xor"),
    "shift_left": _shift("shl"),
    "shift_right": _shift("ashr"),
    "shift_right_logical": _shift("lshr"),
    "add": _plain("add"),
    "subtract": _plain("sub"),
    "multiply": _plain("mul"),
    "add_saturating": _builtin("sadd.sat"),
    "subtract_saturating": _builtin("ssub.sat"),
    "minimum": _builtin("smin"),
    "maximum": _builtin("smax"),
    **{name: _arithmetic(instruction) for name, instruction in _ARITHMETIC.items()},
    **{f"{name}_any_nan": _arithmetic(instruction, True) for name, instruction in _ARITHMETIC.items()},
    "float_minimum": _float_minimum,
    "float_maximum": _float_maximum,
    "last_tag": _last_tag,
}

OPCODES = [(name, stream_at) for name in OPERATIONS for stream_at in (0, 1)]
"""An operation, and which of its operands is the stream."""


def listed(steps: list[tuple[str, int, int]], bypass: bool) -> bytes:
    """The link's list. A step is an entry of `OPCODES` and the address of a constant's chunk, or 0 for the
    link's third value. With `bypass`, the results go past the caches."""
    pairs = []
    for (name, stream_at, constant), after in zip_longest(steps, (step[0] for step in steps[1:])):
        if name in _ARITHMETIC and after in _SAME_FOR_ANY_NAN:
            name += "_any_nan"  # which is a third of the work
        pairs.append((OPCODES.index((name, stream_at)), constant))
    return np.array([(len(steps), bypass), *pairs], np.int64).tobytes()


@intrinsic
def combine(_: Any, name: Any, a: Any, b: Any) -> Any:
    """One of `OPERATIONS`, on one element."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return OPERATIONS[name.literal_value](Writer(builder), *values[1:])

    return types.int32(name, types.int32, types.int32), emit


def _interpret(w: Writer, value: Value, steps_at: Value, steps: Value, third: Value) -> Value:
    (slot,) = w.variables([value])
    with w.loop(steps) as number:
        opcode, constant = w.entries(w.at(steps_at, number, 16), 0, 2)
        operand_at = w.b.select(w.b.icmp_signed("==", constant, I64(0)), third, constant)
        never, done = w.b.append_basic_block(), w.b.append_basic_block()
        switch = w.b.switch(opcode, never)
        for code, (name, stream_at) in enumerate(OPCODES):
            switch.add_case(I64(code), case := w.b.append_basic_block())
            w.b.position_at_end(case)
            operands = [w.load(value.type, operand_at)]
            operands.insert(stream_at, w.b.load(slot))
            w.b.store(OPERATIONS[name](w, *operands), slot)
            w.b.branch(done)
        w.b.position_at_end(never)
        w.b.unreachable()
        w.b.position_at_end(done)
    return w.b.load(slot)


@intrinsic
def _block(_: Any, width: Any, *arguments: Any) -> Any:
    """Takes `width` elements through the list: (out, stream, steps' address, steps, third value, bypass)."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        w, kind = Writer(builder), ir.VectorType(I32, width.literal_value)
        out, stream, steps_at, steps, third, bypass = (builder.extract_value(values[1], n) for n in range(6))
        lines = range(AHEAD_BYTES, AHEAD_BYTES + 4 * BLOCK, LINE) if kind.count == BLOCK else ()
        for ahead in lines:
            w.prefetch(w.at(stream, ahead))
        result = _interpret(w, w.load(kind, stream), steps_at, steps, third)
        if not lines:
            w.store(result, out)
            return
        with builder.if_else(builder.icmp_signed("!=", bypass, I64(0))) as (past_caches, into_caches):
            with past_caches:
                store = builder.store(result, builder.inttoptr(out, kind.as_pointer()), align=LINE)
                store.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))
            with into_caches:
                for ahead in lines:
                    w.prefetch(w.at(out, ahead))
                w.store(result, out)

    return types.void(width, types.UniTuple(types.int64, 6)), emit


def link(out: int, stream: int, list_at: int, third: int, _: int, count: int) -> int:
    """Other threads see what bypasses the caches after the driver's next atomic addition."""
    header = pointer(list_at, np.int64)
    steps, bypass = header[0], header[1] if out % LINE == 0 else 0
    at, end, steps_at = 0, 4 * count, list_at + 16
    while at + 4 * BLOCK <= end:
        _block(BLOCK, out + at, stream + at, steps_at, steps, third + at, bypass)
        at += 4 * BLOCK
    while at + 4 * 16 <= end:
        _block(16, out + at, stream + at, steps_at, steps, third + at, 0)
        at += 4 * 16
    while at + 4 * 4 <= end:
        _block(4, out + at, stream + at, steps_at, steps, third + at, 0)
        at += 4 * 4
    while at < end:
        _block(1, out + at, stream + at, steps_at, steps, third + at, 0)
        at += 4
    return OK
