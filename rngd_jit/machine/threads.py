"""Runs a phase's slices on threads. Engines hold no GIL, and results never depend on who ran which slice."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rngd_jit.forking import at_fork
from rngd_jit.machine import records
from rngd_jit.machine.engines.driver import drive, swap_float_mode
from rngd_jit.machine.jit import compiled
from rngd_jit.machine.phases import Phase
from rngd_jit.machine.places import Bytes, allocate

WORK_PER_THREAD = 1 << 19
"""Elements. Less than this is done sooner than another thread wakes."""
WORK_PER_BATCH = 1 << 24
"""At most, unless one slice has more. Python sees Ctrl-C between two batches."""
MAX_THREADS = 256


class Fault(NamedTuple):
    place: int
    step: int
    status: int
    value: int


@cache
def _pool() -> futures.Executor:
    return futures.ThreadPoolExecutor(MAX_THREADS, "rngd-jit", _swap_float_mode)


at_fork(after_in_child=_pool.cache_clear)


def _swap_float_mode(mode: int = -1) -> int:
    return int(compiled("swap_float_mode", swap_float_mode).ctypes(mode))


@contextmanager
def ieee_floats() -> Iterator[None]:
    """Undoes for a while what another library may have asked of this thread, such as to flush subnormals."""
    theirs = _swap_float_mode()
    try:
        yield
    finally:
        _swap_float_mode(theirs)


class Crew:
    """The memories of one run, and the threads that work on them."""

    def __init__(self, spaces: int, own_bytes: int, threads: int, code: object) -> None:
        self._frame = np.zeros(spaces, records.SPACE)
        self._frame[records.CONSTANTS] = 0, np.iinfo(np.int64).max
        self._own_bytes, self._threads = own_bytes, min(threads, MAX_THREADS)
        self._own: list[Bytes] = []
        # A thread outlives an interrupted launch, so all that it can reach hangs off `self`.
        self._code = code
        self.memories: dict[int, Bytes] = {}

    def attach(self, space: int, memory: Bytes) -> None:
        self.memories[space] = memory
        self._frame[space] = memory.ctypes.data, memory.nbytes

    def detach(self, space: int) -> None:
        self._frame[space] = 0, 0
        del self.memories[space]

    def run(self, phase: Phase) -> Fault | None:
        """The fault in the lowest slice, if there is one."""
        count = (
            1
            if phase.ordered
            else max(1, min(self._threads, len(phase.slices), phase.work // WORK_PER_THREAD))
        )
        while len(self._own) < count:
            self._own.append(allocate(self._own_bytes))
        slices, counter = len(phase.slices), np.zeros(1, np.int64)
        batch = max(1, min(slices // (32 * count), slices * WORK_PER_BATCH // max(1, phase.work)))
        others: list[futures.Future[Fault | None]] = []
        try:
            with suppress(RuntimeError):  # once the main thread has ended, Python starts no work on others
                for own in self._own[1:count]:
                    others.append(_pool().submit(self._work, phase, own, counter, batch, False))
            faults = [self._work(phase, self._own[0], counter, batch, phase.work > WORK_PER_BATCH)]
        finally:
            counter[0] = slices
            futures.wait(others)
        return min(filter(None, faults + [other.result() for other in others]), default=None)

    def _work(
        self, phase: Phase, own: Bytes, counter: np.ndarray[Any, Any], batch: int, pauses: bool
    ) -> Fault | None:
        frame = self._frame.copy()
        frame[records.OWN] = own.ctypes.data, own.nbytes
        work = phase.steps.ctypes.data, len(phase.steps), phase.slices.ctypes.data, len(phase.slices)
        arguments = *work, counter.ctypes.data, batch, frame.ctypes.data, pauses
        engine, outcome = compiled("drive", drive).ctypes, records.OK
        while outcome == records.OK and counter[0] < len(phase.slices):
            outcome = engine(*arguments)
        if outcome == records.OK:
            return None
        place, step = divmod(outcome // 4, len(phase.steps))
        return Fault(place, step, outcome % 4, int(own[:8].view(np.int64)[0]))
