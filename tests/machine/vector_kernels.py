"""Runs a few vector steps as a kernel on one PE."""

from typing import Annotated

import numpy as np

from rngd_jit import HbmTensor, TagMode, axes, device, f32, i32, m

S, A, W = axes(S=64, A=6, W=8)
SHAPE = (64, 6, 8)
TYPES = {np.dtype(np.int32): i32, np.dtype(np.float32): f32}


def run(body, x, layout, slice, time, packet, result, v=None):
    """`body(stream)` goes from vector_init to just before vector_final. With `v` it gets that in the VRF."""
    dtype = TYPES[x.dtype]

    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, dtype, layout], w: Annotated[HbmTensor, dtype, layout]):
        def flits(queue, tensor):
            return (
                queue.begin(tensor.to_dm(ctx.tdma, m[1], slice, m[time, packet]))
                .fetch(time, packet)
                .collect()
            )

        operands = () if v is None else (flits(ctx.sub, w).to_vrf(),)
        stream = body(flits(ctx.main, x).vector_init(), *operands)
        return stream.vector_final().commit_trim().commit().to_hbm(ctx.tdma, result)

    return kernel(x, x if v is None else v)


def elementwise(body, x, v=None, tag=TagMode.Zero):
    def tagged(stream, *operands):
        return body(stream.vector_intra_slice_tag(tag), *operands)

    return run(tagged, x, m[S, A, W], S, A, W, m[S, A, W], v)


def narrowed(body):
    return lambda stream, *operands: body(stream.vector_narrow_split(), *operands).vector_widen_concat()


def same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
