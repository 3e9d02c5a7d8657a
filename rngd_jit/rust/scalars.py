"""Rust's numbers: literals, operators, casts and the methods that constants use."""

from __future__ import annotations

import contextlib
import math
import operator
import re
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from rngd_jit import dtypes
from rngd_jit.rust.syntax import Node, RustError

DTYPES = {each.name: each for each in vars(dtypes).values() if isinstance(each, dtypes.DType)}
_BITS = {f"{sign}{bits}": bits for sign in "iu" for bits in (8, 16, 32, 64, 128)}
_BITS |= {"usize": 64, "isize": 64, "i4": 4, "i5": 5, "i9": 9}
_FLOATS = {"f64", *(name for name, each in DTYPES.items() if each.is_float)}
KINDS = {*_BITS, *_FLOATS, "bool"}
_RUSTS_INTEGERS = [kind for kind, bits in _BITS.items() if bits % 8 == 0]


@attrs.frozen
class Scalar:
    """A number. `kind` is its type's name, or None while a literal could still be of any."""

    number: Any
    kind: str | None = attrs.field(default=None, eq=False)
    readings: dict[str, Any] = attrs.field(factory=dict, eq=False)
    """While it has no type: its value in each type whose rounding or width would have changed it."""

    def read_as(self, kind: str | None) -> Any:
        return self.readings.get(kind or "", self.number)


def limits(kind: str) -> tuple[int, int]:
    low = -(1 << _BITS[kind] - 1) if kind[0] == "i" else 0
    return low, low + (1 << _BITS[kind]) - 1


def _wrapped(number: int, kind: str) -> int:
    low = limits(kind)[0]
    return (number - low) % (1 << _BITS[kind]) + low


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


def _make(number: Any, kind: str | None, node: Node) -> Scalar:
    if kind in _FLOATS:
        with np.errstate(all="ignore"):
            return Scalar(float(number) if kind == "f64" else _rounded(float(number), DTYPES[kind]), kind)
    low, high = limits(kind) if kind else (-(1 << 127), 1 << 128)
    if isinstance(number, int) and not low <= number <= high:
        raise node.error(f"`{node.brief}` overflows {kind or 'every integer type'}")
    return Scalar(number, kind)


def suits(number: object, kind: object) -> bool:
    return isinstance(kind, str) and kind in (_FLOATS if isinstance(number, float) else _BITS)


def typed(value: Scalar, kind: str | None, node: Node) -> Scalar:
    """A number that had no type yet, as one of `kind`."""
    if kind is not None and not suits(value.number, kind):
        raise node.error(f"expected {kind}, but got the number {value.number}")
    return _make(value.read_as(kind), kind, node)


def _with_readings(result: Any, sign: str, operands: list[Scalar], redo: Callable[[str], Any]) -> Any:
    """Rust may learn a literal's type long after the arithmetic on it, so that is done in each type."""
    if not isinstance(result, Scalar) or result.kind is not None:
        return result
    is_wide = sign in ("<<", "!") or any(each.readings for each in operands)
    readings = {}
    for kind in ["f32"] if isinstance(result.number, float) else _RUSTS_INTEGERS * is_wide:
        with contextlib.suppress(RustError):  # then it is not of this type
            readings[kind] = redo(kind).number
    return Scalar(result.number, None, {kind: got for kind, got in readings.items() if got != result.number})


def literal(node: Node, expected: object, sign: int = 1) -> Scalar:
    text = node.text.replace("_", "")
    suffix = re.search(r"[iu](\d+|size)$" if text.startswith("0x") else r"[iuf](\d+|size)$", text)
    digits, kind = (text[: suffix.start()], suffix[0]) if suffix else (text, None)
    if len(digits) > 200 or (kind and kind not in KINDS):
        raise node.unsupported()
    is_float = node.kind == "float_literal" or kind in _FLOATS
    number = sign * (float(digits) if is_float else int(digits, 0 if digits[1:2].isalpha() else 10))
    return _make(number, kind or (str(expected) if suits(number, expected) else None), node)


def _quotient(left: Any, right: Any) -> Any:
    if isinstance(left, int):
        return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
    with np.errstate(all="ignore"):
        return float(np.float64(left) / right)


COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le,
    ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_BITWISE: dict[str, Callable[[Any, Any], Any]] = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda a, b: a - b * _quotient(a, b) if isinstance(a, int) else math.fmod(a, b),
    **_BITWISE,
}
_METHODS: dict[str, Callable[..., Any]] = {
    "min": lambda a, b: float(np.fmin(a, b)) if isinstance(a, float) else min(a, b),
    "max": lambda a, b: float(np.fmax(a, b)) if isinstance(a, float) else max(a, b),
    "abs": abs,
    "clamp": lambda a, low, high: min(max(a, low), high),
    "abs_diff": lambda a, b: abs(a - b),
    "pow": lambda a, b: a ** min(b, 130 + b % 2),  # any larger power overflows as surely
    "div_ceil": lambda a, b: -(-a // b),
    "rem_euclid": lambda a, b: a % abs(b),
    "next_multiple_of": lambda a, b: a + -a % b,
    "is_multiple_of": lambda a, b: a % b == 0 if b else a == 0,
    "next_power_of_two": lambda a: 1 << max(a - 1, 0).bit_length(),
    "is_power_of_two": lambda a: a.bit_count() == 1,
    "isqrt": math.isqrt,
    "is_finite": math.isfinite,
    "is_nan": math.isnan,
    "recip": lambda a: _quotient(1.0, a),
    "sqrt": math.sqrt,
    "exp": math.exp,
    "exp2": math.exp2,
    "ln": math.log,
    "log10": math.log10,
    "sin": math.sin,
    "cos": math.cos,
    "tanh": math.tanh,
    "log2": math.log2,
    "powi": math.pow,
    "powf": math.pow,
    "round": lambda a: math.copysign(abs(a) // 1 + (abs(a) % 1 >= 0.5), a),
    "trunc": lambda a: math.copysign(abs(a) // 1, a),
    "floor": lambda a: float(math.floor(a)),
    "ceil": lambda a: float(math.ceil(a)),
}
_COUNTS: dict[str, Callable[[int], int]] = {
    "ilog2": lambda a: a.bit_length() - 1,
    "trailing_zeros": lambda a: (a & -a).bit_length() - 1,
    "count_ones": int.bit_count,
}


def binary(sign: str, left: Any, right: Any, node: Node) -> Any:
    def redo(kind: str) -> Any:
        return _binary(sign, typed(left, kind, node), right, node)

    return _with_readings(_binary(sign, left, right, node), sign, [left, right], redo)


def _binary(sign: str, left: Any, right: Any, node: Node) -> Any:
    if not (isinstance(left, Scalar) and isinstance(right, Scalar)):
        if sign in ("==", "!=") or (isinstance(left, bool) and isinstance(right, bool) and sign in _BITWISE):
            return (COMPARISONS | _BITWISE)[sign](left, right)
        raise node.unsupported(f"the operator `{sign}` on anything but numbers")
    a, b, kind = left.number, right.number, left.kind or right.kind
    if sign in ("<<", ">>") and isinstance(a, int) and isinstance(b, int):
        if not 0 <= b < _BITS[left.kind or "i128"]:
            raise node.error(f"a shift by {b} overflows")
        shifted = a << b if sign == "<<" else a >> b
        return _make(_wrapped(shifted, left.kind) if left.kind else shifted, left.kind, node)
    if type(a) is not type(b) or right.kind not in (None, kind):
        kinds = [each.kind or type(each.number).__name__ for each in (left, right)]
        raise node.error(
            f"`{sign}` needs two numbers of one type, not {' and '.join(kinds)}; cast one with `as`"
        )
    a, b = left.read_as(kind), right.read_as(kind)
    if kind in _FLOATS:
        a, b = _make(a, kind, node).number, _make(b, kind, node).number
    if sign in COMPARISONS:
        return COMPARISONS[sign](a, b)
    try:
        return _make(_ARITHMETIC[sign](a, b), kind, node)
    except (ZeroDivisionError, ValueError):
        raise node.error(f"`{node.brief}` divides by zero") from None
    except (TypeError, KeyError):
        raise node.error(f"`{sign}` needs integers") from None


def unary(sign: str, value: Any, node: Node) -> Any:
    def redo(kind: str) -> Any:
        return _unary(sign, typed(value, kind, node), node)

    return _with_readings(_unary(sign, value, node), sign, [value], redo)


def _unary(sign: str, value: Any, node: Node) -> Any:
    if sign == "!" and isinstance(value, bool):
        return not value
    if isinstance(value, Scalar) and sign == "-":
        return _make(-value.number, value.kind, node)
    if isinstance(value, Scalar) and isinstance(value.number, int):
        return Scalar(_wrapped(~value.number, value.kind or "i128"), value.kind)
    raise node.unsupported(f"the operator `{sign}` on this value")


def cast(value: Any, kind: object, node: Node) -> Scalar:
    if not isinstance(value, Scalar | bool) or not isinstance(kind, str) or kind == "bool":
        raise node.unsupported(f"the cast `{node.brief}`")
    if isinstance(value, bool):
        return _cast(int(value), kind, node)
    if "i32" in value.readings and _cast(value.read_as("i32"), kind, node) != _cast(value.number, kind, node):
        raise node.error(f"`{node.brief}` depends on the type of a literal; give it a suffix, as in `1u32`")
    return _cast(value.number, kind, node)


def _cast(number: Any, kind: str, node: Node) -> Scalar:
    if kind in _FLOATS:
        return _make(number, kind, node)
    if isinstance(number, float):
        low, high = limits(kind)
        return Scalar(0 if math.isnan(number) else int(min(max(number, low), high)), kind)
    return Scalar(_wrapped(number, kind), kind)


def converted(value: Any, kind: object, node: Node) -> Any:
    """`into()`. Rust has it between numbers that lose nothing; anything else is becoming an operand."""
    if not isinstance(value, Scalar | bool) or not isinstance(kind, str):
        return value
    is_operand = isinstance(value, Scalar) and isinstance(value.number, int) and value.kind in (None, "i32")
    return value if is_operand and kind == "f32" else cast(value, kind, node)


def fitted(value: Scalar, kind: object, node: Node) -> list[Scalar]:
    """`try_into()`: the integer as one of `kind`, if it is in that type's range."""
    if not isinstance(value.number, int) or not suits(value.number, kind):
        raise node.error(f"cannot infer the integer type that `{node.brief}` makes; give it with `let`")
    low, high = limits(str(kind))
    return [Scalar(value.number, str(kind))] * (low <= value.number <= high)


def method(name: str, value: Scalar, arguments: list[Any], node: Node) -> Any:
    kind, number = value.kind, value.number
    mode, _, verb = name.partition("_")
    sign = {"add": "+", "sub": "-", "mul": "*"}.get(verb)
    try:
        others = [each.read_as(kind) for each in arguments]
        if name in _METHODS:
            result = _METHODS[name](number, *others)
            return result if isinstance(result, bool) else _make(result, kind, node)
        if name in _COUNTS and number > 0:
            return Scalar(_COUNTS[name](number, *others), "u32")
        if sign and mode in ("wrapping", "saturating") and (kind := kind or arguments[0].kind):
            result, (low, high) = _ARITHMETIC[sign](number, *others), limits(kind)
            return Scalar(_wrapped(result, kind) if mode == "wrapping" else min(max(result, low), high), kind)
        if name in ("to_f32", "to_f64", "to_i32", "to_f8e4m3"):
            return cast(value, verb, node)
        if name == "to_bits" and (held := DTYPES.get(kind or "f32")) and held.is_float:
            code = np.array(number, held.numpy).view(f"u{held.nbytes(1)}")
            return Scalar(int(code), f"u{8 * held.nbytes(1)}")
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise node.error(f"`{name}` of {number} cannot be worked out: {error}") from None
    raise node.unsupported(f"the method `{name}` of the number {number}")


def size_of(kind: object, node: Node) -> Scalar:
    if kind not in list(KINDS):
        raise node.unsupported("`size_of` anything but a number")
    bits = DTYPES[kind].bits if kind in DTYPES else _BITS.get(str(kind), 64 if kind == "f64" else 8)
    return Scalar(-(-bits // 8), "usize")


def from_bits(bits: Any, kind: str, node: Node) -> Scalar:
    if not (held := DTYPES.get(kind)) or not held.is_float:
        raise node.unsupported(f"`{kind}::from_bits`")
    code = cast(bits, "u32", node).number % (1 << held.bits)
    return Scalar(float(np.array(code, f"u{held.nbytes(1)}").view(held.numpy)), kind)


def constant(kind: str, name: str, node: Node) -> Scalar | None:
    """One such as `i32::MAX`, if there is one."""
    if name == "BITS" and kind in (*_BITS, *DTYPES):  # Rust's is a u32, and the SDK's a usize
        return Scalar(_BITS.get(kind) or DTYPES[kind].bits)
    if kind in _BITS:
        return Scalar(limits(kind)[name == "MAX"], kind) if name in ("MIN", "MAX") else None
    constants = {"INFINITY": math.inf, "NEG_INFINITY": -math.inf, "NAN": math.nan, "ZERO": 0.0, "ONE": 1.0}
    if kind in ("f32", "f64"):
        info = np.finfo(np.float32 if kind == "f32" else np.float64)
        edges = {"MAX": info.max, "MIN": info.min, "EPSILON": info.eps, "MIN_POSITIVE": info.tiny}
        constants |= {key: float(edge) for key, edge in edges.items()} | FLOAT_CONSTANTS
    return _make(constants[name], kind, node) if name in constants else None


FLOAT_CONSTANTS = {
    "PI": math.pi,
    "TAU": math.tau,
    "E": math.e,
    "SQRT_2": math.sqrt(2),
    "LN_2": math.log(2),
    "LN_10": math.log(10),
    "LOG2_E": math.log2(math.e),
    "LOG10_E": math.log10(math.e),
    "FRAC_1_SQRT_2": math.sqrt(0.5),
    "FRAC_1_PI": 1 / math.pi,
    "FRAC_2_PI": 2 / math.pi,
    "FRAC_2_SQRT_PI": 2 / math.sqrt(math.pi),
    "FRAC_PI_2": math.pi / 2,
    "FRAC_PI_4": math.pi / 4,
}
