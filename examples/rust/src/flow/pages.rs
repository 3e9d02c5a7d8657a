use super::*;

type Book = HbmTensor<i32, Chip, m![Page, Row, Col]>;

/// Reverses the pages, and adds to each a number that depends on its place.
#[device(chip = 1)]
pub fn reversed(ctx: &mut Device, book: &Book, out: &mut Book) {
    const BONUS: [i32; 2] = [100, 200];
    #[unroll]
    for page in 0..Page::SIZE {
        let source = book.view().tile::<m![Page], 1, m![1 # 4, Row, Col]>(page);
        let held: Held<i32> = source.to_dm(&mut ctx.tdma);
        let bonus = match page {
            0 => -1,
            1 | 2 => BONUS[page - 1],
            _ => 7,
        };
        let held = if page % 2 == 0 { plus(ctx, &held, bonus) } else { plus(ctx, &held, 2 * bonus) };
        let target = out.view_mut().tile::<m![Page], 1, m![1 #{!} 4, Row, Col]>(Page::SIZE - 1 - page);
        held.view().to_hbm_view(&mut ctx.tdma, target);
    }
}

axes![Half = 2, Quad = 4];

#[device(chip = 1)]
pub fn folded(ctx: &mut Device, x: &Stored<i32>) -> HbmTensor<i32, Chip, m![Row, Half, Quad]> {
    let held = x.to_dm::<Cluster, m![Row], m![Col]>(&mut ctx.tdma);
    let held: DmTensor<i32, Chip, Cluster, m![Row], m![Half, Quad]> = unsafe { held.reshape() };
    held.to_hbm(&mut ctx.tdma)
}
