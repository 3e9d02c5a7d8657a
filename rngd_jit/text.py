"""Shows names, labels and source lines as the text that they are, whatever they hold."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import Any

Row = Sequence[str | int]

_HTML_ROWS = 200
"""More would bloat a notebook, and a loop can issue thousands."""


class Lines(str):
    """A text that IPython shows as it would be printed, and not as a literal."""

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))


def printable(text: str) -> str:
    """With control characters spelt as escapes, so that it stays on one line and steers no terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def html_table(caption: str, header: Sequence[str], alignment: str, rows: Sequence[Row]) -> str:
    """A table for Jupyter. `alignment` has `<` or `>` for each column."""

    def line(tag: str, row: Row) -> str:
        texts = (f"{cell:,}" if isinstance(cell, int) else html.escape(printable(cell)) for cell in row)
        sides = ("left" if side == "<" else "right" for side in alignment)
        cells = zip(texts, sides, strict=True)
        return f"<tr>{''.join(f'<{tag} style={_align(side)}>{text}</{tag}>' for text, side in cells)}</tr>"

    if len(rows) > _HTML_ROWS:
        caption += f" (the first {_HTML_ROWS} rows of {len(rows):,}; print() shows all)"
    body = "".join(line("td", row) for row in rows[:_HTML_ROWS])
    # Without these classes, Jupyter typesets whatever lies between two dollar signs.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f'<caption style="caption-side:top;text-align:left">{html.escape(printable(caption))}</caption>'
        f"<thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"
    )


def _align(side: str) -> str:
    return f'"text-align:{side}"'
