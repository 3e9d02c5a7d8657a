from typing import Annotated

import pytest

from rngd_jit import FpBinaryOp, HbmTensor, axes, device, f32, m

A, B = axes(A=64, B=32)


def trace(mistake):
    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, f32, m[A, B]]):
        mistake(ctx, x, x.to_dm(ctx.tdma, m[1], A, B))

    kernel.trace()


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda ctx, x, held: held.max(), "DmTensor has no max; .* rngd_kernels.ops"),
        (lambda ctx, x, held: x.shape, "element.size"),
        (lambda ctx, x, held: x.to_spm, "for a tensor in DM"),
        (lambda ctx, x, held: held.gather, "for a tensor in HBM"),
        (lambda ctx, x, held: held.fetch, "ctx.main.begin"),
        (lambda ctx, x, held: x.to_dmm, "it has .*to_dm,"),
        (lambda ctx, x, held: ctx.dma, "Context has no dma; it has .*tdma"),
        (lambda ctx, x, held: FpBinaryOp.Max, "only AddF, .* ClipBinaryOpF32.Max"),
        (lambda ctx, x, held: [].max, "^'list' object has no attribute 'max'$"),
    ],
)
def test_a_missing_name_says_what_to_write(mistake, advice):
    with pytest.raises(AttributeError, match=advice):
        trace(mistake)


@pytest.mark.parametrize("mistake", [lambda ctx, x, held: held @ x, lambda ctx, x, held: 2 * held])
def test_an_operator_says_where_arithmetic_is_done(mistake):
    with pytest.raises(TypeError, match=r"takes no operator, .* in a pass"):
        trace(mistake)


def test_an_operand_of_the_authors_own_still_gets_its_turn():
    seen = []

    class Wrapped:
        def __radd__(self, tensor):
            seen.append(tensor.dtype)

    trace(lambda ctx, x, held: held + Wrapped())
    assert seen == [f32]
