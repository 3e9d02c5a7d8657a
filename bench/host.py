"""This computer: what its CPU offers, and the ceilings that no emulator on it can pass."""

import numpy as np
from llvmlite import binding

from bench.measuring import ROUNDS, shared_out

MEMORY_BYTES = 256 << 20
"""Far more than a cache holds."""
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
    return [
        ("CPU", binding.get_host_cpu_name()),
        ("Features", " ".join(name for name in TELLING if features.get(name))),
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
