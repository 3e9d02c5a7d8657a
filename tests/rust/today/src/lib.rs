//! Kernels as a user of SDK 0.8 to 0.10 spells them.

#![feature(adt_const_params, proc_macro_hygiene, register_tool, stmt_expr_attributes)]
#![register_tool(furiosa_opt)]

pub mod helpers;
pub mod layers;
pub mod moves;

use furiosa_opt_std::prelude::*;

axes![Row = 64, Col = 8, Half = 2, Level = 3, Code = 32, Pick = 64];

pub type One = Broadcast<1>;
pub type Stored<D = i32, E = m![Col]> = HbmTensor<D, One, Pair<Symbol<Row>, E>>;
pub type Held<D = i32, E = m![Col]> = DmTensor<D, One, One, m![Row # { SLICES_PER_PE }], E>;
