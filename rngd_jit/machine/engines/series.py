"""Elementary functions in f64, for results in f32. They call nothing, so loops over them vectorise."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from rngd_jit.machine.engines.intrinsics import intrinsic
from rngd_jit.machine.jit import helper

ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest whole number in an f64's low bits
EXP_RANGE = 128.0  # beyond it, f32 has only 0 and infinity
ERF_RANGE = 4.0  # beyond it, f32 has only 1
ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
PI_HIGH = 3.141592502593994  # so short that its small multiples are exact
PI_LOW = math.pi - PI_HIGH + math.sin(math.pi)  # the sine is what `math.pi` itself lacks

EXP_SERIES = tuple(1 / math.factorial(n) for n in range(10, 0, -1))
SIN_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(7, -1, -1))
LOG_SERIES = tuple(2 / (2 * n + 1) for n in range(5, -1, -1))
ERF_SERIES = (
    -0.0000355668366, 0.0000972566690, -0.0000777587353, 0.0001587694816, -0.0006622198562,
    0.0014372161831, -0.0025422208456, 0.0047476389544, -0.0086223415893, 0.0143970921014,
    -0.0224691998527, 0.0330477502129, -0.0457657877441, 0.0598889035628, -0.0747278125686,
    0.0902088371444, -0.1077104441442, 0.1316751216646, -0.1765762332933, 0.3535309956195,
)  # fmt: skip
"""`erf(x) / x` in powers of `x**2 / 8 - 1`, from `numpy.polynomial.Chebyshev.interpolate`."""


@helper
def _bits(x: Any) -> Any:
    return np.float64(x).view(np.int64)


@helper
def _from_bits(bits: Any) -> Any:
    return np.int64(bits).view(np.float64)


@intrinsic
def _polynomial(_: Any, coefficients: Any, x: Any) -> Any:
    """The highest power first. It is written out, since LLVM would leave a long one as a loop."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        terms = cgutils.unpack_tuple(builder, values[0])
        return reduce(lambda total, term: builder.fadd(builder.fmul(total, values[1]), term), terms)

    return types.float64(coefficients, types.float64), emit


@helper
def exp_parts(x: Any) -> tuple[Any, Any]:
    """`exp(x)` as `scale * (1 + rest)`, to 1e-12."""
    x = -EXP_RANGE if x < -EXP_RANGE else EXP_RANGE if x > EXP_RANGE else x
    shifted = x * (1 / math.log(2)) + ROUNDER
    r = x - (shifted - ROUNDER) * math.log(2)
    return _from_bits(_bits(shifted) + 1023 << 52), _polynomial(EXP_SERIES, r) * r


@helper
def exp(x: Any) -> Any:
    scale, rest = exp_parts(x)
    return scale + scale * rest


@helper
def log(x: Any) -> Any:
    """To 1e-10, by the series of `2 * atanh(s)` for the fraction between the roots of 1/2 and 2."""
    exponent = _bits(x) - ROOT_HALF_BITS >> 52
    fraction = _from_bits(_bits(x) - (exponent << 52))
    s = (fraction - 1) / (fraction + 1)
    found = (_from_bits(_bits(ROUNDER) + exponent) - ROUNDER) * math.log(2) + s * _polynomial(
        LOG_SERIES, s * s
    )
    return -math.inf if x == 0 else math.nan if x < 0 else found if x < math.inf else x


@helper
def sin(x: Any, half_turns: float) -> Any:
    """Of `x + half_turns * pi`, to 1e-11, for an `x` of a few turns."""
    shifted = x * (1 / math.pi) + half_turns + ROUNDER
    whole = shifted - ROUNDER - half_turns
    r = x - whole * PI_HIGH - whole * PI_LOW
    return _from_bits(_bits(r * _polynomial(SIN_SERIES, r * r)) ^ _bits(shifted) << 63)


@helper
def erf(x: Any) -> Any:
    """To 1e-10."""
    x = -ERF_RANGE if x < -ERF_RANGE else ERF_RANGE if x > ERF_RANGE else x
    return x * _polynomial(ERF_SERIES, x * x * (2 / ERF_RANGE**2) - 1)
