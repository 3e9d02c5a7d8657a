"""Reads a crate's modules, and declares their items."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rngd_jit.errors import KernelError, ToolError
from rngd_jit.rust import api
from rngd_jit.rust.macros import Expander
from rngd_jit.rust.names import Builtin, Item, Scope, segments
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

    def __init__(self, package: Package, root: Path) -> None:
        self.package, self.macros = package, Expander()
        self.root = Scope(self, path=())
        self.devices: dict[str, DeviceFunction] = {}
        self.impls: list[Item] = []
        self.problems: list[KernelError] = []
        self.files = {os.path.realpath(root)}
        self._modules = 0
        self._externals: dict[str, Scope | None] = {}
        self._deferred: list[tuple[Node, Scope, _Site]] = []
        self._is_library = root == package.library
        self._declare_all(package.parse(root), self.root, _Site((root,), root.parent))
        # A macro may be imported from a module that comes later.
        for call, scope, site in self._deferred:
            if scope.resolve("macro", segments(call["macro"])).__class__ is Item:
                self._guarded(call, {}, scope, site)

    def external(self, name: str) -> Scope | None:
        """The root of another crate of the workspace, or of this package's library."""
        if name not in self._externals:
            own = name == self.package.name and not self._is_library
            package = (
                self.package
                if own
                else None
                if name.startswith("furiosa_opt_std")
                else self.package.dependency(name)
            )
            self._externals[name] = None
            if package and package.library.is_file():
                self._externals[name] = Crate(package, package.library).root
        return self._externals[name]

    def has_builtin(self, path: tuple[str, ...]) -> bool:
        """Whether a glob of an SDK enum, or of the float constants, brings in this name."""
        return api.constant(path) is not None

    def declare_block(self, statements: Sequence[Node], scope: Scope) -> None:
        """Declares the items among a block's statements."""
        for node in statements:
            self._declare(node, {}, scope, _Site())

    def _declare_all(self, parent: Node, scope: Scope, site: _Site) -> None:
        for node, attributes in self.package.configured(parent):
            self._guarded(node, attributes, scope, site)

    def _guarded(self, node: Node, attributes: _Attributes, scope: Scope, site: _Site) -> None:
        try:
            if node.is_broken and node.kind not in ("function_item", "mod_item", "impl_item"):
                node.check_syntax()
            self._declare(node, attributes, scope, site)
        except LimitError:
            raise
        except ToolError as error:
            self.problems.append(node.error(error.message))
        except KernelError as error:
            self.problems.append(error)

    def _declare(self, node: Node, attributes: _Attributes, scope: Scope, site: _Site) -> None:
        visibility = node.first("visibility_modifier")
        public = visibility is not None and "self" not in visibility.text
        if node.kind == "expression_statement":
            node = node.children[0]
        if node.kind in _SPACES:
            item = Item(node.kind, node["name"].text, node, scope)
            for space in _SPACES[node.kind]:
                scope.define(space, item.name, item, public or space == "macro")
            if "macro_export" in attributes:
                self.root.define("macro", item.name, item)
            if "device" in attributes and node.kind == "function_item":
                options = attributes["device"][0].inside if attributes["device"] else ()
                self.devices["::".join((*(scope.path or ()), item.name))] = DeviceFunction(item, options)
        elif node.kind == "use_declaration":
            scope.use(node["argument"], public)
        elif node.kind == "impl_item":
            if all(node is not each.node for each in self.impls):
                self.impls.append(Item(node.kind, "", node, scope))
        elif node.kind == "mod_item":
            self._module(node, attributes, scope, site, public)
        elif node.kind == "macro_invocation":
            self._macro(node, scope, site)

    def _macro(self, call: Node, scope: Scope, site: _Site) -> None:
        found = scope.resolve("macro", segments(call["macro"]))
        if isinstance(found, Item):
            tokens = self.macros.expand(found.node, call, site.depth + 1, hygienic=False)
            self._declare_all(parse_tokens(tokens, call.location), scope, site._replace(depth=site.depth + 1))
        elif (found.path if isinstance(found, Builtin) else segments(call["macro"]))[-1] == "axes":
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
            if os.path.realpath(file) in map(os.path.realpath, site.files):
                raise RustError(f"the module `{name}` includes itself, through {file}", node.location)
            folder = file.parent if given else site.folder / name
            tree = self.package.parse(file)
            self.files.add(os.path.realpath(file))
            self._declare_all(tree, module, _Site((*site.files, file), folder, False, site.depth))
        if "macro_use" in attributes:
            scope.names.update({key: item for key, item in module.names.items() if key[0] == "macro"})


def crate_of(path: Path, features: Sequence[str]) -> Crate:
    """The crate that a file belongs to. A file that no root reaches is a root itself."""
    if not os.path.exists(path):
        raise ToolError(f"there is no file {path}")
    package = Package(path, features)
    whole = path.is_dir() or path.name == "Cargo.toml"
    roots = list(package.roots())
    for root in [path] if path in roots else roots:
        crate = Crate(package, root)
        if whole or os.path.realpath(path) in crate.files:
            return crate
    if whole:
        raise ToolError(f"{path} has no src/lib.rs or src/main.rs; name a .rs file")
    return Crate(package, path)
