"""Weights that a ring broadcasts into the TRF are shared, and give the values that copies would."""

from typing import Annotated

import numpy as np
import pytest

from rngd_jit import Device, HbmTensor, LaneMode, SwitchConfig, axes, bf16, device, f32, i4, i8, i32, m, pad
from rngd_jit.isa.stages import Switch
from rngd_jit.machine import Executable
from tests import oracle


def ring_weights(dtype, lanes=8, probed=False):
    """In each round, 4 slices pool their parts of a w, and then overwrite them. Two rings alternate."""
    flit = dtype.elements(32)
    T, G, R, P, M, N, K = axes(T=3, G=8, R=4, P=2, M=5, N=lanes, K=4 * flit)
    Lane = pad(N, 8)

    @device(chip=1, pe=1)
    def kernel(
        ctx,
        x: Annotated[HbmTensor, dtype, m[G, R, P, M, K]],
        w: Annotated[HbmTensor, dtype, m[T, G, P, N, K]],
    ):
        rows = x.to_dm(ctx.tdma, m[1], m[G, R, P], m[M, K])
        y = HbmTensor.new(f32 if dtype.is_float else i32, m[T, G, R, P, M, N])
        for t in ctx.range(T.size):
            parts = w.tile(t, T, 1).to_dm(ctx.tdma, m[1], m[G, K / flit, P], m[Lane, K % flit])
            pooled = (
                ctx.main.begin(parts).fetch(Lane, K % flit).switch(SwitchConfig.Broadcast1(4, 2), m[G, R, P])
            )
            trf = pooled.collect().to_trf(Lane)
            parts.memset(0, ctx.sub)
            if probed:
                ctx.probe("trf", trf)
            products = ctx.main.begin(rows).fetch(M, K).collect().contract_outer(trf)
            sums = products.contract_packet(m[1]).contract_time(M).contract_lane(LaneMode.Interleaved)
            sums.commit_trim().commit().to_hbm_view(ctx.tdma, y.tile(t, T, 1))
        return y

    return kernel


def switches(kernel):
    return sum(
        each.stage(Switch) is not None for each in Executable(kernel.trace()).program if each.kind == "to_trf"
    )


@pytest.mark.parametrize(("dtype", "lanes"), [(i8, 8), (i8, 6), (i4, 8), (bf16, 8)], ids=str)
@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 3, "check": True}], ids=str)
def test_each_round_meets_its_own_weights(dtype, lanes, options):
    kernel, depth = ring_weights(dtype, lanes), dtype.elements(128)
    x = oracle.integers(np.int8, 8, 4, 2, 5, depth) >> 4
    w = oracle.integers(np.int8, 3, 8, 2, lanes, depth, seed=1) >> 4
    given = [each.astype(dtype.numpy) if dtype.is_float else each for each in (x, w)]
    y = Device(pe=1, **options).launch(kernel, *given).outputs[0].numpy()
    np.testing.assert_array_equal(y, oracle.contract("grpmk,tgpnk->tgrpmn", x, w))
    assert switches(kernel) == 0


def test_a_trf_that_is_probed_is_filled():
    assert switches(ring_weights(i8, probed=True)) == 3
