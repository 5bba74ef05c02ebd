//! The layer that touches the hardware: number formats, CPU detection, threads, buffers, matrix views, and
//! kernels generated at run time with a portable twin each.
//!
//! Everything exported here is safe to call. Shapes that do not fit are a bug in the caller, and panic.
//! `docs/kernels.md` states the contract between the drivers and the generated code.

mod cores;
mod cpu;
pub mod elementwise;
pub mod embedding;
mod fork;
pub mod half_sums;
mod hardware;
mod jit;
mod matrix;
pub mod memory;
mod openmp;
pub mod pairs;
mod part;
mod pool;
mod precision;
mod product;
mod real;
mod reduction;
mod scalar;
mod system;
mod team;
#[cfg(test)]
mod testing;
mod transpose;
pub mod vector;
mod view;

pub use cores::{Pinned, allowed_cores};
pub use cpu::{Cpu, Isa, IsaError};
pub use matrix::{Matrix, ShapeError};
pub use num_complex::Complex64;
pub use openmp::OpenMp;
pub use part::Part;
pub use precision::{Precision, PrecisionError};
pub use product::{PackedProduct, Packing, ProductKernel, subtract_product};
pub use real::Real;
pub use reduction::Reduction;
pub use scalar::{Scalar, Wide};
pub use team::{Machine, MachineError, Team};
pub use transpose::copy;
pub use view::{MatMut, MatRef, Order};
