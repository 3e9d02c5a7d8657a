"""Each SDK's way to say a thing gives the same values."""

import ml_dtypes
import numpy as np
import pytest

from rngd_jit import ConstraintError, load_rust
from tests.rust.writing import PRELUDE, X, adding, crate

# Negative elements are in group one.
TAGGED = """
#[device(chip = 1)]
fn tagged(ctx: &mut Context, x: &Stored) -> Stored {
    let held: Held = x.to_dm_at(&mut ctx.tdma, 0);
    let vrf: VrfTensor<i32, m![1], m![1 # 2], m![Row], m![Col]> = ctx.sub.begin(held.view())
        .fetch::<m![1], m![Col]>().collect::<m![1], m![Col]>().to_vrf_at(0);
    let any = InputCmp::I32(InputCmpI32::True);
    let negative = InputCmp::I32(InputCmpI32::Less { boundary: 0 });
    let y: Held = ctx.main.begin(held.view()).fetch::<m![1], m![Col]>().collect::<m![1], m![Col]>()
        .vector_init().vector_intra_slice_tag(TagMode::Comparison([any.clone(), any.clone(), any, negative]))
        STEPS
        .vector_final().commit_trim::<m![Col]>().commit_at(4096);
    y.to_hbm_at(&mut ctx.tdma, 1 << 28)
}
"""


def tagged(tmp_path, steps):
    return load_rust(crate(tmp_path, PRELUDE + TAGGED.replace("STEPS", steps)), "tagged")(X)


@pytest.mark.parametrize(
    ("operand", "others", "negatives"),
    [
        ("VeRhs::constant(5)", 5, 5),
        ("VeRhs::Const { v: 5 }", 5, 5),
        ("VeRhs::vrf(&vrf)", X, X),
        ("BinaryOperandTag::always((&vrf).into())", X, X),
        ("BinaryOperandTag::group(5.into(), GroupId::One)", 0, 5),
        ("(5, GroupId::Zero)", 5, 0),
        ("(&vrf, TagFilter::Group { id: GroupId::One })", 0, X),
        ("(5, TagFilter::All)", 5, 5),
        ("[(&vrf, GroupId::Zero).into(), BinaryOperandTag::group(7.into(), GroupId::One)]", X, 7),
        ("ArrayVec::new([BinaryOperandTag::always(VeRhs::constant(5))])", 5, 5),
        ("BranchOperands::new().branch(5, GroupId::Zero).branch(7, GroupId::One)", 5, 7),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_an_older_operand(tmp_path, operand, others, negatives):
    got = tagged(tmp_path, f".vector_fxp(FxpBinaryOp::AddFxp, {operand})")
    np.testing.assert_array_equal(got, X + np.where(X < 0, negatives, others))


@pytest.mark.filterwarnings("ignore:.*cannot read Stash")
def test_an_older_branch_reads_the_stash(tmp_path):
    operand = "BranchOperands::new().stash_branch(GroupId::One).branch(3, GroupId::Zero)"
    got = tagged(tmp_path, f".vector_stash().vector_fxp(FxpBinaryOp::AddFxp, {operand})")
    np.testing.assert_array_equal(got, X + np.where(X < 0, X, 3))


@pytest.mark.parametrize(
    ("operand", "expected"),
    [
        ("TernaryOperandTag::always(2.0.into(), 1.0)", 2 * X + 1),
        ("TernaryOperandTag::group(VeRhs::constant(2.0), 1.0, GroupId::One)", np.where(X < 0, 2 * X + 1, X)),
        ("((2.0f32, 1.0f32), GroupId::Zero)", np.where(X < 0, X, 2 * X + 1)),
    ],
    ids=["always", "group", "tuple"],
)
def test_an_older_ternary_operand(tmp_path, operand, expected):
    steps = f""".vector_fxp_to_fp(31).vector_narrow_split::<m![Col / 4], m![Col % 4]>()
        .vector_fp_ternary(FpTernaryOp::FmaF, {operand})
        .vector_widen_concat::<m![1], m![Col]>().vector_fp_to_fxp(31)"""
    np.testing.assert_array_equal(tagged(tmp_path, steps), expected)


@pytest.mark.parametrize("second", ["7.into()", "(7, GroupId::Zero).into()"])
def test_operands_that_overlap_are_refused_since_the_sdks_differ(tmp_path, second):
    with pytest.raises(ConstraintError, match="at most one for each GroupId"):
        tagged(tmp_path, f".vector_fxp(FxpBinaryOp::AddFxp, [(5, GroupId::Zero).into(), {second}])")


@pytest.mark.parametrize(
    ("context", "generics"), [("Context", "I, m![1 # 2], m![1]"), ("Device", "I, m![1]")]
)
def test_unzip_before_and_after_0_8(tmp_path, context, generics):
    source = f"""{PRELUDE} axes![I = 2];
    #[device(chip = 1)]
    fn both(device: &mut {context}, a: &Stored, b: &Stored) -> Stored {{
        let (a, b): (Held, Held) = (a.to_dm(&mut device.tdma), b.to_dm(&mut device.tdma));
        let y: Held = device.main.begin_interleaved::<I, _, _, _, _, _>(a.view(), b.view())
            .fetch::<m![I], m![Col]>().collect::<m![I], m![Col]>()
            .vector_init().vector_intra_slice_unzip::<{generics}>().vector_fxp_zip(FxpBinaryOp::SubFxp)
            .vector_final().commit_trim::<m![Col]>().commit();
        y.to_hbm(&mut device.tdma)
    }}"""
    np.testing.assert_array_equal(load_rust(crate(tmp_path, source), "both")(X, X[::-1]), X - X[::-1])


@pytest.mark.parametrize(
    ("spelled", "notation"),
    [
        ("Pair<Stride<Symbol<Row>, 4>, Modulo<Symbol<Row>, 2>>", "Row / 4, Row % 2"),
        ("Padding<Resize<Symbol<Col>, 3>, 5>", "Col = 3 # 5"),
        ("Padding<Identity, 4, { PaddingKind::Zero }>", "1 #{0} 4"),
        ("Broadcast<6>", "6"),
        ("<Held>::Mapping", "1 # 2, Row, Col"),
    ],
)
def test_a_mapping_spelled_as_types(tmp_path, spelled, notation):
    items = "struct Of<T>(PhantomData<T>);"
    body = (
        f"let of: Of<{spelled}> = Of(PhantomData); let _: Of<m![{notation}]> = of; <{spelled}>::SIZE as i32"
    )
    size = load_rust(crate(tmp_path, adding(f"<m![{notation}]>::SIZE as i32")), "shift")(X) - X
    np.testing.assert_array_equal(load_rust(crate(tmp_path, adding(body, items)), "shift")(X), X + size)


@pytest.mark.parametrize(
    ("number", "bits"),
    [
        ("bf16::from_f32(1.5)", int(np.array(1.5, ml_dtypes.bfloat16).view(np.uint16))),
        ("bf16::from_bits(0x4049)", 0x4049),
        ("f8e4m3::from_f32(1e6)", 0x7E),
        ("f8e5m2::from_f32(1.125)", 0x3D),
        ("f8e5m2::from_f32(6.1e-5)", 0x03),
        ("f4e2m1::from_f32(1.75)", 0x3),
        ("f4e2m1::from_bits(0xfa).to_f8e4m3()", 0xB8),
        ("f32::from_bits(0x3f80_0001)", 0x3F800001),
    ],
)
def test_small_floats_round_as_the_sdks_do(tmp_path, number, bits):
    kernel = load_rust(crate(tmp_path, adding(f"{number}.to_bits() as i32")), "shift")
    np.testing.assert_array_equal(kernel(X), X + bits)
