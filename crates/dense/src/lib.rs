//! Dense linear systems, solved to fp64 accuracy from factors in 16 bits.
//!
//! [`Solver`] is the way in. It scales the matrix, factors it in the precision that a cost model picks, refines in
//! fp64, and returns only what a fresh residual has verified. `docs/solver.md` has the numerics, and
//! `docs/architecture.md` follows one solve through the files.

#![forbid(unsafe_code)]

mod api;
pub mod compat;
mod derived;
pub mod factor;
pub mod generate;
mod least_squares;
pub mod matrix;
mod policy;
mod random;
pub mod refine;
mod scale;
mod small;
mod stack;

pub use api::derived::{Checked, LogDeterminant};
pub use api::error::{Error, ErrorKind};
pub use api::factorization::{Factorization, Transpose};
pub use api::least_squares::{FitMethod, FitOptions, LeastSquares};
pub use api::observer::{Observer, Stage};
pub use api::report::{Attempt, Method, Outcome, Panels, Report, Solution};
pub use api::settings::{Accuracy, AccuracyError, Assume, AssumeError, Settings};
pub use api::solver::Solver;
pub use api::stack::{Affected, OnFailure, Stack, StackOptions, StackSolution};

/// The unit roundoff of `f64`, 2⁻⁵³.
pub const ROUNDOFF: f64 = f64::EPSILON / 2.0;
