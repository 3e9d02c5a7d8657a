"""A step of one release, in a kernel for another."""

from typing import Annotated

import pytest

from rngd_jit import (
    ConstraintError,
    HbmTensor,
    KernelError,
    KernelWarning,
    axes,
    device,
    i32,
    load_rust,
    m,
    pad,
)
from rngd_jit.errors import UsageError
from rngd_jit.sdk import spellings
from rngd_jit.sdk.calls import form, forms
from rngd_jit.sdk.versions import RELEASES
from tests.rust.writing import crate, line_of

SOURCE = """
use furiosa_opt_std::prelude::*;
axes![Row = 256, Col = 8, Pick = 256];
type Held = DmTensor<i32, m![1], m![1 # 2], m![Pick], m![Col]>;
#[device(chip = 1)]
pub fn pick(ctx: &mut CONTEXT,
    table: &HbmTensor<i32, m![1], m![Row, Col]>, at: &HbmTensor<i32, m![1], m![Pick]>) {
    BODY // here
}
"""
NEW = "let held: Held = DmTensor::new();"


def trace(folder, body, sdk=None, pin=None, context=None):
    context = context or ("Device" if int((sdk or pin)[2:]) >= 8 else "Context")
    manifest = f'[dependencies]\nfuriosa-opt-std = "{pin}"\n' if pin else ""
    lib = crate(folder, SOURCE.replace("CONTEXT", context).replace("BODY", body), manifest)
    return lib, load_rust(lib, "pick", sdk=sdk).trace


CASES = [
    ("let held: Held = table.dma_gather_scaled(at);", "0.8", "0.9", "by_byte_offsets"),
    (
        NEW + "let b = held.to_dm::<m![Pick], m![Col]>(&mut ctx.tdma);",
        "0.7",
        "0.8",
        "<Chip, Cluster, Slice, Element>",
    ),
    (NEW + "let b = held.to_dm::<_, _, m![Pick], m![Col]>(&mut ctx.tdma);", "0.8", "0.7", "<Slice, Element>"),
    (
        NEW + "let b = held.view().dm_cluster_shuffle::<2>(&mut ctx.tdma, &[0, 1]);",
        "0.6",
        "0.10",
        "cluster_swap",
    ),
    (NEW + "let b: Held = held.to_dm_at(&mut ctx.tdma, 0);", "0.5", "0.6", "with no address"),
    ("let held: Held = unsafe { DmTensor::from_addr(0) };", "0.4", "0.6", "new()"),
    (NEW, "0.5", "0.4", "from_addr"),
    ("let guard = TagGuard::all();", "0.6", "0.5", "GroupId"),
]


@pytest.mark.filterwarnings("ignore:.*(dropped|never read)")
@pytest.mark.parametrize(("body", "right", "wrong", "advice"), CASES)
def test_a_step_of_another_release_names_the_spelling_to_use(tmp_path, body, right, wrong, advice):
    trace(tmp_path / "right", body, sdk=right)[1]()
    lib, run = trace(tmp_path / "wrong", body, sdk=wrong)
    with pytest.raises(ConstraintError) as caught:
        run()
    assert f"SDK {wrong} " in str(caught.value) and advice in str(caught.value)
    assert caught.value.location.line == line_of(lib, "// here")


def test_the_contexts_type(tmp_path):
    with pytest.raises(ConstraintError, match=r"SDK 0\.8 has no `Context`.*&mut Device"):
        trace(tmp_path, "", sdk="0.8", context="Context")[1]()


def test_a_pin_from_0_9_refuses_and_an_earlier_one_warns_of_what_ran_before(tmp_path):
    with pytest.raises(ConstraintError, match="by_byte_offsets"):
        trace(tmp_path / "new", CASES[0][0], pin="0.9")[1]()
    with pytest.warns(KernelWarning, match=r"SDK 0\.6 has no `Device`"):
        trace(tmp_path / "old", "", pin="0.6", context="Device")[1]()


def test_a_step_of_the_development_line(tmp_path):
    body = NEW + "ctx.main.begin(held.view()).fetch::<m![1], m![Col]>().vector_cast::<i8, m![Col]>();"
    with pytest.raises(KernelError, match=r"`vector_cast` .* in no released SDK"):
        trace(tmp_path, body, sdk="0.10")[1]()


def gathering(sdk):
    Row, Col, Pick = axes(Row=256, Col=8, Pick=256)

    @device(chip=1, sdk=sdk)
    def pick(ctx, table: Annotated[HbmTensor, i32, m[Row, Col]], at: Annotated[HbmTensor, i32, m[Pick]]):
        return table.dma_gather_scaled(at, pad(1, 2), Pick, Col).to_hbm(ctx.tdma, m[Pick, Col])

    return pick


def test_a_python_kernel_is_held_only_to_a_release_that_it_names():
    assert gathering(None).estimate().cycles == gathering("0.8.1").estimate().cycles
    with pytest.raises(ConstraintError, match=r"SDK 0\.9 has no `dma_gather_scaled`"):
        gathering("0.9").trace()


def test_a_later_release_is_read_as_the_newest():
    with pytest.warns(KernelWarning, match=r"reads SDK 0\.11 as 0\.10"):
        kernel = gathering("0.11")
    with pytest.raises(ConstraintError, match=r"SDK 0\.10 has no"):
        kernel.trace()


@pytest.mark.parametrize("name", ["0.3", "ten", "", 0.10, 9, "0.9.x", "0.٩"])
def test_what_is_no_release(name):
    with pytest.raises(UsageError, match=r'from "0\.4" to "0\.10"'):
        gathering(name)


def test_the_advice_and_the_signatures_agree_on_every_release():
    for name, (way, job) in spellings._WAYS.items():
        owner, _, method = name.rpartition(".")
        assert all(sum(sdk in each.releases for each in job) == 1 for sdk in RELEASES), name
        assert all(each.advice for each in job if each is not way), name
        if forms(owner, method)[0].name == name and len(
            forms(owner, method)[0].types + forms(owner, method)[0].on
        ):
            assert [bool(form(owner, method, sdk)) for sdk in RELEASES] == [
                sdk in way.releases for sdk in RELEASES
            ]
