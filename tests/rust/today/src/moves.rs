//! Staged gathers and scatters, the scratchpad and redistribution.

use crate::*;
use furiosa_opt_std::prelude::*;

type List = HbmTensor<i32, One, m![Pick]>;
type Picked = HbmTensor<i32, One, m![Pick, Col]>;
type Rows = DmTensor<i32, One, One, m![Pick], m![Col]>;

fn staged(dma: &mut DmaContext<{ Dma::Tensor }>, list: &List) -> SpmTensor<i32, One, One, m![1], m![Pick]> {
    let held = list.to_dm::<One, m![1 # 64], m![Pick]>(dma);
    held.to_spm(dma)
}

#[device(chip = 1, pe = 1)]
pub fn by_number(device: &mut Device, table: &Stored, rows: &List) -> Picked {
    let rows = staged(&mut device.tdma, rows);
    let picked: Rows =
        table.gather::<m![Row], m![Col]>().by_positions::<m![Pick]>(&rows).to_dm(&mut device.tdma);
    picked.to_hbm(&mut device.tdma)
}

/// Gathers from the table that a scalar names.
#[device(chip = 1, pe = 1)]
pub fn by_offset(
    device: &mut Device,
    tables: [&Stored; 2],
    offsets: &List,
    second: &HbmScalar<bool>,
) -> Picked {
    let second = second.to_spm(&mut device.tdma);
    let picked: Rows = tables[if second { 1 } else { 0 }]
        .gather::<m![Row], m![Col]>()
        .by_byte_offsets::<m![Pick]>(offsets)
        .to_dm(&mut device.tdma);
    picked.to_hbm(&mut device.tdma)
}

#[device(chip = 1, pe = 1)]
pub fn leading(device: &mut Device, table: &Stored, offsets: &List, count: &HbmScalar<usize>) -> Picked {
    let count = count.to_spm(&mut device.tdma);
    let picked: Rows = table
        .gather::<m![Row], m![Col]>()
        .by_byte_offsets(offsets)
        .sparse_prefix(2 * count as i32)
        .to_dm(&mut device.tdma);
    picked.to_hbm(&mut device.tdma)
}

/// Scatters into the table that a scalar names.
#[device(chip = 1, pe = 1)]
pub fn put(
    device: &mut Device,
    rows: &Picked,
    offsets: &List,
    at: &HbmScalar<usize>,
    tables: &mut [Stored; 2],
) {
    let at = at.to_spm(&mut device.tdma);
    let rows: Rows = rows.to_dm(&mut device.tdma);
    tables[at]
        .view_mut()
        .scatter::<m![Row], m![Col]>()
        .by_byte_offsets::<m![Pick]>(offsets.view())
        .from_dm(&mut device.tdma, rows);
}

/// Each chip gets the level of its own number from the other chip.
#[device(chip = 2, pe = 1)]
pub fn traded(
    device: &mut Device,
    x: &HbmTensor<i32, m![Half], m![Row, Level, Col]>,
) -> HbmTensor<i32, m![Half], m![Row, Col]> {
    let held = x.to_dm::<One, m![Row], m![Level, Col]>(&mut device.tdma);
    held.chip_shuffle([1, 0])
        .chip_slice::<m![Level], m![Col]>(std::array::from_fn::<_, 2, _>(|chip| chip))
        .to_dm::<m![Col]>(&mut device.tdma)
        .to_hbm(&mut device.tdma)
}

/// The clusters swap their rows, and then the first keeps level 2 and the second level 0.
#[device(chip = 1)]
pub fn swapped(
    device: &mut Device,
    x: &HbmTensor<i32, One, m![Half, Row, Level, Col]>,
) -> HbmTensor<i32, One, m![Half, Row, Col]> {
    type Spread<E> = DmTensor<i32, One, m![Half], m![Row # 256], E>;
    let held: Spread<m![Level, Col]> = x.to_dm(&mut device.tdma);
    let other: Spread<m![Level, Col]> = held.cluster_swap().to_dm(&mut device.tdma);
    let kept: Spread<m![Col]> =
        other.asymmetric_cluster_slice::<m![Level], m![Col]>(&mut device.sub, &[2, 0]);
    kept.to_hbm(&mut device.tdma)
}
