"""Finds the `k` largest of some candidates on the chip.

A candidate is an i32 *key*, which sorts as its float does, and a *label*, of which the lower wins a tie.
"""

from __future__ import annotations

from math import inf
from typing import cast

from rngd_jit import (
    Axis,
    BinaryArgMode,
    BitReq,
    Branched,
    ClipBinaryOpI32,
    Cmp,
    CollectTensor,
    Context,
    DmTensor,
    DType,
    FpBinaryOp,
    FpMulAlu,
    FpTernaryOp,
    FpUnaryOp,
    FxpBinaryOp,
    InterSliceReduceOpI32,
    IntraSliceReduceOpF32,
    IntraSliceReduceOpI32,
    LogicBinaryOpI32,
    Mapping,
    Stash,
    SwitchConfig,
    TagGuard,
    TagMode,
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
from rngd_jit.chip import SLICES_PER_CLUSTER
from rngd_jit.language.context import TuContext
from rngd_jit.language.vector.chain import FromNarrow

from ._loops import rolled
from ._topk_plan import LOW_HALF, WORD, Step
from ._vector import WAYS
from .ops._counting import renamed, tagged, where

LOWEST = i32.range[0]
"""Below the key of any float."""
Word = pad(1, WORD)

_MAGNITUDE = i32.range[-1]
_NAN = 0x7FC00000
_STEEP = 256.0
"""An exponential or a sigmoid of any multiple of this but 0 is at its limit."""
_MOST_UNROLLED = 16


def packets(x: Mapping) -> tuple[Mapping, Mapping]:
    """Time and the widest packet that divides `x`."""
    return x.split(min(WAYS, x.size & -x.size))


def narrowed(stream: FromNarrow, packet: Mapping) -> VectorFpTensor:
    return stream.vector_narrow_split() if packet.size == WAYS else stream.vector_narrow_trim()


def paired(stream: VectorFinalTensor | CollectTensor) -> DmTensor:
    """Packs a stream of one value a step."""
    Pairs, Pair = stream.time.split(WORD)
    return stream.transpose(Pairs, pad(Pair, WAYS)).commit_trim(Pair).commit()


def as_keys(ctx: Context, x: DmTensor, time: Mapping, packet: Mapping) -> VectorBranchTensor:
    """A negative float's magnitude is turned round, and all NaNs become one that is above infinity."""
    if x.dtype == i32:
        return tagged(ctx.main, x, time, packet)
    tests = TagMode.Comparison(
        [Cmp.LessUnsigned(-0.0), Cmp.GreaterUnsigned(inf), Cmp.GreaterUnsigned(-inf), Cmp.False_]
    )
    negative, positive_nan = (
        TagGuard.matches([sign, BitReq.One, BitReq.Zero, BitReq.Ignore]) for sign in (BitReq.Zero, BitReq.One)
    )
    return (
        ctx.main.begin(x)
        .fetch(time, packet)
        .fetch_cast(f32)
        .collect()
        .vector_init()
        .vector_intra_slice_tag(tests)
        .vector_reinterpret(i32)
        .vector_logic(LogicBinaryOpI32.BitXor, Branched.imm(negative, _MAGNITUDE))
        .vector_logic(LogicBinaryOpI32.BitAnd, Branched.imm(positive_nan, 0).imm(where(2), 0))
        .vector_logic(LogicBinaryOpI32.BitOr, Branched.imm(positive_nan, _NAN).imm(where(2), _NAN))
    )


def as_floats(ctx: Context, keys: DmTensor, element: Mapping, dtype: DType) -> DmTensor:
    time, packet = packets(element)
    floats = (
        tagged(ctx.main, keys, time, packet, TagMode.Comparison([Cmp.Less(0), *[Cmp.False_] * 3]))
        .vector_logic(LogicBinaryOpI32.BitXor, Branched.imm(where(0), _MAGNITUDE))
        .vector_logic(LogicBinaryOpI32.BitAnd, ~LOW_HALF if dtype == bf16 else -1)
        .vector_reinterpret(f32)
        .vector_final()
        .commit_trim(packet)
    )
    return (floats.commit_cast(bf16) if dtype == bf16 else floats).commit(element)


def operand(ctx: Context, x: DmTensor, element: Mapping) -> VrfTensor:
    return ctx.sub.begin(x).fetch(*packets(element)).collect().to_vrf()


class Finder:
    """One step, for the rows `Row` in each of the `groups` of slices. `Best` is `K` with its padding."""

    def __init__(
        self, ctx: Context, step: Step, cluster: Mapping, groups: Mapping, Row: Axis, K: Axis, Best: Mapping
    ) -> None:
        self._ctx, self.step, self.cluster, self._Row, self._K, self._Best = ctx, step, cluster, Row, K, Best
        self.Ring, self.Own = axes(Ring=step.ring, Own=step.own)
        self.rings = m[groups, pad(1, SLICES_PER_CLUSTER // groups.size // step.ring)]
        self.slice, self._firsts = m[self.rings, self.Ring], m[self.rings, pad(1, step.ring)]

    def best(
        self, keys: DmTensor, labels: DmTensor, numbers: DmTensor, with_keys: bool
    ) -> tuple[DmTensor | None, DmTensor]:
        """Their keys, if wanted, and their labels, as `m[Row, Best]` in each ring's first slice."""
        if self.step.piece:
            return self._placed(self._ranks(keys, labels), keys if with_keys else None, labels, numbers)
        if self.step.is_packed:
            return self._descended(keys, labels)
        found = self._picked(keys, labels)
        return self._packed(found[0]) if with_keys else None, self._packed(found[1])

    def _picked(self, keys: DmTensor, labels: DmTensor) -> list[DmTensor]:
        """Each round finds the highest key, then its lowest label, and then strikes that candidate out."""
        ctx, Row, K, Own = self._ctx, self._Row, self._K, self.Own
        (Steps, Packet), names = packets(Own), operand(ctx, labels, labels.element)
        copies = m[self.rings, *axes(Copy=self.Ring.size)]
        found = [DmTensor.new(i32, self.cluster, self.slice, m[Row, self._Best, Word]) for _ in range(2)]

        def stream(x: DmTensor) -> VectorBranchTensor:
            return tagged(ctx.main, x, m[Row, Steps], Packet)

        def reduce(terms: FromNarrow, op: str, target: DmTensor, at: int) -> None:
            own = (
                narrowed(terms, Packet)
                .vector_intra_slice_reduce(IntraSliceReduceOpI32[op], Own, Row)
                .vector_widen_pad()
            )
            whole = (
                own.vector_inter_slice_reduce(InterSliceReduceOpI32[op], copies)
                if self.Ring.size > 1
                else own
            )
            whole.vector_final().commit_trim(Word).commit_view(
                self._slot(target.reshape(self.cluster, copies, target.element), at)
            )

        def per_row(x: DmTensor, at: int) -> VrfTensor:
            return ctx.sub.begin(self._slot(x, at)).fetch(Row, Word).collect().to_vrf()

        def pick(at: int, left: DmTensor, target: DmTensor | None) -> None:
            reduce(stream(left), "Max", found[0], at)
            # Any difference from the highest key becomes a number above all labels.
            differing = stream(left).vector_logic(LogicBinaryOpI32.BitXor, per_row(found[0], at))
            behind = differing.vector_fxp(FxpBinaryOp.LeftShiftSat, 30).vector_fxp(
                FxpBinaryOp.LogicRightShift, 1
            )
            reduce(behind.vector_fxp(FxpBinaryOp.AddFxp, names), "Min", found[1], at)
            if target is not None:
                (
                    stream(left)
                    .vector_stash()
                    .vector_logic_with_mode(LogicBinaryOpI32.BitOr, BinaryArgMode.Mode11, names)
                    .vector_logic(LogicBinaryOpI32.BitXor, per_row(found[1], at))
                    .vector_fxp(FxpBinaryOp.MulInt, 4)
                    .vector_fxp(FxpBinaryOp.SubFxp, 2)
                    .vector_fxp(
                        FxpBinaryOp.LeftShiftSat, 30
                    )  # the lowest i32 for the winner, else the highest
                    .vector_clip(ClipBinaryOpI32.Min, Stash)
                    .vector_final()
                    .commit_trim(Packet)
                    .commit_view(target)
                )

        both = keys, DmTensor.new(i32, self.cluster, self.slice, keys.element)
        pairs = (K.size - 1) // 2 if K.size > _MOST_UNROLLED else 0
        for pair in ctx.range(pairs) if pairs else ():
            pick(cast(int, 2 * pair), *both)
            pick(cast(int, 2 * pair + 1), *both[::-1])
        for at in range(2 * pairs, K.size):
            pick(at, both[at % 2], both[1 - at % 2] if at + 1 < K.size else None)
        return found

    def _descended(self, keys: DmTensor, labels: DmTensor) -> tuple[DmTensor, DmTensor]:
        """With its label in its low half no key has an equal, so each round finds the next below the last.

        Less the last one's opposite, which wraps around, those that are left become the highest numbers.
        """
        ctx, Row, Own, (Steps, Packet) = self._ctx, self._Row, self.Own, packets(self.Own)
        filled = tagged(ctx.main, keys, m[Row, Steps], Packet).vector_logic(LogicBinaryOpI32.BitOr, LOW_HALF)
        unique = filled.vector_fxp(FxpBinaryOp.SubFxp, operand(ctx, labels, labels.element))
        left = unique.vector_final().commit_trim(Packet).commit()
        found = DmTensor.new(i32, self.cluster, self.slice, m[Row, self._Best, Word])

        def pick(at: int, shift: VrfTensor | int) -> None:
            shifted = tagged(ctx.main, left, m[Row, Steps], Packet).vector_fxp(FxpBinaryOp.SubFxp, shift)
            highest = narrowed(shifted, Packet).vector_intra_slice_reduce(IntraSliceReduceOpI32.Max, Own, Row)
            restored = highest.vector_widen_pad().vector_clip(ClipBinaryOpI32.AddFxp, shift)
            restored.vector_final().commit_trim(Word).commit_view(self._slot(found, at))

        pick(0, 0)
        for at in rolled(ctx, _MOST_UNROLLED // 2, 0, self._K.size - 1):
            last = tagged(ctx.sub, self._slot(found, at), Row, Word)
            pick(at + 1, last.vector_logic(LogicBinaryOpI32.BitXor, LOWEST).vector_final().to_vrf())
        best = self._packed(found)
        time, packet = packets(best.element)
        halves = tagged(ctx.main, best, time, packet).vector_logic(LogicBinaryOpI32.BitAnd, LOW_HALF)
        return best, halves.vector_logic(LogicBinaryOpI32.BitXor, LOW_HALF).vector_final().commit_trim(
            packet
        ).commit()

    def _slot(self, found: DmTensor, at: int) -> DmTensor:
        return found.tile(at, self._K, 1) if self._K.size > 1 else found

    def _packed(self, found: DmTensor) -> DmTensor:
        firsts = found.reshape(self.cluster, self._firsts, found.element)
        return paired(self._ctx.main.begin(firsts).fetch(m[self._Row, self._Best], Word).collect())

    def _passing(
        self, queue: TuContext, x: DmTensor, first: int, again: Mapping
    ) -> tuple[VectorBranchTensor, Axis, Mapping]:
        """A piece of each slice's candidates in all of its ring: the stream, their axis, and its packet."""
        ring, piece, Row = self.Ring.size, self.step.piece, self._Row
        Piece, Other = axes(Piece=self.Own.size // piece, Other=ring * piece)
        Steps, Packet = packets(Other % piece)
        dealt = x.reshape(self.cluster, m[self.rings, Other / piece], m[Row, Piece, Other % piece])
        fetched = queue.begin(dealt.tile(first, Piece, 1) if Piece.size > 1 else dealt).fetch(
            m[Row, again, Steps], Packet
        )
        passed = fetched.switch(SwitchConfig.Broadcast1(ring, 1), self.slice) if ring > 1 else fetched
        return passed.collect().vector_init().vector_intra_slice_tag(TagMode.Zero), Other, Packet

    def _ranks(self, keys: DmTensor, labels: DmTensor) -> DmTensor:
        """The number of candidates that beat each.

        With `d` the other's key less its own, `exp(d) * own label - other's label` is positive just where the
        other wins. A sigmoid turns that into 1 or 0, and into a half where it meets itself.
        """
        ctx, Row, Own = self._ctx, self._Row, self.Own

        def steep(stream: VectorBranchTensor, packet: Mapping) -> VrfTensor:
            scaled = narrowed(stream.vector_fxp_to_fp(31), packet).vector_fp_ternary(
                FpTernaryOp.FmaF, (_STEEP, _STEEP)
            )
            return (
                (scaled.vector_widen_concat() if packet.size == WAYS else scaled.vector_widen_pad())
                .vector_final()
                .to_vrf()
            )

        time, packet = packets(m[Row, Own])
        own_keys, own_labels = (
            operand(ctx, keys, m[Row, Own]),
            steep(tagged(ctx.sub, labels, time, packet), packet),
        )
        ranks = None
        for first in range(Own.size // self.step.piece):
            names, _, packet = self._passing(ctx.sub, labels, first, m[1])
            other_labels = steep(names, packet)
            others, Other, _ = self._passing(ctx.main, keys, first, Own)
            counts = (
                narrowed(others.vector_fxp(FxpBinaryOp.SubFxpSat, own_keys).vector_fxp_to_fp(31), packet)
                .vector_fp_binary(FpBinaryOp.MulF(FpMulAlu.Mul0), _STEEP)
                .vector_fp_unary(FpUnaryOp.Exp)
                .vector_fp_binary(FpBinaryOp.MulF(FpMulAlu.Mul1), own_labels)
                .vector_fp_binary(FpBinaryOp.SubF, other_labels)
                .vector_fp_unary(FpUnaryOp.Sigmoid)
                .vector_intra_slice_reduce(IntraSliceReduceOpF32.Add, Other, m[Row, Own])
                .vector_widen_pad()
                .vector_fp_to_fxp(31)
            )
            earlier = -1 if ranks is None else operand(ctx, ranks, m[Row, Own])
            ranks = paired(counts.vector_clip(ClipBinaryOpI32.AddFxp, earlier).vector_final())
        assert ranks is not None
        return ranks

    def _placed(
        self, ranks: DmTensor, keys: DmTensor | None, labels: DmTensor, numbers: DmTensor
    ) -> tuple[DmTensor | None, DmTensor]:
        """Each place is a sum, over all candidates, of that one whose rank it is."""
        ctx, Row, Own, (Steps, Packet) = self._ctx, self._Row, self.Own, packets(self._Best)
        (Both,), (time, packet) = axes(Both=1 if keys is None else 2), packets(m[Row, Own])
        begun = ctx.sub.begin(labels) if keys is None else ctx.sub.begin_interleaved(keys, labels, Both)
        wanted = begun.fetch(m[Both, time], packet).collect().to_vrf()
        places = renamed(numbers.reshape(self.cluster, self.slice, numbers.element), self._Best)
        matches = (
            tagged(ctx.main, places, m[Both, Row, Steps, Own], Packet)
            .vector_logic(LogicBinaryOpI32.BitXor, operand(ctx, ranks, m[Row, Own]))
            .vector_fxp(FxpBinaryOp.SubFxp, 1)
            .vector_fxp(FxpBinaryOp.LogicRightShift, 31)
            .vector_fxp(FxpBinaryOp.MulInt, wanted)
        )
        sums = narrowed(matches, Packet).vector_intra_slice_reduce(IntraSliceReduceOpI32.AddSat, Own)
        own = sums.vector_widen_concat() if Packet.size == WAYS else sums.vector_widen_pad()
        whole = (
            own.vector_inter_slice_reduce(InterSliceReduceOpI32.Add, self._firsts)
            if self.Ring.size > 1
            else own
        )
        best = whole.vector_final().commit_trim(Packet).commit(m[Both, Row, self._Best])
        return (None, best) if keys is None else (best.tile(0, Both, 1), best.tile(1, Both, 1))
