"""The Rust that each release compiles: an error under `sdk=`, and a warning under a crate's pin."""

import itertools
import warnings

import numpy as np
import pytest

from rngd_jit import CapacityError, ConstraintError, KernelError, KernelWarning, load_rust
from tests.rust.test_loops import BOOK, SOURCE
from tests.rust.writing import HERE, PRELUDE, crate

WRONG = "let _ = book.to_dm::<m![1 # 2], m![Row], m![Col, Col]>(&mut ctx.tdma);"
# A body, the releases that refuse it, those that do not, and what is said.
RULES = [
    ("#[unroll] for i in 0..2 { copy!(i, i); }", "0.6 0.7", "0.8 0.10", "there is no #[unroll]"),
    ("#[unroll] for i in 1..3 { copy!(i, i); }", "0.8 0.10", "", "only a loop over `0..N`"),
    ("#[unroll] for i in (0..3).rev() { copy!(i, i); }", "0.9", "", "only a loop over `0..N`"),
    ("#[unroll] for i in 0..0 { copy!(i, i); }", "0.8 0.10", "", "an empty range"),
    ("for i in 3..1 { copy!(i, i); }", "0.6 0.10", "", "an empty range"),
    (
        "#[unroll] for i in 0..2 {\n#[unroll] for j in 0..i + 1 { copy!(i, j); } }",
        "0.8",
        "",
        "make its counter",
    ),
    ("#[unroll] for i in 0..2 {\nfor j in 0..i + 1 { copy!(i, j); } }", "0.10", "", "make its counter"),
    ("let mut at = 0; for i in 0..2 { copy!(at, i); at += 2; }", "0.10", "0.6 0.9", "assign to a scalar"),
    ("let mut at = (0, 0); #[unroll] for i in 0..2 { copy!(at.1, i); at.1 = 2; }", "0.10", "0.9", "a scalar"),
    ("let twice = |n| 2 * n; copy!(twice(1), 0);", "0.6 0.9", "0.10", "cannot call a closure"),
    (
        f"if Page::SIZE > 4 {{ copy!(0, 0); }} else {{ {WRONG} }}",
        "0.6 0.9",
        "0.10",
        "both arms of a constant",
    ),
    ("for i in 0..2 { store(ctx, &load(ctx, [book, book][i], 0), out, 0); }", "0.7", "0.8", "an index into"),
    (
        "for i in 0..2 { store(ctx, &load(ctx, [book, book][if i > 0 { 0 } else { 1 }], 0), out, 0); }",
        "0.8 0.9",
        "0.10",
        "that an `if` chooses",
    ),
]
LEGAL = [
    "#[unroll] for i in 0..2 { #[unroll] for j in 0..3 { copy!(i, j); } for j in 0..2 { copy!(i, j); } }",
    "fn first(ctx: &mut Device, book: &Book, n: usize) { for i in 0..n { load(ctx, book, i); } }"
    "#[unroll] for i in 0..2 { first(ctx, book, 1); first(ctx, book, 2); }",
    "for i in 0..2 { let mut at = i; if i == 0 { at = 5; } copy!(at, i); }",
    "let mut x = load(ctx, book, 0); for i in 0..2 { x = add(ctx, &x, 1); } store(ctx, &x, out, 0);",
    f"#[unroll] for i in 0..2 {{ if i > 2 {{ {WRONG} }} }}",
]


@pytest.fixture
def paged(tmp_path):
    numbers = itertools.count()

    def kernel(body, sdk=None, pin=None, source=SOURCE):
        text = PRELUDE + source.replace("BODY", f"{body} {HERE}")
        if (sdk or pin) in ("0.8", "0.9", "0.10"):
            text = text.replace("&mut Context", "&mut Device")
        manifest = f'[dependencies]\nfuriosa-opt-std = "{pin}"' if pin else ""
        return load_rust(crate(tmp_path / f"crate{next(numbers)}", text, manifest), "paged", sdk=sdk)

    return kernel


def output(kernel):
    kernel(BOOK, out := np.zeros_like(BOOK))
    return out


@pytest.mark.parametrize(("body", "refusing", "taking", "message"), RULES, ids=[each[3] for each in RULES])
def test_a_rule_holds_in_its_own_releases(paged, body, refusing, taking, message):
    for sdk in refusing.split():
        with pytest.raises(ConstraintError) as caught:
            paged(body, sdk).trace()
        assert message in caught.value.message
        assert HERE in caught.value.location.text
    for sdk in taking.split():
        paged(body, sdk).trace()
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        pinned = output(paged(body, pin=refusing.split()[0]))
    assert [message in str(each.message) for each in said] == [True]
    np.testing.assert_array_equal(pinned, output(paged(body)))


@pytest.mark.parametrize("sdk", ["0.9", "0.10"])
@pytest.mark.parametrize("body", LEGAL)
def test_what_only_looks_like_a_broken_rule_is_taken(paged, body, sdk):
    paged(body, sdk).trace()


def test_the_arm_that_is_not_taken_leaves_no_trace(paged):
    body = "let mut at = 1; if Page::SIZE < 4 { at = 2; copy!(7, 7); } copy!(at, 0);"
    np.testing.assert_array_equal(output(paged(body, "0.9")), output(paged("copy!(1, 0);")))


@pytest.mark.parametrize(
    ("sdk", "remedy"), [("0.7", "which has #[unroll]"), ("0.8", "add #[unroll] to that loop")]
)
def test_a_changing_constant_is_an_error_under_a_named_release(paged, sdk, remedy):
    with pytest.raises(ConstraintError, match="would refuse this kernel; ") as caught:
        paged("for i in 0..2 { raise!(i, i as i32); }", sdk).trace()
    assert caught.value.message.endswith(remedy)


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("#[bound(4)] for i in 0..4 { copy!(i, i); }", "#[bound]"),
        ("ctx.per_cluster((), |_, _| ());", "per_cluster"),
        ("let _: SpmScalar<i32, m![1], m![2]> = todo!();", "SpmScalar"),
        ("SpmScalar::<i32, m![1], m![2]>::uniform(3);", "SpmScalar"),
        ("SpmScalar::uniform(3);", "SpmScalar"),
        ("SpmTensor::<i32, m![1], m![2], m![1 # 4], m![Col]>::zero();", "SpmTensor::zero"),
        ("book.to_spm(&mut ctx.tdma);", "HbmTensor::to_spm"),
        ("fn each(_: &mut ClusterContext<'_, Cpu>) {} each(ctx);", "ClusterContext"),
    ],
)
def test_the_development_line_is_refused_by_name(paged, body, name):
    with pytest.raises(KernelError, match="in no released SDK") as caught:
        paged(body, "0.10").trace()
    assert f"`{name}`" in caught.value.message
    assert HERE in caught.value.location.text


WITH_PARAMETER = """
pub struct Two<'a> { a: &'a Stored, b: &'a Stored }
#[device(chip = 1)]
pub fn paged(ctx: &mut Context, x: &Stored, out: &mut Stored,
    BODY
) {
    if WHEN { x.view().to_hbm_view(&mut ctx.tdma, out.view_mut()); }
}
"""


@pytest.mark.parametrize("parameter", ["y: [&Stored; 2]", "y: (&[Stored; 2],)", "y: &Two<'_>"])
def test_arrays_and_borrowed_structs_are_parameters_from_sdk_0_8(paged, parameter):
    source = WITH_PARAMETER.replace("WHEN", "true")
    paged(parameter, "0.8", source=source).trace()
    paged("y: Two<'_>", "0.7", source=source).trace()
    with pytest.raises(ConstraintError, match=r"needs SDK 0\.8") as caught:
        paged(parameter, "0.7", source=source).trace()
    assert HERE in caught.value.location.text


def test_a_plain_number_is_a_parameter_until_sdk_0_8(paged):
    source = WITH_PARAMETER.replace("WHEN", "n > 2")
    kernel = paged("n: u32", "0.7", source=source)
    for n in (2, 3):
        kernel(BOOK[0], out := np.zeros_like(BOOK[0]), n)
        np.testing.assert_array_equal(out, BOOK[0] * (n > 2))
    for sdk, remedy in (("0.8", "a const generic"), ("0.9", "&HbmScalar<u32>")):
        with pytest.raises(ConstraintError, match=remedy) as caught:
            paged("n: u32", sdk, source=source).trace()
        assert HERE in caught.value.location.text


def test_a_kernel_that_fits_only_unrolled_is_refused_under_a_named_release(paged):
    body = """axes![Long = 80_000]; type Big = DmTensor<i32, m![1], m![1 # 2], m![Row], m![Long]>;
        let mut early: Big = DmTensor::new(); early.view_mut().memset(1, &mut ctx.sub);
        let mut stored = HbmTensor::<i32, m![1], m![Row, Long]>::new();
        for i in 0..2 {
            if i == 0 { early.view().to_hbm_view(&mut ctx.tdma, stored.view_mut()); }
            else { let late: Big = stored.to_dm(&mut ctx.tdma); }
        }"""
    with pytest.warns(KernelWarning, match="fits only with its loops unrolled, so it is timed"):
        paged(body, pin="0.10").trace()
    with pytest.raises(CapacityError, match=r"needs #\[unroll\]"):
        paged(body, "0.10").trace()
    paged(body.replace("for i", "#[unroll] for i"), "0.10").trace()
