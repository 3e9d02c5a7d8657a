"""A Cargo package: its crate roots, its features, and the files that may be read."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rngd_jit.errors import ToolError, UsageError
from rngd_jit.rust.syntax import Node, RustError, Token, flatten, parse_file, split

_MANIFEST = "Cargo.toml"
# What holds when the vendor's compiler builds for the card. Every other option is unset.
_SET_OPTIONS = {("furiosa_opt",), ("true",), ("unix",), ("backend", "npu")} | {
    (f"target_{key}", value)
    for key, value in {"os": "linux", "family": "unix", "endian": "little", "pointer_width": "64"}.items()
}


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


def _texts(listed: Any) -> list[str]:
    return list(map(str, listed)) if isinstance(listed, list) else []


class Package:
    """The package that holds `path`. With no manifest it is the nearest `src` folder, or the file's own."""

    def __init__(self, path: Path, boundary: Path | None = None) -> None:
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
        self._workspace, self.boundary = self._find_workspace()
        self.boundary = boundary or self.boundary
        name = _table(self._manifest, "lib").get("name") or _table(self._manifest, "package").get("name", "")
        self.name = str(name).replace("-", "_")
        self.library = self.folder / str(_table(self._manifest, "lib").get("path", self._source / "lib.rs"))
        self.features: set[str] = set()
        self.dependencies: dict[str, Package] = {}
        """The packages of its workspace that it uses, by the names that its code knows them by."""
        self.unread: set[str] = set()
        """The names of its other dependencies."""

    def _find_workspace(self) -> tuple[dict[str, Any], Path]:
        for folder in (self.folder, *self.folder.parents) if self._manifest else ():
            if "workspace" in (manifest := _manifest(folder) or {}):
                workspace = _table(manifest, "workspace")
                excluded = _texts(workspace.get("exclude"))
                if not any(self.folder.is_relative_to(folder / each) for each in excluded):
                    return workspace, folder
        return {}, self.folder

    def _entries(self) -> dict[str, Any]:
        tables = [self._manifest, *_table(self._manifest, "target").values()]
        return {key: entry for table in tables for key, entry in _table(table, "dependencies").items()}

    def choose_features(self, asked: Sequence[str]) -> None:
        """As Cargo does, gives each package that is reached every feature that any of its users asks for."""
        declared = _table(self._manifest, "features")
        for name in asked:
            if self._manifest and name not in {*declared, *self._entries()} and "/" not in name:
                listed = ", ".join(declared) or "none"
                raise UsageError(f"{self.folder / _MANIFEST} has no feature {name!r}; its features: {listed}")
        self._enable([*asked, "default"], {self.folder: self})

    def _enable(self, asked: list[str], reached: dict[Path, Package]) -> None:
        while asked:
            if (name := asked.pop()) not in self.features:
                self.features.add(name)
                asked += _texts(_table(self._manifest, "features").get(name))
        passed = [each.removeprefix("dep:").partition("/") for each in self.features]
        for key, written in self._entries().items():
            own, name = _table(written), key.replace("-", "_")
            shared = _table(self._workspace, "dependencies", key) if own.get("workspace") else {}
            entry = shared | own
            if entry.get("optional") and all(to != key for to, _, _ in passed):
                continue
            folder = Path(
                os.path.normpath((self.boundary if shared else self.folder) / str(entry.get("path")))
            )
            if name.startswith(("furiosa_opt", "furiosa_mapping")):  # the language stands in for the SDK
                continue
            if "path" not in entry or not self.holds(folder) or not (folder / _MANIFEST).is_file():
                self.unread.add(name)
                continue
            wanted = [*_texts(shared.get("features")), *_texts(own.get("features"))]
            wanted += [feature for to, _, feature in passed if to.removesuffix("?") == key and feature]
            wanted += ["default"] if entry.get("default-features", True) else []
            if is_new := folder not in reached:
                reached[folder] = Package(folder, self.boundary)
            package = reached[folder]
            self.dependencies[name if "package" in entry else package.name] = package
            if is_new or not package.features.issuperset(wanted):
                package._enable(wanted, reached)

    def roots(self) -> Iterator[Path]:
        """The files that are, or may be, the root of a crate."""
        targets = [self._manifest.get(kind) for kind in ("bin", "example", "test", "bench")]
        named = [
            _table(each).get("path") for listed in targets if isinstance(listed, list) for each in listed
        ]
        paths = [self.library, self._source / "main.rs", *(self.folder / str(each) for each in named if each)]
        for folder in (
            self._source / "bin",
            *(self.folder / each for each in ("examples", "tests", "benches")),
        ):
            paths += sorted([*folder.glob("*.rs"), *folder.glob("*/main.rs")])
        return (path for path in dict.fromkeys(paths) if path.is_file() and self.holds(path))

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

    def configured(
        self, parent: Node, removed: list[tuple[Node, str]] | None = None
    ) -> Iterator[tuple[Node, dict[str, Sequence[Token]]]]:
        """The children that `cfg` keeps, each with its attributes: what follows each one's name.

        The others go into `removed`, each with the text of its attributes.
        """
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
                elif removed is not None:
                    conditions = (each for each in pending if each and each[0].text.startswith("cfg"))
                    removed.append(
                        (node, "".join(token.text for each in conditions for token in flatten(each)))
                    )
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
