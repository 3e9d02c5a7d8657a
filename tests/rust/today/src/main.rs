use furiosa_opt_std::backend::Cpu;
use furiosa_opt_std::prelude::*;
use furiosa_opt_std::runtime::DeviceError;
use today::{Col, Held, Row, Stored};

#[device(chip = 1, pe = 1)]
fn keep(device: &mut furiosa_opt_std::Device, x: &Stored, kept: &mut Held) {
    x.view().to_dm_view(&mut device.tdma, kept.view_mut());
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let mut device = Device::new(keep.topology())?;
    let x: Stored = HostTensor::<i32, m![Row, Col]>::zero().pinned()?.to_hbm(&mut device.pdma).await?;
    let mut kept = Held::alloc(&device)?;
    let running = launch(keep, (&mut device, &x, &mut kept)).submit();
    if let Err(Error::Device(DeviceError::Busy)) = running.await {
        println!("busy");
    }
    Ok(())
}
