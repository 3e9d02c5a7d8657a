"""What memory holds where nothing was written.

A poison is a number. One below `NOISE` is a byte, repeated. Any other seeds bytes that differ from place to
place, and of two that differ only in their lowest bit, each gives the other's complement.
"""

from __future__ import annotations

import numpy as np

from rngd_jit.machine.places import Bytes
from rngd_jit.machine.records import NOISE

POISON = 0x7F
"""Of an ordinary launch: a very large number in every type, and a NaN in f8."""


def poisoned(memory: Bytes, poison: int) -> Bytes:
    """Fills bytes on the host, and gives them back."""
    if poison < NOISE:
        memory.fill(poison)
    else:
        noise = np.random.SFC64(poison >> 1).random_raw(-(-memory.size // 8)).view(np.uint8)
        np.bitwise_xor(noise[: memory.size], 0xFF * (poison & 1), out=memory)
    return memory
