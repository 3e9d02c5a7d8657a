"""Standard output, which may lack a character or run out of room."""

from __future__ import annotations

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rngd_jit.errors import ToolError

_WRITE_FAILURES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF)


def spell_missing_characters(handler: str) -> None:
    """From now on, those that standard output's encoding lacks go through this handler of `codecs`."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors=handler)


@contextmanager
def results() -> Iterator[None]:
    """Makes a failure to write to standard output a `ToolError`. Files report their own."""
    if sys.stdout is None:
        raise ToolError("cannot write to standard output: it is closed")
    spell_missing_characters("backslashreplace")
    try:
        yield
    except OSError as error:
        if error.filename or error.errno not in _WRITE_FAILURES:
            raise
        # Python would try the rest again as it exits, and report that too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise ToolError(f"cannot write to standard output: {error.strerror}") from None
