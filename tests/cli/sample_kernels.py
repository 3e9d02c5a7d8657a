"""What a user might point the commands at."""

import os
from typing import Annotated

from rngd_jit import DmTensor, HbmTensor, axes, device, i32, m

S, K, R = axes(S=64, K=32, R=5)
Tensor = Annotated[HbmTensor, i32, m[S, K]]
NUMBER = 3


def load(ctx, x):
    return x.to_dm(ctx.tdma, m[1], S, K)


def copy(dtype=i32, times=1, label="copy"):
    if times == 0:
        os._exit(1)

    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, dtype, m[S, K]]):
        for _ in range(times):
            with ctx.span(label):
                x = load(ctx, x).to_hbm(ctx.tdma, m[S, K])
        return x

    return kernel


@device(pe=1)
def shift(ctx, pair: tuple[Tensor, Tensor], file: Tensor):
    load(ctx, pair[0]).to_hbm_view(ctx.tdma, file)
    return load(ctx, pair[1]).to_hbm(ctx.tdma, m[S, K])


@device(pe=1)
def lookup(ctx, table: Annotated[HbmTensor, i32, m[R, K]], index: Annotated[HbmTensor, i32, m[S]]):
    return table.dma_gather_scaled(index, m[1], S, K).to_hbm(ctx.tdma, m[S, K])


@device(pe=1)
def unset(ctx):
    return DmTensor.new(i32, m[1], S, K).to_hbm(ctx.tdma, m[S, K])


def share(parts):
    return 64 // parts
