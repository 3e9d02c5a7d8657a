import pytest

from rngd_jit import ConstraintError, KernelError, MappingError, load_rust
from tests.rust.writing import HERE, LIB, adding, crate, line_of, refused, refused_here


@pytest.mark.parametrize(
    ("body", "match", "kind"),
    [
        ("x.to_dm::<m![1 # 2], m![Row], m![1]>(&mut ctx.tdma);", "would drop Col", MappingError),
        ("let _ = <m![Row / 3]>::SIZE;", "3", MappingError),
        (
            "ctx.main.begin(held.view())\n.fetch::<m![1], m![Col]>()\n.collect::<m![2], m![Col]>();",
            "the time of collect",
            MappingError,
        ),
        (
            "x.to_dm::<m![1 # 2], m![Row / 2], m![Row % 2, Col]>(&mut ctx.tdma);",
            "in Rust m![Row / 2 # 256]",
            ConstraintError,
        ),
    ],
)
def test_a_broken_rule_names_its_rust_line(tmp_path, body, match, kind):
    refused_here(tmp_path, f"{body} {HERE}\n1", "", match, kind)


@pytest.mark.parametrize(
    ("body", "match"),
    [
        ("async { 1 }.await", "await"),
        ('std::fs::remove_file("x"); 1', "fs"),
        ('include!("other.rs")', "include"),
        ("missing + 1", "missing"),
        ("held.polish(); 1", "polish"),
        ("1 / (Col::SIZE as i32 - 8)", "zero"),
        ("[1, 2][2]", "2"),
        ('assert!(Col::SIZE == 9, "nine columns"); 1', "nine columns"),
        ("let = ; 1", "parsed"),
        ("struct P; ctx.main.begin(P); 1", "not a `P`"),
        ("ctx.main.begin(|| 1); 1", "not a closure"),
        ("ctx.main.begin(add); 1", "not the function `add`"),
        ("let _ = FxpBinaryOp::Add; 1", "it has AddFxp, AddFxpSat"),
        ("let _: Held = x.to_dm(&mut ctx.tdma, 0); 1", "1 more argument than"),
        (
            "struct A; trait P { const N: i32 = 1; } impl P for A {} impl A { const N: i32 = 2; } "
            "fn f<T: P>() -> i32 { T::N } f::<A>()",
            "<T as Trait>",
        ),
        ("struct P { a: i32 } let P { ref mut a } = P { a: 1 }; 1", "ref mut"),
        (
            "struct P; impl PartialEq for P { fn eq(&self, _: &P) -> bool { false } } (P == P) as i32",
            "PartialEq",
        ),
        ("fn f<A: M>(_: &HbmTensor<i32, m![1], m![{ A }, { A }]>) {} f(x); 1", "Row"),
        ("add(ctx, &held); 1", "3"),
        ("let _: DmTensor<i8, m![1], m![1 # 2], m![Row], m![Col]> = held; 1", "i8"),
    ],
)
def test_what_is_not_understood_is_refused_by_name_at_its_line(tmp_path, body, match):
    refused_here(tmp_path, f"{body} {HERE}", "", match)


def test_a_fault_in_a_helper_names_the_helpers_line(tmp_path):
    refused_here(tmp_path, "f()", f"fn f() -> i32 {{ missing }} {HERE}", "missing")


def test_a_fault_in_a_helper_names_the_calls_that_led_to_it(tmp_path):
    lib = crate(tmp_path, adding("outer()", "fn f() -> i32 { missing }\nfn outer() -> i32 { f() + 0 }"))
    calls = [f"  called from {lib}:{line_of(lib, text)}" for text in ("f() + 0", "  outer()")]
    assert str(refused(lib, "missing")).splitlines()[2:] == calls


@pytest.mark.parametrize(
    "items",
    ['const _: () = assert!(Col::SIZE == 9, "too narrow");', '#[cfg(unix)] compile_error!("too narrow");'],
)
def test_what_stops_the_crate_from_compiling_stops_the_kernel(tmp_path, items):
    refused_here(tmp_path, "1", f"{items} {HERE}", "too narrow")


def test_a_type_that_nothing_fixes_is_not_guessed(tmp_path):
    refused_here(tmp_path, f"let _unused = x.to_dm(&mut ctx.tdma); {HERE}\n1", "", "to_dm")


@pytest.mark.parametrize(
    ("body", "items"),
    [
        ("f(0)", "fn f(n: i32) -> i32 { f(n + 1) }"),
        ("A", "const A: i32 = B; const B: i32 = A;"),
        ("<T>::SIZE as i32", "type T = m![{ T }];"),
        ("again!()", "macro_rules! again { () => { again!() }; }"),
        ("1", "macro_rules! again { () => { again!(); }; } again!();"),
        ("grow!(1)", "macro_rules! grow { ($($x:tt)*) => { grow!($($x)* $($x)*) }; }"),
        ("for _ in 0..u64::MAX {} 1", ""),
        ("loop {}", ""),
        ("let a = [[[0; 9999]; 9999]; 9999]; (a == [[[0; 9999]; 9999]; 9999]) as i32", ""),
        ("(" * 5000 + "1" + ")" * 5000, ""),
        ("<m![" + "[" * 5000 + "Col" + "]" * 5000 + "]>::SIZE as i32", ""),
        ("[0; 1 << 40][0]", ""),
        ("1 << (1u64 << 40)", ""),
    ],
    ids=lambda text: text[:24],
)
def test_a_runaway_meets_a_limit(tmp_path, body, items):
    error = refused(crate(tmp_path, adding(body, items)), "limit|itself|overflow|more than|deep")
    assert error.location.file.endswith("lib.rs")


def test_nested_loops_are_refused_before_they_run(tmp_path):
    refused_here(
        tmp_path, f"for _ in 0..999 {{ for _ in 0..999 {{ panic!() }} }} 1 {HERE}", "", "998,001 rounds"
    )


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_nothing_outside_the_crate_is_read(tmp_path, way):
    outside = tmp_path / "outside.rs"
    outside.write_text("pub const N: i32 = 1;")
    attribute = {"relative": '#[path = "../../outside.rs"]', "absolute": f'#[path = "{outside}"]', "link": ""}
    lib = crate(tmp_path / "crate", adding("other::N", f"{attribute[way]} mod other;"))
    if way == "link":
        lib.with_name("other.rs").symlink_to(outside)
    assert "outside" in refused(lib, None).message.replace("outside.rs", "").replace(str(tmp_path), "")


def test_a_missing_module_is_named(tmp_path):
    refused(crate(tmp_path, adding("other::N", "mod other;")), "other")


def test_a_generic_device_function_needs_its_arguments(tmp_path):
    refused(crate(tmp_path, adding("1").replace("fn shift(", "fn shift<A: AxisName>(")), "generic")


def test_a_name_that_two_modules_share_must_be_qualified(tmp_path):
    lib = crate(tmp_path, "mod a; mod b;", a=adding("1"), b=adding("2"))
    assert "b::shift" in refused(lib, "a::shift").message


@pytest.mark.parametrize(
    ("arguments", "match"),
    [
        ((LIB, "afine"), "affine"),
        ((LIB, "affine", ["twise"]), "twise"),
        ((LIB.with_name("absent.rs"), "affine"), "absent.rs"),
        ((LIB, 3), "3"),
        ((None, "affine"), "None"),
    ],
)
def test_wrong_arguments(arguments, match):
    with pytest.raises(KernelError, match=match):
        load_rust(*arguments)
