"""A Cargo package: its crate roots, its features, and the files that may be read."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rngd_jit.errors import ToolError, UsageError
from rngd_jit.rust.syntax import Node, RustError, Token, parse_file, split

_MANIFEST = "Cargo.toml"
# What holds when the vendor's compiler builds for the card. Every other option is unset.
_SET_OPTIONS = {("furiosa_opt",), ("true",), ("unix",), ("backend", "npu"), ("target_os", "linux")}


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise ToolError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def _manifest(folder: Path) -> dict[str, Any] | None:
    path = folder / _MANIFEST
    if not path.is_file():
        return None
    if not _real(path).is_relative_to(_real(folder)):
        raise ToolError(f"{path} is a link to a file outside its crate, which is not read")
    try:
        return tomllib.loads(_read(path))
    except tomllib.TOMLDecodeError as error:
        raise ToolError(f"{path} is not valid TOML: {error}") from None


def _table(table: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, dict) else {}


class Package:
    """The package that holds `path`. With no manifest it is the nearest `src` folder, or the file's own."""

    def __init__(self, path: Path, features: Iterable[str], defaults: bool = True) -> None:
        start = path if path.is_dir() else path.parent
        folders = [start, *start.parents]
        found = next(((each, got) for each in folders if (got := _manifest(each)) is not None), None)
        if found and ("package" in found[1] or found[0] == start):
            self.folder, self._manifest = found
            self._source = self.folder / "src"
        else:
            self._manifest = {}
            self._source = next(
                (
                    each
                    for each in (start / "src", *folders)
                    if each.match("src") and each.is_dir() and (path.is_dir() or each in folders)
                ),
                start,
            )
            self.folder = self._source
        self._workspace, self.boundary = {}, self.folder
        for folder in (self.folder, *self.folder.parents) if self._manifest else ():
            if "workspace" in (manifest := _manifest(folder) or {}):
                self._workspace, self.boundary = _table(manifest, "workspace"), folder
                break
        name = _table(self._manifest, "lib").get("name") or _table(self._manifest, "package").get("name", "")
        self.name = str(name).replace("-", "_")
        self.library = self.folder / str(_table(self._manifest, "lib").get("path", self._source / "lib.rs"))
        self.features = self._enabled(list(features), defaults)

    def _enabled(self, asked: list[str], defaults: bool) -> set[str]:
        declared = _table(self._manifest, "features")
        known = {*declared, *_table(self._manifest, "dependencies")}
        for name in asked:
            if self._manifest and name not in known and "/" not in name:
                listed = ", ".join(declared) or "none"
                raise UsageError(f"{self.folder / _MANIFEST} has no feature {name!r}; its features: {listed}")
        enabled: set[str] = set()
        asked += ["default"] * defaults
        while asked:
            if (name := asked.pop()) not in enabled:
                enabled.add(name)
                asked += map(str, implied) if isinstance(implied := declared.get(name), list) else []
        return enabled

    def roots(self) -> Iterator[Path]:
        """The files that are, or may be, the root of a crate."""
        binaries = self._manifest.get("bin")
        named = [_table(each).get("path") for each in binaries] if isinstance(binaries, list) else []
        paths = [self.library, self._source / "main.rs", *(self.folder / str(each) for each in named if each)]
        paths += sorted([*self._source.glob("bin/*.rs"), *self._source.glob("bin/*/main.rs")])
        return (path for path in dict.fromkeys(paths) if path.is_file() and self.holds(path))

    def dependency(self, name: str) -> Package | None:
        """The package of this workspace that the code knows by a name."""
        for key, entry in _table(self._manifest, "dependencies").items():
            if key.replace("-", "_") == name:
                own, shared = _table(entry), _table(self._workspace, "dependencies", key)
                base, entry = (self.boundary, shared | own) if own.get("workspace") else (self.folder, own)
                folder = Path(os.path.normpath(base / str(entry.get("path"))))
                if "path" in entry and self.holds(folder) and (folder / _MANIFEST).is_file():
                    passed = [each.replace("?", "").partition("/") for each in self.features]
                    features = [*entry.get("features", ()), *(f for to, _, f in passed if to == key and f)]
                    return Package(folder, features, entry.get("default-features", True))
        return None

    def holds(self, path: Path) -> bool:
        return _real(path).is_relative_to(_real(self.boundary))

    def parse(self, path: Path) -> Node:
        if not self.holds(path):
            raise ToolError(f"{path} lies outside the crate or workspace at {self.boundary}, and is not read")
        if not path.is_file():
            raise ToolError(f"there is no file {path}")
        return parse_file(_read(path) + "\n", str(path))

    def satisfies(self, predicate: Sequence[Token]) -> bool:
        """Whether the condition of a `cfg` holds."""
        words = [token.text.strip('"') for token in predicate]
        match words:
            case ["all" | "any" | "not" as operator, "("]:
                truths = [self.satisfies(each) for each in split(predicate[1].inside)]
                return {"all": all(truths), "any": any(truths), "not": not any(truths)}[operator]
            case ["feature", "=", name]:
                return name in self.features
            case [_] | [_, "=", _]:
                return tuple(words[::2]) in _SET_OPTIONS
        raise RustError(
            f"cannot read the condition `cfg({' '.join(words)})`", predicate[0].location if words else None
        )

    def configured(self, parent: Node) -> Iterator[tuple[Node, dict[str, Sequence[Token]]]]:
        """The children that `cfg` keeps, each with its attributes: what follows each one's name."""
        pending: list[Sequence[Token]] = []
        for node in parent.children:
            if node.kind == "inner_attribute_item" and self._attributes([node.tokens]) is None:
                return
            if node.kind == "attribute_item":
                pending.append(node.tokens)
            elif node.kind != "inner_attribute_item":
                own = [part.tokens for part in node.parts[:4] if part.kind == "attribute_item"]
                if (attributes := self._attributes([*pending, *own])) is not None:
                    yield node, attributes
                pending = []

    def _attributes(self, pending: list[Sequence[Token]]) -> dict[str, Sequence[Token]] | None:
        found = {}
        while pending:
            tokens = (split(pending.pop(), "::") or [[]])[-1]
            name, inside = tokens[0].text if tokens else "", split(tokens[-1].inside) if tokens else []
            if name == "cfg" and inside and not self.satisfies(inside[0]):
                return None
            if name == "cfg_attr" and inside and self.satisfies(inside[0]):
                pending += inside[1:]
            found[name] = tokens[1:]
        return dict(found)
