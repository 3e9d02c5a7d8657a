import json
import sys
from pathlib import Path

import pytest

from rngd_jit.cli import main

KERNEL = f"{Path(__file__).parents[2] / 'examples' / 'maxsim.py'}:maxsim"
OUTPUTS = ("--trace", "trace.json", "--schedule", "schedule.json")


@pytest.fixture
def program(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["rngd-jit", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_profile_writes_every_file_for_the_chosen_model(program):
    status, out, _ = program("profile", KERNEL, *OUTPUTS, "--plot", "p.SVG", "--json", "--model", "compiler")
    written, report = files(), json.loads(out)
    assert (status, report["model"]) == (0, "compiler")
    assert json.loads(written["schedule.json"])["instructions"][-1]["lifetime"]["end"] == report["cycles"]
    assert json.loads(written["trace.json"])["otherData"]["model"] == "compiler"
    assert f"{report['cycles']:,} cycles".encode() in written["p.SVG"]


@pytest.mark.parametrize(
    ("extra", "status", "message"),
    [
        (("--set", "tokens=512"), 1, "DM"),
        (("--plot", "missing/p.svg"), 1, "cannot write missing/p.svg: No such file"),
        (("--schedule", "."), 1, "it is a directory"),
        (("--schedule", "./trace.json"), 2, "two outputs"),
        (("--plot", "p.gif"), 2, ".png or .svg"),
        (("--set", "size=1"), 2, "size"),
    ],
)
def test_a_refusal_changes_no_file(program, extra, status, message):
    Path("trace.json").write_text("old")
    code, out, err = program("profile", KERNEL, *OUTPUTS, *extra)
    assert (code, out, files()) == (status, "", {"trace.json": b"old"})
    assert message in err


def test_a_plot_without_matplotlib_names_the_extra(program, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    status, _, err = program("profile", KERNEL, *OUTPUTS, "--plot", "p.png")
    assert (status, files()) == (1, {})
    assert "rngd-jit[plot]" in err


@pytest.mark.parametrize(("command", "rows"), [("disasm", "instructions"), ("graph", "nodes")])
def test_a_listing_or_graph_goes_to_a_file_or_as_json(program, command, rows):
    assert program(command, KERNEL, "--set", "tokens=512", "-o", "out")[0] == 1
    assert files() == {}
    assert program(command, KERNEL, "-o", "out") == (0, "", "")
    assert Path("out").read_text() == program(command, KERNEL)[1]
    kinds = [row["kind"] for row in json.loads(program(command, KERNEL, "--json")[1])[rows]]
    assert kinds == ["load", "to_trf", "load", "pass", "store", "sync"]


def test_a_listing_is_folded_on_a_terminal(program, monkeypatch):
    piped = program("disasm", KERNEL)[1]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    folded = program("disasm", KERNEL)[1]
    assert max(map(len, folded.split("\n"))) <= 100
    assert folded.split() == piped.split()
    assert program("disasm", KERNEL, "--no-wrap")[1] == piped
