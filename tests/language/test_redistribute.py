import numpy as np
import pytest

from rngd_jit import (
    ConstraintError,
    Device,
    DmTensor,
    HbmTensor,
    KernelWarning,
    MappingError,
    Padding,
    UndefinedValueError,
    axes,
    i4,
    i8,
    m,
    pad,
    resize,
)
from tests.language.tracing import S, dm, refused, traced
from tests.oracle_dma import kernel_of, same, sample

Chip, Cluster, Row, A, B, W, N = axes(Chip=4, Cluster=2, Row=8, A=4, B=3, W=16, N=300)
Rows = pad(Row, 256)


def on_four_chips(step, dtype=i8):
    """The input, the result and the kernel."""

    def body(ctx, x):
        result = step(ctx, x.to_dm(ctx.tdma, Cluster, Rows, m[A, B, W]))
        return result.to_hbm(ctx.tdma, m[Cluster, result.slice, result.element])

    x, kernel = (
        sample(dtype, 4, 2, 8, 4, 3, 16),
        kernel_of(body, (dtype, Chip, m[Cluster, Row, A, B, W]), chip=4, pe=8),
    )
    return x, Device(chip=4, check=True).launch(kernel, (x,)).outputs[0].numpy(), kernel


def copies(kernel):
    return [span for span in kernel.estimate("compiler").spans if span.kind == "copy"]


@pytest.mark.parametrize("dtype", [i4, i8])
def test_every_step_in_one_transfer(dtype):
    sources, by_chip, by_cluster = [2, 0, 3, 1], [1, 0, 2, 2], [3, 1]

    def step(ctx, x):
        plan = x.chip_shuffle(sources).cluster_swap().chip_slice(by_chip, B, m[A, W])
        return plan.cluster_slice(by_cluster, A).to_dm(ctx.tdma, W)

    x, y, kernel = on_four_chips(step, dtype)
    for chip, cluster in np.ndindex(4, 2):
        same(y[chip, cluster], x[sources[chip], 1 - cluster, :, by_cluster[cluster], by_chip[chip]])
    assert ["pcie" in span.bounds for span in copies(kernel)] == [True]
    assert "| parts 1280+160 -> 0, 1024+64 -> 256, 256+144 -> 512," in str(kernel.trace())


def test_slices_repeat_and_may_end_in_other_slices():
    def step(ctx, x):
        target = DmTensor.new(i8, Cluster, pad(m[Row, B], 256), W, chip=Chip)
        x.view().cluster_slice([0, 1], A % 2).cluster_slice([1, 0], A / 2).to_dm_view(ctx.tdma, target)
        return target

    x, y, _ = on_four_chips(step)
    same(y, np.stack([x[:, 0, :, 2], x[:, 1, :, 1]], axis=1))


def test_asymmetric_slices_are_one_copy_on_sub_each():
    def step(ctx, x):
        return x.asymmetric_chip_slice(ctx.sub, [3, 0, 1, 2], A).asymmetric_cluster_slice(
            ctx.sub, [2, 0], B, W
        )

    x, y, kernel = on_four_chips(step)
    for chip, cluster in np.ndindex(4, 2):
        same(y[chip, cluster], x[chip, cluster, :, (chip + 3) % 4, (2, 0)[cluster]])
    assert [span.queue for span in copies(kernel)] == ["sub", "sub"]


def test_a_swap_of_tiles_in_a_loop():
    def step(ctx, x):
        y = DmTensor.new(i8, Cluster, Rows, m[A, B, W], chip=Chip)
        for a in ctx.range(A.size):
            x.tile(a, A, 1).cluster_swap().to_dm_view(ctx.tdma, y.tile(3 - a, A, 1))
        return y

    x, y, _ = on_four_chips(step)
    same(y, x[:, ::-1, :, ::-1])


def test_a_swap_of_a_ragged_axis_brings_in_undefined_cells():
    def body(ctx, x):
        held = x.to_dm(ctx.tdma, pad(N, 512) / 256, pad(N, 512) % 256, W)
        return held.cluster_swap().to_dm(ctx.tdma).to_hbm(ctx.tdma, m[N, W])

    x, kernel = sample(i8, 300, 16), kernel_of(body, (i8, m[N, W]), pe=8)
    y = kernel((x,))
    same(y[:44], x[256:])
    same(y[256:], x[:44])
    with pytest.raises(UndefinedValueError, match=r"3,392 of the 4,800 .* N=44"):
        Device(check=True).launch(kernel, (x,))


@pytest.mark.parametrize(
    "spellings",
    [
        (
            lambda ctx, x: x.cluster_swap().to_dm(ctx.tdma),
            lambda ctx, x: x.dm_cluster_swap(ctx.tdma),
            lambda ctx, x: x.dm_cluster_shuffle(ctx.tdma, [1, 0]),
        ),
        (
            lambda ctx, x: x.chip_shuffle([1, 2, 3, 0]).to_dm(ctx.tdma),
            lambda ctx, x: x.dm_chip_shuffle(ctx.tdma, [1, 2, 3, 0]),
        ),
        (
            lambda ctx, x: x.asymmetric_cluster_slice(ctx.sub, [3, 1], A),
            lambda ctx, x: ctx.sub.parallel_copy_cluster_slice(x, [3, 1], A),
        ),
    ],
)
def test_spellings_agree_in_values_and_cycles(spellings):
    (_, expected, first), *others = map(on_four_chips, spellings)
    assert len(copies(first)) == 1
    for _, y, kernel in others:
        same(y, expected)
        assert kernel.estimate().cycles == first.estimate().cycles


def test_the_clusters_of_a_swap_work_side_by_side():
    Full, Long = axes(Full=256, Long=2048)

    def body(ctx):
        DmTensor.new(i8, Cluster, Full, Long).cluster_swap().to_dm(ctx.tdma)

    (swap,) = copies(kernel_of(lambda ctx, _: body(ctx), (i8, W), pe=8))
    assert swap.cycles == 435 + 2 * 64 * 2048 // 256
    assert swap.clusters[0] == swap.clusters[1]


def onto_itself(ctx):
    x = dm(i8, m[A, W])
    x.chip_slice([1], A).to_dm_view(ctx.tdma, x.tile(1, A, 1))


@pytest.mark.parametrize(
    ("body", "error", "phrase"),
    [
        (lambda ctx: dm(i8, W).cluster_swap(), ConstraintError, "both of a chip's two clusters"),
        (lambda ctx: dm(i8, W).chip_shuffle([1]), ConstraintError, "cells of chip 1"),
        (lambda ctx: dm(i8, m[A, W]).chip_slice([0], A).cluster_swap(), ConstraintError, "cannot follow"),
        (lambda ctx: dm(i8, m[A, B, W]).cluster_slice([0], A).chip_slice([0], B), ConstraintError, "order"),
        (lambda ctx: dm(i8, m[A, W]).chip_slice([0, 1], A), ConstraintError, "so 1 of them"),
        (lambda ctx: dm(i8, m[A, W]).chip_slice([4], A), MappingError, "no cell there"),
        (lambda ctx: dm(i8, m[pad(B, 4), W]).chip_slice([3], pad(B, 4)), MappingError, "no cell there"),
        (lambda ctx: dm(i8, m[A, W]).chip_slice([0], S), MappingError, "lacks"),
        (lambda ctx: dm(i8, m[A, W]).chip_slice([0], A, m[A, W]), MappingError, "must be m[W]"),
        (lambda ctx: dm(i8, m[W, A]).chip_slice([0], W), ConstraintError, "multiple of 8 B, not 4 B"),
        (lambda ctx: [dm(i8, m[A, W]).chip_slice([i], A) for i in ctx.range(2)], ConstraintError, "Unroll"),
        (lambda ctx: dm(i8, m[A, W]).chip_shuffle([0]).to_dm(ctx.tdma, m[W, A]), MappingError, "to_dm_view"),
        (lambda ctx: dm(i8, W).chip_shuffle([0]).to_dm(ctx.sub), ConstraintError, "runs on ctx.tdma"),
        (
            lambda ctx: dm(i8, W).chip_shuffle([0]).to_dm_view(ctx.tdma, dm(i8, W).view()),
            ConstraintError,
            "only",
        ),
        (onto_itself, ConstraintError, "also reads"),
        (lambda ctx: dm(i8, m[A, B, W]).asymmetric_chip_slice(ctx.sub, [0], B), MappingError, "outermost"),
        (lambda ctx: dm(i8, m[A, W]).asymmetric_chip_slice(ctx.tdma, [0], A), ConstraintError, "ctx.sub"),
        (
            lambda ctx: dm(i8, m[A, W]).tile(0, W, 8).asymmetric_cluster_slice(ctx.sub, [0], A),
            MappingError,
            "holes",
        ),
    ],
)
def test_refused(body, error, phrase):
    refused(body, error, phrase)


def test_chips_are_permuted_and_keep_their_mapping():
    def new(chip=Chip):
        return DmTensor.new(i8, 1, S, W, chip=chip)

    def twice(ctx):
        _ = HbmTensor.new(i8, W, chip=Chip).hbm_chip_shuffle(ctx.tdma, [0, 1, 1, 3])

    with pytest.raises(ConstraintError, match="names chip 1 twice"):
        traced(lambda ctx: new().chip_shuffle([0, 1, 1, 3]), chip=4, pe=1)
    assert len(traced(twice, chip=4, pe=1)) == len(traced(twice, chip=4, pe=1, sdk="0.7")) == 1
    with pytest.raises(ConstraintError, match="names chip 1 twice"):
        traced(twice, chip=4, pe=1, sdk="0.8")
    with pytest.raises(MappingError, match="keeps its Chip mapping"):
        traced(lambda ctx: new().chip_shuffle(range(4)).to_dm_view(ctx.tdma, new(A)), chip=4, pe=1)


def test_a_tile_need_not_divide_its_axis_from_sdk_0_10():
    def body(ctx, x):
        held = x.tile(4, Row, 3).to_dm(ctx.tdma, m[1], S, m[resize(Row, 3), W])
        return held.to_hbm(ctx.tdma, m[S, resize(Row, 3), W])

    x = sample(i8, 64, 8, 16)
    same(kernel_of(body, (i8, m[S, Row, W]))((x,)), x[:, 4:7])
    assert len(traced(lambda ctx: body(ctx, HbmTensor.new(i8, m[S, Row, W])), pe=1, sdk="0.10")) == 2
    with pytest.warns(KernelWarning, match="as 3 of 8 here, from SDK 0.10"):
        traced(lambda ctx: body(ctx, HbmTensor.new(i8, m[S, Row, W])), pe=1, sdk="0.9")


def test_bottom_padding_may_be_read_and_its_contents_are_undefined():
    Closed = pad(B, 8, Padding.Bottom)

    def through(revealed):
        def body(ctx, x):
            held = x.to_dm(ctx.tdma, m[1], S, pad(B, 8)).reshape(m[1], S, Closed)
            y = ctx.main.begin(held).fetch(m[1], pad(B, 8)).collect().commit_trim().commit(pad(B, 8))
            return y.reshape(m[1], S, revealed).to_hbm(ctx.tdma, m[S, revealed])

        return kernel_of(body, (i8, m[S, Closed]))

    x, card = sample(i8, 64, 3), Device(pe=1, check=True)
    same(card.launch(through(pad(B, 8)), (x,)).outputs[0].numpy(), x)
    with pytest.raises(UndefinedValueError, match="320 of the 512"):
        card.launch(through(Row), (x,))
