"""The folder, and the data of its test."""

import tomllib
from typing import Annotated

import numpy as np
import pytest
import safetensors.numpy

from rngd_jit import (
    ConstraintError,
    DmTensor,
    HbmScalar,
    HbmTensor,
    KernelWarning,
    axes,
    device,
    files,
    i4,
    i32,
    load_rust,
    m,
    pad,
)
from rngd_jit.errors import ToolError, UsageError
from rngd_jit.tools import export, vectors
from tests.cli.calling import COPY, call, refusal
from tests.export.trips import check_parses, round_trip
from tests.paging import P, Pages, S, W, X, load, store
from tests.rust.writing import adding, crate

R, K = axes(R=64, K=5)
FILES = [".gitignore", "Cargo.toml", "rust-toolchain.toml", "rustfmt.toml", "src/lib.rs"]
TEST = ["tests/agreement.rs", "tests/agreement.safetensors"]


@device(pe=1)
def one_page(ctx, x: Pages, n: Annotated[HbmScalar, i32], out: Pages):
    fresh = HbmTensor.new(i32, m[P, S, W])
    store(ctx, page := load(ctx, x, n.to_spm(ctx.tdma)), fresh, 1)
    store(ctx, page, out, 0)
    return fresh


def listed(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def data_of(lib):
    return safetensors.numpy.load_file(lib.parents[1] / TEST[1])


def test_the_test_holds_our_run_and_leaves_out_what_is_undefined(tmp_path):
    lib = export(one_page, tmp_path / "a" / "b", inputs={"x": X, "out": -X}, scalars={"n": 4})
    assert listed(tmp_path / "a" / "b") == FILES + TEST
    assert tomllib.loads((lib.parents[1] / "Cargo.toml").read_text())["dependencies"] == {
        "furiosa-opt-std": "0.10"
    }
    data, test = data_of(lib), (lib.parents[1] / TEST[0]).read_text()
    assert sorted(data) == ["out", "out:expected", "result:defined", "result:expected", "x"]
    assert (data["x"] == X).all() and (data["out"] == -X).all()
    assert (data["out:expected"] == [X[4], *-X[1:]]).all() and (data["result:expected"][1] == X[4]).all()
    assert data["result:defined"].reshape(6, -1).mean(1).tolist() == [0, 1, 0, 0, 0, 0]
    assert "HbmScalar::from_host(4i32," in test and "(&mut device, &x, &n, &mut out)" in test
    assert test.count("differences += check(") == 2
    check_parses(lib.parents[1])


def test_data_is_in_the_devices_layout(tmp_path):
    @device(pe=1)
    def turning(ctx, x: Annotated[HbmTensor, i4, m[R, pad(K, 16)]]):
        return x.to_hbm(ctx.tdma, m[R, pad(K, 32)])

    x = np.arange(64 * 5).reshape(64, 5) % 16 - 8
    data = data_of(export(turning, tmp_path / "crate", "0.6", inputs={"x": x}))
    assert data["x"].reshape(64, 8)[0, :2].tolist() == [0x98, 0xBA]
    assert (data["result:defined"].reshape(64, 32) == (np.arange(32) < 5)).all()


def test_a_tensor_in_dm_is_staged(tmp_path):
    @device(pe=1)
    def keeping(ctx, x: Pages, kept: Annotated[DmTensor, i32, m[1], S, W]):
        x.tile(2, P, 1).to_dm_view(ctx.tdma, kept)

    round_trip(keeping, tmp_path / "crate", "0.10", test=True)
    data, test = data_of(tmp_path / "crate/src/lib.rs"), (tmp_path / "crate" / TEST[0]).read_text()
    assert (data["kept:expected"] == data["x"][2]).all()
    assert (
        test.index("kept_staging::fill")
        < test.index("keeping_kernel::keeping,")
        < test.index("kept_staging::read")
    )


def test_an_index_that_is_worked_out_gets_inputs_that_pick_a_row(tmp_path):
    (G,) = axes(G=8)

    @device(pe=1)
    def picking(ctx, table: Annotated[HbmTensor, i32, m[P, W]], ids: Annotated[HbmTensor, i32, G]):
        stream = ctx.main.begin(ids.to_dm(ctx.tdma, m[1], pad(1, 64), G)).fetch(m[1], G).collect()
        rows = table.dma_gather_unscaled(stream.commit_trim().commit(), m[1], pad(G, 64), W)
        return rows.to_hbm(ctx.tdma, m[G, W])

    with pytest.warns(KernelWarning, match="has zeros"):
        assert not data_of(export(picking, tmp_path / "crate"))["ids"].any()


def test_a_folder_is_replaced_only_by_force_and_keeps_its_other_files(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/lib.rs").write_text("mine")
    (tmp_path / "notes.txt").write_text("mine too")
    with pytest.raises(ToolError, match="--force"):
        export(one_page, tmp_path)
    with pytest.raises(ConstraintError, match=r"SDK 0\.6"):
        export(one_page, tmp_path, "0.6", force=True)
    assert listed(tmp_path) == ["notes.txt", "src/lib.rs"] and (tmp_path / "src/lib.rs").read_text() == "mine"
    assert "pub fn one_page" in export(one_page, tmp_path, force=True, test=False).read_text()
    assert listed(tmp_path) == sorted([*FILES, "notes.txt"])


def test_a_kernels_own_crate_is_never_replaced(tmp_path):
    lib = crate(tmp_path, adding("1"))
    with pytest.raises(ToolError, match="source would be lost"):
        export(load_rust(lib, "shift"), tmp_path, force=True)
    assert lib.read_text() == adding("1")


def test_a_failure_to_write_leaves_nothing(tmp_path, monkeypatch):
    (tmp_path / "file").write_text("")
    for folder in (tmp_path / "file", tmp_path / "file" / "crate"):
        with pytest.raises(ToolError, match="folder"):
            export(one_page, folder, force=True)
    with pytest.raises(ToolError, match="too long"):
        files.write_tree(tmp_path / "new" / "deep", {"a": b"", "b/" + "x" * 300: b""})
    monkeypatch.setattr(vectors, "MOST_BYTES", 1000)
    with pytest.raises(ToolError, match="--no-test"):
        export(one_page, tmp_path / "new")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize(
    "wrong",
    [{"folder": 3}, {"folder": ""}, {"sdk": "0.2"}, {"test": False, "seed": 1}],
    ids=str,
)
def test_wrong_arguments(tmp_path, wrong):
    with pytest.raises(UsageError):
        export(**{"kernel": one_page, "folder": tmp_path / "crate"} | wrong)
    assert not any(tmp_path.iterdir())


def test_the_command(tmp_path):
    arguments = ["export", COPY, "-o", tmp_path / "crate", "--sdk", "0.8"]
    status, out, _ = call(*arguments)
    assert status == 0 and "not been through the vendor's compiler" in out
    assert (
        listed(tmp_path / "crate") == FILES + TEST and '"0.8"' in (tmp_path / "crate/Cargo.toml").read_text()
    )
    assert "--force" in refusal(1, *arguments) and call(*arguments, "--force")[0] == 0
    assert 'from "0.4" to "0.10"' in refusal(2, *arguments[:-1], "latest", "--force")
    assert call("run", tmp_path / "crate/src/lib.rs:kernel")[0] == 0
