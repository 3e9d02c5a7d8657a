"""Clocks: each is a function that does some work and returns the seconds that count."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rngd_jit import Device
from rngd_jit.machine import Executable, allocate
from rngd_jit.tools.bench import upload
from rngd_kernels.contraction import int8_contraction

ROUNDS = 15
BLAS_PAUSE_SECONDS = 0.2
"""NumPy's threads spin for a while after a matmul, and would halve the speed of whatever runs next."""


def clock(work, pause=0.0):
    def timed():
        start = time.perf_counter()
        work()
        seconds = time.perf_counter() - start
        if pause:
            time.sleep(pause)
        return seconds

    return timed


def shared_out(threads, work, *arrays):
    """A clock for `work` on a part of each array in each thread, of which the caller is one."""
    pool = ThreadPoolExecutor(threads)
    mine, *others = zip(*(np.array_split(array, threads) for array in arrays), strict=True)

    def together():
        started = [pool.submit(work, *parts) for parts in others]
        work(*mine)
        for each in started:
            each.result()

    return clock(together)


def interleaved(*clocks, rounds=ROUNDS):
    """The median of each clock, taken in turn so that a change in the machine's speed meets them all."""
    time.sleep(BLAS_PAUSE_SECONDS)
    samples = [[timed() for timed in clocks] for _ in range(rounds)]
    return [statistics.median(seconds) for seconds in zip(*samples, strict=True)]


def whole_launch(kernel, arrays, threads, is_correct):
    """A clock for a launch from arrays resident in HBM. The first launch is made and checked here."""
    dev = Device(kernel.chip, kernel.pe, threads=threads)
    arguments = upload(dev, kernel, arrays)
    assert is_correct(dev.launch(kernel, *arguments).outputs[0].numpy())
    return clock(lambda: dev.launch(kernel, *arguments))


def passes_alone(kernel, arrays, threads, is_correct):
    """A clock for a kernel's passes, from DM to DM. Its tensors must have no padding."""
    program = kernel.trace()
    executable = Executable(program, fuse=False)
    arguments = {p.view.buffer: _in_hbm(a) for p, a in zip(program.trace.parameters, arrays, strict=True)}
    timed = [at for at, p in enumerate(executable.phases) if any(i.kind == "pass" for i in p.instructions)]
    assert timed

    spare = {}  # as on a Device, DM stays from one launch to the next

    def passes():
        seconds = {}
        executable.run(arguments, threads, on_phase=seconds.__setitem__, spare=spare)
        return sum(seconds[at] for at in timed)

    (view,) = program.trace.results
    data = executable.run(arguments, threads, spare=spare).hbm[view.buffer]
    assert is_correct(Device().upload_bytes(data, view.dtype, view.element).numpy())
    return passes


def bare_contraction(case):
    """An INT8 case without the empty vector pass of the card's kernel, which a peer does not have."""
    return int8_contraction(case.rows, case.k, packet=case.packet, reuse=case.reuse, sweeps=case.sweeps)


def _in_hbm(array):
    data = allocate(array.nbytes)
    data[:] = array.reshape(-1).view("u1")
    return data
