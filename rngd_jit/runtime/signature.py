"""How a kernel's parameters and results are grouped, and the way between that and a flat list."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Iterator
from types import SimpleNamespace
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import attrs

from rngd_jit.errors import ArgumentError, ConstraintError, Location
from rngd_jit.forking import lazy
from rngd_jit.language import HbmTensor
from rngd_jit.language.tracer import Declared

Leaf = TypeVar("Leaf")
Other = TypeVar("Other")


@attrs.frozen
class Bundle(Generic[Leaf]):
    """Several parameters or results as one. A dataclass or a named tuple is a struct."""

    form: Literal["tuple", "array", "struct"]
    members: dict[str, Structure[Leaf]]
    """By field, or by position: "0", "1" and so on."""
    class_name: str = ""
    """Of a struct."""
    python_class: type | None = attrs.field(default=None, eq=False, repr=False)
    """Of a struct that was written in Python."""

    @property
    def is_positional(self) -> bool:
        return self.form != "struct" or "0" in self.members


Structure: TypeAlias = Leaf | Bundle[Leaf]


def leaves(node: Structure[Leaf]) -> list[Leaf]:
    if not isinstance(node, Bundle):
        return [node]
    members: Iterable[Any] = node.members.values()
    return [leaf for member in members for leaf in leaves(member)]


def mapped(node: object, change: Callable[[Any], Structure[Other]]) -> Structure[Other]:
    """With the same grouping, and each leaf changed, in order."""
    if not isinstance(node, Bundle):
        return change(node)
    members: dict[str, Structure[Other]] = {
        key: mapped(member, change) for key, member in node.members.items()
    }
    return Bundle(node.form, members, node.class_name, node.python_class)


@attrs.frozen(eq=False, slots=False)
class Signature:
    """The parameters that follow `ctx`. A leaf's name is its path, such as `weights.up` or `pair[0]`."""

    name: str
    parameters: dict[str, Structure[Declared]]
    positional_only: int = 0
    """How many of the first cannot be given by keyword."""
    sees_unit_axis: bool = False
    """Whether an annotation may have lost an axis of size 1. `typing` caches `Annotated[...]` by
    equality, and so can hand back an earlier `m[K]` for `m[M, K]` when M is 1."""

    @property
    def tensors(self) -> list[Declared]:
        """Every leaf, in order."""
        return [leaf for node in self.parameters.values() for leaf in leaves(node)]

    @lazy
    def call(self) -> inspect.Signature:
        """What a caller's arguments are bound to."""
        kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
        named = enumerate(self.parameters)
        return inspect.Signature(
            [inspect.Parameter(name, kinds[at >= self.positional_only]) for at, name in named]
        )

    def pack(self, tensors: list[Any]) -> list[Any]:
        """Python's arguments, made from one tensor or array for each of `self.tensors`."""
        remaining = iter(tensors)
        return [_build(node, remaining) for node in self.parameters.values()]

    def unpack(self, args: tuple[object, ...], kwargs: dict[str, object]) -> list[object]:
        """A caller's arguments, as one value for each of `self.tensors`."""
        try:
            given = self.call.bind(*args, **kwargs).arguments
        except TypeError as error:
            count = len(self.parameters)
            raise ArgumentError(
                f"{self.name}({', '.join(self.parameters)}) takes {count} "
                f"argument{'s' * (count != 1)} and got {len(args) + len(kwargs)}: {error}"
            ) from None
        return [leaf for name, node in self.parameters.items() for leaf in _open(name, node, given[name])]


def path_to(path: str, key: str) -> str:
    """The name of a bundle's member."""
    return f"{path}[{key}]" if key.isdigit() else f"{path}.{key}"


def _build(node: Structure[Declared], tensors: Iterator[Any]) -> Any:
    if not isinstance(node, Bundle):
        return next(tensors)
    members = {key: _build(member, tensors) for key, member in node.members.items()}
    return (
        tuple(members.values()) if node.is_positional else (node.python_class or SimpleNamespace)(**members)
    )


def _open(path: str, node: Structure[Declared], value: object) -> list[object]:
    if not isinstance(node, Bundle):
        return [value]
    got = type(value).__name__
    if node.is_positional or issubclass(node.python_class or object, tuple):
        if not isinstance(value, tuple | list) or len(value) != len(node.members):
            got += f" of {len(value)}" if isinstance(value, tuple | list) else ""
            raise ArgumentError(f"argument `{path}` must be a tuple of {len(node.members)}, not a {got}")
        items = list(value)
    elif lacking := [key for key in node.members if not hasattr(value, key)]:
        raise ArgumentError(
            f"argument `{path}` must be a {node.class_name}; this {got} has no `{lacking[0]}`"
        )
    else:
        items = [getattr(value, key) for key in node.members]
    members = zip(node.members.items(), items, strict=True)
    return [leaf for (key, member), item in members for leaf in _open(path_to(path, key), member, item)]


def results_of(returned: Any, location: Location) -> Structure[HbmTensor]:
    """What a kernel's function returned. A reader of another language makes its own bundles."""
    if isinstance(returned, HbmTensor):
        return returned
    if isinstance(returned, Bundle):
        return mapped(returned, lambda leaf: results_of(leaf, location))
    if dataclasses.is_dataclass(returned) and not isinstance(returned, type):
        fields = [field.name for field in dataclasses.fields(returned)]
    elif isinstance(returned, tuple) and hasattr(returned, "_fields"):
        fields = list(returned._fields)
    elif isinstance(returned, tuple | list):
        return Bundle("tuple", {str(at): results_of(item, location) for at, item in enumerate(returned)})
    else:
        raise ConstraintError(
            f"a kernel returns an HbmTensor, a tuple of them or None, not a {type(returned).__name__}. "
            "A stream reaches HBM through .commit(...) and then .to_hbm(ctx.tdma, Element)",
            location,
        )
    members = {field: results_of(getattr(returned, field), location) for field in fields}
    return Bundle("struct", members, type(returned).__name__, type(returned))
