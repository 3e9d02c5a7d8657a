"""Holds the models' errors against the published figures."""

from pathlib import Path

import pytest

from rngd_jit.tools.validation import accuracies, as_summary, compare, installed_figures

ROOT = Path(__file__).parents[2]
# The median and the 90th percentile of the unfitted errors. Lower these when a model improves.
CEILINGS = {
    ("compiler", "passes"): (0.001, 0.014),
    ("compiler", "transfers"): (0.005, 0.079),
    ("compiler", "whole kernels"): (0.005, 0.005),
    ("silicon", "passes"): (0.002, 0.002),
    ("silicon", "transfers"): (0.041, 0.79),
    ("silicon", "whole kernels"): (0.145, 0.145),
}


@pytest.fixture(scope="module")
def comparisons():
    return [compare(figure) for figure in installed_figures()]


def test_no_unfitted_error_grows(comparisons):
    found = {(each.model, each.subject): each for each in accuracies(comparisons) if not each.fitted}
    assert found.keys() == CEILINGS.keys()
    for key, (median, p90) in CEILINGS.items():
        assert found[key].median_error <= median, key
        assert found[key].p90_error <= p90, key


def test_the_band_holds_nine_unfitted_figures_in_ten(comparisons):
    inside = [each.is_in_band for each in comparisons if not each.figure.fitted]
    assert 0.9 <= sum(inside) / len(inside) < 1
    assert max(each.band_ratio for each in accuracies(comparisons) if each.model == "compiler") < 1.25


def test_a_schedule_is_fitted_or_unfitted_as_a_whole(comparisons):
    figures = (each.figure for each in comparisons if each.figure.source == "V")
    sides = {(figure.name.split()[-1], figure.fitted) for figure in figures}
    assert len(sides) == len({name for name, _ in sides})
    assert sum(not fitted for _, fitted in sides) / len(sides) > 0.3


def test_the_cards_int8_contractions(comparisons):
    errors = [abs(each.error) for each in comparisons if "INT8" in each.figure.name]
    assert len(errors) == 5
    assert max(errors) < 0.003


def test_the_docs_show_the_current_summary(comparisons):
    page = (ROOT / "docs" / "timing.md").read_text(encoding="utf-8")
    assert as_summary(comparisons) in page, "paste the output of `rngd-jit validate` into docs/timing.md"
