"""`RNGD_ATTENTIONS=FIRST+COUNT` runs more random cases."""

import os
from math import prod
from typing import Annotated

import ml_dtypes
import numpy as np
import pytest

from rngd_jit import ArgumentError, Device, HbmTensor, axes, bf16, device, f32, i32, m, pad, tools
from rngd_jit.timing.models import SILICON
from rngd_kernels import CachedAttention, attention, causal_attention, ops
from rngd_kernels.ops._attention_loops import Attention, Axes, Operands
from rngd_kernels.ops._attention_plan import Plan, Problem

FIRST, _, COUNT = os.environ.get("RNGD_ATTENTIONS", "1").rpartition("+")
SEEDS = range(int(FIRST or 0), int(FIRST or 0) + int(COUNT))


def normal(rng, *shape, scale=1):
    return rng.normal(0, scale, shape).astype(ml_dtypes.bfloat16)


def expected(q, keys, values, shown=True):
    """For `q[..., heads, size]`, and caches with the key heads first."""
    group = q.shape[-2] // len(keys)
    keys, values = (np.repeat(x.astype(float), group, axis=0) for x in (keys, values))
    scores = np.einsum("...hd,htd->...ht", q.astype(float), keys, optimize=True) / np.sqrt(q.shape[-1])
    scores = np.where(shown, scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.einsum("...ht,htd->...hd", weights / weights.sum(-1, keepdims=True), values, optimize=True)


def assert_close(found, wanted):
    np.testing.assert_allclose(
        found.numpy().astype(float).reshape(wanted.shape), wanted, rtol=2**-7, atol=2**-7
    )


def assert_decodes(heads, kv_heads, size, capacity):
    rng = np.random.default_rng(0)
    q, (k, v) = normal(rng, heads, size, scale=3), normal(rng, 2, kv_heads, size)
    keys, values = normal(rng, 2, kv_heads, capacity, size)
    slot, mask = capacity * 2 // 3, rng.integers(0, 2, capacity)
    mask[slot] = 1
    after = np.stack([keys, values])
    after[:, :, slot] = k, v
    kernel = attention(heads, kv_heads, size, capacity)
    run = Device(check=True).launch(kernel, q, k, v, slot, mask, keys, values)
    np.testing.assert_array_equal([keys, values], after)
    assert_close(run.outputs[0], expected(q, *after, mask == 1))
    return kernel


def assert_is_causal(kernel, tokens, heads, kv_heads, size, shape=None):
    rng = np.random.default_rng(0)
    q, (k, v) = normal(rng, tokens, heads, size, scale=3), normal(rng, 2, tokens, kv_heads, size)
    (found,) = Device(check=True).launch(kernel, q.reshape(shape or q.shape), k, v).outputs
    assert found.shape == (shape or q.shape) and len(found.tobytes()) == q.nbytes
    assert_close(found, expected(q, k.swapaxes(0, 1), v.swapaxes(0, 1), np.tri(tokens, dtype=bool)[:, None]))


@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (5, 5, 21, 33), (71, 1, 32, 300)])
def test_a_step_stores_its_row_and_attends_to_the_visible_ones(sizes):
    assert_decodes(*sizes)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_sizes_equal_numpy_and_export(seed, tmp_path):
    rng = np.random.default_rng(seed)
    kv_heads, group, size, tokens = (int(2 ** rng.uniform(0, most)) for most in (4, 4.5, 8, 9))
    size = size if rng.random() < 0.4 else int(rng.choice([16, 64, 80, 128]))
    sizes = kv_heads * group, kv_heads, size
    assert_is_causal(prompt := causal_attention(tokens, *sizes), tokens, *sizes)
    for name, kernel in (("prompt", prompt), ("step", assert_decodes(*sizes, 9 * tokens))):
        for sdk in ("0.6", "0.10"):
            assert tools.export(kernel, tmp_path / f"{name}{sdk}", sdk, test=False).exists()


@pytest.mark.parametrize(
    "plan",
    [
        Plan(Problem(2, 3, 53, 20, is_causal=True), 2, "heads", 2, 4, 1, 4, 32, share=1),
        Plan(Problem(2, 4, 259, 16, is_causal=True), 1, "tokens", 1, 8, 1, 16, 16, share=16),
    ],
    ids=["rolled", "sets"],
)
def test_a_prompt_in_many_blocks_and_chunks(plan):
    kv_heads, group, tokens, size, *_ = plan.problem
    G, R, T, D = named = Axes(*axes(G=kv_heads, R=group, T=tokens, D=size))
    Keys = Annotated[HbmTensor, bf16, m[T, G, D]]

    @device()
    def kernel(ctx, q: Annotated[HbmTensor, bf16, m[T, G, R, D]], k: Keys, v: Keys):
        return Attention(ctx, plan, named, size**-0.5).run(Operands(q, k, v))

    assert_is_causal(kernel, tokens, kv_heads * group, kv_heads, size, (tokens, kv_heads, group, size))


@pytest.mark.parametrize(
    "plan",
    [None, Plan(Problem(2, 3, 221, 16, has_own=True), 2, "keys", 1, 1, 2, 1, 16, share=2)],
    ids=["block", "rolled"],
)
def test_a_token_s_own_key_counts_once_beside_a_cache_that_is_mostly_hidden(plan):
    G, R, T, D = named = Axes(*axes(G=2, R=3, T=221, D=16))
    Cache, Row = Annotated[HbmTensor, bf16, m[G, T, D]], Annotated[HbmTensor, bf16, m[G, D]]

    @device()
    def kernel(
        ctx,
        q: Annotated[HbmTensor, bf16, m[G, R, D]],
        keys: Cache,
        values: Cache,
        mask: Annotated[HbmTensor, i32, T],
        k: Row,
        v: Row,
    ):
        q, *own = (ops.place(ctx, x, pad(1, 2), pad(1, 256), x.element) for x in (q, k, v))
        if plan:
            return ops.store(
                ctx, Attention(ctx, plan, named, 0.25).run(Operands(q, keys, values, mask, *own)), m[G, R, D]
            )
        return ops.store(ctx, ops.attention(ctx, q, keys, values, mask, head=D, own=tuple(own)), m[G, R, D])

    rng = np.random.default_rng(0)
    q, (keys, values) = normal(rng, 2, 3, 16), normal(rng, 2, 2, 222, 16)
    mask = np.isin(np.arange(222), [100, 105, 220, 221])
    given = q, keys[:, :-1], values[:, :-1], mask[:-1].astype(int), keys[:, -1], values[:, -1]
    assert_close(
        Device(check=True).launch(kernel, *given).outputs[0], expected(q.reshape(6, 16), keys, values, mask)
    )


@pytest.mark.parametrize(
    ("dtype", "has_heads", "message"),
    [(f32, True, "q must be bf16"), (bf16, False, "q must have the axes T, G, D")],
)
def test_a_block_names_the_operand_that_does_not_fit(dtype, has_heads, message):
    G, T, D = axes(G=2, T=4, D=16)

    @device()
    def kernel(
        ctx,
        q: Annotated[HbmTensor, dtype, m[T, G if has_heads else 1, D]],
        k: Annotated[HbmTensor, bf16, m[T, G, D]],
    ):
        ops.causal_attention(ctx, q, k, k, tokens=T, head=D)

    with pytest.raises(ArgumentError, match=message) as caught:
        kernel.trace()
    assert caught.value.location.text.startswith("ops.causal_attention")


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


@pytest.mark.parametrize("sizes", [(32, 8, 128, 3_000_000)])
def test_a_cache_larger_than_dm_loads_near_the_speed_of_hbm_in_a_short_trace(sizes):
    kernel = attention(*sizes)
    assert 2 * bf16.nbytes(prod(sizes[1:])) / kernel.estimate().cycles > 0.9 * SILICON.hbm_bytes_per_cycle
    assert len(kernel.trace()) < 400


@pytest.mark.parametrize("bad", [{"heads": 12}, {"capacity": 0}, {"head_size": 513}, {"heads": 1 << 20}])
def test_bad_sizes_are_refused(bad):
    with pytest.raises(ArgumentError, match=next(iter(bad))):
        attention(**bad)


@pytest.mark.parametrize(
    ("name", "factory", "sizes"),
    [
        ("attention", attention, ()),
        ("attention_128k", attention, (32, 8, 128, 1 << 17)),
        ("attention_71_to_1", attention, (71, 1, 128, 1 << 17)),
        ("causal_attention", causal_attention, ()),
    ],
)
def test_cycles(rngd_baseline, name, factory, sizes):
    rngd_baseline.check(name, factory(*sizes).estimate())
