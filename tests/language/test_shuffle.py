import numpy as np
import pytest

from rngd_jit import ConstraintError, DmTensor, HbmTensor, KernelWarning, MappingError, axes, i4, i8, m, pad
from tests.language.tracing import S, dm, refused, traced
from tests.oracle_dma import kernel_of, same, sample

Chip, Cluster, Row, A, B = axes(Chip=4, Cluster=2, Row=256, A=4, B=16)
Whole = m[Cluster, Row, A, B]


def on_four_chips(step, dtype=i8):
    def body(ctx, x):
        result = step(ctx, x.to_dm(ctx.tdma, Cluster, Row, m[A, B]))
        return result.to_hbm(ctx.tdma, m[Cluster, Row, result.element])

    x = sample(dtype, 4, 2, 256, 4, 16)
    return x, kernel_of(body, (dtype, Chip, Whole), chip=4, pe=8)((x,))


@pytest.mark.parametrize("pattern", [[1, 0], (1, 1)])
def test_cluster_shuffle(pattern):
    x, y = on_four_chips(lambda ctx, x: x.view().dm_cluster_shuffle(ctx.tdma, pattern), i4)
    same(y, x[:, list(pattern)])


def test_chip_shuffle():
    x, y = on_four_chips(lambda ctx, x: x.dm_chip_shuffle(ctx.tdma, np.array([1, 2, 3, 0])))
    same(y, x[[1, 2, 3, 0]])


@pytest.mark.parametrize("engine", ["tdma", "pdma"])
def test_hbm_chip_shuffle(engine):
    def body(ctx, x):
        return x.hbm_chip_shuffle(getattr(ctx, engine), [3, 0, 2, 1])

    x = sample(i8, 4, 4, 16)
    same(kernel_of(body, (i8, Chip, m[A, B]), chip=4)((x,)), x[[3, 0, 2, 1]])


def test_each_cluster_keeps_its_own_part():
    x, y = on_four_chips(lambda ctx, x: ctx.sub.parallel_copy_cluster_slice(x, [3, 1], A, m[pad(1, 4), B], B))
    same(y, np.stack([x[:, 0, :, 3], x[:, 1, :, 1]], axis=1))


def test_each_chip_keeps_its_own_part():
    x, y = on_four_chips(lambda ctx, x: ctx.sub.parallel_copy_chip_slice(x, [3, 0, 1, 2], A))
    same(y, np.stack([x[chip, :, :, (chip + 3) % 4] for chip in range(4)]))


def test_a_parallel_copy_relays_on_sub():
    def body(ctx, x):
        copied = x.to_dm(ctx.tdma, m[1], S, m[A, B]).to_dm_pcopy(ctx.sub, S, m[B / 8, A, B % 8])
        copied.tile(0, A, 1).to_dm_view_pcopy(ctx.sub, copied.tile(2, A, 1))
        return copied.to_hbm(ctx.tdma, m[S, A, B])

    x, kernel = sample(i8, 64, 4, 16), kernel_of(body, (i8, m[S, A, B]))
    same(kernel((x,)), x[:, [0, 1, 0, 3]])
    assert [span.queue for span in kernel.estimate().spans if span.kind == "copy"] == ["sub", "sub"]


def test_a_parallel_copy_across_slices_is_doubtful():
    with pytest.warns(KernelWarning, match="within a slice"):
        traced(lambda ctx: dm(i8, B).to_dm_pcopy(ctx.sub, m[S % 8, S / 8], B))


def test_a_shuffle_takes_only_from_clusters_with_cells():
    def swap(pattern):
        return lambda ctx: DmTensor.new(i8, pad(1, 2), Row, B).dm_cluster_shuffle(ctx.tdma, pattern)

    assert len(traced(swap([0, 1]), chip=1, pe=8)) == 1
    with pytest.raises(ConstraintError, match=r"only in clusters \[0\]"):
        traced(swap([1, 0]), chip=1, pe=8)


@pytest.mark.parametrize(
    ("body", "error", "phrase"),
    [
        (lambda ctx: dm(i8, B).dm_chip_shuffle(ctx.tdma, [0, 1]), ConstraintError, "so 1 of them, not 2"),
        (lambda ctx: dm(i8, B).dm_chip_shuffle(ctx.tdma, [-1]), ConstraintError, "cells of chip -1"),
        (lambda ctx: dm(i8, B).dm_chip_shuffle(ctx.tdma, 0), ConstraintError, "takes a list"),
        (lambda ctx: dm(i8, B).dm_chip_shuffle(ctx.tdma, [0.0]), ConstraintError, "whole number"),
        (lambda ctx: dm(i8, B).dm_cluster_shuffle(ctx.pdma, [0]), ConstraintError, "not ctx.pdma"),
        (lambda ctx: HbmTensor.new(i8, B).hbm_cluster_shuffle(ctx.tdma, [0]), ConstraintError, "dm_cluster"),
        (lambda ctx: dm(i8, B).to_dm_pcopy(ctx.tdma, S, B), ConstraintError, "ctx.sub, not ctx.tdma"),
        (lambda ctx: dm(i8, B).to_dm_pcopy(ctx.sub, S, m[A, B]), MappingError, "does not replicate"),
        (lambda ctx: dm(i8, m[A, B]).to_dm_pcopy(ctx.sub, S, m[B, A]), ConstraintError, "multiple of 8 B"),
        (lambda ctx: ctx.main.parallel_copy_chip_slice(dm(i8, m[A, B]), [0], A), ConstraintError, "ctx.sub"),
        (lambda ctx: ctx.sub.parallel_copy_chip_slice(dm(i8, m[A, B]), [4], A), MappingError, "outside"),
        (lambda ctx: ctx.sub.parallel_copy_cluster_slice(dm(i8, m[A, B]), [0], B), MappingError, "outermost"),
    ],
)
def test_refused(body, error, phrase):
    refused(body, error, phrase)
