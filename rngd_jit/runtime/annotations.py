"""Between a kernel's parameters and Python's annotations."""

from __future__ import annotations

import dataclasses
import inspect
import re
import sys
import typing
from types import FunctionType, GenericAlias
from typing import Annotated, Any

import numpy as np

from rngd_jit.dtypes import SCALAR_TYPES, DType
from rngd_jit.errors import ConstraintError, KernelError, Location
from rngd_jit.language import DmTensor, HbmScalar, HbmTensor
from rngd_jit.language.tracer import Declared
from rngd_jit.mapping import Axis, as_mapping
from rngd_jit.runtime.scope import forget_annotations
from rngd_jit.runtime.signature import Bundle, Signature, Structure

_FORMS = "Annotated[HbmTensor, dtype, Element] or Annotated[HbmTensor, dtype, Chip, Element]"
_DM_FORMS = "Annotated[DmTensor, dtype, Cluster, Slice, Element], with Chip before Cluster on several chips"
_SCALAR_FORMS = (
    'Annotated[HbmScalar, i32], or in place of i32: bool, np.uint32, np.int64, np.uint64 or "usize"'
)


def signature_of(function: FunctionType, names: dict[str, Any], location: Location) -> Signature:
    """`names` are the variables that its annotations may mention."""
    return _Reader(function.__name__, location).signature(function, {**function.__globals__, **names})


class _Reader:
    def __init__(self, name: str, location: Location) -> None:
        self._name, self._location = name, location

    def signature(self, function: FunctionType, names: dict[str, Any]) -> Signature:
        parameters = list(inspect.signature(function).parameters.values())
        for parameter in parameters:
            if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
                raise self._refusal(parameter.name, f"is {parameter.kind.description}; make it a plain one")
        if not parameters or re.search("HbmTensor|DmTensor|HbmScalar", str(parameters[0].annotation)):
            raise ConstraintError(
                f"a kernel's first parameter is its context: def {self._name}(ctx: Context, ...)",
                self._location,
            )
        return Signature(
            self._name,
            {each.name: self._read(each.name, each.annotation, names, ()) for each in parameters[1:]},
            positional_only=sum(each.kind is each.POSITIONAL_ONLY for each in parameters[1:]),
            sees_unit_axis=any(isinstance(value, Axis) and value.size == 1 for value in names.values()),
        )

    def _refusal(self, name: str, problem: str) -> ConstraintError:
        return ConstraintError(f"parameter `{name}` of {self._name} {problem}", self._location)

    def _read(
        self, name: str, annotation: Any, names: dict[str, Any], inside: tuple[type, ...]
    ) -> Structure[Declared]:
        annotation = self._evaluate(name, annotation, names)
        origin, args = typing.get_origin(annotation), typing.get_args(annotation)
        if origin is Annotated and args[0] in (HbmTensor, DmTensor):
            return self._tensor(name, args[0], args[1:])
        if annotation is HbmScalar or (origin is Annotated and args[0] is HbmScalar):
            if len(args) != 2 or not (dtype := _scalar_type(args[1])):
                raise self._refusal(name, f"is declared {annotation!r}; write {_SCALAR_FORMS}")
            return Declared(name, dtype, None, None)
        if origin is tuple and Ellipsis not in args:
            items = {str(at): self._read(f"{name}[{at}]", arg, names, inside) for at, arg in enumerate(args)}
            return Bundle("tuple", items)
        if annotation not in inside and (fields := _fields(annotation)) is not None:
            module = vars(sys.modules[annotation.__module__]) if annotation.__module__ in sys.modules else {}
            # A class from another module means that module's names, whatever the kernel's own are.
            local = annotation.__module__ == names.get("__name__") and "<locals>" in annotation.__qualname__
            names = {**module, **names} if local else {**names, **module}
            inside = (*inside, annotation)
            members = {key: self._read(f"{name}.{key}", hint, names, inside) for key, hint in fields.items()}
            return Bundle("struct", members, annotation.__name__, annotation)
        found = (
            "has no annotation" if annotation is inspect.Parameter.empty else f"is declared {annotation!r}"
        )
        raise self._refusal(
            name,
            f"{found}. A parameter is {_FORMS}, or a dataclass or fixed-length tuple of these. "
            f"One that stays in DM is {_DM_FORMS}. "
            "Numbers come from a function that makes the kernel, or at each launch as "
            "Annotated[HbmScalar, i32]",
        )

    def _evaluate(self, name: str, annotation: Any, names: dict[str, Any]) -> Any:
        if isinstance(annotation, typing.ForwardRef):
            annotation = annotation.__forward_arg__
        if isinstance(annotation, str):
            try:
                forget_annotations()
                value = eval(annotation, dict(names))
                # An annotation in quotes is quoted once more by `from __future__ import annotations`.
                annotation = eval(value, dict(names)) if isinstance(value, str) else value
            except KernelError as error:
                raise type(error)(f"parameter `{name}`: {error.message}", self._location) from None
            except Exception as error:
                raise self._refusal(
                    name,
                    f"has the annotation `{annotation}`, which cannot be evaluated: {error}. Its names must "
                    "be globals, or variables of the function that defines the kernel",
                ) from error
        return getattr(annotation, "__value__", annotation)  # the alias of a `type` statement

    def _tensor(self, name: str, kind: type, details: tuple[Any, ...]) -> Declared:
        forms, needed = (_DM_FORMS, 3) if kind is DmTensor else (_FORMS, 1)
        if len(details) - 1 not in (needed, needed + 1) or not isinstance(details[0], DType):
            written = ", ".join(map(repr, details))
            raise self._refusal(
                name, f"is Annotated[{kind.__name__}, {written}]; write {forms}, with a dtype such as i8"
            )
        try:
            *outer, element = map(as_mapping, details[1:])
        except KernelError as error:
            raise type(error)(f"parameter `{name}`: {error.message}", self._location) from None
        chip = outer.pop(0) if len(outer) == needed else None
        cluster, slice = outer or (None, None)
        return Declared(name, details[0], chip, element, cluster, slice)


def _fields(kind: Any) -> dict[str, Any] | None:
    """The annotations of a dataclass or named tuple; None for anything else."""
    if not isinstance(kind, type):
        return None
    if dataclasses.is_dataclass(kind):
        return {field.name: field.type for field in dataclasses.fields(kind) if field.init}
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        hints = inspect.get_annotations(kind)
        return {field: hints.get(field, inspect.Parameter.empty) for field in kind._fields}
    return None


def _scalar_type(written: object) -> DType | None:
    """A type is named as Rust names it, or by our own or NumPy's that holds the same values."""
    if isinstance(written, DType | str):
        return SCALAR_TYPES.get(str(written))
    if isinstance(written, np.dtype) or written is bool or written in np.sctypeDict.values():
        return next((each for each in SCALAR_TYPES.values() if each.numpy == written), None)
    return None


def annotated(signature: Signature) -> inspect.Signature:
    """That of a Python function with these parameters."""
    context = inspect.Parameter("_context", inspect.Parameter.POSITIONAL_ONLY)
    others = [
        each.replace(annotation=_annotation(signature.parameters[name]))
        for name, each in signature.call.parameters.items()
    ]
    return inspect.Signature([context, *others])


def _annotation(node: Structure[Declared]) -> Any:
    if isinstance(node, Bundle):
        members = {key: _annotation(member) for key, member in node.members.items()}
        if node.is_positional:
            return GenericAlias(tuple, tuple(members.values()))
        return dataclasses.make_dataclass(node.class_name, members.items())
    forget_annotations()
    if node.element is None:
        return Annotated[HbmScalar, node.dtype]
    if node.slice is not None:
        return Annotated[DmTensor, node.dtype, node.chip, node.cluster, node.slice, node.element]
    return Annotated[HbmTensor, node.dtype, node.chip, node.element]
