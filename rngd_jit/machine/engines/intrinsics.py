"""What numba lacks for code that works on raw addresses."""

from __future__ import annotations

import platform
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic

from rngd_jit.machine import records
from rngd_jit.machine.jit import helper

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba_intrinsic(prefer_literal=True)


@intrinsic
def pointer(_: Any, address: Any, scalar: Any) -> Any:
    """An address as a pointer to a NumPy scalar type."""
    result = types.CPointer(scalar.instance_type)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(types.int64, scalar), emit


def _reader(dtype: np.dtype[Any]) -> Callable[..., Any]:
    """An intrinsic `(address, n)` that gives record `n` of the array at an address."""
    record = numba.from_dtype(dtype)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = builder.add(arguments[0], builder.mul(arguments[1], I64(dtype.itemsize)))
        return builder.inttoptr(address, context.get_value_type(record))

    return intrinsic(lambda _, address, n: (record(types.int64, types.int64), emit))


read_space = _reader(records.SPACE)
read_step = _reader(records.STEP)
read_phase = _reader(records.PHASE)
read_worker = _reader(records.WORKER)
read_loop = _reader(records.LOOP)
read_nest = _reader(records.NEST)
read_copy = _reader(records.COPY)
read_chain = _reader(records.CHAIN)
read_link = _reader(records.LINK)
read_reduce = _reader(records.REDUCE)
read_contract = _reader(records.CONTRACT)
read_entry = _reader(records.ENTRY)


@intrinsic
def call(_: Any, address: Any, arguments: Any) -> Any:
    """Calls the compiled function at an address with a tuple of integers."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        function = builder.inttoptr(values[0], ir.FunctionType(I64, [I64] * len(arguments)).as_pointer())
        return builder.call(function, cgutils.unpack_tuple(builder, values[1]))

    return types.int64(types.int64, types.UniTuple(types.int64, len(arguments))), emit


@intrinsic
def fetch_add(_: Any, address: Any, amount: Any) -> Any:
    """Adds to a counter that threads share, and gives its old value."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", builder.inttoptr(values[0], I64.as_pointer()), values[1], "seq_cst")

    return types.int64(types.int64, types.int64), emit


@intrinsic
def shared(_: Any, address: Any) -> Any:
    """Reads such a counter. What a thread wrote before it added is then seen."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(values[0], I64.as_pointer()), "acquire", 8)

    return types.int64(types.int64), emit


@intrinsic
def memcpy(_: Any, target: Any, source: Any, nbytes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        to, origin = (builder.inttoptr(value, I8.as_pointer()) for value in values[:2])
        cgutils.raw_memcpy(builder, to, origin, values[2], 1)

    return types.void(types.int64, types.int64, types.int64), emit


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c` in f32, rounded once."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.fma(*values)

    return types.float32(types.float32, types.float32, types.float32), emit


_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
IEEE_MODE = 0x1F80 if _IS_X86 else 0
"""Of MXCSR or FPCR: round to nearest, keep subnormals, and trap nothing. Other CPUs are left as they are."""


def _llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


SPINS = 1 << 12 if _IS_X86 else 1 << 18
"""Of `relax`, which take about as long as it takes to wake a thread a few times."""


@intrinsic
def relax(_: Any) -> Any:
    """Leaves the core to its other hardware thread for a moment."""

    def emit(context: Any, builder: Any, *_: Any) -> None:
        if _IS_X86:
            _llvm(builder, "x86.sse2.pause", ir.VoidType())

    return types.void(), emit


@intrinsic
def read_float_mode(_: Any) -> Any:
    def emit(context: Any, builder: Any, *_: Any) -> Any:
        if not _IS_X86:
            return _llvm(builder, "aarch64.get.fpcr", I64) if _IS_ARM else I64(0)
        slot = cgutils.alloca_once(builder, I32)
        _llvm(builder, "x86.sse.stmxcsr", ir.VoidType(), builder.bitcast(slot, I8.as_pointer()))
        return builder.zext(builder.load(slot), I64)

    return types.int64(), emit


@intrinsic
def write_float_mode(_: Any, mode: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        if _IS_X86:
            slot = cgutils.alloca_once_value(builder, builder.trunc(values[0], I32))
            _llvm(builder, "x86.sse.ldmxcsr", ir.VoidType(), builder.bitcast(slot, I8.as_pointer()))
        elif _IS_ARM:
            _llvm(builder, "aarch64.set.fpcr", ir.VoidType(), values[0])

    return types.void(types.int64), emit


@helper
def base_of(port: Any, frame: int) -> int:
    base: int = read_space(frame, port.space).base + port.offset
    return base


@helper
def origin_of(port: Any, slice_: int) -> int:
    origin: int = pointer(port.origins_at, np.int64)[slice_] + port.start
    return origin


@helper
def address_of(port: Any, frame: int, slice_: int, position: int) -> int:
    element = origin_of(port, slice_) + position * port.advance
    address: int = base_of(port, frame) + (element * port.bits >> 3)
    return address


@helper
def block_offsets(nest: Any, block: int) -> tuple[int, int, int]:
    """The source, target and other offsets of one trip through a nest's outer loops."""
    source = target = other = 0
    for level in range(nest.depth):
        loop = read_loop(nest.loops_at, level)
        block, counter = (0, block) if block < loop.trips else divmod(block, loop.trips)
        source += counter * loop.source
        target += counter * loop.target
        other += counter * loop.other
    return source, target, other
