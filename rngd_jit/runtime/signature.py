"""A kernel's parameters: from annotations to a flat list of tensors, and between that list and values."""

from __future__ import annotations

import dataclasses
import inspect
import re
import sys
import typing
from collections.abc import Iterator
from types import FunctionType
from typing import Annotated, Any

import attrs

from rngd_jit.dtypes import DType, i32
from rngd_jit.errors import ArgumentError, ConstraintError, KernelError, Location
from rngd_jit.language import HbmScalar, HbmTensor
from rngd_jit.language.tracer import Declared
from rngd_jit.mapping import Axis, as_mapping
from rngd_jit.runtime.scope import forget_annotations

_FORMS = "Annotated[HbmTensor, dtype, Element] or Annotated[HbmTensor, dtype, Chip, Element]"


@attrs.frozen
class _Bundle:
    """A tuple, named tuple or dataclass of parameters."""

    name: str
    kind: type
    members: dict[str, Declared | _Bundle]


_Node = Declared | _Bundle


class Signature:
    """The parameters that follow `ctx`. `names` are the variables that their annotations may mention."""

    def __init__(self, function: FunctionType, names: dict[str, Any], location: Location) -> None:
        self._name, self._location = function.__name__, location
        parameters = list(inspect.signature(function).parameters.values())
        for parameter in parameters:
            if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
                raise self._refusal(parameter.name, f"is {parameter.kind.description}; make it a plain one")
        if not parameters or re.search("HbmTensor|HbmScalar", str(parameters[0].annotation)):
            raise ConstraintError(
                f"a kernel's first parameter is its context: def {self._name}(ctx: Context, ...)", location
            )
        names = {**function.__globals__, **names}
        self._nodes = [self._read(each.name, each.annotation, names, ()) for each in parameters[1:]]
        self._call = inspect.Signature([each.replace(default=each.empty) for each in parameters[1:]])
        self.tensors = [leaf for node in self._nodes for leaf in _leaves(node)]
        """Every tensor, in order, with tuples and dataclasses opened."""
        self.sees_unit_axis = any(isinstance(value, Axis) and value.size == 1 for value in names.values())
        """Whether an annotation may have lost an axis of size 1. `typing` caches `Annotated[...]` by
        equality, and so can hand back an earlier `m[K]` for `m[M, K]` when M is 1."""

    def pack(self, tensors: list[Any]) -> list[Any]:
        """The function's arguments, made from one tensor or array for each of `self.tensors`."""
        remaining = iter(tensors)
        return [_build(node, remaining) for node in self._nodes]

    def unpack(self, args: tuple[object, ...], kwargs: dict[str, object]) -> list[object]:
        """A caller's arguments, as one value for each of `self.tensors`."""
        try:
            bound = self._call.bind(*args, **kwargs)
        except TypeError as error:
            count = len(self._nodes)
            raise ArgumentError(
                f"{self._name}({', '.join(self._call.parameters)}) takes {count} "
                f"argument{'s' * (count != 1)} and got {len(args) + len(kwargs)}: {error}"
            ) from None
        return [leaf for node in self._nodes for leaf in _open(node, bound.arguments[node.name])]

    def _refusal(self, name: str, problem: str) -> ConstraintError:
        return ConstraintError(f"parameter `{name}` of {self._name} {problem}", self._location)

    def _read(self, name: str, annotation: Any, names: dict[str, Any], inside: tuple[type, ...]) -> _Node:
        annotation = self._evaluate(name, annotation, names)
        origin, args = typing.get_origin(annotation), typing.get_args(annotation)
        if origin is Annotated and args[0] is HbmTensor:
            return self._tensor(name, args[1:])
        if annotation is HbmScalar or (origin is Annotated and args[0] is HbmScalar):
            if args[1:] != (i32,):
                raise self._refusal(name, f"is declared {annotation!r}; write Annotated[HbmScalar, i32]")
            return Declared(name, i32, None, None)
        if origin is tuple and Ellipsis not in args:
            items = {str(at): self._read(f"{name}[{at}]", arg, names, inside) for at, arg in enumerate(args)}
            return _Bundle(name, tuple, items)
        if annotation not in inside and (fields := _fields(annotation)) is not None:
            module = vars(sys.modules[annotation.__module__]) if annotation.__module__ in sys.modules else {}
            # A class from another module means that module's names, whatever the kernel's own are.
            local = annotation.__module__ == names.get("__name__") and "<locals>" in annotation.__qualname__
            names = {**module, **names} if local else {**names, **module}
            inside = (*inside, annotation)
            members = {key: self._read(f"{name}.{key}", hint, names, inside) for key, hint in fields.items()}
            return _Bundle(name, annotation, members)
        found = (
            "has no annotation" if annotation is inspect.Parameter.empty else f"is declared {annotation!r}"
        )
        raise self._refusal(
            name,
            f"{found}. A parameter is {_FORMS}, or a dataclass or fixed-length tuple of these. "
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

    def _tensor(self, name: str, details: tuple[Any, ...]) -> Declared:
        if len(details) not in (2, 3) or not isinstance(details[0], DType):
            written = ", ".join(map(repr, details))
            raise self._refusal(
                name, f"is Annotated[HbmTensor, {written}]; write {_FORMS}, with a dtype such as i8"
            )
        try:
            *chip, element = map(as_mapping, details[1:])
        except KernelError as error:
            raise type(error)(f"parameter `{name}`: {error.message}", self._location) from None
        return Declared(name, details[0], chip[0] if chip else None, element)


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


def _leaves(node: _Node) -> list[Declared]:
    if isinstance(node, _Bundle):
        return [leaf for member in node.members.values() for leaf in _leaves(member)]
    return [node]


def _build(node: _Node, tensors: Iterator[Any]) -> Any:
    if not isinstance(node, _Bundle):
        return next(tensors)
    members = {key: _build(member, tensors) for key, member in node.members.items()}
    return tuple(members.values()) if node.kind is tuple else node.kind(**members)


def _open(node: _Node, value: object) -> list[object]:
    if not isinstance(node, _Bundle):
        return [value]
    got = type(value).__name__
    if issubclass(node.kind, tuple):
        if not isinstance(value, tuple | list) or len(value) != len(node.members):
            got += f" of {len(value)}" if isinstance(value, tuple | list) else ""
            raise ArgumentError(f"argument `{node.name}` must be a tuple of {len(node.members)}, not a {got}")
        items = list(value)
    elif lacking := [key for key in node.members if not hasattr(value, key)]:
        raise ArgumentError(
            f"argument `{node.name}` must be a {node.kind.__name__}; this {got} has no `{lacking[0]}`"
        )
    else:
        items = [getattr(value, key) for key in node.members]
    return [leaf for pair in zip(node.members.values(), items, strict=True) for leaf in _open(*pair)]


def flatten_results(returned: object, location: Location) -> list[HbmTensor]:
    """What a kernel's function returned, with tuples and dataclasses opened."""
    if isinstance(returned, HbmTensor):
        return [returned]
    if dataclasses.is_dataclass(returned) and not isinstance(returned, type):
        returned = [getattr(returned, field.name) for field in dataclasses.fields(returned)]
    if isinstance(returned, tuple | list):
        return [tensor for item in returned for tensor in flatten_results(item, location)]
    raise ConstraintError(
        f"a kernel returns an HbmTensor, a tuple of them or None, not a {type(returned).__name__}. "
        "A stream reaches HBM through .commit(...) and then .to_hbm(ctx.tdma, Element)",
        location,
    )
