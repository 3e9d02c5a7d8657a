from typing import Annotated

import pytest

from rngd_jit import Context, DmTensor, HbmTensor, axes, device, i8, m, pad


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
    assert [(s.kind, s.cycles) for s in timing.spans] == [("load", 2277), ("store", 2167), ("sync", 600)]
    assert timing.cycles == 6047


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
    assert round_trip(4096, slices=64).spans[0].cycles == round_trip(4096, slices=256).spans[0].cycles == 2277


def test_an_uneven_split_shows_in_the_counters():
    timing = round_trip(4096, slices=272)
    assert timing.clusters[0].cycles == 6047 - 600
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

    assert [counter.cycles for counter in copy.estimate("compiler").clusters] == [6047 - 600] * 4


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
    assert timing.spans[0].cycles == 2277  # as many blocks as a load of twice the size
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
    assert copy.limit == "dma"
