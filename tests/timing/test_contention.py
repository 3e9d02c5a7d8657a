"""Instructions that run side by side, and the setup that a pass needs from other queues."""

from typing import Annotated

import pytest

from rngd_bench.published import moves
from rngd_jit import Context, DmTensor, HbmTensor, SwitchConfig, axes, bf16, device, f8e4m3, i8, m
from rngd_jit.timing import cost, estimate
from rngd_kernels.contraction import int8_contraction
from tests.timing.programs import CHIP, S, program, simple_pass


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


def looking_up(passes, flits=1):
    (T,) = axes(T=32 * flits)

    @device()
    def lookup(ctx: Context, x: Annotated[HbmTensor, f8e4m3, m[S, T]]):
        held = x.to_dm(ctx.tdma, S / 256, S % 256, T)
        for _ in range(passes):
            ctx.main.begin(held).fetch(T / 8, T % 8).fetch_table_lookup(bf16).collect().commit_trim().commit()

    return lookup.estimate("compiler").spans


def test_a_lookup_waits_for_its_table():
    spans = looking_up(1)
    stored, loaded = (span for span in spans if span.kind == "setup")
    assert [(span.queue, span.cycles) for span in (stored, loaded)] == [("dma", 838), ("sub", 1293)]
    assert loaded.begin == stored.end
    assert next(span for span in spans if span.kind == "pass").begin == loaded.end


@pytest.mark.parametrize("passes", [1, 3])
def test_a_table_does_not_wait_behind_a_long_load(passes):
    spans = looking_up(passes, flits=1000)
    load, first = (next(span for span in spans if span.kind == kind) for kind in ("load", "pass"))
    assert load.cycles > 10_000
    assert (load.begin, first.begin) == (1003 + 838, load.end)


@pytest.mark.parametrize(
    ("config", "bitmaps"),
    [(SwitchConfig.CustomBroadcast(ring_size=4), [719]), (SwitchConfig.Broadcast1(slice1=4, slice0=1), [])],
)
def test_a_custom_switch_loads_its_bitmap_on_dma_and_sub(config, bitmaps):
    A, X, V = axes(A=64, X=4, V=32)

    @device(pe=1)
    def switched(ctx: Context):
        held = DmTensor.new(i8, m[1], A, V)
        stream = ctx.main.begin(held).fetch(m[1], V).switch(config, m[A / 4, X], A % 4)
        stream.collect().commit_trim().commit()

    timing = switched.estimate("compiler")
    assert [span.cycles for span in timing.spans if span.kind == "setup"] == bitmaps
    assert next(span for span in timing.spans if span.kind == "pass").begin == 1003 + sum(bitmaps)
    assert timing.busy["sub"] == sum(bitmaps)
