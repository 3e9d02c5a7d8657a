"""Evaluates expressions. A node of kind `x` goes to the method `_x`; any other kind is refused."""

from __future__ import annotations

import functools
from typing import Any

from rngd_jit.rust import api, closures, counters, library, patterns, scalars
from rngd_jit.rust.bodies import ASSERTIONS, PANICS
from rngd_jit.rust.inference import Inference, held, peeked
from rngd_jit.rust.methods import Methods
from rngd_jit.rust.names import Builtin, Item, Scope
from rngd_jit.rust.scalars import Scalar
from rngd_jit.rust.statements import branched
from rngd_jit.rust.syntax import LimitError, Node, NotInferredError, PanicError, flatten
from rngd_jit.rust.values import (
    Compound,
    Function,
    Place,
    Progression,
    Record,
    Type,
    TypeTooLarge,
    Unassigned,
    Variable,
    argument,
    cell,
    check_length,
    conform,
    known,
    plain,
    sized,
    tuple_type,
    type_of,
)
from rngd_jit.rust.variables import Env

_NUMBERS = ("integer_literal", "float_literal")


class Evaluator(Methods):
    """Reads one kernel, calling the language as it goes."""

    def __init__(self) -> None:
        super().__init__()
        self._inference = Inference(self)
        self._numbers: dict[Node, Scalar] = {}

    def type_of_let(self, let: Node, env: Env, expected: Type, is_needed: bool = False) -> Type:
        return self._inference.type_of_let(let, env, expected, is_needed)

    def evaluate(self, node: Node, env: Env, expected: Type = None) -> Any:
        if (handler := _HANDLERS.get(node.kind)) is None:
            raise node.unsupported()
        with self.nested(node):
            try:
                value = handler(self, node, env, expected if expected is None else known(expected))
            except TypeTooLarge as error:
                raise LimitError(error.message, node.location) from None
        if isinstance(value, Scalar) and value.kind is None and (kind := self.literals.kinds.get(node)):
            return counters.typed(value, kind, node)
        return value

    def value(self, node: Node, env: Env, expected: Type = None) -> Any:
        value = self.evaluate(node, env, expected)
        return plain(value) if type(value) is Place else value

    def _integer_literal(self, node: Node, env: Env, expected: Type) -> Any:
        if node not in self._numbers:
            self._numbers[node] = scalars.literal(node, self.literals.kinds.get(node))
        return self._numbers[node]

    _float_literal = _integer_literal

    def _negative_literal(self, node: Node, env: Env, expected: Type) -> Any:
        return scalars.literal(node.children[-1], self.literals.kinds.get(node), -1)

    def _boolean_literal(self, node: Node, env: Env, expected: Type) -> Any:
        return node.text == "true"

    def _string_literal(self, node: Node, env: Env, expected: Type) -> Any:
        return node.text

    def _identifier(self, node: Node, env: Env, expected: Type) -> Any:
        if variable := env.find(node):
            if isinstance(value := variable.get(), Unassigned):
                raise node.error(f"`{node.text}` is read before it is assigned")
            return value
        found = self.lookup(node, env.scope, "value")
        if node.text == "Self" and isinstance(own := env.scope.find("type", "Self"), Compound):
            found = own.head
        if isinstance(found, Variable):
            if found.value is None:
                raise NotInferredError(f"cannot infer `{found.name}`; give it in `::<...>`", node.location)
            return Scalar(found.value, found.kind) if type(found.value) is int else found.value
        if isinstance(found, Builtin):
            return self._provided(found, node, env)
        if isinstance(found, Scope):
            raise node.error(f"`{node.brief}` is a module, not a value")
        if not isinstance(found, Item):
            return found
        if found.kind in ("const_item", "static_item", "axis"):
            return self.constant(found)
        if found.kind != "function_item" and found.node.get("body") is None:
            return self.construct(found, (), {}, env, expected, node)
        return Function(found, found.scope)

    _scoped_identifier = _self = _identifier

    def _generic_function(self, node: Node, env: Env, expected: Type) -> Any:
        function = self.value(node["function"], env)
        if isinstance(function, Function):
            return Function(function.item, function.scope, self.generics(node, env.scope))
        return function

    def _provided(self, found: Builtin, node: Node, env: Env) -> Any:
        """A value of the SDK's, or of Rust's own library."""
        path, value = found.path, None
        if not found.is_foreign:
            value = api.constant(path)
            if value is not None and len(path) > 1:
                api.check_spelling(path[-2], node)
            value = library.lookup(path, node) if value is None else value
        if value is None:
            raise self.unknown("name", found, node, env.scope)
        return value

    def _unary_expression(self, node: Node, env: Env, expected: Type) -> Any:
        sign, operand = node.parts[0].kind, node.children[0]
        if sign == "-" and operand.kind in _NUMBERS:
            return self._negative_literal(node, env, expected)
        if sign != "*":
            return counters.unary(sign, self.value(operand, env, expected), node)
        value = self.evaluate(operand, env, expected)
        return value.get() if isinstance(value, Place) else value

    def _binary_expression(self, node: Node, env: Env, expected: Type) -> Any:
        sign = node["operator"].kind
        if sign in ("&&", "||"):
            first, rest = self.truth(node["left"], env), functools.partial(self.truth, node["right"], env)
            if isinstance(first, bool):
                return first if first == (sign == "||") else rest()
            if sign == "&&":
                return branched(first, rest, lambda: False, node)
            return branched(first, lambda: True, rest, node)
        expected = None if sign in scalars.COMPARISONS else expected
        left = self.value(node["left"], env, expected)
        right = self.value(node["right"], env, None if sign in ("<<", ">>") else type_of(left))
        return self._operate(sign, left, right, node)

    def _operate(self, sign: str, left: Any, right: Any, node: Node) -> Any:
        if sign in ("==", "!=") and not isinstance(left, Scalar | bool):
            return self.equals(left, right, node) == (sign == "==")
        return counters.binary(sign, left, right, node)

    def _type_cast_expression(self, node: Node, env: Env, expected: Type) -> Any:
        value = self.value(node["value"], env)
        if (
            isinstance(value, Record)
            and isinstance(enum := value.type.head, Item)
            and enum.kind == "enum_item"
        ):
            value = self._discriminant(enum, value.name)
        kind = known(self.type(node["type"], env.scope)) or self.literals.kinds.get(node) or expected
        return counters.cast(value, kind, node)

    def _discriminant(self, enum: Item, name: str) -> Scalar:
        if enum.value is None:
            kinds = (token.text for token in flatten(enum.attributes.get("repr", ())))
            kind, number, numbers = next(filter(scalars.BITS.__contains__, kinds), "isize"), -1, {}
            for each in self.bodies.kept(enum.node["body"], enum.scope):
                number = self.count(given, enum.scope, kind) if (given := each.get("value")) else number + 1
                numbers[each["name"].text] = Scalar(number, kind)
            enum.value = numbers
        found: Scalar = enum.value[name]
        return found

    def _reference_expression(self, node: Node, env: Env, expected: Type) -> Any:
        if node.first("mutable_specifier"):
            return self.place(node["value"], env, expected)
        return self.value(node["value"], env, expected)

    def _field_expression(self, node: Node, env: Env, expected: Type) -> Any:
        return self.place(node, env).get()

    _index_expression = _field_expression

    def _assignment_expression(self, node: Node, env: Env, expected: Type) -> Any:
        """The right side runs first."""
        left = node["left"]
        is_tuple = left.kind == "tuple_expression"
        targets = left.children if is_tuple else [left]
        kinds = [held(each, env) for each in targets]
        value = self.evaluate(node["right"], env, tuple_type(kinds) if is_tuple else kinds[0])
        for at, each in enumerate(targets):
            place, new = self._target(each, env), patterns.part(plain(value), at, node) if is_tuple else value
            kind = old.kind if isinstance(old := place.get(), Unassigned) else type_of(old)
            if isinstance(old, list) and isinstance(new, list | Place):  # it may be a slice, of any length
                kind = Compound("array", {0: argument(kind, 0)})
            # What is no `&mut` goes where the `*` leads, however many references lie on the way.
            is_through = _bare(each).kind == "unary_expression" and not isinstance(new, Place)
            (patterns.innermost(place) if is_through else place).set(conform(new, kind, node))
        return ()

    def _target(self, node: Node, env: Env) -> Place:
        if (node := _bare(node)).text == "_":
            return cell(Unassigned(None))
        if node.kind == "unary_expression":
            if isinstance(reference := self.evaluate(node.children[0], env), Place):
                return reference
        elif node.kind in ("field_expression", "index_expression") or (not node.children and env.find(node)):
            if node.kind == "index_expression":  # the write copies the array
                self.spend_on([peeked(node.children[0], env)], node, 2048)
            return self.place(node, env)
        raise node.unsupported(f"assigning to `{node.brief}`")

    def _compound_assignment_expr(self, node: Node, env: Env, expected: Type) -> Any:
        right, place = self.value(node["right"], env), patterns.innermost(self._target(node["left"], env))
        place.set(counters.binary(node["operator"].kind[:-1], place.get(), right, node))
        return ()

    def _tuple_expression(self, node: Node, env: Env, expected: Type) -> Any:
        listed = enumerate(self.bodies.kept(node, env.scope))
        return sized((*(self.evaluate(each, env, argument(expected, at)) for at, each in listed),))

    _unit_expression = _tuple_expression

    def _array_expression(self, node: Node, env: Env, expected: Type) -> Any:
        wanted = argument(expected, 0)
        if length := node.get("length"):
            count = check_length(self.integer(length, env), node)
            element = inner = self.evaluate(node.children[0], env, wanted)
            cells = count
            while isinstance(inner, list) and inner:
                cells, inner = cells * len(inner), inner[0]
            self.spend(cells // 16, node)
            return sized([element] * count)
        items: list[Any] = []
        for each in self.bodies.kept(node, env.scope):
            items.append(self.evaluate(each, env, type_of(items[0]) if items and wanted is None else wanted))
        return sized(items)

    def _range_expression(self, node: Node, env: Env, expected: Type) -> Any:
        start, stop, kind = self.bounds(node, env)
        return Progression(range(start, stop), kind)

    def _closure_expression(self, node: Node, env: Env, expected: Type) -> Any:
        return closures.made(node, env)

    def _struct_expression(self, node: Node, env: Env, expected: Type) -> Any:
        name, operands, base = node["name"], dict[str, Any](), None
        for each in self.bodies.kept(node["body"], env.scope):
            if each.kind == "base_field_initializer":
                base = each.children[0]
            else:
                operands[(each.get("field") or each.children[-1]).text] = each.children[-1]
        found = self.lookup(name.get("type") or name, env.scope, "type")
        if isinstance(found, Builtin) and not base:
            fields = {key: self.value(each, env) for key, each in operands.items()}
            return api.call(self._provided(found, name, env), (), fields, name)
        if isinstance(found, Item) and found.owner:
            return self.construct(found, (), operands, env, expected, node)
        kind = known(self.type(name, env.scope))
        if not isinstance(kind, Compound) or not isinstance(kind.head, Item):
            raise name.error(f"`{name.brief}` is not a struct")
        return self.construct(kind.head, list(kind.arguments.values()), operands, env, expected, node, base)

    def _macro_invocation(self, node: Node, env: Env, expected: Type) -> Any:
        expanded = self.bodies.expansion(node, env.scope, "block")
        if isinstance(expanded, Node):
            return self.evaluate(expanded, env, expected)
        name = expanded.removeprefix("debug_")
        if name == "cfg":
            return env.scope.crate.package.options.satisfies(node.tokens)
        if name in ASSERTIONS:
            operands = self.bodies.arguments(node)
            if len(operands) <= bool(sign := ASSERTIONS[name]):
                raise node.error(f"`{expanded}!` has too few arguments")
            if sign:
                left, right = (self.value(each, env) for each in operands[:2])
                passed = self._operate(sign, left, right, node)
            else:
                passed = self.truth(operands[0], env)
            if counters.constant(passed, f"the condition of `{expanded}!`", node):
                return ()
        elif name not in PANICS:
            raise node.unsupported(f"the macro `{expanded}!`")
        said = [token.text for token in node.tokens if token.text.startswith('"')]
        what = "the crate does not compile" if name == "compile_error" else "the kernel panics"
        raise PanicError(f"{what} at `{expanded}!`" + (f": {said[0]}" if said else ""), node.location)


_HANDLERS = {name[1:]: getattr(Evaluator, name) for name in dir(Evaluator) if name.startswith("_")}


def _bare(node: Node) -> Node:
    while node.kind == "parenthesized_expression":
        node = node.children[0]
    return node
