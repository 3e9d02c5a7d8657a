"""Runs a kernel on files, arrays or random values, and compares its outputs with expected ones."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypeAlias

import attrs
import numpy as np

from rngd_jit.analysis.figures import Figures, figures_of
from rngd_jit.analysis.profile import program_of
from rngd_jit.errors import ArgumentError, ToolError, UsageError
from rngd_jit.files import write_together
from rngd_jit.isa.memory import View
from rngd_jit.reports.lines import paragraphs
from rngd_jit.runtime import Device, Kernel
from rngd_jit.runtime.arguments import host_array
from rngd_jit.runtime.compiled import scalar_value
from rngd_jit.runtime.layout import layout_of
from rngd_jit.runtime.values import Array, as_array, convert
from rngd_jit.text import printable
from rngd_jit.timing import Model
from rngd_jit.timing.report import CLOCKS, table
from rngd_jit.tools import tensor_files
from rngd_jit.tools.host_memory import room_for
from rngd_jit.tools.inputs import drawn, index_sources, locate, scalar_names, with_all_scalars

Values: TypeAlias = Mapping[str, object] | Sequence[str | os.PathLike[str]] | str | os.PathLike[str]
"""Arrays by name, or files as `FILE`, `NAME=FILE` or `NAME=FILE:KEY`."""
ZEROS = "zeros, since random values pick no row"
"""The origin of an input from which the kernel works out an index."""


@attrs.frozen
class Agreement:
    """How one output compares with what was expected. NaN agrees with NaN."""

    cells: int
    """How many were compared."""
    differing: int
    """How many lie outside the tolerance."""
    largest_error: float | None
    """Among the cells where both values are finite; None if there are none."""
    first: tuple[int, ...] | None
    """The first cell that differs."""


@attrs.frozen(eq=False, repr=False)
class Result:
    """A finished run. `str()` is a report."""

    figures: Figures
    """The modelled totals of the run."""
    inputs: dict[str, Array]
    """As they were before the run."""
    origins: dict[str, str]
    """Where each input came from, such as a file or a random seed."""
    outputs: dict[str, Array]
    """`result`, or `result0`, `result1` and so on, and then the arguments that the kernel wrote."""
    expected: dict[str, Array]
    """The expected values, for the outputs that had them."""
    agreements: dict[str, Agreement]
    """How each of those outputs compares."""
    checked: bool
    """Whether it ran in check mode."""

    @property
    def matches(self) -> bool:
        """Whether every output that had expected values is within the tolerance."""
        return not any(agreement.differing for agreement in self.agreements.values())

    def save(self, file: str | os.PathLike[str]) -> None:
        """Writes the outputs to a `.npy`, `.npz` or `.safetensors` file."""
        write_together([tensor_files.encode(Path(file), self.outputs)])

    def mismatches(self) -> str:
        """A sentence for each output that differs."""
        return paragraphs(
            f"`{name}` differs in {each.differing:,} of {each.cells:,} cells. "
            f"The first is {list(each.first)}: {self.outputs[name][each.first].item()}, "
            f"expected {self.expected[name][each.first].item()}."
            + (f" The largest error is {each.largest_error:.6g}." if each.largest_error else "")
            for name, each in self.agreements.items()
            if each.first is not None
        )

    def as_json(self) -> dict[str, Any]:
        """What `rngd-jit run --json` prints."""

        def described(array: Array) -> dict[str, Any]:
            return {"dtype": array.dtype.name, "shape": array.shape}

        agreements = {name: attrs.asdict(agreement) for name, agreement in self.agreements.items()}
        return {
            **self.figures.as_json(),
            "clocks": CLOCKS,
            "inputs": {n: described(array) | {"from": self.origins[n]} for n, array in self.inputs.items()},
            "outputs": {
                n: described(array) | {"expect": agreements.get(n)} for n, array in self.outputs.items()
            },
            "matches": self.matches if agreements else None,
            "checked": self.checked,
        }

    def _verdict(self, name: str) -> str:
        if (agreement := self.agreements.get(name)) is None:
            return "not compared" if self.agreements else ""
        if agreement.differing:
            return "DIFFERS"
        return f"matches, to {agreement.largest_error:.3g}" if agreement.largest_error else "matches exactly"

    def __str__(self) -> str:
        rows = [
            ("in", n, a.dtype.name, str(a.shape), printable(self.origins[n])) for n, a in self.inputs.items()
        ]
        rows += [("out", n, a.dtype.name, str(a.shape), self._verdict(n)) for n, a in self.outputs.items()]
        passed = "Every static rule holds, and no live output cell is undefined." * self.checked
        tensors = table(("", "tensor", "type", "shape", "values"), "<<<<<", rows)
        sections = (passed, str(self.figures), tensors, CLOCKS)
        return "\n\n".join(paragraphs(section.split("\n")) for section in sections if section)

    __repr__ = __str__


def output_views(kernel: Kernel) -> dict[str, View]:
    """What a run gives, by name: the results, and then the arguments that are written."""
    trace = kernel.trace().trace
    written = {p.name: p.view for p in trace.parameters if p.view.buffer in kernel._compiled.written}
    stem = "result"
    while any(name.startswith(stem) for name in written):
        stem = f"_{stem}"
    numbered = len(trace.results) > 1
    return {f"{stem}{at if numbered else ''}": view for at, view in enumerate(trace.results)} | written


def run(
    kernel: Kernel,
    inputs: Values = (),
    *,
    scalars: Mapping[str, int] | None = None,
    seed: int | None = None,
    expect: Values = (),
    rtol: float = 0.0,
    atol: float = 0.0,
    model: str | Model = "silicon",
    threads: int | None = None,
    check: bool = False,
) -> Result:
    """Runs `kernel` once, and leaves the arrays that it is given as they are.

    `inputs` and `expect` are arrays by name, or files as `FILE`, `NAME=FILE` or `NAME=FILE:KEY`. Without
    `inputs` all are random; with some, `seed` asks for the rest to be. An output cell matches if it is within
    `atol + rtol * abs(expected)`. `check` also looks for undefined values, as `Device(check=True)` does.
    `scalars` has the values of `HbmScalar` parameters.
    """
    program = program_of(kernel)
    for name, tolerance in (("rtol", rtol), ("atol", atol)):
        if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < math.inf:
            raise UsageError(f"{name} is a finite number of at least 0, not {tolerance!r}")
    views = output_views(kernel)
    with room_for(kernel, views.values(), check):
        try:
            expected = {
                name: _expected(*given, views[name]) for name, given in _gather(expect, views, "output")
            }
            arrays, origins, random = _arguments(kernel, inputs, scalars, seed)
        except ArgumentError as error:
            raise ToolError(error.message) from None

        numbers = {p.name: int(arrays[p.name].item()) for p in program.trace.parameters if p.is_scalar}
        figures = figures_of(kernel, model, numbers)
        dev = Device(kernel.chip, kernel.pe, threads, check)
        try:
            outputs = _launch(dev, kernel, views, arrays, numbers)
        except ArgumentError:
            if not (sources := [name for name in index_sources(program) if name in random]):
                raise
            arrays |= {name: np.zeros_like(arrays[name]) for name in sources}
            origins |= dict.fromkeys(sources, ZEROS)
            outputs = _launch(dev, kernel, views, arrays, numbers)
        agreements = {name: _compare(outputs[name], wanted, rtol, atol) for name, wanted in expected.items()}
    return Result(figures, arrays, origins, outputs, expected, agreements, check)


def _launch(
    dev: Device, kernel: Kernel, views: dict[str, View], arrays: dict[str, Array], numbers: dict[str, int]
) -> dict[str, Array]:
    working = {name: array.copy() if name in views else array for name, array in arrays.items()}
    launched = dev.launch(kernel, *kernel._compiled.signature.pack(list((working | numbers).values())))
    values = [output.numpy() for output in launched.outputs]
    values += [working[name] for name in list(views)[len(values) :]]
    return dict(zip(views, values, strict=True))


def _gather(values: Values, views: Mapping[str, View], role: str) -> list[tuple[str, tuple[Array, str]]]:
    """Each name with its array, and where that came from."""
    if isinstance(values, Mapping):
        if unknown := [name for name in values if name not in views]:
            raise UsageError(
                f"there is no {role} `{unknown[0]}`; the kernel's are {', '.join(views) or 'none'}"
            )
        return [(name, (as_array(value, f"{role} `{name}`"), "an array")) for name, value in values.items()]
    files = values if isinstance(values, list | tuple) else [values]
    if not all(isinstance(file, str | os.PathLike) for file in files):
        raise UsageError(f"{role}s are file names, or a dict of arrays by name: {', '.join(views)}")
    located = locate([str(file) for file in files], list(views), role)
    found = ((name, at, *tensor_files.read_with_note(*at, views[name].dtype)) for name, at in located.items())
    return [(name, (array, f"{at}{note}")) for name, at, array, note in found]


def _arguments(
    kernel: Kernel, inputs: Values, scalars: Mapping[str, int] | None, seed: int | None
) -> tuple[dict[str, Array], dict[str, str], list[str]]:
    """The arrays, where each came from, and which are random."""
    if seed is not None and (not isinstance(seed, Integral) or seed < 0):
        raise UsageError(f"a seed is a whole number of at least 0, not {seed!r}")
    parameters = {parameter.name: parameter for parameter in kernel.trace().trace.parameters}
    views = {name: parameter.view for name, parameter in parameters.items()}
    arrays, origins = {}, dict.fromkeys(views, f"random, seed {seed or 0}")
    for name, (value, origin) in _gather(inputs, views, "input"):
        view, what = views[name], f"input `{name}`, from {origin},"
        if parameters[name].is_scalar and value.size == 1:
            arrays[name] = np.array(scalar_value(parameters[name], value.item()), view.dtype.numpy)
            origins[name] = origin
            continue
        array = host_array(value, view, what, kernel._compiled.signature.sees_unit_axis)
        arrays[name], origins[name] = convert(array, view.dtype, what).reshape(layout_of(view).shape), origin
    tensors_given = arrays.keys() - scalar_names(kernel.trace())
    known = {name: int(arrays[name].item()) for name in arrays.keys() - tensors_given}
    known |= dict(kernel._compiled.scalars(scalars))
    for name, number in with_all_scalars(kernel.trace(), known).items():
        if name not in arrays or number != arrays[name].item():
            origins[name] = f"{number:,}" + ("" if name in known else ", as none was given")
            arrays[name] = np.array(number, views[name].dtype.numpy)
    missing = [name for name in views if name not in arrays]
    if missing and tensors_given and seed is None:
        raise UsageError(
            f"nothing is given for {', '.join(f'`{name}`' for name in missing)}; "
            f"add --input {missing[0]}=FILE, or --seed 0 for random values"
        )
    arrays |= drawn(kernel.trace(), missing, seed or 0)
    return {name: arrays[name] for name in views}, origins, missing


def _expected(array: Array, origin: str, view: View) -> Array:
    """In its own type: rounding it to the output's would hide a difference."""
    what = f"the expected output, from {origin},"
    if not array.dtype.name.startswith(("int", "uint", "float", "bfloat")):
        raise ToolError(f"{what} holds {array.dtype.name}, not integers or floats")
    shape = layout_of(view).shape
    if array.squeeze().shape != tuple(count for count in shape if count != 1):
        raise ToolError(f"{what} has shape {array.shape}, but the kernel gives {shape}")
    return array.reshape(shape)


def _compare(output: Array, expected: Array, rtol: float, atol: float) -> Agreement:
    # float64 holds every value of every type of the device exactly.
    got, wanted = output.astype(np.float64), expected.astype(np.float64)
    differs = ~np.isclose(got, wanted, rtol, atol, equal_nan=True)
    finite = np.isfinite(got) & np.isfinite(wanted)
    largest = float(np.abs(got[finite] - wanted[finite]).max()) if finite.any() else None
    first = tuple(map(int, np.unravel_index(differs.argmax(), got.shape))) if differs.any() else None
    return Agreement(got.size, int(differs.sum()), largest, first)
