//! Launches the kernel on the inputs of a run in rngd-jit, and expects that run's outputs.
${features}
use furiosa_opt_std::prelude::*;
use safetensors::SafeTensors;

/// Each tensor is in the device's layout, chip after chip. `NAME:expected` is what an output should hold, and
/// `NAME:defined`, if it is there, is 0 wherever that is padding or was never written.
static DATA: &[u8] = include_bytes!("agreement.safetensors");

#[tokio::test]
async fn agrees_with_rngd_jit() {
${body}
}
${stagers}
fn stored(name: &str) -> Option<Vec<u8>> {
    let file = SafeTensors::deserialize(DATA).unwrap();
    file.tensor(name).ok().map(|tensor| tensor.data().to_vec())
}

#[allow(dead_code)]
async fn upload<D: Cell, Chip: M, Element: M>(${ctx}: &mut ${Context}, name: &str) -> HbmTensor<D, Chip, Element> {
    let host = HostTensor::<D, Pair<Chip, Element>>::from_buf(stored(name).unwrap());
    host.to_hbm(&mut ${ctx}.pdma)${done}
}

/// Prints how an output compares, and gives the number of cells that are outside the tolerance.
#[allow(dead_code)]
async fn check<D: Cell, Chip: M, Element: M>(
    ${ctx}: &mut ${Context},
    name: &str,
    output: &HbmTensor<D, Chip, Element>,
) -> usize {
    let host = output.to_host::<Pair<Chip, Element>>(&mut ${ctx}.pdma)${done};
    let expected = HostTensor::<D, Pair<Chip, Element>>::from_buf(stored(&format!("{name}:expected")).unwrap());
    let defined = stored(&format!("{name}:defined"));
    let cells: Vec<(usize, f64, f64)> = std::iter::zip(host.into_vec(), expected.into_vec())
        .enumerate()
        .filter(|(at, _)| defined.as_ref().is_none_or(|defined| defined[*at] != 0))
        .map(|(at, (got, wanted))| (at, got.number(), wanted.number()))
        .collect();
    // A sum that cancels keeps the error of its terms, so the tolerance goes by the typical size too.
    let sizes = cells.iter().map(|cell| cell.2.abs()).filter(|size| size.is_finite());
    let typical = sizes.sum::<f64>() / cells.len().max(1) as f64;
    let (mut inexact, mut wrong) = (0, 0);
    for &(at, got, wanted) in &cells {
        if got == wanted || (got.is_nan() && wanted.is_nan()) {
            continue;
        }
        inexact += 1;
        if !(wanted.is_finite() && (got - wanted).abs() <= D::TOLERANCE * (wanted.abs() + typical)) {
            wrong += 1;
            if wrong <= 5 {
                println!("{name}, position {at}: the SDK gives {got}, and rngd-jit {wanted}");
            }
        }
    }
    println!("{name}: of {} cells, {inexact} differ, {wrong} beyond the tolerance", cells.len());
    wrong
}

/// Integers must be equal. The SDK's CPU backend adds floats in another order than the chip does.
trait Cell: MaterializableScalar {
    const TOLERANCE: f64;
    fn number(self) -> f64;
}

macro_rules! cells {
    ($$($$kind:ty as $$wide:ty: $$tolerance:expr),*) => {$$(
        impl Cell for $$kind {
            const TOLERANCE: f64 = $$tolerance;
            fn number(self) -> f64 {
                <$$wide>::from(self).into()
            }
        }
    )*};
}

cells!(i4 as i32: 0.0, i8 as i32: 0.0, u8 as i32: 0.0, i16 as i32: 0.0, i32 as i32: 0.0, f4e2m1 as f32: 0.0);
cells!(f8e4m3 as f32: 0.125, f8e5m2 as f32: 0.25, bf16 as f32: 0.008, f32 as f32: 0.0001);
