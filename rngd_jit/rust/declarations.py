"""The shapes that types and items are declared to have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs

from rngd_jit.rust import library, scalars, signatures
from rngd_jit.rust.bodies import Bodies
from rngd_jit.rust.budget import Budget
from rngd_jit.rust.members import Member, Members, declared_fields, generic_parameters
from rngd_jit.rust.names import Builtin, Item, Scope, segments, variant
from rngd_jit.rust.scalars import Scalar
from rngd_jit.rust.shapes import Shape, unknown
from rngd_jit.rust.syntax import Node
from rngd_jit.rust.values import Provided, Record, Variable

_PLAIN_TRAITS = (
    "Copy Clone Sized Send Sync Debug Display Default PartialEq Eq PartialOrd Ord Hash Add Sub Mul Div Rem "
    "AddAssign SubAssign MulAssign DivAssign BitAnd BitOr BitXor Not"
)
"""Every integer has these, so as bounds they say nothing of a literal's type."""
_ITERATORS = ("Iterator", "DoubleEndedIterator", "ExactSizeIterator")
_CONTAINERS = {"Option": "Option", "Range": "iter", "RangeInclusive": "iter"}


@attrs.frozen(eq=False)
class _Parameter:
    """The head of a generic type within its own item: all that is known of it is its traits."""

    traits: list[Item]


class Declarations:
    """What it cannot work out is open. In its scopes, a generic parameter's name means a `Shape`."""

    def __init__(self, bodies: Bodies, members: Members) -> None:
        self._bodies, self._members, self._budget = bodies, members, Budget()
        self._conversions: list[tuple[Shape, Shape]] = []
        """The source and the target of each `from` and `into`. They are looked at last."""

    def shape(self, node: Node | None, scope: Scope) -> Shape:
        """Of a type. One that is not written is free."""
        if node is None or node.text == "_":
            return Shape()
        with self._budget.nested(node):
            match node.kind:
                case "reference_type" | "qualified_type":
                    return self.shape(node["type"], scope)
                case "bracketed_type":
                    return self.shape(node.children[0], scope)
                case "tuple_type":
                    parts = [self.shape(each, scope) for each in node.children]
                    return parts[0] if len(parts) == 1 and not node.first(",") else Shape("tuple", *parts)
                case "array_type":
                    return Shape("array", self.shape(node["element"], scope))
                case "never_type" | "unit_type":
                    return Shape()
                case "function_type" | "abstract_type" | "dynamic_type" | "bounded_type":
                    self._bound(shape := Shape(), node, scope)
                    return shape
                case "macro_invocation":
                    if isinstance(expanded := self._bodies.expansion(node, scope, "ty"), Node):
                        return self.shape(expanded, scope)
                case "generic_type" | "generic_type_with_turbofish":
                    return self._named(self._find(node["type"], scope, "type"), node, scope)
                case kind if kind.endswith("identifier") or kind == "primitive_type":
                    return self._named(self._find(node, scope, "type"), node, scope)
            return unknown()

    def _find(self, path: Node, scope: Scope, space: str) -> Any:
        """What a path of modules leads to; None if there is a type on the way, other than a plain enum."""
        return None if "<" in path.text else scope.resolve(space, segments(path))

    def given(self, node: Node, scope: Scope) -> list[Shape]:
        """What is in a node's `<...>`."""
        listed = node.get("type_arguments")
        return (
            [self.shape(each, scope) for each in listed.children if each.kind != "lifetime"] if listed else []
        )

    def _named(self, found: Any, node: Node, scope: Scope) -> Shape:
        if isinstance(found, Shape):
            return found
        if isinstance(found, Builtin) and not found.is_foreign:
            if (name := found.path[-1]) in scalars.KINDS:
                return Shape(name)
            if name in _CONTAINERS:
                return Shape(_CONTAINERS[name], *self.given(node, scope)[:1] or [Shape()])
        if isinstance(found, Item) and found.kind in (
            "struct_item",
            "enum_item",
            "enum_variant",
            "type_item",
        ):
            item = found.owner or found
            inner, parts = self.instantiate(item.node, item.scope, given := self.given(node, scope))
            for each, part in [*zip(generic_parameters(item.node), parts, strict=True)][len(given) :]:
                if (default := each.get("default_type")) and (given or _is_in_a_type(node)):
                    part.unify(self.shape(default, inner))
            if item.kind != "type_item":
                return Shape(item, *parts)
            with self._budget.aliasing(node):
                return self.shape(item.node["type"], inner)
        return unknown()

    def instantiate(self, item: Node, outer: Scope, given: Sequence[Shape]) -> tuple[Scope, list[Shape]]:
        """A scope in which an item's generics are new shapes, the first of them those given."""
        scope, declared = outer.child(), generic_parameters(item)
        parts = [given[at] if at < len(given) else Shape() for at in range(len(declared))]
        for each, part in zip(declared, parts, strict=True):
            scope.define("type", each["name"].text, part)
            if each.kind == "const_parameter":
                scope.define("value", each["name"].text, self.shape(each["type"], outer))
        clause = item.first("where_clause")
        for each in [*declared, *(clause.children if clause else ())]:
            if bounds := each.get("bounds"):
                self._bound(self.shape(each.get("name") or each["left"], scope), bounds, scope)
        return scope, parts

    def _bound(self, shape: Shape, bound: Node, scope: Scope) -> None:
        """Applies what a trait says of a type that has it."""
        if bound.kind in ("trait_bounds", "bounded_type", "abstract_type", "dynamic_type"):
            for each in bound.children:
                self._bound(shape, each, scope)
        elif bound.kind == "function_type":
            written = [
                *(
                    each.get("type") if each.kind == "parameter" else each
                    for each in bound["parameters"].children
                )
            ]
            shape.unify(
                Shape("fn", *(self.shape(each, scope) for each in [*written, bound.get("return_type")]))
            )
        elif bound.kind not in ("lifetime", "removed_trait_bound"):
            found = self._find(bound.get("type") or bound, scope, "type")
            name = found.path[-1] if isinstance(found, Builtin) else ""
            listed = bound["type_arguments"].children if bound.kind == "generic_type" else []
            parts = [
                self.shape(each["type"] if each.kind == "type_binding" else each, scope) for each in listed
            ]
            if name in _ITERATORS:
                shape.unify(Shape("iter", *parts[:1] or [unknown()]))
            elif name == "Into" and len(parts) == 1:
                self._conversions.append((shape, parts[0]))
            elif name not in _PLAIN_TRAITS.split() or any(each is not shape for each in parts):
                for part in (shape, *parts):
                    part.open()

    def inside(self, node: Node, scope: Scope) -> Scope:
        """The scope of a function's or a constant's code. It serves every caller, so generics are open."""
        holder = node.parent.parent if node.parent else None
        for item in [holder, node] if holder and holder.kind in ("impl_item", "trait_item") else [node]:
            scope, parts = self.instantiate(item, scope, ())
            for each, part in zip(generic_parameters(item), parts, strict=True):
                if part.root.head is None:
                    part.unify(Shape(_Parameter(self._traits(each, item, scope))).open())
            if item is holder:
                scope.define("type", "Self", self._own_type(item, scope))
        return scope

    def _own_type(self, holder: Node, scope: Scope) -> Shape:
        if holder.kind == "impl_item":
            return self.shape(holder["type"], scope)
        trait = scope.find("type", holder["name"].text)
        return Shape(_Parameter([trait] if isinstance(trait, Item) else [])).open()

    def _traits(self, parameter: Node, item: Node, scope: Scope) -> list[Item]:
        """The crate's own that a generic parameter of an item is bound by."""
        clause, name = item.first("where_clause"), parameter["name"].text
        listed = [
            parameter,
            *(each for each in (clause.children if clause else ()) if each["left"].text == name),
        ]
        bounds = [bound for each in listed if each.get("bounds") for bound in each["bounds"].children]
        found = (self._find(each.get("type") or each, scope, "type") for each in bounds)
        return [each for each in found if isinstance(each, Item) and each.kind == "trait_item"]

    def _of_bound(
        self, owner: Shape, traits: list[Item], name: str, node: Node, scope: Scope
    ) -> Shape | None:
        for trait in traits:
            for each in self._bodies.kept(trait.node["body"], trait.scope):
                if each.get("name") and each["name"].text == name:
                    inner, parts = self.instantiate(trait.node, trait.scope, ())
                    inner.define("type", "Self", owner)
                    Shape("tuple", *parts).open()
                    return self._of_item(each, inner, self.given(node, scope))
        return None

    def parameters(self, function: Node, scope: Scope) -> list[tuple[Node, Shape]]:
        """The pattern and the shape of each."""
        return [
            (each.parts[-1], self._named(scope.find("type", "Self"), each, scope))
            if each.kind == "self_parameter"
            else (each["pattern"], self.shape(each["type"], scope))
            for each in self._bodies.kept(function["parameters"], scope)
        ]

    def fields(self, item: Item, whole: Shape) -> dict[str, Shape]:
        """Of a struct or a variant, whose type becomes `whole`."""
        scope = self._within(item.owner or item, whole)
        return {name: self.shape(each, scope) for name, each in declared_fields(item).items()}

    def field(self, whole: Shape, name: str) -> Shape:
        if whole.head == "tuple" and name.isdecimal() and int(name) < len(whole.parts):
            return whole.parts[int(name)]
        if isinstance(whole.head, Item) and (written := declared_fields(whole.head).get(name)):
            return self.shape(written, self._within(whole.head, whole))
        whole.open()
        return unknown()

    def _within(self, item: Item, whole: Shape) -> Scope:
        scope, parts = self.instantiate(item.node, item.scope, ())
        whole.unify(Shape(item, *parts))
        scope.define("type", "Self", whole)
        return scope

    def constructor(self, path: Node, scope: Scope, whole: Shape) -> dict[str, Shape] | None:
        """The fields of the struct or the variant that a path names, whose type becomes `whole`."""
        base = path.get("type") or path
        found = self._find(base, scope, "type") or self._find(base, scope, "value")
        if isinstance(found, Builtin) and found.path[-1] in ("Some", "Ok"):
            whole.unify(Shape("Option", held := Shape()))
            return {"0": held}
        own = self.shape(path, scope)
        if found is None and base.get("path"):
            own = self.shape(base["path"], scope)
            found = isinstance(own.root.head, Item) and variant(own.root.head, base["name"].text)
        whole.unify(own)
        item = found if isinstance(found, Item) and found.owner else own.root.head
        return self.fields(item, whole) if isinstance(item, Item) and item.kind != "enum_item" else None

    def value(self, node: Node, scope: Scope) -> Shape:
        """Of the constant, function or constructor that a path names."""
        path = node["function"] if node.kind == "generic_function" else node
        found = self._find(path, scope, "value")
        if isinstance(found, Shape):
            return found
        if isinstance(found, Variable):
            return Shape(found.kind) if found.kind else unknown()
        if path.text == "Self" and isinstance(head := self.shape(path, scope).root.head, Item):
            return self._built(head, self.shape(path, scope))
        if isinstance(found, Item) and found.kind in ("struct_item", "enum_variant"):
            return self._built(found, self._named(found, node, scope))
        if isinstance(found, Item):
            return self._of_item(found.node, found.scope, self.given(node, scope))
        if holder := path.get("path"):
            owner, name = self.shape(holder, scope).root, path["name"].text
            if isinstance(owner.head, Item) and (item := variant(owner.head, name)):
                return self._built(item, owner)
            if member := self.member(owner, name, node, scope):
                return member
            if name == "SIZE":
                return Shape("usize")
            if owner.head in scalars.KINDS:
                found = Builtin((str(owner.head), name))
            else:
                owner.open()
        return self._provided(found, node, scope) or unknown()

    def _provided(self, found: Any, node: Node, scope: Scope) -> Shape | None:
        value = (
            library.lookup(found.path, node) if isinstance(found, Builtin) and not found.is_foreign else None
        )
        if isinstance(value, Provided):
            if value.name == "from":
                self._conversions.append((source := Shape(), target := Shape(value.owner)))
                return Shape("fn", source, target)
            return signatures.of_function(value.owner, value.name, self.given(node, scope))
        if isinstance(value, Scalar):
            return Shape(value.kind or ("u32" if found.path[-2] in scalars.RUSTS_INTEGERS else "usize"))
        return (
            Shape("Option", *self.given(node, scope)[:1] or [Shape()]) if isinstance(value, Record) else None
        )

    def _built(self, item: Item, whole: Shape) -> Shape:
        fields = self.fields(item, whole)
        return Shape("fn", *fields.values(), whole) if item.node.get("body") else whole

    def _of_item(self, item: Node, outer: Scope, given: Sequence[Shape]) -> Shape:
        if item.kind in ("const_item", "static_item"):
            return self.shape(item["type"], outer)
        if item.kind not in ("function_item", "function_signature_item") or item.is_broken:
            return unknown()
        scope = self.instantiate(item, outer, given)[0]
        taken = [shape for _, shape in self.parameters(item, scope)]
        return Shape("fn", *taken, self.shape(item.get("return_type"), scope))

    def member(self, owner: Shape, name: str, node: Node, scope: Scope) -> Shape | None:
        """What the crate's `impl` blocks give a type. None if they give it nothing of this name."""
        if isinstance(owner.head, _Parameter) and (
            bound := self._of_bound(owner, owner.head.traits, name, node, scope)
        ):
            return bound
        if owner.head is None or isinstance(owner.head, _Parameter):
            return unknown() if self._members.has(name, scope) else None
        found: list[tuple[Member, Scope, Shape]] = []
        for each in self._members.named(name, owner.head, scope):
            inner = self.instantiate(each.impl.node, each.impl.scope, ())[0]
            target = self.shape(each.impl.node["type"], inner).root
            if target.head == owner.head or target.narrows(owner) or owner.narrows(target):
                found.append((each, inner, target))
        if not found:
            return None
        if not node.text.startswith("<"):  # a type's own hides a trait's, unless the path names the trait
            found = [each for each in found if each[0].trait is None] or found
        if len(found) > 1 or signatures.of_method(owner, name) or found[0][2].head is None:
            owner.open()
            return unknown()
        [(member, inner, target)] = found
        owner.unify(target)
        if member.source is not member.impl:
            given = self.given(member.impl.node["trait"], inner)
            inner = self.instantiate(member.source.node, member.source.scope, given)[0]
        inner.define("type", "Self", owner)
        return self._of_item(member.node, inner, self.given(node, scope))


def _is_in_a_type(path: Node) -> bool:
    """Elsewhere, generics that are left out are inferred, and their defaults do not count."""
    is_head = path.parent and path.parent.kind in (
        "struct_expression",
        "struct_pattern",
        "scoped_type_identifier",
    )
    return "type" in path.kind and not is_head
