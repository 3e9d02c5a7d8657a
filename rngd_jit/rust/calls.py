"""Calls of functions, methods, closures and constructors."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from rngd_jit.errors import KernelError, add_caller, located, warn
from rngd_jit.origin import calling
from rngd_jit.rust import api, library, scalars
from rngd_jit.rust.names import Item, Scope
from rngd_jit.rust.places import Places
from rngd_jit.rust.scalars import Scalar
from rngd_jit.rust.statements import Jump
from rngd_jit.rust.syntax import Node
from rngd_jit.rust.values import (
    SLOTS,
    Closure,
    Compound,
    Env,
    Function,
    Provided,
    Record,
    Type,
    argument,
    cell,
    conform,
    filled,
    known,
    option,
    plain,
    type_of,
    unify,
)

_STEP_COST = 4
"""A call of the language takes far longer than other steps, so it counts for more against the limit."""
_ALIASING = (
    "this address was given to an earlier tensor, but addresses are ignored: `from_addr` makes a new tensor "
    "that holds nothing. To read the earlier one, use `reshape` or a view of it"
)


class Calls(Places):
    """The part of the evaluator that calls."""

    def __init__(self) -> None:
        super().__init__()
        self._addresses: dict[tuple[type, int], Node] = {}

    def operands(self, listed: Node, env: Env) -> list[Node]:
        return [node for node, _ in env.scope.crate.package.configured(listed)]

    def _call_expression(self, node: Node, env: Env, expected: Type) -> Any:
        callee, operands = node["function"], self.operands(node["arguments"], env)
        given = self.generics(callee, env.scope)
        callee = callee["function"] if callee.kind == "generic_function" else callee
        if callee.kind == "field_expression":
            return self._method(callee, given, operands, env, expected)
        if callee.kind == "scoped_identifier":
            owner, name = self.holder(callee, env.scope), callee["name"].text
            is_tensor = isinstance(owner, Compound) and owner.head in SLOTS
            if is_tensor and not self.member(owner, name, callee, env.scope):
                made = api.tensor_function(owner, name, expected, callee)
                if operands and self._is_placed_again(made, self.value(operands[-1], env), node):
                    with located(node.location):
                        warn(_ALIASING)
                return made
        function = self.value(callee, env)
        if isinstance(function, Function):
            return self.invoke(Function(function.item, function.scope, given), operands, env, expected, node)
        name = function.name if isinstance(function, Provided) else ""
        if name == "from_fn":
            return self._from_fn(operands, env, given[1] if given[1:] else None, expected, node)
        if name == "size_of" and len(given) == 1:
            return scalars.size_of(known(given[0]), node)
        hint = argument(expected, 0) if name == "Some" else "f32" if api.has_steps(function) else None
        hints = [hint] * len(operands)
        if isinstance(function, Closure):
            hints = [*self.closure_types(function), *hints]
        values = [self.evaluate(each, env, hint) for each, hint in zip(operands, hints, strict=False)]
        return self.apply(function, values, env, callee, expected)

    def closure_types(self, closure: Closure) -> list[Type]:
        """Of its parameters, where they are written."""
        return [
            self.type(each["type"], closure.env.scope) if each.kind == "parameter" else None
            for each in closure.node["parameters"].children
        ]

    def _is_placed_again(self, tensor: Any, address: Any, node: Node) -> bool:
        """Notes where a call asks for a tensor, and says whether another has named that address."""
        return (
            isinstance(address, Scalar)
            and self._addresses.setdefault((type(tensor), address.number), node) is not node
        )

    def _from_fn(self, operands: list[Node], env: Env, length: Type, expected: Type, node: Node) -> Any:
        count = known(length) or argument(expected, "length")
        if not isinstance(count, int) or len(operands) != 1:
            raise node.error("cannot infer the length of `from_fn`; give the array a type with `let`")
        self.spend(count, node)
        make = self.value(operands[0], env)
        return [
            self.apply(make, [Scalar(at, "usize")], env, node, argument(expected, 0)) for at in range(count)
        ]

    def apply(self, function: Any, values: list[Any], env: Env, node: Node, expected: Type = None) -> Any:
        """Calls anything that can be called, with arguments that are already evaluated."""
        if isinstance(function, Function):
            return self.invoke(function, values, env, expected, node)
        if isinstance(function, Closure):
            scope, parameters = function.env.scope, function.node["parameters"].children
            returns = filled(self.type(function.node.get("return_type"), scope), expected)
            inner = function.env.inner()._replace(returns=returns)
            _check_count(len(parameters), len(values), node)
            for each, kind, value in zip(parameters, self.closure_types(function), values, strict=True):
                self.bind(
                    each["pattern"] if each.kind == "parameter" else each, conform(value, kind, node), inner
                )
            with calling(node.site):
                return self._body(function.node["body"], inner)
        if isinstance(function, Provided):
            return library.function(function, values, node)
        if not callable(function):
            raise node.error(f"`{node.brief}` is not a function")
        return api.call(function, values, {}, node)

    def invoke(
        self, function: Function, operands: Sequence[Any], env: Env, expected: Type, node: Node
    ) -> Any:
        """Calls a function of the crate. An operand is a value, or a node to evaluate in `env`."""
        item = function.item
        if item.kind != "function_item":
            fields = {str(at): each for at, each in enumerate(operands)}
            return self.construct(item, function.given, fields, env, expected, node)
        item.node.check_syntax()
        if (modifiers := item.node.first("function_modifiers")) and modifiers.first("async"):
            raise node.unsupported(f"the async function `{item.name}`")
        scope = self.instantiate(item.node, function.scope, function.given, node)[0]
        parameters, result = (
            self.operands(item.node["parameters"], Env(scope, {})),
            item.node.get("return_type"),
        )
        _check_count(len(parameters), len(operands), node)
        values = []
        for parameter, operand in zip(parameters, operands, strict=True):
            if isinstance(operand, Node):
                operand = self.evaluate(
                    operand, env, self._wanted(function, scope, parameter, expected, node)
                )
            values.append(conform(operand, self.type(parameter.get("type"), scope), node))
        unify(self.type(result, scope), expected)
        for parameter, value in zip(parameters, values, strict=True) if scope.names else ():
            conform(value, self.type(parameter.get("type"), scope), node)  # now that every generic is known
        inner = Env(scope, {}, self.type(result, scope))
        for parameter, value in zip(parameters, values, strict=True):
            if parameter.kind == "self_parameter":
                is_mutable = parameter.first("&") and parameter.first("mutable_specifier")
                inner.variables[parameter.parts[-1].variable] = cell(value if is_mutable else plain(value))
            else:
                self.bind(parameter["pattern"], value, inner)
        body = item.node["body"]
        try:
            with contextlib.nullcontext() if node is item.node else calling(node.site):
                return conform(self._body(body, inner), inner.returns, (body.children or [body])[-1])
        except KernelError as error:
            if node is not item.node:
                add_caller(error, node.location)
            raise

    def _wanted(self, function: Function, scope: Scope, parameter: Node, expected: Type, node: Node) -> Type:
        """A parameter's type. The result's type is only a hint here, so it binds a copy of the generics."""
        item, wanted = function.item.node, self.type(parameter.get("type"), scope)
        if expected is None or not scope.names:
            return wanted
        trial = self.instantiate(item, function.scope, function.given, node)[0]
        unify(self.type(item.get("return_type"), trial), expected)
        return filled(wanted, self.type(parameter.get("type"), trial))

    def _body(self, body: Node, env: Env) -> Any:
        try:
            return self.evaluate(body, env, env.returns)
        except Jump as jump:
            if jump.node.kind != "return_expression":
                raise jump.node.error(f"`{jump.node.brief}` is outside any loop") from None
            return jump.value

    def field_types(
        self, item: Item, given: Sequence[Type], node: Node
    ) -> tuple[Compound, dict[str, Node], Scope]:
        """A struct's or variant's type, the type written for each field, and the scope to read those in."""
        owner = item.owner or item
        scope, variables = self.instantiate(owner.node, owner.scope, given, node)
        body = item.node.get("body")
        members = (
            [each for each in self.operands(body, Env(scope, {})) if each.kind != "visibility_modifier"]
            if body
            else []
        )
        if body and body.kind == "field_declaration_list":
            fields = {each["name"].text: each["type"] for each in members}
        else:
            fields = {str(at): each for at, each in enumerate(members)}
        return Compound(owner, dict(enumerate(variables))), fields, scope

    def construct(
        self,
        item: Item,
        given: Sequence[Type],
        operands: dict[str, Any],
        env: Env,
        expected: Type,
        node: Node,
    ) -> Record:
        kind, declared, scope = self.field_types(item, given, node)
        if declared.keys() != operands.keys():
            raise node.error(f"`{item.name}` has the fields {list(declared)}, not {list(operands)}")
        unify(kind, expected)
        fields = {}
        for name, operand in operands.items():
            wanted = self.type(declared[name], scope)
            value = self.evaluate(operand, env, wanted) if isinstance(operand, Node) else operand
            fields[name] = conform(value, wanted, node)
        return Record(kind, item.name, {name: fields[name] for name in declared})

    def _method(
        self, callee: Node, given: Sequence[Type], operands: list[Node], env: Env, expected: Type
    ) -> Any:
        node, source = callee["field"], callee["value"]
        hint = expected if node.text in (*api.VIEWS, "clone") else None
        hint = Compound("Option", {0: expected}) if node.text in ("unwrap", "expect") else hint
        is_chained = source.kind == "call_expression"
        place = cell(self.evaluate(source, env, hint)) if is_chained else self.place(source, env, hint)
        receiver = plain(place)
        is_step = api.has_steps(receiver)
        if not (is_step and hasattr(type(receiver), node.text)):
            member = self.member(type_of(receiver), node.text, node, env.scope)
            if member and member.kind == "function_item":
                function = Function(member, member.scope, tuple(given))
                return self.invoke(function, [place, *operands], env, expected, node)
        if node.text == "clone":
            return library.clone(place)
        if node.text == "try_into" and isinstance(receiver, Scalar):
            return option(*scalars.fitted(receiver, argument(expected, 0), node))
        if node.text == "into" and not operands:
            is_other = isinstance(expected, Compound) and not unify(expected, type_of(receiver) or "")
            if is_other and (maker := self.member(expected, "from", node, env.scope)):
                return self.invoke(Function(maker, maker.scope), [receiver], env, expected, node)
            return scalars.converted(receiver, known(expected), node)
        if is_step:
            self.spend(_STEP_COST, node)
            # The vector engine's floats are f32, and so is the arithmetic on literals that makes them.
            values = [self.evaluate(each, env, "f32") for each in operands]
            result = api.step(receiver, node, given, values, expected)
            if node.text.endswith("_at") and values:
                self._is_placed_again(result, values[-1], node)
            return result
        values = [self.evaluate(each, env) for each in operands]
        self.spend_on(map(plain, (receiver, *values)), node)

        def call(function: Any, *arguments: Any) -> Any:
            return self.apply(function, list(arguments), env, node, argument(expected, 0))

        return library.method(place, node, values, call)


def _check_count(declared: int, given: int, node: Node) -> None:
    if declared != given:
        raise node.error(f"`{node.brief}` takes {declared} argument{'s' * (declared != 1)}, not {given}")
