"""A device function's parameters and result, as the runtime has them."""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from rngd_jit.dtypes import SCALAR_TYPES
from rngd_jit.language import DmTensor, HbmScalar, HbmTensor
from rngd_jit.language.recorder import Issuer, current
from rngd_jit.language.tracer import Declared
from rngd_jit.runtime.signature import Bundle, Signature, Structure, path_to
from rngd_jit.rust import api, counters
from rngd_jit.rust.expressions import Evaluator
from rngd_jit.rust.names import Builtin, Item, Scope
from rngd_jit.rust.releases import applies, hold
from rngd_jit.rust.syntax import Node
from rngd_jit.rust.values import Compound, Record, Type, argument, check_length, describe, known, plain
from rngd_jit.sdk.versions import EVERY, V0_7, V0_8, V0_9, since, until

_Build = Callable[[Iterator[Any]], Any]
"""Makes Rust's value out of the next traced tensors and scalars."""
_NOTHING: Bundle[Declared] = Bundle("tuple", {})


def read_parameters(
    reader: Evaluator, item: Item, declared: Sequence[Node], scope: Scope | None = None
) -> tuple[Signature, Callable[[list[Any]], list[Any]]]:
    """The signature, and what makes Rust's arguments out of its leaves. `scope` holds any generics."""
    parameters, builders, borrowed = {}, [], list[Node]()
    for at, each in enumerate(declared):
        name = _python_name(each["pattern"].text, at)
        if name in parameters:
            raise each.error(f"two parameters are called `{name}`; rename one")
        parameters[name], build = _parameter(
            reader, name, reader.type(each["type"], scope or item.scope), each
        )
        builders.append(build)
        is_struct = isinstance(whole := parameters[name], Bundle) and whole.form == "struct"
        borrowed += [each] * (is_struct and each["type"].kind == "reference_type")
        if _is_dm_by_value(reader, each["type"], scope or item.scope):
            raise each.error(
                f"a device function can only borrow a whole tensor in DM; declare `{name}` as "
                "`&DmTensor<...>` or `&mut DmTensor<...>`"
            )

    def arguments_of(tensors: list[Any]) -> list[Any]:
        for each in borrowed:
            hold("a struct is passed by value; to borrow one needs SDK 0.8", until(V0_7), each)
        for each in declared:
            if any(part.text == "SomeChips" for part in each["type"].walk()):
                hold(
                    "a launch binds every chip; pass the whole view, and take its `chip_tile` here",
                    EVERY,
                    each,
                )
        remaining = iter(tensors)
        return [build(remaining) for build in builders]

    return Signature(item.name, parameters), arguments_of


def _is_dm_by_value(reader: Evaluator, written: Node, scope: Scope) -> bool:
    """Types keep no references, so this goes by what is written, through any aliases."""
    if written.kind not in ("generic_type", "type_identifier", "scoped_type_identifier"):
        return False
    found = reader.lookup(written.get("type") or written, scope, "type")
    if isinstance(found, Item) and found.kind == "type_item":
        return _is_dm_by_value(reader, found.node["type"], found.scope)
    return isinstance(found, Builtin) and found.path[-1].startswith("DmTensor")


def _python_name(name: str, position: int) -> str:
    if not name.isidentifier() or re.fullmatch(r"_(\d*|context)", name):
        return f"_{position}"
    return name + "_" * keyword.iskeyword(name)


def _keys(fields: Sequence[str]) -> list[str]:
    return [name if name.isdigit() else _python_name(name, at) for at, name in enumerate(fields)]


def _parameter(reader: Evaluator, name: str, kind: Type, node: Node) -> tuple[Structure[Declared], _Build]:
    kind = known(kind)
    head = kind.head if isinstance(kind, Compound) else None
    if head in (HbmTensor, DmTensor, HbmScalar):
        return _leaf(name, kind, node), next
    if isinstance(kind, str):
        return _number(name, kind, node)
    form: Literal["tuple", "array", "struct"]
    if head in ("tuple", "array") and isinstance(length := argument(kind, "length"), int):
        form, positions = head, range(check_length(length, node))
        kinds = {str(at): argument(kind, at if head == "tuple" else 0) for at in positions}
    elif isinstance(head, Item) and head.kind == "struct_item":
        _, fields, scope = reader.field_types(head, list(kind.arguments.values()), node)
        form, kinds = "struct", {field: reader.type(each, scope) for field, each in fields.items()}
    else:
        raise node.unsupported(
            f"the parameter `{node.brief}`, which is not an HBM tensor, a `&DmTensor`, an `HbmScalar`, or a "
            "tuple, array or struct of them,"
        )
    with reader.nested(node):
        members = {
            key: _parameter(reader, path_to(name, key), each, node)
            for key, each in zip(_keys([*kinds]), kinds.values(), strict=True)
        }
    # A field such as a `PhantomData` holds nothing for the host to give.
    given = {key: member for key, (member, _) in members.items() if key.isdigit() or member != _NOTHING}
    class_name = head.name if isinstance(head, Item) else ""

    def build(tensors: Iterator[Any]) -> Any:
        if form == "array":
            hold("an array as a parameter needs SDK 0.8; pass a tuple", until(V0_7), node)
        values = [inner(tensors) for _, inner in members.values()]
        if form == "struct":
            return Record(kind, class_name, dict(zip(kinds, values, strict=True)))
        return values if form == "array" else tuple(values)

    return Bundle(form, given, class_name), build


def _number(name: str, kind: str, node: Node) -> tuple[Declared, _Build]:
    """A plain number, as SDK 0.7 and earlier take one. It is a runtime scalar that is loaded at the start."""
    if kind not in SCALAR_TYPES:
        raise node.error(
            f"a number that the host gives is one of {', '.join(SCALAR_TYPES)}, not {kind}; pass `{name}` in "
            "an HBM tensor"
        )

    def build(tensors: Iterator[Any]) -> Any:
        recorder = current("a parameter")
        remedy = f"`&HbmScalar<{kind}>`" if applies(since(V0_9)) else "an HBM tensor"
        hold(f"a plain number is no parameter; use {remedy}, or a const generic", since(V0_8), node)
        target, recorder.target = recorder.target, None  # the load is ours, so no release need spell it
        try:
            return counters.from_step(
                api.call(HbmScalar.to_spm, [next(tensors), Issuer(recorder, "tdma")], {}, node)
            )
        finally:
            recorder.target = target

    return Declared(name, SCALAR_TYPES[kind], None, None, is_plain=True), build


def _leaf(name: str, kind: Compound, node: Node) -> Declared:
    if kind.head is not HbmScalar:
        return Declared(name, **api.slots(kind, None, kind.head.__name__, node))
    if (held := describe(argument(kind, 0))) not in SCALAR_TYPES:
        raise node.error(f"an `HbmScalar` holds one of {', '.join(SCALAR_TYPES)}, not {held}")
    return Declared(name, SCALAR_TYPES[held], None, None)


def result_of(value: Any) -> Any:
    """What a device function returned, with its groups as bundles. None if that is nothing."""
    result = _bundled(value)
    return None if isinstance(result, Bundle) and not result.members else result


def _bundled(value: Any) -> Any:
    value = plain(value)
    if isinstance(value, Record):
        members = zip(_keys([*value.fields]), map(_bundled, value.fields.values()), strict=True)
        return Bundle("struct", dict(members), value.name)
    if isinstance(value, list | tuple):
        form: Literal["tuple", "array"] = "array" if isinstance(value, list) else "tuple"
        return Bundle(form, {str(at): _bundled(each) for at, each in enumerate(value)})
    return value
