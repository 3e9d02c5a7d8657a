"""Fetch lifts: replicas share out the steps of a fetch."""

from itertools import pairwise
from typing import Annotated

import numpy as np
import pytest

import rngd_jit as rj
from rngd_jit import ConstraintError, DmTensor, HbmTensor, MappingError, axes, device, i8, i32, m, pad
from tests.language.tracing import dm, refused, traced

R, T, W, U, Pair, Odd, Long = axes(R=16, T=8, W=8, U=3, Pair=2, Odd=7, Long=2048)
Block = Annotated[HbmTensor, i32, m[R, T, W]]
X = np.random.default_rng(0).integers(-1000, 1000, (16, 8, 8), dtype=np.int32)


def committed(stream):
    return stream.collect().commit_trim().commit()


def copying(before, after, time=None, queue="main"):
    @device(pe=1)
    def kernel(ctx, x: Block):
        stream = getattr(ctx, queue).begin(x.to_dm(ctx.tdma, 1, before, m[T, W])).fetch(T, W)
        return committed(stream.fetch_slice_lift(after, time)).to_hbm(ctx.tdma, m[R, T, W])

    return kernel


@pytest.mark.parametrize("queue", ["main", "sub"])
@pytest.mark.parametrize(
    ("before", "after", "time"),
    [
        (m[R, 4], m[R, T / 2], T % 2),
        (m[R, 4], m[R, T % 2, 2], None),
        (m[2, R, 2], m[T % 2, R, T / 4], T / 2 % 2),
        (m[pad(1, 2), R, 2], m[pad(1, 2), R, T / 2 % 2], m[T % 2, T / 4]),
    ],
)
def test_each_slice_reads_its_own_part(before, after, time, queue):
    launch = rj.Device(pe=1, check=True).launch(copying(before, after, time, queue), X)
    np.testing.assert_array_equal(launch.outputs[0], X)


def test_a_slice_reads_its_own_memory_whatever_a_reshape_claims():
    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[R, T % 4, T / 4, W]]):
        untrue = x.to_dm(ctx.tdma, 1, m[R, T % 4], m[T / 4, W]).reshape(1, m[R, 4], m[Pair, W])
        stream = ctx.main.begin(untrue).fetch(Pair, W).fetch_slice_lift(m[R, Pair, 2])
        return committed(stream).reshape(1, m[R, T % 4], W).to_hbm(ctx.tdma, m[R, T % 4, W])

    np.testing.assert_array_equal(kernel(X), X[:, [0, 1, 6, 7]])


def test_all_three_dimensions_in_one_read():
    slices = m[pad(R, 128), 2], m[pad(R, 128), T % 2]

    @device(chip=2)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[2], m[R, T, W]]):
        stream = ctx.main.begin(x.to_dm(ctx.tdma, 2, slices[0], m[T, W])).fetch(T, W)
        stream = stream.fetch_chip_lift(T / 4).fetch_cluster_lift(T / 2 % 2).fetch_slice_lift(slices[1])
        assert stream.time == m[1]
        return committed(stream).to_hbm(ctx.tdma, m[R, T % 4, W])

    np.testing.assert_array_equal(kernel(X), X.swapaxes(0, 1))
    assert [span.kind for span in kernel.estimate().spans].count("setup") == 3


def test_a_ragged_axis_leaves_a_replica_idle():
    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[R, Odd, W]]):
        time = pad(Odd, 8)
        stream = ctx.main.begin(x.to_dm(ctx.tdma, 1, m[R, 4], m[time, W])).fetch(time, W)
        return committed(stream.fetch_slice_lift(m[R, time % 4], time / 4)).to_hbm(ctx.tdma, m[R, Odd, W])

    np.testing.assert_array_equal(kernel(X[:, :7]), X[:, :7])


def test_a_switch_gathers_what_the_replicas_read():
    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i8, m[R, T, W]]):
        stream = ctx.main.begin(x.to_dm(ctx.tdma, 1, m[R, 4], m[T, W])).fetch(T, W)
        stream = stream.fetch_slice_lift(m[R, T / 2]).fetch_cast(i32)
        stream = stream.switch(rj.SwitchConfig.Broadcast1(slice1=4, slice0=1), m[R, 4])
        return committed(stream).to_hbm(ctx.tdma, m[R, T, W])

    np.testing.assert_array_equal(kernel(X.astype(np.int8)), X.astype(np.int8))


def test_interleaved_tiles_in_a_loop_and_under_a_branch():
    @device(pe=1)
    def kernel(ctx, x: Block, out: Annotated[HbmTensor, i32, m[R, T / 4, T % 2, W]]):
        held = x.to_dm(ctx.tdma, 1, m[R, 2, 2], m[T, W])
        for half in ctx.range(2):
            with ctx.when(half > 0):
                both = (held.tile(half * 2 + at, T / 2, 1) for at in (0, 1))
                stream = ctx.main.begin_interleaved(*both, Pair).fetch(m[T % 2, Pair], W)
                stream = stream.fetch_slice_lift(m[R, T % 2, 2]).collect().vector_init()
                sums = stream.vector_intra_slice_unzip(Pair).vector_clip_zip(rj.ClipBinaryOpI32.AddFxp)
                sums.vector_final().commit_trim().commit().to_hbm_view(ctx.tdma, out.tile(half, T / 4, 1))

    out = np.zeros((16, 4, 8), np.int32)
    kernel(X, out)
    np.testing.assert_array_equal(out, np.concatenate([0 * X[:, :2], X[:, 4:6] + X[:, 6:]], axis=1))


def test_a_tile_of_slices_keeps_its_place():
    @device(pe=1)
    def kernel(ctx, x: Block):
        some = x.to_dm(ctx.tdma, 1, m[R, 4], m[T, W]).slice_tile(1, R / 8, 1)
        stream = ctx.main.begin(some).fetch(T, W).fetch_slice_lift(m[pad(R % 8, 16), T / 2])
        return committed(stream).to_hbm(ctx.tdma, m[R % 8, T, W])

    np.testing.assert_array_equal(kernel(X), X[8:])


def timed(lift, queue="main"):
    @device()
    def kernel(ctx):
        source = DmTensor.new(i32, 2, 256, m[Long, W])
        committed(lift(getattr(ctx, queue).begin(source).fetch(Long, W)))

    return kernel.estimate("compiler")


def test_a_cluster_lift_halves_the_pass_at_no_cost():
    whole, half = timed(lambda x: x), timed(lambda x: x.fetch_cluster_lift(Long / 1024))
    assert whole.cycles - half.cycles == 1024


@pytest.mark.parametrize("queue", ["main", "sub"])
def test_a_slice_lift_waits_for_a_load_an_add_and_a_store(queue):
    timing = timed(lambda x: x.fetch_slice_lift(Long / 8), queue)
    *work, _ = timing.spans
    assert [(span.kind, span.queue) for span in work] == [
        ("setup", "dma"),
        ("setup", queue),
        ("setup", "sub"),
        ("pass", queue),
    ]
    assert all(earlier.end <= later.begin for earlier, later in pairwise(work))
    assert timing.band[1] - timing.cycles > 0.4 * (work[-1].begin - work[0].begin)


def test_the_listing_has_the_bases_and_the_shorter_loops():
    listing = str(copying(m[R, 4], m[R, T / 2]).trace())
    assert "time=[T % 2]" in listing and "slice_lift space=[R, T / 2] bases=[16:0, 4:16]" in listing


def lifting(before, after, time=None, dtype=i32, element=m[T, W], fetched=(T, W)):
    return lambda ctx: committed(
        ctx.main.begin(dm(dtype, element, before)).fetch(*fetched).fetch_slice_lift(after, time)
    )


@pytest.mark.parametrize(
    ("body", "error", "phrase"),
    [
        (lifting(m[R, 4], m[R, T]), ConstraintError, "keeps the size"),
        (lifting(m[R, Pair, 2], m[R, T / 2]), MappingError, "in place of m[Pair]"),
        (lifting(m[R, pad(1, 4)], m[R, T / 2]), MappingError, "replaces only broadcasts"),
        (lifting(m[R, pad(3, 4)], m[R, pad(U, 4)], None, i32, m[U, W], (U, W)), MappingError, "factors of 2"),
        (lifting(m[R, 4], m[R, T / 4, pad(1, 2)]), MappingError, "has the padding"),
        (lifting(m[R, 4], m[R, 4]), MappingError, "lifts nothing"),
        (lifting(m[R, 4], m[R, W / 2]), MappingError, "lacks W / 2"),
        (lifting(m[R, 4], m[R, T / 2], T), MappingError, "use m[T % 2]"),
        (lifting(m[R, 4], m[R, T / 2], 1), MappingError, "use m[T % 2]"),
        (lifting(m[R, 4], m[R, T / 2], m[T % 2, 3]), MappingError, "use m[T % 2]"),
        (
            lifting(m[R, 4], m[R, T % 4], None, i8, m[T, W % 4], (T, pad(W % 4, 8))),
            ConstraintError,
            "a multiple of 8 B, not 4 B",
        ),
    ],
)
def test_refused(body, error, phrase):
    refused(body, error, "fetch_slice_lift", phrase)


def test_bases_need_only_be_whole_words():
    assert len(traced(lifting(m[R, 4], m[R, T / 2], None, i8, m[T, W % 4], (T, pad(W % 4, 8))))) == 1


def test_lifts_go_from_the_outside_in_and_before_the_adapter():
    def begun(ctx):
        return ctx.main.begin(dm(i8, m[T, W], m[R, 4])).fetch(T, W)

    once = m[R, T / 4, 2]
    refused(lambda ctx: begun(ctx).fetch_slice_lift(once).fetch_slice_lift(once), ConstraintError, "follow")
    refused(lambda ctx: begun(ctx).fetch_slice_lift(once).fetch_cluster_lift(1), ConstraintError, "follow")
    refused(lambda ctx: begun(ctx).fetch_cast(i32).fetch_slice_lift(once), ConstraintError, "follow")


def test_the_interleaved_axis_stays_in_time():
    def body(ctx):
        both = (dm(i32, W, m[R, 4]) for _ in range(2))
        ctx.main.begin_interleaved(*both, Pair).fetch(Pair, W).fetch_slice_lift(m[R, Pair, 2])

    refused(body, MappingError, "belongs in its time")
