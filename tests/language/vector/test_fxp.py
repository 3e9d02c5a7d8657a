import numpy as np
import pytest

from rngd_jit import (
    BinaryArgMode,
    ConstraintError,
    FxpBinaryOp,
    KernelWarning,
    MappingError,
    TagMode,
    axes,
    f32,
    i8,
    i32,
    m,
    pad,
)
from rngd_jit.isa.vector import Apply
from tests.language.tracing import S, dm, flits, refused, traced

A, T, W = axes(A=4, T=3, W=8)
Add = FxpBinaryOp.AddFxp


def chain(ctx, dtype=i32):
    return flits(ctx.main, dtype, A, W).vector_init().vector_intra_slice_tag(TagMode.Zero)


def vrf(ctx, time=1, dtype=i32, slice=S):
    return flits(ctx.sub, dtype, time, W, slice).to_vrf()


def add(operand):
    return lambda ctx: chain(ctx).vector_fxp(Add, operand(ctx)).vector_final().commit_trim().commit()


def test_each_alu_takes_a_number_or_a_vrf_operand():
    def body(ctx):
        stream = chain(ctx).vector_fxp(FxpBinaryOp.MulInt, np.int64(-(2**31)))
        stream.vector_fxp_with_mode(
            FxpBinaryOp.SubFxp, BinaryArgMode.Mode10, vrf(ctx)
        ).vector_final().to_vrf()

    operand, result = traced(body)
    multiply, subtract = (stage for stage in result.stages if isinstance(stage, Apply))
    assert (multiply.mode, multiply.groups[0][0].operands) == ((0, 1), (-(2**31),))
    assert (subtract.mode, result.operands, result.kind) == ((1, 0), (operand.target,), "to_vrf")


def test_an_operand_with_other_spatial_mappings_is_doubtful():
    with pytest.warns(KernelWarning, match=r"slice m\[S\].*slice m\[64\]"):
        traced(add(lambda ctx: vrf(ctx, slice=m[64])))


@pytest.mark.parametrize(
    ("body", "error", "phrase"),
    [
        (lambda ctx: chain(ctx, i8), ConstraintError, "i32 or f32, not i8"),
        (lambda ctx: chain(ctx, f32).vector_fxp(Add, 1), ConstraintError, "takes i32, not f32"),
        (lambda ctx: chain(ctx).vector_fxp("add", 1), ConstraintError, "of type FxpBinaryOp"),
        (lambda ctx: chain(ctx).vector_fxp_with_mode(Add, 1, 1), ConstraintError, "of type BinaryArgMode"),
        (
            lambda ctx: flits(ctx.main, i32, A, W).vector_init().vector_intra_slice_tag(0),
            ConstraintError,
            "TagMode",
        ),
        (
            lambda ctx: chain(ctx).vector_fxp(Add, 1).vector_fxp(FxpBinaryOp.SubFxp, 1),
            ConstraintError,
            "FxpAdd",
        ),
        (lambda ctx: chain(ctx).commit_trim(), ConstraintError, "vector_final"),
        (add(lambda ctx: 1.5), ConstraintError, "an integer or a tensor from to_vrf, not 1.5"),
        (add(lambda ctx: True), ConstraintError, "not True"),
        (add(lambda ctx: dm(i32, W)), ConstraintError, "not <DmTensor"),
        (add(lambda ctx: 2**31), ConstraintError, "outside i32"),
        (add(lambda ctx: vrf(ctx, dtype=f32)), ConstraintError, "is f32 and the stream is i32"),
        (add(lambda ctx: vrf(ctx, T)), MappingError, "has T, which the stream"),
        (add(lambda ctx: vrf(ctx, slice=pad(1, 64))), MappingError, "its own VRF"),
    ],
)
def test_refused(body, error, phrase):
    refused(body, error, phrase)
