"""One stage of the NTT within a slice: bytes, their contraction with a matrix, a reduction and twiddles."""

from __future__ import annotations

from collections.abc import Callable

import rngd_jit as rj
from rngd_jit import Context, DmTensor, FxpBinaryOp, VrfTensor, axes, i8, m, pad
from rngd_jit.chip import LANES

from . import _residues as residues
from ._residues import OPERAND, chain, commit, relabel, remainder
from .ntt_plan import LIMBS, Stage

Limb, Half, Pair, Cell = axes(Limb=LIMBS, Half=2, Pair=2, Cell=OPERAND)

Twiddles = Callable[[bool], VrfTensor]
"""Fills the VRF, as `m[Cell]`, with a stage's twiddles or, given True, with their ratios to the modulus."""


def run_stage(
    ctx: Context, x: DmTensor, stage: Stage, matrix: DmTensor, twiddles: Twiddles, modulus: int
) -> DmTensor:
    """Each `[radix, rest, done]` of `x` to `[rest, radix, done]`, both in (-modulus, modulus)."""
    with ctx.span("split"):
        limbs = _split(ctx, x, stage, modulus)
    with ctx.span("contract"):
        halves = _contract(ctx, limbs, matrix, stage)
    with ctx.span("reduce"):
        sums = _reduce(ctx, halves, modulus)
    with ctx.span("twiddle"):
        return _twiddle(ctx, sums, twiddles, modulus)


def _split(ctx: Context, x: DmTensor, stage: Stage, modulus: int) -> DmTensor:
    """Residues in (-modulus, modulus) as signed bytes, with the digit to be summed moved innermost."""
    columns = stage.rest * stage.done
    P, K, C = axes(P=x.element.size // (stage.radix * columns), K=stage.radix, C=columns)
    x = relabel(x, m[P, K, C])
    limbs = DmTensor.new(i8, x.cluster, x.slice, m[P, C, Limb, K])
    order = m[P, K] if columns == 1 else m[P, C / 8, K, C % 8]
    for limb in range(LIMBS):
        # A lower byte of 128 or more reads as negative, so it carries. Going below zero leaves room for that.
        carries = int.from_bytes(b"\x80" * limb, "little")
        stream = (
            residues.add_by_test(chain(ctx, x, order, rj.Cmp.Greater(0)), carries - modulus, carries)
            .vector_fxp(FxpBinaryOp.ArithRightShift, 8 * limb)
            .vector_final()
            .cast(i8)
        )
        turned = stream if columns == 1 else stream.transpose(m[P, C / 8, K / 8, C % 8], pad(K % 8, 32))
        turned.commit_trim().commit_view(limbs.tile(limb, Limb, 1))
    return limbs


def _contract(ctx: Context, limbs: DmTensor, matrix: DmTensor, stage: Stage) -> DmTensor:
    """A low and a high half of each output, which is `low + 2^16 * high`."""
    K, F, D = axes(K=LIMBS * stage.radix, F=stage.radix, D=stage.done)
    (R,) = axes(R=limbs.element.size // (K.size * D.size))
    limbs = relabel(limbs, m[R, D, K])
    matrix = relabel(matrix, pad(m[F, Half, Pair, K], matrix.element.size))
    # The lanes come out innermost, so the TRF takes whichever side has the output's innermost digit.
    if stage.done == 1:
        held, lane, rows = matrix, F % LANES, m[F / LANES, Half, Pair]
        streamed, outer, reused = limbs, m[R], rows
    else:
        span = min(D.size, 2 * LANES)
        held, lane, rows = limbs, D % LANES, m[R, D / LANES]
        streamed, outer, reused = matrix, m[R, D / span, F, Half, Pair], m[D % span / LANES]
    trf = ctx.main.begin(held).fetch(m[lane, rows, K / 32], K % 32).collect().to_trf(lane)
    packet = min(K.size, 64)
    return (
        ctx.main.begin(streamed)
        .fetch(m[outer, K / 32], K % 32)
        .collect()
        .contract_outer(trf, m[outer, K / packet, reused], K % packet)
        .contract_packet(m[1])
        .contract_time(m[outer, reused])
        .contract_lane(rj.LaneMode.Interleaved)
        .vector_init()
        .vector_intra_slice_unzip(Pair)
        .vector_fxp(FxpBinaryOp.LeftShift, None, 8)
        .vector_fxp_zip(FxpBinaryOp.AddFxp)
        .vector_final()
        .commit_trim()
        .commit(m[Half, R, F, D])
    )


def _reduce(ctx: Context, halves: DmTensor, modulus: int) -> DmTensor:
    """An i32 that is congruent to `low + 2^16 * high`.

    Each half is at most 257 * 2^21, so the high one reduces to under 0.63 * modulus, and the sum fits.
    """
    (E,) = axes(E=halves.element.size // Half.size)
    halves = relabel(halves, m[Half, E])
    weight, ratio = residues.shoup(1 << 16, modulus)
    quotient = commit(chain(ctx, halves.tile(1, Half, 1), m[E]).vector_fxp(FxpBinaryOp.MulFxp, ratio))
    joined = commit(
        ctx.main.begin(halves)
        .fetch(m[E / 8, Half], E % 8)
        .collect()
        .vector_init()
        .vector_intra_slice_unzip(Half)
        .vector_fxp(FxpBinaryOp.MulInt, None, weight)
        .vector_fxp_zip(FxpBinaryOp.AddFxp)
    )
    return commit(remainder(ctx, joined, None, quotient, modulus, m[E]))


def _twiddle(ctx: Context, x: DmTensor, twiddles: Twiddles, modulus: int) -> DmTensor:
    """Any i32 times its twiddle, in (-modulus, modulus)."""
    (G,) = axes(G=x.element.size // OPERAND)
    cells = m[G, Cell]
    x = relabel(x, cells)
    ratios = twiddles(True)
    quotient = commit(chain(ctx, x, cells).vector_fxp(FxpBinaryOp.MulFxp, ratios))
    return commit(remainder(ctx, x, twiddles(False), quotient, modulus, cells))
