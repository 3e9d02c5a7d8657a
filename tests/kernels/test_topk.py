"""`RNGD_TOPKS=FIRST+COUNT` runs more random cases."""

import os
from typing import Annotated

import numpy as np
import pytest

from rngd_jit import ArgumentError, Device, HbmTensor, axes, bf16, device, f32, m, tools
from rngd_kernels import topk
from rngd_kernels._topk_plan import Problem, plans
from rngd_kernels.selection import Search

FIRST, _, COUNT = os.environ.get("RNGD_TOPKS", "1").rpartition("+")
SEEDS = range(int(FIRST or 0), int(FIRST or 0) + int(COUNT))
SPECIAL = np.array([0, -0.0, 1, -1, 3e38, -3e38, np.inf, -np.inf, np.nan, -np.nan], np.float32)


def assert_exact(kernel, x, k):
    wide = x.astype(np.float32)
    order = np.lexsort((np.signbit(wide) & (wide == 0), -np.nan_to_num(wide, nan=0), ~np.isnan(wide)))[:, :k]
    values, indices = (each.numpy() for each in Device(check=True).launch(kernel, x).outputs)
    np.testing.assert_array_equal(indices, order.astype(np.int32), strict=True)
    wanted = np.take_along_axis(x, order, 1)
    assert values.dtype == x.dtype
    assert values.tobytes() == np.where(np.isnan(wanted), x.dtype.type(np.nan), wanted).tobytes()


def data(rng, rows, cols, dtype):
    """Rows with ever more ties and special values, up to nothing else."""
    special = rng.choice(SPECIAL, (rows, cols), p=rng.dirichlet([0.3] * len(SPECIAL)))
    share = rng.choice([0, 3 / cols, 1], (rows, 1))
    return np.where(rng.random((rows, cols)) < share, special, rng.standard_normal((rows, cols))).astype(
        dtype.numpy
    )


def assert_exports(kernel, folder):
    for sdk in ("0.6", "0.10"):
        assert tools.export(kernel, folder / sdk, sdk, test=False).exists()


@pytest.mark.parametrize("seed", SEEDS)
def test_random_sizes_are_exact_and_export(seed, tmp_path):
    rng = np.random.default_rng([seed, 7])
    cols, dtype = int(2 ** rng.uniform(0, 17.5)), (f32, bf16)[seed % 2]
    rows, k = int(2 ** rng.uniform(0, min(13, 20 - np.log2(cols)))), min(cols, int(2 ** rng.uniform(0, 7)))
    assert_exact(kernel := topk(rows, cols, k, dtype=dtype), data(rng, rows, cols, dtype), k)
    assert_exports(kernel, tmp_path)


@pytest.mark.parametrize(
    ("problem", "is_wanted"),
    [
        (Problem(5, 1001, 5, f32), lambda plan: len(plan.fans) == 2 and plan.batch < 5),
        (Problem(3, 600, 19, f32), lambda plan: not plan.fans and plan.room == 1 and not plan.steps[0].piece),
        (Problem(3, 2000, 1, f32), lambda plan: not plan.fans and plan.steps[0].ring > 1),
        (Problem(2, 1500, 900, f32), lambda plan: 0 < plan.steps[0].piece < plan.steps[0].own),
        (Problem(9, 256, 20, bf16), lambda plan: plan.steps[0].is_packed),
    ],
    ids=["tree", "rolled", "ring", "pieces", "packed"],
)
def test_each_way_orders_ties_zeros_infinities_and_nans_alike(problem, is_wanted):
    rows, cols, k, dtype = problem
    plan, (R, C) = next(plan for _, plan in plans(problem) if is_wanted(plan)), axes(R=rows, C=cols)

    @device()
    def kernel(ctx, x: Annotated[HbmTensor, dtype, m[R, C]]):
        return Search(ctx, plan).run(x)

    x = data(rng := np.random.default_rng(0), rows, cols, dtype)
    x[0], x[1] = -np.inf, rng.choice(SPECIAL, cols)
    assert_exact(kernel, x, k)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [((1, 4, 5), "k may be at most cols"), ((1, 0, 1), "cols must"), ((1, 150000, 150000), "do not fit")],
)
def test_bad_sizes_are_named(sizes, message):
    with pytest.raises(ArgumentError, match=message):
        topk(*sizes)


@pytest.mark.parametrize(("name", "sizes"), [("vocabulary", (1, 150000, 50)), ("experts", (4096, 256, 8))])
def test_cycles(rngd_baseline, name, sizes):
    rngd_baseline.check(f"topk_{name}", topk(*sizes).estimate())
