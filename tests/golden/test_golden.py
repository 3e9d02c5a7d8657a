"""Whole listings and cycles, so that a commit's diff shows what it changed. `make golden` rewrites them."""

import re
from functools import partial
from pathlib import Path

import pytest

import rngd_kernels as library
from rngd_bench.published import passes, programs
from rngd_jit import bf16, load_rust
from tests.rust.writing import LIB

KERNELS = {
    "attention": partial(library.attention, 8, 2, 64, 512),
    "broadcast": partial(passes.broadcast, 256, 16),
    "contraction": partial(library.int8_contraction, 16, 128, reuse=2),
    "embedding": partial(library.embedding, 64, 1024, 256),
    "gemm": partial(library.gemm, 1024, 1024, 1024),
    "gemm_ragged": partial(library.gemm, 100, 72, 200, bf16),
    "layer_norm": partial(library.layer_norm, 300, 1000),
    "ntt": partial(library.ntt, 8, 64),
    "rust_project": partial(load_rust, LIB, "project"),
    "rust_reversed": partial(load_rust, LIB, "reversed"),
    "softmax": partial(library.softmax, 2048, 4096),
    "table_lookup": partial(passes.table_lookup, 57_600),
    "tiled_add": programs.tiled_add,
    "transpose": partial(library.transpose, 333, 777),
}


def described(kernel):
    """Without line numbers, which move whenever the library is edited."""
    lines = [re.sub(r" \| \w+\.(py|rs):\d+$", "", line) for line in str(kernel.trace()).splitlines()]
    for timing in map(kernel.estimate, ("compiler", "silicon")):
        lines += ["", f"{timing.model}: {timing.cycles}"]
        lines += [f"{span.position} {span.kind} {span.begin} {span.end}" for span in timing.spans]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("name", KERNELS)
def test_the_listing_and_the_cycles_are_as_recorded(name, pytestconfig):
    path, text = Path(__file__).with_name(f"{name}.txt"), described(KERNELS[name]())
    if pytestconfig.getoption("rngd_update"):
        path.write_text(text, encoding="utf-8")
    assert text.splitlines() == path.read_text(encoding="utf-8").splitlines()
