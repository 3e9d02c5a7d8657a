"""Writes files whole or not at all."""

from __future__ import annotations

import secrets
import shutil
from pathlib import Path


def write_whole(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one, never a part. A link is followed, and permissions stay."""
    path = path.resolve()
    draft = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        draft.write_bytes(data)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
