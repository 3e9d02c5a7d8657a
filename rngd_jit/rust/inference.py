"""Finds the type of a `let` from how later statements use its variables, as Rust does."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rngd_jit.errors import KernelError
from rngd_jit.rust import api, patterns
from rngd_jit.rust.calls import Calls
from rngd_jit.rust.names import Builtin, Item
from rngd_jit.rust.statements import Unassigned
from rngd_jit.rust.syntax import LimitError, Node
from rngd_jit.rust.values import Closure, Compound, Env, Type, argument, filled, known, plain, type_of, unify


class _Rest(NamedTuple):
    """The statements after a `let`, what they can see, and the type that their block should have."""

    statements: list[Node]
    env: Env
    expected: Type


class Inference:
    """It only gives hints: a value is still checked wherever a type is written for it."""

    def __init__(self, reader: Calls) -> None:
        self._reader = reader
        self._mentions: dict[Node, dict[str, list[Node]]] = {}

    def type_of_let(self, let: Node, later: list[Node], env: Env, expected: Type) -> Type:
        written = let.get("type")
        declared = self._reader.type(written, env.scope)
        is_whole = written and declared is not None and all(each.text != "_" for each in written.walk())
        if is_whole or not _may_need_type(let["value"]):
            return declared
        return filled(declared, self._of_pattern(let["pattern"], _Rest(later, env, expected)))

    def _of_pattern(self, pattern: Node, rest: _Rest) -> Type:
        if pattern.kind == "mut_pattern":
            return self._of_pattern(pattern.children[-1], rest)
        if pattern.kind == "tuple_pattern" and not pattern.first("remaining_field_pattern"):
            members = [self._of_pattern(each, rest) for each in pattern.children]
            return Compound("tuple", dict(enumerate(members)))
        found = None
        for use in self._uses(pattern.text, rest.statements) if pattern.kind == "identifier" else ():
            try:
                found = filled(found, self._asked(use, rest))
            except LimitError:
                raise
            except KernelError:  # it is reported when the evaluation gets there
                continue
        return found

    def _uses(self, name: str, statements: list[Node]) -> Iterator[Node]:
        """The mentions of a variable, up to where its name is declared again."""
        for statement in statements:
            if statement not in self._mentions:
                self._mentions[statement] = {}
                for each in statement.walk():
                    if each.kind == "identifier":
                        self._mentions[statement].setdefault(each.text, []).append(each)
            if not (mentions := self._mentions[statement].get(name)):
                continue
            pattern = statement.get("pattern") if statement.kind == "let_declaration" else None
            own = [each for each in mentions if pattern and each in pattern.walk()]
            for use in (each for each in mentions if each not in own):
                if use.role == "pattern" or (
                    use.parent and use.parent.kind.endswith(("_pattern", "_parameters"))
                ):
                    return
                yield use
            if own:
                return

    def _asked(self, node: Node, rest: _Rest) -> Type:
        """The type that an expression's surroundings ask of it."""
        (later, env, expected), parent = rest, node.parent
        if parent is None or node in later:
            return expected if node is later[-1] and node.kind != "let_declaration" else None
        match parent.kind:
            case "let_declaration" if node.role == "value":
                block = parent.parent
                if parent in later or block is None:
                    after = later[later.index(parent) + 1 :]
                else:
                    after, expected = (
                        block.children[block.children.index(parent) + 1 :],
                        self._asked(block, rest),
                    )
                with self._reader.nested(node):
                    return self.type_of_let(parent, after, env, expected)
            case "return_expression":
                return env.returns
            case "assignment_expression" if node.role == "right":
                return _held(parent["left"], env)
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
            found = reader.member(_held(callee["value"], env), callee["field"].text, callee, env.scope)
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
        unify(reader.type(found.node.get("return_type"), inner), self._asked(call, rest))
        wanted = [reader.type(each.get("type"), inner) for each in found.node["parameters"].children]
        for at, (kind, operand) in enumerate(zip(wanted, operands, strict=False)):
            if at != position and not _is_declared_again(operand, rest):
                unify(kind, _held(operand, env))
        return dict(enumerate(wanted)).get(position)

    def _of_field(self, name: str, literal: Node, rest: _Rest) -> Type:
        kind = known(self._reader.type(literal["name"], rest.env.scope))
        if not isinstance(kind, Compound) or not isinstance(kind.head, Item):
            return None
        _, fields, scope = self._reader.field_types(kind.head, list(kind.arguments.values()), literal)
        return self._reader.type(fields.get(name), scope)


def _held(node: Node, env: Env) -> Type:
    """The type of a variable that exists already, or of a part or view of one. Nothing is evaluated."""
    if node.kind == "reference_expression" or (node.kind == "unary_expression" and node.first("*")):
        return _held(node.children[-1], env)
    if node.kind == "call_expression" and (step := node["function"].get("field")) and step.text in api.VIEWS:
        return _held(node["function"]["value"], env)
    if node.kind == "index_expression":
        return argument(_held(node.children[0], env), 0)
    if node.kind == "field_expression" and (holder := env.find(node["value"])):
        return type_of(patterns.part(plain(holder), node["field"].text, node))
    value = plain(env.find(node))
    return value.kind if isinstance(value, Unassigned) else type_of(value)


def _is_declared_again(operand: Node, rest: _Rest) -> bool:
    """Whether a name in an operand may mean a later variable than the one that exists now."""
    names = {each.text for each in operand.walk() if each.kind == "identifier"}
    patterns = (each for statement in rest.statements for each in statement.walk() if each.role == "pattern")
    return any(each.text in names for pattern in patterns for each in pattern.walk())


def _may_need_type(value: Node) -> bool:
    """False of a method call whose type arguments are all written, which is most of them."""
    callee = value.get("function")
    listed = callee.get("type_arguments") if callee else None
    return listed is None or any(each.text == "_" for each in listed.children)
