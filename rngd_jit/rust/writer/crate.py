"""The files of an exported crate."""

from __future__ import annotations

from rngd_jit.rust.writer.host import HostTest, template
from rngd_jit.rust.writer.library import Library

LIBRARY, TEST, DATA = "src/lib.rs", "tests/agreement.rs", "tests/agreement.safetensors"
_TOOLCHAIN = '[toolchain]\nchannel = "nightly-2026-05-01"\ncomponents = ["rustfmt", "clippy"]\n'
"""Every release asks for this one."""


def _name(library: Library) -> str:
    """The kernel's own could be that of a crate which this one uses."""
    return f"{library.name.strip('_').lstrip('0123456789_') or 'device'}_kernel"


def library_files(library: Library) -> dict[str, str]:
    return {
        "Cargo.toml": template("Cargo.toml.in").substitute(name=_name(library), sdk=library.sdk),
        "rust-toolchain.toml": _TOOLCHAIN,
        "rustfmt.toml": "max_width = 120\n",
        ".gitignore": "target/\n",
        LIBRARY: library.text,
    }


def test_text(library: Library, scalars: dict[str, int], outputs: list[str]) -> str:
    return HostTest(library, _name(library), scalars, outputs).text()
