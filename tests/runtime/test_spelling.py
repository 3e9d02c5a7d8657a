from typing import Annotated

import numpy as np

from rngd_jit import HbmTensor, axes, device, i32, m

One, K = axes(One=1, K=8)


def identity(layout):
    @device(chip=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, layout]):
        return x.to_hbm(ctx.tdma, x.element)

    return kernel


def test_a_kernel_keeps_its_own_spelling_of_a_mapping_that_equals_an_earlier_one():
    flat, boxed, split = identity(m[K]), identity(m[One, K]), identity(m[K / 2, K % 2])
    assert flat(np.arange(8)).shape == (8,)
    assert boxed(np.arange(8).reshape(1, 8)).shape == (1, 8)
    assert "K / 2, K % 2" in str(split.trace())
