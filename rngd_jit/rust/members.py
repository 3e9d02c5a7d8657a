"""Finds the `impl` blocks that may give a type a function, a constant or a type."""

from __future__ import annotations

from typing import NamedTuple

from rngd_jit.rust.names import Builtin, Item, Scope, segments
from rngd_jit.rust.options import Removed
from rngd_jit.rust.syntax import MAX_NESTING, Node


class Member(NamedTuple):
    """`node` stands in `source`, which is the `impl` or else the trait that it implements."""

    node: Node
    impl: Item
    source: Item
    trait: Item | Builtin | None
    head: Item | None
    """The struct or enum that the `impl` is for, if it names one outright."""


class Members:
    """An index of the `impl` blocks of a crate and its libraries. It grows as more are read."""

    def __init__(self) -> None:
        self._counts: dict[object, int] = {}
        self._index: dict[str, dict[Item | None, list[Member]]] = {}

    def named(self, name: str, head: object, scope: Scope) -> list[Member]:
        """Those that a type may have. `head` is its struct or enum, if it has one."""
        groups = self._groups(name, scope)
        return [*groups.get(None, ()), *(groups.get(head, ()) if isinstance(head, Item) else ())]

    def has(self, name: str, scope: Scope) -> bool:
        """Whether any type has one of this name."""
        return bool(self._groups(name, scope))

    def _groups(self, name: str, scope: Scope) -> dict[Item | None, list[Member]]:
        for crate in [scope.crate, *scope.crate.libraries.values()]:
            while (count := self._counts.get(crate, 0)) < len(crate.impls):
                self._counts[crate] = count + 1
                self._add(crate.impls[count])
        return self._index.get(name, {})

    def _add(self, impl: Item) -> None:
        trait = None
        if path := impl.node.get("trait"):
            trait = impl.scope.resolve("type", segments(path.get("type") or path)) or Builtin((path.text,))
        head, found, removed = _head(impl), dict[str, Member](), list[Removed]()
        for source in (impl, trait) if isinstance(trait, Item) else (impl,):
            body = source.node.get("body")
            for node, _ in source.scope.crate.package.options.configured(body, removed) if body else ():
                if node.kind in ("function_item", "type_item") or node.get("value"):
                    found.setdefault(node["name"].text, Member(node, impl, source, trait, head))
        for each in removed:  # a trait's own must not stand in for one that is in doubt
            if each.doubt and (name := each.node.get("name")):
                found.pop(name.text, None)
        for key, member in found.items():
            self._index.setdefault(key, {}).setdefault(head, []).append(member)


def _head(impl: Item, depth: int = 0) -> Item | None:
    target = impl.node.get("type")
    while target and (inner := target.get("type")):
        target = inner
    if target is None or not target.kind.endswith("type_identifier"):
        return None
    if any(each["name"].text == target.text for each in generic_parameters(impl.node)):
        return None
    found = impl.scope.resolve("type", segments(target))
    if isinstance(found, Item) and found.kind == "type_item" and depth < MAX_NESTING:
        return _head(found, depth + 1)
    return found if isinstance(found, Item) and found.kind in ("struct_item", "enum_item") else None


def generic_parameters(item: Node) -> list[Node]:
    listed = item.get("type_parameters")
    return [each for each in listed.children if each.kind in _PARAMETERS] if listed else []


_PARAMETERS = ("type_parameter", "const_parameter")


def declared_fields(item: Item) -> dict[str, Node]:
    """The type that is written for each field of a struct or a variant."""
    if not item.fields and (body := item.node.get("body")) and item.kind != "enum_item":
        kept = item.scope.crate.package.options.configured(body)
        listed = [each for each, _ in kept if each.kind != "visibility_modifier"]
        if body.kind == "field_declaration_list":
            item.fields = {each["name"].text: each["type"] for each in listed}
        else:
            item.fields = {str(at): each for at, each in enumerate(listed)}
    return item.fields
