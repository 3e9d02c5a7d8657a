"""`einsum` against NumPy. `RNGD_EINSUMS=1000` tries so many random specs and shapes."""

import os
import warnings

import numpy as np
import pytest

from rngd_jit import ArgumentError, axes, bf16, f8e4m3, f32, i8, m, tools
from rngd_kernels import einsum

from .arrays import checked

FIRST, _, COUNT = os.environ.get("RNGD_EINSUMS", "6").rpartition("+")
SEEDS = range(int(FIRST or 0), int(FIRST or 0) + int(COUNT))
TYPES = [(bf16, None), (i8, None), (f8e4m3, None), (bf16, bf16)]


def check(spec, sizes, dtype=bf16, out=None):
    kernel, rng = einsum(spec, dtype, out=out, **sizes), np.random.default_rng(0)
    shapes = [[sizes[each] for each in letters] for letters in spec.split("->")[0].split(",")]
    a, b = (rng.integers(-4, 5, shape).astype(dtype.numpy) for shape in shapes)
    found = checked(kernel, a, b)
    expected = np.einsum(spec, a.astype(np.float64), b.astype(np.float64), optimize=True)
    assert found.shape == expected.shape
    np.testing.assert_array_equal(found, expected.astype(np.float32).astype(found.dtype))
    assert kernel.estimate().macs == np.prod(list(sizes.values()))
    return kernel


def random_case(seed):
    """Up to six axes in any roles and orders, with up to 16 million products."""
    rng = np.random.default_rng(seed)
    letters, tensors = "abcdef"[: rng.integers(2, 7)], {"a": [], "b": [], "o": []}
    for letter in letters:
        for name in rng.choice(["ab", "abo", "ao", "bo", "a", "b"], p=[0.28, 0.14, 0.26, 0.26, 0.03, 0.03]):
            tensors[name].append(letter)
    a, b, result = ("".join(rng.permutation(each)) for each in tensors.values())
    bits = np.minimum(
        rng.dirichlet(np.full(len(letters), 2)) * rng.uniform(6, 20 if len(result) > 1 else 24), 13
    )
    multiples = rng.choice([1, 1, 8, 32], len(letters))
    sizes = [
        int(2**each) // multiple * multiple or int(2**each)
        for each, multiple in zip(bits, multiples, strict=True)
    ]
    return f"{a},{b}->{result}", dict(zip(letters, map(int, sizes), strict=True))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_einsum_equals_numpys_and_exports(seed, tmp_path):
    with warnings.catch_warnings():
        warnings.filterwarnings("default", "DMA moves a tile whose width does not divide its axis")
        kernel = check(*random_case(seed), *TYPES[seed % len(TYPES)])
        for sdk in ("0.6", "0.10"):
            tools.export(kernel, tmp_path / sdk, sdk, test=False)


@pytest.mark.parametrize("spec", ["ki,jk", "i,j->ji", "k,k", "ik,j->ij", ",ij->ji", "ij,ij->ij", "iI,I->i"])
def test_kinds_of_spec(spec):
    check(spec, {letter: size for letter, size in zip("ijkI", (5, 9, 19, 16), strict=True) if letter in spec})


def test_a_scalar_is_copied_along_an_axis_that_only_the_other_operand_sums():
    check(",ab->a", {"a": 8192, "b": 16}, i8)


def test_arguments_and_result_are_plain_row_major():
    M, K, N = axes(M=3, K=7, N=5)
    trace = einsum("mk,kn", m=3, k=7, n=5).trace().trace
    assert [each.view.element for each in trace.parameters] == [m[M, K], m[K, N]]
    assert [(view.dtype, view.element) for view in trace.results] == [(f32, m[M, N])]


@pytest.mark.parametrize(
    ("spec", "settings", "message"),
    [
        ("ii,i", {"i": 2}, "repeats 'i' in 'ii'"),
        ("...i,i", {"i": 2}, r"has `\.\.\.`"),
        ("i,i,i", {"i": 2}, "two operands.* has 3"),
        ("i,i->j", {"i": 2}, "has 'j', which neither operand has"),
        ("i1,i", {"i": 2}, "has '1'"),
        ("i,i-", {"i": 2}, "in a shell, quote it"),
        ("ik,k", {"i": 2}, "needs a size for k"),
        ("i,i", {"i": 2, "n": 3}, "has no axis n"),
        ("i,i", {"i": 0}, "i must be a whole number"),
        ("i,i", {"i": 2, "dtype": i8, "out": bf16}, "out, for a product of i8, must be one of i32"),
        ("i,j", {"i": 1 << 17, "j": 1 << 17}, "HBM has"),
    ],
)
def test_a_mistake_is_named(spec, settings, message):
    with pytest.raises(ArgumentError, match=message):
        einsum(spec, **settings)
