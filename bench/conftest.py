"""Times the emulator and a peer in turn, and prints their ratios. Only figures of one run compare."""

import os
import statistics
import time

import pytest
from rich import box
from rich.console import Console
from rich.table import Table

ROUNDS = 15
BLAS_PAUSE_SECONDS = 0.2
RESULTS = pytest.StashKey[list]()


class ReportedTime:
    """A clock that moves only by what it is told, so that pytest-benchmark can time a part of a call."""

    seconds = 0.0

    @classmethod
    def now(cls):
        return cls.seconds


def pytest_addoption(parser):
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser.addoption("--threads", type=int, default=cores, help="threads for the emulator and its peers")


def pytest_configure(config):
    config.stash[RESULTS] = []


def pytest_itemcollected(item):
    if "race" in item.fixturenames:
        item.add_marker(pytest.mark.benchmark(timer=ReportedTime.now, group=item.originalname))


@pytest.fixture
def threads(request):
    return request.config.getoption("--threads")


@pytest.fixture
def race(benchmark, request):
    """`race(ours, peer, macs)` alternates the two. `ours` returns the seconds that count."""

    def run(ours, peer, macs):
        our_seconds, peer_seconds = [], []

        def time_peer():
            start = time.perf_counter()
            peer()
            peer_seconds.append(time.perf_counter() - start)

        def time_ours():
            our_seconds.append(ours())
            ReportedTime.seconds += our_seconds[-1]

        ours()
        time.sleep(BLAS_PAUSE_SECONDS)  # NumPy's threads spin for a while after checking values
        benchmark.pedantic(time_ours, setup=time_peer, rounds=ROUNDS)
        mine, theirs = (macs / statistics.median(seconds) / 1e9 for seconds in (our_seconds, peer_seconds))
        benchmark.extra_info.update(gmac_per_second=mine, peer_gmac_per_second=theirs, ratio=mine / theirs)
        request.config.stash[RESULTS].append((request.node.name, mine, theirs))

    return run


def pytest_terminal_summary(terminalreporter, config):
    if not config.stash[RESULTS]:
        return
    table = Table("benchmark", box=box.SIMPLE_HEAD, show_edge=False)
    for column in ("rngd-jit", "onnxruntime", "ratio"):
        table.add_column(column, justify="right")
    for name, mine, theirs in config.stash[RESULTS]:
        table.add_row(name, f"{mine:.1f}", f"{theirs:.1f}", f"{mine / theirs:.2f}")
    console = Console(width=100, markup=False, color_system=None)
    with console.capture() as captured:
        console.print(table)
    terminalreporter.section(
        f"GMAC/s on {config.getoption('--threads')} threads, medians of alternating runs"
    )
    terminalreporter.write(captured.get())
