import pytest

from rngd_jit import (
    ConstraintError,
    LaneMode,
    MappingError,
    axes,
    bf16,
    f8e4m3,
    f8e5m2,
    f32,
    i4,
    i8,
    i32,
    m,
    pad,
)
from rngd_jit.isa.stages import Contract
from tests.language.tracing import S, dm, flits, refused, traced

M, N, K, R, P, Odd, Tall = axes(M=6, N=8, K=128, R=4, P=32, Odd=96, Tall=129)


def weights(ctx, dtype=i8, rows=1, row=K, lane=N, slice=S):
    return flits(ctx.sub, dtype, m[lane, rows], row, slice).to_trf(lane)


def outer(ctx, time=None, packet=None, dtype=i8, rows=1):
    return flits(ctx.main, dtype, M, K).contract_outer(weights(ctx, dtype, rows), time, packet)


def stage_of(contraction):
    return traced(lambda ctx: contraction(ctx).commit_trim().commit())[-1].stage(Contract)


def summed(product, time=M, packet=1, mode=LaneMode.Interleaved):
    return product.contract_packet(packet).contract_time(time).contract_lane(mode)


@pytest.mark.parametrize("nbytes", [32, 64])
@pytest.mark.parametrize(
    ("dtype", "bits", "result"),
    [(i4, 4, i32), (i8, 8, i32), (f8e4m3, 8, f32), (f8e5m2, 8, f32), (bf16, 16, f32)],
)
def test_every_type_and_packet_width(dtype, bits, result, nbytes):
    width = nbytes * 8 // bits
    stage = stage_of(lambda ctx: summed(outer(ctx, m[M, K / width], K % width, dtype)))
    assert (stage.dtype, stage.tree, stage.summed_time) == (result, width, K / width)
    assert (stage.time, stage.packet, stage.macs) == (M, N, 64 * 6 * 8 * 128)


@pytest.mark.parametrize(
    ("time", "packet"), [(m[M, K / 64, R], K % 64), (None, K % 64), (m[M, K / 64, R], None)]
)
def test_time_broadcast_given_or_derived(time, packet):
    stage = stage_of(lambda ctx: summed(outer(ctx, time, packet, rows=R), m[M, R]))
    assert (stage.outer_time, stage.outer_packet) == (m[M, K / 64, R], K % 64)
    assert stage.macs == 64 * 6 * 8 * 128 * 4


@pytest.mark.parametrize(
    ("mode", "kept", "time", "packet"),
    [
        (LaneMode.Interleaved, K % 32 / 8, m[M, K % 32 / 8], N),
        (LaneMode.Sequential, K % 32 / 8, m[M, N], pad(K % 32 / 8, 8)),
        (LaneMode.Sequential, K % 32 / 2, m[M, N, K % 32 / 16], K % 16 / 2),
    ],
)
def test_lane_modes(mode, kept, time, packet):
    stage = stage_of(lambda ctx: summed(outer(ctx), M, kept, mode))
    assert (stage.time, stage.packet, stage.tree) == (time, packet, 32 // kept.size)


def test_padding_is_not_counted_as_work():
    def body(ctx):
        trf = weights(ctx, row=pad(Odd, 128), lane=pad(R, 8))
        return summed(flits(ctx.main, i8, M, pad(Odd, 128)).contract_outer(trf, packet=pad(Odd, 128) % 64))

    assert stage_of(body).macs == 64 * 6 * 4 * 96


@pytest.mark.parametrize(("kept", "steps"), [(M, 16), (m[M, 2], 8), (m[M, 4], 4)])
def test_a_bare_broadcast_is_kept_or_summed(kept, steps):
    stage = stage_of(lambda ctx: summed(outer(ctx, m[M, K / 32, 4]), kept))
    assert (stage.kept_time, stage.summed_time.size) == (kept, steps)


@pytest.mark.parametrize(("mode", "slots"), [(LaneMode.Interleaved, 128), (LaneMode.Sequential, 4)])
def test_accumulator_slots(mode, slots):
    def inside(steps):
        (X,) = axes(X=steps)
        return lambda ctx: summed(
            flits(ctx.main, i8, m[K / 32, X], K % 32).contract_outer(weights(ctx)), X, mode=mode
        )

    assert stage_of(inside(slots)).kept_time.size == slots
    refused(inside(slots + 1), ConstraintError, "there are 1,024", f"at most {slots} steps")


def test_steps_outside_the_sum_need_no_slots():
    stage = stage_of(lambda ctx: summed(flits(ctx.main, i8, Tall, K).contract_outer(weights(ctx)), Tall))
    assert stage.kept_time == Tall


def against(trf, *mappings, queue="main", dtype=i8, time=M, row=K):
    return lambda ctx: flits(getattr(ctx, queue), dtype, time, row).contract_outer(trf(ctx), *mappings)


def folded(*arguments):
    return lambda ctx: outer(ctx).contract_packet(1).contract_time(M).contract_lane(*arguments)


@pytest.mark.parametrize(
    ("body", "error", "phrase"),
    [
        (against(weights, queue="sub"), ConstraintError, "only Main"),
        (against(weights, dtype=i4), ConstraintError, "stream of i4 by a TRF of i8"),
        (against(lambda ctx: weights(ctx, f8e5m2), dtype=f8e4m3), ConstraintError, "one family"),
        (against(lambda ctx: weights(ctx, i32), dtype=i32), ConstraintError, "one family"),
        (against(lambda ctx: dm(i8, K)), ConstraintError, "of type TrfTensor"),
        (against(lambda ctx: weights(ctx, slice=m[64])), MappingError, "its own TRF"),
        (against(weights, time=N), MappingError, "N appears twice"),
        (against(weights, M, K), ConstraintError, "is 128 B"),
        (against(weights, m[M, K / 2 % 2], m[K / 64, K % 32]), MappingError, "must be m[K % 64]"),
        (against(weights, None, m[64], time=1, row=Odd), MappingError, "takes two flits"),
        (lambda ctx: outer(ctx, m[R, M, K / 32], K % 32, rows=R), MappingError, "use m[M, K / 32, R]"),
        (lambda ctx: outer(ctx, m[M, K / 32], K % 32, rows=R), MappingError, "leaves R of the TRF"),
        (against(lambda ctx: weights(ctx, rows=K, row=P)), MappingError, "scattered"),
        (
            against(lambda ctx: weights(ctx, rows=R, row=Odd), None, pad(Odd, 128) % 64, row=pad(Odd, 128)),
            ConstraintError,
            "multiple of 64 B, not 96 B",
        ),
        (lambda ctx: outer(ctx, None, K % 64).contract_packet(K % 64), ConstraintError, "at most 32 columns"),
        (lambda ctx: outer(ctx).contract_packet(K % 4), MappingError, "it can leave m[1], m[K / 16 % 2]"),
        (lambda ctx: summed(outer(ctx), R), MappingError, "cannot keep R"),
        (lambda ctx: summed(outer(ctx), m[K / 32, M]), MappingError, "use m[M, K / 32]"),
        (lambda ctx: summed(outer(ctx), pad(M, 8)), MappingError, "use m[M], not m[M # 8]"),
        (folded("Interleaved"), ConstraintError, "of type LaneMode"),
        (folded(LaneMode.Sequential, M, N), MappingError, "must be m[1 # 8]"),
        (folded(LaneMode.Sequential, M), MappingError, "must be m[M, N]"),
    ],
)
def test_refused(body, error, phrase):
    refused(body, error, phrase)
