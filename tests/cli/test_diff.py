import json

from tests.cli.calling import CONTRACTION, COPY, refusal, report


def test_one_kernel_at_two_settings():
    arguments = ("diff", CONTRACTION, "--set", "rows=64", "--set", "packet=32,64")
    result = json.loads(report(*arguments, "--json"))
    (change,) = result["changes"]
    assert (change["kind"], change["after"]["kind"], result["unchanged"]) == ("changed", "pass", 5)
    text = report(*arguments)
    assert "- contract_packet tree=32" in text
    assert "+ contract_packet tree=64" in text
    assert "- fetch" not in text


def test_added_instructions_leave_the_others_alone():
    result = json.loads(report("diff", COPY, "--after", "times=2", "--json"))
    assert [(c["kind"], c["after"]["kind"]) for c in result["changes"]] == [
        ("added", "load"),
        ("added", "store"),
    ]
    assert result["after"]["cycles"] > result["before"]["cycles"]
    assert "removed store" in report("diff", COPY, "--set", "times=2,1")


def test_memory_that_moved():
    result = json.loads(report("diff", COPY, "--set", "dtype=i32,i16", "--model", "compiler", "--json"))
    assert [result[side]["peak_bytes"]["dm"] for side in ("before", "after")] == [32 * 4, 32 * 2]


def test_equal_kernels_and_labels_that_are_markup():
    assert "Instructions that differ: 0" in report("diff", COPY, "tests.cli.sample_kernels:copy")
    assert r"[red] | dm1\x1b" in report("diff", COPY, "--after", r"label='[red] | dm1\x1b'")


def test_there_must_be_two_sides():
    assert "second kernel" in refusal(2, "diff", COPY)
    assert "one or two" in refusal(2, "diff", COPY, "--set", "times=1,2,3")
