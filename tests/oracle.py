"""What the hardware should compute, in plain NumPy over logical axes. Shares no code with the package."""

import numpy as np

I32 = np.iinfo(np.int32)


def integers(dtype, *shape, seed=0):
    info = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(info.min, info.max, shape, dtype, endpoint=True)


def contract(subscripts, x, w):
    """An integer einsum that wraps to 32 bits."""
    return np.einsum(subscripts, x.astype(np.int64), w.astype(np.int64)).astype(np.int32)


def contract_floats(x, w, tree):
    """x[..., M, K] against w[..., N, K] in f32: a pairwise tree over each `tree` products, then in order."""
    products = x.astype(np.float32)[..., :, None, :] * w.astype(np.float32)[..., None, :, :]
    spare = -products.shape[-1] % tree
    products = np.pad(products, [(0, 0)] * (products.ndim - 1) + [(0, spare)])
    packets = products.reshape(*products.shape[:-1], -1, tree)
    while packets.shape[-1] > 1:
        packets = packets[..., ::2] + packets[..., 1::2]
    total = np.zeros(packets.shape[:-2], np.float32)
    for step in range(packets.shape[-2]):
        total = total + packets[..., step, 0]
    return total


def _saturate(x):
    return np.clip(x, I32.min, I32.max)


def _round_half_away(a, shift):
    return np.sign(a) * np.floor(np.abs(a) / 2.0**shift + 0.5).astype(np.int64)


_FIXED_POINT = {
    "AddFxp": lambda a, b: a + b,
    "AddFxpSat": lambda a, b: _saturate(a + b),
    "SubFxp": lambda a, b: a - b,
    "SubFxpSat": lambda a, b: _saturate(a - b),
    "LeftShift": lambda a, b: a * 2 ** (b % 32),
    "LeftShiftSat": lambda a, b: _saturate(a * 2 ** (b % 32)),
    "MulFxp": lambda a, b: _saturate((a * b // 2**30 + 1) // 2),
    "MulInt": lambda a, b: a * b,
    "LogicRightShift": lambda a, b: a % 2**32 // 2 ** (b % 32),
    "ArithRightShift": lambda a, b: a // 2 ** (b % 32),
    "ArithRightShiftRound": lambda a, b: _round_half_away(a, b % 32),
}


def fixed_point(name, a, b):
    return _FIXED_POINT[name](np.asarray(a, np.int64), np.asarray(b, np.int64)).astype(np.int32)
