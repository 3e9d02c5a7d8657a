"""Where values are kept: variables, fields, elements, and the queues of the context."""

from __future__ import annotations

from typing import Any

from rngd_jit.isa.index import Select, nodes, scalars_in
from rngd_jit.language import HbmScalar, HbmTensor
from rngd_jit.rust import api, choices, counters, patterns, scalars
from rngd_jit.rust.loops import Loops
from rngd_jit.rust.releases import applies
from rngd_jit.rust.scalars import Scalar
from rngd_jit.rust.syntax import Node
from rngd_jit.rust.values import Chosen, Place, Record, Type, cell, plain
from rngd_jit.rust.variables import Env
from rngd_jit.sdk.versions import V0_7, V0_9, until


class Places(Loops):
    """The part of the evaluator that finds what can be assigned to or borrowed."""

    def place(self, node: Node, env: Env, expected: Type = None) -> Place:
        """Where an expression's value is kept; a temporary if it is kept nowhere."""
        variable: Place | None = env.find(node) if node.kind in ("identifier", "self") else None
        if variable:
            return variable
        with self.nested(node):
            if node.kind == "unary_expression" and node.parts[0].kind == "*":
                inner = self.place(node.children[0], env, expected)  # a `&` is its value, so it leads nowhere
                target: object = inner.get()
                return target if isinstance(target, Place) else inner
            if node.kind == "parenthesized_expression":
                return self.place(node.children[0], env, expected)
            if node.kind in ("field_expression", "index_expression"):
                holder = patterns.innermost(self.place(node.children[0], env))
                is_field = node.kind == "field_expression"
                key = node["field"].text if is_field else node.children[1]
                if (
                    isinstance(plain(holder), Record | list | tuple)
                    and getattr(key, "kind", "") != "range_expression"
                ):
                    if isinstance(key, Node):
                        return self._element(holder, node, env)
                    found: Place = patterns.part(holder, key, node)
                    return found
                return self._select(holder, node, env)
        return cell(self.evaluate(node, env, expected))

    def _element(self, holder: Place, node: Node, env: Env) -> Place:
        key = node.children[1]
        if isinstance(at := self.value(key, env), counters.Varying):
            if not _is_in_hbm(holder) or applies(until(V0_7)):
                counters.constant(at, "an index into this array", key)
            if applies(until(V0_9)) and any(isinstance(each, Select) for each in nodes(at.expression)):
                counters.constant(at, "before SDK 0.10, an array's index that an `if` chooses", key)
            if scalars_in(at.expression):
                return choices.unassignable(choices.element(plain(holder), at, node), at.expression)
        if not isinstance(at, Scalar) or not isinstance(at.number, int):
            raise key.error(f"`{key.brief}` must be an integer")
        found: Place = patterns.part(holder, at.number, node)
        return found

    def _select(self, place: Place, node: Node, env: Env) -> Place:
        """A queue of the context, or a run of an array's elements."""
        holder, key = place.get(), node.children[1]
        if node.kind == "field_expression" and api.has_steps(holder) and key.text in api.QUEUES:
            return cell(api.queue(holder, key))
        if not isinstance(holder, list) or key.kind != "range_expression":
            raise node.unsupported()
        start, stop = self.bounds(key, env, len(holder))[:2]
        if not 0 <= start <= stop <= len(holder):
            raise node.error(f"the range {start}..{stop} is out of bounds: the length is {len(holder)}")
        return Place(
            lambda: place.get()[start:stop],
            lambda new: place.set([*place.get()[:start], *new, *place.get()[stop:]]),
        )

    def bounds(self, node: Node, env: Env, length: int | None = None) -> tuple[int, int, str | None]:
        """A range's start, its end, and the type of its numbers."""
        first, last = node.parts[0], node.parts[-1]
        ends = [
            counters.constant(self.value(each, env), "the end of a range", each, is_bound=True)
            if each in node.children
            else Scalar(default)
            for each, default in ((first, 0), (last, length))
        ]
        if kind := next((end.kind for end in ends if isinstance(end, Scalar) and end.kind), None):
            ends = [scalars.typed(end, kind, node) if type(end) is scalars.Unsettled else end for end in ends]
        if not all(isinstance(end, Scalar) and isinstance(end.number, int) for end in ends):
            raise node.unsupported(f"the range `{node.brief}`, which lacks an integer at each end,")
        return ends[0].number, ends[1].number + bool(node.first("..=")), kind


def _is_in_hbm(value: Any) -> bool:
    """Whether it could be a kernel's parameter. The vendor lets a rolled loop index an array of those."""
    while isinstance(value := plain(value), Record | list | tuple):
        value = next(iter(value.fields.values() if isinstance(value, Record) else value), None)
    return isinstance(value.sample if isinstance(value, Chosen) else value, HbmTensor | HbmScalar)
