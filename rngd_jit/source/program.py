"""The source program."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import attrs

from rngd_jit.chip import Topology
from rngd_jit.dtypes import DType
from rngd_jit.errors import Location
from rngd_jit.isa.index import Counter, Int, Truth
from rngd_jit.isa.memory import View
from rngd_jit.isa.rounds import Requirement
from rngd_jit.isa.trace import Parameter
from rngd_jit.mapping import Mapping
from rngd_jit.origin import Stack
from rngd_jit.source.effects import Effect


class Value(NamedTuple):
    """A tensor or a stream: a parameter, or what a step gave."""

    number: int
    kind: str
    """The language's class, such as `DmTensor` or `CollectTensor`."""
    dtype: DType
    mappings: dict[str, Mapping]
    """By the names of that class's properties, whether the author wrote them or they were derived."""
    cells: View | None = None
    """Of a tensor."""


class Step(NamedTuple):
    """One call of a public method."""

    name: str
    operands: dict[str, object]
    """What was passed, by parameter. A tensor or stream is its `Value`, a context its name, such as `tdma`,
    and a loop's index or a runtime scalar its expression."""
    result: Value | Int | None
    effects: tuple[Effect, ...]
    stack: Stack
    regions: tuple[str, ...]


class For(NamedTuple):
    """A rolled loop."""

    counter: Counter
    body: Block
    stack: Stack
    regions: tuple[str, ...]
    first_buffer: int
    """Buffers with lower numbers were made before it."""


class Rounds(NamedTuple):
    """A rolled loop whose rounds differ by more than an index can say, so that each has its own block."""

    bodies: tuple[Block, ...]
    stack: Stack
    regions: tuple[str, ...]


class If(NamedTuple):
    condition: Truth
    body: Block
    stack: Stack
    regions: tuple[str, ...]


Statement = Step | For | Rounds | If
Block = tuple[Statement, ...]


@attrs.frozen(eq=False)
class Source:
    name: str
    topology: Topology
    location: Location
    """Of the kernel's definition."""
    parameters: dict[Parameter, Value]
    body: Block
    results: tuple[tuple[View, Value], ...]
    requirements: tuple[Requirement, ...]
    """The rules that cannot be checked until the runtime scalars are known."""
    buffers: int
    """How many it has numbered."""


def walk(block: Block) -> Iterator[Statement]:
    """Every statement in source order, each before those inside it."""
    for statement in block:
        yield statement
        if isinstance(statement, Rounds):
            for body in statement.bodies:
                yield from walk(body)
        elif not isinstance(statement, Step):
            yield from walk(statement.body)


def flattened(operands: Iterable[object]) -> Iterator[object]:
    """A step's operands, with the members of lists and of ternary and branched operands in their place."""
    for operand in operands:
        members = getattr(operand, "_branches", operand)
        if type(members) is tuple:
            yield from flattened(members)
        else:
            yield operand


def has_effects(block: Block) -> bool:
    return any(isinstance(statement, Step) and statement.effects for statement in walk(block))
