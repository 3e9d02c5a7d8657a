"""Rust kernels for the tools: `file.rs:name`, Cargo features, and every device function of a crate."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from rngd_jit.errors import UsageError
from rngd_jit.runtime import Kernel
from rngd_jit.rust import check_generics, feature_names, generics_by_function, load_rust

_SPEC = re.compile(r"(?P<file>.*\.rs)(?::(?P<name>[^/\\]*))?", re.S)
LISTED = 12
"""Of a crate's functions in a message."""
SETTINGS = ("features", "sdk")
"""Those of every Rust kernel. Any other is a generic parameter."""


def split(spec: str) -> tuple[Path, str] | None:
    """The file and the name, which may be empty, of `file.rs:module::name`; None if `spec` is not Rust."""
    found = _SPEC.fullmatch(spec)
    return (Path(found["file"]).expanduser(), found["name"] or "") if found else None


def functions(path: Path, features: Sequence[str] = ()) -> dict[str, list[str]]:
    """The device functions of the crate that holds `path`, each with its generic parameters."""
    _check_readable(path)
    return generics_by_function(path, features)


class Maker:
    """Reads one device function. Its arguments are the settings that diff and sweep can vary."""

    def __init__(self, path: Path, name: str, always: Sequence[str] = ()) -> None:
        _check_readable(path)
        if not name:
            names = list(functions(path, always))
            if not names:
                raise UsageError(f"{path} has no #[device] function")
            more = f" and {len(names) - LISTED} more" if len(names) > LISTED else ""
            raise UsageError(
                f"name a kernel, as in {path}:{names[0]}. "
                f"Its device functions are: {', '.join(names[:LISTED])}{more}"
            )
        self._path, self.__name__, self._always = path, name, feature_names(always)

    def __call__(self, /, features: object = (), sdk: str | None = None, **generics: object) -> Kernel:
        chosen = self._always + feature_names(features)
        return load_rust(self._path, self.__name__, chosen, sdk=sdk, generics=generics)

    def check_names(self, names: Collection[str]) -> None:
        """Refuses settings that no values would make right."""
        if "features" not in names:  # they may choose another function
            generics = [name for name in names if name not in SETTINGS]
            check_generics(self._path, self.__name__, self._always, generics)


def listed_values(text: str) -> list[str]:
    """Rust texts between commas. A comma inside brackets, or inside a type's `<...>`, parts nothing."""
    values, start, depth, angles = [], 0, 0, 0
    for found in re.finditer(r"<<|[][(){}<>,]", text):
        if found[0] in ("<", ">") and not depth:
            angles = max(0, angles + (1 if found[0] == "<" else -1))
        depth += (found[0] in "([{") - (found[0] in ")]}")
        if found[0] == "," and not depth and not angles:
            values.append(text[start : found.start()].strip())
            start = found.end()
    return [each for each in (*values, text[start:].strip()) if each]


def _check_readable(path: Path) -> None:
    if not path.is_file():
        raise UsageError(f"there is no file {str(path)!r}. A Rust kernel is named as file.rs:name")
