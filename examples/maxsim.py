"""MaxSim, the scoring step of late-interaction retrieval, in INT8. docs/tuning.md tunes it step by step.

For each document and query token, the best match among the document's tokens:

    score[d, q] = max over t of sum over k of docs[d, t, k] * query[q, k]
"""

from typing import Annotated

from rngd_jit import (
    Context,
    HbmTensor,
    IntraSliceReduceOpI32,
    LaneMode,
    SwitchConfig,
    TagMode,
    axes,
    device,
    i8,
    i32,
    m,
    resize,
)


def maxsim(switch=False, reuse=1, tile=8, docs_per_slice=8, tokens=128):
    """The kernel, with one argument for each step of the tuning.

    `switch` broadcasts the query with the switch, and not by DMA. `reuse` is how many TRF rows each packet
    meets: 1, 2 or 4. `tile` is how many documents a slice loads and scores at a time.
    """
    S, D, T, Q, K = axes(S=512, D=docs_per_slice, T=tokens, Q=256, K=256)
    Cluster, Slice = m[S / 256], m[S % 256]
    Lane, Row = m[Q % 8], m[Q / 8]
    Group, Reused = m[Q / (8 * reuse)], m[Q / 8 % reuse]

    def load_query(ctx, query):
        if switch:
            rows = query.to_dm(ctx.tdma, Cluster, m[Lane, Row], m[K])
            ring = SwitchConfig.Broadcast01(slice1=256, slice0=1, time0=8)
            stream = ctx.main.begin(rows).fetch(m[K / 32], m[K % 32])
            return stream.switch(ring, Slice, m[Lane, Row, K / 32]).collect().to_trf(Lane)
        copies = query.to_dm(ctx.tdma, Cluster, Slice, m[Q, K])
        return ctx.sub.begin(copies).fetch(m[Lane, Row], m[K]).collect().to_trf(Lane)

    def score(ctx, docs, query, Doc):
        return (
            ctx.main.begin(docs)
            .fetch(m[Doc, Group, T, K / 32], m[K % 32])
            .collect()
            .contract_outer(query, m[Doc, Group, T, K / 64, Reused], m[K % 64])
            .contract_packet(m[1])
            .contract_time(m[Doc, Group, T, Reused])
            .contract_lane(LaneMode.Interleaved)
            .vector_init()
            .vector_intra_slice_tag(TagMode.Zero)
            .vector_narrow_split()
            .vector_intra_slice_reduce(IntraSliceReduceOpI32.Max, T)
            .vector_widen_concat()
            .vector_final()
            .commit_trim()
            .commit(m[Doc, Q])
        )

    @device()
    def maxsim(
        ctx: Context,
        docs: Annotated[HbmTensor, i8, m[S, D, T, K]],
        query: Annotated[HbmTensor, i8, m[Q, K]],
    ) -> HbmTensor:
        scores = HbmTensor.new(i32, m[S, D, Q])
        with ctx.span("query"):
            query_trf = load_query(ctx, query)
        Doc = m[resize(D, tile)]
        for first in range(0, docs_per_slice, tile):
            loaded = docs.tile(first, D, tile).to_dm(ctx.tdma, Cluster, Slice, m[Doc, T, K])
            with ctx.span("score"):
                best = score(ctx, loaded, query_trf, Doc)
            best.to_hbm_view(ctx.tdma, scores.tile(first, D, tile))
        return scores

    return maxsim
