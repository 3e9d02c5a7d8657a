"""Which version of the vendor's SDK a package is written for."""

from __future__ import annotations

import re
import tomllib
from pathlib import Path
from typing import Any

from rngd_jit.rust.package import Package

_SDK = "furiosa-opt-std"
_PIN = re.compile(r"\s*[=^~v]?\s*(\d{1,4})\.(\d{1,4})\b")


def pinned_sdk(package: Package) -> tuple[int, int] | None:
    """What its manifest asks for; or, where that leaves a choice, the one version that its lock file has."""
    own, shared, lock = (
        _read(package, path)
        for path in (
            package.folder / "Cargo.toml",
            package.boundary / "Cargo.toml",
            package.boundary / "Cargo.lock",
        )
    )
    for key, entry in _table(own.get("dependencies")).items():
        if _table(entry).get("workspace"):
            entry = _table(_table(shared.get("workspace")).get("dependencies")).get(key)
        entry = entry if isinstance(entry, dict) else {"version": entry}
        if entry.get("package", key) == _SDK and (asked := _version(entry.get("version", entry.get("tag")))):
            return asked
    listed = lock.get("package")
    entries = map(_table, listed if isinstance(listed, list) else ())
    locked = {_version(each.get("version")) for each in entries if each.get("name") == _SDK}
    return locked.pop() if len(locked) == 1 else None


def _read(package: Package, path: Path) -> dict[str, Any]:
    """A file that cannot be read pins nothing."""
    try:
        return tomllib.loads(path.read_text("utf-8-sig")) if path.is_file() and package.holds(path) else {}
    except (OSError, ValueError):
        return {}


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _version(text: object) -> tuple[int, int] | None:
    found = _PIN.match(text) if isinstance(text, str) else None
    return (int(found[1]), int(found[2])) if found else None
