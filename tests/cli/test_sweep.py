import csv
import json
import socket
import sys
from xml.etree import ElementTree

import pytest
from distributed import LocalCluster

from rngd_jit import KernelError, tools
from rngd_jit.tools import workers
from rngd_jit.tools.sweeping import LOST
from rngd_kernels.contraction import int8_contraction
from tests.cli import sample_kernels
from tests.cli.calling import CONTRACTION, COPY, call, refusal, report

GRID = (CONTRACTION, "--set", "rows=64,4096", "--set", "reuse=1,4", "--jobs", 1)


def test_points_are_ranked_and_a_refused_one_is_a_row():
    rows = json.loads(report("sweep", *GRID, "--json"))
    assert [row["rank"] for row in rows] == [1, 2, None, None]
    assert rows[0]["mac_per_ns"] > rows[1]["mac_per_ns"]
    assert rows[0]["cycles"] == int8_contraction(**rows[0]["settings"]).estimate().cycles
    assert "DM" in rows[-1]["reason"]
    assert json.loads(report("sweep", *GRID, "--json", "--by", "cycles"))[0]["settings"]["reuse"] == 1
    assert "refused: rows=4096" in report("sweep", *GRID)
    assert "[4/4] rows=4096 reuse=4: refused" in call("sweep", *GRID)[2]


def test_text_stays_text(tmp_path):
    labels = ["=1+1", "-x", "@a", '$\\frac$ <b>&",\n[red]\x1b', "w" * 90]
    files = ("--csv", tmp_path / "s.csv", "--plot", tmp_path / "s.svg")
    assert "[red]" in report("sweep", COPY, "--set", f"label={repr(labels)[1:-1]}", "--jobs", 1, *files)
    with (tmp_path / "s.csv").open(newline="") as file:
        assert [row["label"] for row in csv.DictReader(file)] == ["'=1+1", "'-x", "'@a", *labels[3:]]
    assert "$\\frac$ <b>&" in "".join(ElementTree.parse(tmp_path / "s.svg").getroot().itertext())


def test_nothing_is_written_when_every_point_is_refused(tmp_path):
    status, out, _ = call("sweep", COPY, "--set", "times=0.5,x", "--jobs", 1, "--csv", tmp_path / "s.csv")
    assert status == 1
    assert "sample_kernels.py:" in out
    assert "TypeError" in out
    assert not list(tmp_path.iterdir())


def test_wrong_usage_is_found_before_any_work(monkeypatch):
    assert "no setting 'k'" in refusal(2, "sweep", COPY, "--set", "k=1,2")
    assert ".png or .svg" in refusal(2, "sweep", *GRID, "--plot", "s.gif")
    for address in ("", "bogus://127.0.0.1", "127.0.0.1:port"):
        assert "tcp://HOST:8786" in refusal(2, "sweep", COPY, "--set", "times=1", "--scheduler", address)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "rngd-jit[distributed]" in refusal(1, "sweep", COPY, "--set", "times=1", "--scheduler", "unused")
    for options in ({"by": "speed"}, {"model": "card"}, {"jobs": 0}):
        with pytest.raises(KernelError):
            tools.sweep(sample_kernels.copy, {"times": [1]}, **options)


def test_local_processes_take_a_lambda_and_outlive_a_point_that_kills_one():
    result = tools.sweep(lambda n: sample_kernels.copy(times=n), {"n": [2, 0, 1]}, jobs=2)
    assert [point.settings["n"] for point in result.points] == [1, 2, 0]
    assert "died" in result.points[-1].reason


@pytest.mark.parametrize("jobs", [(), ("--jobs", 2)])
def test_the_only_point_is_a_row_even_if_it_dies(jobs):
    status, out, _ = call("sweep", COPY, "--set", "times=0", "--json", *jobs)
    assert (status, [row["reason"] for row in json.loads(out)]) == (1, [LOST])


def test_a_function_that_cannot_go_to_a_worker():
    kernel = sample_kernels.copy()
    with pytest.raises(KernelError, match="pass jobs=1"):
        tools.sweep(lambda n: kernel, {"n": [1, 2]})


def loopback_cluster(count):
    return LocalCluster(
        n_workers=count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


FRAGILE = """
import os, pathlib
from rngd_kernels.contraction import int8_contraction

def fragile(rows, mark):
    if rows == 3 and not os.path.exists(mark):
        pathlib.Path(mark).touch()
        os._exit(1)
    return int8_contraction(rows, pe=1)
"""


def test_a_cluster_that_loses_a_worker_gives_the_same_rows(tmp_path):
    (tmp_path / "mine.py").write_text(FRAGILE)
    mark = tmp_path / "lost"
    command = (
        "sweep",
        tmp_path / "mine.py:fragile",
        "--set",
        "rows=1,2,3,4,5,0",
        "--set",
        f"mark={str(mark)!r}",
    )
    with loopback_cluster(2) as cluster:
        rows = report(*command, "--json", "--scheduler", cluster.scheduler_address)
    assert mark.exists()
    assert rows == report(*command, "--json", "--jobs", 1)
    assert [row["rank"] for row in json.loads(rows)] == [1, 2, 3, 4, 5, None]


def test_a_cluster_without_workers(monkeypatch):
    monkeypatch.setattr(workers, "WORKER_SECONDS", 0.2)
    with loopback_cluster(0) as cluster:
        err = refusal(1, "sweep", COPY, "--set", "times=1", "--scheduler", cluster.scheduler_address)
    assert "needs live workers" in err


def test_a_scheduler_that_does_not_answer(monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert "no Dask scheduler" in refusal(1, "sweep", COPY, "--set", "times=1", "--scheduler", address)
