"""Tensors that stay in DM between launches."""

import json
import pickle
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
    UndefinedValueError,
    axes,
    device,
    i4,
    i8,
    i32,
    m,
    pad,
    tools,
)
from tests.paging import Number, P, Pages, S, W, X, every_page, load, plus

Cache = Annotated[DmTensor, i32, m[1], S, m[P, W]]
KIB = 1024


@device(pe=1)
def stage(ctx, x: Pages, cache: Cache):
    x.to_dm_view(ctx.tdma, cache)


@device(pe=1)
def read(ctx, cache: Cache):
    return cache.to_hbm(ctx.tdma, m[P, S, W])


@device(pe=1)
def increment(ctx, cache: Cache, rounds: Number):
    count = rounds.to_spm(ctx.tdma)
    for at in ctx.range(4):
        with ctx.when(at < count):
            for p in ctx.range(P.size):
                page = plus(ctx, cache.tile(p, P, 1)).commit(m[W])
                plus(ctx, page, 0).commit_view(cache.tile(p, P, 1))


@device(pe=1)
def put(ctx, x: Pages, page: Number, cache: Cache):
    p = page.to_spm(ctx.tdma)
    load(ctx, x, p).to_dm_view(ctx.tdma, cache.tile(p, P, 1))


@device(pe=1)
def get(ctx, cache: Cache, page: Number):
    return cache.tile(page.to_spm(ctx.tdma), P, 1).to_hbm(ctx.tdma, m[S, W])


def cache_on(dev):
    return dev.alloc_dm(i32, m[1], S, m[P, W])


def ballast(dev, nbytes):
    return dev.alloc_dm(i8, m[1], S, axes(B=nbytes)[0])


def holding(*sizes):
    """A kernel that clears a tensor of each size in turn, and stores a little of it."""

    @device(pe=1)
    def kernel(ctx):
        results = []
        for size in sizes:
            (rows,) = axes(R=size // W.size)
            tensor = DmTensor.new(i8, m[1], S, m[rows, W])
            tensor.memset(0, ctx.sub)
            results.append(tensor.tile(0, rows, 1).to_hbm(ctx.tdma, m[S, W]))
        return results

    return kernel


@pytest.mark.parametrize("check", [False, True])
def test_contents_survive_other_kernels(check):
    dev = Device(pe=1, check=check)
    first, second = cache_on(dev), cache_on(dev)
    dev.launch(stage, X, first)
    dev.launch(stage, -X, second)
    dev.launch(every_page, X, np.zeros_like(X))
    dev.launch(holding(400 * KIB))
    dev.launch(increment, first, 3)
    dev.launch(increment, first, 2)
    np.testing.assert_array_equal(dev.launch(read, first).outputs[0], X + 5)
    np.testing.assert_array_equal(second.numpy(), -X.transpose(1, 0, 2))


def test_a_host_array_serves_for_one_launch():
    cache = np.zeros((64, 6, 64), np.int32)
    stage(X, cache)
    increment(cache, 1)
    np.testing.assert_array_equal(cache, X.transpose(1, 0, 2) + 1)
    np.testing.assert_array_equal(read(cache), X + 1)
    result = tools.run(increment, scalars={"rounds": 2}, check=True)
    np.testing.assert_array_equal(result.outputs["cache"], result.inputs["cache"] + np.int32(2))


@pytest.mark.parametrize("dtype", [i4, i32])
def test_it_moves_between_slices_and_chips(dtype):
    chips, clusters, rows, columns = axes(C=2, K=2, R=256, N=256)
    hbm = Annotated[HbmTensor, dtype, chips, m[clusters, rows, columns]]
    by_row, by_column = (
        (chips, clusters, rows, columns),
        (chips, clusters, m[rows / 2, columns / 128], m[rows % 2, columns % 128]),
    )

    @device(chip=2)
    def fill(ctx, x: hbm, held: Annotated[DmTensor, dtype, *by_row]):
        x.to_dm_view(ctx.tdma, held)

    @device(chip=2)
    def turn(ctx, pair: tuple[Annotated[DmTensor, dtype, *by_row], Annotated[DmTensor, dtype, *by_column]]):
        pair[0].to_dm_view(ctx.tdma, pair[1])
        pair[0].memset(0, ctx.sub)

    dev, x = Device(chip=2), np.random.default_rng(0).integers(-8, 8, (2, 2, 256, 256))
    source, target = (dev.alloc_dm(dtype, *each[1:], chip=chips) for each in (by_row, by_column))
    dev.launch(fill, x, source)
    dev.launch(turn, (source, target))
    np.testing.assert_array_equal(target.numpy().astype(int), x)
    assert not source.numpy().astype(int).any()


def test_a_probe_sees_what_an_earlier_launch_left():
    @device(pe=1)
    def kernel(ctx, x: Pages, cache: Cache):
        ctx.probe("before", cache)
        load(ctx, x, 0).to_dm_view(ctx.tdma, cache.tile(1, P, 1))
        ctx.probe("after", cache)

    dev = Device(pe=1)
    dev.launch(stage, X, cache := cache_on(dev))
    probes, expected = dev.launch(kernel, X, cache).probes, X.transpose(1, 0, 2).copy()
    np.testing.assert_array_equal(probes["before"], expected)
    expected[:, 1] = X[0]
    np.testing.assert_array_equal(probes["after"], expected)


def test_fresh_contents_are_poison():
    dev = Device(pe=1)
    dev.launch(stage, X, cache_on(dev))  # at the same address
    assert (dev.launch(read, cache_on(dev)).outputs[0].numpy() == 0x7F7F7F7F).all()


def test_check_mode_follows_undefined_cells_across_launches():
    dev = Device(pe=1, check=True)
    cache = cache_on(dev)
    dev.launch(put, X, 2, cache)
    dev.launch(increment, cache, 1)
    np.testing.assert_array_equal(dev.launch(get, cache, 2).outputs[0], X[2] + 1)
    with pytest.raises(UndefinedValueError, match=r"(?s)4,096 of the 4,096 .* the DM tensor cache"):
        dev.launch(get, cache, 3)
    with pytest.warns(KernelWarning, match="20,480 cells of this array are undefined"):
        cache.numpy()
    dev.launch(put, X, 3, cache)
    np.testing.assert_array_equal(dev.launch(get, cache, 3).outputs[0], X[3])


def test_it_takes_room_from_every_kernel_until_it_is_freed():
    dev, kernel = Device(pe=1), holding(300 * KIB)
    fits = ballast(dev, 212 * KIB)
    dev.launch(kernel)
    one_more = ballast(dev, 8)
    with pytest.raises(
        CapacityError, match=r"(?s)needs 307,200 B .* leave 306,944 B.* 256 B  at 306,944: i8"
    ):
        dev.launch(kernel)
    Device(pe=1).launch(kernel)
    del fits  # a gap above another is of no use to a kernel, but the next array takes it
    with pytest.raises(CapacityError, match="leave 306,944 B"):
        dev.launch(kernel)
    again = ballast(dev, 212 * KIB)
    one_more.free()
    one_more.free()
    dev.launch(kernel)
    with pytest.raises(ArgumentError, match="has been freed"):
        one_more.numpy()
    assert "freed" not in repr(again)


def test_a_kernel_that_fits_only_in_another_order_warns():
    dev, kernel = Device(pe=1), holding(200 * KIB, 200 * KIB)
    held = ballast(dev, 200 * KIB)
    with pytest.warns(KernelWarning, match="hold 409,600 B .* needs only 204,800 B"):
        assert not dev.launch(kernel).outputs[1].numpy().any()
    held.free()


def test_an_allocation_that_does_not_fit_is_refused():
    dev = Device(pe=1)
    with pytest.raises(CapacityError, match="spread it over more slices"):
        ballast(dev, 513 * KIB)
    held = [ballast(dev, 200 * KIB), ballast(dev, 200 * KIB)]
    with pytest.raises(CapacityError, match="too small"):
        ballast(dev, 113 * KIB)
    del held[0]
    with pytest.raises(CapacityError, match="too fragmented"):
        ballast(dev, 201 * KIB)
    held += [ballast(dev, 200 * KIB), ballast(dev, 111 * KIB)]
    with pytest.raises(CapacityError, match="cache needs 1,536 B"):
        dev.launch(read, X.transpose(1, 0, 2))


def test_a_parameter_is_live_throughout_its_kernel():
    def kernel_with(nbytes):
        @device(pe=1)
        def kernel(ctx, unused: Cache):
            DmTensor.new(i8, m[1], S, axes(B=nbytes)[0]).memset(0, ctx.sub)

        return kernel

    profile = tools.profile(kernel_with(512 * KIB - 1536))
    assert profile.peaks["DM"]["peak"] == 512 * KIB
    assert (0, profile.timing.cycles) in profile.lifetimes([0]).values()
    with pytest.raises(CapacityError, match="1,536 B  unused"):
        kernel_with(512 * KIB - 1528).estimate()


def test_reports_need_no_device():
    @device(pe=1)
    def through_hbm(ctx, x: Pages):
        return x.to_dm(ctx.tdma, m[1], S, m[P, W]).to_hbm(ctx.tdma, m[P, S, W])

    store, _ = read.estimate().spans
    assert store.cycles == through_hbm.estimate().spans[1].cycles
    assert "dm0(cache) i32" in str(read.trace())
    profile = tools.profile(increment, scalars={"rounds": 1})
    assert [span.kind for span in profile.timing.spans].count("pass") == 12
    assert len(json.loads(json.dumps(profile.schedule()))["tensors"]) == 1 + P.size
    assert "pass on main" in str(tools.graph(increment))


def test_an_argument_must_be_this_devices_and_of_the_parameters_type():
    dev = Device(pe=1)
    cache, freed = cache_on(dev), cache_on(dev)
    freed.free()
    for wrong, message in (
        (cache_on(Device(pe=1)), "a DmArray of another device"),
        (dev.zeros(i32, m[S, P, W]), "in HBM, but the parameter is in DM"),
        (dev.alloc_dm(i32, m[1], S, m[W, P]), "Allocate it with the parameter's type and mapping"),
        (dev.alloc_dm(i32, m[1], S, m[pad(P, 8), W]), "Allocate it with"),
        (freed, "has been freed"),
    ):
        with pytest.raises(ArgumentError, match=message):
            dev.launch(read, wrong)
    with pytest.raises(ArgumentError, match="in DM, but the parameter is in HBM"):
        dev.launch(stage, cache, cache)
    with pytest.raises(ConstraintError, match="the Slice mapping"):
        dev.alloc_dm(i32, m[1], P, W)
    with pytest.raises(pickle.PicklingError):
        pickle.dumps(cache)


def test_one_array_cannot_be_both_read_and_written():
    @device(pe=1)
    def copy(ctx, source: Cache, target: Cache):
        source.to_dm_view(ctx.tdma, target)

    dev = Device(pe=1)
    with pytest.raises(ArgumentError, match="`target` is written by the kernel and overlaps"):
        dev.launch(copy, cache := cache_on(dev), cache)


def test_an_annotation_without_its_slices_is_refused():
    @device(pe=1)
    def kernel(ctx, x: Annotated[DmTensor, i32, W]):
        pass

    with pytest.raises(ConstraintError, match=r"write Annotated\[DmTensor, dtype, Cluster, Slice, Element\]"):
        kernel.trace()


@pytest.mark.parametrize("kind", [Cache, Annotated[HbmScalar, bool]])
def test_neither_kind_of_parameter_is_older_than_0_9(kind):
    def kernel(ctx, given: kind):
        pass

    assert device(pe=1, sdk="0.9")(kernel).estimate().cycles > 0
    with pytest.raises(
        ConstraintError, match=r"parameter given: with SDK 0\.8, a kernel takes no .* 0\.9 adds"
    ):
        device(pe=1, sdk="0.8")(kernel).trace()


def test_a_chip_tile_is_no_argument_from_0_10():
    (chips,) = axes(C=2)

    def kernel(ctx, x: Annotated[HbmTensor, i32, pad(1, 2), W]):
        return x.to_hbm(ctx.tdma, W)

    dev = Device(chip=2)
    tile = dev.upload(X[0, :2], i32, W, chip=chips).chip_tile(1, chips, 1)
    for sdk in (None, "0.9"):
        assert (dev.launch(device(chip=2, sdk=sdk)(kernel), tile).outputs[0].numpy() == X[0, 1]).all()
    for given in (tile, tile.reshape(W)):
        with pytest.raises(ArgumentError, match=r"with SDK 0\.10, a launch takes no chip_tile"):
            dev.launch(device(chip=2, sdk="0.10")(kernel), given)
