"""Mappings as Rust writes them: the notation of `m!`, and the types that it stands for."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from rngd_jit.errors import located
from rngd_jit.mapping import Mapping, Padding, as_mapping, m, pad, resize
from rngd_jit.rust.names import Item, Scope
from rngd_jit.rust.releases import hold
from rngd_jit.rust.syntax import Node, Token, split
from rngd_jit.rust.values import Type, Unfinished, Variable, constant_of, known
from rngd_jit.sdk.versions import V0_7, V0_8, since, until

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


def written(name: str, given: Sequence[Type], node: Node) -> Type:
    """A type such as `Stride<A, Broadcast<4>>`, whose factor is a number before SDK 0.8."""
    if name not in _SIGNS.values() or len(given) < 2:
        return constructed(name, given, node)
    factor = given[1]
    if isinstance(factor, Unfinished) or isinstance(known(factor), Mapping):
        hold(f"`{name}` takes a number as its factor; a mapping there needs SDK 0.8", until(V0_7), node)
        factor = _size(factor)
    elif known(factor) is not None:
        hold(f"`{name}` takes a mapping as its factor: write `Broadcast<N>` for `N`", since(V0_8), node)
    return constructed(name, [given[0], factor, *given[2:]], node)


def _size(factor: Type) -> Type:
    """A size says nothing of which axis has it, so only a broadcast's can be inferred."""
    if isinstance(mapping := known(factor), Mapping):
        return mapping.size
    if isinstance(factor, Unfinished) and not factor.sign:
        return factor.operands[0]
    return Unfinished("size", (factor,), _size)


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
        term, rest = self._atom(tokens[0]), tokens[1:]
        while rest:
            sign, fill = rest.pop(0).text, list[Padding | None]()
            if sign == "#" and len(rest) > 1 and rest[1].text not in _SIGNS:
                fill = [_PADDINGS.get("".join(token.text for token in rest.pop(0).inside))]
            if sign not in _SIGNS or None in fill or not rest:
                raise self.call.error(
                    f"cannot read `{self.call.brief}`: a term goes on with / % = or #, and a factor"
                )
            term = constructed(_SIGNS[sign], [term, self._factor(rest.pop(0)), *fill], self.call)
        return term

    def _atom(self, token: Token) -> Type:
        if token.text in ("(", "["):
            return self.mapping(token.inside)
        if token.text[0].isdigit():
            return constructed("Broadcast", [self._count(token)], self.call)
        named = self.reader.parsed(token.inside if token.text == "{" else [token], "ty", self.call)
        return constructed("Symbol", [self.reader.type(named, self.scope)], self.call)

    def _factor(self, token: Token) -> Type:
        if token.text == "{" or token.text[0].isdigit() or not self._is_mapping(token):
            return self._count(token)
        hold(
            "a factor in `m!` is a number or a `{ constant }`, such as `{ B::SIZE }`; an axis or a mapping "
            "there needs SDK 0.8",
            until(V0_7),
            self.call,
        )
        return _size(self._atom(token))

    def _is_mapping(self, token: Token) -> bool:
        """And no constant expression, which is also read without its braces."""
        first, *rest = token.inside or [token]
        if token.text == "[" or first.text == "{" or any(each.text in ("#", ",", "=") for each in rest):
            return True
        if first.inside:
            return self._is_mapping(first)
        found = None if rest and rest[0].text == "::" else self.scope.find("type", first.text)
        return isinstance(found, Item) or (isinstance(found, Variable) and found.kind is None)

    def _count(self, token: Token) -> Type:
        if token.text.isdecimal() and len(token.text) < 20:
            return int(token.text)
        return self.reader.const_argument(self.reader.parsed([token], "expr", self.call), self.scope, "usize")
