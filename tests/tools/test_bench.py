import pytest
from rich.console import Console

from rngd_jit.reports.bench import as_record, as_text
from rngd_jit.tools.bench import Measurement, installed_suites


def estimates(suite="int8", only=""):
    cases = [case for case in installed_suites()[suite].load()() if only in case.name]
    return [Measurement(case, case.kernel().estimate(), 0.01, True) for case in cases]


def text_of(results):
    console = Console(width=100, color_system=None)
    with console.capture() as captured:
        console.print(as_text(results, "silicon"))
    return captured.get()


def test_every_published_case_is_within_three_percent():
    errors = {result.case.name: result.error for result in estimates() if result.case.card_cycles}
    assert len(errors) == 9
    assert max(map(abs, errors.values())) < 0.03


def test_the_whole_table_fits_100_columns():
    results = estimates()
    text = text_of(results)
    rows = [line.split() for line in text.splitlines() if line.endswith("exact")]
    assert "…" not in text
    assert [(row[3], row[11]) for row in rows] == [
        (f"{result.span.cycles:,}", f"{result.timing.clusters[1].cycles:,}") for result in results
    ]


@pytest.mark.parametrize("suite", ["contraction", "gemm", "vector", "switch", "dma"])
def test_every_case_has_its_own_name_and_a_whole_row(suite):
    results = estimates(suite)
    text = text_of(results)
    assert len({result.case.name for result in results}) == len(results)
    assert sum(line.endswith(("exact", "close")) for line in text.splitlines()) == len(results)
    assert "…" not in text
    assert "card:" not in text


def test_a_move_is_measured_alone_and_in_bytes():
    (result,) = estimates("dma", "store-run256")
    (store,) = (span for span in result.timing.spans if span.kind == "store")
    record = as_record(result)
    assert (record["cycles"], record["share_of_peak"]) == (store.cycles, None)
    assert record["bytes_per_ns"] == (32 << 20) / store.cycles


def test_a_gemm_is_measured_whole():
    (result,) = estimates("gemm", "bf16-m1024")
    assert result.cycles == result.timing.cycles
    assert result.share_of_peak == pytest.approx(1024**3 / result.cycles / (512 * 256))
    assert result.share_of_peak < result.share_of_peak_in_passes <= 1
