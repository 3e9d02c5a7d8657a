"""Reads docstrings from the source, since Python keeps none for an attribute or an enum's member."""

from __future__ import annotations

import ast
import functools
import inspect
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple


class Definition(NamedTuple):
    name: str
    path: str
    """As mkdocstrings knows it."""
    meaning: str
    is_callable: bool


def _defined(body: Sequence[ast.stmt], on_self: bool = False) -> Iterator[tuple[str, str, bool]]:
    for node, following in pairwise([*body, None]):
        match node:
            case ast.FunctionDef(name="__init__"):
                yield from _defined(node.body, on_self=True)
            case ast.FunctionDef() | ast.ClassDef() if not on_self:
                is_property = any(ast.unparse(each).endswith("property") for each in node.decorator_list)
                yield node.name, ast.get_docstring(node) or "", not is_property
            case ast.If():
                yield from _defined(node.body, on_self)
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                name = getattr(target, "attr" if on_self else "id", None)
                text = getattr(following.value, "value", "") if isinstance(following, ast.Expr) else ""
                if name:
                    yield name, inspect.cleandoc(text) if isinstance(text, str) else "", False


@functools.cache
def _body(module: str) -> list[ast.stmt]:
    return ast.parse(inspect.getsource(sys.modules[module])).body


@functools.cache
def within(module: str, class_name: str = "") -> dict[str, Definition]:
    """What a module, or one of its classes, itself defines, in source order."""
    body, prefix = _body(module), module
    if class_name:
        body = next(node.body for node in body if isinstance(node, ast.ClassDef) and node.name == class_name)
        prefix += f".{class_name}"
    return {name: Definition(name, f"{prefix}.{name}", *rest) for name, *rest in _defined(body)}


def members(kind: type) -> dict[str, Definition]:
    """A class's public members, with those that it inherits from the project's classes."""
    found: dict[str, Definition] = {}
    for owner in kind.__mro__:
        if owner.__module__.startswith("rngd_"):
            for name, definition in within(owner.__module__, owner.__name__).items():
                # An override without a docstring means what it overrides.
                if name not in found or (definition.meaning and not found[name].meaning):
                    found[name] = definition
    return {name: each for name, each in found.items() if not name.startswith("_") or name == "__call__"}
