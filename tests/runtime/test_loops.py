"""The values that rolled loops, branches and runtime scalars give."""

from contextlib import contextmanager
from typing import Annotated

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rngd_jit import (
    ArgumentError,
    CapacityError,
    Device,
    DmTensor,
    HbmTensor,
    UndefinedValueError,
    axes,
    device,
    i32,
    m,
)
from rngd_jit.tools.bench import upload
from tests.paging import Number, P, Pages, S, W, X, every_page, kernel_of, live_pages, load, plus, store


def written(body, n=0):
    out = np.full_like(X, -1)
    kernel_of(body)(X, n, out)
    return out


def pages(*numbers):
    """Pages of X, with None for one that stays as it was."""
    return np.stack([np.full_like(X[0], -1) if at is None else X[at] for at in numbers])


def test_a_rolled_loop_does_every_round():
    out = np.zeros_like(X)
    every_page(X, out)
    assert_array_equal(out, X + 1)


@pytest.mark.parametrize(
    "index",
    [
        lambda p, n: 5 - p,
        lambda p, n: (p + n) % 6,
        lambda p, n: p * p % 6,
        lambda p, n: (p - n) // 2 + 2,
        lambda p, n: (p - n) % 4,
        lambda p, n: -(p % -n),
        lambda p, n: 5 // (+p + 1),
        lambda p, n: 17 % (p + 1),
        lambda p, n: np.int64(2) * (p // n) + np.int32(1),
        lambda p, n: (p * 2**40 + n) * 2**40 % 5,
    ],
)
def test_an_index_works_out_as_in_python(index):
    def body(ctx, x, n, out):
        n = n.to_spm(ctx.tdma)
        for p in ctx.range(6):
            store(ctx, load(ctx, x, index(p, n)), out, p)

    assert_array_equal(written(body, 3), X[[index(p, 3) for p in range(6)]])


@pytest.mark.parametrize(
    "condition",
    [
        lambda p, n: p < n,
        lambda p, n: p >= n,
        lambda p, n: p % 2 == 0,
        lambda p, n: (p != n) & (p > 0),
        lambda p, n: (p <= 1) | (n == p),
        lambda p, n: ~((p > 1) & (p < n + 2)),
        lambda p, n: np.int64(2) < p,
        lambda p, n: True & (p > 4),
    ],
)
def test_a_branch_runs_where_its_condition_holds(condition):
    def body(ctx, x, n, out):
        n = n.to_spm(ctx.tdma)
        for p in ctx.range(6):
            with ctx.when(condition(p, n)):
                store(ctx, load(ctx, x, p), out, p)

    holds = condition(np.arange(6), 3)
    assert_array_equal(written(body, 3), np.where(holds[:, None, None], X, -1))


def test_rolled_and_unrolled_loops_nest():
    def body(ctx, x, n, out):
        for row in ctx.range(2):
            for _ in range(2):
                for column in ctx.range(3):
                    store(ctx, load(ctx, x, row * 3 + column), out, column * 2 + row)

    assert_array_equal(written(body), pages(0, 3, 1, 4, 2, 5))


@pytest.mark.parametrize("rounds", [0, 1, 2])
def test_a_short_loop(rounds):
    def body(ctx, x, n, out):
        for p in ctx.range(rounds):
            store(ctx, load(ctx, x, p), out, p)

    assert_array_equal(written(body), pages(*range(rounds), *[None] * (6 - rounds)))


def test_a_guard_keeps_an_index_inside_its_tensor_and_a_divisor_from_zero():
    def body(ctx, x, n, out):
        for p in ctx.range(9):
            with ctx.when((p > 0) & (p < 6)):
                store(ctx, load(ctx, x, 5 // p), out, p)

    assert_array_equal(written(body), pages(None, 5, 2, 1, 1, 1))


def test_rounds_pass_data_through_a_tensor_made_before_the_loop():
    def body(ctx, x, n, out):
        total = DmTensor.new(i32, m[1], S, W)
        total.memset(0, ctx.sub)
        for p in ctx.range(6):
            so_far = ctx.sub.begin(total).fetch(m[1], W).collect().to_vrf()
            plus(ctx, load(ctx, x, p), so_far).commit_view(total)
            store(ctx, total, out, p)

    assert_array_equal(written(body), X.cumsum(axis=0))


def test_a_round_reads_what_the_one_before_stored_in_hbm():
    def body(ctx, x, n, out):
        store(ctx, load(ctx, x, 0), out, 0)
        for p in ctx.range(5):
            store(ctx, plus(ctx, load(ctx, out, p)).commit(), out, p + 1)

    assert_array_equal(written(body), X[0] + np.arange(6)[:, None, None])


def test_a_tensor_that_outlives_a_loop_keeps_its_memory():
    def body(ctx, x, n, out):
        kept = load(ctx, x, 5)
        for p in ctx.range(5):
            store(ctx, load(ctx, x, p), out, p + 1)
        store(ctx, kept, out, 0)

    assert_array_equal(written(body), np.roll(X, 1, axis=0))


def test_an_index_picks_a_slice():
    def body(ctx, x, n, out):
        page = load(ctx, x, 1)
        for s in ctx.range(64):
            page.slice_tile(s, S, 1).to_hbm_view(ctx.tdma, out.tile(0, P, 1).tile(63 - s, S, 1))

    assert_array_equal(written(body)[0], X[1, ::-1])


def test_a_generator_and_a_context_manager_may_hold_the_loop_and_the_branch():
    def loaded(ctx, x):
        for p in ctx.range(6):
            yield p, load(ctx, x, p)

    @contextmanager
    def odd(ctx, p):
        with ctx.when(p % 2 == 1):
            yield

    def body(ctx, x, n, out):
        for p, page in loaded(ctx, x):
            with odd(ctx, p):
                store(ctx, page, out, p)

    assert_array_equal(written(body), pages(None, 1, None, 3, None, 5))


@pytest.mark.parametrize("live", [3, 0, 6, 100, -5, np.int64(2), np.array(4)])
def test_each_launch_has_its_own_scalars(live):
    out = np.full_like(X, -1)
    live_pages(X, live=live, out=out)
    assert_array_equal(out, np.where(np.arange(6)[:, None, None] < live, X + 1, -1))


@pytest.mark.parametrize("live", [2.0, True, "3", None, 2**31, [3]])
def test_a_scalar_is_a_whole_number_that_fits(live):
    with pytest.raises(ArgumentError, match="the scalar `live` is a whole number"):
        live_pages(X, live, np.zeros_like(X))


def test_scalars_may_be_members_of_a_tuple():
    @device(pe=1)
    def move(ctx, x: Pages, at: tuple[Number, Number], out: Pages):
        store(ctx, load(ctx, x, at[0].to_spm(ctx.tdma)), out, at[1].to_spm(ctx.tdma))

    out = np.full_like(X, -1)
    move(X, (4, 1), out)
    assert_array_equal(out, pages(None, 4, None, None, None, None))


def test_a_benchmark_uploads_tensors_and_leaves_scalars_as_numbers():
    card = Device(pe=1)
    x, live, out = upload(card, live_pages, [X, 2, np.zeros_like(X)])
    card.launch(live_pages, x, live, out)
    assert_array_equal(out.numpy()[:2], X[:2] + 1)
    assert not out.numpy()[2:].any()


def test_a_benchmark_uploads_to_every_chip():
    (C,) = axes(C=2)

    @device(chip=2, pe=1)
    def copy(ctx, x: Annotated[HbmTensor, i32, C, m[S, W]]):
        return x.to_dm(ctx.tdma, m[1], S, W).to_hbm(ctx.tdma, m[S, W])

    card = Device(chip=2, pe=1)
    assert_array_equal(card.launch(copy, *upload(card, copy, [X[:2]])).outputs[0].numpy(), X[:2])


def test_check_mode_finds_the_pages_that_this_launch_skips():
    @device(pe=1)
    def kernel(ctx, x: Pages, live: Number):
        out, count = HbmTensor.new(i32, m[P, S, W]), live.to_spm(ctx.tdma)
        for p in ctx.range(6):
            with ctx.when(p < count):
                store(ctx, load(ctx, x, p), out, p)
        return out

    card = Device(pe=1, check=True)
    assert_array_equal(card.launch(kernel, X, 6).outputs[0].numpy(), X)
    with pytest.raises(UndefinedValueError, match="the first at P=4, S=0, W=0") as caught:
        card.launch(kernel, X, 4)
    assert "HbmTensor.new" in caught.value.location.text


def test_a_tensor_made_in_a_loop_is_undefined_again_in_each_round():
    def body(ctx, x, n, out):
        for p in ctx.range(2):
            page = DmTensor.new(i32, m[1], S, W)
            with ctx.when(p == 0):
                x.tile(0, P, 1).to_dm_view(ctx.tdma, page)
            store(ctx, page, out, p)

    with pytest.raises(UndefinedValueError, match="the first at P=1, S=0, W=0") as caught:
        Device(pe=1, check=True).launch(kernel_of(body), X, 0, np.zeros_like(X))
    assert "DmTensor.new" in caught.value.location.text


def test_a_probe_in_a_loop_has_a_row_for_each_time_that_it_is_reached():
    def body(ctx, x, n, out):
        n, whole = n.to_spm(ctx.tdma), x.to_dm(ctx.tdma, m[1], S, m[P, W])
        for row in ctx.range(2):
            for column in ctx.range(3):
                page = load(ctx, x, row * 3 + column)
                ctx.probe("all", page)
                with ctx.when(column == n):
                    ctx.probe("some", page)
                with ctx.when(column > 5):
                    ctx.probe("none", page)
        for p in ctx.range(1):
            ctx.probe("once", whole.tile(p + 2, P, 1))
        with ctx.when(n == 1):
            ctx.probe("taken", whole)
        with ctx.when(n == 0):
            ctx.probe("skipped", whole)

    probes = Device(pe=1).launch(kernel_of(body), X, 1, np.zeros_like(X)).probes
    expected = {"all": X, "some": X[[1, 4]], "none": X[:0], "once": X[2:3], "taken": X.swapaxes(0, 1)}
    assert probes.keys() == expected.keys()
    for name, values in expected.items():
        assert_array_equal(probes[name], values, strict=True)


def test_a_launch_that_is_too_long_to_emulate_still_has_an_estimate():
    def body(ctx, x, n, out):
        for p in ctx.range(600_000):
            load(ctx, x, p % 6)

    kernel = kernel_of(body)
    assert len(kernel.estimate().spans) == 600_001
    with pytest.raises(
        CapacityError, match="600,000 instructions, and the limit for emulating one is 524,288"
    ):
        kernel(X, 0, np.zeros_like(X))


def test_probes_may_not_fill_the_host():
    (Row,) = axes(Row=1 << 16)

    def body(ctx, x, n, out):
        large = DmTensor.new(i32, m[1], S, Row)
        for _ in ctx.range(600):
            ctx.probe("large", large)

    with pytest.raises(CapacityError, match="the probes of this launch keep 10,066,329,600 B"):
        written(body)
