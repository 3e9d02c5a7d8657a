"""Reads the vendor's notation: `A / 8 # 256, [B, C] #{0} 16`."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from rngd_jit.errors import MappingError

M = TypeVar("M")

MAX_DEPTH = 64
_TOKEN = re.compile(r"m!?\[|#\s*\{\s*[0!*]\s*\}|\w+|\S")
_CLOSERS = {"[": "]", "m[": "]", "m![": "]", "(": ")", "{": "}"}


def parse(
    text: str, axes: dict[str, M], make: Callable[[Any], M], operators: dict[str, Callable[[M, Any], M]]
) -> M:
    """`make` turns a number, or a tuple of mappings, into a mapping."""
    if not isinstance(text, str):
        raise MappingError(f"a mapping is read from text, such as 'A / 8, A % 8', not from {text!r}")
    return _Parser(text, axes, make, operators).sequence(closer="", depth=0)


class _Parser(Generic[M]):
    def __init__(
        self,
        text: str,
        axes: dict[str, M],
        make: Callable[[Any], M],
        operators: dict[str, Callable[[M, Any], M]],
    ) -> None:
        self.text, self.axes, self.make, self.operators = text, axes, make, operators
        self.tokens = ["", *("".join(token.split()) for token in reversed(_TOKEN.findall(text)))]

    def sequence(self, closer: str, depth: int) -> M:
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
        return self.make(tuple(parts))

    def term(self, depth: int) -> M:
        mapping = self.make(self.atom(depth))
        while self.tokens[-1] in self.operators:
            mapping = self.operators[self.tokens.pop()](mapping, self.atom(depth))
        return mapping

    def atom(self, depth: int) -> M | int:
        if self.tokens[-1] in _CLOSERS:
            return self.sequence(_CLOSERS[self.tokens.pop()], depth + 1)
        if self.tokens[-1] in self.axes:
            return self.axes[self.tokens.pop()]
        if not re.fullmatch(r"[0-9](_?[0-9]){0,18}", self.tokens[-1]):
            raise self.expected(f"a number or one of the axes given ({', '.join(self.axes) or 'none'})")
        return int(self.tokens.pop())

    def expected(self, wanted: str) -> MappingError:
        found = f"`{self.tokens[-1]}`" if self.tokens[-1] else "the end"
        return MappingError(f"cannot read the mapping {self.text!r}: expected {wanted}, found {found}")
