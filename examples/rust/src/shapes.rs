use furiosa_opt_std::prelude::*;

pub const WIDTH: usize = 1 << 3;

axes![Row = 256, Col = 8, Page = 4, Pair = 2];

pub type Chip = m![1];
pub type Cluster = m![1 # 2];
pub type Stored<D> = HbmTensor<D, Chip, m![Row, Col]>;
pub type Held<D> = DmTensor<D, Chip, Cluster, m![Row], m![Col]>;

const _: () = assert!(Col::SIZE == WIDTH);
