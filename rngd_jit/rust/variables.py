"""The variables that code can see."""

from __future__ import annotations

import bisect
import operator
from typing import Any, NamedTuple

from rngd_jit.rust.names import Scope
from rngd_jit.rust.syntax import Node, Token


class Variables:
    """Those of one block, and those that the blocks around it had when it began. Nothing is copied."""

    __slots__ = ("_bound", "_count", "_outer", "_seen")

    def __init__(self, outer: Variables | None = None) -> None:
        self._bound: dict[object, list[tuple[int, Any]]] = {}
        self._count = 0
        self._outer: Variables | None = outer
        self._seen: int = outer._count if outer else 0
        if outer and not outer._count:
            self._outer, self._seen = outer._outer, outer._seen

    def __setitem__(self, key: object, value: Any) -> None:
        self._bound.setdefault(key, []).append((self._count, value))
        self._count += 1

    def get(self, key: object) -> Any:
        block: Variables | None = self
        seen = self._count
        while block:
            if entries := block._bound.get(key):
                if entries[-1][0] < seen:
                    return entries[-1][1]
                if at := bisect.bisect_left(entries, seen, key=operator.itemgetter(0)):
                    return entries[at - 1][1]
            seen, block = block._seen, block._outer
        return None


class Env(NamedTuple):
    """What an expression can see, and the type that its function returns."""

    scope: Scope
    variables: Variables
    """What each `Node.variable` stands for; and for a local macro's definition, the variables around it."""
    returns: Any = None

    @classmethod
    def of(cls, scope: Scope, returns: Any = None) -> Env:
        """One with no variables."""
        return cls(scope, Variables(), returns)

    def inner(self) -> Env:
        return Env(self.scope, Variables(self.variables), self.returns)

    def find(self, name: Node | Token) -> Any:
        """The variable that a name means. In a macro it means what it did where the macro is defined."""
        variables, mark = self.variables, name.mark
        while (found := variables.get((name.text, mark))) is None and mark:
            variables, mark = variables.get(mark.definition), mark.earlier
            if variables is None:
                break
        return found
