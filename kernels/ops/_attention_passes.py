"""The passes of attention: an online softmax over chunks of keys, for the queries that wait in the TRFs.

Queries lie across the lanes, and keys and values stream past them. Every axis here is a plan's own, with all
of its cells live: a key that is padding is zero and hidden, and a query that is padding is never read.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf, log

from rngd_jit import (
    Axis,
    BinaryArgMode,
    Branched,
    ClipBinaryOpF32,
    Cmp,
    CollectTensor,
    Context,
    ContractTensor,
    DmTensor,
    FpBinaryOp,
    FpMulAlu,
    FpTernaryOp,
    FpUnaryOp,
    InterSliceReduceOpF32,
    IntraSliceReduceOpF32,
    LaneMode,
    LogicBinaryOpF32,
    LogicBinaryOpI32,
    Mapping,
    Stash,
    SwitchConfig,
    TagMode,
    TrfTensor,
    VectorBranchTensor,
    VectorFinalTensor,
    VectorFpTensor,
    VrfTensor,
    axes,
    bf16,
    f32,
    i32,
    m,
    pad,
)
from rngd_jit.chip import DM_WORD_BYTES, LANES, SLICES_PER_CLUSTER
from rngd_jit.language.vector.chain import FromClip
from rngd_jit.timing.models import SILICON

from .._common import ceil_div, padded
from .._tiling import power_of_two
from .._vector import WAYS, floats
from ._attention_plan import FLIT_CELLS, OWN_ROWS, Plan
from ._counting import renamed, tagged, where
from ._cutting import CLUSTERS

OWN = i32.range[0]
"""In a mask, it marks a copy of the token's own key."""

_HIDDEN = -1e30
"""Added to a hidden score. It is finite, so that a chunk with nothing to show has a peak."""
_MUL = FpBinaryOp.MulF(FpMulAlu.Mul0)
_WORD = pad(1, f32.elements(DM_WORD_BYTES))
_WORD_CELLS = bf16.elements(DM_WORD_BYTES)
_FEW_WEIGHTS = _WORD_CELLS * (SILICON.pass_cycles + SILICON.contraction_cycles)
"""Sub adds up so many before a contraction has started."""

Masking = Callable[[ContractTensor], ContractTensor | VectorFinalTensor]


class Layout:
    """A plan's mappings."""

    def __init__(self, plan: Plan, scale: float) -> None:
        self.plan, self.scale = plan, scale
        self.Query, self.Col, self.Ring, self.Part = axes(
            Query=plan.queries, Col=plan.width, Ring=plan.ring, Part=plan.parts
        )
        Head, Side = axes(Head=plan.heads, Side=CLUSTERS)
        cluster, self.heads = self.spread(Head)
        self.cluster = Side if plan.across in ("tokens", "keys") else cluster
        self.slice = m[self.heads, self.Ring, self.Part]
        self.firsts = m[self.heads, self.Ring, pad(1, plan.parts)]
        """The slices that hold the results."""

    def spread(self, heads: Mapping) -> tuple[Mapping, Mapping]:
        """The Cluster mapping and the outer part of Slice. Heads lie apart, so that more DMA engines work."""
        plan = self.plan
        cluster, within = pad(heads, power_of_two(plan.heads)).split(plan.places)
        idle = SLICES_PER_CLUSTER // (plan.places * plan.ring * plan.parts)
        return pad(cluster, CLUSTERS), m[within, pad(1, idle)]

    def shared_out(self, queries: Mapping) -> tuple[Mapping, Mapping]:
        """A slice's queries over its parts, and in each."""
        return padded(queries, self.plan.parts).split(ceil_div(queries.size, self.plan.parts))

    def new(self, element: Mapping) -> DmTensor:
        return DmTensor.new(f32, self.cluster, self.slice, element)

    def own(self, x: DmTensor, element: Mapping) -> DmTensor:
        """`x` under the plan's names."""
        return x.reshape(self.cluster, self.slice, element)

    def keys(self, share: int) -> tuple[Axis, Mapping]:
        """Those that pass a slice, in that order, and the same as they lie along its ring."""
        (Key,) = axes(Key=share * self.plan.ring)
        return Key, m[Key % self.plan.ring, Key / self.plan.ring]

    def bias(self, ctx: Context, mask: DmTensor, share: int) -> Masking:
        """Hides the keys whose i32 `mask` is 0, and lets the copies of the token's own count as one."""
        plan, Lying = self.plan, padded(self.keys(share)[1], WAYS)
        tests = TagMode.Comparison([Cmp.Equal(0), Cmp.Equal(OWN), Cmp.False_, Cmp.False_])
        thinned = -log(OWN_ROWS * plan.loaders) / self.scale
        biases = (
            tagged(ctx.sub, self.own(mask, self.keys(share)[1]), *Lying.split(WAYS), tests)
            .vector_logic(LogicBinaryOpI32.BitAnd, 0)
            .vector_reinterpret(f32)
            .vector_clip(ClipBinaryOpF32.Add, Branched.imm(where(0), _HIDDEN).imm(where(1), thinned))
            .vector_final()
            .to_vrf()
        )
        return lambda scores: (
            scores.vector_init()
            .vector_intra_slice_tag(TagMode.Zero)
            .vector_clip(ClipBinaryOpF32.Add, biases)
            .vector_final()
        )

    def horizon(self, ctx: Context, numbers: DmTensor, tokens: DmTensor, share: int, ahead: int) -> Masking:
        """Hides the keys that come after a query's token.

        `numbers` counts from 0, and `tokens` has each query's place in its block, doubled if it is a slice's
        only one. The first key is `ahead` of the block's start.
        """
        Lying, unit = self.keys(share)[1], 2.0 if self.plan.each == 1 else 1.0
        places = (
            tagged(ctx.sub, renamed(numbers, Lying), *padded(Lying, WAYS).split(WAYS))
            .vector_fxp_to_fp(31)
            .vector_narrow_split()
            .vector_fp_ternary(FpTernaryOp.FmaF, (unit, unit * (ahead - 0.5)))
            .vector_widen_concat()
            .vector_final()
            .to_vrf()
        )
        askers = (
            tagged(ctx.sub, tokens, *padded(tokens.element, WAYS).split(WAYS))
            .vector_fxp_to_fp(31)
            .vector_final()
            .to_vrf()
        )
        # The scores wait in the stash while the stream works out their ceilings, of either infinity.
        return lambda scores: (
            scores.vector_init()
            .vector_intra_slice_tag(TagMode.Zero)
            .vector_stash()
            .vector_logic_with_mode(LogicBinaryOpF32.BitOr, BinaryArgMode.Mode11, askers)
            .vector_narrow_split()
            .vector_fp_binary(FpBinaryOp.SubF, places)
            .vector_fp_binary(_MUL, inf)
            .vector_widen_concat()
            .vector_clip(ClipBinaryOpF32.Min, Stash)
            .vector_final()
        )


class Softmax:
    """Some queries' running state: the peak of their scores, and their totals and sums relative to it."""

    def __init__(self, ctx: Context, layout: Layout, queries: DmTensor, chunks: int) -> None:
        self._is_alone = chunks == 1
        self._ctx, self._layout, self._plan = ctx, layout, layout.plan
        Query, Col = layout.Query, layout.Col
        self._scale = layout.scale
        self._Round, self._Lane = Query.split(min(Query.size, LANES))
        self._Lanes = pad(self._Lane, LANES)
        self._queries = self._stationary(layout.own(queries, m[Query, Col]), Col)
        self._peaks = layout.new(m[self._Round, self._Lanes])
        self._totals, self._sums = layout.new(m[Query, _WORD]), layout.new(m[Query, Col])

    def _stationary(self, x: DmTensor, row: Mapping) -> TrfTensor:
        return self._ctx.main.begin(x).fetch(m[self._Lane, self._Round], row).collect().to_trf(self._Lane)

    def take(self, keys: DmTensor, values: DmTensor, masking: Masking | None, is_first: bool) -> None:
        """One chunk. Each slice has some rows of `keys` and of `values`."""
        ctx, layout, Query = self._ctx, self._layout, self._layout.Query
        Key, _ = layout.keys(keys.element.size // layout.Col.size)
        scores = self._scores(keys, Key, masking)
        before = None if is_first else self._operand(self._peaks, self._Round, self._Lanes)
        self._raise_peaks(scores, Key, before)
        weights = self._weights(scores, Key)
        stationary = self._stationary(weights, padded(Key, FLIT_CELLS))
        totals = self._added_up(weights, stationary, Key)
        if before is None:
            totals.vector_final().commit_trim(_WORD).commit_view(self._totals)
            self._mix(stationary, values, Key, self._sums)
            return

        # What earlier chunks gave shrinks by as much as the peak has risen.
        risen = tagged(ctx.sub, self._peaks, self._Round, self._Lanes).vector_narrow_split()
        fall = self._exp(
            risen.vector_fp_binary_with_mode(FpBinaryOp.SubF, BinaryArgMode.Mode10, before)
        ).to_vrf()
        old = tagged(ctx.sub, self._totals, Query, _WORD).vector_narrow_trim().vector_fp_binary(_MUL, fall)
        raised = totals.vector_clip(ClipBinaryOpF32.Add, old.vector_widen_pad().vector_final().to_vrf())
        raised.vector_final().commit_trim(_WORD).commit_view(self._totals)
        Steps, Packet = self._sums.element.split(WAYS)
        old = tagged(ctx.sub, self._sums, Steps, Packet).vector_narrow_split().vector_fp_binary(_MUL, fall)
        faded = old.vector_widen_concat().vector_final().commit_trim().commit()
        self._mix(stationary, values, Key, fresh := layout.new(self._sums.element))
        (Both,) = axes(Both=2)
        pair = ctx.main.begin_interleaved(faded, fresh, Both).fetch(m[Steps, Both], Packet).collect()
        both = pair.vector_init().vector_intra_slice_unzip(Both).vector_clip_zip(ClipBinaryOpF32.Add)
        both.vector_final().commit_trim().commit_view(self._sums)

    def _added_up(self, weights: DmTensor, stationary: TrfTensor, Key: Axis) -> FromClip:
        """Each query's weights. Where merges keep Sub busy, many are contracted with ones instead."""
        ctx, layout, Query = self._ctx, self._layout, self._layout.Query
        if self._is_alone or Key.size % FLIT_CELLS or Query.size * Key.size <= _FEW_WEIGHTS:
            Steps, Packet = padded(Key, WAYS).split(WAYS)
            widened = ctx.sub.begin(weights).fetch(m[Query, Steps], Packet).fetch_cast(f32).collect()
            return (
                floats(widened)
                .vector_intra_slice_reduce(IntraSliceReduceOpF32.Add, Key, Query)
                .vector_widen_pad()
            )
        Steps, Packet = Key.split(FLIT_CELLS)
        ones = DmTensor.new(bf16, layout.cluster, layout.slice, Packet)
        ones.memset(1, ctx.sub)
        return (
            ctx.main.begin(ones)
            .fetch(m[self._Round, Steps], Packet)
            .collect()
            .contract_outer(stationary)
            .contract_packet(m[1])
            .contract_time(self._Round)
            .contract_lane(LaneMode.Sequential)
            .vector_init()
            .vector_intra_slice_tag(TagMode.Zero)
        )

    def _operand(self, x: DmTensor, time: Mapping, packet: Mapping) -> VrfTensor:
        return self._ctx.sub.begin(x).fetch(time, packet).collect().to_vrf()

    def _exp(self, differences: VectorFpTensor) -> VectorFinalTensor:
        scaled = differences.vector_fp_binary(_MUL, self._scale)
        return scaled.vector_fp_unary(FpUnaryOp.Exp).vector_widen_concat().vector_final()

    def _passing(self, rows: DmTensor, Key: Axis, outer: Mapping, packet: Mapping) -> CollectTensor:
        """The rows of a whole ring in each of its slices, with time `m[outer, Key]`."""
        layout, ring = self._layout, self._plan.ring
        dealt = rows.reshape(
            layout.cluster, m[layout.heads, Key % ring, layout.Part], m[Key / ring, layout.Col]
        )
        fetched = self._ctx.main.begin(dealt).fetch(m[outer, Key / ring], packet)
        if ring == 1:
            return fetched.collect()
        return fetched.switch(SwitchConfig.Broadcast1(ring, self._plan.parts), layout.slice).collect()

    def _scores(self, keys: DmTensor, Key: Axis, masking: Masking | None) -> DmTensor:
        Steps, Packet = self._layout.Col.split(self._plan.packet)
        scores = (
            self._passing(keys, Key, m[1], self._layout.Col)
            .contract_outer(self._queries, m[Key, Steps, self._Round], Packet)
            .contract_packet(m[1])
            .contract_time(m[Key, self._Round])
            .contract_lane(LaneMode.Interleaved)
        )
        masked = masking(scores) if masking else scores
        return masked.commit_trim(self._Lanes).commit(m[self._Round, Key, self._Lanes])

    def _raise_peaks(self, scores: DmTensor, Key: Axis, before: VrfTensor | None) -> None:
        """All parts agree on them, so their totals and sums can simply be added."""
        layout, peaks = self._layout, self._peaks
        stream = tagged(self._ctx.main, scores, m[self._Round, Key], self._Lanes).vector_narrow_split()
        own = stream.vector_intra_slice_reduce(IntraSliceReduceOpF32.Max, Key).vector_widen_concat()
        highest = own if before is None else own.vector_clip(ClipBinaryOpF32.Max, before)
        if self._plan.parts == 1:
            highest.vector_final().commit_trim(self._Lanes).commit_view(peaks)
            return
        copies = m[layout.heads, layout.Ring, *axes(Copy=self._plan.parts)]
        agreed = highest.vector_inter_slice_reduce(InterSliceReduceOpF32.Max, copies).vector_final()
        agreed.commit_trim(self._Lanes).commit_view(peaks.reshape(layout.cluster, copies, peaks.element))

    def _weights(self, scores: DmTensor, Key: Axis) -> DmTensor:
        """The softmax's numerators, in bf16, turned so that each query has a row."""
        Words, Word = padded(Key, _WORD_CELLS).split(_WORD_CELLS)
        peaks = self._operand(self._peaks, self._Round, self._Lanes)
        stream = tagged(
            self._ctx.main, scores, m[self._Round, Words, Word], self._Lanes
        ).vector_narrow_split()
        return (
            self._exp(stream.vector_fp_binary(FpBinaryOp.SubF, peaks))
            .cast(bf16)
            .transpose(m[self._Round, Words, self._Lane], pad(Word, FLIT_CELLS))
            .commit_trim(Word)
            .commit(m[self._layout.Query, padded(Key, FLIT_CELLS)])
        )

    def _mix(self, weights: TrfTensor, values: DmTensor, Key: Axis, target: DmTensor) -> None:
        """The TRF repeats one weight across a packet, so the values need no transpose."""
        Steps, Packet = self._layout.Col.split(self._plan.packet)
        Sweep, Reuse = self._Round.split(self._plan.reuses)
        (
            self._passing(values, Key, m[Sweep, Steps], Packet)
            .contract_outer(weights, m[Sweep, Steps, Key, Reuse], Packet)
            .contract_packet(Packet)
            .contract_time(m[Sweep, Steps, Reuse])
            .contract_lane(LaneMode.Sequential)
            .commit_trim()
            .commit_view(target)
        )

    def _gathered(self, stream: CollectTensor) -> VectorBranchTensor:
        """Added up over the parts."""
        entered = stream.vector_init()
        if self._plan.parts == 1:
            return entered.vector_intra_slice_tag(TagMode.Zero)
        added = entered.vector_inter_slice_reduce(InterSliceReduceOpF32.Add, self._layout.firsts)
        return added.vector_intra_slice_tag(TagMode.Zero)

    def result(self) -> DmTensor:
        """The bf16 averages: in the first of the parts, or `shared_out` if the clusters share keys."""
        ctx, layout, (Steps, Packet) = self._ctx, self._layout, self._sums.element.split(WAYS)
        totals = self._gathered(ctx.sub.begin(self._totals).fetch(layout.Query, _WORD).collect())
        divisors = totals.vector_final().to_vrf()
        sums = self._gathered(ctx.main.begin(self._sums).fetch(Steps, Packet).collect())
        averages = (
            sums.vector_narrow_split()
            .vector_fp_div(divisors)
            .vector_widen_concat()
            .vector_final()
            .commit_trim()
        )
        if self._plan.across == "keys":
            return self._joined(averages.commit(), divisors)
        return averages.commit_cast(bf16).commit()

    def _joined(self, averages: DmTensor, totals: VrfTensor) -> DmTensor:
        """Weighs the two clusters' averages by the sigmoid of the difference of their log-sum-exps."""
        ctx, layout, Query, Side = self._ctx, self._layout, self._layout.Query, self._layout.cluster
        assert isinstance(Side, Axis)
        peaks = self._peaks.reshape(Side, layout.firsts, self._peaks.element)
        scaled = (
            tagged(ctx.sub, peaks, self._Round, self._Lanes)
            .vector_narrow_split()
            .vector_fp_binary(_MUL, self._scale)
        )
        logs = (
            tagged(ctx.main, self._totals.reshape(Side, layout.firsts, self._totals.element), Query, _WORD)
            .vector_logic_with_mode(LogicBinaryOpF32.BitOr, BinaryArgMode.Mode11, totals)
            .vector_narrow_trim()
            .vector_fp_unary(FpUnaryOp.Log)
            .vector_fp_binary(FpBinaryOp.AddF, scaled.vector_widen_concat().vector_final().to_vrf())
            .vector_widen_pad()
            .vector_final()
            .commit_trim(_WORD)
            .commit()
        )
        # Each part takes a few of the queries.
        Parts, Some = layout.shared_out(Query)
        where = m[layout.heads, layout.Ring, Parts]
        logs, averages = (
            x.to_dm(ctx.tdma, where, m[Side, Some, row], cluster=pad(1, CLUSTERS))
            for x, row in ((logs, _WORD), (averages, layout.Col))
        )

        def both() -> VectorFpTensor:
            return tagged(ctx.sub, logs, m[Some, Side], _WORD).vector_narrow_trim()

        added = (
            both()
            .vector_intra_slice_reduce(IntraSliceReduceOpF32.Add, Side, Some)
            .vector_widen_pad()
            .vector_final()
        )
        lead = both().vector_fp_binary(_MUL, 2.0).vector_fp_binary(FpBinaryOp.SubF, added.to_vrf())
        shares = lead.vector_fp_unary(FpUnaryOp.Sigmoid).vector_widen_pad().vector_final().to_vrf()
        Steps, Packet = layout.Col.split(WAYS)
        return (
            tagged(ctx.main, averages, m[Some, Steps, Side], Packet)
            .vector_narrow_split()
            .vector_fp_binary(_MUL, shares)
            .vector_intra_slice_reduce(IntraSliceReduceOpF32.Add, Side)
            .vector_widen_concat()
            .vector_final()
            .commit_trim()
            .commit_cast(bf16)
            .commit()
        )
