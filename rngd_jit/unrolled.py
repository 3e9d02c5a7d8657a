"""The limit on a trace's length. A plain loop that must pass it is refused before it has run that far."""

from __future__ import annotations

import ast
import linecache
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import FrameType

from rngd_jit.errors import CapacityError
from rngd_jit.origin import Stack, frames_within

MAX_INSTRUCTIONS = 1 << 17
LOOK_AHEAD_FROM = 1 << 10
"""Instructions. No shorter kernel's source is read."""

_JUMPS = (ast.Break, ast.Continue, ast.Return, ast.Raise, ast.Yield, ast.YieldFrom)
_ARITHMETIC = (
    ast.Constant,
    ast.Name,
    ast.Attribute,
    ast.Load,
    ast.BinOp,
    ast.operator,
    ast.UnaryOp,
    ast.USub,
)
_UNCONDITIONAL = (ast.With, ast.Expr, ast.Assign, ast.AnnAssign, ast.Return, ast.Call, ast.keyword)
_UNCONDITIONAL_PARTS = (ast.Attribute, ast.NamedExpr, ast.Tuple, ast.List)


class Length:
    """Of one trace. `tracer` is the frame that calls the kernel's function."""

    def __init__(self, tracer: FrameType) -> None:
        self._tracer = tracer
        self._seen: dict[int, Stack] = {}
        self._foreseen = 0

    def check(self, issued: int, more: int, stack: Stack) -> None:
        """Refuses a kernel that is or will be too long. A step's `more` instructions make `issued`."""
        if issued > LOOK_AHEAD_FROM and id(stack) not in self._seen:
            self._seen[id(stack)] = stack
            self._foreseen += more * _least_rounds(self._tracer)
        if (count := max(issued, self._foreseen)) > MAX_INSTRUCTIONS:
            raise CapacityError(
                f"the kernel unrolls to at least {count:,} instructions, past the limit of "
                f"{MAX_INSTRUCTIONS:,}; roll its longest loop with ctx.range, or work on larger tiles"
            )


def _least_rounds(tracer: FrameType) -> int:
    """How often the step under way is sure to be taken, by the `for ... in range(...)` loops around it."""
    most = 1
    for frame in frames_within(tracer):
        rounds, sizes = 1, set[str]()
        for node in _around(frame):
            if isinstance(node, ast.For) and _is_plain(node):
                sizes |= _names(node.iter, ast.Load)
                if sizes & _names(node, ast.Store):
                    return most
                rounds *= _trips(node.iter, frame)
                most = max(most, rounds)
            elif isinstance(node, ast.FunctionDef) and not _jumps(*node.body[:-1]):
                break
            elif not isinstance(node, _UNCONDITIONAL + _UNCONDITIONAL_PARTS):
                return most
        else:
            return most  # its source is not at hand
    return most


def _around(frame: FrameType) -> list[ast.AST]:
    """The syntax that holds the call which it is making, innermost first."""
    _, line, _, column = list(frame.f_code.co_positions())[frame.f_lasti // 2]
    source = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
    return _calls(source).get((line, column), [])


@lru_cache(maxsize=16)
def _calls(source: str) -> dict[tuple[int | None, int | None], list[ast.AST]]:
    """By the line and column at which each call ends, it and all that holds it."""

    def walk(node: ast.AST, outer: list[ast.AST]) -> Iterator[tuple[ast.Call, list[ast.AST]]]:
        if isinstance(node, ast.Call):
            yield node, [node, *outer]
        for child in ast.iter_child_nodes(node):
            yield from walk(child, [node, *outer])

    with suppress(SyntaxError, ValueError, RecursionError):  # a notebook's magic, or a file edited since
        return {(call.end_lineno, call.end_col_offset): path for call, path in walk(ast.parse(source), [])}
    return {}


def _jumps(*nodes: ast.AST) -> bool:
    return any(isinstance(each, _JUMPS) for node in nodes for each in ast.walk(node))


def _names(node: ast.AST, use: type[ast.expr_context]) -> set[str]:
    """Of the variables and attributes that are so used in it."""
    found = (each for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute))
    return {
        each.id if isinstance(each, ast.Name) else each.attr for each in found if isinstance(each.ctx, use)
    }


def _is_plain(loop: ast.For) -> bool:
    """Whether it takes every round of a `range` whose bounds can be worked out again harmlessly."""
    match loop.iter:
        case ast.Call(func=ast.Name(id="range"), args=bounds, keywords=[]) if not loop.orelse:
            parts = (each for bound in bounds for each in ast.walk(bound))
            return all(isinstance(each, _ARITHMETIC) for each in parts) and not _jumps(loop)
    return False


def _trips(call: ast.expr, frame: FrameType) -> int:
    with suppress(Exception):  # an attribute may be the user's own property
        code = compile(ast.Expression(call), "<range>", "eval")
        if isinstance(rounds := eval(code, frame.f_globals, dict(frame.f_locals)), range):
            return max(1, (rounds[-1] - rounds[0]) // rounds.step + 1)  # len() overflows
    return 1
