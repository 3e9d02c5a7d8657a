use crate::shapes::{Chip, Cluster, Col, Row};
use furiosa_opt_std::prelude::*;

axes![Depth = 64];

#[device(chip = 1)]
pub fn project(
    ctx: &mut Device,
    x: &HbmTensor<i8, Chip, m![Row, Depth]>,
    w: &HbmTensor<i8, Chip, m![Col, Depth]>,
) -> HbmTensor<i32, Chip, m![Row, Col]> {
    type Slice = m![Row];
    let x = x.to_dm::<Cluster, Slice, m![Depth]>(&mut ctx.tdma);
    let w = w.to_dm::<Cluster, Slice, m![Col, Depth]>(&mut ctx.tdma);
    let w: TrfTensor<i8, Chip, Cluster, Slice, m![Col], m![Depth]> = ctx
        .sub
        .begin(w.view())
        .fetch::<m![Col], m![Depth]>()
        .collect::<m![Col, Depth / 32], m![Depth % 32]>()
        .to_trf();
    ctx.main
        .begin(x.view())
        .fetch::<m![1], m![Depth]>()
        .collect::<m![Depth / 32], m![Depth % 32]>()
        .contract_outer::<m![1], m![Depth], _, _, _>(&w)
        .contract_packet::<m![1]>()
        .contract_time::<m![1]>()
        .contract_lane::<m![1], m![Col]>(LaneMode::Interleaved)
        .commit_trim::<m![Col]>()
        .commit::<m![Col]>()
        .to_hbm(&mut ctx.tdma)
}

/// Squares each element, against a copy of it at the same place in the vector register file.
#[device(chip = 1)]
pub fn squared_at(ctx: &mut Device, x: &crate::shapes::Stored<i32>) -> crate::shapes::Stored<i32> {
    let x = x.to_dm::<Cluster, m![Row], m![Col]>(&mut ctx.tdma);
    let factor: VrfTensor<i32, Chip, Cluster, m![Row], m![Col]> =
        ctx.sub.begin(x.view()).fetch::<m![1], m![Col]>().collect::<m![1], m![Col]>().to_vrf();
    let y: crate::shapes::Held<i32> = ctx
        .main
        .begin(x.view())
        .fetch::<m![1], m![Col]>()
        .collect::<m![1], m![Col]>()
        .vector_init()
        .vector_intra_slice_tag(TagMode::Zero)
        .vector_fxp(FxpBinaryOp::MulInt, &factor)
        .vector_final()
        .commit_trim::<m![Col]>()
        .commit();
    y.to_hbm(&mut ctx.tdma)
}
