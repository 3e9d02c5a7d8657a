"""Two tensors in one fetch."""

from typing import Annotated

import numpy as np
import pytest

from rngd_jit import ConstraintError, HbmTensor, MappingError, SwitchConfig, axes, device, i4, i8, i32, m, pad
from tests.language.tracing import S, dm, refused

A, B, Side = axes(A=3, B=16, Side=2)


@pytest.mark.parametrize("dtype", [i4, i8])
@pytest.mark.parametrize(
    ("time", "config", "slice"),
    [
        (m[A, Side], SwitchConfig.Forwarding, S),
        (m[Side, A], SwitchConfig.Forwarding, S),
        (m[A, Side], SwitchConfig.Transpose(slice1=2, slice0=32), m[S % 32, S / 32]),
        (m[A, Side], SwitchConfig.InterTranspose(slice1=2, slice0=1, time0=1), m[S / 2, Side]),
    ],
)
def test_the_axis_picks_the_tensor(dtype, time, config, slice):
    Input = Annotated[HbmTensor, dtype, m[S, A, B]]

    @device(chip=1, pe=1)
    def kernel(ctx, x: Input, y: Input):
        lhs, rhs = (tensor.to_dm(ctx.tdma, 1, S, m[A, B]) for tensor in (x, y))
        stream = (
            ctx.main.begin_interleaved(lhs, rhs, Side).fetch(time, B).fetch_cast(i32).switch(config, slice)
        )
        return stream.collect().commit_trim().commit().to_hbm(ctx.tdma, m[Side, S, A, B])

    both = np.random.default_rng(0).integers(-8, 8, (2, 64, 3, 16))
    np.testing.assert_array_equal(kernel(*both), both)


def pair(ctx, rhs=None, axis=Side):
    return ctx.main.begin_interleaved(dm(i8, B), dm(i8, B) if rhs is None else rhs, axis)


@pytest.mark.parametrize(
    ("body", "error", "phrase"),
    [
        (lambda ctx: pair(ctx, axis=A), ConstraintError, "has 3 indices"),
        (lambda ctx: pair(ctx, axis=2), ConstraintError, "of type Axis"),
        (lambda ctx: pair(ctx, dm(i32, B)), ConstraintError, "not i8 and i32"),
        (lambda ctx: pair(ctx, dm(i8, pad(B, 32))), MappingError, "element m[B # 32]"),
        (lambda ctx: pair(ctx, dm(i8, B, m[64])), MappingError, "slice m[64]"),
        (lambda ctx: pair(ctx).fetch(1, B), MappingError, "belongs in its time"),
        (lambda ctx: pair(ctx).fetch(1, m[Side, B]), MappingError, "belongs in its time"),
        (
            lambda ctx: ctx.main.begin_interleaved(dm(i8, m[Side, B]), dm(i8, m[Side, B]), Side),
            MappingError,
            "already have the axis Side",
        ),
    ],
)
def test_refused(body, error, phrase):
    refused(body, error, phrase)
