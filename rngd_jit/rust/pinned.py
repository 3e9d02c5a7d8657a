"""Which version of the vendor's SDK a package is written for."""

from __future__ import annotations

import re
from typing import Any

import tomli

from rngd_jit.errors import ToolError
from rngd_jit.rust.manifests import read, table
from rngd_jit.rust.package import Package
from rngd_jit.sdk.versions import Sdk

_SDK = "furiosa-opt-std"
_PIN = re.compile(r"\s*[=^~v]?\s*(\d{1,4})\.(\d{1,4})\b")


def pinned_sdk(package: Package) -> Sdk | None:
    """What its manifest asks for; or, where that leaves a choice, the one version that its lock file has."""
    for key, entry in table(package.manifest.content, "dependencies").items():
        if table(entry).get("workspace"):
            entry = table(package.workspace.content, "workspace", "dependencies").get(key)
        entry = entry if isinstance(entry, dict) else {"version": entry}
        if entry.get("package", key) == _SDK and (asked := _version(entry.get("version", entry.get("tag")))):
            return asked
    listed = _lock(package).get("package")
    entries = map(table, listed if isinstance(listed, list) else ())
    locked = {_version(each.get("version")) for each in entries if each.get("name") == _SDK}
    return locked.pop() if len(locked) == 1 else None


def _lock(package: Package) -> dict[str, Any]:
    """One that cannot be read pins nothing."""
    path = package.boundary / "Cargo.lock"
    try:
        return tomli.loads(read(path)) if path.is_file() and package.holds(path) else {}
    except (ToolError, ValueError):
        return {}


def _version(text: object) -> Sdk | None:
    found = _PIN.match(text) if isinstance(text, str) else None
    return Sdk(int(found[1]), int(found[2])) if found else None
