"""Patterns, and the places inside tuples, arrays and structs."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from math import prod
from typing import Any, NamedTuple

import attrs

from rngd_jit.language import Context
from rngd_jit.rust import api, counters, scalars
from rngd_jit.rust.names import Builtin, Item, segments
from rngd_jit.rust.scalars import Scalar
from rngd_jit.rust.syntax import Node
from rngd_jit.rust.values import MAX_ROUNDS, Place, Progression, Record, Run, cell, check_length, plain
from rngd_jit.rust.variables import Env

Bindings = list[tuple[object, Any]]
"""The variables of a pattern, each with its value."""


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
            changed = list(old)
            changed[int(key)] = new
            place.set(changed if type(old) is list else type(old)(changed))

    return Place(lambda: part(place.get(), key, node), put)


def elements(value: Any, node: Node) -> Iterable[Any]:
    """What an array, a range or an iterator yields. A `&mut` array yields places."""
    if isinstance(held := plain(value), Progression):
        check_length(len(held.numbers[: MAX_ROUNDS + 1]), node)
        held = Run(Scalar(each, held.kind) for each in held.numbers)
    if isinstance(held, Run) and isinstance(value, Place):  # what is taken from it is gone
        innermost(value).set(held := iter(held))
    if isinstance(held, Iterator):  # it changes as it is used, and nothing says where it was made
        counters.check_straight()
    if isinstance(held, Iterator | Run):
        return held
    if not isinstance(held, list):
        raise node.unsupported(f"iterating over `{node.brief}`")
    return Run(part(value, at, node) for at in range(len(held))) if isinstance(value, Place) else held


def innermost(place: Place) -> Place:
    while isinstance(inner := place.get(), Place):
        place = inner
    return place


def bind(bindings: Bindings, env: Env) -> None:
    for key, value in bindings:
        env.variables[key] = cell(value)


class Matcher(NamedTuple):
    """`equals` compares a value with a literal or a constant.

    A guard is tried for each way in which the alternatives of a pattern fit. Without one, the first will do.
    """

    env: Env
    evaluate: Callable[[Node, Env], Any]
    equals: Callable[[Any, Any, Node], bool]
    is_guarded: bool = False

    def ways(self, pattern: Node, value: Any) -> list[Bindings]:
        """In which a value fits a pattern."""
        held, children = plain(value), pattern.children
        match pattern.kind:
            case "_":
                return [[]]
            case "identifier" | "self" if not is_constant(pattern.text, self.env):
                return [[(pattern.variable, value)]]
            case "mut_pattern" | "ref_pattern" if "mut" not in pattern.text.split()[1:2]:
                return self.ways(children[-1], held if pattern.kind == "ref_pattern" else value)
            case "reference_pattern":
                return self.ways(children[-1], value.get() if isinstance(value, Place) else value)
            case "captured_pattern":
                return _together((self.ways(each, value) for each in children), pattern)
            case "or_pattern":
                ways = (way for each in alternatives(pattern) for way in self.ways(each, value))
                return [*itertools.islice(ways, None if self.is_guarded else 1)]
            case "tuple_pattern" if (
                len(children) == 1 and not pattern.first(",") and children[0].text != ".."
            ):
                return self.ways(children[0], value)
            case "tuple_pattern" | "slice_pattern" if isinstance(held, list | tuple):
                return self._sequence(pattern, children, value, len(held))
            case "tuple_struct_pattern" if isinstance(held, Record):
                fits = _is_named(pattern, held, self.env)
                return self._sequence(pattern, children[1:], value, len(held.fields)) if fits else []
            case "struct_pattern" if isinstance(held, Record | Context):
                fields = (self._field(each, value) for each in children if each.kind == "field_pattern")
                fits = isinstance(held, Context) or _is_named(pattern, held, self.env)
                return _together(fields, pattern) if fits else []
            case "range_pattern" if isinstance(held, Scalar):
                return [[]] * all(
                    scalars.binary(sign, held, self._constant(end), pattern) for sign, end in _ends(pattern)
                )
            case kind if kind.endswith(("identifier", "literal")):
                return [[]] * self.equals(held, self._constant(pattern), pattern)
        raise pattern.unsupported(f"the pattern `{pattern.brief}` for this value")

    def truth(self, pattern: Node, value: counters.Varying) -> Any:
        """Whether a number or a `bool` that only the device knows fits a pattern. It binds its variables."""

        def compared(sign: str, end: Node) -> Any:
            return counters.binary(sign, value, self._constant(end), pattern)

        if pattern.kind in ("or_pattern", "captured_pattern"):
            sign = "|" if pattern.kind == "or_pattern" else "&"
            truths = [self.truth(each, value) for each in pattern.children]
        elif pattern.kind == "range_pattern":
            sign, truths = "&", [compared(*each) for each in _ends(pattern)]
        elif pattern.kind == "_" or (
            pattern.kind == "identifier" and not is_constant(pattern.text, self.env)
        ):
            bind(self.ways(pattern, value)[0], self.env)
            return True
        elif pattern.kind.endswith(("identifier", "literal")):
            return compared("==", pattern)
        else:
            raise pattern.unsupported(f"the pattern `{pattern.brief}` for this value")
        return functools.reduce(lambda one, other: counters.binary(sign, one, other, pattern), truths)

    def _constant(self, node: Node) -> Any:
        return self.evaluate(node, Env.of(self.env.scope))

    def _field(self, pattern: Node, record: Any) -> list[Bindings]:
        name = pattern["name"]
        if isinstance(plain(record), Context) and name.text in api.QUEUES:
            value = api.queue(plain(record), name)
        else:
            value = _member(record, name.text, pattern.get("pattern") or pattern)
        if inner := pattern.get("pattern"):
            return self.ways(inner, value)
        if pattern.first("ref") and pattern.first("mutable_specifier"):
            raise pattern.unsupported(f"the pattern `{pattern.brief}`")
        return [[(name.variable, value)]]

    def _sequence(self, whole: Node, patterns: list[Node], value: Any, length: int) -> list[Bindings]:
        for each in patterns:
            if each.kind == "captured_pattern" and each.first("remaining_field_pattern"):
                raise each.unsupported(f"the pattern `{each.brief}`")
        kinds = [each.kind for each in patterns]
        indices = list(range(min(length, len(patterns) + 1)))
        if "remaining_field_pattern" in kinds:
            rest = kinds.index("remaining_field_pattern")
            patterns = patterns[:rest] + patterns[rest + 1 :]
            indices = [*range(rest), *range(length - len(patterns) + rest, length)]
        if len(patterns) > length or len(patterns) != len(indices):
            return []
        pairs = zip(patterns, indices, strict=True)
        return _together((self.ways(each, _member(value, at, each)) for each, at in pairs), whole)


def _ends(pattern: Node) -> list[tuple[str, Node]]:
    """Of a range, each with how a number inside it compares with that end."""
    signs = {"left": ">=", "right": "<" if pattern.first("..") else "<="}
    return [(sign, end) for role, sign in signs.items() if (end := pattern.get(role))]


def _member(holder: Any, key: str | int, pattern: Node) -> Any:
    """Behind a `&mut` it is borrowed too, unless its pattern says `mut` or `&`, which copy it."""
    found = part(holder, key, pattern)
    is_copied = pattern.parts and pattern.parts[0].kind in ("mutable_specifier", "&")
    return found.get() if is_copied and isinstance(holder, Place) else found


def alternatives(pattern: Node) -> list[Node]:
    """The grammar nests them to the left, as deep as they are many."""
    found = []
    while pattern.kind == "or_pattern":
        pattern, *later = pattern.children
        found += later
    return [pattern, *reversed(found)]


def _together(parts: Iterable[list[Bindings]], pattern: Node) -> list[Bindings]:
    """The ways in which all parts fit. A part is not tried once one has failed."""
    found = []
    for ways in parts:
        if not ways:
            return []
        found.append(ways)
    check_length(prod(map(len, found)), pattern)
    return [[each for way in chosen for each in way] for chosen in itertools.product(*found)]


def is_constant(name: str, env: Env) -> bool:
    """Whether a name in a pattern is no new variable."""
    found = env.scope.find("value", name)
    if isinstance(found, Builtin):
        return name == "None" or (name[0].isupper() and len(found.path) > 1)
    if isinstance(found, Item) and found.kind == "struct_item":
        return found.node.get("body") is None
    return isinstance(found, Item) and found.kind in ("const_item", "enum_variant")


def _is_named(pattern: Node, record: Record, env: Env) -> bool:
    if isinstance(record.type.head, Item) and record.type.head.kind == "struct_item":
        return True
    path = pattern["type"]
    found = env.scope.resolve("value", segments(path))  # `use` may rename it
    name = found.name if isinstance(found, Item) else (found.path if found else segments(path))[-1]
    if record.type.head != "Option":
        return name == record.name
    if name not in ("Some", "Ok"):  # `try_into` gives an Option here
        raise pattern.unsupported(f"the pattern `{pattern.brief}`")
    return record.name == "Some"
