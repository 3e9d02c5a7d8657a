"""Reads a crate's modules, and declares their items."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from rngd_jit.errors import KernelError, ToolError, UsageError
from rngd_jit.rust import api, library
from rngd_jit.rust.macros import Expander
from rngd_jit.rust.names import Builtin, Glob, Item, Scope, link, segments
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
)

MAX_MODULES = 4096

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

_Attributes = dict[str, Sequence[Token]]


class DeviceFunction(NamedTuple):
    item: Item
    options: Sequence[Token]
    """What is in the brackets of `#[device(...)]`."""


class _Site(NamedTuple):
    """Where items are being read: the open files, the folder of child modules, and the depth of macros."""

    files: tuple[Path, ...] = ()
    folder: Path | None = None
    inline: bool = False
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
        self._modules = 0
        self._globs: list[Glob] = []
        self._macro_crates: list[str] = []
        self._removed: list[tuple[Node, str]] = []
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
        return api.constant(path) is not None or library.provides(path)

    def gate(self, names: Collection[str]) -> str:
        """Names the feature that one of these items is behind, if any is."""
        for node, condition in self._removed:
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

    def declare_block(self, statements: Sequence[Node], scope: Scope) -> None:
        """Declares the items among a block's statements."""
        known = len(self._globs)
        for node in statements:
            self._declare(node, {}, scope, _Site())
        link(self._globs[known:])

    def _declare_all(self, parent: Node, scope: Scope, site: _Site) -> None:
        for node, attributes in self.package.configured(parent, self._removed):
            self._guarded(node, attributes, scope, site)

    def _guarded(self, node: Node, attributes: _Attributes, scope: Scope, site: _Site) -> None:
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

    def _declare(self, node: Node, attributes: _Attributes, scope: Scope, site: _Site) -> None:
        visibility = node.first("visibility_modifier")
        public = visibility is not None and "self" not in visibility.text
        if node.kind == "expression_statement":
            node = node.children[0]
        if node.kind in _SPACES:
            item = Item(node.kind, node["name"].text, node, scope)
            if node.kind == "macro_definition" and scope.path is not None:
                item.rival = scope.names.get(("macro", item.name))
            if item.name == "_" and scope.path is not None:
                self.assertions.append(item)
            for space in _SPACES[node.kind]:
                scope.define(space, item.name, item, public or space == "macro")
            if "macro_export" in attributes:
                self.root.define("macro", item.name, item)
            if "device" in attributes and node.kind == "function_item":
                options = attributes["device"][0].inside if attributes["device"] else ()
                self.devices["::".join((*(scope.path or ()), item.name))] = DeviceFunction(item, options)
        elif node.kind == "use_declaration":
            known = len(scope.globs)
            scope.use(node["argument"], public)
            self._globs += scope.globs[known:]
        elif node.kind == "extern_crate_declaration":
            name = node["name"].text
            self._macro_crates += [name] * ("macro_use" in attributes)
            if alias := node.get("alias"):
                scope.define("type", alias.text, self.external(name) or Builtin((name,)), public)
        elif node.kind == "impl_item":
            if all(node is not each.node for each in self.impls):
                self.impls.append(Item(node.kind, "", node, scope))
        elif node.kind == "mod_item":
            self._module(node, attributes, scope, site, public)
        elif node.kind == "macro_invocation":
            self._macro(node, scope, site)

    def _macro(self, call: Node, scope: Scope, site: _Site) -> None:
        found = scope.resolve("macro", segments(call["macro"]))
        name = (found.path if isinstance(found, Builtin) else segments(call["macro"]))[-1]
        deeper = site._replace(depth=site.depth + 1)
        if isinstance(found, Item):
            tokens = self.expand(found, call, deeper.depth)
            self._declare_all(parse_tokens(tokens, call.location), scope, deeper)
        elif name == "include" and site.files and [token.text[0] for token in call.tokens] == ['"']:
            file = Path(os.path.normpath(Path(call.location.file).parent / call.tokens[0].text.strip('"')))
            self._read(file, call, scope, site._replace(files=(*site.files, file)))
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

    def _module(self, node: Node, attributes: _Attributes, scope: Scope, site: _Site, public: bool) -> None:
        name = node["name"].text
        module = Scope(self, scope, (*(scope.module.path or ()), name))
        self._modules += 1
        if len(module.path or ()) > MAX_NESTING // 2 or self._modules > MAX_MODULES:
            limits = f"{MAX_MODULES:,} modules, nested {MAX_NESTING // 2} deep"
            raise LimitError(f"the crate is past the limit of {limits}", node.location)
        scope.define("type", name, module, public)
        given = attributes["path"][-1].text.strip('"') if attributes.get("path") else None
        if body := node.get("body"):
            folder = site.folder and site.folder / (given or name)
            self._declare_all(body, module, site._replace(folder=folder, inline=True))
        elif site.folder is None:
            raise node.unsupported("a module file declared inside a function")
        else:
            if given:
                file = Path(os.path.normpath((site.folder if site.inline else site.files[-1].parent) / given))
            elif not os.path.lexists(file := site.folder / f"{name}.rs"):
                file = site.folder / name / "mod.rs"
                if not os.path.lexists(file):
                    raise node.error(f"the module `{name}` has no file: neither {file.parent}.rs nor {file}")
            folder = file.parent if given else site.folder / name
            self._read(file, node, module, _Site((*site.files, file), folder, False, site.depth))
        if "macro_use" in attributes:
            scope.names.update({key: item for key, item in module.names.items() if key[0] == "macro"})

    def _read(self, file: Path, cause: Node, scope: Scope, site: _Site) -> None:
        if os.path.realpath(file) in map(os.path.realpath, site.files[:-1]):
            raise RustError(f"`{cause.brief}` includes itself, through {file}", cause.location)
        tree = self.package.parse(file)
        self.files.add(os.path.realpath(file))
        self._declare_all(tree, scope, site)
        inner = [
            each.tokens[0].text
            for each in tree.children
            if each.kind == "inner_attribute_item" and each.tokens
        ]
        if "macro_use" in inner and scope.parent:
            scope.parent.names.update({key: item for key, item in scope.names.items() if key[0] == "macro"})


def _may_hide_kernel(node: Node) -> bool:
    return re.search(r"\bdevice\s*[(\]]|\bmod\s|^include\b", node.text) is not None


def crate_of(path: Path, features: Sequence[str]) -> Crate:
    """The crate that a file belongs to. A file that no root reaches is a root itself."""
    if not os.path.exists(path):
        raise ToolError(f"there is no file {path}")
    package = Package(path)
    package.choose_features(features)
    whole = path.is_dir() or path.name == "Cargo.toml"
    roots, gate = list(package.roots()), ""
    for root in [path] if path in roots else roots:
        crate = Crate(package, root)
        if whole or os.path.realpath(path) in crate.files:
            return crate
        gate = gate or crate.gate(path.relative_to(package.folder).with_suffix("").parts)
    if whole:
        raise ToolError(f"{path} has no src/lib.rs or src/main.rs; name a .rs file")
    if gate:
        raise UsageError(f"{path} is not part of its crate: {gate}")
    return Crate(package, path)
