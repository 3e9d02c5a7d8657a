"""Calls of methods: the crate's own, the SDK's steps, and those of Rust's library."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rngd_jit.rust import api, choices, counters, library, numeric, patterns, scalars, signatures
from rngd_jit.rust.calls import Calls
from rngd_jit.rust.names import Item
from rngd_jit.rust.scalars import Scalar
from rngd_jit.rust.syntax import Node
from rngd_jit.rust.types import is_generic, receiver_form
from rngd_jit.rust.values import (
    Chosen,
    Closure,
    Compound,
    Function,
    Place,
    Record,
    Type,
    argument,
    cell,
    known,
    option,
    plain,
    type_of,
    unify,
)
from rngd_jit.rust.variables import Env

_STEP_COST = 4
"""A call of the language takes far longer than other steps, so it counts for more against the limit."""
_REDUCING = ("sum", "product", "min", "max")
_CLONING = ("clone", "cloned", "fill", "to_vec")


class Methods(Calls):
    """The part of the evaluator that finds what `receiver.name(...)` means."""

    def call_method(
        self, callee: Node, given: Sequence[Type], operands: list[Node], env: Env, expected: Type
    ) -> Any:
        node, source = callee["field"], callee["value"]
        hint = expected if node.text in (*api.VIEWS, "clone") else None
        hint = Compound("Option", {0: expected}) if node.text in ("unwrap", "expect") else hint
        is_chained = source.kind == "call_expression"
        place = cell(self.evaluate(source, env, hint)) if is_chained else self.place(source, env, hint)
        receiver = plain(place)
        sample = receiver.sample if isinstance(receiver, Chosen) else receiver
        is_step = api.has_steps(sample)
        if not (is_step and hasattr(type(sample), node.text)) and (member := self._own(receiver, node, env)):
            is_borrowed = receiver_form(member.node) == "&mut"
            first = patterns.innermost(place) if is_borrowed else receiver
            return self.invoke(
                Function(member, member.scope, tuple(given)), [first, *operands], env, expected, node
            )
        if node.text == "clone":
            self.check_clone(receiver, node)
            return library.clone(place)
        if node.text == "try_into" and isinstance(receiver, Scalar):
            return option(*scalars.fitted(receiver, argument(expected, 0), node))
        if node.text == "into" and not operands:
            return self._into(receiver, node, env, known(expected))
        if is_step:
            return self._step(receiver, node, given, operands, env, expected)
        return self._provided_method(place, node, operands, env, expected)

    def _own(self, receiver: Any, node: Node, env: Env) -> Item | None:
        """The crate's method, unless Rust would choose one of its library."""
        if not self.members.has(node.text, env.scope):
            return None
        member = self.member(type_of(receiver), node.text, node, env.scope)
        if not isinstance(member, Item) or member.kind != "function_item" or not receiver_form(member.node):
            return None
        is_crates = isinstance(receiver, Record) and isinstance(receiver.type.head, Item)
        if is_crates or is_generic(node) or api.has_steps(receiver) or isinstance(receiver, Chosen):
            return member
        if isinstance(receiver, Scalar):
            if not numeric.is_rusts(node.text, str(receiver.kind)):
                return member
            if receiver_form(member.node) == "self":
                return None
        elif node.text not in signatures.NAMES:
            return member
        raise node.unsupported(f"`{node.text}`, which both Rust and {member.node.location} define,")

    def _into(self, receiver: Any, node: Node, env: Env, expected: Type) -> Any:
        is_other = isinstance(expected, Compound) and not unify(expected, type_of(receiver) or "")
        if is_other or (isinstance(expected, str) and not isinstance(receiver, Scalar | bool)):
            if maker := self.member(expected, "from", node, env.scope):
                return self.invoke(Function(maker, maker.scope), [receiver], env, expected, node)
            if isinstance(receiver, Record) or isinstance(getattr(expected, "head", None), Item):
                raise node.unsupported("this `into`")
        if isinstance(receiver, Scalar | bool):
            return scalars.converted(receiver, expected, node)
        if expected is None and isinstance(receiver, Record) and self.members.has("from", env.scope):
            raise node.error("cannot infer the type that `into` makes; give it with `let`")
        return receiver

    def _step(
        self, receiver: Any, node: Node, given: Sequence[Type], operands: list[Node], env: Env, expected: Type
    ) -> Any:
        self.spend(_STEP_COST, node)
        hint = argument(type_of(receiver), "dtype") if node.text == "memset" else None
        values = [self.evaluate(each, env, hint) for each in operands]

        def step(taken: list[Any]) -> Any:
            return counters.from_step(api.step(taken[0], node, given, taken[1:], expected))

        result = choices.stepped(step, [receiver, *values], node)
        if node.text.endswith("_at") and values:
            self.is_placed_again(result, values[-1], node)
        return result

    def _provided_method(
        self, place: Place, node: Node, operands: list[Node], env: Env, expected: Type
    ) -> Any:
        receiver = plain(place)
        if operands and not library.borrows(receiver, node.text, place):  # an argument may go on to change it
            place = cell(receiver)
        values = [self.evaluate(each, env) for each in operands]
        self.spend_on(map(plain, (receiver, *values)), node, 2 if node.text in _REDUCING else 16)
        if node.text in _CLONING and self.members.has("clone", env.scope):
            self.check_clone((receiver, *values), node)
        # A closure that changes what it has moved must be the same one in each call.
        values = [cell(each) if isinstance(each, Closure) else each for each in values]

        def call(function: Any, *arguments: Any) -> Any:
            return self.apply(function, list(arguments), env, node, argument(expected, 0))

        return library.method(place, node, values, library.Caller(call, self.equals, known(expected)))
