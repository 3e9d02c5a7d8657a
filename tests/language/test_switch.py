"""The switch engine, against the book's diagrams drawn as NumPy axes."""

import warnings
from typing import Annotated

import numpy as np
import pytest

from rngd_jit import (
    ConstraintError,
    HbmTensor,
    KernelWarning,
    LaneMode,
    MappingError,
    Padding,
    SwitchConfig,
    axes,
    device,
    i4,
    i8,
    i32,
    m,
    pad,
    resize,
)
from rngd_jit.isa.stages import Switch
from tests.language.streaming import one_pass, positions
from tests.language.tracing import S, dm, refused, traced

T, V, X, Y, A, C = axes(T=8, V=8, X=4, Y=2, A=16, C=3)
Broadcast1, Custom = SwitchConfig.Broadcast1, SwitchConfig.CustomBroadcast


def switched(config, slice=None, time=None, old=S, dtype=i32):
    def body(ctx, x):
        return ctx.main.begin(x).fetch(T, V).switch(config, slice, time).collect().commit_trim().commit()

    return one_pass(dtype, old, m[T, V], body)


def stage_of(kernel):
    return next(each for each in kernel.trace() if each.kind == "pass").stage(Switch)


# Slice is a, b, c and time is p, q, r, outermost first; x and y are broadcast.
SIZES = {"a": 4, "b": 2, "c": 8, "p": 2, "q": 2, "r": 2, "x": 2, "y": 8}
(Z,) = axes(Z=8)


@pytest.mark.parametrize(
    ("config", "slice", "diagram"),
    [
        (SwitchConfig.Broadcast01(slice1=2, slice0=8, time0=2), m[S / 16, Y, Z], "axy pqbrc"),
        (Broadcast1(slice1=2, slice0=8), m[S / 16, Y, S % 8], "axc pqrb"),
        (SwitchConfig.Transpose(slice1=2, slice0=8), None, "acb pqr"),
        (SwitchConfig.InterTranspose(slice1=2, slice0=8, time0=2), None, "aqc prb"),
        (SwitchConfig.TransposedBroadcast1(slice1=2, slice0=8), m[S / 16, Z, S / 8 % 2], "ayb pqrc"),
        (Custom(ring_size=64), m[S % 8, S / 8 % 2, S / 16], "cba pqr"),
        (Custom(ring_size=16), m[S / 16, S % 8, Y], "acx pqrb"),
    ],
)
def test_values_and_routes(config, slice, diagram):
    tags = np.arange(64 * 8 * 8).reshape(64, 8, 8)
    order = diagram.replace(" ", "")
    every = "abcpqr" + "".join(part for part in "xy" if part in order)
    spread = tags.reshape(4, 2, 8, 2, 2, 2, *[1] * (len(every) - 6), 8)
    spread = np.broadcast_to(spread, (*(SIZES[part] for part in every), 8))
    expected = np.einsum(f"{every}v->{order}v", spread).reshape(64, -1)

    kernel = switched(config, slice)
    np.testing.assert_array_equal(positions(kernel, tags, np.int32), expected)
    routes = stage_of(kernel).routes
    assert routes == tuple(tuple(dict.fromkeys(row // 64)) for row in expected[: len(routes)])


def test_each_group_of_four_holds_all_its_sources_in_time_order():
    kernel = switched(SwitchConfig.Broadcast01(slice1=2, slice0=2, time0=2), m[S / 4, X])
    sources = np.broadcast_to(np.arange(64)[:, None, None], (64, 8, 8))
    got = positions(kernel, sources, np.int32)[:, ::8]
    assert got.tolist() == [[at // 4 * 4 + step for step in [0, 1, 0, 1, 2, 3, 2, 3] * 4] for at in range(64)]


def test_custom_broadcast_fills_padding_and_lists_its_routes():
    kernel = switched(Custom(ring_size=4), m[A, X], T, old=m[A, pad(1, 4)])
    x = np.arange(16 * 64).reshape(16, 8, 8)
    np.testing.assert_array_equal(kernel(x), np.stack([x] * 4, axis=1))
    assert "CustomBroadcast(ring_size=4) ring=4" in str(kernel.trace())
    assert "routes=[0,1,2,3<-0]" in str(kernel.trace())
    with pytest.raises(ConstraintError, match="use ring_size=4, not 8"):
        switched(Custom(ring_size=8), m[A, X], T, old=m[A, pad(1, 4)]).trace()


def test_custom_broadcast_leaves_padding_behind():
    kernel = switched(Custom(4), m[A, X], m[T, C], old=m[A, pad(C, 4)])
    x = np.arange(16 * 3 * 64).reshape(16, 3, 8, 8)
    np.testing.assert_array_equal(kernel(x), np.stack([x.swapaxes(1, 2)] * 4, axis=1))
    assert stage_of(kernel).routes == ((0, 1, 2),) * 4


@pytest.mark.parametrize(("vacated", "live"), [(m[4], 4), (pad(1, 4), 1), (pad(C, 4), 3), (A % 4, 4)])
def test_what_vacated_slices_may_hold(vacated, live):
    (P,) = axes(P=64)

    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[S, V]]):
        stream = ctx.sub.begin(x.to_dm(ctx.tdma, 1, S, V)).fetch(1, V)
        y = stream.switch(Broadcast1(4, 1), m[S / 4, vacated]).collect().commit_trim().commit()
        return y.reshape(1, P, m[X, V]).to_hbm(ctx.tdma, m[P, X, V])

    x = np.arange(64 * 8).reshape(64, 8)
    np.testing.assert_array_equal(
        kernel(x).reshape(16, 4, 32)[:, :live], np.stack([x.reshape(16, 32)] * live, 1)
    )


def test_four_bit_packets_on_every_cluster():
    R, W = axes(R=1024, W=16)

    @device(chip=2)
    def kernel(ctx, x: Annotated[HbmTensor, i4, R / 512, m[R % 512, W]]):
        stream = ctx.main.begin(x.to_dm(ctx.tdma, R / 256 % 2, R % 256, W)).fetch(1, W)
        y = stream.switch(Broadcast1(2, 128), m[Y, R % 128]).collect().commit_trim().commit()
        return y.to_hbm(ctx.tdma, m[R % 512, Y, W])

    x = np.random.default_rng(0).integers(-8, 8, (1024, 16))
    np.testing.assert_array_equal(kernel(x).astype(int), np.stack([x, x], axis=1))


@pytest.mark.parametrize(
    ("old", "new", "ring"),
    [
        (S, S, 1),
        (S, m[S / 4, S % 2, S / 2 % 2], 4),
        (S, m[S / 32, Y, S / 2 % 8, 2], 32),
        (m[pad(Y, 8), pad(X, 8)], m[pad(X, 8), pad(Y, 8)], 32),
        (m[X, 4, A % 4], m[X, 4, Y, 2], 4),
    ],
)
def test_the_ring_follows_from_the_mappings(old, new, ring):
    (instruction,) = traced(
        lambda ctx: fetched(ctx, old).switch(Custom(), new).collect().commit_trim().commit()
    )
    assert instruction.stage(Switch).ring == ring


def fetched(ctx, slice=S, packet=V):
    return ctx.main.begin(dm(i8, m[T, V], slice)).fetch(m[T, V / packet.size], packet)


@pytest.mark.parametrize(
    ("old", "config", "new", "phrase"),
    [
        (m[Y, pad(Z, 32)], Broadcast1(32, 1), m[Y, 32], "32 others, of which only 8"),
        (pad(axes(R=40)[0], 64), Broadcast1(32, 1), m[pad(axes(R=40)[0], 64) / 32, 32], "only 8"),
        (m[Y, Z, X], Broadcast1(32, 1), m[Y, 32], None),
        (m[Y, pad(1, 32)], Broadcast1(32, 1), m[Y, 32], None),
        (m[Y, Z, pad(1, 4)], Broadcast1(8, 4), m[Y, pad(1, 32)], None),
        (m[Y, pad(Z, 32)], Custom(32), m[Y, 32], None),
    ],
)
def test_a_partly_live_ring_is_doubtful(old, config, new, phrase):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        traced(lambda ctx: fetched(ctx, old).switch(config, new).collect().commit_trim().commit())
    assert [(w.category, phrase in str(w.message)) for w in caught] == [(KernelWarning, True)] * bool(phrase)


@pytest.mark.parametrize(
    ("config", "slice", "time", "error", "phrase"),
    [
        ("Broadcast1", S, None, ConstraintError, "is a configuration"),
        (SwitchConfig.Forwarding, m[64], None, MappingError, "must be m[S]"),
        (Broadcast1(4, 1), S / 4, None, ConstraintError, "has 16 positions"),
        (Broadcast1(4, 32), S, None, ConstraintError, "128 positions of the stream's slice"),
        (
            SwitchConfig.Broadcast01(2, 2, 3),
            m[S / 4, X],
            None,
            ConstraintError,
            "3 positions of the stream's time",
        ),
        (
            SwitchConfig.InterTranspose(4, 1, 4),
            None,
            None,
            ConstraintError,
            "16 positions of the stream's time",
        ),
        (Broadcast1(4, 1), None, None, MappingError, "as in m[S / 4, 4]"),
        (Broadcast1(4, 1), m[A, X], None, MappingError, "must be m[S / 4, X]"),
        (Broadcast1(4, 4), m[S / 16, X, A % 4], None, MappingError, "must be m[S / 16, X, S % 4]"),
        (Broadcast1(4, 1), S, None, MappingError, "repeats S % 4"),
        (Broadcast1(4, 1), m[S / 4, T % 4], None, MappingError, "repeats T % 4"),
        (Broadcast1(4, 1), m[S / 4, Y, Y], None, MappingError, "repeats Y"),
        (Broadcast1(4, 1), m[S / 4, pad(Y, 4, Padding.Zero)], None, MappingError, "Padding.Zero"),
        (Broadcast1(4, 1), m[S / 4, X], m[S % 4, T], MappingError, "must be m[T, S % 4]"),
        (SwitchConfig.Transpose(2, 32), S, None, MappingError, "must be m[S % 32, S / 32]"),
        (Custom(4), None, None, MappingError, "give switch the Slice"),
        (Custom(4), m[S / 4, T % 4], None, MappingError, "repeats T % 4"),
        (Custom(4), m[S / 4, Y, Y], None, MappingError, "Y"),
        (Custom(4), m[S / 4, pad(1, 4, Padding.Bottom)], None, MappingError, "Padding.Bottom"),
        (Custom(4), m[S / 4, X], T, MappingError, "drop only padding"),
        (Custom(4), m[S / 4, X], m[T, resize(S % 4, 3)], MappingError, "drop only padding"),
        (Custom(4), m[S / 4, X], m[S % 4, T], MappingError, "use time m[T, S % 4]"),
        (Custom(4), m[S / 4, X], m[pad(T, 16), S % 4], MappingError, "keeps the stream's time"),
        (Custom(4), m[S / 4, X], m[T, S % 4, Y], MappingError, "only what leaves"),
        (Custom(4), m[S / 4, X], m[T, S % 2, S / 2 % 2], MappingError, "keep the order"),
        (Custom(2), m[S / 4, X], None, ConstraintError, "use ring_size=4, not 2"),
    ],
)
def test_refused(config, slice, time, error, phrase):
    refused(lambda ctx: fetched(ctx).switch(config, slice, time), error, phrase)


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        (lambda ctx: Broadcast1(slice1=0, slice0=4), "at least 1, not 0"),
        (lambda ctx: Broadcast1(slice1=4, slice0=3), "such as 2 or 4, not 3"),
        (lambda ctx: SwitchConfig.Broadcast01(2, 2, time0=1.0), "time0 of a switch"),
        (lambda ctx: Custom(ring_size=6), "power of two"),
        (lambda ctx: fetched(ctx, packet=V % 4).switch(Broadcast1(4, 1), m[S / 4, X]), "is 4 B"),
        (
            lambda ctx: ctx.main.begin(dm(i8, V).slice_tile(0, S, 32)).fetch(1, V).switch(Custom(), S),
            "slice tile",
        ),
    ],
)
def test_refused_before_routing(body, phrase):
    refused(body, ConstraintError, phrase)


@pytest.mark.filterwarnings("ignore::rngd_jit.KernelWarning")
@pytest.mark.parametrize("seed", range(30))
def test_ragged_slices_and_time_keep_their_values(seed):
    rng = np.random.default_rng(seed)
    R, U = axes(R=int(rng.integers(2, 65)), U=int(rng.integers(2, 17)))
    one, zero, time0 = (1 << int(power) for power in rng.integers(0, [3, 4, 3]))
    old, steps = pad(R, 64), pad(U, 16)
    outer = old / (one * zero)
    config, slice = [
        (SwitchConfig.Broadcast01(one, zero, time0), m[outer, one * zero]),
        (Broadcast1(one, zero), m[outer, pad(1, one), old % zero]),
        (SwitchConfig.Transpose(one, zero), None),
        (SwitchConfig.InterTranspose(one, zero, time0), None),
        (SwitchConfig.TransposedBroadcast1(one, zero), m[outer, zero, old / zero % one]),
        (Custom(), m[old % zero, one, outer]),
    ][seed % 6]

    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[R, U, V]]):
        stream = ctx.main.begin(x.to_dm(ctx.tdma, 1, old, m[steps, V])).fetch(steps, V).switch(config, slice)
        return stream.collect().commit_trim().commit().to_hbm(ctx.tdma, m[R, U, V])

    x = rng.integers(-1000, 1000, (R.size, U.size, 8))
    np.testing.assert_array_equal(kernel(x), x)


def test_both_sides_of_a_contraction_may_be_switched():
    (K,) = axes(K=64)
    Input = Annotated[HbmTensor, i8, m[S, K]]

    @device(chip=1, pe=1)
    def kernel(ctx, x: Input, w: Input):
        x, w = (tensor.to_dm(ctx.tdma, 1, S, K) for tensor in (x, w))
        config, slice = Broadcast1(4, 1), m[S / 4, X]
        trf = ctx.sub.begin(w).fetch(1, K).fetch_zero_point_sub(3).switch(config, slice).collect().to_trf(1)
        stream = ctx.main.begin(x).fetch(1, K).switch(config, slice).collect().contract_outer(trf)
        sums = stream.contract_packet(1).contract_time(1).contract_lane(LaneMode.Interleaved)
        return sums.commit_trim().commit().to_hbm(ctx.tdma, m[S / 4, X])

    x, w = np.random.default_rng(0).integers(-128, 128, (2, 64, 64))
    expected = (x * (w - 3)).reshape(16, -1).sum(axis=1)
    np.testing.assert_array_equal(kernel(x, w), np.stack([expected] * 4, axis=1))


def test_a_cluster_tile_is_switched_within_its_cluster():
    (R,) = axes(R=256)

    @device(chip=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[Y, R, V]]):
        stream = ctx.main.begin(x.to_dm(ctx.tdma, Y, R, V).cluster_tile(1, Y, 1)).fetch(1, V)
        y = stream.switch(SwitchConfig.Transpose(16, 16)).collect().commit_trim().commit()
        return y.to_hbm(ctx.tdma, m[R, V])

    x = np.arange(2 * 256 * 8).reshape(2, 256, 8)
    np.testing.assert_array_equal(kernel(x), x[1])
