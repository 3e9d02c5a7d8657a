"""Which version of the vendor's SDK Cargo would build a package with."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

import tomli

from rngd_jit.errors import Location, ToolError, warn
from rngd_jit.rust.manifests import Dependency, Manifest, read, table, texts
from rngd_jit.rust.package import Package
from rngd_jit.sdk.versions import NEWEST, RELEASES, Sdk

_SDK = "furiosa-opt-std"
_REFERENCES = ("tag", "branch", "rev")
_NUMBERS = r"([0-9]{1,9})\.([0-9]{1,9})(?:\.([0-9]{1,9}))?"
_COMPARATOR = re.compile(r"([=^~]|[<>]=?|)\s*([0-9]{1,9}(?:\.[0-9]{1,9}){0,2})((?:\.[*xX])*)(?:[-+]\S+)?")

_Version = tuple[int, ...]
_FIRST, _ENDLESS = (0, 0, 0), (1 << 64, 0, 0)


class Pin(NamedTuple):
    sdk: Sdk
    location: Location
    """The line of a manifest that asks for it."""


def pinned_sdk(package: Package) -> Pin | None:
    """None, if the Cargo files that may be read do not say."""
    listed = package.manifest.dependencies(package.workspace)
    named = [each for each in listed if (each.package or each.key) == _SDK]
    asked = min(named, key=lambda each: (each.kind != "normal", each.target is not None), default=None)
    if asked is None:  # another package may pass it on
        versions = {version[:2] for version, _ in _locked(package)}
        return Pin(Sdk(*versions.pop()), package.manifest.line_of(_SDK)) if len(versions) == 1 else None
    version = _resolved(package, asked)
    manifest = package.workspace if asked.is_inherited else package.manifest
    return Pin(Sdk(*version[:2]), manifest.line_of(_SDK)) if version else None


def _resolved(package: Package, asked: Dependency) -> _Version | None:
    if asked.folder and package.holds(asked.folder) and (found := Manifest.at(asked.folder)):
        written = table(found.content, "package").get("version")
        shared = table(package.workspace.content, "workspace", "package").get("version")
        if version := _version(shared if table(written) else written):
            return version
    low, high = _range(asked.entry.get("version"))
    agreeing = [
        version
        for version, source in _locked(package)
        if low <= version < high and _is_same_source(source, asked)
    ]
    if agreeing or (tagged := _version(asked.entry.get("tag"))):
        return max(agreeing) if agreeing else tagged
    allowed = [each for each in RELEASES if low[:2] <= each and (*each, 0) < high]
    if "git" in asked.entry or asked.folder:  # there is only one version to be had, whichever it is
        return low if len(allowed) < 2 and "version" in asked.entry else None
    if len(allowed) > 1 and allowed[-1] == NEWEST:  # it hangs on the day on which Cargo is run
        return None
    return allowed[-1] if allowed else low if low != _FIRST else high


def _is_same_source(source: str, asked: Dependency) -> bool:
    """A lock file's entry is stale if the manifest now names another tag, branch or revision."""
    if "git" not in asked.entry:
        return True
    wanted = {key: asked.entry[key] for key in _REFERENCES if key in asked.entry}
    query = urlsplit(f"?{source.partition('?')[2]}").query
    return source.startswith("git+") and dict(parse_qsl(query)) == wanted


def _range(requirement: object) -> tuple[_Version, _Version]:
    """The least version that it allows, and the least above that which it does not."""
    low: _Version = _FIRST
    high: _Version = _ENDLESS
    for text in requirement.split(",") if isinstance(requirement, str) else ():
        if not (found := _COMPARATOR.fullmatch(text.strip())):
            continue
        sign, parts = found[1] or ("=" if found[3] else "^"), [*map(int, found[2].split("."))]
        leading = next((at + 1 for at, part in enumerate(parts) if part), len(parts))
        fixed = parts[: {"^": leading, "~": 2}.get(sign, 3)]
        first, beyond = (*parts, 0, 0)[:3], (*fixed[:-1], fixed[-1] + 1, 0, 0)[:3]
        if not sign.startswith("<"):
            low = max(low, beyond if sign == ">" else first)
        if not sign.startswith(">"):
            high = min(high, first if sign == "<" else beyond)
    return low, high


def _locked(package: Package) -> Iterator[tuple[_Version, str]]:
    """Each version in the lock file that may be this package's, with its source."""
    listed = _lock(package).get("package")
    entries = [*map(table, listed if isinstance(listed, list) else ())]
    name = table(package.manifest.content, "package").get("name")
    # A package's entry gives a dependency's version only where the file has several.
    own = [used for each in entries if each.get("name") == name for used in texts(each.get("dependencies"))]
    chosen = [used.split()[1:2] for used in own if used.startswith(f"{_SDK} ")]
    for each in entries:
        is_ours = each.get("name") == _SDK and (not chosen or [each.get("version")] in chosen)
        if is_ours and (version := _version(each.get("version"))):
            yield version, str(each.get("source", ""))


def _lock(package: Package) -> dict[str, Any]:
    path = package.boundary / "Cargo.lock"
    try:
        return tomli.loads(read(path)) if path.is_file() and package.holds(path) else {}
    except (ToolError, ValueError, RecursionError) as error:
        warn(f"this file cannot be read, so it decides no SDK: {error}", Location(str(path), 1))
        return {}


def _version(text: object) -> _Version | None:
    found = re.search(_NUMBERS, text) if isinstance(text, str) else None
    return tuple(int(part or 0) for part in found.groups()) if found else None
