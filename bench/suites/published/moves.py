"""Kernels that only move bytes."""

from typing import Annotated

from rngd_jit import Context, DmTensor, HbmTensor, Kernel, Mapping, axes, device, i8, i32, m, pad


def placed(slices: Mapping, spread: int = 0) -> tuple[Mapping, Mapping]:
    """Cluster and Slice for these slices: the chip's first, or evenly spaced among its first `spread`."""
    live = m[slices]
    if spread > live.size:
        live = m[live, pad(1, spread // live.size)]
    cluster, slice = pad(live, 512).split(256)
    return m[cluster], m[slice]


def copy(slices: int, nbytes: int, spread: int = 0) -> Kernel:
    """Loads adjacent pieces of HBM, one into each slice, and stores them."""
    S, E = axes(S=slices, E=nbytes)

    @device()
    def kernel(ctx: Context, x: Annotated[HbmTensor, i8, m[S, E]]) -> HbmTensor:
        return x.to_dm(ctx.tdma, *placed(S, spread), E).to_hbm(ctx.tdma, m[S, E])

    return kernel


def store(slices: int, nbytes: int, spread: int = 0) -> Kernel:
    """Stores a piece from each slice, side by side. Unlike a load's, it may have any length."""
    S, E = axes(S=slices, E=nbytes)

    @device()
    def kernel(ctx: Context) -> HbmTensor:
        pieces = DmTensor.new(i8, *placed(S, spread), pad(E, nbytes + -nbytes % 8))
        pieces.memset(0, ctx.sub)
        return pieces.to_hbm(ctx.tdma, m[S, E])

    return kernel


def strided_load(total: int, run: int) -> Kernel:
    """Loads columns of a matrix into all slices, `run` bytes from each row."""
    S, R, E = axes(S=512, R=total // 512 // run, E=run)

    @device()
    def kernel(ctx: Context, x: Annotated[HbmTensor, i8, m[S / 2, R, S % 2, E]]) -> None:
        x.to_dm(ctx.tdma, S % 2, S / 2, m[R, E])

    return kernel


def replicated_load(slices: int, nbytes: int) -> Kernel:
    """Loads the same bytes into every slice."""
    S, E = axes(S=slices, E=nbytes)

    @device()
    def kernel(ctx: Context, x: Annotated[HbmTensor, i8, E]) -> None:
        x.to_dm(ctx.tdma, *placed(S), E)

    return kernel


def moved(source: tuple[Mapping, Mapping], target: tuple[Mapping, Mapping], element: Mapping) -> Kernel:
    """Copies from DM to DM."""

    @device()
    def kernel(ctx: Context) -> None:
        held = DmTensor.new(i8, *source, element)
        held.memset(0, ctx.sub)
        held.to_dm_view(ctx.tdma, DmTensor.new(i8, *target, element))

    return kernel


def fan_out(nbytes: int) -> Kernel:
    """Copies one slice's bytes to every slice of its cluster."""
    S, E = axes(S=256, E=nbytes)
    return moved(placed(m[1]), placed(S), E)


def exchange(slices: int, nbytes: int) -> Kernel:
    """Copies pieces that lie in both clusters into the first."""
    S, E = axes(S=slices, E=nbytes)
    return moved(placed(S, 512), placed(S, 256), E)


def gather(nbytes: int) -> Kernel:
    """Gathers one row of a table into one slice."""
    R, G, E = axes(R=1024, G=1, E=nbytes)

    @device()
    def kernel(
        ctx: Context, table: Annotated[HbmTensor, i8, m[R, E]], index: Annotated[HbmTensor, i32, G]
    ) -> None:
        table.dma_gather_scaled(index, *placed(m[1]), m[G, E])

    return kernel
