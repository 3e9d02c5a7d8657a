"""The kernels of `today/`, in the spellings of SDK 0.8 to 0.10. Any warning is an error."""

from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rngd_jit import ConstraintError, KernelError, load_rust
from tests.rust.writing import HERE, adding, crate, refused_here

SOURCE = Path(__file__).with_name("today") / "src"
RNG = np.random.default_rng(0)
X, Y = RNG.integers(-999, 999, (2, 64, 8), dtype=np.int32)
ROWS = RNG.permutation(64).astype(np.int32)
LEVELS = RNG.integers(-999, 999, (2, 64, 3, 8), dtype=np.int32)


def kernel(name, sdk="0.10", file="lib.rs", **generics):
    return load_rust(SOURCE / file, name, sdk=sdk, generics=generics)


@pytest.mark.parametrize("sdk", [None, "0.9", "0.10"])
def test_helpers_take_one_context_or_a_stream(sdk):
    assert_array_equal(kernel("pronic", sdk)(X), X * (X + 1))


def test_a_helper_is_generic_over_a_tables_types():
    keys = RNG.choice([0, 0.5, -1.5, 4, -6], (64, 32)).astype(ml_dtypes.float4_e2m1fn)
    assert_array_equal(kernel("widen", "0.8")(keys).astype(np.float32), keys.astype(np.float32))


def test_a_view_of_some_chips():
    kernel("from_second")(np.stack([X, Y]), out := np.zeros((2, 64, 8), np.int32))
    assert_array_equal(out, [Y, Y])


def test_a_launch_takes_no_view_of_some_chips(tmp_path):
    view = f"\n_: HbmTensorView<'_, i32, m![1], m![Col], CurrentBackend, SomeChips>, {HERE}\n"
    source = adding("1").replace("Context", "Device").replace("x: &Stored)", f"x: &Stored, {view})")
    with pytest.raises(ConstraintError, match="a launch binds every chip") as caught:
        load_rust(crate(tmp_path, source), "shift", sdk="0.10").trace()
    assert HERE in caught.value.location.text


def test_a_lift_from_a_written_broadcast():
    x = np.stack([X, Y], axis=1)
    assert_array_equal(kernel("halves", "0.8")(x), x)


def test_a_loop_over_nested_parameters_under_a_scalar_and_a_closure():
    biased, biases = kernel("biased"), [Y, 2 * Y, -X]
    for live in (0, 2, 7):
        stack = SimpleNamespace(biases=[SimpleNamespace(values=each) for each in biases], live=live)
        assert_array_equal(biased(X, stack), X + sum(biases[:live]))


@pytest.mark.parametrize("double", [False, True])
def test_a_generic_constant_chooses_an_arm(double):
    assert_array_equal(kernel("scaled", DOUBLE=double)(X), X * (1 + double))


def test_a_kernel_beside_host_code():
    kernel("keep", file="main.rs")(X, kept := np.zeros_like(X))
    assert_array_equal(kept, X)


def test_the_preludes_constants(tmp_path):
    shift = load_rust(crate(tmp_path, adding("(TRF_CAPACITY_BYTES + SLICES_PER_PE) as i32")), "shift")
    assert (shift(np.zeros((256, 8), np.int32)) == 65_536 + 64).all()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("let _ = Held::alloc(ctx);", "`DmTensor::alloc` is for host code"),
        ("let _ = HostTensor::<i32, m![Row]>::zero();", "`HostTensor` is for host code"),
        ("launch(shift, (ctx, x));", "`launch` is for host code"),
    ],
)
def test_host_code_in_a_kernel_is_named(tmp_path, body, message):
    refused_here(tmp_path, f"{body} {HERE}\n 1", "", message, KernelError)


def test_a_gather_by_an_index_in_the_scratchpad():
    assert_array_equal(kernel("by_number", "0.9")(X, ROWS), X[ROWS])


def test_a_gather_from_a_chosen_table():
    gather = kernel("by_offset")
    assert_array_equal([gather([X, Y], 32 * ROWS, each) for each in (False, True)], [X[ROWS], Y[ROWS]])


def test_a_prefix_that_is_worked_out_from_a_scalar():
    assert_array_equal(kernel("leading", "0.9")(X, 32 * ROWS, 5)[:10], X[ROWS[:10]])


def test_a_scatter_into_a_chosen_table():
    tables = [np.zeros_like(X), np.zeros_like(X)]
    kernel("put")(X, 32 * ROWS, 1, tables)
    assert_array_equal([tables[0], tables[1][ROWS]], [0 * X, X])


def test_redistribution():
    assert_array_equal(kernel("traded", "0.8")(LEVELS), [LEVELS[1, :, 0], LEVELS[0, :, 1]])
    assert_array_equal(kernel("swapped", "0.8")(LEVELS), [LEVELS[1, :, 2], LEVELS[0, :, 0]])
