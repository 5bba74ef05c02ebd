//! What a solve says about its result. The serialised field names are those of `--json`.

use std::fmt;

use halfstep_gpu::Usage;
use halfstep_kernels::{Isa, Matrix, Precision};
use serde::Serialize;

/// The solution of A·X = B, and how it was found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution {
    /// Column-major, in the shape of B. It is complex if A or B is.
    pub x: Matrix<'static>,
    /// How it was found, and how good it is.
    pub report: Report,
}

/// How a solution was found, and how good it is. `M` names the kinds of factors.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report<M = Method> {
    /// The order of the matrix.
    pub n: usize,
    /// The number of columns of B.
    pub right_hand_sides: usize,
    /// The narrowest precision in the factors that gave x.
    pub precision: Precision,
    /// How many panels of those factors had each precision.
    pub panels: Panels,
    /// The kind of those factors.
    pub factorization: M,
    /// Every set of factors tried, in order.
    pub attempts: Vec<Attempt<M>>,
    /// GMRES steps after the first solve, for the column that took the most.
    pub iterations: usize,
    /// The largest ‖b − Ax‖∞ / (‖A‖∞‖x‖∞) of any column, on the system as given or the equilibrated one.
    pub backward_error: f64,
    /// An estimate of the largest ‖x − x*‖∞ / ‖x*‖∞ of any column, where x* is the exact solution.
    pub error_estimate: f64,
    /// An estimate of 1 / (‖A‖∞‖A⁻¹‖∞) for the equilibrated matrix.
    pub rcond: f64,
    /// Whether x passed every check. False only for a result that was forced.
    pub verified: bool,
    /// What a user should be told about x.
    pub warnings: Vec<String>,
    /// The instruction set of the kernels.
    pub isa: Isa,
    /// The threads that were available.
    pub threads: usize,
    /// The device, and what this call has moved to it and back.
    #[serde(flatten)]
    pub usage: Usage,
    /// The time of the whole call.
    pub seconds: f64,
}

/// The panels of a factorization, counted by the precision of their updates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Panels {
    pub f64: usize,
    pub f32: usize,
    pub i16: usize,
    pub bf16: usize,
    pub f16: usize,
}

impl Panels {
    /// So many panels, all in one `precision`.
    pub(crate) fn all_in(precision: Precision, count: usize) -> Self {
        let mut panels = Self::default();
        panels.add(precision, count);
        panels
    }

    pub(crate) fn add(&mut self, precision: Precision, count: usize) {
        let counter = match precision {
            Precision::I16 => &mut self.i16,
            Precision::Bf16 => &mut self.bf16,
            Precision::F16 => &mut self.f16,
            Precision::F32 => &mut self.f32,
            _ => &mut self.f64,
        };
        *counter += count;
    }
}

/// As in "1 f64 + 15 i16".
impl fmt::Display for Panels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts =
            [(self.f64, "f64"), (self.f32, "f32"), (self.i16, "i16"), (self.bf16, "bf16"), (self.f16, "f16")];
        let used = counts.iter().filter(|(count, _)| *count > 0);
        let terms: Vec<String> = used.map(|(count, name)| format!("{count} {name}")).collect();
        f.pad(&terms.join(" + "))
    }
}

/// A kind of factorisation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Method {
    /// LU with partial pivoting.
    Lu,
    /// L·Lᴴ, for a positive-definite matrix.
    Cholesky,
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Lu { "LU" } else { "Cholesky" })
    }
}

/// One set of factors, and what came of it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Attempt<M = Method> {
    /// The precision of the factors.
    pub precision: Precision,
    /// Their kind.
    pub factorization: M,
    /// How the attempt ended.
    pub outcome: Outcome,
    /// GMRES steps taken.
    pub iterations: usize,
    /// The time spent on factoring and refining.
    pub seconds: f64,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// Every right-hand side passed the checks.
    Solved,
    /// Refinement stalled, or was too slow to be worth finishing.
    NotConverged,
    /// With so many right-hand sides, `f64` factors cost less than the rest of the refinement.
    TooSlow,
    /// The matrix is too near to a singular one for these factors to tell the two apart.
    IllConditioned,
    /// The pivots grew so much that the factors are useless. The next attempt shuffles the columns.
    PivotGrowth,
    /// The matrix looked ill-conditioned, and these factors suggested a better scaling for the next attempt.
    BadlyScaled,
    /// The matrix is singular to working precision.
    Singular,
    /// The matrix is not positive definite, or is too near to one that is not for these factors to tell.
    NotPositiveDefinite,
    /// The pivots fell so far that narrow factors were not worth finishing.
    Abandoned,
}

impl<M: fmt::Display> fmt::Display for Attempt<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} factors ", self.precision, self.factorization)?;
        match self.outcome {
            Outcome::Solved => write!(f, "solved it"),
            Outcome::NotConverged => write!(f, "had not converged after {} iterations", self.iterations),
            Outcome::TooSlow => write!(f, "were too slow for so many right-hand sides"),
            Outcome::IllConditioned => write!(f, "could not tell the matrix from a singular one"),
            Outcome::PivotGrowth => write!(f, "were spoilt by pivot growth"),
            Outcome::BadlyScaled => write!(f, "led to a new scaling"),
            Outcome::NotPositiveDefinite => write!(f, "did not find the matrix positive definite"),
            Outcome::Abandoned => write!(f, "were abandoned as their pivots fell"),
            Outcome::Singular => write!(f, "showed the matrix to be singular"),
        }
    }
}
