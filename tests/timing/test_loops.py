"""The time of loops, branches and setup. These are relations, which hold whatever the models' constants."""

import re
from collections import Counter
from itertools import pairwise
from typing import Annotated

import numpy as np
import pytest

from rngd_jit import ArgumentError, Device, HbmTensor, SwitchConfig, axes, device, f4e2m1, f8e4m3, i8, m, pad
from rngd_jit.tools import profile
from tests.paging import P, S, X, every_page, kernel_of, live_pages, load, page_before, plus, store

both_models = pytest.mark.parametrize("model", ["silicon", "compiler"])


def work(ctx, x, out, page):
    added = load(ctx, x, page)
    for _ in range(4):
        added = plus(ctx, added).commit()
    store(ctx, added, out, page)


def looped(rounds, rolled=True, where=lambda p: True):
    def body(ctx, x, n, out):
        for p in ctx.range(rounds) if rolled else range(rounds):
            if (condition := where(p)) is not False:
                with ctx.when(condition):
                    work(ctx, x, out, p % 6)

    return kernel_of(body)


def counts(timing):
    return Counter(span.kind for span in timing.spans)


def advised(timing):
    """The cycles that the advice says unrolling would save, and those that it says the loop takes."""
    notes = " ".join({span.advice or "" for span in timing.spans})
    found = re.findall(r"would save about ([\d,]+) of its ([\d,]+) cycles", notes)
    return [tuple(int(number.replace(",", "")) for number in pair) for pair in found]


@both_models
def test_nothing_overlaps_the_start_of_a_loop_a_round_or_its_end(model):
    def body(ctx, x, n, out):
        with ctx.span("before"):
            plus(ctx, load(ctx, x, 0)).commit()
        for p in ctx.range(3):
            plus(ctx, load(ctx, x, p)).commit()
        with ctx.span("after"):
            load(ctx, x, 5)

    spans = kernel_of(body).estimate(model).spans
    assert [span.kind for span in spans] == ["load", "pass"] * 4 + ["load", "sync"]
    assert all(earlier.end <= later.begin for earlier, later in pairwise(spans))


@both_models
def test_a_branch_is_a_barrier_too(model):
    def body(ctx, x, n, out):
        n = n.to_spm(ctx.tdma)
        plus(ctx, load(ctx, x, 0)).commit()
        with ctx.when(n > 0):
            load(ctx, x, 1)

    *before, guarded, _ = kernel_of(body).estimate(model).spans
    assert sorted(span.kind for span in before) == ["load", "pass", "to_spm"]
    assert max(span.end for span in before) <= guarded.begin


@both_models
def test_unrolled_rounds_overlap_and_rolled_ones_add_up(model):
    two, four, six = (looped(rounds).estimate(model).cycles for rounds in (2, 4, 6))
    assert six - four == four - two > 0
    assert looped(6, rolled=False).estimate(model).cycles < six


def test_a_body_is_listed_once_and_has_a_span_in_each_round():
    timing = every_page.estimate()
    assert [each.kind for each in every_page.trace()] == ["for", "load", "pass", "store", "end", "sync"]
    assert [span.position for span in timing.spans] == [1, 2, 3] * 6 + [5]
    assert len(timing.spans) == 19 and timing.spans[-1].end == timing.cycles
    assert timing.busy["main"] == sum(span.cycles for span in timing.spans if span.kind == "pass")


def test_spans_follow_nested_loops_and_guards_in_order():
    def body(ctx, x, n, out):
        for row in ctx.range(3):
            page = load(ctx, x, row)
            for column in ctx.range(3):
                with ctx.when(column < row):
                    store(ctx, page, out, column)

    kinds = [span.kind for span in kernel_of(body).estimate().spans]
    assert kinds == ["load", "load", "store", "load", "store", "store", "sync"]


@both_models
def test_an_estimate_counts_the_work_that_its_scalars_let_run(model):
    timings = [live_pages.estimate(model, scalars={"live": live}) for live in range(7)]
    assert [counts(timing)["pass"] for timing in timings] == list(range(7))
    assert all(fewer.cycles < more.cycles for fewer, more in pairwise(timings))
    assert live_pages.estimate(model).cycles == timings[6].cycles


def test_without_scalars_both_sides_of_a_branch_count():
    def body(ctx, x, n, out):
        is_set = n.to_spm(ctx.tdma) != 0
        for condition in (is_set, ~is_set):
            with ctx.when(condition):
                load(ctx, x, 0)

    kernel = kernel_of(body)
    assert [counts(kernel.estimate(scalars=given))["load"] for given in (None, {"n": 0}, {"n": 1})] == [
        2,
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("scalars", "message"),
    [({"alive": 1}, "no HbmScalar parameter 'alive'; it has live"), ({"live": 0.5}, "whole"), (3, "a dict")],
)
def test_an_estimate_refuses_wrong_scalars(scalars, message):
    with pytest.raises(ArgumentError, match=message):
        live_pages.estimate(scalars=scalars)


def test_a_launch_is_timed_with_its_own_scalars():
    runs = {live: Device(pe=1).launch(live_pages, X, live, np.zeros_like(X)) for live in (1, 4)}
    for live, run in runs.items():
        assert counts(run.timing)["store"] == live
        assert run.timing == live_pages.estimate(scalars={"live": live})


def test_a_tile_waits_for_the_scalar_that_places_it():
    program = page_before.trace()
    assert [each.kind for each in program][:2] == ["to_spm", "load"] and program.after[1] == (0,)


def test_a_region_in_a_loop_runs_from_its_first_round_to_its_last():
    timing = live_pages.estimate(scalars={"live": 3})
    _, first, *_, last, _ = timing.spans
    assert (timing.regions["page"].begin, timing.regions["page"].end) == (first.begin, last.end)
    assert "page" not in live_pages.estimate(scalars={"live": 0}).regions


@pytest.mark.parametrize("live", [0, 2, 6])
def test_the_critical_path_and_the_lines_add_up_to_the_kernel(live):
    result = profile(live_pages, scalars={"live": live})
    assert sum(step.wait + step.cycles for step in result.critical_path) == result.timing.cycles
    assert sum(line.critical_cycles for line in result.lines) == result.timing.cycles


def test_memory_is_freed_in_each_round_unless_the_loop_holds_it():
    def body(ctx, x, n, out):
        kept = load(ctx, x, 0)
        for p in ctx.range(3):
            page = load(ctx, x, p)
            for q in ctx.range(2):
                store(ctx, page, out, q)
            for q in ctx.range(2):
                store(ctx, load(ctx, x, q), out, q)
            store(ctx, kept, out, p)

    _, *held, _, _ = (nbytes for _, nbytes in profile(kernel_of(body)).memory(0)["DM"])
    assert set(held) == {X[0, 0].nbytes, 2 * X[0, 0].nbytes}


@pytest.mark.parametrize(
    ("rounds", "where"),
    [(6, lambda p: True), (40, lambda p: True), (200, lambda p: p < 20), (200, lambda p: p >= 180)],
)
def test_the_advice_says_what_unrolling_saves(rounds, where):
    rolled, unrolled = (looped(rounds, rolled, where).estimate() for rolled in (True, False))
    ((saved, of),) = advised(rolled)
    assert of == pytest.approx(rolled.cycles, rel=0.15)
    assert saved == pytest.approx(rolled.cycles - unrolled.cycles, rel=0.25)
    assert not advised(unrolled)


@pytest.mark.parametrize("scalars", [None, {"n": 2}])
@pytest.mark.parametrize("page", [lambda p, n: (p + n) % 6, lambda p, n: p // (n - 1)])
def test_the_advice_needs_no_scalars(page, scalars):
    def body(ctx, x, n, out):
        n = n.to_spm(ctx.tdma)
        for p in ctx.range(6):
            store(ctx, plus(ctx, plus(ctx, load(ctx, x, page(p, n))).commit()).commit(), out, p)

    ((saved, of),) = advised(kernel_of(body).estimate(scalars=scalars))
    assert 0 < saved < of


@pytest.mark.filterwarnings("ignore:the result of to_dm")
def test_the_advice_is_on_an_instruction_that_runs():
    def body(ctx, x, n, out):
        for p in ctx.range(6):
            with ctx.when(p > 10):
                load(ctx, x, 0)
            work(ctx, x, out, p)

    assert len(advised(kernel_of(body).estimate())) == 1


def test_there_is_no_advice_where_unrolling_would_gain_nothing():
    def only_probes(ctx, x, n, out):
        page = load(ctx, x, 0)
        for _ in ctx.range(6):
            ctx.probe("page", page)

    def never_entered(ctx, x, n, out):
        for q in ctx.range(2):
            with ctx.when(q > 5):
                for p in ctx.range(6):
                    work(ctx, x, out, p // q)

    for kernel in (kernel_of(only_probes), kernel_of(never_entered), live_pages, looped(1)):
        assert not advised(kernel.estimate())


Bulk, T, V, A, Copy = axes(Bulk=1 << 18, T=4, V=32, A=16, Copy=4)


def lookup(ctx, small):
    held = small.to_dm(ctx.tdma, m[1], m[A, pad(1, 4)], m[T, V])
    return ctx.main.begin(held).fetch(T, V).fetch_table_lookup(f8e4m3)


def broadcast(ctx, small):
    held = small.to_dm(ctx.tdma, m[1], m[A, pad(1, 4)], m[T, V])
    return ctx.main.begin(held).fetch(T, V).switch(SwitchConfig.CustomBroadcast(ring_size=4), m[A, Copy], T)


def beside_a_large_load(stream, dtype, rounds=1):
    @device(pe=1)
    def kernel(
        ctx, big: Annotated[HbmTensor, i8, m[S, Bulk]], small: Annotated[HbmTensor, dtype, m[A, T, V]]
    ):
        for _ in ctx.range(rounds) if rounds > 1 else range(1):
            big.to_dm(ctx.tdma, m[1], S, Bulk)
            stream(ctx, small).collect().commit_trim().commit()

    return kernel


setups = pytest.mark.parametrize(
    ("stream", "dtype", "queues"), [(lookup, f4e2m1, ["dma", "sub"]), (broadcast, i8, ["dma"])]
)


@setups
@pytest.mark.parametrize("rounds", [1, 3])
def test_setup_has_spans_of_its_own_ahead_of_its_pass(stream, dtype, queues, rounds):
    spans = beside_a_large_load(stream, dtype, rounds).estimate().spans
    prepared, passes = ([span for span in spans if span.kind == kind] for kind in ("setup", "pass"))
    assert [span.queue for span in prepared] == queues * rounds
    assert {span.line for span in prepared} == {passes[0].line}
    assert all(
        span.cycles > 0 and span.end <= passes[at // len(queues)].begin for at, span in enumerate(prepared)
    )
    on_dma = [span for span in spans if "dma" in span.queues]
    assert all(earlier.end <= later.begin for earlier, later in pairwise(on_dma))


@setups
@both_models
def test_a_large_load_is_not_charged_to_a_neighbour_that_needs_setup(stream, dtype, queues, model):
    result = profile(beside_a_large_load(stream, dtype), model)
    large = max(result.timing.spans, key=lambda span: span.cycles)
    blamed, *others = result.lines
    assert blamed.location.line == large.line and "big.to_dm" in blamed.location.text
    assert blamed.critical_cycles >= large.cycles > 5 * sum(line.critical_cycles for line in others)


def test_unrolled_rounds_that_a_guard_skips_leave_nothing_behind():
    def even_pages(ctx, x, n, out):
        for page in range(P.size + 1):  # the last is outside the tensor
            with ctx.when(page in (0, 2, 4)):
                store(ctx, load(ctx, x, page), out, page)

    kinds = sorted(instruction.kind for instruction in kernel_of(even_pages).trace())
    assert kinds == ["load"] * 3 + ["store"] * 3 + ["sync"]
