"""Runs a kernel's Python, and keeps its steps as a source program."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import attrs

from rngd_jit.chip import RESIDENT_ALIGNMENT, Topology
from rngd_jit.dtypes import DType
from rngd_jit.errors import ConstraintError, KernelError, Location, located, warn
from rngd_jit.isa.memory import View
from rngd_jit.isa.trace import Parameter
from rngd_jit.language.checks import round_up
from rngd_jit.language.context import Context
from rngd_jit.language.hbm_scalar import HbmScalar
from rngd_jit.language.leftovers import warn_of_leftovers
from rngd_jit.language.missing import explain
from rngd_jit.language.recorder import Operand, Recorder, active, forbid
from rngd_jit.language.space import space
from rngd_jit.language.stored import readable
from rngd_jit.language.tensors import DmTensor, HbmTensor, new_dm, new_hbm
from rngd_jit.mapping import Mapping, m
from rngd_jit.sdk.versions import V0_8, Target, until
from rngd_jit.source.program import Source, Value

_BEFORE = until(V0_8)
"""The releases whose kernels take only tensors in HBM."""


class Declared(NamedTuple):
    """A kernel's parameter. With no `chip` mapping it lies on the first chip; with no `element` it is a
    scalar; with `cluster` and `slice` it stays in DM."""

    name: str
    dtype: DType
    chip: Mapping | None
    element: Mapping | None
    cluster: Mapping | None = None
    slice: Mapping | None = None
    is_plain: bool = False
    """Whether a scalar is a plain number of Rust's, and no `HbmScalar`."""


def trace(
    name: str,
    topology: Topology,
    parameters: Sequence[Declared],
    body: Callable[[Context, list[HbmTensor | DmTensor | HbmScalar]], Sequence[HbmTensor]],
    location: Location,
    target: Target | None = None,
) -> Source:
    """Calls `body` with a context and a value for each parameter. `location` is the kernel's `def`."""
    recorder = Recorder(name, topology, sys._getframe(), target)
    (outermost,) = recorder.levels
    with recorder.recording():
        arguments = [_argument(recorder, declared, location) for declared in parameters]
        inputs = {
            Parameter(declared.name, argument._view, declared.element is None): argument._adopt(recorder)
            for declared, argument in zip(parameters, arguments, strict=True)
        }
        try:
            returned = body(Context(recorder), arguments)
        except AttributeError as error:
            explain(error)
            raise
        results = tuple(_result(recorder, result, location) for result in returned)
        steps = recorder.close(outermost)
        source = Source(
            name, topology, location, inputs, steps, results, recorder.requirements, recorder.buffers
        )
        for warning in recorder.doubts:
            warn(*warning)
        warn_of_leftovers(source)
    return source


def check_not_nested(name: str, arguments: Iterable[object]) -> None:
    """Refuses to launch the kernel called `name` on the context or tensors of one that is being traced."""
    if (outer := active()) and any(map(_is_traced, arguments)):
        raise ConstraintError(
            f"kernels do not nest: {name} is a Kernel, which only the host launches, and {outer.name} calls "
            "it with its own context or tensors. To share steps, put them in a plain function that takes "
            f"ctx, with no @device, and call that; or launch {name} from the host, after {outer.name}"
        )


def _is_traced(argument: object) -> bool:
    if dataclasses.is_dataclass(argument):
        argument = tuple(getattr(argument, field.name, None) for field in dataclasses.fields(argument))
    return (
        any(map(_is_traced, argument))
        if isinstance(argument, tuple | list)
        else isinstance(argument, Operand)
    )


def _argument(recorder: Recorder, declared: Declared, location: Location) -> HbmTensor | DmTensor | HbmScalar:
    name, dtype, chip, element, cluster, slice, is_plain = declared
    try:
        with located(location):
            if element is None:
                if not is_plain:
                    forbid(
                        "a kernel takes no HbmScalar, which SDK 0.9 adds; make the number a constant", _BEFORE
                    )
                held = new_hbm(recorder, dtype, recorder.topology.chips, m[1], name, location)
                return HbmScalar(name, held._view)
            if cluster is None or slice is None:
                return new_hbm(recorder, dtype, chip, element, name, location)
            forbid("a kernel takes no DmTensor, which SDK 0.9 adds; pass an HbmTensor, and load it", _BEFORE)
            return _resident(
                new_dm(recorder, dtype, space(recorder.topology, chip, cluster, slice), element), name
            )
    except KernelError as error:
        raise type(error)(f"parameter {name}: {error.message}", location) from None


def _resident(tensor: DmTensor, name: str) -> DmTensor:
    buffer = attrs.evolve(
        tensor._view.buffer, nbytes=resident_bytes(tensor.dtype, tensor.element), label=name
    )
    return attrs.evolve(tensor, view=attrs.evolve(tensor._view, buffer=buffer))


def resident_bytes(dtype: DType, element: Mapping) -> int:
    """What a tensor that stays in DM takes of each slice."""
    return round_up(dtype.nbytes(element.size), RESIDENT_ALIGNMENT)


def _result(recorder: Recorder, result: HbmTensor, location: Location) -> tuple[View, Value]:
    what = f"a result of {recorder.name}"
    try:
        view, value = readable(result, HbmTensor, what), result._as_operand(recorder)
    except KernelError as error:
        raise type(error)(error.message, location) from None
    if view.moves:
        raise ConstraintError(
            f"{what} is a tile whose start is a runtime scalar; copy the tile to a new tensor with to_hbm",
            location,
        )
    return view, value
