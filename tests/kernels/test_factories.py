"""What every factory has in common."""

import inspect
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import rngd_kernels
from rngd_jit import ArgumentError, ConstraintError, bf16, device, f32, i8
from rngd_kernels import gemm, gemv, quantised_linear, reduce

FUNCTIONS = {name: each for name, each in vars(rngd_kernels).items() if inspect.isfunction(each)}


def written(name):
    """Its signature without the annotations."""
    signature = inspect.signature(FUNCTIONS[name])
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return f"{name}{inspect.Signature(bare)}".replace("'", '"')


def test_the_docs_show_real_signatures():
    page = (Path(__file__).parents[2] / "docs" / "kernels.md").read_text(encoding="utf-8")
    shown = dict(re.findall(r"^\| `(\w+)(\(.*?\))` \| .* \| .* \|$", page.split("\n## ")[0], re.MULTILINE))
    assert shown.keys() == FUNCTIONS.keys() - {"ntt_root", "ntt_tables"}
    assert [name + parameters for name, parameters in shown.items()] == list(map(written, shown))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_bad_argument_is_blamed_on_the_caller(name):
    parameters = inspect.signature(FUNCTIONS[name]).parameters.values()
    needed = {
        each.name: 0
        for each in parameters
        if each.default is each.empty and each.kind is not each.VAR_KEYWORD
    }
    arguments = needed or {next(iter(parameters)).name: 0}
    with pytest.raises(ArgumentError) as caught:
        FUNCTIONS[name](**arguments)
    assert caught.value.location.text == "FUNCTIONS[name](**arguments)"


@pytest.mark.parametrize(
    ("given", "dtype"), [(np.int8, i8), (np.dtype("i1"), i8), (ml_dtypes.bfloat16, bf16)]
)
def test_a_type_may_be_spelled_as_numpy_does(given, dtype):
    assert str(gemm(8, 8, 64, given).trace()) == str(gemm(8, 8, 64, dtype=dtype).trace())


def test_a_type_that_the_chip_lacks_is_refused():
    with pytest.raises(ArgumentError, match="dtype must be one of"):
        gemm(8, 8, 64, np.float64)


@pytest.mark.parametrize("axis", [-2, -1, 0, 1])
@pytest.mark.parametrize("op", ["min", "max", "sum"])
def test_a_reduction_of_nothing_but_nans_is_nan_along_any_axis(axis, op):
    y = reduce(5, 7, op=op, axis=axis, dtype=f32)(np.full((5, 7), np.nan, np.float32))
    np.testing.assert_array_equal(y, np.full((7, 5)[axis], np.nan))


@pytest.mark.parametrize(
    ("kernel", "macs"),
    [(gemm(100, 72, 200), 1_440_000), (gemv(33, 70), 2310), (quantised_linear(5, 7, 11), 385)],
)
def test_padding_is_no_work(kernel, macs):
    timing = kernel.estimate()
    assert timing.macs == macs
    assert sum(span.macs for span in timing.spans) == pytest.approx(macs, abs=len(timing.spans))


def test_declared_work_is_a_count():
    with pytest.raises(ConstraintError, match="macs must be"):
        device(macs=0.5)
