"""Writes small crates around a few lines of Rust, and expects their refusal."""

from pathlib import Path

import numpy as np
import pytest

from rngd_jit import KernelError, load_rust

SAMPLE = Path(__file__).parents[2] / "examples" / "rust"
LIB = SAMPLE / "src" / "lib.rs"
X = np.random.default_rng(0).integers(-1000, 1000, (256, 8), dtype=np.int32)
HERE = "// here"

PRELUDE = """\
use furiosa_opt_std::prelude::*;
axes![Row = 256, Col = 8];
type Stored = HbmTensor<i32, m![1], m![Row, Col]>;
type Held = DmTensor<i32, m![1], m![1 # 2], m![Row], m![Col]>;
fn add(ctx: &mut Context, x: &Held, value: i32) -> Held {
    ctx.main.begin(x.view()).fetch::<m![1], m![Col]>().collect::<m![1], m![Col]>()
        .vector_init().vector_intra_slice_tag(TagMode::Zero).vector_fxp(FxpBinaryOp::AddFxp, value)
        .vector_final().commit_trim::<m![Col]>().commit()
}
"""


def adding(body, items=""):
    """The source of `shift`, which adds to its input the number that `body` comes to."""
    return f"""{PRELUDE}{items}
#[device(chip = 1)]
pub fn shift(ctx: &mut Context, x: &Stored) -> Stored {{
    let held: Held = x.to_dm(&mut ctx.tdma);
    let value: i32 = {{
        {body}
    }};
    add(ctx, &held, value).to_hbm(&mut ctx.tdma)
}}
"""


def crate(folder, lib, manifest="", **modules):
    """Gives the path of its lib.rs. The package is named after the folder, and `manifest` ends its own."""
    (folder / "src").mkdir(parents=True, exist_ok=True)
    (folder / "Cargo.toml").write_text(f'[package]\nname = "{folder.name}"\nversion = "0.1.0"\n{manifest}')
    for name, text in {"lib": lib, **modules}.items():
        (folder / "src" / f"{name}.rs").write_text(text, encoding="utf-8")
    return folder / "src" / "lib.rs"


def line_of(path, text):
    [number] = [n for n, line in enumerate(path.read_text("utf-8").splitlines(), 1) if text in line]
    return number


def refused(lib, match, kind=KernelError):
    with pytest.raises(kind, match=match) as caught:
        load_rust(lib, "shift").trace()
    return caught.value


def refused_here(tmp_path, body, items, match, kind=KernelError):
    lib = crate(tmp_path, adding(body, items))
    error = refused(lib, None, kind)
    assert (Path(error.location.file), error.location.line) == (lib, line_of(lib, HERE))
    assert HERE in str(error)
    assert match in error.message
