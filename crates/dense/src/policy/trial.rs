//! Puts one set of factors to the test: solves with them, and finds out whether they can be believed.

use halfstep_kernels::{Precision, Wide};

use super::candidate::{Candidate, Findings, ScalingSource};
use super::escalation::Escalation;
use crate::refine::{Batches, Goal, Inverse, MOST_CHECKED_ALONE, ProbeOutcome, Sensitivity};
use crate::scale::{LEAST_GAIN, Scaling, better_scaling};
use crate::{Accuracy, Assume, Error, Method, Outcome, ROUNDOFF};

/// Below this reciprocal condition number the user is warned, and `f64` factors of LU look for a better scaling.
pub(crate) const ILL_CONDITIONED: f64 = 1e-12;
/// Below this one, only `f64` factors can tell a matrix from a singular one.
const NEARLY_SINGULAR: f64 = 1e-14;
/// Below this one, `f64` factors check the probe's estimate by Hager's method, which takes about four more solves.
const WORTH_CHECKING: f64 = 10.0 * ILL_CONDITIONED;
/// The estimated error from which a solve with new `f64` factors is corrected, which costs little beside them.
const TOLERANCE_OF_FIRST_SOLVE: f64 = 1e-13;
/// The same for later solves, which are as accurate as LAPACK's already and whose cost a correction doubles. It is then
/// made for the sake of the estimate.
const TOLERANCE_OF_LATER_SOLVES: f64 = 1e-8;
/// Random matrices grow by about n^(2/3). Beyond this, the factors have lost too many digits to judge by.
const MOST_GROWTH: f64 = 1e6;
/// Columns beside the probe in the first batch, which shows how many steps the others will need.
const FIRST_BATCH: usize = 11;

pub(super) struct Trial<'a, W> {
    pub(super) candidate: Candidate,
    pub(super) escalation: &'a Escalation,
    pub(super) batches: Batches<'a, W>,
    /// Gets the scaling that the factors suggest, if the outcome is [`Outcome::BadlyScaled`].
    pub(super) better_scaling: &'a mut Option<Scaling>,
}

impl<W: Wide> Trial<'_, W> {
    /// For factors that have just been made.
    pub(super) fn of_new_factors(self) -> Result<Findings, Error> {
        if self.candidate.method == Method::Cholesky && self.batches.inverse.factors.has_bad_pivot() {
            Ok(Findings { has_broken_down: true, ..self.ending(Outcome::NotPositiveDefinite, 0.0) })
        } else if self.candidate.precision == Precision::F64 {
            self.of_wide_factors()
        } else {
            self.of_narrow_factors()
        }
    }

    /// For factors that an earlier call has proven, with the `sensitivity` that it found and the `steps` that it took.
    pub(super) fn of_kept_factors(self, sensitivity: Sensitivity, steps: usize) -> Result<Findings, Error> {
        let is_other_side = self.batches.inverse.is_transposed && self.candidate.method == Method::Lu;
        self.solve_from(0, steps + 2, if is_other_side { sensitivity.of_transpose() } else { sensitivity })
    }

    /// `f64` factors judge the matrix themselves.
    fn of_wide_factors(mut self) -> Result<Findings, Error> {
        let inverse = self.batches.inverse;
        let Inverse { system, factors, .. } = inverse;
        let growth = factors.growth(system)?;
        if growth.is_nan() || growth > MOST_GROWTH {
            return Ok(self.ending(Outcome::PivotGrowth, 0.0));
        }
        let columns = self.batches.b.columns();
        let first_columns = if columns <= MOST_CHECKED_ALONE { self.beside_probe(columns) } else { 0 };
        let from_probe = self.batches.start_with_probe(first_columns)?;
        let rcond = if factors.has_bad_pivot() {
            0.0
        } else if from_probe.rcond < WORTH_CHECKING {
            inverse.estimate(|estimator| estimator.rcond_from_factors())?.min(from_probe.rcond)
        } else {
            from_probe.rcond
        };
        tracing::debug!("estimated rcond as {rcond:.1e}");
        // Cholesky's factors are those of a slightly different matrix, so they cannot judge one this near to singular.
        if rcond < 1e3 * system.equilibration.asymmetry {
            return Ok(self.ending(Outcome::IllConditioned, rcond));
        }
        match self.candidate.scaling {
            ScalingSource::Entries if self.candidate.method == Method::Lu && rcond < ILL_CONDITIONED => {
                *self.better_scaling = better_scaling(system, factors, rcond)?;
                if self.better_scaling.is_some() {
                    return Ok(self.ending(Outcome::BadlyScaled, rcond));
                }
            }
            ScalingSource::Factors { first_rcond } if rcond < LEAST_GAIN * first_rcond.max(ROUNDOFF) => {
                return Ok(self.ending(Outcome::IllConditioned, rcond));
            }
            _ => {}
        }
        if rcond < ROUNDOFF && !self.escalation.settings.force {
            return Ok(self.ending(Outcome::Singular, rcond));
        }
        let sensitivity = from_probe.with_rcond(rcond);
        let goal = Goal { tolerance: TOLERANCE_OF_FIRST_SOLVE, ..self.goal(Some(sensitivity)) };
        self.batches.finish(0..first_columns, goal)?;
        self.solve_from(first_columns, 0, sensitivity)
    }

    /// Narrower factors are believed only if they solve the probe too.
    fn of_narrow_factors(mut self) -> Result<Findings, Error> {
        let Candidate { method, precision, .. } = self.candidate;
        let first_columns = self.beside_probe(self.batches.b.columns().min(FIRST_BATCH));
        let sensitivity = match self.batches.refine_with_probe(first_columns, method, self.goal(None))? {
            ProbeOutcome::Failed { remaining } => {
                tracing::debug!("{remaining:.1e} of the probe's residual remains");
                let findings = self.ending(Outcome::NotConverged, 0.0);
                return Ok(Findings { probe_remaining: Some(remaining), ..findings });
            }
            // Narrow Cholesky factors can exist where those of A itself do not.
            ProbeOutcome::Solved { has_negative_curvature: true, .. }
                if self.escalation.settings.assume == Assume::PositiveDefinite =>
            {
                return Ok(self.ending(Outcome::NotPositiveDefinite, 0.0));
            }
            ProbeOutcome::Solved { sensitivity, .. } => sensitivity,
        };
        let may_be_badly_scaled = method == Method::Lu && !self.batches.inverse.system.is_evenly_scaled();
        if sensitivity.rcond < if may_be_badly_scaled { ILL_CONDITIONED } else { NEARLY_SINGULAR } {
            return Ok(self.ending(Outcome::IllConditioned, sensitivity.rcond));
        }
        let steps = self.batches.summary.steps;
        if self.escalation.is_too_slow(precision, steps, first_columns) {
            return Ok(self.ending(Outcome::TooSlow, sensitivity.rcond));
        }
        self.solve_from(first_columns, steps, sensitivity)
    }

    /// Solves for the columns from `first` on, which should take about `steps` each.
    fn solve_from(mut self, first: usize, steps: usize, sensitivity: Sensitivity) -> Result<Findings, Error> {
        self.batches.refine_from(first, steps, self.goal(Some(sensitivity)))?;
        self.batches.summary.sensitivity = sensitivity;
        let summary = self.batches.summary;
        let may_widen = self.candidate.precision != Precision::F64 && self.escalation.settings.fallback;
        let outcome = if sensitivity.rcond < ROUNDOFF {
            Outcome::Singular
        } else if summary.has_failed || summary.falls_short && may_widen {
            Outcome::NotConverged
        } else {
            Outcome::Solved
        };
        Ok(self.ending(outcome, sensitivity.rcond))
    }

    /// How many of `columns` go with the probe. At full accuracy they wait for it, since it sets their aims.
    fn beside_probe(&self, columns: usize) -> usize {
        if self.escalation.settings.accuracy == Accuracy::Full { 0 } else { columns }
    }

    fn goal(&self, sensitivity: Option<Sensitivity>) -> Goal {
        let is_wide = self.candidate.precision == Precision::F64;
        let tolerance = if is_wide { TOLERANCE_OF_LATER_SOLVES } else { 0.0 };
        // No refinement gives the last bit for a singular matrix, which is solved only by force.
        let is_singular = sensitivity.is_some_and(|sensitivity| sensitivity.rcond < ROUNDOFF);
        let accuracy = if is_singular { Accuracy::Standard } else { self.escalation.settings.accuracy };
        Goal { accuracy, sensitivity, tolerance }
    }

    fn ending(&self, outcome: Outcome, rcond: f64) -> Findings {
        Findings::new(outcome, rcond, self.batches.summary)
    }
}
