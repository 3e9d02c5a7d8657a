"""Plain Rust that is easy to get wrong. Where there is a rustc, it checks the values written here."""

import numpy as np
import pytest

from rngd_jit import load_rust
from tests.rust.toolchain import Program, by_rustc, needs
from tests.rust.writing import HERE, X, adding, crate, refused_here

# What a block comes to, the block, and any items that it needs.
VALUES = {
    "a literal falls back to i32": (2, "let x = 1 << 31; if x > 0 { 1 } else { 2 }"),
    "code that never runs gives a type": (
        1,
        "let x = 1 << 31; if false { let _: u32 = x; } if x > 0 { 1 } else { 2 }",
    ),
    "a later round gives a type": (
        3,
        "let mut best = !0; for n in [5usize, 3, 9] { best = std::cmp::min(best, n) } best as i32",
    ),
    "a later product gives a type": (29, "let k = 0.29; let n = (k * 100.0) as i32; let _ = k * 2.0f32; n"),
    "a float falls back to f64": (28, "let k = 0.29; (k * 100.0) as i32"),
    "an index is a usize": (15, "let i = !0 >> 60; let _ = || [0; 16][i]; i as i32"),
    "a cast types only a bare literal": (
        -1,
        "let x = !0; ((x as i64) >> 40) as i32 + (!0 as u8 / 255) as i32 - 1",
    ),
    "the only impl gives a type": (
        255,
        "(!0).wide()",
        "trait W { fn wide(self) -> i32; } impl W for u8 { fn wide(self) -> i32 { self as i32 } }",
    ),
    "an associated type": (
        255,
        "let x = !0; let _: <P as T>::Out = x; x as i32",
        "struct P; trait T { type Out; } impl T for P { type Out = u8; }",
    ),
    "a bound gives a type": (
        1,
        "f::<P>()",
        "struct P; trait T { const N: u8; } impl T for P { const N: u8 = 1; } "
        "fn f<A: T>() -> i32 { let n = 1 << 7; (n > 0 && n > A::N) as i32 }",
    ),
    "a fragment is a place": (
        4,
        "let mut a = [1]; set!(a[0]); a[0]",
        "macro_rules! set { ($e:expr) => { $e = 4 }; }",
    ),
    "a default type": (255, "let p: P = P(!0); p.0 as i32", "struct P<T = u8>(T);"),
    "a const argument": (128, "f::<{ 1 << 7 }>()", "fn f<const N: u8>() -> i32 { N as i32 }"),
    "a discriminant": (255, "E::A as i32", "#[repr(u8)] enum E { A = !0 }"),
    "a hidden type that does not matter": (
        12,
        "let x = 3; if false { let _ = vec![x]; } (x * 4) as i32",
    ),
    "Into leaves the fallback": (256, "f(16 * 16)", "fn f<T: Into<i64>>(x: T) -> i32 { x.into() as i32 }"),
    "a const argument is not narrow": (
        256,
        "f::<{ 16 * 16 }>()",
        "fn f<const N: usize>() -> i32 { N as i32 }",
    ),
    "abs_diff is unsigned": (0, "3i32.abs_diff(10).saturating_sub(8) as i32"),
    "bits are counted in the type": (8 + 16, "((-1i8).count_ones() + 0u16.trailing_zeros()) as i32"),
    "rounding keeps infinity": (1, "(f32::INFINITY.round() == f32::INFINITY) as i32"),
    "powi rounds each product": (1076753432, "1.0001f32.powi(10000).to_bits() as i32"),
    "a literal is rounded once": (1, "(1.00000005960464477539062501f32 > 1.0) as i32"),
    "and so is a cast": (1, "(((1u64 << 60) + (1 << 36) + 1) as f32 > (1u64 << 60) as f32) as i32"),
    "a NaN differs from itself inside an array": (0, "let a = [f32::NAN]; (a == a) as i32"),
    "a guard sees each alternative": (1, "match (5, 0) { (n, _) | (_, n) if n == 0 => 1, _ => 2 }"),
    "a failed pattern binds nothing": (1, "let x = 1; 'a: { let (x, 0) = (2, 3) else { break 'a x }; x }"),
    "Ok is a pattern": (7, "match u8::try_from(7) { Ok(n) => n as i32, _ => 0 }"),
    "mut in a pattern copies": (1, "let mut p = (1,); let (mut x,) = &mut p; x += 1; p.0 + x - 2"),
    "a copied closure has its own state": (
        2,
        "let mut n = 0; let mut f = move || { n += 1; n }; f(); let mut g = f; f(); g()",
    ),
    "the right side runs first": (7, "let (mut a, mut i) = ([0; 3], 0); a[i] = { i = 2; 7 }; a[2]"),
    "a receiver is read first": (1, "let mut x = 1i32; x.min({ x = 5; 3 })"),
    "a struct's base runs last": (
        5,
        "let mut n = 1; P { a: { n = 5; 0 }, ..P { a: 0, b: n } }.b",
        "struct P { a: i32, b: i32 }",
    ),
    "a star goes one reference deep": (
        19,
        "let (mut a, mut b) = (1, 2); let mut r = &mut a; let s = &mut r; *s = &mut b; **s = 9; a * 10 + b",
    ),
    "a reference to a reference coerces": (
        9,
        "let mut a = 1; let mut r = &mut a; f(&mut r); a",
        "fn f(p: &mut i32) { let old = *p; *p = 8; *p += old; }",
    ),
    "a borrowed range is used up": (2, "let mut r = 0..9; (&mut r).take(2).count(); r.next().unwrap()"),
    "len uses nothing up": (
        4,
        "let a = [0; 3]; let mut r = a.iter(); r.next(); (r.len() + r.count()) as i32",
    ),
    "nor does it run a closure": (4, "(0..4).map(|n| 1 / n).len() as i32"),
    "break takes what follows": (-4, "(loop { break -1 }) + loop { break (1 + 2) * -1 }"),
    "and so does a range": (4, "let n = &3; (0..*n + 1).count() as i32"),
    "Rust's method hides a trait's": (
        3,
        "(-3i32).abs()",
        "trait A { fn abs(self) -> i32; } impl A for i32 { fn abs(self) -> i32 { 0 } }",
    ),
    "a fragment that is passed on is whole": (
        2,
        "outer!(1)",
        "macro_rules! inner { (1) => { 1 }; ($e:expr) => { 2 }; } "
        "macro_rules! outer { ($e:expr) => { inner!($e) }; }",
    ),
    "a glob brings only what may be seen": (
        2,
        "N",
        "mod a { pub mod b { pub(super) const N: i32 = 1; } } mod c { pub const N: i32 = 2; } "
        "use a::b::*; use c::*;",
    ),
    "a local type keeps its methods": (
        2,
        "f() + f()",
        "fn f() -> i32 { struct P; impl P { fn n(&self) -> i32 { 1 } } P.n() }",
    ),
}


@pytest.mark.parametrize("name", VALUES)
def test_the_reader_gives_the_value(tmp_path, name):
    value, *source = VALUES[name]
    np.testing.assert_array_equal(load_rust(crate(tmp_path, adding(*source)), "shift")(X), X + value)


@needs("rustc")
def test_rustc_gives_the_values(tmp_path):
    found = by_rustc([Program(*source) for _, *source in VALUES.values()], tmp_path)
    assert {name: found.get(n) for n, name in enumerate(VALUES)} == {
        name: each[0] for name, each in VALUES.items()
    }


@pytest.mark.parametrize(
    ("body", "items", "match"),
    [
        ("let x = 1 << 31; if false { host!(x); } (x > 0) as i32", "", "suffix"),
        ("let k = 0.29; if false { host(k); } (k * 100.0) as i32", "", "suffix"),
        ("let x = 200; let y = x + 100 - 100; let _: u8 = x; y as i32", "", "overflows u8"),
        ("let x = 100; if false { host!(x); } (x + 100) as i32", "", "suffix"),
        ("i32::MIN % -1", "", "overflows"),
        ("1.clamp(3, 2)", "", "out of order"),
        ("(0f32 / 0.0).to_bits() as i32", "", "NaN"),
        ("let _p = P; 1", "struct P; impl Drop for P { fn drop(&mut self) { panic!() } }", "impl Drop"),
        (
            "(P(1),).clone().0.0",
            "struct P(i32); impl Clone for P { fn clone(&self) -> P { P(2) } }",
            "`Clone` of its own",
        ),
        (
            "([P] == [P]) as i32",
            "struct P; impl PartialEq for P { fn eq(&self, _: &P) -> bool { false } }",
            "`PartialEq` of its own",
        ),
        (
            "P.f()",
            "struct P; impl P { fn f(&self) -> i32 { 1 } } trait T { fn f(self) -> i32; } "
            "impl T for P { fn f(self) -> i32 { 2 } }",
            "a choice among 2",
        ),
        ("let mut r = 0..9; r.by_ref().zip(0..2).count(); r.next().unwrap()", "", "`zip`"),
        (
            "mod a { pub const N: i32 = n!(); macro_rules! n { () => { 2 }; } } a::N",
            "macro_rules! n { () => { 1 }; }",
            "defined at both",
        ),
        (
            "let x = !0; if false { x << P; } x as i32",
            "struct P; impl std::ops::Shl<P> for u8 { type Output = u8; fn shl(self, _: P) -> u8 { 1 } }",
            "suffix",
        ),
        (
            "let a = f(); make!(f); a",
            "fn f() -> i32 { 1 } macro_rules! make { ($f:ident) => { fn $f() -> i32 { 3 } }; }",
            "declares `f` again",
        ),
        ("match [1, 2, 3] { [a, _b @ ..] => a, _ => 0 }", "", "@ .."),
        ("size_of::<&u8>() as i32", "", "size_of"),
        ("cfg!(debug_assertions) as i32", "", "how the crate is built"),
    ],
)
def test_what_cannot_be_vouched_for_is_refused(tmp_path, body, items, match):
    refused_here(tmp_path, f"{body} {HERE}", items, match)


def test_an_operand_has_the_type_that_its_step_takes(tmp_path):
    source = adding("0").replace("AddFxp, value", "AddFxp, (1 << 31) >> 30")
    np.testing.assert_array_equal(load_rust(crate(tmp_path, source), "shift")(X), X - 2)
