"""The suites of `rngd-jit bench`: host time of a whole launch, with the modelled figures in `extra_info`."""

import time

import pytest

from bench.measuring import BLAS_PAUSE_SECONDS, whole_launch
from rngd_jit.reports.bench import as_record
from rngd_jit.tools.bench import LAUNCHES, Measurement, installed_suites


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=case.name, marks=pytest.mark.benchmark(group=name))
        for name, suite in installed_suites().items()
        for case in suite.load()()
    ],
)
def test_launch(case, benchmark, threads):
    kernel, seconds = case.kernel(), []
    launch = whole_launch(kernel, case.arrays(), threads, case.is_correct)
    time.sleep(BLAS_PAUSE_SECONDS)
    benchmark.pedantic(lambda: seconds.append(launch()), rounds=LAUNCHES)
    benchmark.extra_info.update(as_record(Measurement(case, kernel.estimate(), min(seconds), correct=True)))
