"""A dependency graph as SVG, for a notebook: a column for each queue, and a row for each instruction."""

from __future__ import annotations

import html
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rngd_jit.reports.lines import clip
from rngd_jit.text import printable

FILLS = {"dma": "#d6e6f5", "sub": "#fdebc8", "main": "#d3eedd", "core": "#eeeeee"}
STYLES = {"data": "solid", "memory": "dashed", "queue": "dotted", "sync": "dotted", "barrier": "dotted"}
RED = "#c1121f"
MOST_NODES = 200

_DASHES = {"solid": "none", "dashed": "6 4", "dotted": "2 3"}
_COLUMNS = 32
"""Of text in a node."""
_WIDTH, _HEIGHT, _GAP, _LEAD, _LINE = 220, 60, 44, 12, 13
"""In pixels: a node, the room between columns and between rows, and a line of text."""


class Node(NamedTuple):
    queue: str
    lines: Sequence[str]
    critical: bool


class Edge(NamedTuple):
    source: int
    target: int
    cause: str
    critical: bool


def _texts(lines: Sequence[str], x: int, y: int, columns: int) -> Iterator[str]:
    for row, line in enumerate(lines, 1):
        yield f'<text x="{x}" y="{y + row * _LINE}">{html.escape(clip(printable(line), columns))}</text>'


def _stroke(critical: bool) -> str:
    return f'stroke="{RED}" stroke-width="2.5"' if critical else 'stroke="#555"'


def _curve(source: tuple[int, int], target: tuple[int, int]) -> str:
    """Between two nodes, given by their top left corners. It ends in a dot at the one that waits."""
    (x0, y0), (x1, y1) = source, target
    y0, y1 = y0 + _HEIGHT * 2 // 3, y1 + _HEIGHT // 3
    if x0 == x1:
        bend = x0 - min(_GAP, 10 + abs(y1 - y0) // 12)
    else:
        x0, x1 = (x0 + _WIDTH, x1) if x0 < x1 else (x0, x1 + _WIDTH)
        bend = (x0 + x1) // 2
    return f"M{x0} {y0}C{bend} {y0} {bend} {y1} {x1} {y1}"


def svg(caption: Sequence[str], nodes: Sequence[Node], edges: Sequence[Edge]) -> str:
    if len(nodes) > MOST_NODES:
        caption = [
            *caption,
            f"the first {MOST_NODES} instructions of {len(nodes):,}; print() gives all as DOT",
        ]
        nodes = nodes[:MOST_NODES]
    queues = [queue for queue in FILLS if any(node.queue == queue for node in nodes)]
    top = (len(caption) + 1) * _LINE
    corners = [
        (_GAP + queues.index(node.queue) * (_WIDTH + _GAP), top + row * (_HEIGHT + _LEAD))
        for row, node in enumerate(nodes)
    ]
    width, height = _GAP + max(3, len(queues)) * (_WIDTH + _GAP), top + len(nodes) * (_HEIGHT + _LEAD)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="monospace" font-size="11">',
        '<marker id="rngd-jit-waits" overflow="visible" markerUnits="userSpaceOnUse">'
        '<circle r="4" fill="#555"/></marker>',
        '<rect width="100%" height="100%" fill="white"/>',
        *_texts(caption, _GAP, 0, 3 * _COLUMNS),
    ]
    parts += (
        f'<path d="{_curve(corners[edge.source], corners[edge.target])}" fill="none" '
        f'{_stroke(edge.critical)} stroke-dasharray="{_DASHES[STYLES[edge.cause]]}" '
        'marker-end="url(#rngd-jit-waits)"/>'
        for edge in edges
        if max(edge.source, edge.target) < len(nodes)
    )
    for node, (x, y) in zip(nodes, corners, strict=True):
        box = f'x="{x}" y="{y}" width="{_WIDTH}" height="{_HEIGHT}" rx="6"'
        parts.append(f'<rect {box} fill="{FILLS[node.queue]}" {_stroke(node.critical)}/>')
        parts += _texts(node.lines, x + 5, y + 2, _COLUMNS)
    return "\n".join([*parts, "</svg>"])
