"""Barriers: the instructions that open and close loops and branches, and the sync that ends a kernel.

Each waits for everything before it, and nothing after it starts sooner. So they cut a program into blocks,
each of which is scheduled once and takes the same time whenever it runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from rngd_jit.isa.index import Counter, Truth
from rngd_jit.isa.instructions import Instruction, Queue
from rngd_jit.isa.memory import Buffer, View
from rngd_jit.isa.rounds import Scope


@attrs.frozen(eq=False, kw_only=True)
class Barrier(Instruction):
    queue: Queue = "core"
    held: tuple[Buffer, ...] = ()
    """At both ends of a loop, the buffers that it uses and did not make. They are live in every round."""

    def _touches(self) -> tuple[tuple[View, ...], tuple[View, ...], tuple[Buffer, ...]]:
        return (), (), self.held


@attrs.frozen(eq=False, kw_only=True)
class Sync(Barrier):
    queue: Queue = "dma"


@attrs.frozen(eq=False, kw_only=True)
class For(Barrier):
    counter: Counter

    @property
    def form(self) -> tuple[object, ...]:
        return For, self.counter


@attrs.frozen(eq=False, kw_only=True)
class Round(Barrier):
    """Opens one round of a loop whose rounds differ, and so are each written out."""

    at: int
    trips: int

    @property
    def form(self) -> tuple[object, ...]:
        return Round, self.at, self.trips


@attrs.frozen(eq=False, kw_only=True)
class If(Barrier):
    condition: Truth

    @property
    def form(self) -> tuple[object, ...]:
        return If, self.condition


@attrs.frozen(eq=False, kw_only=True)
class End(Barrier):
    opened: For | Round | If


class Block(NamedTuple):
    """The instructions from position `first` up to the barrier at `last`."""

    first: int
    last: int
    around: tuple[For | Round | If, ...]

    @property
    def scope(self) -> Scope:
        return tuple(
            each.counter if isinstance(each, For) else each.condition
            for each in self.around
            if not isinstance(each, Round)
        )


def blocks(instructions: Sequence[Instruction]) -> list[Block]:
    """The same for a trace and for its program, since no instruction is moved out of its block."""
    found: list[Block] = []
    around: tuple[For | Round | If, ...] = ()
    for position, instruction in enumerate(instructions):
        if isinstance(instruction, Barrier):
            found.append(Block(found[-1].last + 1 if found else 0, position, around))
            around = (*around, instruction) if isinstance(instruction, For | Round | If) else around[:-1]
    return found
