"""Evaluates expressions. A node of kind `x` goes to the method `_x`; any other kind is refused."""

from __future__ import annotations

import functools
from typing import Any

from rngd_jit.rust import api, counters, library, patterns, scalars
from rngd_jit.rust.calls import Calls
from rngd_jit.rust.inference import Inference
from rngd_jit.rust.names import Builtin, Item, Scope
from rngd_jit.rust.scalars import Scalar
from rngd_jit.rust.statements import Unassigned, branched
from rngd_jit.rust.syntax import Node, NotInferredError, PanicError, Token, split
from rngd_jit.rust.values import (
    Closure,
    Compound,
    Env,
    Function,
    Place,
    Progression,
    Record,
    Type,
    Variable,
    argument,
    cell,
    check_length,
    conform,
    known,
    plain,
    tuple_type,
    type_of,
)

_ASSERTIONS = {"assert": "", "assert_eq": "==", "assert_ne": "!="}
_PANICS = ("panic", "unreachable", "unimplemented", "todo", "compile_error")
_NUMBERS = ("integer_literal", "float_literal")


class Evaluator(Calls):
    """Reads one kernel, calling the language as it goes."""

    def __init__(self) -> None:
        super().__init__()
        self._inference = Inference(self)

    def type_of_let(self, let: Node, later: list[Node], env: Env, expected: Type) -> Type:
        return self._inference.type_of_let(let, later, env, expected)

    def evaluate(self, node: Node, env: Env, expected: Type = None) -> Any:
        if (handler := getattr(self, f"_{node.kind}", None)) is None:
            raise node.unsupported()
        with self.nested(node):
            return handler(node, env, known(expected))

    def value(self, node: Node, env: Env, expected: Type = None) -> Any:
        return plain(self.evaluate(node, env, expected))

    def _integer_literal(self, node: Node, env: Env, expected: Type) -> Any:
        return scalars.literal(node, expected)

    _float_literal = _integer_literal

    def _negative_literal(self, node: Node, env: Env, expected: Type) -> Any:
        return scalars.literal(node.children[0], expected, -1)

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
            value = library.lookup(path, node) if value is None else value
        if value is None:
            raise self.unknown("name", found, node, env.scope)
        return value

    def _unary_expression(self, node: Node, env: Env, expected: Type) -> Any:
        sign, operand = node.parts[0].kind, node.children[0]
        if sign == "-" and operand.kind in _NUMBERS:
            return scalars.literal(operand, expected, -1)
        value = self.value(operand, env, expected)
        return value if sign == "*" else counters.unary(sign, value, node)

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
        return self._operate(sign, left, right, env, node)

    def _operate(self, sign: str, left: Any, right: Any, env: Env, node: Node) -> Any:
        if isinstance(left, Record) and self.member(left.type, "eq", node, env.scope):
            raise node.unsupported(f"`{sign}` on a type with a `PartialEq` of its own")
        return counters.binary(sign, left, right, node)

    def _type_cast_expression(self, node: Node, env: Env, expected: Type) -> Any:
        value = self.value(node["value"], env)
        if (
            isinstance(value, Record)
            and isinstance(enum := value.type.head, Item)
            and enum.kind == "enum_item"
        ):
            value = self._discriminant(enum, value.name)
        return counters.cast(value, known(self.type(node["type"], env.scope)) or expected, node)

    def _discriminant(self, enum: Item, name: str) -> Scalar:
        env, number = Env(enum.scope, {}), -1
        for each in self.operands(enum.node["body"], env):
            number = self.integer(given, env) if (given := each.get("value")) else number + 1
            if each["name"].text == name:
                break
        return Scalar(number)

    def _reference_expression(self, node: Node, env: Env, expected: Type) -> Any:
        if node.first("mutable_specifier"):
            return self.place(node["value"], env, expected)
        return self.value(node["value"], env, expected)

    def _field_expression(self, node: Node, env: Env, expected: Type) -> Any:
        return self.place(node, env).get()

    _index_expression = _field_expression

    def _assignment_expression(self, node: Node, env: Env, expected: Type) -> Any:
        left = node["left"]
        is_tuple = left.kind == "tuple_expression"
        places = [self._target(each, env) for each in (left.children if is_tuple else [left])]
        kinds = [old.kind if isinstance(old := each.get(), Unassigned) else type_of(old) for each in places]
        kind = tuple_type(kinds) if is_tuple else kinds[0]
        value = conform(self.evaluate(node["right"], env, kind), kind, node)
        for at, place in enumerate(places):
            new = patterns.part(value, at, node) if is_tuple else value
            # Only a `&mut` takes another's place; anything else goes where the `&mut` leads.
            (place if isinstance(new, Place) else patterns.innermost(place)).set(new)
        return ()

    def _target(self, node: Node, env: Env) -> Place:
        if node.text == "_":
            return cell(Unassigned(None))
        is_variable = node.kind == "identifier" and env.find(node)
        if not is_variable and node.kind not in ("field_expression", "index_expression", "unary_expression"):
            raise node.unsupported(f"assigning to `{node.brief}`")
        return self.place(node, env)

    def _compound_assignment_expr(self, node: Node, env: Env, expected: Type) -> Any:
        right, place = self.value(node["right"], env), patterns.innermost(self._target(node["left"], env))
        place.set(counters.binary(node["operator"].kind[:-1], place.get(), right, node))
        return ()

    def _tuple_expression(self, node: Node, env: Env, expected: Type) -> Any:
        return (*(self.evaluate(each, env, argument(expected, at)) for at, each in enumerate(node.children)),)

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
            return [element] * count
        items: list[Any] = []
        for each in self.operands(node, env):
            items.append(self.evaluate(each, env, type_of(items[0]) if items and wanted is None else wanted))
        return items

    def _range_expression(self, node: Node, env: Env, expected: Type) -> Any:
        start, stop, kind = self.bounds(node, env)
        return Progression(range(start, stop), kind)

    def _closure_expression(self, node: Node, env: Env, expected: Type) -> Any:
        inner = env.inner()
        for each in node.walk() if node.first("move") else ():
            if each.kind == "identifier" and each.variable in env.variables:
                inner.variables[each.variable] = cell(env.variables[each.variable].get())
        return Closure(node, inner)

    def _struct_expression(self, node: Node, env: Env, expected: Type) -> Any:
        name, operands = node["name"], dict[str, Any]()
        for each in self.operands(node["body"], env):
            if each.kind != "base_field_initializer":
                operands[(each.get("field") or each.children[-1]).text] = each.children[-1]
            elif isinstance(base := self.value(each.children[0], env), Record):
                operands = base.fields | operands
        found = self.lookup(name.get("type") or name, env.scope, "type")
        if isinstance(found, Builtin):
            fields = {key: self.value(each, env) for key, each in operands.items()}
            return api.call(self._provided(found, name, env), (), fields, name)
        if isinstance(found, Item) and found.owner:
            return self.construct(found, (), operands, env, expected, node)
        kind = known(self.type(name, env.scope))
        if not isinstance(kind, Compound) or not isinstance(kind.head, Item):
            raise name.error(f"`{name.brief}` is not a struct")
        return self.construct(kind.head, list(kind.arguments.values()), operands, env, expected, node)

    def _macro_invocation(self, node: Node, env: Env, expected: Type) -> Any:
        expanded = self.expansion(node, env.scope, "block")
        if isinstance(expanded, Node):
            return self.evaluate(expanded, env, expected)
        name = expanded.removeprefix("debug_")
        if name == "cfg":
            return env.scope.crate.package.satisfies(node.tokens)
        if name == "matches":
            return self.evaluate(self.parsed(_as_match(node), "expr", node), env)
        if name in _ASSERTIONS:
            operands = self.parsed([Token("[", node.location, inside=node.tokens)], "expr", node).children
            if len(operands) <= bool(sign := _ASSERTIONS[name]):
                raise node.error(f"`{expanded}!` has too few arguments")
            if sign:
                left, right = (self.value(each, env) for each in operands[:2])
                passed = self._operate(sign, left, right, env, node)
            else:
                passed = self.truth(operands[0], env)
            if counters.constant(passed, f"the condition of `{expanded}!`", node):
                return ()
        elif name not in _PANICS:
            raise node.unsupported(f"the macro `{expanded}!`")
        said = [token.text for token in node.tokens if token.text.startswith('"')]
        what = "the crate does not compile" if name == "compile_error" else "the kernel panics"
        raise PanicError(f"{what} at `{expanded}!`" + (f": {said[0]}" if said else ""), node.location)


def _as_match(call: Node) -> list[Token]:
    """The `match` that a call of `matches!` stands for."""
    if len(runs := split(call.tokens)) != 2:
        raise call.error("`matches!` takes a value and a pattern")
    keyword, *arms = (Token(word, call.location) for word in ("match", "=>", "true", ",", "_", "=>", "false"))
    value = Token("(", call.location, inside=(*runs[0],))
    return [keyword, value, Token("{", call.location, inside=(*runs[1], *arms))]
