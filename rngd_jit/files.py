"""Writes files whole or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rngd_jit.errors import ToolError, UsageError


@contextmanager
def _drafted(path: Path, data: bytes) -> Iterator[Path]:
    """A complete file beside `path`, ready to take its place."""
    draft = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        draft.write_bytes(data)
        if path.exists():
            shutil.copymode(path, draft)
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one, never a part. A link is followed, and permissions stay."""
    path = path.resolve()
    with _drafted(path, data) as draft:
        draft.replace(path)


def check_target(path: Path, suffixes: Sequence[str] = ()) -> None:
    """Refuses a file that plainly cannot be written, before any work is done for it."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise UsageError(f"cannot tell the format of {path}: its name must end in {' or '.join(suffixes)}")
    if not os.path.isdir(path.parent):
        raise ToolError(f"cannot write {path}: there is no folder {path.parent}")


def write_together(files: Sequence[tuple[Path, bytes]]) -> None:
    """As `write_whole`, but no file changes until all have been drafted. Raises a `ToolError`."""
    drafts: dict[Path, Path] = {}
    try:
        with ExitStack() as stack:
            for path, data in files:
                target = Path(os.path.realpath(path))
                if target in drafts:
                    raise UsageError(f"{path} is named for two outputs: give each a file of its own")
                if path.exists() and not path.is_file():
                    raise ToolError(f"cannot write {path}: it is a directory or a device, not a file")
                drafts[target] = stack.enter_context(_drafted(target, data))
            for path, draft in drafts.items():
                draft.replace(path)
    except OSError as error:
        raise ToolError(f"cannot write {path}: {error.strerror}") from None


def write_tree(folder: Path, files: Mapping[str, bytes]) -> None:
    """`write_together` for paths inside a folder. If it fails, the folders that it made are gone too."""
    paths = [(folder / name, data) for name, data in files.items()]
    with ExitStack() as undo:
        try:
            for parent in (each for path, _ in paths for each in reversed(path.parents)):
                if not parent.is_dir():
                    parent.mkdir()
                    undo.callback(shutil.rmtree, parent, ignore_errors=True)
        except OSError as error:
            raise ToolError(f"cannot make the folder {parent}: {error.strerror}") from None
        write_together(paths)
        undo.pop_all()
