"""Kernels that run here and would not on a card. Each rule has a twin that obeys it, and gets no warning."""

import warnings
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest

import rngd_jit as rj
from rngd_jit import (
    BitReq,
    Branched,
    ConstraintError,
    DmTensor,
    GroupId,
    HbmTensor,
    KernelWarning,
    MappingError,
    SwitchConfig,
    TagGuard,
    TagMode,
    axes,
    bf16,
    device,
    f4e2m1,
    f8e4m3,
    i8,
    i32,
    m,
    pad,
    resize,
)
from tests.language.tracing import S, dm, flits, refused

A, B, C, G, R, W, X = axes(A=4, B=2, C=2, G=256, R=3, W=8, X=16)
Rows = Annotated[HbmTensor, i32, m[S, W]]
ROWS = np.arange(512, dtype=np.int32).reshape(64, 8)
Add = rj.FxpBinaryOp.AddFxp


def said(kernel):
    """Each warning of a trace, with the text of its line."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kernel.trace()
    assert all(each.category is KernelWarning and each.filename == __file__ for each in caught)
    return [(str(each.message), rj.errors.Location(__file__, each.lineno).text) for each in caught]


def of(body, given, pe=1):
    @device(pe=pe)
    def kernel(ctx):
        body(ctx, given)

    return kernel


def lookup(ctx, queue):
    stream = getattr(ctx, queue).begin(dm(f8e4m3, X)).fetch(1, X)
    stream.fetch_table_lookup(bf16).collect().commit_trim().commit()


def fetched(ctx, dtype):
    ctx.main.begin(dm(i8, W)).fetch(W / 2, W % 2).fetch_cast(dtype).collect().commit_trim().commit()


def ring(ctx, slice):
    stream = flits(ctx.main, i32, 1, W, pad(slice, 64)).vector_init()
    stream.vector_inter_slice_reduce(rj.InterSliceReduceOpI32.Add, pad(1, 64)).vector_final().to_vrf()


def traded(ctx, inner):
    stream = ctx.main.begin(dm(i32, m[B, W], pad(m[X, inner], 64))).fetch(B, W)
    stream.switch(SwitchConfig.InterTranspose(slice1=2, slice0=1, time0=1)).collect().to_vrf()


def gathered(ctx, mappings):
    index, cluster = mappings
    _ = HbmTensor.new(i32, m[X, W]).dma_gather_scaled(HbmTensor.new(i32, index), cluster, G, W)


def gathered_unscaled(ctx, cluster):
    HbmTensor.new(i32, m[X, W]).dma_gather_unscaled(DmTensor.new(i32, cluster, G, B), 2, G, m[B, W])


def stashed(ctx, guard):
    stream = flits(ctx.main, i32, 1, W).vector_init().vector_intra_slice_tag(TagMode.Zero).vector_stash()
    stream.vector_fxp(Add, Branched.rf(guard, rj.Stash)).vector_final().to_vrf()


def filled(ctx, cut):
    cut(DmTensor.new(i32, C, G, W)).memset(0, ctx.sub)


def committed(ctx, tile):
    target = DmTensor.new(i32, C, G, W)
    source = DmTensor.new(i32, C, G, W)
    ctx.main.begin(tile(source)).fetch(1, W).collect().commit_trim().commit_view(tile(target))


def load(ctx, size):
    HbmTensor.new(bf16, X).to_dm(ctx.tdma, 1, S, pad(X, size))


def commit(ctx, size):
    flits(ctx.main, bf16, 1, X).commit_trim().commit(pad(X, size))


def fill(ctx, size):
    DmTensor.new(bf16, 1, S, resize(X, size)).memset(1, ctx.sub)


LOW_BIT = TagGuard.matches([BitReq.Zero, BitReq.Ignore, BitReq.Ignore, BitReq.Zero])
RULES = [
    (lookup, "main", "sub", "only Main has fetch_table_lookup", "fetch_table_lookup"),
    (fetched, i32, i8, "after any cast, and m[W % 2] is 2 B", "collect"),
    (ring, A, m[A, pad(1, 4)], "Load the tensor with slice m[A # 64]", "inter_slice"),
    (ring, m[A, B], m[A, pad(1, 2), B], "1 # 2 lies inside the reduced A, B", "inter_slice"),
    (ring, m[A, pad(R, 4)], m[A, pad(R, 8)], "1 # 2 lies inside the reduced A, R", "inter_slice"),
    (ring, m[4, A], m[A, 4], "4 lies inside the reduced A", "inter_slice"),
    (traded, C, pad(1, 2), "of which only 1 is live", "switch"),
    (gathered, (m[C, G], C), (G, C), "m[C] is in neither the table nor the index", "gather"),
    (gathered, (G, pad(1, 2)), (G, 2), "does not replicate across clusters", "gather"),
    (gathered_unscaled, 2, pad(1, 2), "does not replicate across clusters", "gather"),
    (fill, 12, 15, "is 30 B of bf16; use pad(m[X = 15], 16)", "DmTensor.new"),
    (load, 20, 17, "each slice's share", "to_dm"),
    (commit, 20, 18, "each slice's share", "commit"),
    (stashed, LOW_BIT, TagGuard.group(GroupId.Zero), "top bit alone", "vector_fxp"),
    (lambda ctx, dtype: dm(dtype, X).memset(1, ctx.sub), f8e4m3, f4e2m1, "no memset of f4e2m1", "memset"),
    (filled, lambda x: x, lambda x: x.cluster_tile(0, C, 1), "only of a whole tensor", "memset"),
    (committed, lambda x: x.cluster_tile(1, C, 1), lambda x: x.slice_tile(8, G, 8), "slice_tile", "commit"),
]


@pytest.mark.parametrize(("body", "legal", "illegal", "phrase", "step"), RULES, ids=[r[3] for r in RULES])
def test_a_rule_of_the_card(body, legal, illegal, phrase, step):
    pe = 8 if body in (gathered, gathered_unscaled, filled, committed) else 1
    assert said(of(body, legal, pe)) == []
    ((message, line),) = said(of(body, illegal, pe))
    assert phrase in message and step in line


def test_one_live_slice_may_broadcast():
    def body(ctx, config):
        stream = ctx.main.begin(dm(i32, W, m[pad(X, 32), pad(1, 2)])).fetch(1, W)
        stream.switch(config, m[pad(X, 32), B]).collect().to_vrf()

    assert said(of(body, SwitchConfig.Broadcast1(slice1=2, slice0=1))) == []


def test_a_line_warns_once_however_often_it_runs_and_each_line_warns():
    def body(ctx, loop):
        for _ in (loop or ctx.range)(3):
            lookup(ctx, "sub")
        ctx.sub.begin(dm(f8e4m3, X)).fetch(1, X).fetch_table_lookup(bf16).collect().commit_trim().commit()

    assert len(said(of(body, range))) == len(said(of(body, None))) == 2


def test_an_error_comes_before_any_doubt():
    refused(lambda ctx: [lookup(ctx, "sub"), load(ctx, 15)], MappingError, "cannot pad")


def test_a_step_that_failed_leaves_no_doubt():
    def body(ctx, _):
        with pytest.raises(ConstraintError):
            HbmTensor.new(bf16, R).to_dm(ctx.tdma, 1, S, R)

    assert said(of(body, None)) == []


def around(middle):
    """A kernel that copies with a pass. `middle(ctx, tensor, tagged stream)` gives the stream back."""

    @device(pe=1)
    def kernel(ctx, x: Rows):
        held = x.to_dm(ctx.tdma, 1, S, W)
        stream = ctx.main.begin(held).fetch(1, W).collect().vector_init().vector_intra_slice_tag(TagMode.Zero)
        stream = middle(ctx, held, stream)
        return stream.vector_final().commit_trim().commit().to_hbm(ctx.tdma, m[S, W])

    return kernel


def dropped_step(ctx, x, stream):
    stream.vector_fxp(Add, 1)  # here
    return stream


def unfinished(ctx, x, stream):
    trimmed = ctx.sub.begin(x).fetch(1, W).collect().commit_trim()  # here
    return stream if trimmed.commit else None


def unfinished_in_a_loop(ctx, x, stream):
    for _ in ctx.range(4):
        ctx.sub.begin(x)  # here
    return stream


def dropped_view(ctx, x, stream):
    x.reshape(1, S, m[A, B])  # here
    return stream


def doubled(ctx, x):
    return ctx.sub.begin(x).fetch(2, W).collect().commit_trim().commit()  # here


def dropped_tensor(ctx, x, stream):
    doubled(ctx, x)
    return stream


def unentered_span(ctx, x, stream):
    ctx.span("rest")  # here
    return stream


@pytest.mark.parametrize(
    ("middle", "phrase"),
    [
        (dropped_step, "the pass goes on without that step"),
        (unfinished, "stops at commit_trim and is never finished"),
        (unfinished_in_a_loop, "stops at begin"),
        (dropped_view, "changes nothing in place"),
        (dropped_tensor, "nothing reads the new DmTensor"),
        (unentered_span, "with ctx.span"),
        (lambda ctx, x, stream: stream if x else None, "always true"),  # here
        (lambda ctx, x, stream: stream or None, "always true"),  # here
        (lambda ctx, x, stream: None if x == 0 else stream, "equals nothing but itself"),  # here
        (lambda ctx, x, stream: stream if x != 0.5 else None, "equals nothing but itself"),  # here
        (lambda ctx, x, stream: None if x in (0, 1) else stream, "equals nothing but itself"),  # here
        (lambda ctx, x, stream: None if x == x.view() else stream, "equals nothing but itself"),  # here
    ],
)
def test_work_that_is_left_out(middle, phrase):
    kernel = around(middle)
    ((message, line),) = said(kernel)
    assert phrase in message and line.endswith("# here")
    np.testing.assert_array_equal(kernel(ROWS), ROWS)


def test_tensors_may_be_kept_searched_for_and_asked_for_their_mappings():
    def middle(ctx, x, stream):
        operand = ctx.sub.begin(x).fetch(1, W).collect().to_vrf()
        half = x.tile(0, W, 4)
        assert half.element.size == 8 and x is not None and x != None  # noqa: E711
        assert x in [operand, x] and {x: 1}[x] and [operand, x].index(x)
        stream.vector_final().commit_trim().commit_view(dm(i32, W))  # a stream may be used twice
        return stream.vector_reinterpret(i32).vector_fxp(Add, Branched.rf(TagGuard.all(), operand))

    assert said(around(middle)) == []


def test_a_store_that_is_not_returned():
    @device(pe=1)
    def forgetful(ctx, x: Rows):
        x.to_dm(ctx.tdma, 1, S, W).to_hbm(ctx.tdma, m[S, W])

    @device(pe=1)
    def only_timed(ctx, x: Rows):
        x.to_dm(ctx.tdma, 1, S, W)

    ((message, _),) = said(forgetful)
    assert "use or return it" in message and said(only_timed) == []


(LongW,) = axes(W=16)


@pytest.mark.parametrize(
    "body",
    [
        lambda ctx: HbmTensor.new(i32, W).to_dm(ctx.tdma, 1, S, LongW),
        lambda ctx: dm(i32, W).to_hbm_view(ctx.tdma, HbmTensor.new(i32, m[S, LongW])),
        lambda ctx: dm(i32, W).tile(0, LongW, 2),
        lambda ctx: ctx.main.begin(dm(i32, W)).fetch(1, LongW),
        lambda ctx: flits(ctx.main, i32, 1, W).commit_trim().commit(LongW),
        lambda ctx: (
            flits(ctx.main, i32, 1, W)
            .vector_init()
            .vector_intra_slice_tag(TagMode.Zero)
            .vector_fxp(Add, Branched.rf(TagGuard.all(), rj.VrfTensor.new(i32, 1, S, LongW)))
        ),
    ],
)
def test_axes_that_share_a_name_are_told_apart(body):
    refused(body, MappingError, "two axes named W, whose sizes differ: 8 and 16")


def test_a_namesake_that_is_not_at_fault_is_not_named():
    error = refused(lambda ctx: dm(i32, W).to_dm(ctx.sub, S, LongW), ConstraintError, "runs on ctx.tdma")
    assert "two axes" not in error.message


@device(pe=1)
def inner(ctx, x: Rows):
    return x.to_hbm(ctx.tdma, m[S, W])


@dataclass
class Bundle:
    x: object


@pytest.mark.parametrize(
    "call",
    [
        lambda ctx, x: inner(x),
        lambda ctx, x: inner(ctx, ROWS),
        lambda ctx, x: inner(x=(Bundle(x),)),
        lambda ctx, x: rj.Device().launch(inner, x),
    ],
)
def test_kernels_do_not_nest(call):
    @device(pe=1)
    def outer(ctx, x: Rows):
        return call(ctx, x)

    with pytest.raises(ConstraintError, match=r"kernels do not nest: inner .* plain function") as caught:
        outer.trace()
    assert caught.value.location == (__file__, call.__code__.co_firstlineno)


def test_a_kernel_may_launch_another_on_host_arrays_while_it_is_traced():
    @device(pe=1)
    def outer(ctx, x: Rows):
        return x.tile(int(inner(ROWS)[0, 2]), S, 1).to_hbm(ctx.tdma, W)

    np.testing.assert_array_equal(outer(ROWS), ROWS[2])
