import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import numpy as np
import pytest

from rngd_jit import CapacityError, Device, DmTensor, HbmTensor, LaneMode, axes, device, i8, i32, m
from rngd_jit.machine import POISON, Executable, jit
from tests import oracle
from tests.machine.kernels import matmul

X, W = oracle.integers(np.int8, 512, 64, 256), oracle.integers(np.int8, 512, 8, 1, 256, seed=1)
KERNEL = matmul(64, 256, slices=512, pe=8)
S, A, B = axes(S=64, A=8, B=65536)


def test_a_new_kernel_compiles_nothing():
    matmul(3, 64)(X[:3, :3, :64], W[:3, :, :, :64])
    engines = set(jit._compiled)
    matmul(5, 128, slices=9)(X[:9, :5, :128], W[:9, :, :, :128])
    assert set(jit._compiled) == engines


def test_slice_by_slice_gives_the_values_of_instruction_by_instruction():
    program = KERNEL.trace()
    buffers = [parameter.view.buffer for parameter in program.trace.parameters]
    arguments = {buffer: array.view(np.uint8).ravel() for buffer, array in zip(buffers, (X, W), strict=True)}
    fused, apart = Executable(program), Executable(program, fuse=False)
    assert (len(fused.phases), len(apart.phases)) == (1, len(program) - 1)
    for executable in (fused, apart):
        result = executable.run(arguments, threads=2).hbm[program.trace.results[0].buffer]
        np.testing.assert_array_equal(result.view(np.int32), oracle.contract("smk,snrk->smrn", X, W).ravel())


def test_an_argument_shorter_than_its_buffer_is_never_read_past():
    program = KERNEL.trace()
    arguments = {parameter.view.buffer: np.zeros(1000, np.uint8) for parameter in program.trace.parameters}
    with pytest.raises(CapacityError, match="past the end"):
        Executable(program).run(arguments, threads=2)


def test_fresh_memory_is_poison_even_at_a_reused_address():
    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[S, A]]):
        first = x.to_dm(ctx.tdma, m[1], S, A).to_hbm(ctx.tdma, m[S, A])
        return first, DmTensor.new(i32, m[1], S, A).to_hbm(ctx.tdma, m[S, A]), HbmTensor.new(i32, A)

    _, from_dm, from_hbm = kernel(np.zeros((64, 8), np.int32))
    assert (from_dm.view(np.uint8) == POISON).all()
    assert (from_hbm.view(np.uint8) == POISON).all()


def test_a_store_is_seen_by_a_later_load_in_other_slices():
    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i8, m[S, B]]):
        stored = x.to_dm(ctx.tdma, m[1], S, B).to_hbm(ctx.tdma, m[S, B])
        return stored.to_dm(ctx.tdma, m[1], B / 1024, m[S, B % 1024]).to_hbm(ctx.tdma, m[S, B])

    x = oracle.integers(np.int8, 64, 65536)
    np.testing.assert_array_equal(Device(pe=1, threads=4).launch(kernel, x).outputs[0].numpy(), x)


def test_a_launch_holds_little_more_than_its_results():
    KERNEL(X, W)
    tracemalloc.start()
    try:
        y = Device(threads=2).launch(KERNEL, X, W).outputs[0]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(y.tobytes()) + X.nbytes // 16


def test_python_threads_may_launch_one_kernel_at_once():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: KERNEL(X + np.int8(n), W), range(4)))
    for n, y in enumerate(results):
        np.testing.assert_array_equal(y, oracle.contract("smk,snrk->smrn", X + np.int8(n), W))


def total():
    return int(Device(threads=2).launch(KERNEL, X, W).outputs[0].numpy().sum())


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_launch():
    expected = total()
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(total()), daemon=True)
    child.start()
    assert results.get(timeout=120) == expected


def test_engines_compile_where_no_cache_can_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "file"))
    monkeypatch.setattr(jit, "_compiled", {})
    assert jit.cache.opened("successor") is None
    assert jit.compiled("successor", lambda n: n + 1).ctypes(41) == 42


def test_a_stream_too_long_to_emulate_is_refused_at_its_line_but_still_estimated():
    T, U, K = axes(T=65536, U=65536, K=32)

    @device(chip=1, pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i8, m[S, K]]):
        dm = x.to_dm(ctx.tdma, m[1], S, K)
        trf = ctx.sub.begin(dm).fetch(m[1], K).collect().to_trf(m[1])
        outer = ctx.main.begin(dm).fetch(m[T, U], K).collect().contract_outer(trf, m[T, U], K)
        sums = outer.contract_packet(m[1]).contract_time(m[1]).contract_lane(LaneMode.Interleaved)
        return sums.commit_trim().commit().to_hbm(ctx.tdma, S)

    assert kernel.estimate().cycles > 2**32
    with pytest.raises(CapacityError, match="split it into shorter passes") as caught:
        kernel(np.zeros((64, 32), np.int8))
    assert "commit()" in caught.value.location.text


def test_a_device_shows_no_launch_what_an_earlier_one_left_in_dm():
    @device(chip=1, pe=1)
    def spread(ctx, x: Annotated[HbmTensor, i32, m[S, A]]):
        return x.to_dm(ctx.tdma, m[1], S, A).to_dm(ctx.tdma, m[S % 8, S / 8], A).to_hbm(ctx.tdma, m[S, A])

    @device(chip=1, pe=1)
    def peek(ctx):
        return DmTensor.new(i32, m[1], S, A).to_dm(ctx.tdma, m[S % 8, S / 8], A).to_hbm(ctx.tdma, m[S, A])

    card = Device(pe=1)
    card.launch(spread, np.zeros((64, 8), np.int32))
    assert (card.launch(peek).outputs[0].numpy().view(np.uint8) == POISON).all()
