//! What a factorization is asked to do, and where it runs.

use halfstep_comm::Grid;
use halfstep_gpu::Gpu;
use halfstep_kernels::{Machine, Precision, Scalar};

use super::schedule::Schedule;
use crate::{Error, Method, Observer};

/// How to factor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FactorOptions {
    /// LU or Cholesky. Cholesky needs and changes only the blocks on and below the diagonal.
    pub method: Method,
    /// How LU chooses its pivots. Cholesky always takes the diagonal.
    pub pivoting: Pivoting,
    /// The precision of the trailing updates.
    pub precision: Precision,
    /// The order of the work.
    pub schedule: Schedule,
    /// Ends the factorization after so many steps, for a warm-up.
    pub most_steps: usize,
}

/// How LU chooses its pivots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pivoting {
    /// The largest entry of the column.
    Partial,
    /// The entry on the diagonal.
    None,
}

impl FactorOptions {
    /// A whole factorization, with partial pivoting for LU, and look-ahead.
    pub fn new(method: Method, precision: Precision) -> Self {
        Self {
            method,
            pivoting: Pivoting::Partial,
            precision,
            schedule: Schedule::Lookahead,
            most_steps: usize::MAX,
        }
    }

    pub(super) fn exchanges_rows(&self) -> bool {
        self.method == Method::Lu && self.pivoting == Pivoting::Partial
    }
}

/// The ranks and threads that factor, and who watches them.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The ranks. One machine is the 1×1 grid, on which a broadcast does nothing.
    pub grid: Grid<'a>,
    /// This rank's kernels and threads.
    pub machine: &'a Machine,
    /// Holds and updates this rank's trailing matrix, unless that is in `f64`. All ranks have one, or none has.
    pub gpu: Option<&'a Gpu>,
    /// Gets the progress, and can cancel.
    pub observer: &'a dyn Observer,
}

impl<'a> Context<'a> {
    /// The GPU that takes a matrix of this type.
    pub(super) fn gpu_for<T: Scalar>(&self) -> Option<&'a Gpu> {
        if T::PRECISION == Precision::F32 { self.gpu } else { None }
    }
}

/// Refuses a precision that the user has named, if a GPU has no kernel for it.
pub fn check_gpu_precision(precision: Option<Precision>) -> Result<(), Error> {
    match precision {
        Some(precision @ (Precision::I16 | Precision::Bf16)) => Err(Error::NotOnGpu(precision)),
        _ => Ok(()),
    }
}
