"""The waits between instructions: for settings, for addresses and for syncs."""

from itertools import pairwise
from typing import Annotated

import pytest

from rngd_bench.published import kernels
from rngd_jit import DmTensor, HbmTensor, axes, device, i8, m

C, S, T, W = axes(C=2, S=256, T=4, W=256)
Rows = Annotated[HbmTensor, i8, m[C, S, T, W]]


def gaps(kernel, model="compiler"):
    return [later.begin - earlier.end for earlier, later in pairwise(kernel.estimate(model).spans)]


def copied(queue, tensor):
    return queue.begin(tensor).fetch(W / 8, W % 8).collect().commit_trim()


@pytest.mark.parametrize(("queue", "settings"), [("main", 200), ("sub", 79)])
def test_a_pass_is_set_up_for_a_tile_only_once_the_tensor_is_written(queue, settings):
    @device()
    def kernel(ctx, x: Rows):
        tile = x.to_dm(ctx.tdma, C, S, m[T, W]).tile(0, T, 1)
        return copied(getattr(ctx, queue), tile).commit().to_hbm(ctx.tdma, m[C, S, W])

    assert gaps(kernel) == [settings, 0, 0]


def test_passes_that_fill_one_tensor_wait_for_each_other():
    @device()
    def kernel(ctx, x: Annotated[HbmTensor, i8, m[C, S, W]]):
        row, y = x.to_dm(ctx.tdma, C, S, W), DmTensor.new(i8, C, S, m[T, W])
        for t in range(T.size):
            copied(ctx.main, row).commit_view(y.tile(t, T, 1))
        return y.to_hbm(ctx.tdma, m[C, S, T, W])

    assert gaps(kernel) == [0, 200, 200, 200, 0, 0]


def test_clusters_sync_after_a_copy_between_them():
    @device()
    def kernel(ctx, x: Rows):
        held = x.to_dm(ctx.tdma, C, S, m[T, W])
        return held.dm_cluster_shuffle(ctx.tdma, [1, 0]).to_hbm(ctx.tdma, m[C, S, T, W])

    assert gaps(kernel)[-2:] == [1600, 0]


@pytest.mark.parametrize(("rolled", "expected"), [(False, [0] * 4), (True, [3210] * 3 + [1610])])
def test_a_round_syncs_before_and_after_it_stores(rolled, expected):
    @device()
    def kernel(ctx, x: Rows):
        y = HbmTensor.new(i8, m[C, S, T, W])
        for t in (ctx.range if rolled else range)(T.size):
            x.tile(t, T, 1).to_hbm_view(ctx.tdma, y.tile(t, T, 1))
        return y

    assert gaps(kernel) == expected


def test_on_the_card_the_addresses_of_many_tiles_outlast_the_first_load():
    (Many,) = axes(Many=16)

    @device()
    def kernel(ctx, x: Annotated[HbmTensor, i8, m[C, S, W]]):
        row, y = x.to_dm(ctx.tdma, C, S, W), DmTensor.new(i8, C, S, m[Many, W])
        for t in range(Many.size):
            copied(ctx.main, row).commit_view(y.tile(t, Many, 1))

    load, first, *_ = kernel.estimate().spans
    assert first.begin - load.begin == 2 * 16 * 38 > load.cycles
    assert gaps(kernel)[0] == 0


def test_the_three_forms_of_double_buffering_differ_as_in_the_vendors_schedules():
    """Their transfers are the same, so the differences test the order alone."""
    rolled, *others = kernels.figures()[:3]
    for other in others:
        ours = rolled.kernel().estimate("compiler").cycles - other.kernel().estimate("compiler").cycles
        assert ours == pytest.approx(rolled.published - other.published, abs=0.02 * other.published)


def test_a_load_that_can_wait_does_not_delay_a_copy_that_is_nearly_due():
    spans = kernels.projection_on_one_cluster().estimate("compiler").spans
    contraction, copy = next(span for span in spans if span.macs), next(s for s in spans if s.kind == "copy")
    assert copy.begin == contraction.end
