"""The interpreter's outer loop: takes slices from a shared counter and runs a phase's steps on each."""

from __future__ import annotations

import numpy as np

from rngd_jit.machine.engines.intrinsics import (
    IEEE_MODE,
    call,
    fetch_add,
    pointer,
    read_float_mode,
    read_step,
    write_float_mode,
)
from rngd_jit.machine.records import OK


def drive(
    steps_at: int, steps: int, slices_at: int, slices: int, counter: int, batch: int, frame: int, once: int
) -> int:
    """Gives OK, or at the first fault `(slice's place * steps + step) * 4 + status`.

    With `once`, it returns after one batch.
    """
    while True:
        first = fetch_add(counter, batch)
        if first >= slices:
            return OK
        for place in range(first, min(first + batch, slices)):
            slice_ = pointer(slices_at, np.int64)[place]
            for number in range(steps):
                step = read_step(steps_at, number)
                if pointer(step.live_at, np.uint8)[slice_]:
                    status: int = call(step.engine, (step.operands_at, frame, slice_))
                    if status != OK:
                        return (place * steps + number) * 4 + status
        if once:
            return OK


def swap_float_mode(mode: int) -> int:
    """Sets this thread's rounding and flushing, and gives the old mode. A negative one is IEEE 754's."""
    old: int = read_float_mode()
    write_float_mode(IEEE_MODE if mode < 0 else mode)
    return old
