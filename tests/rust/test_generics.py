"""Generic device functions, and mappings as factors."""

import numpy as np
import pytest

from rngd_jit import ConstraintError, KernelWarning, axes, i8, load_rust, m
from rngd_jit.errors import UsageError
from tests.rust.writing import HERE, crate, line_of

SOURCE = """\
use furiosa_opt_std::prelude::*;
pub mod inner {
    use super::*;
    axes![Row = 256, Tall = 512, Narrow = 8, Wide = 32, Pair2 = 2];
    const TWO: usize = 2;

    #[device(chip = 1)]
    pub fn pass_on<D: Scalar, E>(
        device: &mut Device, x: &HbmTensor<D, m![1], m![Row, { E }]>,
    ) -> HbmTensor<D, m![1], m![Row, { E }]> where E: M {
        let held: DmTensor<D, m![1], m![1 # 2], m![Row], E> = x.to_dm(&mut device.tdma);
        held.to_hbm(&mut device.tdma)
    }

    #[device(chip = 1)]
    pub fn bump<'a, R: AxisName, const BY: i32, const TWICE: bool>( // here
        device: &mut Device, x: &'a HbmTensor<i32, m![1], m![R, Narrow]>,
    ) -> HbmTensor<i32, m![1], m![R, Narrow]> {
        let held = x.to_dm::<m![1 # 2], m![R / (R / 256)], m![R % (R / 256), Narrow]>(&mut device.tdma);
        device.main.begin(held.view()).fetch::<m![R % (R / 256)], m![Narrow]>()
            .collect::<m![R % (R / 256)], m![Narrow]>().vector_init().vector_intra_slice_tag(TagMode::Zero)
            .vector_fxp(FxpBinaryOp::AddFxp, if TWICE { 2 * BY } else { BY }).vector_final()
            .commit_trim::<m![Narrow]>().commit::<m![R % (R / 256), Narrow]>().to_hbm(&mut device.tdma)
    }
}
"""
BUMP = {"R": "Tall", "BY": "-3", "TWICE": "true"}


@pytest.fixture
def lib(tmp_path):
    return crate(tmp_path, SOURCE)


def numbers(*shape, dtype=np.int32):
    return np.random.default_rng(0).integers(-100, 100, shape).astype(dtype)


@pytest.mark.parametrize(
    ("generics", "x"),
    [
        ({"D": "i8", "E": "m![Pair2, Wide]"}, numbers(256, 2, 32, dtype=np.int8)),
        ({"D": "f32", "E": "Symbol<Narrow>"}, numbers(256, 8, dtype=np.float32)),
        ({"D": i8, "E": m[axes(Mine=40)]}, numbers(256, 40, dtype=np.int8)),
    ],
)
def test_scalar_and_mapping_types(lib, generics, x):
    y = load_rust(lib, "pass_on", generics=generics)(x)
    np.testing.assert_array_equal(y, x, strict=True)


@pytest.mark.parametrize(
    ("generics", "rows", "added"),
    [
        (BUMP, 512, -6),
        ({"R": "Row", "BY": 5, "TWICE": False}, 256, 5),
        ({"R": "self::Row", "BY": "{ (TWO * Wide::SIZE) as i32 }", "TWICE": "TWO > 2"}, 256, 64),
    ],
)
def test_axes_and_constants(lib, generics, rows, added):
    x = numbers(rows, 8)
    np.testing.assert_array_equal(load_rust(lib, "bump", generics=generics, sdk="0.8")(x), x + added)


@pytest.mark.parametrize(
    ("generics", "message"),
    [
        (
            None,
            "bump<R: AxisName, const BY: i32, const TWICE: bool> is generic, and needs --set R=VALUE --set",
        ),
        (
            BUMP | {"N": 1},
            "no setting 'N'. Its parameters are <R: AxisName, const BY: i32, const TWICE: bool>",
        ),
        (BUMP | {"R": "Short"}, "R=Short for `R: AxisName`: the type `Short` is neither defined"),
        (BUMP | {"R": "TWO"}, "expected a type"),
        (BUMP | {"R": "Row; fn f() {}"}, "R=Row; fn f() {} for"),
        (BUMP | {"R": ""}, "R= for"),
        (BUMP | {"BY": "Row"}, "the size of an axis is `A::SIZE`"),
        (BUMP | {"BY": 1 << 31}, "i32"),
        (BUMP | {"BY": "true"}, "declared i32, but it is bool"),
        (BUMP | {"TWICE": 1}, "TWICE=1 for"),
        (["R"], "generics is a dict"),
    ],
)
def test_wrong_arguments(lib, generics, message):
    with pytest.raises(UsageError) as caught:
        load_rust(lib, "bump", generics=generics)
    assert message in caught.value.message


def test_a_generic_function_needs_sdk_0_7(lib):
    with pytest.raises(ConstraintError, match=r"cannot be generic; that needs SDK 0\.7") as caught:
        load_rust(lib, "bump", generics=BUMP, sdk="0.6").trace()
    assert caught.value.location.line == line_of(lib, HERE)


COPY = """\
use furiosa_opt_std::prelude::*;
axes![Row = 256, Col = 24, Tile = 8, Room = 32];
type Stored = HbmTensor<i8, m![1], m![Row, Col]>;
fn load<F: AxisName>(ctx: &mut Device, x: &Stored)
-> DmTensor<i8, m![1], m![1 # 2], m![Row], ELEMENT> { // here
    x.to_dm(&mut ctx.tdma)
}
#[device(chip = 1)]
pub fn copy(ctx: &mut Device, x: &Stored) -> Stored { load::<Tile>(ctx, x).to_hbm(&mut ctx.tdma) }
"""


def copying(folder, element, sdk, pin=""):
    source = COPY.replace("ELEMENT", element)
    source = source.replace("Device", "Context") if "0.7" in (sdk, pin) else source
    lib = crate(folder, source, f'[dependencies]\nfuriosa-opt-std = "{pin}"' if pin else "")
    return load_rust(lib, "copy", sdk=sdk)


@pytest.mark.parametrize(
    ("element", "plain"),
    [
        ("m![Col / F, Col % Tile]", "m![Col / 8, Col % { Tile::SIZE }]"),
        ("m![Col / (Col / 3), Col % (Col / 3)]", "m![Col / 8, Col % 8]"),
        ("m![Col # ({ Symbol<Room> } / 1)]", "m![Col # (2 * 16)]"),
        ("m![Col # Room]", "m![Col # 32]"),
        ("m![Col #{*} (F, 8) = (Room)]", "m![Col #{*} 64 = 32]"),
    ],
)
def test_a_mapping_is_a_factor_from_sdk_0_8(tmp_path, element, plain):
    kernel, x = copying(tmp_path / "a", element, "0.8"), numbers(256, 24, dtype=np.int8)
    np.testing.assert_array_equal(kernel(x), x)
    twin = copying(tmp_path / "b", plain, "0.7")
    assert str(kernel.trace()).splitlines()[1:] == str(twin.trace()).splitlines()[1:]
    with pytest.raises(ConstraintError, match=r"with SDK 0\.7, .* needs SDK 0\.8") as caught:
        copying(tmp_path / "c", element, "0.7").trace()
    assert HERE in caught.value.location.text
    with pytest.warns(KernelWarning, match=r"needs SDK 0\.8"):
        copying(tmp_path / "d", element, None, pin="0.7").trace()


def test_the_factor_of_a_written_type_is_a_broadcast_from_sdk_0_8(tmp_path):
    old, new = "Padding<Symbol<Col>, 32>", "Padding<Symbol<Col>, Broadcast<32>>"
    listings = [str(copying(tmp_path / sdk, each, sdk).trace()) for each, sdk in ((old, "0.7"), (new, "0.8"))]
    assert all("Col # 32" in each for each in listings)
    with pytest.raises(ConstraintError, match="write `Broadcast<N>`"):
        copying(tmp_path / "a", old, "0.8").trace()
    with pytest.raises(ConstraintError, match="takes a number"):
        copying(tmp_path / "b", new, "0.7").trace()
