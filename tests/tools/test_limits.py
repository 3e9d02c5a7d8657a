"""What is too large is refused before the work is done."""

import itertools
from types import SimpleNamespace

import psutil
import pytest

from rngd_jit import CapacityError, KernelError, device, tools, unrolled
from rngd_jit.tools import running
from rngd_kernels import copy, int8_contraction
from tests.cli import sample_kernels
from tests.cli.sample_kernels import Tensor, load


def traced(body):
    @device(pe=1)
    def kernel(ctx, x: Tensor):
        body(ctx, x)

    return kernel.trace()


@pytest.fixture
def short(monkeypatch):
    monkeypatch.setattr(unrolled, "MAX_INSTRUCTIONS", 100)
    monkeypatch.setattr(unrolled, "LOOK_AHEAD_FROM", 4)


def flat(ctx, x, count=10**30):
    for _ in range(count):
        load(ctx, x)


def nested(ctx, x, sizes=SimpleNamespace(rows=20)):  # noqa: B008
    for _ in range(sizes.rows // 2):
        with ctx.span("row"):
            for _ in range(0, 20, 2):
                load(ctx, x)
                load(ctx, x)


def endless(ctx, x):
    while True:
        load(ctx, x)


@pytest.mark.usefixtures("short")
@pytest.mark.parametrize(("body", "count"), [(flat, 10**30), (nested, 200), (endless, 101)])
def test_a_trace_is_refused_as_soon_as_it_is_sure_to_be_too_long(body, count):
    with pytest.raises(CapacityError, match=f"at least {count:,} instructions, past the limit of 100; roll"):
        traced(body)


def guarded(ctx, x):
    for at in range(1000):
        if at < 100:
            load(ctx, x)


def broken_off(ctx, x):
    for at in range(1000):
        load(ctx, x)
        if at == 99:
            break


def shrinking(ctx, x):
    for at in range(50):
        for _ in range(40 - 10 * at):
            load(ctx, x)


def load_if(ctx, x, wanted):
    if not wanted:
        return
    load(ctx, x)


def left_early(ctx, x):
    for at in range(1000):
        load_if(ctx, x, at < 100)


def rolled(ctx, x):
    steps = itertools.count()  # which makes its Python run for every round
    for _ in ctx.range(3):
        next(steps)
        flat(ctx, x, 100)


@pytest.mark.usefixtures("short")
@pytest.mark.parametrize("body", [guarded, broken_off, shrinking, left_early, rolled])
def test_a_trace_that_only_looks_too_long_is_kept(body):
    assert sum(step.kind == "load" for step in traced(body)) == 100


def test_the_limit_itself():
    with pytest.raises(CapacityError, match="10,000,000 instructions, past the limit of 131,072"):
        int8_contraction(rows=8, passes=10**7).trace()


@pytest.mark.parametrize("tool", [tools.profile, tools.graph, tools.run, lambda each: tools.diff(each, each)])
def test_a_report_of_too_many_rounds_gives_the_cycles_alone(tool):
    @device(pe=1)
    def kernel(ctx, x: Tensor):
        for _ in ctx.range(10**6):
            load(ctx, x)

    with pytest.raises(
        CapacityError, match=f"limit for a report is 524,288.* {kernel.estimate().cycles:,} c"
    ):
        tool(kernel)


@pytest.mark.parametrize("grid", [{"times": range(2000), "label": range(2000)}, {"times": itertools.count()}])
def test_a_sweep_of_too_many_points(grid):
    with pytest.raises(KernelError, match="limit for a sweep is 1,048,576"):
        tools.sweep(sample_kernels.copy, grid)


def test_arrays_larger_than_the_free_memory_are_never_drawn(monkeypatch):
    kernel, nbytes = copy(512, 512), 512 * 512 * 2
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=3 * nbytes))
    tools.run(kernel)
    monkeypatch.delattr(running, "drawn")
    for larger, check in ((copy(513, 512), False), (kernel, True)):
        with pytest.raises(CapacityError, match=f"free memory, {3 * nbytes:,} B"):
            tools.run(larger, check=check)


def test_memory_that_runs_out_all_the_same(monkeypatch):
    monkeypatch.setattr(running, "drawn", lambda *_: bytes(1 << 60))
    with pytest.raises(CapacityError, match="has run out of memory"):
        tools.run(copy(8, 8))
