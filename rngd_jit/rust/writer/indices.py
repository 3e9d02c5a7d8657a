"""A loop's index and runtime scalars in Rust, whose `usize` has no sign, and whose `/` rounds to zero."""

from __future__ import annotations

from collections import Counter as Tally
from typing import NamedTuple

from rngd_jit.dtypes import SCALAR_TYPES
from rngd_jit.isa import index
from rngd_jit.isa.index import Arithmetic, Compare, Counter, Expr, Int, Joined, Scalar, Select, Truth
from rngd_jit.isa.rounds import Rounds, Scope

_SUM, _PRODUCT, _CAST, _ATOM = range(4)
"""How tightly an expression binds."""
_MOST_LIFTED = 1 << 62
"""That may be added to a dividend in an `i64`."""


class _Text(NamedTuple):
    text: str
    binds: int

    def at(self, binds: int) -> str:
        return self.text if self.binds >= binds else f"({self.text})"


def _terms(value: Int, factor: int = 1) -> Tally[Int]:
    """As a sum: the factor of each part that is not one itself. That of 1 is the constant."""
    if isinstance(value, int):
        return Tally({1: value * factor})
    if isinstance(value, Arithmetic) and value.sign in "+-":
        terms = _terms(value.left, factor)
        terms.update(_terms(value.right, factor if value.sign == "+" else -factor))
        return terms
    if isinstance(value, Arithmetic) and value.sign == "*":
        for one, other in ((value.left, value.right), (value.right, value.left)):
            if isinstance(other, int):
                return _terms(one, factor * other)
    return Tally({value: factor})


class Indices(NamedTuple):
    """Writes the expressions of one block. `variables` has the name of each counter and scalar."""

    variables: dict[Expr, str]
    scope: Scope

    def integer(self, value: Int, kind: str = "usize") -> str:
        """In a place that takes a `kind`."""
        if isinstance(value, int):
            return str(value)
        value = self._floored(value)
        natural = self._kind(value)
        natural = natural if kind[0] == "u" or natural[0] == "i" or self._is_natural(value) else "i64"
        text = self._sum(_terms(value), natural)
        return text.text if natural == kind else f"{text.at(_CAST)} as {kind}"

    def condition(self, truth: Truth) -> str:
        if isinstance(truth, Joined):
            sides = [
                f"({self.condition(side)})"
                if isinstance(side, Joined) and side.sign != truth.sign
                else self.condition(side)
                for side in (truth.left, truth.right)
            ]
            return f" {truth.sign * 2} ".join(sides)
        if not isinstance(truth, Compare):
            return str(truth).lower()
        if isinstance(truth.left, Scalar) and truth.left.kind == "bool" and truth.right == 0:
            return "!" * (truth.sign == "==") + self.variables[truth.left]
        truth = Compare(truth.sign, self._floored(truth.left), self._floored(truth.right))
        one, other, kind = _terms(truth.left), _terms(truth.right), self._kind(truth)
        if kind[0] == "u":  # what one side takes away, the other adds
            one, other = +one + -other, +other + -one
        left, right = self._sum(one, kind), self._sum(other, kind)
        # Rust reads `a as i32 < b` as the start of type arguments.
        ends_in_type = left.text.rsplit(" ", 2)[-2:-1] == ["as"] and not left.text.endswith(")")
        return f"{left.at(_ATOM) if ends_in_type else left.text} {truth.sign} {right.text}"

    def _kind(self, value: Int | Truth) -> str:
        """The type to work in: the one that it has, if nothing can overflow that."""
        nodes = list(index.nodes(value))
        kinds = {node.kind for node in nodes if isinstance(node, Scalar) and node.kind != "bool"}
        inner = [
            side
            for node in nodes
            if isinstance(node, Arithmetic) and node in _terms(node)
            for side in (node.left, node.right)
        ] + [side for node in nodes if isinstance(node, Select) for side in (node.then, node.otherwise)]
        if kinds <= {"usize", "u64", "u32"} and all(map(self._is_natural, inner)):
            is_bare = not any(isinstance(node, Arithmetic | Counter) for node in nodes)
            fits = all(0 <= node < 1 << 32 for node in nodes if isinstance(node, int))
            return kinds.pop() if len(kinds) == 1 and is_bare and fits else "usize"
        fits = all(abs(node) < 1 << 31 for node in nodes if isinstance(node, int))
        is_bare = not any(isinstance(node, Arithmetic) and index.scalars_in(node) for node in nodes)
        small = fits and all(
            max(map(abs, self._bounds(node))) < 1 << 31 for node in nodes if isinstance(node, Arithmetic)
        )
        return "i32" if kinds == {"i32"} and is_bare and small else "i64"

    def _floored(self, value: Int) -> Int:
        """The same number, with nothing below zero in a division. Only there do the two languages agree."""
        if isinstance(value, Select):
            return Select(value.condition, self._floored(value.then), self._floored(value.otherwise))
        if not isinstance(value, Arithmetic):
            return value
        sign, left, right = value.sign, self._floored(value.left), self._floored(value.right)
        if sign in ("//", "%") and self._bounds(right)[1] < 0:
            turned = self._floored(index.arithmetic(sign, left * -1, right * -1))
            return turned * -1 if sign == "%" else turned
        if sign not in ("//", "%") or not -_MOST_LIFTED < (least := self._bounds(left)[0]) < 0:
            return index.arithmetic(sign, left, right)
        times = -(least // max(1, self._bounds(right)[0]))
        lifted = index.arithmetic(sign, left + right * times, right)
        return lifted if sign == "%" else lifted - times

    def _bounds(self, value: Int) -> tuple[int, int]:
        """The least and the most that it can be where it is worked out."""
        if not index.scalars_in(value):
            start, loops = (
                Rounds({}, if_unknown=True),
                (each for each in self.scope if isinstance(each, Counter)),
            )
            rounds = start.within(self.scope)
            found = (rounds if rounds.count else start.within(loops)).values(value)
            return int(found.min()), int(found.max())
        if isinstance(value, Scalar):
            return SCALAR_TYPES[value.kind].range[0], SCALAR_TYPES[value.kind].range[-1]
        if isinstance(value, Select):
            ends = [*self._bounds(value.then), *self._bounds(value.otherwise)]
            return min(ends), max(ends)
        assert isinstance(value, Arithmetic)
        lefts, (low, high) = self._bounds(value.left), self._bounds(value.right)
        if value.sign == "%":
            return min(0, low + 1), max(0, high - 1)
        rights = (
            [low, high]
            if value.sign != "//"
            else [each for each in (low, -1, 1, high) if each and low <= each <= high]
        )
        ends = [index.ARITHMETIC[value.sign](left, right) for left in lefts for right in rights]
        return min(ends), max(ends)

    def _is_natural(self, value: Int) -> bool:
        return self._bounds(value)[0] >= 0

    def _sum(self, terms: Tally[Int], kind: str) -> _Text:
        """What is added comes first, so that no partial sum is less than the whole."""
        parts = []
        for term, factor in sorted(terms.items(), key=lambda each: (each[1] < 0, each[0] == 1)):
            if isinstance(term, int):
                text = _Text(str(abs(factor)), _ATOM)
            else:
                text = self._part(term, kind)
                text = text if abs(factor) == 1 else _Text(f"{text.at(_PRODUCT)} * {abs(factor)}", _PRODUCT)
            parts += [(factor < 0, text)] * (factor != 0)
        if len(parts) <= 1 and not any(is_taken for is_taken, _ in parts):
            return parts[0][1] if parts else _Text("0", _ATOM)
        whole = "".join(f" {'-' if is_taken else '+'} {text.at(_PRODUCT)}" for is_taken, text in parts)
        start = "" if whole[1] == "+" else "-" if whole[3].isdigit() else "0 - "
        return _Text(start + whole[3:], _SUM)

    def _part(self, value: Expr, kind: str) -> _Text:
        if isinstance(value, Select):
            then, otherwise = (self._sum(_terms(side), kind).text for side in (value.then, value.otherwise))
            return _Text(f"(if {self.condition(value.condition)} {{ {then} }} else {{ {otherwise} }})", _ATOM)
        if not isinstance(value, Arithmetic):
            has = value.kind if isinstance(value, Scalar) else "usize"
            name = self.variables[value]
            return _Text(name, _ATOM) if has == kind else _Text(f"{name} as {kind}", _CAST)
        left, right = (
            self._sum(_terms(value.left), kind).at(_PRODUCT),
            self._sum(_terms(value.right), kind).at(_CAST),
        )
        return _Text(f"{left} {value.sign[0]} {right}", _PRODUCT)
