"""The planner's search, and the plans that it does not choose.

`RNGD_PLANS=200` tries so many random plans, and `RNGD_ROWS=300` every number of rows up to that.
"""

import os
from functools import partial
from itertools import pairwise
from statistics import geometric_mean

import numpy as np
import pytest

from rngd_bench.cases import vendor
from rngd_jit import bf16, i8
from rngd_jit.compiler.sketch import predict
from rngd_kernels import einstein, einsum, gemm
from rngd_kernels.planning import program, search, space
from rngd_kernels.planning.dense import dense_problem, dims
from rngd_kernels.planning.sizing import MODEL

from .arrays import checked

ROWS = (
    range(1, int(os.environ["RNGD_ROWS"]) + 1) if "RNGD_ROWS" in os.environ else (17, 32, 33, 47, 48, 63, 64)
)


def random_plan(problem, rng):
    """Any that fits, with any ring and up to three tiles in each role."""
    sizer, ways = (
        search._Sizer(),
        [(roles, each) for roles in space.all_roles(problem) for each in space.spreads(roles)],
    )
    while not sizer.rough:
        roles, choice = ways[rng.integers(len(ways))]
        tiles, flags = tuple(map(int, rng.choice([1, 1, 2, 3], 4))), rng.random(2) < 0.3
        ring = max(1, choice.ring >> int(rng.integers(2)))
        sizer(roles, choice._replace(tiles=tiles, ring=ring, in_blocks=bool(flags[0]), fills=bool(flags[1])))
    return list(sizer.rough)[rng.integers(len(sizer.rough))]


@pytest.mark.parametrize("seed", range(int(os.environ.get("RNGD_PLANS", "10"))))
def test_any_plan_gives_the_product(seed):
    rng, dtype = np.random.default_rng(seed), (bf16, i8)[seed % 2]
    spec = rng.choice(["mk,kn->mn", "mk,nk->mn", "km,kn->nm", "bmk,bnk->bmn", "mbk,kbn->bmn", "mkb,bkn->mn"])
    sizes = {
        each: int(rng.choice([3, 6] if each == "b" else [5, 24, 50, 64, 100, 192]))
        for each in "bmkn"
        if each in spec
    }
    tensors = einstein._dims(spec, sizes)
    plan = random_plan(dense_problem(*tensors, dtype, bf16 if seed % 4 == 0 else None), rng)
    a, b = (rng.integers(-4, 5, [dim.size for dim in each]).astype(dtype.numpy) for each in tensors[:2])
    found, expected = (
        checked(einstein._kernel(plan, *tensors), a, b),
        np.einsum(spec, a.astype("f4"), b.astype("f4")),
    )
    np.testing.assert_array_equal(found, expected.astype(found.dtype), err_msg=str(plan))


def test_the_targets_against_the_vendors_compiler(rngd_baseline):
    ratios = []
    for case in vendor.suite():
        if case.parameters["set"] == "target":
            timing = case.kernel().estimate("compiler")
            rngd_baseline.check(case.name, timing)
            ratios.append(timing.cycles / case.vendor_cycles)
    assert geometric_mean(ratios) <= 0.8
    assert max(ratios) <= 1.05


@pytest.mark.parametrize("spec", ["mk,kn->mn"] + ["mk,nk->mn"] * (len(ROWS) > 10))
def test_fewer_rows_cost_no_more_cycles(spec):
    cycles = {
        rows: einsum(spec, out=bf16, m=rows, k=4096, n=4096).estimate("compiler").cycles for rows in ROWS
    }
    assert not [(rows, more) for rows, more in pairwise(cycles) if cycles[rows] > cycles[more]]


@pytest.mark.parametrize(
    ("rows", "more", "k", "n"),
    [(17, 24, 2048, 8192), (33, 48, 1024, 1024), (64, 65, 768, 3072)],
    ids=["tiles that miss half of the banks", "a second cluster with fewer rows", "idle slices that load"],
)
def test_rough_cycles_do_not_hide_the_plan_that_more_rows_get(rows, more, k, n):
    few, many = (
        einsum("mk,kn->mn", out=bf16, m=each, k=k, n=n).estimate("compiler") for each in (rows, more)
    )
    assert few.cycles <= many.cycles


def test_the_search_is_repeatable_and_predicts_its_kernel():
    M, N, K = dims(M=24, N=256, K=512)
    problem = dense_problem((M, K), (K, N), (M, N), i8)
    first, again = (search.best_plans.__wrapped__(problem, count) for count in (1, 12))
    assert (str(first[0].plan), first[0].cycles) == (str(again[0].plan), again[0].cycles)
    assert first[0].cycles == gemm(24, 256, 512).estimate("compiler").cycles
    assert first[0].cycles == predict(partial(program.sketch, first[0].plan), MODEL)
    assert first[0].cycles <= 1.02 * min(each.cycles for each in again)
