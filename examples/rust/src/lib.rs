//! Kernels that the tests of the Rust reader run.

pub mod flow;
pub mod host;
pub mod product;
mod shapes;
mod steps;
