import numpy as np
import pytest

from rngd_jit import ArgumentError, bf16, f32, i8
from rngd_kernels import layer_norm, rms_norm, softmax
from tests.kernels.arrays import SHAPES, assert_rounded, checked, noise

every_layout = pytest.mark.parametrize(
    ("shape", "dtype"),
    [(shape, dtype) for shape in SHAPES for dtype in (bf16, f32)] + [((17001, 3), bf16), ((530, 2050), f32)],
    ids=str,
)


def standardised(x, eps):
    x = x.astype(float)
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + eps)


def shares(x):
    e = np.exp(x.astype(float) - x.astype(float).max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


@every_layout
def test_rms_norm(shape, dtype):
    x, weight = noise(shape, dtype), noise(shape[1], dtype, 1)
    exact = x.astype(float)
    expected = exact / np.sqrt((exact**2).mean(1, keepdims=True) + 0.01) * weight.astype(float)
    assert_rounded(checked(rms_norm(*shape, eps=0.01, dtype=dtype), x, weight), expected, dtype)


@every_layout
def test_layer_norm(shape, dtype):
    x, weight, bias = noise(shape, dtype), noise(shape[1], dtype, 1), noise(shape[1], dtype, 2)
    expected = standardised(x, 0.01) * weight.astype(float) + bias.astype(float)
    assert_rounded(checked(layer_norm(*shape, eps=0.01, dtype=dtype), x, weight, bias), expected, dtype)


def test_layer_norm_keeps_its_variance_beside_a_large_mean():
    x = noise((4, 768), f32) + 4096
    y = layer_norm(4, 768, dtype=f32)(x, np.ones(768), np.zeros(768))
    assert_rounded(y, standardised(x, 1e-5), f32, atol=2e-3)


@every_layout
def test_softmax(shape, dtype):
    x = noise(shape, dtype)
    assert_rounded(checked(softmax(*shape, dtype=dtype), x), shares(x), dtype, atol=0)


def test_softmax_of_a_masked_vocabulary_with_large_logits():
    x = noise((2, 50257), f32) + np.float32([[1000], [-1000]])
    x[:, 100:40000] = -np.inf
    assert_rounded(softmax(2, 50257, dtype=f32)(x), shares(x), f32, atol=0)


@pytest.mark.parametrize(("factory", "most"), [(rms_norm, 2**18), (layer_norm, 2**17), (softmax, 2**22)])
def test_the_longest_row(factory, most):
    assert factory(5, most, dtype=f32).estimate().cycles > 0
    with pytest.raises(ArgumentError, match=f"cols is at most {most:,}"):
        factory(5, most + 1)


@pytest.mark.parametrize("factory", [rms_norm, layer_norm])
@pytest.mark.parametrize(
    "arguments", [{"eps": -1}, {"eps": "1"}, {"eps": np.nan}, {"dtype": i8}, {"rows": 0}]
)
def test_refusals(factory, arguments):
    with pytest.raises(ArgumentError, match=f"{next(iter(arguments))} must be"):
        factory(**arguments)


@pytest.mark.parametrize("factory", [rms_norm, layer_norm, softmax])
def test_cycles(factory, rngd_baseline):
    rngd_baseline.check(factory.__name__, factory().estimate())
    rngd_baseline.check(f"{factory.__name__}-one-row", factory(rows=1).estimate())
