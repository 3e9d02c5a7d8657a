"""`scaled_linear`, `conv2d` and `expert_linear`."""

import numpy as np
import pytest

from rngd_jit import ArgumentError, bf16, f4e2m1, f8e4m3, i4, i8, tools
from rngd_kernels import conv2d, expert_linear, scaled_linear

from .arrays import checked, noise


def whole(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32).astype(dtype.numpy)


def exact(array):
    return array.astype(np.float64)


def exports(kernel, folder):
    for sdk in ("0.6", "0.10"):
        tools.export(kernel, folder / sdk, sdk, test=False)


@pytest.mark.parametrize(
    ("m", "n", "k", "weights", "block"),
    [(1, 40, 256, i4, 32), (5, 7, 96, f4e2m1, 16), (3, 9, 42, f8e4m3, 6), (4, 20, 51, i8, 51)],
)
def test_scaled_linear_rounds_no_weight(m, n, k, weights, block, tmp_path):
    x, w = noise((m, k), bf16), whole((n, k), weights)
    scale = np.random.default_rng(1).uniform(0.5, 2, (n, k // block)).astype(np.float32)
    kernel = scaled_linear(m, n, k, weights=weights, block=block)
    expected = exact(x) @ (exact(w) * np.repeat(scale, block, axis=1)).T
    np.testing.assert_allclose(checked(kernel, x, w, scale), expected, atol=1e-4)
    assert kernel.estimate().macs == m * n * k
    exports(kernel, tmp_path)


@pytest.mark.parametrize(
    ("shape", "filters", "size", "stride", "padding", "dtype"),
    [
        ((1, 8, 8, 16), 8, 3, 1, 1, bf16),
        ((2, 9, 7, 3), 5, 3, 2, 1, bf16),
        ((1, 4, 6, 1), 1, 4, 1, 0, i8),
        ((2, 4, 4, 32), 6, 1, 1, 0, i8),
    ],
)
def test_conv2d(shape, filters, size, stride, padding, dtype):
    x, w = whole(shape, dtype), whole((filters, size, size, shape[-1]), dtype, 1)
    framed = np.pad(exact(x), [(0, 0), (padding, padding), (padding, padding), (0, 0)])
    patches = np.lib.stride_tricks.sliding_window_view(framed, (size, size), (1, 2))[:, ::stride, ::stride]
    expected = np.einsum("byxcij,fijc->byxf", patches, exact(w))
    kernel = conv2d(*shape, filters, size, stride=stride, padding=padding, dtype=dtype)
    np.testing.assert_array_equal(checked(kernel, x, w), expected)
    assert kernel.estimate().macs == expected.size * w[0].size


@pytest.mark.parametrize(("sizes", "first"), [((3, 4, 9, 21), "gather"), ((512, 2, 40, 64), "load")], ids=str)
def test_expert_linear_gathers_weights_for_few_tokens_and_results_for_many(sizes, first, tmp_path):
    tokens, experts, n, k = sizes
    x, w = whole((tokens, k), bf16), whole((experts, n, k), bf16, 1)
    choice, kernel = np.random.default_rng(2).integers(0, experts, tokens), expert_linear(*sizes)
    np.testing.assert_array_equal(
        checked(kernel, x, w, choice), np.einsum("tk,tnk->tn", exact(x), exact(w[choice]))
    )
    spans = kernel.estimate().spans
    (gather,), contraction = (
        (each for each in spans if each.kind == "gather"),
        next(each for each in spans if each.macs),
    )
    assert (gather.begin < contraction.begin) == (first == "gather")
    exports(kernel, tmp_path)
    choice[-1] = experts
    with pytest.raises(ArgumentError, match="index"):
        kernel(x, w, choice)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: scaled_linear(1, 1, 48, weights=i4, block=32), "32 does not divide 48"),
        (lambda: scaled_linear(1, 1, 9, weights=i4, block=3), "must be even"),
        (lambda: scaled_linear(1, 1, 8, weights=bf16, block=8), "weights must be one of i4"),
        (lambda: conv2d(1, 2, 8, 1, 1, 5, padding=1), "size 5 does not fit an image of 2 x 8"),
        (lambda: conv2d(1, 8, 8, 1, 1, 3, padding=-1), "padding must be"),
        (lambda: conv2d(1, 8, 8, 1, 1, 3, stride=0), "stride must be"),
        (lambda: expert_linear(1, 1 << 10, 1 << 13, 1 << 13), "HBM has"),
        (lambda: expert_linear(1 << 17, 2, 8, 8), "tokens must be at most 65,536"),
    ],
)
def test_bad_arguments_are_refused(build, message):
    with pytest.raises(ArgumentError, match=message):
        build()
