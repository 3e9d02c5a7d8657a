from typing import Annotated

import pytest

from rngd_jit import (
    CapacityError,
    ConstraintError,
    Context,
    DmTensor,
    HbmTensor,
    MappingError,
    axes,
    device,
    i8,
    i9,
    i32,
    m,
    pad,
)
from tests.language.tracing import S, dm, flits, refused, traced

A, B, Big = axes(A=4, B=32, Big=1 << 19)


def test_a_kernel_gives_its_instructions_with_their_lines_regions_and_probes():
    @device(chip=1, pe=1)
    def kernel(ctx: Context, x: Annotated[HbmTensor, i8, m[S, B]]) -> HbmTensor:
        loaded = x.view().to_dm(ctx.tdma, m[1], S, B)
        with ctx.span("outer"), ctx.span("inner"):
            copied = ctx.main.begin(loaded).fetch(m[1], B).collect().commit_trim().commit()
        ctx.probe("copied", copied)
        return copied.to_hbm(ctx.tdma, m[S, B])

    trace = kernel.trace().trace
    load, copy, store, _ = trace.instructions
    assert [each.kind for each in trace.instructions] == ["load", "pass", "store", "sync"]
    assert "to_dm(" in load.location.text and "commit()" in copy.location.text
    assert (load.regions, copy.regions, store.regions) == ((), ("outer", "inner"), ())
    assert [(probe.name, probe.position) for probe in trace.probes] == [("copied", 2)]
    assert trace.parameters[0].view.buffer is load.source.buffer
    assert trace.results[0].buffer is store.target.buffer


def test_tensors_and_streams_show_their_mappings():
    seen = []

    def body(ctx):
        stream = flits(ctx.sub, i8, A, B)
        seen.extend([HbmTensor.new(i8, B), dm(i8, B), stream, stream.to_trf(A)])

    traced(body, chip=2, pe=1)
    hbm, tensor, stream, trf = seen
    assert (hbm.chip, hbm.element, hbm.dtype) == (pad(1, 2), B, i8)
    assert (tensor.chip, tensor.cluster, tensor.slice, tensor.element) == (pad(1, 2), m[1], S, B)
    assert (stream.slice, stream.time, stream.packet, stream.dtype) == (S, A, B, i8)
    assert (trf.lane, trf.element) == (A, B)


def test_a_tensor_may_fill_dm_but_not_exceed_it():
    assert len(traced(lambda ctx: HbmTensor.new(i8, Big).to_dm(ctx.tdma, m[1], S, Big))) == 1
    refused(lambda ctx: dm(i32, Big), CapacityError, "2,097,152 B", "524,288 B")


@pytest.mark.parametrize(
    ("body", "error", "phrase"),
    [
        (lambda ctx: dm(i8, B, slice=A), ConstraintError, "use pad(m[A], 64)"),
        (lambda ctx: DmTensor.new(i8, A, S, B), ConstraintError, "clusters on a chip is 1"),
        (lambda ctx: HbmTensor.new(i8, B, chip=A), ConstraintError, "number of chips is 1"),
        (lambda ctx: HbmTensor.new(i8, m[Big, 1 << 17]), CapacityError, "of HBM in each chip"),
        (lambda ctx: dm(i8, m[S % 8]), MappingError, "S % 8 appears twice"),
        (lambda ctx: dm(i9, B), ConstraintError, "cannot hold it"),
        (lambda ctx: dm("i8", B), ConstraintError, "DType, not 'i8'"),
        (lambda ctx: dm(i8, "B"), MappingError, "expected a mapping"),
        (lambda ctx: dm(i8, B).view().view_mut(), ConstraintError, "read-only"),
        (lambda ctx: ctx.main.begin(HbmTensor.new(i8, B)), ConstraintError, "of type DmTensor"),
        (lambda ctx: ctx.probe("x", HbmTensor.new(i8, B)), ConstraintError, "a probe reads"),
        (lambda ctx: [ctx.probe("x", dm(i8, B)) for _ in "12"], ConstraintError, "already a probe"),
        (lambda ctx: ctx.span(3), ConstraintError, "of type str"),
        (lambda ctx: flits(ctx.main, i8, A, B).commit(), ConstraintError, "one of: "),
    ],
)
def test_refused(body, error, phrase):
    refused(body, error, phrase)


def test_an_illegal_step_lists_the_legal_ones():
    error = refused(lambda ctx: ctx.main.begin(dm(i8, B)).collect(), AttributeError, "collect cannot follow")
    assert error.message.endswith("one of: fetch")


def test_a_tensor_lives_only_in_its_own_kernel():
    kept = []
    traced(lambda ctx: kept.append(dm(i8, B)))
    refused(lambda ctx: ctx.main.begin(kept[0]), ConstraintError, "another trace")
    refused(lambda ctx: kept[0].to_hbm(ctx.tdma, m[S, B]), ConstraintError, "another trace")
    with pytest.raises(ConstraintError, match="only inside a kernel"):
        dm(i8, B)
