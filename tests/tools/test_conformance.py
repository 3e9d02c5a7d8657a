import json

from rngd_jit.tools.conformance.reasons import Judgement, judge
from tests.cli.calling import refusal, report
from tests.rust.writing import LIB, adding, crate

BROKEN = adding("ctx.main.begin(held.view()).fetch::<m![1], m![Col]>().collect::<m![2], m![Col]>(); 1")


def test_a_folder_without_the_crate_is_wrong_usage():
    assert "has no furiosa-opt-examples/src/lib.rs" in refusal(2, "conformance", LIB.parent)


def test_conformance_counts_and_lists_the_exceptions(tmp_path):
    def module(name, source, function="shift"):
        return f"mod {name} {{ {source.replace('fn shift', f'fn {function}')} }}"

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


def test_an_unknown_negative_example_gets_no_credit():
    assert judge("negative::new::invalid_thing", "the time of collect") is Judgement.other_reason
