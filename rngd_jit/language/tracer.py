"""Runs a kernel's Python once and keeps the instructions that it issues."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rngd_jit.chip import Topology
from rngd_jit.dtypes import DType
from rngd_jit.errors import KernelError, Location
from rngd_jit.isa.instructions import Instruction
from rngd_jit.isa.program import Parameter, Trace
from rngd_jit.language.context import Context
from rngd_jit.language.recorder import Recorder
from rngd_jit.language.tensors import HbmTensor, new_hbm, readable
from rngd_jit.mapping import Mapping


class Declared(NamedTuple):
    """A kernel's parameter. With no `chip` mapping it lies on the first chip."""

    name: str
    dtype: DType
    chip: Mapping | None
    element: Mapping


def trace(
    name: str,
    topology: Topology,
    parameters: Sequence[Declared],
    body: Callable[[Context, list[HbmTensor]], Sequence[HbmTensor]],
    location: Location,
) -> Trace:
    """Calls `body` with a context and a tensor for each parameter. `location` is the kernel's `def`."""
    recorder = Recorder(name, topology)
    with recorder.recording():
        arguments = [_argument(recorder, declared, location) for declared in parameters]
        inputs = tuple(Parameter(p.name, a._view) for p, a in zip(parameters, arguments, strict=True))
        returned = body(Context(recorder), arguments)
        try:
            results = tuple(readable(result, HbmTensor, f"a result of {name}") for result in returned)
        except KernelError as error:
            raise type(error)(error.message, location) from None
    sync = Instruction(number=len(recorder.instructions), location=location, queue="dma")
    return Trace(
        name, topology, inputs, results, (*recorder.instructions, sync), (*recorder.probes.values(),)
    )


def _argument(recorder: Recorder, declared: Declared, location: Location) -> HbmTensor:
    try:
        return new_hbm(recorder, declared.dtype, declared.chip, declared.element, declared.name, location)
    except KernelError as error:
        raise type(error)(f"parameter {declared.name}: {error.message}", location) from None
