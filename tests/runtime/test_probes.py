from typing import Annotated

import numpy as np

from rngd_jit import Device, HbmTensor, axes, device, i8, i9, i32, m
from tests import oracle

S, N, K = axes(S=64, N=2, K=32)
W = oracle.integers(np.int8, 64, 2, 32)


def staging(probing):
    @device(chip=1, pe=1)
    def kernel(ctx, w: Annotated[HbmTensor, i8, m[S, N, K]]):
        def probe(name, tensor):
            if probing:
                ctx.probe(name, tensor)

        dm = w.to_dm(ctx.tdma, m[1], S, m[N, K])
        probe("loaded", dm)
        probe("trf", ctx.sub.begin(dm).fetch(N, K).fetch_zero_point_sub(100, i9).collect().to_trf(N))
        probe("vrf", ctx.sub.begin(dm).fetch(N, K).fetch_cast(i32).collect().to_vrf())
        w.tile(0, N, 1).to_dm_view(ctx.tdma, dm.tile(1, N, 1))
        probe("changed", dm)
        probe("tile", dm.tile(8, K, 8))
        dm.memset(0, ctx.sub)

    return kernel


def test_a_probe_sees_each_memory_as_it_is_at_that_line():
    probes = Device(pe=1).launch(staging(probing=True), W).probes
    changed = W.copy()
    changed[:, 1] = W[:, 0]
    np.testing.assert_array_equal(probes["loaded"], W, strict=True)
    np.testing.assert_array_equal(probes["trf"], W.astype(np.int16) - 100, strict=True)
    np.testing.assert_array_equal(probes["vrf"], W.astype(np.int32), strict=True)
    np.testing.assert_array_equal(probes["changed"], changed)
    np.testing.assert_array_equal(probes["tile"], changed[..., 8:16])


def test_probes_cost_no_cycles():
    assert staging(probing=True).estimate() == staging(probing=False).estimate()
