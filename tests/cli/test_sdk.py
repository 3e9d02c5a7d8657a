"""`--sdk`, and `--set` for the generic parameters of a Rust kernel."""

import json
import re

import pytest

from rngd_jit import ConstraintError, KernelWarning
from rngd_jit.tools.loading import build, find, load_kernel, parse_grid
from tests.cli.calling import call, refusal, report
from tests.rust.test_generics import SOURCE
from tests.rust.writing import adding, crate

PYTHON = """
from typing import Annotated
from rngd_jit import HbmScalar, HbmTensor, axes, device, i32, m, pad
Row, Col = axes(Row=256, Col=8)

def make(sdk=None):
    @device(chip=1, sdk=sdk)
    def guarded(ctx, x: Annotated[HbmTensor, i32, m[Row, Col]], n: Annotated[HbmScalar, i32]):
        out = x.to_dm(ctx.tdma, pad(1, 2), Row, Col).to_hbm(ctx.tdma, m[Row, Col])
        with ctx.when(n.to_spm(ctx.tdma) > 0):
            x.to_hbm_view(ctx.tdma, out)
        return out
    return guarded

guarded = make()
"""
BUMP = ("--set", "R=Tall", "--set", "TWICE=false")


@pytest.fixture
def python(tmp_path):
    (path := tmp_path / "scalar.py").write_text(PYTHON)
    return path


@pytest.fixture
def lib(tmp_path):
    return crate(tmp_path, "mod plain;" + SOURCE, plain=adding("1").replace("Context", "Device"))


@pytest.mark.parametrize("command", ["run", "check", "disasm", "graph", "profile", "diff", "sweep"])
def test_every_command_holds_python_and_rust_to_a_release(command, python, lib):
    def arguments(spec):
        return {
            "run": (spec, "--seed", 1),
            "diff": (spec, spec),
            "sweep": (spec, "--jobs", 1, "--set", "features=''" if ".rs" in spec else "sdk=0.7"),
        }.get(command, (spec,))

    scalar = ("--scalar", "n=1") if command in ("run", "check") else ()
    for spec, more, missing in (
        (f"{python}:guarded", scalar, "no HbmScalar"),
        (f"{lib}:shift", (), "no `Device`"),
    ):
        status, out, err = call(command, *arguments(spec), *more, "--sdk", "0.7")
        assert status == 1
        assert re.search(rf"SDK 0\.7.* {missing}", " ".join((out + err).split()))
    report(command, *arguments(f"{lib}:shift"), "--sdk", "0.10", "--json")


@pytest.mark.parametrize("name", ["guarded", "make"])
def test_sweep_and_diff_vary_the_release(python, name):
    rows = json.loads(report("sweep", f"{python}:{name}", "--set", "sdk=0.8,0.10", "--jobs", 1, "--json"))
    assert [(row["settings"]["sdk"], row["reason"] is None) for row in rows] == [
        ("0.10", True),
        ("0.8", False),
    ]
    report("diff", f"{python}:{name}", "--set", "sdk=0.9,0.10")
    assert "with SDK 0.8," in refusal(1, "diff", f"{python}:{name}", "--sdk", "0.9", "--after", "sdk=0.8")


def test_the_kernel_that_is_held_stays_as_it_was(python):
    kernel = find(f"{python}:guarded")
    cycles = kernel.estimate().cycles
    with pytest.raises(ConstraintError, match=r"SDK 0\.8"):
        build(kernel, {}, "0.8")
    assert build(kernel, {}, "0.9") is not kernel
    assert kernel.estimate().cycles == cycles == load_kernel(f"{python}:guarded").estimate().cycles


def test_a_wrong_release_is_wrong_usage_and_a_newer_one_warns_once(lib):
    for spec in (lib, f"{lib}:shift"):
        assert 'from "0.4" to "0.10", not \'next\'' in refusal(2, "check", spec, "--sdk", "next")
        status, _, err = call("check", spec, "--sdk", "0.11")
        assert (status, err.count("warning: --sdk: rngd-jit knows 0.4 to 0.10")) == (0, 1)
    with pytest.warns(KernelWarning) as caught:
        report("diff", f"{lib}:shift", f"{lib}:shift", "--sdk", "0.11")
    assert len(caught) == 1
    assert "--sdk is for a kernel" in refusal(2, "profile", "schedule.json", "--sdk", "0.9")


def test_a_rust_value_keeps_its_own_commas():
    grid = parse_grid(["E=m![A, B],Pair<A, B>", "N=1<<2, { max(1, 2) }", "features=a,b"], "lib.rs:f")
    assert grid == {"E": ["m![A, B]", "Pair<A, B>"], "N": ["1<<2", "{ max(1, 2) }"], "features": ["a", "b"]}


def test_set_instantiates_a_generic_function(lib):
    assert "i8" in call("disasm", f"{lib}:pass_on", "--set", "D=i8", "--set", "E=m![Pair2, Wide]")[1]
    assert "AddFxp" in report("diff", f"{lib}:bump", *BUMP, "--set", "BY=1,-2")
    grid = ("--set", "D=i8,i32", "--set", "E=Wide,m![Pair2, Wide]", "--by", "dm", "--jobs", 1, "--json")
    best, *_, worst = json.loads(report("sweep", f"{lib}:pass_on", *grid))
    assert best["settings"] == {"D": "i8", "E": "Wide"}
    assert worst["settings"] == {"D": "i32", "E": "m![Pair2, Wide]"}


@pytest.mark.parametrize("command", ["profile", "sweep"])
def test_a_missing_or_unknown_parameter_gets_the_list(lib, command):
    listed = "<R: AxisName, const BY: i32, const TWICE: bool>"
    assert f"{listed} is generic, and needs --set BY=VALUE;" in refusal(2, command, f"{lib}:bump", *BUMP)
    assert f"'By'. Its parameters are {listed}" in refusal(2, command, f"{lib}:bump", *BUMP, "--set", "By=1")
    assert "It is not generic" in refusal(2, command, f"{lib}:shift", "--set", "N=1")


def test_check_says_that_it_skipped_a_generic_function(lib):
    status, out, _ = call("check", lib)
    assert status == 0
    assert "Skipped inner::pass_on: it is generic; check it by name, with --set D=VALUE --set E=VALUE" in out
    assert "1 of 3 device functions passed" in out
    listed = json.loads(report("check", lib, "--json"))["functions"]
    assert [each["skipped"] is None for each in listed] == [True, False, False]
