import json

from rngd_kernels import einsum

from .calling import refusal, report

SIZES = ("--set", "m=4", "--set", "k=64", "--set", "n=16")


def test_the_first_plan_is_einsums():
    plans = json.loads(report("plan", "mk,kn->mn", *SIZES, "--top", 6, "--json"))["plans"]
    timing = einsum("mk,kn->mn", m=4, k=64, n=16).estimate("compiler")
    assert (plans[0]["cycles"], tuple(plans[0]["band"])) == (timing.cycles, timing.band)
    assert len({each["plan"] for each in plans}) == 6
    assert min(each["cycles"] for each in plans) > 0.99 * timing.cycles
    assert plans[0]["limit"] == max(timing.busy, key=timing.busy.get)


def test_the_table():
    text = report("plan", "mk,kn->mn", *SIZES, "--top", 2, "--model", "silicon")
    assert text.count("in the TRF") == 2
    assert f" {einsum('mk,kn->mn', m=4, k=64, n=16).estimate().cycles:,} " in text


def test_a_spec_is_a_setting_as_it_is_written():
    for spec in ("mk,kn->mn", "mk,kn"):
        assert "4,096 MACs" in report("profile", "rngd_kernels:einsum", "--set", f"spec={spec}", *SIZES)


def test_a_missing_size_is_wrong_usage():
    assert "needs a size for n" in refusal(2, "plan", "mk,kn->mn", *SIZES[:4])
