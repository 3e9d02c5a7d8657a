import subprocess
import sys
import tracemalloc
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest

from rngd_jit import ArgumentError, Device, HbmTensor, KernelError, axes, device, i8, i32, m
from tests.runtime.kernels import K, S, Tensor, assign, copy, data, load, moved


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OnlyArray:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array.copy()


def read_only(x):
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        OnlyArray,
        OnlyDlpack,
        read_only,
        unaligned,
        lambda x: x.astype(">i4"),
        lambda x: x.astype(np.int16),
        lambda x: x[::-1].copy()[::-1],
    ],
)
def test_any_form_of_host_array(form):
    np.testing.assert_array_equal(copy(form(data())), data(), strict=True)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (data().T, r"has shape \(16, 256\), but m\[S, K\] takes \(256, 16\)"),
        (data()[None], r"has shape \(1, 256, 16\)"),
        (data().astype(np.float32), "is i32 and takes integers, not float32"),
        (data() > 0, "not bool"),
        (np.eye(256, 16, 1, np.int64) << 31, r"holds 2147483648 at \[0, 1\].* to 2147483647"),
        ([[1, 2], [3]], "cannot be read as an array"),
        (None, "not values such as None"),
    ],
)
def test_a_bad_argument_names_the_parameter_and_the_call(value, message):
    with pytest.raises(ArgumentError, match=f"argument `x` .*{message}") as caught:
        copy(value)
    assert caught.value.location.text == "copy(value)"


def test_arguments_may_be_named():
    np.testing.assert_array_equal(copy(x=data()), data())


def test_an_axis_of_size_one_survives_the_cache_of_annotations():
    (M,) = axes(M=1)

    @device(chip=1)
    def kernel(ctx, bias: Annotated[HbmTensor, i8, m[K]], x: Annotated[HbmTensor, i8, m[M, K]]):
        return x

    assert kernel(np.zeros(16, int), np.arange(16)[None]).ravel().tolist() == list(range(16))


def test_results_never_share_memory_with_arguments_or_each_other():
    @device(chip=1)
    def kernel(ctx, x: Tensor):
        y = moved(ctx, x)
        return x, y, y

    x = data()
    results = kernel(x)
    np.testing.assert_array_equal(results, [x, x, x])
    assert not np.shares_memory(results[0], x)
    assert not np.shares_memory(results[1], results[2])


def test_a_tuple_of_one_stays_a_tuple():
    @device(chip=1)
    def kernel(ctx, x: Tensor):
        return (moved(ctx, x),)

    assert isinstance(kernel(data()), tuple)


@pytest.mark.parametrize("make", [np.copy, np.asfortranarray, lambda x: x.astype(">i8")])
def test_a_written_argument_is_updated_in_place(make):
    target = make(data(1))
    assert assign(data(), target) is None
    np.testing.assert_array_equal(target, data())


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (data().tolist(), "must be a NumPy array or a DeviceArray, not a list"),
        (OnlyArray(data()), "not a OnlyArray"),
        (read_only(data()), "cannot be read-only"),
        (data().astype(np.int16), "must hold any i32, and int16 does not"),
    ],
)
def test_an_argument_that_cannot_take_writes(target, message):
    with pytest.raises(ArgumentError, match=f"`target` is written .*{message}"):
        assign(data(), target)


def test_a_written_argument_may_interleave_with_another_but_not_overlap_it():
    both = np.hstack([data(), data(1)])
    with pytest.raises(
        ArgumentError, match="`target` is written by the kernel and overlaps argument `source`"
    ):
        assign(both[:, :16], both[:, 15:31])
    assign(both[:, :16], both[:, 16:])
    np.testing.assert_array_equal(both, np.hstack([data(), data()]))


def test_a_launch_that_fails_after_writing_leaves_host_arrays_unchanged(monkeypatch):
    from rngd_jit.machine import Executable

    def fail(self, *args, run=Executable.run, **options):
        run(self, *args)
        raise KernelError("stopped")

    target = data(1)
    monkeypatch.setattr(Executable, "run", fail)
    with pytest.raises(KernelError, match="stopped"):
        assign(data(), target)
    np.testing.assert_array_equal(target, data(1))


def test_a_call_copies_neither_its_argument_nor_its_result():
    (L,) = axes(L=4096)

    @device(chip=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[S, L]]):
        return x.to_hbm(ctx.tdma, m[S, L])

    x = np.ones((256, 4096), np.int32)
    kernel(x)
    tracemalloc.start()
    y = kernel(x)
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert y.all()
    assert most < 1.25 * y.nbytes


def test_the_function_runs_once_and_its_program_and_timing_are_kept():
    calls = []

    @device(chip=1)
    def kernel(ctx, x: Tensor):
        """Documented."""
        calls.append(x)
        return moved(ctx, x)

    assert (kernel.__name__, kernel.__doc__, calls) == ("kernel", "Documented.", [])
    assert kernel.trace() is kernel.trace()
    assert Device().launch(kernel, data()).timing is kernel.estimate()
    assert len(calls) == 1


def test_a_probe_sees_the_value_at_its_own_point():
    @device(chip=1)
    def kernel(ctx, x: Tensor, y: Tensor):
        on_chip = load(ctx, x)
        ctx.probe("before", on_chip)
        y.to_dm_view(ctx.tdma, on_chip)
        ctx.probe("after", on_chip)
        return on_chip.to_hbm(ctx.tdma, m[S, K])

    @device(chip=1)
    def late(ctx, x: Tensor, y: Tensor):
        on_chip = load(ctx, x)
        result = moved(ctx, y)
        ctx.probe("reused", on_chip)
        return result

    np.testing.assert_array_equal(Device().launch(late, data(0), data(1)).probes["reused"], data(0))
    probes = Device().launch(kernel, data(0), data(1)).probes
    np.testing.assert_array_equal(probes["before"], data(0), strict=True)
    np.testing.assert_array_equal(probes["after"], data(1), strict=True)


def test_tracing_and_estimating_import_neither_numba_nor_ml_dtypes():
    script = (
        "import sys; from tests.runtime.kernels import copy; str(copy.trace()); copy.estimate();"
        "print([name for name in ('numba', 'llvmlite', 'ml_dtypes') if name in sys.modules])"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2]).strip()
        == b"[]"
    )
