"""Holds the models' errors against the published figures."""

from pathlib import Path
from statistics import median

import pytest

from rngd_jit.tools.validation import as_text, compare, installed_figures


@pytest.fixture(scope="module")
def comparisons():
    return [compare(figure) for figure in installed_figures()]


def errors(comparisons, group):
    return {c.figure.name: abs(c.predicted / c.figure.published - 1) for c in comparisons if c.group == group}


def test_the_compiler_models_instructions(comparisons):
    found = errors(comparisons, "compiler model, instructions")
    misses = {name for name, error in found.items() if error > 0.1}
    assert median(found.values()) < 0.01
    assert misses == {"store 16 x 2 B", "store 64 x 120 B", "store 8 x 960 B"}
    assert len(misses) <= len(found) / 10


def test_the_compiler_models_whole_kernels(comparisons):
    assert max(errors(comparisons, "compiler model, whole kernels").values()) < 0.05


def test_the_silicon_model(comparisons):
    found = errors(comparisons, "silicon model, instructions")
    assert max(error for name, error in found.items() if "INT8" in name) < 0.03
    assert max(found["load 15,360 KiB"], found["load on one cluster"]) < 0.1
    assert errors(comparisons, "silicon model, whole kernels")["copy of 2 MiB, slower cluster"] < 0.1


def test_the_docs_show_the_current_table(comparisons):
    page = (Path(__file__).parents[2] / "docs" / "timing.md").read_text(encoding="utf-8")
    assert as_text(comparisons) in page, "paste the output of `rngd-jit validate` into docs/timing.md"
