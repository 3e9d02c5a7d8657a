import numpy as np
import pytest

from rngd_jit import ArgumentError, Device
from rngd_kernels import modmul

PRIMES = [2**31 - 1, 2147352577, 2013265921, 1811939329, 2**30 + 3]


def products(a, b, modulus):
    return [x * y % modulus for x, y in zip(a.tolist(), b.tolist(), strict=True)]


@pytest.mark.parametrize("modulus", [*PRIMES, 2, 3, 12289, 2**16, 2**30 - 1, 2**30, 2**30 + 1, 2**31 - 2])
def test_every_pair_of_edge_residues(modulus):
    centres = [0, modulus // 3, modulus // 2, 2**8, 2**15, 2**16, 46341, 2**24, 2**29, 2**30]
    edges = [(centre + step) % modulus for centre in centres for step in range(-3, 4)]
    a, b = (grid.ravel() for grid in np.meshgrid(edges, edges))
    assert modmul(a.size, modulus)(a, b).tolist() == products(a, b, modulus)


@pytest.mark.parametrize("modulus", PRIMES)
def test_products_beside_a_multiple_of_the_modulus(modulus):
    rng = np.random.default_rng(modulus)
    a = rng.integers(1, modulus, 6000)
    wanted = rng.choice([1, 2, modulus // 2, modulus // 2 + 1, modulus - 2, modulus - 1], a.size).tolist()
    b = [r * pow(x, -1, modulus) % modulus for x, r in zip(a.tolist(), wanted, strict=True)]
    assert modmul(a.size, modulus)(a, b).tolist() == wanted


@pytest.mark.parametrize("size", [1, 63, 65, 40_001, 2**20 + 1])
def test_ragged_sizes(size):
    a, b = np.random.default_rng(size).integers(0, PRIMES[0], (2, size))
    assert modmul(size, PRIMES[0])(a, b).tolist() == products(a, b, PRIMES[0])


def test_padding_reaches_no_result():
    a, b = np.random.default_rng(0).integers(0, PRIMES[1], (2, 131))
    (product,) = Device(check=True).launch(modmul(131, PRIMES[1]), a, b).outputs
    assert product.numpy().tolist() == products(a, b, PRIMES[1])


@pytest.mark.parametrize("modulus", [1, 0, -7, 2**31, 17.0, "17", True, None])
def test_a_bad_modulus_is_refused(modulus):
    with pytest.raises(ArgumentError, match="from 2 to 2,147,483,647"):
        modmul(8, modulus)


def test_a_bad_size_is_refused():
    with pytest.raises(ArgumentError, match="size must be"):
        modmul(0, 17)


def test_cycles(rngd_baseline):
    rngd_baseline.check("modmul", modmul().estimate())
