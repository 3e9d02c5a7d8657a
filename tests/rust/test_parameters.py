"""A device function's parameters and result: their structure, and runtime scalars."""

import dataclasses
import inspect
from types import SimpleNamespace

import numpy as np
import pytest

from rngd_jit import ArgumentError, Device, KernelError, KernelWarning, axes, i32, load_rust, m
from rngd_jit.runtime.signature import Bundle, mapped
from tests.rust.writing import HERE, crate, line_of

X = np.arange(4 * 64 * 8, dtype=np.int32).reshape(4, 64, 8)
PRELUDE = """\
use furiosa_opt_std::prelude::*;
axes![P = 4, S = 64, W = 8];
type Pages = HbmTensor<i32, m![1], m![P, S, W]>;
type Held = DmTensor<i32, m![1], m![1], m![S], m![W]>;
fn copy(device: &mut Device, x: &Pages, out: &mut Pages, p: usize) {
    let held: Held = x.view().tile::<m![P], 1, m![1 # 4, S, W]>(p).to_dm(&mut device.tdma);
    held.view().to_hbm_view(&mut device.tdma, out.view_mut().tile::<m![P], 1, m![1 #{!} 4, S, W]>(p));
}
"""


def with_scalar(tmp_path, kind, body):
    source = f"""{PRELUDE}
#[device(chip = 1, pe = 1)]
pub fn pages(device: &mut Device, x: &Pages, given: &HbmScalar<{kind}>, out: &mut Pages) {{
    let n = given.to_spm(&mut device.tdma);
    {body} {HERE}
}}"""
    return load_rust(crate(tmp_path, source), "pages")


def copied(kernel, value):
    out = np.full_like(X, -1)
    kernel(X, value, out)
    assert all((page == -1).all() or (page == X[at]).all() for at, page in enumerate(out))
    return [at for at, page in enumerate(out) if (page != -1).all()]


def test_the_structure_of_parameters_and_results_is_kept(tmp_path):
    source = f"""{PRELUDE}
pub struct Pair<'a>(&'a Pages, &'a HbmScalar<u64>);
pub struct Layer<'a> {{ r#in: [&'a Pages; 2], pair: Pair<'a> }}
pub struct Both {{ first: Pages, rest: [Pages; 1] }}
#[device(chip = 1, pe = 1)]
pub fn both(device: &mut Device, layer: Layer, from: (&Pages,)) -> Both {{
    Both {{ first: layer.r#in[1].to_hbm(&mut device.tdma), rest: [from.0.to_hbm(&mut device.tdma)] }}
}}"""
    kernel = load_rust(crate(tmp_path, source), "both")
    parameters = kernel._compiled.signature.parameters
    inputs = Bundle("array", {"0": "layer.in_[0]", "1": "layer.in_[1]"})
    pair = Bundle("struct", {"0": "layer.pair[0]", "1": "layer.pair[1]"}, "Pair")
    assert {name: mapped(node, lambda leaf: leaf.name) for name, node in parameters.items()} == {
        "layer": Bundle("struct", {"in_": inputs, "pair": pair}, "Layer"),
        "from_": Bundle("tuple", {"0": "from_[0]"}),
    }
    assert kernel._compiled.results == Bundle(
        "struct", {"first": 0, "rest": Bundle("array", {"0": 1})}, "Both"
    )
    first, rest = kernel(SimpleNamespace(in_=[X, X + 1], pair=(X, 7)), from_=(X + 2,))
    assert (first == X + 1).all() and (rest == X + 2).all()
    seen = inspect.signature(kernel).parameters
    assert (kernel.__name__, [*seen]) == ("both", ["_context", "layer", "from_"])
    assert [field.name for field in dataclasses.fields(seen["layer"].annotation)] == ["in_", "pair"]


@pytest.mark.parametrize("kind", ["i32", "u32", "i64", "u64", "usize"])
@pytest.mark.parametrize("unroll", ["", "#[unroll]"])
def test_a_scalar_guards_rounds(tmp_path, kind, unroll):
    body = f"{unroll} for p in 0..4 {{ if p < n {{ copy(device, x, out, p as usize); }} }}"
    kernel = with_scalar(tmp_path, kind, body)
    assert [copied(kernel, n) for n in (0, 3, 99)] == [[], [0, 1, 2], [0, 1, 2, 3]]


def test_a_bool_is_a_condition(tmp_path):
    body = "if n { copy(device, x, out, 0); } if !n { copy(device, x, out, 1); }"
    body += "copy(device, x, out, 2 + n as usize);"
    kernel = with_scalar(tmp_path, "bool", body)
    assert (copied(kernel, True), copied(kernel, False)) == ([0, 3], [1, 2])


@pytest.mark.parametrize(
    ("kind", "body", "match"),
    [
        ("usize", "for p in 0..n { copy(device, x, out, p); }", "depends on the runtime scalar `given`"),
        ("usize", "copy(device, x, out, n.pow(2));", "depends on the runtime scalar `given`"),
        ("usize", "for p in 0..4 { if p >= n { break; } copy(device, x, out, p); }", "guard the work"),
    ],
)
def test_what_a_scalar_cannot_do_is_refused_at_its_line(tmp_path, kind, body, match):
    with pytest.raises(KernelError, match=match) as caught:
        with_scalar(tmp_path, kind, body).trace()
    assert caught.value.location.line == line_of(tmp_path / "src" / "lib.rs", HERE)


def test_a_scalar_of_another_type_is_refused(tmp_path):
    with pytest.raises(KernelError, match="holds one of bool, i32, u32, i64, u64, usize, not f32"):
        with_scalar(tmp_path, "f32", "")


def test_a_scalar_picks_a_tile_inside_its_tensor(tmp_path):
    kernel = with_scalar(tmp_path, "i64", "copy(device, x, out, (n - 10) as usize);")
    assert copied(kernel, 12) == [2]
    with pytest.raises(ArgumentError, match="given=14"):
        copied(kernel, 14)


LIMITS = {"i32": np.int32, "u32": np.uint32, "i64": np.int64, "u64": np.uint64, "usize": np.uint64}


@pytest.mark.parametrize("target", LIMITS)
@pytest.mark.parametrize("source", LIMITS)
def test_a_cast_keeps_the_value_or_the_launch_is_refused(tmp_path, source, target):
    kernel = with_scalar(tmp_path, source, f"if n as {target} > 2 {{ copy(device, x, out, 1); }}")
    ends = np.iinfo(LIMITS[source])
    for value in {ends.min, ends.max, 3, min(ends.max, 2**32 + 1), max(ends.min, -1)}:
        if (rusts := int(np.array(value, LIMITS[source]).astype(LIMITS[target]))) == value:
            assert copied(kernel, value) == [1] * (rusts > 2)
        else:
            with pytest.raises(ArgumentError, match=f"would wrap around in {target}") as caught:
                copied(kernel, value)
            assert caught.value.location.line == line_of(tmp_path / "src" / "lib.rs", HERE)


def test_a_guarded_cast_is_not_refused(tmp_path):
    kernel = with_scalar(
        tmp_path, "i32", "if n >= 0 && (n as usize) < 4 { copy(device, x, out, n as usize); }"
    )
    assert [copied(kernel, n) for n in (-1, 2, 4)] == [[], [2], []]


@pytest.mark.parametrize(
    ("kind", "start", "good", "bad"),
    [
        ("i64", "(n - 1) % 4", 7, -(2**63)),
        ("u64", "(n + 2) % 4", 2**64 - 4, 2**64 - 2),
        ("u64", "n.min(u64::MAX - 1) % 4 + 1 / n", 2**64 - 1, 0),
        ("u32", "(n * 2) % 4", 2**31 - 1, 2**31),
    ],
)
def test_arithmetic_that_would_panic_refuses_the_launch(tmp_path, kind, start, good, bad):
    kernel = with_scalar(tmp_path, kind, f"copy(device, x, out, ({start}) as usize);")
    assert copied(kernel, good) == [2]
    with pytest.raises(ArgumentError, match=r"overflows|divides by zero"):
        copied(kernel, bad)


RESIDENT = f"""{PRELUDE}
type Lent<'a> = &'a Held;
#[device(chip = 1, pe = 1)]
pub fn keep(device: &mut Device, x: &Pages, page: &HbmScalar<usize>, held: &mut Held) {{
    let p = page.to_spm(&mut device.tdma);
    x.view().tile::<m![P], 1, m![1 # 4, S, W]>(p).to_dm_view(&mut device.tdma, held.view_mut());
}}
#[device(chip = 1, pe = 1)]
pub fn fetch(device: &mut Device, held: Lent) -> HbmTensor<i32, m![1], m![S, W]> {{
    held.to_hbm(&mut device.tdma)
}}
#[device(chip = 1, pe = 1)]
pub fn take(device: &mut Device, held: Held) {{}}
"""


def test_a_tensor_in_dm_is_borrowed_from_launch_to_launch(tmp_path):
    lib, dev = crate(tmp_path, RESIDENT), Device(pe=1, check=True)
    keep, fetch = (load_rust(lib, name, sdk="0.9") for name in ("keep", "fetch"))
    held = dev.alloc_dm(i32, m[1], *axes(S=64, W=8))
    dev.launch(keep, X, 2, held)
    np.testing.assert_array_equal(dev.launch(fetch, held).outputs[0], X[2])
    with pytest.raises(KernelError, match="declare `held` as `&DmTensor"):
        load_rust(lib, "take")


def test_an_older_pin_warns_of_a_tensor_in_dm(tmp_path):
    lib = crate(tmp_path, RESIDENT, '[dependencies]\nfuriosa-opt-std = "0.8"\n')
    with pytest.warns(KernelWarning, match="a kernel takes no DmTensor") as caught:
        np.testing.assert_array_equal(load_rust(lib, "fetch")(X[1]), X[1])
    assert caught[0].lineno == line_of(lib, "pub fn fetch")
