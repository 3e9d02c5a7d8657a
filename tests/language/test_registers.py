import pytest

from rngd_jit import (
    CapacityError,
    ConstraintError,
    FxpBinaryOp,
    LaneMode,
    TagMode,
    TrfTensor,
    VrfTensor,
    axes,
    bf16,
    i8,
    i32,
    m,
)
from tests.language.tracing import S, flits, refused, traced

M, N, K, Long = axes(M=4, N=8, K=32, Long=16384)


def test_new_register_tensors_serve_as_operands():
    def body(ctx):
        trf, vrf = TrfTensor.new(i8, m[1], S, N, K), VrfTensor.new(i32, m[1], S, N)
        sums = flits(ctx.main, i8, M, K).contract_outer(trf).contract_packet(m[1]).contract_time(M)
        chain = sums.contract_lane(LaneMode.Interleaved).vector_init().vector_intra_slice_tag(TagMode.Zero)
        chain.vector_fxp(FxpBinaryOp.AddFxp, vrf).vector_final().commit_trim().commit()

    (instruction,) = traced(body)
    sizes = {view.buffer.memory.name: view.buffer.nbytes for view in instruction.reads}
    assert sizes == {"DM": 128, "TRF": 256, "VRF": 32}


@pytest.mark.parametrize(
    ("body", "error", "phrase"),
    [
        (lambda ctx: TrfTensor.new(i8, m[1], S, K, N), ConstraintError, "1, 2, 4 or 8 lanes"),
        (lambda ctx: TrfTensor.new("i8", m[1], S, N, K), ConstraintError, "DType"),
        (lambda ctx: TrfTensor.new(i8, m[1], S, N, Long), CapacityError, "65,536"),
        (lambda ctx: VrfTensor.new(bf16, m[1], S, K), ConstraintError, "i32 or f32"),
        (lambda ctx: VrfTensor.new(i32, m[1], S, Long), CapacityError, "8,192"),
    ],
)
def test_refused(body, error, phrase):
    refused(body, error, phrase)
