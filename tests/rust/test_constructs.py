import numpy as np
import pytest

from rngd_jit import KernelWarning, load_rust
from tests.rust.writing import X, adding, crate

# What a block comes to, the block, and the items that it needs.
CASES = {
    "literals": (1000 + 255 + 5 + 8, "1_000 + 0xff + 0b101 + 0o10i32", ""),
    "precedence": (2 + 3 * 4 - (1 << 3 | 1), "2 + 3 * 4 - (1 << 3 | 1)", ""),
    "division truncates": (-3 * 10 - 1, "-7 / 2 * 10 + -7 % 2", ""),
    "casts wrap": (44 - 1 + 2, "300i32 as u8 as i32 + 255u8 as i8 as i32 + 2.9f32 as i32", ""),
    "complement": (-6, "!5", ""),
    "integer methods": (4 + 9 + 8, "(13usize.div_ceil(4) + 9usize.max(2) + 2usize.pow(3)) as i32", ""),
    "constants in any order": (42, "A", "const A: i32 = B * 2; const B: i32 = 21;"),
    "const block": (16, "const { assert!(Col::SIZE == 8); 2 * Col::SIZE as i32 }", ""),
    "const fn": (
        24,
        "F",
        "const fn f(n: i32) -> i32 { if n < 2 { 1 } else { n * f(n - 1) } } const F: i32 = f(4);",
    ),
    "sizes": (256 + 64 * 10, "(Row::SIZE + <m![Row / 4, Col # 10]>::SIZE) as i32", ""),
    "mapping alias": (4096, "<m![{ Both }, 2]>::SIZE as i32", "type Both = m![Row, Col];"),
    "axis from a constant": (24, "Deep::SIZE as i32", "const N: usize = 8; axes![Deep = N * 3];"),
    "shadowing": (3, "let a = 1; let a = a + 2; { let a = 9; let _ = a; } a", ""),
    "tuples": (123, "let t = (1, (2, 3)); let (a, (b, _)) = t; a * 100 + b * 10 + t.1.1", ""),
    "struct": (
        12,
        "let b = 2; let p = P { a: 1, b }; let P { a, .. } = p; a * 10 + p.b",
        "struct P { a: i32, b: i32 }",
    ),
    "tuple struct": (7, "let p = P(3, 4); p.0 + p.1", "struct P(i32, i32);"),
    "method": (
        10,
        "P::new(5).twice()",
        "struct P { a: i32 } "
        "impl P { fn new(a: i32) -> Self { Self { a } } fn twice(&self) -> i32 { 2 * self.a } }",
    ),
    "arrays": (2 + 9 + 3, "let mut a = [2; 3]; a[1] = 9; a[0] + a[1] + a.len() as i32", ""),
    "arrays are copied": (1, "let a = [1, 2]; let mut b = a; b[0] = 5; a[0]", ""),
    "for": (6, "let mut s = 0; for i in 0..4 { s += i; } s", ""),
    "for, stepping back": (630, "let mut s = 0; for i in (0..7).step_by(3).rev() { s = s * 10 + i; } s", ""),
    "for over an array": (
        5 + 12,
        "let mut s = 0; for (i, v) in [4, 5, 6].iter().enumerate() { s += i as i32 * *v; } s",
        "",
    ),
    "break and continue": (
        4,
        "let mut s = 0; for i in 0..9 { if i == 2 { continue; } if i > 3 { break; } s += i; } s",
        "",
    ),
    "if": (2, "if Col::SIZE > 8 { 1 } else if Col::SIZE == 8 && !false { 2 } else { 3 }", ""),
    "short circuit": (2, "let zero = 0; if zero != 0 && 1 / zero > 0 { 1 } else { 2 }", ""),
    "match": (3, "match 7 { 0 | 1 => 1, n if n > 9 => 2, 2..=8 => 3, _ => 4 }", ""),
    "match on a constant": (2, "match 4 { K => 1, _ => 2 }", "const K: i32 = 3;"),
    "match on a tuple": (5, "match (true, 5) { (false, _) => 0, (true, n) => n }", ""),
    "return": (1, "f(3)", "fn f(n: i32) -> i32 { if n > 0 { return 1; } 2 }"),
    "mutable reference": (2, "let mut n = 1; bump(&mut n); n", "fn bump(n: &mut i32) { *n += 1; }"),
    "unsafe": (4, "unsafe { f() }", "unsafe fn f() -> i32 { 4 }"),
    "generics": (
        24,
        "f::<m![Col], { 1 + 2 }>()",
        "fn f<E: M, const N: usize>() -> i32 { (E::SIZE * N) as i32 }",
    ),
    "generics from a value": (
        256,
        "slices(&held)",
        "fn slices<D: Scalar, S: M, E>(_: &DmTensor<D, m![1], m![1 # 2], S, E>) -> i32 "
        "where E: M { S::SIZE as i32 }",
    ),
    "macro precedence": (9, "square!(1 + 2)", "macro_rules! square { ($x:expr) => { $x * $x }; }"),
    "macro arms": (
        12,
        "pick!(a) + pick!(b 10)",
        "macro_rules! pick { (a) => { 2 }; (b $n:literal) => { $n }; }",
    ),
    "macro repetition": (6, "sum!(1, 2, 3)", "macro_rules! sum { ($($x:expr),*) => { 0 $(+ $x)* }; }"),
    "macro of items": (
        8,
        "eight()",
        "macro_rules! def { ($f:ident, $t:ty) => { fn $f() -> $t { 8 } }; } def!(eight, i32);",
    ),
    "use": (
        12,
        "ten + TWO",
        "mod a { pub const TEN: i32 = 10; pub mod b { pub const TWO: i32 = super::TEN / 5; } } "
        "use a::{TEN as ten, b::*};",
    ),
    "globs in a cycle": (
        3,
        "a::B",
        "mod a { pub use super::b::*; } mod b { pub use super::a::*; pub const B: i32 = 3; }",
    ),
    "cfg": (
        2,
        'if cfg!(feature = "absent") { 0 } else { V }',
        '#[cfg(any(test, feature = "absent"))] const V: i32 = 1; #[cfg(all(not(test)))] const V: i32 = 2;',
    ),
    "size of a tensor": (256 * 8 * 4, "Stored::size() as i32", ""),
    "small integers": (-1, "i4::from_i32(15).to_i32()", ""),
    "into": (200, "200u8.into()", ""),
    "iterator adaptors": (4 + 16, "(1..9).filter(|n| n % 2 == 0).map(|n| n * n).take(2).sum()", ""),
    "fold": (1234, "[1, 2].iter().chain([3, 4].iter()).fold(0, |all, n| all * 10 + n)", ""),
    "an iterator is lazy": (
        2,
        "let mut calls = 0; for _ in (0..9).map(|_| calls += 1).take(2) {} calls",
        "",
    ),
    "an array's map is not": (3, "let mut calls = 0; let _ = [0; 3].map(|_| calls += 1); calls", ""),
    "swap": (21, "let mut a = [1, 2]; a.swap(0, 1); a[0] * 10 + a[1]", ""),
    "option": (
        5 * 2 + 7,
        "let mut o = Some(5); let first = o.take().map(|n| n * 2).unwrap(); first + o.unwrap_or(7)",
        "",
    ),
    "attributes on statements": (3, "let mut s = 0; #[unroll] for i in 0..3 { s += i; } s", ""),
    "fragments in a mapping": (
        64 + 4,
        "size!(Row, 4) + size!(Col, 1 + 1)",
        "macro_rules! size { ($a:ty, $n:expr) => { <m![{ $a } / { $n }]>::SIZE as i32 }; }",
    ),
    "a macro's variable is its own": (
        11,
        "let t = 1; plus_ten!(t)",
        "macro_rules! plus_ten { ($e:expr) => {{ let t = 10; $e + t }}; }",
    ),
    "a macro sees where it is defined": (
        21,
        "let a = 1; macro_rules! get { () => { a }; } let a = 2; a * 10 + get!()",
        "",
    ),
    "a macro assigns to a name it is given": (
        5,
        "make!(n); n",
        "macro_rules! make { ($v:ident) => { let $v = 5; }; }",
    ),
    "a macro's label is its own": (
        1,
        "let mut s = 0; 'a: for _ in 0..3 { s += 1; once!(break 'a); } s",
        "macro_rules! once { ($e:expr) => { 'a: for _ in 0..1 { $e } }; }",
    ),
    "a macro defined again": (
        12,
        "macro_rules! k { () => { 1 }; } let a = k!(); macro_rules! k { () => { 2 }; } a * 10 + k!()",
        "",
    ),
    "a macro writes a method": (
        4,
        "P(4).get()",
        "struct P(i32); macro_rules! getter { ($t:ty) => { impl $t { fn get(&self) -> i32 { self.0 } } }; } "
        "getter!(P);",
    ),
    "an item hides an outer variable": (2, "let f = 1; let _ = f; { fn f() -> i32 { 2 } f() }", ""),
    "a type's own method hides a trait's": (
        1,
        "P.f()",
        "struct P; trait T { fn f(&self) -> i32 { 2 } } impl T for P {} impl P { fn f(&self) -> i32 { 1 } }",
    ),
    "a renamed variant": (
        3,
        "match E::A(3) { Other(n) => n, _ => 0 }",
        "enum E { A(i32), B } use E::A as Other;",
    ),
    "a constant in lower case": (2, "match 4 { k => 1, _ => 2 }", "const k: i32 = 3;"),
    "a glob of constants": (3, "PI as i32", "use std::f32::consts::*;"),
    "an empty bound": (3, "f::<3>()", "fn f<const N: usize>() -> i32 where [(); N]: { N as i32 }"),
    "arithmetic on literals takes the type learnt later": (
        0,
        "let big = 16777216.0 + 1.0 + 1.0; let narrow: f32 = big; narrow as i32 - 16777216",
        "",
    ),
    "and so does a shift": (240, "let all = !0; let high = all << 4; let byte: u8 = high; byte as i32", ""),
    "and a tuple's member": (128, "let n = 3; let t: (u8, u8) = (n, n); (t.0 << 7) as i32", ""),
    "a const generic has its type": (250, "f::<5>()", "fn f<const N: u8>() -> i32 { !N as i32 }"),
    "max passes over NaN": (2, "f32::NAN.max(2.0) as i32", ""),
    "rounding": (-3 * 10 + 2, "((-2.5f32).round() * 10.0 + 2.9f32.trunc()) as i32", ""),
    "a method called by its path": (2 + 3, "usize::min(2, 9) as i32 + f32::sqrt(9.0) as i32", ""),
    "cmp": (24, "min(2, 9) * 10 + std::cmp::max(3, 4)", "use std::cmp::*;"),
    "mem": (
        921,
        "let (mut a, mut b) = (1, 2); std::mem::swap(&mut a, &mut b); "
        "let c = std::mem::replace(&mut a, 9); drop(c); a * 100 + c * 10 + b",
        "",
    ),
    "size_of": (8 + 2, "(size_of::<usize>() + std::mem::size_of::<i16>()) as i32", ""),
    "a scalar's bits": (16 + 1, "f::<bf16>() + i32::one()", "fn f<D: Scalar>() -> i32 { D::BITS as i32 }"),
    "try_into": (
        7,
        "let n: u8 = 7usize.try_into().unwrap(); if u8::try_from(256).is_ok() { 0 } else { n as i32 }",
        "",
    ),
    "an enum's number": (6, "E::A as i32 + E::C as i32", "enum E { A, B = 5, C }"),
    "matches": (1, "matches!(Some(3), Some(n) if n > 2) as i32 + matches!(8, 1 | 2) as i32", ""),
    "a long range, stepped": (38, "(0..151_936).step_by(4096).count() as i32", ""),
    "a long range's members": (1, "(1..=65_536).contains(&256) as i32", ""),
    "from_fn": (4, "let a: [usize; 3] = from_fn(|i| i * i); a[2] as i32", "use std::array::from_fn;"),
    "a slice is a place": (
        7,
        "let mut a = [0; 4]; set(&mut a[2..]); a[3]",
        "fn set(s: &mut [i32]) { s[1] = 7; }",
    ),
    "move copies": (12, "let mut n = 1; let f = move || n; n = 2; f() * 10 + n", ""),
    "assigning to nothing": (2, "let a; _ = 1; (a, _) = (2, 3); a", ""),
    "generics inside a mapping": (
        256 * 8,
        "sizes(x)",
        "fn sizes<A: AxisName, B: M>(_: &HbmTensor<i32, m![1], m![A, { B }]>) -> i32 "
        "{ (A::SIZE * B::SIZE) as i32 }",
    ),
    "a constant inside a mapping, through an alias": (
        2,
        "room(&held)",
        "type In<C> = DmTensor<i32, m![1], C, m![Row], m![Col]>; "
        "fn room<const N: usize>(_: &In<m![1 # { N }]>) -> i32 { N as i32 }",
    ),
    "a stream's type in full": (
        1,
        "let _: VectorBranchTensor<'_, { Tu::Main }, i32, m![1], m![1 # 2], m![Row], m![1], m![Col], i32, "
        "Fresh, { stage::VeOrder::IntraFirst }> = ctx.main.begin(held.view().clone())"
        ".fetch::<m![1], m![Col]>().collect::<m![1], m![Col]>()"
        ".vector_init().vector_intra_slice_tag(TagMode::Zero); 1",
        "",
    ),
    "a cloned iterator starts again": (
        54,
        "let r = (0..3).map(|i| i * 8); let mut s = 0; "
        "for _ in 0..2 { for o in r.clone() { s += o + 1; } } s",
        "",
    ),
    "a borrowed iterator goes on": (
        23,
        "let mut it = 0..5; for v in &mut it { if v == 1 { break; } } "
        "it.next().unwrap() * 10 + it.next().unwrap()",
        "",
    ),
    "zip writes through": (
        6,
        "let mut a = [1, 2]; for (w, v) in [3, 4].iter().zip(&mut a) { *v += w; } a[1]",
        "",
    ),
    "searches": (
        91,
        "let a = [4, 9, 2]; a.iter().max().unwrap() * 10 + a.iter().position(|n| *n == 9).unwrap() as i32",
        "",
    ),
    "chunks and windows": (
        34,
        "let mut a = [0; 5]; a.fill(1); (a.chunks(2).count() * 10 + a.windows(2).count()) as i32 * a[4]",
        "",
    ),
    "then": (12, "true.then(|| 10).unwrap() + false.then_some(1).unwrap_or(2)", ""),
    "a path names its trait": (
        1234,
        "<A as P<1>>::N * 1000 + <A as P<2>>::N * 100 + <A as Q>::N * 10 + A::N",
        "struct A; trait P<const K: u8> { const N: i32; } trait Q { const N: i32 = 3; } impl Q for A {} "
        "impl P<1> for A { const N: i32 = 1; } impl P<2> for A { const N: i32 = 2; } "
        "impl A { const N: i32 = 4; }",
    ),
    "into uses the crate's From": (
        1,
        "let k: K = 1.into(); match k { K::A => 1, _ => 2 }",
        "enum K { A, B } impl From<i32> for K { fn from(v: i32) -> K { if v == 1 { K::A } else { K::B } } }",
    ),
    "the context's fields": (1, "let Context { tdma, .. } = ctx; let _: Held = x.to_dm(tdma); 1", ""),
    "a trait on the context": (
        5,
        "ctx.five()",
        "trait Ext { fn five(&mut self) -> i32 { 5 } } impl Ext for Context {}",
    ),
    "bytes for a length": (16, "bf16::size_in_bytes_from_length(8) as i32", ""),
    "comments": (3, "/* é /* nested */ */ 1 + // two\n 2", ""),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.filterwarnings("ignore:this pass stops at")
def test_a_construct_has_rusts_meaning(tmp_path, name):
    value, body, items = CASES[name]
    np.testing.assert_array_equal(load_rust(crate(tmp_path, adding(body, items)), "shift")(X), X + value)


@pytest.mark.parametrize(
    ("use", "items"),
    [
        ("{ let u = t; add(ctx, &u, 0); }", ""),
        ("let _: Held = match 1 { _ => t };", ""),
        ("let _: Option<Held> = Some(t);", ""),
        ("W(t);", "struct W(Held);"),
        ("f(&t);", ""),
        ("w.take(t);", "impl P { fn take(&self, _: Held) {} }"),
        ("w.kept = t;", ""),
        ("late = t;", ""),
        ("alike(&held, &t);", "fn alike<T>(_: &T, _: &T) {}"),
    ],
)
def test_a_type_is_inferred_from_a_later_use(tmp_path, use, items):
    before = "let mut w = P { kept: x.to_dm(&mut ctx.tdma) }; let late: Held; let f = |_: &Held| ();"
    body = f"{before} let t = x.to_dm(&mut ctx.tdma); {use} 1"
    lib = crate(tmp_path, adding(body, "struct P { kept: Held } " + items))
    np.testing.assert_array_equal(load_rust(lib, "shift")(X), X + 1)


@pytest.mark.parametrize(
    "items",
    [
        "fn first(a: Held, _: &Held) -> Held { a }",
        "fn first<T>(a: T, _: &T) -> T { a }",
        "fn first<T: Into<U>, U>(a: T, _: &U) -> U { a.into() }",
    ],
)
def test_inference_keeps_pace_with_a_long_run_of_lets(tmp_path, items):
    layer = "let y = add(ctx, &held, 1); let held = first(add(ctx, &y, 1), &held);"
    lib = crate(tmp_path, adding("0", items).replace("let value", layer * 150 + "let value"))
    np.testing.assert_array_equal(load_rust(lib, "shift")(X), X + 300)


def test_a_second_name_for_an_address_is_warned_of(tmp_path):
    again = "for _ in 0..2 { let _ = unsafe { Held::from_addr(0x100) }; } 1"
    load_rust(crate(tmp_path, adding(again)), "shift").trace()
    with pytest.warns(KernelWarning, match="addresses are ignored"):
        load_rust(
            crate(tmp_path, adding("let _: Held = x.to_dm_at(&mut ctx.tdma, 0x100);" + again)), "shift"
        ).trace()


def test_a_file_needs_no_crate(tmp_path):
    (tmp_path / "alone.rs").write_text(adding("4"))
    np.testing.assert_array_equal(load_rust(tmp_path / "alone.rs", "shift")(X), X + 4)


def test_an_edit_is_seen(tmp_path):
    for value in (1, 2):
        np.testing.assert_array_equal(load_rust(crate(tmp_path, adding(value)), "shift")(X), X + value)
