use crate::shapes::*;
use furiosa_opt_std::prelude::*;

macro_rules! with_constant {
    ($ctx:expr, $x:expr, $op:ident, $value:expr) => {
        $ctx.main
            .begin($x.view())
            .fetch::<m![1], m![Col]>()
            .collect::<m![1], m![Col]>()
            .vector_init()
            .vector_intra_slice_tag(TagMode::Zero)
            .vector_fxp(FxpBinaryOp::$op, $value)
            .vector_final()
            .commit_trim::<m![Col]>()
            .commit()
    };
}

pub fn add(ctx: &mut Device, x: &Held<i32>, value: i32) -> Held<i32> {
    with_constant!(ctx, x, AddFxp, value)
}

pub fn times<const FACTOR: i32, Slice: M>(
    ctx: &mut Device,
    x: &DmTensor<i32, Chip, Cluster, Slice, m![Col]>,
) -> DmTensor<i32, Chip, Cluster, Slice, m![Col]> {
    with_constant!(ctx, x, MulInt, FACTOR)
}
