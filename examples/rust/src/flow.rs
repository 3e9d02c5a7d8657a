use crate::shapes::{Chip, Cluster, Col, Held, Page, Pair, Row, Stored};
use crate::steps::{self, plus};
use furiosa_opt_std::prelude::*;

pub mod pages;

#[cfg(feature = "biased")]
const BIAS: i32 = 5;
#[cfg(not(feature = "biased"))]
const BIAS: i32 = 0;

#[device(chip = 1)]
pub fn affine(ctx: &mut Device, x: &Stored<i32>) -> Stored<i32> {
    let held: Held<i32> = x.to_dm(&mut ctx.tdma);
    let held = steps::times::<3, _>(ctx, &held);
    #[cfg(feature = "twice")]
    let held = steps::times::<2, m![Row]>(ctx, &held);
    plus(ctx, &held, BIAS).to_hbm(&mut ctx.tdma)
}

#[derive(DeviceSend)]
pub struct Operands<'a> {
    pub left: &'a Stored<i32>,
    pub right: &'a Stored<i32>,
}

fn load<D: Scalar>(ctx: &mut Device, x: &Stored<D>) -> Held<D> {
    x.to_dm(&mut ctx.tdma)
}

#[device(chip = 1)]
pub fn sum_and_left(ctx: &mut Device, operands: Operands<'_>) -> (Stored<i32>, Stored<i32>) {
    let (left, right) = (load(ctx, operands.left), load(ctx, operands.right));
    let sum: Held<i32> = ctx
        .main
        .begin_interleaved::<Pair, _, _, _, _, _>(left.view(), right.view())
        .fetch::<m![Pair], m![Col]>()
        .collect::<m![Pair], m![Col]>()
        .vector_init()
        .vector_intra_slice_unzip::<Pair, m![1]>()
        .vector_clip_zip(ClipBinaryOpI32::AddFxp)
        .vector_final()
        .commit_trim::<m![Col]>()
        .commit();
    (sum.to_hbm(&mut ctx.tdma), left.to_hbm(&mut ctx.tdma))
}

#[cfg(feature = "twice")]
#[device(chip = 1)]
pub fn doubled(ctx: &mut Device, x: &Stored<i32>) -> Stored<i32> {
    // The load's mappings come from the parameter that it is passed to.
    let held = x.to_dm(&mut ctx.tdma);
    steps::times::<2, m![Row]>(ctx, &held).to_hbm(&mut ctx.tdma)
}
