"""Grouped-query attention: one decoding step over caches that stay in HBM, or a whole prompt."""

from math import inf
from typing import Annotated

from rngd_jit import (
    ArgumentError,
    Branched,
    Cmp,
    Context,
    DmTensor,
    FpBinaryOp,
    FpMulAlu,
    HbmTensor,
    Kernel,
    Mapping,
    Padding,
    TagGuard,
    TagMode,
    axes,
    bf16,
    device,
    i32,
    m,
    pad,
)
from rngd_jit.chip import SLICES_PER_CHIP, SLICES_PER_CLUSTER
from rngd_jit.origin import block

from . import ops
from ._common import ceil_div, check_sizes, factory, padded, round_up
from ._tiling import dealt
from .ops._attention_loops import Operands
from .ops._attention_plan import FLIT_CELLS, Problem
from .ops._counting import tagged, where
from .ops._cutting import CLUSTERS
from .ops.attending import attended, candidates, check_head
from .ops.moving import Tensor


def _group(heads: int, kv_heads: int) -> int:
    if heads % kv_heads:
        raise ArgumentError(f"heads must be a multiple of kv_heads, {kv_heads}, not {heads}")
    return heads // kv_heads


class CachedAttention:
    """The layouts and the body of `attention`, for a kernel that fuses it with other work.

    Its axes are `G` (key heads), `R` (the query heads that share one) and `D` (a head, padded to 16).
    `cache` and `mask` are the mappings of those arguments in HBM.
    """

    def __init__(self, heads: int, kv_heads: int, head_size: int, capacity: int) -> None:
        check_sizes(heads=heads, kv_heads=kv_heads, head_size=head_size, capacity=capacity)
        group, width = _group(heads, kv_heads), round_up(head_size, FLIT_CELLS)
        check_head(head_size)
        # Whole chunks need no clearing, and every release of the SDK can move them.
        slots = round_up(capacity, candidates(Problem(kv_heads, group, capacity, width))[0].chunk)
        self.G, self.R, self.D, self._Slot = axes(G=kv_heads, R=group, D=width, Slot=slots)
        T, E = axes(T=capacity, E=head_size)
        self._scale, self._capacity = head_size**-0.5, T.size
        # Zeros in the padding add nothing to a sum, and in the mask they hide it.
        self._Head = pad(E, width, Padding.Zero)
        self.mask = pad(T, slots, Padding.Zero)
        self.cache = m[self.G, self.mask, self._Head]

    @block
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
        averages = self._step(ctx, q, k, v, slot, mask, keys, values)
        if isinstance(averages, DmTensor):
            return averages
        cluster, slice, Some = self._spread()
        return averages.to_dm(ctx.tdma, cluster, slice, m[Some, self.R, self.D])

    def _spread(self) -> tuple[Mapping, Mapping, Mapping]:
        """Key heads over the clusters, over the slices, and in each slice."""
        Slices, Some = padded(self.G, SLICES_PER_CHIP).split(ceil_div(self.G.size, SLICES_PER_CHIP))
        return *dealt(Slices), Some

    def _step(
        self,
        ctx: Context,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        slot: HbmTensor,
        mask: HbmTensor,
        keys: HbmTensor,
        values: HbmTensor,
    ) -> Tensor:
        offset, (cluster, slice, Some) = self._offset(ctx, slot), self._spread()
        for row, cache in ((k, keys), (v, values)):
            new = DmTensor.new(bf16, cluster, slice, m[Some, self.D])
            row.to_dm_view(ctx.tdma, new)
            if self._capacity > 1:
                rows = cache.view_mut().scatter(self.mask).by_byte_offsets(offset)
                rows.from_dm(ctx.tdma, new.reshape(cluster, slice, m[Some, self._Head]))
                continue
            # A scatter needs two rows, so this one only checks the slot.
            spare = HbmTensor.new(bf16, m[self.G, self._Slot, self.D])
            spare.view_mut().scatter(self._Slot).by_byte_offsets(offset).from_dm_view(ctx.tdma, new)
            new.to_hbm_view(ctx.tdma, cache.reshape(m[self.G, pad(1, self._Slot.size), self.D]))
        keys, values = (cache.reshape(m[self.G, self._Slot, self.D]) for cache in (keys, values))
        given = Operands(q, keys, values, mask.reshape(self._Slot))
        return attended(ctx, given, self._Slot, self.D, self._scale, is_even=True)

    def _offset(self, ctx: Context, slot: HbmTensor) -> HbmTensor:
        """A scatter takes its row in bytes. Floats saturate, where integers could wrap into range."""
        Word, in_padding = pad(1, 2), TagMode.Comparison([Cmp.Greater(self._capacity - 1), *[Cmp.False_] * 3])
        factor = Branched.imm(where(0), inf).imm(TagGuard.all(), float(bf16.nbytes(self.D.size)))
        return (
            tagged(
                ctx.main,
                slot.to_dm(ctx.tdma, pad(1, CLUSTERS), pad(1, SLICES_PER_CLUSTER), Word),
                m[1],
                Word,
                in_padding,
            )
            .vector_fxp_to_fp(31)
            .vector_narrow_trim()
            .vector_fp_binary(FpBinaryOp.MulF(FpMulAlu.Mul0), factor)
            .vector_widen_pad()
            .vector_fp_to_fxp(31)
            .vector_final()
            .commit_trim()
            .commit()
            .to_hbm(ctx.tdma, m[1])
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

    @device(macs=2 * H.size * capacity * E.size)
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
        averages = plan._step(ctx, q, k, v, slot, mask, keys, values)
        return ops.store(ctx, averages, m[G, R, D]).reshape(m[H, pad(E, D.size)])

    return attention


@factory
def causal_attention(tokens: int = 1024, heads: int = 32, kv_heads: int = 8, head_size: int = 128) -> Kernel:
    """`kernel(q, k, v)`: each token's attention to itself and to those before it, in bf16 with f32 sums.

    `q` and the result are `[tokens, heads, head_size]`, and `k` and `v` have `kv_heads`; consecutive heads
    share a key head. `v` must be finite.
    """
    check_sizes(tokens=tokens, heads=heads, kv_heads=kv_heads, head_size=head_size)
    T, H, G, R, D = axes(T=tokens, H=heads, G=kv_heads, R=_group(heads, kv_heads), D=head_size)
    check_head(head_size)
    candidates(Problem(G.size, R.size, T.size, D.size, is_causal=True))

    @device(macs=T.size * (T.size + 1) * H.size * D.size)
    def causal_attention(
        ctx: Context,
        q: Annotated[HbmTensor, bf16, m[T, H, D]],
        k: Annotated[HbmTensor, bf16, m[T, G, D]],
        v: Annotated[HbmTensor, bf16, m[T, G, D]],
    ) -> HbmTensor:
        averages = ops.causal_attention(ctx, q.reshape(m[T, G, R, D]), k, v, tokens=T, head=D)
        return ops.store(ctx, averages, m[T, G, R, D]).reshape(m[T, H, D])

    return causal_attention
