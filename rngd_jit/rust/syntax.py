"""Rust source as a tree of nodes and as tokens, each of which knows its line."""

from __future__ import annotations

import bisect
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import attrs
import tree_sitter
import tree_sitter_rust

from rngd_jit.errors import KernelError, Location
from rngd_jit.origin import Site

MAX_NESTING = 128
"""Of brackets, modules, and expressions or types that are being evaluated."""

_LANGUAGE = tree_sitter.Language(tree_sitter_rust.language())
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_LINKS = ("call_expression", "generic_function", "field_expression")
_TOKEN = re.compile(
    r"""\s+|//[^\n]*|/\*|b?r(\#*)".*?"\1|b?"(?:\\.|[^"\\])*"|b?'(?:\\[^']*'?|[^'\\])'|'\w+
    |\d[\d_]*(?:\.\d[\d_]*|\.(?![.\w]))?(?:[eE][-+]\d)?\w*|(?:r\#)?\w+
    |\.\.=|<<=|>>=|::|->|=>|\.\.|&&|\|\||<<|>>|[-+*/%^&|<>=!]=|.""",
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


_Origin = Callable[[int], tuple[Location, Mark | None]]
"""Gives a byte's source line, and the expansion of a macro that wrote it."""


class Node:
    """A node of the syntax tree."""

    def __init__(self, raw: tree_sitter.Node, origin: _Origin, parent: Node | None) -> None:
        self._raw, self._origin, self.parent = raw, origin, parent
        self.kind = raw.type
        self.role: str | None = None
        """The field of its parent that it fills."""

    @cached_property
    def text(self) -> str:
        return (self._raw.text or b"").decode().removeprefix("r#")

    @cached_property
    def location(self) -> Location:
        return self._origin(self._raw.start_byte)[0]

    @cached_property
    def site(self) -> Site:
        """Its line, and those of the chain `a.b().c()` that it is a link of."""
        chain, (file, line) = self, self.location
        while chain.parent and chain.parent.kind in _LINKS and chain.role in ("function", "value", "field"):
            chain = chain.parent
        ends = (chain._raw.start_byte, chain._raw.end_byte - 1) if chain.kind in _LINKS else ()
        # A macro may have put the chain together from several places.
        lines = [line, *(end.line for end, _ in map(self._origin, ends) if end.file == file)]
        return Site(file, line, min(lines), max(lines))

    @cached_property
    def mark(self) -> Mark | None:
        return self._origin(self._raw.start_byte)[1]

    @cached_property
    def variable(self) -> tuple[str, Mark | None]:
        """What tells this variable or label from others. A macro's own are not its caller's."""
        return self.text, self.mark

    @cached_property
    def parts(self) -> list[Node]:
        """Every child but comments, with punctuation and keywords."""
        parts = []
        for at, raw in enumerate(self._raw.children):
            if not raw.type.endswith("_comment"):
                parts.append(Node(raw, self._origin, self))
                parts[-1].role = self._raw.field_name_for_child(at)
        return parts

    @cached_property
    def children(self) -> list[Node]:
        return [part for part in self.parts if part._raw.is_named or part.kind == "_"]

    @cached_property
    def tokens(self) -> tuple[Token, ...]:
        """What lies between the brackets of a macro's call or definition."""
        return _lex(self.text, self._raw.start_byte, self._origin)[-1].inside

    def get(self, role: str) -> Node | None:
        return next((part for part in self.parts if part.role == role), None)

    def __getitem__(self, role: str) -> Node:
        if (part := self.get(role)) is None:
            raise self.unsupported()
        return part

    def first(self, kind: str) -> Node | None:
        return next((part for part in self.parts if part.kind == kind), None)

    def walk(self) -> Iterator[Node]:
        """Itself and all that it holds, in the order of the source."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(node.children))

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
            levels[-1][-1] = levels[-1][-1]._replace(inside=inside)
        elif not word.isspace() and not word.startswith("//"):
            levels[-1].append(Token(word, *origin(byte)))
            if word in _CLOSERS:
                levels.append([])
                if len(levels) > MAX_NESTING:
                    raise LimitError(f"brackets nest deeper than the limit of {MAX_NESTING}", origin(byte)[0])
        at, byte = at + len(word), byte + len(word.encode())
    return levels[0]


def flatten(tokens: Sequence[Token]) -> Iterator[Token]:
    """The tokens in order, with closing brackets."""
    for token in tokens:
        yield token
        if token.text in _CLOSERS:
            yield from flatten(token.inside)
            yield Token(_CLOSERS[token.text], token.location)


def split(tokens: Sequence[Token], separator: str = ",") -> list[list[Token]]:
    """The runs between separators, of which the last may trail."""
    runs: list[list[Token]] = [[]]
    for token in tokens:
        if token.text == separator:
            runs.append([])
        else:
            runs[-1].append(token)
    return runs if runs[-1] else runs[:-1]


def _parse(pieces: list[bytes], locate: _Origin) -> Node:
    """`locate` takes the number of a piece."""
    starts = [0]
    for piece in pieces[:-1]:
        starts.append(starts[-1] + len(piece))
    tree = tree_sitter.Parser(_LANGUAGE).parse(b"".join(pieces))
    return Node(tree.root_node, lambda byte: locate(bisect.bisect_right(starts, byte) - 1), None)


@lru_cache(maxsize=256)  # checking a whole crate reads it again for each function
def parse_file(text: str, file: str) -> Node:
    # The grammar takes the `<` of `0..<m![A]>::SIZE` for a comparison, unless the end is in brackets.
    text = re.sub(r"(\.\.=? *)(<(?:[^<>\n]|<[^<>\n]*>)*>::\w+)", r"\1(\2)", text)
    # Nor has it the empty bound of `where [(); N]:`.
    text = re.sub(r"(?<=\]):(?=\s*[,{])", ": Sized", text)
    return _parse(text.encode().splitlines(keepends=True), lambda line: (Location(file, line + 1), None))


def parse_tokens(tokens: Sequence[Token], location: Location, before: str = "", after: str = "") -> Node:
    """Parses tokens between two pieces of text, which are said to be at `location`."""
    flat = [Token(before, location), *flatten(tokens), Token(after, location)]
    return _parse(
        [token.text.encode() + b" " for token in flat], lambda at: (flat[at].location, flat[at].mark)
    )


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
