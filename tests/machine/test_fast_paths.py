"""What the interpreter does only for speed must change no value."""

from itertools import permutations, product
from typing import Annotated

import numpy as np
import pytest

from rngd_jit import (
    BinaryArgMode,
    ClipBinaryOpI32,
    FxpBinaryOp,
    HbmTensor,
    LogicBinaryOpI32,
    Stash,
    TagMode,
    axes,
    device,
    i32,
    m,
)
from rngd_jit.isa.memory import Memory
from rngd_jit.machine import Executable, allocate, plan, relayout, threads
from rngd_jit.machine.loops import joined
from rngd_jit.mapping import Bound, Loop, Nest
from tests import oracle
from tests.machine.vector_kernels import S, W


def results(kernel, *arrays, fuse=True, count=1):
    program = kernel.trace()
    buffers = [parameter.view.buffer for parameter in program.trace.parameters]
    arguments = {buffer: array.view(np.uint8).ravel() for buffer, array in zip(buffers, arrays, strict=True)}
    hbm = Executable(program, fuse).run(arguments, count).hbm
    return [hbm[view.buffer].view(np.int32) for view in program.trace.results]


def flits(queue, tensor, Rows):
    return queue.begin(tensor).fetch(Rows, W).collect()


def tagged(stream):
    return stream.vector_init().vector_intra_slice_tag(TagMode.Zero)


def stored(ctx, stream, layout):
    return stream.vector_final().commit_trim().commit().to_hbm(ctx.tdma, layout)


@pytest.mark.parametrize("rows", [1, 3, 16, 83])
@pytest.mark.parametrize("cold", [False, True])
def test_a_fused_chain_of_any_length_with_operands_on_either_side(rows, cold, monkeypatch):
    (R,) = axes(R=rows)
    Tensor = Annotated[HbmTensor, i32, m[S, R, W]]

    @device(pe=1)
    def kernel(ctx, x: Tensor, v: Tensor):
        x, v = (each.to_dm(ctx.tdma, m[1], S, m[R, W]) for each in (x, v))
        vrf = flits(ctx.sub, v, R).to_vrf()
        stream = tagged(flits(ctx.main, x, R)).vector_stash().vector_logic(LogicBinaryOpI32.BitXor, vrf)
        stream = stream.vector_fxp_with_mode(FxpBinaryOp.SubFxp, BinaryArgMode.Mode10, 5)
        stream = stream.vector_fxp(FxpBinaryOp.MulInt, Stash).vector_clip(ClipBinaryOpI32.Max, -9)
        return stored(ctx, stream, m[S, R, W])

    monkeypatch.setattr(plan, "COLD_BYTES", 0 if cold else plan.COLD_BYTES)
    x, v = oracle.integers(np.int32, 2, 64, rows, 8)
    (y,) = results(kernel, x, v, fuse=not cold)
    np.testing.assert_array_equal(y, np.maximum((5 - (x ^ v)) * x, -9).ravel())


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
@pytest.mark.parametrize("shape", [(2, 8, 8), (3, 19, 9), (16, 1, 33), (5, 3, 130)])
def test_every_order_of_loops_moves_the_same_cells(dtype, shape):
    x = oracle.integers(dtype, *shape)
    for order, walked in product(permutations(range(3)), repeat=2):
        y = np.zeros(x.transpose(order).shape, dtype)
        view = y.transpose(np.argsort(order))
        loops = tuple(
            Loop(shape[at], view.strides[at] // x.itemsize, (x.strides[at] // x.itemsize,), 1)
            for at in walked
        )
        relayout(Nest(loops), 8 * x.itemsize, y.view(np.uint8).ravel(), x.view(np.uint8).ravel(), True)
        np.testing.assert_array_equal(view, x)


@pytest.mark.parametrize("length", [*range(1, 70), 511, 512])
def test_short_runs_touch_nothing_past_a_ragged_edge(length):
    x, y, limit = oracle.integers(np.uint8, 5, 600), allocate(5 * 601), 3 * length + length // 2
    y[:] = 0
    loops = Loop(5, 601, (600,), 1), Loop(length, 1, (1,), 1)
    relayout(Nest(loops, (Bound((length, 1), limit),)), 8, y, x.ravel(), True)
    expected = np.zeros((5, 601), np.uint8)
    expected[:, :length] = x[:, :length] * (np.arange(5 * length) < limit).reshape(5, -1)
    np.testing.assert_array_equal(y, expected.ravel())


def test_two_walks_join_only_where_their_loops_divide_each_other():
    reads = [(4, 100, 0, 0), (6, 1, 0, 0)]
    assert joined(reads, [(12, 1, 0, 0), (2, 50, 0, 0)]) == [(4, 100, 3, 0), (3, 2, 1, 0), (2, 1, 50, 0)]
    assert joined(reads, [(6, 1, 0, 0), (4, 50, 0, 0)]) is None


R, Row = axes(R=4, Row=64)
Tensor = Annotated[HbmTensor, i32, m[S, R, W]]


@pytest.mark.parametrize("overwritten", [False, True])
def test_a_load_that_is_put_off_spoils_no_tensor_that_took_its_address(overwritten):
    @device(pe=1)
    def kernel(ctx, x: Tensor, v: Tensor):
        vrf = flits(ctx.sub, v.to_dm(ctx.tdma, m[1], S, m[R, W]), R).to_vrf()
        y = x.to_dm(ctx.tdma, m[1], S, m[R, W])
        for _ in range(9):
            y = tagged(flits(ctx.main, y, R)).vector_fxp(FxpBinaryOp.AddFxp, 1)
            y = y.vector_final().commit_trim().commit()
        if overwritten:
            y.to_hbm_view(ctx.tdma, v)
        return stored(ctx, tagged(flits(ctx.main, y, R)).vector_fxp(FxpBinaryOp.SubFxp, vrf), m[S, R, W])

    x, v = oracle.integers(np.int32, 2, 64, 4, 8)
    np.testing.assert_array_equal(results(kernel, x, v.copy())[0], (x + 9 - v).ravel())
    work = plan.Plan(kernel.trace(), fuse=True).work
    filled = next(at for at, each in enumerate(work) if each.writes[0].buffer.memory is Memory.VRF)
    assert (filled == len(work) - 3) is not overwritten


@pytest.mark.parametrize("written", [None, "argument", "copy"])
def test_a_load_is_read_in_its_argument_only_if_neither_changes(written):
    @device(pe=1)
    def kernel(ctx, x: Tensor):
        y, other = (x.tile(row, R, 1).to_dm(ctx.tdma, m[1], S, W) for row in (2, 0))
        if written == "argument":
            other.to_hbm_view(ctx.tdma, x.tile(2, R, 1))
        elif written == "copy":
            flits(ctx.main, other, m[1]).commit_trim().commit_view(y)
        return stored(ctx, tagged(flits(ctx.main, y, m[1])).vector_fxp(FxpBinaryOp.AddFxp, 1), m[S, W])

    x = oracle.integers(np.int32, 64, 4, 8)
    given = x.copy()
    np.testing.assert_array_equal(results(kernel, given)[0], x[:, 0 if written == "copy" else 2].ravel() + 1)
    np.testing.assert_array_equal(given[:, 2], x[:, 0 if written == "argument" else 2])
    assert bool(plan.Plan(kernel.trace(), fuse=True).borrowed) == (written != "argument")


@pytest.mark.parametrize("count", [2, 3, 7])
def test_threads_keep_in_step_through_many_phases(count, monkeypatch):
    @device(pe=1)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[S, Row]]):
        y = x.to_dm(ctx.tdma, m[1], S, Row)
        for _ in range(10):
            y = y.to_dm(ctx.tdma, m[Row / 8, S / 8], m[S % 8, Row % 8]).to_dm(ctx.tdma, S, Row)
        return y.to_hbm(ctx.tdma, m[S, Row])

    monkeypatch.setattr(threads, "WORK_PER_THREAD", 1)
    x = oracle.integers(np.int32, 64, 64)
    np.testing.assert_array_equal(results(kernel, x, count=count)[0], x.ravel())
