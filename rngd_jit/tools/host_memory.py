"""Refuses a run that this computer cannot hold before its arrays are made, or the system would kill it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from math import prod

import psutil

from rngd_jit.errors import CapacityError
from rngd_jit.isa.memory import View
from rngd_jit.runtime import Kernel
from rngd_jit.runtime.layout import layout_of

_CHECK_COPIES = 4
"""Of the outputs, that check mode holds at least while it compares its runs."""


def _on_host(view: View) -> int:
    return prod(layout_of(view).shape) * view.dtype.numpy.itemsize


def needed(kernel: Kernel, outputs: Collection[View], check: bool) -> int:
    """In bytes: the inputs, beside HBM during the launch, and afterwards the outputs and their copies."""
    compiled, inputs = kernel._compiled, [each.view for each in kernel.trace().trace.parameters]
    in_place = (
        view for view in inputs if layout_of(view).is_verbatim and view.buffer not in compiled.written
    )
    results = sum(view.dtype.nbytes(prod(layout_of(view).shape)) for view in outputs)
    launch = kernel.chip * compiled.hbm_bytes - sum(map(_on_host, in_place)) + check * _CHECK_COPIES * results
    return sum(map(_on_host, inputs)) + max(launch, results + sum(map(_on_host, outputs)))


@contextmanager
def room_for(kernel: Kernel, outputs: Collection[View], check: bool) -> Iterator[None]:
    nbytes, free = needed(kernel, outputs, check), psutil.virtual_memory().available

    def refusal(limit: str) -> CapacityError:
        return CapacityError(
            f"running {kernel.__name__} needs at least {nbytes:,} B for its inputs, HBM and outputs, and "
            f"{limit}; use smaller sizes, or profile it, which needs no data",
            kernel.trace().instructions[-1].location,
        )

    if nbytes > free:
        raise refusal(f"the limit is this computer's free memory, {free:,} B")
    try:
        yield
    except MemoryError:
        raise refusal("this process has run out of memory") from None
