//! One least-squares problem of a known type: which factors are tried, and in which order.

use std::time::Instant;

use halfstep_kernels::{Machine, MatRef, Precision, Wide};

use super::cholesky::Cholesky;
use super::descent::{Descent, Summary};
use super::inverse::{GramInverse, Spectrum};
use super::rank::{Threshold, Truncated};
use super::scan::Scanned;
use super::sides::{Given, Sides};
use super::tall::{Rows, Tall};
use super::triangle::QrTriangle;
use crate::{Attempt, Error, FitMethod, FitOptions, Observer, Outcome, Settings};

/// Multiply-adds that are over before a second thread has woken.
const SERIAL_WORK: f64 = 2e6;
/// Narrow products save more than their extra passes cost, from about so many columns of T on.
const NARROW_FROM: usize = 400;
/// So many right-hand sides make a pass twice as long.
const SIDES_IN_A_PASS: usize = 8;
/// Below this reciprocal condition number, G has lost too much even in `f64`.
const LEAST_RCOND_OF_GRAM: f64 = 1e-7;
/// The passes that factors in `f64` may take.
const WIDE_PASSES: usize = 12;
/// The passes that narrow factors may take, if G could be formed again in `f64`.
const NARROW_PASSES: usize = 24;
/// The passes that factors in a precision that the user has named may take.
const NAMED_PASSES: usize = 100;

/// A matrix, and how it is to be fitted.
pub(crate) struct Problem<'a, W> {
    pub(crate) machine: &'a Machine,
    pub(crate) settings: Settings,
    pub(crate) options: FitOptions,
    /// This rank's rows of A. A wide A is whole, and on one rank.
    pub(crate) a: MatRef<'a, W>,
    pub(crate) rows: Rows<'a>,
    pub(crate) observer: &'a dyn Observer,
}

/// How X was found.
#[derive(Default)]
pub(crate) struct Fit {
    pub(crate) rank: usize,
    pub(crate) rcond: f64,
    /// The columns of a tall A, or the rows of a wide one, that depend on each other.
    pub(crate) dependent: Vec<usize>,
    pub(crate) summary: Summary,
    /// The last one gave X. There is none if A is empty.
    pub(crate) attempts: Vec<Attempt<FitMethod>>,
}

impl<W: Wide> Problem<'_, W> {
    /// Writes the column-major `x`, which starts as zeros. `b` has the rows of `self.a`.
    pub(crate) fn solve(&self, b: MatRef<'_, W>, x: &mut [W]) -> Result<Fit, Error> {
        let Self { a, rows, observer, .. } = *self;
        let is_wide = rows.total < a.columns();
        let (local, rows_of_tall) =
            if is_wide { (a.transposed(), Rows { total: a.columns(), ..rows }) } else { (a, rows) };
        let n = local.columns();
        let work =
            (rows_of_tall.total * W::PARTS.pow(2)) as f64 * n as f64 * (n + 8 * b.columns() + 32) as f64;
        let machine = &self.machine.parallel_if(work >= SERIAL_WORK);
        machine.require_scratch(n, 0)?;

        let ridge_root = self.options.ridge.sqrt();
        let scanned = Scanned { name: "A", local, rows: rows_of_tall };
        let scales = scanned.column_scales(machine, ridge_root).map_err(|error| match error {
            Error::NotFinite { matrix, row, column, value } if is_wide => {
                Error::NotFinite { matrix, row: column, column: row, value }
            }
            other => other,
        })?;
        let sides = Sides::new(Scanned { name: "b", local: b, rows }, machine)?;
        if n == 0 {
            let residual_norms =
                sides.scales.iter().map(|scale| libm::ldexp(scale.norm, -scale.exponent)).collect();
            return Ok(Fit { summary: Summary { residual_norms, ..Summary::default() }, ..Fit::default() });
        }

        let attempts = Attempts {
            settings: self.settings,
            threshold: Threshold::new(self.options.rcond, rows_of_tall.total),
            tall: &Tall { machine, observer, rows: rows_of_tall, local, ridge_root, scales },
            sides: &sides,
            is_wide,
            x,
            fit: Fit { rank: n, ..Fit::default() },
        };
        attempts.run()
    }
}

struct Attempts<'a, W> {
    settings: Settings,
    threshold: Threshold,
    tall: &'a Tall<'a, W>,
    sides: &'a Sides<'a, W>,
    is_wide: bool,
    x: &'a mut [W],
    fit: Fit,
}

impl<'a, W: Wide> Attempts<'a, W> {
    fn run(mut self) -> Result<Fit, Error> {
        let first = self.settings.precision.unwrap_or_else(|| self.fastest_precision());
        let mut outcome = self.try_gram(first)?;
        let may_widen = self.settings.fallback || first == Precision::F64;
        if may_widen && first != Precision::F64 && outcome == Outcome::NotConverged {
            outcome = self.try_gram(Precision::F64)?;
        }
        if may_widen && outcome != Outcome::Solved {
            outcome = self.try_qr()?;
        }
        if outcome == Outcome::Solved {
            return Ok(self.fit);
        }
        let attempts: Vec<String> = self.fit.attempts.iter().map(Attempt::to_string).collect();
        Err(Error::NotFitted { attempts: attempts.join("; ") })
    }

    fn fastest_precision(&self) -> Precision {
        let length_of_pass = 1 + self.sides.values.columns() / SIDES_IN_A_PASS;
        if self.tall.n() * W::PARTS < NARROW_FROM * length_of_pass {
            return Precision::F64;
        }
        self.tall.machine.cpu.fastest()
    }

    /// Tries Cholesky's factors of G, formed in `precision`.
    fn try_gram(&mut self, precision: Precision) -> Result<Outcome, Error> {
        let start = Instant::now();
        let tall = self.tall;
        self.fit.summary = Summary::default();
        let has_zero_column = tall.scales.iter().any(|scale| scale.norm == 0.0);
        let factors = if has_zero_column {
            None
        } else {
            Cholesky::new(tall, precision, self.settings.block_for(tall.n()))?
        };
        tracing::debug!("factored the Gram matrix after {:.3} s", start.elapsed().as_secs_f64());
        let outcome = match factors {
            Some((factors, spectrum)) if self.is_within_reach_of_gram(spectrum) => {
                let mut descent = self.descent(tall, &factors, Some(precision), spectrum);
                let is_solved = descent.solve(&[], self.x)?;
                self.fit.rcond = descent.spectrum.rcond();
                self.fit.summary = descent.summary;
                if !self.is_within_reach_of_gram(descent.spectrum) {
                    Outcome::IllConditioned
                } else if is_solved {
                    Outcome::Solved
                } else {
                    Outcome::NotConverged
                }
            }
            None if precision != Precision::F64 && !has_zero_column => Outcome::NotConverged,
            _ => Outcome::IllConditioned,
        };
        self.log(precision, FitMethod::Cholesky, outcome, start);
        Ok(outcome)
    }

    fn is_within_reach_of_gram(&self, spectrum: Spectrum) -> bool {
        spectrum.rcond() >= LEAST_RCOND_OF_GRAM && self.threshold.is_clear_of(&self.tall.scales, spectrum)
    }

    /// Tries Householder's QR, with the singular values of its triangle unless the rank is clearly full.
    fn try_qr(&mut self) -> Result<Outcome, Error> {
        let start = Instant::now();
        let tall = self.tall;
        let carried = if self.is_wide {
            Given { values: tall.local.part(.., ..0), factors: &[] }
        } else {
            self.sides.given(0..self.sides.values.columns())
        };
        let triangle = QrTriangle::new(tall, carried)?;
        tracing::debug!("found the triangle after {:.3} s", start.elapsed().as_secs_f64());
        let spectrum = triangle.spectrum()?;
        let mut starts = triangle.rotated_sides();
        let truncated;
        let (method, mut descent) = if self.threshold.is_clear_of(&tall.scales, spectrum) {
            triangle.solve(&mut starts);
            (FitMethod::Qr, self.descent(tall, &triangle, None, spectrum))
        } else {
            truncated = Truncated::new(tall, &triangle, self.threshold)?;
            truncated.solve(&mut starts);
            self.fit.rank = truncated.rank();
            self.fit.dependent = truncated.dependent_columns();
            (FitMethod::Svd, self.descent(&truncated.tall, &truncated, None, truncated.spectrum))
        };
        let outcome = if descent.solve(&starts, self.x)? { Outcome::Solved } else { Outcome::NotConverged };
        self.fit.rcond = descent.spectrum.rcond();
        self.fit.summary = descent.summary;
        self.log(Precision::F64, method, outcome, start);
        Ok(outcome)
    }

    fn descent<'d>(
        &self,
        tall: &'d Tall<'d, W>,
        inverse: &'d dyn GramInverse<W>,
        gram_precision: Option<Precision>,
        spectrum: Spectrum,
    ) -> Descent<'d, W>
    where
        'a: 'd,
    {
        let most_passes = match gram_precision {
            Some(Precision::F64) => WIDE_PASSES,
            Some(_) if self.settings.precision.is_none() => NARROW_PASSES,
            _ => NAMED_PASSES,
        };
        Descent {
            tall,
            sides: self.sides,
            is_wide: self.is_wide,
            inverse,
            gram_precision,
            spectrum,
            most_passes,
            shortfall: 1.0,
            summary: Summary::default(),
        }
    }

    fn log(&mut self, precision: Precision, factorization: FitMethod, outcome: Outcome, start: Instant) {
        let seconds = start.elapsed().as_secs_f64();
        let attempt =
            Attempt { precision, factorization, outcome, iterations: self.fit.summary.steps, seconds };
        tracing::info!("{attempt} ({seconds:.3} s)");
        self.fit.attempts.push(attempt);
    }
}
