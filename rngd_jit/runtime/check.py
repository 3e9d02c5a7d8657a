"""Check mode: finds undefined values in live output cells, and the tensor that they came from.

A defined value cannot depend on what fresh memory holds. So the kernel runs under several poisons, and if a
live cell differs, a bisection over the buffers finds one whose poison reaches it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from rngd_jit.errors import UndefinedValueError
from rngd_jit.isa.memory import Buffer, View
from rngd_jit.isa.program import Program
from rngd_jit.runtime.arguments import Argument, scalars_of
from rngd_jit.runtime.arrays import DeviceArray
from rngd_jit.runtime.compiled import Compiled
from rngd_jit.runtime.layout import layout_of, start_of
from rngd_jit.runtime.values import Array, Bytes

POISONS = (0x7F, 0x80, 0xFF)
"""As integers: large, very negative and -1. As floats: large, tiny and NaN. Any two can hide behind a max."""

Poison = Callable[[Buffer], int]


class _Trial:
    """Runs a launch on copies, so that the caller's arrays stay as they are."""

    def __init__(self, compiled: Compiled, arguments: Sequence[Argument], threads: int) -> None:
        self.executable = compiled.executable_for(scalars_of(arguments))
        self.arguments, self.threads = arguments, threads
        results = compiled.program.trace.results
        self.outputs: dict[str, View] = {
            f"result {number}" if len(results) > 1 else "the result": view
            for number, view in enumerate(results)
        }
        self.outputs |= {f"argument `{a.parameter.name}`": a.parameter.view for a in arguments if a.written}

    def run(self, poison: Poison) -> dict[str, Array]:
        """The bits of each output's live cells."""
        data = {a.parameter.view.buffer: _copy(a, poison(a.parameter.view.buffer)) for a in self.arguments}
        hbm = self.executable.run(data, self.threads, poison).hbm
        return {
            name: layout_of(view).to_host(hbm[view.buffer], start_of(view), copy=False).view(_bits(view))
            for name, view in self.outputs.items()
        }

    def under(self, byte: int, others: int = 0, buffers: Sequence[Buffer] = ()) -> dict[str, Array]:
        """With one poison everywhere, but for another in some buffers."""
        chosen = set(buffers)
        return self.run(lambda buffer: others if buffer in chosen else byte)


def _bits(view: View) -> str:
    return f"u{view.dtype.numpy.itemsize}"


def _copy(argument: Argument, poison: int) -> Bytes:
    if not isinstance(argument.value, DeviceArray):
        return argument.to_device(poison)
    layout = layout_of(argument.parameter.view)
    return layout.to_device(layout.to_host(argument.to_device()), poison)


def check_defined(compiled: Compiled, arguments: Sequence[Argument], threads: int) -> None:
    """Raises `UndefinedValueError` if any live cell of a result or a written argument is undefined."""
    trial = _Trial(compiled, arguments, threads)
    first = trial.under(POISONS[0])
    for other in POISONS[1:]:
        for name, cells in trial.under(other).items():
            if (differs := cells != first[name]).any():
                at = tuple(map(int, np.unravel_index(np.argmax(differs), differs.shape)))
                culprit = _bisect(trial, other, name, at, first[name][at])
                raise _error(trial.executable.program, culprit, name, trial.outputs[name], at, differs)


def undefined_cells(compiled: Compiled, arguments: Sequence[Argument], threads: int) -> list[Array]:
    """Which live cells are undefined, in each result and then in each written argument."""
    trial = _Trial(compiled, arguments, threads)
    first, *others = (trial.under(poison) for poison in POISONS)
    return [np.any([other[name] != cells for other in others], axis=0) for name, cells in first.items()]


def _bisect(trial: _Trial, other: int, name: str, at: tuple[int, ...], expected: int) -> Buffer:
    """A buffer whose poison changes the cell. The first `low` buffers' does not; the first `high` do."""
    trace = trial.executable.program.trace
    views = [*(parameter.view for parameter in trace.parameters), *trace.results]
    used = {view.buffer for view in views} | {b for i in trace.instructions for b in i.buffers}
    buffers = sorted(used, key=lambda buffer: buffer.number)
    low, high = 0, len(buffers)
    while high - low > 1:
        middle = (low + high) // 2
        if trial.under(POISONS[0], other, buffers[:middle])[name][at] == expected:
            low = middle
        else:
            high = middle
    return buffers[low]


def _error(
    program: Program, culprit: Buffer, name: str, view: View, at: tuple[int, ...], differs: Array
) -> UndefinedValueError:
    cell = ", ".join(f"{axis.name}={index}" for axis, index in zip(layout_of(view).axes, at, strict=True))
    lines = [f"{int(differs.sum()):,} of the {differs.size:,} live cells of {name} are undefined"]
    lines[0] += f", the first at {cell}." if cell else "."
    tensor = f"the {culprit.memory.name} tensor {culprit.label} ({culprit.location})"
    if culprit.padded_at:
        lines.append(f"The lanes that this vector_widen_pad adds hold stale values. They are in {tensor}.")
    else:
        lines.append(f"They come from padding of {tensor}, or from cells of it that were never written.")
    readers = [i.location for i in program if any(v.buffer is culprit for v in i.reads)]
    if readers:
        lines.append(f"It is read at {', '.join(map(str, list(dict.fromkeys(readers))[:4]))}.")
    lines.append("Write those cells first (memset does), or do not let a reshape make padding live.")
    return UndefinedValueError("\n".join(lines), culprit.padded_at or culprit.location)
