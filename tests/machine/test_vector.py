import random

import numpy as np
import pytest

from rngd_jit import (
    BinaryArgMode,
    BitReq,
    Branched,
    ClipBinaryOpF32,
    ClipBinaryOpI32,
    Cmp,
    FpBinaryOp,
    FpTernaryOp,
    FpUnaryOp,
    FxpBinaryOp,
    GroupId,
    LogicBinaryOpF32,
    LogicBinaryOpI32,
    Stash,
    TagGuard,
    TagMode,
    TernaryArgMode,
    axes,
    f32,
    i32,
    m,
    pad,
)
from tests import oracle_vector as oracle
from tests.machine.vector_kernels import SHAPE, A, S, W, elementwise, narrowed, run, same

Zero, One, Ignore = BitReq
G, Long = axes(G=2, Long=256)
STAGES = {
    LogicBinaryOpI32: ("logic", np.int32),
    LogicBinaryOpF32: ("logic", np.float32),
    FxpBinaryOp: ("fxp", np.int32),
    FpBinaryOp: ("fp_binary", np.float32),
    ClipBinaryOpI32: ("clip", np.int32),
    ClipBinaryOpF32: ("clip", np.float32),
}
BINARY = [op for kind in STAGES for op in kind]


def with_edges(dtype):
    """Two arrays of random values that also hold every pair of edge values."""
    x, v = oracle.samples(dtype, *SHAPE), oracle.samples(dtype, *SHAPE, seed=1)
    edges = oracle.INTEGER_EDGES if dtype == np.int32 else oracle.FLOAT_EDGES
    x.flat[:256], v.flat[:256] = np.meshgrid(np.array(edges, dtype), np.array(edges, dtype))
    return x, v


def picked(mode, *arguments):
    return [arguments[int(digit)] for digit in mode.name.removeprefix("Mode")]


def bit(at, requirement=One):
    return TagGuard.matches([requirement if n == at else Ignore for n in range(4)])


def in_its_way(op, body):
    return narrowed(body) if isinstance(op, FpBinaryOp) else body


@pytest.mark.parametrize("op", BINARY, ids=str)
def test_each_binary_operation(op):
    stage, dtype = STAGES[type(op)]
    x, v = with_edges(dtype)
    body = in_its_way(op, lambda stream, vrf: getattr(stream, f"vector_{stage}")(op, vrf))
    same(elementwise(body, x, v), oracle.binary(op.name, x, v))


def across_f32():
    """Every exponent with both signs, the neighbours of each zero of a function, and the edges."""
    zeros = np.float32([0, 1, np.finfo(np.float32).tiny, *np.arange(1, 5) * np.pi / 2]).view(np.uint32)
    near = np.add.outer(zeros, np.arange(-64, 64).astype(np.uint32)).ravel()
    edges = np.float32([*with_edges(np.float32)[0].ravel(), -90, 90, -87, 88.8]).view(np.uint32)
    chosen = np.concatenate([near, near ^ 1 << 31, edges])
    spread = np.linspace(0, 2**32 - 1, 64 * Long.size * 8 - chosen.size).astype(np.uint32)
    return np.concatenate([chosen, spread]).view(np.float32).reshape(64, -1, 8)


@pytest.mark.parametrize("op", FpUnaryOp, ids=str)
def test_each_unary_operation_is_within_one_ulp_and_has_one_nan(op):
    def body(stream):
        return narrowed(lambda s: s.vector_fp_unary(op))(stream.vector_intra_slice_tag(TagMode.Zero))

    x = across_f32()
    y, expected = run(body, x, m[S, Long, W], S, Long, W, m[S, Long, W]), oracle.unary(op.name, x)
    nan = np.isnan(expected)
    assert (y[nan].view(np.uint32) == 0x7FC00000).all()
    assert np.abs(y[~nan].view(np.int32).astype(int) - expected[~nan].view(np.int32)).max() <= 1
    same(y == 0, expected == 0)


@pytest.mark.parametrize("last", [None, ClipBinaryOpF32.Max, ClipBinaryOpF32.Min], ids=str)
def test_a_nan_made_early_in_a_chain_ends_as_the_same_one(last):
    def body(stream, vrf):
        stream = stream.vector_narrow_split().vector_fp_binary(FpBinaryOp.DivF, 0.0)
        stream = stream.vector_fp_binary(FpBinaryOp.AddF, -np.inf).vector_widen_concat()
        return stream.vector_clip(last, vrf) if last else stream

    x, v = with_edges(np.float32)
    with np.errstate(all="ignore"):
        expected = x / np.float32(0) - np.float32(np.inf)
    expected[np.isnan(expected)] = np.nan
    y = elementwise(body, x, v)
    same(y, oracle.binary(last.name, expected, v) if last else expected)
    assert (y[np.isnan(y)].view(np.uint32) == 0x7FC00000).all()


@pytest.mark.parametrize("mode", TernaryArgMode)
def test_fma_rounds_once_in_each_mode(mode):
    x, v = with_edges(np.float32)
    body = narrowed(
        lambda stream, vrf: stream.vector_fp_ternary_with_mode(FpTernaryOp.FmaF, mode, (vrf, 0.1))
    )
    same(elementwise(body, x, v), oracle.fma(*picked(mode, x, v, np.float32(0.1))))


@pytest.mark.parametrize("mode", BinaryArgMode)
def test_the_divider_in_each_mode(mode):
    x, v = with_edges(np.float32)
    y = elementwise(narrowed(lambda stream, vrf: stream.vector_fp_div_with_mode(mode, vrf)), x, v)
    same(y, oracle.binary("DivF", *picked(mode, x, v)))


@pytest.mark.parametrize("width", [0, 8, 30, 31])
def test_conversions(width):
    whole, real = with_edges(np.int32)[0], with_edges(np.float32)[0]
    real[-1, 0] = 0.5, -0.5, 1.5, 2.5, 0.49999997, 2**31, -(2**31), -np.nan
    same(elementwise(lambda stream: stream.vector_fxp_to_fp(width), whole), oracle.to_float(whole, width))
    same(elementwise(lambda stream: stream.vector_fp_to_fxp(width), real), oracle.to_fixed(real, width))


def test_reinterpret_keeps_the_bits():
    def body(stream):
        masked = stream.vector_reinterpret(i32).vector_logic(LogicBinaryOpI32.BitAnd, 0x7FFFFFFF)
        return masked.vector_reinterpret(f32).vector_reinterpret(f32)

    x, _ = with_edges(np.float32)
    same(elementwise(body, x).view(np.int32), np.abs(x).view(np.int32))


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
@pytest.mark.parametrize("at", range(4))
def test_each_comparison_sets_its_own_bit(dtype, at):
    x, _ = with_edges(dtype)
    bits, boundary = x.view(np.uint32), dtype(-1).view(np.uint32)
    for comparison, holds in [
        (Cmp.Equal(0), x == 0),
        (Cmp.Less(1), x < 1),
        (Cmp.Greater(-1), x > -1),
        (Cmp.LessUnsigned(-1), bits < boundary),
        (Cmp.GreaterUnsigned(-1), bits > boundary),
        (Cmp.True_, True),
        (Cmp.False_, False),
    ]:
        tag = TagMode.Comparison([comparison if n == at else Cmp.Less(2) for n in range(4)])
        flip = LogicBinaryOpI32.BitXor, Branched.imm(bit(at), 1)
        y = elementwise(
            lambda stream, flip=flip: stream.vector_reinterpret(i32).vector_logic(*flip), x, tag=tag
        )
        same(y, x.view(np.int32) ^ holds)


def test_an_element_takes_the_first_branch_that_it_passes():
    tag = TagMode.Comparison([Cmp.Equal(0), Cmp.Less(3), Cmp.Greater(2**30), Cmp.Greater(30)])
    x, v = with_edges(np.int32)

    def body(stream, vrf):
        operand = Branched.imm(bit(0), 1).imm(TagGuard.not_matches([Ignore, Zero, Ignore, Ignore]), 2)
        operand = operand.imm(bit(2), 3).rf(TagGuard.group(GroupId.One), vrf)
        return stream.vector_fxp(FxpBinaryOp.AddFxp, operand)

    added = np.select([x == 0, x < 3, x > 2**30, x > 30], [1, 2, 3, v], 0)
    same(elementwise(body, x, v, tag), x + added)


def test_guards_without_comparisons_see_the_tag_zero():
    def body(stream):
        stream = stream.vector_fxp(FxpBinaryOp.MulInt, Branched.imm(bit(1), 0))
        return stream.vector_fxp(FxpBinaryOp.AddFxp, Branched.imm(bit(0), 1).imm(bit(0, Zero), 2))

    x, _ = with_edges(np.int32)
    same(elementwise(body, x), x + 2)


def test_guarded_unary_and_ternary_operations_with_a_stash():
    def body(stream):
        stream = stream.vector_stash().vector_fp_unary((bit(0), FpUnaryOp.Sqrt))
        operands = Branched.imm(bit(1), (2, 3)).rf(TagGuard.all(), (Stash, 1))
        return stream.vector_fp_ternary(FpTernaryOp.FmaF, operands)

    x = oracle.samples(np.float32, *SHAPE)
    y = elementwise(
        narrowed(body), x, tag=TagMode.Comparison([Cmp.Greater(0), Cmp.Less(-1), *[Cmp.True_] * 2])
    )
    root = np.where(x > 0, oracle.unary("Sqrt", x), x)
    same(y, np.where(x < -1, oracle.fma(root, 2, 3), oracle.fma(root, x, 1)))


def test_a_stash_outlasts_a_trim_and_a_pad():
    def body(stream):
        stream = stream.vector_intra_slice_tag(TagMode.Zero).vector_stash().vector_narrow_trim(pad(G, 4))
        return stream.vector_fp_div(4).vector_widen_pad(pad(G, 8)).vector_clip(ClipBinaryOpF32.Max, Stash)

    x = oracle.samples(np.float32, 64, 6, 2)
    same(run(body, x, m[S, A, G], S, A, G, m[S, A, G]), np.maximum(x / 4, x))


def paired(body, x, v, time):
    both = np.stack([x, v])
    return run(lambda s: body(s.vector_intra_slice_unzip(G, A)), both, m[G, S, A, W], S, time, W, m[S, A, W])


@pytest.mark.parametrize("op", BINARY, ids=str)
def test_each_zip_after_an_operation_on_one_group(op):
    stage, dtype = STAGES[type(op)]
    x, v = with_edges(dtype)
    rng = random.Random(str(op))
    first = rng.choice([other for other in type(op) if other.alu != op.alu])
    mode, skipped = rng.choice([BinaryArgMode.Mode01, BinaryArgMode.Mode10]), rng.randrange(2)

    def body(pair):
        pair = getattr(pair, f"vector_{stage}")(first, *(None if n == skipped else 3 for n in range(2)))
        return getattr(pair, f"vector_{stage.removesuffix('_binary')}_zip_with_mode")(op, mode)

    groups = [g if n == skipped else oracle.binary(first.name, g, dtype(3)) for n, g in enumerate((x, v))]
    y = paired(in_its_way(op, body), x, v, rng.choice([m[A, G], m[G, A], m[A / 2, G, A % 2]]))
    same(y, oracle.binary(op.name, *picked(mode, *groups)))


def test_a_pair_through_every_stage():
    def body(pair):
        pair = pair.vector_logic(LogicBinaryOpI32.BitAnd, 0xFFF, 0xFF).vector_fxp(FxpBinaryOp.AddFxp, 1, 2)
        pair = pair.vector_fxp_to_fp(31).vector_narrow_split().vector_fp_unary(FpUnaryOp.Sqrt, True, False)
        pair = (
            pair.vector_fp_ternary(FpTernaryOp.FmaF, None, (3, 1)).vector_fp_div(2, 7).vector_widen_concat()
        )
        return pair.vector_fp_to_fxp(23).vector_clip_zip(ClipBinaryOpI32.AddFxp)

    x, v = with_edges(np.int32)
    left, right = np.sqrt(np.float32((x & 0xFFF) + 1)) / 2, np.float32(((v & 0xFF) + 2) * 3 + 1) / 7
    same(paired(body, x, v, m[A, G]), oracle.to_fixed(left, 23) + oracle.to_fixed(right, 23))


class RandomChain:
    """Applies random legal steps to a stream, and the same to an array."""

    def __init__(self, seed, x, v):
        self.rng, self.value, self.v = random.Random(seed), x, v
        self.tags = [x < 0, x > 1, x == 0, x > -1]
        self.alus, self.operands, self.stashed, self.may_stash = set(), 0, None, True

    def __call__(self, stream, vrf):
        self.stream, self.vrf = stream, vrf
        self.stage(LogicBinaryOpI32 if stream.dtype == i32 else LogicBinaryOpF32)
        if self.stream.dtype == i32:
            self.stage(FxpBinaryOp)
            self.convert("vector_fxp_to_fp", oracle.to_float)
        if self.rng.random() < 0.7:
            self.stream = self.stream.vector_narrow_split()
            if self.stream.dtype == f32:
                self.stage(FpBinaryOp)
            self.stream = self.stream.vector_widen_concat()
        if self.stream.dtype == f32:
            # Hosts differ in the sign of a NaN that arithmetic makes; the emulator's is positive.
            if self.alus & {"FpFma", "FpFpu", "FpMul0", "FpMul1"} and np.isnan(self.value).any():
                return self.stream
            self.convert("vector_fp_to_fxp", oracle.to_fixed)
        self.stage(ClipBinaryOpI32 if self.stream.dtype == i32 else ClipBinaryOpF32)
        return self.stream

    def convert(self, step, function):
        if self.rng.random() < 0.6:
            width = self.rng.randrange(32)
            self.stream, self.value = getattr(self.stream, step)(width), function(self.value, width)

    def stage(self, kind):
        for op in self.rng.sample(list(kind), 3):
            if op.alu not in self.alus:
                self.alus.add(op.alu)
                self.operation(op)
                if self.may_stash and self.rng.random() < 0.3:
                    self.stream, self.may_stash = self.stream.vector_stash(), False
                    self.stashed = (self.stream.dtype, self.stream.packet.size), self.value

    def operation(self, op):
        (operand, value), mode = (
            self.operand(),
            self.rng.choice([*BinaryArgMode, *[BinaryArgMode.Mode01] * 9]),
        )
        result = oracle.binary(op.name, *picked(mode, self.value, value))
        if self.rng.random() < 0.4:
            at, slot = self.rng.randrange(4), Branched.imm if np.isscalar(operand) else Branched.rf
            operand, result = slot(bit(at), operand), np.where(self.tags[at], result, self.value)
        self.stream = getattr(self.stream, f"vector_{STAGES[type(op)][0]}_with_mode")(op, mode, operand)
        self.value = np.broadcast_to(result, SHAPE).copy()

    def operand(self):
        stream = self.stream
        if self.stashed and self.stashed[0] == (stream.dtype, stream.packet.size) and self.rng.random() < 0.5:
            (_, value), self.stashed = self.stashed, None
            return Stash, value
        if stream.dtype == self.vrf.dtype and self.operands < 5 and self.rng.random() < 0.5:
            self.operands += 1
            return self.vrf, self.v
        number = self.value.dtype.type(self.rng.uniform(-40, 40))
        return number, number


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.filterwarnings("ignore:.*cannot read Stash")
def test_random_chains(seed):
    dtype = (np.int32, np.float32)[seed % 2]
    x, v = oracle.samples(dtype, *SHAPE, seed=seed), oracle.samples(dtype, *SHAPE, seed=seed + 100)
    chain = RandomChain(seed, x, v)
    y = elementwise(
        chain, x, v, TagMode.Comparison([Cmp.Less(0), Cmp.Greater(1), Cmp.Equal(0), Cmp.Greater(-1)])
    )
    same(y, chain.value)
