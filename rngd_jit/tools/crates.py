"""Rust kernels for the tools: `file.rs:name`, Cargo features, and every device function of a crate."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from rngd_jit.errors import UsageError
from rngd_jit.runtime import Kernel
from rngd_jit.rust import device_functions, feature_names, load_rust

_SPEC = re.compile(r"(?P<file>.*\.rs)(?::(?P<name>[^/\\]*))?", re.S)
LISTED = 12
"""Of a crate's functions in a message."""


def split(spec: str) -> tuple[Path, str] | None:
    """The file and the name, which may be empty, of `file.rs:module::name`; None if `spec` is not Rust."""
    found = _SPEC.fullmatch(spec)
    return (Path(found["file"]).expanduser(), found["name"] or "") if found else None


def functions(path: Path, features: Sequence[str] = ()) -> list[str]:
    """The device functions of the crate that holds `path`."""
    _check_readable(path)
    return device_functions(path, features)


def maker(path: Path, name: str, always: Sequence[str] = ()) -> Callable[..., Kernel]:
    """A function that reads the kernel. Its one setting, `features`, is what diff and sweep can vary."""
    _check_readable(path)
    if not name:
        names = functions(path, always)
        if not names:
            raise UsageError(f"{path} has no #[device] function")
        more = f" and {len(names) - LISTED} more" if len(names) > LISTED else ""
        raise UsageError(
            f"name a kernel, as in {path}:{names[0]}. "
            f"Its device functions are: {', '.join(names[:LISTED])}{more}"
        )

    def read(features: object = ()) -> Kernel:
        return load_rust(path, name, feature_names(always) + feature_names(features))

    read.__name__ = name
    return read


def _check_readable(path: Path) -> None:
    if not path.is_file():
        raise UsageError(f"there is no file {str(path)!r}. A Rust kernel is named as file.rs:name")
