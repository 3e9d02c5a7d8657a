"""Cargo.toml: the package, its workspace and its dependencies, as Cargo reads them."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tomli

from rngd_jit.errors import Location, ToolError
from rngd_jit.rust.syntax import RustError

NAME = "Cargo.toml"
MAX_BYTES = 2 << 20
"""Of one file."""
_TABLES = {"dependencies": "normal"} | {
    f"{kind}{dash}dependencies": kind for kind in ("dev", "build") for dash in "-_"
}


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def normal(path: Path) -> Path:
    """Without `..`, as the system would follow it."""
    short = Path(os.path.normpath(path))
    return short if ".." not in path.parts or real(short) == real(path) else real(path)


def read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ToolError(f"{path} is past the limit of {MAX_BYTES >> 20} MiB, and is not read")
        return path.read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise ToolError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def table(value: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def texts(listed: Any) -> list[str]:
    return list(map(str, listed)) if isinstance(listed, list) else []


_parsed = functools.lru_cache(maxsize=16)(tomli.loads)  # each member reads its workspace's


class Dependency(NamedTuple):
    """One entry of one table. `kind` is "normal", "dev" or "build", and `target` is its table's, if any."""

    key: str
    kind: str
    target: str | None
    package: str | None
    folder: Path | None
    is_optional: bool
    features: list[str]
    has_default: bool
    entry: dict[str, Any]
    """As it is written, in this manifest or in the one that it is inherited from."""
    is_inherited: bool


class Manifest(NamedTuple):
    folder: Path
    content: dict[str, Any]

    @classmethod
    def at(cls, folder: Path) -> Manifest | None:
        if not (path := folder / NAME).is_file():
            return None
        if not real(path).is_relative_to(real(folder)):
            raise ToolError(f"{path} is a link to a file outside its crate, which is not read")
        try:
            return cls(folder, _parsed(read(path)))
        except (tomli.TOMLDecodeError, RecursionError) as error:
            raise ToolError(f"{path} is not valid TOML: {error}") from None

    def line_of(self, word: str) -> Location:
        """The first that has the word outside a comment."""
        lines = enumerate(read(path := self.folder / NAME).splitlines(), 1)
        return Location(str(path), next((at for at, line in lines if word in line.partition("#")[0]), 1))

    def error(self, message: str, word: str) -> RustError:
        return RustError(message, self.line_of(word))

    def workspace(self) -> Manifest:
        """The root of its workspace, which may be itself."""
        named = table(self.content, "package").get("workspace")
        folders = (
            [normal(self.folder / named)] if isinstance(named, str) else [self.folder, *self.folder.parents]
        )
        for root in filter(None, map(Manifest.at, folders)) if self.content else ():
            excluded, members = (
                any(
                    self.folder.is_relative_to(root.folder / each)
                    for each in texts(table(root.content, "workspace").get(key))
                )
                for key in ("exclude", "members")
            )
            if "workspace" in root.content and (members or not excluded):
                return root
        return self

    def edition(self, root: Manifest) -> str:
        edition = table(self.content, "package").get("edition", "2015")
        return str(table(root.content, "workspace", "package").get("edition") if table(edition) else edition)

    def dependencies(self, root: Manifest) -> Iterator[Dependency]:
        for target, tables in [(None, self.content), *table(self.content, "target").items()]:
            for name, kind in _TABLES.items():
                for key, written in table(tables, name).items():
                    own = _entry(written)
                    is_inherited = bool(own.get("workspace"))
                    listed = table(root.content, "workspace", "dependencies")
                    shared = _entry(listed.get(key)) if is_inherited else {}
                    source, folder = (shared, root.folder) if is_inherited else (own, self.folder)
                    # A member can turn default features on where its workspace has them off, but not off.
                    has_default = _has_default(source) is not False or _has_default(own) is True
                    yield Dependency(
                        key,
                        kind,
                        target,
                        source.get("package"),
                        Path(os.path.normpath(folder / str(source["path"]))) if "path" in source else None,
                        bool(own.get("optional")),
                        [*texts(shared.get("features")), *texts(own.get("features"))],
                        has_default,
                        source,
                        is_inherited,
                    )


def _entry(written: object) -> dict[str, Any]:
    return {"version": written} if isinstance(written, str) else table(written)


def _has_default(entry: dict[str, Any]) -> object:
    return entry.get("default-features", entry.get("default_features"))
