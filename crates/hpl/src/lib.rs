//! The HPL-MxP benchmark: LU without pivoting in a narrow precision, refined by GMRES in `f64`.
//!
//! The factorization and the refinement are those of `halfstep_dense`. This crate adds the benchmark's matrices, which
//! are never stored in `f64`, its rules, and lazy sums.

#![forbid(unsafe_code)]

mod benchmark;
mod higham;
mod lazy;
mod matrix;
mod outcome;
mod refine;
mod run;
mod stream;

pub use benchmark::{Benchmark, THRESHOLD};
pub use lazy::Sums;
pub use matrix::{Generator, Kind};
pub use outcome::{Outcome, PHASES};
