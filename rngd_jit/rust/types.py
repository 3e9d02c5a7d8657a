"""Works out what types and paths mean. Generics get their values by `values.unify`."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rngd_jit.errors import located
from rngd_jit.mapping import Axis, Mapping
from rngd_jit.rust import api, counters, library, mappings, scalars
from rngd_jit.rust.mappings import Notation
from rngd_jit.rust.names import Builtin, Item, Scope, segments, variant
from rngd_jit.rust.scalars import Scalar
from rngd_jit.rust.syntax import (
    MAX_NESTING,
    LimitError,
    Node,
    NotInferredError,
    RustError,
    Token,
    fragment,
)
from rngd_jit.rust.values import (
    CONTEXT,
    SLOTS,
    Compound,
    Env,
    Function,
    Progression,
    Type,
    Unfinished,
    Variable,
    conform,
    known,
    tuple_type,
    unify,
)

MAX_STEPS = 500_000
"""Expressions and types evaluated for one kernel, counting each round that is read by itself."""

_GENERIC = ("generic_type", "generic_type_with_turbofish", "generic_function")


class Types(abc.ABC):
    """The part of the evaluator that reads types."""

    def __init__(self) -> None:
        self._depth = self._steps = 0
        self._fragments: dict[Any, Node] = {}

    @abc.abstractmethod
    def value(self, node: Node, env: Env, expected: Type = None) -> Any:
        """An expression's value, with any `&mut` followed."""

    def spend(self, steps: int, node: Node) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise LimitError(f"the kernel unrolls past the limit of {MAX_STEPS:,} steps", node.location)

    def spend_on(self, values: Iterable[Any], node: Node) -> None:
        """For going through the arrays and ranges among some values."""
        held = (
            each.numbers if isinstance(each, Progression) and not each.is_long else each for each in values
        )
        self.spend(sum(len(each) for each in held if isinstance(each, list | range)) // 16, node)

    @contextlib.contextmanager
    def nested(self, node: Node) -> Iterator[None]:
        self.spend(1, node)
        if self._depth >= MAX_NESTING:
            message = f"calls, expressions or definitions nest deeper than the limit of {MAX_NESTING}"
            raise LimitError(message, node.location)
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def parsed(self, tokens: Sequence[Token], kind: str, node: Node) -> Node:
        key = (tuple(tokens), kind)
        if key not in self._fragments:
            self._fragments[key] = fragment(tokens, kind, tokens[0].location if tokens else node.location)
        return self._fragments[key]

    def expansion(self, call: Node, scope: Scope, kind: str) -> Node | str:
        """What a macro of the crate's expands to, or the name of any other macro."""
        if (call, kind) not in self._fragments:
            path = segments(call["macro"])
            found = scope.resolve("macro", path)
            if not isinstance(found, Item):
                return (found.path if isinstance(found, Builtin) else path)[-1]
            if found.rival:
                lines = f"{found.rival.node.location} and {found.node.location}"
                raise call.unsupported(f"the macro `{found.name}!`, which is defined at both {lines},")
            tokens = scope.crate.expand(found, call, 0)
            self._fragments[call, kind] = fragment(tokens, kind, call.location)
        return self._fragments[call, kind]

    def type(self, node: Node | None, scope: Scope) -> Type:
        """A type. Its parts that hang on a generic with no value yet are None."""
        if node is None:
            return None
        with self.nested(node):
            try:
                return self._type(node, scope)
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
                count = length and self.const_argument(length, scope)
                return Compound("array", {0: self.type(node["element"], scope), "length": count})
            case "abstract_type" | "function_type" | "never_type":
                return None
            case "block" | "integer_literal" | "boolean_literal":
                return self.const_argument(node, scope)
            case "macro_invocation":
                expanded = self.expansion(node, scope, "ty")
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
        wanted = api.read_arguments(found.path[-1]) if isinstance(found, Builtin) else None
        return self._named(found, self.generics(node, scope, wanted), node, scope)

    def const_argument(self, node: Node, scope: Scope) -> Type:
        """A constant in a type. A bare generic stays one, so that it can be inferred."""
        inner = node.children[0] if node.kind == "block" and len(node.children) == 1 else node
        if inner.kind == "identifier" and isinstance(found := scope.find("value", inner.text), Variable):
            return found
        return _as_argument(self.value(node, Env(scope, {})))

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
            if name == "Option":
                return Compound(name, dict(enumerate(given)))
            if name in mappings.CONSTRUCTORS:
                return mappings.constructed(name, given, node)
            if name in ("Context", "Device"):
                return CONTEXT
            if api.is_opaque_type(name):
                return None
            if isinstance(constant := scope.find("value", name), Item) and constant.kind == "const_item":
                return _as_argument(self.constant(constant))
        raise self.unknown("type", found, node, scope)

    def unknown(self, what: str, found: Builtin, node: Node, scope: Scope) -> RustError:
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
            variables.append(variable)
        return scope, variables

    def constant(self, item: Item, scope: Scope | None = None) -> Any:
        """The value of a constant or an axis. `scope` holds the generics of its `impl`."""
        if item.value is None:
            scope, node = scope or item.scope, item.node
            node.check_syntax()
            if item.kind == "axis":
                size = self.integer(node, Env(scope, {}))
                with located(node.location):
                    item.value = Axis(item.name, size)
            elif node.first("mutable_specifier"):
                raise node.unsupported("a `static mut`")
            else:
                kind = self.type(node["type"], scope)
                item.value = conform(self.value(node["value"], Env(scope, {}), kind), kind, node)
        return item.value

    def integer(self, node: Node, env: Env, what: str | None = None) -> int:
        """`what` names it, if the vendor's compiler too takes only a constant there."""
        value = self.value(node, env)
        if what:
            counters.constant(value, what, node)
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
        crates = dict.fromkeys([scope.crate, *scope.crate.libraries.values()])
        path = node.get("path")
        named = path.children[0].get("alias") if path and path.kind == "bracketed_type" else None
        found, own = [], None
        for impl in [impl for crate in crates for impl in crate.impls] if owner is not None else ():
            trait_path = impl.node.get("trait")
            trait = trait_path and impl.scope.resolve("type", segments(trait_path.get("type") or trait_path))
            for source in (impl, trait) if isinstance(trait, Item) else (impl,):
                if (declared := _declared(source, name)) is None:
                    continue
                inner = self.instantiate(impl.node, impl.scope, (), node)[0]
                try:
                    target = self.type(impl.node["type"], inner)
                except LimitError:
                    raise
                except RustError:  # an `impl` for a type that only the host knows
                    break
                if target is not None and unify(target, owner):
                    if named and not (trait_path and self._is_same_trait(named, scope, trait_path, inner)):
                        break
                    if source is not impl and trait_path:
                        inner = self.instantiate(
                            source.node, source.scope, self.generics(trait_path, inner), node
                        )[0]
                    inner.define("type", "Self", owner)
                    found.append(Item(declared.kind, name, declared, inner))
                    own = own if trait_path else found[-1]
                break
        if own and not _is_generic(node):  # it hides a trait's, unless the type is known only by its bounds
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


def _is_generic(node: Node | None) -> bool:
    """Whether a node is in a trait, or in an item with type parameters."""
    while node and node.kind != "trait_item":
        if any(each.kind == "type_parameter" for each in generic_parameters(node)):
            return True
        node = node.parent
    return node is not None


def generic_parameters(item: Node) -> list[Node]:
    listed = item.get("type_parameters")
    return (
        [each for each in listed.children if each.kind in ("type_parameter", "const_parameter")]
        if listed
        else []
    )


def _as_argument(value: Any) -> Type:
    return value.number if isinstance(value, Scalar) else value


def _declared(source: Item, name: str) -> Node | None:
    body = source.node.get("body")
    for node, _ in source.scope.crate.package.configured(body) if body else ():
        is_defined = node.kind in ("function_item", "type_item") or node.get("value")
        if is_defined and node["name"].text == name:
            return node
    return None
