"""Undefined values that could hide: behind each other, or between two launches."""

from typing import Annotated

import numpy as np
import pytest

from rngd_jit import (
    ClipBinaryOpI32,
    Device,
    DmTensor,
    FxpBinaryOp,
    HbmTensor,
    KernelWarning,
    LogicBinaryOpI32,
    Padding,
    TagMode,
    UndefinedValueError,
    axes,
    bf16,
    device,
    i4,
    i32,
    m,
    pad,
)

S, R, W, Wide = axes(S=64, R=3, W=8, Wide=16)
OPERATIONS = [
    ("vector_fxp", FxpBinaryOp.SubFxp, np.subtract),
    ("vector_fxp", FxpBinaryOp.SubFxp, np.subtract),
    ("vector_fxp", FxpBinaryOp.AddFxp, np.add),
    ("vector_logic", LogicBinaryOpI32.BitXor, np.bitwise_xor),
    ("vector_logic", LogicBinaryOpI32.BitAnd, np.bitwise_and),
    ("vector_clip", ClipBinaryOpI32.Min, np.minimum),
    ("vector_clip", ClipBinaryOpI32.Max, np.maximum),
]


def combined(ctx, left, right, step, operation):
    operand = ctx.sub.begin(right).fetch(m[1], W).collect().to_vrf(W)
    stream = ctx.main.begin(left).fetch(m[1], W).collect().vector_init().vector_intra_slice_tag(TagMode.Zero)
    return getattr(stream, step)(operation, operand).vector_final().commit_trim().commit()


class Recipe:
    """Two tensors are filled row by row, less some rows, and then rows and results are combined at random."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.in_hbm = rng.random(2) < 0.5
        self.skipped = set(rng.choice(6, rng.integers(1, 3)).tolist())
        self.steps = [
            (rng.integers(len(OPERATIONS)), 5 + at if at else rng.integers(6), rng.integers(6 + at))
            for at in range(rng.integers(1, 5))
        ]

    def expected(self, x, unwritten):
        values = [unwritten[at] if at in self.skipped else x[at % 3] for at in range(6)]
        for operation, left, right in self.steps:
            values.append(OPERATIONS[operation][2](values[left], values[right]))
        return values[-1]

    def kernel(self):
        @device(pe=1)
        def kernel(ctx, x: Annotated[HbmTensor, i32, m[R, S, W]]):
            values = []
            for number, in_hbm in enumerate(self.in_hbm):
                whole = HbmTensor.new(i32, m[R, S, W]) if in_hbm else DmTensor.new(i32, m[1], S, m[R, W])
                for row in (row for row in range(3) if 3 * number + row not in self.skipped):
                    source = x.tile(row, R, 1)
                    (source.to_hbm_view if in_hbm else source.to_dm_view)(ctx.tdma, whole.tile(row, R, 1))
                tiles = [whole.tile(row, R, 1) for row in range(3)]
                values += [tile.to_dm(ctx.tdma, m[1], S, W) if in_hbm else tile for tile in tiles]
            for operation, left, right in self.steps:
                values.append(combined(ctx, values[left], values[right], *OPERATIONS[operation][:2]))
            return values[-1].to_hbm(ctx.tdma, m[S, W])

        return kernel


def test_a_missing_write_is_caught_exactly_when_the_output_depends_on_it():
    rng, dev, verdicts = np.random.default_rng(0), Device(pe=1, check=True), []
    x, *fillings = rng.integers(-(2**31), 2**31, (9, 6, 64, 8), dtype=np.int32)
    for seed in range(150):
        recipe = Recipe(seed)
        depends = len({recipe.expected(x, filling).tobytes() for filling in fillings}) > 1
        try:
            dev.launch(recipe.kernel(), x[:3])
            caught = False
        except UndefinedValueError:
            caught = True
        assert caught == depends, seed
        verdicts.append(caught)
    assert 40 < sum(verdicts) < 110


def test_the_same_unwritten_cell_of_two_slices_does_not_cancel():
    H, T = axes(H=2, T=32)

    @device(pe=1)
    def kernel(ctx):
        unwritten, moved = DmTensor.new(i32, m[1], m[H, T], W), DmTensor.new(i32, m[1], m[T, H], W)
        unwritten.to_dm_view(ctx.tdma, moved)
        difference = combined(ctx, unwritten, moved.reshape(m[1], m[H, T], W), *OPERATIONS[0][:2])
        return difference.to_hbm(ctx.tdma, m[H, T, W])

    with pytest.raises(UndefinedValueError):
        Device(pe=1, check=True).launch(kernel)


@device(pe=1)
def padded(ctx, x: Annotated[HbmTensor, i32, m[S, W]]):
    return x.to_hbm(ctx.tdma, m[S, pad(W, 16)])


@device(pe=1)
def copied(ctx, x: Annotated[HbmTensor, i32, m[S, Wide]]):
    return x.to_hbm(ctx.tdma, m[S, Wide])


@device(pe=1)
def cleared(ctx, x: Annotated[HbmTensor, i32, m[S, Wide]]):
    zeros = DmTensor.new(i32, m[1], S, Wide)
    zeros.memset(0, ctx.sub)
    zeros.to_hbm_view(ctx.tdma, x)


@pytest.mark.parametrize("uploaded", [False, True])
def test_padding_that_a_reshape_makes_live_stays_undefined_until_it_is_written(uploaded):
    dev, x = Device(pe=1, check=True), np.ones((64, 8), np.int32)
    array = dev.upload(x, i32, m[S, pad(W, 16)]) if uploaded else dev.launch(padded, x).outputs[0]
    wide = array.reshape(m[S, Wide])
    with pytest.raises(UndefinedValueError, match="the first at S=0, Wide=8"):
        dev.launch(copied, wide)
    with pytest.warns(KernelWarning, match="512 cells of this array are undefined"):
        wide.numpy()
    dev.launch(cleared, wide)
    assert not dev.launch(copied, wide).outputs[0].numpy().any()


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize("dtype", [i4, bf16, i32])
def test_padding_that_a_reshape_declares_zero_is_zeroed(dtype, check):
    (Odd,) = axes(Odd=5)
    array = Device(pe=1, check=check).upload(np.ones((64, 5), np.int8), dtype, m[S, pad(Odd, 16)])
    wide = array.reshape(m[S, pad(Odd, 16, Padding.Zero)]).reshape(m[S, Wide])
    np.testing.assert_array_equal(wide.numpy().astype(np.int8), np.tile(np.arange(16) < 5, (64, 1)))


def test_a_reshape_warns_of_values_that_it_calls_zeros_and_keeps_them():
    array = Device(pe=1).upload(np.ones((64, 16), np.int32), i32, m[S, Wide])
    with pytest.warns(KernelWarning, match="hold other values"):
        array.reshape(m[S, pad(W, 16, Padding.Zero)])
    assert array.numpy().all()
