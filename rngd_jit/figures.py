"""What all pictures share. matplotlib is an extra, and slow to import."""

from __future__ import annotations

import io
from importlib.util import find_spec
from typing import TYPE_CHECKING

from rngd_jit.errors import ToolError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def can_draw() -> bool:
    return find_spec("matplotlib") is not None


def check_can_draw() -> None:
    if not can_draw():
        raise ToolError("a plot needs matplotlib: pip install 'rngd-jit[plot]'")


def encoded(figure: Figure, file_format: str) -> bytes:
    """As `png` or `svg`. The same figure gives the same bytes, and an SVG's text can be searched."""
    from matplotlib import rc_context

    data = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "rngd-jit"}):
        figure.savefig(data, format=file_format, dpi=100, metadata={"Date": None})
    return data.getvalue()
