"""This computer: what its CPU offers, and the ceilings that no emulator on it can pass."""

import numba
import numpy as np
from llvmlite import binding, ir

from bench.measuring import ROUNDS, shared_out
from rngd_jit import bf16, i8
from rngd_jit.machine.engines import microkernels
from rngd_jit.machine.engines.intrinsics import intrinsic
from rngd_jit.machine.engines.simd import Writer

MEMORY_BYTES = 256 << 20
"""Far more than a cache holds."""
PRODUCTS = 1 << 25
"""Of vectors, on each thread."""
TELLING = (
    "avx2",
    "fma",
    "avxvnni",
    "avx512bw",
    "avx512vnni",
    "avx512bf16",
    "amx-int8",
    "neon",
    "dotprod",
    "i8mm",
)


def description(threads):
    """Rows of a table."""
    features = binding.get_host_cpu_features()
    read, copied = memory_ceilings(threads)
    kernel = microkernels.chosen()
    integers, floats = (arithmetic_ceiling(threads, kernel, dtype) / 1e9 for dtype in (i8, bf16))
    return [
        ("CPU", binding.get_host_cpu_name()),
        ("Features", " ".join(name for name in TELLING if features.get(name))),
        ("Micro-kernel", kernel.name),
        (
            "Arithmetic",
            f"{integers:.0f} GMAC/s in i8, {floats:.0f} in f32, with the micro-kernel's instructions",
        ),
        ("Memory", f"reads {read / 1e9:.1f} GB/s, copies {copied / 1e9:.1f} GB/s"),
    ]


def has_byte_products():
    """Whether one instruction sums products of bytes in 32 bits, as VNNI's does."""
    return any(map(binding.get_host_cpu_features().get, ("avx512vnni", "avxvnni", "dotprod")))


def memory_ceilings(threads):
    """The bytes a second that the threads can read, and copy."""
    source, target = np.ones((2, MEMORY_BYTES), np.uint8)
    clocks = shared_out(threads, np.max, source), shared_out(threads, np.copyto, target, source)
    return [MEMORY_BYTES / min(timed() for _ in range(ROUNDS)) for timed in clocks]


def arithmetic_ceiling(threads, kernel, dtype):
    """The multiply-adds a second of a loop that keeps everything in registers."""
    form = microkernels.Form.of(kernel, dtype, dtype, tree=1, across=True)

    def add_products(w, sums, operand):
        if not form.is_float:  # on the sums themselves, or LLVM would multiply only once
            return form.dot(w, sums, sums, operand)
        if kernel.fuses:
            return w.call(f"fma.v{form.lanes}f32", form.vector, operand, operand, sums)
        return w.b.fadd(sums, w.b.fmul(sums, operand))

    @intrinsic
    def spin(_, address):
        def emit(context, builder, _, values):
            w, count = Writer(builder), min(2 * kernel.accumulators, 14)
            places = [w.at(values[0], n, form.vector_bytes) for n in range(count + 1)]
            operand, *starts = (w.load(form.vector, place) for place in places)
            sums = w.variables(starts)
            with w.loop(ir.IntType(64)(PRODUCTS // count)):
                for total in sums:
                    builder.store(add_products(w, builder.load(total), operand), total)
            for total, place in zip(sums, places, strict=False):
                w.store(builder.load(total), place)

        return numba.void(numba.int64), emit

    run = numba.njit("void(int64)", nogil=True)(lambda address: spin(address))
    timed = shared_out(threads, lambda part: run(part.ctypes.data), np.zeros((threads, 4096), np.uint8))
    return threads * PRODUCTS * form.lanes * form.unit / min(timed() for _ in range(ROUNDS))
