"""Moves against NumPy, however the machine cuts them into phases and shares them among threads."""

import random

import numpy as np
import pytest

from rngd_jit import (
    Device,
    DmTensor,
    HbmTensor,
    KernelWarning,
    MappingError,
    Padding,
    axes,
    bf16,
    i4,
    i8,
    i32,
    m,
    pad,
)
from rngd_jit.machine import Executable, threads
from tests.oracle_dma import kernel_of, same, sample

SEEDS = range(30)
S, A, B, Odd = axes(S=64, A=6, B=48, Odd=5)


@pytest.fixture
def every_way(monkeypatch):
    """Gives a kernel's results fused and not, on one thread and on several."""
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 1)

    def results(kernel, array):
        for fuse, count in ((True, 1), (True, 4), (False, 3)):
            made = Executable(kernel.trace(), fuse)
            kernel._compiled.executable_for = lambda _, made=made: made
            run = Device(kernel.chip, kernel.pe, count).launch(kernel, (array.copy(),))
            yield [output.numpy() for output in run.outputs]

    return results


@pytest.mark.parametrize("chip", [1, 2, 4, 8])
@pytest.mark.parametrize("pe", [1, 2, 4, 8])
def test_every_device_loads_computes_and_stores(chip, pe):
    N, W = axes(N=chip * pe * 64, W=8)
    Chip, Rest, width = N / (pe * 64), N % (pe * 64), min(pe, 4) * 64

    def body(ctx, x):
        loaded = x.to_dm(ctx.tdma, Rest / width, Rest % width, W)
        passed = ctx.main.begin(loaded).fetch(m[1], W).collect().commit_trim().commit()
        return passed.to_hbm(ctx.tdma, m[N / chip, W], chip=N % chip)

    x, kernel = sample(i32, N.size, 8), kernel_of(body, (i32, Chip, m[Rest, W]), chip=chip, pe=pe)
    same(kernel((x,)), x)
    assert all(cluster.cycles for cluster in kernel.estimate().clusters)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_relayouts(seed, every_way):
    rng = random.Random(seed)
    dtype, chip = rng.choice([i4, i8, bf16, i32]), rng.choice([1, 1, 2])
    X, Y, Z, W = axes(X=rng.choice([8, 7, 5]), Y=rng.choice([3, 4]), Z=rng.choice([2, 6]), W=32)
    parts = [pad(X, 8) / 4, pad(X, 8) % 4, Y, Z / 2, Z % 2, W / 16]

    def layout(in_dm):
        rest = rng.sample(parts, len(parts))
        chips = pad(1, chip)
        if chip == 2 and rng.random() < 0.7:
            chips = rest.pop(next(at for at, part in enumerate(rest) if part.size == 2))
        slices = []
        while in_dm and rest and m[(1, *slices, rest[0])].size <= 64 and rng.random() < 0.8:
            slices.append(rest.pop(0))
        rest = [pad(part, part.size + 1) if rng.random() < 0.15 else part for part in rest]
        return chips, pad(m[(1, *slices)], 64), m[(*rest, W % 16)]

    def body(ctx, x):
        for _ in range(4):
            in_dm = rng.random() < 0.6
            chips, slices, element = layout(in_dm)
            if in_dm:
                target = DmTensor.new(dtype, m[1], slices, element, chip=chips)
                x.to_dm_view(ctx.tdma, target)
                x = target
            else:
                engine = ctx.pdma if isinstance(x, HbmTensor) and rng.random() < 0.5 else ctx.tdma
                x = x.to_hbm(engine, element, chip=chips)
        return x.to_hbm(ctx.tdma, m[X, Y, Z, W], chip=pad(1, chip))

    x = sample(dtype, X.size, Y.size, Z.size, 32, seed=seed)
    for (y,) in every_way(kernel_of(body, (dtype, m[X, Y, Z, W]), chip=chip), x):
        same(y, x)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.filterwarnings("ignore:.*is a slice_tile")
def test_random_moves_between_tiles_that_alias(seed, every_way):
    rng = random.Random(seed)
    dtype = rng.choice([i4, i8, i32])
    x = sample(dtype, 64, 6, 48, seed=seed)
    expected, moves = [x.copy() for _ in range(4)], []
    while len(moves) < 14:
        lengths = rng.choice([8, 32, 64]), rng.choice([2, 3, 6]), rng.choice([16, 32, 48])
        ends = [
            (
                rng.randrange(4),
                [
                    rng.randrange(0, size - length + 1, grain)
                    for size, length, grain in zip(x.shape, lengths, (1, 1, 16), strict=True)
                ],
            )
            for _ in range(2)
        ]
        source, target = (
            expected[which][tuple(slice(a, a + n) for a, n in zip(starts, lengths, strict=True))]
            for which, starts in ends
        )
        if not np.shares_memory(source, target):
            target[...] = source
            moves.append((lengths, ends))

    def tile(tensor, starts, lengths):
        along_s = tensor.tile if isinstance(tensor, HbmTensor) else tensor.slice_tile
        return along_s(starts[0], S, lengths[0]).tile(starts[1], A, lengths[1]).tile(starts[2], B, lengths[2])

    def body(ctx, x):
        tensors = [x, x.to_hbm(ctx.tdma, m[A, S, B])]
        tensors += [x.to_dm(ctx.tdma, m[1], S, m[A, B]) for _ in range(2)]
        for lengths, ends in moves:
            source, target = (tile(tensors[which], starts, lengths) for which, starts in ends)
            (source.to_hbm_view if isinstance(target, HbmTensor) else source.to_dm_view)(ctx.tdma, target)
        return tuple(tensor.to_hbm(ctx.tdma, m[S, A, B]) for tensor in tensors)

    for results in every_way(kernel_of(body, (dtype, m[S, A, B])), x):
        for got, wanted in zip(results, expected, strict=True):
            same(got, wanted)


def test_a_load_replicates_and_a_store_does_not():
    def stored_from(element):
        def body(ctx, x):
            return x.to_dm(ctx.tdma, m[1], S, element).to_hbm(ctx.tdma, m[S, A, B])

        return kernel_of(body, (i8, B))

    x = sample(i8, 48)
    same(stored_from(m[A, B])((x,)), np.tile(x, (64, 6, 1)))
    with pytest.raises(MappingError, match=r"does not replicate.*make the copies in DM first"):
        stored_from(B).trace()


@pytest.mark.parametrize("dtype", [i4, i32])
def test_zero_padding_holds_zeros_in_elements_and_in_slices(dtype, every_way):
    N, All = axes(N=40, All=1024)
    Zeroed = pad(N, 1024, Padding.Zero)

    def body(ctx, x):
        spread = x.to_dm(ctx.tdma, m[1], Zeroed / 16, Zeroed % 16)
        gathered = spread.to_dm(ctx.tdma, pad(1, 64), Zeroed)
        return (
            spread.reshape(m[1], All / 16, All % 16).to_hbm(ctx.tdma, All),
            gathered.reshape(m[1], pad(1, 64), All).to_hbm(ctx.tdma, All),
            spread.to_hbm(ctx.tdma, Zeroed).reshape(All),
        )

    x = sample(dtype, 40)
    for results in every_way(kernel_of(body, (dtype, Zeroed)), x):
        for got in results:
            same(got, np.concatenate([x, np.zeros(984, x.dtype)]))


def test_zeroing_a_tile_s_padding_spares_its_neighbours():
    def body(ctx, x):
        out = HbmTensor.new(i8, m[A, pad(Odd, 8, Padding.Zero)])
        for row in range(6):
            x.tile(row, A, 1).to_hbm_view(ctx.tdma, out.tile(5 - row, A, 1))
        return out.reshape(B)

    x = sample(i8, 6, 5)
    with pytest.warns(KernelWarning, match="Padding.Zero"):
        y = kernel_of(body, (i8, m[A, Odd]))((x,))
    same(y, np.pad(x[::-1], ((0, 0), (0, 3))).ravel())


def test_a_transpose_within_hbm(every_way):
    x = sample(bf16, 64, 6, 48)
    kernel = kernel_of(lambda ctx, x: x.to_hbm(ctx.pdma, m[B, S, A]), (bf16, m[S, A, B]))
    for (y,) in every_way(kernel, x):
        same(y, x.transpose(2, 0, 1))
