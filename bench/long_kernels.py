"""Kernels of many small instructions. As a script, it times one with whichever `rngd_jit` Python finds."""

import sys
import time
from typing import Annotated

import numpy as np

from rngd_jit import Device, FxpBinaryOp, HbmTensor, TagMode, axes, device, i32, m, pad


def small_instructions(count, slices=512, rolled=False):
    """A kernel that adds 1 to a flit in each slice with a load, a pass and a store, about `count` in all."""
    R, S, W = axes(R=count // 3, S=slices, W=8)
    Cluster, Slice = pad(S, 512).split(256)

    @device(chip=1)
    def add_one(ctx, x: Annotated[HbmTensor, i32, m[R, S, W]]):
        y = HbmTensor.new(i32, m[R, S, W])
        for row in (ctx.range if rolled else range)(R.size):
            flit = (
                ctx.main.begin(x.tile(row, R, 1).to_dm(ctx.tdma, Cluster, Slice, W)).fetch(m[1], W).collect()
            )
            sums = flit.vector_init().vector_intra_slice_tag(TagMode.Zero).vector_fxp(FxpBinaryOp.AddFxp, 1)
            sums.vector_final().commit_trim().commit().to_hbm_view(ctx.tdma, y.tile(row, R, 1))
        return y

    return add_one


def estimating(count):
    """The seconds to trace, schedule and time a new kernel."""
    start = time.perf_counter()
    spans = small_instructions(count).estimate().spans
    assert len(spans) == count // 3 * 3 + 1
    return time.perf_counter() - start


def launching(count):
    """The least seconds of nine launches, after a first."""
    kernel, dev = small_instructions(count), Device()
    x = np.arange(count // 3 * 512 * 8, dtype=np.int32).reshape(-1, 512, 8)
    seconds = []
    for _ in range(10):
        start = time.perf_counter()
        y = dev.launch(kernel, x).outputs[0]
        seconds.append(time.perf_counter() - start)
    assert np.array_equal(y.numpy(), x + 1)
    return min(seconds[1:])


if __name__ == "__main__":
    estimating(3)
    print({"estimating": estimating, "launching": launching}[sys.argv[1]](int(sys.argv[2])))
