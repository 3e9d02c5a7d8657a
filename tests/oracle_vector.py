"""The vector engine's operations in plain NumPy, by their names. Shares no code with the package."""

import math
from fractions import Fraction
from functools import reduce

import numpy as np

from tests import oracle

F32 = np.finfo(np.float32)
INTEGER_EDGES = [0, 1, -1, 2, -2, 3, -3, 5, 31, 32, 2**30, -(2**30), 2**31 - 1, -(2**31), -(2**31) + 1, 30]
FLOAT_EDGES = [
    0.0,
    -0.0,
    1,
    -1,
    0.5,
    -2.5,
    np.inf,
    -np.inf,
    np.nan,
    1e-45,
    -1e-39,
    F32.tiny,
    F32.max,
    -F32.max,
]
FLOAT_EDGES += [6.283185, 6.2831855]


def samples(dtype, *shape, seed=0):
    if dtype == np.int32:
        return oracle.integers(np.int32, *shape, seed=seed)
    rng = np.random.default_rng(seed)
    return (rng.standard_normal(shape) * 4.0 ** rng.integers(-3, 4, shape)).astype(np.float32)


def _bitwise(function):
    return lambda a, b: function(a.view(np.int32), b.view(np.int32)).view(a.dtype)


def _magnitude(x):
    return np.abs(x.astype(np.float64))


_BINARY = {
    "BitAnd": _bitwise(np.bitwise_and),
    "BitOr": _bitwise(np.bitwise_or),
    "BitXor": _bitwise(np.bitwise_xor),
    "Add": np.add,
    "AddF": np.add,
    "SubF": np.subtract,
    "Mul": np.multiply,
    "DivF": np.divide,
    "AddSat": lambda a, b: oracle.fixed_point("AddFxpSat", a, b),
    "Min": np.fmin,
    "Max": np.maximum,
    "AbsMin": lambda a, b: np.where(_magnitude(a) < _magnitude(b), a, b),
    "AbsMax": lambda a, b: np.where(np.isnan(a) | (_magnitude(a) > _magnitude(b)), a, b),
}


@np.errstate(all="ignore")
def binary(name, a, b):
    function = _BINARY.get("Mul" if name.startswith("MulFM") or name == "MulFFma" else name)
    return function(*np.broadcast_arrays(a, b)) if function else oracle.fixed_point(name, a, b)


_UNARY = {
    "Exp": np.exp,
    "NegExp": lambda x: np.exp(-x),
    "Sqrt": np.sqrt,
    "Tanh": np.tanh,
    "Sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "Erf": np.vectorize(math.erf),
    "Log": np.log,
    "Sin": lambda x: np.where(np.abs(x) < 2 * np.pi, np.sin(x), np.nan),
    "Cos": lambda x: np.where(np.abs(x) < 2 * np.pi, np.cos(x), np.nan),
}


def _flushed(x):
    return np.where(np.abs(x) < F32.tiny, np.copysign(np.float32(0), x), x)


@np.errstate(all="ignore")
def unary(name, x):
    return _flushed(_UNARY[name](_flushed(x).astype(np.float64)).astype(np.float32))


@np.errstate(all="ignore")
def fma(a, b, c):
    """Rounds the exact result to odd in f64, so that rounding that to f32 is a single rounding."""

    def one(a, b, c):
        near = a * b + c
        if not math.isfinite(near):
            return near
        error = Fraction(a) * Fraction(b) + Fraction(c) - Fraction(near)
        is_odd = np.float64(near).view(np.int64) & 1
        return math.nextafter(near, math.copysign(math.inf, error)) if error and not is_odd else near

    return np.vectorize(one)(*(np.asarray(x, np.float64) for x in (a, b, c))).astype(np.float32)


def to_float(x, int_width):
    return (x / 2.0 ** (31 - int_width)).astype(np.float32)


@np.errstate(all="ignore")
def to_fixed(x, int_width):
    magnitude = np.floor(np.where(np.isnan(x), np.inf, _magnitude(x)) * 2.0 ** (31 - int_width) + 0.5)
    return np.clip(np.where(np.signbit(x), -magnitude, magnitude), -(2**31), 2**31 - 1).astype(np.int32)


def fold(name, x, axis, tree=False):
    """Reduces in order; with `tree`, each four neighbours are first reduced in pairs."""
    items = list(np.moveaxis(x, axis, 0))
    for _ in range(2 if tree else 0):
        items = [fold(name, np.stack(items[at : at + 2]), 0) for at in range(0, len(items), 2)]
    return reduce(lambda a, b: binary(name, a, b), items)
