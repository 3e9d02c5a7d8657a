"""What each operation of the vector engine does to one element, under the names that `isa.vector` gives.

The cheapest are in `fused`. numba widens int32 arithmetic to 64 bits, so a result wraps when it is stored
and saturates only if told to.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rngd_jit.machine.engines import series
from rngd_jit.machine.engines.intrinsics import fma
from rngd_jit.machine.jit import F, helper

I32_MIN, I32_MAX = -(1 << 31), (1 << 31) - 1
NAN = np.uint32(0x7FC00000).view(np.float32)
SMALLEST_NORMAL = np.float32(2.0**-126)
LARGEST_ANGLE = np.uint32(0x40C90FDA).view(np.float32)  # about 2 pi


class Scalar(NamedTuple):
    function: Callable[..., Any]
    given: type
    result: type


SCALARS: dict[str, Scalar] = {}


def scalar(given: type, result: type | None = None) -> Callable[[F], F]:
    def register(function: F) -> F:
        SCALARS[function.__name__] = Scalar(helper(function), given, result or given)
        return function

    return register


integer, unsigned, real = scalar(np.int32), scalar(np.uint32), scalar(np.float32)
real_test = scalar(np.float32, np.int32)


@helper
def _saturate(x: Any) -> Any:
    return np.int32(min(max(x, I32_MIN), I32_MAX))


@helper
def _quiet(x: Any) -> Any:
    """Hosts differ in the sign and payload of the NaNs that they make."""
    return x if x == x else NAN


@helper
def _flush(x: Any) -> Any:
    return x * np.float32(0) if abs(x) < SMALLEST_NORMAL else x


@helper
def _wide(x: Any) -> Any:
    """A unary function works in f64 and is rounded once, so it is nearer the truth than the card's."""
    return np.float64(_flush(x))


@helper
def _narrow(x: Any) -> Any:
    return _quiet(_flush(np.float32(x)))


@integer
def shift_left_saturating(a: Any, b: Any) -> Any:
    return _saturate(np.int64(a) << (b & 31))


@integer
def shift_right_rounding(a: Any, b: Any) -> Any:
    """To nearest, ties away from zero."""
    magnitude = (abs(np.int64(a)) + (1 << (b & 31) >> 1)) >> (b & 31)
    return -magnitude if a < 0 else magnitude


@integer
def multiply_fixed(a: Any, b: Any) -> Any:
    """Both have 31 fraction bits. Ties round up, and only -1 times -1 overflows."""
    return _saturate((np.int64(a) * b + (1 << 30)) >> 31)


@integer
def abs_minimum(a: Any, b: Any) -> Any:
    return a if abs(np.int64(a)) < abs(np.int64(b)) else b


@integer
def abs_maximum(a: Any, b: Any) -> Any:
    return a if abs(np.int64(a)) > abs(np.int64(b)) else b


@real
def float_fma(a: Any, b: Any, c: Any) -> Any:
    return _quiet(fma(a, b, c))


@real
def float_abs_minimum(a: Any, b: Any) -> Any:
    return a if abs(a) < abs(b) else b


@real
def float_abs_maximum(a: Any, b: Any) -> Any:
    return _quiet(a if (abs(a) > abs(b)) | (a != a) else b)


@real
def exp(a: Any) -> Any:
    return _narrow(series.exp(_wide(a)))


@real
def exp_negated(a: Any) -> Any:
    return _narrow(series.exp(-_wide(a)))


@real
def sqrt(a: Any) -> Any:
    return _quiet(np.sqrt(_flush(a)))


@real
def tanh(a: Any) -> Any:
    scale, rest = series.exp_parts(2 * abs(_wide(a)))
    grown = scale - 1 + scale * rest
    return _narrow(math.copysign(grown / (grown + 2), a))


@real
def sigmoid(a: Any) -> Any:
    return _narrow(1 / (1 + series.exp(-_wide(a))))


@real
def erf(a: Any) -> Any:
    return _narrow(series.erf(_wide(a)))


@real
def log(a: Any) -> Any:
    return _narrow(series.log(_wide(a)))


@real
def sin(a: Any) -> Any:
    return _narrow(series.sin(_wide(a), 0.0)) if abs(a) <= LARGEST_ANGLE else NAN


@real
def cos(a: Any) -> Any:
    return _narrow(series.sin(_wide(a), 0.5)) if abs(a) <= LARGEST_ANGLE else NAN


@scalar(np.int32, np.float32)
def fixed_to_float(a: Any, fraction_bits: Any) -> Any:
    return np.float32(a) * np.int32(127 - fraction_bits << 23).view(np.float32)


@scalar(np.int32)
def float_to_fixed(bits: Any, fraction_bits: Any) -> Any:
    """To nearest, ties away from zero. A NaN saturates by its sign."""
    magnitude = abs(np.float64(np.int32(bits).view(np.float32))) * (1 << fraction_bits) + 0.5
    whole = np.int64(magnitude if magnitude < 2.0**31 else 2.0**31)
    return _saturate(-whole if bits < 0 else whole)


@integer
def equal(a: Any, b: Any) -> Any:
    return a == b


@integer
def less(a: Any, b: Any) -> Any:
    return a < b


@integer
def greater(a: Any, b: Any) -> Any:
    return a > b


@unsigned
def less_unsigned(a: Any, b: Any) -> Any:
    return a < b


@unsigned
def greater_unsigned(a: Any, b: Any) -> Any:
    return a > b


@real_test
def float_equal(a: Any, b: Any) -> Any:
    return a == b


@real_test
def float_less(a: Any, b: Any) -> Any:
    return a < b


@real_test
def float_greater(a: Any, b: Any) -> Any:
    return a > b


@integer
def append_bit(tag: Any, bit: Any) -> Any:
    return 2 * tag + bit


@integer
def passes(guard: Any, tag: Any) -> Any:
    return guard >> (tag & 15) & 1


@integer
def select(taken: Any, a: Any, b: Any) -> Any:
    return a if taken else b
