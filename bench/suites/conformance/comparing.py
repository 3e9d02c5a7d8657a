"""Runs a kernel on an answer's inputs, and compares the cells that it wrote."""

from __future__ import annotations

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import attrs
import numpy as np

from rngd_bench.conformance.answers import Answer, Case, Source, Tolerance
from rngd_jit.errors import KernelError, ToolError
from rngd_jit.runtime import Device, Kernel
from rngd_jit.runtime.arguments import bind
from rngd_jit.runtime.check import undefined_cells
from rngd_jit.runtime.layout import layout_of
from rngd_jit.runtime.values import Array
from rngd_jit.tools import running
from rngd_jit.tools.inputs import drawn

SEED = 0
T = TypeVar("T")


@attrs.frozen
class Comparison:
    """How one function's values compare with its answer."""

    source: Source
    cells: int
    """Compared, over all its cases."""
    faults: tuple[str, ...]
    note: str = ""

    @property
    def agrees(self) -> bool:
        return self.cells > 0 and not self.faults


def first_match(table: Mapping[str, T], name: str) -> T | None:
    return next((value for pattern, value in table.items() if fnmatchcase(name, pattern)), None)


def observe(kernel: Kernel, inputs: Mapping[str, Array], threads: int | None) -> list[Any]:
    """The outputs of an ordinary launch, masked where check mode finds them undefined."""
    outputs = running.run(kernel, inputs, threads=threads).outputs.values()
    arguments = bind(kernel._compiled, list(inputs.values()), ())
    masks = undefined_cells(kernel._compiled, arguments, Device(threads=threads).threads)
    return [np.ma.masked_array(output, mask) for output, mask in zip(outputs, masks, strict=True)]


def compare(kernel: Kernel, answer: Answer, threads: int | None = None) -> Comparison:
    cells, faults = 0, []
    for case in answer.cases:
        try:
            compared, found = _try(kernel, case, threads)
        except KernelError as error:
            compared, found = 0, [error.message]
        cells += compared
        faults += [f"{case.label}: {fault}" for fault in found]
    return Comparison(answer.source, cells, tuple(faults), answer.note)


def _try(kernel: Kernel, case: Case, threads: int | None) -> tuple[int, list[str]]:
    inputs = _inputs(kernel, case)
    outputs = (case.observer or observe)(kernel, inputs, threads)
    answers = _expected(case, inputs, outputs)
    cells, faults = 0, []
    for name, output, answer in zip(running.output_views(kernel), outputs, answers, strict=True):
        cells += int(np.sum(~(np.ma.getmaskarray(output) | answer.mask)))
        faults += [f"`{name}` {fault}" for fault in _faults(output, answer, case.tolerance)]
    return cells, faults if cells else [*faults, "no cell was compared"]


def _inputs(kernel: Kernel, case: Case) -> dict[str, Array]:
    program, rng = kernel.trace(), np.random.default_rng(SEED)
    inputs = {}
    for parameter in program.trace.parameters:
        if draw := first_match(case.draws, parameter.name):
            shape, dtype = layout_of(parameter.view).shape, parameter.view.dtype.numpy
            inputs[parameter.name] = np.asarray(draw(rng, shape, dtype)).astype(dtype)
        else:
            inputs |= drawn(program, [parameter.name], SEED)
    return inputs


def _expected(case: Case, inputs: Mapping[str, Array], outputs: list[Any]) -> list[Any]:
    """Masked arrays of the outputs' shapes, in float64, which holds every value of the device exactly."""
    try:
        with np.errstate(all="ignore"):
            given = case.formula(*inputs.values())
            return [
                np.ma.masked_array(
                    np.broadcast_to(np.ma.getdata(answer).astype(np.float64), output.shape),
                    np.broadcast_to(np.ma.getmaskarray(answer), output.shape),
                )
                for answer, output in zip(
                    given if isinstance(given, tuple) else [given], outputs, strict=True
                )
            ]
    except (TypeError, ValueError, IndexError) as error:
        raise ToolError(f"the answer was written for other parameters or outputs ({error})") from None


def _faults(output: Any, answer: Any, tolerance: Tolerance) -> list[str]:
    """A kernel must define just the cells that its answer does, so that it cannot pass by writing less."""
    undefined, wanted = np.ma.getmaskarray(output), answer.data
    with np.errstate(invalid="ignore"):
        got = output.data.astype(np.float64)
    if output.dtype.name.startswith(("int", "uint")):
        close = got == wanted
    else:
        finite = wanted[np.isfinite(wanted) & ~answer.mask]
        rms = np.sqrt(np.mean(finite**2)) if finite.size else 0.0
        close = np.isclose(got, wanted, tolerance.relative, tolerance.of_rms * rms, equal_nan=True)
        if tolerance.signed_zeros:
            close &= (wanted != 0) | (np.signbit(got) == np.signbit(wanted))
    kinds = {
        "differs": ~(close | undefined | answer.mask),
        "is undefined": undefined & ~answer.mask,
        "is written, where it should not be,": ~undefined & answer.mask,
    }
    faults = []
    for kind, cells in kinds.items():
        if cells.any():
            at = np.unravel_index(cells.argmax(), cells.shape)
            values = f": {got[at]:.10g}, expected {wanted[at]:.10g}" * (kind == "differs")
            faults.append(
                f"{kind} in {cells.sum():,} of {cells.size:,} cells, first {[*map(int, at)]}{values}"
            )
    return faults
