"""Blocks, `let`, branches and jumps."""

from __future__ import annotations

import abc
from collections.abc import Callable
from functools import partial
from typing import Any

from rngd_jit.errors import CapacityError, ConstraintError, KernelError, MappingError
from rngd_jit.isa.index import Truth, negated, scalars_in
from rngd_jit.rust import choices, patterns
from rngd_jit.rust.budget import MAX_STEPS
from rngd_jit.rust.counters import Need, RoundsDiffer, Varying
from rngd_jit.rust.derives import Derives
from rngd_jit.rust.releases import applies, hold
from rngd_jit.rust.scalars import Scalar
from rngd_jit.rust.syntax import Node, PanicError
from rngd_jit.rust.types import is_generic
from rngd_jit.rust.values import Place, Type, Unassigned, cell, conform
from rngd_jit.rust.variables import Env
from rngd_jit.sdk.versions import V0_9, until


class Jump(Exception):
    """A `break`, `continue` or `return` on its way out."""

    def __init__(self, node: Node, label: object, value: Any) -> None:
        self.node, self.label, self.value = node, label, value


class Statements(Derives):
    """The part of the evaluator that directs the flow."""

    _wasted = 0
    """The steps of what was read and then thrown away. They have a limit of their own."""
    _is_rehearsing = False

    @abc.abstractmethod
    def evaluate(self, node: Node, env: Env, expected: Type = None) -> Any:
        """An expression's value, which may be a `&mut`."""

    @abc.abstractmethod
    def type_of_let(self, let: Node, env: Env, expected: Type, is_needed: bool = False) -> Type:
        """The type written for a `let`, completed by what later statements ask of its variables."""

    def fits(self, pattern: Node, value: Any, env: Env) -> bool:
        """Whether a value fits a pattern. If so, the pattern's variables go into `env`."""
        for way in patterns.Matcher(env, self.value, self.equals).ways(pattern, value):
            patterns.bind(way, env)
            return True
        return False

    def bind(self, pattern: Node, value: Any, env: Env) -> None:
        if not self.fits(pattern, value, env):
            raise pattern.error(f"the value does not fit the pattern `{pattern.brief}`")

    def _block(self, node: Node, env: Env, expected: Type) -> Any:
        result, each = (), node
        try:
            for each, inner, is_tail in self.bodies.statements(node, env.inner()):
                if each.kind == "let_declaration":
                    self._let(each, inner, expected if each.parent is node else None)
                elif is_tail:
                    result = self.evaluate(each, inner, expected)
                else:
                    self.evaluate(each, inner)
        except Jump as jump:
            if (label := node.first("label")) and jump.label == label.variable:
                return jump.value
            raise
        except RoundsDiffer as error:
            error.location = error.location or each.location
            raise
        return result

    def _unsafe_block(self, node: Node, env: Env, expected: Type) -> Any:
        return self.evaluate(node.children[-1], env, expected)

    _const_block = _else_clause = _parenthesized_expression = _unsafe_block

    def _let(self, node: Node, env: Env, expected: Type) -> None:
        pattern, declared = node["pattern"], self.type(node.get("type"), env.scope)
        if (given := node.get("value")) is None:
            for name in (each.variable for each in pattern.walk() if each.kind == "identifier"):
                env.variables[name] = cell(Unassigned(declared if pattern.kind == "identifier" else None))
            return
        wanted = self.literals.kinds.get(given) or self.type_of_let(node, env, expected)
        value = conform(coerced(self.evaluate(given, env, wanted), node.get("type")), declared, node)
        if isinstance(value, Scalar) and value.kind is None:  # the types of this call may say more
            kind = self.type_of_let(node, env, expected, is_needed=True)
            value = conform(value, kind if isinstance(kind, str) else None, node)
        if (otherwise := node.get("alternative")) is None:
            self.bind(pattern, value, env)
        elif not self.fits(pattern, value, env):
            self.evaluate(otherwise, env)

    def truth(self, condition: Node, env: Env) -> Varying | bool:
        """Whether a condition is true. The variables of an `if let` go into `env`."""
        if condition.kind == "let_chain":
            return all(self.truth(each, env) for each in condition.children)
        if condition.kind == "let_condition":
            return self.fits(condition["pattern"], self.evaluate(condition["value"], env), env)
        truth = self.value(condition, env)
        if not (isinstance(truth, bool) or (isinstance(truth, Varying) and truth.kind == "bool")):
            raise condition.error(f"the condition `{condition.brief}` must be a bool")
        return truth

    def _if_expression(self, node: Node, env: Env, expected: Type) -> Any:
        truth, otherwise = self.truth(node["condition"], inner := env.inner()), node.get("alternative")
        if isinstance(truth, bool) and (skipped := otherwise if truth else node["consequence"]):
            self._check_skipped(skipped, node, env, expected)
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

    def _check_skipped(self, arm: Node, node: Node, env: Env, expected: Type) -> None:
        """Before SDK 0.10, the arm that a constant `if` does not take is compiled too."""
        if not applies(until(V0_9)) or self._is_rehearsing or self._wasted > MAX_STEPS:
            return
        if any(env.find(each) or each.kind == "let_condition" for each in node["condition"].walk()):
            return  # a variable may be a constant only here, as the counter of a loop is
        steps, refusal, self._is_rehearsing = self.budget.steps, None, True
        try:
            with choices.rehearsal(False, node):
                self.evaluate(arm, env, expected)
        except (MappingError, ConstraintError, CapacityError) as error:
            refusal = error
        except (KernelError, Jump, RoundsDiffer, RecursionError):
            pass  # the reader cannot say what the vendor's compiler makes of it
        finally:
            self._wasted, self.budget.steps = self._wasted + self.budget.steps - steps, steps
            self._is_rehearsing = False
        if refusal:
            hold(
                "both arms of a constant `if` are compiled; remove the one that is not taken, or use SDK "
                f"0.10. It is refused at {refusal.location}: {refusal.message}",
                until(V0_9),
                node,
            )

    def _match_expression(self, node: Node, env: Env, expected: Type) -> Any:
        value = self.evaluate(node["value"], env)
        arms = self.bodies.kept(node["body"], env.scope)
        if isinstance(value, Varying) and scalars_in(value.expression):
            return self._decided(value, arms, env, expected)
        for arm in arms:
            guard = arm["pattern"].get("condition")
            matcher = patterns.Matcher(env, self.value, self.equals, guard is not None)
            for way in matcher.ways(arm["pattern"].children[0], value):
                patterns.bind(way, inner := env.inner())
                if guard is None or self.truth(guard, inner):
                    return self.evaluate(arm["value"], inner, expected)
        raise node.error("no arm of this `match` fits the value")

    def _decided(self, value: Varying, arms: list[Node], env: Env, expected: Type) -> Any:
        """A `match` that the device decides, as a chain of `if`s. Rust has seen to it that some arm fits."""
        (arm, *rest), inner = arms, env.inner()
        fits = patterns.Matcher(inner, self.value, self.equals).truth(arm["pattern"].children[0], value)
        if guard := arm["pattern"].get("condition"):
            holds = partial(self.truth, guard, inner)
            fits = (
                branched(fits, holds, lambda: False, arm) if isinstance(fits, Varying) else fits and holds()
            )
        taken = partial(self.evaluate, arm["value"], inner, expected)
        if not rest or fits is True:
            return taken()
        others = partial(self._decided, value, rest, env, expected)
        with self.nested(arm):
            return others() if fits is False else branched(fits, taken, others, arm)

    def _break_expression(self, node: Node, env: Env, expected: Type) -> Any:
        label, given = node.first("label"), [each for each in node.children if each.kind != "label"]
        wanted = env.returns if node.kind == "return_expression" else None
        raise Jump(node, label and label.variable, self.evaluate(given[0], env, wanted) if given else ())

    _continue_expression = _return_expression = _break_expression


def coerced(value: Any, written: Node | None) -> Any:
    """A reference, as its written type has it: `&` is a copy, and `&mut &mut T` may serve as `&mut T`."""
    if not isinstance(value, Place) or written is None or written.kind != "reference_type":
        return value
    if not written.first("mutable_specifier"):
        return patterns.innermost(value).get()
    target = written["type"]
    may_be_reference = target.kind == "reference_type" or is_generic(written, target.text)
    return value if may_be_reference else patterns.innermost(value)


def branched(truth: Varying, then: Callable[[], Any], otherwise: Callable[[], Any], node: Node) -> Any:
    """Records both arms of a choice that the device makes, and gives its value."""
    arms = (truth.expression, then), (negated(truth.expression), otherwise)
    return choices.chosen([(when, partial(_without_jumps, when, run, node)) for when, run in arms], node)


def _without_jumps(condition: Truth, run: Callable[[], Any], node: Node) -> Any:
    try:
        return run()
    except Jump as jump:
        is_break = jump.node.kind == "break_expression"
        if not is_break and scalars_in(condition):
            raise jump.node.error(
                f"a `{jump.node.parts[0].text}` cannot depend on a runtime scalar; put the work that it "
                "skips under an `if` with the opposite condition"
            ) from None
        need = Need("the condition of a `break`", node.location, is_bound=True)
        raise RoundsDiffer(condition, need=need if is_break else None) from None
    except PanicError:
        raise RoundsDiffer(condition, need=Need("the condition of a panic", node.location)) from None
