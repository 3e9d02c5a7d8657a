"""Asks `rustc` and the reader for the values of the same programs.

RNGD_RUST_CASES sets how many each differential test generates, and RNGD_RUST_SEED which ones.
"""

import json
import os
import shutil
import subprocess
from typing import NamedTuple

import pytest

from rngd_jit import KernelError, device
from rngd_jit.rust.crate import crate_of
from rngd_jit.rust.expressions import Evaluator
from rngd_jit.rust.values import Function
from rngd_jit.rust.variables import Env

SEED = int(os.environ.get("RNGD_RUST_SEED", "0"))
PANICS = "panics"

_MAIN = """
fn main() {
    std::panic::set_hook(Box::new(|_| ()));
    for (number, run) in CASES {
        match std::panic::catch_unwind(run) {
            Ok(value) => println!("{number} {value}"),
            Err(_) => println!("{number} panics"),
        }
    }
}
"""


class Program(NamedTuple):
    """A block that comes to an integer, and the items that it needs. Each is one line."""

    body: str
    items: str = ""


def how_many(usually):
    return int(os.environ.get("RNGD_RUST_CASES", usually))


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"{tool} is not on the PATH")


def _source(programs, prelude):
    """Program `n` is on line `n + 1`. One that is None leaves its line empty."""
    lines = (
        f"mod case{n} {{ use super::*; {each.items} pub fn run() -> i128 {{ ({{ {each.body} }}) as i128 }} }}"
        if each
        else ""
        for n, each in enumerate(programs)
    )
    return "\n".join([*lines, prelude])


def _lines(span):
    """Of a span, and of the calls of macros that led to it."""
    return [span["line_start"], *(_lines(span["expansion"]["span"]) if span["expansion"] else ())]


def by_rustc(programs, folder, prelude=""):
    """By the number of each program that compiles: its value, or PANICS."""
    programs, source, binary = list(programs), folder / "main.rs", folder / "main"
    flags = [
        "--edition=2021",
        "--error-format=json",
        "-Awarnings",
        "-Aarithmetic_overflow",
        "-Aunconditional_panic",
    ]
    while True:
        cases = "".join(f"({n}, case{n}::run)," for n, each in enumerate(programs) if each)
        source.write_text(
            f"{_source(programs, prelude)}\nconst CASES: &[(usize, fn() -> i128)] = &[{cases}];{_MAIN}"
        )
        done = subprocess.run(["rustc", *flags, source, "-o", binary], capture_output=True, text=True)
        if not done.returncode:
            break
        errors = [each for each in map(json.loads, done.stderr.splitlines()) if each["level"] == "error"]
        spans = [span for each in errors for span in each["spans"] if span["file_name"] == str(source)]
        faulty = {line - 1 for span in spans for line in _lines(span) if line <= len(programs)}
        assert faulty, "".join(each["rendered"] for each in errors)
        programs = [None if n in faulty else each for n, each in enumerate(programs)]
    printed = subprocess.run([binary], capture_output=True, text=True, check=True, timeout=60).stdout
    return {int(n): word if word == PANICS else int(word) for n, word in map(str.split, printed.splitlines())}


def by_reader(programs, folder, prelude=""):
    """Each one's value, or the error that refuses it. They run in a kernel, so that loops are rolled."""
    (source := folder / "read.rs").write_text(_source(programs, prelude))
    root, results = crate_of(source, ()).root, {}

    @device()
    def kernel(ctx):
        for n in (n for n, each in enumerate(programs) if each):
            item = root.resolve("value", (f"case{n}", "run"))
            try:
                run = Function(item, item.scope)
                results[n] = Evaluator().invoke(run, [], Env.of(root), None, item.node).number
            except KernelError as error:
                results[n] = error

    kernel.trace()
    return results


def compared(programs, folder, prelude=""):
    """The values of those that compile; those that the reader gets wrong; and those that it only refuses."""
    right = by_rustc(programs, folder, prelude)
    ours = by_reader([each if n in right else None for n, each in enumerate(programs)], folder, prelude)
    wrong, refused = [], []
    for n, got in ours.items():
        if not isinstance(got, KernelError) and got != right[n]:
            wrong.append(f"{got}, not {right[n]}: {programs[n].body} {programs[n].items}")
        elif isinstance(got, KernelError) and right[n] != PANICS:
            refused.append(f"{got.message}: {programs[n].body}")
    return [*right.values()], wrong, refused
