"""Each rule as a function of one argument, with a value that obeys the rule and one that breaks it."""

import math

import pytest

from rngd_jit import (
    BinaryArgMode,
    BitReq,
    Branched,
    ClipBinaryOpF32,
    ClipBinaryOpI32,
    Cmp,
    ConstraintError,
    FpBinaryOp,
    FpMulAlu,
    FpTernaryOp,
    FpUnaryOp,
    FxpBinaryOp,
    GroupId,
    InterSliceReduceOpF32,
    IntraSliceReduceOpF32,
    IntraSliceReduceOpI32,
    KernelWarning,
    LogicBinaryOpF32,
    Mapping,
    MappingError,
    Stash,
    TagGuard,
    TagMode,
    TernaryArgMode,
    axes,
    bf16,
    f32,
    i32,
    m,
    pad,
)
from rngd_jit.isa.vector import InterSliceReduce
from tests.language.tracing import S, flits, refused, traced

A, G, W, X, R, Y = axes(A=4, G=2, W=8, X=16, R=4, Y=4)
Zero, One, Ignore = BitReq
SOME, ALL = TagGuard.group(GroupId.One), TagGuard.all()
Max, Fma, Sum, Across = (
    ClipBinaryOpF32.Max,
    FpTernaryOp.FmaF,
    IntraSliceReduceOpF32.Add,
    InterSliceReduceOpF32.Add,
)
Mul0, Mul1 = FpBinaryOp.MulF(FpMulAlu.Mul0), FpBinaryOp.MulF(FpMulAlu.Mul1)


def init(ctx, time=A, packet=W, slice=S, dtype=f32):
    return flits(ctx.main, dtype, time, packet, slice).vector_init()


def wide(ctx, *mappings, tag=TagMode.Zero, **options):
    return init(ctx, *mappings, **options).vector_intra_slice_tag(tag)


def narrow(ctx, *mappings, **options):
    return wide(ctx, *mappings, **options).vector_narrow_split()


def pair(ctx):
    return init(ctx, m[A, G]).vector_intra_slice_unzip(G)


def vrf(ctx):
    return flits(ctx.sub, f32, 1, W).to_vrf()


def rings(ctx):
    return init(ctx, slice=m[X, R])


def branches(count):
    operand = Branched.imm(SOME, 0)
    for number in range(1, count):
        operand = operand.imm(SOME, number)
    return operand


def many_operands(ctx, count):
    stream, operand = wide(ctx), vrf(ctx)
    for op in LogicBinaryOpF32:
        stream = stream.vector_logic(op, operand)
    for op in [Max, ClipBinaryOpF32.Min, ClipBinaryOpF32.Add][: count - 3]:
        stream = stream.vector_clip(op, operand)


def stash_read_wide(ctx, written):
    stream = wide(ctx).vector_stash().vector_narrow_split() if written == 8 else narrow(ctx).vector_stash()
    stream.vector_widen_concat().vector_clip(Max, Stash)


def zipped(ctx, is_pair):
    return pair(ctx).vector_narrow_split().vector_fp_zip(Mul0) if is_pair else narrow(ctx)


def padded_axes(ctx, count):
    others = [pad(axis, 4) for axis in axes(B=3, C=3, D=3, E=3)[:count]]
    narrow(ctx, m[*others, A]).vector_intra_slice_reduce(Sum, A)


HARDWARE_RULES = {
    "a list of 4 Cmp": (lambda c, n: wide(c, tag=TagMode.Comparison([Cmp.True_] * n)), 4, 3),
    "of type Cmp": (lambda c, v: TagMode.Comparison([v] * 4), Cmp.False_, False),
    "comparison of an i32 stream is an integer": (
        lambda c, v: wide(c, dtype=i32, tag=TagMode.Comparison([Cmp.Less(v)] * 4)),
        1,
        0.5,
    ),
    "a list of 4 BitReq": (lambda c, v: TagGuard.matches(v), [One] * 4, One),
    "of type GroupId": (lambda c, v: TagGuard.group(v), GroupId.Zero, 0),
    "of type TagGuard": (lambda c, v: narrow(c).vector_fp_unary((v, FpUnaryOp.Exp)), SOME, True),
    "no tag passes": (lambda c, v: Branched.imm(TagGuard.not_matches([v] * 4), 1), Zero, Ignore),
    "unconditional branch last": (
        lambda c, v: Branched.imm(TagGuard.matches([v] * 4), 1).imm(ALL, 2),
        One,
        Ignore,
    ),
    "3 immediate registers": (lambda c, n: wide(c).vector_clip(Max, branches(n).rf(ALL, vrf(c))), 3, 4),
    "may follow rf": (lambda c, v: v.imm(ALL, 1), Branched.imm(SOME, 1), Branched.rf(SOME, Stash)),
    "imm takes numbers": (lambda c, v: Branched.imm(SOME, (v, 1)), 1, Stash),
    "numbers go to imm": (lambda c, v: Branched.rf(SOME, v), Stash, 1),
    "of type ClipBinaryOpF32": (lambda c, v: wide(c).vector_clip(v, 1), Max, ClipBinaryOpI32.Max),
    "takes f32, not i32": (lambda c, v: narrow(c, dtype=v).vector_fp_div(2), f32, i32),
    "is f32 already": (lambda c, v: wide(c, dtype=v).vector_fxp_to_fp(31), i32, f32),
    "0 to 31, not 32": (lambda c, v: wide(c).vector_fp_to_fxp(v), 0, 32),
    "must be an integer": (lambda c, v: wide(c).vector_fp_to_fxp(v), 31, 31.0),
    "i32 or f32, not bf16": (lambda c, v: narrow(c).vector_reinterpret(v), i32, bf16),
    "outside f32": (lambda c, v: wide(c).vector_clip(Max, v), -math.inf, 10**400),
    "-1 has the same bits": (
        lambda c, v: wide(c, dtype=i32).vector_fxp(FxpBinaryOp.AddFxp, v),
        -1,
        2**32 - 1,
    ),
    "MulF takes": (lambda c, v: FpBinaryOp.MulF(v), FpMulAlu.Fma, 0),
    "use FpBinaryOp.MulF(FpMulAlu.Mul1)": (
        lambda c, v: narrow(c).vector_fp_binary(Mul0, 2).vector_fp_binary(v, 2),
        Mul1,
        Mul0,
    ),
    "use vector_fp_div": (
        lambda c, v: narrow(c).vector_fp_unary(v).vector_fp_binary(FpBinaryOp.DivF, 2),
        FpUnaryOp.Exp,
        FpUnaryOp.Log,
    ),
    "at most 5 VRF operands": (many_operands, 5, 6),
    "a tuple (a, b)": (lambda c, v: narrow(c).vector_fp_ternary(Fma, v), (1, 2), 1),
    "Mode021": (lambda c, n: narrow(c).vector_fp_ternary(Fma, (vrf(c), 1)[::n]), 1, -1),
    "of type TernaryArgMode": (
        lambda c, v: narrow(c).vector_fp_ternary_with_mode(Fma, v, (1, 2)),
        TernaryArgMode.Mode002,
        BinaryArgMode.Mode00,
    ),
    "vector_fp_unary cannot follow": (lambda c, v: v(c).vector_fp_unary(FpUnaryOp.Exp), narrow, wide),
    "vector_final cannot follow": (lambda c, v: v(c).vector_final(), wide, narrow),
    "vector_logic cannot follow": (
        lambda c, v: getattr(wide(c).vector_clip(Max, 0), v),
        "vector_clip",
        "vector_logic",
    ),
    "vector_stash cannot follow": (
        lambda c, v: getattr(narrow(c).vector_widen_concat(), v),
        "vector_clip",
        "vector_stash",
    ),
    "stashed nothing": (lambda c, v: wide(c).vector_clip(Max, v), 1, Stash),
    "writes its stash once": (
        lambda c, v: getattr(wide(c).vector_stash(), v)(),
        "vector_final",
        "vector_stash",
    ),
    "the second read": (
        lambda c, v: narrow(c).vector_stash().vector_fp_binary(Mul0, Stash).vector_fp_div(v),
        1,
        Stash,
    ),
    "written 4-way and read 8-way": (stash_read_wide, 8, 4),
    "holds i32 and is read as f32": (
        lambda c, v: wide(c, dtype=v).vector_stash().vector_reinterpret(f32).vector_clip(Max, Stash),
        f32,
        i32,
    ),
    "before the reduction": (
        lambda c, v: narrow(c).vector_stash().vector_intra_slice_reduce(Sum, A).vector_fp_div(v),
        1,
        Stash,
    ),
    "A has size 4": (lambda c, v: init(c, m[A, G]).vector_intra_slice_unzip(v), G, A),
    "1,024 B of one group": (lambda c, n: init(c, m[G, *axes(T=n)]).vector_intra_slice_unzip(G), 32, 33),
    "cannot be Branched": (lambda c, v: pair(c).vector_clip(Max, v, None), 1, Branched.imm(SOME, 1)),
    "Stash is not available in pair mode": (lambda c, v: pair(c).vector_clip(Max, vrf(c), v), 1, Stash),
    "vector_stash is not available in pair mode": (lambda c, v: zipped(c, v).vector_stash(), False, True),
    "reduce is not available in pair mode": (
        lambda c, v: zipped(c, v).vector_intra_slice_reduce(Sum, A),
        False,
        True,
    ),
    "needs ClipMax": (lambda c, v: pair(c).vector_clip(Max, None, v).vector_clip_zip(Max), None, 1),
    "of type bool": (
        lambda c, v: pair(c).vector_narrow_split().vector_fp_unary(FpUnaryOp.Exp, False, v),
        False,
        1,
    ),
    "of type IntraSliceReduceOpF32": (
        lambda c, v: narrow(c).vector_intra_slice_reduce(v, A),
        Sum,
        IntraSliceReduceOpI32.Max,
    ),
    "of type Axis": (lambda c, v: narrow(c).vector_intra_slice_reduce(Sum, v), A, A % 2),
    "8 accumulator slots, but needs 10": (
        lambda c, n: narrow(c, m[A, *axes(T=n)]).vector_intra_slice_reduce(Sum, A),
        4,
        5,
    ),
    "at most 3 padded axes": (padded_axes, 3, 4),
    "a cluster has 64": (lambda c, v: rings(c).vector_inter_slice_reduce(Across, v), m[X, Y], X),
    "needs InterSlice": (
        lambda c, v: v(c).vector_clip(Max, 0).vector_inter_slice_reduce(Across, pad(1, 64)),
        wide,
        lambda c: rings(c).vector_inter_slice_reduce(Across, m[X, Y]).vector_intra_slice_tag(TagMode.Zero),
    ),
}

MAPPING_RULES = {
    "split must be m[A, W / 4]": (
        lambda c, v: wide(c).vector_narrow_split(v, W % 4),
        m[A, W / 4],
        m[W / 4, A],
    ),
    "split must be m[W % 4]": (lambda c, v: wide(c).vector_narrow_split(packet=v), W % 4, W / 2),
    "use vector_narrow_split(m[A, W / 4], m[W % 4])": (lambda c, v: wide(c, A, v).vector_narrow_trim(), R, W),
    "trim must be m[G # 4]": (lambda c, v: wide(c, A, G).vector_narrow_trim(v), pad(G, 4), G),
    "use vector_widen_pad": (lambda c, v: wide(c, v, R).vector_narrow_trim().vector_widen_concat(), A, 1),
    "concat must be m[W]": (lambda c, v: narrow(c).vector_widen_concat(A, v), W, m[W % 4, W / 4]),
    "pad must be m[W % 4 # 8]": (lambda c, v: narrow(c).vector_widen_pad(v), pad(W % 4, 8), W),
    "must be a term of time": (lambda c, v: init(c, *v).vector_intra_slice_unzip(G), (G, A), (A, G)),
    "unzip must be m[A]": (lambda c, v: init(c, m[A, G]).vector_intra_slice_unzip(G, v), A, m[A, pad(1, 2)]),
    "S is in neither": (lambda c, v: narrow(c).vector_intra_slice_reduce(Sum, v), W, S),
    "reduce must be m[A]": (lambda c, v: narrow(c).vector_intra_slice_reduce(Sum, W, v), A, 1),
    "reduce must be m[1 # 4]": (
        lambda c, v: narrow(c).vector_intra_slice_reduce(Sum, W, A, v),
        pad(1, 4),
        W % 4,
    ),
    "beside A": (lambda c, v: narrow(c, 1, v).vector_intra_slice_reduce(Sum, A), m[G, A], m[A, G]),
    "load the tensor with slice m[R, X]": (
        lambda c, v: rings(c).vector_inter_slice_reduce(Across, v),
        m[X, Y],
        m[pad(1, 16), R],
    ),
    "reduce must be m[1]": (lambda c, v: rings(c).vector_inter_slice_reduce(Across, m[X, A], v), 1, A),
    "appears twice": (lambda c, v: rings(c).vector_inter_slice_reduce(Across, m[X, v]), A, W % 4),
}


@pytest.mark.parametrize("phrase", HARDWARE_RULES | MAPPING_RULES)
def test_rule(phrase):
    body, legal, illegal = (HARDWARE_RULES | MAPPING_RULES)[phrase]
    traced(lambda ctx: body(ctx, legal))
    refused(
        lambda ctx: body(ctx, illegal), MappingError if phrase in MAPPING_RULES else ConstraintError, phrase
    )


def ragged(size, placement):
    named = axes(R=size, X=8, G=2, A=4)
    slice, time, packet = (Mapping.parse(text, *named) for text in placement.split(";"))
    return lambda ctx: narrow(ctx, time, packet, pad(slice, 64)).vector_intra_slice_reduce(Sum, named[0])


@pytest.mark.parametrize(
    ("size", "legal", "illegal", "phrase"),
    [
        (
            13,
            "R # 16 / 8, X, R # 16 / 2 % 4; R # 16 % 2; A",
            "R # 16 / 2 % 4, R # 16 / 8; R # 16 % 2; A",
            "descend",
        ),
        (13, "R # 16 % 4; R # 16 / 4; A", "R # 16 / 2 % 4; R # 16 / 8, R # 16 % 2; A", "only the highest"),
        (14, "R # 16 % 4; R # 16 / 4; A", "R # 20 % 4; R # 20 / 4; A", "pad R to 16"),
        (19, "X; R # 24 / 8; R # 24 % 8", "X; R # 24 % 8; R # 24 / 8 # 8", "lowest digits"),
        (19, "X; R # 24; A", "X; R # 24 / 2; R # 24 % 2, A", "nothing else"),
        (3, "X; G; R # 8", "X; 1; G, R # 4", "nothing else"),
        (504, "R # 512 / 8; 1; R # 512 % 8", None, None),
        (509, "X; R # 512 / 8; R # 512 % 8", "R # 512 / 8; 1; R # 512 % 8", "one slice only"),
    ],
)
def test_what_the_valid_count_generator_can_express(size, legal, illegal, phrase):
    assert not traced(ragged(size, legal))
    if illegal:
        refused(ragged(size, illegal), ConstraintError, "valid count generator", phrase)


def test_an_axis_that_ends_inside_a_packet_of_one_step_of_one_slice_is_doubtful():
    with pytest.warns(KernelWarning, match="may not be on the card"):
        traced(ragged(13, "R # 32 / 8; R # 32 / 4 % 2; R # 32 % 4"))


@pytest.mark.parametrize(
    ("before", "after", "ring"),
    [(m[X, R], m[X, Y], 4), (m[X, R], m[X / 2, pad(A, 8)], 8), (pad(R, 64), pad(1, 64), 4), (S, 64, 64)],
)
def test_the_ring_is_derived(before, after, ring):
    (instruction,) = traced(
        lambda c: init(c, slice=before).vector_inter_slice_reduce(Across, after).vector_final().to_vrf()
    )
    assert instruction.stage(InterSliceReduce).ring == ring


def test_a_buffer_remembers_the_line_that_padded_it():
    def body(ctx):
        padded = narrow(ctx).vector_widen_pad()
        padded.vector_final().commit_trim(pad(W % 4, 8)).commit()
        narrow(ctx).vector_widen_concat().vector_final().commit_trim().commit()

    padded, whole = (instruction.target.buffer for instruction in traced(body))
    assert (padded.padded_at.line, whole.padded_at) == (body.__code__.co_firstlineno + 1, None)
