"""Gives a kernel's tensors their values: from files, or drawn from a seed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rngd_jit.errors import ArgumentError, ToolError, UsageError
from rngd_jit.isa.control import For
from rngd_jit.isa.instructions import Index, Transfer
from rngd_jit.isa.memory import Buffer, View
from rngd_jit.isa.program import Program
from rngd_jit.runtime import Kernel
from rngd_jit.runtime.layout import layout_of
from rngd_jit.runtime.values import Array
from rngd_jit.tools import tensor_files

LISTED = 8
"""Of a file's names in a message; a checkpoint has hundreds."""
_AT_ONCE = 1 << 20
"""Floats are drawn as float32, which for a whole tensor could take four times its memory."""


class Stored(NamedTuple):
    """Where an array lies. That of a `.npy` file has no key."""

    path: Path
    key: str | None

    def __str__(self) -> str:
        return str(self.path) if self.key is None else f"{self.path}:{self.key}"


def locate(sources: Sequence[str], names: Sequence[str], role: str) -> dict[str, Stored]:
    """Matches `FILE`, `NAME=FILE` and `NAME=FILE:KEY` with the names of a kernel's inputs or outputs."""
    found: dict[str, Stored] = {}
    for source in sources:
        for name, stored in _matches(source, names, role):
            if name in found:
                raise UsageError(f"{role} `{name}` is given twice: by {found[name]} and by {stored}")
            found[name] = stored
    return found


def _matches(source: str, names: Sequence[str], role: str) -> Iterator[tuple[str, Stored]]:
    known = f"the kernel's {role}s are {_some(names)}" if names else f"the kernel has no {role}s"
    name, equals, rest = source.partition("=")
    if not equals or (name not in names and Path(_split_key(source)[0]).exists()):
        name, rest = "", source
    elif name not in names:
        raise UsageError(f"{source}: there is no {role} `{name}`; {known}")
    file, key = _split_key(rest)
    if not file:
        raise UsageError(f"{source!r} names no file; write NAME=FILE")
    path = Path(file).expanduser()
    keys = tensor_files.names_in(path)
    held = f"{path} holds {'one array without a name' if keys is None else _some(keys)}"
    if key is not None and key not in (keys or ()):
        raise ToolError(f"there is no {key!r}: {held}")
    if not name and key is None and (shared := [each for each in names if each in (keys or ())]):
        yield from ((each, Stored(path, each)) for each in shared)
        return
    if key is None and keys is not None:
        if name not in keys and len(keys) != 1:
            raise ToolError(f"{held}, and {known}; choose with {name or 'NAME'}={path}:KEY")
        key = name if name in keys else keys[0]
    name = name or (names[0] if len(names) == 1 else key or path.stem)
    if name not in names:
        raise UsageError(f"say which {role} {source} is, as NAME={source}; {known}")
    yield name, Stored(path, key)


def _split_key(text: str) -> tuple[str, str | None]:
    """A path may have colons of its own, so only one that follows a suffix starts a key."""
    for at, character in enumerate(text):
        if character == ":" and text[:at].lower().endswith(tensor_files.SUFFIXES):
            return text[:at], text[at + 1 :]
    return text, None


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - LISTED} more" if len(names) > LISTED else ""
    return ", ".join(map(repr, names[:LISTED])) + more if names else "no arrays"


def scalar_names(program: Program) -> set[str]:
    return {parameter.name for parameter in program.trace.parameters if parameter.is_scalar}


def scalars_for(sides: Sequence[object], given: Mapping[str, int] | None) -> list[dict[str, int]]:
    """For each kernel among `sides`, the values whose names it has. Some kernel must have each name."""
    if not given:
        return [{} for _ in sides]
    if not isinstance(given, Mapping):
        raise UsageError(f'scalars is a dict by parameter name, such as {{"live": 3}}, not {given!r}')
    kernels = [each for each in sides if isinstance(each, Kernel)]
    if not kernels:
        raise UsageError("a schedule's cycles are fixed: scalars are for a kernel")
    known = set().union(*(scalar_names(each.trace()) for each in kernels))

    def own(kernel: Kernel) -> dict[str, int]:
        others = known - scalar_names(kernel.trace())
        return dict(kernel._compiled.scalars({name: given[name] for name in given if name not in others}))

    try:
        return [own(each) if isinstance(each, Kernel) else {} for each in sides]
    except ArgumentError as error:
        raise UsageError(error.message) from None


def with_all_scalars(program: Program, given: Mapping[str, int]) -> dict[str, int]:
    """A random scalar would pick a tile outside its tensor. So one that is not given is the longest loop's
    count, which lets every guarded round run, or if a rule forbids that, 1 or 0. A bool is true, or else
    false."""
    trips = [step.counter.trips for step in program if isinstance(step, For)]
    largest = {each.name: each.view.dtype.range[-1] for each in program.trace.parameters if each.is_scalar}
    missing = sorted(largest.keys() - given.keys())
    for number in (max(trips, default=1), 1, 0):
        with suppress(ArgumentError):
            return _allowed(program, {name: min(number, largest[name]) for name in missing} | dict(given))
    with suppress(ArgumentError):
        _allowed(program, dict(given))
        raise UsageError(
            f"the kernel's rules allow no default for {', '.join(f'`{name}`' for name in missing)}; "
            f"add --scalar {missing[0]}=NUMBER"
        )
    return dict.fromkeys(missing, 0) | dict(given)  # the launch refuses what was given, with the line


def _allowed(program: Program, values: dict[str, int]) -> dict[str, int]:
    for requirement in program.trace.requirements:
        requirement.check(values)
    return values


def drawn(program: Program, names: Sequence[str], seed: int) -> dict[str, Array]:
    """Random values: integers over their whole range, normal floats, and valid rows for an index.

    Each parameter has a stream of its own, so its values do not depend on which others are drawn.
    """
    indices = _indices(program)
    return {
        parameter.name: _draw(parameter.view, indices, np.random.default_rng([seed, position]))
        for position, parameter in enumerate(program.trace.parameters)
        if parameter.name in names
    }


def _draw(view: View, indices: Mapping[Buffer, Index], rng: np.random.Generator) -> Array:
    shape, dtype = layout_of(view).shape, view.dtype
    if dtype.is_float:
        values: Array = np.empty(shape, dtype.numpy)
        for part in np.array_split(values.reshape(-1), 1 + values.size // _AT_ONCE):
            part[:] = rng.standard_normal(part.size, np.float32)
    elif index := indices.get(view.buffer):
        rows, count = min(index.rows, dtype.range[-1] // index.scale + 1), int(np.prod(shape))
        # Distinct where they can be, since a scatter that names a row twice has no one result.
        values = np.resize(rng.choice(rows, min(rows, count), replace=False), shape) * index.scale
    else:
        host = np.int8 if dtype.bits < 8 else dtype.numpy
        values = rng.integers(dtype.range.start, dtype.range.stop, shape, dtype=host)
    return np.asarray(values).astype(dtype.numpy, copy=False)


def _indices(program: Program) -> dict[Buffer, Index]:
    """The buffers that are, or are moved to, the index of a gather or scatter; each with its fewest rows."""
    indices: dict[Buffer, Index] = {}
    for instruction in reversed(program.trace.instructions):
        if isinstance(instruction, Transfer):
            uses = [(instruction.source.buffer, indices.get(instruction.target.buffer))]
            if instruction.index:
                uses.append((instruction.index.view.buffer, instruction.index))
            for buffer, index in uses:
                if index and index.rows <= indices.get(buffer, index).rows:
                    indices[buffer] = index
    return indices


def index_sources(program: Program) -> list[str]:
    """The integer parameters from which the kernel works out the index of a gather or scatter."""
    instructions = program.trace.instructions
    feeding = {each.index.view.buffer for each in instructions if isinstance(each, Transfer) and each.index}
    for instruction in reversed(instructions):
        if any(view.buffer in feeding for view in instruction.writes):
            feeding.update(view.buffer for view in instruction.reads)
    found = (each for each in program.trace.parameters if each.view.buffer in feeding)
    return [each.name for each in found if not each.view.dtype.is_float]
