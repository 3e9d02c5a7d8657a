import shutil
from pathlib import Path

import numpy as np
import pytest

from rngd_jit import Kernel, KernelWarning, load_rust
from rngd_jit.rust import device_functions
from rngd_jit.tools import run
from tests.rust.writing import LIB, SAMPLE, X, adding, crate, line_of


def test_device_functions_are_found_through_modules_and_host_code_is_skipped():
    always = {
        "flow::affine",
        "flow::sum_and_left",
        "flow::pages::reversed",
        "flow::pages::folded",
        "product::project",
        "product::squared_at",
    }
    assert set(device_functions(LIB)) == always
    assert set(device_functions(LIB, ["twice"])) == always | {"flow::doubled"}


@pytest.mark.parametrize(
    ("file", "name"), [("lib.rs", "flow::affine"), ("lib.rs", "affine"), ("flow.rs", "affine")]
)
def test_a_function_is_named_from_any_file_above_it(file, name):
    kernel = load_rust(str(LIB.with_name(file)), name)
    assert isinstance(kernel, Kernel)
    np.testing.assert_array_equal(kernel(X), 3 * X + 5)


@pytest.mark.parametrize("feature", ["twice", "all-extras"])
def test_features_add_to_the_default_ones_and_imply_others(feature):
    np.testing.assert_array_equal(load_rust(LIB, "affine", [feature])(X), 6 * X + 5)


def test_a_type_is_inferred_from_a_later_use():
    np.testing.assert_array_equal(load_rust(LIB, "doubled", ["twice"])(X), 2 * X)


def test_a_struct_goes_in_and_a_tuple_comes_out():
    kernel = load_rust(LIB, "sum_and_left")
    result = run(kernel)
    left, right = result.inputs.values()
    np.testing.assert_array_equal(list(result.outputs.values()), [left + right, left])


def test_a_loop_over_tiles_writes_a_mutable_argument():
    book = np.stack([X, 2 * X, 3 * X, 4 * X])
    out = np.zeros_like(book)
    assert load_rust(LIB, "reversed")(book, out) is None
    np.testing.assert_array_equal(out[::-1], book + np.reshape([-1, 200, 200, 14], (4, 1, 1)))


def test_an_unsafe_reshape():
    np.testing.assert_array_equal(load_rust(LIB, "folded")(X), X.reshape(256, 2, 4))


def test_a_contraction():
    rng = np.random.default_rng(1)
    x, w = rng.integers(-128, 128, (256, 64)), rng.integers(-128, 128, (8, 64))
    kernel = load_rust(LIB, "project")
    np.testing.assert_array_equal(kernel(x, w), x @ w.T)
    assert kernel.estimate().macs == 256 * 64 * 8


def test_an_operand_in_the_vrf():
    np.testing.assert_array_equal(load_rust(LIB, "squared_at")(X), X * X)


def test_addresses_are_ignored_and_may_overlap(tmp_path):
    source = adding("let again: Held = x.to_dm_at(&mut ctx.tdma, 0); 2").replace(".commit()", ".commit_at(0)")
    lib = crate(tmp_path, source, '[dependencies]\nfuriosa-opt-std = "0.6"')
    with pytest.warns(KernelWarning, match="belongs to SDK 0.4 to 0.5"):
        np.testing.assert_array_equal(load_rust(lib, "shift")(X), X + 2)


def test_spans_name_rust_lines():
    spans = load_rust(LIB, "affine").estimate().spans
    places = {span.kind: (Path(span.file).name, span.line) for span in spans}
    flow = LIB.with_name("flow.rs")
    assert places["load"] == ("flow.rs", line_of(flow, "let held: Held<i32> = x.to_dm"))
    assert places["store"] == ("flow.rs", line_of(flow, "BIAS).to_hbm"))
    assert places["pass"][0] == "arithmetic.rs"


@pytest.mark.parametrize(
    ("mark", "ending"), [(b"", b"\r\n"), (b"\xef\xbb\xbf", b"\n"), (b"\xef\xbb\xbf", b"\r\n")]
)
def test_crlf_and_byte_order_marks_change_nothing(tmp_path, mark, ending):
    copy = shutil.copytree(SAMPLE, tmp_path / "copy")
    for file in [*copy.rglob("*.rs"), copy / "Cargo.toml"]:
        file.write_bytes(mark + ending.join(file.read_bytes().splitlines()) + ending)
    kernel, original = load_rust(copy / "src" / "lib.rs", "affine"), load_rust(LIB, "affine")
    np.testing.assert_array_equal(kernel(X), 3 * X + 5)
    assert [s.line for s in kernel.estimate().spans] == [s.line for s in original.estimate().spans]
