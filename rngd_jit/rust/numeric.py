"""The methods, functions and constants of Rust's numbers."""

from __future__ import annotations

import ctypes
import functools
import math
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rngd_jit.rust import scalars
from rngd_jit.rust.scalars import ANY_NAN, BITS, DTYPES, FLOATS, Scalar, limits, make, wrapped
from rngd_jit.rust.syntax import Node


class Method(NamedTuple):
    """`signature` has the types of the arguments and of the result. `work` takes the receiver first."""

    signature: str
    work: Callable[..., Any]


def _clamped(value: Scalar, low: Any, high: Any) -> Any:
    if not low <= high:
        raise ValueError("its bounds are out of order")
    return low if value.number < low else high if value.number > high else value.number


def _counting(count: Callable[[int, int], int]) -> Method:
    return Method("u32", lambda a: count(a.number % (1 << BITS[a.kind]), BITS[a.kind]))


def _logarithm(value: Scalar) -> int:
    if value.number <= 0:
        raise ValueError("it is not positive")
    return int(value.number.bit_length() - 1)


def _modulo(value: Scalar, divisor: int) -> int:
    if scalars.quotient(value.number, divisor) > limits(str(value.kind))[1]:
        raise OverflowError("it overflows")
    return int(value.number % abs(divisor))


def _bounded(sign: str, bound: Callable[[int, str], int]) -> Method:
    return Method("Self Self", lambda a, b: bound(scalars.ARITHMETIC[sign](a.number, b), a.kind))


def _saturated(number: int, kind: str) -> int:
    return min(max(number, limits(kind)[0]), limits(kind)[1])


_OF_INTEGERS = {
    "min": Method("Self Self", lambda a, b: min(a.number, b)),
    "max": Method("Self Self", lambda a, b: max(a.number, b)),
    "clamp": Method("Self Self Self", _clamped),
    "abs": Method("Self", lambda a: abs(a.number)),
    "abs_diff": Method("Self Unsigned", lambda a, b: abs(a.number - b)),
    "pow": Method("u32 Self", lambda a, b: a.number ** min(b, 130 + b % 2)),  # more overflows as surely
    "div_ceil": Method("Self Self", lambda a, b: -(-a.number // b)),
    "rem_euclid": Method("Self Self", _modulo),
    "next_multiple_of": Method("Self Self", lambda a, b: a.number + -a.number % b),
    "is_multiple_of": Method("Self bool", lambda a, b: a.number % b == 0 if b else a.number == 0),
    "next_power_of_two": Method("Self", lambda a: 1 << max(a.number - 1, 0).bit_length()),
    "is_power_of_two": Method("bool", lambda a: a.number.bit_count() == 1),
    "isqrt": Method("Self", lambda a: math.isqrt(a.number)),
    "ilog2": Method("u32", _logarithm),
    "trailing_zeros": _counting(lambda code, bits: (code & -code).bit_length() - 1 if code else bits),
    "count_ones": _counting(lambda code, _: code.bit_count()),
    **{
        f"{mode}_{verb}": _bounded(sign, bound)
        for mode, bound in (("wrapping", wrapped), ("saturating", _saturated))
        for verb, sign in (("add", "+"), ("sub", "-"), ("mul", "*"))
    },
}


@functools.cache
def _c_function(name: str, is_double: bool, count: int) -> Callable[..., float]:
    real = ctypes.c_double if is_double else ctypes.c_float
    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    return ctypes.CFUNCTYPE(real, *[real] * count)((name + "f" * (not is_double), library))


def _in_c(name: str, count: int = 1) -> Method:
    """Rust leaves these to the host's C library, down to the last bit."""
    return Method(
        "Self " * count, lambda a, *rest: _c_function(name, a.kind == "f64", count)(a.number, *rest)
    )


def _extreme(choose: Callable[[float, float], float]) -> Method:
    def work(value: Scalar, other: float) -> float:
        if value.number == other and repr(value.number) != repr(other):
            raise ValueError("Rust may give either 0.0 or -0.0")
        return other if math.isnan(value.number) else choose(value.number, other)

    return Method("Self Self", work)


def _power(value: Scalar, exponent: int) -> float:
    """By squaring, with each product rounded."""
    real = np.float64 if value.kind == "f64" else np.float32
    result, square = real(1), real(value.number)
    with np.errstate(all="ignore"):
        for bit in reversed(f"{abs(exponent):b}"):
            result, square = result * square if bit == "1" else result, square * square
        return float(1 / result if exponent < 0 else result)


def _float_modulo(value: Scalar, divisor: float) -> float:
    rest: float = scalars.remainder(value.number, divisor)
    return rest + abs(divisor) if rest < 0 else rest


def _storage(kind: str) -> np.dtype[Any]:
    return np.dtype(np.float64 if kind == "f64" else DTYPES[kind].numpy)


def _bits(value: Scalar) -> int:
    if value.number is ANY_NAN:
        raise ValueError("Rust does not say which bits a computed NaN has")
    held = _storage(str(value.kind))
    return int(np.array(value.number, held).view(f"u{held.itemsize}"))


_IN_C = ("sqrt", "exp", "exp2", "log2", "log10", "sin", "cos", "tanh", "round", "trunc", "floor", "ceil")
_OF_FLOATS = {
    **{name: _in_c(name) for name in _IN_C},
    "ln": _in_c("log"),
    "powf": _in_c("pow", 2),
    "powi": Method("i32 Self", _power),
    "min": _extreme(min),
    "max": _extreme(max),
    "clamp": Method("Self Self Self", _clamped),
    "abs": Method("Self", lambda a: abs(a.number)),
    "recip": Method("Self", lambda a: scalars.quotient(1.0, a.number)),
    "rem_euclid": Method("Self Self", _float_modulo),
    "is_finite": Method("bool", lambda a: math.isfinite(a.number)),
    "is_nan": Method("bool", lambda a: math.isnan(a.number)),
    "to_bits": Method("Unsigned", _bits),
}
_CONVERSIONS = ("to_f32", "to_f64", "to_i32", "to_f8e4m3")


_OTHERS = re.compile(
    r"(checked|overflowing|saturating|wrapping|unbounded|strict|leading|trailing|count|rotate|cast)_\w+|"
    r"to_(be|le|ne|degrees|radians)\w*|is_(positive|negative|infinite|normal|subnormal|sign_\w+)|i?log(10)?|"
    r"signum|midpoint|div_euclid|unsigned_abs|swap_bytes|reverse_bits|a?(sin|cos|tan)h?|atan2|sin_cos|cbrt|hypot|"
    r"fract|mul_add|copysign|exp_m1|ln_1p|round_ties_even|total_cmp|next_(up|down)"
)


def is_rusts(name: str, kind: str) -> bool:
    """Whether Rust may give this type a method of this name, supported here or not. It hides a trait's."""
    is_listed = name in (_OF_FLOATS if kind in FLOATS else _OF_INTEGERS) or _OTHERS.fullmatch(name)
    return bool(is_listed) and kind in (*scalars.RUSTS_INTEGERS, *scalars.RUSTS_FLOATS)


def _unsigned(kind: str) -> str:
    """The unsigned integer that is as wide."""
    return f"u{8 * _storage(kind).itemsize}" if kind in FLOATS else f"u{kind[1:]}"


def signature(name: str, kind: str) -> list[str] | None:
    """The types of a method's arguments and of its result, where `Self` is the receiver's."""
    if name in _CONVERSIONS:
        return [name.removeprefix("to_")]
    if found := (_OF_FLOATS if kind in FLOATS else _OF_INTEGERS).get(name):
        return [_unsigned(kind) if each == "Unsigned" else each for each in found.signature.split()]
    return None


def method(name: str, value: Scalar, arguments: list[Any], node: Node) -> Any:
    if name in _CONVERSIONS and not arguments:
        return scalars.cast(value, name.removeprefix("to_"), node)
    kinds = signature(name, scalars.possible_kinds(value)[0])
    if kinds is None:
        raise node.unsupported(f"the method `{name}` of a number")
    if len(kinds) - 1 != len(arguments) or not all(isinstance(each, Scalar) for each in arguments):
        raise node.error(f"`{name}` takes ({', '.join(kinds[:-1])})")
    if all(kind == "Self" for kind in kinds[:-1]):
        return scalars.in_one_type(functools.partial(_applied, name, node), [value, *arguments], node)
    others = [scalars.typed(each, kind, node) for each, kind in zip(arguments, kinds, strict=False)]
    return scalars.in_one_type(lambda first: _applied(name, node, first, *others), [value], node)


def _applied(name: str, node: Node, value: Scalar, *others: Scalar) -> Any:
    kind = str(value.kind)
    if (kinds := signature(name, kind)) is None:
        raise node.unsupported(f"the method `{name}` of {kind}")
    work = (_OF_FLOATS if kind in FLOATS else _OF_INTEGERS)[name].work
    try:
        result = work(value, *(each.number for each in others))
    except (ArithmeticError, ValueError) as error:
        raise node.error(f"`{name}` of {value.number} cannot be worked out: {error}") from None
    return result if kinds[-1] == "bool" else make(result, kinds[-1].replace("Self", kind), node)


def function_signature(name: str, kind: str) -> list[str] | None:
    """As `signature`, for `kind::name(...)`. The receiver of a method comes first."""
    if name == "from_bits" and kind in FLOATS:
        return [_unsigned(kind), "Self"]
    if name in ("from_f32", "from_f64", "from_i32"):
        return [name.removeprefix("from_"), "Self"]
    if name in ("zero", "one", "default"):
        return ["Self"]
    if name == "size_in_bytes_from_length":
        return ["usize", "usize"]
    kinds = signature(name, kind)
    return kinds and ["Self", *kinds]


def size_of(kind: object, node: Node) -> Scalar:
    if kind not in list(scalars.KINDS):
        raise node.unsupported("`size_of` anything but a number")
    bits = DTYPES[kind].bits if kind in DTYPES else BITS.get(str(kind), 64 if kind == "f64" else 8)
    return Scalar(-(-bits // 8), "usize")


def from_bits(bits: Any, kind: str, node: Node) -> Scalar:
    if kind not in FLOATS or not isinstance(bits, Scalar):
        raise node.unsupported(f"`{kind}::from_bits` of this value")
    code = scalars.typed(bits, _unsigned(kind), node).number % (
        1 << (DTYPES[kind].bits if kind in DTYPES else 64)
    )
    held = _storage(kind)
    value = Scalar(float(np.array(code, f"u{held.itemsize}").view(held)), kind)
    if kind in scalars.RUSTS_FLOATS and _bits(value) != code:
        raise node.unsupported("a signalling NaN")
    return value


def constant(kind: str, name: str, node: Node) -> Scalar | None:
    """One such as `i32::MAX`, if there is one."""
    if name == "BITS" and kind in (*BITS, *DTYPES):  # Rust's is a u32, and the SDK's a usize
        return Scalar(BITS.get(kind) or DTYPES[kind].bits)
    if kind in BITS:
        return Scalar(limits(kind)[name == "MAX"], kind) if name in ("MIN", "MAX") else None
    if name == "NAN" and kind in FLOATS:
        return Scalar(math.nan, kind)
    constants = {"INFINITY": math.inf, "NEG_INFINITY": -math.inf, "ZERO": 0.0, "ONE": 1.0}
    if kind in scalars.RUSTS_FLOATS:
        info = np.finfo(_storage(kind))
        edges = {"MAX": info.max, "MIN": info.min, "EPSILON": info.eps, "MIN_POSITIVE": info.tiny}
        constants |= {key: float(edge) for key, edge in edges.items()} | FLOAT_CONSTANTS
    return make(constants[name], kind, node) if name in constants and kind in FLOATS else None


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
