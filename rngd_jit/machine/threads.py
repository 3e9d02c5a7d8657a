"""Runs phases' slices on threads. Engines hold no GIL, and results never depend on who ran which slice."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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
NAP_SECONDS = 5e-5
"""For a thread that has waited long for another, which may need its core."""


class Fault(NamedTuple):
    phase: int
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

    def __init__(self, spaces: int, own_bytes: int, threads: int, code: object, kept_bytes: int = 0) -> None:
        self._frame = np.zeros(spaces, records.SPACE)
        self._frame[records.CONSTANTS] = 0, np.iinfo(np.int64).max
        self._own_bytes, self._threads = own_bytes, min(threads, MAX_THREADS)
        self._kept_bytes = kept_bytes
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

    def run(self, phases: Sequence[Phase]) -> Fault | None:
        """One after another. Gives the fault in the lowest slice, if there is one."""
        work, widest = sum([phase.work for phase in phases]), max([len(phase.slices) for phase in phases])
        count = max(1, min(self._threads, widest, work // WORK_PER_THREAD))
        while len(self._own) < count:
            self._own.append(allocate(self._own_bytes + self._kept_bytes))
        table = np.frombuffer(b"".join([phase.record for phase in phases]), records.PHASE)
        counters = np.zeros((1 + count, 1 + len(phases)), np.int64)
        counters[0, 0] = len(phases)
        others: list[futures.Future[list[Fault]]] = []
        try:
            with suppress(RuntimeError):  # once the main thread has ended, Python starts no work on others
                for number in range(1, count):
                    others.append(_pool().submit(self._work, table, counters, number))
            faults = self._work(table, counters, 0)
        except BaseException:
            counters[0, 0] = 0
            raise
        finally:
            futures.wait(others)
        return min(faults + [fault for other in others for fault in other.result()], default=None)

    def _work(self, phases: NDArray[Any], counters: NDArray[np.int64], number: int) -> list[Fault]:
        frame, own = self._frame.copy(), self._own[number]
        frame[records.OWN] = own.ctypes.data, self._own_bytes
        if self._kept_bytes:
            frame[records.KEPT] = own.ctypes.data + self._own_bytes, self._kept_bytes
            own[self._own_bytes :][: records.ENTRY_BYTES] = 0
        start = number, len(counters) - 1, frame.ctypes.data, WORK_PER_BATCH, 0, 0, 0
        worker = np.array(start, records.WORKER)
        arguments = phases.ctypes.data, len(phases), counters.ctypes.data, worker.ctypes.data
        engine, faults = compiled("drive", drive).ctypes, []
        while (status := engine(*arguments)) != records.OK:
            if status == records.WAITING:
                time.sleep(NAP_SECONDS)
            elif status != records.PAUSED:
                where = (int(worker[name]) for name in ("phase", "place", "step"))
                faults.append(Fault._make((*where, status, int(own[:8].view(np.int64)[0]))))
        return faults
