"""Lays out lines of Rust much as `rustfmt` does, and keeps the author's line for each."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rngd_jit.errors import Location

WIDTH = 120
"""That of the vendor's own code."""
INDENT = "    "
_CHAIN_WIDTH = 72


class Link(NamedTuple):
    """Part of a chain, such as `.fetch::<m![A], m![B]>()`, and the step that it is."""

    text: str
    location: Location | None = None


class Page:
    def __init__(self, depth: int = 0) -> None:
        self.lines: list[Link] = []
        self._depth = depth

    def add(self, text: str, location: Location | None = None) -> None:
        self.lines.append(Link(INDENT * self._depth + text if text else "", location))

    def gap(self) -> None:
        """An empty line, unless there is one or a block has just opened."""
        if self.lines and (last := self.lines[-1].text) and not last.endswith("{") and "// " not in last:
            self.add("")

    @contextmanager
    def block(self, opening: str, location: Location | None = None) -> Iterator[None]:
        self.add(f"{opening} {{", location)
        self._depth += 1
        yield
        self._depth -= 1
        self._trim()
        self.add("}")

    def reopen(self) -> None:
        """Takes back the end of the last block, for an `else`."""
        self._trim()
        self.lines.pop()

    def without_last_gap(self) -> list[Link]:
        self._trim()
        return self.lines

    def _trim(self) -> None:
        if self.lines and not self.lines[-1].text:
            self.lines.pop()

    def chain(self, start: str, links: list[Link], end: str = ";", is_unsafe: bool = False) -> None:
        """`start` is empty, or ends in ` = `."""
        whole, location = "".join(link.text for link in links), links[-1].location
        room = WIDTH - len(INDENT) * self._depth
        is_short = len(whole) <= _CHAIN_WIDTH or len(links) <= 2
        whole = f"unsafe {{ {whole} }}" if is_unsafe else whole
        if is_short and (len(start + whole + end) <= room or not start):
            self.add(start + whole + end, location)
        elif is_short and len(INDENT + whole + end) <= room:
            self.add(start.rstrip(), location)
            self.add(INDENT + whole + end, location)
        elif is_unsafe:
            with self.block(f"{start}unsafe", location):
                self.chain("", links, "")
            self.lines[-1] = Link(self.lines[-1].text + end)
        else:
            self._broken(start, links, end)

    def _broken(self, start: str, links: list[Link], end: str) -> None:
        head, *rest = links
        if not start and len(head.text) <= len(INDENT):
            head = Link(head.text + rest[0].text, rest.pop(0).location)
        is_long = len(rest) > 3
        if is_long:
            self.gap()
        self.add(start + head.text, head.location or links[-1].location)
        for at, link in enumerate(rest, 1):
            for line in _fitted(link.text, end * (at == len(rest)), WIDTH - len(INDENT) * (self._depth + 1)):
                self.add(INDENT + line, link.location)
        if is_long:
            self.add("")


def _fitted(call: str, end: str, room: int) -> list[str]:
    """A call that is too long gets a line for each argument, and such an argument one for each method."""
    opening, _, arguments = call.partition("(")
    if len(call + end) <= room or len(arguments) <= 1 or not arguments.endswith(")"):
        return [call + end]
    lines = [f"{opening}("]
    for argument in _cut(arguments[:-1], ", "):
        first, *methods = _cut(argument, ".") if len(f"{INDENT}{argument},") > room else [argument]
        lines += [INDENT + line for line in _fitted(first, "", room - len(INDENT))]
        lines += [f"{INDENT * 2}.{method}" for method in methods]
        lines[-1] += ","
    return [*lines, f"){end}"]


def _cut(text: str, separator: str) -> list[str]:
    """At each separator that no bracket encloses."""
    parts: list[str] = []
    for piece in text.split(separator):
        if parts and sum(map(parts[-1].count, "([{<")) > sum(map(parts[-1].count, ")]}>")):
            parts[-1] += separator + piece
        else:
            parts.append(piece)
    return parts
