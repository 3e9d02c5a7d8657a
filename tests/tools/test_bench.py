from rich.console import Console

from rngd_jit.tools.bench import Measurement, installed_cases
from rngd_jit.tools.bench_report import as_text


def estimates():
    return [Measurement(case, case.kernel().estimate(), 0.01, True) for case in installed_cases()]


def test_every_published_case_is_within_three_percent():
    errors = {result.case.name: result.error for result in estimates() if result.case.card_cycles}
    assert len(errors) == 9
    assert max(map(abs, errors.values())) < 0.03


def test_the_whole_table_fits_100_columns():
    results, console = estimates(), Console(width=100, color_system=None)
    with console.capture() as captured:
        console.print(as_text(results, "silicon"))
    rows = [line.split() for line in captured.get().splitlines() if line.endswith("exact")]
    assert "…" not in captured.get()
    assert [(row[3], row[11]) for row in rows] == [
        (f"{result.span.cycles:,}", f"{result.timing.clusters[1].cycles:,}") for result in results
    ]
