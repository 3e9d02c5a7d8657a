"""The emulator's speed targets, in one table: `pytest bench/test_targets.py`.

Each figure compares two things that ran in turn. Values are asserted; speed is only reported.
"""

import io
import os
import subprocess
import sys
import tarfile
import tracemalloc
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from bench import host, long_kernels
from bench.long_kernels import small_instructions
from bench.measuring import (
    BLAS_PAUSE_SECONDS,
    bare_contraction,
    clock,
    interleaved,
    passes_alone,
    shared_out,
    whole_launch,
)
from bench.peers import contraction_by_slice, fastest
from rngd_bench.cases import ContractionCase, vector
from rngd_bench.cases.gemm import gemm_case
from rngd_jit import Device, bf16, i8
from rngd_jit.tools.bench import upload

INT8 = ContractionCase(k=256, packet=64, reuse=1)
CHAINS = [case for case in vector.suite() if case.parameters["ops"] == 6]
FEW_ROUNDS = 7
RELEASE = "1d2e790"
ROOT = Path(__file__).parents[1]


def milliseconds(*seconds):
    return [f"{each * 1e3:,.1f} ms" for each in seconds]


@pytest.fixture
def speedup(report):
    """Reports how many times faster the first clock is than the second."""

    def measure(name, ours, other, at_least, **options):
        mine, theirs = interleaved(ours, other, **options)
        report(name, *milliseconds(mine, theirs), theirs / mine, at_least=at_least)

    return measure


def launch_of(case, threads):
    return whole_launch(case.kernel(), case.arrays(), threads, case.is_correct)


def test_int8_contraction(speedup, threads):
    kernel, arrays = bare_contraction(INT8), INT8.arrays()
    peer = contraction_by_slice(*arrays, threads)
    for name, part, at_least in (("pass", passes_alone, 2.0), ("launch", whole_launch, 1.4)):
        ours = part(kernel, arrays, threads, INT8.is_correct)
        speedup(f"INT8 {name} : {peer.name}", ours, peer.clock, at_least)


def test_two_threads(speedup):
    two, one = (passes_alone(bare_contraction(INT8), INT8.arrays(), n, INT8.is_correct) for n in (2, 1))
    speedup("INT8 pass, two threads : one", two, one, 1.6, rounds=FEW_ROUNDS)


def test_i8_gemm(speedup, threads):
    case = gemm_case(1024, 1024, 1024, i8)
    peer = fastest(*case.arrays(), threads)
    at_least = 0.5 if host.has_byte_products() else 0.8
    speedup(f"i8 GEMM of 1,024 cubed : {peer.name}", launch_of(case, threads), peer.clock, at_least)


def test_bf16_gemm(speedup, threads):
    """NumPy starts from float32 arrays and reuses its output, so it pays for no cast and no allocation."""
    case = gemm_case(1024, 1024, 1024, bf16)
    a, b = (array.astype(np.float32) for array in case.arrays())
    peer = clock(partial(np.matmul, a, b, out=a @ b), pause=BLAS_PAUSE_SECONDS)
    with threadpool_limits(threads, "blas"):
        speedup("bf16 GEMM of 1,024 cubed : NumPy f32", launch_of(case, threads), peer, 0.6)


@pytest.mark.parametrize("case", CHAINS, ids=lambda case: case.name)
def test_vector_chain(report, threads, case):
    """The copy is shared out among as many threads, and its target's pages exist already."""
    (x,) = case.arrays()
    ours = passes_alone(case.kernel(), [x], threads, case.is_correct)
    chain, copy = interleaved(ours, shared_out(threads, np.copyto, x.copy(), x))
    name = f"time of an {case.parameters['type']} pass of six operations : a plain copy"
    report(name, *milliseconds(chain, copy), chain / copy, at_most=1.4)


@pytest.mark.parametrize("slices", [1, 512])
def test_a_small_instruction(report, threads, slices):
    """The difference between a long kernel and a short one leaves out what a launch itself costs."""

    def launch(count):
        x = np.arange(count // 3 * slices * 8, dtype=np.int32).reshape(-1, slices, 8)
        return whole_launch(small_instructions(count, slices), [x], threads, partial(np.array_equal, x + 1))

    many, few = 1200, 12
    long, short = interleaved(launch(many), launch(few))
    each = (long - short) / (many - few) * 1e6
    name = f"microseconds an instruction, 1,200 : 12, {slices} live"
    report(name, *milliseconds(long, short), each, at_most=30)


def peak_bytes(case, threads):
    """The most that an upload and a launch allocate at once, beyond the caller's arrays and the program."""
    kernel, arrays, dev = case.kernel(), case.arrays(), Device(threads=threads)
    dev.launch(kernel, *arrays)
    tracemalloc.start()
    try:
        dev.launch(kernel, *upload(dev, kernel, arrays))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "case_of"),
    [
        ("INT8 launch", lambda scale: ContractionCase(k=256, packet=64, reuse=1, fetched_rows=100 * scale)),
        ("i8 GEMM", lambda scale: gemm_case(1024 * scale, 1024, 1024, i8)),
    ],
    ids=["contraction", "gemm"],
)
def test_ten_times_the_data(report, threads, name, case_of):
    cases = case_of(10), case_of(1)
    large, small = interleaved(*(launch_of(case, threads) for case in cases), rounds=FEW_ROUNDS)
    report(f"{name}, time, ten times the rows : once", *milliseconds(large, small), large / small, at_most=12)
    large, small = (peak_bytes(case, threads) / 2**20 for case in cases)
    sizes = f"{large:,.1f} MiB", f"{small:,.1f} MiB"
    report(f"{name}, memory, ten times the rows : once", *sizes, large / small, at_most=12)


def test_trace_and_estimate(report):
    """Each round traces, schedules and times a new kernel. The figure compares an instruction's cost."""
    counts = (10, 1200, 12000)
    seconds = interleaved(*(partial(long_kernels.estimating, count) for count in counts), rounds=3)
    for (few, short), (many, long) in pairwise(zip(counts, seconds, strict=True)):
        name = f"trace and estimate, an instruction, {many:,} : {few:,}"
        report(name, *milliseconds(long, short), long / many / (short / few), at_most=1.5)


def test_a_rolled_loop(report):
    def estimate(rounds):
        assert len(small_instructions(3 * rounds, rolled=True).estimate().spans) == 3 * rounds + 1

    long, short = interleaved(clock(partial(estimate, 16000)), clock(partial(estimate, 16)))
    report("trace and estimate, 16,000 rounds : 16", *milliseconds(long, short), long / short, at_most=5)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The first release's tree, with its kernels under the name that they are installed by."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
    (folder / "kernels").rename(folder / "rngd_kernels")
    return folder


def script_in(tree, script, *arguments):
    """A clock that runs one of our scripts on a tree's packages, and takes the seconds that it prints."""
    command = [sys.executable, Path(__file__).with_name(script), *map(str, arguments)]
    path = os.pathsep.join(filter(None, (str(tree), os.environ.get("PYTHONPATH"))))
    return lambda: float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}))


@pytest.mark.parametrize(("work", "count", "at_least"), [("estimating", 12000, 3), ("launching", 1200, 1)])
def test_against_the_release(speedup, release, work, count, at_least):
    clocks = (script_in(tree, "long_kernels.py", work, count) for tree in (ROOT, release))
    speedup(f"{work} {count:,} instructions : the first release", *clocks, at_least, rounds=5)


def test_a_smollm_step(speedup, release, threads):
    clocks = (script_in(tree, "smollm_step.py", threads) for tree in (ROOT, release))
    speedup("a SmolLM step : the first release", *clocks, 2, rounds=3)
