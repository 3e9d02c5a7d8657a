"""Each cause has a kernel that shows it and a twin that does not."""

import linecache
import re
from typing import Annotated

import pytest

from rngd_bench.published import moves
from rngd_jit import Context, HbmTensor, axes, bf16, device, i8, m, pad


def advice(kernel, kind):
    return next(span.advice for span in kernel.estimate().spans if span.kind == kind) or ""


def test_one_bf16_from_each_slice_is_blamed_on_partial_writes():
    (S,) = axes(S=256)

    @device()
    def scalars(ctx: Context, x: Annotated[HbmTensor, bf16, m[S, pad(1, 4)]]) -> HbmTensor:
        held = x.to_dm(ctx.tdma, pad(1, 2), S, pad(1, 4))
        return held.to_hbm(ctx.tdma, S)

    timing = scalars.estimate("compiler")
    (store,) = (span for span in timing.spans if span.kind == "store")
    assert store.cycles == pytest.approx(93_600, rel=0.02)
    assert "held.to_hbm" in linecache.getline(store.file, store.line)
    assert f"test_advice.py:{store.line}: Runs of 2 B make partial 256 B writes" in str(timing)


@pytest.mark.parametrize(
    ("slow", "twin", "kind", "words"),
    [
        (moves.store(512, 2000), moves.store(512, 2048), "store", "partial 256 B writes"),
        (moves.strided_load(1 << 21, 64), moves.strided_load(1 << 21, 512), "load", "short run.*carries 64"),
        (moves.copy(512, 2000), moves.copy(512, 2048), "load", "straddle"),
        (moves.replicated_load(512, 4096), moves.copy(512, 4096), "load", "256 times.*switch"),
        (moves.fan_out(4096), moves.exchange(512 // 2, 4096), "copy", "256 others.*switch"),
        (moves.copy(256, 4096), moves.copy(512, 4096), "load", "cluster is idle"),
    ],
)
def test_slow_transfers_say_why(slow, twin, kind, words):
    assert re.search(words, advice(slow, kind))
    assert advice(twin, kind) == ""


def test_a_transfer_that_is_all_start_up_gets_no_advice():
    assert advice(moves.copy(1, 32), "load") == ""


def test_an_idle_cluster_is_named_once():
    assert sum("idle" in (span.advice or "") for span in moves.copy(256, 4096).estimate().spans) == 1


def columns(width, packet=32, into=None):
    """A pass that reads a matrix column by column."""
    S, R, C = axes(S=512, R=256, C=width)

    @device()
    def kernel(ctx: Context, x: Annotated[HbmTensor, i8, m[S, R, C]]):
        held = x.to_dm(ctx.tdma, S / 256, S % 256, m[R, C])
        stream = ctx.main.begin(held).fetch(m[C / packet, R], C % packet).collect().commit_trim()
        stream.commit(into(R, C) if into else None)

    return kernel


def test_a_stride_of_all_the_banks_keeps_dma_out():
    same, rotating = columns(128), columns(160)
    assert "same DM bank" in advice(same, "pass")
    assert advice(rotating, "pass") == ""
    for kernel, holds_dma in ((same, True), (rotating, False)):
        timing = kernel.estimate("compiler")
        assert (timing.busy["dma"] == sum(span.cycles for span in timing.spans)) == holds_dma


def test_a_packet_that_lands_in_pieces_slows_the_commit():
    assert "several writes" in advice(columns(32, into=lambda R, C: m[C / 8, R, C % 8]), "pass")


@pytest.mark.parametrize("model", ["silicon", "compiler"])
def test_a_report_names_its_clocks_and_gives_ticks_beside_cycles(model):
    timing = moves.copy(512, 4096).estimate(model)
    report = str(timing)
    assert f"{timing.cycles:,} cycles, {2 * timing.cycles:,} ticks ({model} model)" in report
    assert "1 GHz schedule clock" in report
    assert "2 GHz profile counter" in report
    for span in timing.spans:
        assert re.search(rf"{span.kind} .* {span.cycles:,} +{2 * span.cycles:,} ", report)
