from functools import partial

import pytest

from rngd_jit import bf16, i8
from rngd_jit.compiler.sketch import predict
from rngd_kernels import _search, gemm, quantised_linear
from rngd_kernels._product import Product
from rngd_kernels._product_choice import best_plan, floor, work
from rngd_kernels._product_plan import Problem, spreads, tilings
from rngd_kernels.matmul import _sketch, _sketch_requantised


def predicted(problem, dtype, plan, sketch=_sketch):
    return predict(partial(sketch, Product(problem, dtype, plan)))


@pytest.mark.parametrize(
    ("sizes", "dtype"),
    [
        ((100, 72, 200), bf16),
        ((1, 4096, 4096), bf16),
        ((1024, 1024, 1024), i8),
        ((8192, 4096, 4096), i8),
        ((64, 40_000, 9000), bf16),
    ],
    ids=str,
)
def test_the_prediction_for_a_gemm_is_near_its_estimate(sizes, dtype):
    problem = Problem(*sizes, dtype.nbytes(1), transposes=True)
    plan, cycles = best_plan(problem, dtype, _sketch), gemm(*sizes, dtype).estimate().cycles
    assert predicted(problem, dtype, plan) == pytest.approx(cycles, rel=0.03)
    assert floor(problem, plan) <= cycles


def test_a_quantised_layer_is_predicted_with_its_own_steps():
    problem = Problem(130, 300, 1100, 1, transposes=False, out_item=1, column_values=2)
    plan = best_plan(problem, i8, _sketch_requantised)
    assert (
        predicted(problem, i8, plan, _sketch_requantised)
        == quantised_linear(130, 300, 1100).estimate().cycles
    )


@pytest.mark.parametrize("problem", [Problem(7, 13, 29, 1, True), Problem(40, 1, 600, 1, False)], ids=str)
def test_pruning_loses_little(problem, monkeypatch):
    plans = {plan for spread in spreads(problem) for plan in tilings(problem, spread)}
    cycles = {plan: predicted(problem, i8, plan) for plan in plans}
    assert len(plans) > 3 * _search.MOST_SCORED
    assert all(floor(problem, plan) <= cycles[plan] for plan in plans)
    scores = {plan: cycles[plan] * work(problem, plan) for plan in plans}
    assert scores[best_plan(problem, i8, _sketch)] <= 1.02 * min(scores.values())
    monkeypatch.setattr(_search, "MOST_SCORED", len(plans))
    monkeypatch.setattr(_search, "GAIN", 1)
    assert scores[best_plan.__wrapped__(problem, i8, _sketch)] == min(scores.values())


def test_the_search_opens_and_scores_only_what_can_win():
    members = {"near": [(10, "a"), (11, "b"), (13, "c")], "tied": [(11, "b")]}
    scores, scored = {"a": 20, "b": 12}, []

    def score(member):
        scored.append(member)
        return scores[member]

    assert _search.least([(12, "far"), (5, "near"), (6, "tied")], members.__getitem__, score) == "b"
    assert scored == ["a", "b"]


def test_the_search_gives_up_on_loose_bounds():
    def members(_):
        return [(at, at) for at in range(100)]

    assert _search.least([(0, 0)], members, lambda at: 1000 - at) == _search.MOST_SCORED - 1
