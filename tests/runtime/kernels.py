"""Small kernels that move data, for tests of what surrounds a launch."""

from typing import Annotated

import numpy as np

from rngd_jit import HbmTensor, axes, device, i32, m, pad

S, K = axes(S=256, K=16)
Cluster = pad(1, 2)
Tensor = Annotated[HbmTensor, i32, m[S, K]]


def data(seed=0):
    return np.random.default_rng(seed).integers(-1000, 1000, (256, 16), dtype=np.int32)


def load(ctx, x):
    return x.to_dm(ctx.tdma, Cluster, S, K)


def moved(ctx, x):
    return load(ctx, x).to_hbm(ctx.tdma, m[S, K])


@device(chip=1)
def copy(ctx, x: Tensor):
    return moved(ctx, x)


@device(chip=1)
def assign(ctx, source: Tensor, target: Tensor):
    load(ctx, source).to_hbm_view(ctx.tdma, target)
