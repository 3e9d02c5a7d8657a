"""Patterns, and the places inside tuples, arrays and structs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import attrs

from rngd_jit.language import Context
from rngd_jit.rust import api, counters, scalars
from rngd_jit.rust.names import Builtin, Item
from rngd_jit.rust.scalars import Scalar
from rngd_jit.rust.syntax import Node
from rngd_jit.rust.values import MAX_ROUNDS, Env, Place, Progression, Record, Run, cell, check_length, plain

_Evaluate = Callable[[Node, Env], Any]


def part(holder: Any, key: str | int, node: Node) -> Any:
    """A field or an element. That of a `Place` is a place too."""
    whole = plain(holder)
    if isinstance(whole, Record) and str(key) in whole.fields:
        key, found = str(key), whole.fields[str(key)]
    elif isinstance(whole, list | tuple) and str(key).lstrip("-").isdecimal():
        if not 0 <= (key := int(key)) < len(whole):
            raise node.error(f"the index {key} is out of bounds: the length is {len(whole)}")
        found = whole[key]
    else:
        raise node.error(f"`{node.brief}` names a field or element that this value does not have")
    if not isinstance(holder, Place):
        return found
    place = innermost(holder)

    def put(new: Any) -> None:
        old = place.get()
        if isinstance(old, Record):
            place.set(attrs.evolve(old, fields=old.fields | {str(key): new}))
        else:
            place.set(type(old)([*old[: int(key)], new, *old[int(key) + 1 :]]))

    return Place(lambda: part(place.get(), key, node), put)


def elements(value: Any, node: Node) -> Iterable[Any]:
    """What an array, a range or an iterator yields. A `&mut` array yields places."""
    if isinstance(held := plain(value), Progression):
        check_length(len(held.numbers[: MAX_ROUNDS + 1]), node)
        held = Run(Scalar(each, held.kind) for each in held.numbers)
    if isinstance(held, Run) and isinstance(value, Place):  # what is taken from it is gone
        innermost(value).set(held := iter(held))
    if isinstance(held, Iterator):  # it changes as it is used, and nothing says where it was made
        counters.check_unchanged_since(None)
    if isinstance(held, Iterator | Run):
        return held
    if not isinstance(held, list):
        raise node.unsupported(f"iterating over `{node.brief}`")
    return Run(part(value, at, node) for at in range(len(held))) if isinstance(value, Place) else held


def innermost(place: Place) -> Place:
    while isinstance(inner := place.get(), Place):
        place = inner
    return place


def matches(pattern: Node, value: Any, env: Env, evaluate: _Evaluate) -> bool:
    """Whether a value fits a pattern, whose variables it adds to `env`."""
    held, children = plain(value), pattern.children
    match pattern.kind:
        case "_":
            return True
        case "identifier" | "self" if not _is_constant(pattern.text, env):
            env.variables[pattern.variable] = cell(value)
            return True
        case "mut_pattern" | "ref_pattern" if "mut" not in pattern.text.split()[1:2]:
            return matches(children[-1], value, env, evaluate)
        case "reference_pattern":
            return matches(children[-1], held, env, evaluate)
        case "captured_pattern":
            return all(matches(each, value, env, evaluate) for each in children)
        case "or_pattern":
            return any(matches(each, value, env, evaluate) for each in children)
        case "tuple_pattern" if len(children) == 1 and not pattern.first(",") and children[0].text != "..":
            return matches(children[0], value, env, evaluate)
        case "tuple_pattern" | "slice_pattern" if isinstance(held, list | tuple):
            return _sequence(children, value, len(held), env, evaluate)
        case "tuple_struct_pattern" if isinstance(held, Record):
            return _is_named(pattern, held, env) and _sequence(
                children[1:], value, len(held.fields), env, evaluate
            )
        case "struct_pattern" if isinstance(held, Record | Context):
            fields = [each for each in children if each.kind == "field_pattern"]
            fits = isinstance(held, Context) or _is_named(pattern, held, env)
            return fits and all(_field(each, value, env, evaluate) for each in fields)
        case "range_pattern" if isinstance(held, Scalar):
            ends = [(">=", pattern.get("left")), ("<" if pattern.first("..") else "<=", pattern.get("right"))]
            return all(scalars.binary(sign, held, evaluate(end, env), pattern) for sign, end in ends if end)
        case kind if kind.endswith(("identifier", "literal")):
            return bool(held == evaluate(pattern, env))
    raise pattern.unsupported(f"the pattern `{pattern.brief}` for this value")


def _is_constant(name: str, env: Env) -> bool:
    found = env.scope.find("value", name)
    if isinstance(found, Builtin):
        return name == "None" or (name[0].isupper() and len(found.path) > 1)
    return isinstance(found, Item) and found.kind in ("const_item", "enum_variant", "struct_item")


def _is_named(pattern: Node, record: Record, env: Env) -> bool:
    if isinstance(record.type.head, Item) and record.type.head.kind == "struct_item":
        return True
    name = pattern["type"].get("name") or pattern["type"]
    found = env.scope.find("value", name.text) if name is pattern["type"] else None  # `use` may rename it
    return (found.name if isinstance(found, Item) else name.text) == record.name


def _field(pattern: Node, record: Any, env: Env, evaluate: _Evaluate) -> bool:
    name = pattern["name"]
    is_queue = isinstance(plain(record), Context) and name.text in api.QUEUES
    value = api.queue(plain(record), name) if is_queue else part(record, name.text, pattern)
    if inner := pattern.get("pattern"):
        return matches(inner, value, env, evaluate)
    if pattern.first("ref") and pattern.first("mutable_specifier"):
        raise pattern.unsupported(f"the pattern `{pattern.brief}`")
    env.variables[name.variable] = cell(value)
    return True


def _sequence(patterns: list[Node], value: Any, length: int, env: Env, evaluate: _Evaluate) -> bool:
    kinds = [each.kind for each in patterns]
    if "remaining_field_pattern" in kinds:
        rest = kinds.index("remaining_field_pattern")
        patterns = patterns[:rest] + patterns[rest + 1 :]
        indices = [*range(rest), *range(length - len(patterns) + rest, length)]
    else:
        indices = list(range(length))
    if len(patterns) > length or len(patterns) != len(indices):
        return False
    pairs = zip(patterns, indices, strict=True)
    return all(matches(each, part(value, at, each), env, evaluate) for each, at in pairs)
