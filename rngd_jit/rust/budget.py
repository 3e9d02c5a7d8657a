"""The limits on how long and how deep the reading of one kernel may run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from rngd_jit.rust.syntax import MAX_NESTING, LimitError, Node

MAX_STEPS = 500_000
"""Expressions and types evaluated for one kernel, counting each round that is read by itself."""
MAX_NODES = 750_000
"""Of the syntax tree of one function or constant."""
MAX_PARTS = 4096
"""Of one type, written out in full. An array's element counts once."""


class Budget:
    """`with budget.nested(node):` is one step, and one level of nesting."""

    __slots__ = ("_aliases", "_depth", "steps")

    def __init__(self) -> None:
        self._depth = self.steps = 0
        self._aliases: int | None = None

    def spend(self, steps: int, node: Node) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise LimitError(f"the kernel unrolls past the limit of {MAX_STEPS:,} steps", node.location)

    def nested(self, node: Node) -> Budget:
        self.steps += 1
        if self.steps > MAX_STEPS:  # checked here too, since a call for each step is slow
            self.spend(0, node)
        if self._depth >= MAX_NESTING:
            message = f"calls, expressions or definitions nest deeper than the limit of {MAX_NESTING}"
            raise LimitError(message, node.location)
        return self

    @contextlib.contextmanager
    def aliasing(self, node: Node) -> Iterator[None]:
        """Is around the reading of an alias. A few can stand for a type of any size."""
        before, self._aliases = self._aliases, (self._aliases or 0) + 1
        try:
            if self._aliases > MAX_PARTS:
                raise LimitError(f"a type grows past the limit of {MAX_PARTS:,} parts", node.location)
            yield
        finally:
            self._aliases = before and self._aliases

    def __enter__(self) -> None:
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
