"""What a rolled loop or a branch refuses, and the line that it names. That line ends in `# here`."""

import itertools
import math
from types import SimpleNamespace

import attrs
import numpy as np
import pytest

from rngd_jit import ArgumentError, ConstraintError, MappingError
from tests.paging import P, W, X, kernel_of, load, plus, store

rounds_seen = 0


def refused(*phrases, error=ConstraintError):
    """Decorates a kernel's body, and checks it at once."""

    def check(body):
        with pytest.raises(error) as caught:
            kernel_of(body).trace()
        for phrase in phrases:
            assert phrase in caught.value.message
        assert caught.value.location.text.endswith("# here")

    return check


def kinds(body):
    return [each.kind for each in kernel_of(body).trace().trace.instructions[:-1]]


def test_a_tensor_carried_to_the_next_round():
    @refused("this DmTensor belongs to a round of the loop at", "tensors made before the loop")
    def _(ctx, x, n, out):
        page = load(ctx, x, 0)
        for _ in ctx.range(3):
            page = ctx.main.begin(page).fetch(W / 8, W % 8).collect().commit_trim().commit()  # here


def test_tensors_that_swap_names_each_round():
    @refused("the Python variable `a` is carried")
    def _(ctx, x, n, out):
        a, b = load(ctx, x, 0), load(ctx, x, 1)
        for _ in ctx.range(3):  # here
            a, b = b, a


@pytest.mark.parametrize("zero", [0, np.int64(0)])
def test_a_counter_in_a_variable(zero):
    @refused("the Python variable `count` is carried")
    def _(ctx, x, n, out):
        count = zero
        for _ in ctx.range(6):  # here
            load(ctx, x, count // 2)
            count += 1


def test_a_step_that_differs_names_the_variable():
    @refused("this step differs between rounds", "the Python variable `at` changes")
    def _(ctx, x, n, out):
        for at, _ in enumerate(ctx.range(6)):
            x.tile(at, P, 1)  # here


@attrs.define
class Slotted:
    count: int = 0


def bump_item(state):
    state[0] += 1
    return state[0]


def bump_attribute(state):
    state.count += 1
    return state.count


@pytest.mark.parametrize(
    ("make", "advance"),
    [
        (lambda: [0], bump_item),
        (lambda: {0: 0.0}, bump_item),
        (lambda: np.zeros(1), bump_item),
        (lambda: SimpleNamespace(count=0), bump_attribute),
        (Slotted, bump_attribute),
        (lambda: [6, 5, 4, 3, 2, 1], list.pop),
        (lambda: itertools.count(1), next),
    ],
)
def test_state_that_shows_only_in_the_last_round(make, advance):
    @refused("this step differs between rounds")
    def _(ctx, x, n, out):
        state = make()
        for _ in ctx.range(6):
            x.tile(int(advance(state)) // 6, P, 1)  # here


def test_a_float_a_global_a_closure_and_a_zip_that_show_late():
    @refused("this step differs between rounds")
    def _(ctx, x, n, out):
        at = 0.0
        for _ in ctx.range(6):
            x.tile(int(at), P, 1)  # here
            at += 0.25

    @refused("this step differs between rounds")
    def _(ctx, x, n, out):
        global rounds_seen
        rounds_seen = 0
        for _ in ctx.range(6):
            x.tile(rounds_seen // 4, P, 1)  # here
            rounds_seen += 1

    outside = 0

    @refused("this step differs between rounds")
    def _(ctx, x, n, out):
        nonlocal outside
        for _ in ctx.range(6):
            x.tile(outside // 4, P, 1)  # here
            outside += 1

    @refused("this step differs between rounds")
    def _(ctx, x, n, out):
        for _, at in zip(ctx.range(4), [0, 0, 0, 1], strict=True):
            x.tile(at, P, 1)  # here


def test_state_that_changes_no_step_is_allowed():
    def body(ctx, x, n, out):
        log = []
        for p in ctx.range(6):
            load(ctx, x, p)
            log.append("loaded")
        load(ctx, x, len(log) - 1)

    program = kernel_of(body).trace()
    assert [each.kind for each in program] == ["for", "load", "end", "load", "sync"]
    assert program.instructions[3].source.start == 5 * X[0].size


@pytest.mark.filterwarnings("ignore:the result of tile")
def test_a_long_loop_is_not_traced_round_by_round(capsys):
    def body(ctx, x, n, out):
        for p in ctx.range(1000):
            sizes = {"page": [1, 0.5, math.nan]}
            x.tile(p % 6, P, sizes["page"][0])
            print("round")

    kernel_of(body).trace()
    assert capsys.readouterr().out.count("round") == 2


@pytest.mark.parametrize("rounds", [1, 3])
def test_a_tensor_or_an_index_that_leaves_its_loop(rounds):
    @refused("this DmTensor belongs to a round of the loop")
    def _(ctx, x, n, out):
        for p in ctx.range(rounds):
            page = load(ctx, x, p)
        page.to_hbm_view(ctx.tdma, out.tile(0, P, 1))  # here

    @refused("this index or runtime scalar belongs to a round of the loop")
    def _(ctx, x, n, out):
        for p in ctx.range(rounds):
            load(ctx, x, p)
        x.tile(p, P, 1)  # here


def test_a_tensor_or_a_scalar_that_leaves_its_branch():
    @refused("this DmTensor was made under the ctx.when at")
    def _(ctx, x, n, out):
        page = load(ctx, x, 0)
        with ctx.when(n.to_spm(ctx.tdma) > 0):
            page = load(ctx, x, 1)
        page.to_hbm_view(ctx.tdma, out.tile(0, P, 1))  # here

    @refused("this index or runtime scalar was made under the ctx.when at")
    def _(ctx, x, n, out):
        with ctx.when(n.to_spm(ctx.tdma) > 0):
            again = n.to_spm(ctx.tdma)
        x.tile(again, P, 1)  # here


def test_a_variable_that_a_branch_sets_for_later():
    @refused("the Python variable `page` is changed under this ctx.when")
    def _(ctx, x, n, out):
        page, other = load(ctx, x, 0), load(ctx, x, 1)
        with ctx.when(n.to_spm(ctx.tdma) > 0):  # here
            page = other
        store(ctx, page, out, 0)

    @refused("the Python variable `kept` is changed under this ctx.when")
    def _(ctx, x, n, out):
        kept, n = 0, n.to_spm(ctx.tdma)
        for p in range(6):
            with ctx.when(n != p):  # here
                store(ctx, load(ctx, x, p), out, kept)
                kept += 1

    @refused("the Python variable `at` is changed under this ctx.when")
    def _(ctx, x, n, out):
        for p in ctx.range(6):
            at = p
            with ctx.when(p > 3):  # here
                at = p - 3
            load(ctx, x, at)


def test_branches_may_use_one_name_for_their_own_variables():
    def body(ctx, x, n, out):
        n = n.to_spm(ctx.tdma)
        for rounds in (1, 2):
            with ctx.when(n == rounds):
                for p in range(rounds):
                    at = n + p
                    page = load(ctx, x, at)
                    store(ctx, page, out, p)

    assert kinds(body).count("store") == 3


@pytest.mark.parametrize(
    "use",
    [
        lambda p: [0, 1, 2][p],  # here
        lambda p: np.arange(3)[p],  # here
        lambda p: {0: 1}[p],  # here
        lambda p: range(p),  # here
        lambda p: float(p),  # here
        lambda p: round(p),  # here
        lambda p: f"round {p}",  # here
        lambda p: min(p, 2),  # here
        lambda p: 1 if p else 0,  # here
        lambda p: 1 if p < 2 else 0,  # here
        lambda p: 0 < p < 2,  # here
        lambda p: p in (1, 2),  # here
        lambda p: p / 2,  # here
        lambda p: p << 1,  # here
        lambda p: (p < 2) * 3,  # here
        lambda p: (p < 2) ^ (p > 0),  # here
    ],
)
def test_an_index_is_no_python_number_or_truth_value(use):
    @refused("with range", "ctx.when")
    def _(ctx, x, n, out):
        for p in ctx.range(3):
            use(p)


def test_an_index_is_no_length_and_no_constant():
    @refused("Python needs the value of `i0+1`")
    def _(ctx, x, n, out):
        for p in ctx.range(3):
            x.tile(0, P, p + 1)  # here

    @refused("known only on the device")
    def _(ctx, x, n, out):
        for p in ctx.range(3):
            load(ctx, x, p).memset(p, ctx.sub)  # here


@pytest.mark.parametrize(
    "use",
    [
        lambda x, n: x.tile(n, P, 1),  # here
        lambda x, n: n > 0,  # here
        lambda x, n: -n,  # here
    ],
)
def test_a_scalar_is_loaded_before_it_is_used(use):
    refused("load it with n.to_spm(ctx.tdma)")(lambda ctx, x, n, out: use(x, n))


def test_a_loop_counts_up_to_a_fixed_number():
    @refused("a fixed number of rounds", "ctx.when(index < count)")
    def _(ctx, x, n, out):
        ctx.range(n.to_spm(ctx.tdma))  # here

    @refused("must be a whole number, not 2.5")
    def _(ctx, x, n, out):
        ctx.range(2.5)  # here

    @refused("use `5 - index`")
    def _(ctx, x, n, out):
        reversed(ctx.range(6))  # here


def test_a_branch_is_a_with_statement_on_a_comparison():
    @refused("must be a comparison")
    def _(ctx, x, n, out):
        with ctx.when(n.to_spm(ctx.tdma)):  # here
            pass

    @refused("write `with ctx.when(condition):`")
    def _(ctx, x, n, out):
        if ctx.when(n.to_spm(ctx.tdma) > 0):  # here
            load(ctx, x, 0)

    @refused("write `with ctx.when(condition):`")
    def _(ctx, x, n, out):
        ctx.when(n.to_spm(ctx.tdma) > 0)  # here
        load(ctx, x, 0)


def test_a_rolled_loop_has_no_break_or_return():
    @refused("no break or return")
    def _(ctx, x, n, out):
        for p in ctx.range(6):  # here
            load(ctx, x, p)
            break

    @refused("no break or return")
    def _(ctx, x, n, out):
        for _ in ctx.range(2):
            for _ in ctx.range(3):  # here
                return


def test_nothing_jumps_out_of_a_branch():
    @refused("Python would take this break whatever the condition")
    def _(ctx, x, n, out):
        for p in range(6):
            with ctx.when(n.to_spm(ctx.tdma) <= p):
                break  # here
            load(ctx, x, p)

    @refused("Python would take this continue whatever the condition")
    def _(ctx, x, n, out):
        for p in ctx.range(6):
            with ctx.span("skip"), ctx.when(p == 2):
                continue  # here
            load(ctx, x, p)

    @refused("Python would take this return whatever the condition")
    def _(ctx, x, n, out):
        with ctx.when(n.to_spm(ctx.tdma) == 0):
            return  # here
        load(ctx, x, 0)


@pytest.mark.filterwarnings("ignore:the result of to_dm")
def test_a_jump_that_stays_in_its_branch_or_skips_nothing_is_allowed():
    def body(ctx, x, n, out):
        with ctx.when(n.to_spm(ctx.tdma) > 0):
            for p in range(6):
                if p == 2:
                    break
                load(ctx, x, p)
            return store(ctx, plus(ctx, load(ctx, x, 5)).commit(), out, 0)

    assert kinds(body) == ["to_spm", "if", "load", "load", "load", "pass", "store", "end"]


def test_a_rule_is_held_in_every_round():
    @refused("a tile of 1 from 6 lies outside m[P]", "(at round 1, 2)", error=MappingError)
    def _(ctx, x, n, out):
        for row in ctx.range(2):
            for column in ctx.range(3):
                x.tile(row * 4 + column, P, 1)  # here

    @refused("divides by zero (at round 2)")
    def _(ctx, x, n, out):
        for p in ctx.range(3):
            load(ctx, x, 2 // (2 - p))  # here

    @refused("a multiple of 8 B", "(at round 1)")
    def _(ctx, x, n, out):
        page = load(ctx, x, 0)
        for w in ctx.range(3):
            x.tile(0, P, 1).tile(0, W, 2).to_dm_view(ctx.tdma, page.tile(w, W, 2))  # here

    @refused("writes cells of out that it also reads", "(at round 2)")
    def _(ctx, x, n, out):
        for p in ctx.range(5):
            out.tile(p, P, 1).to_hbm_view(ctx.tdma, out.tile(4 - p, P, 1))  # here


@pytest.mark.parametrize(("start", "cause"), [(5, "n=5 and round 1"), (-1, "n=-1 and round 0")])
def test_a_runtime_index_outside_its_tensor_stops_the_launch_and_the_estimate(start, cause):
    @kernel_of
    def kernel(ctx, x, n, out):
        for p in ctx.range(2):
            page = x.tile(n.to_spm(ctx.tdma) + p, P, 1)  # here
            page.to_hbm_view(ctx.tdma, out.tile(p, P, 1))

    out = np.zeros_like(X)
    for attempt in (lambda: kernel(X, start, out), lambda: kernel.estimate(scalars={"n": start})):
        with pytest.raises(ArgumentError, match=f"lies outside .* \\(at {cause}\\)") as caught:
            attempt()
        assert caught.value.location.text.endswith("# here")
    assert not out.any()
    kernel(X, 4, out)
    np.testing.assert_array_equal(out[:2], X[4:])


def test_the_limits_on_rounds_and_on_an_expression():
    @refused("past the limit of 4,194,304")
    def _(ctx, x, n, out):
        for _ in ctx.range(3000):
            for _ in ctx.range(3000):  # here
                pass

    @refused("at most 256 numbers and operators")
    def _(ctx, x, n, out):
        at = n.to_spm(ctx.tdma)
        for _ in range(100):
            at = at * at + 1  # here
