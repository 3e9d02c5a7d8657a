"""Writes random Rust that is mostly well typed, and has few suffixes and few brackets."""

import re
import textwrap

from tests.rust.toolchain import Program

PRELUDE = """
use std::{cmp, mem};
fn bits(x: f64) -> u64 { if x.is_nan() { 1 } else { x.to_bits() } }
fn id<T>(x: T) -> T { x }
fn pick<T: Copy + PartialOrd>(a: T, b: T) -> T { if a < b { b } else { a } }
fn twice<T, F: FnMut(T) -> T>(x: T, mut f: F) -> T { let y = f(x); f(y) }
fn head<T>(mut items: impl Iterator<Item = T>) -> T { items.next().unwrap() }
fn first<T, I: IntoIterator<Item = T>>(items: I) -> T { items.into_iter().next().unwrap() }
fn put<T>(to: &mut T, x: T) { *to = x; }
fn wide<T: Into<i128>>(x: T) -> i128 { x.into() }
fn count<const N: u8>() -> u8 { N }
#[derive(Clone, Copy, PartialEq)] struct Pair<A, B = A> { a: A, b: B }
impl<A: Copy, B> Pair<A, B> {
    fn new(a: A, b: B) -> Self { Self { a, b } }
    fn get(&self) -> A { self.a }
    fn set(&mut self, a: A) { self.a = a; }
    fn with(mut self, a: A) -> Self { self.a = a; self }
}
#[derive(Clone, Copy, PartialEq)] enum Either<T> { Left(T), Right { it: T }, Neither }
impl<T> Either<T> { fn or(self, keep: bool, x: T) -> Self { if keep { self } else { Self::Left(x) } } }
#[derive(Clone, Copy)] #[repr(u8)] enum Code { A = 1 << 7, B, C = !0 }
struct Byte(u8);
type Both<T> = (T, T);
trait Half { fn half(self) -> Self; }
impl Half for u16 { fn half(self) -> u16 { self / 2 } }
const MASK: u32 = !0 << 4;
macro_rules! larger { ($a:expr, $b:expr) => {{ let (x, y) = ($a, $b); if x > y { x } else { y } }}; }
macro_rules! total { ($first:expr $(, $rest:expr)*) => { $first $(+ $rest)* }; }
macro_rules! declare { ($name:ident = $value:expr) => { let $name = $value; }; }
macro_rules! kind {
    (1) => { 1 }; ($it:ident) => { 2 }; ($it:literal) => { 3 }; ($it:tt) => { 4 }; ($it:expr) => { 5 };
}
macro_rules! passed { ($it:expr) => { kind!($it) }; }
"""
INTEGERS = ["i8", "u8", "i16", "u16", "i32", "i32", "i32", "u32", "i64", "u64", "usize", "isize", "i128"]
FLOATS = ["f32", "f32", "f64"]


def _lines(text):
    return textwrap.dedent(text).strip().splitlines()


# `$T` is an expression of the wanted type, and `$U` one of another. `$I`, `$F`, `$B` and `$Z` are an
# integer, a float, a bool and a usize. `$R` is a `$T` whose type is known in time for a method. `$t` and `$u`
# are the types' names, `$L` is a literal, `$n` a small one, `$S` a shift and `$o` an operator. `$T<x>` may
# use `x`, which has the wanted type.
ANY = _lines("""
    if $B { $T } else { $T }
    if $B { $T } else if $B { $T } else { $T }
    { let x = $T; $T<x> }
    { let x = $T; let y = $T<x>; $T<x y> }
    { let x = $T; if $B<x> { $T } else { $T } }
    { let x = $T; let y = $B<x>; let _: $t = x; if y { $T } else { $T } }
    { let x = $T; let y = x as $u; if false { let _: $t = x; } y as $t }
    { let x = $T; let y = (x $o $L) as $u; let _ = || x $o $R; y as $t }
    { let x = $T; let y = x as $u; let _ = [x, $R]; y as $t }
    { let x; x = $T; $T<x> }
    { let mut x = $T; x $o= $T<x>; x }
    { let mut x = $T; let y = x $o { x = $T; $T<x> }; y $o x }
    { let mut x = $T; x $o= { x = $T; $T }; x }
    { let mut x: $t = $T; x.min({ x = $T; $T }) }
    { let (mut x, mut y) = ($T, $T); (x, y) = (y, $T<x>); x $o y }
    { let (mut x, mut y) = ($T, $T); mem::swap(&mut x, &mut y); mem::replace(&mut x, $T) $o y }
    { let mut x = $T; put(&mut x, $T); x }
    { let mut x = $T; let r = &mut x; *r $o= $T; x }
    { let (mut x, mut y) = ($T, $T); let mut r = &mut x; let s = &mut r; *s = &mut y; **s = $T; x $o y }
    { let (mut x, y) = ($T, $T); let mut r: &_ = &mut x; r = &y; let z = *r; x $o z }
    { let mut p = ($T, $T); let (mut x, y) = &mut p; x = $T; *y = x; p.0 $o p.1 }
    { let (mut a, mut i) = ([$T, $T, $T], 0); a[i] = { i = 2; $T }; a[0] $o a[2] }
    { let (mut a, mut i) = ([$T, $T, $T], 0); a[i] $o= { i = 1; $T }; a[0] $o a[1] }
    { let mut a = [$T; 3]; let b = a; a[1] = $T; a[1] $o b[1] }
    { let mut a = [$T, $T]; for x in &mut a { *x $o= $T; } a[1] }
    { let mut a = [$T, $T]; let r = &mut a; for x in r.into_iter() { *x = $T; } a[0] }
    { let mut a = [$T, $T, $T]; a.swap(0, 2); a[1..].fill($T); a[0] $o a[2] }
    { let mut a = [$T, $T]; for (x, y) in a.iter_mut().zip([$T]) { *x = y; } a[0] $o a[1] }
    { let [x, .., y] = [$T, $T, $T]; $T<x y> }
    { let mut x = $T; for y in [$T, $T] { x = $T<x y>; } x }
    { let mut x = $T; for i in 0..$n { if i == $n { continue; } x $o= i as $t; } x }
    { let (mut x, mut i) = ($T, 0); while i < $n { i += 1; x = $T<x>; } x }
    { let mut i = 0; loop { i += 1; if i > $n { break $T; } } }
    loop { break $T $o $T }
    'a: { if $B { break 'a $T; } $T }
    (|| { if $B { return $T; } $T })()
    { let f = |x| $T<x>; f($T) }
    { let f = |x: $t, y| -> $t { $T<x y> }; f($T, $T) }
    { let mut x = $T; let f = move || x; x = $T; f() $o x }
    { let mut x = $T; let mut f = move || { x $o= $L; x }; f(); let mut g = f; f(); g() $o x }
    { let mut x = $T; let mut f = move |y| { x $o= y; x }; twice($T, f) $o twice($T, &mut f) $o f($T) }
    { let mut x = $T; let mut f = || x $o= $L; f(); f(); x }
    { fn f(x: $t) -> $t { x $o $L } f($T) }
    { const K: $t = $L $o $L; K }
    [$T, $T, $T][$Z % 3]
    ($T, $U).0
    ($U, ($T,)).1.0
    [$T, $T].map(|x| $T<x>)[1]
    [$T, $T].iter().fold($T, |x, &y| $T<x y>)
    [$T, $T].iter().sum::<$t>()
    [$T, $T].into_iter().filter(|&x| $B<x>).product::<$t>()
    [$T, $T].iter().copied().skip($n).sum::<$t>()
    [$T, $T].into_iter().chain([$T]).rev().step_by(2).last().unwrap()
    [$T, $T, $T].chunks(2).map(|c| c[0]).last().unwrap()
    [$T, $T].get($n).copied().unwrap_or($T)
    std::array::from_fn::<_, 3, _>(|i| i as $t $o $T)[2]
    Some($T).map(|x| $T<x>).unwrap_or($T)
    $B.then(|| $T).map_or($T, |x| $T<x>)
    { let mut o = None; if $B { o = Some($T); } o.take().unwrap_or_else(|| $T) }
    { let (mut x, mut o) = ($T, None); *o.as_mut().unwrap_or(&mut x) = $T; o = Some(x); o.unwrap() }
    if let Some(x) = $B.then_some($T) { $T<x> } else { $T }
    { let x = $T; 'b: { let (x, true) = ($T, $B) else { break 'b x }; x } }
    match ($T, $T) { (x, _) | (_, x) if $B<x> => x, _ => $T }
    match ($T, $T, $T) { (x, _, _) | (_, x, _) | (.., x) if $B<x> => $T<x>, (_, y, ..) => y }
    match [($T, $T); 2] { [(x, _) | (_, x), (y, _) | (_, y)] if x != y => x $o y, _ => $T }
    match (Either::Right { it: $T }).or($B, $T) { Either::Left(x) | Either::Right { it: x } => x, _ => $T }
    match $I { 0 => $T, 1..=5 | 7 => $T, 100.. => $T, _ => $T }
    Pair { a: $T, b: $U }.a
    Pair::new($T, $U).with($T).get()
    Pair::<$t>::new($T, $T).b
    { let mut p = Pair::new($T, $T); p.set($T); p.with($T); let Pair { a: x, b: y } = p; $T<x y> }
    { let mut x = $T; let p = Pair { a: { x = $T; x }, ..Pair::new(x, x) }; p.a $o p.b }
    { let p: Both<_> = ($T, $T); p.1 }
    id($T)
    id::<$t>($T)
    pick($T, $T)
    twice($T, |x| $T<x>)
    head([$T, $T].into_iter())
    first([$T, $T])
    larger!($T, $T)
    total!($T, $T, $T)
    { declare!(x = $T); $T<x> }
    { let x = $T; assert!($B<x> || $B); x }
    *&$T
    $T.clone()
    $R.min($T)
    $t::max($T, $T)
    $R.clamp($T, $T)
    $U as $t
    $U as $t
    $U as $u as $t
    $L as $u as $t
    { let x: $t = $U as _; x }
""")
OF_INTEGERS = _lines("""
    !$T
    !$T
    $T << $S
    $T << $S
    $T >> $S
    !0 >> $S
    { let mut x = $T; x <<= $S; x }
    $B as $t
    cmp::min($T, $T)
    { let mut x = !0; for y in [$R, $T] { x = cmp::min(x, y); } x }
    *[$T, $T].iter().max().unwrap()
    { let mut a = [$T, $T]; *a.iter_mut().min().unwrap() = $T; a[0] ^ a[1] }
    ($n..$n).map(|x| $T<x>).min().unwrap_or($T)
    { let n = &$n; (-$n..*n + 1).count() as $t }
    ($n..=$n).sum::<$t>()
    { let mut r = $n..$n; r.next(); if r.is_empty() { $T } else { r.next().unwrap() } }
    { let mut r = 0..9; let x = (&mut r).take($n).count() as $t; x + r.next().unwrap() }
    { let a = [$T; 4]; let mut r = a.iter(); r.next(); (r.len() + r.count()) as $t }
    (0..$n).rev().enumerate().position(|(i, x)| i > x).unwrap_or($Z) as $t
    $R.pow($n)
    $R.abs_diff($T) as $t
    $R.abs_diff($T).saturating_sub($n) as $t
    $R.rem_euclid($T)
    $R.isqrt()
    $R.ilog2() as $t
    $R.count_ones() as $t
    $R.trailing_zeros() as $t
    $R.wrapping_add($T)
    $R.wrapping_sub($T)
    $R.wrapping_mul($T)
    $R.saturating_add($T)
    $R.saturating_sub($T)
    $R.saturating_mul($T)
    $t::try_from($I).unwrap_or($T)
    match $t::try_from($I) { Ok(x) => x, _ => $T }
    i128::from($T) as $t
    { let x: i128 = $T.into(); x as $t }
    u8::from(!$n) as $t
    wide($T) as $t
    Byte(!$n << $n).0 as $t
    (!$n).half() as $t
    count::<{ !$n >> 1 }>() as $t
    (MASK >> $S) as $t
    [Code::A, Code::B, Code::C][$Z % 3] as $t
    (!$t::BITS >> $S) as $t
    mem::size_of::<$u>() as $t
    passed!($T)
    kind!($T)
    $t::MAX
    $t::MIN
""")
OF_SIGNED = ["-$T", "-$T", "$R.abs()"]
OF_UNSIGNED = _lines("""
    $R.div_ceil($T)
    $R.next_multiple_of($T)
    $R.next_power_of_two()
    $R.is_power_of_two() as $t
    $R.is_multiple_of($T) as $t
""")
OF_FLOATS = [
    *OF_SIGNED,
    *(
        f"$R.{name}()"
        for name in [
            "sqrt",
            "recip",
            "round",
            "trunc",
            "floor",
            "ceil",
            "exp",
            "exp2",
            "ln",
            "log2",
            "log10",
            "sin",
            "cos",
            "tanh",
        ]
    ),
    *(f"$t::{name}" for name in ["INFINITY", "NEG_INFINITY", "NAN", "MAX", "MIN", "EPSILON", "MIN_POSITIVE"]),
    *(
        f"std::$t::consts::{name}"
        for name in ["PI", "E", "LN_10", "LOG2_E", "LOG10_E", "FRAC_1_SQRT_2", "FRAC_2_SQRT_PI"]
    ),
    *_lines("""
        $R.powi($n)
        $R.powi(-$n)
        $R.powi($I as i32)
        $R.powf($T)
        $R.rem_euclid($T)
        $t::from_bits($R.to_bits() ^ $n)
        f64::from($T) as $t
        f32::from($T) as $t
        $I as $t
    """),
]
OF_BOOLS = _lines("""
    $T < $T
    $T <= $T
    $T > $T
    $T > $T
    $T >= $T
    $T == $T
    $T != $T
    !$B
    $B && $B || $B
    $B ^ $B
    $B < $B
    ($T, $U) == ($T, $U)
    { let a = [$T]; a == a }
    Some($T) != Some($T)
    Pair::new($T, $T) == Pair::new($T, $T)
    [$T, $T].contains(&$T)
    [$T, $T].iter().any(|&x| $B<x>)
    ($n..$n).contains(&$n)
    matches!($I, 0 | 2..=9)
    ($F as f32).is_finite()
""")
_FRACTIONS = (
    "0.0 0.1 0.29 0.5 1.0 1.0001 2.5 3.0 7.7 100.0 1e-3 1e-40 16777217.0 3e38 1.00000005960464477539062501"
)
_HOLE = re.compile(r"\$(\w)(?:<([a-z ]+)>)?")
_ATOM = re.compile(r"\w+(\.\d\w*)?")


class Writer:
    def __init__(self, random):
        self._random = random

    def program(self):
        kind = self._number()
        body = self._expression(kind, self._random.choice([1, 2, 2, 3]), {})
        return Program(f"let it = {body}; " + ("bits(it as f64)" if kind in FLOATS else "it"))

    def _number(self):
        return self._random.choice(INTEGERS + FLOATS * 2)

    def _literal(self, kind, suffixes=0.15):
        random = self._random
        if kind == "bool":
            return random.choice(["true", "false"])
        suffix = kind * (random.random() < suffixes)
        if kind in FLOATS:
            return random.choice(_FRACTIONS.split()) + suffix
        bits = (64 if "size" in kind else int(kind[1:])) - (kind[0] == "i")
        bits = bits if suffix else min(bits, 31)
        edges = [(1 << bits) - 1, 1 << bits - 1, random.getrandbits(bits)]
        number = random.choice(edges) if random.random() < 0.15 else random.randint(0, 12)
        return random.choice(["{}", "{}", "{}", "{:#x}", "{:#_b}"]).format(number) + suffix

    def _sign(self, kind):
        return self._random.choice("+-*/%" if kind in FLOATS else "+++**-/%&^^||")

    def _expression(self, kind, depth, names):
        random = self._random
        if depth <= 0 or random.random() < 0.2:
            usable = [name for name, its in names.items() if its == kind]
            if usable and random.random() < 0.7:
                return random.choice(usable)
            if kind == "bool" and names and depth >= -1:
                name, its = random.choice([*names.items()])
                return f"{name} {random.choice(['>', '==', '<='])} {self._literal(its)}" if its else "true"
            if kind in INTEGERS and random.random() < 0.2:
                return self._filled(random.choice(["!$n", "1 << $S", "$n << $S"]), kind, 0, {})
            return self._literal(kind)
        if kind == "bool":
            kinds = [each for each in names.values() if each]
            return self._filled(
                random.choice(OF_BOOLS), random.choice(kinds or [self._number()]), depth, names
            )
        if random.random() < 0.15:
            signs = (f" {self._sign(kind)} $T" for _ in range(random.randint(1, 3)))
            return self._filled("$T" + "".join(signs), kind, depth, names)
        special = (
            OF_FLOATS if kind in FLOATS else OF_INTEGERS + (OF_SIGNED if kind[0] == "i" else OF_UNSIGNED)
        )
        return self._filled(random.choice(random.choice([ANY, special])), kind, depth, names)

    def _filled(self, template, kind, depth, names):
        random, other = self._random, self._number()
        # A template's own variables hide those around it.
        names = {name: its for name, its in names.items() if not re.search(rf"\b{name}\b", template)}

        def fill(hole):
            letter, inner = hole[1], names | dict.fromkeys((hole[2] or "").split(), kind)
            words = {"t": kind, "u": other, "n": random.randint(0, 5), "o": self._sign(kind)}
            if letter in words:
                return str(words[letter])
            if letter == "S":
                return str(
                    random.choice(
                        [
                            0,
                            1,
                            3,
                            7,
                            7,
                            15 if kind[1:] != "8" else 6,
                            31 if kind[1:] not in ("8", "16") else 5,
                        ]
                    )
                )
            if letter == "L" or (letter == "R" and random.random() < 0.4):
                return self._literal(kind, 1 if letter == "R" else 0.15)
            kinds = {
                "U": other,
                "B": "bool",
                "Z": "usize",
                "I": random.choice(INTEGERS),
                "F": random.choice(FLOATS),
            }
            text = self._expression(kinds.get(letter, kind), depth - 1, inner)
            if letter == "R":
                return f"id::<{kind}>({text})"
            is_apart = re.search(r"([(\[,]|[^=!<>]=|=>) ?$", template[: hole.start()]) and template[
                hole.end() :
            ][:1] in list("),;]")
            is_prefixed = text[0] in "!-" and _ATOM.fullmatch(text[1:]) and template[hole.end() :][:1] != "."
            return text if is_apart or is_prefixed or _ATOM.fullmatch(text) else f"({text})"

        return _HOLE.sub(fill, template)
