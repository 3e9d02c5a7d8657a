"""Fits text to the width of a report."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Iterable

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from rngd_jit.errors import Location
from rngd_jit.text import printable
from rngd_jit.timing import Span
from rngd_jit.timing.report import WIDTH

_FILE_COLUMNS = 24


def clip(text: str, width: int = WIDTH) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, width - 3) + "..."


def wrap(text: str, indent: str = "  ") -> str:
    """Lines that fit, also where characters are two columns wide."""
    if cell_len(text) <= WIDTH - len(indent):
        return text
    lines = Text(text).wrap(Console(), WIDTH - len(indent), overflow="fold")
    return f"\n{indent}".join(line.plain.rstrip() for line in lines)


BAND = "band: nine times in ten, the real cycles lie within it."


def band_cell(band: tuple[int, int]) -> str:
    """A band as a table's cell."""
    return f"{band[0]:,}-{band[1]:,}"


def source(place: Span | Location) -> str:
    """Nothing, for what the vendor's compiler adds of its own."""
    if not place.line:
        return ""
    return f"{clip(printable(os.path.basename(place.file)), _FILE_COLUMNS)}:{place.line}"


def paragraphs(lines: Iterable[str], indent: str = "    ") -> str:
    """Printable lines, folded to the width of a report."""
    return "\n".join(
        textwrap.fill(printable(line), WIDTH, subsequent_indent=indent, break_on_hyphens=False)
        for line in lines
    )
