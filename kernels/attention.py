"""One decoding step of grouped-query attention, over keys and values that stay in HBM."""

from typing import Annotated

from rngd_jit import (
    ArgumentError,
    ClipBinaryOpF32,
    Context,
    DmTensor,
    FpBinaryOp,
    FpMulAlu,
    FpTernaryOp,
    FpUnaryOp,
    HbmTensor,
    InterSliceReduceOpF32,
    IntraSliceReduceOpF32,
    Kernel,
    LaneMode,
    Padding,
    TagMode,
    VrfTensor,
    axes,
    bf16,
    device,
    i32,
    m,
    pad,
)

from ._common import DM_WORD, FLIT, LANES, SLICES, ceil_div, check_sizes, factory, round_up

_FLIT = bf16.elements(FLIT)
_WORD = bf16.elements(DM_WORD)
_HUGE = 1e30
_MOST_TOKENS = 1024
_MOST_CELLS = 64 << 10
"""Of one slice's keys, and of its scores. Keys, values and two sets of scores must fit DM together."""


def _power_of_two(size: int) -> int:
    """The least that holds `size`, and at least 2."""
    return max(2, 1 << (size - 1).bit_length())


class CachedAttention:
    """The layouts and the body of `attention`, for a kernel that fuses it with other work.

    Its axes are `G` (key heads), `R` (the query heads that share one) and `D` (a head, padded to 16).
    `cache` and `mask` are the mappings of those arguments in HBM.
    """

    def __init__(self, heads: int, kv_heads: int, head_size: int, capacity: int) -> None:
        check_sizes(heads=heads, kv_heads=kv_heads, head_size=head_size, capacity=capacity)
        if heads % kv_heads:
            raise ArgumentError(f"heads must be a multiple of kv_heads, {kv_heads}, not {heads}")
        group, width = heads // kv_heads, round_up(head_size, _FLIT)
        for name, size, most in (
            ("kv_heads", kv_heads, SLICES // 2),
            ("heads / kv_heads", group, 32),
            ("head_size", head_size, 512),
        ):
            if size > most:
                raise ArgumentError(f"{name} may be at most {most}, not {size}")

        # Each key head has a ring of slices, and each of those a stretch of the cache.
        places = _power_of_two(kv_heads)
        room = SLICES // places
        ring = min(room, _power_of_two(ceil_div(capacity, _FLIT)))
        stretch = round_up(ceil_div(capacity, ring), _FLIT)
        queries = round_up(group, LANES)
        longest = min(_MOST_TOKENS, _MOST_CELLS // max(width, 4 * queries) // _FLIT * _FLIT)
        if stretch > longest:
            raise ArgumentError(
                f"with {kv_heads} key heads of {head_size}, capacity may be at most {room * longest:,}, not "
                f"{capacity:,}; launch it on fewer heads at a time"
            )

        self.G, self.R, self.D = axes(G=kv_heads, R=group, D=width)
        self._S, self._L, self._Copy = axes(S=ring, L=stretch, Copy=ring)
        T, E = axes(T=capacity, E=head_size)
        self._scale = head_size**-0.5
        self._Queries = pad(self.R, queries)
        self._Slots = pad(T, ring * stretch)
        # Zeros in the padding add nothing to a sum, and in the mask they hide it.
        self._Head = pad(E, width, Padding.Zero)
        self.mask = pad(T, ring * stretch, Padding.Zero)
        self.cache = m[self.G, self.mask, self._Head]
        self._cluster, within = pad(self.G, places).split(places // 2)
        self._rings = m[within, pad(1, room // ring)]
        self._all, self._first = m[self._rings, self._S], m[self._rings, pad(1, ring)]

    def step(
        self,
        ctx: Context,
        q: HbmTensor | DmTensor,
        k: HbmTensor | DmTensor,
        v: HbmTensor | DmTensor,
        slot: HbmTensor,
        mask: HbmTensor,
        keys: HbmTensor,
        values: HbmTensor,
    ) -> DmTensor:
        """Stores bf16 `k[G, D]` and `v[G, D]`, and gives what `q[G, R, D]` attends to, in that shape."""
        G, S, L, D = self.G, self._S, self._L, self.D
        offset = self._offset(ctx, slot)
        loaded = []
        for row, cache in ((k, keys), (v, values)):
            new = DmTensor.new(bf16, self._cluster, self._first, m[D])
            row.to_dm_view(ctx.tdma, new)
            new.dma_scatter(offset, cache.reshape(m[G, self._Slots, D]))
            loaded.append(cache.reshape(m[G, S, L, D]).to_dm(ctx.tdma, self._cluster, self._all, m[L, D]))
        scores = self._scores(ctx, q, loaded[0], self._ceilings(ctx, mask))
        return self._average(ctx, self._weights(ctx, scores), loaded[1])

    def _offset(self, ctx: Context, slot: HbmTensor) -> HbmTensor:
        """A scatter takes its row in bytes. Floats saturate, where integers could wrap into range."""
        return (
            ctx.main.begin(slot.to_dm(ctx.tdma, pad(1, 2), pad(1, SLICES // 2), pad(1, 2)))
            .fetch(m[1], pad(1, 2))
            .collect()
            .vector_init()
            .vector_intra_slice_tag(TagMode.Zero)
            .vector_fxp_to_fp(31)
            .vector_narrow_trim()
            .vector_fp_binary(FpBinaryOp.MulF(FpMulAlu.Mul0), float(bf16.nbytes(self.D.size)))
            .vector_widen_pad()
            .vector_fp_to_fxp(31)
            .vector_final()
            .commit_trim()
            .commit()
            .to_hbm(ctx.tdma, m[1])
        )

    def _ceilings(self, ctx: Context, mask: HbmTensor) -> VrfTensor:
        """What a score is clipped to: far above any where the mask is 1, and far below where it is 0."""
        L = self._L
        return (
            ctx.sub.begin(mask.reshape(m[self._S, L]).to_dm(ctx.tdma, self._cluster, self._all, m[L]))
            .fetch(L / 8, L % 8)
            .collect()
            .vector_init()
            .vector_intra_slice_tag(TagMode.Zero)
            .vector_fxp_to_fp(31)
            .vector_narrow_split()
            .vector_fp_ternary(FpTernaryOp.FmaF, (2 * _HUGE, -_HUGE))
            .vector_widen_concat()
            .vector_final()
            .to_vrf()
        )

    def _scores(self, ctx: Context, q: HbmTensor | DmTensor, keys: DmTensor, ceilings: VrfTensor) -> DmTensor:
        L, D, (Round, Lane) = self._L, self.D, self._Queries.split(LANES)
        copies = DmTensor.new(bf16, self._cluster, self._all, m[self._Queries, D])
        q.to_dm_view(ctx.tdma, copies)
        queries = ctx.sub.begin(copies).fetch(m[Lane, Round], m[D]).collect().to_trf(Lane)
        return (
            ctx.main.begin(keys)
            .fetch(m[Round, L, D / _FLIT], D % _FLIT)
            .collect()
            .contract_outer(queries)
            .contract_packet(m[1])
            .contract_time(m[Round, L])
            .contract_lane(LaneMode.Interleaved)
            .vector_init()
            .vector_intra_slice_tag(TagMode.Zero)
            .vector_narrow_split()
            .vector_fp_binary(FpBinaryOp.MulF(FpMulAlu.Mul0), self._scale)
            .vector_widen_concat()
            .vector_clip(ClipBinaryOpF32.Min, ceilings)
            .vector_final()
            .commit_trim(Lane)
            .commit()
        )

    def _reduce(
        self, ctx: Context, x: DmTensor, within: IntraSliceReduceOpF32, across: InterSliceReduceOpF32
    ) -> DmTensor:
        """Over the whole cache, with the result in every slice of the ring."""
        Round, Lane = self._Queries.split(LANES)
        return (
            ctx.main.begin(x)
            .fetch(m[Round, self._L], Lane)
            .collect()
            .vector_init()
            .vector_intra_slice_tag(TagMode.Zero)
            .vector_narrow_split()
            .vector_intra_slice_reduce(within, self._L)
            .vector_widen_concat()
            .vector_inter_slice_reduce(across, m[self._rings, self._Copy])
            .vector_final()
            .commit_trim(Lane)
            .commit()
        )

    def _weights(self, ctx: Context, scores: DmTensor) -> DmTensor:
        """The numerators of the softmax."""
        Round, Lane = self._Queries.split(LANES)
        best = self._reduce(ctx, scores, IntraSliceReduceOpF32.Max, InterSliceReduceOpF32.Max)
        best = best.reshape(self._cluster, self._all, self._Queries)
        peak = ctx.sub.begin(best).fetch(Round, Lane).collect().to_vrf()
        return (
            ctx.main.begin(scores)
            .fetch(m[Round, self._L], Lane)
            .collect()
            .vector_init()
            .vector_intra_slice_tag(TagMode.Zero)
            .vector_narrow_split()
            .vector_fp_binary(FpBinaryOp.SubF, peak)
            .vector_fp_unary(FpUnaryOp.Exp)
            .vector_widen_concat()
            .vector_final()
            .commit_trim(Lane)
            .commit()
        )

    def _average(self, ctx: Context, weights: DmTensor, values: DmTensor) -> DmTensor:
        L, D, (Round, Lane) = self._L, self.D, self._Queries.split(LANES)
        # From SDK 0.7 a packet cannot stride through DM, so the transpose engine brings the tokens together.
        turned = (
            ctx.main.begin(weights)
            .fetch(m[Round, L], Lane)
            .collect()
            .cast(bf16)
            .transpose(m[Round, L / _WORD, Lane], pad(L % _WORD, _FLIT))
            .commit_trim()
            .commit(m[Round, Lane, L])
        )
        stationary = ctx.sub.begin(turned).fetch(m[Lane, Round], L).collect().to_trf(Lane)
        sums = self._reduce(ctx, weights, IntraSliceReduceOpF32.Add, InterSliceReduceOpF32.Add)
        sums = sums.reshape(self._cluster, self._first, self._Queries)
        total = ctx.sub.begin(sums).fetch(Round, Lane).collect().to_vrf()
        # The TRF repeats one weight across a packet, so the values need no transpose.
        return (
            ctx.main.begin(values)
            .fetch(m[Round, D / _FLIT, L], D % _FLIT)
            .collect()
            .contract_outer(stationary)
            .contract_packet(D % _FLIT)
            .contract_time(m[Round, D / _FLIT])
            .contract_lane(LaneMode.Sequential)
            .vector_init()
            .vector_inter_slice_reduce(InterSliceReduceOpF32.Add, self._first)
            .vector_intra_slice_tag(TagMode.Zero)
            .vector_narrow_split()
            .vector_fp_div(total)
            .vector_widen_concat()
            .vector_final()
            .cast(bf16)
            .commit_trim()
            .commit(m[self._Queries, D])
        )


@factory
def attention(heads: int = 32, kv_heads: int = 8, head_size: int = 128, capacity: int = 4096) -> Kernel:
    """`kernel(q, k, v, slot, mask, keys, values)`: one token's attention, in bf16 with f32 sums.

    It writes `k` and `v`, both `[kv_heads, head_size]`, to row `slot` of the caches `keys` and `values`, both
    `[kv_heads, capacity, head_size]`. Then `q[heads, head_size]` attends to the rows where the i32
    `mask[capacity]` is 1 and not 0; consecutive heads share a key head. Hidden rows must be finite: start
    from `dev.zeros(bf16, CachedAttention(...).cache)`.
    """
    plan = CachedAttention(heads, kv_heads, head_size, capacity)
    G, R, D, Head = plan.G, plan.R, plan.D, plan._Head
    H, E = axes(H=heads, E=head_size)

    @device()
    def attention(
        ctx: Context,
        q: Annotated[HbmTensor, bf16, m[H, Head]],
        k: Annotated[HbmTensor, bf16, m[G, Head]],
        v: Annotated[HbmTensor, bf16, m[G, Head]],
        slot: Annotated[HbmTensor, i32, pad(1, 2)],
        mask: Annotated[HbmTensor, i32, plan.mask],
        keys: Annotated[HbmTensor, bf16, plan.cache],
        values: Annotated[HbmTensor, bf16, plan.cache],
    ) -> HbmTensor:
        q, k, v = q.reshape(m[G, R, D]), k.reshape(m[G, D]), v.reshape(m[G, D])
        attended = plan.step(ctx, q, k, v, slot, mask, keys, values)
        return attended.to_hbm(ctx.tdma, m[G, R, D]).reshape(m[H, pad(E, D.size)])

    return attention
