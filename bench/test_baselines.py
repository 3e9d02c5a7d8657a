"""Cycles and MAC/ns of the planner's suites, against `rngd_baseline.json`. `--rngd-update` renews them."""

import pytest

from rngd_bench.cases import products, vendor


@pytest.mark.parametrize("case", [*products.suite(), *products.llama()], ids=lambda case: case.name)
def test_a_whole_operation(case, rngd_baseline):
    rngd_baseline.check(case.name, case.kernel().estimate())


@pytest.mark.parametrize("case", vendor.suite(), ids=lambda case: case.name)
def test_beside_the_vendors_compiler(case, rngd_baseline):
    timing = case.kernel().estimate("compiler")
    rngd_baseline.check(case.name, timing)
    assert timing.cycles <= 1.05 * case.vendor_cycles
