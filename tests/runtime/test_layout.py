"""Logical host arrays against the bytes in HBM."""

import ml_dtypes
import numpy as np
import pytest

from rngd_jit import (
    Device,
    Padding,
    axes,
    bf16,
    f4e2m1,
    f8e4m3,
    f8e5m2,
    f32,
    i4,
    i8,
    i16,
    i32,
    m,
    pad,
    resize,
    u8,
)

A, B, C, R, U = axes(A=4, B=6, C=8, R=11, U=1)
POISON = 0x7F
MAPPINGS = [
    m[1],
    m[5],
    m[A, B],
    m[U, A],
    m[C / 2, A, C % 2],
    m[A, C / 4],
    m[C % 2, B, C / 4],
    m[3, A, 2, B],
    m[pad(A, 5), pad(B, 9)],
    m[pad(A, 5, Padding.Zero), pad(B, 9)],
    m[pad(A, 5), pad(B, 9, Padding.Zero)],
    m[pad(R, 16) % 4, A, pad(R, 16) / 4],
    m[pad(R, 16, Padding.Zero) / 4, A, pad(R, 16, Padding.Zero) % 4],
    m[pad(R, 16) / 8, pad(R, 16) % 4],
    m[resize(C, 3), A],
    m[pad(m[A, B], 25, Padding.Zero), C],
    m[pad(m[B, 2, A], 49)],
    m[pad(m[A, B], 35) % 7, C, pad(m[A, B], 35) / 7],
    m[pad(m[A, pad(B, 7)], 30) % 5, C, pad(m[A, pad(B, 7)], 30) / 5],
    m[resize(m[A, B], 15), C],
    m[pad(m[A, B], 25) / 5],
]


def cells_of(mapping):
    """The logical shape, and at each position a logical index or a kind of padding."""
    cells = [mapping.at(position) for position in range(mapping.size)]
    live = [cell for cell in cells if isinstance(cell, dict)]
    indices = {name: sorted({cell[name] for cell in live}) for name in live[0]}
    ranked = [
        tuple(indices[name].index(at) for name, at in cell.items()) if isinstance(cell, dict) else cell
        for cell in cells
    ]
    return tuple(map(len, indices.values())), ranked


@pytest.mark.parametrize("mapping", MAPPINGS, ids=str)
@pytest.mark.parametrize("dtype", [i4, i8, i16, i32], ids=str)
def test_every_position_holds_its_cell_or_its_padding(mapping, dtype):
    shape, cells = cells_of(mapping)
    half = 1 << dtype.bits - 1
    x = np.random.default_rng(0).integers(-half, half, shape)
    array = Device().upload(x, dtype, mapping)
    expected = int.from_bytes(bytes([POISON]) * -(-mapping.size * dtype.bits // 8), "little")
    held = np.zeros_like(x)
    for position, cell in enumerate(cells):
        if cell is not Padding.Top:
            value = 0 if cell is Padding.Zero else int(x[cell]) % (2 * half)
            expected &= ~(2 * half - 1 << position * dtype.bits)
            expected |= value << position * dtype.bits
        if isinstance(cell, tuple):
            held[cell] = x[cell]
    assert int.from_bytes(array.tobytes(), "little") == expected
    assert array.shape == shape
    np.testing.assert_array_equal(array.numpy().astype(np.int64), held, strict=True)


@pytest.mark.parametrize("mapping", MAPPINGS, ids=str)
def test_a_download_reads_the_first_copy(mapping):
    shape, cells = cells_of(mapping)
    expected = np.zeros(shape, np.int32)
    for position, cell in reversed(list(enumerate(cells))):
        if isinstance(cell, tuple):
            expected[cell] = position
    array = Device().upload_bytes(np.arange(mapping.size, dtype=np.int32), i32, mapping)
    np.testing.assert_array_equal(array.numpy(), expected, strict=True)


@pytest.mark.parametrize(
    ("dtype", "host"),
    [
        (f4e2m1, ml_dtypes.float4_e2m1fn),
        (f8e4m3, ml_dtypes.float8_e4m3fn),
        (f8e5m2, ml_dtypes.float8_e5m2),
        (bf16, ml_dtypes.bfloat16),
        (f32, np.float32),
    ],
)
@pytest.mark.parametrize("given", ["<f8", ">f4", "<f2", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_floats_are_rounded_to_the_declared_type(dtype, host, given):
    x = np.random.default_rng(0).standard_normal((8, 4)).astype(given)
    back = Device().upload(x, dtype, m[C / 2, A, C % 2]).numpy()
    assert back.dtype == host
    assert back.tobytes() == x.astype(np.float64).astype(host).tobytes()


def test_four_bit_values_lie_low_half_first():
    assert Device().upload([1, -2, 7, -8], i4, A).tobytes() == b"\xe1\x87"
    assert Device().upload_bytes(b"\x21\xf7", f4e2m1, A).numpy().tolist() == [0.5, 1, 6, -6]


def test_the_chip_mapping_comes_first_and_each_chip_has_whole_bytes():
    x = np.arange(24).reshape(4, 6) % 8
    array = Device(chip=2).upload(x[:2, :3], i4, resize(B, 3), chip=A % 2)
    assert array.tobytes() == b"\x10\x72\x76\x70"
    array = Device(chip=2).upload(x.T, u8, m[A, B / 2], chip=B % 2)
    assert array.tobytes() == bytes([*x[:, 0::2].flat, *x[:, 1::2].flat])
    np.testing.assert_array_equal(array.numpy(), x.T)


def test_without_a_chip_mapping_only_the_first_chip_holds_it():
    assert Device(chip=2).upload([1, 2, 3, 4], u8, A).tobytes() == bytes([1, 2, 3, 4] + [POISON] * 4)
