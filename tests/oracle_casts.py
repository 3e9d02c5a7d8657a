"""The small float formats, from their definitions: codes to values, and values to the nearest code."""

import numpy as np

FORMATS = {"f4e2m1": (2, 1), "f8e4m3": (4, 3), "f8e5m2": (5, 2), "bf16": (8, 7)}
"""The bits of the exponent and of the fraction."""
LAST_FINITE = {"f4e2m1": 0x7, "f8e4m3": 0x7E, "f8e5m2": 0x7B, "bf16": 0x7F7F}
HAS_INFINITY = ("f8e5m2", "bf16")
SMALLEST_NORMAL_F32 = 2.0**-126


def ladder(name):
    """The magnitude of each code without its sign bit, as if none were set aside for infinity and NaN."""
    exponent_bits, fraction_bits = FORMATS[name]
    exponent, fraction = np.divmod(np.arange(1 << exponent_bits + fraction_bits), 1 << fraction_bits)
    bias = (1 << exponent_bits - 1) - 1
    return ((exponent > 0) + fraction / (1 << fraction_bits)) * 2.0 ** (np.maximum(exponent, 1) - bias)


def decode(name):
    """The value of every code, in order."""
    magnitudes, end = ladder(name), LAST_FINITE[name] + 1
    magnitudes[end:] = np.nan
    if name in HAS_INFINITY:
        magnitudes[end] = np.inf
    return np.concatenate([magnitudes, -magnitudes])


def flushed(values):
    return np.where(np.abs(values) < SMALLEST_NORMAL_F32, np.copysign(0.0, values), values)


def narrow(values, name):
    """The values that f32 values round to, with the vendor's treatment of each format's edges."""
    with np.errstate(invalid="ignore"):
        values = flushed(values.astype(np.float64))
    steps, sizes = ladder(name)[: LAST_FINITE[name] + 2], np.abs(values)
    above = np.clip(np.searchsorted(steps, sizes), 1, len(steps) - 1)
    middle = (steps[above - 1] + steps[above]) / 2
    tie_goes_up = True if name == "f8e5m2" else above % 2 == 0
    codes = above - 1 + ((sizes > middle) | (sizes == middle) & tie_goes_up)
    if name == "f8e4m3":
        codes = np.minimum(codes, LAST_FINITE[name])
    if name == "f8e5m2":
        codes = np.where(sizes < steps[4], np.minimum(codes, 3), codes)
    return np.where(np.isnan(values), np.nan, np.copysign(decode(name)[codes], values))


def rounding_edges(name):
    """In f32: every value of a format, every tie, their neighbours, and the extremes, with both signs."""
    steps = ladder(name)[: LAST_FINITE[name] + 2]
    with np.errstate(over="ignore"):
        points = np.concatenate([steps, (steps[1:] + steps[:-1]) / 2]).astype(np.float32).view(np.uint32)
    extremes = np.array([0x007FFFFF, 0x7F7FFFFF, 0x7F800000, 0x7FC00000, 0x7FFFFFFE], np.uint32)
    points = np.concatenate([points, extremes])
    bits = np.concatenate([np.maximum(points, 1) - 1, points, points + 1])
    return np.concatenate([bits, bits | np.uint32(1 << 31)]).view(np.float32)
