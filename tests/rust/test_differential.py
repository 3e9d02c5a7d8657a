"""Generated programs and crates, read here and by the real tools."""

import json
import random
import subprocess

from rngd_jit.rust.crate import crate_of
from tests.rust import random_crates
from tests.rust.random_programs import PRELUDE, Writer
from tests.rust.toolchain import PANICS, SEED, compared, how_many, needs

BATCH = 1000


@needs("rustc")
def test_expressions_have_rustcs_values(tmp_path):
    writer, wanted = Writer(random.Random(SEED)), how_many(120)
    values, wrong, refused = [], [], []
    while len(values) < wanted:
        programs = [writer.program() for _ in range(min(BATCH, wanted + wanted // 4))]
        for total, more in zip((values, wrong, refused), compared(programs, tmp_path, PRELUDE), strict=True):
            total += more
    print(
        f"{len(values)} compile, {values.count(PANICS)} panic, {len(refused)} more are refused",
        *refused,
        sep="\n",
    )
    assert not wrong, "\n".join(sorted(wrong, key=len))
    assert len(refused) <= len(values) // 25 and values.count(PANICS) <= len(values) // 2


@needs("rustc")
def test_modules_have_rustcs_files(tmp_path):
    chance = random.Random(SEED)
    programs = [random_crates.modules(chance, tmp_path, f"chain{n}") for n in range(min(how_many(40), 500))]
    values, wrong, refused = compared(programs, tmp_path)
    assert (len(values), wrong, refused) == (len(programs), [], [])


def by_cargo(root, features):
    """The features of each library that is built for the target; None if Cargo refuses the workspace."""
    command = ["cargo", "check", "--offline", "--message-format=json", "--features", ",".join(features)]
    command += ["--example", root.stem] * (root.name != "lib.rs")
    done = subprocess.run(command, cwd=root.parents[1], capture_output=True, text=True)
    built = [
        each for each in map(json.loads, done.stdout.splitlines()) if each["reason"] == "compiler-artifact"
    ]
    checked = [
        each
        for each in built
        if each["target"]["kind"] == ["lib"] and each["filenames"][0].endswith(".rmeta")
    ]
    return None if done.returncode else {each["target"]["name"]: {*each["features"]} for each in checked}


def by_reader(root, features):
    pending, found = [crate_of(root, features).package], {}
    while pending:
        package = pending.pop()
        found[package.name] = package.features
        pending += package.dependencies.values()
    return found


@needs("cargo")
def test_packages_have_cargos_features(tmp_path):
    chance, wanted, taken = random.Random(SEED), how_many(8), 0
    for n in range(wanted):
        root, features = random_crates.workspace(chance, tmp_path / str(n))
        if right := by_cargo(root, features):
            taken += 1
            assert by_reader(root, features) == right, f"{root} with {features}"
    print(f"Cargo takes {taken} of {wanted}")
    assert taken >= wanted // 2
