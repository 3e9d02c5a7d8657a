import pytest

from rngd_jit import ConstraintError, MappingError, Padding, axes, i8, i32, m, pad, resize
from tests.language.tracing import dm, flits, loops, refused, traced

A, B, T, W, Odd, Ragged = axes(A=4, B=32, T=3, W=8, Odd=5, Ragged=56)


def commit(time, packet, element=None, trim=None, dtype=i8, queue="main"):
    return lambda ctx: flits(getattr(ctx, queue), dtype, time, packet).commit_trim(trim).commit(element)


def into(target):
    return lambda ctx: flits(ctx.main, i8, A, B).commit_trim().commit_view(target())


@pytest.mark.parametrize(
    ("body", "packet", "nest", "access"),
    [
        (commit(A, B), B, [(128, 1)], 32),
        (commit(A, B, queue="sub"), B, [(128, 1)], 8),
        (commit(A, W), W, [(32, 1)], 8),
        (commit(A, Odd, dtype=i32), pad(Odd, 6), [(24, 1)], 6),
        (commit(A, B, trim=resize(B, 24)), resize(B, 24), [(96, 1)], 24),
        (commit(m[A, T], W, m[T, A, W]), W, [(4, 8), (3, 32), (8, 1)], 8),
        (commit(T, m[A, W], m[A, T, W]), m[A, W], [(3, 8), (4, 24), (8, 1)], 8),
        (commit(A, Odd, m[A, pad(Odd, 16)]), pad(Odd, 8), [(4, 16), (8, 1)], 8),
        (commit(A, m[8]), m[8], [(32, 1)], 8),
        (commit(pad(T, 4), W), W, [(32, 1)], 8),
        (commit(A, Ragged), pad(Ragged, 64) % 32, [(256, 1)], 32),
        (into(lambda: dm(i8, m[A, pad(B, 64, Padding.Bottom)])), B, [(4, 64), (32, 1)], 32),
    ],
)
@pytest.mark.filterwarnings("ignore:.*is a multiple of 8 B")
def test_trim_loops_and_write_size(body, packet, nest, access):
    write = traced(body)[0].stages[-1]
    assert (write.packet, loops(write.nest), write.access) == (packet, nest, access)


def test_steps_of_padding_may_share_the_targets_padding():
    time = m[pad(1, 2), A, pad(1, 2)]
    assert traced(commit(time, W, m[A, pad(1, 3), W]))[0].target.buffer.nbytes == 96
    refused(commit(time, W, m[A, W]), MappingError, "128 positions, padding included")


def in_place(ctx):
    tensor = dm(i8, m[A, B])
    ctx.main.begin(tensor).fetch(A, B).collect().commit_trim().commit_view(tensor)


@pytest.mark.parametrize(
    ("body", "error", "phrase"),
    [
        (commit(A, Odd, trim=Odd), ConstraintError, "m[Odd # 8] holds every live cell"),
        (commit(A, B, trim=pad(B, 40)), ConstraintError, "is 40 B"),
        (commit(A, B, trim=B / 4), MappingError, "must be m[B % 8]"),
        (commit(A, B, B), MappingError, "the stream has A"),
        (commit(A, B, m[T, A, B]), MappingError, "the target has T"),
        (commit(A, B, m[2, A, B]), MappingError, "2 times in"),
        (commit(A, B, m[B, A]), MappingError, "with transpose"),
        (commit(A, W, m[pad(A, 16), W], trim=pad(W, 16)), MappingError, "would land on other cells"),
        (commit(m[1], Odd, Odd), MappingError, "outside the tensor"),
        (commit(A, Odd, m[A, pad(Odd, 8, Padding.Bottom)]), MappingError, "padding of the packet"),
        (commit(A, Ragged, m[pad(A, 8), Ragged]), MappingError, "padding of the packet"),
        (commit(pad(T, 4), W, m[T, W]), MappingError, "32 positions, padding included"),
        (commit(A, W, m[A, pad(W, 12)]), ConstraintError, "multiple of 8 B, not 12 B"),
        (into(lambda: dm(i32, m[A, B])), ConstraintError, "stream of i8 to a tensor of i32"),
        (into(lambda: dm(i8, m[A, B], slice=m[64])), MappingError, "its own DM"),
        (into(lambda: dm(i8, m[A, B]).view()), ConstraintError, "read-only"),
        (in_place, ConstraintError, "that it also reads"),
    ],
)
def test_refused(body, error, phrase):
    refused(body, error, phrase)
