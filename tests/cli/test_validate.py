import json

import pytest
from typer.testing import CliRunner

from rngd_jit.cli import app


def validate(*arguments):
    return CliRunner().invoke(app, ["validate", *arguments])


def test_the_table_gives_the_figure_its_source_and_the_clocks():
    result = validate("--only", "GEMV")
    assert result.exit_code == 0
    assert result.stdout.splitlines()[1].split()[:6] == ["GEMV", "256", "x", "2,048", "A", "107,976"]
    assert "2 GHz profile counter" in result.stdout


def test_by_default_it_sums_up_the_unfitted_and_the_fitted_apart():
    unfitted, fitted, _ = validate("--model", "silicon").stdout.split("\n\n")
    assert unfitted.startswith("Errors on unfitted figures")
    assert fitted.startswith("On fitted ones")
    assert "INT8" not in unfitted + fitted
    assert "INT8" in validate("--model", "silicon", "--all").stdout


def test_json_holds_one_models_figures_and_their_summary():
    report = json.loads(validate("--only", "2 MiB", "--model", "compiler", "--json").stdout)
    (figure,) = report["figures"]
    assert (figure["source"], figure["published"], figure["unit"]) == ("F1", 6047, "cycles")
    assert figure["error"] == pytest.approx(figure["predicted"] / 6047 - 1)
    assert report["summary"]["compiler model, whole kernels"]["worst_error"] == abs(figure["error"])


@pytest.mark.parametrize("arguments", [("--only", "no such figure"), ("--model", "card")])
def test_wrong_usage(arguments):
    result = validate(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
