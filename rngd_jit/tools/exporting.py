"""Writes a kernel as a Cargo crate, and proves it by reading it back."""

from __future__ import annotations

import contextlib
import inspect
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from rngd_jit import files, mapping
from rngd_jit.analysis.profile import program_of
from rngd_jit.analysis.sameness import check_takes_the_same, first_difference
from rngd_jit.compiler import lower
from rngd_jit.errors import (
    ArgumentError,
    ConstraintError,
    KernelError,
    ToolError,
    UsageError,
    holding_warnings,
    warn,
)
from rngd_jit.runtime import Kernel
from rngd_jit.rust import load_rust
from rngd_jit.rust.writer import crate
from rngd_jit.rust.writer.library import Author, Library
from rngd_jit.rust.writer.respelling import respelled
from rngd_jit.sdk.versions import NEWEST, sdk_named
from rngd_jit.source.program import walk
from rngd_jit.tools import running, vectors


def export(
    kernel: Kernel,
    folder: str | os.PathLike[str],
    sdk: str | None = None,
    *,
    force: bool = False,
    test: bool = True,
    inputs: running.Values = (),
    scalars: Mapping[str, int] | None = None,
    seed: int | None = None,
) -> Path:
    """Writes a Cargo crate for a release of the vendor's SDK, and gives the path of its `src/lib.rs`.

    `sdk` is by default the kernel's own, or else the newest. The crate is read back under that release's
    rules, and must give the same instructions. With `test` it has a host test, which holds the SDK to a run
    here on `inputs`, `scalars` and `seed`, as `run` takes them. A folder that holds anything needs `force`,
    which replaces the crate's files and keeps all others. If anything fails, nothing is written.
    """
    program_of(kernel)
    compiled, target = kernel._compiled, kernel._target
    release = sdk_named(sdk) if sdk is not None else target.sdk if target else NEWEST
    folder = _checked(folder, force)
    if test:
        vectors.check_size(kernel)
    elif inputs or scalars or seed is not None:
        raise UsageError("inputs, scalars and a seed are for the crate's test, which is left out")
    author = Author(compiled.signature, compiled.results, _summary(kernel), _mappings(kernel))
    library = Library(respelled(compiled.source, release), author, release)
    written = {name: text.encode() for name, text in crate.library_files(library).items()}
    _check_not_the_source(library, folder)
    _verify(library, written)
    if test:
        data = vectors.vectors_of(kernel, inputs, scalars, seed)
        written |= {
            crate.TEST: crate.test_text(library, data.scalars, data.outputs).encode(),
            crate.DATA: data.file,
        }
    files.write_tree(folder, written)
    return folder / crate.LIBRARY


def _checked(given: object, force: bool) -> Path:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise UsageError(f"expected the path of a folder, not {given!r}")
    folder = Path(given).expanduser()
    try:
        if os.path.lexists(folder) and not folder.is_dir():
            raise ToolError(f"cannot export to {folder}: it is not a folder")
        if not force and folder.is_dir() and any(folder.iterdir()):
            raise ToolError(
                f"{folder} exists and is not empty; choose another folder, or replace its crate with --force"
            )
    except OSError as error:
        raise ToolError(f"cannot export to {folder}: {error.strerror}") from None
    return folder


def _check_not_the_source(library: Library, folder: Path) -> None:
    sources = {library.source.location.file}
    sources |= {site.file for statement in walk(library.source.body) for site in statement.stack}
    for file in sources:
        if file.endswith(".rs") and Path(file).resolve().is_relative_to((folder / "src").resolve()):
            raise ToolError(
                f"{folder} is the crate of this kernel, whose source would be lost; choose another folder"
            )


def _summary(kernel: Kernel) -> str:
    return inspect.cleandoc(vars(kernel).get("__doc__") or "").partition("\n\n")[0]


def _mappings(kernel: Kernel) -> dict[str, mapping.Mapping]:
    """The variables that a Python kernel sees, which may lend their names to aliases."""
    function = inspect.unwrap(kernel)
    if not inspect.isfunction(function):
        return {}
    seen = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it was never assigned
            seen[name] = cell.cell_contents
    every = [*seen.items(), *function.__globals__.items()]
    return {
        name: value for name, value in every[::-1] if isinstance(value, mapping.Mapping) and name[0] != "_"
    }


def _verify(library: Library, written: dict[str, bytes]) -> None:
    """What the release refuses or doubts is reported at the line of the kernel's own source."""
    ours = lower(library.source)
    with tempfile.TemporaryDirectory() as scratch, holding_warnings() as doubts:
        files.write_tree(Path(scratch), written)
        try:
            again = load_rust(Path(scratch, crate.LIBRARY), library.name, sdk=str(library.sdk)).trace()
            check_takes_the_same(ours, again.trace)
        except KernelError as error:
            message = f"{library.source.name} cannot be exported to SDK {library.sdk}: {error.message}"
            message += "; declare the scalar unsigned, or as an i32" * isinstance(error, ArgumentError)
            raise ConstraintError(message, library.author_of(error.location)) from None
    if found := first_difference(ours, again.trace, library.types.axes):
        raise ConstraintError(
            f"this {found.kind} would not do the same in Rust for SDK {library.sdk}, so nothing is exported. "
            "Spell out its mappings, and avoid a reshape of a tile",
            found.location,
        )
    for location, message in {library.author_of(where): text for text, where in doubts}.items():
        warn(message, location)
