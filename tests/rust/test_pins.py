"""The release that a crate's Cargo files choose. Where Cargo is installed, it is asked too."""

import json
import subprocess
from pathlib import Path

import pytest
import tomli

from rngd_jit import KernelWarning, load_rust
from rngd_jit.rust.package import Package
from rngd_jit.rust.pinned import pinned_sdk
from tests.rust.toolchain import needs
from tests.rust.writing import adding, crate, line_of

SDK = "furiosa-opt-std"
PUBLISHED = ("0.4.0", "0.5.1", "0.6.0", "0.7.0", "0.8.0", "0.8.1", "0.9.0", "0.10.0")
GIT = "https://example.invalid/opt"
# A requirement, the version in the lock file, and the release.
RANGES = [
    ("0.8", None, "0.8"),
    ("=0.8.0", None, "0.8"),
    ("~0.7", None, "0.7"),
    ("0.9.*", None, "0.9"),
    ("*", None, None),
    ("0", "0.7.0", "0.7"),
    (">=0.5", None, None),
    (">=0.5", "0.6.0", "0.6"),
    (">= 0.5, < 0.9", None, "0.8"),
    (">=0.5, <=0.9", None, "0.9"),
    ("<0.8.1", None, "0.8"),
    (">0.8", "0.8.1", None),
    (">0.9", "0.9.0", "0.10"),
    (">0.8.0", "0.8.1", "0.8"),
    ("0.9", "0.6.0", "0.9"),
]


def pinned(folder, dependency, *locked):
    lib = crate(folder, "", f"[dependencies]\n{dependency}\n")
    if locked:
        (folder / "Cargo.lock").write_text("".join(f"[[package]]\n{each}\n" for each in locked))
    found = pinned_sdk(Package(lib))
    return found and str(found.sdk)


def entry(version, source="registry+https://github.com/rust-lang/crates.io-index"):
    return f'name = "{SDK}"\nversion = "{version}"\nsource = "{source}"'


def publish(folder, version):
    (folder / "src").mkdir(parents=True)
    (folder / "src" / "lib.rs").touch()
    (folder / "Cargo.toml").write_text(f'[package]\nname = "{SDK}"\nversion = "{version}"\n')
    (folder / ".cargo-checksum.json").write_text(json.dumps({"files": {}}))


@pytest.mark.parametrize(("requirement", "locked", "release"), RANGES)
def test_a_lock_file_that_agrees_decides_and_otherwise_the_upper_bound(
    tmp_path, requirement, locked, release
):
    assert pinned(tmp_path, f'{SDK} = "{requirement}"', *([entry(locked)] if locked else [])) == release


@needs("cargo")
def test_cargo_chooses_the_same(tmp_path):
    for version in PUBLISHED:
        publish(tmp_path / "registry" / version, version)
    local = ['source.crates-io.replace-with="local"', f'source.local.directory="{tmp_path / "registry"}"']
    command = ["cargo", "tree", "--offline", *(word for each in local for word in ("--config", each))]
    for at, (requirement, locked, release) in enumerate(RANGES):
        for asked in [f"={locked}"] * bool(locked) + [requirement]:
            crate(folder := tmp_path / f"user{at}", "", f'[dependencies]\n{SDK} = "{asked}"\n')
            before = pinned_sdk(Package(folder))
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        listed = tomli.loads((folder / "Cargo.lock").read_text())["package"]
        [chosen] = [each["version"].rpartition(".")[0] for each in listed if each["name"] == SDK]
        assert chosen == (release or "0.10") == str(pinned_sdk(Package(folder)).sdk), requirement
        assert release == (before and str(before.sdk))


@pytest.mark.parametrize(
    ("written", "locked", "release"),
    [
        (f'git = "{GIT}", tag = "v0.8.1"', None, "0.8"),
        (f'git = "{GIT}", tag = "v0.9.0"', entry("0.8.1", f"git+{GIT}?tag=v0.8.1#12ab"), "0.9"),
        (f'git = "{GIT}", branch = "a/b"', entry("0.7.0", f"git+{GIT}?branch=a%2Fb#12ab"), "0.7"),
        (f'git = "{GIT}"', entry("0.9.0", f"git+{GIT}#12ab"), "0.9"),
        (f'git = "{GIT}"', entry("0.9.0"), None),
        (f'git = "{GIT}", version = "0.8"', None, "0.8"),
        ('path = "../elsewhere", version = "0.7"', None, "0.7"),
        ('path = "../elsewhere", version = ">=0.7"', None, None),
        ('path = "../elsewhere"', f'name = "{SDK}"\nversion = "0.9.0"', "0.9"),
        ('path = "vendored", version = ">=0.7"', entry("0.7.0"), "0.8"),
    ],
)
def test_git_and_path_dependencies(tmp_path, written, locked, release):
    publish(tmp_path / "user" / "vendored", "0.8.1")
    publish(tmp_path / "elsewhere", "0.4.0")  # outside the workspace, so it is not read
    assert pinned(tmp_path / "user", f"{SDK} = {{ {written} }}", *filter(None, [locked])) == release


def test_of_two_locked_versions_the_packages_own_counts(tmp_path):
    own = f'name = "user"\nversion = "0.1.0"\ndependencies = ["{SDK} 0.7.0"]'
    assert pinned(tmp_path / "user", f'{SDK} = ">=0.6"', entry("0.7.0"), entry("0.9.0"), own) == "0.7"


def test_a_dependency_for_one_target_counts(tmp_path):
    assert pinned(tmp_path, f"[target.'cfg(unix)'.dependencies]\n{SDK} = \"0.8\"") == "0.8"


def test_a_newer_release_warns_once_at_the_line_that_asks_for_it(tmp_path):
    root = tmp_path / "Cargo.toml"
    root.write_text(f'[workspace]\nmembers = ["user"]\n# {SDK}\n[workspace.dependencies]\n{SDK} = "0.12"\n')
    source = adding("1").replace("Context", "Device")
    lib = crate(tmp_path / "user", source, f"[dependencies]\n{SDK}.workspace = true\n")
    with pytest.warns(KernelWarning, match=r"reads SDK 0\.12 as 0\.10") as caught:
        load_rust(lib, "shift").trace()
    assert [(Path(each.filename), each.lineno) for each in caught] == [(root, line_of(root, '"0.12"'))]
    load_rust(lib, "shift", sdk="0.10").trace()


def test_a_damaged_lock_file_is_named(tmp_path):
    with pytest.warns(KernelWarning, match="cannot be read, so it decides no SDK") as caught:
        assert pinned(tmp_path, f'{SDK} = "0.8"', "<<<<<<< HEAD") == "0.8"
    assert [each.filename for each in caught] == [str(tmp_path / "Cargo.lock")]
