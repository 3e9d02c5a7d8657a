"""A DeviceArray serves any parameter of its type and shape, as it is or through a copy."""

from contextlib import nullcontext
from itertools import product

import numpy as np
import pytest

from rngd_jit import (
    ArgumentError,
    Device,
    KernelWarning,
    Padding,
    UndefinedValueError,
    axes,
    bf16,
    i4,
    i8,
    m,
    pad,
)
from tests.oracle_dma import kernel_of, same, sample

A, B, X, Y, One, Two = axes(A=4, B=6, X=4, Y=6, One=1, Two=2)
LAYOUTS = {
    "plain": lambda A, B: m[A, B],
    "padded": lambda A, B: m[A, pad(B, 8)],
    "blocked": lambda A, B: m[A / 2, B / 2, A % 2, B % 2],
    "ragged": lambda A, B: m[A / 2, pad(B, 8) / 4, A % 2, pad(B, 8) % 4],
}


def copier(source, target, dtype=i8):
    return kernel_of(lambda ctx, x, y: x.to_hbm_view(ctx.tdma, y), (dtype, source), (dtype, target))


def copied(is_copied=True, match="a card would need that copy"):
    return pytest.warns(KernelWarning, match=f"(?i){match}") if is_copied else nullcontext()


@pytest.mark.parametrize("dtype", [i4, bf16])
@pytest.mark.parametrize(("ours", "theirs"), list(product(LAYOUTS, repeat=2)))
def test_it_is_read_and_written_and_copied_only_if_its_bytes_lie_otherwise(dtype, ours, theirs):
    card, x = Device(pe=1, check=True), sample(dtype, 4, 6)
    held, wanted = LAYOUTS[ours](X, Y), LAYOUTS[theirs](A, B)
    source, target = card.upload(x, dtype, held), card.zeros(dtype, held)
    with copied(ours != theirs):
        card.launch(copier(wanted, wanted, dtype), (source, target))
    same(target.numpy(), x)


@pytest.mark.parametrize(("ours", "theirs", "written"), list(product(Padding, Padding, [False, True])))
def test_padding_decides_too(ours, theirs, written):
    card, x = Device(pe=1), sample(i8, 4, 6)
    array, wanted = card.upload(x * (not written), i8, m[X, pad(Y, 8, ours)]), m[A, pad(B, 8, theirs)]
    other = x * written
    lacks_zeros = theirs is Padding.Zero and ours is not Padding.Zero
    with copied(lacks_zeros or (written and theirs is Padding.Top and ours is not Padding.Top)):
        card.launch(copier(wanted, wanted), (other, array) if written else (array, other))
    same(array.numpy(), x)
    same(other, x)


def test_dimensions_of_one_do_not_count():
    card, x, y = Device(pe=1), sample(i8, 1, 6), np.zeros(6, np.int8)
    card.launch(copier(B, B), (card.upload(x, i8, m[One, Y]), y))
    same(y, x[0])


@pytest.mark.parametrize("dtype", [i4, i8])
def test_a_written_tile_keeps_its_neighbours(dtype):
    card, x, new = Device(pe=1, check=True), sample(dtype, 4, 6), sample(dtype, 4, 2)[::-1]
    table = card.upload(x, dtype, m[X, Y])
    with copied(match="and back afterwards"):
        card.launch(copier(m[A, Two], m[A, Two], dtype), (new, table.tile(3, Y, 2)))
    x[:, 3:5] = new
    same(table.numpy(), x)


def test_it_may_lie_on_other_chips():
    card, x = Device(chip=2, pe=1), sample(i8, 2, 6)
    kernel = kernel_of(lambda ctx, x: x.to_hbm(ctx.tdma, B), (i8, Two, B), chip=2)
    with copied():
        same(card.launch(kernel, (card.upload(x, i8, m[Two, Y]),)).outputs[0].numpy(), x)


def test_a_returned_parameter_has_its_values():
    card, x = Device(pe=1), sample(i8, 4, 6)
    with copied():
        run = card.launch(kernel_of(lambda ctx, x: x, (i8, m[A, B])), (card.upload(x, i8, m[X, pad(Y, 8)]),))
    same(run.outputs[0].numpy(), x)


def test_undefined_bits_follow_the_copy_there_and_back():
    card, (Five,) = Device(pe=1, check=True), axes(Five=5)
    revealed = card.upload(sample(i8, 4, 5), i8, m[X, pad(Five, 6)]).reshape(m[X, Y])
    kernel = copier(m[A, pad(B, 8)], m[A, pad(B, 8)])
    with copied(), pytest.raises(UndefinedValueError, match="4 of the 24"):
        card.launch(kernel, (revealed, np.zeros((4, 6), np.int8)))
    with copied():
        card.launch(kernel, (x := sample(i8, 4, 6), revealed))
    same(revealed.numpy(), x)  # which would warn of undefined cells


@pytest.mark.parametrize(
    ("dtype", "mapping", "message"),
    [(i8, m[Y, X], r"shape, \(4, 6\), and has \(6, 4\)"), (bf16, m[X, Y], "of bf16, .* parameter is i8")],
)
def test_a_wrong_shape_or_type_is_refused_with_both(dtype, mapping, message):
    card = Device(pe=1)
    with pytest.raises(ArgumentError, match=message):
        card.launch(copier(m[A, B], m[A, B]), (card.zeros(dtype, mapping), card.zeros(i8, m[A, B])))
