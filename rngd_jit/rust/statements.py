"""Blocks, `let`, branches and jumps."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any

from rngd_jit.errors import located
from rngd_jit.isa.index import Truth, negated
from rngd_jit.language.recorder import Recorder, current
from rngd_jit.origin import Stack, calling
from rngd_jit.rust import counters, patterns
from rngd_jit.rust.counters import Need, RoundsDiffer, Varying
from rngd_jit.rust.crate import DECLARATIONS
from rngd_jit.rust.names import Item
from rngd_jit.rust.syntax import Node, PanicError
from rngd_jit.rust.types import Types
from rngd_jit.rust.values import Env, Type, cell, conform
from rngd_jit.source.program import If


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

    def __init__(self) -> None:
        super().__init__()
        self.unrolled: set[Node] = set()
        """The statements met so far that have `#[unroll]`."""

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
        for node, attributes in crate.package.configured(block):
            inner = node.children[0] if node.kind == "expression_statement" else node
            if "unroll" in attributes:
                self.unrolled.add(inner)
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

    def truth(self, condition: Node, env: Env) -> Varying | bool:
        """Whether a condition is true. The variables of an `if let` go into `env`."""
        if condition.kind == "let_chain":
            return all(self.truth(each, env) for each in condition.children)
        if condition.kind == "let_condition":
            return patterns.matches(
                condition["pattern"], self.evaluate(condition["value"], env), env, self.value
            )
        truth = self.value(condition, env)
        if not (isinstance(truth, bool) or (isinstance(truth, Varying) and truth.kind == "bool")):
            raise condition.error(f"the condition `{condition.brief}` must be a bool")
        return truth

    def _if_expression(self, node: Node, env: Env, expected: Type) -> Any:
        truth, otherwise = self.truth(node["condition"], inner := env.inner()), node.get("alternative")
        if truth is True:  # called from here, since Python's stack must hold the deepest nest
            return self.evaluate(node["consequence"], inner, expected)
        if truth is False:
            return self.evaluate(otherwise, env, expected) if otherwise else ()
        return branched(
            truth,
            lambda: self.evaluate(node["consequence"], inner, expected),
            lambda: self.evaluate(otherwise, env, expected) if otherwise else (),
            node,
        )

    def _match_expression(self, node: Node, env: Env, expected: Type) -> Any:
        value = self.evaluate(node["value"], env)
        for arm, _ in env.scope.crate.package.configured(node["body"]):
            inner, guard = env.inner(), arm["pattern"].get("condition")
            fits = patterns.matches(arm["pattern"].children[0], value, inner, self.value)
            if fits and (guard is None or self.truth(guard, inner)):
                return self.evaluate(arm["value"], inner, expected)
        raise node.error("no arm of this `match` fits the value")

    def _break_expression(self, node: Node, env: Env, expected: Type) -> Any:
        label, given = node.first("label"), [each for each in node.children if each.kind != "label"]
        wanted = env.returns if node.kind == "return_expression" else None
        raise Jump(node, label and label.variable, self.evaluate(given[0], env, wanted) if given else ())

    _continue_expression = _return_expression = _break_expression


def stack_at(node: Node, recorder: Recorder) -> Stack:
    with calling(node.site):
        return recorder.stack()


def branched(truth: Varying, then: Callable[[], Any], otherwise: Callable[[], Any], node: Node) -> Any:
    """Records both arms of a choice that the device makes, and gives its value."""
    arms = _arm(truth.expression, then, node), _arm(negated(truth.expression), otherwise, node)
    return counters.merged(truth, *arms, node)


def _arm(condition: Truth, run: Callable[[], Any], node: Node) -> Any:
    recorder = current("a loop's counter")
    with located(node.location):
        level = recorder.open(condition)
    try:
        value = run()
    except Jump as jump:
        is_break = jump.node.kind == "break_expression"
        need = Need("the condition of a `break`", node.location, is_bound=True)
        raise RoundsDiffer(condition, need=need if is_break else None) from None
    except PanicError:
        raise RoundsDiffer(condition, need=Need("the condition of a panic", node.location)) from None
    finally:
        recorder.abandon(level)
    if level.statements:
        recorder.append(If(condition, tuple(level.statements), stack_at(node, recorder), recorder.regions))
    return value
