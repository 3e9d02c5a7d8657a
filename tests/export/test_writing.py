"""What the Rust looks like, and what cannot be written."""

import dataclasses
import random
from typing import Annotated

import pytest

from rngd_jit import (
    BitReq,
    Branched,
    ClipBinaryOpF32,
    Cmp,
    ConstraintError,
    DmTensor,
    HbmScalar,
    HbmTensor,
    Stash,
    TagGuard,
    TagMode,
    axes,
    device,
    f32,
    i32,
    m,
    pad,
)
from rngd_jit.analysis.sameness import first_difference
from rngd_jit.tools import export
from tests.export.trips import BOTH, round_trip
from tests.paging import P, Pages, S, W, kernel_of, load, plus, store


@device(pe=1)
def running_sum(ctx, x: Pages, out: Pages):
    """Adds each page to those before it.

    Only the first paragraph is kept.
    """
    total = DmTensor.new(i32, m[1], S, W)
    total.memset(0, ctx.sub)
    for page in ctx.range(P.size):
        with ctx.span("load"):
            row = x.tile(page, P, 1).to_dm(ctx.tdma, m[1], S, W)
            so_far = ctx.sub.begin(total).fetch(m[1], W).collect().to_vrf()
        with ctx.span("add"):
            plus(ctx, row, so_far).commit_view(total)
        total.to_hbm_view(ctx.tdma, out.tile(P.size - 1 - page, P, 1))


EXPECTED = """\
axes![P = 6, S = 64, W = 64];

pub type Chip = m![1];
pub type Cluster = m![1];
pub type Slice = m![S];

/// Adds each page to those before it.
#[device(chip = 1, pe = 1)]
pub fn running_sum(
    device: &mut Device,
    x: &HbmTensor<i32, Chip, m![P, S, W]>,
    out: &mut HbmTensor<i32, Chip, m![P, S, W]>,
) {
    let mut total: DmTensor<i32, Chip, Cluster, Slice, m![W]> = DmTensor::new();
    total.view_mut().memset(0, &mut device.sub);

    for page in 0..P::SIZE {
        // load
"""


def test_it_reads_as_the_author_wrote_it(tmp_path):
    text = round_trip(running_sum, tmp_path / "crate", "0.10")
    assert text.partition("prelude::*;\n\n")[2].startswith(EXPECTED)
    for line in (
        "let so_far: VrfTensor<i32, Chip, Cluster, Slice, ",
        "// add\n        device\n            .main\n            .begin(row.view())",
        ".tile::<m![P], 1, m![1 # 6, S, W]>(page)",
        ".vector_fxp(FxpBinaryOp::AddFxp, &so_far)",
        ".commit_view(total.view_mut());",
        "let out_tile = out.view_mut().tile::<m![P], 1, m![1 #{!} 6, S, W]>(5 - page);",
    ):
        assert line in text
    assert "let mut row" not in text
    assert "ctx: &mut Context" in round_trip(running_sum, tmp_path / "crate", "0.6")


def test_a_reshape_takes_over_a_tensor_only_if_nothing_else_needs_it(tmp_path):
    (V,) = axes(V=64)

    @device(pe=1)
    def renaming(ctx, x: Pages):
        first, second = load(ctx, x, 0), load(ctx, x, 1)
        moved, lent = first.reshape(m[1], S, V), second.reshape(m[1], S, V)
        outputs = [each.to_hbm(ctx.tdma, m[S, each.element]) for each in (moved, lent, second)]
        return outputs[0].reshape(m[S, W]), *outputs[1:]

    text = round_trip(renaming, tmp_path / "crate", "0.6")
    assert "unsafe { first.reshape() };" in text and "unsafe { second.view().reshape::<" in text


def test_stores_from_main_borrow_sub_from_the_release_that_asks_for_it(tmp_path):
    @device(pe=1)
    def storing(ctx, x: Pages):
        vrf = ctx.main.begin(load(ctx, x, 0)).fetch(m[1], W).collect().to_vrf()
        return plus(ctx, load(ctx, x, 1), vrf).commit().to_hbm(ctx.tdma, m[S, W])

    assert ".to_vrf();" in round_trip(storing, tmp_path / "crate", "0.6")
    assert ".to_vrf(&mut device.sub);" in round_trip(storing, tmp_path / "crate", "0.10")


@pytest.mark.parametrize(
    ("sdk", "gather", "scatter"),
    [
        ("0.6", "table.dma_gather_unscaled(&held)", ".dma_scatter::<m![G], _, _>(offsets, out)"),
        ("0.8", "table.dma_gather_unscaled(&positions)", ".dma_scatter::<"),
        ("0.10", ".by_positions::<m![G]>(&positions)", ".by_byte_offsets(offsets.view())"),
    ],
)
@pytest.mark.parametrize("staged", [False, True])
def test_either_spelling_of_a_gather_goes_to_any_release(tmp_path, staged, sdk, gather, scatter):
    (G,) = axes(G=4)
    Table, Picks = Annotated[HbmTensor, i32, m[P, W]], Annotated[HbmTensor, i32, G]

    @device(pe=1)
    def picking(ctx, table: Table, ids: Picks, offsets: Picks, out: Table):
        held = ids.to_dm(ctx.tdma, m[1], pad(1, 64), G)
        if staged:
            positions = held.to_spm(ctx.tdma, m[1], G)
            rows = table.gather(P, W).by_positions(positions).to_dm(ctx.tdma, m[1], pad(G, 64), W)
            out.scatter(P, W).by_byte_offsets(offsets).from_dm(ctx.tdma, rows)
        else:
            table.dma_gather_unscaled(held, m[1], pad(G, 64), W).dma_scatter(offsets, out)

    text = round_trip(picking, tmp_path / "crate", sdk)
    assert gather in text and scatter in text


@pytest.mark.parametrize(
    ("sdk", "swap"), [("0.6", "shuffle::<2>"), ("0.7", "dm_cluster_swap"), ("0.8", "cluster_swap()")]
)
@pytest.mark.parametrize("planned", [False, True])
def test_either_spelling_of_a_redistribution(tmp_path, planned, sdk, swap):
    N, C, T, Two = axes(N=2, C=2, T=256, Two=2)

    @device(chip=2)
    def trading(ctx, x: Annotated[HbmTensor, i32, N, m[C, T, Two, P]]):
        held = x.to_dm(ctx.tdma, C, T, m[Two, P])
        if planned:
            held = held.cluster_swap().to_dm(ctx.tdma).chip_shuffle([1, 0]).to_dm(ctx.tdma)
            return held.asymmetric_cluster_slice(ctx.sub, [1, 0], Two).to_hbm(ctx.tdma, m[C, T, P])
        held = held.dm_cluster_shuffle(ctx.tdma, [1, 0]).dm_chip_shuffle(ctx.tdma, [1, 0])
        return ctx.sub.parallel_copy_cluster_slice(held, [1, 0], Two).to_hbm(ctx.tdma, m[C, T, P])

    assert swap in round_trip(trading, tmp_path / "crate", sdk)


@pytest.mark.parametrize("constant", [0.1, -0.0, 1e-30, 3e38, float("inf"), float("-inf"), float("nan"), 7])
def test_a_constant_keeps_its_bits(tmp_path, constant):
    low = TagGuard.not_matches([BitReq.One, BitReq.Zero, BitReq.Ignore, BitReq.Ignore])

    @device(pe=1)
    def scaling(ctx, x: Annotated[HbmTensor, f32, m[S, W]]):
        stream = ctx.main.begin(x.to_dm(ctx.tdma, m[1], S, W)).fetch(m[1], W).collect().vector_init()
        stream = stream.vector_intra_slice_tag(
            TagMode.Comparison([Cmp.Less(constant), Cmp.True_, Cmp.False_, Cmp.Equal(0)])
        )
        stream = stream.vector_stash().vector_clip(
            ClipBinaryOpF32.Add, Branched.imm(low, constant).rf(TagGuard.all(), Stash)
        )
        return stream.vector_final().commit_trim().commit().to_hbm(ctx.tdma, m[S, W])

    round_trip(scaling, tmp_path / "crate", "0.6")


def expression(rng, leaves, depth):
    if not depth:
        return rng.choice(leaves)
    left, number = expression(rng, leaves, depth - 1), rng.choice([-3, -2, 2, 3, 5])
    forms = [left + number, number - left, left * number, left // number, left % number]
    return rng.choice([*forms, left + rng.choice(leaves) * 7, left * (leaves[0] + 1)])


@pytest.mark.parametrize("seed", range(16))
def test_an_index_rounds_down_and_never_goes_below_zero_in_a_usize(tmp_path, seed):
    def body(ctx, x, n, out):
        given = [n.to_spm(ctx.tdma)] * (seed % 2)
        for i in ctx.range(5):
            rng = random.Random(seed)
            a, b, c, start = [expression(rng, [i, *given], rng.randint(1, 3)) for _ in range(4)]
            with ctx.when((a < b) | ((c == 1) & (i > 0))):
                store(ctx, load(ctx, x, start % P.size), out, i)

    round_trip(kernel_of(body), tmp_path / "crate", "0.10", scalars=[{"n": n} for n in (-4, 0, 3)])


def test_opposite_guards_are_an_else_and_a_guard_keeps_an_index_unsigned(tmp_path):
    @device(pe=1)
    def shifting(ctx, x: Pages, out: Pages):
        for p in ctx.range(P.size):
            with ctx.when(p > 0):
                store(ctx, load(ctx, x, p - 1), out, p)
            with ctx.when(p <= 0):
                store(ctx, load(ctx, x, 5), out, p)

    text = round_trip(shifting, tmp_path / "crate", "0.6")
    assert "if p > 0 {" in text and "} else {" in text and "(p - 1)" in text and " as " not in text


@dataclasses.dataclass
class Symbol:
    type: Pages
    Type: Pages


def test_names_and_text_stay_harmless(tmp_path):
    Pair, lower, ContextLength, Größe = axes(Pair=2, lower=4, ContextLength=64, Größe=8)
    (other,) = axes(Pair=8)

    @device(pe=1)
    def match(
        device,
        fn: Symbol,
        match: Annotated[HbmTensor, i32, m[Pair, lower, ContextLength, Größe]],
        ctx: tuple[Pages],
    ):
        """*/ ends nothing\r#[cfg(any())] \u202e"""
        with device.span('a\n}\rfn evil() {\u2028"\\ \u202e'), device.span("/! \ud800"):
            let = match.to_dm(device.tdma, m[1], ContextLength, m[Pair, lower, Größe])
            self = let.reshape(m[1], ContextLength, m[other, Größe]).to_hbm(
                device.tdma, m[ContextLength, other, Größe]
            )
            Chip = load(device, fn.type, 0)
            store(device, Chip, fn.Type, 1)
            store(device, Chip, ctx[0], 1)
        return self

    for sdk in BOTH:
        text = round_trip(match, tmp_path / "crate", sdk, test=True)
        assert (
            "axes![P = 6, S = 64, W = 64, Pair2 = 2, Lower = 4, CtxLength = 64, Groe = 8, Pair3 = 8];" in text
        )
        assert "pub fn match_(" in text and "pub struct Symbol2<'a>" in text and text.isascii()
        assert [line for line in text.splitlines() if "evil" in line] == ['    // a } fn evil() { "\\ : /!']


def same_tensor(ctx, x, n, out):
    held = x.to_dm(ctx.tdma, m[1], S, m[P, W])
    held.tile(0, P, 1).to_dm_view(ctx.tdma, held.tile(1, P, 1))  # here


def a_tile(ctx, x, n, out):
    return x.to_hbm(ctx.tdma, m[P, S, W]).tile(0, P, 1)  # here


def a_scalar(ctx, x, n, out):
    store(ctx, load(ctx, x, 0), out, 0)
    n.to_spm(ctx.tdma)  # here


@pytest.mark.parametrize(
    ("body", "sdk", "way_round"),
    [
        (same_tensor, "0.10", "write to a second tensor"),
        (a_tile, "0.10", "return a copy from to_hbm"),
        (a_scalar, "0.8", "make the number a constant"),
    ],
)
def test_what_rust_cannot_say_is_refused_at_its_line(tmp_path, body, sdk, way_round):
    @device(pe=1)
    def kernel(ctx, x: Pages, n: Annotated[HbmScalar, i32], out: Pages):
        return body(ctx, x, n, out)

    with pytest.raises(ConstraintError, match=way_round) as caught:
        export(kernel, tmp_path / "crate", sdk)
    assert caught.value.location.text.endswith("# here") and not any(tmp_path.iterdir())


def variant(page=1, constant=1, source=0, rounds=2, bound=1):
    def body(ctx, x, n, out):
        held = [load(ctx, x, 0), load(ctx, x, 2)]
        for i in ctx.range(rounds):
            with ctx.when(n.to_spm(ctx.tdma) < bound):
                store(ctx, plus(ctx, held[source], constant).commit(), out, i * page)

    return kernel_of(body).trace().trace


@pytest.mark.parametrize(
    "change", [{"page": 2}, {"constant": 2}, {"source": 1}, {"rounds": 3}, {"bound": 2}], ids=str
)
def test_the_proof_sees_each_kind_of_difference(change):
    assert first_difference(variant(), variant(), {}) is None
    assert first_difference(variant(), variant(**change), {}) is not None
