"""Gathers and scatters in stages, and the scratchpad."""

from typing import Annotated

import numpy as np
import pytest

from rngd_jit import (
    ArgumentError,
    CapacityError,
    ConstraintError,
    Device,
    DmTensor,
    HbmScalar,
    HbmTensor,
    KernelWarning,
    MappingError,
    UndefinedValueError,
    axes,
    bf16,
    device,
    i4,
    i8,
    i32,
    m,
    pad,
    resize,
)
from rngd_jit.language.staging import spm_list, staged_gather, staged_scatter
from rngd_jit.tools import profile
from tests.language.tracing import S, dm, refused, traced
from tests.oracle_dma import kernel_of, same, sample

K, D, G, H, P, Two, Odd, R = axes(K=20, D=16, G=128, H=3, P=5, Two=2, Odd=5, R=4)
POISON = 0x7F7F7F7F
MODELS = ("compiler", "silicon")


def picks(rows, *shape):
    return np.random.default_rng(1).integers(0, rows, shape, dtype=np.int32)


def listed(ctx, index, cluster=m[1], slices=64):
    """An index of G entries for each cluster, in the scratchpad."""
    held = index.to_dm(ctx.tdma, cluster, pad(G / 2, slices), G % 2)
    return held.to_spm(ctx.tdma, pad(1, slices // 64), G)


@pytest.mark.parametrize(("dtype", "by_positions"), [(i4, False), (bf16, True)])
def test_a_gather_along_two_axes_in_the_middle(dtype, by_positions):
    def body(ctx, table, index):
        plan = table.gather(m[P, K], m[H, D])
        plan = plan.by_positions(listed(ctx, index), G) if by_positions else plan.by_byte_offsets(index, G)
        return plan.to_dm(ctx.tdma, m[1], G % 64, m[H, G / 64, D]).to_hbm(ctx.tdma, m[H, G, D])

    table, index = sample(dtype, 3, 5, 20, 16), picks(100, 128)
    got = kernel_of(body, (dtype, m[H, P, K, D]), (i32, G))((table, index * (1 if by_positions else 8)))
    same(got, table.reshape(3, 100, 16)[:, index])


def test_padding_inside_indexed_counts_as_rows():
    def body(ctx, table, index):
        rows = table.gather(m[H, pad(P, 8)]).by_positions(listed(ctx, index))
        return rows.to_dm(ctx.tdma, m[1], G / 2, m[G % 2, D]).to_hbm(ctx.tdma, m[G, D])

    kernel = kernel_of(body, (i8, m[H, pad(P, 8), D]), (i32, G))
    table, (high, low) = sample(i8, 3, 5, 16), divmod(picks(15, 128), 5)
    same(kernel((table, high * 8 + low)), table[high, low])
    with pytest.raises(ArgumentError, match="from 0 to 20"):
        kernel((table, np.full(128, 21)))


def test_chips_share_one_index_and_a_digit_numbers_the_rows():
    def body(ctx, table, index):
        rows = table.gather(K / 4, m[K % 4, D]).by_byte_offsets(index).to_dm(ctx.tdma, m[1], S, m[K % 4, D])
        return rows.to_hbm(ctx.tdma, m[S, K % 4, D])

    table, index = sample(i8, 2, 20, 16), picks(5, 64)
    got = kernel_of(body, (i8, Two, m[K, D]), (i32, m[2], S), chip=2)((table, index * 64))
    same(got, table.reshape(2, 5, 4, 16)[:, index])


@pytest.mark.parametrize("by_positions", [False, True])
def test_a_scatter_from_both_clusters(by_positions):
    def body(ctx, rows, index, cache):
        held, plan = (
            rows.to_dm(ctx.tdma, Two, pad(G, 256), m[H, D]),
            cache.view_mut().scatter(m[P, K], m[D, H]),
        )
        if by_positions:
            plan.by_positions(listed(ctx, index, Two, 256), m[Two, G]).from_dm(ctx.tdma, held)
        else:
            plan.by_byte_offsets(index.view()).from_dm_view(ctx.tdma, held.view())

    rows, index, cache = sample(i8, 2, 128, 3, 16), picks(100, 2, 128), sample(i8, 3, 5, 20, 16, seed=2)
    expected = cache.reshape(3, 100, 16).copy()
    for row, at in zip(rows.reshape(256, 3, 16), index.ravel(), strict=True):
        expected[:, at] = row
    kernel = kernel_of(body, (i8, m[Two, G, H, D]), (i32, m[Two, G]), (i8, m[H, P, K, D]), pe=8)
    Device(check=True).launch(kernel, (rows, index * (1 if by_positions else 16), cache))
    same(cache.reshape(3, 100, 16), expected)


def sparse(slice, element):
    @device(chip=1, pe=1)
    def kernel(
        ctx,
        table: Annotated[HbmTensor, i32, m[K, D]],
        index: Annotated[HbmTensor, i32, G],
        length: Annotated[HbmScalar, i32],
    ):
        plan = table.gather(K, D).by_byte_offsets(index).sparse_prefix(length.to_spm(ctx.tdma))
        return plan.to_dm(ctx.tdma, m[1], slice, element).to_hbm(ctx.tdma, m[G, D])

    return kernel


@pytest.mark.parametrize("layout", [(G / 2, m[G % 2, D]), (G % 64, m[G / 64, D]), (pad(1, 64), m[G, D])])
def test_a_prefix_decides_rows_and_cycles(layout):
    kernel, card, table, index = sparse(*layout), Device(pe=1), sample(i32, 20, 16), picks(20, 128)
    cycles = []
    for length in (-3, 37, 500):
        run, taken = card.launch(kernel, table, index * 64, length), max(length, 0)
        same(run.outputs[0].numpy()[:taken], table[index][:taken])
        assert (run.outputs[0].numpy()[taken:] == POISON).all()
        cycles.append(run.timing.cycles)
    assert cycles[0] < cycles[1] < cycles[2] == kernel.estimate().cycles


def test_past_a_prefix_rows_are_undefined_and_entries_must_still_be_valid():
    kernel, table, index = sparse(G / 2, m[G % 2, D]), sample(i32, 20, 16), picks(20, 128) * 64
    with pytest.raises(UndefinedValueError, match=r"16 of the 2,048 .* G=127"):
        Device(pe=1, check=True).launch(kernel, table, index, 127)
    index[-1] = -64
    with pytest.raises(ArgumentError, match="holds -64"):
        kernel(table, index, 5)


def test_a_prefix_is_an_assumption_and_the_profile_counts_only_its_bytes():
    kernel = sparse(pad(1, 64), m[G, D])
    short, whole = (profile(kernel, scalars={"length": length}) for length in (28, 128))
    assert whole.roofline.hbm_bytes - short.roofline.hbm_bytes == 100 * 64
    assert [span.has_evidence for span in short.timing.spans if span.kind == "gather"] == [False]


def test_each_chip_has_a_prefix_that_grows_with_a_loop():
    def body(ctx, table, index):
        out, plan = HbmTensor.new(i32, m[R, S, D], chip=Two), table.gather(K).by_byte_offsets(index)
        for at in ctx.range(R.size):
            with ctx.when(at != 2):
                rows = plan.sparse_prefix(at * 9 + 1).to_dm(ctx.tdma, m[1], S, D)
                rows.to_hbm_view(ctx.tdma, out.tile(at, R, 1))
        return out

    kernel = kernel_of(body, (i32, Two, m[K, D]), (i32, Two, S), chip=2)
    table, index = sample(i32, 2, 20, 16), picks(20, 2, 64)
    expected = np.full((2, 4, 64, 16), POISON, np.int32)
    for chip, at in np.ndindex(2, 4):
        taken = 0 if at == 2 else at * 9 + 1
        expected[chip, at, :taken] = table[chip, index[chip, :taken]]
    same(kernel((table, index * 64)), expected)
    first, second, third = (span.cycles for span in kernel.estimate().spans if span.kind == "gather")
    assert first < second < third
    assert "| prefix " in str(kernel.trace())


@pytest.mark.parametrize("cluster", [Two, m[2]])
def test_a_tensor_goes_through_the_scratchpads_of_all_pes(cluster):
    whole = m[Two, G, D] if cluster is Two else m[G, D]

    def body(ctx, x):
        held = x.to_dm(ctx.tdma, cluster, pad(G, 256), D).to_spm(ctx.tdma, G % 4, m[D / 8, G / 4, D % 8])
        ctx.probe("held", held)
        return held.to_dm(ctx.tdma, m[G, D / 8], D % 8).to_hbm(ctx.tdma, whole)

    x, kernel = sample(bf16, *(axis.size for axis in whole.axes)), kernel_of(body, (bf16, whole), pe=8)
    run = Device(check=True).launch(kernel, (x,))
    same(run.outputs[0].numpy(), x)
    same(run.probes["held"], x)
    spans = run.timing.spans
    assert [span.kind for span in spans] == ["load", "to_spm", "copy", "store", "sync"]
    assert spans[2].begin == spans[1].end, "no cluster reads the other's copy, so none waits for a sync"
    assert profile(kernel).peaks["SPM"] == {"peak": 1024, "top": 1024, "size": 4096}


def test_scratchpad_tensors_share_4_kib():
    (N,) = axes(N=12)

    def body(ctx, loop):
        first, second = (dm(i32, N).to_spm(ctx.tdma, m[1], m[S, N]) for _ in range(2))
        for _ in loop(1 if loop is range else 2):
            for each in (first, second):
                each.to_dm(ctx.tdma, S, N)

    assert len(traced(lambda ctx: body(ctx, range))) == 4
    with pytest.raises(CapacityError, match=r"SPM is too small: 3,072 \+ 3,072 .* 4,096 B a PE"):
        traced(lambda ctx: body(ctx, ctx.range))


def both_spellings(old, new, *declared):
    return [
        kernel_of(body, *declared, pe=8).estimate(model).cycles for model in MODELS for body in (old, new)
    ]


@pytest.mark.parametrize("in_dm", [False, True])
def test_a_released_gather_has_a_staged_spelling_with_the_same_cycles(in_dm):
    table = {"chip": m[1], "element": m[H, pad(K, 24), D]}
    result = {"chip": m[1], "cluster": Two, "slice": pad(G, 256), "element": m[H, D]}
    where = {"cluster": Two, "slice": pad(G % 4, 256), "element": G / 4}
    index = {"chip": m[1], **(where if in_dm else {"element": m[Two, G]})}
    target = Two, pad(G, 256), m[H, D]
    staging = staged_gather(table, index, result)
    assert staging == (pad(K, 24), m[H, D], m[Two, G % 4, G / 4] if in_dm else m[Two, G])

    def old(ctx, table, picks):
        if in_dm:
            rows = table.dma_gather_unscaled(picks.to_dm(ctx.tdma, *where.values()), *target)
        else:
            rows = table.dma_gather_scaled(picks, *target)
        return rows.to_hbm(ctx.tdma, m[Two, G, H, D])

    def new(ctx, table, picks):
        plan = table.gather(staging.indexed, staging.payload)
        if in_dm:
            held = picks.to_dm(ctx.tdma, *where.values()).to_spm(ctx.tdma, *spm_list(index))
            plan = plan.by_positions(held, staging.domain)
        else:
            plan = plan.by_byte_offsets(picks, staging.domain)
        return plan.to_dm(ctx.tdma, *target).to_hbm(ctx.tdma, m[Two, G, H, D])

    declared = (i8, table["element"]), (i32, staging.domain)
    a, b, c, d = both_spellings(old, new, *declared)
    assert a == b != c == d


def test_a_released_scatter_has_a_staged_spelling_with_the_same_cycles():
    where = pad(1, 2), pad(G, 256), D
    updates = dict(zip(("cluster", "slice", "element"), where, strict=True))
    staging = staged_scatter({"element": m[K, pad(D, 32)]}, {"element": G}, updates)
    assert staging == (K, pad(D, 32), G)

    def old(ctx, table, index):
        DmTensor.new(i8, *where).dma_scatter(index, table)

    def new(ctx, table, index):
        plan = table.scatter(staging.indexed, staging.payload).by_byte_offsets(index, staging.domain)
        plan.from_dm(ctx.tdma, DmTensor.new(i8, *where))

    a, b, c, d = both_spellings(old, new, (i8, m[K, pad(D, 32)]), (i32, G))
    assert a == b != c == d


def hbm(element, dtype=i8):
    return HbmTensor.new(dtype, element)


def spm(ctx, element=S):
    return dm(i32, pad(1, 2)).to_spm(ctx.tdma, m[1], element)


def indexed(table=m[K, D], index=S):
    return hbm(table).gather(K).by_byte_offsets(hbm(index, i32))


def scattering():
    return hbm(m[K, D]).scatter(K).by_byte_offsets(hbm(S, i32))


@pytest.mark.parametrize(
    ("body", "error", "phrase"),
    [
        (lambda ctx: hbm(m[K, D]).gather(H), MappingError, "has H, which m[K, D] lacks"),
        (lambda ctx: hbm(m[K, D, H]).gather(m[K, H]), MappingError, "side by side"),
        (lambda ctx: hbm(m[K, H, D]).gather(m[H, K]), MappingError, "write m[K, H]"),
        (lambda ctx: hbm(m[pad(K, 24), D]).gather(K), MappingError, "write m[K # 24]"),
        (lambda ctx: hbm(m[K, pad(D, 32)]).gather(K, D), MappingError, "must be m[D # 32]"),
        (lambda ctx: hbm(m[K, D]).gather(K).to_dm(ctx.tdma, 1, S, D), ConstraintError, "index first"),
        (lambda ctx: indexed().by_byte_offsets(hbm(S, i32)), ConstraintError, "its index already"),
        (lambda ctx: indexed(index=pad(S, 72)), MappingError, "has padding"),
        (lambda ctx: hbm(m[K, D]).gather(K).by_byte_offsets(hbm(S)), ConstraintError, "takes i32"),
        (lambda ctx: hbm(m[K, D]).gather(K).by_byte_offsets(spm(ctx)), ConstraintError, "HbmTensor"),
        (lambda ctx: hbm(m[K, D]).gather(K).by_positions(dm(i32, Two)), ConstraintError, "SpmTensor"),
        (lambda ctx: hbm(m[K, D]).gather(K).by_positions(spm(ctx), G), MappingError, "must be m[S]"),
        (
            lambda ctx: hbm(m[K, D]).gather(K).by_positions(spm(ctx)).sparse_prefix(1),
            ConstraintError,
            "whole",
        ),
        (lambda ctx: indexed().sparse_prefix(1).sparse_prefix(2), ConstraintError, "comes once"),
        (lambda ctx: indexed().sparse_prefix(1.5), ConstraintError, "whole number"),
        (lambda ctx: indexed().to_dm(ctx.pdma, 1, S, D), ConstraintError, "not ctx.pdma"),
        (lambda ctx: indexed().to_dm(ctx.tdma, 1, pad(1, 64), D), MappingError, "lacks S"),
        (lambda ctx: indexed(m[K, H, D]).to_dm(ctx.tdma, 1, S, D), MappingError, "would drop H"),
        (lambda ctx: indexed(m[K, pad(R, 8)]).to_dm(ctx.tdma, 1, S, R), ConstraintError, "only 4 B lie"),
        (lambda ctx: hbm(m[K, D]).view().scatter(K), ConstraintError, "read-only"),
        (lambda ctx: hbm(D).scatter(m[1]), MappingError, "only one row"),
        (lambda ctx: hbm(m[K, D]).scatter(K, m[H, D]), MappingError, "differs in H"),
        (lambda ctx: scattering().from_dm(ctx.tdma, hbm(m[S, D])), ConstraintError, "DmTensor"),
        (lambda ctx: scattering().from_dm(ctx.tdma, dm(i8, m[H, D])), MappingError, "would drop H"),
        (lambda ctx: scattering().from_dm(ctx.tdma, dm(i8, D % 8)), MappingError, "does not replicate"),
        (lambda ctx: dm(i32, Two).to_spm(ctx.tdma, pad(1, 4), m[S, Two]), ConstraintError, "use m[1"),
        (lambda ctx: dm(i32, K).to_spm(ctx.tdma, m[1], m[S, K]), CapacityError, "needs 5,120 B"),
        (lambda ctx: dm(i32, Two).to_spm(ctx.tdma, m[1], S), MappingError, "would drop Two"),
        (lambda ctx: spm(ctx).to_dm(ctx.tdma, S, m[1]), ConstraintError, "multiple of 8 B"),
    ],
)
def test_refused(body, error, phrase):
    refused(body, error, phrase)


def test_a_tail_that_is_padded_to_a_word_is_gathered():
    def body(ctx, table, index):
        rows = table.gather(K).by_byte_offsets(index).to_dm(ctx.tdma, m[1], S, pad(Odd, 8))
        return rows.to_hbm(ctx.tdma, m[S, Odd])

    table, index = sample(i8, 20, 5), picks(20, 64)
    same(kernel_of(body, (i8, m[K, pad(Odd, 8)]), (i32, S))((table, index * 8)), table[index])


def spread_index(ctx):
    index = DmTensor.new(i32, 1, G, R, chip=Two).to_spm(ctx.tdma, G / 64, m[G % 64, R])
    HbmTensor.new(i8, m[K, D], chip=Two).gather(K).by_positions(index.view())


def from_other_chips(ctx):
    plan = HbmTensor.new(i8, m[K, D], chip=Two).scatter(K).by_byte_offsets(HbmTensor.new(i32, G, chip=2))
    plan.from_dm(ctx.tdma, DmTensor.new(i8, 1, G, m[Two, D]))


@pytest.mark.parametrize(("body", "phrase"), [(spread_index, "first PE"), (from_other_chips, "its own HBM")])
def test_refused_on_a_larger_device(body, phrase):
    with pytest.raises(MappingError, match=phrase):
        traced(body, chip=2, pe=2)


@pytest.mark.parametrize(
    ("plan", "phrase"),
    [
        (lambda: indexed(m[H, K, D], m[H, S]), "both the Domain and the Payload"),
        (lambda: hbm(m[K, D]).tile(5, K, 5).gather(resize(K, 5)), "only a whole tensor"),
    ],
)
def test_doubtful(plan, phrase):
    with pytest.warns(KernelWarning, match=phrase):
        traced(lambda ctx: plan())


def test_sdk_0_8_takes_row_numbers_only_from_the_scratchpad():
    def body(ctx, table, index):
        return table.dma_gather_unscaled(listed(ctx, index), m[1], G / 2, m[G % 2, D]).to_hbm(
            ctx.tdma, m[G, D]
        )

    table, index = sample(i8, 20, 16), picks(20, 128)
    same(kernel_of(body, (i8, m[K, D]), (i32, G))((table, index)), table[index])

    def from_dm(ctx):
        hbm(m[K, D]).dma_gather_unscaled(dm(i32, Two), m[1], S, m[Two, D])

    assert [step.kind for step in traced(from_dm, pe=1, sdk="0.7")] == ["to_spm", "gather"]
    with pytest.raises(ConstraintError, match="stage it with to_spm"):
        traced(from_dm, pe=1, sdk="0.8")
