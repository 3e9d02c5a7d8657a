"""Reads a crate's modules, and declares their items."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from rngd_jit.errors import KernelError, ToolError, UsageError
from rngd_jit.rust import api, features, library
from rngd_jit.rust.macros import Expander
from rngd_jit.rust.manifests import normal, real
from rngd_jit.rust.names import Builtin, Glob, Item, Scope, link, segments
from rngd_jit.rust.options import Attributes, Removed
from rngd_jit.rust.package import Package
from rngd_jit.rust.syntax import (
    MAX_NESTING,
    LimitError,
    Node,
    RustError,
    Token,
    fragment,
    parse_tokens,
    split,
    string,
)

MAX_MODULES = 4096
"""With each `include!` counted as one."""
MAX_ITEMS = 50_000
MAX_SOURCE = 8 << 20
"""Bytes, with a file counted each time that it is read."""

_SPACES = {
    "function_item": ("value",),
    "const_item": ("value",),
    "static_item": ("value",),
    "type_item": ("type",),
    "struct_item": ("type", "value"),
    "enum_item": ("type",),
    "trait_item": ("type",),
    "macro_definition": ("macro",),
}
_HOLDERS = ("ERROR", "mod_item", "macro_invocation", "expression_statement")
DECLARATIONS = {*_SPACES, "use_declaration", "mod_item", "impl_item", "extern_crate_declaration"}


class DeviceFunction(NamedTuple):
    item: Item
    options: Sequence[Token]
    """What is in the brackets of `#[device(...)]`."""


class _Site(NamedTuple):
    """Where items are being read: the open files, and the depth of macros."""

    files: tuple[Path, ...] = ()
    folder: Path | None = None
    """What a `#[path]` is relative to."""
    stem: str = ""
    """In `a.rs`, a plain `mod` is looked for in the folder `a`."""
    depth: int = 0


class Crate:
    """The modules under one root file. A part that cannot be read matters only to what needs it."""

    def __init__(self, package: Package, root: Path, libraries: dict[Path, Crate] | None = None) -> None:
        self.package, self._macros = package, Expander()
        self.root = Scope(self, path=())
        self.library_name = package.name if root == package.library else None
        self.libraries = {} if libraries is None else libraries
        """Those of the workspace that have been read so far, by root file. Its crates share this."""
        self.devices: dict[str, DeviceFunction] = {}
        self.impls: list[Item] = []
        self.assertions: list[Item] = []
        """Each `const _`, and each `compile_error!` that `cfg` keeps."""
        self.problems: list[KernelError] = []
        self.gaps: list[KernelError] = []
        """The problems that may hide a device function."""
        self.files = {os.path.realpath(root)}
        self._modules = self._items = self._bytes = 0
        self._real, self._parse = cache(real), cache(package.parse)
        self._globs: list[Glob] = []
        self._macro_crates: list[str] = []
        self._removed: list[Removed] = []
        self._deferred: list[tuple[Node, Scope, _Site]] = []
        if self.library_name is not None:
            self.libraries[root] = self
        self._declare_all(package.parse(root), self.root, _Site((root,), root.parent))
        link(self._globs)
        # A macro may be imported from a module that comes later.
        for call, scope, site in self._deferred:
            if isinstance(scope.resolve("macro", segments(call["macro"])), Item):
                self._guarded(call, {}, scope, site)
                link([glob for glob in self._globs if not isinstance(glob.source, Scope)])
            elif _may_hide_kernel(call):
                self.problems.append(call.unsupported(f"the macro `{call['macro'].text}!`"))
                self.gaps.append(self.problems[-1])
        for scope in {glob.scope for glob in self._globs}:
            scope.index_globs()

    def external(self, name: str) -> Scope | None:
        """The root of a library of the workspace."""
        package = self.package if name == self.package.name else self.package.dependencies.get(name)
        if package is None:  # a macro's `$crate` may be one that only a dependency uses
            return next((each.root for each in self.libraries.values() if each.package.name == name), None)
        if package.library not in self.libraries and package.library.is_file():
            Crate(package, package.library, self.libraries)
        return self.libraries[package.library].root if package.library in self.libraries else None

    def imported_macro(self, name: str) -> Item | None:
        """One that `#[macro_use] extern crate` brings in."""
        roots = filter(None, map(self.external, self._macro_crates))
        return next(filter(None, (root.names.get(("macro", name)) for root in roots)), None)

    def has_builtin(self, path: tuple[str, ...]) -> bool:
        """Whether a glob of an SDK enum, or of a module of Rust's library, brings in this name."""
        return _is_provided(path)

    def gate(self, names: Collection[str]) -> str:
        """Names the feature that one of these items is behind, if any is."""
        for node, condition, _ in self._removed:
            name = node.get("name")
            if name and name.text in names and "feature" in condition:
                return f"`{name.text}` at {node.location} needs `{condition}`; choose with --features"
        return ""

    def explain(self, names: Collection[str]) -> str:
        """A sentence to follow an error, on why a path through these names may have led nowhere."""
        if gate := self.gate(names):
            return f". {gate}"
        if unread := self.package.unread.intersection(names):
            return f". The crate `{min(unread)}` is not in this workspace, so it is not read"
        problems = [problem for crate in (self, *self.libraries.values()) for problem in crate.problems]
        return (
            f". Part of the crate was not read: {problems[0].location}: {problems[0].message}"
            if problems
            else ""
        )

    def expand(self, macro: Item, call: Node, depth: int) -> list[Token]:
        """A call that this crate makes of a macro, which may be another crate's."""
        return self._macros.expand(macro.node, macro.scope.crate.library_name, call, depth)

    def declare_block(self, statements: Sequence[tuple[Node, Attributes]], scope: Scope) -> None:
        """Declares the items among a block's statements."""
        known = len(self._globs)
        for node, attributes in statements:
            self._declare(node, attributes, scope, _Site())
        link(self._globs[known:])

    def _declare_all(self, parent: Node, scope: Scope, site: _Site) -> None:
        self._items += parent.count
        if self._items > MAX_ITEMS:
            raise LimitError(f"the crate is past the limit of {MAX_ITEMS:,} items", parent.location)
        removed: list[Removed] = []
        for node, attributes in self.package.options.configured(parent, removed):
            self._guarded(node, attributes, scope, site)
        self._removed += removed
        for node, _, doubt in removed:
            if doubt:  # its name leads nowhere, not even to what a glob brings
                self.problems.append(doubt)
                self.gaps += [doubt] * (_may_hide_kernel(node) or "Context" in node.text)
                for space in _SPACES.get(node.kind, ()):
                    scope.define(space, name := node["name"].text, Builtin(("undecided", name)))

    def _guarded(self, node: Node, attributes: Attributes, scope: Scope, site: _Site) -> None:
        try:
            if node.is_broken and node.kind not in ("function_item", "mod_item", "impl_item"):
                node.check_syntax()
            self._declare(node, attributes, scope, site)
        except LimitError:
            raise
        except KernelError as error:
            self.problems.append(node.error(error.message) if isinstance(error, ToolError) else error)
            if _may_hide_kernel(node) or node.kind in _HOLDERS or "device" in attributes:
                self.gaps.append(self.problems[-1])

    def _declare(self, node: Node, attributes: Attributes, scope: Scope, site: _Site) -> None:
        reach = scope.reach(node)
        if node.kind == "expression_statement":
            node = node.children[0]
        if node.kind in _SPACES:
            item = Item(node.kind, node["name"].text, node, scope, attributes=attributes)
            if node.kind == "enum_item":
                item.variants = {
                    each["name"].text: each for each in node["body"].children if each.get("name")
                }
            if node.kind == "macro_definition" and scope.path is not None:
                earlier = scope.find("macro", item.name)
                item.rival = earlier if isinstance(earlier, Item) else None
            if item.name == "_" and scope.path is not None:
                self.assertions.append(item)
            for space in _SPACES[node.kind]:
                scope.define(space, item.name, item, None if space == "macro" else reach)
            if "macro_export" in attributes:
                self.root.define("macro", item.name, item)
            if "device" in attributes and node.kind == "function_item":
                options = attributes["device"][0].inside if attributes["device"] else ()
                self.devices["::".join((*(scope.path or ()), item.name))] = DeviceFunction(item, options)
        elif node.kind == "use_declaration":
            known = len(scope.globs)
            scope.use(node["argument"], reach)
            self._globs += scope.globs[known:]
        elif node.kind == "extern_crate_declaration":
            name = node["name"].text
            self._macro_crates += [name] * ("macro_use" in attributes)
            if alias := node.get("alias"):
                scope.define("type", alias.text, self.external(name) or Builtin((name,)), reach)
        elif node.kind == "impl_item":
            self.impls.append(Item(node.kind, "", node, scope))
        elif node.kind == "mod_item":
            self._module(node, attributes, scope, site)
        elif node.kind == "macro_invocation":
            self._macro(node, scope, site)

    def _macro(self, call: Node, scope: Scope, site: _Site) -> None:
        found = scope.resolve("macro", segments(call["macro"]))
        name = (found.path if isinstance(found, Builtin) else segments(call["macro"]))[-1]
        deeper = site._replace(depth=site.depth + 1)
        if isinstance(found, Item):
            tokens = self.expand(found, call, deeper.depth)
            self._declare_all(parse_tokens(tokens, call.location), scope, deeper)
        elif name == "include" and site.files and len(runs := split(call.tokens)) == 1 and len(runs[0]) == 1:
            self._count_module(len(site.files), call)
            file = normal(site.files[-1].parent / string(runs[0][0]))
            self._read(file, call, scope, _Site((*site.files, file), file.parent, "", site.depth))
        elif name == "compile_error":
            self.assertions.append(Item(call.kind, name, call, scope))
        elif name == "axes":
            for run in split(call.tokens):
                if len(run) < 3 or run[1].text != "=":
                    raise call.error("`axes!` takes a list such as `A = 8, B = 512`")
                size = fragment(run[2:], "expr", run[0].location)
                axis = Item("axis", run[0].text, size, scope)
                scope.define("type", axis.name, axis)
                scope.define("value", axis.name, axis)
        else:
            self._deferred.append((call, scope, site))

    def _count_module(self, depth: int, node: Node) -> None:
        self._modules += 1
        if depth > MAX_NESTING // 2 or self._modules > MAX_MODULES:
            limits = f"{MAX_MODULES:,} modules and `include!`s, nested {MAX_NESTING // 2} deep"
            raise LimitError(f"the crate is past the limit of {limits}", node.location)

    def _module(self, node: Node, attributes: Attributes, scope: Scope, site: _Site) -> None:
        name = node["name"].text
        module = Scope(self, scope, (*(scope.module.path or ()), name))
        self._count_module(len(module.path or ()), node)
        scope.define("type", name, module, scope.reach(node))
        given = string(attributes["path"][-1]) if attributes.get("path") else None
        if body := node.get("body"):
            folder = site.folder and site.folder / (Path(site.stem, name) if given is None else given)
            self._declare_all(body, module, site._replace(folder=folder, stem=""))
        elif site.folder is None:
            raise node.unsupported("a module file declared inside a function")
        else:
            file = (
                _module_file(node, site.folder / site.stem) if given is None else normal(site.folder / given)
            )
            stem = name if given is None and file.name != "mod.rs" else ""
            self._read(file, node, module, _Site((*site.files, file), file.parent, stem, site.depth))
        if "macro_use" in attributes:
            scope.names.update({key: item for key, item in module.names.items() if key[0] == "macro"})

    def _read(self, file: Path, cause: Node, scope: Scope, site: _Site) -> None:
        if self._real(file) in map(self._real, site.files[:-1]):
            raise RustError(f"`{cause.brief}` includes itself, through {file}", cause.location)
        tree = self._parse(file)
        self._bytes += tree.size
        if self._bytes > MAX_SOURCE:
            raise LimitError(
                f"the crate is past the limit of {MAX_SOURCE >> 20} MiB of source", cause.location
            )
        self.files.add(str(self._real(file)))
        self._declare_all(tree, scope, site)
        inner = [
            each.tokens[0].text
            for each in tree.children
            if each.kind == "inner_attribute_item" and each.tokens
        ]
        if "macro_use" in inner and scope.parent:
            scope.parent.names.update({key: item for key, item in scope.names.items() if key[0] == "macro"})


@lru_cache(maxsize=4096)
def _is_provided(path: tuple[str, ...]) -> bool:
    return api.constant(path) is not None or library.provides(path)


def _module_file(module: Node, folder: Path) -> Path:
    name = module["name"].text
    files = normal(folder / f"{name}.rs"), normal(folder / name / "mod.rs")
    found = [each for each in files if os.path.lexists(each)]
    if not found:
        raise module.error(f"the module `{name}` has no file: neither {files[0]} nor {files[1]}")
    if len(found) > 1:
        raise module.error(f"the module `{name}` has two files: {files[0]} and {files[1]}")
    return found[0]


def _may_hide_kernel(node: Node) -> bool:
    return re.search(r"\bdevice\s*[(\]]|\bmod\s|^include\b", node.text) is not None


def crate_of(path: Path, asked: Sequence[str]) -> Crate:
    """The crate that a file belongs to. A file that no root reaches is a root itself."""
    if not os.path.exists(path):
        raise ToolError(f"there is no file {path}")
    package = Package(path)
    whole = path.is_dir() or path.name == "Cargo.toml"
    roots, gate = list(package.roots()), ""
    for root in [path] if path in roots else roots:
        crate = _built(path, root, asked)
        if whole or os.path.realpath(path) in crate.files:
            return crate
        gate = gate or crate.gate(path.relative_to(package.folder).with_suffix("").parts)
    if whole:
        raise ToolError(f"{path} has no src/lib.rs or src/main.rs; name a .rs file")
    if gate:
        raise UsageError(f"{path} is not part of its crate: {gate}")
    return _built(path, path, asked)


def _built(path: Path, root: Path, asked: Sequence[str]) -> Crate:
    package = Package(path)
    features.choose(package, asked, package.is_for_tests(root))
    return Crate(package, root)
