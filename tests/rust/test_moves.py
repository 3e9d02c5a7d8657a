"""Gathers, scatters and redistribution, as each release spells them in Rust."""

import numpy as np
import pytest

from rngd_jit import ConstraintError, Device, KernelError, MappingError, load_rust, tools
from tests.rust.writing import crate

SOURCE = """
use furiosa_opt_std::prelude::*;
axes![Side = 2, Book = 3, Leaf = 10, Line = 8, Pick = 256];
type Sides<E> = HbmTensor<i32, m![1], m![Side, Pick, { E }]>;
type Held<E> = DmTensor<i32, m![1], m![Side], m![Pick], E>;
type Rows = DmTensor<i32, m![1], m![1 # 2], m![Pick], m![Line]>;
type Listed = SpmTensor<i32, m![1], m![1 # 2], m![1 # 4], m![Pick]>;
fn listed(ctx: &mut CONTEXT, at: &HbmTensor<i32, m![1], m![Pick]>) -> Listed {
    let held = at.to_dm::<m![1 # 2], m![1 # 256], m![Pick]>(&mut ctx.tdma);
    held.to_spm(&mut ctx.tdma)
}
#[device(chip = 1)]
pub fn run(ctx: &mut CONTEXT, PARAMETERS) -> RESULT {
    BODY
}
"""
TABLE = "table: &mut HbmTensor<i32, m![1], m![Book, Leaf, Line]>, at: &HbmTensor<i32, m![1], m![Pick]>"
RANDOM = np.random.default_rng(0)
BOOKS, AT = RANDOM.integers(0, 999, (3, 10, 8), dtype=np.int32), RANDOM.integers(0, 30, 256, dtype=np.int32)
X = RANDOM.integers(0, 999, (2, 256, 3, 8), dtype=np.int32)


def load(folder, sdk, parameters, result, body):
    text = SOURCE.replace("CONTEXT", "Device" if int(sdk[2:]) >= 8 else "Context").replace("BODY", body)
    lib = crate(folder, text.replace("PARAMETERS", parameters).replace("RESULT", result))
    return load_rust(lib, "run", sdk=sdk)


def gathering(folder, sdk, body, parameters=TABLE):
    return load(
        folder,
        sdk,
        parameters,
        "HbmTensor<i32, m![1], m![Pick, Line]>",
        f"{body}; rows.to_hbm(&mut ctx.tdma)",
    )


GATHER = "let rows: Rows = table.gather::<m![Book, Leaf], m![Line]>()"


@pytest.mark.parametrize(
    ("body", "scale"),
    [
        (f"{GATHER}.by_byte_offsets(at).to_dm(&mut ctx.tdma)", 32),
        (f"let at = listed(ctx, at); {GATHER}.by_positions::<m![Pick]>(&at).to_dm(&mut ctx.tdma)", 1),
        (
            "let back = listed(ctx, at).to_dm::<m![Pick / 2 # 256], m![Pick % 2]>(&mut ctx.tdma);"
            "let at = back.view().to_spm::<m![1 # 4], m![Pick]>(&mut ctx.tdma);"
            "let plan = table.gather::<m![Book, Leaf], m![Line]>().by_positions::<m![Pick]>(&at);"
            "let rows = plan.to_dm::<m![1 # 2], m![Pick], m![Line]>(&mut ctx.tdma)",
            1,
        ),
    ],
)
def test_a_gather(tmp_path, body, scale):
    assert (gathering(tmp_path, "0.9", body)(BOOKS, AT * scale) == BOOKS.reshape(30, 8)[AT]).all()


@pytest.mark.parametrize(("length", "taken"), [("count", 9), ("count * 2 + 1", 19), ("40", 40)])
def test_a_prefix(tmp_path, length, taken):
    body = f"let count = count.to_spm(&mut ctx.tdma); {GATHER}.by_byte_offsets(at).sparse_prefix({length})"
    kernel = gathering(tmp_path, "0.10", f"{body}.to_dm(&mut ctx.tdma)", f"{TABLE}, count: &HbmScalar<i32>")
    rows = kernel(BOOKS, AT * 32, 9)
    assert (rows[:taken] == BOOKS.reshape(30, 8)[AT[:taken]]).all() and (rows[taken:] == 0x7F7F7F7F).all()


def test_sdk_0_8_gathers_by_an_index_in_the_scratchpad(tmp_path):
    body = "let at = listed(ctx, at); let rows: Rows = table.dma_gather_unscaled(&at)"
    kernel = gathering(tmp_path, "0.8", body, TABLE.replace("Book, ", ""))
    assert (kernel(BOOKS[0], AT % 10) == BOOKS[0, AT % 10]).all()


@pytest.mark.parametrize(
    ("steps", "scale"),
    [
        ("by_byte_offsets(at.view()).from_dm(&mut ctx.tdma, rows)", 32),
        ("by_positions::<m![Pick]>(&spm).from_dm_view(&mut ctx.tdma, rows.view())", 1),
    ],
)
def test_a_scatter(tmp_path, steps, scale):
    body = (
        "let spm = listed(ctx, at); let rows: Rows = new.to_dm(&mut ctx.tdma);"
        f"table.view_mut().scatter::<m![Book, Leaf], m![Line]>().{steps};"
    )
    kernel = load(tmp_path, "0.9", f"{TABLE}, new: &HbmTensor<i32, m![1], m![Pick, Line]>", "()", body)
    table, expected = BOOKS.copy(), BOOKS.reshape(30, 8).copy()
    for at, row in zip(AT, X[0, :, 0], strict=True):
        expected[at] = row
    Device(check=True).launch(kernel, table, AT * scale, X[0, :, 0])
    assert (table.reshape(30, 8) == expected).all()


def moving(folder, sdk, element, body):
    body = f"let x: Held<m![Book, Line]> = x.to_dm(&mut ctx.tdma); {body}; y.to_hbm(&mut ctx.tdma)"
    return load(folder, sdk, "x: &Sides<m![Book, Line]>", f"Sides<m![{element}]>", body)


PICKED = np.stack([X[0, :, 2], X[1, :, 0]])


@pytest.mark.parametrize(
    ("sdk", "body", "expected"),
    [
        ("0.7", "let y = x.view().dm_cluster_swap(&mut ctx.tdma)", X[::-1]),
        ("0.8", "let y: Held<m![Book, Line]> = x.cluster_swap().to_dm(&mut ctx.tdma)", X[::-1]),
        ("0.8", "let y = x.asymmetric_cluster_slice::<m![Book], m![Line]>(&mut ctx.sub, &[2, 0])", PICKED),
        (
            "0.9",
            "let y: Held<m![Line]> = x.asymmetric_chip_slice::<m![Book], _>(&mut ctx.sub, &[1])",
            X[:, :, 1],
        ),
        (
            "0.9",
            "let y = x.chip_slice::<m![Book], m![Line]>([1]).to_dm::<m![Line]>(&mut ctx.tdma)",
            X[:, :, 1],
        ),
        (
            "0.10",
            "let mut y = Held::<m![Line]>::new(); const AT: [usize; 2] = [0, 2];"
            "x.view().chip_shuffle([0]).cluster_swap().cluster_slice::<m![Book], m![Line]>(&AT)"
            ".to_dm_view(&mut ctx.tdma, y.view_mut())",
            PICKED[::-1],
        ),
    ],
)
def test_a_redistribution(tmp_path, sdk, body, expected):
    kernel = moving(tmp_path, sdk, "Line" if expected.ndim == 3 else "Book, Line", body)
    assert (kernel(X) == expected).all()
    assert [span.kind for span in kernel.estimate().spans].count("copy") == 1


@pytest.mark.parametrize(
    ("sdk", "body", "error", "phrase"),
    [
        (
            "0.7",
            "let y = x.cluster_swap().to_dm::<m![Book, Line]>(&mut ctx.tdma)",
            ConstraintError,
            "dm_cluster_swap",
        ),
        (
            "0.8",
            "let y = x.view().dm_cluster_swap(&mut ctx.tdma)",
            ConstraintError,
            r"cluster_swap\(\).to_dm",
        ),
        ("0.8", "let y = x.cluster_swap().to_dm::<m![Line, Book]>(&mut ctx.tdma)", MappingError, "must be"),
        ("0.8", "let y = Listed::new()", KernelError, "new"),
    ],
)
def test_refused(tmp_path, sdk, body, error, phrase):
    with pytest.raises(error, match=phrase):
        moving(tmp_path, sdk, "Book, Line", body).trace()


def test_a_plan_is_exported_as_one_chain(tmp_path):
    steps = "x.chip_shuffle([0]).cluster_swap().cluster_slice::<m![Book], m![Line]>([0, 2])"
    kernel = moving(tmp_path / "given", "0.10", "Line", f"let y = {steps}.to_dm::<m![Line]>(&mut ctx.tdma)")
    tools.export(kernel, tmp_path / "written", sdk="0.10")
    lib = tmp_path / "written" / "src" / "lib.rs"
    assert steps.replace(" ", "") in "".join(lib.read_text("utf-8").split())
    assert (load_rust(lib, "run")(X) == PICKED[::-1]).all()
