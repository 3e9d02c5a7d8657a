"""The values and types of a kernel's Rust, and inference by matching one type against another.

A tuple is a Python tuple, an array a list, and a tensor the language's own. None is ever changed in place.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import attrs

from rngd_jit.errors import MappingError
from rngd_jit.isa.index import Truth
from rngd_jit.language import Context, DmTensor, HbmScalar, HbmTensor, SpmTensor, TrfTensor, VrfTensor
from rngd_jit.language.stream import TuTensor
from rngd_jit.mapping import Mapping, last_operation, m
from rngd_jit.rust import counters
from rngd_jit.rust.budget import MAX_PARTS
from rngd_jit.rust.frames import Cell
from rngd_jit.rust.names import Item, Scope
from rngd_jit.rust.scalars import Scalar
from rngd_jit.rust.syntax import MAX_NESTING, LimitError, Node
from rngd_jit.rust.variables import Env

MAX_ROUNDS = 16_384
"""Of a loop that is read a round at a time; also the length of an array."""

Type = Any
"""A scalar's name, a `Mapping`, a constant, a `Compound`, `Variable` or `Unfinished`; None if not known."""

_STREAM = ("dtype", "chip", "cluster", "slice", "time", "packet")
SLOTS: dict[type, tuple[str, ...]] = {
    HbmTensor: ("dtype", "chip", "element"),
    DmTensor: ("dtype", "chip", "cluster", "slice", "element"),
    SpmTensor: ("dtype", "chip", "cluster", "pe", "element"),
    VrfTensor: ("dtype", "chip", "cluster", "slice", "element"),
    TrfTensor: ("dtype", "chip", "cluster", "slice", "lane", "element"),
    TuTensor: _STREAM,
}
"""The type arguments of each kind of tensor, by the names of the properties that hold them."""


@attrs.frozen
class Compound:
    """A type with arguments. `head` is the language's class, an item, "tuple", "array" or "Option"."""

    head: Any
    arguments: dict[Any, Type]


CONTEXT = Compound(Context, {})


@attrs.define(eq=False)
class Variable:
    """A generic parameter in one call."""

    name: str
    value: Type = None
    kind: str | None = None
    """The type of a constant."""


class Unfinished(NamedTuple):
    """A mapping with a generic among its operands that has no value yet. `sign` is as in `last_operation`."""

    sign: str
    operands: tuple[Type, ...]
    make: Callable[..., Mapping]


@attrs.frozen
class Record:
    """A value of a struct, or of a variant of an enum or `Option`."""

    type: Compound = attrs.field(eq=False)
    name: str
    fields: dict[str, Any]

    def __repr__(self) -> str:
        return f"a `{self.name}`"


class Place(NamedTuple):
    """Somewhere that can be assigned to. As a value, it is a `&mut`."""

    get: Callable[[], Any]
    set: Callable[[Any], None]


class Unassigned:
    """What a variable holds between `let x;` and its first assignment."""

    def __init__(self, kind: Type) -> None:
        self.kind = kind


@attrs.frozen(eq=False)
class Chosen:
    """One of several tensors of one type, each with the condition on runtime scalars under which it is."""

    arms: tuple[tuple[Truth, Any], ...]

    @property
    def sample(self) -> Any:
        return self.arms[0][1]

    def __repr__(self) -> str:
        return "a tensor that a runtime scalar chooses"


class Run(list[Any]):
    """What an iterator yields, where no closure has to run for it. One that does is lazy."""


@attrs.frozen
class Progression:
    """A range, or what `rev`, `step_by` and the like make of one."""

    numbers: range
    kind: str | None = attrs.field(eq=False)

    @property
    def is_long(self) -> bool:
        """Whether it has too many numbers to go through them one by one."""
        return bool(self.numbers[MAX_ROUNDS:])


@attrs.frozen
class Provided:
    """A function of Rust's library. `owner` is its module, or a type of number."""

    owner: str
    name: str


@attrs.frozen
class Closure:
    node: Node
    env: Env
    moved: dict[object, Any]
    """The values of the variables that it has taken with `move`."""

    def __repr__(self) -> str:
        return "a closure"


@attrs.frozen
class Function:
    """A function or constructor. `scope` holds the generics of its `impl`; `given` is its turbofish."""

    item: Item
    scope: Scope
    given: tuple[Type, ...] = ()

    def __repr__(self) -> str:
        return f"the function `{self.item.name}`"


def check_length(count: int, node: Node) -> int:
    if count > MAX_ROUNDS:
        raise LimitError(f"a loop, range or array runs past the limit of {MAX_ROUNDS:,}", node.location)
    return count


def cell(value: Any) -> Place:
    holder = Cell(value)
    return Place(holder.get, holder.set)


def plain(value: Any) -> Any:
    """What a chain of `&mut` leads to."""
    while isinstance(value, Place):
        value = value.get()
    return value


def option(*value: Any) -> Record:
    kind = Compound("Option", {0: type_of(value[0]) if value else None})
    return Record(kind, "Some" if value else "None", {"0": value[0]} if value else {})


def known(kind: Type) -> Type:
    if isinstance(kind, Unfinished):
        operands = list(map(known, kind.operands))
        return None if any(each is None for each in operands) else kind.make(*operands)
    return kind.value if isinstance(kind, Variable) else kind


def argument(kind: Type, key: object) -> Type:
    """One argument of a type, if that much is known."""
    kind = known(kind)
    return known(kind.arguments.get(key)) if isinstance(kind, Compound) else None


def tuple_type(members: list[Type]) -> Compound:
    return Compound("tuple", {"length": len(members), **dict(enumerate(members))})


class TypeTooLarge(LimitError):
    """The evaluator gives it the line."""


def sized(whole: Any) -> Any:
    """The value, if its type is within the limit. A few lines can make one of any size, by sharing parts."""
    level, count = [whole], 0
    for _ in range(MAX_NESTING):
        parts, level = level, []
        for each in map(plain, parts):
            if isinstance(kind := known(each.type if isinstance(each, Record) else each), Compound):
                level += [part for key, part in kind.arguments.items() if key != "length"]
            elif isinstance(each, list | tuple):
                level += each if isinstance(each, tuple) else each[:1]
        if not level:
            return whole
        if (count := count + len(level)) > MAX_PARTS:
            break
    raise TypeTooLarge(f"a type grows past the limit of {MAX_PARTS:,} parts, nested {MAX_NESTING} deep")


def type_of(value: Any) -> Type:
    value = plain(value)
    return _type_of(sized(value) if isinstance(value, Record | list | tuple) else value)


def _type_of(value: Any) -> Type:
    value = plain(value)
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, Scalar):
        return value.kind
    if isinstance(value, Record):
        return value.type
    if isinstance(value, Chosen):
        return _type_of(value.sample)
    if isinstance(value, Context):
        return CONTEXT
    if isinstance(value, HbmScalar):
        return Compound(HbmScalar, {0: value.dtype.name})
    if isinstance(value, list):
        return Compound("array", {0: _type_of(value[0]) if value else None, "length": len(value)})
    if type(value) is tuple:
        return tuple_type(list(map(_type_of, value)))
    for head, slots in SLOTS.items():
        if isinstance(value, head):
            held = {slot: getattr(value, slot) for slot in slots}
            return Compound(head, held | {"dtype": held["dtype"].name})
    return None


def describe(kind: Type) -> str:
    kind = known(kind)
    if isinstance(kind, Compound):
        name = getattr(kind.head, "__name__", None) or getattr(kind.head, "name", kind.head)
        arguments = ", ".join(map(describe, kind.arguments.values()))
        return f"{name}<{arguments}>" if arguments else str(name)
    return f"m![{kind}]" if isinstance(kind, Mapping) else "_" if kind is None else str(kind)


def unify(declared: Type, actual: Type) -> bool:
    """Whether two types can be one. It gives the declared type's variables their values."""
    actual = known(actual)
    if isinstance(declared, Variable) and declared.value is None:
        declared.value = actual
    elif isinstance(declared, Unfinished) and isinstance(actual, Mapping) and known(declared) is None:
        sign, *operands = last_operation(actual) or (None, actual)
        if sign == "," and len(operands) > 2:  # the SDK's pairs nest to the right
            operands[1:] = [m[tuple(operands[1:])]]
        for pair in zip(declared.operands, operands, strict=False) if sign == declared.sign else ():
            unify(*pair)
    declared = known(declared)
    if declared is None or actual is None or declared is actual:
        return True
    if isinstance(declared, Compound) and isinstance(actual, Compound):
        pairs = [(each, actual.arguments.get(key)) for key, each in declared.arguments.items()]
        return declared.head == actual.head and all(unify(*pair) for pair in pairs)
    return bool(declared == actual)


def _settled(value: Any, declared: Type, node: Node) -> Any:
    """The value, with the types that are declared for those of its numbers that have none."""
    if isinstance(value, Scalar) and value.kind is None and isinstance(known(declared), str):
        return counters.typed(value, known(declared), node)
    if type(value) is tuple and known(declared):
        return (*(_settled(each, argument(declared, at), node) for at, each in enumerate(value)),)
    if type(value) is list and value and isinstance(value[0], Scalar) and value[0].kind is None:
        return [_settled(each, argument(declared, 0), node) for each in value]
    return value


def conform(value: Any, declared: Type, node: Node) -> Any:
    """The value, once it is checked against the type written for it."""
    if isinstance(value, Scalar) and isinstance(known(declared), Compound):
        raise node.error(f"this is declared {describe(declared)}, but it is a number")
    value = _settled(value, declared, node)
    if not unify(declared, actual := type_of(value)):
        message = f"this is declared {describe(declared)}, but it is {describe(actual)}"
        is_tensor = isinstance(actual, Compound) and actual.head in SLOTS
        raise MappingError(message, node.location) if is_tensor else node.error(message)
    return value


def constant_of(kind: Type, number_kind: str | None, node: Node) -> Type:
    """A constant in a type, once its own type is known."""
    if isinstance(kind, Scalar):
        return (counters.typed(kind, number_kind, node) if number_kind else kind).number
    return kind


def is_whole(kind: Type) -> bool:
    """Whether no part of a type is left open."""
    if isinstance(kind := known(kind), Compound):
        return all(is_whole(kind.arguments.get(key)) for key in SLOTS.get(kind.head, kind.arguments))
    return kind is not None


def filled(kind: Type, other: Type) -> Type:
    """`kind`, with what it leaves open taken from `other`."""
    kind, other = known(kind), known(other)
    if isinstance(kind, Compound) and isinstance(other, Compound) and kind.head == other.head:
        keys = other.arguments | kind.arguments
        return Compound(kind.head, {key: filled(argument(kind, key), argument(other, key)) for key in keys})
    return other if kind is None else kind
