"""How the reader's work grows with its input, and the limits that stop it."""

import sys

import pytest

from rngd_jit import load_rust
from tests.rust.writing import adding, crate, refused


def lines(text, count):
    """`@` is each line's number, and `^` the next one's."""
    return "".join(text.replace("@", str(n)).replace("^", str(n + 1)) + "\n" for n in range(count))


def work(lib):
    """The calls and the lines of Python that reading takes. Unlike time, they are the same on every run."""
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        load_rust(lib, "shift").trace()
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize(
    ("statement", "item"),
    [
        ("let a^ = a@ + 1;", ""),
        ("let t@ = same(&held); let a^ = { a@ };", ""),
        ("let a^ = N@;", "mod m@ { use super::*; pub const N@: i32 = 1; } use m@::*;"),
        ("let a^ = S@.get();", "struct S@; impl S@ { fn get(&self) -> i32 { 1 } }"),
    ],
)
def test_work_grows_linearly(tmp_path, statement, item):
    def of(count):
        items = "fn same<T>(x: T) -> T { x }" + lines(item, count)
        return work(crate(tmp_path, adding(f"let a0 = 0; {lines(statement, count)} 1", items)))

    of(0)
    small, middle, large = of(1), of(21), of(201)
    assert large - small < 11 * (middle - small)


@pytest.mark.parametrize(
    ("body", "items", "limit"),
    [
        ("let a = 1;" + "let a = (a, a);" * 40 + "1", "", "4,096 parts"),
        ("let a = 1;" + "let a = P(a, a);" * 40 + "1", "struct P<A, B>(A, B);", "4,096 parts"),
        ("let a = 1;" + "let a = (a,);" * 200 + "1", "", "128 deep"),
        ("let _: Option<T0> = None; 1", lines("type T@ = (T^, T^);", 40) + "type T40 = u8;", "4,096 parts"),
        ("let mut s = 0f32; for _ in 0..700 { for _ in 0..700 { s += 1.0; } } 1", "", "500,000 steps"),
        ("1", "struct A;" * 50_001, "50,000 items"),
        ("1;" * 260_000 + "1", "", "750,000 nodes"),
    ],
    ids=["tuples", "structs", "depth", "aliases", "steps", "items", "nodes"],
)
def test_what_grows_too_large_is_refused(tmp_path, body, items, limit):
    refused(crate(tmp_path, adding(body, items)), limit)


@pytest.mark.parametrize(
    ("leaf", "limit"), [("", "4,096 modules"), ("//" + "x" * 100_000, "8 MiB")], ids=["files", "bytes"]
)
def test_an_include_that_doubles_is_refused(tmp_path, leaf, limit):
    files = {f"f{n}": f'include!("f{n + 1}.rs");' * 2 for n in range(40)}
    refused(crate(tmp_path, adding("1", 'include!("f0.rs");'), **files, f40=leaf), limit)


def test_a_file_that_is_too_large_stops_only_what_needs_it(tmp_path):
    table = "pub const N: i32 = 1; //" + "x" * (2 << 20)
    load_rust(crate(tmp_path, adding("1", "mod table;"), table=table), "shift").trace()
    refused(crate(tmp_path, adding("table::N", "mod table;"), table=table), "2 MiB")


def test_shared_parts_are_compared_once(tmp_path):
    body = "let (a, b) = (1, 1);" + "let (a, b) = ([a, a], [b, b]);" * 40 + "assert!(a == b); 1"
    load_rust(crate(tmp_path, adding(body)), "shift").trace()
