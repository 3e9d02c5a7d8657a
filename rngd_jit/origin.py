"""Where in the author's source a step stands: its whole chain of calls, and the calls that led there."""

from __future__ import annotations

import ast
import contextlib
import linecache
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import lru_cache, wraps
from itertools import islice
from types import CodeType, FrameType
from typing import NamedTuple, ParamSpec, TypeVar

from rngd_jit.errors import Location, here, is_ours, located

P = ParamSpec("P")
T = TypeVar("T")

RETURNED = "return"
_REMEMBERED = 1 << 13


class Site(NamedTuple):
    """A call on `line`, in a chain of calls that runs from line `first` to line `last`."""

    file: str
    line: int
    first: int
    last: int
    variable: str = ""
    """That the call's result is assigned to, or `RETURNED`."""
    in_block: bool = False
    """Whether it lies inside a call of a `block`, whose caller is blamed in its place."""

    @property
    def location(self) -> Location:
        return Location(self.file, self.line)

    @property
    def text(self) -> str:
        """Of the whole chain."""
        return "".join(linecache.getlines(self.file)[self.first - 1 : self.last]).rstrip()


Stack = tuple[Site, ...]
"""The author's calls, innermost first, out to the kernel's own function."""

_foreign_stack: ContextVar[Stack] = ContextVar("foreign_stack", default=())


@contextlib.contextmanager
def calling(site: Site) -> Iterator[None]:
    """Adds a call that is not on Python's stack, for a reader of another language."""
    token = _foreign_stack.set((site, *_foreign_stack.get()))
    try:
        yield
    finally:
        _foreign_stack.reset(token)


def block(function: Callable[P, T]) -> Callable[P, T]:
    """Blames the instructions, warnings and errors of a function of steps on the line that calls it."""

    @wraps(function)
    def blaming(*args: P.args, **kwargs: P.kwargs) -> T:
        with located(here()):
            return function(*args, **kwargs)

    return blaming


_BLAMING = block(here).__code__


def blamed(stack: Stack) -> Site:
    """The innermost call that is in no block."""
    return next((site for site in stack if not site.in_block), stack[-1])


def frames_within(outermost: FrameType) -> Iterator[FrameType]:
    """The author's frames, innermost first, that were called from `outermost`."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame is not outermost:
        if not is_ours(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


class Stacks:
    """Reads the stack of each step of one trace. A loop's rounds share one answer."""

    def __init__(self, tracer: FrameType) -> None:
        self.tracer = tracer
        self._known: dict[tuple[int, ...], tuple[Stack, list[CodeType]]] = {}

    def current(self, frame: FrameType | None) -> Stack:
        """`frame` is the step's caller."""
        if stack := _foreign_stack.get():
            return stack
        # A code object is slow to hash, so its id stands for it, and the answer keeps it alive.
        key: tuple[int, ...] = ()
        while frame and frame is not self.tracer:
            key += (id(frame.f_code), frame.f_lasti)
            frame = frame.f_back
        if key not in self._known:
            frames = list(frames_within(self.tracer))
            inner = max((at for at, each in enumerate(frames) if _is_block(each)), default=-1)
            stack = tuple(_site(each, at <= inner) for at, each in enumerate(frames))
            self._known[key] = stack, [each.f_code for each in frames]
        return self._known[key][0]


def _is_block(frame: FrameType) -> bool:
    return frame.f_back is not None and frame.f_back.f_code is _BLAMING


_sites: dict[tuple[int, int, bool], tuple[Site, CodeType]] = {}
"""A planner's every trial meets the same ones. Each keeps its code alive, since its id is the key."""


def _site(frame: FrameType, in_block: bool) -> Site:
    key = id(frame.f_code), frame.f_lasti, in_block
    if key not in _sites:
        if len(_sites) >= _REMEMBERED:
            _sites.clear()
        _sites[key] = _read_site(frame, in_block), frame.f_code
    return _sites[key][0]


def _read_site(frame: FrameType, in_block: bool) -> Site:
    file, line = frame.f_code.co_filename, frame.f_lineno
    _, last, _, column = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    chains, variables = _calls("".join(linecache.getlines(file, frame.f_globals)))
    lines = chains.get((last, column), (line, last or line))
    if lines[0] > line:  # a `for` or a `with`, which only ends where a call in its body does
        return Site(file, line, line, line, "", in_block)
    return Site(file, line, *lines, variables.get((last, column), ""), in_block)


_End = tuple[int | None, int | None]


@lru_cache(maxsize=64)
def _calls(source: str) -> tuple[dict[_End, tuple[int, int]], dict[_End, str]]:
    """By the line and column at which a call ends: the lines of its chain `a.b().c()`, and its variable."""
    chains: dict[_End, tuple[int, int]] = {}
    variables: dict[_End, str] = {}
    with contextlib.suppress(SyntaxError, ValueError):  # a notebook's magic, or a file edited since
        for node in ast.walk(ast.parse(source)):  # outer nodes come first
            if isinstance(node, ast.Call):
                end = node.end_lineno, node.end_col_offset
                lines = chains.setdefault(end, (node.lineno, node.end_lineno or node.lineno))
                if isinstance(node.func, ast.Attribute) and isinstance(link := node.func.value, ast.Call):
                    chains[link.end_lineno, link.end_col_offset] = lines
            elif isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr):
                variables.update(
                    _assigned(node.targets[0] if isinstance(node, ast.Assign) else node.target, node.value)
                )
            elif isinstance(node, ast.Return | ast.Lambda):
                variables.update(
                    _assigned(ast.Name(RETURNED), node.value if isinstance(node, ast.Return) else node.body)
                )
    return chains, variables


def _assigned(target: ast.expr, value: ast.expr | None) -> Iterator[tuple[_End, str]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        for pair in zip(target.elts, value.elts, strict=False):
            yield from _assigned(*pair)
    elif isinstance(value, ast.IfExp):
        yield from (*_assigned(target, value.body), *_assigned(target, value.orelse))
    elif isinstance(value, ast.ListComp | ast.GeneratorExp):
        yield from _assigned(target, value.elt)
    elif isinstance(target, ast.Subscript):
        yield from _assigned(target.value, value)
    elif isinstance(target, ast.Name | ast.Attribute) and isinstance(value, ast.Call):
        yield (
            (value.end_lineno, value.end_col_offset),
            target.id if isinstance(target, ast.Name) else target.attr,
        )


def variable_of(stack: Stack) -> str:
    """The variable that takes a step's result, perhaps through the returns of helpers."""
    return next((site.variable for site in stack if site.variable != RETURNED), "")
