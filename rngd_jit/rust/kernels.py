"""Turns a device function into a `Kernel`."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import keyword
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any

from rngd_jit.errors import KernelError, Location, UsageError, located
from rngd_jit.language import Context, HbmTensor
from rngd_jit.runtime import Kernel, device
from rngd_jit.runtime.scope import forget_annotations
from rngd_jit.rust import api
from rngd_jit.rust.crate import Crate, DeviceFunction, crate_of
from rngd_jit.rust.expressions import Evaluator
from rngd_jit.rust.members import generic_parameters
from rngd_jit.rust.names import Item
from rngd_jit.rust.pinned import pinned_sdk
from rngd_jit.rust.syntax import MAX_NESTING, LimitError, Node, PanicError, split
from rngd_jit.rust.values import (
    CONTEXT,
    Compound,
    Function,
    Record,
    Type,
    argument,
    check_length,
    known,
    plain,
)
from rngd_jit.rust.variables import Env
from rngd_jit.sdk.versions import Target, nearest, sdk_named

_Convert = Callable[[Any], Any]


@contextlib.contextmanager
def _bounded(location: Location) -> Iterator[None]:
    try:
        with located(location):
            yield
    except RecursionError:
        raise LimitError(f"the source nests too deeply; the limit is {MAX_NESTING}", location) from None


def _crate(path: object, features: Sequence[str]) -> Crate:
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"expected the path of a .rs file, not {path!r}")
    file = Path(os.path.abspath(path))
    with _bounded(Location(str(file), 1)):
        return crate_of(file, features)


def device_functions(path: str | os.PathLike[str], features: Sequence[str]) -> list[str]:
    """The module path of every device function in the crate that a file belongs to."""
    crate = _crate(path, features)
    if crate.gaps:  # the list might be short
        raise crate.gaps[0]
    return list(crate.devices)


def load(path: str | os.PathLike[str], name: str, features: Sequence[str], sdk: str | None) -> Kernel:
    if not isinstance(name, str):
        raise UsageError(f"expected the name of a device function, not {name!r}")
    crate = _crate(path, features)
    function = _choose(crate, os.path.realpath(path), name)
    with _bounded(function.item.node["name"].location):
        return _kernel(crate, function, _target(crate, sdk))


def _target(crate: Crate, sdk: str | None) -> Target | None:
    if sdk is not None:
        return Target(sdk_named(sdk), is_strict=True)
    pinned = pinned_sdk(crate.package)
    return Target(nearest(pinned), is_strict=False) if pinned else None


def _choose(crate: Crate, file: str, name: str) -> DeviceFunction:
    """A plain name means the function in the file that was named, if there is one."""
    wanted = name.removeprefix("crate::")
    found = [each for each in crate.devices if f"::{each}".endswith(f"::{wanted}")]
    local = [each for each in found if os.path.realpath(crate.devices[each].item.node.location.file) == file]
    exact = [wanted] if wanted in found else []
    found = exact if exact and ("::" in name or wanted in local) else local or exact or found
    if len(found) == 1:
        return crate.devices[found[0]]
    if found:
        raise UsageError(f"{name!r} could be any of {', '.join(found)}; give the module path")
    if gate := crate.gate(wanted.split("::")):
        raise UsageError(gate)
    if crate.gaps:
        raise crate.gaps[0]
    listed = ", ".join(crate.devices) or "none. A kernel has the attribute `#[device(chip = 1)]`"
    raise UsageError(f"the crate of {file} has no device function {name!r}; it has: {listed}")


def _kernel(crate: Crate, function: DeviceFunction, target: Target | None) -> Kernel:
    item, reader = function.item, Evaluator()
    node, env = item.node, Env.of(item.scope)
    node.check_syntax()
    if generic_parameters(node):
        raise node.unsupported(
            f"the generic device function `{item.name}`, whose arguments only its caller knows,"
        )
    options = {}
    for run in split(function.options):
        if len(run) < 3 or run[0].text not in ("chip", "pe") or run[1].text != "=":
            raise node.unsupported(f"the option `{' '.join(token.text for token in run)}` of `#[device]`")
        options[run[0].text] = reader.count(reader.parsed(run[2:], "expr", node), item.scope)
    declared = reader.bodies.kept(node["parameters"], item.scope)
    if not declared or reader.type(declared[0].get("type"), item.scope) != CONTEXT:
        raise node.error("a device function's first parameter is its `&mut Context` or `&mut Device`")
    parameters, converters = [inspect.Parameter("_context", inspect.Parameter.POSITIONAL_ONLY)], []
    for at, each in enumerate(declared[1:]):
        annotation, convert = _parameter(reader, reader.type(each["type"], item.scope), each)
        name = _python_name(each["pattern"].text, at)
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=annotation)
        )
        converters.append(convert)
    location = node["name"].location

    def body(ctx: Context, *arguments: Any) -> Any:
        values = [convert(each) for convert, each in zip(converters, arguments, strict=True)]
        with _bounded(location):
            _check_assertions(crate)
            return (
                _result(Evaluator().invoke(Function(item, item.scope), [ctx, *values], env, None, node))
                or None
            )

    # The runtime finds a kernel's name, parameters and line where Python keeps them.
    body.__code__ = body.__code__.replace(co_filename=location.file, co_firstlineno=location.line)
    body.__name__ = body.__qualname__ = item.name
    vars(body)["__signature__"] = inspect.Signature(parameters)
    kernel = device(options.get("chip", 1), options.get("pe", 8))(body)
    kernel._may_unroll, kernel._target = True, target
    return kernel


def _check_assertions(crate: Crate) -> None:
    """Those that the crate makes as it compiles. One that cannot be read is taken to be about the host."""
    reader = Evaluator()
    for item in crate.assertions:
        try:
            reader.standalone(item.node.get("value") or item.node, item.scope, None)
        except (PanicError, LimitError):
            raise
        except KernelError:
            continue


def _python_name(name: str, position: int) -> str:
    if not name.isidentifier() or re.fullmatch(r"_(\d*|context)", name):
        return f"_{position}"
    return name + "_" * keyword.iskeyword(name)


def _parameter(reader: Evaluator, kind: Type, node: Node) -> tuple[Any, _Convert]:
    """A type as the runtime's annotation, and what turns the runtime's argument into Rust's value."""
    kind = known(kind)
    head = kind.head if isinstance(kind, Compound) else None
    if head is HbmTensor:
        slots = api.slots(kind, None, "HbmTensor", node)
        forget_annotations()
        return Annotated[HbmTensor, slots["dtype"], slots["chip"], slots["element"]], lambda tensor: tensor
    if head in ("tuple", "array") and isinstance(length := argument(kind, "length"), int):
        kinds = {
            str(at): argument(kind, at if head == "tuple" else 0) for at in range(check_length(length, node))
        }
    elif isinstance(head, Item) and head.kind == "struct_item":
        _, fields, scope = reader.field_types(head, list(kind.arguments.values()), node)
        kinds = {name: reader.type(each, scope) for name, each in fields.items()}
    else:
        raise node.unsupported(
            f"the parameter `{node.brief}`, which is not an HBM tensor or a tuple, array or struct of them,"
        )
    with reader.nested(node):
        members = [_parameter(reader, each, node) for each in kinds.values()]
    names = [_python_name(name, at) for at, name in enumerate(kinds)]
    annotations = [annotation for annotation, _ in members]

    def convert(bundle: Any) -> Any:
        held = bundle if isinstance(bundle, tuple) else [getattr(bundle, name) for name in names]
        values = [inner(each) for (_, inner), each in zip(members, held, strict=True)]
        if isinstance(head, Item):
            return Record(kind, head.name, dict(zip(kinds, values, strict=True)))
        return values if head == "array" else tuple(values)

    if isinstance(head, Item) and "0" not in kinds:
        return dataclasses.make_dataclass(head.name, zip(names, annotations, strict=True)), convert
    return GenericAlias(tuple, tuple(annotations)), convert


def _result(value: Any) -> Any:
    value = plain(value)
    if isinstance(value, Record):
        value = list(value.fields.values())
    return tuple(map(_result, value)) if isinstance(value, list | tuple) else value
