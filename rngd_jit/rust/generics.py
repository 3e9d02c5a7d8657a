"""The arguments of a generic device function. In Rust a launch fixes them; here the user does."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from rngd_jit import mapping
from rngd_jit.dtypes import DType
from rngd_jit.errors import KernelError, UsageError
from rngd_jit.rust.members import generic_parameters
from rngd_jit.rust.names import Item, Scope
from rngd_jit.rust.scalars import KINDS, Scalar
from rngd_jit.rust.syntax import Node, lex
from rngd_jit.rust.types import Types
from rngd_jit.rust.values import Compound, Type, conform, constant_of, is_whole, known


def names_of(function: Item) -> list[str]:
    return [each["name"].text for each in generic_parameters(function.node)]


def check_names(function: Item, given: Collection[str]) -> None:
    """Refuses a name that is no generic parameter, and the lack of one that is."""
    names = names_of(function)
    declared = ", ".join(each.brief for each in generic_parameters(function.node))
    if unknown := [name for name in given if name not in names]:
        has = f"Its parameters are <{declared}>" if names else "It is not generic, and takes features, sdk"
        raise UsageError(f"{function.name} has no setting {unknown[0]!r}. {has}")
    if missing := [name for name in names if name not in given]:
        flags = " ".join(f"--set {name}=VALUE" for name in missing)
        raise UsageError(
            f"{function.name}<{declared}> is generic, and needs {flags}; in Python, "
            f'generics={{"{missing[0]}": ...}}. A value is Rust text, such as 4, i8, an axis or m![A, B]'
        )


def arguments(reader: Types, function: Item, given: object) -> tuple[Type, ...]:
    """A value for each generic parameter, in their order."""
    if not isinstance(given, Mapping):
        raise UsageError(f'generics is a dict by parameter name, such as {{"N": 4}}, not {given!r:.60}')
    check_names(function, given)
    found = []
    for parameter in generic_parameters(function.node):
        value = given[name := parameter["name"].text]
        try:
            found.append(_argument(reader, parameter, value, function.scope))
        except KernelError as error:
            raise UsageError(f"{name}={value!s:.200} for `{parameter.brief}`: {error.message}") from None
    return tuple(found)


def _argument(reader: Types, parameter: Node, given: object, scope: Scope) -> Type:
    is_constant = parameter.kind == "const_parameter"
    if isinstance(given, mapping.Mapping) and not is_constant:
        return given
    node = reader.parsed(lex(_text(given), parameter.location), "expr" if is_constant else "ty", parameter)
    if is_constant:
        kind = known(reader.type(parameter["type"], scope))
        number_kind = kind if isinstance(kind, str) and kind in KINDS else None
        value = conform(reader.standalone(node, scope, number_kind), kind, node)
        if number_kind and not isinstance(value, Scalar | bool):
            raise node.error(f"this is no {number_kind}; the size of an axis is `A::SIZE`")
        return constant_of(value, number_kind, node)
    kind = reader.type(node, scope)
    if not isinstance(kind, str | mapping.Mapping | Compound) or not is_whole(kind):
        raise node.error("expected a type, such as i8, an axis of the crate or m![A, B]")
    return kind


def _text(given: object) -> str:
    if isinstance(given, DType):
        return given.name
    return str(given).lower() if isinstance(given, bool) else str(given)
