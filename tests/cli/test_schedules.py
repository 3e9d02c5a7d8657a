import json

import pytest

from tests.cli.calling import COPY, refusal, report
from tests.tools.schedules import sample, written


@pytest.fixture
def file(tmp_path):
    return written(tmp_path, sample())


def test_profile_gives_text_json_a_trace_and_a_plot(file, tmp_path):
    text = report("profile", file, "--trace", tmp_path / "trace.json", "--plot", tmp_path / "plot.png")
    assert text.startswith("schedule.json: 10,700 cycles, 21,400 ticks (schedule file)\nband: exact")
    assert "lib.rs:5  ctx.sub.begin(x.view()).to_trf()" in text
    document = json.loads(report("profile", file, "--json"))
    assert (document["cycles"], document["busy"]["main"], len(document["spans"])) == (10_700, 1000, 13)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event.get("cat") == "core" for event in events) == 4
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_diff_times_a_kernel_as_the_compiler_would(tmp_path):
    report("profile", COPY, "--model", "compiler", "--schedule", path := tmp_path / "ours.JSON")
    assert "Instructions that differ: 0. The same: 3." in report("diff", COPY, path)
    assert "(silicon model) -> ours.JSON (schedule file)" in report("diff", COPY, path, "--model", "silicon")
    result = json.loads(report("diff", path, COPY, "--set", "times=2", "--json"))
    assert [(c["kind"], c["after"]["kind"]) for c in result["changes"]] == [
        ("added", "load"),
        ("added", "store"),
    ]
    assert len(result["instructions"]) == 5
    assert "Instructions that differ: 0" in report("diff", path, path)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("profile FILE --set k=1", "--set is for a kernel"),
        ("profile FILE --model silicon", "the silicon model is for a kernel"),
        ("profile FILE --schedule out.json", "--schedule is for a kernel"),
        ("profile FILE --trace FILE", "is the schedule that is being read"),
        ("profile absent.json", "there is no schedule file absent.json"),
        ("diff FILE", "second kernel"),
        ("diff FILE FILE --set k=1", "--set is for a kernel"),
        ("diff COPY FILE --after times=2", "--after is for a kernel"),
        ("diff COPY FILE --set times=1,2", "one value for each name"),
        ("disasm FILE", "only profile and diff take a schedule file"),
    ],
)
def test_what_makes_no_sense_for_a_schedule_is_refused(file, arguments, cause):
    before = file.read_bytes()
    assert cause in refusal(2, *({"FILE": file, "COPY": COPY}.get(word, word) for word in arguments.split()))
    assert file.read_bytes() == before


def test_a_bad_file_is_refused_in_one_line(file):
    file.write_bytes(file.read_bytes()[:500])
    assert refusal(1, "profile", file).count("\n") == 1
    assert "cut short" in refusal(1, "diff", COPY, file)


def test_every_report_of_total_cycles_has_the_band():
    sweep = ("sweep", COPY, "--set", "times=1,2", "--jobs", "1")
    for arguments in (("profile", COPY), ("graph", COPY), ("diff", COPY, COPY), ("run", COPY), sweep):
        assert "band" in report(*arguments)
        assert '"band": [' in report(*arguments, "--json")
