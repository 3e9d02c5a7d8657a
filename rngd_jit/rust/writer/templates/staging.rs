
/// A host cannot reach DM, so these carry a parameter's data there and back.
mod ${module} {
    use furiosa_opt_std::prelude::*;
    #[allow(unused_imports)]
    use ${crate}::{${imports}};

    ${attribute}
    pub fn fill(device: &mut Device, from: &${Hbm}, to: &mut ${Dm}) {
        from.view().to_dm_view(&mut device.tdma, to.view_mut());
    }

    ${attribute}
    pub fn read(device: &mut Device, from: &${Dm}, to: &mut ${Hbm}) {
        from.view().to_hbm_view(&mut device.tdma, to.view_mut());
    }
}
