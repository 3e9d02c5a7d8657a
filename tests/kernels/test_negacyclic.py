import numpy as np
import pytest

from rngd_jit import ArgumentError, Device, axes, m
from rngd_kernels import modmul, ntt, ntt_root, ntt_tables

PRIMES = [2147352577, 2130706433, 2013265921, 1811939329, 1073872897]
P = PRIMES[0]  # the largest that has a transform of 65,536


def evaluate(coefficients, point, p):
    value = 0
    for coefficient in reversed(coefficients):
        value = (value * point + coefficient) % p
    return value


def spectrum(coefficients, root, p):
    """The values at the odd powers of `root`, from those of the even and the odd coefficients."""
    if len(coefficients) <= 32:
        return [evaluate(coefficients, pow(root, 2 * k + 1, p), p) for k in range(len(coefficients))]
    even, odd = (spectrum(coefficients[start::2], root * root % p, p) for start in (0, 1))
    values, point = [], root
    for low, high in zip(even * 2, odd * 2, strict=True):
        values.append((low + point * high) % p)
        point = point * root * root % p
    return values


def ring_product(a, b, p):
    """Modulo x^n + 1, by one multiplication of integers that hold a coefficient in every 10 bytes."""
    n = len(a)
    x, y = (int.from_bytes(b"".join(c.to_bytes(10, "little") for c in row), "little") for row in (a, b))
    packed = (x * y).to_bytes(20 * n, "little")
    full = [int.from_bytes(packed[at : at + 10], "little") for at in range(0, 20 * n, 10)]
    return [(low - high) % p for low, high in zip(full[:n], full[n:], strict=True)]


def check_both_ways(x, p, root=None):
    batch, n = x.shape
    kernel = ntt(batch, n, p)
    y = kernel(x, *ntt_tables(n, p, root=root))
    assert y.tolist() == [spectrum(row, root or ntt_root(n, p), p) for row in x.tolist()]
    assert np.array_equal(kernel(y, *ntt_tables(n, p, inverse=True, root=root)), x)


@pytest.mark.parametrize("n", [2**bits for bits in range(17)])
def test_every_length(n):
    check_both_ways(np.random.default_rng(n).integers(0, P, (3 if n <= 8192 else 1, n)), P)


@pytest.mark.parametrize("p", [*PRIMES, 12289])
@pytest.mark.parametrize("n", [32, 1024])
def test_edge_residues(n, p):
    edges = np.array([0, 1, p - 1, p // 2, p // 2 + 1, 0x7F7F7F7F, 0x808080, -0x808080, -0x7F808080]) % p
    mixed = np.random.default_rng(p).choice(edges, (4, n))
    x = np.vstack([np.repeat(edges[:, None], n, 1), mixed, np.eye(1, n, n - 1, np.int64) * (p - 1)])
    check_both_ways(x, p)
    kernel = ntt(len(x), n, p)
    assert np.array_equal(kernel(kernel(x, *ntt_tables(n, p, inverse=True)), *ntt_tables(n, p)), x)


def test_bytes_that_make_the_largest_sums():
    signs = np.sign(ntt_tables(32, P).matrices.reshape(32 * 4, 4, 32).astype(np.int64))
    limbs = np.vstack([signs, -signs]) * 127
    limbs[:, 3] = -127 * (limbs[:, 3] < 0) - 1
    check_both_ways((limbs << 8 * np.arange(4)[:, None]).sum(1) % P, P)


@pytest.mark.parametrize(
    ("n", "p"), [(4, 17), (256, 8380417), *zip([64, 512, 2048, 4096, 8192], PRIMES, strict=True)]
)
def test_it_multiplies_polynomials_modulo_x_to_the_n_plus_1(n, p):
    a, b = np.random.default_rng(n).integers(0, p, (2, 3, n))
    a[1] = b[1] = p - 1
    a[2], b[2] = np.eye(1, n, n - 1), np.eye(1, n, 1)
    transform, forward = ntt(3, n, p), ntt_tables(n, p)
    values = modmul(3 * n, p)(transform(a, *forward).ravel(), transform(b, *forward).ravel())
    product = transform(values.reshape(3, n), *ntt_tables(n, p, inverse=True)).tolist()
    assert product == [ring_product(x, y, p) for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    assert product[2] == [p - 1] + [0] * (n - 1)


def test_a_product_stays_on_the_card():
    n, dev = 4096, Device()
    (B, N), (E,) = axes(B=2, N=n), axes(N=2 * n)
    a, b = np.random.default_rng(0).integers(0, P, (2, 2, n))
    transform = ntt(2, n, P)
    x, y = (dev.launch(transform, rows, *ntt_tables(n, P)).outputs[0].reshape(m[E]) for rows in (a, b))
    (values,) = dev.launch(modmul(2 * n, P), x, y).outputs
    (product,) = dev.launch(transform, values.reshape(m[B, N]), *ntt_tables(n, P, inverse=True)).outputs
    assert product.numpy()[1].tolist() == ring_product(a[1].tolist(), b[1].tolist(), P)


@pytest.mark.parametrize(("batch", "n"), [(4099, 1024), (33, 65_536)])
def test_a_batch_of_several_rounds(batch, n):
    row = np.random.default_rng(n).integers(0, P, n)
    scales = np.arange(1, batch + 1)[:, None]
    y = ntt(batch, n, P)(row * scales % P, *ntt_tables(n, P))
    assert np.array_equal(y, spectrum(row.tolist(), ntt_root(n, P), P) * scales % P)


@pytest.mark.parametrize("n", [2, 128, 4096])
def test_padding_reaches_no_result(n):
    x = np.random.default_rng(n).integers(0, P, (3, n))
    (y,) = Device(check=True).launch(ntt(3, n, P), x, *ntt_tables(n, P)).outputs
    assert y.numpy()[2].tolist() == spectrum(x[2].tolist(), ntt_root(n, P), P)


def test_twiddles_fill_the_vrf_in_turn():
    listing = str(ntt(64, 65_536).trace()).splitlines()
    loads = [line for line in listing if "to_vrf" in line]
    assert len(loads) == 2 * 4 * 2  # two rounds of four stages
    assert all("@0x00000(bank 0,1) i32" in line for line in loads)


def test_the_default_root_is_the_least():
    assert ntt_root(256, 7681) == next(w for w in range(7681) if pow(w, 256, 7681) == 7680)


def test_another_root():
    check_both_ways(np.random.default_rng(0).integers(0, P, (2, 64)), P, root=pow(ntt_root(64, P), 5, P))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ntt(0, 8, 17), "batch must be"),
        (lambda: ntt(1, 8.0, 17), "n must be"),
        (lambda: ntt(1, 12, 73), "power of two.*16"),
        (lambda: ntt(1, 2**21, 2013265921), "at most 1,048,576"),
        (lambda: ntt(1, 8, 2**31 + 1), "from 2 to"),
        (lambda: ntt(1, 65_536, 2**31 - 1), f"is 131,071 modulo 131,072.*{P}"),
        (lambda: ntt_tables(8, 17 * 17), "is not prime"),
        (lambda: ntt_tables(8, 17, root=2), "such as 3, not 2"),
        (lambda: ntt_tables(8, 17, root=3.0), "such as 3, not 3.0"),
        (lambda: ntt_tables(8, 17, 3), "inverse must be"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ArgumentError, match=message):
        call()


def test_cycles(rngd_baseline):
    rngd_baseline.check("ntt", ntt().estimate())
    rngd_baseline.check("ntt of 65,536", ntt(32, 65_536).estimate())
