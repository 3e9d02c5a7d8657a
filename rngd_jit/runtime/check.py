"""Check mode: finds undefined values in live output cells, and the tensor that they came from.

A defined value cannot depend on what fresh memory holds. So the kernel runs under several poisons, and if a
live cell differs, a bisection over the buffers finds one whose poison reaches it. The bits that differ
elsewhere stay marked in the arrays, and are poisoned again in the next launch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rngd_jit.errors import UndefinedValueError
from rngd_jit.isa.memory import Buffer, View
from rngd_jit.isa.program import Program
from rngd_jit.mapping import Padding
from rngd_jit.runtime.arguments import Argument, scalars_of
from rngd_jit.runtime.compiled import Compiled
from rngd_jit.runtime.layout import layout_of, start_of
from rngd_jit.runtime.resident import DmArray
from rngd_jit.runtime.values import Array, Bytes

Poison = Callable[[Buffer], int]
Memories = dict[Buffer, Bytes]


def _poisons() -> list[Poison]:
    """Any two of the plain bytes can hide behind a max, and equal cells cancel, which noise does not.

    As integers the bytes are large, very negative and -1; as floats large, tiny and NaN. The second noise is
    the first one's complement, which turns every comparison round.
    """
    from rngd_jit.machine import NOISE

    def noise(flipped: bool) -> Poison:
        return lambda buffer: NOISE + 2 * buffer.number + flipped

    return [lambda _: 0x7F, lambda _: 0x80, lambda _: 0xFF, noise(False), noise(True)]


class _Trial:
    """Runs a launch on copies, so that the caller's arrays stay as they are."""

    def __init__(self, compiled: Compiled, arguments: Sequence[Argument], threads: int) -> None:
        self.executable, self.threads = compiled.executable_for(scalars_of(arguments)), threads
        self.inputs = {each.parameter.view.buffer: _bytes_of(each) for each in arguments}
        results = compiled.program.trace.results
        self.outputs: dict[str, View] = {
            f"result {number}" if len(results) > 1 else "the result": view
            for number, view in enumerate(results)
        }
        self.outputs |= {f"argument `{a.parameter.name}`": a.parameter.view for a in arguments if a.written}
        self.first, *self.others = _poisons()
        self.expected = self.run(self.first)

    def run(self, poison: Poison) -> Memories:
        """The bytes of each output's buffer."""
        from rngd_jit.machine import allocate, poisoned

        data = {}
        for buffer, (given, undefined) in self.inputs.items():
            data[buffer] = copy = allocate(given.size)
            if undefined.any():
                poisoned(copy, poison(buffer))
                copy &= undefined
                copy |= given & ~undefined
            else:
                copy[:] = given
        hbm = self.executable.run(data, self.threads, poison).hbm
        return {view.buffer: hbm[view.buffer] for view in self.outputs.values()}

    def changed_by(self, poison: Poison) -> Memories:
        """The bits that differ from those under the first poison."""
        return {buffer: data ^ self.expected[buffer] for buffer, data in self.run(poison).items()}

    def changes(self) -> Iterator[tuple[Poison, Memories]]:
        """After each poison, the bits that any so far has changed."""
        found = {buffer: np.zeros_like(data) for buffer, data in self.expected.items()}
        for poison in self.others:
            for buffer, bits in self.changed_by(poison).items():
                found[buffer] |= bits
            yield poison, found


def _bytes_of(argument: Argument) -> tuple[Bytes, Bytes]:
    """What the parameter covers, and the bits of that which are undefined."""
    padding = layout_of(argument.parameter.view).padding(Padding.Top, Padding.Bottom)
    given, known = argument.to_device()[: padding.size], argument.undefined
    return given, padding[: given.size] if known is None else padding[: given.size] | known[: given.size]


def _cells(view: View, bits: Memories) -> Array:
    return layout_of(view).marked(bits[view.buffer], start_of(view))


def check_defined(compiled: Compiled, arguments: Sequence[Argument], threads: int) -> Memories:
    """Raises `UndefinedValueError` if any live cell of a result or a written argument is undefined.

    Otherwise it gives the undefined bits of their buffers, which are all in padding or in a `DmArray`. That
    may be filled over several launches, so only what reads its undefined cells is at fault.
    """
    trial = _Trial(compiled, arguments, threads)
    found: Memories = {}
    resident = {each.parameter.view.buffer for each in arguments if isinstance(each.value, DmArray)}
    for poison, found in trial.changes():
        for name, view in trial.outputs.items():
            if view.buffer not in resident and (differs := _cells(view, found)).any():
                at = tuple(map(int, np.unravel_index(np.argmax(differs), differs.shape)))
                culprit = _bisect(trial, poison, view, at)
                raise _error(trial.executable.program, culprit, name, view, at, differs)
    return found


def remember(arguments: Sequence[Argument], undefined: Memories) -> None:
    """Updates the marks of the arrays that a launch wrote. A tile's holes are another tile's business."""
    for argument in arguments:
        if argument.written and (known := argument.undefined) is not None:
            view = argument.parameter.view
            found = undefined[view.buffer]
            holes, known = layout_of(view).padding(Padding.Bottom)[: found.size], known[: found.size]
            known[:] = known & holes | found & ~holes


def undefined_cells(compiled: Compiled, arguments: Sequence[Argument], threads: int) -> list[Array]:
    """Which live cells are undefined, in each result and then in each written argument."""
    trial = _Trial(compiled, arguments, threads)
    *_, (_, found) = trial.changes()
    return [_cells(view, found) for view in trial.outputs.values()]


def _bisect(trial: _Trial, other: Poison, view: View, at: tuple[int, ...]) -> Buffer:
    """A buffer whose poison changes the cell. The first `low` buffers' does not; the first `high` do."""
    trace = trial.executable.program.trace
    views = [*(parameter.view for parameter in trace.parameters), *trace.results]
    used = {view.buffer for view in views} | {b for i in trace.instructions for b in i.buffers}
    buffers = sorted(used, key=lambda buffer: buffer.number)

    def changes_it(count: int) -> bool:
        chosen = set(buffers[:count])
        return bool(_cells(view, trial.changed_by(lambda b: (other if b in chosen else trial.first)(b)))[at])

    low, high = 0, len(buffers)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if changes_it(middle) else (middle, high)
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
