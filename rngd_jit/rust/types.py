"""Works out what types and paths mean. Generics get their values by `values.unify`."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Sequence
from typing import Any

from rngd_jit.errors import located
from rngd_jit.language import HbmScalar
from rngd_jit.mapping import Axis, Mapping
from rngd_jit.rust import api, library, mappings, scalars
from rngd_jit.rust.bodies import Bodies
from rngd_jit.rust.budget import Budget
from rngd_jit.rust.literals import Literals
from rngd_jit.rust.mappings import Notation
from rngd_jit.rust.members import Members, generic_parameters
from rngd_jit.rust.names import Builtin, Item, Scope, segments, variant
from rngd_jit.rust.releases import refuse_absent
from rngd_jit.rust.scalars import Scalar
from rngd_jit.rust.syntax import (
    LimitError,
    Node,
    NotInferredError,
    RustError,
    Token,
)
from rngd_jit.rust.values import (
    CONTEXT,
    SLOTS,
    Compound,
    Function,
    Progression,
    Type,
    Unfinished,
    Variable,
    conform,
    constant_of,
    known,
    tuple_type,
    unify,
)
from rngd_jit.rust.variables import Env

_GENERIC = ("generic_type", "generic_type_with_turbofish", "generic_function")


class Types(abc.ABC):
    """The part of the evaluator that reads types."""

    def __init__(self) -> None:
        self.budget, self.bodies = Budget(), Bodies()
        self.members = Members()
        self.literals = Literals(self.bodies, self.members)
        self._primitives: dict[Node, Type] = {}
        """Those that the crate is known not to have redefined. To look takes much of a call's time."""
        self.spend, self.nested = self.budget.spend, self.budget.nested

    @abc.abstractmethod
    def value(self, node: Node, env: Env, expected: Type = None) -> Any:
        """An expression's value, with any `&mut` followed."""

    def spend_on(self, values: Iterable[Any], node: Node, per_step: int = 16) -> None:
        """For going through the arrays and ranges among some values, so many elements to a step."""
        held = (
            each.numbers if isinstance(each, Progression) and not each.is_long else each for each in values
        )
        self.spend(sum(len(each) for each in held if isinstance(each, list | range)) // per_step, node)

    def standalone(self, node: Node, scope: Scope, kind: str | None) -> Any:
        """The value of an expression that is part of no body. `kind` is its type, if that is known."""
        self.literals.settle(node, scope, kind)
        return self.value(node, Env.of(scope))

    def count(self, node: Node, scope: Scope, kind: str = "usize") -> int:
        """As `standalone`, of an integer."""
        self.literals.settle(node, scope, kind)
        return self.integer(node, Env.of(scope))

    def parsed(self, tokens: Sequence[Token], kind: str, node: Node) -> Node:
        return self.bodies.parsed(tokens, kind, node)

    def type(self, node: Node | None, scope: Scope) -> Type:
        """A type. Its parts that hang on a generic with no value yet are None."""
        if node is None:
            return None
        if kind := self._primitives.get(node):
            self.spend(1, node)
            return kind
        with self.nested(node):
            try:
                kind = self._type(node, scope)
                if node.kind == "primitive_type" and kind == node.text:
                    self._primitives[node] = kind
                return kind
            except NotInferredError:
                return None

    def _type(self, node: Node, scope: Scope) -> Type:
        match node.kind:
            case "reference_type":
                return self.type(node["type"], scope)
            case "unit_type" | "tuple_type":
                members = [self.type(each, scope) for each in node.children]
                if len(members) == 1 and not node.first(","):
                    return members[0]
                return tuple_type(members)
            case "array_type":
                length = node.get("length")
                count = length and self.const_argument(length, scope, "usize")
                return Compound("array", {0: self.type(node["element"], scope), "length": count})
            case "abstract_type" | "dynamic_type" | "function_type" | "never_type":
                return None
            case "block" | "integer_literal" | "boolean_literal":
                return self.const_argument(node, scope, None)
            case "macro_invocation":
                expanded = self.bodies.expansion(node, scope, "ty")
                if isinstance(expanded, Node):
                    return self.type(expanded, scope)
                if expanded != "m":
                    raise node.unsupported(f"the macro `{expanded}!`")
                return Notation(self, scope, node).mapping(node.tokens)
            case "bracketed_type":
                return self.type(node.children[0], scope)
            case "qualified_type":
                return self.type(node["type"], scope)
        if node.text == "_":
            return None
        found = self.lookup(node["type"] if node.kind in _GENERIC else node, scope, "type")
        is_sdks = isinstance(found, Builtin) and found.path[-1] != "HbmScalar"
        wanted = api.read_arguments(found.path[-1]) if is_sdks else None
        return self._named(found, self.generics(node, scope, wanted), node, scope)

    def const_argument(self, node: Node, scope: Scope, kind: str | None) -> Type:
        """A constant in a type. A bare generic stays one, so that it can be inferred."""
        inner = node.children[0] if node.kind == "block" and len(node.children) == 1 else node
        if inner.kind == "identifier" and isinstance(found := scope.find("value", inner.text), Variable):
            return found
        return _as_argument(self.standalone(node, scope, kind))

    def generics(self, node: Node, scope: Scope, wanted: list[bool] | None = None) -> tuple[Type, ...]:
        """What is in a node's `<...>`, without lifetimes. `wanted` says which to read, if not all."""
        if not (listed := node.get("type_arguments")):
            return ()
        given = [each for each in listed.children if each.kind != "lifetime"]
        pairs = zip(given, [True] * len(given) if wanted is None else wanted, strict=False)
        return (*(self.type(each, scope) if is_wanted else None for each, is_wanted in pairs),)

    def _named(self, found: Any, given: Sequence[Type], node: Node, scope: Scope) -> Type:
        if isinstance(found, Builtin):
            return self._builtin(found, given, node, scope)
        if isinstance(found, Scope | Function):
            raise node.error(f"`{node.brief}` is not a type")
        if not isinstance(found, Item):
            return _as_argument(found)
        if found.kind in ("axis", "const_item"):
            return _as_argument(self.constant(found))
        found.node.check_syntax()
        inner, variables = self.instantiate(found.node, found.scope, given, node, defaults=True)
        if found.kind == "type_item":
            with self.budget.aliasing(node):
                return self.type(found.node["type"], inner)
        if found.kind == "trait_item":
            raise node.unsupported(f"the trait `{found.name}` in place of a type")
        return Compound(found.owner or found, dict(enumerate(variables)))

    def _builtin(self, found: Builtin, given: Sequence[Type], node: Node, scope: Scope) -> Type:
        name = found.path[-1]
        if not found.is_foreign:
            if name in scalars.KINDS:
                return name
            if tensor := api.tensor_type(name, given):
                return tensor
            if name in ("Option", "HbmScalar"):
                return Compound(HbmScalar if name == "HbmScalar" else name, dict(enumerate(given)))
            if name == "ManuallyDrop" and given:
                return given[0]
            if name == "PhantomData":
                return tuple_type([])
            if name in mappings.CONSTRUCTORS:
                return mappings.written(name, given, node)
            if name in ("Context", "Device"):
                api.check_spelling(name, node)
                return CONTEXT
            if api.is_opaque_type(name):
                return None
            if isinstance(constant := scope.find("value", name), Item) and constant.kind == "const_item":
                return _as_argument(self.constant(constant))
        raise self.unknown("type", found, node, scope)

    def unknown(self, what: str, found: Builtin, node: Node, scope: Scope) -> RustError:
        refuse_absent(found.path, node)
        path = segments(node.get("type") or node)
        if variants := api.variants(found.path[:-1]):
            return node.error(f"`{found.path[-2]}` has no `{found.path[-1]}`; it has {', '.join(variants)}")
        cause = scope.crate.explain({*path, *found.path})
        name = "::".join(path if len(path) > len(found.path) else found.path)
        return node.error(f"the {what} `{name}` is neither defined here nor supported in a kernel{cause}")

    def instantiate(
        self, item: Node, outer: Scope, given: Sequence[Type], node: Node, defaults: bool = False
    ) -> tuple[Scope, list[Variable]]:
        """A scope in which an item's generics are new variables, the first of them with the values given."""
        scope, variables = outer.child(), []
        declared = generic_parameters(item)
        if len(given) > len(declared):
            raise node.error(f"`{node.brief}` takes {len(declared)} type arguments, not {len(given)}")
        for at, each in enumerate(declared):
            variable = Variable(each["name"].text, known(given[at]) if at < len(given) else None)
            if at < len(given) and isinstance(given[at], Variable | Unfinished) and defaults:
                variable = given[at]  # so that what is learnt through an alias reaches the caller's generic
            elif at >= len(given) and defaults:
                variable.value = known(self.type(each.get("default_type") or each.get("value"), scope))
            scope.define("type", each["name"].text, variable)
            if each.kind == "const_parameter":
                scope.define("value", each["name"].text, variable)
                variable.kind = each["type"].text if each["type"].text in scalars.KINDS else None
                variable.value = constant_of(variable.value, variable.kind, node)
            variables.append(variable)
        return scope, variables

    def constant(self, item: Item, scope: Scope | None = None) -> Any:
        """The value of a constant or an axis. `scope` holds the generics of its `impl`."""
        if item.value is None:
            scope, node = scope or item.scope, item.node
            node.check_syntax()
            if item.kind == "axis":
                size = self.count(node, scope)
                with located(node.location):
                    item.value = Axis(item.name, size)
            elif node.first("mutable_specifier"):
                raise node.unsupported("a `static mut`")
            else:
                kind = self.type(node["type"], scope)
                self.literals.settle_item(node, scope)
                item.value = conform(self.value(node["value"], Env.of(scope), kind), kind, node)
        return item.value

    def integer(self, node: Node, env: Env) -> int:
        value = self.value(node, env)
        if not isinstance(value, Scalar) or not isinstance(value.number, int):
            raise node.error(f"`{node.brief}` must be an integer")
        return value.number

    def lookup(self, node: Node, scope: Scope, space: str) -> Any:
        """What a path names: an item, a module, a `Builtin`, a type, or an associated value."""
        if node.kind in ("identifier", "type_identifier", "primitive_type", "self", "super"):
            return scope.find(space, node.text)
        if node.kind == "crate" or (node.kind.startswith("scoped_") and not node.get("path")):
            return scope.resolve(space, segments(node))
        if node.kind not in ("scoped_identifier", "scoped_type_identifier"):
            raise node.unsupported()
        name, holder = node["name"].text, self.holder(node, scope)
        if isinstance(holder, Builtin):
            return Builtin((*holder.path, name))
        if not isinstance(holder, Scope):
            return self.associated(holder, name, node, scope)
        for each in (space, "value"):
            if (found := holder.member(each, name, scope)) is not None:
                return found
        return Builtin((name,))  # a module may pass on the SDK's prelude

    def holder(self, node: Node, scope: Scope) -> Any:
        """What comes before the last `::` of a path: a module, a `Builtin` or a type."""
        if (path := node.get("path")) is None:
            return Builtin(())
        if path.kind in (*_GENERIC, "bracketed_type"):
            base = self.lookup(path["type"], scope, "type") if path.kind in _GENERIC else None
            if isinstance(base, Builtin) and api.is_opaque_type(base.path[-1]):
                return base
            found = self.type(path, scope)
        else:
            found = self.lookup(path, scope, "type")
            name = found.path[-1] if isinstance(found, Builtin) else ""
            if isinstance(found, Item) or name in scalars.KINDS or api.tensor_type(name, ()):
                found = self._named(found, (), path, scope)
        if known(found) is None:
            raise NotInferredError(f"cannot infer `{path.brief}`; give it in `::<...>`", node.location)
        return known(found)

    def associated(self, owner: Type, name: str, node: Node, scope: Scope) -> Any:
        """`Owner::name`: a variant, a size, a scalar's constant, or a member of an `impl`."""
        if (
            isinstance(owner, Compound)
            and isinstance(owner.head, Item)
            and (found := variant(owner.head, name))
        ):
            return found
        if isinstance(owner, Mapping) and name == "SIZE":
            return Scalar(owner.size, "usize")
        if isinstance(owner, Compound) and owner.head in SLOTS and name == "Mapping":
            return api.whole_mapping(owner, node)
        if (member := self.member(owner, name, node, scope)) is not None:
            return member
        if isinstance(owner, str) and name == "consts":
            return owner
        if isinstance(owner, str) and (provided := library.lookup((owner, name), node)) is not None:
            return provided
        raise node.unsupported(f"the associated item `{node.brief}`")

    def member(self, owner: Type, name: str, node: Node, scope: Scope) -> Any:
        """The function, constant or type that an `impl` gives a type; None if none does."""
        path, head = node.get("path"), owner.head if isinstance(owner, Compound) else None
        named = path.children[0].get("alias") if path and path.kind == "bracketed_type" else None
        found, own = [], None
        for declared, impl, source, *_ in self.members.named(name, head, scope) if owner is not None else ():
            trait_path, inner = impl.node.get("trait"), self.instantiate(impl.node, impl.scope, (), node)[0]
            try:
                target = self.type(impl.node["type"], inner)
            except LimitError:
                raise
            except RustError:  # an `impl` for a type that only the host knows
                continue
            if target is None or not unify(target, owner):
                continue
            if named and not (trait_path and self._is_same_trait(named, scope, trait_path, inner)):
                continue
            if source is not impl and trait_path:
                inner = self.instantiate(source.node, source.scope, self.generics(trait_path, inner), node)[0]
            inner.define("type", "Self", owner)
            found.append(Item(declared.kind, name, declared, inner))
            own = own if trait_path else found[-1]
        # It hides a trait's, unless the type is known only by its bounds or the two take `self` differently.
        is_alike = path or len({receiver_form(each.node) for each in found}) == 1
        if own and is_alike and not is_generic(node):
            return own
        if len(found) > 1:
            raise node.unsupported(
                f"a choice among {len(found)} implementations of `{name}`, without `<T as Trait>::`,"
            )
        return found[0] if found else None

    def _is_same_trait(self, one: Node, here: Scope, other: Node, there: Scope) -> bool:
        paths = ((one, here), (other, there))
        names = [scope.resolve("type", segments(path.get("type") or path)) for path, scope in paths]
        pairs = zip(self.generics(other, there), self.generics(one, here), strict=False)
        return names[0] == names[1] and all(unify(*pair) for pair in pairs)


def is_generic(node: Node | None, name: str | None = None) -> bool:
    """Whether a node is in a trait, or in an item with type parameters. With `name`, in one with that one."""
    while node and (name or node.kind != "trait_item"):
        listed = (each["name"].text for each in generic_parameters(node) if each.kind == "type_parameter")
        if any(name in (None, each) for each in listed):
            return True
        node = node.parent
    return node is not None


def receiver_form(function: Node) -> str:
    """How it takes `self`: "self", "&" or "&mut". Empty if it is no method."""
    listed = function.get("parameters")
    first = (
        next((each for each in listed.children if each.kind != "attribute_item"), None) if listed else None
    )
    if first is None or (first.get("pattern") or first.parts[-1]).kind != "self":
        return ""
    written = first.get("type") or first
    if not written.first("&") and function.parent and function.parent.parent:
        written = function.parent.parent.get("type") or written
    return "self" if not written.first("&") else "&mut" if written.first("mutable_specifier") else "&"


def _as_argument(value: Any) -> Type:
    """A number whose type still matters stays as it is, for `constant_of`."""
    if isinstance(value, scalars.Unsettled):  # a type in which it overflows would not compile
        numbers = {*value.readings.values()}
        return value if len(numbers) > 1 else numbers.pop()
    return value.number if isinstance(value, Scalar) else value
