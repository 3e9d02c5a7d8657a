from typing import Annotated

import pytest

from rngd_bench.published import moves
from rngd_jit import Context, DmTensor, HbmTensor, axes, device, i8, i32, m, pad, resize


def round_trip(nbytes, slices=512, model="compiler"):
    """The timing of a load of `nbytes` into each of the first `slices` slices, and of their store."""
    S, E = axes(S=slices, E=nbytes)
    Cluster, Slice = pad(S, 512).split(256)

    @device()
    def copy(ctx: Context, x: Annotated[HbmTensor, i8, m[S, E]]) -> HbmTensor:
        return x.to_dm(ctx.tdma, Cluster, Slice, E).to_hbm(ctx.tdma, m[S, E])

    return copy.estimate(model)


def test_the_schedule_of_a_2_mib_copy():
    timing = round_trip(4096)
    found = {span.kind: span.cycles for span in timing.spans}
    assert found == pytest.approx({"load": 2277, "store": 2167, "sync": 600}, rel=0.01)
    assert timing.cycles == 1003 + sum(found.values())


@pytest.mark.parametrize(("nbytes", "cycles"), [(15_360, 6991), (30_720, 13_383), (57_600, 24_612)])
def test_large_loads_in_the_vendors_schedules(nbytes, cycles):
    load = round_trip(nbytes).spans[0]
    assert load.cycles == pytest.approx(cycles, rel=0.015)
    assert load.limit == "hbm"


def test_a_large_load_on_the_card():
    assert round_trip(30_720, model="silicon").spans[0].ticks == pytest.approx(25_646, rel=0.03)


def test_one_cluster_is_held_back_by_its_engines():
    timing = round_trip(65_536, slices=256, model="silicon")
    load = timing.spans[0]
    assert 359 <= 256 * 65_536 / load.ticks <= 382
    assert (load.limit, list(load.clusters), timing.clusters[1].cycles) == ("dma", [0], 0)


def test_the_busiest_engine_sets_a_clusters_time():
    assert round_trip(8192, slices=129).spans[0].cycles == round_trip(8192, slices=256).spans[0].cycles


def test_an_uneven_split_shows_in_the_counters():
    timing = round_trip(4096, slices=272)
    assert timing.clusters[0].cycles == round_trip(4096).clusters[0].cycles
    assert 0 < timing.clusters[1].cycles < timing.clusters[0].cycles - 2000
    assert timing.spans[-1].begin == timing.clusters[0].cycles


@pytest.mark.parametrize(("run", "cycles"), [(480, 4961), (120, 9774)])
def test_short_runs_waste_most_of_each_request(run, cycles):
    S, R, E = axes(S=512, R=7200 // run, E=run)

    @device()
    def strided(ctx: Context, x: Annotated[HbmTensor, i8, m[R, S, E]]) -> HbmTensor:
        return x.to_dm(ctx.tdma, S / 256, S % 256, m[R, E]).to_hbm(ctx.tdma, m[S, R, E])

    assert strided.estimate("compiler").spans[0].cycles == pytest.approx(cycles, rel=0.05)


def test_each_chip_has_its_own_hbm():
    C, S, E = axes(C=2, S=512, E=4096)

    @device(chip=2)
    def copy(ctx: Context, x: Annotated[HbmTensor, i8, C, m[S, E]]) -> HbmTensor:
        return x.to_dm(ctx.tdma, S / 256, S % 256, E).to_hbm(ctx.tdma, m[S, E])

    assert copy.estimate("compiler").clusters == round_trip(4096).clusters * 2


def test_reading_what_the_kernel_stored_waits_for_a_sync():
    S, E = axes(S=512, E=256)

    @device()
    def twice(ctx: Context, x: Annotated[HbmTensor, i8, m[S, E]]) -> HbmTensor:
        for _ in range(2):
            x = x.to_dm(ctx.tdma, S / 256, S % 256, E).to_hbm(ctx.tdma, m[S, E])
        return x

    load, store, reload, *_ = twice.estimate("compiler").spans
    assert (store.begin, reload.begin) == (load.end, store.end + 1600)


def test_a_copy_within_hbm_has_no_live_slices():
    (E,) = axes(E=1 << 20)

    @device()
    def copy(ctx: Context, x: Annotated[HbmTensor, i8, E]) -> HbmTensor:
        return x.to_hbm(ctx.tdma, E)

    timing = copy.estimate("compiler")
    assert timing.spans[0].bounds == round_trip(4096).spans[0].bounds  # as a load of twice the size
    assert [counter.cycles for counter in timing.clusters] == [0, 0]


@pytest.mark.parametrize("crosses", [False, True])
def test_clusters_meet_only_in_a_copy_between_them(crosses):
    C, S, E = axes(C=2, S=2, E=4096)
    Slice = pad(S, 256)

    @device()
    def shuffle(ctx: Context, x: Annotated[HbmTensor, i8, m[C, S, E]], y: Annotated[HbmTensor, i8, m[S, E]]):
        source = x.to_dm(ctx.tdma, C, Slice, E)
        y.to_dm(ctx.tdma, pad(1, 2), Slice, E)  # sets cluster 0 back
        target = DmTensor.new(i8, S, pad(C, 256), E) if crosses else DmTensor.new(i8, C, m[S, pad(1, 128)], E)
        source.to_dm_view(ctx.tdma, target)

    (copy,) = (span for span in shuffle.estimate().spans if span.kind == "copy")
    assert (copy.clusters[0] == copy.clusters[1]) == crosses
    assert copy.limit == "dm"


def first(kernel, kind="load", model="compiler"):
    return next(span for span in kernel.estimate(model).spans if span.kind == kind)


def lengths(span):
    return [end - begin for begin, end in span.clusters.values()]


def ragged_load(rows):
    """Up to 16 rows of 4 KiB in each slice."""
    R, E = axes(R=rows, E=4096)
    Rows = pad(R, 8192)

    @device()
    def load(ctx: Context, x: Annotated[HbmTensor, i8, m[R, E]]):
        x.to_dm(ctx.tdma, Rows / 4096, Rows / 16 % 256, m[Rows % 16, E])

    return first(load)


def test_a_cluster_pays_for_its_live_rows_only():
    full, short = lengths(ragged_load(4096 + 16 * 16))
    assert full == pytest.approx(lengths(ragged_load(8192))[0], rel=0.001)
    assert short < full / 2


def test_a_load_reads_on_past_a_ragged_edge():
    even, ragged = (lengths(ragged_load(4096 + rows))[1] for rows in (32, 31))
    assert ragged == even


def test_a_short_transfer_finds_few_banks_to_take_turns_with():
    def a_request(nbytes):
        return round_trip(nbytes).spans[0].bounds["hbm"] / (64 * nbytes / 256)

    assert [a_request(nbytes) for nbytes in (256, 1024, 2048)] == pytest.approx([2.39, 2.17, 1.69], rel=0.01)


def test_runs_that_miss_one_stack_get_half_of_the_channels():
    S, R, H, E = axes(S=512, R=64, H=2, E=256)

    @device()
    def halves(ctx: Context, x: Annotated[HbmTensor, i8, m[S, R, H, E]]):
        x.tile(0, H, 1).to_dm(ctx.tdma, S / 256, S % 256, m[R, E])

    load = first(halves)
    assert load.bounds["hbm"] == pytest.approx((512 * 64 / 16 - 64) * 256 / 48, abs=1)
    assert "16 of HBM's 32 channels" in load.advice


@pytest.mark.parametrize(("start", "aligned"), [(0, True), (256, True), (64, False)])
def test_a_tiles_offset_decides_whether_its_writes_are_whole(start, aligned):
    S, W = axes(S=512, W=1024)

    @device()
    def window(ctx: Context, y: Annotated[HbmTensor, i8, m[S, W]]):
        target = y.tile(start, W, 512)
        target.to_dm(ctx.tdma, S / 256, S % 256, resize(W, 512)).to_hbm_view(ctx.tdma, target)

    assert (first(window, "store").cycles < 1000) == aligned


def test_copies_cost_more_the_more_slices_share_a_block():
    def shared_by(copies):
        S, X, E = axes(S=256 // copies, X=copies, E=4096)

        @device()
        def load(ctx: Context, x: Annotated[HbmTensor, i8, m[S, E]]):
            x.to_dm(ctx.tdma, pad(1, 2), m[S, X], E)

        return first(load).cycles

    cycles = [shared_by(copies) for copies in (1, 2, 8, 256)]
    assert cycles == sorted(set(cycles))


def test_a_gather_reads_its_index_and_then_moves_rows_as_a_load_does():
    R, G, E = axes(R=4096, G=512, E=1024)

    @device()
    def rows(ctx: Context, table: Annotated[HbmTensor, i8, m[R, E]], index: Annotated[HbmTensor, i32, G]):
        table.dma_gather_scaled(index, G / 256, G % 256, E)

    assert first(rows, "gather").cycles == round_trip(1024).spans[0].cycles + 486


@pytest.mark.parametrize(("row", "whole"), [(256, True), (64, False)])
def test_a_scatter_of_short_rows_writes_partial_blocks(row, whole):
    R, G, E = axes(R=4096, G=256, E=row)

    @device()
    def rows(
        ctx: Context,
        x: Annotated[HbmTensor, i8, m[G, E]],
        index: Annotated[HbmTensor, i32, G],
        table: Annotated[HbmTensor, i8, m[R, E]],
    ):
        x.to_dm(ctx.tdma, pad(1, 2), G, E).dma_scatter(index, table, G)

    assert (first(rows, "scatter").cycles < 1200) == whole


def test_pdma_is_held_to_the_rate_of_pcie():
    (E,) = axes(E=30 << 16)

    @device()
    def copy(ctx: Context, x: Annotated[HbmTensor, i8, E]) -> HbmTensor:
        return x.to_hbm(ctx.pdma, E)

    span = first(copy, "copy")
    assert (span.limit, span.bounds["pcie"]) == ("pcie", 1 << 16)


def test_padding_beyond_a_ragged_edge_is_on_no_other_chip():
    R, E = axes(R=513, E=256)
    Rows = pad(R, 1024)

    @device()
    def load(ctx: Context, x: Annotated[HbmTensor, i8, m[R, E]]):
        x.to_dm(ctx.tdma, Rows % 2, Rows / 2 % 256, m[Rows / 512, E])

    assert "pcie" not in first(load).bounds


def test_only_the_bytes_that_change_chips_cross_the_link():
    C, D, S, E = axes(C=2, D=2, S=512, E=1920)

    @device(chip=2)
    def swap(ctx: Context, x: Annotated[HbmTensor, i8, C, m[D, S, E]]):
        x.to_dm(ctx.tdma, S / 256, S % 256, m[C, E], chip=D)

    load = first(swap)
    assert load.bounds["pcie"] == pytest.approx(512 * 1920 / 30, rel=0.1)
    assert len(set(load.clusters.values())) == 1


def test_a_slice_supplies_its_copies_one_after_another():
    small, large = (first(moves.fan_out(nbytes), "copy") for nbytes in (1024, 4096))
    assert large.bounds["dm"] == pytest.approx(4 * small.bounds["dm"], abs=4)
