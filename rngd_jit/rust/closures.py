"""What a closure captures. One with `move` holds values of its own, which are copied when it is."""

from __future__ import annotations

from typing import Any

import attrs

from rngd_jit.rust.names import Item, segments
from rngd_jit.rust.syntax import Node
from rngd_jit.rust.values import Closure, Place
from rngd_jit.rust.variables import Env


def made(node: Node, env: Env) -> Closure:
    moved: dict[object, Any] = {}
    for each in node.walk() if node.first("move") else ():
        if each.kind in ("identifier", "self") and (variable := env.find(each)):
            moved[each.variable] = variable.get()
        if each.kind in ("identifier", "scoped_identifier") and _uses_variables(each, env):
            raise each.unsupported(f"the macro `{each.text}!`, which uses variables, in a `move` closure")
    return Closure(node, env.inner(), moved)


def _uses_variables(name: Node, env: Env) -> bool:
    """Whether this names a macro that may reach the variables around its definition."""
    found = env.scope.resolve("macro", segments(name))
    if not isinstance(found, Item) or (around := env.variables.get(found.node)) is None:
        return False
    return any(around.get(each.variable) or each.first("!") for each in found.node.walk())


def entered(holder: Place) -> Env:
    """What the body of the closure at `holder` sees. To change a moved variable changes that closure."""

    def moved(key: object) -> Place:
        def put(new: Any) -> None:
            holder.set(attrs.evolve(holder.get(), moved=holder.get().moved | {key: new}))

        return Place(lambda: holder.get().moved[key], put)

    env: Env = holder.get().env.inner()
    for key in holder.get().moved:
        env.variables[key] = moved(key)
    return env
