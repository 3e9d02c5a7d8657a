"""Mappings as Rust writes them: the notation of `m!`, and the types that it stands for."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from rngd_jit.errors import located
from rngd_jit.mapping import Mapping, Padding, as_mapping, m, pad, resize
from rngd_jit.rust.names import Scope
from rngd_jit.rust.syntax import Node, Token, split
from rngd_jit.rust.values import Type, Unfinished, constant_of, known

_PADDINGS = {"*": Padding.Top, "!": Padding.Bottom, "0": Padding.Zero}
_SIGNS = {"/": "Stride", "%": "Modulo", "=": "Resize", "#": "Padding"}
_MADE_BY = {name: sign for sign, name in _SIGNS.items()} | {"Pair": ",", "Broadcast": ""}

CONSTRUCTORS: dict[str, tuple[tuple[type, ...], Callable[..., Any]]] = {
    "Identity": ((), lambda: 1),
    "Broadcast": ((int,), lambda size: size),
    "Symbol": ((Mapping,), lambda axis: axis),
    "Pair": ((Mapping, Mapping), lambda outer, inner: m[outer, inner]),
    "Stride": ((Mapping, int), lambda term, step: term / step),
    "Modulo": ((Mapping, int), lambda term, size: term % size),
    "Resize": ((Mapping, int), resize),
    "Padding": ((Mapping, int, Padding), pad),
}
"""The SDK's mapping types: what each takes, and what it makes of that."""


def constructed(name: str, given: Sequence[Type], node: Node) -> Type:
    kinds, make = CONSTRUCTORS[name]
    arguments = [*given, Padding.Top] if name == "Padding" and len(given) == 2 else given
    if len(arguments) != len(kinds):
        raise node.error(f"`{name}` takes {len(kinds)} type arguments, not {len(given)}")
    if any(known(each) is None for each in arguments):
        if name == "Symbol":
            return arguments[0]
        fill = known(arguments[2]) if name == "Padding" else None
        sign = _MADE_BY[name] + (fill.value if isinstance(fill, Padding) else "")
        return Unfinished(sign, tuple(arguments), lambda *operands: constructed(name, operands, node))
    with located(node.location):
        return as_mapping(make(*(_part(*pair, node) for pair in zip(arguments, kinds, strict=True))))


def _part(given: Type, kind: type, node: Node) -> Any:
    if not isinstance(given := constant_of(known(given), "usize", node), kind):
        wanted = {Mapping: "an axis or a mapping", int: "a number", Padding: "a PaddingKind"}[kind]
        raise node.error(f"`{node.brief}` holds something else where it needs {wanted}")
    return given


class _Reader(Protocol):
    """Reads the types and constants inside a mapping."""

    def parsed(self, tokens: Sequence[Token], kind: str, node: Node) -> Node: ...
    def type(self, node: Node | None, scope: Scope) -> Type: ...
    def const_argument(self, node: Node, scope: Scope, kind: str | None) -> Type: ...


class Notation(NamedTuple):
    """Reads the tokens of one call of `m!`."""

    reader: _Reader
    scope: Scope
    call: Node

    def mapping(self, tokens: Sequence[Token]) -> Type:
        runs = split(tokens)
        if not runs or not all(runs):
            raise self.call.error(f"`{self.call.brief}` has an empty term; one position is `m![1]`")
        with located(self.call.location):
            terms = list(map(self._term, runs))
            if len(terms) > 1 and all(isinstance(term, Mapping) for term in terms):
                return m[tuple(terms)]
        return functools.reduce(
            lambda inner, outer: constructed("Pair", [outer, inner], self.call), terms[::-1]
        )

    def _term(self, tokens: list[Token]) -> Type:
        head, *rest = tokens
        if head.text in ("(", "["):
            term = self.mapping(head.inside)
        elif head.text[0].isdigit():
            term = constructed("Broadcast", [self._count(head)], self.call)
        else:
            named = self.reader.parsed(head.inside if head.text == "{" else [head], "ty", self.call)
            term = constructed("Symbol", [self.reader.type(named, self.scope)], self.call)
        while rest:
            sign, fill = rest.pop(0).text, list[Padding | None]()
            if sign == "#" and len(rest) > 1 and rest[1].text not in _SIGNS:
                fill = [_PADDINGS.get("".join(token.text for token in rest.pop(0).inside))]
            if sign not in _SIGNS or None in fill or not rest:
                raise self.call.error(
                    f"cannot read `{self.call.brief}`: a term goes on with / % = or #, and a number"
                )
            term = constructed(_SIGNS[sign], [term, self._count(rest.pop(0)), *fill], self.call)
        return term

    def _count(self, token: Token) -> Type:
        if token.text.isdecimal() and len(token.text) < 20:
            return int(token.text)
        return self.reader.const_argument(self.reader.parsed([token], "expr", self.call), self.scope, "usize")
