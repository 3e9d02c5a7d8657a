"""Families of kernels. RNGD_EXPORT_CASES asks for more random ones, and RNGD_EXAMPLES for the vendor's."""

import inspect
import os
from pathlib import Path
from typing import Annotated

import pytest

import rngd_kernels
from rngd_jit import (
    ConstraintError,
    HbmTensor,
    KernelWarning,
    axes,
    device,
    i4,
    i32,
    load_rust,
    m,
    pad,
    resize,
)
from rngd_jit.rust import device_functions
from rngd_jit.tools import export
from rngd_jit.tools.bench import installed_suites
from tests.export.trips import BOTH, round_trip
from tests.rust.writing import LIB
from tests.test_pipelines import Pipeline

CASES = int(os.environ.get("RNGD_EXPORT_CASES", 0))
EXAMPLES = os.environ.get("RNGD_EXAMPLES")
FACTORIES = {
    name: each
    for name, each in vars(rngd_kernels).items()
    if inspect.isfunction(each) and name not in ("ntt_root", "ntt_tables")
}
SETTINGS = {
    "einsum": {"spec": "bmk,bkn->bmn", "b": 3, "m": 100, "k": 200, "n": 72},
    "scaled_linear": {"weights": i4, "block": 32},
    "conv2d": {"batch": 2, "height": 9, "width": 11, "size": 3},
    "causal_attention": {"heads": 6, "kv_heads": 2, "head_size": 64},
    "topk": {"k": 5},
    "expert_linear": {"experts": 4},
}


@pytest.mark.parametrize("seed", range(CASES or 8))
def test_a_random_pipeline(tmp_path, seed):
    for sdk in BOTH:
        round_trip(Pipeline(seed, whole_words=sdk == "0.6").kernel(), tmp_path / "crate", sdk)


def test_a_fetch_that_only_later_releases_take(tmp_path):
    with pytest.raises(
        ConstraintError, match=r"with SDK 0\.6, a fetched packet is a multiple of 8 B"
    ) as caught:
        export(Pipeline(5).kernel(), tmp_path / "crate", "0.6")
    assert Path(caught.value.location.file).name == "test_pipelines.py"


@pytest.mark.parametrize("name", FACTORIES)
def test_a_library_kernel(tmp_path, name):
    """At its default sizes, so its values are compared only in the long run."""
    parameters = inspect.signature(FACTORIES[name]).parameters.values()
    sizes = {
        each.name: 64 for each in parameters if each.default is each.empty and each.kind != each.VAR_KEYWORD
    }
    kernel = FACTORIES[name](**sizes | SETTINGS.get(name, {}))
    for sdk in BOTH:
        round_trip(kernel, tmp_path / "crate", sdk, values=bool(CASES))


@pytest.mark.parametrize("tokens", [3, 101, 1025])
def test_a_ragged_gather(tmp_path, tokens):
    for sdk in ("0.6", "0.8", "0.10"):
        round_trip(rngd_kernels.embedding(tokens, 50, 8), tmp_path / "crate", sdk)


def test_slices_that_differ_only_in_where_their_axis_ends(tmp_path):
    (T,) = axes(T=8)

    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, T], y: Annotated[HbmTensor, i32, T]):
        for count in (4, 3):
            Slices, Pair = pad(resize(T, count), 128).split(2)
            x.tile(0, T, count).to_dm(ctx.tdma, m[1], Slices, Pair).to_hbm_view(ctx.tdma, y.tile(4, T, count))

    round_trip(kernel, tmp_path / "crate", "0.10")


@pytest.mark.parametrize("suite", installed_suites() if CASES else ["contraction", "dma", "switch", "vector"])
def test_the_benchmark_cases(tmp_path, suite):
    cases = list(installed_suites()[suite].load()())
    for case in cases if CASES else cases[:1]:
        kernel = case.kernel()
        for sdk in BOTH:
            round_trip(kernel, tmp_path / "crate", sdk, values=bool(CASES))


@pytest.mark.parametrize("name", device_functions(LIB))
def test_the_sample_crate(tmp_path, name):
    round_trip(load_rust(LIB, name), tmp_path / "crate", "0.10")


@pytest.mark.skipif(
    not EXAMPLES, reason="RNGD_EXAMPLES does not name furiosa-opt-examples/src/lib.rs of 0.6.0"
)
@pytest.mark.filterwarnings("ignore", category=KernelWarning)
@pytest.mark.parametrize(
    "name", [each for each in device_functions(EXAMPLES) if "negative" not in each] if EXAMPLES else [""]
)
def test_an_example_of_the_vendors(tmp_path, name):
    round_trip(load_rust(EXAMPLES, name), tmp_path / "crate", "0.6", values="from_raw_index" not in name)
