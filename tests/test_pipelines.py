"""Seeded random passes across the engines. Every step is mirrored in NumPy, on axes (C, S, R, M, last).

The data are small whole numbers, so float sums are exact in any order and every comparison is bit for bit.
"""

from typing import Annotated

import numpy as np
import pytest

import rngd_jit as rj
from rngd_jit import (
    HbmTensor,
    LaneMode,
    SwitchConfig,
    bf16,
    f4e2m1,
    f8e4m3,
    f8e5m2,
    f32,
    i4,
    i8,
    i16,
    i32,
    m,
    pad,
)
from tests.oracle_casts import narrow

SEEDS = [*range(120), 305, 419]
"""The last two transpose rows that cut across two axes."""
BITS = {i4: 4, f4e2m1: 4, i8: 8, f8e4m3: 8, f8e5m2: 8, i16: 16, bf16: 16, i32: 32, f32: 32}
FLOATS = (f4e2m1, f8e4m3, f8e5m2, bf16, f32)
MULTIPLIED = [
    *((dtype, dtype) for dtype in (i4, i8, f8e4m3, f8e5m2, bf16)),
    *((f4e2m1, f8e4m3), (f4e2m1, f8e5m2), (f8e4m3, bf16), (f32, bf16)),
]
"""What DM holds, and what the fetch adapter makes of it for a contraction."""
REDUCTIONS = {"Add": np.sum, "Max": np.max, "Min": np.min}


def up(count, unit):
    return count + -count % unit


class Pipeline:
    """Draws a pass while it is traced. `value` follows the stream, with length 1 along what is reduced."""

    def __init__(self, seed, whole_words=False):
        """`whole_words` keeps to fetches of at least 8 B, as SDK 0.7 and earlier demand."""
        self.whole_words = whole_words
        self.rng = np.random.default_rng(seed)
        self.chips, self.pes = self.pick((1, 1), (1, 1), (2, 1), (4, 1), (1, 2), (2, 8))
        self.contracts = self.pick(True, False)
        self.dtype, self.operand = self.pick(*MULTIPLIED) if self.contracts else (self.pick(*BITS), None)
        self.is_float = self.dtype in FLOATS
        self.ring, width = self.pick(2, 4), min(self.pes, 4) * 64
        self.outer = width // self.ring
        sizes = {
            "C": self.chips,
            "S": self.pick(3, 5, 16),
            "R": self.ring,
            "M": self.pick(2, 3, 4, 8),
            "K": self.pick(10, 32, 46, 64, 100, 128),
            "N": self.pick(2, 3, 4, 8),
        }
        C, S, R, M, K, N = self.C, self.S, self.R, self.M, self.K, self.N = rj.axes(**sizes)
        self.cluster = pad(1, max(1, self.pes // 4))
        self.depth = pad(K, up(K.size, 512 // BITS[self.operand] if self.contracts else 16))
        self.last = N if self.contracts else K
        self.x = self.draw(self.dtype, C, S, R, M, K)
        self.w = self.draw(self.operand or i8, C, S, N, K)
        self.wide = f32 if self.is_float else i32
        self.bias = self.draw(self.wide, C, S, self.last)
        self.kept = [S, R, M, self.last]

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def draw(self, dtype, *axes):
        limit = 4 if dtype in FLOATS else 1 << min(BITS[dtype], 8) - 1
        values = self.rng.integers(-limit, limit, [axis.size for axis in axes])
        return values.astype(np.float32) if dtype in FLOATS else values

    def kernel(self):
        C, S, R, M, N = self.C, self.S, self.R, self.M, self.N

        @rj.device(chip=self.chips, pe=self.pes)
        def kernel(
            ctx,
            x: Annotated[HbmTensor, self.dtype, C, m[S, R, M, self.depth]],
            w: Annotated[HbmTensor, self.operand or i8, C, m[S, N, self.depth]],
            bias: Annotated[HbmTensor, self.wide, C, m[S, pad(self.last, up(self.last.size, 8))]],
        ):
            stream = self.switch(self.fetch(ctx, x)).collect()
            stream = self.contract(ctx, stream, w) if self.contracts else stream
            stream = self.vector(ctx, stream, bias) if self.pick(True, True, False) else stream
            return self.output(stream).commit().to_hbm(ctx.tdma, m[tuple(self.kept)])

        return kernel

    def fetch(self, ctx, x):
        x = x.to_dm(ctx.tdma, self.cluster, m[pad(self.S, self.outer), self.R], m[self.M, self.depth])
        size = 256 // BITS[self.operand] if self.contracts else 8
        size = max(size, 64 // BITS[self.dtype] * self.whole_words)
        stream = ctx.main.begin(x).fetch(m[self.M, self.depth / size], self.depth % size)
        self.value = self.x.astype(np.float64)
        if not self.contracts:
            return (stream.fetch_table_lookup(f8e4m3) if self.dtype == f4e2m1 else stream).fetch_cast(
                self.wide
            )
        if self.dtype != self.operand:
            return stream.fetch_cast(bf16) if self.dtype == f32 else stream.fetch_table_lookup(self.operand)
        if not self.is_float and self.pick(True, False):
            zero = self.pick(-8, 3, 7)
            self.value -= zero
            return stream.fetch_zero_point_sub(zero)
        return stream

    def switch(self, stream):
        """No switch changes a value: it moves R among the slices, or into time."""
        slices, self.route = pad(self.S, self.outer), self.pick("none", "none", "transpose", "broadcast")
        if self.route == "transpose":
            config = SwitchConfig.Transpose(slice1=self.outer, slice0=self.ring)
            return stream.switch(config, m[self.R, slices], stream.time)
        if self.route == "broadcast":
            config = SwitchConfig.Broadcast01(slice1=self.ring, slice0=1, time0=stream.time.size)
            return stream.switch(config, m[slices, pad(1, self.ring)], m[self.R, stream.time])
        return stream

    def contract(self, ctx, stream, w):
        lanes, flit = pad(self.N, 1 << (self.N.size - 1).bit_length()), stream.packet.size
        w = w.to_dm(ctx.tdma, self.cluster, stream.slice, m[lanes, self.depth])
        trf = self.pick(ctx.main, ctx.sub).begin(w).fetch(lanes, self.depth).collect().to_trf(lanes)
        self.value = np.einsum("csrmk,csnk->csrmn", self.value, self.w)
        return (
            stream.contract_outer(trf, packet=self.depth % (flit * self.pick(1, 2)))
            .contract_packet(m[1])
            .contract_time(m[self.R, self.M] if self.route == "broadcast" else self.M)
            .contract_lane(self.pick(LaneMode.Interleaved, LaneMode.Interleaved, LaneMode.Sequential))
        )

    def reduction(self, kind, axis, dimension):
        name = self.pick(*REDUCTIONS)
        self.value = REDUCTIONS[name](self.value, axis=dimension, keepdims=True)
        self.kept = [other for other in self.kept if other is not axis]
        return getattr(kind, name if hasattr(kind, name) else "AddSat")

    def vector(self, ctx, stream, bias):
        row = bias.element.split(up(self.last.size, 8))[1]
        bias = bias.to_dm(ctx.tdma, self.cluster, stream.slice, row)
        vrf = ctx.sub.begin(bias).fetch(m[1], row).collect().to_vrf()
        stream, factor = stream.vector_init().vector_intra_slice_tag(rj.TagMode.Zero), self.pick(-3, 2, 5)
        self.value = (self.value + self.bias[:, :, None, None]) * factor
        if self.is_float:
            stream = stream.vector_narrow_split().vector_fp_binary(rj.FpBinaryOp.AddF, vrf)
            stream = stream.vector_fp_binary(rj.FpBinaryOp.MulF(rj.FpMulAlu.Mul0), float(factor))
        else:
            stream = stream.vector_fxp(rj.FxpBinaryOp.AddFxp, vrf).vector_fxp(rj.FxpBinaryOp.MulInt, factor)
            stream = stream.vector_narrow_split()
        kind = rj.IntraSliceReduceOpF32 if self.is_float else rj.IntraSliceReduceOpI32
        if not self.contracts and self.pick(True, False):
            stream = stream.vector_intra_slice_reduce(
                self.reduction(kind, self.K, 4), self.K
            ).vector_widen_pad()
        elif self.contracts and stream.time.size <= 8 * self.M.size and self.pick(True, False):
            stream = stream.vector_intra_slice_reduce(self.reduction(kind, self.M, 3), self.M)
            stream = stream.vector_widen_concat()
        else:
            stream = stream.vector_widen_concat()
        if self.pick(True, False):
            self.value = np.maximum(self.value, -5)
            stream = stream.vector_clip((rj.ClipBinaryOpF32 if self.is_float else rj.ClipBinaryOpI32).Max, -5)
        if self.route == "none" and self.pick(True, False):
            kind = rj.InterSliceReduceOpF32 if self.is_float else rj.InterSliceReduceOpI32
            slices = m[pad(self.S, self.outer), pad(1, self.ring)]
            stream = stream.vector_inter_slice_reduce(self.reduction(kind, self.R, 2), slices)
        return stream.vector_final()

    def output(self, stream):
        dtype = self.pick(None, "commit", bf16, f8e4m3, f8e5m2) if self.is_float else self.pick(None, i8, i16)
        if dtype in (i8, i16):
            self.value = self.value.astype(np.int64).astype(f"i{BITS[dtype] // 8}")
        elif dtype:
            self.value = narrow(self.value, "bf16" if dtype == "commit" else str(dtype))
        if dtype and dtype != "commit":
            stream = stream.cast(dtype)
        if stream.time.size % 2 == 0 and self.pick(True, False):
            stream = stream.transpose(packet=pad(stream.time.split(2)[1], stream.packet.size))
        if dtype != "commit":
            return stream.commit_trim()
        if self.pick(True, False):
            return stream.commit_trim(stream.packet).commit_cast()
        self.value = np.maximum(self.value, 0)
        return stream.commit_trim(stream.packet).commit_cast_relu()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_pipeline_agrees_with_numpy(seed):
    case = Pipeline(seed)
    card = rj.Device(chip=case.chips, pe=case.pes, check=seed % 2 == 0)
    run = card.launch(case.kernel(), case.x, case.w, case.bias)
    result = run.outputs[0].numpy().astype(np.float64)
    np.testing.assert_array_equal(result, case.value.reshape(case.chips, *(axis.size for axis in case.kept)))
    assert run.timing.cycles > 0
