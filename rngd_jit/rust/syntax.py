"""Rust source as a tree of nodes and as tokens, each of which knows its line."""

from __future__ import annotations

import bisect
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any, Generic, NamedTuple, TypeVar

import attrs
import tree_sitter
import tree_sitter_rust

from rngd_jit.errors import KernelError, Location
from rngd_jit.origin import RETURNED, Site

MAX_NESTING = 128
"""Of brackets, modules, and expressions or types that are being evaluated."""

_LANGUAGE = tree_sitter.Language(tree_sitter_rust.language())
_OPEN_ENDED = tree_sitter.Query(_LANGUAGE, "[(break_expression) (return_expression) (range_expression)] @it")
_OPERATIONS = {f"{kind}_expression" for kind in ("binary", "call", "index", "field", "type_cast")} | {
    "generic_function"
}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_LINKS = ("call_expression", "generic_function", "field_expression")
_TOKEN = re.compile(
    r"""\s+|//[^\n]*|/\*|b?r(\#*)".*?"\1|b?"(?:\\.|[^"\\])*"|b?'(?:\\[^']*'?|[^'\\])'|'\w+
    |\d[\d_]*(?:\.\d[\d_]*|\.(?![.\w]))?(?:[eE][-+]\d)?\w*|(?:r\#)?\w+
    |\.\.[=.]|<-|<<=|>>=|::|->|=>|\.\.|&&|\|\||<<|>>|[-+*/%^&|<>=!]=|.""",
    re.VERBOSE | re.DOTALL,
)


class RustError(KernelError):
    """Rust that is wrong, or that the reader does not support."""


class LimitError(RustError):
    """Recursion, a loop or nesting has run away."""


class NotInferredError(RustError):
    """A generic parameter is used before anything has given it a value."""


class PanicError(RustError):
    """An assertion has failed."""


@attrs.frozen(eq=False)
class Mark:
    """Is on each token that one expansion takes from its macro. `earlier` is the mark that it had there."""

    definition: Node
    library: str | None
    """The name of the macro's crate, if that is a library."""
    earlier: Mark | None


@attrs.frozen(eq=False)
class Fragment:
    """Is on each token that a macro wrote for one `$x:kind`. To the next macro, they are one whole."""

    kind: str


_Origin = Callable[[int], tuple[Location, Mark | None, Fragment | None]]
"""Gives a byte's source line, and the expansion of a macro and the fragment that wrote it."""


_T = TypeVar("_T")


class _once(Generic[_T]):
    """As `cached_property`, without the lock that makes that slow on Python 3.11."""

    def __init__(self, work: Callable[[Any], _T]) -> None:
        self._work, self._name = work, work.__name__

    def __get__(self, node: Any, _: object = None) -> _T:
        value = node.__dict__[self._name] = self._work(node)
        return value


class Node:
    """A node of the syntax tree."""

    def __init__(self, raw: tree_sitter.Node, origin: _Origin, parent: Node | None) -> None:
        self._raw, self._origin, self.parent = raw, origin, parent
        self.kind = raw.type
        self.role: str | None = None
        """The field of its parent that it fills."""

    @_once
    def text(self) -> str:
        return (self._raw.text or b"").decode().removeprefix("r#")

    @_once
    def location(self) -> Location:
        return self._origin(self._raw.start_byte)[0]

    @_once
    def site(self) -> Site:
        """Its line, and those of the chain `a.b().c()` that it is a link of."""
        chain, (file, line) = self, self.location
        while chain.parent and chain.parent.kind in _LINKS and chain.role in ("function", "value", "field"):
            chain = chain.parent
        ends = (chain._raw.start_byte, chain._raw.end_byte - 1) if chain.kind in _LINKS else ()
        # A macro may have put the chain together from several places.
        lines = [line, *(end.line for end, *_ in map(self._origin, ends) if end.file == file)]
        return Site(file, line, min(lines), max(lines), self._taker())

    def _taker(self) -> str:
        """The variable that takes the result of the call which this names."""
        node = self
        while node.kind != "call_expression" and node.parent and node.parent.kind in _LINKS:
            node = node.parent
        while (outer := node.parent) and outer.kind in ("block", "unsafe_block"):
            node = outer
        if outer and outer.kind == "let_declaration" and outer["pattern"].kind == "identifier":
            return outer["pattern"].text
        return RETURNED if outer and outer.kind in ("function_item", "return_expression") else ""

    @_once
    def mark(self) -> Mark | None:
        return self._origin(self._raw.start_byte)[1]

    @_once
    def variable(self) -> tuple[str, Mark | None]:
        """What tells this variable or label from others. A macro's own are not its caller's."""
        return self.text, self.mark

    @_once
    def parts(self) -> list[Node]:
        """Every child but comments, with punctuation and keywords."""
        parts, cursor = [], self._raw.walk()
        goes_on = cursor.goto_first_child()
        while goes_on and (raw := cursor.node):
            if not (part := Node(raw, self._origin, self)).kind.endswith("_comment"):
                part.role = cursor.field_name
                parts.append(part)
            goes_on = cursor.goto_next_sibling()
        return parts

    @_once
    def _roles(self) -> dict[str | None, Node]:
        return {part.role: part for part in reversed(self.parts)}

    @_once
    def _kinds(self) -> dict[str, Node]:
        return {part.kind: part for part in reversed(self.parts)}

    @_once
    def children(self) -> list[Node]:
        return [part for part in self.parts if part._raw.is_named or part.kind == "_"]

    @_once
    def tokens(self) -> tuple[Token, ...]:
        """What lies between the brackets of a macro's call or definition."""
        return _lex(self.text, self._raw.start_byte, self._origin)[-1].inside

    def get(self, role: str) -> Node | None:
        return self._roles.get(role)

    def __getitem__(self, role: str) -> Node:
        if (part := self._roles.get(role)) is None:
            raise self.unsupported()
        return part

    def first(self, kind: str) -> Node | None:
        return self._kinds.get(kind)

    def precedes(self, other: Node) -> bool:
        """Whether it stands earlier in the same file."""
        return self._origin is other._origin and self._raw.start_byte < other._raw.start_byte

    def walk(self) -> Iterator[Node]:
        """Itself and all that it holds, in the order of the source."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(node.children))

    @_once
    def count(self) -> int:
        """Of its children, which need not be made for this. Comments and attributes do not count."""
        return sum(
            not each.type.endswith(("_comment", "attribute_item")) for each in self._raw.named_children
        )

    @property
    def weight(self) -> int:
        """How many nodes it holds, with punctuation."""
        return self._raw.descendant_count

    @property
    def size(self) -> int:
        """In bytes."""
        return self._raw.end_byte - self._raw.start_byte

    @property
    def is_broken(self) -> bool:
        return self._raw.has_error

    def check_syntax(self) -> None:
        node = self
        while inner := next((part for part in node.parts if part.is_broken), None):
            node = inner
        if self.is_broken:
            missing = f": `{node.kind}` is missing" if node._raw.is_missing else f" near `{node.brief}`"
            raise node.error(f"this is not Rust that can be parsed{missing}")

    @property
    def brief(self) -> str:
        text = " ".join(self.text.split())
        return text if len(text) <= 60 else text[:57] + "..."

    def error(self, message: str) -> RustError:
        return RustError(message, self.location)

    def unsupported(self, construct: str | None = None) -> RustError:
        construct = construct or f"the {self.kind.replace('_', ' ')} `{self.brief}`"
        return self.error(f"{construct} is not supported in a kernel")


class Token(NamedTuple):
    """A word, a literal, an operator, or an opening bracket with the tokens `inside` it."""

    text: str
    location: Location
    mark: Mark | None = None
    fragment: Fragment | None = None
    inside: tuple[Token, ...] = ()


def _lex(text: str, byte: int, origin: _Origin) -> list[Token]:
    levels: list[list[Token]] = [[]]
    at = 0
    while found := _TOKEN.match(text, at):
        word = found[0]
        if word == "/*":
            depth = 0
            for mark in re.compile(r"/\*|\*/").finditer(text, at):
                depth += 1 if mark[0] == "/*" else -1
                if not depth:
                    word = text[at : mark.end()]
                    break
        elif word in _CLOSERS.values() and len(levels) > 1:
            inside = tuple(levels.pop())
            levels[-1][-1] = Token(*levels[-1][-1][:4], inside)
        elif not word.isspace() and not word.startswith("//"):
            levels[-1].append(Token(word, *origin(byte)))
            if word in _CLOSERS:
                levels.append([])
                if len(levels) > MAX_NESTING:
                    raise LimitError(f"brackets nest deeper than the limit of {MAX_NESTING}", origin(byte)[0])
        at, byte = at + len(word), byte + len(word.encode())
    return levels[0]


def lex(text: str, location: Location) -> list[Token]:
    return _lex(text, 0, lambda _: (location, None, None))


def flatten(tokens: Sequence[Token]) -> list[Token]:
    """The tokens in order, with closing brackets."""
    flat = []
    for token in tokens:
        flat.append(token)
        if token.text in _CLOSERS:
            flat += flatten(token.inside)
            flat.append(Token(_CLOSERS[token.text], token.location))
    return flat


def split(tokens: Sequence[Token], separator: str = ",") -> list[list[Token]]:
    """The runs between separators, of which the last may trail."""
    runs: list[list[Token]] = [[]]
    for token in tokens:
        if token.text == separator:
            runs.append([])
        else:
            runs[-1].append(token)
    return runs if runs[-1] else runs[:-1]


def string(token: Token) -> str:
    """What a string literal holds."""
    if found := re.fullmatch(r'r(#*)"(.*)"\1|"([^\\]*)"', token.text, re.DOTALL):
        return found[2] or found[3] or ""
    raise RustError(f"expected a string without escapes, not `{token.text}`", token.location)


def _misread(root: tree_sitter.Node) -> Iterator[tuple[int, bytes]]:
    """Brackets that mend the grammar's reading of `break -1`, `break (a)` and `0..*n`, each with its place.

    It takes `break` and `0..` for the left operand of what follows them.
    """
    for node in tree_sitter.QueryCursor(_OPEN_ENDED).captures(root).get("it", ()):
        if node.children[-1].type not in ("break", "return", "label", ".."):
            continue
        whole = node
        while (
            (parent := whole.parent) and parent.type in _OPERATIONS and parent.start_byte == whole.start_byte
        ):
            whole = parent
        if whole is not node:
            brackets = (b"(", b")") if node.type == "range_expression" else (b"{", b"}")
            yield from zip((node.end_byte, whole.end_byte), brackets, strict=True)


def _parse(pieces: list[bytes], locate: _Origin) -> Node:
    """`locate` takes the number of a piece."""
    parser, starts = tree_sitter.Parser(_LANGUAGE), [0, *accumulate(map(len, pieces[:-1]))]
    root = parser.parse(text := b"".join(pieces)).root_node
    if mends := re.search(rb"break|return|\.\.", text) and sorted(_misread(root), reverse=True):
        for byte, bracket in mends:
            at = bisect.bisect_left(starts, byte) - 1
            pieces[at] = pieces[at][: byte - starts[at]] + bracket + pieces[at][byte - starts[at] :]
        starts, root = [0, *accumulate(map(len, pieces[:-1]))], parser.parse(b"".join(pieces)).root_node
    return Node(root, lambda byte: locate(bisect.bisect_right(starts, byte) - 1), None)


@lru_cache(maxsize=256)  # checking a whole crate reads it again for each function
def parse_file(text: str, file: str) -> Node:
    # The grammar takes the `<` of `0..<m![A]>::SIZE` for a comparison, unless the end is in brackets.
    text = re.sub(r"(\.\.=? *)(<(?:[^<>\n]|<[^<>\n]*>)*>::\w+)", r"\1(\2)", text)
    # Nor has it the empty bound of `where [(); N]:`.
    text = re.sub(r"(?<=\]):(?=\s*[,{])", ": Sized", text)
    return _parse(
        text.encode().splitlines(keepends=True), cache(lambda line: (Location(file, line + 1), None, None))
    )


def parse_tokens(tokens: Sequence[Token], location: Location, before: str = "", after: str = "") -> Node:
    """Parses tokens between two pieces of text, which are said to be at `location`."""
    flat = [Token(before, location), *flatten(tokens), Token(after, location)]
    return _parse([token.text.encode() + b" " for token in flat], lambda at: flat[at][1:4])


_FRAMES = {
    "expr": ("const X: T =", ";", "value"),
    "ty": ("type X =", ";", "type"),
    "block": ("fn f() {", "}", "body"),
}


def fragment(tokens: Sequence[Token], kind: str, location: Location) -> Node:
    """Tokens as an "expr", a "ty", or the statements of a "block"."""
    before, after, role = _FRAMES[kind]
    root = parse_tokens(tokens, location, before, after)
    root.check_syntax()
    if len(root.children) != 1:
        raise RustError("expected one expression or type here", location)
    return root.children[0][role]
