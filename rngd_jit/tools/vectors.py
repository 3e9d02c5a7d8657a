"""A run's inputs and outputs as the device holds them, for the test of an exported crate."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from rngd_jit.dtypes import DType, i32
from rngd_jit.errors import ToolError, warn
from rngd_jit.isa.memory import Buffer, Memory, View
from rngd_jit.mapping import Mapping as Layout
from rngd_jit.runtime import Kernel
from rngd_jit.runtime.arguments import bind
from rngd_jit.runtime.check import undefined_cells
from rngd_jit.runtime.layout import layout_of
from rngd_jit.runtime.values import Array
from rngd_jit.rust.writer.host import staged
from rngd_jit.source.program import Value
from rngd_jit.tools import running

MOST_BYTES = 1 << 30
"""Of a kernel's parameters and results together. The test's program holds them."""


class Vectors(NamedTuple):
    file: bytes
    scalars: dict[str, int]
    outputs: list[str]
    """The results' names, and then those of the parameters that are written."""


def check_size(kernel: Kernel) -> None:
    trace = kernel.trace().trace
    views = [*(each.view for each in trace.parameters), *trace.results]
    if (nbytes := sum(view.space.size * view.buffer.nbytes for view in views)) > MOST_BYTES:
        raise ToolError(
            f"the test's data would take {nbytes:,} B, past the limit of {MOST_BYTES:,}; leave the test "
            "out with --no-test, or test=False in Python"
        )


def vectors_of(
    kernel: Kernel, inputs: running.Values, scalars: Mapping[str, int] | None, seed: int | None
) -> Vectors:
    compiled, run = kernel._compiled, running.run(kernel, inputs, scalars=scalars, seed=seed)
    for name in (name for name, origin in run.origins.items() if origin == running.ZEROS):
        warn(
            f"a random `{name}` picks no row, so the crate's test has zeros; give its own with --input",
            compiled.source.location,
        )
    values = {each.name: value for each, value in compiled.source.parameters.items()}
    numbers = {name: int(run.inputs[name]) for name, value in values.items() if value.kind == "HbmScalar"}
    tensors = {name: _image(values[name], array) for name, array in run.inputs.items() if name not in numbers}
    given = [
        numbers.get(name, array) if name not in run.outputs else array.copy()
        for name, array in run.inputs.items()
    ]
    undefined = undefined_cells(compiled, bind(compiled, given, ()), threads=1)
    values |= dict(zip(run.outputs, (value for _, value in compiled.source.results), strict=False))
    for (name, array), unknown in zip(run.outputs.items(), undefined, strict=True):
        tensors[f"{name}:expected"] = _image(values[name], array)
        if not (defined := _defined(values[name], unknown)).all():
            tensors[f"{name}:defined"] = defined
    return Vectors(safetensors.numpy.save(tensors), numbers, list(run.outputs))


def _in_hbm(value: Value, dtype: DType) -> View:
    assert value.cells
    element: Layout = staged(value) if value.kind == "DmTensor" else value.mappings["element"]
    buffer = Buffer(0, Memory.HBM, dtype.nbytes(element.size), "", value.cells.buffer.location)
    return View(buffer, dtype, value.mappings["chip"], element)


def _image(value: Value, array: Array) -> Array:
    """Where that is the array itself, it keeps its shape. Two 4-bit elements are one u8."""
    layout = layout_of(_in_hbm(value, value.dtype))
    data = layout.to_device(array.reshape(layout.shape))
    if value.dtype.bits < 8:
        return data
    return array if layout.is_verbatim else data.view(value.dtype.numpy)


def _defined(value: Value, undefined: Array) -> Array:
    """A byte for each position. Of copies, only the first counts."""
    view = _in_hbm(value, i32)
    count = view.space.size * view.element.size
    positions = layout_of(view).to_host(np.arange(count, dtype=np.int32).view(np.uint8))
    defined: Array = np.zeros(count, np.uint8)
    defined[positions.reshape(undefined.shape)[~undefined]] = 1
    return defined
