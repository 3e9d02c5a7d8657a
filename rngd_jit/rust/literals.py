"""Infers the types of numbers as Rust does: from the whole of a body, whether or not each part of it runs.

Each handler takes the shape that its expression must have. Whatever has no handler, or is not understood,
leaves every shape that it touches open. So a literal gets Rust's type, or else none.
"""

from __future__ import annotations

from collections.abc import Sequence

from rngd_jit.errors import KernelError
from rngd_jit.rust import api, scalars, signatures
from rngd_jit.rust.bodies import ASSERTIONS, PANICS, Bodies
from rngd_jit.rust.budget import MAX_NODES
from rngd_jit.rust.declarations import Declarations
from rngd_jit.rust.members import Members
from rngd_jit.rust.names import Scope
from rngd_jit.rust.patterns import alternatives, is_constant
from rngd_jit.rust.shapes import FLOAT, INTEGER, Shape, unknown
from rngd_jit.rust.syntax import LimitError, Node
from rngd_jit.rust.variables import Env

_PASSING_A_CAST = (
    "unary_expression", "parenthesized_expression", "block", "unsafe_block", "const_block",
    "expression_statement",
)  # fmt: skip
_SHIFTS = {"<<": "shl", ">>": "shr"}
_FORMATTING = (*ASSERTIONS, *PANICS, "println", "eprintln")


class Literals(Declarations):
    """Each body is gone through once, before it is first evaluated."""

    def __init__(self, bodies: Bodies, members: Members) -> None:
        super().__init__(bodies, members)
        self.kinds: dict[Node, str] = {}
        """The type of each expression that is known to be a number or a `bool`."""
        self._settled: set[Node] = set()
        self._shapes: dict[Node, Shape] = {}
        self._indices: list[tuple[Shape, Shape, Shape]] = []
        self._exits: list[tuple[object, bool, Shape]] = []
        """Of the loops and labelled blocks that are open: the label, whether it is a loop, and its value."""

    def settle_item(self, item: Node, scope: Scope) -> None:
        """A function or a constant."""
        if item not in self._settled:
            if item.weight > MAX_NODES:
                raise LimitError(f"this is past the limit of {MAX_NODES:,} nodes of syntax", item.location)
            self._settled.add(item)
            scope = self.inside(item, scope)
            env = Env.of(scope, self.shape(item.get("return_type") or item.get("type"), scope))
            for pattern, shape in self.parameters(item, scope) if item.kind == "function_item" else ():
                self._bind(pattern, shape, env)
            self._settle(item.get("body") or item["value"], env, env.returns)

    def settle(self, node: Node, scope: Scope, kind: str | None) -> None:
        """An expression that stands alone, such as one in a type. `kind` is its own, if that is known."""
        if node not in self._settled:
            self._settled.add(node)
            self._settle(node, Env.of(scope, unknown()), Shape(kind) if kind else unknown())

    def _settle(self, node: Node, env: Env, want: Shape) -> None:
        try:
            self._check(node, env, want)
            for parts in self._indices:
                _index(*(each.root for each in parts))
            for source, target in reversed(self._conversions):
                signatures.converted(source, target)
            self.kinds.update((each, kind) for each, shape in self._shapes.items() if (kind := shape.kind))
        finally:
            self._shapes, self._indices, self._conversions, self._exits = {}, [], [], []

    def _check(self, node: Node, env: Env, want: Shape) -> Shape:
        self._shapes[node] = want
        with self._budget.nested(node):
            try:
                getattr(self, f"_{node.kind}", self._opaque)(node, env, want)
            except LimitError:
                raise
            except KernelError:  # it is reported if the evaluation gets there
                self._opaque(node, env, want)
        return want.root

    def _opaque(self, node: Node, env: Env, want: Shape) -> None:
        want.open()
        if "return" in node.text:
            env.returns.open()
        for *_, shape in self._exits if "break" in node.text else ():
            shape.open()
        for each in node.walk():
            for shape in filter(None, (self._shapes.get(each), None if each.children else env.find(each))):
                shape.open()

    def _integer_literal(self, node: Node, env: Env, want: Shape) -> None:
        want.unify(Shape(scalars.spelling(node)[1] or (FLOAT if node.kind == "float_literal" else INTEGER)))

    _float_literal = _integer_literal

    def _boolean_literal(self, node: Node, env: Env, want: Shape) -> None:
        want.unify(Shape("bool"))

    def _identifier(self, node: Node, env: Env, want: Shape) -> None:
        want.unify((not node.children and env.find(node)) or self.value(node, env.scope))

    _scoped_identifier = _self = _generic_function = _identifier

    def _unary_expression(self, node: Node, env: Env, want: Shape) -> None:
        self._check(node.children[-1], env, want)

    _reference_expression = _parenthesized_expression = _negative_literal = _unary_expression
    _unsafe_block = _const_block = _else_clause = _unary_expression

    def _binary_expression(self, node: Node, env: Env, want: Shape) -> None:
        sign = node["operator"].kind
        if sign in scalars.COMPARISONS:
            want.unify(Shape("bool"))
        if sign in scalars.COMPARISONS or node.kind != "binary_expression":
            want = Shape()
        left = self._check(node["left"], env, Shape())
        is_shifted_oddly = sign[:2] in _SHIFTS and self._members.has(_SHIFTS[sign[:2]], env.scope)
        if is_shifted_oddly or (left.parts and sign not in scalars.COMPARISONS):  # it may be overloaded
            left.open()
            self._check(node["right"], env, unknown())
            left = unknown()
        else:
            self._check(node["right"], env, Shape() if sign[:2] in _SHIFTS else left)
        want.unify(left)

    _compound_assignment_expr = _binary_expression

    def _assignment_expression(self, node: Node, env: Env, want: Shape) -> None:
        self._check(node["right"], env, self._check(node["left"], env, Shape()))

    def __(self, node: Node, env: Env, want: Shape) -> None:
        """`_` on the left of an assignment takes anything."""

    _unit_expression = _continue_expression = __

    def _type_cast_expression(self, node: Node, env: Env, want: Shape) -> None:
        want.unify(self.shape(node["type"], env.scope))
        written, operand = self.shape(node["type"], env.scope).root, node["value"]
        source = self._check(operand, env, Shape())
        while operand.kind in _PASSING_A_CAST and operand.children and operand.parts[0].kind != "*":
            operand = operand.children[-1]
        if operand.kind.endswith("_literal"):  # only a bare literal takes its type from a cast
            if written.head is None:
                source.open()
            elif written.narrows(source):
                source.unify(written)

    def _tuple_expression(self, node: Node, env: Env, want: Shape) -> None:
        listed = self._bodies.kept(node, env.scope)
        parts = [Shape() for _ in listed]
        want.unify(Shape("tuple", *parts))
        for each, part in zip(listed, parts, strict=True):
            self._check(each, env, part)

    def _array_expression(self, node: Node, env: Env, want: Shape) -> None:
        want.unify(Shape("array", element := Shape()))
        for each in self._bodies.kept(node, env.scope):
            self._check(each, env, Shape("usize") if each.role == "length" else element)

    def _range_expression(self, node: Node, env: Env, want: Shape) -> None:
        want.unify(Shape("iter", element := Shape()))
        for each in node.children:
            self._check(each, env, element)

    def _field_expression(self, node: Node, env: Env, want: Shape) -> None:
        want.unify(self.field(self._check(node["value"], env, Shape()), node["field"].text))

    def _index_expression(self, node: Node, env: Env, want: Shape) -> None:
        holder, key = (self._check(each, env, Shape()) for each in node.children)
        if key.head is None and not key.is_open:  # as a closure's parameter is, until the closure is called
            self._indices.append((holder, key, want))
        else:
            _index(holder.root, key, want)

    def _struct_expression(self, node: Node, env: Env, want: Shape) -> None:
        fields = self.constructor(node["name"], env.scope, want) or {}
        for each in self._bodies.kept(node["body"], env.scope):
            name = (each.get("field") or each.children[-1]).text
            shape = want if each.kind == "base_field_initializer" else fields.get(name) or unknown()
            self._check(each.children[-1], env, shape)

    def _closure_expression(self, node: Node, env: Env, want: Shape) -> None:
        inner = env.inner()._replace(returns=self.shape(node.get("return_type"), env.scope))
        listed = [
            (each["pattern"], each["type"]) if each.kind == "parameter" else (each, None)
            for each in node["parameters"].children
        ]
        taken = [self.shape(written, env.scope) for _, written in listed]
        want.unify(Shape("fn", *taken, inner.returns))
        for (pattern, _), shape in zip(listed, taken, strict=True):
            self._bind(pattern, shape, inner)
        self._check(node["body"], inner, inner.returns)

    def _call_expression(self, node: Node, env: Env, want: Shape) -> None:
        callee, operands = node["function"], self._bodies.kept(node["arguments"], env.scope)
        link = callee["function"] if callee.kind == "generic_function" else callee
        if link.kind != "field_expression":
            self._apply(self._check(callee, env, Shape()), operands, env, want)
            return
        receiver, name = self._check(link["value"], env, Shape()), link["field"].text
        if function := self.member(receiver, name, callee, env.scope):
            if function.head == "fn":
                receiver.unify(function.parts[0])
                function = Shape("fn", *function.parts[1:])
            else:
                receiver.open()
        elif name == "into":
            self._conversions.append((receiver, want))
            return
        elif name == "try_into" and receiver.head in (INTEGER, *scalars.BITS):
            function = Shape("fn", Shape("Option", unknown()))
        elif (function := signatures.of_method(receiver, name)) and name in ("sum", "product"):
            for each in self.given(callee, env.scope):
                each.unify(want)
        elif function is None or callee is not link:
            receiver.open()
            self._step(name, operands, env, want)
            return
        self._apply(function, operands, env, want)

    def _step(self, name: str, operands: list[Node], env: Env, want: Shape) -> None:
        """A method of the SDK's, or of something else that is not known."""
        want.open()
        for each in operands:
            shape, integer = self._check(each, env, unknown()), api.integer_kind(name)
            if integer and shape.head in (INTEGER, FLOAT):
                shape.unify(Shape(integer if shape.head == INTEGER else "f32"))

    def _apply(self, function: Shape, operands: Sequence[Node], env: Env, want: Shape) -> None:
        if function.head != "fn":
            function.open()
        taken = [Shape() for _ in operands]
        function.unify(Shape("fn", *taken, want))
        for each, shape in zip(operands, taken, strict=True):
            if shape.root.head == "items":
                shape.root.parts[0].unify(_element(self._check(each, env, Shape())))
            else:
                self._check(each, env, shape)

    def _macro_invocation(self, node: Node, env: Env, want: Shape) -> None:
        expanded = self._bodies.expansion(node, env.scope, "block")
        if isinstance(expanded, Node):
            self._check(expanded, env, want)
        elif (name := expanded.removeprefix("debug_")) in _FORMATTING:
            compared = Shape()
            for at, each in enumerate(self._bodies.arguments(node)):
                self._check(each, env, compared if at < 2 and ASSERTIONS.get(name) else Shape())
        elif name == "cfg":
            want.unify(Shape("bool"))
        else:
            self._opaque(node, env, want)

    def _block(self, node: Node, env: Env, want: Shape) -> None:
        label = node.first("label")
        self._exits.append((label and label.variable, False, want))
        try:
            for each, inner, is_tail in self._bodies.statements(node, env.inner()):
                self._check(each, inner, want if is_tail else Shape())
        finally:
            self._exits.pop()

    def _let_declaration(self, node: Node, env: Env, want: Shape) -> None:
        shape = self.shape(node.get("type"), env.scope)
        if given := node.get("value"):
            self._check(given, env, shape)
        if otherwise := node.get("alternative"):
            self._check(otherwise, env, Shape())
        self._bind(node["pattern"], shape, env)

    _let_condition = _let_declaration

    def _let_chain(self, node: Node, env: Env, want: Shape) -> None:
        for each in node.children:
            self._check(each, env, Shape())

    def _if_expression(self, node: Node, env: Env, want: Shape) -> None:
        self._check(node["condition"], inner := env.inner(), Shape())
        self._check(node["consequence"], inner, want)
        if otherwise := node.get("alternative"):
            self._check(otherwise, env, want)

    def _match_expression(self, node: Node, env: Env, want: Shape) -> None:
        shape = self._check(node["value"], env, Shape())
        for arm in self._bodies.kept(node["body"], env.scope):
            self._bind(arm["pattern"].children[0], shape, inner := env.inner())
            if guard := arm["pattern"].get("condition"):
                self._check(guard, inner, Shape())
            self._check(arm["value"], inner, want)

    def _loop_expression(self, node: Node, env: Env, want: Shape) -> None:
        label, inner = node.first("label"), env.inner()
        if node.kind == "for_expression":
            self._bind(node["pattern"], _element(self._check(node["value"], env, Shape())), inner)
        elif node.kind == "while_expression":
            self._check(node["condition"], inner, Shape())
        self._exits.append((label and label.variable, True, want))
        try:
            self._check(node["body"], inner, Shape())
        finally:
            self._exits.pop()

    _for_expression = _while_expression = _loop_expression

    def _break_expression(self, node: Node, env: Env, want: Shape) -> None:
        label = node.first("label")
        exits = (
            shape
            for name, is_loop, shape in reversed(self._exits)
            if (name == label.variable if label else is_loop)
        )
        target = env.returns if node.kind == "return_expression" else next(exits, None)
        for each in node.children:
            if each is not label:
                self._check(each, env, target or unknown())

    _return_expression = _break_expression

    def _bind(self, pattern: Node, shape: Shape, env: Env) -> None:
        bound: dict[object, Shape] = {}
        self._fit(pattern, shape, env, bound)
        for key, each in bound.items():
            env.variables[key] = each

    def _fit(self, pattern: Node, shape: Shape, env: Env, bound: dict[object, Shape]) -> None:
        kind, children = pattern.kind, [each for each in pattern.children if each.kind != "mutable_specifier"]
        parts = [(each, shape) for each in (alternatives(pattern) if kind == "or_pattern" else children)]
        if kind in ("identifier", "self", "shorthand_field_identifier") and not is_constant(
            pattern.text, env
        ):
            bound.setdefault(pattern.variable, shape).unify(shape)
        elif kind.endswith(("identifier", "literal")):
            self._check(pattern, Env.of(env.scope, env.returns), shape)
            return
        elif kind == "tuple_pattern" and (len(children) != 1 or pattern.first(",") or pattern.text == "(..)"):
            if not pattern.first("remaining_field_pattern"):
                shape.unify(Shape("tuple", *(Shape() for _ in children)))
            parts = _paired(children, shape.root.parts if shape.root.head == "tuple" else (), shape)
        elif kind == "slice_pattern":
            shape.unify(Shape("array", element := Shape()))
            parts = [
                (each, shape if each.first("remaining_field_pattern") and each.first("@") else element)
                for each in children
            ]
        elif kind == "tuple_struct_pattern":
            fields = self.constructor(pattern["type"], env.scope, shape)
            parts = _paired(children[1:], [*(fields or {}).values()], shape)
        elif kind == "struct_pattern":
            fields = self.constructor(pattern["type"], env.scope, shape) or {}
            listed = [each for each in children if each.kind == "field_pattern"]
            parts = [(each.children[-1], fields.get(each["name"].text) or unknown()) for each in listed]
        elif not kind.endswith("_pattern") and kind != "_":
            self._opaque(pattern, env, shape)
            return
        with self._budget.nested(pattern):
            for each, part in parts:
                self._fit(each, part, env, bound)


def _paired(patterns: list[Node], parts: Sequence[Shape], whole: Shape) -> list[tuple[Node, Shape]]:
    """Each pattern with the member that it matches, where `..` may stand for some."""
    kinds = [each.kind for each in patterns]
    rest = kinds.index("remaining_field_pattern") if "remaining_field_pattern" in kinds else len(kinds)
    if not parts:
        whole.open()
        return [(each, unknown()) for each in patterns]
    return [*zip(patterns[:rest], parts, strict=False), *zip(patterns[:rest:-1], parts[::-1], strict=False)]


def _element(items: Shape) -> Shape:
    if items.head in ("array", "iter", "Option"):
        return items.parts[0]
    items.open()
    return unknown()


def _index(holder: Shape, key: Shape, result: Shape) -> None:
    if holder.head == "array" and key.head == "iter":
        key.parts[0].unify(Shape("usize"))
        result.unify(holder)
    elif holder.head == "array" and key.head in (INTEGER, "usize"):
        key.unify(Shape("usize"))
        result.unify(holder.parts[0])
    else:
        for each in (holder, key, result):
            each.open()
