"""`ops.contract`, on operands wherever they lie."""

from typing import Annotated

import numpy as np
import pytest

from rngd_jit import (
    ArgumentError,
    Context,
    DmTensor,
    HbmTensor,
    axes,
    bf16,
    device,
    f8e4m3,
    f32,
    i8,
    m,
    pad,
    resize,
)
from rngd_kernels import ops
from rngd_kernels.ops.contracting import contract

from .arrays import checked


def whole(shape, dtype=bf16, seed=0):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(dtype.numpy)


def exact(array):
    return array.astype(np.float64)


@pytest.mark.parametrize("sizes", [(16, 64, 256), (5, 30, 21)], ids=str)
def test_one_result_is_the_operand_of_the_next(sizes):
    M, K, N = axes(**dict(zip("MKN", sizes, strict=True)))

    @device()
    def chain(
        ctx: Context,
        x: Annotated[HbmTensor, bf16, m[M, K]],
        up: Annotated[HbmTensor, bf16, m[N, K]],
        down: Annotated[HbmTensor, bf16, m[K, N]],
    ) -> HbmTensor:
        hidden = contract(ctx, x, up, over=K)
        assert isinstance(hidden, DmTensor)
        assert hidden.dtype == f32
        return ops.store(ctx, contract(ctx, hidden, down, over=N), m[M, K])

    rows, depth, width = sizes
    x, up, down = whole((rows, depth)), whole((width, depth), seed=1), whole((depth, width), seed=2)
    np.testing.assert_array_equal(checked(chain, x, up, down), exact(x) @ exact(up).T @ exact(down).T)


@pytest.mark.parametrize("types", [(i8, i8), (f32, f8e4m3), (f8e4m3, bf16), (f32, f32)], ids=str)
def test_a_tile_and_a_tensor_laid_out_by_hand_with_a_batch_and_two_summed_axes(types):
    B, M, N, J, K = axes(B=3, M=20, N=24, J=2, K=40)

    @device()
    def kernel(
        ctx: Context,
        a: Annotated[HbmTensor, types[0], m[B, M, J, K]],
        b: Annotated[HbmTensor, types[1], m[K, B, J, N]],
    ) -> HbmTensor:
        by_hand = b.to_dm(ctx.tdma, J, m[pad(K, 64), pad(B, 4)], N)
        sums = contract(ctx, a.tile(10, M, 10), by_hand, over=(J, K))
        return ops.store(ctx, sums, m[B, resize(M, 10), N])

    a, b = whole((3, 20, 2, 40), types[0]), whole((40, 3, 2, 24), types[1], 1)
    expected = np.einsum("bmjk,kbjn->bmn", exact(a[:, 10:]), exact(b))
    np.testing.assert_array_equal(checked(kernel, a, b)[:, :10], expected)


def test_a_result_that_the_chip_cannot_keep_goes_to_hbm():
    M, N, K = axes(M=8192, N=8192, K=64)

    @device()
    def kernel(
        ctx: Context, a: Annotated[HbmTensor, i8, m[M, K]], b: Annotated[HbmTensor, i8, m[N, K]]
    ) -> HbmTensor:
        result = contract(ctx, a, b, over=K)
        assert result.element == m[M, N]
        return result

    assert kernel.estimate().macs == 8192 * 8192 * 64


M, K, Other = axes(M=8, K=32, Other=4)
(Shorter,) = axes(K=16)


@pytest.mark.parametrize(
    ("dtype", "second", "over", "message"),
    [
        (bf16, K, Other, "cannot sum over Other = 4: the operands have M = 8, K = 32"),
        (bf16, K, "K", "over is an axis"),
        (bf16, Shorter, K, "axis K has 32 of 32 positions in a, and 16 of 16 in b"),
        (i8, K, K, "not bf16 by i8"),
    ],
)
def test_a_mistake_is_named_and_blamed_on_the_caller(dtype, second, over, message):
    @device()
    def kernel(
        ctx: Context, a: Annotated[HbmTensor, bf16, m[M, K]], b: Annotated[HbmTensor, dtype, second]
    ) -> None:
        contract(ctx, a, b, over=over)

    with pytest.raises(ArgumentError, match=message) as caught:
        kernel.trace()
    assert caught.value.location.text == "contract(ctx, a, b, over=over)"
