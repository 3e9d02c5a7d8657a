"""Fetch, collect and the stores to the register files."""

import pytest

from rngd_jit import CapacityError, ConstraintError, MappingError, axes, bf16, i4, i8, i32, m, pad, resize
from tests.language.tracing import dm, flits, loops, refused, traced

A, B, C, T, Odd, Ragged, Rows = axes(A=4, B=32, C=24, T=3, Odd=5, Ragged=51, Rows=256)


def fetch(element, time, packet, dtype=i8, queue="main"):
    def body(ctx):
        getattr(ctx, queue).begin(dm(dtype, element)).fetch(time, packet).collect().commit_trim().commit()

    return body


@pytest.mark.parametrize(
    ("body", "nest", "access"),
    [
        (fetch(m[A, B], A, B), [(128, 1)], 32),
        (fetch(m[A, B], A, B, queue="sub"), [(128, 1)], 8),
        (fetch(m[A, B], A, B, dtype=i32), [(128, 1)], 8),
        (fetch(m[A, C], A, C), [(96, 1)], 8),
        (fetch(m[A, B], B, A), [(32, 1), (4, 32)], 1),
        (fetch(m[A, B], m[A, T], B), [(4, 32), (3, 0), (32, 1)], 32),
        (fetch(A, A, B), [(4, 1), (32, 0)], 32),
        (fetch(m[A, B], resize(A, 3), B), [(96, 1)], 32),
        (fetch(m[T, Odd], T, pad(Odd, 8)), [(3, 5), (8, 1)], 8),
        (fetch(m[T, Odd], m[1], pad(m[T, Odd], 16)), [(16, 1)], 16),
    ],
)
@pytest.mark.filterwarnings("ignore:.*is a multiple of 8 B")
def test_loops_and_read_size(body, nest, access):
    stage = traced(body)[0].stages[0]
    assert (loops(stage.nest), stage.access) == (nest, access)


@pytest.mark.parametrize(
    ("dtype", "fetched", "time", "packet"),
    [
        (i8, B, A, B),
        (i8, C, A, pad(C, 32)),
        (i4, B, A, pad(B, 64)),
        (bf16, B, m[A, B / 16], B % 16),
        (i8, Ragged, m[A, pad(Ragged, 64) / 32], pad(Ragged, 64) % 32),
    ],
)
@pytest.mark.filterwarnings("ignore:.*is a multiple of 8 B")
def test_collect_makes_flits(dtype, fetched, time, packet):
    def body(ctx):
        stream = ctx.main.begin(dm(dtype, m[A, fetched])).fetch(A, fetched)
        stream.collect().commit_trim().commit()
        stream.collect(time, packet).commit_trim().commit()

    assert [(each.stages[1].time, each.stages[1].packet) for each in traced(body)] == [(time, packet)] * 2


def test_the_register_files_can_be_filled():
    def body(ctx):
        flits(ctx.sub, i8, m[A, 2, Rows], B).to_trf(m[A, 2], m[Rows, B])
        flits(ctx.main, i32, m[B, 2, A], m[Rows % 8]).to_vrf(m[A, B, 2, Rows % 8])

    assert [(each.kind, each.target.buffer.nbytes) for each in traced(body)] == [
        ("to_trf", 65536),
        ("to_vrf", 8192),
    ]


def fetched(ctx):
    return ctx.main.begin(dm(bf16, m[A, B])).fetch(A, B)


BITS = axes(**{f"X{number}": 2 for number in range(8)})


@pytest.mark.parametrize(
    ("body", "error", "phrase"),
    [
        (fetch(m[A, B], m[1], B), MappingError, "leaves A of m[A, B] unread"),
        (fetch(m[A, B], m[A, A], B), MappingError, "A appears twice"),
        (fetch(m[C % 3, C / 3], C % 2, C / 2), MappingError, "no loop nest"),
        (fetch(m[A, B], B, A, queue="sub"), ConstraintError, "use pad(m[A], 8)"),
        (fetch(m[B, A], A, B, queue="sub"), ConstraintError, "in runs of 1 B"),
        (fetch(Odd, m[1], Odd, dtype=i4), ConstraintError, "is 2.5 B"),
        (fetch(m[T, Odd], T, pad(Odd, 8), dtype=i4), ConstraintError, "not 2.5 B"),
        (fetch(m[(*BITS, B)], m[BITS[::-1]], B), ConstraintError, "8 loops, and this needs 9"),
        (fetch(B, m[70_000], B), ConstraintError, "this needs 70,000"),
        (lambda ctx: fetched(ctx).collect(A, B), MappingError, "must be m[B % 16], not m[B]"),
        (lambda ctx: fetched(ctx).collect(m[B / 16, A]), MappingError, "must be m[A, B / 16]"),
        (lambda ctx: flits(ctx.sub, i8, T, B).to_trf(T), ConstraintError, "m[T] has 3 positions"),
        (lambda ctx: flits(ctx.sub, i8, T, B).to_trf(A), MappingError, "do not divide the 3 flits"),
        (lambda ctx: flits(ctx.sub, i8, m[Rows, A], B).to_trf(A), MappingError, "must be m[Rows / 64]"),
        (lambda ctx: flits(ctx.sub, i8, m[A, T], B).to_trf(A, m[B, T]), MappingError, "must be m[T, B]"),
        (lambda ctx: flits(ctx.sub, i8, m[A, T, Rows], B).to_trf(A), CapacityError, "98,304 B of TRF"),
        (lambda ctx: flits(ctx.sub, i32, Rows, B % 16).to_vrf(), CapacityError, "16,384 B of VRF"),
        (lambda ctx: flits(ctx.sub, i8, A, B).to_vrf(), ConstraintError, "i32 or f32, not i8"),
        (lambda ctx: flits(ctx.sub, i32, A, B).to_vrf(B), MappingError, "the stream has A"),
    ],
)
def test_refused(body, error, phrase):
    refused(body, error, phrase)
