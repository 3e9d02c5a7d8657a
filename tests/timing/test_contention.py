"""Instructions that run side by side, and the setup that a pass needs from other queues."""

from typing import Annotated

import pytest

from rngd_jit import Context, HbmTensor, axes, bf16, device, i8, m
from rngd_jit.isa.stages import Adapt, Switch
from rngd_jit.timing import cost, estimate
from rngd_kernels.contraction import int8_contraction
from rngd_kernels.published import moves
from tests.timing.programs import CHIP, S, program, simple_pass, steps


def issued(kernel, kind):
    return [instruction for instruction in kernel.trace() if instruction.kind == kind][-1]


def cycles(instruction, model):
    return cost(instruction, model, CHIP).cycles


@pytest.fixture(scope="module")
def load():
    return issued(moves.copy(512, 4096), "load")


def spans(*instructions, model, after=None):
    return {span.kind: span for span in estimate(program(*instructions, after=after), model).spans}


@pytest.mark.parametrize(("model", "slowdown"), [("silicon", 1.2), ("compiler", 1)])
def test_a_contraction_slows_the_dma_beside_it(load, model, slowdown):
    contraction = issued(int8_contraction(), "pass")
    for order in ((load, contraction), (contraction, load)):
        beside = spans(*order, model=model)
        assert beside["load"].cycles == pytest.approx(slowdown * cycles(load, model), abs=1)
        assert beside["pass"].cycles == cycles(contraction, model)
    assert spans(contraction, load, model=model, after={1: (0,)})["load"].cycles == cycles(load, model)


@pytest.mark.parametrize(("model", "delay"), [("silicon", 300), ("compiler", 0)])
def test_a_dma_delays_the_sub_pass_beside_it(load, model, delay):
    small = simple_pass(queue="sub")
    assert spans(load, small, model=model)["pass"].cycles == cycles(small, model) + delay
    assert spans(load, small, model=model, after={1: (0,)})["pass"].cycles == cycles(small, model)


def test_on_the_card_a_queued_dma_starts_sooner_than_one_from_idle():
    S, E, I = axes(S=16, E=256, I=2)

    @device()
    def two(ctx: Context, x: Annotated[HbmTensor, i8, m[S, E]]):
        pair = [x.to_dm(ctx.tdma, *moves.placed(S, 512), E) for _ in range(2)]
        ctx.main.begin_interleaved(*pair, I).fetch(I, E).collect().commit_trim().commit()

    idle, queued, *_ = two.estimate().spans
    assert idle.ticks == pytest.approx(1100, rel=0.05)
    assert 760 <= queued.ticks <= 890


def test_a_lookup_waits_for_its_table():
    timing = estimate(program(simple_pass(Adapt("table_lookup", bf16))), "compiler")
    assert timing.spans[0].begin == 1003 + 838 + 1293
    assert (timing.busy["dma"], timing.busy["sub"]) == (838 + 600, 1293)


def test_a_table_is_stored_while_the_data_loads(load):
    found = spans(load, simple_pass(Adapt("table_lookup", bf16)), model="compiler", after={1: (0,)})
    assert (found["load"].begin, found["pass"].begin) == (1003 + 838, found["load"].end)


@pytest.mark.parametrize(("custom", "bitmap"), [(True, 719), (False, 0)])
def test_a_custom_switch_loads_its_bitmap_on_dma_and_sub(custom, bitmap):
    timing = estimate(program(simple_pass(Switch("a switch", custom, 4, S, steps(8), 8, ()))), "compiler")
    assert timing.spans[0].begin == 1003 + bitmap
    assert (timing.busy["dma"], timing.busy["sub"]) == (bitmap + 600, bitmap)


def test_the_tables_of_later_passes_do_not_hold_up_the_load(load):
    lookups = [simple_pass(Adapt("table_lookup", bf16)) for _ in range(3)]
    found = spans(load, *lookups, model="compiler", after=dict.fromkeys((1, 2, 3), (0,)))
    assert found["load"].begin == 1003 + 838
