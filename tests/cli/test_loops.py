"""Every report shows a loop once, with its count, and `--scalar` reaches it."""

import json
import re
from pathlib import Path

import numpy as np
import pydot
import pytest

from tests import paging
from tests.cli.calling import call, refusal, report

EVERY, LIVE, BEFORE = (f"{paging.__file__}:{name}" for name in ("every_page", "live_pages", "page_before"))
LOOP_LINE = paging.every_page.trace().instructions[0].line


def section(text, title):
    """Its rows, below the header."""
    return text.split(f"\n{title}\n")[1].split("\n\n")[0].split("\n")[1:]


def test_the_listing_has_the_body_once_and_indented():
    lines = [line for line in call("disasm", LIVE)[1].split("\n") if line[:1].isdigit()]
    heads = [re.match(r"\d( +)\w+ +(\w+)", line).groups() for line in lines]
    assert [kind for _, kind in heads] == [
        "to_spm",
        "for",
        "if",
        "load",
        "pass",
        "store",
        "end",
        "end",
        "sync",
    ]
    assert [len(indent) // 2 for indent, _ in heads] == [0, 0, 1, 2, 2, 2, 1, 0, 0]
    assert "i0 in range(6)" in lines[1] and "i0 < live" in lines[2]


def test_the_profile_has_a_row_for_each_instruction_with_its_count():
    text = report("profile", EVERY)
    for title in ("Instructions", "Critical path"):
        kinds = [re.split(r"  +", row)[1] for row in section(text, title)]
        assert kinds == ["load x 6", "pass x 6", "store x 6", "sync"]
    (loop,) = section(text, "Rolled loops")
    assert (loop.split()[1], loop.split()[-1]) == ("6", f"paging.py:{LOOP_LINE}")
    assert text.count("cannot overlap") == 1


def test_json_and_the_trace_have_every_round(tmp_path):
    trace = tmp_path / "trace.json"
    found = json.loads(report("profile", LIVE, "--scalar", "live=4", "--json", "--trace", trace))
    assert found["cycles"] == paging.live_pages.estimate(scalars={"live": 4}).cycles
    assert found["models"]["compiler"]["cycles"] == paging.live_pages.estimate("compiler", {"live": 4}).cycles
    assert [span["kind"] for span in found["spans"]].count("store") == 4
    assert [loop["rounds"] for loop in found["loops"]] == [6]
    assert [event["name"] for event in json.loads(trace.read_text())["traceEvents"]].count("store") == 4


def test_the_graph_boxes_a_loop_and_counts_its_instructions():
    (graph,) = pydot.graph_from_dot_data(report("graph", EVERY))
    (box,) = graph.get_subgraphs()
    titles = [node.get_label().strip('"').split(r"\n")[0] for node in box.get_nodes()]
    assert titles == ["0 for", "1 load on dma x 6", "2 pass on main x 6", "3 store on dma x 6", "4 end"]
    nodes = json.loads(report("graph", LIVE, "--scalar", "live=2", "--json"))["nodes"]
    assert [node["times"] for node in nodes if node["kind"] == "pass"] == [2]
    assert report("graph", LIVE, "--scalar", "live=0").count("never runs") == 3


def test_the_plot_has_a_row_for_the_loop(tmp_path):
    report("profile", EVERY, "--plot", tmp_path / "run.svg")
    assert (tmp_path / "run.svg").read_text("utf-8").count(f"loop, line {LOOP_LINE} x 6") == 1


@pytest.mark.parametrize(("option", "live"), [(("--scalar", "live=2"), 2), ((), 6)])
def test_run_takes_a_scalar_or_lets_every_round_run(option, live, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("in.npz", x=paging.X, out=np.zeros_like(paging.X))
    found = json.loads(report("run", LIVE, "-i", "in.npz", *option, "-o", "out.npy", "--json"))
    expected = np.where(np.arange(6)[:, None, None] < live, paging.X + 1, 0)
    np.testing.assert_array_equal(np.load("out.npy"), expected)
    assert found["cycles"] == paging.live_pages.estimate(scalars={"live": live}).cycles


def test_saved_inputs_keep_their_scalars(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report("run", LIVE, "--scalar", "live=2", "--save-inputs", "in.safetensors", "-o", "out.npy")
    assert "matches exactly" in report("run", LIVE, "-i", "in.safetensors", "--expect", "out.npy")
    assert call("run", LIVE, "-i", "in.safetensors", "--scalar", "live=3", "--expect", "out.npy")[0] == 1


@pytest.mark.parametrize("command", ["run", "check", "profile", "graph"])
@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["live"], "--scalar takes NAME=NUMBER"),
        (["live=1.5"], "--scalar takes NAME=NUMBER"),
        (["alive=1"], "live_pages has no HbmScalar parameter 'alive'; it has live"),
        ([f"live={2**31}"], "the scalar `live` is a whole number from"),
        (["live=1", "live=2"], "--scalar live is given twice"),
    ],
)
def test_a_wrong_scalar_is_wrong_usage(command, values, message):
    error = refusal(2, command, LIVE, *(f"--scalar={value}" for value in values))
    assert message in error and ".py:" not in error


@pytest.mark.parametrize("command", ["run", "check", "profile"])
def test_a_scalar_outside_its_tensor_names_the_line(command):
    error = refusal(1, command, BEFORE, "--scalar", "end=106")
    assert "(at end=106)" in error and Path(paging.__file__).name in error


def test_run_asks_for_a_scalar_that_it_cannot_guess():
    assert "add --scalar end=NUMBER" in refusal(2, "run", BEFORE)


def test_diff_gives_a_scalar_to_each_kernel_that_has_it(tmp_path):
    cycles = paging.live_pages.estimate(scalars={"live": 2}).cycles
    found = json.loads(report("diff", EVERY, LIVE, "--scalar", "live=2", "--json"))
    assert (found["before"]["cycles"], found["after"]["cycles"]) == (
        paging.every_page.estimate().cycles,
        cycles,
    )
    assert "no HbmScalar parameter 'alive'" in refusal(2, "diff", EVERY, LIVE, "--scalar", "alive=2")
    assert "a whole number" in refusal(2, "diff", EVERY, LIVE, "--scalar", "live=true")
    schedule = tmp_path / "schedule.json"
    report("profile", LIVE, "--schedule", schedule)
    found = json.loads(report("diff", LIVE, schedule, "--scalar", "live=2", "--model", "silicon", "--json"))
    assert found["before"]["cycles"] == cycles
    assert "--scalar is for a kernel" in refusal(2, "diff", schedule, schedule, "--scalar", "live=2")


def test_sweep_gives_a_scalar_to_every_point(tmp_path):
    file = tmp_path / "factory.py"
    file.write_text("from tests import paging\ndef pages(name): return getattr(paging, name)\n")
    grid = "--set", "name=live_pages,every_page", "--jobs", "1", "--json"
    live, every = json.loads(report("sweep", f"{file}:pages", *grid, "--scalar", "live=2"))
    assert live["cycles"] == paging.live_pages.estimate(scalars={"live": 2}).cycles
    assert every["reason"] == "every_page has no HbmScalar parameter 'live'; it has none"


def test_a_bool_is_given_as_a_word():
    either = f"{Path(paging.__file__).parent}/runtime/test_scalars.py:either"
    runs = (
        json.loads(report("profile", either, f"--scalar=first={each}", "--json"))
        for each in ("true", "False")
    )
    assert [[span["kind"] for span in run["spans"]].count("store") for run in runs] == [1, 2]
