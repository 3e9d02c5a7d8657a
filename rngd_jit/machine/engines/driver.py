"""The interpreter's outer loop: takes slices from shared counters and runs a phase's steps on each.

A thread starts on its own share of the slices, so that their data stays in its cache from phase to phase, and
then helps with the others'. It waits only for slices that another has begun, never for a thread to arrive.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from rngd_jit.machine.engines.intrinsics import (
    IEEE_MODE,
    SPINS,
    call,
    fetch_add,
    pointer,
    read_float_mode,
    read_phase,
    read_step,
    read_worker,
    relax,
    shared,
    write_float_mode,
)
from rngd_jit.machine.jit import helper
from rngd_jit.machine.records import OK, PAUSED, WAITING

BATCHES = 32
"""To a share, so that the threads finish together."""
LEAST_BATCH_WORK = 1 << 14
"""Elements. Less would cost more to take than to do."""


@helper
def _run(phase: Any, worker: Any, first: int, last: int) -> int:
    for place in range(first, last):
        slice_ = pointer(phase.slices_at, np.int64)[place]
        for number in range(phase.steps):
            step = read_step(phase.steps_at, number)
            if pointer(step.live_at, np.uint8)[slice_]:
                status: int = call(step.engine, (step.operands_at, worker.frame, slice_))
                if status != OK:
                    worker.place, worker.step = place, number
                    return status
    return OK


def drive(phases_at: int, phases: int, counters_at: int, worker_at: int) -> int:
    """Gives OK at the end, and otherwise is called again: after a fault, once it has done its budget of work,
    or once it has waited long. A fault's phase is finished, so that the lowest is found, and is the last.

    The counters are rows of `phases + 1`. The first has the phase to stop before, and then each phase's
    finished slices. Each share has one more, for its taken slices.
    """
    worker, work = read_worker(worker_at, 0), 0
    while worker.phase < shared(counters_at):
        phase, done_at = read_phase(phases_at, worker.phase), counters_at + 8 * (1 + worker.phase)
        shares = int(worker.number == 0) if phase.ordered else min(worker.shares, phase.slices)
        for turn in range(shares):
            share = (worker.number + turn) % shares
            low, high = phase.slices * share // shares, phase.slices * (share + 1) // shares
            batch = max((high - low) // BATCHES, LEAST_BATCH_WORK // phase.slice_work)
            batch = max(1, min(batch, worker.budget // phase.slice_work))
            taken_at = done_at + 8 * (phases + 1) * (1 + share)
            while low + shared(taken_at) < high and worker.phase < shared(counters_at):
                first = min(low + fetch_add(taken_at, batch), high)
                last = min(first + batch, high)
                status = _run(phase, worker, first, last)
                if status != OK:
                    pointer(counters_at, np.int64)[0] = min(worker.phase + 1, shared(counters_at))
                fetch_add(done_at, last - first)
                work += (last - first) * phase.slice_work
                if status != OK or work >= worker.budget:
                    return PAUSED if status == OK else status
        spins = 0
        while worker.phase + 1 < shared(counters_at) and shared(done_at) < phase.slices:
            relax()
            spins += 1
            if spins > SPINS:
                return WAITING
        worker.phase += 1
    return OK


def swap_float_mode(mode: int) -> int:
    """Sets this thread's rounding and flushing, and gives the old mode. A negative one is IEEE 754's."""
    old: int = read_float_mode()
    write_float_mode(IEEE_MODE if mode < 0 else mode)
    return old
