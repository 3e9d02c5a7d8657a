"""Living in someone else's process: other libraries, threads, forks, signals and pickles."""

import copy
import multiprocessing
import pickle
import subprocess
import sys
import textwrap
import threading
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest

import rngd_kernels
from rngd_jit import (
    Device,
    HbmTensor,
    KernelWarning,
    axes,
    bf16,
    device,
    f8e4m3,
    f8e5m2,
    f32,
    i8,
    i16,
    i32,
    m,
    u8,
)
from rngd_jit.machine import threads

S, W = axes(S=64, W=8)
X = np.arange(512).reshape(64, 8) % 8


@device(pe=1)
def copied(ctx, x: Annotated[HbmTensor, i32, m[S, W]]):
    return x.to_dm(ctx.tdma, m[1], S, W).to_hbm(ctx.tdma, m[S, W])


def copying(dtype):
    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, dtype, m[S, W]], out: Annotated[HbmTensor, dtype, m[S, W]]):
        x.to_hbm_view(ctx.tdma, out)

    return kernel


def python(source):
    command = [sys.executable, "-c", textwrap.dedent(source)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=Path(__file__).parents[2])


def test_kernels_made_in_a_loop_keep_their_own_annotations():
    kernels = []
    for dtype in (i8, i32, f32):

        @device(pe=1)
        def kernel(ctx, x: Annotated[HbmTensor, dtype, m[S, W]]):
            return x

        kernels.append(kernel)
    assert [kernel(X).dtype.name for kernel in kernels] == ["int8", "int32", "float32"]


@pytest.mark.parametrize("dtype", [i8, u8, i16, i32, f8e4m3, f8e5m2, bf16, f32])
def test_torch_tensors_are_read_and_updated_in_place(dtype):
    torch = pytest.importorskip("torch")
    x = torch.tensor(X.T).to(getattr(torch, dtype.numpy.name)).T.requires_grad_(dtype.is_float)
    out = torch.zeros(64, 8).to(x.dtype)
    copying(dtype)(x, out)
    np.testing.assert_array_equal(out.float(), X)


@pytest.mark.parametrize(("dtype", "bits"), [(bf16, np.uint16), (bf16, np.int16), (f8e5m2, np.uint8)])
def test_what_may_be_the_bits_of_floats_is_converted_with_a_warning(dtype, bits):
    with pytest.warns(KernelWarning, match=f"converted as numbers.*{dtype.numpy.name}"):
        array = Device().upload(X.astype(bits), dtype, m[S, W])
    np.testing.assert_array_equal(array.numpy().astype(int), X)


def test_an_array_comes_out_through_dlpack():
    np.testing.assert_array_equal(np.from_dlpack(Device().upload(X, i32, m[S, W])), X)
    with pytest.raises(BufferError, match="astype"):
        np.from_dlpack(Device().upload(X, bf16, m[S, W]))


@pytest.mark.parametrize("count", [1, 2])
def test_flushing_subnormals_changes_no_bit_and_stays_on(count):
    torch = pytest.importorskip("torch")
    x = np.full((2048, 1024), 1e-40)
    kernel, tiny, twice = (
        rngd_kernels.binary(2048, 1024, dtype=f32),
        x.astype(np.float32),
        2 * x.astype(np.float32),
    )
    threads._pool.cache_clear()  # a new thread takes its maker's mode
    if not torch.set_flush_denormal(True):
        pytest.skip("this CPU cannot flush")
    try:
        (y,) = Device(threads=count).launch(kernel, x, tiny).outputs
        still_flushed = (tiny[0] * 2).view(np.uint32)
    finally:
        torch.set_flush_denormal(False)
    np.testing.assert_array_equal(y.numpy().view(np.uint32), twice.view(np.uint32))
    assert not still_flushed.any()


def test_a_modules_kernel_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(copied)) is copied
    kernel = copying(i8)
    assert copy.deepcopy(kernel) is copy.copy(kernel) is kernel


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda: copying(i8), "functools.partial"),
        (lambda: Device().zeros(i8, W), r"send its \.numpy\(\)"),
        (lambda: Device(pe=1).launch(copied, X), r"send its \.numpy\(\)"),
        (Device, "make another one there"),
    ],
)
def test_what_cannot_be_pickled_says_what_to_send(make, advice):
    with pytest.raises(pickle.PicklingError, match=advice):
        pickle.dumps(make())


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_while_a_thread_traces_can_trace_that_kernel_too():
    inside, release = threading.Event(), threading.Event()

    @device(pe=1)
    def slow(ctx, x: Annotated[HbmTensor, i32, m[S, W]]):
        if not inside.is_set():
            inside.set()
            release.wait()
        return x

    tracing = threading.Thread(target=slow.trace)
    tracing.start()
    inside.wait()
    child = multiprocessing.get_context("fork").Process(target=slow.estimate, daemon=True)
    child.start()
    release.set()
    child.join(120)
    assert child.exitcode == 0


def test_a_thread_that_outlives_the_main_one_can_launch():
    done = python("""
        import threading, numpy as np, rngd_jit, rngd_kernels

        def late():
            threading.main_thread().join()
            x = np.ones((2048, 1024), np.float32)
            run = rngd_jit.Device(threads=2).launch(rngd_kernels.binary(2048, 1024, dtype=rngd_jit.f32), x, x)
            print(run.outputs[0].numpy().min())

        threading.Thread(target=late).start()
    """)
    assert (done.stdout, done.stderr) == ("2.0\n", "")


def test_an_interrupt_between_batches_leaves_the_other_slices_undone(monkeypatch):
    engine = threads.compiled

    class Interrupting:
        def ctypes(self, *arguments):
            engine("drive", threads.drive).ctypes(*arguments)
            raise KeyboardInterrupt

    dev = Device(pe=1, threads=1)
    out = dev.zeros(i32, m[S, W])

    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[S, W]], out: Annotated[HbmTensor, i32, m[S, W]]):
        x.to_dm(ctx.tdma, m[1], S, W).to_hbm_view(ctx.tdma, out)

    monkeypatch.setattr(threads, "WORK_PER_BATCH", 1)
    monkeypatch.setattr(
        threads, "compiled", lambda name, f: Interrupting() if name == "drive" else engine(name, f)
    )
    with pytest.raises(KeyboardInterrupt):
        dev.launch(kernel, X + 1, out)
    assert out.numpy().any(axis=1).sum() == 1
