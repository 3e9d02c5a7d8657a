"""Calls of functions, methods, closures and constructors, and the types that they ask of their arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rngd_jit.errors import KernelError
from rngd_jit.language.tensors import Tensor
from rngd_jit.rust import api, patterns, scalars
from rngd_jit.rust.names import Builtin, Item, Scope
from rngd_jit.rust.scalars import Scalar
from rngd_jit.rust.statements import Jump, Statements
from rngd_jit.rust.syntax import LimitError, Node
from rngd_jit.rust.values import (
    SLOTS,
    Closure,
    Compound,
    Env,
    Function,
    Place,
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
_VIEWS = ("view", "view_mut")


class Calls(Statements):
    """The part of the evaluator that calls."""

    def __init__(self) -> None:
        super().__init__()
        self._identifiers: dict[Node, list[Node]] = {}

    def operands(self, listed: Node, env: Env) -> list[Node]:
        return [node for node, _ in env.scope.crate.package.configured(listed)]

    def _call_expression(self, node: Node, env: Env, expected: Type) -> Any:
        callee, operands = node["function"], self.operands(node["arguments"], env)
        given = self.generics(callee, env.scope)
        callee = callee["function"] if callee.kind == "generic_function" else callee
        if callee.kind == "field_expression":
            return self._method(callee, given, operands, env, expected)
        if len(given) == 1 and callee.text.endswith("size_of"):
            is_rusts = isinstance(self.lookup(callee, env.scope, "value"), Builtin)
            if is_rusts and isinstance(kind := known(given[0]), str) and kind in scalars.DTYPES:
                return Scalar(scalars.DTYPES[kind].nbytes(1), "usize")
        if callee.kind == "scoped_identifier":
            owner, name = self.holder(callee, env.scope), callee["name"].text
            is_tensor = isinstance(owner, Compound) and owner.head in SLOTS
            if is_tensor and not self.member(owner, name, callee, env.scope):
                return api.new_tensor(owner, name, expected, callee)
            if isinstance(owner, Builtin) and (*owner.path[-1:], name) == ("array", "from_fn"):
                return self._from_fn(operands, env, given[1] if given[1:] else None, expected, node)
        function = self.value(callee, env)
        if isinstance(function, Function):
            return self.invoke(Function(function.item, function.scope, given), operands, env, expected, node)
        hint = argument(expected, 0) if function is option else "f32" if api.has_steps(function) else None
        return self.apply(function, [self.evaluate(each, env, hint) for each in operands], env, callee)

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
            for each, value in zip(parameters, values, strict=True):
                is_typed = each.kind == "parameter"
                value = conform(value, self.type(each["type"], scope), node) if is_typed else value
                self.bind(each["pattern"] if is_typed else each, value, inner)
            return self._body(function.node["body"], inner)
        if function is option or getattr(function, "__module__", "") in (scalars.__name__, __name__):
            _check_count(1, len(values), node)
            return function(values[0] if function is option else plain(values[0]))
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
        inner = Env(scope, {}, self.type(result, scope))
        for parameter, value in zip(parameters, values, strict=True):
            if parameter.kind == "self_parameter":
                is_mutable = parameter.first("&") and parameter.first("mutable_specifier")
                inner.variables["self"] = cell(value if is_mutable else plain(value))
            else:
                self.bind(parameter["pattern"], value, inner)
        body = item.node["body"]
        return conform(self._body(body, inner), inner.returns, (body.children or [body])[-1])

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

    def place(self, node: Node, env: Env, expected: Type = None) -> Place:
        """Where an expression's value is kept; a temporary if it is kept nowhere."""
        if node.kind in ("identifier", "self") and node.text in env.variables:
            return env.variables[node.text]
        with self.nested(node):
            if node.kind == "unary_expression" and node.parts[0].kind == "*":
                return patterns.innermost(self.place(node.children[0], env))
            if node.kind == "parenthesized_expression":
                return self.place(node.children[0], env, expected)
            if node.kind in ("field_expression", "index_expression"):
                holder = self.place(node.children[0], env)
                is_field = node.kind == "field_expression"
                key = node["field"].text if is_field else node.children[1]
                if (
                    isinstance(plain(holder), Record | list | tuple)
                    and getattr(key, "kind", "") != "range_expression"
                ):
                    found: Place = patterns.part(
                        holder, key if isinstance(key, str) else self.integer(key, env), node
                    )
                    return found
                return cell(self.select(plain(holder), node, env))
        return cell(self.evaluate(node, env, expected))

    def select(self, holder: Any, node: Node, env: Env) -> Any:
        """A queue of the context, or a run of an array's elements."""
        key = node.children[1]
        if node.kind == "field_expression" and api.has_steps(holder) and key.text in api.QUEUES:
            return api.queue(holder, key)
        if not isinstance(holder, list) or key.kind != "range_expression":
            raise node.unsupported()
        start, stop = self.bounds(key, env, len(holder))[:2]
        if not 0 <= start <= stop <= len(holder):
            raise node.error(f"the range {start}..{stop} is out of bounds: the length is {len(holder)}")
        return holder[start:stop]

    def bounds(self, node: Node, env: Env, length: int | None = None) -> tuple[int, int, str | None]:
        """A range's start, its end, and the type of its numbers."""
        first, last = node.parts[0], node.parts[-1]
        ends = [
            self.value(each, env) if each in node.children else Scalar(default)
            for each, default in ((first, 0), (last, length))
        ]
        if not all(isinstance(end, Scalar) and isinstance(end.number, int) for end in ends):
            raise node.unsupported(f"the range `{node.brief}`, which lacks an integer at each end,")
        return ends[0].number, ends[1].number + bool(node.first("..=")), ends[0].kind or ends[1].kind

    def _method(
        self, callee: Node, given: Sequence[Type], operands: list[Node], env: Env, expected: Type
    ) -> Any:
        node, source = callee["field"], callee["value"]
        hint = expected if node.text in _VIEWS else None
        is_chained = source.kind == "call_expression"
        place = cell(self.evaluate(source, env, hint)) if is_chained else self.place(source, env, hint)
        receiver = plain(place)
        is_step = api.has_steps(receiver)
        if not (is_step and hasattr(type(receiver), node.text)):
            member = self.member(type_of(receiver), node.text, node, env.scope)
            if member and member.kind == "function_item":
                function = Function(member, member.scope, tuple(given))
                return self.invoke(function, [place, *operands], env, expected, node)
        if node.text == "clone" and not isinstance(receiver, Tensor):
            return receiver
        if is_step:
            self.spend(_STEP_COST, node)
            # The vector engine's floats are f32, and so is the arithmetic on literals that makes them.
            values = [self.evaluate(each, env, "f32") for each in operands]
            return api.step(receiver, node, given, values, expected)
        values = [self.value(each, env) for each in operands]
        if isinstance(receiver, Scalar):
            if node.text == "into" and isinstance(known(expected), str):
                return scalars.cast(receiver, known(expected), node)
            return scalars.method(node.text, receiver, values, node)
        if isinstance(receiver, list):
            self.spend(len(receiver) // 16, node)
            return self._array_method(place, node, values, env, expected)
        if isinstance(receiver, Record) and receiver.type.head == "Option":
            match node.text, [*receiver.fields.values(), *values]:
                case "is_some" | "is_none", _:
                    return bool(receiver.fields) == (node.text == "is_some")
                case "unwrap" | "expect", _ if not receiver.fields:
                    raise node.error(f"the kernel panics: `{node.text}` of None")
                case "unwrap" | "expect" | "unwrap_or", [first, *_]:
                    return first
        raise node.unsupported(f"the method `{node.text}` of this value")

    def _array_method(self, place: Place, node: Node, values: list[Any], env: Env, expected: Type) -> Any:
        items = plain(place)
        match node.text, values:
            case "iter" | "into_iter" | "copied" | "cloned" | "as_slice" | "each_ref", []:
                return items
            case "iter_mut" | "each_mut", []:
                return self.elements(place, node)
            case "len", []:
                return Scalar(len(items), "usize")
            case "is_empty", []:
                return not items
            case "rev", []:
                return items[::-1]
            case "enumerate", []:
                return [(Scalar(at, "usize"), each) for at, each in enumerate(items)]
            case "zip", [list(others)]:
                return list(zip(items, others, strict=False))
            case "step_by", [Scalar(int(count))] if count > 0:
                return items[::count]
            case "skip" | "take", [Scalar(int(count))]:
                return items[count:] if node.text == "skip" else items[:count]
            case "contains", [wanted]:
                return wanted in items
            case "map" | "for_each", [function]:
                results = [self.apply(function, [each], env, node, argument(expected, 0)) for each in items]
                return results if node.text == "map" else ()
        raise node.unsupported(f"the method `{node.text}` of an array or iterator")

    def type_from_use(self, let: Node, later: list[Node], env: Env, expected: Type) -> Type:
        if let["pattern"].kind != "identifier" or not _may_need_type(let["value"]):
            return None
        name, found = let["pattern"].text, None
        for statement in later:
            if statement not in self._identifiers:
                self._identifiers[statement] = [
                    each for each in statement.walk() if each.kind == "identifier"
                ]
            uses = [each for each in self._identifiers[statement] if each.text == name]
            declared = statement.get("pattern") if statement.kind == "let_declaration" else None
            own = [each for each in uses if declared and each in declared.walk()]
            for use in (each for each in uses if each not in own):
                if use.role == "pattern" or (
                    use.parent and use.parent.kind.endswith(("_pattern", "_parameters"))
                ):
                    return found  # an inner block declares the name again
                try:
                    found = filled(found, self._asked(use, later, env, expected))
                except LimitError:
                    raise
                except KernelError:  # it is reported when the evaluation gets there
                    continue
            if own:
                break
        return found

    def _asked(self, node: Node, later: list[Node], env: Env, expected: Type) -> Type:
        """The type that an expression's surroundings ask of it. `expected` is that of the `later` block."""
        parent = node.parent
        if parent is None or node in later:
            return expected if node is later[-1] and node.kind != "let_declaration" else None
        match parent.kind:
            case "let_declaration" if node.role == "value":
                rest = later[later.index(parent) + 1 :] if parent in later else []
                with self.nested(node):
                    return self.merged(self.type(parent.get("type"), env.scope), parent, rest, env, expected)
            case "return_expression":
                return env.returns
            case "assignment_expression" if node.role == "right" and parent["left"].text in env.variables:
                return type_of(env.variables[parent["left"].text])
            case "tuple_expression" | "array_expression":
                key = parent.children.index(node) if parent.kind == "tuple_expression" else 0
                return argument(self._asked(parent, later, env, expected), key)
            case "field_expression" if parent["field"].text in _VIEWS and parent.parent:
                return self._asked(parent.parent, later, env, expected)
            case "arguments" if parent.parent:
                callee = parent.parent["function"]
                path = callee["function"] if callee.kind == "generic_function" else callee
                item = self.lookup(path, env.scope, "value")
                if isinstance(item, Item) and item.kind == "function_item":
                    scope = self.instantiate(item.node, item.scope, self.generics(callee, env.scope), node)[0]
                    unify(
                        self.type(item.node.get("return_type"), scope),
                        self._asked(parent.parent, later, env, expected),
                    )
                    pairs = zip(parent.children, item.node["parameters"].children, strict=False)
                    return next(
                        (self.type(to.get("type"), scope) for each, to in pairs if each is node), None
                    )
            case "field_initializer" | "shorthand_field_initializer" if (
                parent.parent and parent.parent.parent
            ):
                kind = known(self.type(parent.parent.parent["name"], env.scope))
                if isinstance(kind, Compound) and isinstance(kind.head, Item):
                    _, fields, scope = self.field_types(kind.head, list(kind.arguments.values()), node)
                    return self.type(fields.get(parent.children[0].text), scope)
            case "block" if node is parent.children[-1]:
                return self._asked(parent, later, env, expected)
            case "expression_statement" if not parent.first(";"):
                return self._asked(parent, later, env, expected)
            case "reference_expression" | "parenthesized_expression" | "unsafe_block" | "else_clause":
                return self._asked(parent, later, env, expected)
            case "if_expression" if node.role != "condition":
                return self._asked(parent, later, env, expected)
        return None


def _may_need_type(value: Node) -> bool:
    """False of a method call whose type arguments are all written, which is most of them."""
    callee = value.get("function")
    listed = callee.get("type_arguments") if callee else None
    return listed is None or any(each.text == "_" for each in listed.children)


def _check_count(declared: int, given: int, node: Node) -> None:
    if declared != given:
        raise node.error(f"`{node.brief}` takes {declared} argument{'s' * (declared != 1)}, not {given}")
