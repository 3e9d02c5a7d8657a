"""Finds benchmark cases, runs them, and checks their values."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from rngd_jit.analysis.measurement import Case, Measurement
from rngd_jit.isa.memory import Memory
from rngd_jit.runtime import Device, DeviceArray, Kernel

ENTRY_POINT_GROUP = "rngd_jit.bench"
"""Each entry point in it is a suite: a function that returns cases."""

LAUNCHES = 3
"""The fastest counts: the first may compile, and touches fresh memory."""


def installed_suites() -> dict[str, EntryPoint]:
    """By name, in order. `.load()()` gives a suite's cases."""
    points = entry_points(group=ENTRY_POINT_GROUP)
    return {name: points[name] for name in sorted(points.names)}


def upload(dev: Device, kernel: Kernel, arrays: Iterable[Any]) -> list[DeviceArray | int]:
    """A kernel's arguments, resident in HBM as its parameters lay them out. The others stay as they are."""
    return [
        value
        if each.is_scalar or each.view.buffer.memory is not Memory.HBM
        else dev.upload(value, each.view.dtype, each.view.element, chip=each.view.space)
        for value, each in zip(arrays, kernel.trace().trace.parameters, strict=True)
    ]


def measure(case: Case, model: str, threads: int | None, on_step: Callable[[str], None]) -> Measurement:
    """Runs one case. `on_step` hears what is about to be done."""
    on_step("tracing")
    kernel = case.kernel()
    timing = kernel.estimate(model)
    on_step("loading the emulator and the data")
    dev = Device(threads=threads)
    arguments = upload(dev, kernel, case.arrays())
    seconds = []
    for launch in range(LAUNCHES):
        on_step("running" if launch else "compiling if need be, and running")
        start = time.perf_counter()
        run = dev.launch(kernel, *arguments)
        seconds.append(time.perf_counter() - start)
    on_step("checking against NumPy")
    scheduled = kernel.estimate("compiler") if getattr(case, "vendor_cycles", None) else None
    return Measurement(case, timing, min(seconds), case.is_correct(run.outputs[0].numpy()), scheduled)
