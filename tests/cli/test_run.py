import json
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from rngd_jit import ArgumentError, KernelError, KernelWarning, f8e4m3, tools
from rngd_kernels import attention
from tests.cli import sample_kernels
from tests.cli.calling import CONTRACTION, COPY, SAMPLES, call, refusal, report

X = np.arange(64 * 32, dtype=np.int32).reshape(64, 32)
SHIFT = f"{SAMPLES}:shift"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.savez_compressed("x.npz", x=X, other=X + 1)
    save_file({"x": X, "layer.0:w": X + 2}, "x.safetensors")


@pytest.mark.parametrize(
    ("source", "added"),
    [("x.npy", 0), ("x=x.npy", 0), ("x.npz", 0), ("x=x.npz:other", 1), ("x.safetensors:layer.0:w", 2)],
)
def test_each_way_to_name_an_input(source, added):
    assert "1 GHz" in report("run", COPY, "-i", source, "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), X + added)


@pytest.mark.parametrize(
    ("dtype", "host"),
    [("bf16", "bfloat16"), ("f8e4m3", "float8_e4m3fn"), ("f8e5m2", "float8_e5m2"), ("i4", "int4")],
)
def test_narrow_types_keep_their_values_in_every_format(dtype, host):
    x = (X % 7 - 3).astype(getattr(ml_dtypes, host))
    save_file({"x": x.astype(np.int8) if dtype == "i4" else x}, "a.safetensors")
    for source, target in (
        ("a.safetensors", "b.safetensors"),
        ("b.safetensors", "c.npz"),
        ("c.npz", "d.npy"),
    ):
        report("run", COPY, "--set", f"dtype={dtype}", "-i", source, "-o", target)
    np.testing.assert_array_equal(np.load("d.npy"), X % 7 - 3)


def test_bf16_as_numpy_saves_it_is_read_and_bare_bits_are_not_guessed():
    x = (X % 7).astype(ml_dtypes.bfloat16)
    np.save("void.npy", x)
    np.save("bits.npy", x.view(np.uint16))
    assert "names no type; read as bf16" in report(
        "run", COPY, "--set", "dtype=bf16", "-i", "void.npy", "-o", "y.npy"
    )
    np.testing.assert_array_equal(np.load("y.npy"), X % 7)
    assert "numbers or the bits" in refusal(1, "run", COPY, "--set", "dtype=bf16", "-i", "bits.npy")


@pytest.mark.parametrize(
    ("command", "option", "file"),
    [
        ("run", "-i", "f4.npy"),
        ("run", "-i", "f4.npz"),
        ("run", "--expect", "f4.npy"),
        ("check", "-i", "f4.npy"),
    ],
)
def test_bytes_that_could_be_of_several_types_are_read_with_a_warning(command, option, file):
    x = np.ones(X.shape, ml_dtypes.float4_e2m1fn)
    np.save("f4.npy", x)
    np.savez("f4.npz", x=x)
    _, _, err = call(command, COPY, "--set", "dtype=f8e4m3", option, file)
    assert err.startswith(f"warning: {file}: ")
    assert "names no type, so its bytes were read as f8e4m3" in err
    with pytest.warns(KernelWarning, match="names no type"):
        tools.run(sample_kernels.copy(f8e4m3), file)


@pytest.mark.parametrize("dtype", ["i4", "f4e2m1", "i8", "bf16", "f32"])
def test_bytes_that_cannot_be_of_the_type_are_refused(dtype):
    np.save("f8.npy", np.ones(X.shape, ml_dtypes.float8_e4m3fn))
    err = refusal(1, "run", COPY, "--set", f"dtype={dtype}", "-i", "f8.npy")
    assert f"names no type, and its 1 B values are not {dtype}" in err


@pytest.mark.parametrize(
    "array", [np.asfortranarray(X), X.astype(">i4"), X.astype(np.int64), X.astype(">u2")]
)
@pytest.mark.parametrize("name", ["X.NPY", "lr=0.1 résumé.npy", "misnamed.npz"])
def test_however_an_array_was_saved_its_values_are_the_same(array, name):
    with open(name, "wb") as file:
        np.lib.format.write_array(file, array, version=(2, 0))
    report("run", COPY, "-i", name, "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), X)


def test_an_archive_of_one_unnamed_array_and_a_checkpoint_in_half_precision():
    np.savez("plain.npz", X)
    save_file({"x": X.astype(np.float16), "mask": X > 0}, "half.safetensors", metadata={"format": "pt"})
    assert "exactly" in report(
        "run", COPY, "--set", "dtype=f32", "-i", "half.safetensors", "--expect", "plain.npz"
    )


def test_random_inputs_repeat_and_can_be_kept():
    small = (CONTRACTION, "--set", "rows=2", "--set", "k=32", "--set", "pe=1")
    report("run", *small, "--save-inputs", "in.safetensors", "-o", "y.npy")
    given = {name: array.astype(np.int32) for name, array in load_file("in.safetensors").items()}
    np.testing.assert_array_equal(
        np.load("y.npy").squeeze(), np.einsum("smk,snk->smn", given["x"], given["w"].squeeze())
    )
    assert "matches exactly" in report("run", *small, "--expect", "y.npy")
    assert call("run", *small, "--seed", 1, "--expect", "y.npy")[0] == 1


def test_a_random_index_names_rows_that_exist():
    result = tools.run(sample_kernels.lookup)
    rows = result.inputs["index"] // (32 * 4)
    assert set(rows) == set(range(5))
    np.testing.assert_array_equal(result.outputs["result"], result.inputs["table"][rows])


def test_an_input_that_an_index_is_worked_out_from_falls_back_to_zeros():
    kernel = attention(2, 1, 16, 8)
    result = tools.run(kernel)
    assert not result.inputs["slot"].any() and result.inputs["mask"].all()
    assert "pick no row" in result.origins["slot"] and result.origins["mask"] == "random, seed 0"
    with pytest.raises(ArgumentError, match="picks none of the 8 rows"):
        tools.run(kernel, {"slot": np.int32(9)}, seed=0)


def test_tuples_are_opened_and_written_arguments_are_outputs():
    report("run", SHIFT, "-i", "pair[0]=x.npy", "-i", "pair[1]=x.npz:other", "--seed", 0, "-o", "y.npz")
    with np.load("y.npz") as saved:
        np.testing.assert_array_equal([saved["file"], saved["result"]], [X, X + 1])
    target = np.zeros_like(X)
    assert tools.run(sample_kernels.shift, {"pair[0]": X, "file": target}, seed=0, expect={"file": X}).matches
    assert not target.any()


def test_expect_has_a_tolerance_and_nan_agrees_with_nan():
    x = X.astype(np.float32)
    x[0, :2] = np.nan, np.inf
    np.save("x.npy", x)
    x[3, 4] += 0.5
    np.save("e.npy", x)
    command = ("run", COPY, "--set", "dtype=f32", "-i", "x.npy", "--expect", "e.npy")
    status, out, err = call(*command, "--atol", 0.4, "--json")
    assert status == 1
    assert "1 of 2,048 cells. The first is [3, 4]: 100.0, expected 100.5" in err
    assert json.loads(out)["outputs"]["result"]["expect"]["largest_error"] == 0.5
    assert "matches, to 0.5" in report(*command, "--rtol", 0.005)


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.safetensors"])
@pytest.mark.parametrize("kept", [0, 3, 40, -9])
def test_a_truncated_file_is_refused_and_nothing_is_written(name, kept):
    Path(name).write_bytes(Path(name).read_bytes()[:kept])
    err = refusal(1, "run", COPY, "-i", name, "-o", "y.npy")
    assert err.startswith(f"{name} is ")
    assert len(list(Path().iterdir())) == 3


class Marker:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_no_pickle_is_loaded():
    np.save("a.npy", np.array([Marker()]))
    np.savez("b.npz", x=np.array([Marker()]))
    Path("c.npy").write_bytes(pickle.dumps(Marker()))
    for name in ("a.npy", "b.npz", "c.npy"):
        assert "never loaded" in refusal(1, "run", COPY, "-i", name)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("status", "arguments", "message"),
    [
        (1, [COPY, "-i", "absent.npy"], "cannot read absent.npy"),
        (1, [COPY, "--set", "dtype=i8", "-i", "x.npy"], "input `x`, from x.npy, holds 2047 at [63, 31]"),
        (1, [f"{SAMPLES}:lookup", "-i", "table=x.npy"], "has shape (64, 32)"),
        (1, [COPY, "-i", "x.npz:absent"], "holds 'x', 'other'"),
        (1, [COPY, "--expect", "x.npz"], "choose with NAME=x.npz:KEY"),
        (1, [COPY, "-o", "absent/y.npy"], "there is no folder"),
        (2, [COPY, "-i", "x.pt"], "never from a pickle"),
        (2, [COPY, "-i", "x="], "names no file"),
        (2, [COPY, "-i", "w=x.npy"], "no input `w`"),
        (2, [COPY, "-i", "x.npy", "-i", "x.npz"], "twice"),
        (2, [COPY, "-o", "y.txt"], "must end in"),
        (2, [COPY, "--atol", "1"], "--expect"),
        (2, [SHIFT, "-i", "x.npy"], "say which input"),
        (2, [SHIFT, "-i", "file=x.npy"], "nothing is given for `pair[0]`, `pair[1]`"),
        (2, [SHIFT, "-o", "y.npy"], "holds one array, and there are 2"),
    ],
)
def test_refusals(status, arguments, message):
    assert message in refusal(status, "run", *arguments)


def test_python_callers_are_told_what_to_pass():
    for arguments in ((sample_kernels.copy,), (sample_kernels.copy(), X), (sample_kernels.copy(), {"w": X})):
        with pytest.raises(KernelError):
            tools.run(*arguments)


def test_check_finds_what_run_does_not():
    assert "no live output cell is undefined" in report("check", COPY)
    report("run", f"{SAMPLES}:unset")
    assert "DmTensor.new" in refusal(1, "check", f"{SAMPLES}:unset")


def test_check_lists_warnings_and_strict_refuses_them():
    source = "from rngd_jit.errors import warn\nfrom tests.cli.sample_kernels import copy\nwarn('doubtful')"
    Path("mine.py").write_text(source)
    assert json.loads(report("check", "mine.py:copy", "--json"))["warnings"] == ["mine.py:3: doubtful"]
    assert "mine.py:3: doubtful" in refusal(1, "check", "mine.py:copy", "--strict")
