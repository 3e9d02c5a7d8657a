"""The blocks of `rngd_kernels.ops`. RNGD_COMPOSITIONS=1000 tries so many random ones."""

import os
from typing import Annotated

import numpy as np
import pytest

from rngd_bench.cases.mlp import mlp, mlp_case
from rngd_bench.cases.vendor import MLP
from rngd_jit import (
    ArgumentError,
    CapacityError,
    Context,
    Device,
    DmTensor,
    HbmTensor,
    MappingError,
    axes,
    bf16,
    device,
    f8e4m3,
    f32,
    i8,
    i16,
    i32,
    m,
    pad,
    resize,
    tools,
)
from rngd_jit.source.program import walk
from rngd_kernels import einsum, ops, rms_norm, softmax, swiglu, transpose, unary
from tests.kernels.arrays import assert_rounded, checked, noise
from tests.kernels.compositions import Composition

COUNT = int(os.environ.get("RNGD_COMPOSITIONS", "0"))
S, R, C = axes(S=512, R=16, C=64)
CHIP = S / 256, S % 256


def kernel_of(body, *inputs, **options):
    """Each input is a type and an element."""
    Given = tuple[*(Annotated[HbmTensor, dtype, element] for dtype, element in inputs)]

    @device(**options)
    def blocks(ctx: Context, given: Given) -> HbmTensor:
        return body(ctx, *given)

    return blocks


def kinds(kernel):
    return [step.kind for step in kernel.trace()][:-1]


def exports(kernel, folder):
    for sdk in ("0.6", "0.10"):
        tools.export(kernel, folder / sdk, sdk=sdk, test=False)


@pytest.mark.parametrize("seed", range(COUNT or 10))
def test_a_random_composition_is_numpys_and_exports(seed, tmp_path):
    made = Composition(seed) if COUNT else Composition(seed, most=20_000, contracts=False)
    kernel, expected = made.kernel(), made.expected()
    (y,) = Device(pe=made.pe, check=True).launch(kernel, tuple(data for *_, data in made.inputs)).outputs
    atol = max(1e-3, 1e-5 * abs(expected).max())
    np.testing.assert_allclose(y.numpy(), expected, rtol=1e-3, atol=atol, err_msg=str(made))
    if COUNT or seed < 3:
        exports(kernel, tmp_path)


def test_a_chain_stays_on_the_chip_and_in_one_layout():
    def body(ctx, x):
        y = ops.softmax(ctx, ops.unary(ctx, x.to_dm(ctx.tdma, *CHIP, m[R, C]), "tanh"), over=C)
        return ops.store(ctx, ops.binary(ctx, 2.0, y, "subtract"), m[S, R, C])

    kernel, x = kernel_of(body, (f32, m[S, R, C])), noise((512, 16, 64), f32)
    assert [kind for kind in kinds(kernel) if kind not in ("pass", "to_vrf")] == ["load", "store"]
    e = np.exp(np.tanh(x.astype(float)))
    assert_rounded(checked(kernel, (x,)), 2 - e / e.sum(2, keepdims=True), f32)


def test_what_outgrows_dm_goes_through_hbm():
    A, B = axes(A=8192, B=8192)
    results = []

    def body(ctx, a, b):
        results.append(ops.binary(ctx, ops.unary(ctx, a, "exp"), b, "multiply"))
        return ops.store(ctx, ops.reduce(ctx, results[-1], over=(A, B)), m[1])

    assert kinds(kernel_of(body, (f32, A), (f32, B))).count("store") > 2
    assert isinstance(results[0], HbmTensor)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ((*CHIP, m[R, C]), []),
        ((*CHIP, m[R, pad(C, 128)]), ["pass fetch"]),
        ((*CHIP, m[C, R]), ["pass transpose"]),
        ((S / 256, m[S / 4 % 64, S % 2, S / 2 % 2], m[R, C]), ["pass switch"]),
        ((S / 256, m[S / 2 % 128, R / 8], m[S % 2, R % 8, C]), ["pass switch"]),
        ((S % 2, S / 2, m[R, C]), ["copy"]),
    ],
    ids=str,
)
def test_a_move_takes_the_cheapest_engine(target, expected):
    def body(ctx, x):
        return ops.place(ctx, x.to_dm(ctx.tdma, *CHIP, m[R, C]), *target).to_hbm(ctx.tdma, m[S, R, C])

    kernel, x = kernel_of(body, (i16, m[S, R, C])), noise((512, 16, 64), i16)
    lines = str(kernel.trace()).splitlines()[1:-2]
    assert len(lines) == len(expected)
    assert all(word in line for line, words in zip(lines, expected, strict=True) for word in words.split())
    np.testing.assert_array_equal(checked(kernel, (x,)), x)


def test_cuts_that_do_not_divide_each_other_still_move():
    (N,) = axes(N=1152)

    def body(ctx, x):
        thirds = x.to_dm(ctx.tdma, pad(1, 2), pad(N / 24, 256), N % 24)
        return ops.place(ctx, thirds, pad(1, 2), pad(N / 128, 256), N % 128).to_hbm(ctx.tdma, N)

    x = noise(1152, f32)
    np.testing.assert_array_equal(checked(kernel_of(body, (f32, N)), (x,)), x)


def test_a_copy_is_shared_until_its_source_is_written():
    where = pad(1, 2), pad(1, 256), C

    def body(ctx, a, b):
        x = a.to_dm(ctx.tdma, pad(1, 2), pad(C / 8, 256), C % 8)
        first = ops.place(ctx, x, *where)
        assert ops.place(ctx, x, *where) is first
        b.to_dm_view(ctx.tdma, x)
        return ops.binary(ctx, first, ops.place(ctx, x, *where), "subtract", out=C)

    a, b = noise(64, i32), noise(64, i32, 1)
    np.testing.assert_array_equal(checked(kernel_of(body, (i32, C), (i32, C)), (a, b)), a - b)


def test_weights_that_are_laid_out_by_hand_are_multiplied_where_they_lie():
    (K,) = axes(K=64)

    def body(ctx, x, w):
        y = ops.contract(ctx, x, w.to_dm(ctx.tdma, *CHIP, m[R, K]), over=K)
        assert (y.cluster, y.slice) == CHIP
        return ops.store(ctx, y, m[S, R])

    kernel, x, w = kernel_of(body, (i8, K), (i8, m[S, R, K])), noise(64, i8), noise((512, 16, 64), i8, 1)
    np.testing.assert_array_equal(checked(kernel, (x, w)), w.astype(np.int32) @ x.astype(np.int32))


@pytest.mark.parametrize("start", [0, 3])
def test_blocks_work_on_tiles_in_a_rolled_loop(start, tmp_path):
    A, B = axes(A=48, B=80)

    def body(ctx, x, weight):
        y = HbmTensor.new(bf16, m[A, B])
        for i in ctx.range(3):
            rows = x.tile(i * 16, A, 16).tile(start, B, 40)
            for half in range(2):
                h = ops.rms_norm(ctx, rows, weight.tile(half * 40, B, 40), over=B)
                ops.store(ctx, h, y.tile(i * 16, A, 16).tile(half * 40, B, 40))
        return y

    kernel, x, weight = kernel_of(body, (bf16, m[A, B]), (bf16, B)), noise((48, 80), bf16), noise(80, bf16, 1)
    part = x[:, start : start + 40].astype(float)
    expected = np.tile(part / np.sqrt((part**2).mean(1, keepdims=True) + 1e-5), 2) * weight.astype(float)
    assert_rounded(checked(kernel, (x, weight)), expected, bf16)
    assert kinds(kernel).count("for") == 1
    exports(kernel, tmp_path)


def test_a_tile_of_slices_is_an_operand():
    def body(ctx, x):
        tile = x.to_dm(ctx.tdma, pad(1, 2), pad(R, 256), C).slice_tile(5, R, 1)
        return ops.unary(ctx, tile, "tanh", out=C)

    x = noise((16, 64), f32)
    assert_rounded(checked(kernel_of(body, (f32, m[R, C])), (x,)), np.tanh(x[5].astype(float)), f32)


@pytest.mark.parametrize(
    ("source", "dtype"),
    [(f32, bf16), (bf16, f8e4m3), (f8e4m3, f32), (i8, bf16), (f32, i16), (i32, i8)],
    ids=str,
)
def test_cast(source, dtype):
    x = np.arange(-8, 8).repeat(64).reshape(16, 64).astype(source.numpy)
    kernel = kernel_of(lambda ctx, x: ops.store(ctx, ops.cast(ctx, x, dtype), m[R, C]), (source, m[R, C]))
    np.testing.assert_array_equal(
        checked(kernel, (x,)), x.astype(np.float32).astype(dtype.numpy), strict=True
    )


def test_instructions_are_blamed_on_the_caller_and_the_source_keeps_the_stack(tmp_path):
    def body(ctx, x):
        h = ops.softmax(ctx, x, over=C)
        return ops.store(ctx, h, m[R, C])

    kernel, first = kernel_of(body, (f32, m[R, C])), body.__code__.co_firstlineno
    *spans, _ = kernel.estimate().spans
    assert {(span.file, span.line) for span in spans} == {(__file__, first + 1), (__file__, first + 2)}
    assert all(line.endswith(f"test_blocks.py:{first + 1}") for line in str(kernel.trace()).splitlines()[:3])
    files = {
        os.path.basename(site.file) for step in walk(kernel._compiled.source.body) for site in step.stack
    }
    assert {"reducing.py", "test_blocks.py"} < files


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda ctx, x: ops.softmax(ctx, x, over=S), MappingError, "over names S = 512, but"),
        (lambda ctx, x: ops.softmax(ctx, x, over=1), ArgumentError, "over must be an axis"),
        (lambda ctx, x: ops.unary(ctx, x, "cube"), ArgumentError, "op must be one of"),
        (lambda ctx, x: ops.unary(ctx, 3, "exp"), ArgumentError, "takes tensors in HBM or DM, not 3"),
        (lambda ctx, x: ops.binary(ctx, x, x.tile(0, R, 8), "add"), MappingError, "16 and 8 positions of R"),
        (lambda ctx, x: ops.binary(ctx, x, HbmTensor.new(i32, C), "add"), ArgumentError, "f32 and i32"),
        (lambda ctx, x: ops.store(ctx, x, m[R]), MappingError, "must have the same axes"),
        (lambda ctx, x: ops.store(ctx, x, HbmTensor.new(bf16, m[R, C])), ArgumentError, "cast it first"),
        (lambda ctx, x: ops.store(ctx, x, DmTensor.new(f32, *CHIP, C)), ArgumentError, "place moves to DM"),
        (lambda ctx, x: ops.rms_norm(ctx, x, HbmTensor.new(f32, S), over=C), MappingError, "lacks S"),
        (lambda ctx, x: ops.place(ctx, x, *CHIP, R), MappingError, "would drop C"),
        (
            lambda ctx, x: ops.softmax(ctx, HbmTensor.new(f32, *axes(N=10**8)), over=axes(N=10**8)),
            CapacityError,
            "100,000,000 cells along N must fit one cluster",
        ),
    ],
)
def test_an_error_is_blamed_on_the_caller(call, error, message):
    with pytest.raises(error, match=message) as caught:
        kernel_of(call, (f32, m[R, C])).trace()
    assert caught.value.location == (__file__, call.__code__.co_firstlineno)


def test_one_kernels_output_is_the_next_ones_input():
    dev, x, weight = Device(check=True), noise((37, 101), bf16), np.ones(101)
    on_card = x
    for kernel, *more in (
        (unary(37, 101),),
        (rms_norm(37, 101), weight),
        (softmax(37, 101),),
        (transpose(37, 101),),
    ):
        (on_card,) = dev.launch(kernel, on_card, *more).outputs
        assert on_card.tobytes() == on_card.numpy().tobytes()
    np.testing.assert_allclose(on_card.numpy().astype(float).sum(0), 1, atol=0.01)


def test_the_mlp_is_numpys_and_exports(tmp_path):
    case = mlp_case("test", 5, 72, 200)
    kernel = case.kernel()
    y = checked(kernel, *case.arrays())
    assert case.is_correct(y) and not case.is_correct(y * 1.01)
    exports(kernel, tmp_path)


def test_the_mlps_cycles_beat_the_vendors_and_separate_launches(rngd_baseline):
    fused = mlp().estimate("compiler")
    rngd_baseline.check("mlp-compiler", fused)
    products = (einsum("mk,nk->mn", out=bf16, m=16, k=k, n=n) for k, n in [(2048, 8192)] * 2 + [(8192, 2048)])
    launches = rms_norm(16, 2048), swiglu(16, 8192), *products
    assert fused.cycles < min(MLP, 0.9 * sum(kernel.estimate("compiler").cycles for kernel in launches))


def test_tiles_whose_slices_compare_equal_each_get_their_own_route():
    T, D = axes(T=8191, D=8)

    @device()
    def halves(ctx: Context, x: Annotated[HbmTensor, bf16, m[T, D]]) -> HbmTensor:
        y = HbmTensor.new(bf16, m[T, D])
        for first, count in ((0, 4096), (4096, 4095)):
            Slices, Rows = pad(resize(T, count), 4096).split(8)
            part = x.tile(first, T, count).to_dm(ctx.tdma, *Slices.split(256), m[Rows, D])
            ops.store(ctx, part, y.tile(first, T, count))
        return y

    x = np.arange(8191 * 8).reshape(8191, 8) % 251
    assert (halves(x) == x).all()


def test_short_odd_rows_are_stored_from_padded_slices():
    G, R, D = axes(G=3, R=2, D=5)

    @device()
    def packed(ctx: Context, x: Annotated[HbmTensor, bf16, m[G, R, pad(D, 8)]]) -> HbmTensor:
        held = x.to_dm(ctx.tdma, pad(1, 2), m[pad(G, 4), pad(1, 64)], m[pad(R, 4), pad(D, 32)])
        return ops.store(ctx, held, m[G, R, D])

    x = np.arange(30).reshape(3, 2, 5)
    assert (packed(x) == x).all()
