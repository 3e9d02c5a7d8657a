from typing import Annotated

import numpy as np
import pytest

from rngd_jit import BinaryArgMode, FxpBinaryOp, HbmTensor, TagMode, axes, device, i32, m, pad
from tests import oracle

S, A, B = axes(S=64, A=70, B=16)
EDGES = [0, 1, -1, 2, -2, 3, -3, 5, 31, 32, 2**30, -(2**30), 2**31 - 1, -(2**31), -(2**31) + 1, 30]


def arithmetic(operand_layout, body):
    @device(chip=1, pe=1)
    def kernel(
        ctx, x: Annotated[HbmTensor, i32, m[S, A, B]], v: Annotated[HbmTensor, i32, m[S, operand_layout]]
    ):
        v_dm = v.to_dm(ctx.tdma, m[1], S, operand_layout)
        vrf = ctx.sub.begin(v_dm).fetch(m[1], operand_layout).collect().to_vrf()
        stream = ctx.main.begin(x.to_dm(ctx.tdma, m[1], S, m[A, B])).fetch(A, B).collect()
        result = body(stream.vector_init().vector_intra_slice_tag(TagMode.Zero), vrf).vector_final()
        return result.commit_trim().commit().to_hbm(ctx.tdma, m[S, A, B])

    return kernel


@pytest.mark.parametrize("op", list(FxpBinaryOp), ids=str)
def test_each_operation_on_random_values_and_every_pair_of_edges(op):
    x, v = oracle.integers(np.int32, 64, 70, 16), oracle.integers(np.int32, 64, 70, 16, seed=1)
    x[0, :16], v[0, :16] = np.meshgrid(EDGES, EDGES)
    y = arithmetic(m[A, B], lambda stream, vrf: stream.vector_fxp(op, vrf))(x, v)
    np.testing.assert_array_equal(y, oracle.fixed_point(op.name, x, v), strict=True)


@pytest.mark.parametrize(("layout", "shape"), [(B, (64, 1, 16)), (pad(A, 72), (64, 70, 1))], ids=str)
def test_an_operand_is_broadcast_along_the_axes_that_it_lacks(layout, shape):
    x, v = oracle.integers(np.int32, 64, 70, 16), oracle.integers(np.int32, *shape, seed=1)
    y = arithmetic(layout, lambda stream, vrf: stream.vector_fxp(FxpBinaryOp.SubFxp, vrf))(x, v.squeeze())
    np.testing.assert_array_equal(y, x - v)


def test_operations_chain_in_the_order_written_with_their_modes():
    def body(stream, vrf):
        stream = stream.vector_fxp(FxpBinaryOp.MulInt, vrf)
        stream = stream.vector_fxp_with_mode(FxpBinaryOp.SubFxp, BinaryArgMode.Mode10, 7)
        return stream.vector_fxp(FxpBinaryOp.ArithRightShift, 3)

    x, v = oracle.integers(np.int32, 64, 70, 16), oracle.integers(np.int32, 64, 16, seed=1)
    np.testing.assert_array_equal(arithmetic(B, body)(x, v), (7 - x * v[:, None]) >> 3)
