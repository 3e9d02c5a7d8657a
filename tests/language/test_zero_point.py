"""Zero-point subtraction, and where its i5 and i9 may go."""

from typing import Annotated

import numpy as np
import pytest

from rngd_jit import ConstraintError, HbmTensor, LaneMode, axes, bf16, device, i4, i5, i8, i9, i32, m
from tests.language.tracing import S, dm, refused

M, N, K = axes(M=3, N=8, K=256)


def less(stream, zero_point):
    return (stream if zero_point is None else stream.fetch_zero_point_sub(zero_point)).collect()


@pytest.mark.parametrize(
    ("dtype", "x_zero", "w_zero"),
    [
        (i8, -128, 127),
        (i8, 127, None),
        (i8, None, -128),
        (i8, 0, 0),
        (i4, -8, 7),
        (i4, 7, None),
        (i4, None, 0),
    ],
)
def test_contraction_of_differences(dtype, x_zero, w_zero):
    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, dtype, m[S, M, K]], w: Annotated[HbmTensor, dtype, m[S, N, K]]):
        trf = less(ctx.sub.begin(w.to_dm(ctx.tdma, 1, S, m[N, K])).fetch(N, K), w_zero).to_trf(N)
        stream = less(ctx.main.begin(x.to_dm(ctx.tdma, 1, S, m[M, K])).fetch(M, K), x_zero)
        sums = stream.contract_outer(trf).contract_packet(1).contract_time(M)
        return sums.contract_lane(LaneMode.Interleaved).commit_trim().commit().to_hbm(ctx.tdma, m[S, M, N])

    rng, half = np.random.default_rng(0), 1 << dtype.bits - 1
    every_value = np.resize(np.arange(-half, half), K.size)
    x, w = (rng.permuted(np.tile(every_value, (64, rows.size, 1)), axis=2) for rows in (M, N))
    np.testing.assert_array_equal(
        kernel(x, w), np.einsum("smk,snk->smn", x - (x_zero or 0), w - (w_zero or 0))
    )


def fetched(ctx, dtype=i8):
    return ctx.main.begin(dm(dtype, m[N, K])).fetch(N, K)


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        (lambda ctx: fetched(ctx).fetch_zero_point_sub(128, i9), "from -128 to 127"),
        (lambda ctx: fetched(ctx, i4).fetch_zero_point_sub(-9, i5), "from -8 to 7"),
        (lambda ctx: fetched(ctx).fetch_zero_point_sub(1.0), "1.0 is not"),
        (lambda ctx: fetched(ctx).fetch_zero_point_sub(1, i5), "cannot turn i8 into i5"),
        (lambda ctx: fetched(ctx, bf16).fetch_zero_point_sub(1), "i4 to i5, i8 to i9"),
        (lambda ctx: fetched(ctx).fetch_cast(i9), "Use fetch_zero_point_sub"),
        (lambda ctx: less(fetched(ctx), 1).commit_trim(), "on its way to a contraction"),
        (lambda ctx: less(fetched(ctx), 1).transpose(), "on its way to a contraction"),
        (lambda ctx: less(fetched(ctx), 1).cast(i32), "cannot turn i9"),
        (lambda ctx: less(fetched(ctx), 1).to_vrf(), "not i9"),
        (lambda ctx: less(fetched(ctx), 1).vector_init(), "not i9"),
    ],
)
def test_refused(body, phrase):
    refused(body, ConstraintError, phrase)
