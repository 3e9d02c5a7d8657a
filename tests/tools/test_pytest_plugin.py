import json
import subprocess
import sys

import pytest

TESTS = """
import attrs
import pytest
from rngd_jit import device

EMPTY = device(chip=1)(lambda ctx: None).estimate()

@pytest.mark.parametrize(("name", "cycles", "macs"), {figures!r})
def test_figures(rngd_baseline, name, cycles, macs):
    rngd_baseline.check(name, attrs.evolve(EMPTY, cycles=cycles, macs=macs), rel={rel!r})
"""
VERSION_1 = """\
{
  "entries": {
    "gemm": {
      "cycles": 1000,
      "macs": 8000
    }
  },
  "version": 1
}
"""


@pytest.fixture
def file(pytester):
    pytester.makeini("[pytest]")
    return pytester.path / "rngd_baseline.json"


@pytest.fixture
def run(pytester):
    def run(*figures, options=(), rel=0):
        pytester.makepyfile(test_kernels=TESTS.format(figures=figures, rel=rel))
        return pytester.runpytest("-p", "no:benchmark", "-p", "no:hypothesispytest", *options)

    return run


def test_a_missing_entry_fails_until_it_is_written(run, file):
    result = run(("gemm", 1000, 8000))
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*'gemm' has no entry*--rngd-update*"])
    assert not file.exists()
    run(("gemm", 1000, 8000), options=["--rngd-update"]).assert_outcomes(passed=1)
    assert json.loads(file.read_text())["version"] == 2
    run(("gemm", 1000, 8000)).assert_outcomes(passed=1)


def test_a_move_either_way_in_either_figure_fails_and_shows_mac_per_ns(run, file):
    file.write_text(VERSION_1)
    result = run(("gemm", 1001, 8000), ("gemm", 500, 8000), ("gemm", 1000, 8001))
    result.assert_outcomes(failed=3)
    result.stdout.fnmatch_lines(["*before: 1,000 cycles*8.00 MAC/ns", "*after:  500 cycles*16.00 MAC/ns*"])
    assert file.read_text() == VERSION_1


def test_rel_allows_a_band(run, file):
    file.write_text(VERSION_1)
    run(("gemm", 1020, 8000), ("gemm", 980, 8000), rel=0.02).assert_outcomes(passed=2)
    run(("gemm", 1021, 8000), ("gemm", 979, 8000), rel=0.02).assert_outcomes(failed=2)


def test_workers_updates_are_merged_and_sorted_and_keep_everything_else(run, file):
    file.write_text(json.dumps({"version": 1, "entries": {"old": {"cycles": 5, "macs": 0, "why": "kept"}}}))
    figures = [(f'ядро "{n}"', n, n) for n in range(9, 0, -1)]
    run(*figures, options=["--rngd-update", "-n", "2"]).assert_outcomes(passed=9)
    entries = json.loads(file.read_text())["entries"]
    assert list(entries) == sorted(["old", *(name for name, _, _ in figures)])
    assert entries["old"] == {"cycles": 5, "macs": 0, "why": "kept"}
    assert (entries['ядро "3"']["cycles"], entries['ядро "3"']["rngd_jit"]["model"]) == (3, "silicon")
    assert not list(file.parent.glob("*.part"))


def test_one_name_for_two_figures_is_not_written(run, file):
    result = run(("gemm", 1, 1), ("gemm", 2, 2), options=["--rngd-update"])
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["*was not updated*'gemm' is used for different figures*"])
    assert not file.exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(run, file, encoding):
    file.write_text(VERSION_1, encoding, newline="\r\n")
    run(("gemm", 1000, 8000)).assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "line 1"),
        (VERSION_1.replace('    "gemm"', '<<<<<<< HEAD\n    "gemm"'), "line 3"),
        ("[]", '"version"'),
        (VERSION_1.replace(": 1\n", ": 3\n"), "format version 3"),
        (VERSION_1.replace('"macs"', '"rngd_jit": {"model": 1}, "macs"'), "'gemm' needs texts"),
        (VERSION_1.replace("1000", '"1000"'), "'gemm' needs a whole number"),
        (VERSION_1.replace('"macs"', '"cycles"'), "'cycles' appears 2 times"),
    ],
)
def test_a_damaged_file_is_named_and_left_alone_even_by_an_update(run, file, text, cause):
    file.write_text(text)
    result = run(("gemm", 7, 7), options=["--rngd-update"])
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines([f"*cannot read {file}: *{cause}*"])
    assert file.read_text() == text


WRITER = """
import pathlib, sys
from rngd_jit.testing import baseline

print(flush=True)
input()
for n in range(100):
    baseline.update(pathlib.Path(sys.argv[1]), {f"{sys.argv[2]}{n}": baseline.Entry(1, n)})
"""


def test_processes_that_update_at_once_keep_every_entry(file):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, file, name], **pipes) for name in "abc"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    for writer in writers:
        writer.communicate()
    assert len(json.loads(file.read_text())["entries"]) == 300
