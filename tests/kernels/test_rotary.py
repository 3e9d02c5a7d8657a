import numpy as np
import pytest

from rngd_jit import ArgumentError, bf16, f32
from rngd_kernels import rope
from tests.kernels.arrays import assert_rounded, checked, noise


@pytest.mark.parametrize("dtype", [bf16, f32], ids=str)
@pytest.mark.parametrize(
    "shape", [(1, 1, 2), (1, 9, 64), (37, 5, 26), (600, 3, 128), (600, 1, 1030)], ids=str
)
def test_rope_is_a_complex_product(shape, dtype):
    tokens, _, dim = shape
    x = noise(shape, dtype)
    angles = np.outer(np.arange(1, tokens + 1), 1e4 ** (-np.arange(0, dim, 2) / dim))
    real, imaginary = np.split(x.astype(float), 2, axis=2)
    turned = (real + 1j * imaginary) * np.exp(1j * angles)[:, None]
    y = checked(rope(*shape, dtype=dtype), x, np.cos(angles), np.sin(angles))
    assert_rounded(y, np.concatenate([turned.real, turned.imag], axis=2), dtype)


@pytest.mark.parametrize("arguments", [{"dim": 63}, {"dim": 2050}, {"heads": 0}, {"dtype": "bf16"}])
def test_refusals(arguments):
    with pytest.raises(ArgumentError, match=f"{next(iter(arguments))} must be"):
        rope(**arguments)


def test_cycles(rngd_baseline):
    rngd_baseline.check("rope", rope().estimate())
