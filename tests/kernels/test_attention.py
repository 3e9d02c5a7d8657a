from math import prod

import ml_dtypes
import numpy as np
import pytest

from rngd_jit import ArgumentError, Device, bf16
from rngd_jit.timing.models import SILICON
from rngd_kernels import CachedAttention, attention


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(ml_dtypes.bfloat16)


def expected(q, keys, values):
    group = len(q) // len(keys)
    keys, values = (np.repeat(x.astype(float), group, axis=0) for x in (keys, values))
    scores = np.einsum("hd,htd->ht", q.astype(float), keys) / np.sqrt(q.shape[1])
    weights = np.exp(scores - scores.max(1, keepdims=True))
    return np.einsum("ht,htd->hd", weights / weights.sum(1, keepdims=True), values)


def assert_close(found, wanted):
    np.testing.assert_allclose(found.numpy().astype(float), wanted, rtol=2**-7, atol=2**-8)


@pytest.mark.parametrize(
    ("heads", "kv_heads", "size", "capacity"),
    [(1, 1, 1, 1), (9, 3, 64, 100), (5, 5, 21, 33), (22, 2, 16, 40), (8, 1, 32, 4500), (140, 70, 8, 130)],
)
def test_a_step_stores_its_row_and_attends_to_the_visible_ones(heads, kv_heads, size, capacity):
    rng = np.random.default_rng(0)
    q, (k, v) = 3 * normal(rng, heads, size), normal(rng, 2, kv_heads, size)
    caches = normal(rng, 2, kv_heads, capacity, size)
    slot, mask = capacity * 2 // 3, rng.integers(0, 2, capacity)
    mask[slot] = 1
    after = caches.copy()
    after[:, :, slot] = k, v
    kernel = attention(heads, kv_heads, size, capacity)
    run = Device(check=True).launch(kernel, q, k, v, slot, mask, caches[0], caches[1].copy())
    np.testing.assert_array_equal(caches[0], after[0])
    assert_close(run.outputs[0], expected(q, *after[:, :, mask == 1]))


def test_a_resident_cache_serves_as_a_sliding_window():
    rng, dev, sizes = np.random.default_rng(1), Device(), (4, 2, 10, 3)
    kernel, caches = attention(*sizes), [dev.zeros(bf16, CachedAttention(*sizes).cache) for _ in "kv"]
    k, v = normal(rng, 2, 2, 5, 10)
    for t, q in enumerate(normal(rng, 5, 4, 10)):
        run = dev.launch(kernel, q, k[:, t], v[:, t], t % 3, (np.arange(3) <= t).astype(int), *caches)
        window = slice(max(0, t - 2), t + 1)
        assert_close(run.outputs[0], expected(q, k[:, window], v[:, window]))


@pytest.mark.parametrize("slot", [-1, 3, 1 << 27])
def test_a_slot_outside_the_cache_is_refused(slot):
    row, caches = np.ones((1, 4)), np.zeros((2, 1, 3, 4), ml_dtypes.bfloat16)
    with pytest.raises(ArgumentError, match="row"):
        attention(1, 1, 4, 3)(row, row, row, slot, [1, 1, 1], caches[0], caches[1].copy())


@pytest.mark.parametrize("sizes", [(32, 8, 128, 1 << 17), (32, 8, 128, 3_000_000)])
def test_a_cache_larger_than_dm_loads_near_the_speed_of_hbm_in_a_short_trace(sizes):
    kernel = attention(*sizes)
    assert 2 * bf16.nbytes(prod(sizes[1:])) / kernel.estimate().cycles > 0.9 * SILICON.hbm_bytes_per_cycle
    assert len(kernel.trace()) < 400


@pytest.mark.parametrize("bad", [{"heads": 12}, {"capacity": 0}, {"head_size": 513}, {"heads": 1 << 20}])
def test_bad_sizes_are_refused(bad):
    with pytest.raises(ArgumentError, match=next(iter(bad))):
        attention(**bad)


def test_cycles(rngd_baseline):
    rngd_baseline.check("attention", attention().estimate())
