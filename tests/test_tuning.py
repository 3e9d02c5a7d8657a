"""docs/tuning.md shows what its commands print. `python -m tests.test_tuning` renews it and its pictures."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from examples.maxsim import maxsim
from rngd_jit.cli import app

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "tuning.md"
SESSION = re.compile(r"^```console\n\$ rngd-jit (?P<command>(?:.*\\\n)*.*\n)(?P<output>(?s:.*?))^```$", re.M)


def output_of(command):
    ours, _, filters = command.replace("\\\n", "").partition(" | ")
    result = CliRunner().invoke(app, shlex.split(ours), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return subprocess.check_output(filters or "cat", shell=True, input=result.stdout, text=True)


@pytest.mark.parametrize("session", list(SESSION.finditer(PAGE.read_text("utf-8"))), ids=lambda s: s.start())
def test_the_page_shows_what_each_command_prints(session, tmp_path, monkeypatch):
    if "| dot " in session["command"] and not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "docs" / "pictures").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    assert output_of(session["command"]) == session["output"], "run python -m tests.test_tuning"


@pytest.mark.parametrize(("switch", "reuse", "tile"), [(False, 1, 2), (True, 2, 1)])
def test_tuning_keeps_the_values(switch, reuse, tile):
    rng = np.random.default_rng(0)
    docs = rng.integers(-128, 128, (512, 2, 4, 256), dtype=np.int8)
    query = rng.integers(-128, 128, (256, 256), dtype=np.int8)
    scores = maxsim(switch, reuse, tile, docs_per_slice=2, tokens=4)(docs, query)
    np.testing.assert_array_equal(scores, (docs.astype(float) @ query.T.astype(float)).max(axis=2))


if __name__ == "__main__":
    os.chdir(ROOT)
    renewed = SESSION.sub(
        lambda s: f"```console\n$ rngd-jit {s['command']}{output_of(s['command'])}```",
        PAGE.read_text("utf-8"),
    )
    PAGE.write_text(renewed, "utf-8")
    for picture in re.findall(r"\(pictures/(.*)\)", renewed):
        (ROOT / picture).replace(PAGE.parent / "pictures" / picture)
