"""The rules and constants that differ between releases. Each rule has a twin that every release takes."""

import warnings
from typing import Annotated

import attrs
import numpy as np
import pytest

import rngd_jit as rj
from rngd_jit import ConstraintError, HbmTensor, Padding, VrfTensor, axes, device, i4, i8, i32, m, pad
from rngd_jit.timing.models import COMPILER
from tests.language import test_doubts as doubts
from tests.language.streaming import one_pass
from tests.language.tracing import S, dm, flits, refused
from tests.rust.writing import X, crate

A, B, C, D, E, W, Pair = axes(A=4, B=2, C=8, D=3, E=8, W=16, Pair=2)
RELEASES = ("0.6", "0.7", "0.8", "0.9", "0.10")
Add = rj.FxpBinaryOp.AddFxp


def verdicts(body, given, phrase, pe=1):
    """For a kernel with no release, and then for each: `x` refused, `?` warned of, `.` taken."""
    found = ""
    for sdk in (None, *RELEASES):

        @device(pe=pe, sdk=sdk)
        def kernel(ctx):
            body(ctx, given)

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                kernel.trace()
            except ConstraintError as error:
                assert phrase in error.message
                found += "x"
                continue
        assert all(phrase in str(each.message) for each in caught)
        found += ".?"[len(caught)]
    return found


def turned(ctx, shape):
    dtype, time, packet, new_time, rows = shape
    flits(ctx.main, dtype, time, packet).transpose(
        new_time, pad(rows, dtype.elements(32))
    ).commit_trim().commit()


def fetched(ctx, shape):
    dtype, element, time, packet, wide = shape
    ctx.main.begin(dm(dtype, element)).fetch(time, packet).fetch_cast(wide).collect().commit_trim().commit()


def added(ctx, operand):
    stream = flits(ctx.main, i32, C, E).vector_init().vector_intra_slice_tag(rj.TagMode.Zero)
    stream.vector_fxp(Add, VrfTensor.new(i32, 1, *operand)).vector_final().commit_trim().commit()


def stashed(ctx, guard):
    stream = flits(ctx.main, i32, 1, E).vector_init().vector_intra_slice_tag(rj.TagMode.Zero).vector_stash()
    stream.vector_fxp(Add, rj.Branched.rf(guard, rj.Stash)).vector_final().commit_trim().commit()


def committed(ctx, kind):
    stream = flits(ctx.main, i32, 1, E, pad(A, 64, kind))
    stream.commit_trim().commit_view(dm(i32, E, pad(A, 64)))


def reduced(ctx, slice):
    stream = flits(ctx.main, i32, 1, E, pad(slice, 64)).vector_init()
    stream = stream.vector_inter_slice_reduce(rj.InterSliceReduceOpI32.Add, pad(1, 64))
    stream.vector_final().commit_trim().commit()


def traded(ctx, flits_in_a_packet):
    (F,) = axes(F=flits_in_a_packet)
    stream = ctx.main.begin(dm(i32, m[Pair, F, E], pad(B, 64))).fetch(Pair, m[F, E])
    stream = (
        stream.switch(rj.SwitchConfig.InterTranspose(slice1=2, slice0=1, time0=1)).collect().vector_init()
    )
    stream = stream.vector_inter_slice_reduce(rj.InterSliceReduceOpI32.Add, pad(1, 64))
    stream.vector_final().commit_trim().commit()


def written(ctx, through):
    target = dm(i32, pad(E, 16))
    flits(ctx.main, i32, 1, E).commit_trim().commit_view(through(target))


def stored(ctx, element):
    flits(ctx.sub, i32, m[A, B], E).to_vrf(element)


NARROW = i8, m[A, B, E], m[A, B], E, i32
RULES = [
    (turned, (i8, m[A, B], E, m[B, E], A), (i8, A, W, W, A), ".x....", "first 8 i8 elements"),
    (turned, (i4, C, W, W, C), (i4, m[B, C], W, W, m[B, C]), ".????.", "16 rows"),
    (turned, *((i8, m[C, B], pad(D, 8), m[B, d], C) for d in (pad(D, 8), D)), "..xxxx", "time m[B, D # 8]"),
    (fetched, NARROW, (i8, E, E / 2, E % 2, i32), ".xx...", "even before a cast"),
    (fetched, NARROW, (i8, E, E / 2, E % 2, i8), "?xxxxx", "after any cast"),
    (fetched, NARROW, (i32, m[E, A], A, E, i32), "..xxxx", "steps by 4"),
    (fetched, NARROW, (i32, B, B, E, i32), "..xxxx", "ends with copies"),
    (stored, m[A, B, E], m[B, A, E], "..xxxx", "its element is m[A, B, E]"),
    (added, (S, E), (64, E), "??xxxx", "equal mappings"),
    (added, (S, m[C, E]), (S, m[E, C]), "..xxxx", "one cell or neighbouring"),
    (added, (S, C), (S, E / 2), "..xxxx", "one cell or neighbouring"),
    (committed, Padding.Top, Padding.Zero, ".xx...", "same kind of padding"),
    (traded, 8, 9, "....??", "18 flits in a row"),
    (reduced, A, m[A, pad(1, 4)], "?xxxxx", "innermost slices"),
    (doubts.lookup, "main", "sub", "?xxxxx", "only Main has"),
    (stashed, doubts.LOW_BIT, rj.TagGuard.group(rj.GroupId.Zero), "?x????", "top bit alone"),
    (
        lambda ctx, cut: cut(dm(i32, W)).memset(0, ctx.sub),
        lambda x: x,
        lambda x: x.tile(0, W, 8),
        "?x????",
        "whole",
    ),
    (written, lambda x: x, lambda x: x.unpad(E), "?xxxxx", "only for reading"),
]


@pytest.mark.parametrize(("body", "legal", "illegal", "expected", "phrase"), RULES, ids=[r[4] for r in RULES])
def test_a_rule_holds_in_its_releases(body, legal, illegal, expected, phrase):
    assert verdicts(body, legal, phrase) == "......"
    assert verdicts(body, illegal, phrase) == expected


@pytest.mark.parametrize("role", ["table", "index"])
def test_an_older_gather_takes_no_tile(role):
    @device(pe=1, sdk="0.8")
    def kernel(ctx):
        given = {"table": HbmTensor.new(i32, m[W, E]), "index": HbmTensor.new(i32, S)}
        given[role] = HbmTensor.new(i32, m[B, given[role].element]).tile(1, B, 1)
        given["table"].dma_gather_scaled(given["index"], 1, S, E)

    with pytest.raises(ConstraintError, match=f"only a whole tensor as the {role}"):
        kernel.trace()


def test_sub_reads_half_a_word_to_widen_i4():
    def body(ctx, x, dtype=i32):
        return ctx.sub.begin(x).fetch(B, E).fetch_cast(dtype).collect().commit_trim().commit()

    x = np.random.default_rng(0).integers(-8, 8, (64, 2, 8))
    np.testing.assert_array_equal(one_pass(i4, S, m[B, E], body)(x), x)
    refused(lambda ctx: body(ctx, dm(i4, m[B, E]), i4), ConstraintError, "Sub reads 8 B", "runs of 4 B")


def test_reshape_names_the_copies_of_an_operand():
    @device(pe=1, sdk="0.7")
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[S, E]], y: Annotated[HbmTensor, i32, m[C]]):
        copies = ctx.sub.begin(y.to_dm(ctx.tdma, 1, 64, C)).fetch(1, C).collect().to_vrf()
        stream = ctx.main.begin(x.to_dm(ctx.tdma, 1, S, E)).fetch(1, E).collect().vector_init()
        stream = stream.vector_intra_slice_tag(rj.TagMode.Zero).vector_fxp(Add, copies.reshape(1, S, E))
        return stream.vector_final().commit_trim().commit().to_hbm(ctx.tdma, m[S, E])

    np.testing.assert_array_equal(kernel(X[:64], X[64]), X[:64] + X[64])


def reloading(sdk, times):
    @device(pe=1, sdk=sdk)
    def kernel(ctx, x: Annotated[HbmTensor, i32, m[S, E]]):
        for _ in range(1 + times):
            x = x.to_dm(ctx.tdma, 1, S, E).to_hbm(ctx.tdma, m[S, E])
        return x

    return kernel


@pytest.mark.parametrize("model", ["compiler", "silicon"])
@pytest.mark.parametrize("waits", [0, 2])
def test_sdk_0_4_starts_later_and_waits_longer(model, waits):
    cycles = reloading(None, waits).estimate(model).cycles
    assert reloading("0.4", waits).estimate(model).cycles == cycles + 1000 * (1 + waits)
    assert {reloading(sdk, waits).estimate(model).cycles for sdk in ("0.5", *RELEASES)} == {cycles}


def test_a_launch_has_the_releases_constants_and_a_users_model_has_its_own():
    old, plain, own = reloading("0.4", 0), reloading(None, 0), attrs.evolve(COMPILER, launch_cycles=7)
    assert rj.Device(pe=1).launch(old, X[:64]).timing.cycles == plain.estimate().cycles + 1000
    assert old.estimate(own).cycles == plain.estimate(own).cycles


LATER = """use furiosa_opt_std::prelude::*;
axes![Row = 256, Col = 8];
type Shared = m![Row / 2];
type Stored = HbmTensor<i32, m![1], m![Row, Col]>;
#[device(chip = 1)]
pub fn shift(device: &mut Device, x: &Stored) -> Stored {
    let both = x.to_dm::<m![1 # 2], m![{Shared}, 2], m![Row % 2, Col]>(&mut device.tdma);
    let own: FetchSliceLiftTensor<_, i32, m![1], m![1 # 2], m![Row], m![1], m![Col]> =
        device.main.begin(both.view()).fetch::<m![Row % 2], m![Col]>().fetch_slice_lift();
    let held = own.collect::<m![1], m![Col]>().to_vrf::<m![Col]>(SUB);
    let held: VrfTensor<i32, m![1], m![1 # 2], m![Row], m![Col]> = unsafe { held.reshape() };
    device.main.begin(both.view()).fetch::<m![Row % 2], m![Col]>().fetch_slice_lift::<m![Row], m![1]>()
        .collect::<m![1], m![Col]>().vector_init().vector_intra_slice_tag(TagMode::Zero)
        .vector_fxp(FxpBinaryOp::AddFxp, &held).vector_final().commit_trim::<m![Col]>()
        .commit::<m![Col]>().to_hbm(&mut device.tdma)
}
"""


def test_rust_lifts_and_stores_from_main(tmp_path):
    lib = crate(tmp_path, LATER.replace("SUB", "&mut device.sub"))
    np.testing.assert_array_equal(rj.load_rust(lib, "shift", sdk="0.9")(X), 2 * X)
    older = crate(tmp_path / "older", LATER.replace("SUB", "").replace("&mut Device", "&mut Context"))
    for sdk, phrase in (("0.6", "belongs to SDK 0.7 and later"), ("0.7", r"to_vrf\(&mut device.sub\)")):
        with pytest.raises(ConstraintError, match=phrase):
            rj.load_rust(older, "shift", sdk=sdk).trace()
