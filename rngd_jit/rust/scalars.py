"""Rust's numbers: literals, operators and casts."""

from __future__ import annotations

import ctypes
import math
import operator
import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import attrs
import numpy as np

from rngd_jit import dtypes
from rngd_jit.rust.syntax import Node, RustError

DTYPES = {each.name: each for each in vars(dtypes).values() if isinstance(each, dtypes.DType)}
BITS = {f"{sign}{bits}": bits for sign in "iu" for bits in (8, 16, 32, 64, 128)} | {"usize": 64, "isize": 64}
RUSTS_INTEGERS, RUSTS_FLOATS = tuple(BITS), ("f32", "f64")
"""The types that a literal may have. The others are the SDK's."""
BITS |= {"i4": 4, "i5": 5, "i9": 9}
FLOATS = {"f64", *(name for name, each in DTYPES.items() if each.is_float)}
KINDS = {*BITS, *FLOATS, "bool"}
_LIMITS = {
    kind: (low := -(1 << bits - 1) if kind[0] == "i" else 0, low + (1 << bits) - 1)
    for kind, bits in BITS.items()
}
ANY_NAN = float("nan")
"""The NaN that arithmetic makes. Rust does not say which bits it has."""


@attrs.frozen
class Scalar:
    """A number. `kind` is its type's name, or None for a literal whose type is not settled."""

    number: Any
    kind: str | None = attrs.field(default=None, eq=False)


class _Overflow(RustError):
    """A number does not fit its type."""


class Unsettled(Scalar):
    """What comes of literals whose type is not settled: a number for each type that they could have.

    To ask for the number is refused, unless all are the same and it overflows in no other type.
    """

    __slots__ = ("may_overflow", "node", "readings")
    readings: dict[str, Any]
    node: Node
    may_overflow: bool

    def __init__(self, readings: dict[str, Any], node: Node, may_overflow: bool = False) -> None:
        for name, value in {
            "readings": readings,
            "node": node,
            "may_overflow": may_overflow,
            "kind": None,
        }.items():
            object.__setattr__(self, name, value)

    @property
    def number(self) -> Any:
        return _agreed([*self.readings.values()], self.may_overflow, self.node)


def _agreed(results: list[Any], may_overflow: bool, node: Node) -> Any:
    if may_overflow or len(set(map(repr, results))) > 1:  # as text, 1 is not 1.0 and NaN is NaN
        raise node.error(
            f"`{node.brief}` depends on the type of a number, which cannot be inferred here; "
            "give its literals a suffix, as in `1u32` or `0.1f32`"
        )
    return results[0]


def possible_kinds(value: Scalar) -> Sequence[str]:
    if isinstance(value, Unsettled):
        return [*value.readings]
    if value.kind:
        return [value.kind]
    return RUSTS_FLOATS if isinstance(value.number, float) else RUSTS_INTEGERS


def in_one_type(work: Callable[..., Any], operands: Sequence[Scalar], node: Node) -> Any:
    """Calls `work` with numbers that must share a type. If none says which, it is done in each type."""
    if kind := next((each.kind for each in operands if each.kind), None):
        return work(*(typed(each, kind, node) for each in operands))
    results, errors = {}, []
    may_overflow = any(isinstance(each, Unsettled) and each.may_overflow for each in operands)
    for kind in possible_kinds(operands[0]):
        numbers = None
        try:
            numbers = [typed(each, kind, node) for each in operands]
            results[kind] = work(*numbers)
        except RustError as error:  # Rust would not compile it with this type, or else would panic
            may_overflow |= numbers is not None and isinstance(error, _Overflow)
            errors.append(error)
    if not results:
        raise errors[-1]
    if all(isinstance(result, Scalar) and result.kind == kind for kind, result in results.items()):
        return Unsettled({kind: result.number for kind, result in results.items()}, node, may_overflow)
    return _agreed([*results.values()], may_overflow, node)


def limits(kind: str) -> tuple[int, int]:
    return _LIMITS[kind]


def wrapped(number: int, kind: str) -> int:
    low = _LIMITS[kind][0]
    return (number - low) % (1 << BITS[kind]) + low


@np.errstate(all="ignore")
def _rounded(number: float, dtype: dtypes.DType) -> float:
    """To the nearest value. The SDK has rules of its own for ties and overflow in 8 bits and fewer."""
    if dtype is dtypes.f8e4m3:
        number = float(np.clip(number, -448, 448))
    elif dtype is dtypes.f8e5m2:  # ties go away from zero, and a subnormal stays one
        subnormal = min(abs(number), 3 * 2**-16) if abs(number) < 2**-14 else abs(number)
        number = math.copysign(float(np.nextafter(np.float32(subnormal), np.inf)), number)
    elif dtype is dtypes.f4e2m1:  # ties go to the lower code
        values = np.arange(16, dtype=np.uint8).view(dtype.numpy).astype(np.float32)
        number = float(values[np.argmin(abs(values - np.float32(number)))])
    return float(dtype.numpy.type(number))


def _to_odd(exact: Fraction | int) -> float:
    """The f64 that rounds to a narrower float as `exact` does. The nearest one may lie on a tie."""
    near = float(exact)
    if near == exact or np.float64(near).view(np.uint64) & 1:
        return near
    return math.nextafter(near, math.inf if exact > near else -math.inf)


def make(number: Any, kind: str, node: Node) -> Scalar:
    """The result of arithmetic: rounded if it is a float, and in range if it is not."""
    if kind in FLOATS:
        if kind == "f64":
            number = float(number)
        else:
            number = number if isinstance(number, float) else _to_odd(number)
            number = ctypes.c_float(number).value if kind == "f32" else _rounded(number, DTYPES[kind])
        return Scalar(ANY_NAN if math.isnan(number) else number, kind)
    low, high = _LIMITS[kind]
    if not low <= number <= high:
        raise _Overflow(f"`{node.brief}` overflows {kind}", node.location)
    return Scalar(number, kind)


def suits(number: object, kind: object) -> bool:
    return isinstance(kind, str) and kind in (FLOATS if isinstance(number, float) else BITS)


def typed(value: Scalar, kind: str, node: Node) -> Scalar:
    """A number that has this type or none yet, as one of this type."""
    if value.kind == kind:
        return value
    if value.kind:
        raise node.error(f"`{node.brief}` needs {kind} where it has {value.kind}; cast one with `as`")
    if isinstance(value, Unsettled):
        if kind in value.readings:
            return Scalar(value.readings[kind], kind)
        if kind in RUSTS_INTEGERS and BITS.keys() & value.readings:
            raise value.node.error(f"`{value.node.brief}` overflows {kind}")
    if not suits(value.number, kind):
        raise node.error(f"expected {kind}, but got the number {value.number}")
    return make(value.number, kind, node)


def spelling(node: Node) -> tuple[str, str | None]:
    """A literal's digits and its suffix."""
    if (text := node.text.replace("_", "")).isdecimal():
        return text, None
    suffix = re.search(r"[iu](\d+|size)$" if text.startswith("0x") else r"[iuf](\d+|size)$", text)
    return (text[: suffix.start()], suffix[0]) if suffix else (text, None)


def literal(node: Node, kind: str | None, sign: int = 1) -> Scalar:
    """`kind` is the type that inference has settled on, if it has."""
    digits, suffix = spelling(node)
    is_float, kind = node.kind == "float_literal" or suffix in FLOATS, suffix or kind
    if len(digits) > 200 or kind not in (None, *(RUSTS_FLOATS if is_float else RUSTS_INTEGERS)):
        raise node.unsupported()
    try:
        number = sign * (float(digits) if is_float else int(digits, 0 if digits[1:2].isalpha() else 10))
    except ValueError:
        raise node.unsupported() from None
    if not is_float:
        return make(number, kind, node) if kind else Scalar(number)
    readings = {"f64": number, "f32": number}
    if kind != "f64" and number and math.isfinite(number):
        readings["f32"] = make(sign * Fraction(digits), "f32", node).number
    if math.isinf(readings[kind or "f64"]):
        raise node.error(f"`{node.brief}` overflows {kind or 'f64'}")
    return Scalar(readings[kind], kind) if kind else Unsettled(readings, node)


def quotient(left: Any, right: Any) -> Any:
    if isinstance(left, int):
        return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
    with np.errstate(all="ignore"):
        return float(np.float64(left) / right)


def remainder(left: Any, right: Any) -> Any:
    if isinstance(left, int):
        return left - right * quotient(left, right)
    return math.fmod(left, right) if right and math.isfinite(left) else math.nan


COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le,
    ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_BITWISE: dict[str, Callable[[Any, Any], Any]] = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": quotient, "%": remainder, **_BITWISE,
}  # fmt: skip


def binary(sign: str, left: Any, right: Any, node: Node) -> Any:
    if isinstance(left, bool) and isinstance(right, bool) and sign in (*COMPARISONS, *_BITWISE):
        return (COMPARISONS | _BITWISE)[sign](left, right)
    if not (isinstance(left, Scalar) and isinstance(right, Scalar)):
        raise node.unsupported(f"the operator `{sign}` on anything but numbers")
    if sign in ("<<", ">>"):
        return in_one_type(lambda value: _shifted(sign, value, right.number, node), [left], node)
    if left.kind and left.kind == right.kind:
        return _binary(sign, left, right, node)
    return in_one_type(lambda a, b: _binary(sign, a, b, node), [left, right], node)


def _shifted(sign: str, value: Scalar, count: Any, node: Node) -> Scalar:
    if value.kind not in BITS or not isinstance(count, int):
        raise node.error(f"`{sign}` needs integers")
    if not 0 <= count < BITS[value.kind]:
        raise _Overflow(f"a shift by {count} overflows {value.kind}", node.location)
    return Scalar(
        wrapped(value.number << count if sign == "<<" else value.number >> count, value.kind), value.kind
    )


def _binary(sign: str, left: Scalar, right: Scalar, node: Node) -> Any:
    a, b, kind = left.number, right.number, str(left.kind)
    if sign in COMPARISONS:
        return COMPARISONS[sign](a, b)
    try:
        if sign == "%" and kind in BITS:  # it overflows where the division does
            make(quotient(a, b), kind, node)
        return make(ARITHMETIC[sign](a, b), kind, node)
    except ZeroDivisionError:
        raise node.error(f"`{node.brief}` divides by zero") from None
    except TypeError:
        raise node.error(f"`{sign}` needs integers") from None


def unary(sign: str, value: Any, node: Node) -> Any:
    if sign == "!" and isinstance(value, bool):
        return not value
    if not isinstance(value, Scalar):
        raise node.unsupported(f"the operator `{sign}` on this value")
    return in_one_type(lambda each: _unary(sign, each.number, each.kind, node), [value], node)


def _unary(sign: str, number: Any, kind: str, node: Node) -> Scalar:
    if sign == "!" and kind in BITS:
        return Scalar(wrapped(~number, kind), kind)
    if sign == "!" or kind[0] == "u":
        raise node.error(f"{kind} has no operator `{sign}`")
    if kind in FLOATS:  # it turns the sign of a NaN too
        return Scalar(number if number is ANY_NAN else -number, kind)
    return make(-number, kind, node)


def cast(value: Any, kind: object, node: Node) -> Scalar:
    if not isinstance(value, Scalar | bool) or not isinstance(kind, str) or kind == "bool":
        raise node.unsupported(f"the cast `{node.brief}`")
    if isinstance(value, Unsettled):
        result: Scalar = _agreed(
            [_cast(each, kind, node) for each in value.readings.values()], value.may_overflow, node
        )
        return result
    if isinstance(value, bool):
        return _cast(int(value), kind, node)
    return value if value.kind == kind else _cast(value.number, kind, node)


def _cast(number: Any, kind: str, node: Node) -> Scalar:
    if kind in FLOATS:
        return make(number, kind, node)
    if isinstance(number, float):
        low, high = _LIMITS[kind]
        return Scalar(0 if math.isnan(number) else int(min(max(number, low), high)), kind)
    return Scalar(wrapped(number, kind), kind)


def converted(value: Scalar | bool, kind: object, node: Node) -> Any:
    """`into()`. Rust has it between numbers that lose nothing; anything else is becoming an operand."""
    if isinstance(kind, str):
        return value if kind == "bool" else cast(value, kind, node)
    if isinstance(value, bool) or value.kind is None:
        return value
    targets = [value.kind, *RUSTS_INTEGERS * (value.kind in BITS), *RUSTS_FLOATS]
    readings = {each: _cast(value.number, each, node).number for each in targets}
    return Unsettled({each: got for each, got in readings.items() if got == value.number or got != got}, node)


def fitted(value: Scalar, kind: object, node: Node) -> list[Scalar]:
    """`try_into()`: the integer as one of `kind`, if it is in that type's range."""
    if not isinstance(value.number, int) or not suits(value.number, kind):
        raise node.error(f"cannot infer the integer type that `{node.brief}` makes; give it with `let`")
    low, high = limits(str(kind))
    return [Scalar(value.number, str(kind))] * (low <= value.number <= high)
