"""What runtime scalars choose: numbers, array elements and tensors."""

import itertools
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from rngd_jit import ArgumentError, Device, KernelError, load_rust
from rngd_jit.isa.control import Round
from tests.rust.writing import HERE, PRELUDE, X, crate

ALL = [X, X + 1000, X + 2000]
SOURCE = """
pub struct Layer<'a> { pub weight: &'a Stored, pub spare: [&'a Stored; 1] }
#[derive(DeviceSend)]
pub struct Model<'a, const N: usize> { pub layers: [Layer<'a>; N] }
fn load(device: &mut Device, x: &Stored) -> Held { x.to_dm(&mut device.tdma) }
#[device(chip = 1)]
pub fn pick(device: &mut Device, given: &HbmScalar<usize>, model: &Model<'_, 3>) -> Stored {
    let n = given.to_spm(&mut device.tdma);
    let all = [model.layers[0].weight, model.layers[1].weight, model.layers[2].weight];
    let held: Held = {
        BODY
    };
    held.to_hbm(&mut device.tdma)
}
"""
MODEL = SimpleNamespace(layers=[SimpleNamespace(weight=each, spare=[-each]) for each in ALL])


@pytest.fixture
def picking(tmp_path):
    numbers = itertools.count()

    def kernel(body, sdk="0.10", source=SOURCE):
        text = PRELUDE.replace("Context", "Device") + source.replace("BODY", body)
        return load_rust(crate(tmp_path / f"crate{next(numbers)}", text), "pick", sdk=sdk)

    return kernel


def kinds(kernel, n):
    return Counter(span.kind for span in kernel.estimate(scalars={"given": n}).spans)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("load(device, all[n])", ALL),
        ("load(device, model.layers[2 - n].spare[0])", [-each for each in ALL[::-1]]),
        ("let layer = &model.layers[n]; load(device, layer.spare[n / 3])", [-each for each in ALL]),
        ("load(device, all[if n != 1 { 2 } else { 0 }])", [ALL[2], ALL[0], ALL[2]]),
        (
            "let (mut a, mut b) = (n, 0); if n == 0 { a += 1; b = 1; } load(device, all[a + b])",
            [ALL[2], ALL[1], ALL[2]],
        ),
        (
            "let at; if n > 1 { at = 0 } else if n > 0 { at = 2 } else { at = 1 } load(device, all[at])",
            [*ALL[1:], X],
        ),
        (
            "let mut at = (0, 1); if n > 0 { if n > 1 { at.0 = 2; } else { at.0 = at.1; } }"
            "load(device, all[at.0])",
            ALL,
        ),
        ("load(device, all[match n { 0 => 2, k @ 1..2 => k - 1, _ => 1 }])", [ALL[2], X, ALL[1]]),
        (
            "match n { k if k > 1 => load(device, all[0]), 0 | 1 => load(device, all[2]),"
            "_ => load(device, all[1]) }",
            [ALL[2], ALL[2], X],
        ),
        ("load(device, all[match n > 0 { true => 0, false => 1 }])", [ALL[1], X, X]),
        ("load(device, all[(3 * n).div_ceil(4)])", ALL),
        ("load(device, all[n.saturating_sub(1) + (2 * n).clamp(1, 3) / 2])", [X, ALL[1], ALL[2]]),
        ("load(device, if n == 1 { all[0] } else { all[n] })", [X, X, ALL[2]]),
        ("unsafe { all[n].view().reshape::<m![1], m![Row, Col]>() }.to_dm(&mut device.tdma)", ALL),
        (
            "let x = load(device, all[0]); if n == 1 { add(device, &x, 5) } else { add(device, &x, 7) }",
            [X + 7, X + 5, X + 7],
        ),
        (
            "let mut x = load(device, all[0]); if n > 0 { x = add(device, &x, 5); } add(device, &x, 1)",
            [X + 1, X + 6, X + 6],
        ),
        (
            "let (x, y) = (load(device, all[0]), load(device, all[1]));"
            "add(device, if n > 0 { &x } else { &y }, 1)",
            [X + 1001, X + 1, X + 1],
        ),
        (
            "let mut x = load(device, all[0]); for i in 0..4 { if i < n { x = add(device, &x, 5); } } x",
            [X, X + 5, X + 10],
        ),
        (
            "let (mut x, mut y) = (load(device, all[0]), load(device, all[1]));"
            "all[2].view().to_dm_view(&mut device.tdma, (if n == 1 { &mut x } else { &mut y }).view_mut());"
            "x",
            [X, ALL[2], X],
        ),
    ],
)
def test_each_value_of_the_scalar_gets_what_rust_would_choose(picking, body, expected):
    kernel = picking(body)
    for n, wanted in enumerate(expected):
        (result,) = Device(check=True).launch(kernel, n, MODEL).outputs
        np.testing.assert_array_equal(result, wanted)


def test_a_launch_pays_for_one_load_and_no_copy(picking):
    assert kinds(picking("load(device, all[n])"), 1) == kinds(picking("load(device, all[1])"), 1)


def test_a_counter_and_a_scalar_choose_in_one_body(picking):
    body = """let mut x: Held = DmTensor::new();
        for i in 0..2 { all[(i + n) % 3].view().to_dm_view(&mut device.tdma, x.view_mut()); } x"""
    kernel = picking(body, "0.9")
    np.testing.assert_array_equal(kernel(2, MODEL), X)
    assert not any(isinstance(each, Round) for each in kernel.trace())


def test_an_array_of_outputs_and_a_chosen_result(picking):
    source = """#[device(chip = 1)]
    pub fn pick(device: &mut Device, given: &HbmScalar<usize>, x: &Stored, outs: [&mut Stored; 2]) -> Stored {
        let n = given.to_spm(&mut device.tdma);
        x.view().to_hbm_view(&mut device.tdma, outs[n].view_mut());
        let (a, b): (Stored, Stored) = (outs[0].to_hbm(&mut device.tdma), outs[1].to_hbm(&mut device.tdma));
        if n == 0 { b } else { a }
    }"""
    outs = [np.full_like(X, 3), np.full_like(X, 4)]
    np.testing.assert_array_equal(picking("", source=source)(1, X, outs), np.full_like(X, 3))
    np.testing.assert_array_equal(outs, [np.full_like(X, 3), X])


def test_an_index_past_the_array_refuses_the_launch(picking):
    with pytest.raises(ArgumentError, match="is out of bounds: the length is 3") as caught:
        picking(f"load(device, all[n]) {HERE}")(3, MODEL)
    assert HERE in caught.value.location.text


@pytest.mark.parametrize(
    ("body", "sdk", "message"),
    [
        ("load(device, all[if n > 0 { 1 } else { 0 }])", "0.9", "before SDK 0.10, an array's index"),
        ("add(device, &load(device, all[0]), [1, 2][n])", "0.10", "an index into this array must be"),
        ("for i in 0..2 { if i >= n { continue; } } load(device, all[0])", "0.10", "the opposite condition"),
        ("let n = (n + n) % 3;" * 8 + "load(device, all[n])", "0.10", "past the limit of 256"),
        ("let _ = if n > 0 { 1.0 } else { 2.0 }; load(device, all[0])", "0.10", "only integers, bools and"),
        (
            "let x = all[0].view(); let tile = |at| x.tile::<m![Col], 4, m![Row, Col = 4 # 8]>(at);"
            "let _ = if n > 0 { tile(0) } else { tile(4) }; load(device, all[0])",
            "0.10",
            "take the view afterwards",
        ),
    ],
)
def test_what_cannot_be_chosen_is_refused_at_its_line(picking, body, sdk, message):
    with pytest.raises(KernelError, match=message) as caught:
        picking(f"{body} {HERE}", sdk).trace()
    assert HERE in caught.value.location.text
