"""What the author's Python is about to do, read off its code. Running it once cannot show that."""

from __future__ import annotations

import ast
import contextlib
import dis
import linecache
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import CodeType, FrameType

from rngd_jit.errors import Location
from rngd_jit.origin import Stack

_ACCESS = re.compile(r"(LOAD|STORE|DELETE)_(?:FAST(?!_AND_CLEAR)|DEREF|CLOSURE)")
_NO_NEXT = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD")


@lru_cache(maxsize=64)
def _operations(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def _place(operations: Sequence[dis.Instruction], offset: int) -> int:
    return bisect_right(operations, offset, key=lambda each: each.offset) - 1


def _ahead(frame: FrameType, steps: int) -> str:
    operations = _operations(frame.f_code)
    return operations[_place(operations, frame.f_lasti) + steps].opname


def starts_a_loop(frame: FrameType) -> bool:
    """Whether it asks for an iterator to loop over it, and not to hand it to `zip` or the like."""
    return _ahead(frame, 0) in ("GET_ITER", "GET_YIELD_FROM_ITER")


def drops_result(frame: FrameType) -> bool:
    """Of the call that it is making."""
    return _ahead(frame, 1) == "POP_TOP"


def is_comparing(frame: FrameType) -> bool:
    """Whether it is at an `==` or the like, and not searching a container."""
    return _ahead(frame, 0) == "COMPARE_OP"


def is_discarded(stack: Stack, step: str) -> bool:
    """Whether a step's result goes, by `return`s if need be, to a call that is a statement by itself."""
    for depth, site in enumerate(stack):
        text = "" if site.file.endswith(".rs") else "".join(linecache.getlines(site.file))
        kind, called = _call_statements(text).get((site.first, site.last), (None, None))
        if kind is not ast.Return or (depth == 0 and called != step):
            return kind is ast.Expr and (depth > 0 or called == step)
    return False


@lru_cache(maxsize=64)
def _call_statements(source: str) -> dict[tuple[int, int | None], tuple[type[ast.stmt], str | None]]:
    """By its lines, each call that is dropped or returned, with the method that ends it."""
    found: dict[tuple[int, int | None], tuple[type[ast.stmt], str | None]] = {}
    with contextlib.suppress(SyntaxError, ValueError):  # a notebook's magic, or a file edited since
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Expr | ast.Return) and isinstance(call := node.value, ast.Call):
                found[call.lineno, call.end_lineno] = type(node), getattr(call.func, "attr", None)
    return found


def may_read(frame: FrameType, name: str) -> bool:
    """Whether some path from here reads a variable before it assigns to it."""
    operations = _operations(frame.f_code)
    pending, seen = [_place(operations, frame.f_lasti)], set()
    while pending:
        if (at := pending.pop()) in seen or at == len(operations):
            continue
        seen.add(at)
        operation = operations[at]
        names = operation.argval if isinstance(operation.argval, tuple) else (operation.argval,)
        accesses = zip(_ACCESS.findall(operation.opname), names, strict=False)
        if access := next((access for access, each in accesses if each == name), None):
            if access == "LOAD":
                return True
            continue
        if operation.opcode in dis.hasjrel:
            pending.append(_place(operations, operation.argval))
        if not operation.opname.startswith(_NO_NEXT):
            pending.append(at + 1)
    return False


def jump_out(frame: FrameType) -> tuple[str, Location] | None:
    """A `break`, `continue` or `return` in the `with` that it is entering, which would skip what follows."""
    file = frame.f_code.co_filename
    jump = _jumps_out("".join(linecache.getlines(file, frame.f_globals))).get(frame.f_lineno)
    return (type(jump).__name__.lower(), Location(file, jump.lineno)) if jump else None


@lru_cache(maxsize=64)
def _jumps_out(source: str) -> dict[int, ast.stmt]:
    """By each line of a `with`'s head."""
    found: dict[int, ast.stmt] = {}
    harmless: dict[ast.AST, type[ast.stmt]] = {}  # the jump that leads where a statement's end does
    with contextlib.suppress(SyntaxError, ValueError):  # a notebook's magic, or a file edited since
        for node in ast.walk(ast.parse(source)):  # outer nodes come first
            if isinstance(node, ast.FunctionDef | ast.For | ast.While):
                harmless[node.body[-1]] = ast.Return if isinstance(node, ast.FunctionDef) else ast.Continue
            elif isinstance(node, ast.With | ast.If) and node in harmless:
                ends = node.body[-1:] + getattr(node, "orelse", [])[-1:]
                harmless |= dict.fromkeys(ends, harmless[node])
            if isinstance(node, ast.With):
                jumps = (each for each in _jumps(node) if type(each) is not harmless.get(node))
                if jump := next(jumps, None):
                    last = node.items[-1].context_expr.end_lineno or node.lineno
                    found |= dict.fromkeys(range(node.lineno, last + 1), jump)
    return found


def _jumps(node: ast.AST, in_loop: bool = False) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return) or (isinstance(child, ast.Break | ast.Continue) and not in_loop):
            yield child
        elif not isinstance(child, ast.FunctionDef):
            yield from _jumps(child, in_loop or isinstance(child, ast.For | ast.While))
