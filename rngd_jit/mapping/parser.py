"""Reads the vendor's notation: `A / 8 # 256, [B, C] #{0} 16`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial

from rngd_jit.errors import MappingError
from rngd_jit.mapping.expression import Axis, Mapping, m, pad, resize
from rngd_jit.mapping.terms import Padding

MAX_DEPTH = 64
_TOKEN = re.compile(r"m!?\[|#\s*\{\s*[0!*]\s*\}|\w+|\S")
_OPERATORS: dict[str, Callable[[Mapping, int], Mapping]] = {
    "/": Mapping.__truediv__,
    "%": Mapping.__mod__,
    "=": resize,
    "#{*}": pad,
    **{f"#{kind.value}": partial(pad, kind=kind) for kind in Padding},
}
_CLOSERS = {"[": "]", "m[": "]", "m![": "]", "(": ")", "{": "}"}


def parse(text: str, axes: Sequence[Axis]) -> Mapping:
    if not isinstance(text, str):
        raise MappingError(f"a mapping is read from text, such as 'A / 8, A % 8', not from {text!r}")
    for axis in axes:
        if not isinstance(axis, Axis):
            raise MappingError(f"the text is followed by its axes, one argument each, not by {axis!r}")
    return _Parser(text, axes).sequence(closer="", depth=0)


class _Parser:
    def __init__(self, text: str, axes: Sequence[Axis]) -> None:
        self.text = text
        self.axes = {axis.name: axis for axis in axes}
        self.tokens = ["", *("".join(token.split()) for token in reversed(_TOKEN.findall(text)))]

    def sequence(self, closer: str, depth: int) -> Mapping:
        if depth > MAX_DEPTH:
            raise MappingError(f"a mapping's brackets may nest {MAX_DEPTH} deep, and these go deeper")
        parts = [self.term(depth)]
        while self.tokens[-1] == ",":
            self.tokens.pop()
            if self.tokens[-1] != closer:
                parts.append(self.term(depth))
        if self.tokens[-1] != closer:
            raise self.expected(f"`{closer}`" if closer else "a comma or one of / % # =")
        self.tokens.pop()
        return m[tuple(parts)]

    def term(self, depth: int) -> Mapping:
        mapping: Mapping
        if self.tokens[-1] in _CLOSERS:
            mapping = self.sequence(_CLOSERS[self.tokens.pop()], depth + 1)
        elif self.tokens[-1] in self.axes:
            mapping = self.axes[self.tokens.pop()]
        else:
            mapping = m[self.number(f"a number or one of the axes given ({', '.join(self.axes) or 'none'})")]
        while self.tokens[-1] in _OPERATORS:
            mapping = _OPERATORS[self.tokens.pop()](mapping, self.number("a number"))
        return mapping

    def number(self, wanted: str) -> int:
        if not re.fullmatch(r"[0-9](_?[0-9]){0,18}", self.tokens[-1]):
            raise self.expected(wanted)
        return int(self.tokens.pop())

    def expected(self, wanted: str) -> MappingError:
        found = f"`{self.tokens[-1]}`" if self.tokens[-1] else "the end"
        return MappingError(f"cannot read the mapping {self.text!r}: expected {wanted}, found {found}")
