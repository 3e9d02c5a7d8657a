"""Expands `macro_rules!` macros."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from rngd_jit.rust.syntax import (
    Fragment,
    LimitError,
    Mark,
    Node,
    RustError,
    Token,
    flatten,
    parse_tokens,
    split,
)

MAX_DEPTH = 32
"""Of macros that expand to macros."""
MAX_TOKENS = 500_000
"""Matched or written, by all of a crate's macros together."""
_CALL_COST = 40
"""To parse what a call expands to takes as long as this many tokens do."""

_Capture: TypeAlias = "tuple[Token, ...] | list[_Capture]"
"""A fragment's tokens, or a list with an entry for each round of a repetition."""
_Captures: TypeAlias = dict[str, _Capture]

_LITERAL = r"""\d.*|b?r?#*".*|b?'.*'|true|false"""
_ONE_TOKEN = {
    "tt": r".*",
    "ident": r"(?!_$)(r#)?[^\W\d]\w*",
    "lifetime": r"'\w+",
    "block": r"\{",
    "literal": _LITERAL,
}
_ALSO_TAKES = {
    "expr": ("literal", "block", "path"),
    "ty": ("path",),
    "path": ("ty",),
    "meta": ("path", "ty"),
    "pat": ("pat_param", "literal", "expr", "path", "ty"),
    "pat_param": ("pat", "literal", "expr", "path", "ty"),
    "stmt": ("expr", "literal", "block", "path", "item"),
    "item": ("vis",),
}
"""The other fragments, passed on by another macro, that a fragment may start with."""
_PARSED_BETWEEN = {
    "expr": ("const X: T =", ";"),
    "ty": ("type X =", ";"),
    "path": ("type X =", ";"),
    "pat": ("fn f() { let", "= x; }"),
    "pat_param": ("fn f() { let", "= x; }"),
    "stmt": ("fn f() {", "; }"),
    "meta": ("#[", "] fn f() {}"),
    "item": ("", ""),
}


class Expander:
    """Expands the macros of one crate, within one budget."""

    def __init__(self) -> None:
        self._spent = 0

    def expand(self, definition: Node, library: str | None, call: Node, depth: int) -> list[Token]:
        """`library` is as in `Mark`."""
        name = definition["name"].text
        if depth > MAX_DEPTH:
            raise LimitError(f"`{name}!` expands deeper than the limit of {MAX_DEPTH} macros", call.location)
        definition.check_syntax()
        self._call = call
        self._spend(_CALL_COST)
        for rule in definition.children:
            if rule.kind == "macro_rule":
                for end, captures in self._match(rule["left"].tokens, call.tokens, 0):
                    if end == len(call.tokens):
                        mark = functools.cache(functools.partial(Mark, definition, library))
                        return self._write(rule["right"].tokens, captures, mark)
        raise call.error(f"no rule of the macro `{name}!` matches these arguments")

    def _spend(self, tokens: int) -> None:
        self._spent += tokens
        if self._spent > MAX_TOKENS:
            raise LimitError(f"macros expand past the limit of {MAX_TOKENS:,} tokens", self._call.location)

    def _match(
        self, pattern: Sequence[Token], given: Sequence[Token], at: int
    ) -> Iterator[tuple[int, _Captures]]:
        """Each way in which the pattern matches from `at`: where it ends, and what it captures."""
        self._spend(1)
        if not pattern:
            yield at, {}
            return
        head, length = pattern[0], 1
        ways: list[tuple[int, _Captures]] = []
        if head.text == "$" and pattern[1:] and pattern[1].text == "(":
            separator, operator, length = _repetition(pattern)
            ways = self._repeat(pattern[1].inside, separator, operator, given, at)
        elif head.text == "$":
            if len(pattern) < 4 or pattern[2].text != ":":
                raise RustError("a macro's variable needs a kind, as in `$e:expr`", head.location)
            name, kind, length = pattern[1].text, pattern[3], 4
            if (end := self._fragment_end(kind, given, at)) is not None:
                taken = tuple(given[at:end])
                is_choice = kind.text == "pat" and any(token.text == "|" for token in taken)
                if is_choice or (kind.text == "expr" and taken[1:]):  # it stays whole wherever it is put
                    taken = (Token("(", taken[0].location, inside=taken),)
                if kind.text not in ("tt", "ident", "lifetime"):
                    whole = Fragment(kind.text)
                    taken = tuple(Token(*token[:3], whole, token.inside) for token in taken)
                ways = [(end, {name: taken})]
        elif at < len(given) and given[at].text == head.text and not given[at].fragment:
            inside = given[at].inside
            ways = [(at + 1, got) for end, got in self._match(head.inside, inside, 0) if end == len(inside)]
        for middle, first in ways:
            for end, rest in self._match(pattern[length:], given, middle):
                yield end, first | rest

    def _repeat(
        self, body: Sequence[Token], separator: Token | None, operator: str, given: Sequence[Token], at: int
    ) -> list[tuple[int, _Captures]]:
        takes_all = len(body) == 4 and (body[0].text, body[3].text, separator, operator) == (
            "$",
            "tt",
            None,
            "*",
        )
        if takes_all and not any(token.fragment for token in given):  # it is common, and needs no search
            self._spend(3 * (len(given) - at))
            return [(len(given), {body[1].text: [(token,) for token in given[at:]]})]
        rounds: list[_Captures] = []
        while not (rounds and operator == "?"):
            start = at + bool(rounds and separator)
            if separator and start > at and [token.text for token in given[at:start]] != [separator.text]:
                break
            end, captures = next(self._match(body, given, start), (start, {}))
            if end == start:
                break
            rounds.append(captures)
            at = end
        if operator == "+" and not rounds:
            return []
        return [(at, {name: [each[name] for each in rounds] for name in _variables(body)})]

    def _fragment_end(self, kind: Token, given: Sequence[Token], at: int) -> int | None:
        words = [token.text for token in given[at : at + 2]]
        if kind.text == "vis":
            return at + (2 if words == ["pub", "("] else words[:1] == ["pub"])
        if whole := given[at].fragment if words else None:
            end = next(
                (each for each in range(at, len(given)) if given[each].fragment is not whole), len(given)
            )
            inside = "".join(token.text for token in given[at].inside or given[at:end])
            if kind.text == "literal":
                is_literal = re.fullmatch(f"-?({_LITERAL})", inside) and len(given[at].inside) <= 1 + (
                    inside[0] == "-"
                )
                return end if is_literal and whole.kind in ("expr", "literal") else None
            if kind.text == "tt":
                return end
            if whole.kind not in (kind.text, *_ALSO_TAKES.get(kind.text, ())):
                return None
        if kind.text in _ONE_TOKEN:
            at += kind.text == "literal" and words[:1] == ["-"]
            fits = at < len(given) and re.fullmatch(_ONE_TOKEN[kind.text], given[at].text, re.DOTALL)
            return at + 1 if fits else None
        if kind.text not in _PARSED_BETWEEN:
            raise RustError(f"the macro fragment `{kind.text}` is not supported", kind.location)
        followers = {",", ";", "=>"}
        if kind.text in ("ty", "path", "pat_param"):
            followers.add("|")
        if kind.text in ("ty", "path", "pat", "pat_param"):
            followers |= {"=", ":", "{", "as", "where", "in", "if", ">"}
        for end in range(at + 1, len(given) + 1):
            ends = given[end - 1].text in ("{", ";") if kind.text == "item" else False
            if ends or end == len(given) or given[end].text in followers:
                self._spend(end - at)
                if not parse_tokens(given[at:end], kind.location, *_PARSED_BETWEEN[kind.text]).is_broken:
                    return end
        return None

    def _write(
        self, template: Sequence[Token], captures: _Captures, mark: Callable[[Mark | None], Mark]
    ) -> list[Token]:
        written: list[Token] = []
        at = 0
        while at < len(template):
            token, length = template[at], 1
            following = template[at + 1].text if at + 1 < len(template) else ""
            if token.text == "$" and following == "(":
                separator, _, length = _repetition(template[at:])
                for number, each in enumerate(_rounds(template[at + 1], captures)):
                    written += [separator] if number and separator else []
                    written += self._write(template[at + 1].inside, each, mark)
            elif token.text == "$" and following in captures:
                captured, length = captures[following], 2
                if isinstance(captured, list):
                    raise RustError(f"`${following}` repeats, so it belongs in `$(...)*`", token.location)
                self._spend(len(flatten(captured)))
                written += _apart(captured, template[at + 2 : at + 3])
            elif (token.text, following) != ("$", "crate"):
                inside = token.inside and (*self._write(token.inside, captures, mark),)
                written.append(Token(token.text, token.location, mark(token.mark), token.fragment, inside))
            self._spend(1)
            at += length
        return written


def _apart(captured: tuple[Token, ...], following: Sequence[Token]) -> Sequence[Token]:
    """A fragment's tokens, made a whole of their own. So is `-1` in `$n.abs()`."""
    if not captured or not captured[0].fragment:
        return captured
    whole = Fragment(captured[0].fragment.kind)
    if whole.kind == "literal" and captured[1:] and following and following[0].text == ".":
        return [Token("(", captured[0].location, fragment=whole, inside=captured)]
    return [Token(*token[:3], whole, token.inside) for token in captured]


def _repetition(tokens: Sequence[Token]) -> tuple[Token | None, str, int]:
    """The separator, operator and length of the `$(...),*` that the tokens start with."""
    for at, token in enumerate(tokens[2:4], 2):
        if token.text in ("*", "+", "?"):
            return tokens[2] if at == 3 else None, token.text, at + 1
    raise RustError("a macro's `$(...)` needs `*`, `+` or `?` after it", tokens[0].location)


def _variables(tokens: Sequence[Token]) -> list[str]:
    runs = split(flatten(tokens), "$")[1:]
    return [run[0].text for run in runs if run and run[0].text != "("]


def _rounds(group: Token, captures: _Captures) -> list[_Captures]:
    lists = {name: got for name in _variables(group.inside) if isinstance(got := captures.get(name), list)}
    if len({len(each) for each in lists.values()}) != 1:
        raise RustError("a macro's `$(...)` needs variables that repeat equally often", group.location)
    return [captures | dict(zip(lists, each, strict=True)) for each in zip(*lists.values(), strict=True)]
