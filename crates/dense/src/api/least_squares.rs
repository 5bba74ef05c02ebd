//! Least squares: its options, its result and its entry points.

use std::fmt;
use std::time::Instant;

use bytemuck::cast_slice_mut;
use halfstep_comm::{Grid, Group};
use halfstep_gpu::Usage;
use halfstep_kernels::{Complex64, DefaultFloatMode, Matrix, Order, Precision, Wide, memory};
use serde::Serialize;

use super::factorization::check_rows;
use super::parts::in_parts;
use super::warnings::of_fit;
use crate::least_squares::{Fit, Problem, Rows};
use crate::{Accuracy, Error, Observer, Panels, Report, Solver};

/// What a least-squares problem has beside A and B.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct FitOptions {
    pub(crate) ridge: f64,
    pub(crate) rcond: Option<f64>,
}

impl FitOptions {
    /// No ridge, and the default threshold for the rank.
    pub fn new() -> Self {
        Self::default()
    }

    /// The λ in ‖b − A·x‖² + λ·‖x‖².
    pub fn ridge(self, ridge: f64) -> Self {
        Self { ridge, ..self }
    }

    /// Singular values of A up to this share of the largest count as zero. By default the share is max(m, n)·2⁻⁵²,
    /// and holds for A with its columns scaled alike, so that their units do not matter.
    pub fn rcond(self, rcond: impl Into<Option<f64>>) -> Self {
        Self { rcond: rcond.into(), ..self }
    }

    /// Checks the ranges of the options.
    pub fn check(&self) -> Result<(), Error> {
        for (name, value) in [("ridge", self.ridge), ("rcond", self.rcond.unwrap_or(0.0))] {
            if !(value.is_finite() && value >= 0.0) {
                return Err(Error::Negative { name, value });
            }
        }
        Ok(())
    }
}

/// The factors behind a least-squares solution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FitMethod {
    /// Cholesky's factors of Aᴴ·A, or of A·Aᴴ for a wide A.
    Cholesky,
    /// Householder's QR.
    Qr,
    /// The singular values and vectors of QR's triangle.
    Svd,
}

impl fmt::Display for FitMethod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cholesky => "Cholesky",
            Self::Qr => "QR",
            Self::Svd => "SVD",
        })
    }
}

/// A least-squares solution, and how it was found. It serialises as its report, with the field names of `--json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LeastSquares {
    /// Column-major, with one row for each column of A. It is complex if A or B is.
    #[serde(skip)]
    pub x: Matrix<'static>,
    /// The rows of A.
    pub m: usize,
    /// The singular values of A that do not count as zero. A ridge raises them all.
    pub rank: usize,
    /// The Frobenius norm of B − A·X.
    pub residual_norm: f64,
    /// ‖b − A·x‖₂ for each column.
    pub residual_norms: Vec<f64>,
    /// Its `n` is the columns of A, and its `rcond` is in the 2-norm. `docs/least-squares.md` defines its backward error.
    #[serde(flatten)]
    pub report: Report<FitMethod>,
}

impl Solver {
    /// The X that minimises ‖B − A·X‖ for an A of any shape and rank, and the shortest if there are many. Of the solver's
    /// options, `assume` and `force` have no effect, and full accuracy is refused.
    pub fn lstsq(&self, a: &Matrix<'_>, b: &Matrix<'_>) -> Result<LeastSquares, Error> {
        self.lstsq_observed(a, b, FitOptions::new(), &())
    }

    /// [`lstsq`](Self::lstsq), with options, progress and cancellation.
    pub fn lstsq_observed(
        &self,
        a: &Matrix<'_>,
        b: &Matrix<'_>,
        options: FitOptions,
        observer: &dyn Observer,
    ) -> Result<LeastSquares, Error> {
        self.lstsq_on(Grid::ALONE.all(), a, b, options, observer)
    }

    /// As [`lstsq_observed`](Self::lstsq_observed), called by every member of `group` with its own rows of A and of B,
    /// in the order of the members. Each gets the whole of X, or the same error. A wide A needs a group of one.
    #[doc(hidden)]
    pub fn lstsq_on(
        &self,
        group: Group<'_>,
        a: &Matrix<'_>,
        b: &Matrix<'_>,
        options: FitOptions,
        observer: &dyn Observer,
    ) -> Result<LeastSquares, Error> {
        let _mode = DefaultFloatMode::enter();
        let start = Instant::now();
        let settings = self.settings();
        check_rows(a.rows(), b)?;
        settings.check()?;
        options.check()?;
        if settings.accuracy == Accuracy::Full {
            return Err(Error::Unsupported("lstsq has only the standard accuracy"));
        }
        let heights = group.all_gather(&[a.rows()])?;
        let rows = Rows { group, first: heights[..group.member()].iter().sum(), total: heights.iter().sum() };
        if group.size() > 1 && rows.total < a.columns() {
            return Err(Error::Unsupported("ranks can share only a matrix with no more columns than rows"));
        }

        let machine = &self.machine.resolve()?;
        let real = |b: &Matrix<'_>| {
            solve_as::<f64>(&Problem { machine, settings, options, a: a.view(), rows, observer }, b)
        };
        let complex = |b: &Matrix<'_>| {
            solve_as::<Complex64>(&Problem { machine, settings, options, a: a.view(), rows, observer }, b)
        };
        let (x, fit) = match (a.is_complex(), b.is_complex()) {
            (false, false) => real(b)?,
            (false, true) => in_parts(machine.cpu, b, real)?,
            (true, false) => complex(&b.map_complex(|b| b)?)?,
            (true, true) => complex(b)?,
        };

        let parts_in_a_column = if b.is_complex() && !a.is_complex() { 2 } else { 1 };
        let residual_norms: Vec<f64> =
            fit.summary.residual_norms.chunks(parts_in_a_column).map(norm).collect();
        let n = a.columns();
        let order = n.min(rows.total);
        let (precision, factorization) = fit
            .attempts
            .last()
            .map_or((Precision::F64, FitMethod::Qr), |last| (last.precision, last.factorization));
        let report = Report {
            n,
            right_hand_sides: b.columns(),
            precision,
            panels: Panels::all_in(precision, order.div_ceil(settings.block_for(order))),
            factorization,
            iterations: fit.summary.steps,
            backward_error: fit.summary.backward_error,
            error_estimate: fit.summary.error_estimate,
            rcond: fit.rcond,
            verified: true,
            warnings: of_fit(rows.total, n, &fit),
            attempts: fit.attempts,
            isa: machine.cpu.isa(),
            threads: machine.team.size(),
            usage: Usage::CPU,
            seconds: start.elapsed().as_secs_f64(),
        };
        Ok(LeastSquares {
            x,
            m: rows.total,
            rank: fit.rank,
            residual_norm: norm(&residual_norms),
            residual_norms,
            report,
        })
    }
}

/// For a B whose entries are of type `W` too.
fn solve_as<W: Wide>(problem: &Problem<'_, W>, b: &Matrix<'_>) -> Result<(Matrix<'static>, Fit), Error> {
    let n = problem.a.columns();
    let mut x = memory::zeros(n * W::PARTS, b.columns())?;
    let fit = problem.solve(b.view(), cast_slice_mut(&mut x))?;
    let x = Matrix::from_parts(x, W::PARTS == 2, (n, b.columns()), Order::ColumnMajor);
    Ok((x.expect("allocated in this shape"), fit))
}

fn norm(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::hypot)
}
