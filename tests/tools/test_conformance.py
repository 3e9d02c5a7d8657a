import json

import attrs
import numpy as np
import pytest
from safetensors.numpy import save_file

from rngd_bench.conformance import movement, networks
from rngd_bench.conformance.answers import BITS, VALUE, Tolerance, among, derived, only
from rngd_bench.conformance.comparing import compare
from rngd_bench.conformance.expected import EXPECTED
from rngd_bench.conformance.reasons import Judgement, judge
from rngd_jit import load_rust
from tests.cli.calling import call, refusal, report
from tests.rust.writing import LIB, PRELUDE, X, adding, crate

BROKEN = adding("ctx.main.begin(held.view()).fetch::<m![1], m![Col]>().collect::<m![2], m![Col]>(); 1")
UPPER_HALF = (
    PRELUDE
    + """#[device(chip = 1)]
pub fn shift(ctx: &mut Context, x: &Stored) -> Stored {
    let mut y = Stored::new();
    let low = x.view().tile::<m![Row], 128, m![Row = 128 # 256, Col]>(0);
    let high = y.view_mut().tile::<m![Row], 128, m![Row = 128 #{!} 256, Col]>(128);
    low.to_hbm_view(&mut ctx.tdma, high);
    y
}"""
)


def copying(dtype, mapping):
    return f"""{PRELUDE}type Copied = HbmTensor<{dtype}, m![1], {mapping}>;
    #[device(chip = 1)]
    pub fn shift(ctx: &mut Context, x: &Copied) -> Copied {{ x.to_hbm(&mut ctx.tdma) }}"""


def module(name, source, function="shift"):
    return f"mod {name} {{ {source.replace('fn shift', f'fn {function}')} }}"


def read(folder, source):
    return load_rust(crate(folder, source), "shift")


def test_a_folder_without_the_crate_is_wrong_usage():
    assert "has no furiosa-opt-examples/src/lib.rs" in refusal(2, "conformance", LIB.parent)


def test_conformance_counts_and_lists_the_exceptions(tmp_path):
    good = adding("1")
    negative = [
        module("a", BROKEN, "collect_time_mismatch"),
        module("b", BROKEN, "packet_mismatch"),
        module("c", good, "runtime_panic"),
        module("d", good, "invalid_dims"),
    ]
    legal = module("mnist", good) + module("transformer", good) + module("failing", BROKEN)
    crate(tmp_path / "furiosa-opt-examples", f"mod negative; {legal}", negative="\n".join(negative))

    counts = json.loads(report("conformance", tmp_path, "--json"))
    assert (counts["legal"]["ran"], list(counts["legal"]["failed"])) == (2, ["failing::shift"])
    assert [list(counts["negative"][kind.name]) for kind in Judgement] == [
        ["negative::a::collect_time_mismatch"],
        ["negative::b::packet_mismatch"],
        ["negative::c::runtime_panic"],
        ["negative::d::invalid_dims"],
    ]
    assert counts["mnist"]["with_later_start"] == counts["mnist"]["cycles"] + 1000
    assert counts["transformer"]["name"] == "transformer::shift"
    text = report("conformance", tmp_path)
    assert "Legal: 2 of 3" in text
    assert "Negative: 2 of 4 are refused, 1 for the vendor's own reason" in text


def under_negative(source, function):
    return f"mod negative {{ {module('runtime_panic', source, function)} }}"


@pytest.mark.parametrize(
    ("source", "surprise"),
    [
        (module("dma", adding("0")) + under_negative(adding("1"), "runtime_panic"), None),
        (module("dma", adding("1")), "dma::shift: disagrees, where no difference is expected"),
        (module("dma", BROKEN), "dma::shift: refused, where"),
        (module("unknown", adding("0")), "unknown::shift: no_answer, where"),
        (under_negative(adding("1"), "invalid_dims"), "invalid_dims: missed, where"),
        (under_negative(BROKEN, "runtime_panic"), "other_reason, where compiler_only is expected"),
        (module("dma", adding("0"), "mended"), "dma::mended: no difference, where disagrees is expected"),
        ("", "no device function"),
    ],
    ids=["as expected", "value", "refusal", "no answer", "accepted", "another kind", "mended", "empty"],
)
def test_strict_fails_on_any_surprise(tmp_path, monkeypatch, source, surprise):
    monkeypatch.setitem(EXPECTED, "disagrees", ("dma::mended",))
    monkeypatch.setitem(EXPECTED, "compiler_only", ("negative::runtime_panic::runtime_panic",))
    crate(tmp_path, source)
    status, _, said = call("conformance", tmp_path, "--strict")
    assert (status, "Not as expected" in said) == ((1, True) if surprise else (0, False))
    assert (surprise or "") in said


def test_an_unknown_negative_example_gets_no_credit():
    assert judge("negative::new::invalid_thing", "the time of collect") is Judgement.other_reason


def test_values_are_counted_by_family_and_source(tmp_path):
    silent = PRELUDE + "#[device(chip = 1)] pub fn shift(ctx: &mut Context, x: &Stored) {}"
    counting = [
        module("a", adding("1"), "right_add"),
        module("b", adding("2"), "wrong_add"),
        module("c", BROKEN, "refused_add"),
    ]
    lib = module("dma", adding("0")) + module("unknown", adding("0")) + module("tile", silent)
    crate(tmp_path, f"mod pe_count; {lib}", pe_count="\n".join(counting))

    values = json.loads(report("conformance", tmp_path, "--json"))["values"]
    assert values["families"]["pe_count"] == {
        "functions": 3,
        "tested": {"total": 3, "agree": 1},
        "derived": {"total": 0, "agree": 0},
        "cells": 2 * X.size,
    }
    assert values["derived"] == values["families"]["dma"]["derived"] == {"total": 1, "agree": 1}
    assert list(values["disagreements"]) == ["pe_count::b::wrong_add", "pe_count::c::refused_add"]
    assert (values["no_answer"], values["no_output"]) == (["unknown::shift"], ["tile::shift"])
    text = report("conformance", tmp_path)
    assert "Values: 1 of 3 agree with the vendor's tests as restated here, and 1 of 1 with derived" in text
    assert "pe_count::b::wrong_add\n    random inputs: `result` differs in 2,048 of 2,048 cells" in text
    assert "No answer (1):\n  unknown::shift" in text


def test_only_written_cells_are_compared(tmp_path):
    kernel = read(tmp_path, UPPER_HALF)
    comparison = compare(kernel, derived(lambda x: only(x.shape, np.s_[128:], x[:128])))
    assert (comparison.agrees, comparison.cells) == (True, X.size // 2)


@pytest.mark.parametrize(
    ("formula", "fault"),
    [
        (lambda x: only(x.shape, np.s_[128:], x[128:]), "differs in 1,024 of 2,048 cells, first [128, 0]"),
        (lambda x: np.roll(x, 128, axis=0), "is undefined in 1,024 of 2,048 cells, first [0, 0]"),
        (lambda x: only(x.shape, np.s_[129:], x[1:128]), "is written, where it should not be, in 8 of"),
        (lambda x: x.T, "written for other parameters or outputs"),
        (lambda x: (x, x), "written for other parameters or outputs"),
        (lambda x, y: x, "written for other parameters or outputs"),
    ],
)
def test_each_kind_of_disagreement(tmp_path, formula, fault):
    comparison = compare(read(tmp_path, UPPER_HALF), derived(formula))
    assert not comparison.agrees
    assert [fault in each for each in comparison.faults] == [True]


def test_comparing_no_cell_is_no_agreement(tmp_path):
    blank = UPPER_HALF.replace("low.to_hbm_view(&mut ctx.tdma, high);", "")
    comparison = compare(read(tmp_path, blank), derived(lambda x: np.ma.masked_array(x, True)))
    assert (comparison.agrees, comparison.faults) == (False, ("random inputs: no cell was compared",))


def test_integers_get_no_tolerance(tmp_path):
    assert not compare(read(tmp_path, adding("1")), derived(lambda x: x, Tolerance(1, 1))).agrees


@pytest.mark.parametrize(
    ("value", "expected", "tolerance", "agrees"),
    [
        (1.0, 1 + 2**-23, BITS, False),
        (0.0, -0.0, BITS, False),
        (0.0, -0.0, VALUE, True),
        (np.nan, np.nan, BITS, True),
        (np.nan, 1.0, Tolerance(1, 1), False),
        (1.0, np.inf, Tolerance(1, 1), False),
        (100.0, 101.0, Tolerance(relative=0.01), True),
        (100.0, 102.0, Tolerance(relative=0.01), False),
        (100.0, 101.0, Tolerance(of_rms=0.01), True),
        (100.0, 102.0, Tolerance(of_rms=0.01), False),
    ],
)
def test_floats_get_their_tolerance(tmp_path, value, expected, tolerance, agrees):
    answer = derived(lambda _: expected, tolerance, {"x": among(value)})
    assert compare(read(tmp_path, copying("f32", "m![Row, Col]")), answer).agrees is agrees


def test_tiles_made_on_the_host_are_compared_over_the_whole_table(tmp_path):
    source = """use furiosa_opt_std::prelude::*;
    axes![Col = 32];
    #[device(chip = 1)]
    pub fn shift(
        ctx: &mut Context,
        x: HbmTensorView<'_, f32, m![1], m![1 # 64, Col]>,
        y: HbmTensorViewMut<'_, f32, m![1], m![1 #{!} 64, Col]>,
    ) { x.to_hbm_view(&mut ctx.tdma, y); }"""
    comparison = compare(read(tmp_path, source), movement.ANSWERS["host_tile_view::tile_move"])
    assert (comparison.agrees, comparison.cells) == (True, 64 * 32)


def test_mnist_is_held_to_the_labels_in_the_crate(tmp_path):
    kernel = read(tmp_path, copying("bf16", "m![Row]").replace("x: &", "input: &").replace("x.", "input."))
    answer = networks.answers(tmp_path)["mnist::forward"]
    answer = attrs.evolve(answer, cases=answer.cases[:2])
    assert "mnist.safetensors" in compare(kernel, answer).faults[0]

    (file := tmp_path / networks.MNIST_FILE).parent.mkdir(parents=True)
    images = {f"hw.image_{n}": np.eye(256, dtype=np.float32)[7] for n in range(2)}
    save_file(images | {"label_0": np.int32([7]), "label_1": np.int32([2])}, file)
    [fault] = compare(kernel, answer).faults
    assert fault.startswith("image 1") and fault.endswith("7, expected 2")
