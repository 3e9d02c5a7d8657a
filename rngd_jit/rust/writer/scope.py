"""The variables of the function that is being written."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

import attrs

from rngd_jit.isa.index import Counter, Expr, Truth
from rngd_jit.rust.writer import names
from rngd_jit.rust.writer.indices import Indices
from rngd_jit.rust.writer.types import Slots


@attrs.define
class Owner:
    """A variable or a parameter that holds a tensor."""

    name: str
    slots: Slots
    line: int | None = None
    """Of its `let`. A parameter has none, and is a reference."""
    is_written: bool = False


class Scope:
    def __init__(self, reserved: list[str]) -> None:
        self.owners: dict[int, Owner] = {}
        self.indices = Indices({}, ())
        self._needed: dict[str, float] = dict.fromkeys(reserved, inf)
        """Each name, and the last position that uses what it stands for."""

    def name(self, wanted: str, position: float, last_use: float = inf) -> str:
        """For a new variable. It may hide one that nothing after `position` uses."""
        name = names.unique(wanted, _Needed(self._needed, position))
        self._needed[name] = last_use
        return name

    def bind(self, index: Expr, name: str) -> None:
        self.indices.variables[index] = name

    @contextmanager
    def inner(self, guard: Counter | Truth) -> Iterator[None]:
        outer = self.owners, self.indices, self._needed
        self.owners, self._needed = dict(self.owners), dict(self._needed)
        self.indices = Indices(dict(self.indices.variables), (*self.indices.scope, guard))
        yield
        self.owners, self.indices, self._needed = outer


@attrs.frozen
class _Needed:
    uses: dict[str, float]
    after: float

    def __contains__(self, name: object) -> bool:
        return self.uses.get(str(name), -inf) > self.after
