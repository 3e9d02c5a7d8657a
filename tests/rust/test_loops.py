"""A `for` is rolled unless it has `#[unroll]`. Any warning that a test does not ask for is an error."""

import itertools
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from rngd_jit import KernelError, KernelWarning, MappingError, load_rust
from rngd_jit.isa.control import For, If, Round
from rngd_jit.isa.instructions import Pass
from tests.rust.writing import PRELUDE, crate, line_of

BOOK = np.random.default_rng(0).integers(-1000, 1000, (8, 256, 8), dtype=np.int32)
PAGES = np.arange(8)
HERE = "/* here */"

# `copy` and `raise` take pages from `book` to `out`; `bump` changes one of `out`.
SOURCE = """
axes![Page = 8];
type Book = HbmTensor<i32, m![1], m![Page, Row, Col]>;
fn load(ctx: &mut Context, book: &Book, at: usize) -> Held {
    book.view().tile::<m![Page], 1, m![1 # 8, Row, Col]>(at).to_dm(&mut ctx.tdma)
}
fn store(ctx: &mut Context, x: &Held, out: &mut Book, at: usize) {
    x.view().to_hbm_view(&mut ctx.tdma, out.view_mut().tile::<m![Page], 1, m![1 #{!} 8, Row, Col]>(at));
}
#[device(chip = 1)]
pub fn paged(ctx: &mut Context, book: &Book, out: &mut Book) {
    macro_rules! copy { ($from:expr, $to:expr) => {{
        let x = load(ctx, book, $from); store(ctx, &x, out, $to);
    }} }
    macro_rules! raise { ($at:expr, $by:expr) => {{
        let x = load(ctx, book, $at); let x = add(ctx, &x, $by); store(ctx, &x, out, $at);
    }} }
    macro_rules! bump { ($at:expr, $by:expr) => {{
        let x = load(ctx, out, $at); let x = add(ctx, &x, $by); store(ctx, &x, out, $at);
    }} }
    BODY
}
"""


class Paged:
    """A kernel around a body. `out` starts as zeros."""

    def __init__(self, folder, body):
        self.lib = crate(folder, PRELUDE + SOURCE.replace("BODY", body))
        self.kernel = load_rust(self.lib, "paged")

    def run(self):
        out = np.zeros_like(BOOK)
        self.kernel(BOOK, out)
        return out

    def listed(self, kind):
        return [each for each in self.kernel.trace() if isinstance(each, kind)]

    @property
    def trips(self):
        return [each.counter.trips for each in self.listed(For)]

    def cycles(self, model="silicon"):
        return self.kernel.estimate(model).cycles

    def warning(self):
        with pytest.warns(KernelWarning, match="vendor's compiler would refuse") as caught:
            self.kernel.trace()
        [only] = caught
        return only


@pytest.fixture
def paged(tmp_path):
    numbers = itertools.count()
    return lambda body: Paged(tmp_path / f"crate{next(numbers)}", body)


def by_page(numbers):
    return np.reshape(numbers, (8, 1, 1))


def assert_equal(actual, expected):
    np.testing.assert_array_equal(actual, np.broadcast_to(expected, BOOK.shape))


def test_a_loop_is_listed_once_and_runs_every_round(paged):
    loop = paged(f"for i in 0..Page::SIZE {{ {HERE}\n raise!(i, 5); }}")
    assert_equal(loop.run(), BOOK + 5)
    assert (loop.trips, len(loop.listed(Pass))) == ([8], 1)
    assert loop.listed(For)[0].location.line == line_of(loop.lib, HERE)
    assert Counter(span.kind for span in loop.kernel.estimate().spans)["pass"] == 8


@pytest.mark.parametrize("model", ["silicon", "compiler"])
def test_rounds_cost_the_same_and_overlap_only_when_unrolled(paged, model):
    two, four, eight = (paged(f"for i in 0..{n} {{ raise!(i, 5); }}").cycles(model) for n in (2, 4, 8))
    assert eight - four == 2 * (four - two) > 0
    assert paged("#[unroll] for i in 0..8 { raise!(i, 5); }").cycles(model) < eight


@pytest.mark.parametrize(
    "body",
    [
        "#[unroll] for i in 0..8 { raise!(i, i as i32); }",
        "#[allow(unused)] #[unroll] 'pages: for i in 0..8 { raise!(i, i as i32); };",
        "#[cfg_attr(all(), unroll)] for i in 0..8 { raise!(i, i as i32); }",
        "macro_rules! all { ($i:ident, $b:block) => { #[unroll] for $i in 0..8 $b } }"
        "all!(i, { raise!(i, i as i32); });",
        "let mut i = 0; while i < 8 { raise!(i, i as i32); i += 1; }",
        "(0..8).for_each(|i| raise!(i, i as i32));",
    ],
)
def test_an_unrolled_loop_has_no_barrier_and_its_counter_is_a_constant(paged, body):
    loop = paged(body)
    assert_equal(loop.run(), BOOK + by_page(PAGES))
    assert (len(loop.listed(Pass)), loop.listed(For | Round)) == (8, [])


@pytest.mark.parametrize(
    ("outer", "inner", "trips", "passes"),
    [
        ("", "", [2, 4], 1),
        ("#[unroll]", "", [4, 4], 2),
        ("", "#[unroll]", [2], 4),
        (*["#[unroll]"] * 2, [], 8),
    ],
)
def test_unroll_expands_one_level_of_a_nest(paged, outer, inner, trips, passes):
    nest = paged(
        f"{outer} for i in 0..2 {{ {inner} for j in 0..4 {{ copy!(4 * i + j, 2 * j + i); "
        "bump!(2 * j + i, 1); } }"
    )
    assert_equal(nest.run(), BOOK[PAGES.reshape(2, 4).T.ravel()] + 1)
    assert (nest.trips, len(nest.listed(Pass))) == (trips, passes)


@pytest.mark.parametrize(
    ("index", "pages"),
    [
        ("7 - i", 7 - PAGES),
        ("i / 2 + i % 3", PAGES // 2 + PAGES % 3),
        ("(i << 1) & 7", PAGES << 1 & 7),
        ("(i >> 1) + (3 & i)", (PAGES >> 1) + (PAGES & 3)),
        ("(((i as i32 - 5) >> 1) + 3) as usize", (PAGES - 5 >> 1) + 3),
        ("((i as i32 - 5) & 3) as usize", PAGES - 5 & 3),
        ("i.min(5).max(2)", PAGES.clip(2, 5)),
        ("std::cmp::min(i, 7 - i)", np.minimum(PAGES, 7 - PAGES)),
        ("(-(i as i8) + 7) as usize", 7 - PAGES),
        ("(i as u64 * (1 << 60) / (1 << 61)) as usize", PAGES // 2),
        ("(i > 3) as usize + usize::from(i > 5)", np.add(PAGES > 3, PAGES > 5, dtype=int)),
        ("if i < 3 { i + 5 } else { i - 3 }", (PAGES + 5) % 8),
        ("if i > 0 && 8 / i > 2 { 7 } else { i }", [0, 7, 7, 3, 4, 5, 6, 7]),
        ("if (i > 2) == (i < 5) { 0 } else { i }", [0, 1, 2, 0, 0, 5, 6, 7]),
        ("if (i > 2) ^ (i < 5) { 0 } else { i }", [0, 0, 0, 3, 4, 0, 0, 0]),
        ("{ let mut at = (i, 1); at.0 += 3; (|n: usize| n % 8)(at.0) }", (PAGES + 3) % 8),
    ],
)
def test_arithmetic_on_the_counter_keeps_one_body(paged, index, pages):
    loop = paged(f"for i in 0..Page::SIZE {{ copy!({index}, i); }}")
    assert_equal(loop.run(), BOOK[pages])
    assert (loop.trips, loop.listed(Round)) == ([8], [])


@pytest.mark.parametrize(
    ("index", "pages"),
    [
        ("((i as i32 - 3) / 2 + 2) as usize", np.trunc((PAGES - 3) / 2).astype(int) + 2),
        ("((i as i32 - 3) % 3 + 2) as usize", np.fmod(PAGES - 3, 3) + 2),
        ("((i * 100) as u8 / 32) as usize", PAGES * 100 % 256 // 32),
        ("((i as u8) << 6) as usize / 32", (PAGES << 6) % 256 // 32),
        ("(i as f32 * 0.75) as usize", PAGES * 3 // 4),
        ("i & 5", PAGES & 5),
        ("i ^ 1", PAGES ^ 1),
        ("match i { 0 => 3, 1..=4 => i, _ => 0 }", [3, 1, 2, 3, 4, 0, 0, 0]),
    ],
)
def test_other_arithmetic_has_rusts_values_and_no_warning(paged, index, pages):
    assert_equal(paged(f"for i in 0..Page::SIZE {{ copy!({index}, i); }}").run(), BOOK[pages])


def test_an_if_on_the_counter_is_a_branch_of_the_one_body(paged):
    loop = paged("for i in 0..8 { if i < 2 { raise!(i, 1); } else if i % 2 == 0 { raise!(i, 2); } }")
    added = by_page([1, 1, 2, 0, 2, 0, 2, 0])
    assert_equal(loop.run(), np.where(added, BOOK + added, 0))
    assert (loop.trips, len(loop.listed(Pass))) == ([8], 2)
    assert loop.listed(If)
    assert Counter(span.kind for span in loop.kernel.estimate().spans)["pass"] == 5


@pytest.mark.parametrize(
    ("numbers", "pages"),
    [
        ("3..7", [3, 4, 5, 6]),
        ("2..=4", [2, 3, 4]),
        ("5..6", [5]),
        ("(0..4).rev()", [3, 2, 1, 0]),
        ("(1..8).step_by(3)", [1, 4, 7]),
        ("(0..8).step_by(3).rev()", [6, 3, 0]),
        ("(0..8).rev().step_by(3)", [7, 4, 1]),
        ("(0..8).skip(2).take(3).skip(0)", [2, 3, 4]),
    ],
)
def test_a_range_is_rolled_and_its_rounds_run_in_order(paged, numbers, pages):
    loop = paged(f"for i in {numbers} {{ copy!(i, i); copy!(i, 0); }}")
    expected = np.zeros_like(BOOK)
    expected[pages], expected[0] = BOOK[pages], BOOK[pages[-1]]
    assert_equal(loop.run(), expected)
    assert loop.trips == [len(pages)]


def test_a_range_may_start_below_zero(paged):
    loop = paged("for i in -3..5 { copy!((i + 3) as usize, (4 - i) as usize); }")
    assert_equal(loop.run(), BOOK[::-1])
    assert loop.trips == [8]


@pytest.mark.parametrize("header", ["for i in 0..0", "for i in 5..2", "#[unroll] for i in 0..0"])
def test_an_empty_loop_is_not_read_and_costs_nothing(paged, header):
    loop, without = paged(f"{header} {{ copy!(99, i); }} copy!(0, 0);"), paged("copy!(0, 0);")
    assert_equal(loop.run(), BOOK * by_page(PAGES == 0))
    assert loop.cycles() == without.cycles()


def test_a_loop_that_only_computes_a_constant_costs_nothing(paged):
    loop = paged("let mut sum = 0; for i in 0..4 { sum += [1, 2, 3, 4][i]; } raise!(0, sum);")
    assert_equal(loop.run(), (BOOK + 10) * by_page(PAGES == 0))
    assert loop.cycles() == paged("raise!(0, 10);").cycles()


@pytest.mark.parametrize(
    ("work", "added", "what", "line"),
    [
        ("raise!(i, i as i32);", PAGES, "an argument of `vector_fxp`", ".vector_fxp("),
        ("raise!(i, if i < 2 { 1 } else { 2 });", 1 + (PAGES > 1), "an argument of", ".vector_fxp("),
        ("raise!(i, match i { 0 => 1, _ => 2 });", 1 + (PAGES > 0), "an argument of", ".vector_fxp("),
        ("raise!(i, [4, 9][i % 2]);", [4, 9] * 4, "an index into this array", HERE),
        ("assert!(i < 8); raise!(i, 1);", [1] * 8, "the condition of `assert!`", HERE),
        ("if i > 8 { panic!() } raise!(i, 1);", [1] * 8, "the condition of a panic", HERE),
    ],
)
def test_a_counter_that_must_be_a_constant_warns_once_and_runs(paged, work, added, what, line):
    body = f"for i in 0..Page::SIZE {{\n {work} {HERE}\n }}"
    loop = paged(body)
    warning = loop.warning()
    assert (Path(warning.filename), warning.lineno) == (loop.lib, line_of(loop.lib, line))
    assert str(warning.message).startswith(what)
    assert f"loop at {loop.lib}:{line_of(loop.lib, 'for i in')}," in str(warning.message)
    assert str(warning.message).endswith("add #[unroll] to that loop")
    assert_equal(loop.run(), BOOK + by_page(added))
    assert_equal(paged(f"#[unroll] {body}").run(), BOOK + by_page(added))


@pytest.mark.parametrize("model", ["silicon", "compiler"])
def test_such_a_loop_is_timed_as_rolled(paged, model):
    loop = paged("for i in 0..8 { raise!(i, i as i32); }")
    loop.warning()
    assert loop.cycles(model) == paged("for i in 0..8 { raise!(i, 1); }").cycles(model)
    assert loop.cycles(model) > paged("#[unroll] for i in 0..8 { raise!(i, i as i32); }").cycles(model)


@pytest.mark.parametrize(("counter", "trips", "added"), [("i", [4, 4], PAGES // 4), ("j", [2], PAGES % 4)])
def test_only_the_loop_whose_counter_is_needed_is_blamed(paged, counter, trips, added):
    nest = paged(f"for i in 0..2 {{\n for j in 0..4 {{\n raise!(4 * i + j, {counter} as i32); }} }}")
    assert f":{line_of(nest.lib, f'for {counter} in')}," in str(nest.warning().message)
    assert_equal(nest.run(), BOOK + by_page(added))
    assert nest.trips == trips


@pytest.mark.parametrize(
    ("body", "added"),
    [
        ("for i in 0..4 { for j in 0..i { bump!(j, 1); } }", [3, 2, 1, 0, 0, 0, 0, 0]),
        ("for i in 0..4 { for j in 0..(i ^ 1) { bump!(j, 1); } }", [3, 2, 1, 0, 0, 0, 0, 0]),
        ("for i in 0..4 { let mut j = 0; while j < i { bump!(j, 1); j += 1; } }", [3, 2, 1, 0, 0, 0, 0, 0]),
        ("for i in 0..8 { if i == 3 { break; } bump!(i, 1); }", PAGES < 3),
        ("for i in 0..8 { if i == 1 { return; } bump!(i, 1); } bump!(7, 1);", PAGES < 1),
    ],
)
def test_a_loop_whose_end_moves_is_not_told_to_unroll(paged, body, added):
    loop = paged(body)
    assert str(loop.warning().message).endswith("guard the work with `if`")
    assert_equal(loop.run(), by_page(added))


@pytest.mark.parametrize("numbers", ["1..4", "(1..4).rev()", "[1, 2, 3]"])
def test_the_advice_asks_for_a_range_that_the_vendor_unrolls(paged, numbers):
    loop = paged(f"for i in {numbers} {{ bump!(0, i); }}")
    assert "a loop over `0..N`" in str(loop.warning().message)
    assert_equal(loop.run(), 6 * by_page(PAGES == 0))


@pytest.mark.parametrize(
    ("work", "added"),
    [
        ("match i { 0 => bump!(i, 1), _ => bump!(i, 2) }", 1 + (PAGES > 0)),
        ("if i % 2 == 1 { continue; } bump!(i, 1);", 1 - PAGES % 2),
        ("#[unroll] for j in 0..3 { if j >= i % 2 { bump!(i ^ 1, j as i32 + 1); } }", [5, 6] * 4),
        ("#[unroll] for j in 0..2 { if j == i % 2 { bump!(i ^ 1, j as i32 + 1); } }", [2, 1] * 4),
    ],
)
def test_rounds_that_take_other_paths_do_not_warn(paged, work, added):
    assert_equal(paged(f"for i in 0..Page::SIZE {{ {work} }}").run(), by_page(added))


def test_a_changing_constant_is_found_inside_an_unrolled_loop(paged):
    loop = paged("for i in 0..8 { #[unroll] for j in 0..2 { bump!(i, ((i ^ 1) * j) as i32); } }")
    loop.warning()
    assert_equal(loop.run(), by_page(PAGES ^ 1))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "let mut x = load(ctx, book, 0); for i in 0..8 { x = add(ctx, &x, 3); store(ctx, &x, out, i); }",
            BOOK[0] + 3 * by_page(PAGES + 1),
        ),
        (
            "let (mut a, mut b) = (load(ctx, book, 0), load(ctx, book, 1));"
            "for i in 0..8 { store(ctx, &a, out, i); std::mem::swap(&mut a, &mut b); }",
            BOOK[PAGES % 2],
        ),
        ("let mut at = 0; for i in 0..8 { copy!(at % 8, i); at += 3; }", BOOK[3 * PAGES % 8]),
        (
            "let mut at = 8; let mut next = || { at -= 1; at }; for i in 0..8 { copy!(next(), i); }",
            BOOK[::-1],
        ),
        (
            "let mut from = (0..8).map(|n| n / 2); for i in 0..8 { copy!(from.next().unwrap(), i); }",
            BOOK[PAGES // 2],
        ),
    ],
    ids=["tensor", "swap", "number", "closure", "iterator"],
)
def test_a_variable_is_carried_between_rounds_that_stay_apart(paged, body, expected):
    loop = paged(body)
    assert_equal(loop.run(), expected)
    assert len(loop.listed(Round)) == 8


def test_a_carried_number_warns_where_it_must_be_a_constant(paged):
    loop = paged("let mut by = 1; for i in 0..8 { raise!(i, by); by *= 2; }")
    assert loop.warning().lineno == line_of(loop.lib, ".vector_fxp(")
    assert_equal(loop.run(), BOOK + by_page(2**PAGES))


def test_a_tensor_made_before_the_loop_carries_data_in_one_body(paged):
    loop = paged(
        "let mut last = load(ctx, book, 7); for i in 0..8 { store(ctx, &last, out, i);"
        "book.view().tile::<m![Page], 1, m![1 # 8, Row, Col]>(i)"
        ".to_dm_view(&mut ctx.tdma, last.view_mut()); }"
    )
    assert_equal(loop.run(), np.roll(BOOK, 1, axis=0))
    assert loop.trips == [8]


@pytest.mark.parametrize(
    "body",
    [
        "for i in 0..9 { copy!(i, 0); }",
        "for i in 0..100_000 { copy!(i, 0); }",
        "#[unroll] for i in 0..9 { copy!(i, 0); }",
        "for i in 0..3 { for j in 0..3 { copy!(3 * i + j, 0); } }",
        "for i in 0..8 { if i > 6 { copy!(i + 1, 0); } }",
    ],
)
def test_a_tile_outside_its_tensor_is_refused_at_its_line(paged, body):
    loop = paged(body)
    with pytest.raises(MappingError, match="from 8 lies outside") as caught:
        loop.kernel.trace()
    assert caught.value.location.line == line_of(loop.lib, "(at).to_dm(")


def test_a_tile_need_not_fit_in_rounds_that_skip_it(paged):
    loop = paged("for i in 0..20 { if i >= 2 && i < 10 { copy!(i - 2, i - 2); } }")
    assert_equal(loop.run(), BOOK)
    assert loop.trips == [20]


@pytest.mark.parametrize(
    ("work", "message"),
    [
        ("copy!(i - 1, i);", "overflows usize"),
        ("copy!((i as i8 * 40 / 40) as usize, i);", "overflows i8"),
        ("copy!(i >> 64, i);", "shift by 64"),
        ("copy!(7 / (7 - i), i);", "divides by zero"),
        ("assert!(i < 7); copy!(i, i);", "panics"),
    ],
)
def test_a_panic_in_one_round_is_refused(paged, work, message):
    loop = paged(f"for i in 0..Page::SIZE {{\n {work} {HERE}\n }}")
    with pytest.raises(KernelError, match=message) as caught:
        loop.kernel.trace()
    assert caught.value.location.line == line_of(loop.lib, HERE)


def test_only_a_loop_with_one_body_may_be_long_and_the_refusal_says_why(paged):
    assert paged("for i in 0..100_000 { raise!(i & 7, 1); }").trips == [100_000]
    with pytest.raises(KernelError, match=r"`vector_fxp` at \S+ must be a constant.*16,384"):
        paged("for i in 0..100_000 { raise!(i & 7, i as i32); }").kernel.trace()
    with pytest.raises(KernelError, match=r"outer variable.*16,384"):
        paged("let mut at = 0; for _ in 0..100_000 { raise!(at % 8, 1); at += 1; }").kernel.trace()
