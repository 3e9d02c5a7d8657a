from typing import Annotated

import attrs
import pytest

from rngd_bench.published import moves
from rngd_jit import HbmTensor, axes, device, i8, m
from rngd_jit.timing import MODELS
from rngd_jit.timing.evidence import ERRORS, Mechanism, band
from rngd_jit.timing.report import NO_EVIDENCE


def width(timing):
    low, high = timing.band
    assert low < timing.cycles < high
    return high / low


@pytest.mark.parametrize("model", MODELS)
def test_reports_print_it(model):
    timing = moves.copy(512, 4096).estimate(model)
    low, high = timing.band
    assert width(timing) < 1.25
    assert f"{low:,} to {high:,} cycles" in str(timing)
    assert f"{high:,}" in timing._repr_html_()
    assert NO_EVIDENCE not in str(timing)


def test_it_is_wider_where_the_mechanism_is_less_well_known():
    plain, shared = moves.copy(512, 4096), moves.replicated_load(512, 4096)
    assert width(plain.estimate("compiler")) < width(shared.estimate("compiler"))
    assert width(plain.estimate("compiler")) < width(plain.estimate("silicon"))


def test_two_mechanisms_seldom_err_together():
    def above(exposed):
        return band(20_000, exposed, "compiler")[1] - 20_000

    reads, gathers = {Mechanism.OtherReads: 10_000}, {Mechanism.Indexed: 10_000}
    assert above(reads) == pytest.approx(10_000 * (ERRORS["compiler"][Mechanism.OtherReads].high - 1), abs=1)
    assert above(reads) < above(reads | gathers) < above(reads) + above(gathers)


def test_every_round_of_a_loop_counts():
    def copies(rounds):
        R, S, E = axes(R=rounds, S=512, E=4096)

        @device()
        def kernel(ctx, x: Annotated[HbmTensor, i8, m[R, S, E]]):
            for row in ctx.range(rounds):
                x.tile(row, R, 1).to_dm(ctx.tdma, S / 256, S % 256, E)

        timing = kernel.estimate("compiler")
        return timing.band[1] - timing.cycles

    assert copies(1000) == pytest.approx(10 * copies(100), rel=0.01)


def test_a_span_without_evidence_says_so_and_widens_the_band():
    (E,) = axes(E=1 << 20)

    @device()
    def over_pcie(ctx, x: Annotated[HbmTensor, i8, E]) -> HbmTensor:
        return x.to_hbm(ctx.pdma, E)

    timing = over_pcie.estimate("compiler")
    assert [span.has_evidence for span in timing.spans] == [False, True]
    assert "copy?" in str(timing)
    assert NO_EVIDENCE in str(timing)
    assert width(timing) > 2


def test_a_model_of_ones_own_has_no_evidence():
    timing = moves.copy(512, 4096).estimate(attrs.evolve(MODELS["compiler"], name="mine"))
    assert not any(span.has_evidence for span in timing.spans)
