"""Scopes, and what a name or a path means in one."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import attrs

from rngd_jit.rust.options import Attributes
from rngd_jit.rust.package import Package
from rngd_jit.rust.syntax import Node, Token

_PROVIDERS = ("furiosa_", "std", "core", "half")


class Builtin(NamedTuple):
    """A path that the crate does not define: the SDK's or Rust's own, if it is anything."""

    path: tuple[str, ...]

    @property
    def is_foreign(self) -> bool:
        """Whether it starts at some other crate."""
        first = self.path[0]
        is_scalar = first.rstrip("0123456789") in (
            "i",
            "u",
            "f",
            "bf",
            "usize",
            "isize",
            "f8e4m",
            "f8e5m",
            "f4e2m",
        )
        return len(self.path) > 1 and first.islower() and not is_scalar and not first.startswith(_PROVIDERS)


@attrs.define(eq=False)
class Item:
    """A declaration. `kind` is its node's, or "axis", whose node is the size."""

    kind: str
    name: str
    node: Node
    scope: Scope
    owner: Item | None = None
    """The enum of a variant."""
    value: Any = None
    """A constant, an axis or an enum's discriminants, once worked out."""
    rival: Item | None = None
    """An earlier macro of the same name."""
    attributes: Attributes = attrs.Factory(dict)
    variants: dict[str, Node] = attrs.Factory(dict)
    fields: dict[str, Node] = attrs.Factory(dict)
    """Their types, once `members.declared_fields` has read them."""


class Import(NamedTuple):
    path: tuple[str, ...]
    reach: Scope | None


@attrs.define(eq=False)
class Glob:
    """A `use path::*` in `scope`. `link` finds its `source`."""

    scope: Scope
    path: tuple[str, ...]
    reach: Scope | None
    source: Any = None


def link(globs: Sequence[Glob]) -> None:
    """Finds what each glob imports from. One may bring in the name that another starts with."""
    while globs:
        for glob in globs:
            glob.source = glob.scope.resolve("type", glob.path)
        pending = [glob for glob in globs if not isinstance(glob.source, Scope | Item)]
        globs = pending if len(pending) < len(globs) else []


class Home(Protocol):
    """What code may ask of the crate that it is in. `crate.Crate` says what each part means."""

    package: Package
    root: Scope
    impls: list[Item]
    library_name: str | None

    @property
    def libraries(self) -> Mapping[Path, Home]: ...
    def external(self, name: str) -> Scope | None: ...
    def imported_macro(self, name: str) -> Item | None: ...
    def has_builtin(self, path: tuple[str, ...]) -> bool: ...
    def explain(self, names: Collection[str]) -> str: ...
    def expand(self, macro: Item, call: Node, depth: int) -> list[Token]: ...
    def declare_block(self, statements: Sequence[tuple[Node, Attributes]], scope: Scope) -> None: ...


@attrs.define(eq=False)
class Scope:
    """A module, or a block or list of generics inside one. Names are of a "type", "value" or "macro"."""

    crate: Home
    parent: Scope | None = None
    path: tuple[str, ...] | None = None
    """Of a module, from its crate's root."""
    names: dict[tuple[str, str], Any] = attrs.Factory(dict)
    reaches: dict[tuple[str, str], Scope | None] = attrs.Factory(dict)
    """The module within which each name can be seen; None if it is public."""
    imports: dict[str, list[Import]] = attrs.Factory(dict)
    globs: list[Glob] = attrs.Factory(list)
    use_reaches: set[Scope | None] = attrs.Factory(set)
    sources: dict[str, list[Glob]] = attrs.Factory(dict)
    """The globs that `index_globs` has taken out of `globs`, by each name that they may bring."""

    def index_globs(self) -> None:
        """Once the crate is read. A module that passes on no imports need not be asked for every name."""
        globs, self.globs = self.globs, []
        for glob in globs:
            source = glob.source
            if isinstance(source, Scope) and not any(map(self.is_within, source.use_reaches)):
                for name in {name for _, name in source.names}:
                    self.sources.setdefault(name, []).append(glob)
            else:
                self.globs.append(glob)

    def child(self) -> Scope:
        return Scope(self.crate, self)

    def outwards(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def is_within(self, module: Scope | None) -> bool:
        scope: Scope | None = self
        while module and scope and scope is not module:
            scope = scope.parent
        return module is None or scope is module

    @property
    def module(self) -> Scope:
        return next(scope for scope in self.outwards() if scope.path is not None)

    def define(self, space: str, name: str, meaning: object, reach: Scope | None = None) -> None:
        self.names[space, name], self.reaches[space, name] = meaning, reach

    def reach(self, item: Node) -> Scope | None:
        """The module within which an item that stands here can be seen."""
        if (visibility := item.first("visibility_modifier")) is None:
            return self.module
        if not visibility.children:
            return None
        found = self.resolve("type", segments(visibility.children[0]))
        return found if isinstance(found, Scope) else self.crate.root

    def use(self, node: Node, reach: Scope | None, prefix: tuple[str, ...] = ()) -> None:
        """Adds the imports of a `use` tree."""
        self.use_reaches.add(reach)
        if node.kind == "use_list":
            for each in node.children:
                self.use(each, reach, prefix)
        elif node.kind == "scoped_use_list":
            self.use(node["list"], reach, prefix + segments(node.get("path")))
        elif node.kind == "use_wildcard":
            self.globs.append(Glob(self, prefix + segments(next(iter(node.children), None)), reach))
        else:
            renamed = node.kind == "use_as_clause"
            path = prefix + segments(node["path"] if renamed else node)
            path = path[:-1] if len(path) > 1 and path[-1] == "self" else path
            self.imports.setdefault(node["alias"].text if renamed else path[-1], []).append(
                Import(path, reach)
            )

    def find(self, space: str, name: str, seen: set[Any] | None = None) -> Any:
        """What a bare name means here; a `Builtin` if the crate does not say."""
        if name in ("crate", "self", "super") and space == "type":
            return self.crate.root if name == "crate" else self.module.member(space, name, self)
        if name.startswith("::"):
            return self.crate.external(name[2:]) or Builtin((name[2:],))
        for scope in self.outwards():
            if (found := scope.member(space, name, self, seen)) is not None:
                return found
            if scope.path is not None and space != "macro":
                break
        found = self.crate.imported_macro(name) if space == "macro" else None
        return found or (space == "type" and self.crate.external(name)) or Builtin((name,))

    def member(self, space: str, name: str, viewer: Scope, seen: set[Any] | None = None) -> Any:
        """What this scope alone declares or imports, and `viewer` may see; None if nothing."""
        if name in ("self", "super") and space == "type":
            return self if name == "self" else self.parent and self.parent.module
        if (space, name) in self.names:
            return self.names[space, name] if viewer.is_within(self.reaches.get((space, name))) else None
        if name not in self.imports and name not in self.sources and not self.globs:
            return None
        seen, key = set() if seen is None else seen, (self, space, name)
        if key in seen:  # imports may form a cycle
            return None
        seen.add(key)
        for path, reach in self.imports.get(name, ()):
            if viewer.is_within(reach) and (found := self.resolve(space, path, {*seen})) is not None:
                return found
        # A glob passes on only what both its own module and the viewer may see.
        both = (
            self
            if viewer.is_within(self)
            else next((each for each in self.outwards() if viewer.is_within(each)), Scope(self.crate))
        )
        for glob in (*self.sources.get(name, ()), *self.globs):
            if viewer.is_within(glob.reach):
                source = glob.source
                if isinstance(source, Scope | Item) and (found := _step(source, space, name, both, seen)):
                    return found
                if isinstance(source, Builtin) and self.crate.has_builtin((*source.path, name)):
                    return Builtin((*source.path, name))
        return None

    def resolve(self, space: str, path: Sequence[str], seen: set[Any] | None = None) -> Any:
        """What a path of modules means, or None."""
        found = None
        for at, name in enumerate(path):
            wanted = space if at == len(path) - 1 else "type"
            found = _step(found, wanted, name, self, seen) if at else self.find(wanted, name, seen)
        return found


def _step(holder: Any, space: str, name: str, viewer: Scope, seen: set[Any] | None) -> Any:
    if isinstance(holder, Builtin):
        return Builtin((*holder.path, name))
    if isinstance(holder, Item):
        return variant(holder, name)
    return holder.member(space, name, viewer, seen) if isinstance(holder, Scope) else None


def variant(enum: Item, name: str) -> Item | None:
    node = enum.variants.get(name)
    return Item(node.kind, name, node, enum.scope, enum) if node else None


def segments(path: Node | None) -> tuple[str, ...]:
    """A path's names. The first keeps a leading `::`, and a macro's `$crate` names the macro's own crate."""
    if path is None:
        return ()
    text = "".join(path.text.replace("r#", "").split())
    first, *rest = text.removeprefix("::").split("::")
    if first == "crate" and path.mark and path.mark.library is not None:
        return f"::{path.mark.library}", *rest
    return "::" * text.startswith("::") + first, *rest
