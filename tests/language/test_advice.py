"""The mistakes of a first kernel: each error says what to change."""

import numpy as np
import pytest

from rngd_jit import (
    ClipBinaryOpF32,
    Cmp,
    HbmTensor,
    IntraSliceReduceOpF32,
    KernelError,
    TagMode,
    axes,
    f32,
    i8,
    i32,
    m,
    pad,
)
from tests.language.tracing import S, dm, flits, refused, traced

M, K, N, T = axes(M=4, K=200, N=8, T=4)


def tagged(ctx):
    return flits(ctx.main, f32, M, N).vector_init().vector_intra_slice_tag(TagMode.Zero)


def product(ctx, row, step):
    trf = flits(ctx.sub, i8, N, row).to_trf(N)
    wide = pad(K, 256)
    return flits(ctx.main, i8, M, row).contract_outer(trf, m[M, wide / step], wide % step)


def one_cell(ctx, element):
    flits(ctx.main, f32, m[1], pad(1, 2)).commit_trim().commit_view(dm(f32, element).tile(1, T, 1))


MISTAKES = {
    "all its digits from one padded mapping": lambda ctx: K % 32,
    "a pass with transpose": lambda ctx: HbmTensor.new(i8, m[K, N]).to_dm(ctx.tdma, m[1], S, m[N, K]),
    "use pad(m[K % 8], 32)": lambda ctx: flits(ctx.main, i8, K, N).transpose(m[K / 8, N], K % 8),
    "leave the outer digits in time": lambda ctx: flits(ctx.main, i8, K, N).transpose(N, K),
    "start fetch's time with m[N]": lambda ctx: flits(ctx.sub, i8, K, N).to_trf(N),
    "has 7; pad it to 8 flits in fetch": lambda ctx: product(ctx, K, 64),
    "ends in to_trf makes one": lambda ctx: flits(ctx.main, i8, M, K).contract_outer(dm(i8, m[N, K])),
    "to_dm and then to_spm": lambda ctx: HbmTensor.new(i8, m[K, N]).gather(K).by_positions(dm(i32, T)),
    "compare that with 0 in a second pass": lambda ctx: Cmp.Equal(flits(ctx.sub, f32, M, N).to_vrf()),
    "not [Cmp.Less(0.5)]; fill the rest with Cmp.False_": lambda ctx: TagMode.Comparison([Cmp.Less(0.5)]),
    "put vector_narrow_split before it": lambda ctx: tagged(ctx).vector_intra_slice_reduce(
        IntraSliceReduceOpF32.Max, N
    ),
    "tag it in a second pass": lambda ctx: tagged(ctx).vector_intra_slice_tag(TagMode.Zero),
    "not an array; a kernel has no": lambda ctx: tagged(ctx).vector_clip(ClipBinaryOpF32.Add, np.arange(8)),
    "end the target with that packet": lambda ctx: one_cell(ctx, T),
}


@pytest.mark.parametrize("advice", MISTAKES)
def test_an_error_says_what_to_change(advice):
    refused(MISTAKES[advice], KernelError, advice)


def test_the_advice_works():
    traced(lambda ctx: product(ctx, pad(K, 256), 64))
    assert traced(lambda ctx: one_cell(ctx, m[T, pad(1, 2)]))


def test_a_subscript_points_to_tile_and_gather():
    with pytest.raises(TypeError, match=r"use tile.* or gather"):
        traced(lambda ctx: dm(i8, K)[3])
    with pytest.raises(TypeError, match="not iterable"):
        traced(lambda ctx: iter(dm(i8, K)))
