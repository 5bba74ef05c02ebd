//! Dense linear systems, solved to fp64 accuracy from factors in 16 bits.
//!
//! [`Solver`] is the way in. It equilibrates the matrix, factors it in the precision that the ladder picks,
//! refines in fp64, and returns only what a fresh residual has verified. `docs/solver.md` has the numerics.

#![forbid(unsafe_code)]

mod batches;
mod condition;
mod equilibrate;
mod error;
mod factorization;
mod factors;
pub mod generate;
mod hermitian;
pub mod hpl;
mod job;
mod ladder;
pub mod lapack;
pub mod layout;
pub mod lu;
mod observer;
mod problem;
mod refine;
mod report;
mod scan;
mod settings;
mod solver;
mod system;
mod triangular;
mod warnings;

pub use error::{Error, ErrorKind};
pub use factorization::{Factorization, Transpose};
pub use observer::{Observer, Stage};
pub use report::{Attempt, Method, Outcome, Report, Solution};
pub use settings::{Assume, AssumeError, Settings};
pub use solver::Solver;

/// The unit roundoff of `f64`, 2⁻⁵³.
const ROUNDOFF: f64 = f64::EPSILON / 2.0;
