"""Blocks, `let`, branches and loops. Every condition is known while reading, so loops unroll."""

from __future__ import annotations

import abc
import itertools
from collections.abc import Iterable
from typing import Any

from rngd_jit.rust import patterns
from rngd_jit.rust.crate import DECLARATIONS
from rngd_jit.rust.names import Item
from rngd_jit.rust.syntax import LimitError, Node
from rngd_jit.rust.types import MAX_STEPS, Types
from rngd_jit.rust.values import Env, Type, cell, check_length, conform


class Jump(Exception):
    """A `break`, `continue` or `return` on its way out."""

    def __init__(self, node: Node, label: object, value: Any) -> None:
        self.node, self.label, self.value = node, label, value


class Unassigned:
    """What a variable holds between `let x;` and its first assignment."""

    def __init__(self, kind: Type) -> None:
        self.kind = kind


class Statements(Types):
    """The part of the evaluator that directs the flow."""

    _rounds = 1
    """Of the `for` loops that are under way, multiplied."""

    @abc.abstractmethod
    def evaluate(self, node: Node, env: Env, expected: Type = None) -> Any:
        """An expression's value, which may be a `&mut`."""

    @abc.abstractmethod
    def type_of_let(self, let: Node, later: list[Node], env: Env, expected: Type) -> Type:
        """The type written for a `let`, completed by what later statements ask of its variables."""

    def bind(self, pattern: Node, value: Any, env: Env) -> None:
        if not patterns.matches(pattern, value, env, self.value):
            raise pattern.error(f"the value does not fit the pattern `{pattern.brief}`")

    def _block(self, node: Node, env: Env, expected: Type) -> Any:
        label = node.first("label")
        try:
            return self.run(node, env.inner(), expected)[0]
        except Jump as jump:
            if label and jump.label == label.variable:
                return jump.value
            raise

    def _unsafe_block(self, node: Node, env: Env, expected: Type) -> Any:
        return self.evaluate(node.children[-1], env, expected)

    _const_block = _else_clause = _parenthesized_expression = _unsafe_block

    def run(self, block: Node, env: Env, expected: Type) -> tuple[Any, Env]:
        """A block's value, and `env` with what the block declares."""
        crate, statements, items = env.scope.crate, [], []
        for node, _ in crate.package.configured(block):
            inner = node.children[0] if node.kind == "expression_statement" else node
            is_axes = inner.kind == "macro_invocation" and inner["macro"].text.endswith("axes")
            if node.kind == "macro_definition":  # it holds from here on, and in the block's functions
                statements.append(node)
                items += [] if isinstance(env.scope.find("macro", node["name"].text), Item) else [node]
            elif node.kind in DECLARATIONS or (
                is_axes and self.expansion(inner, env.scope, "block") == "axes"
            ):
                items.append(node)
            elif node.kind != "label":
                statements.append(node)
        if items:
            env = env._replace(scope=env.scope.child())
            crate.declare_block(items, env.scope)
            for node in items:
                if node.kind in ("function_item", "const_item"):
                    env.variables.pop(node["name"].variable, None)
        result: Any = ()
        for at, node in enumerate(statements):
            is_tail = at == len(statements) - 1 and node.parts[-1:] != [node.first(";")]
            inner = node.children[0] if node.kind == "expression_statement" else node
            if node.kind == "let_declaration":
                self._let(node, statements[at + 1 :], env, expected)
            elif node.kind == "macro_definition":
                env = env._replace(scope=env.scope.child())
                crate.declare_block([node], env.scope)
                env.variables[node] = dict(env.variables)
            elif is_tail:
                result = self.evaluate(inner, env, expected)
            elif inner.kind == "macro_invocation" and isinstance(
                expanded := self.expansion(inner, env.scope, "block"), Node
            ):
                with self.nested(inner):
                    env = self.run(expanded, env, None)[1]
            elif node.kind != "empty_statement":
                self.evaluate(inner, env)
        return result, env

    def _let(self, node: Node, later: list[Node], env: Env, expected: Type) -> None:
        pattern, declared = node["pattern"], self.type(node.get("type"), env.scope)
        if (given := node.get("value")) is None:
            for name in (each.variable for each in pattern.walk() if each.kind == "identifier"):
                env.variables[name] = cell(Unassigned(declared if pattern.kind == "identifier" else None))
            return
        value = self.evaluate(given, env, self.type_of_let(node, later, env, expected))
        value = conform(value, declared, node)
        if (otherwise := node.get("alternative")) is None:
            self.bind(pattern, value, env)
        elif not patterns.matches(pattern, value, env, self.value):
            self.evaluate(otherwise, env)

    def holds(self, condition: Node, env: Env) -> bool:
        """Whether a condition is true. The variables of an `if let` go into `env`."""
        if condition.kind == "let_chain":
            return all(self.holds(each, env) for each in condition.children)
        if condition.kind == "let_condition":
            return patterns.matches(
                condition["pattern"], self.evaluate(condition["value"], env), env, self.value
            )
        if not isinstance(truth := self.value(condition, env), bool):
            raise condition.error(f"the condition `{condition.brief}` must be a bool")
        return truth

    def _if_expression(self, node: Node, env: Env, expected: Type) -> Any:
        if self.holds(node["condition"], inner := env.inner()):
            return self.evaluate(node["consequence"], inner, expected)
        otherwise = node.get("alternative")
        return self.evaluate(otherwise, env, expected) if otherwise else ()

    def _match_expression(self, node: Node, env: Env, expected: Type) -> Any:
        value = self.evaluate(node["value"], env)
        for arm, _ in env.scope.crate.package.configured(node["body"]):
            inner, guard = env.inner(), arm["pattern"].get("condition")
            fits = patterns.matches(arm["pattern"].children[0], value, inner, self.value)
            if fits and (guard is None or self.holds(guard, inner)):
                return self.evaluate(arm["value"], inner, expected)
        raise node.error("no arm of this `match` fits the value")

    def _for_expression(self, node: Node, env: Env, expected: Type) -> Any:
        rounds = patterns.elements(self.evaluate(node["value"], env), node["value"])
        around = self._rounds
        self._rounds *= len(rounds) if isinstance(rounds, list) else 1
        try:
            if self._rounds > MAX_STEPS:  # better than to find out a step at a time
                message = f"nested loops unroll to {self._rounds:,} rounds, past the limit of {MAX_STEPS:,}"
                raise LimitError(message, node.location)
            return self._loop(node, env, rounds)
        finally:
            self._rounds = around

    def _while_expression(self, node: Node, env: Env, expected: Type) -> Any:
        return self._loop(node, env, itertools.count())

    _loop_expression = _while_expression

    def _loop(self, node: Node, env: Env, rounds: Iterable[Any]) -> Any:
        label = node.first("label")
        for count, each in enumerate(rounds):
            inner = env.inner()
            if node.kind == "for_expression":
                self.bind(node["pattern"], each, inner)
            elif node.kind == "while_expression" and not self.holds(node["condition"], inner):
                break
            check_length(count + 1, node)
            try:
                self.evaluate(node["body"], inner)
            except Jump as jump:
                if jump.node.kind == "return_expression" or jump.label not in (
                    None,
                    label and label.variable,
                ):
                    raise
                if jump.node.kind == "break_expression":
                    return jump.value
        return ()

    def _break_expression(self, node: Node, env: Env, expected: Type) -> Any:
        label, given = node.first("label"), [each for each in node.children if each.kind != "label"]
        wanted = env.returns if node.kind == "return_expression" else None
        raise Jump(node, label and label.variable, self.evaluate(given[0], env, wanted) if given else ())

    _continue_expression = _return_expression = _break_expression
