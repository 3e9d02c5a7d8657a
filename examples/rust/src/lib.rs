//! Kernels that the tests of the Rust reader run.

#![feature(proc_macro_hygiene, register_tool, stmt_expr_attributes)]
#![register_tool(furiosa_opt)]

pub mod flow;
pub mod host;
pub mod product;
mod shapes;
mod steps;
