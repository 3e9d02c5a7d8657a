"""Tiles and reshapes of a DeviceArray, and arguments that are written in place."""

import dataclasses
from itertools import product
from typing import Annotated

import numpy as np
import pytest

from rngd_jit import (
    ArgumentError,
    Device,
    HbmTensor,
    MappingError,
    Padding,
    axes,
    device,
    i4,
    i8,
    m,
    pad,
    resize,
)
from tests.oracle_dma import kernel_of, same, sample

A, B, Flat, Two = axes(A=4, B=6, Flat=24, Two=2)


def copier(source, target, dtype=i8):
    return kernel_of(lambda ctx, x, y: x.to_hbm_view(ctx.tdma, y), (dtype, source), (dtype, target))


@pytest.mark.parametrize("dtype", [i4, i8])
@pytest.mark.parametrize(("source", "target"), [(pad(B, 24), pad(B, 24, Padding.Bottom)), (B, B)])
def test_a_row_moves_between_tiles_of_one_array(dtype, source, target):
    card, x = Device(pe=1), sample(dtype, 4, 6)
    table = card.upload(x, dtype, m[A, B])
    card.launch(copier(source, target, dtype), (table.tile(1, A, 1), table.tile(3, A, 1, m[pad(1, 4), B])))
    same(table.numpy(), x[[0, 1, 2, 1]])


def test_written_tiles_are_refused_exactly_when_they_meet():
    card, x = Device(pe=1), sample(i8, 4, 6)
    Block = m[pad(resize(A, 2), 4, Padding.Bottom), pad(resize(B, 2), 6, Padding.Bottom)]
    kernel = copier(Block, Block)
    for (a, b), (c, d) in product(product(range(3), range(5)), repeat=2):
        table, expected = card.upload(x, i8, m[A, B]), x.copy()
        tiles = table.tile(a, A, 2).tile(b, B, 2), table.tile(c, A, 2).tile(d, B, 2)
        if abs(a - c) < 2 and abs(b - d) < 2:
            with pytest.raises(ArgumentError, match="overlaps"):
                card.launch(kernel, tiles)
        else:
            card.launch(kernel, tiles)
            expected[c : c + 2, d : d + 2] = x[a : a + 2, b : b + 2]
        same(table.numpy(), expected)


def test_a_reshape_shares_bytes():
    card, x = Device(pe=1), sample(i8, 24)
    table = card.zeros(i8, m[A, B])
    card.launch(copier(Flat, Flat), (x, table.reshape(Flat)))
    same(table.numpy(), x.reshape(4, 6))
    same(table.reshape(Flat).tile(5, Flat, 7).numpy(), x[5:12])
    with pytest.raises(ArgumentError, match="overlaps"):
        card.launch(copier(Flat, Flat), (table.reshape(Flat), table.reshape(Flat)))


def test_tiles_on_two_chips():
    card, x = Device(chip=2, pe=1), sample(i8, 2, 4, 6)
    table = card.upload(x, i8, m[A, B], chip=Two)
    One, Row = pad(1, 2, Padding.Bottom), pad(B, 24, Padding.Bottom)
    kernel = kernel_of(lambda ctx, x, y: x.to_hbm_view(ctx.tdma, y), (i8, One, Row), (i8, One, Row), chip=2)
    card.launch(kernel, (table.chip_tile(0, Two, 1).tile(2, A, 1), table.chip_tile(1, Two, 1).tile(3, A, 1)))
    x[1, 3] = x[0, 2]
    same(table.tile(3, A, 1).numpy(), x[:, 3])


def test_a_tile_s_bytes_upload_as_its_mapping():
    card, x = Device(pe=1), sample(i4, 4, 6)
    tile = card.upload(x, i4, m[A, B]).tile(3, B, 3)
    same(card.upload_bytes(tile.tobytes(), i4, tile.element).numpy(), x[:, 3:])


def test_refused():
    card = Device(pe=1)
    table = card.zeros(i8, m[A, B])
    with pytest.raises(MappingError, match="has 4 positions"):
        table.tile(4, A, 1)
    with pytest.raises(MappingError, match="keeps its 24 positions"):
        table.reshape(B)
    with pytest.raises(MappingError, match="reaches position 29"):
        table.tile(1, A, 1).reshape(Flat)


@dataclasses.dataclass
class Buffers:
    source: Annotated[HbmTensor, i8, m[A, B]]
    target: Annotated[HbmTensor, i8, m[B, A]]


def test_a_dataclass_member_is_written_in_place_beside_several_results():
    @device(pe=1)
    def kernel(ctx, buffers: Buffers):
        buffers.source.to_hbm_view(ctx.tdma, buffers.target)
        return buffers.target.tile(2, B, 1), buffers.source.reshape(Flat)

    x, y = sample(i8, 4, 6), np.zeros((6, 4), np.int8)
    column, flat = kernel(Buffers(x, y))
    same(y, x.T)
    same(column, x[:, 2])
    same(flat, x.ravel())
