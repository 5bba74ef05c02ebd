//! What to try first, and what to try after a failure. These are pure functions of the options and the findings.

use halfstep_kernels::Precision;

use super::candidate::{Candidate, Findings, ScalingSource};
use super::cost::CostModel;
use crate::factor::mixed::Limits;
use crate::refine::{Effort, Patience};
use crate::scale::Modification;
use crate::{Assume, Method, Outcome, ROUNDOFF, Settings};

/// What follows an attempt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Decision {
    /// Its X is the result.
    Accept,
    Try(Candidate),
    Refuse(Refusal),
}

/// Why there is no result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Refusal {
    Singular { rcond: f64 },
    NotPositiveDefinite,
    NotConverged,
    OutOfRange,
}

/// All that the decisions depend on, beside the last attempt.
#[derive(Clone, Copy, Debug)]
pub(super) struct Escalation {
    pub(super) settings: Settings,
    /// Whether to refuse instead of making `f64` factors, which LAPACK's drivers make in their own way.
    pub(super) stays_narrow: bool,
    /// For the method of the present attempt.
    pub(super) cost: CostModel,
    /// ‖Â‖∞.
    pub(super) norm: f64,
}

impl Escalation {
    /// The first attempt on a matrix.
    pub(super) fn first(&self) -> Decision {
        self.first_with(self.cost.method)
    }

    /// The precision that the user named, or else a precision for each panel, unless `f64` is cheapest for all.
    fn first_with(&self, method: Method) -> Decision {
        if let Some(precision) = self.settings.precision {
            return self.try_if_allowed(Candidate::new(method, precision));
        }
        let precision = CostModel { method, ..self.cost }.first_precision();
        self.try_if_allowed(Candidate {
            is_mixed: precision != Precision::F64,
            ..Candidate::new(method, precision)
        })
    }

    /// The attempt that replaces the kept factors of `kept` before they are used, if it is cheaper than their `steps`.
    pub(super) fn instead_of(&self, kept: Candidate, steps: usize) -> Option<Decision> {
        if self.is_too_slow(kept.precision, steps, 0) {
            return Some(self.try_if_allowed(Candidate::new(kept.method, Precision::F64)));
        }
        None
    }

    /// What follows the attempt `tried`.
    pub(super) fn after(&self, tried: Candidate, findings: &Findings) -> Decision {
        match (findings.outcome, tried.scaling) {
            // Mixed factors have ended within their head.
            _ if self.stays_narrow && tried.precision == Precision::F64 => {
                Decision::Refuse(Refusal::NotConverged)
            }
            (Outcome::Solved, _) => Decision::Accept,
            (Outcome::BadlyScaled, _) => {
                let scaling = ScalingSource::Factors { first_rcond: findings.rcond };
                Decision::Try(Candidate { scaling, ..Candidate::new(Method::Lu, Precision::F64) })
            }
            (Outcome::IllConditioned, ScalingSource::Factors { first_rcond }) => {
                self.after_useless_scaling(first_rcond)
            }
            (Outcome::PivotGrowth, _) if tried.modification != Modification::ShuffledColumns => {
                Decision::Try(Candidate {
                    modification: Modification::ShuffledColumns,
                    is_mixed: false,
                    ..tried
                })
            }
            (Outcome::Singular, _) if !self.settings.force => {
                Decision::Refuse(Refusal::Singular { rcond: findings.rcond })
            }
            (Outcome::Singular, _) => self.widen_or_end(tried, findings),
            _ if tried.method == Method::Cholesky => self.after_cholesky_failed(tried, findings),
            _ => self.widen_or_end(tried, findings),
        }
    }

    /// What mixed factors may do, whose `fastest` precision is given.
    pub(super) fn limits(&self, fastest: Precision) -> Limits {
        Limits { fastest, may_abandon: self.settings.fallback, may_finish_wide: !self.stays_narrow }
    }

    /// How hard to refine with factors of this `precision`.
    pub(super) fn effort(&self, precision: Precision) -> Effort {
        let is_widest = precision == Precision::F64;
        let may_move_on = self.is_free_to_choose() && !is_widest;
        let patience = if may_move_on { self.cost.patience(precision) } else { Patience::FULL };
        Effort { patience, is_best_effort: is_widest && self.settings.force }
    }

    /// Whether `f64` factors cost less than `steps` with the present ones, for the columns after the first `done`.
    pub(super) fn is_too_slow(&self, precision: Precision, steps: usize, done: usize) -> bool {
        let rest = CostModel { right_hand_sides: self.cost.right_hand_sides - done, ..self.cost };
        self.is_free_to_choose() && rest.refactoring_pays(precision, steps)
    }

    fn after_useless_scaling(&self, first_rcond: f64) -> Decision {
        if first_rcond < ROUNDOFF && !self.settings.force {
            return Decision::Refuse(Refusal::Singular { rcond: first_rcond });
        }
        Decision::Try(Candidate {
            scaling: ScalingSource::EntriesAgain,
            ..Candidate::new(Method::Lu, Precision::F64)
        })
    }

    fn after_cholesky_failed(&self, tried: Candidate, findings: &Findings) -> Decision {
        if findings.has_broken_down && self.settings.precision.is_none() {
            return self.after_breakdown(tried, findings);
        }
        if findings.has_broken_down
            && let Some(shift) = self.next_shift(tried)
        {
            return Decision::Try(Candidate { modification: Modification::ShiftedDiagonal(shift), ..tried });
        }
        let is_widest = tried.precision == Precision::F64;
        let is_indefinite = findings.outcome == Outcome::NotPositiveDefinite;
        let may_be_indefinite = self.settings.assume == Assume::Auto;
        if is_indefinite && is_widest && !may_be_indefinite {
            return Decision::Refuse(Refusal::NotPositiveDefinite);
        }
        // LU needs no shift, so it may succeed where a shift was the obstacle and nothing wider is allowed.
        let shift_was_in_the_way = tried.shift() > 0.0 && !self.settings.fallback;
        if is_widest || may_be_indefinite && (is_indefinite || shift_was_in_the_way) {
            return Decision::Try(Candidate::new(Method::Lu, tried.precision));
        }
        self.widen_or_end(tried, findings)
    }

    /// With no precision named, only `f64` or a pivot far beyond rounding may show that a matrix is not definite.
    fn after_breakdown(&self, tried: Candidate, findings: &Findings) -> Decision {
        let is_widest = tried.precision == Precision::F64;
        match self.settings.assume {
            Assume::Auto if is_widest || findings.is_clearly_indefinite => self.first_with(Method::Lu),
            Assume::Auto if !self.settings.fallback => self.first_with(Method::Lu),
            _ if is_widest => Decision::Refuse(Refusal::NotPositiveDefinite),
            _ => self.widen_or_end(tried, findings),
        }
    }

    /// The shift to try after Cholesky broke down in a named precision, as long as rounding could be the cause. Each
    /// costs steps of refinement, so the first is only about as large as the rounding errors usually are.
    fn next_shift(&self, tried: Candidate) -> Option<f64> {
        const GROWTH: f64 = 4.0;
        const TRIES: i32 = 3;
        let rounding = match tried.precision {
            Precision::F64 => return None,
            Precision::F32 => 2.5e-8,
            Precision::I16 => 1e-6,
            Precision::F16 => 2.5e-5,
            _ => 2e-4,
        };
        // The errors are L times a random matrix, whose norms are about √‖Â‖ and `rounding`·√n.
        let first = rounding * (self.cost.n as f64 * self.norm).sqrt();
        (0..TRIES).map(|earlier| first * GROWTH.powi(earlier)).find(|&shift| shift > tried.shift())
    }

    fn widen_or_end(&self, tried: Candidate, findings: &Findings) -> Decision {
        if tried.precision != Precision::F64 {
            if !self.settings.fallback {
                return Decision::Refuse(Refusal::NotConverged);
            }
            let precision = match findings.probe_remaining {
                Some(remaining) if !findings.has_wide_panels => {
                    self.cost.precision_after(tried.precision, remaining)
                }
                _ => Precision::F64,
            };
            return self.try_if_allowed(Candidate::new(tried.method, precision));
        }
        let has_finite_x =
            findings.outcome != Outcome::PivotGrowth && findings.summary.backward_error.is_finite();
        if self.settings.force && has_finite_x {
            Decision::Accept
        } else if findings.summary.has_left_range {
            Decision::Refuse(Refusal::OutOfRange)
        } else {
            Decision::Refuse(Refusal::NotConverged)
        }
    }

    fn try_if_allowed(&self, candidate: Candidate) -> Decision {
        if self.stays_narrow && candidate.precision == Precision::F64 {
            return Decision::Refuse(Refusal::NotConverged);
        }
        Decision::Try(candidate)
    }

    /// Whether factors that would succeed may be left for others that are faster.
    fn is_free_to_choose(&self) -> bool {
        self.settings.precision.is_none() && self.settings.fallback
    }
}

#[cfg(test)]
mod tests;
