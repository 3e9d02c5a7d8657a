"""What fits in the VRF's 8 KiB."""

from typing import Annotated

import numpy as np
import pytest

from rngd_jit import (
    CapacityError,
    ClipBinaryOpI32,
    FxpBinaryOp,
    HbmTensor,
    Stash,
    TagMode,
    axes,
    device,
    i32,
    m,
)
from tests import oracle

S, B = axes(S=64, B=64)


def kernel_of(rows, body):
    """`body(load, chain, x)` gives a tensor in DM, from `x` with so many rows of 256 B."""
    (A,) = axes(A=rows)

    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[S, A, B]]):
        def load(tensor):
            return ctx.sub.begin(tensor).fetch(A, B).collect().to_vrf()

        def chain(tensor):
            return (
                ctx.main.begin(tensor)
                .fetch(A, B)
                .collect()
                .vector_init()
                .vector_intra_slice_tag(TagMode.Zero)
            )

        return body(load, chain, x.to_dm(ctx.tdma, m[1], S, m[A, B])).to_hbm(ctx.tdma, m[S, A, B])

    return kernel


def commit(stream):
    return stream.vector_final().commit_trim().commit()


def added(load, chain, x):
    return commit(chain(x).vector_fxp(FxpBinaryOp.AddFxp, load(x)))


def two_operands(load, chain, x):
    return commit(
        chain(x).vector_fxp(FxpBinaryOp.AddFxp, load(x)).vector_clip(ClipBinaryOpI32.AddFxp, load(x))
    )


def twenty_passes(load, chain, x):
    total = x
    for _ in range(20):
        total = commit(chain(total).vector_fxp(FxpBinaryOp.AddFxp, load(x)))
    return total


def with_stash(load, chain, x):
    stream = chain(x).vector_stash()
    return commit(stream.vector_fxp(FxpBinaryOp.AddFxp, load(x)).vector_clip(ClipBinaryOpI32.AddFxp, Stash))


def straight_to_vrf(load, chain, x):
    tripled = chain(x).vector_fxp(FxpBinaryOp.MulInt, 3).vector_final().to_vrf()
    return commit(chain(x).vector_fxp(FxpBinaryOp.AddFxp, tripled))


@pytest.mark.parametrize(
    ("rows", "body", "times"),
    [
        (32, added, 2),
        (16, two_operands, 3),
        (32, twenty_passes, 21),
        (28, with_stash, 3),
        (32, straight_to_vrf, 4),
    ],
)
def test_operands_that_fill_the_vrf(rows, body, times):
    x = oracle.integers(np.int32, 64, rows, 64)
    np.testing.assert_array_equal(kernel_of(rows, body)(x), x * times)


def test_a_stash_does_not_fit_beside_a_full_vrf():
    with pytest.raises(CapacityError, match=r"8,192 \+ 1,024 .* against 8,192") as caught:
        kernel_of(32, with_stash).trace()
    assert f"stash, from {__file__}:{with_stash.__code__.co_firstlineno + 1}" in caught.value.message
    assert caught.value.message.count(__file__) == 2


def test_an_operand_larger_than_the_vrf():
    with pytest.raises(CapacityError, match=r"16,384 B of VRF .* 8,192"):
        kernel_of(64, added).trace()
