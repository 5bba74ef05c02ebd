//! The solver's trailing matrix on a device, and the kernels that apply a step to it.
//!
//! Entries are `f32`, with the two parts of a complex one side by side. A complex product is a real one of twice the
//! depth, in which each entry x + iy of U₁₂ stands as the block [[x, y], [−y, x]].

mod check;
mod kernels;
mod matrix;
mod shape;
mod update_kernel;

pub(crate) use check::first_correct;
pub use check::update_rate;
pub use matrix::{Panel, RowsOnTheirWay, TrailingMatrix};
pub use shape::Shape;
pub use update_kernel::UpdateKernel;
