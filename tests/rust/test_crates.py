import numpy as np
import pytest

from rngd_jit import KernelError, load_rust
from rngd_jit.rust import device_functions
from tests.rust.writing import X, adding, crate

SIZES = """
#[cfg(feature = "wide")] pub const N: i32 = 7;
#[cfg(not(feature = "wide"))] pub const N: i32 = 6;
#[macro_export] macro_rules! n { () => { $crate::N }; }
pub trait Twice { fn twice(self) -> i32; }
impl Twice for i32 { fn twice(self) -> i32 { 2 * self } }
"""
NEEDS = '[dependencies]\nsizes = { path = "../sizes" }\n'


def added(path, features=()):
    [value] = np.unique(load_rust(path, "shift", features)(X) - X)
    return value


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "Cargo.toml").write_text(
        '[workspace]\nmembers = ["*"]\n'
        '[workspace.dependencies]\nsizes = { path = "sizes", features = ["wide"] }\n'
    )
    crate(tmp_path / "sizes", SIZES, "[features]\nwide = []\n")
    return tmp_path


@pytest.mark.parametrize(
    ("body", "items", "manifest", "value"),
    [
        ("sizes::N", "", NEEDS, 6),
        ("::sizes::N", "mod sizes { pub const N: i32 = 1; }", NEEDS, 6),
        ("sizes::n!()", "const N: i32 = 1;", NEEDS, 6),
        ("n!()", "#[macro_use] extern crate sizes;", NEEDS, 6),
        ("sizes::N.twice()", "use sizes::Twice;", NEEDS, 12),
        ("s::N", "", '[dependencies]\ns = { path = "../sizes", package = "sizes" }\n', 6),
        ("sizes::N", "", "[dependencies]\nsizes.workspace = true\n", 7),
        ("sizes::N", "", NEEDS + '[features]\ndefault = ["sizes/wide"]\n', 7),
    ],
)
def test_a_crate_of_the_same_workspace_is_read(workspace, body, items, manifest, value):
    assert added(crate(workspace / "one", adding(body, items), manifest)) == value


def test_a_crate_has_the_features_that_any_of_its_users_asks_for(workspace):
    crate(workspace / "other", "", "[dependencies]\nsizes.workspace = true\n")
    assert added(crate(workspace / "one", adding("sizes::N"), NEEDS + 'other = { path = "../other" }\n')) == 7


def test_a_crate_from_elsewhere_is_named(tmp_path):
    with pytest.raises(KernelError, match="`sizes` is not in this workspace"):
        added(crate(tmp_path, adding("sizes::N"), '[dependencies]\nsizes = "1"\n'))


def test_an_example_uses_its_packages_library(tmp_path):
    crate(tmp_path / "my-lib", "pub const N: i32 = 5;")
    (example := tmp_path / "my-lib" / "examples" / "demo.rs").parent.mkdir()
    example.write_text(adding("my_lib::N"))
    assert added(example) == 5


def test_items_are_included(tmp_path):
    assert added(crate(tmp_path, adding("N", 'include!("sizes.rs");'), sizes="const N: i32 = 4;")) == 4


@pytest.mark.parametrize(
    ("lib", "file"),
    [
        ('#[cfg(feature = "wide")] mod ops;', "ops.rs"),
        (adding("1").replace("#[device", '#[cfg(feature = "wide")] #[device'), "lib.rs"),
    ],
    ids=["module", "function"],
)
def test_a_kernel_behind_a_feature_names_it(tmp_path, lib, file):
    path = crate(tmp_path, lib, "[features]\nwide = []\n", ops=adding("1")).with_name(file)
    with pytest.raises(KernelError, match=r'feature="wide".*--features'):
        added(path)
    assert added(path, ["wide"]) == 1


def test_host_code_that_cannot_be_read_hides_no_kernel(tmp_path):
    items = "lazy_static::lazy_static! { static ref N: u8 = 1; } const _: () = assert!(host::ready());"
    lib = crate(tmp_path, adding("1", items))
    assert (device_functions(lib), added(lib)) == (["shift"], 1)


def test_a_list_that_may_be_short_is_refused(tmp_path):
    with pytest.raises(KernelError, match="paste!"):
        device_functions(crate(tmp_path, "paste! { #[device(chip = 1)] fn f(ctx: &mut Context) {} }"))


def test_a_kernel_lost_to_a_syntax_error_says_so(tmp_path):
    coloured = "".join(f"\x1b[32m{line}\x1b[0m\n" for line in adding("1").splitlines())
    with pytest.raises(KernelError, match="parsed"):
        added(crate(tmp_path, coloured))


def test_parameters_keep_distinct_names(tmp_path):
    source = adding("1").replace("x: &Stored)", "x: &Stored, _: &Stored, _1: &Stored)")
    np.testing.assert_array_equal(load_rust(crate(tmp_path, source), "shift")(X, X, X), X + 1)


PATH = 'path = "../sizes"'
WINDOWS = f"[target.'cfg(windows)'.dependencies]\nsizes = {{ {PATH}, features = [\"wide\"] }}\n"
OFF = f"[dependencies]\nsizes = {{ {PATH}, default-features = false }}\n"


@pytest.mark.parametrize(
    ("resolver", "manifest", "is_wide"),
    [
        (2, NEEDS, True),
        (2, OFF.replace("default-", "default_"), False),
        (2, OFF.replace("{ ", "{\n").replace(" }", ",\n}"), False),
        (2, "[dependencies]\nsizes = { workspace = true, default-features = false }\n", True),
        (2, OFF + WINDOWS, False),
        (1, OFF + WINDOWS, True),
        (2, WINDOWS.replace("windows", "unix") + OFF, True),
        (
            2,
            OFF
            + WINDOWS.replace("windows", "unix").replace('features = ["wide"]', "default-features = false"),
            False,
        ),
        (2, OFF + NEEDS.replace("[dep", "[dev-dep"), False),
        (1, OFF + NEEDS.replace("[dep", "[dev-dep"), True),
    ],
)
def test_features_are_cargos(tmp_path, resolver, manifest, is_wide):
    (tmp_path / "Cargo.toml").write_text(
        f'[workspace]\nmembers = ["one"]\nresolver = "{resolver}"\ndependencies.sizes.path = "sizes"\n'
    )
    crate(tmp_path / "sizes", SIZES, '[features]\ndefault = ["wide"]\nwide = []\n')
    assert added(crate(tmp_path / "one", adding("sizes::N"), manifest)) == 6 + is_wide


@pytest.mark.parametrize(("default", "value"), [("sizes/wide", 1), ("sizes?/wide", 0), ("dep:sizes", 0)])
def test_an_optional_dependency_is_a_feature(workspace, default, value):
    manifest = NEEDS.replace(" }", ", optional = true }") + f'[features]\ndefault = ["{default}"]\n'
    assert added(crate(workspace / "one", adding('cfg!(feature = "sizes") as i32'), manifest)) == value


def test_a_feature_that_a_dependency_lacks_is_refused_at_its_line(workspace):
    with pytest.raises(KernelError, match=r"Cargo\.toml:5: `sizes` has no feature .* `wider`"):
        added(crate(workspace / "one", adding("1"), NEEDS.replace(" }", ', features = ["wider"] }')))


@pytest.mark.parametrize(
    ("declaration", "file"),
    [
        ('#[path = "x"] pub mod b { pub mod p; } pub use b::p;', "x/p.rs"),
        ('include!("x/more.rs");', "x/p.rs"),
        ("pub mod p;", "a/p.rs"),
    ],
)
def test_a_module_is_in_rustcs_file(tmp_path, declaration, file):
    lib = crate(tmp_path, adding("a::p::N", "mod a;"), a=declaration)
    files = ["p.rs", "x/p.rs", "a/p.rs", "a/x/p.rs"]
    for number, name in enumerate(files):
        (lib.parent / name).parent.mkdir(exist_ok=True)
        (lib.parent / name).write_text(f"pub const N: i32 = {number};")
    (lib.parent / "x" / "more.rs").write_text("pub mod p;")
    assert added(lib) == files.index(file)


@pytest.mark.parametrize("option", ["debug_assertions", "fast"])
def test_an_option_that_the_build_chooses_stops_only_what_needs_it(tmp_path, option):
    (tmp_path / "build.rs").write_text('fn main() { println!("cargo::rustc-cfg=fast"); }')
    items = f"mod a {{ pub const N: i32 = 1; }} use a::*; #[cfg({option})] const N: i32 = 2;"
    assert added(crate(tmp_path, adding("3", items))) == 3
    with pytest.raises(KernelError, match=rf"`cfg\({option}\)` depends on how the crate is built"):
        added(crate(tmp_path, adding("N", items)))
