"""Times the emulator and a peer in turn, and prints their ratios. Only figures of one run compare."""

import os
import statistics
import time

import pytest
from rich import box
from rich.console import Console
from rich.table import Table

from bench import host
from bench.measuring import BLAS_PAUSE_SECONDS, ROUNDS

RESULTS = pytest.StashKey[list]()
TARGETS = pytest.StashKey[list]()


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
    config.stash[TARGETS] = []


def pytest_itemcollected(item):
    if "race" in item.fixturenames:
        item.add_marker(pytest.mark.benchmark(timer=ReportedTime.now, group=item.originalname))


@pytest.fixture
def threads(request):
    return request.config.getoption("--threads")


@pytest.fixture
def race(benchmark, request):
    """`race(ours, peer, timing)` alternates the two. `ours` returns the seconds that count."""

    def run(ours, peer, timing):
        our_seconds, peer_seconds = [], []

        def time_peer():
            peer_seconds.append(peer.clock())

        def time_ours():
            our_seconds.append(ours())
            ReportedTime.seconds += our_seconds[-1]

        time.sleep(BLAS_PAUSE_SECONDS)  # NumPy's threads spin for a while after checking values
        benchmark.pedantic(time_ours, setup=time_peer, rounds=ROUNDS)
        mine, theirs = (
            timing.macs / statistics.median(seconds) / 1e9 for seconds in (our_seconds, peer_seconds)
        )
        benchmark.extra_info.update(gmac_per_second=mine, peer_gmac_per_second=theirs, ratio=mine / theirs)
        benchmark.extra_info.update(
            peer=peer.name, kernel={"cycles": timing.cycles, "mac_per_ns": timing.mac_per_ns}
        )
        request.config.stash[RESULTS].append(
            (request.node.name, f"{mine:.1f}", peer.name, f"{theirs:.1f}", f"{mine / theirs:.2f}")
        )

    return run


@pytest.fixture
def report(request):
    """Adds a row to the table of targets: two measurements, and the figure that compares them."""

    def add(name, first, second, figure, *, at_least=None, at_most=None):
        met = figure <= at_most if at_least is None else figure >= at_least
        target = f"<= {at_most}" if at_least is None else f">= {at_least}"
        request.config.stash[TARGETS].append(
            (name, first, second, f"{figure:.2f}", target, "yes" if met else "NO")
        )

    return add


def pytest_terminal_summary(terminalreporter, config):
    threads = config.getoption("--threads")
    if config.stash[RESULTS] or config.stash[TARGETS]:
        terminalreporter.section(f"This computer, on {threads} threads")
        for name, value in host.description(threads):
            terminalreporter.write_line(f"{name:<14}{value}")
    method = f"on {threads} threads, medians of alternating runs"
    for title, key, (first, *columns) in (
        ("GMAC/s", RESULTS, ("benchmark", "rngd-jit", "peer", "theirs", "ratio")),
        ("Targets", TARGETS, ("A : B", "A", "B", "figure", "target", "met")),
    ):
        if not config.stash[key]:
            continue
        table = Table(first, box=box.SIMPLE_HEAD, show_edge=False)
        for column in columns:
            table.add_column(column, justify="right")
        for row in config.stash[key]:
            table.add_row(*row)
        console = Console(width=110, markup=False, color_system=None)
        with console.capture() as captured:
            console.print(table)
        terminalreporter.section(f"{title} {method}")
        terminalreporter.write(captured.get())
