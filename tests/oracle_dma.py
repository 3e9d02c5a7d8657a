"""Runs a few lines as a kernel on arrays, for the tests of moves. Expected values are plain NumPy."""

from typing import Annotated

import numpy as np

from rngd_jit import HbmTensor, device


def sample(dtype, *shape, seed=0):
    """Random values that `dtype` holds exactly."""
    rng = np.random.default_rng(seed)
    if dtype.is_float:
        return rng.uniform(-6, 6, shape).astype(dtype.numpy)
    return rng.integers(dtype.range[0], dtype.range[-1], shape, endpoint=True).astype(dtype.numpy)


def kernel_of(body, *declared, chip=1, pe=1):
    """`body(ctx, *tensors)` as a kernel of one tuple, with a (dtype, [Chip,] Element) for each member."""
    members = tuple[tuple(Annotated[(HbmTensor, *each)] for each in declared)]

    @device(chip=chip, pe=pe)
    def kernel(ctx, tensors: members):
        return body(ctx, *tensors)

    return kernel


def same(got, expected):
    assert got.dtype == expected.dtype
    np.testing.assert_array_equal(got.astype(np.float64), expected.astype(np.float64), strict=True)
