//! Functions that take one context, a stream or a bounded scalar type.

use crate::*;
use furiosa_opt_std::prelude::*;
use furiosa_opt_std::runtime::CurrentBackend;

type Flits<'l, const T: Tu, D> = CollectTensor<'l, T, D, One, One, m![Row], m![1], m![Col]>;

pub fn load<D: MaterializableScalar, E: M, B: Backend>(
    dma: &mut DmaContext<{ Dma::Tensor }, B>,
    x: &HbmTensor<D, One, m![Row, { E }], B>,
) -> DmTensor<D, One, One, m![Row], E, B> {
    x.to_dm(dma)
}

fn flits<'l, const T: Tu>(unit: &'l mut TuContext<{ T }>, x: &'l Held) -> Flits<'l, T, i32> {
    unit.begin(x.view()).fetch::<m![1], m![Col]>().collect::<m![1], m![Col]>()
}

fn operand(
    stream: Flits<'_, { Tu::Main }, i32>,
    sub: &mut TuContext<{ Tu::Sub }>,
) -> VrfTensor<i32, One, One, m![Row], m![Col]> {
    stream
        .vector_init()
        .vector_intra_slice_tag(TagMode::Zero)
        .vector_fxp(FxpBinaryOp::AddFxp, 1)
        .vector_final()
        .to_vrf(sub)
}

/// x * (x + 1)
#[device(chip = 1, pe = 1)]
pub fn pronic(device: &mut Device, x: &Stored) -> Stored {
    let Device { main, sub, tdma, .. } = device;
    let held = load(tdma, x);
    let next = operand(flits(main, &held), sub);
    let mut product: Held = DmTensor::new();
    flits(main, &held)
        .vector_init()
        .vector_intra_slice_tag(TagMode::Zero)
        .vector_fxp(FxpBinaryOp::MulInt, &next)
        .vector_final()
        .commit_trim::<m![Col]>()
        .commit_view::<_, m![Col]>(product.view_mut());
    product.to_dm::<_, _, m![Row], m![Col]>(tdma).to_hbm(tdma)
}

fn decoded<Key: Scalar + TableLookupCast<Out>, Out: Scalar>(
    device: &mut Device,
    keys: &Held<Key, m![Code]>,
) -> Held<Out, m![Code]> {
    device
        .main
        .begin(keys.view())
        .fetch::<m![1], m![Code]>()
        .fetch_table_lookup::<Out>()
        .collect::<m![1], m![Code]>()
        .commit_trim::<m![Code]>()
        .commit()
}

#[device(chip = 1, pe = 1)]
pub fn widen(device: &mut Device, keys: &Stored<f4e2m1, m![Code]>) -> Stored<f8e4m3, m![Code]> {
    let keys = load(&mut device.tdma, keys);
    let values: Held<f8e4m3, m![Code]> = decoded(device, &keys);
    values.to_hbm(&mut device.tdma)
}

type Part<'l> = HbmTensorView<'l, i32, m![1 # 2], m![Row, Col], CurrentBackend, SomeChips>;

/// Both chips get the second one's rows.
#[device(chip = 2, pe = 1)]
pub fn from_second(
    device: &mut Device,
    x: HbmTensorView<'_, i32, m![Half], m![Row, Col], CurrentBackend, AllChips>,
    out: &mut HbmTensor<i32, m![Half], m![Row, Col]>,
) {
    let second: Part<'_> = x.chip_tile::<m![Half], 1, m![1 # 2]>(1);
    #[unroll]
    for chip in 0..Half::SIZE {
        second.to_hbm_view(&mut device.tdma, out.view_mut().chip_tile::<m![Half], 1, m![1 #{!} 2]>(chip));
    }
}

/// Each of two copies of a row reads its own half.
#[device(chip = 1, pe = 2)]
pub fn halves(device: &mut Device, x: &Stored<i32, m![Half, Col]>) -> Stored<i32, m![Half, Col]> {
    let twice = x.to_dm::<One, Pair<Symbol<Row>, Broadcast<{ Half::SIZE }>>, m![Half, Col]>(&mut device.tdma);
    device
        .sub
        .begin(twice.view())
        .fetch::<m![Half], m![Col]>()
        .fetch_slice_lift::<m![Row, Half], m![1]>()
        .collect::<m![1], m![Col]>()
        .commit_trim::<m![Col]>()
        .commit::<m![Col]>()
        .to_hbm(&mut device.tdma)
}
