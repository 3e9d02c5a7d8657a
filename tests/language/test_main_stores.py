"""Stores to the register files from Main, in both spellings."""

from typing import Annotated

import numpy as np
import pytest

from rngd_jit import ConstraintError, FxpBinaryOp, HbmTensor, LaneMode, TagMode, axes, device, i8, i32, m
from tests.language.tracing import S, flits, refused

N, K = axes(N=8, K=32)
X = np.random.default_rng(0).integers(-100, 100, (64, 8, 32), dtype=np.int8)


def storing(trf, vrf, sdk=None):
    """Each row's products with all rows, plus the first eight numbers of its slice."""

    @device(pe=1, sdk=sdk)
    def kernel(ctx, x: Annotated[HbmTensor, i8, m[S, N, K]], bias: Annotated[HbmTensor, i32, m[S, N]]):
        rows = x.to_dm(ctx.tdma, 1, S, m[N, K])
        weights = trf(ctx, ctx.main.begin(rows).fetch(N, K).collect())
        added = vrf(ctx, ctx.main.begin(bias.to_dm(ctx.tdma, 1, S, N)).fetch(1, N).collect())
        first = ctx.main.begin(rows.tile(0, N, 1)).fetch(1, K).collect().contract_outer(weights)
        sums = first.contract_packet(1).contract_time(1).contract_lane(LaneMode.Interleaved).vector_init()
        sums = sums.vector_intra_slice_tag(TagMode.Zero).vector_fxp(FxpBinaryOp.AddFxp, added).vector_final()
        return sums.commit_trim().commit().to_hbm(ctx.tdma, m[S, N])

    return kernel


BARE = lambda ctx, x: x.to_trf(N, K), lambda ctx, x: x.to_vrf(N)
BORROWING = lambda ctx, x: x.to_trf(ctx.sub, N, K), lambda ctx, x: x.to_vrf(ctx.sub, N)
NAMED = lambda ctx, x: x.to_trf(ctx.sub, lane=N, element=K), lambda ctx, x: x.to_vrf(element=N, ctx=ctx.sub)


@pytest.mark.parametrize("spelling", [BORROWING, NAMED])
def test_spellings_agree_in_values_cycles_and_records(spelling):
    kernel, bare, bias = storing(*spelling), storing(*BARE), X[:, 0, :8].astype(np.int32)
    expected = np.einsum("sk,snk->sn", X[:, 0].astype(np.int32), X.astype(np.int32)) + bias
    np.testing.assert_array_equal(kernel(X, bias), expected)
    assert kernel.estimate().cycles == bare.estimate().cycles
    stores = [
        [step.operands for step in each._compiled.source.body if step.name in ("to_trf", "to_vrf")]
        for each in (kernel, bare)
    ]
    assert len(stores[0]) == 2 and stores[0] == [{**operands, "ctx": "sub"} for operands in stores[1]]


@pytest.mark.parametrize(
    ("sdk", "trf", "vrf"),
    [("0.6", BARE, BARE), ("0.7", BARE, BORROWING), ("0.9", BARE, BORROWING), ("0.10", BORROWING, BORROWING)],
)
def test_each_release_has_one_spelling(sdk, trf, vrf):
    storing(trf[0], vrf[1], sdk).trace()
    other = {BARE: BORROWING, BORROWING: BARE}
    for name, right, wrong in (
        ("to_trf", trf, storing(other[trf][0], vrf[1], sdk)),
        ("to_vrf", vrf, storing(trf[0], other[vrf][1], sdk)),
    ):
        advice = rf"{name}\(\) in Rust" if right is BARE else rf"write {name}\(ctx.sub"
        with pytest.raises(ConstraintError, match=rf"with SDK {sdk}, {name} .*{advice}"):
            wrong.trace()


def test_the_context_is_subs_and_only_main_takes_it():
    refused(lambda ctx: flits(ctx.sub, i32, 1, N).to_vrf(ctx.sub), ConstraintError, "only on Main")
    refused(lambda ctx: flits(ctx.main, i8, N, K).to_trf(ctx.main, N), ConstraintError, "runs on ctx.sub")
