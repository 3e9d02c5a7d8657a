"""Inputs, launches and comparisons for the tests of the elementwise and row kernels."""

import numpy as np

from rngd_jit import Device, bf16

SHAPES = [(1, 1), (1, 4096), (37, 101), (3, 5001), (700, 576)]


def noise(shape, dtype, seed=0):
    rng = np.random.default_rng(seed)
    if dtype.is_float:
        return rng.standard_normal(shape, dtype=np.float32).astype(dtype.numpy)
    return rng.integers(dtype.range.start, dtype.range.stop, shape).astype(dtype.numpy)


def checked(kernel, *arrays):
    """The kernel's result, from a launch in check mode."""
    (result,) = Device(check=True).launch(kernel, *arrays).outputs
    return result.numpy()


def assert_rounded(actual, expected, dtype, atol=2e-6):
    """`actual` is the float64 `expected` but for f32 arithmetic and one rounding to `dtype`."""
    assert (actual.dtype, actual.shape) == (dtype.numpy, expected.shape)
    rtol = 1e-5 + (2**-8 if dtype == bf16 else 0)
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=rtol, atol=atol)
