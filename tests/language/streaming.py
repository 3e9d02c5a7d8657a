"""Runs one pass on one PE, and shows its result position by position."""

from typing import Annotated

import numpy as np

from rngd_jit import Device, HbmTensor, device, m


def one_pass(dtype, slice, element, body):
    """A kernel that loads its argument, and stores `body(ctx, tensor)` as it lies in DM."""

    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, dtype, m[slice, element]]):
        y = body(ctx, x.to_dm(ctx.tdma, m[1], slice, element))
        return y.to_hbm(ctx.tdma, m[y.slice, y.element])

    return kernel


def positions(kernel, x, dtype):
    """The result's bytes, whatever its mappings call them: a row for each slice."""
    (y,) = Device(chip=1, pe=1).launch(kernel, x).outputs
    return np.frombuffer(y.tobytes(), dtype).reshape(64, -1)
