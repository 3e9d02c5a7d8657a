//! Nested parameters, closures and runtime scalars.

use crate::helpers::load;
use crate::*;
use furiosa_opt_std::prelude::*;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;

#[derive(DeviceSend)]
pub struct Bias<'a, E: M> {
    pub values: &'a Stored<i32, E>,
    shape: PhantomData<E>,
}

#[derive(DeviceSend)]
pub struct Stack<'a, const DEPTH: usize> {
    pub biases: [Bias<'a, m![Col]>; DEPTH],
    pub live: &'a HbmScalar<u32>,
}

fn plus(device: &mut Device, left: &Held, right: &Held) -> Held {
    device
        .main
        .begin_interleaved::<Half, _, _, _, _, _>(left.view(), right.view())
        .fetch::<m![Half], m![Col]>()
        .collect::<m![Half], m![Col]>()
        .vector_init()
        .vector_intra_slice_unzip::<Half, m![1]>()
        .vector_clip_zip(ClipBinaryOpI32::AddFxp)
        .vector_final()
        .commit_trim::<m![Col]>()
        .commit()
}

fn lent<R>(device: &mut Device, work: impl FnOnce(&mut Device) -> R) -> R {
    work(device)
}

/// Adds the first `live` biases.
#[device(chip = 1, pe = 1)]
pub fn biased(device: &mut Device, x: &Stored, stack: &Stack<'_, { Level::SIZE }>) -> Stored {
    let live = stack.live.to_spm(&mut device.tdma) as usize;
    let mut sum = ManuallyDrop::new(load(&mut device.tdma, x));
    for level in 0..Level::SIZE {
        if level < live {
            let bias: Held = lent(device, |device| stack.biases[level].values.to_dm(&mut device.tdma));
            plus(device, &sum, &bias).view().to_dm_view(&mut device.tdma, sum.view_mut());
        }
    }
    sum.to_hbm(&mut device.tdma)
}

#[device(chip = 1, pe = 1)]
pub fn scaled<const DOUBLE: bool>(device: &mut Device, x: &Stored) -> Stored {
    let held = load(&mut device.tdma, x);
    let double: &dyn Fn(&mut Device) -> Held = &|device| plus(device, &held, &held);
    let result = if DOUBLE { double(device) } else { held };
    result.to_hbm(&mut device.tdma)
}
