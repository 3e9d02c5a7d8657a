"""A Cargo package: its crate roots, and the files that may be read."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from rngd_jit.errors import ToolError
from rngd_jit.rust.manifests import Manifest, read, real, table
from rngd_jit.rust.options import Options
from rngd_jit.rust.syntax import Node, parse_file

_TESTING = {"example": "examples", "test": "tests", "bench": "benches"}


class Package:
    """The package that holds `path`. With no manifest it is the nearest `src` folder, or the file's own."""

    def __init__(self, path: Path, boundary: Path | None = None) -> None:
        start = path if path.is_dir() else path.parent
        folders = [start, *start.parents]
        found = next(filter(None, map(Manifest.at, folders)), None)
        if found and ("package" in found.content or found.folder == start):
            self.manifest, self._source = found, found.folder / "src"
        else:
            self._source = next(
                (
                    each
                    for each in (start / "src", *folders)
                    if each.match("src") and each.is_dir() and (path.is_dir() or each in folders)
                ),
                start,
            )
            self.manifest = Manifest(self._source, {})
        self.folder, content = self.manifest
        self.workspace = self.manifest.workspace()
        self.boundary = boundary or self.workspace.folder
        self._real_boundary = real(self.boundary)
        name = table(content, "lib").get("name") or table(content, "package").get("name", "")
        self.name = str(name).replace("-", "_")
        self.library = self.folder / str(table(content, "lib").get("path", self._source / "lib.rs"))
        self.features: set[str] = set()
        self.dependencies: dict[str, Package] = {}
        """The packages of its workspace that it uses, by the names that its code knows them by."""
        self.unread: set[str] = set()
        """The names of its other dependencies."""

    @cached_property
    def options(self) -> Options:
        script = table(self.manifest.content, "package").get("build", "build.rs")
        folders = [each for each in (self.folder, *self.folder.parents) if self.holds(each)]
        files = [self.folder / str(script)]
        files += [folder / ".cargo" / name for folder in folders for name in ("config", "config.toml")]
        text = "\n".join(read(each) for each in files if each.is_file() and self.holds(each))
        scripted = {*re.findall(r"""(?:rustc-cfg=|--cfg["',=\s]+)(\w*)""", text)}
        return Options(
            self.features,
            {*re.findall(r"\w+", text)} - {"feature"} | scripted if "" in scripted else scripted,
        )

    def _targets(self, kind: str, folder: Path) -> list[Path]:
        listed = self.manifest.content.get(kind)
        named = [table(each).get("path") for each in listed] if isinstance(listed, list) else []
        found = sorted([*folder.glob("*.rs"), *folder.glob("*/main.rs")])
        return [*(self.folder / str(each) for each in named if each), *found]

    def is_for_tests(self, root: Path) -> bool:
        """Whether Cargo builds this root with the package's `dev-dependencies`."""
        return any(root in self._targets(kind, self.folder / folder) for kind, folder in _TESTING.items())

    def roots(self) -> Iterator[Path]:
        """The files that are, or may be, the root of a crate."""
        paths = [self.library, self._source / "main.rs", *self._targets("bin", self._source / "bin")]
        paths += [
            each for kind, folder in _TESTING.items() for each in self._targets(kind, self.folder / folder)
        ]
        return (path for path in dict.fromkeys(paths) if path.is_file() and self.holds(path))

    def holds(self, path: Path) -> bool:
        return real(path).is_relative_to(self._real_boundary)

    def parse(self, path: Path) -> Node:
        if not self.holds(path):
            raise ToolError(f"{path} lies outside the crate or workspace at {self.boundary}, and is not read")
        if not path.is_file():
            raise ToolError(f"there is no file {path}")
        return parse_file(read(path) + "\n", str(path))
