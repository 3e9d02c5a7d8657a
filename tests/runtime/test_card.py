from typing import Annotated

import numpy as np
import pytest

from rngd_jit import (
    ArgumentError,
    CapacityError,
    ConstraintError,
    Device,
    HbmTensor,
    KernelWarning,
    MappingError,
    Padding,
    axes,
    device,
    f4e2m1,
    f8e4m3,
    f32,
    i4,
    i8,
    i9,
    i32,
    m,
    pad,
    u8,
)
from tests.runtime.kernels import K, S, Tensor, assign, copy, data


def test_arrays_stay_on_the_device_across_launches():
    dev = Device(threads=1)
    (first,) = dev.launch(copy, dev.upload(data(), i32, m[S, K])).outputs
    (second,) = dev.launch(copy, data(1)).outputs
    target = dev.zeros(i32, m[S, K])
    assert not target.numpy().any()
    assert dev.launch(assign, first, target).outputs == ()
    np.testing.assert_array_equal(
        [first.numpy(), second.numpy(), np.asarray(target)], [data(), data(1), data()]
    )


def test_uploads_and_downloads_are_copies():
    x, dev = data(), Device()
    arrays = [dev.upload(x, i32, m[S, K]), dev.upload_bytes(x, i32, m[S, K])]
    x[:] = 0
    for array in arrays:
        array.numpy()[:] = 0
        np.testing.assert_array_equal(array.numpy(), data())


def test_a_returned_argument_is_the_same_memory():
    @device(chip=1)
    def same(ctx, x: Tensor):
        return x

    dev = Device()
    x = dev.upload(data(), i32, m[S, K])
    (alias,) = dev.launch(same, x).outputs
    with pytest.raises(ArgumentError, match="overlaps"):
        dev.launch(assign, x, alias)
    dev.launch(assign, data(1), alias)
    np.testing.assert_array_equal(x.numpy(), data(1))


def test_zero_padding_serves_for_any_padding_but_not_the_reverse():
    def passes(padding):
        @device(chip=1)
        def kernel(ctx, x: Annotated[HbmTensor, i8, pad(K, 32, padding)]):
            return x.to_hbm(ctx.tdma, K)

        return kernel

    dev = Device()
    top, zero = (dev.upload(range(16), i8, pad(K, 32, kind)) for kind in (Padding.Top, Padding.Zero))
    assert dev.launch(passes(Padding.Top), zero).outputs[0].tobytes() == bytes(range(16))
    with pytest.warns(KernelWarning, match=r"m\[K # 32\], but the parameter as m\[K #\{0\} 32\]"):
        dev.launch(passes(Padding.Zero), top)


@pytest.mark.parametrize(
    ("action", "kind", "message"),
    [
        (lambda dev: dev.launch(copy, dev.zeros(f32, m[S, K])), ArgumentError, "of f32, .* parameter is i32"),
        (
            lambda dev: dev.launch(copy, dev.zeros(i32, m[K, S])),
            ArgumentError,
            r"m\[K, S\], but .* m\[S, K\]",
        ),
        (lambda dev: dev.launch(copy, Device().zeros(i32, m[S, K])), ArgumentError, "of another device"),
        (lambda dev: dev.launch(data(), copy), ArgumentError, "takes a Kernel first"),
        (
            lambda dev: Device(pe=4).launch(copy, data()),
            ArgumentError,
            r"launch it on Device\(chip=1, pe=8\)",
        ),
        (lambda dev: dev.upload([8] * 16, i4, K), ArgumentError, "i4 runs from -8 to 7"),
        (lambda dev: dev.upload([-1] * 16, u8, K), ArgumentError, "u8 runs from 0 to 255"),
        (lambda dev: dev.upload([449] * 16, f8e4m3, K), ArgumentError, "from -448 to 448"),
        (lambda dev: dev.upload([1e3] * 16, f8e4m3, K), ArgumentError, "holds 1000.0"),
        (lambda dev: dev.upload([np.nan] * 16, f4e2m1, K), ArgumentError, "holds nan"),
        (lambda dev: dev.upload([1j] * 16, f32, K), ArgumentError, "not complex128"),
        (lambda dev: dev.upload([1, 2], i8, m[4]), ArgumentError, r"takes \(\)"),
        (lambda dev: dev.upload_bytes(bytes(16), i4, K), ArgumentError, "has 16 B, but .* takes 8 B"),
        (lambda dev: dev.upload_bytes([0] * 16, i8, K), ArgumentError, "not a list"),
        (lambda dev: dev.zeros(np.int8, K), ArgumentError, "one of rngd_jit's types"),
        (lambda dev: dev.zeros(i9, K), ArgumentError, "only inside streams"),
        (lambda dev: dev.zeros(i8, (4, 4)), MappingError, "expected a mapping"),
        (lambda dev: dev.zeros(i8, m[K, K % 4]), MappingError, "holds K % 4 twice"),
        (lambda dev: dev.zeros(i8, K, chip=S / 128), MappingError, "2 positions, but this device has chip=1"),
        (lambda dev: dev.zeros(i8, m[49 << 30]), CapacityError, "52,613,349,376 B, against 51,539,607,552 B"),
        (lambda dev: Device(threads=0), ArgumentError, "threads=0"),
        (lambda dev: Device(threads=1.5), ArgumentError, "threads=1.5"),
        (lambda dev: Device(pe=3), ConstraintError, "pe=3"),
    ],
)
def test_refusals_leave_the_device_usable(action, kind, message):
    dev = Device()
    with pytest.raises(kind, match=message) as caught:
        action(dev)
    assert caught.value.location.file == __file__
    np.testing.assert_array_equal(dev.launch(copy, data()).outputs[0].numpy(), data())


def test_one_value_may_be_a_number_or_an_array_of_one():
    assert [Device().upload(x, i8, m[3]).tobytes() for x in (5, [5])] == [b"\5\5\5"] * 2


def test_resident_arrays_take_room_until_they_are_dropped(monkeypatch):
    monkeypatch.setattr("rngd_jit.runtime.arrays.HBM_BYTES", 40_000)
    (Z,) = axes(Z=10_000)
    dev = Device()
    x, ballast = dev.upload(data(), i32, m[S, K]), dev.zeros(i8, Z)
    with pytest.raises(CapacityError, match="copy needs 16,384 B beside the 26,624 B"):
        dev.launch(copy, x)
    del ballast
    np.testing.assert_array_equal(dev.launch(copy, x).outputs[0].numpy(), data())
