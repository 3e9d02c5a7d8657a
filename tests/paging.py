"""Small kernels that work on one page at a time, for tests of loops, branches and runtime scalars."""

from typing import Annotated

import numpy as np

from rngd_jit import FxpBinaryOp, HbmScalar, HbmTensor, TagMode, axes, device, i32, m

P, S, W = axes(P=6, S=64, W=64)
Pages = Annotated[HbmTensor, i32, m[P, S, W]]
Number = Annotated[HbmScalar, i32]
X = np.arange(6 * 64 * 64, dtype=np.int32).reshape(6, 64, 64)


def load(ctx, x, page):
    return x.tile(page, P, 1).to_dm(ctx.tdma, m[1], S, W)


def store(ctx, tensor, out, page):
    tensor.to_hbm_view(ctx.tdma, out.tile(page, P, 1))


def plus(ctx, tensor, operand=1):
    """A stream that is ready to commit."""
    stream = ctx.main.begin(tensor).fetch(m[1], W).collect().vector_init()
    added = stream.vector_intra_slice_tag(TagMode.Zero).vector_fxp(FxpBinaryOp.AddFxp, operand)
    return added.vector_final().commit_trim()


def kernel_of(body):
    """A kernel that calls `body(ctx, x, n, out)`."""

    @device(pe=1)
    def kernel(ctx, x: Pages, n: Number, out: Pages):
        body(ctx, x, n, out)

    return kernel


@device(pe=1)
def every_page(ctx, x: Pages, out: Pages):
    for p in ctx.range(P.size):
        store(ctx, plus(ctx, load(ctx, x, p)).commit(), out, p)


@device(pe=1)
def live_pages(ctx, x: Pages, live: Number, out: Pages):
    count = live.to_spm(ctx.tdma)
    for p in ctx.range(P.size):
        with ctx.when(p < count), ctx.span("page"):
            store(ctx, plus(ctx, load(ctx, x, p)).commit(), out, p)


@device(pe=1)
def page_before(ctx, x: Pages, end: Number):
    return load(ctx, x, end.to_spm(ctx.tdma) - 100).to_hbm(ctx.tdma, m[S, W])
