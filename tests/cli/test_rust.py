import json
import sys

import numpy as np
import pytest

from rngd_jit.tools.loading import parse_grid
from tests.cli.calling import COPY, call, refusal, report
from tests.rust.writing import LIB, X, adding, crate

AFFINE = f"{LIB}:flow::affine"
BROKEN = adding("ctx.main.begin(held.view()).fetch::<m![1], m![Col]>().collect::<m![2], m![Col]>(); 1")


def test_run_takes_features(tmp_path):
    np.save(tmp_path / "x.npy", X)
    report("run", AFFINE, "--features", "twice,biased", "-i", tmp_path / "x.npy", "-o", tmp_path / "y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 6 * X + 5)


@pytest.mark.parametrize("command", ["check", "disasm", "graph", "profile"])
def test_each_command_reads_rust_with_features(command):
    assert report(command, AFFINE, "--json") != report(command, AFFINE, "--json", "--features", "twice")


def test_the_listing_quotes_rust():
    assert "x.to_dm(&mut ctx.tdma);" in call("disasm", AFFINE, "--lineinfo")[1]


def test_diff_and_sweep_vary_the_features():
    assert "arithmetic.rs" in report("diff", AFFINE, "--after", "features=twice")
    ranking = report("sweep", AFFINE, "--set", "features=twice,biased", "--features", "biased", "--jobs", 1)
    assert ranking.index("biased") < ranking.index("twice")


def test_diff_gives_features_to_the_rust_side_alone():
    assert "doubled" in report("diff", COPY, f"{LIB}:doubled", "--features", "twice")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", LIB], "Its device functions are: flow::"),
        (["run", "absent.rs:f"], "there is no file 'absent.rs'"),
        (["run", f"{LIB}:afine"], "affine"),
        (["run", COPY, "--features", "twice"], "--features is for a Rust kernel"),
        (["run", AFFINE, "--set", "features=3"], "features are names"),
        (["check", LIB, "-i", "x.npy"], "are for one kernel"),
    ],
)
def test_wrong_usage(arguments, message):
    assert message in refusal(2, *arguments)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tree_sitter_rust", None)
    assert "pip install 'rngd-jit[rust]'" in refusal(1, "profile", AFFINE)


def test_check_without_a_name_checks_the_crate():
    assert "7 of 7 device functions passed" in report("check", LIB, "--features", "twice")


def test_check_goes_on_after_a_refusal(tmp_path):
    lib = crate(tmp_path, "mod bad; mod good;", bad=BROKEN, good=adding("1"))
    status, out, err = call("check", lib, "--json")
    bad, good = json.loads(out)["functions"]
    assert (status, good["name"], good["error"], bad["cycles"]) == (1, "good::shift", None, None)
    assert f"bad::shift: {lib.with_name('bad.rs')}:15: the time of collect" in err


def test_check_does_not_pass_a_crate_without_kernels(tmp_path):
    assert "no #[device] function" in refusal(2, "check", crate(tmp_path, "fn main() {}"))


def test_a_setting_may_have_hyphens_as_features_do():
    assert parse_grid(["features=twice,all-extras,k-64"]) == {"features": ["twice", "all-extras", "k-64"]}
