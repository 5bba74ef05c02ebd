//! The layer that touches the hardware: number formats, CPU detection, threads, buffers, matrix views, and
//! kernels generated at run time with a portable twin each.
//!
//! Everything exported here is safe to call. Shapes that do not fit are a bug in the caller, and panic.
//! `docs/kernels.md` states the contract between the drivers and the generated code.

mod cpu;
pub mod embedding;
mod jit;
mod matrix;
mod number;
mod ops;
mod os;
mod product;
pub mod small;
#[cfg(test)]
mod testing;
pub mod threads;

pub use cpu::{Cpu, Isa, IsaError};
pub use matrix::{Loan, MatMut, MatRef, Matrix, Order, Part, ShapeError, SharedMatrix, copy};
pub use num_complex::Complex64;
pub use number::{DefaultFloatMode, Precision, PrecisionError, Real, Scalar, Wide};
pub use ops::{Reduction, elementwise, half_sums, pairs, vector};
pub use os::memory;
pub use product::{
    PackedProduct, Packing, ProductKernel, ProductSplit, SplitSums, add_compensated_product, subtract_product,
};
pub use threads::{
    Machine, MachineError, OpenMp, Pinned, Team, allowed_cores, default_threads, set_default_threads,
    threads_from_environment, usable_core_count,
};
