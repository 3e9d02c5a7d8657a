"""Integers and conditions that only the device knows: those made of loop counters and runtime scalars.

They are values, so `==` compares two expressions; `compare` makes the condition. With plain numbers, every
function here gives a plain answer, so one rule can be written for both kinds.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from math import gcd
from typing import Any, NoReturn, TypeAlias

import attrs

ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "%": operator.mod,
}  # fmt: skip
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge,
    ">": operator.gt, "<=": operator.le,
}  # fmt: skip
_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


class Expr:
    """An integer. `//` and `%` round down, as Python's do."""

    __slots__ = ()

    def __add__(self, other: Int) -> Int:
        return arithmetic("+", self, other)

    def __radd__(self, other: int) -> Int:
        return arithmetic("+", other, self)

    def __sub__(self, other: Int) -> Int:
        return arithmetic("-", self, other)

    def __rsub__(self, other: int) -> Int:
        return arithmetic("-", other, self)

    def __mul__(self, other: int) -> Int:
        return arithmetic("*", self, other)

    def __floordiv__(self, other: int) -> Int:
        return arithmetic("//", self, other)

    def __mod__(self, other: int) -> Int:
        return arithmetic("%", self, other)

    def __lt__(self, other: Int) -> Truth:
        return compare("<", self, other)

    def __le__(self, other: Int) -> Truth:
        return compare("<=", self, other)

    def __gt__(self, other: Int) -> Truth:
        return compare(">", self, other)

    def __ge__(self, other: Int) -> Truth:
        return compare(">=", self, other)


class Condition:
    """A truth value. It holds no negation, so an unknown comparison can only widen or only narrow it."""

    __slots__ = ()

    def __and__(self, other: Truth) -> Truth:
        return (self if other else False) if isinstance(other, bool) else Joined("&", self, other)

    def __or__(self, other: Truth) -> Truth:
        return (True if other else self) if isinstance(other, bool) else Joined("|", self, other)

    __rand__, __ror__ = __and__, __or__

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{self} is decided on the device")


Int: TypeAlias = int | Expr
Truth: TypeAlias = bool | Condition


@attrs.frozen(order=False)
class Counter(Expr):
    """The index of the loop that lies inside `depth` others."""

    depth: int
    trips: int

    def __str__(self) -> str:
        return f"i{self.depth}"


@attrs.frozen(order=False)
class Scalar(Expr):
    """The value of a kernel's `HbmScalar` parameter."""

    name: str
    kind: str = attrs.field(default="i32", eq=False)
    """Rust's name for its type. A `bool` is 0 or 1."""

    def __str__(self) -> str:
        return self.name


@attrs.frozen(order=False, cache_hash=True)
class Arithmetic(Expr):
    sign: str
    left: Int
    right: Int

    def __str__(self) -> str:
        return f"{_operand(self.left)}{self.sign}{_operand(self.right)}"


@attrs.frozen(order=False, cache_hash=True)
class Select(Expr):
    condition: Condition
    then: Int
    otherwise: Int

    def __str__(self) -> str:
        return f"{_operand(self.then)} if {self.condition} else {_operand(self.otherwise)}"


@attrs.frozen(order=False, cache_hash=True)
class Compare(Condition):
    sign: str
    left: Int
    right: Int

    def __str__(self) -> str:
        return f"{self.left} {self.sign} {self.right}"


@attrs.frozen(order=False, cache_hash=True)
class Joined(Condition):
    sign: str
    left: Condition
    right: Condition

    def __str__(self) -> str:
        return f"({self.left}) {'and' if self.sign == '&' else 'or'} ({self.right})"


def _operand(value: Int) -> str:
    return f"({value})" if isinstance(value, Arithmetic | Select) else str(value)


def arithmetic(sign: str, left: Int, right: Int) -> Int:
    if isinstance(left, int) and isinstance(right, int):
        return int(ARITHMETIC[sign](left, right))
    if right == (0 if sign in "+-" else 1) and sign != "%":
        return left
    if (sign, left) in (("+", 0), ("*", 1)):
        return right
    if sign == "*" and 0 in (left, right):
        return 0
    if sign == "%" and isinstance(right, int) and right and _factor(left) % right == 0:
        return 0
    return Arithmetic(sign, left, right)


def _factor(value: Int) -> int:
    """A number that divides it, whatever it comes to."""
    if isinstance(value, Arithmetic) and value.sign in "+-*":
        left, right = _factor(value.left), _factor(value.right)
        return left * right if value.sign == "*" else gcd(left, right)
    return value if isinstance(value, int) else 1


def compare(sign: str, left: Int, right: Int) -> Truth:
    if isinstance(left, int) and isinstance(right, int):
        return bool(COMPARISONS[sign](left, right))
    return Compare(sign, left, right)


def divides(unit: int, value: Int) -> Truth:
    return compare("==", value % unit, 0)


def select(condition: Truth, then: Int, otherwise: Int) -> Int:
    if isinstance(condition, bool):
        return then if condition else otherwise
    return then if then == otherwise else Select(condition, then, otherwise)


def negated(condition: Truth) -> Truth:
    if isinstance(condition, Compare):
        return Compare(_OPPOSITES[condition.sign], condition.left, condition.right)
    if isinstance(condition, Joined):
        left, right = negated(condition.left), negated(condition.right)
        return left | right if condition.sign == "&" else left & right
    return not condition


def nodes(value: Int | Truth) -> Iterator[Int | Truth]:
    """It and all of its parts."""
    yield value
    if isinstance(value, Arithmetic | Compare | Joined):
        yield from (*nodes(value.left), *nodes(value.right))
    elif isinstance(value, Select):
        yield from (*nodes(value.condition), *nodes(value.then), *nodes(value.otherwise))


def scalars_in(value: Int | Truth) -> set[str]:
    return {node.name for node in nodes(value) if isinstance(node, Scalar)}


def substituted(value: Int, known: Mapping[Expr, int]) -> Int:
    """With some counters and scalars replaced by their values."""
    if isinstance(value, Arithmetic):
        return arithmetic(value.sign, substituted(value.left, known), substituted(value.right, known))
    if isinstance(value, Select):
        if isinstance(truth := decided(value.condition, known), bool):
            return substituted(value.then if truth else value.otherwise, known)
        return select(truth, substituted(value.then, known), substituted(value.otherwise, known))
    return value if isinstance(value, int) else known.get(value, value)


def decided(condition: Truth, known: Mapping[Expr, int]) -> Truth:
    """`substituted`, for a condition. A right side that cannot matter is not worked out."""
    if isinstance(condition, Compare):
        return compare(
            condition.sign, substituted(condition.left, known), substituted(condition.right, known)
        )
    if isinstance(condition, Joined):
        if (left := decided(condition.left, known)) is (condition.sign == "|"):
            return left
        right = decided(condition.right, known)
        return left & right if condition.sign == "&" else left | right
    return condition


def parted(value: Int) -> tuple[Int, int]:
    """As a part that moves plus a constant. Offsets with equal moving parts are a known distance apart."""
    if isinstance(value, int):
        return 0, value
    if isinstance(value, Arithmetic) and value.sign in "+-*":
        (left, low), (right, high) = parted(value.left), parted(value.right)
        if value.sign != "*":
            return arithmetic(value.sign, left, right), ARITHMETIC[value.sign](low, high)
        if 0 in (left, right):
            return left * high + right * low, low * high
    return value, 0
