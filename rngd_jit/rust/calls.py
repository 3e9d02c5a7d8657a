"""Calls of functions, methods, closures and constructors."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Sequence
from typing import Any

from rngd_jit.errors import KernelError, add_caller, located, warn
from rngd_jit.origin import calling
from rngd_jit.rust import api, closures, counters, library, numeric, patterns
from rngd_jit.rust.members import declared_fields
from rngd_jit.rust.names import Item, Scope
from rngd_jit.rust.places import Places
from rngd_jit.rust.releases import hold, refuse_absent
from rngd_jit.rust.scalars import Scalar, Unsettled
from rngd_jit.rust.statements import Jump, coerced
from rngd_jit.rust.syntax import Node
from rngd_jit.rust.types import receiver_form
from rngd_jit.rust.values import (
    SLOTS,
    Closure,
    Compound,
    Function,
    Place,
    Provided,
    Record,
    Type,
    argument,
    cell,
    conform,
    constant_of,
    filled,
    known,
    plain,
    sized,
    unify,
)
from rngd_jit.rust.variables import Env
from rngd_jit.sdk.versions import V0_9, until

_ALIASING = (
    "this address was given to an earlier tensor, but addresses are ignored: `from_addr` makes a new tensor "
    "that holds nothing. To read the earlier one, use `reshape` or a view of it"
)


class Calls(Places):
    """The part of the evaluator that calls."""

    def __init__(self) -> None:
        super().__init__()
        self._addresses: dict[tuple[type, int], Node] = {}

    @abc.abstractmethod
    def call_method(
        self, callee: Node, given: Sequence[Type], operands: list[Node], env: Env, expected: Type
    ) -> Any:
        """`callee` is `receiver.name`, and `given` is its turbofish."""

    def _call_expression(self, node: Node, env: Env, expected: Type) -> Any:
        callee, operands = node["function"], self.bodies.kept(node["arguments"], env.scope)
        expected = self.literals.kinds.get(node) or expected
        given = self.generics(callee, env.scope)
        callee = callee["function"] if callee.kind == "generic_function" else callee
        if callee.kind == "field_expression":
            return self.call_method(callee, given, operands, env, expected)
        if callee.kind == "scoped_identifier":
            owner, name = self.holder(callee, env.scope), callee["name"].text
            is_tensor = isinstance(owner, Compound) and owner.head in SLOTS
            if is_tensor and not self.member(owner, name, callee, env.scope):
                refuse_absent([owner.head.__name__, name], callee)
                made = api.tensor_function(owner, name, expected, callee)
                if operands and self.is_placed_again(made, self.value(operands[-1], env), node):
                    with located(node.location):
                        warn(_ALIASING)
                return made
        holder = self.place(callee, env)
        if isinstance(function := plain(holder), Function):
            return self.invoke(
                Function(function.item, function.scope, given or function.given),
                operands,
                env,
                expected,
                node,
            )
        name = function.name if isinstance(function, Provided) else ""
        if name == "from_fn":
            return self._from_fn(operands, env, given[1] if given[1:] else None, expected, node)
        if name == "size_of" and len(given) == 1:
            return numeric.size_of(None if "&" in node.text else known(given[0]), node)
        hints = [argument(expected, 0) if name == "Some" else None] * len(operands)
        if isinstance(function, Provided) and function.owner == "ManuallyDrop":
            hints = [expected] * len(operands)
        if isinstance(function, Closure):
            hold(
                "a device function cannot call a closure; make it a `fn`, or use SDK 0.10", until(V0_9), node
            )
            hints = [*self.closure_types(function), *hints]
        values = [self.evaluate(each, env, hint) for each, hint in zip(operands, hints, strict=False)]
        return self.apply(holder, values, env, callee, expected)

    def closure_types(self, closure: Closure) -> list[Type]:
        """Of its parameters, where they are written."""
        return [
            self.type(each["type"], closure.env.scope) if each.kind == "parameter" else None
            for each in closure.node["parameters"].children
        ]

    def is_placed_again(self, tensor: Any, address: Any, node: Node) -> bool:
        """Notes where a call asks for a tensor, and says whether another has named that address."""
        address = counters.typed(address, "u64", node) if isinstance(address, Unsettled) else address
        return (
            isinstance(address, Scalar)
            and self._addresses.setdefault((type(tensor), address.number), node) is not node
        )

    def _from_fn(self, operands: list[Node], env: Env, length: Type, expected: Type, node: Node) -> Any:
        count = constant_of(known(length), "usize", node) or argument(expected, "length")
        if not isinstance(count, int) or len(operands) != 1:
            raise node.error("cannot infer the length of `from_fn`; give the array a type with `let`")
        self.spend(count, node)
        make = cell(self.evaluate(operands[0], env))
        return [
            self.apply(make, [Scalar(at, "usize")], env, node, argument(expected, 0)) for at in range(count)
        ]

    def apply(self, function: Any, values: list[Any], env: Env, node: Node, expected: Type = None) -> Any:
        """Calls anything that can be called, with arguments that are already evaluated."""
        holder = patterns.innermost(function) if isinstance(function, Place) else cell(function)
        if isinstance(function := holder.get(), Function):
            return self.invoke(function, values, env, expected, node)
        if isinstance(function, Closure):
            scope, parameters = function.env.scope, function.node["parameters"].children
            returns = filled(self.type(function.node.get("return_type"), scope), expected)
            inner = closures.entered(holder)._replace(returns=returns)
            _check_count(len(parameters), len(values), node)
            for each, kind, value in zip(parameters, self.closure_types(function), values, strict=True):
                pattern, written = (
                    (each["pattern"], each["type"]) if each.kind == "parameter" else (each, None)
                )
                self.bind(pattern, conform(coerced(value, written), kind, node), inner)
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
        self.literals.settle_item(item.node, function.scope)
        parameters, result = self.bodies.kept(item.node["parameters"], scope), item.node.get("return_type")
        _check_count(len(parameters), len(operands), node)
        values = []
        for parameter, operand in zip(parameters, operands, strict=True):
            if isinstance(operand, Node):
                operand = self.evaluate(
                    operand, env, self._wanted(function, scope, parameter, expected, node)
                )
            operand = coerced(operand, parameter.get("type"))
            values.append(conform(operand, self.type(parameter.get("type"), scope), node))
        unify(self.type(result, scope), expected)
        for parameter, value in zip(parameters, values, strict=True) if scope.names else ():
            conform(value, self.type(parameter.get("type"), scope), node)  # now that every generic is known
        inner = Env.of(scope, self.type(result, scope))
        for parameter, value in zip(parameters, values, strict=True):
            if parameter.kind == "self_parameter":
                is_borrowed = isinstance(value, Place) and receiver_form(item.node) == "&mut"
                held = patterns.innermost(value) if is_borrowed else plain(value)
                inner.variables[parameter.parts[-1].variable] = cell(held)
            else:
                self.bind(parameter["pattern"], value, inner)
        body = item.node["body"]
        try:
            with contextlib.nullcontext() if node is item.node else calling(node.site):
                return conform(
                    coerced(self._body(body, inner), result), inner.returns, (body.children or [body])[-1]
                )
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
        return Compound(owner, dict(enumerate(variables))), declared_fields(item), scope

    def construct(
        self,
        item: Item,
        given: Sequence[Type],
        operands: dict[str, Any],
        env: Env,
        expected: Type,
        node: Node,
        base: Node | None = None,
    ) -> Record:
        """`base` gives the fields that `operands` lacks."""
        self.check_drop(item.owner or item, node)
        kind, declared, scope = self.field_types(item, given, node)
        if declared.keys() != operands.keys() and not (base and declared.keys() >= operands.keys()):
            raise node.error(f"`{item.name}` has the fields {list(declared)}, not {list(operands)}")
        unify(kind, expected)
        fields = {}
        for name, operand in operands.items():
            wanted = self.type(declared[name], scope)
            value = self.evaluate(operand, env, wanted) if isinstance(operand, Node) else operand
            fields[name] = conform(coerced(value, declared[name]), wanted, node)
        rest = conform(self.value(base, env, kind), kind, base) if base else None
        fields |= {name: patterns.part(rest, name, node) for name in declared if name not in fields}
        record: Record = sized(Record(kind, item.name, {name: fields[name] for name in declared}))
        return record


def _check_count(declared: int, given: int, node: Node) -> None:
    if declared != given:
        raise node.error(f"`{node.brief}` takes {declared} argument{'s' * (declared != 1)}, not {given}")
