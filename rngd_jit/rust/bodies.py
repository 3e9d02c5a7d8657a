"""What a body consists of once `cfg` and macros are applied. Evaluation and inference read the same nodes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import attrs

from rngd_jit.rust.crate import DECLARATIONS
from rngd_jit.rust.names import Builtin, Item, Scope, segments
from rngd_jit.rust.options import Attributes
from rngd_jit.rust.syntax import MAX_NESTING, LimitError, Node, Token, fragment, split
from rngd_jit.rust.variables import Env, Variables

ASSERTIONS = {"assert": "", "assert_eq": "==", "assert_ne": "!="}
PANICS = ("panic", "unreachable", "unimplemented", "todo", "compile_error")

_Items = list[tuple[Node, Attributes]]


class Statement(NamedTuple):
    """A `let`, or an expression. `is_tail` says that it gives the block its value."""

    node: Node
    env: Env
    is_tail: bool


class Bodies:
    """Gives the same nodes each time that it is asked, so that what is learnt of one can be kept."""

    def __init__(self) -> None:
        self.unrolled: set[Node] = set()
        """The statements met so far that have `#[unroll]`."""
        self.bounded: set[Node] = set()
        """Those that have `#[bound]`."""
        self._fragments: dict[Any, Node] = {}
        self._kept: dict[Node, list[Node]] = {}
        self._blocks: dict[Node, tuple[list[Node], _Items]] = {}
        self._scopes: dict[Node, Scope] = {}

    def kept(self, listed: Node, scope: Scope) -> list[Node]:
        """The children that `cfg` keeps."""
        if listed not in self._kept:
            self._kept[listed] = [node for node, _ in scope.crate.package.options.configured(listed)]
        return self._kept[listed]

    def parsed(self, tokens: Sequence[Token], kind: str, node: Node) -> Node:
        """Some of the tokens of `node`, as in `fragment`."""
        key = (node, tuple(tokens), kind)
        if key not in self._fragments:
            self._fragments[key] = fragment(tokens, kind, tokens[0].location if tokens else node.location)
        return self._fragments[key]

    def expansion(self, call: Node, scope: Scope, kind: str) -> Node | str:
        """What a macro of the crate's expands to, or the name of any other macro."""
        if (call, kind) not in self._fragments:
            path = segments(call["macro"])
            found = scope.resolve("macro", path)
            if not isinstance(found, Item):
                name = (found.path if isinstance(found, Builtin) else path)[-1]
                return self.parsed(_as_match(call), "expr", call) if name == "matches" else name
            if found.rival and (found.rival.scope is found.scope or call.precedes(found.node)):
                lines = f"{found.rival.node.location} and {found.node.location}"
                raise call.unsupported(f"the macro `{found.name}!`, which is defined at both {lines},")
            tokens = scope.crate.expand(found, call, 0)
            self._fragments[call, kind] = fragment(tokens, kind, call.location)
        return self._fragments[call, kind]

    def arguments(self, call: Node) -> list[Node]:
        """Of a macro that takes expressions."""
        if (call, "arguments") not in self._fragments:
            listed = [Token("[", call.location, inside=call.tokens)]
            self._fragments[call, "arguments"] = fragment(listed, "expr", call.location)
        return self._fragments[call, "arguments"].children

    def statements(self, block: Node, env: Env) -> Iterator[Statement]:
        """Each with what it can see. A macro among them gives way to the statements that it expands to."""
        runs, env = [self._entered(block, env)], Env(self._declared(block, env), env.variables, env.returns)
        while runs:
            if not runs[-1]:
                runs.pop()
                continue
            node = runs[-1].pop()
            is_tail = len(runs) == 1 and not runs[0] and not (node.parts and node.parts[-1].kind == ";")
            node = node.children[0] if node.kind == "expression_statement" else node
            if node.kind == "macro_definition":
                if getattr(env.scope.find("macro", node["name"].text), "node", None) is not node:
                    env = env._replace(scope=self._holding([(node, {})], env.scope))
                env.variables[node] = Variables(env.variables)
            elif node.kind == "macro_invocation" and not is_tail:
                if len(runs) > MAX_NESTING:
                    raise LimitError(f"macros nest deeper than the limit of {MAX_NESTING}", node.location)
                expanded = self.expansion(node, env.scope, "block")
                if isinstance(expanded, Node) and expanded.kind == "block":
                    runs.append(self._entered(expanded, env))
                    if (scope := self._declared(expanded, env)) is not env.scope:
                        _check_hiding(node, block, scope)
                    env = env._replace(scope=scope)
                else:
                    yield Statement(node, env, False)
            elif node.kind != "empty_statement":
                yield Statement(node, env, is_tail)

    def listed(self, block: Node, scope: Scope) -> list[Node]:
        """A block's statements as they are written, without its items."""
        return self._sorted(block, scope)[0]

    def _entered(self, block: Node, env: Env) -> list[Node]:
        return self.listed(block, env.scope)[::-1]

    def _declared(self, block: Node, env: Env) -> Scope:
        """The scope that holds a block's items. They hide the variables around it."""
        items = self._sorted(block, env.scope)[1]
        if not items:
            return env.scope
        scope = self._holding(items, env.scope, block)
        for name in [*(name for space, name in scope.names if space == "value"), *scope.imports]:
            if env.variables.get((name, None)) and isinstance(scope.find("value", name), Item):
                env.variables[name, None] = None
        return scope

    def _holding(self, items: _Items, outer: Scope, block: Node | None = None) -> Scope:
        """An item is declared once, however often its block runs: it cannot use the generics around it."""
        if (key := block or items[0][0]) not in self._scopes:
            scope = outer.child()
            outer.crate.declare_block(items, scope)
            self._scopes[key] = scope
        return attrs.evolve(self._scopes[key], parent=outer)

    def _sorted(self, block: Node, scope: Scope) -> tuple[list[Node], _Items]:
        if block not in self._blocks:
            statements, items = [], _Items()
            for node, attributes in scope.crate.package.options.configured(block):
                inner = node.children[0] if node.kind == "expression_statement" else node
                if "unroll" in attributes:
                    self.unrolled.add(inner)
                if "bound" in attributes:
                    self.bounded.add(inner)
                is_axes = inner.kind == "macro_invocation" and inner["macro"].text.endswith("axes")
                if node.kind == "macro_definition":  # it holds from here on, and in the block's functions
                    statements.append(node)
                    items += [] if isinstance(scope.find("macro", node["name"].text), Item) else [(node, {})]
                elif node.kind in DECLARATIONS or (
                    is_axes and self.expansion(inner, scope, "block") == "axes"
                ):
                    items.append((node, attributes))
                elif node.kind != "label":
                    statements.append(node)
            self._blocks[block] = statements, items
        return self._blocks[block]


def _check_hiding(call: Node, block: Node, scope: Scope) -> None:
    """The items that a macro declares hold in the whole block, but here only from its call on."""
    for space, name in scope.names:
        is_hiding = space != "macro" and scope.parent and isinstance(scope.parent.find(space, name), Item)
        if is_hiding and any(each.text == name and each.precedes(call) for each in block.walk()):
            raise call.unsupported(f"a macro that declares `{name}` again after its block has used it")


def _as_match(call: Node) -> list[Token]:
    """The `match` that a call of `matches!` stands for."""
    if len(runs := split(call.tokens)) != 2:
        raise call.error("`matches!` takes a value and a pattern")
    keyword, *arms = (Token(word, call.location) for word in ("match", "=>", "true", ",", "_", "=>", "false"))
    value = Token("(", call.location, inside=(*runs[0],))
    return [keyword, value, Token("{", call.location, inside=(*runs[1], *arms))]
