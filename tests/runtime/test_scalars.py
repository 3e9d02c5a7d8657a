"""Runtime scalars of each type."""

from typing import Annotated

import numpy as np
import pytest

from rngd_jit import ArgumentError, ConstraintError, Device, HbmScalar, device, f32, i32, tools
from rngd_jit.isa.index import nodes
from rngd_jit.machine import phases
from rngd_jit.source.program import Step, walk
from rngd_jit.tools import tensor_files
from tests.paging import P, Pages, X, kernel_of, load, store

TYPES = [
    (i32, "i32", -(2**31), 2**31 - 1),
    (np.int32, "i32", -(2**31), 2**31 - 1),
    (np.uint32, "u32", 0, 2**32 - 1),
    (np.int64, "i64", -(2**63), 2**63 - 1),
    (np.uint64, "u64", 0, 2**64 - 1),
    ("usize", "usize", 0, 2**64 - 1),
]


def last_pages(kind, top, sdk=None):
    """Copies as many pages as its scalar is below `top`, from the last one down."""

    @device(pe=1, sdk=sdk)
    def kernel(ctx, x: Pages, n: Annotated[HbmScalar, kind], out: Pages):
        given = n.to_spm(ctx.tdma)
        for p in ctx.range(P.size):
            with ctx.when(given + p < top):
                page = given + P.size - 1 - p - given  # which passes the end of the scalar's type
                store(ctx, load(ctx, x, page), out, page)

    return kernel


@device(pe=1)
def either(ctx, x: Pages, first: Annotated[HbmScalar, bool], out: Pages):
    is_first = first.to_spm(ctx.tdma)
    with ctx.when(is_first):
        store(ctx, load(ctx, x, 0), out, 0)
    for p in ctx.range(P.size):
        with ctx.when(~is_first & (p > 3)):
            store(ctx, load(ctx, x, p), out, p)


def copied(kernel, value):
    out = np.full_like(X, -1)
    run = Device(pe=1).launch(kernel, X, value, out)
    pages = [at for at, page in enumerate(out) if (page == X[at]).all()]
    assert (np.delete(out, pages, 0) == -1).all()
    assert [span.kind for span in run.timing.spans].count("store") == len(pages)
    return pages


@pytest.mark.parametrize(("kind", "name", "low", "high"), TYPES)
def test_an_integer_is_exact_to_both_ends_of_its_type(kind, name, low, high):
    kernel = last_pages(kind, high)
    assert [copied(kernel, n) for n in (high, high - 2, low)] == [[], [4, 5], [0, 1, 2, 3, 4, 5]]
    for outside in (low - 1, high + 1, True):
        with pytest.raises(ArgumentError, match=f"`n` is a whole number from {low:,} to {high:,}"):
            copied(kernel, outside)
    source = kernel._compiled.source
    read = next(each for each in walk(source.body) if isinstance(each, Step))
    assert (read.result.kind, [*source.parameters.values()][1].dtype.name) == (name, name)


def test_a_new_offset_encodes_again_only_the_instructions_that_use_it(monkeypatch):
    def body(ctx, x, n, out):
        page = n.to_spm(ctx.tdma)
        for p in ctx.range(2):
            store(ctx, load(ctx, x, p), out, page + p)
        with ctx.when(page > 3):
            store(ctx, load(ctx, out, 4), out, 0)

    kernel, kinds, encode = kernel_of(body), [], phases.Encoded._encode
    monkeypatch.setattr(phases.Encoded, "_encode", lambda *a: kinds.append(a[1].kind) or encode(*a))
    for page, encoded in ((0, 4), (2, 2), (4, 6), (1, 2), (2, 0)):
        out, expected = np.full((2, *X.shape), -1, np.int32)
        expected[page : page + 2] = X[:2]
        if page > 3:
            expected[0] = X[0]
        kinds.clear()
        Device(pe=1).launch(kernel, X, page, out)
        np.testing.assert_array_equal(out, expected)
        assert len(kinds) == encoded


def test_a_bool_is_a_condition():
    assert [copied(either, each) for each in (True, np.False_, np.array(True), 0)] == [[0], [4, 5]] * 2
    assert either.estimate().cycles > either.estimate(scalars={"first": False}).cycles
    assert "bool" in {getattr(each, "kind", None) for each in nodes(either._compiled.source.body[0].result)}
    with pytest.raises(ArgumentError, match="`first` is True or False, not 2"):
        copied(either, 2)


@pytest.mark.parametrize("kind", [f32, int, np.int16, np.floating, "isize", None, []])
def test_another_type_is_refused(kind):
    with pytest.raises(ConstraintError, match=r"write Annotated\[HbmScalar, i32\], or in place of i32: bool"):
        last_pages(kind, 0).trace()


@pytest.mark.parametrize("suffix", ["npz", "safetensors"])
@pytest.mark.parametrize(
    ("kernel", "scalars"), [(either, {"first": False}), (last_pages(np.uint64, 2**64 - 1), {"n": 2**64 - 2})]
)
def test_a_file_of_inputs_keeps_a_scalar(tmp_path, suffix, kernel, scalars):
    first, file = tools.run(kernel, scalars=scalars), tmp_path / f"in.{suffix}"
    file.write_bytes(tensor_files.encode(file, first.inputs)[1])
    again = tools.run(kernel, file, expect=first.outputs)
    assert again.matches and {name: again.inputs[name].item() for name in scalars} == scalars


def test_a_bool_that_is_not_given_is_true():
    assert tools.run(either).inputs["first"].item() is True
