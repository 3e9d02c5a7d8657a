"""Finds the type of a `let` from how later statements use its variables, as Rust does."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from typing import Any, NamedTuple

from rngd_jit.errors import KernelError
from rngd_jit.rust import api
from rngd_jit.rust.calls import Calls
from rngd_jit.rust.members import generic_parameters
from rngd_jit.rust.names import Builtin, Item, segments
from rngd_jit.rust.syntax import LimitError, Node
from rngd_jit.rust.values import (
    Closure,
    Compound,
    Record,
    Type,
    Unassigned,
    argument,
    filled,
    is_whole,
    known,
    plain,
    type_of,
    unify,
)
from rngd_jit.rust.variables import Env

_MAX_LINKS = 16
"""How many `let`s in a row a hint is followed through."""


_TAKING_HINTS = ("call_", "macro_", "struct_", "type_cast_")


class _Listing:
    """The statements of a block, and where each name stands in them."""

    def __init__(self, statements: list[Node]) -> None:
        self.statements = statements
        self.positions = {each: at for at, each in enumerate(statements)}
        self.mentions: dict[str, list[tuple[int, Node]]] = {}
        self.declared: dict[str, int] = {}
        """The last statement that declares each name."""
        for at, statement in enumerate(statements):
            for each in statement.walk():
                if each.kind in ("identifier", "shorthand_field_identifier"):
                    self.mentions.setdefault(each.text, []).append((at, each))
                    if _is_declaration(each):
                        self.declared[each.text] = at


class _Rest(NamedTuple):
    """The statements from `start` on, what they can see, and the type that their block should have."""

    listing: _Listing
    start: int
    env: Env
    expected: Type
    answers: dict[Node, Type]
    """For the later `let`s that this question has led to."""
    links: int = 0


class Inference:
    """It only gives hints: a value is still checked wherever a type is written for it."""

    def __init__(self, reader: Calls) -> None:
        self._reader = reader
        self._listings: dict[Node, _Listing] = {}

    def type_of_let(self, let: Node, env: Env, expected: Type, is_needed: bool) -> Type:
        kind = self._reader.type(let.get("type"), env.scope)
        if is_whole(kind) or not (is_needed or self._may_need_type(let["value"], env)):
            return kind
        return self._of_let(let, self._after(let, env, expected, {}, 0))

    def _after(self, let: Node, env: Env, expected: Type, answers: dict[Node, Type], links: int) -> _Rest:
        block = let.parent or let
        if block not in self._listings:
            self._listings[block] = _Listing(self._reader.bodies.listed(block, env.scope))
        listing = self._listings[block]
        return _Rest(
            listing, listing.positions.get(let, len(listing.positions)) + 1, env, expected, answers, links
        )

    def _of_let(self, let: Node, rest: _Rest) -> Type:
        if let not in rest.answers:
            kind = self._reader.type(let.get("type"), rest.env.scope)
            if not is_whole(kind) and rest.links < _MAX_LINKS:
                kind = filled(kind, self._of_pattern(let["pattern"], rest))
            rest.answers[let] = kind
        return rest.answers[let]

    def _may_need_type(self, value: Node, env: Env) -> bool:
        """False of a call whose type arguments are all written or fixed by its arguments: most calls."""
        if (callee := value.get("function")) is None:
            return any(each.kind.startswith(_TAKING_HINTS) for each in value.walk())
        if listed := callee.get("type_arguments"):
            return any(each.text == "_" for each in listed.walk())
        found = env.scope.resolve("value", segments(callee)) if callee.kind.endswith("identifier") else None
        if not isinstance(found, Item) or found.kind != "function_item" or env.find(callee):
            return True
        generics = {each["name"].text for each in generic_parameters(found.node)}
        operands = value["arguments"].children
        are_typed = all(env.find(_base(each)) and not _is_call(each) for each in operands)
        named = {each.text for each in found.node["parameters"].walk() if each.kind.endswith("identifier")}
        return bool(generics) and not (are_typed and generics <= named)

    def _of_pattern(self, pattern: Node, rest: _Rest) -> Type:
        if pattern.kind == "mut_pattern":
            return self._of_pattern(pattern.children[-1], rest)
        if pattern.kind == "tuple_pattern" and not pattern.first("remaining_field_pattern"):
            members = [self._of_pattern(each, rest) for each in pattern.children]
            return Compound("tuple", dict(enumerate(members)))
        found = None
        for use in _uses(pattern.text, rest) if pattern.kind == "identifier" else ():
            try:
                found = filled(found, self._asked(use, rest))
            except LimitError:
                raise
            except KernelError:  # it is reported when the evaluation gets there
                continue
            if is_whole(found):
                break
        return found

    def _asked(self, node: Node, rest: _Rest) -> Type:
        """The type that an expression's surroundings ask of it."""
        statements, positions = rest.listing.statements, rest.listing.positions
        env, parent = rest.env, node.parent
        if parent is None or node in positions:
            return rest.expected if node is statements[-1] and node.kind != "let_declaration" else None
        match parent.kind:
            case "let_declaration" if node.role == "value":
                expected = (
                    rest.expected if parent in positions else self._asked(parent.parent or parent, rest)
                )
                return self._of_let(parent, self._after(parent, env, expected, rest.answers, rest.links + 1))
            case "return_expression":
                return env.returns
            case "assignment_expression" if node.role == "right":
                return held(parent["left"], env)
            case "match_arm" if node.role == "value" and parent.parent and parent.parent.parent:
                return self._asked(parent.parent.parent, rest)
            case "tuple_expression" | "array_expression":
                key = parent.children.index(node) if parent.kind == "tuple_expression" else 0
                return argument(self._asked(parent, rest), key)
            case "field_expression" if parent["field"].text in api.VIEWS and parent.parent:
                return self._asked(parent.parent, rest)
            case "arguments" if parent.parent:
                return self._of_argument(parent.children.index(node), parent.parent, rest)
            case "field_initializer" | "shorthand_field_initializer" if (
                parent.parent and parent.parent.parent
            ):
                return self._of_field(parent.children[0].text, parent.parent.parent, rest)
            case "block" if node is parent.children[-1]:
                return self._asked(parent, rest)
            case "expression_statement" if not parent.first(";"):
                return self._asked(parent, rest)
            case "reference_expression" | "parenthesized_expression" | "unsafe_block" | "else_clause":
                return self._asked(parent, rest)
            case "if_expression" if node.role != "condition":
                return self._asked(parent, rest)
        return None

    def _of_argument(self, position: int, call: Node, rest: _Rest) -> Type:
        reader, env, callee = self._reader, rest.env, call["function"]
        given = reader.generics(callee, env.scope)
        callee = callee["function"] if callee.kind == "generic_function" else callee
        operands = call["arguments"].children
        if callee.kind == "field_expression":
            found = reader.member(held(callee["value"], env), callee["field"].text, callee, env.scope)
            operands, position = [callee["value"], *operands], position + 1
        else:
            found = plain(env.find(callee)) or reader.lookup(callee, env.scope, "value")
        if isinstance(found, Closure):
            return dict(enumerate(reader.closure_types(found))).get(position)
        if found == Builtin(("Some",)):
            return argument(self._asked(call, rest), 0)
        if isinstance(found, Item) and found.kind in ("struct_item", "enum_variant"):
            kind, fields, scope = reader.field_types(found, given, call)
            unify(kind, self._asked(call, rest))
            return reader.type(fields.get(str(position)), scope)
        if not isinstance(found, Item) or found.kind != "function_item":
            return None
        inner = reader.instantiate(found.node, found.scope, given, call)[0]
        parameters = found.node["parameters"].children
        if position >= len(parameters):
            return None
        wanted = reader.type(parameters[position].get("type"), inner)
        if inner.names and not is_whole(wanted):
            for at, (parameter, operand) in enumerate(zip(parameters, operands, strict=False)):
                # A name that is declared again may mean a later variable than the one that exists now.
                if at != position and rest.listing.declared.get(_base(operand).text, -1) < rest.start:
                    unify(reader.type(parameter.get("type"), inner), held(operand, env))
        if inner.names and not is_whole(wanted):
            unify(reader.type(found.node.get("return_type"), inner), self._asked(call, rest))
        return wanted

    def _of_field(self, name: str, literal: Node, rest: _Rest) -> Type:
        kind = known(self._reader.type(literal["name"], rest.env.scope))
        if not isinstance(kind, Compound) or not isinstance(kind.head, Item):
            return None
        _, fields, scope = self._reader.field_types(kind.head, list(kind.arguments.values()), literal)
        return self._reader.type(fields.get(name), scope)


def _uses(name: str, rest: _Rest) -> Iterator[Node]:
    """The mentions of a variable, up to where its name is declared again."""
    mentions, last = rest.listing.mentions.get(name, []), None
    for index in range(bisect.bisect_left(mentions, rest.start, key=lambda each: each[0]), len(mentions)):
        at, use = mentions[index]
        if last not in (None, at):
            return
        if not _is_declaration(use):
            yield use
        elif (own := rest.listing.statements[at].get("pattern")) and use in own.walk():
            last = at  # the value of this `let` still sees the old variable
        else:
            return


def held(node: Node, env: Env) -> Type:
    """The type of a variable that exists already, or of a part or view of one. Nothing is evaluated."""
    value = peeked(node, env)
    return value.kind if isinstance(value, Unassigned) else type_of(value)


def peeked(node: Node, env: Env) -> Any:
    """As `held`, but the value. An array's first element stands for any."""
    if node.kind in ("reference_expression", "parenthesized_expression") or node.first("*") in node.parts[:1]:
        return peeked(node.children[-1], env)
    if node.kind == "call_expression" and (step := node["function"].get("field")) and step.text in api.VIEWS:
        return peeked(node["function"]["value"], env)
    if node.kind not in ("field_expression", "index_expression"):
        return None if node.children else plain(env.find(node))
    whole, key = peeked(node.children[0], env), node["field"].text if node.get("field") else "0"
    if isinstance(whole, Record):
        return plain(whole.fields.get(key))
    is_there = isinstance(whole, list | tuple) and key.isdecimal() and int(key) < len(whole)
    return plain(whole[int(key)]) if is_there else None


def _base(node: Node) -> Node:
    """The variable that an argument borrows, or is a part or a view of."""
    while inner := node.get("value") or node.get("function"):
        node = inner
    return _base(node.children[0]) if node.kind in ("index_expression", "unary_expression") else node


def _is_call(node: Node) -> bool:
    """Whether it holds a call other than of a view."""
    callees = (each["function"] for each in node.walk() if each.kind == "call_expression")
    return any((callee.get("field") or callee).text not in api.VIEWS for callee in callees)


def _is_declaration(name: Node) -> bool:
    return name.role == "pattern" or bool(
        name.parent and name.parent.kind.endswith(("_pattern", "_parameters"))
    )
