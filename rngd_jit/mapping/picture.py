"""What `draw` gives."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from rngd_jit import figures, files
from rngd_jit.errors import UsageError
from rngd_jit.mapping.sheet import Sheet

Where = str | os.PathLike[str] | None


class Picture:
    """Which cell lies where. A notebook shows it, and `save` writes it. It needs the extra `plot`."""

    def __init__(self, sheets: Sequence[Sheet]) -> None:
        self._sheets = sheets

    def save(self, path: Where) -> Self:
        """Writes an `.svg` or a `.png` file."""
        if path is not None:
            if not isinstance(path, str | os.PathLike):
                raise UsageError(f"expected the path of an .svg or .png file, not {path!r}")
            files.check_target(path := Path(path), (".svg", ".png"))
            files.write_together([(path, self._encoded(path.suffix[1:].lower()))])
        return self

    def __add__(self, other: Picture) -> Picture:
        """One above the other."""
        return Picture([*self._sheets, *other._sheets])

    def __bool__(self) -> bool:
        return bool(self._sheets)

    def _encoded(self, file_format: str) -> bytes:
        figures.check_can_draw()
        from rngd_jit.mapping.painting import painted

        return figures.encoded(painted(self._sheets), file_format)

    def _repr_svg_(self) -> str:
        return self._encoded("svg").decode()

    def __repr__(self) -> str:
        return f"<Picture of {'; '.join(sheet.title for sheet in self._sheets)}>"


def svg_if_possible(draw: Callable[[], Picture]) -> str | None:
    """For what a notebook can also show as text."""
    return draw()._repr_svg_() if figures.can_draw() else None
