from itertools import pairwise
from typing import Annotated

import numpy as np
import pytest

from rngd_jit import (
    CapacityError,
    DmTensor,
    FxpBinaryOp,
    HbmTensor,
    LaneMode,
    TagMode,
    axes,
    device,
    i8,
    i32,
    m,
)
from rngd_jit.compiler import compile_trace
from rngd_jit.machine import Executable
from rngd_jit.timing import estimate
from tests import oracle
from tests.compiler.programs import random_program
from tests.machine.kernels import matmul

pytestmark = pytest.mark.filterwarnings("ignore:.*memset only of a whole tensor")

S, T, V, M, N, K = axes(S=64, T=20, V=2048, M=1024, N=8, K=256)


def spans(kernel, kind):
    return [span for span in kernel.estimate("compiler").spans if span.kind == kind]


@pytest.mark.parametrize("seed", range(25))
def test_values_are_those_of_source_order_with_aliasing_tiles_and_tight_memory(seed):
    kernel, model = random_program(seed)
    scheduled = kernel.trace()
    assert [i.number for i in scheduled] != list(range(len(scheduled)))
    start = oracle.integers(np.int32, 2, 12, 1024, seed=seed)
    expected_x = start.copy()
    expected = model(expected_x)
    for program, fuse in (
        (scheduled, True),
        (scheduled, False),
        (compile_trace(scheduled.trace, False), True),
    ):
        x = start.copy()
        arguments = {program.trace.parameters[0].view.buffer: x.reshape(-1).view(np.uint8)}
        hbm = Executable(program, fuse).run(arguments, threads=2).hbm
        np.testing.assert_array_equal(x, expected_x)
        for view, values in zip(program.trace.results, expected, strict=True):
            np.testing.assert_array_equal(hbm[view.buffer].view(np.int32), values.ravel())


def test_scheduling_shortens_those_programs():
    programs = [random_program(seed)[0].trace() for seed in range(5)]
    for program in programs:
        unscheduled = compile_trace(program.trace, reorder=False)
        assert estimate(program, "compiler").cycles < estimate(unscheduled, "compiler").cycles


def test_the_load_that_feeds_sub_goes_first_and_sub_overlaps_the_other():
    kernel = matmul(1024, 256)
    (weights, rows), (to_trf,) = spans(kernel, "load"), spans(kernel, "to_trf")
    assert weights.line > rows.line
    assert rows.begin == to_trf.begin == weights.end


def add(ctx, dm, vrf):
    chain = ctx.main.begin(dm).fetch(m[1], V).collect().vector_init().vector_intra_slice_tag(TagMode.Zero)
    return chain.vector_fxp(FxpBinaryOp.AddFxp, vrf).vector_final().commit_trim().commit()


def running_sum(count, all_loaded_first):
    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[T, S, V]]):
        def load(t):
            return x.tile(t, T, 1).to_dm(ctx.tdma, m[1], S, V)

        total = load(0)
        operands = (ctx.sub.begin(load(t)).fetch(m[1], V).collect().to_vrf() for t in range(1, count + 1))
        for vrf in list(operands) if all_loaded_first else operands:
            total = add(ctx, total, vrf)
        return total.to_hbm(ctx.tdma, m[S, V])

    return kernel


@pytest.mark.parametrize(("count", "all_loaded_first"), [(19, False), (2, True), (19, True)])
def test_operands_that_each_fill_the_vrf_take_turns(count, all_loaded_first):
    kernel, x = running_sum(count, all_loaded_first), oracle.integers(np.int32, 20, 64, 2048)
    np.testing.assert_array_equal(kernel(x), x[: count + 1].sum(0, dtype=np.int32))
    for use, next_load in zip(spans(kernel, "pass"), spans(kernel, "to_vrf")[1:], strict=False):
        assert next_load.begin >= use.end


def test_loads_overlap_compute_and_the_trf_halves_take_turns():
    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i8, m[S, M, K]], w: Annotated[HbmTensor, i8, m[T, S, N, K]]):
        rows, y = x.to_dm(ctx.tdma, m[1], S, m[M, K]), HbmTensor.new(i32, m[T, S, N])
        for t in range(T.size):
            weights = w.tile(t, T, 1).to_dm(ctx.tdma, m[1], S, m[N, K])
            trf = ctx.sub.begin(weights).fetch(N, K).collect().to_trf(N)
            outer = ctx.main.begin(rows).fetch(M, K).collect().contract_outer(trf, m[M, K / 64], K % 64)
            sums = outer.contract_packet(m[1]).contract_time(m[1]).contract_lane(LaneMode.Interleaved)
            sums.commit_trim().commit().to_hbm_view(ctx.tdma, y.tile(t, T, 1))
        return y

    assert all(one.end == following.begin for one, following in pairwise(spans(kernel, "pass")))
    program = kernel.trace()
    halves = [program.addresses[i.writes[0].buffer] for i in program if i.kind == "to_trf"]
    assert halves == [0, 32768] * 10


def test_a_repeated_pass_adds_its_whole_time_even_if_its_result_is_dropped():
    def repeated(count):
        @device(chip=1, pe=1)
        def kernel(ctx, x: Annotated[HbmTensor, i32, m[S, V]]):
            dm = x.to_dm(ctx.tdma, m[1], S, V)
            vrf = ctx.sub.begin(dm).fetch(m[1], V).collect().to_vrf()
            for _ in range(count):
                y = add(ctx, dm, vrf)
            return y.to_hbm(ctx.tdma, m[S, V])

        return kernel

    one, nine = (repeated(count).estimate("compiler").cycles for count in (1, 9))
    assert nine - one == 8 * spans(repeated(1), "pass")[0].cycles


def test_loads_that_run_ahead_do_not_keep_a_store_from_freeing_memory():
    Tile, Copy, B = axes(Tile=48, Copy=4, B=32 << 10)

    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i8, m[S, Tile, B]]):
        y = HbmTensor.new(i8, m[Tile, Copy, B])
        for t in range(Tile.size):
            loaded = x.tile(t, Tile, 1).to_dm(ctx.tdma, m[1], S, B)
            grown = ctx.main.begin(loaded).fetch(m[Copy, B / 8], B % 8).collect().commit_trim().commit()
            grown.slice_tile(0, S, 1).to_hbm_view(ctx.tdma, y.tile(t, Tile, 1))
        return y

    timing = kernel.estimate("compiler")
    assert timing.cycles < 0.7 * (timing.busy["main"] + timing.busy["dma"])


def chained(tensors, size):
    (B,) = axes(B=size)

    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i8, m[S, B]]):
        loaded = [x.to_dm(ctx.tdma, m[1], S, B) for _ in range(tensors)]
        copies = [ctx.main.begin(dm).fetch(B / 32, B % 32).collect().commit_trim().commit() for dm in loaded]
        return tuple(copy.to_hbm(ctx.tdma, m[S, B]) for copy in copies)

    return kernel


def test_what_outgrows_dm_line_by_line_runs_in_an_order_that_fits():
    x = oracle.integers(np.int8, 64, 200_000)
    for y in chained(4, 200_000)(x):
        np.testing.assert_array_equal(y, x)


def test_what_fits_only_if_tiles_change_places_still_runs():
    Three, B, W = axes(Three=3, B=6400, W=32)

    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i8, m[Three, S, B, W]]):
        loaded = [x.tile(t, Three, 1).to_dm(ctx.tdma, m[1], S, m[B, W]) for t in range(3)]
        pair = [DmTensor.new(i8, m[1], S, m[Three, W]) for _ in range(2)]
        for firsts, order in zip(pair, ((0, 1, 2), (2, 1, 0)), strict=True):
            for t in order:
                first = ctx.main.begin(loaded[t].tile(0, B, 1)).fetch(m[1], W).collect().commit_trim()
                first.commit_view(firsts.tile(t, Three, 1))
        return tuple(each.tile(t, Three, 1).to_hbm(ctx.tdma, m[S, W]) for t in range(3) for each in pair)

    x = oracle.integers(np.int8, 3, 64, 6400, 32)
    np.testing.assert_array_equal(kernel(x), x[:, :, 0].repeat(2, axis=0))


def test_a_short_load_that_a_long_pass_waits_for_goes_ahead_of_a_long_load():
    Long, Copy, B = axes(Long=16 << 10, Copy=256, B=256)

    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i8, m[S, Long]], y: Annotated[HbmTensor, i8, m[S, B]]):
        first = x.to_dm(ctx.tdma, m[1], S, Long).to_hbm(ctx.tdma, m[S, Long])
        spread = ctx.main.begin(y.to_dm(ctx.tdma, m[1], S, B)).fetch(m[Copy, B / 8], B % 8).collect()
        return first, spread.commit_trim().commit().tile(0, Copy, 1).to_hbm(ctx.tdma, m[S, B])

    short, long = spans(kernel, "load")
    assert short.cycles < long.cycles
    assert spans(kernel, "pass")[0].begin == long.begin


def test_what_fits_in_no_order_is_refused_with_the_live_tensors():
    with pytest.raises(CapacityError, match=r"300,000 \+ 300,000 = 600,000 B .* against 524,288 B") as caught:
        chained(2, 300_000).trace()
    assert caught.value.message.count("test_scheduler.py:") == 2


def test_a_loop_of_1200_tiles_has_a_linear_number_of_waits():
    (I, B) = axes(I=1200, B=8)

    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[S, I, B]]):
        y = HbmTensor.new(i32, m[S, I, B])
        for i in range(I.size):
            x.tile(i, I, 1).to_dm(ctx.tdma, m[1], S, B).to_hbm_view(ctx.tdma, y.tile(i, I, 1))
        return y

    x = oracle.integers(np.int32, 64, 1200, 8)
    np.testing.assert_array_equal(kernel(x), x)
    assert sum(map(len, kernel.trace().after)) < 3 * len(kernel.trace())
