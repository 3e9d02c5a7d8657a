import pytest

from rngd_jit import (
    ConstraintError,
    HbmTensor,
    KernelWarning,
    MappingError,
    Padding,
    axes,
    i4,
    i8,
    i32,
    m,
    pad,
)
from tests.language.tracing import S, dm, refused, traced

A, B, C, Odd, Long = axes(A=4, B=32, C=8, Odd=5, Long=1 << 17)


def load(source, target, dtype=i8):
    return lambda ctx: HbmTensor.new(dtype, source).to_dm(ctx.tdma, m[1], S, target)


def store(source, target, dtype=i8, slice=S):
    return lambda ctx: dm(dtype, source, slice).to_hbm(ctx.tdma, target)


@pytest.mark.parametrize(
    ("body", "kind", "run"),
    [
        (load(m[S, A, B], m[A, B]), "load", 128),
        (load(m[A, S, B], m[A, B]), "load", 32),
        (load(B, m[A, B]), "load", 32),
        (load(Long, Long), "load", 1 << 17),
        (load(m[A, pad(Odd, 8)], m[A, pad(Odd, 8)]), "load", 32),
        (load(pad(m[A, pad(Odd, 8)], 40), pad(m[A, pad(Odd, 8)], 48)), "load", 40),
        (load(Odd, pad(Odd, 32)), "load", 8),
        (load(pad(C, 12), pad(C, 12)), "load", 8),
        (store(Odd, m[S, Odd]), "store", 5),
        (store(m[A, B], m[S, B, A]), "store", 1),
        (store(B, m[4, B], slice=m[64]), "store", 32),
        (lambda ctx: dm(i8, m[A, B]).to_dm(ctx.tdma, m[S % 16, A], m[S / 16, B]), "copy", 32),
        (lambda ctx: HbmTensor.new(i8, m[A, B]).to_hbm(ctx.pdma, m[A, B]), "copy", 128),
        (lambda ctx: HbmTensor.new(i8, B).to_dm_view(ctx.tdma, dm(i8, B).view_mut()), "load", 32),
        (lambda ctx: dm(i8, B).view().to_hbm_view(ctx.tdma, HbmTensor.new(i8, m[S, B])), "store", 32),
    ],
)
@pytest.mark.filterwarnings("ignore:.*each slice's share")
def test_the_run_is_what_lies_together_on_both_sides(body, kind, run):
    (move,) = traced(body)
    assert (move.kind, move.run) == (kind, run)


def onto_itself(ctx):
    tensor = dm(i8, B)
    tensor.to_dm_view(ctx.tdma, tensor)


@pytest.mark.parametrize(
    ("body", "error", "phrase"),
    [
        (load(m[A, B], B), MappingError, "would drop A"),
        (load(m[A, B], m[B, A]), ConstraintError, "only 1 B lie together"),
        (load(Odd, Odd), ConstraintError, "pad them to 8 elements"),
        (load(Odd, pad(Odd, 8, Padding.Bottom)), ConstraintError, "only 5 B"),
        (load(m[A, Odd], m[A, pad(Odd, 8)]), ConstraintError, "source of a move into DM must be a multiple"),
        (load(m[A, C], m[A, pad(C, 12)]), ConstraintError, "multiple of 8 B, not 12 B"),
        (store(B, m[S, C, B]), MappingError, "does not replicate"),
        (store(B, m[S, 4, B]), MappingError, "has 4 copies"),
        (store(Odd, m[S, Odd], i4), ConstraintError, "only 2.5 B"),
        (store(Long, m[S, Long, pad(1, 2)]), ConstraintError, "65,536 steps, and this needs 131,072"),
        (lambda ctx: dm(i8, B).to_hbm(ctx.pdma, m[S, B]), ConstraintError, "ctx.tdma, not ctx.pdma"),
        (lambda ctx: dm(i8, B).to_hbm(ctx, m[S, B]), ConstraintError, "runs on ctx.tdma"),
        (lambda ctx: dm(i8, B).to_dm_view(ctx.tdma, dm(i32, B)), ConstraintError, "i8 into i32"),
        (lambda ctx: dm(i8, B).to_dm_view(ctx.tdma, dm(i8, B).view()), ConstraintError, "read-only"),
        (onto_itself, ConstraintError, "that it also reads"),
    ],
)
def test_refused(body, error, phrase):
    refused(body, error, phrase)


def test_a_move_has_at_most_eight_loops():
    bits = axes(**{f"X{number}": 2 for number in range(8)})

    def reversal(digits):
        return load(m[(*digits, C)], m[(*reversed(digits), C)])

    assert len(traced(reversal(bits[:6]))) == 1
    refused(reversal(bits), ConstraintError, "has 8 loops, and this needs 10")


def test_zero_padding_that_the_source_lacks_is_doubtful():
    zeroed = pad(Odd, 8, Padding.Zero)
    traced(load(zeroed, zeroed))
    with pytest.warns(KernelWarning, match="Padding.Zero"):
        traced(load(pad(Odd, 8), zeroed))
