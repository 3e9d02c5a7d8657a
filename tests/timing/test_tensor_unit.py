import attrs
import numpy as np
import pytest

from rngd_jit import Device, SwitchConfig, bf16, f32, m
from rngd_jit.isa.instructions import Memset
from rngd_jit.isa.memory import Memory
from rngd_jit.isa.stages import Adapt, Adapter, Switch, Transpose, VectorInit
from rngd_jit.isa.vector import (
    ALL_TAGS,
    Apply,
    FpBinaryOp,
    InterSliceReduce,
    InterSliceReduceOpF32,
    Regroup,
    Regrouping,
    Slot,
    StashRead,
    StashWrite,
    Tag,
    Unzip,
)
from rngd_jit.timing import cost
from rngd_kernels.contraction import int8_contraction
from tests.timing.programs import CHIP, HERE, P, S, simple_pass, steps, view


def scheduled(instruction):
    return cost(instruction, "compiler", CHIP)


def reduce(ring, flits):
    return InterSliceReduce(InterSliceReduceOpF32.Add, ring, S, steps(flits))


def main_pass(kernel, model="silicon"):
    (span,) = (span for span in kernel.estimate(model).spans if span.kind == "pass")
    return span


@pytest.mark.parametrize("packet", [32, 64])
@pytest.mark.parametrize(("k", "card_ns"), [(64, 2680), (128, 4700), (128, 4770), (256, 8820), (512, 17040)])
def test_nine_passes_less_one_match_the_card(k, card_ns, packet):
    sweeps = 2 if k == 512 else 1
    one, nine = (
        int8_contraction(1024 // sweeps, k, packet=packet, sweeps=sweeps, passes=n, vector=True).estimate()
        for n in (1, 9)
    )
    assert (nine.cycles - one.cycles) / 8 == pytest.approx(card_ns, rel=0.03)


def test_the_shortest_sums_are_bound_by_their_output():
    one, nine = (int8_contraction(1024, 32, passes=n, vector=True) for n in (1, 9))
    assert (nine.estimate().cycles - one.estimate().cycles) / 8 == pytest.approx(2330, rel=0.03)
    assert main_pass(one).limit == "commit"
    assert "Sum over more steps" in main_pass(one).advice


def test_either_packet_stops_at_half_of_peak_without_reuse():
    narrow, wide = (main_pass(int8_contraction(packet=packet)) for packet in (32, 64))
    assert narrow.cycles == wide.cycles
    assert narrow.limit == wide.limit == "fetch"
    assert (narrow.bounds["mac"], wide.bounds["mac"], wide.bounds["fetch"]) == (8192, 4096, 8192)
    assert 230 < wide.mac_per_ns_per_slice < 256
    assert "time broadcast" in narrow.advice
    assert "time broadcast" in str(int8_contraction().estimate())


def test_a_time_broadcast_nears_peak():
    span = main_pass(int8_contraction(reuse=4))
    assert 480 < span.mac_per_ns_per_slice < 512
    assert (span.limit, span.advice) == ("mac", None)


def test_reuse_of_narrow_packets_does_not_help():
    span = main_pass(int8_contraction(packet=32, reuse=4))
    assert span.mac_per_ns_per_slice < 256
    assert "64 B packets" in span.advice


def test_padding_takes_time_but_counts_no_macs():
    ragged, whole = (main_pass(int8_contraction(5, k)) for k in (100, 128))
    assert ragged.cycles == whole.cycles
    assert ragged.macs == 512 * 5 * 8 * 100


def test_a_small_device_has_the_same_rate_in_each_slice():
    small, large = int8_contraction(pe=1), int8_contraction()
    assert main_pass(small).mac_per_ns_per_slice == main_pass(large).mac_per_ns_per_slice
    assert len(small.estimate().clusters) == 1


@pytest.mark.parametrize(("rows", "cycles"), [(2, 281), (16, 393), (64, 777)])
def test_contractions_in_the_vendors_schedules(rows, cycles):
    assert main_pass(int8_contraction(rows, 256), "compiler").cycles == cycles


def switch(ring, flits):
    return Switch(SwitchConfig.Broadcast1(slice1=ring, slice0=1), ring, S, steps(flits), flits, ())


@pytest.mark.parametrize(
    ("instruction", "cycles"),
    [
        (simple_pass(flits=8), 272),
        (simple_pass(flits=16), 280),
        (simple_pass(flits=16, queue="sub", to=Memory.VRF, access=8), 327),
        (simple_pass(flits=128, queue="sub", to=Memory.TRF, access=8), 775),
        (simple_pass(flits=256, queue="sub", to=Memory.VRF, access=8), 1287),
        (simple_pass(VectorInit(steps(256)), flits=256), 537),
        (simple_pass(Adapt(Adapter.table_lookup, bf16), flits=1800), 9263),
        (simple_pass(switch(256, 16), flits=16), 4871),
        (simple_pass(switch(32, 240), flits=240), 7943),
        (simple_pass(Transpose(steps(8), P, 1, 8, 8, 1), flits=1), 273),
        (simple_pass(switch(128, 8), flits=8), 1415),
        (simple_pass(VectorInit(steps(8)), Tag(()), reduce(256, 8)), 2582),
        (simple_pass(VectorInit(steps(1)), reduce(4, 1), flits=1), 294),
    ],
)
def test_other_passes_in_the_vendors_schedules(instruction, cycles):
    assert scheduled(instruction).cycles == pytest.approx(cycles, rel=0.001)


def test_short_reads_slow_the_fetch():
    assert scheduled(simple_pass(flits=10, access=4)).bounds == {"fetch": 80, "commit": 10}


def test_the_narrowest_vector_stage_sets_the_pace():
    narrow = simple_pass(VectorInit(steps(8)), Regroup(Regrouping.narrow_split, steps(16), m[4]))
    paired = simple_pass(
        VectorInit(steps(8)), Unzip(steps(2), steps(4)), Regroup(Regrouping.narrow_split, steps(8), m[4])
    )
    assert scheduled(narrow).bounds["vector"] == scheduled(paired).bounds["vector"] == 16


@pytest.mark.parametrize(("columns", "cycles"), [(16, 8 + 3 * 8 + 4), (32, 4 * (8 + 4))])
def test_only_narrow_transposes_are_double_buffered(columns, cycles):
    assert scheduled(simple_pass(Transpose(steps(16), P, 4, columns, 4, 8))).bounds["transpose"] == cycles


def test_the_queues_that_a_pass_occupies():
    assert scheduled(simple_pass()).queues == ("main",)
    assert scheduled(simple_pass(to=Memory.TRF)).queues == ("main", "sub")
    assert scheduled(simple_pass(VectorInit(steps(8)), queue="sub")).queues == ("sub", "vector")


def test_sub_sets_a_word_a_cycle():
    memset = Memset(number=0, location=HERE, queue="sub", target=view(flits=10), value=0)
    assert scheduled(memset).bounds == {"commit": 40}


def test_a_run_has_the_estimates_timing():
    kernel = int8_contraction(3, 64, pe=1)
    run = Device(pe=1).launch(kernel, np.ones((64, 3, 64), np.int8), np.ones((64, 1, 8, 64), np.int8))
    assert run.timing == kernel.estimate()


def test_what_sub_commits_goes_round_the_ring_a_word_at_a_time():
    main, sub = (
        scheduled(simple_pass(switch(256, 240), flits=240, queue=on)).cycles for on in ("main", "sub")
    )
    assert (main, sub) == (pytest.approx(62_215, abs=1), pytest.approx(234_805, rel=0.05))
    assert scheduled(simple_pass(switch(256, 240), flits=240, queue="sub", to=Memory.TRF)).cycles == 62_215


def multiplying(operand, *before, flits=180):
    """A float pass of twice as many steps as flits."""
    halves = Regroup(Regrouping.narrow_split, steps(2 * flits), P)
    product = Apply(FpBinaryOp.MulFMul0, (0, 1), ((Slot(ALL_TAGS, (operand,)),),))
    return simple_pass(VectorInit(steps(flits)), Tag(()), halves, *before, product, flits=flits)


def floats(flits):
    return attrs.evolve(view(Memory.VRF, flits), dtype=f32, element=steps(8 * flits))


@pytest.mark.parametrize(
    ("instruction", "pace"),
    [
        (multiplying(2.0), 1),
        (multiplying(floats(1)), 1),
        (multiplying(floats(180)), 2.5),
        (multiplying(StashRead(), StashWrite(floats(180).buffer)), 2.75),
    ],
)
def test_on_the_card_a_step_waits_for_floats_from_the_vrf(instruction, pace):
    assert scheduled(instruction).bounds["vector"] == 360
    assert cost(instruction, "silicon", CHIP).bounds["vector"] == pytest.approx(360 * pace, rel=0.01)
