import json
import subprocess
import sys

import pytest

from rngd_bench.cases import ContractionCase
from rngd_jit.cli import main
from rngd_kernels.contraction import int8_contraction

ONE_CASE = ("bench", "--only", "k64-packet64-reuse1")


@pytest.fixture
def rngd_jit(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["rngd-jit", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


def test_the_table(rngd_jit):
    status, out, err = rngd_jit(*ONE_CASE)
    assert status == 0
    for part in ("2,680", "fetch", "exact", "cluster 0", "cluster 1", "time broadcast", "1 GHz", "2 GHz"):
        assert part in out
    assert "[1/1] int8-k64-packet64-reuse1" in err


def test_json_is_alone_on_standard_output(rngd_jit):
    status, out, _ = rngd_jit(*ONE_CASE, "--json", "--model", "compiler", "--threads", "1")
    report = json.loads(out)
    (case,) = report["cases"]
    assert (status, report["model"], case["correct"], case["limit"]) == (0, "compiler", True, "fetch")
    assert (case["cycles"], case["ticks"]) == (282 + 2048, 2 * (282 + 2048))
    assert case["kernel"]["macs"] == 512 * 1024 * 8 * 64
    assert len(case["kernel"]["clusters"]) == 2


def test_wrong_values_fail_the_run(rngd_jit, monkeypatch):
    monkeypatch.setattr(ContractionCase, "is_correct", lambda self, y: False)
    status, out, err = rngd_jit(*ONE_CASE)
    assert status == 1
    assert "WRONG" in out
    assert "differ from NumPy's in int8-k64-packet64-reuse1" in err


def test_a_refused_kernel_gives_its_message_alone(rngd_jit, monkeypatch):
    monkeypatch.setattr(ContractionCase, "kernel", lambda self: int8_contraction(k=1024))
    status, out, err = rngd_jit(*ONE_CASE, "--json")
    assert (status, out) == (1, "")
    assert "contraction.py:" in err
    assert "Traceback" not in err


@pytest.mark.parametrize(
    "arguments",
    ["bench --model card", "bench --threads 0", "bench --only nothing", "bench dma extra", "benchmark"],
)
def test_wrong_usage(rngd_jit, arguments):
    status, out, err = rngd_jit(*arguments.split())
    assert (status, out) == (2, "")
    assert "Usage" in err


def test_an_unknown_suite_lists_them(rngd_jit):
    status, out, err = rngd_jit("bench", "conv")
    assert (status, out) == (2, "")
    assert "contraction, dma, gemm, int8" in err


@pytest.mark.parametrize(
    ("suite", "only"),
    [
        ("contraction", "rows16"),
        ("gemm", "i8-m1000"),
        ("vector", "chain-f32"),
        ("switch", "broadcast-ring32"),
        ("dma", "load-run256"),
    ],
)
def test_a_suite_by_name(rngd_jit, suite, only):
    status, out, _ = rngd_jit("bench", suite, "--only", only, "--json")
    (case,) = json.loads(out)["cases"]
    assert (status, case["correct"]) == (0, True)
    assert case["name"].startswith(suite)


def test_the_version(rngd_jit):
    status, out, _ = rngd_jit("--version")
    assert (status, out.split()[0]) == (0, "rngd-jit")


def test_help_loads_nothing_slow():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-c",
        "from rngd_jit.cli import main; main()",
        "bench",
        "--help",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--json" in done.stdout
    assert "typer" in imported
    assert not imported & {"numba", "llvmlite", "ml_dtypes", "rngd_kernels"}
