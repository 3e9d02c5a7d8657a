"""INT8 contractions on 512 slices x 8 lanes, against the fastest exact peer."""

import pytest

from bench.measuring import bare_contraction, passes_alone, whole_launch
from bench.peers import contraction_by_slice
from rngd_bench.cases import ContractionCase


@pytest.mark.parametrize("part", [passes_alone, whole_launch])
@pytest.mark.parametrize(
    "case",
    [
        ContractionCase(k=256, packet=64, reuse=1),
        ContractionCase(k=64, packet=64, reuse=1),
        ContractionCase(k=256, packet=64, reuse=4),
        ContractionCase(k=1024, packet=64, reuse=1, fetched_rows=256),
    ],
    ids=lambda case: f"{case.rows}x{case.k}-reuse{case.reuse}",
)
def test_int8(case, part, race, threads):
    kernel, arrays = bare_contraction(case), case.arrays()
    ours = part(kernel, arrays, threads, case.is_correct)
    race(ours, contraction_by_slice(*arrays, threads), kernel.estimate())
