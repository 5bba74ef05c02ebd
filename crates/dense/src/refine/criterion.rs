//! What the solver counts as solved, and as accurate enough, for a right-hand side of the user's.

use halfstep_kernels::{Cpu, Wide, vector};

use super::column::{Criterion, CyclePlan, Verdict};
use super::forward::{CycleSummary, Evidence, Goal, PRODUCT_ROUNDING, Sensitivity};
use super::gmres::{Correction, Gmres};
use crate::scale::{Errors, ScaledSystem, Sizes, error_limit, ratio};
use crate::{Accuracy, ROUNDOFF};

/// The backward error that a cycle aims at: about what rounding x alone leaves, and well inside what passes.
const AIM: f64 = 2.0 * ROUNDOFF;
/// A candidate that does not pass is kept if its residual has shrunk to this share.
pub(super) const LEAST_PROGRESS: f64 = 0.9;
/// The residual of a direct solve in `f64` is seldom below so many roundings of a row's terms, added up at random.
const DIRECT_ROUNDINGS: f64 = 3.0;
/// A residual within this factor of a direct solve's is not worth a further cycle.
const NEAR_DIRECT: f64 = 2.0;
/// A residual beyond this factor of a direct solve's falls short of standard accuracy.
const FAR_FROM_DIRECT: f64 = 5.0;
/// Rounding x moves it by up to one roundoff, so a correction this small shows that nothing else is left.
const LAST_BIT: f64 = 2.0 * ROUNDOFF;
/// A last correction beyond this falls short of full accuracy.
const LAST_TWO_BITS: f64 = 4.0 * ROUNDOFF;
/// Rounding keeps one cycle from shrinking its residual much below this share.
const DEEPEST_CYCLE: f64 = 1e-14;

/// A candidate, as it was judged.
#[derive(Clone, Copy)]
struct Assessment {
    errors: Errors,
    sizes: Sizes,
    passes: bool,
    residual_norm: f64,
    /// About the smallest `residual_norm` that a direct solve in `f64` would have.
    direct_residual: f64,
    evidence: Evidence,
    /// Whether it came from a cycle, which has tested the factors on its residual.
    is_refined: bool,
}

pub(super) struct SolveCriterion<'a, W> {
    system: &'a ScaledSystem<'a, W>,
    goal: Goal,
    /// The scaled system has the right-hand side times this power of two.
    pub(super) shift: i32,
    /// Whether its residuals may be plain sums, with the rounding of those.
    has_plain_residuals: bool,
    best: Option<Assessment>,
    /// The cycle that gave the next candidate.
    cycle: Option<CycleSummary>,
    /// The aim of that cycle.
    aim: f64,
    mismatch: Option<f64>,
    /// Whether x overflowed or underflowed.
    pub(super) has_left_range: bool,
}

impl<'a, W: Wide> SolveCriterion<'a, W> {
    pub(super) fn new(
        system: &'a ScaledSystem<'a, W>,
        goal: Goal,
        shift: i32,
        has_plain_residuals: bool,
    ) -> Self {
        Self {
            system,
            goal,
            shift,
            has_plain_residuals,
            best: None,
            cycle: None,
            aim: 0.0,
            mismatch: None,
            has_left_range: false,
        }
    }

    /// The backward errors of the best candidate.
    pub(super) fn errors(&self) -> Errors {
        self.best.map_or(Errors::UNKNOWN, |best| best.errors)
    }

    /// The estimated relative error of the best candidate.
    pub(super) fn error_estimate(&self, sensitivity: Sensitivity) -> f64 {
        self.best.map_or(1.0, |best| best.evidence.error(self.system, sensitivity))
    }

    /// Whether the best candidate is clearly less accurate than was asked for.
    pub(super) fn falls_short(&self) -> bool {
        let Some(best) = self.best else { return true };
        match self.goal.accuracy {
            Accuracy::Full => best.evidence.observed > LAST_TWO_BITS || best.evidence.observed.is_nan(),
            Accuracy::Standard => {
                best.evidence.unresolved > FAR_FROM_DIRECT * best.direct_residual && !self.is_tolerable(best)
            }
        }
    }

    fn assess(&self, b: &[W], y: &[W], residual: &[W]) -> Assessment {
        let system = self.system;
        let cpu = system.machine.cpu;
        let sizes = system.sizes(y);
        let errors = system.weights.errors(cpu, sizes, residual);
        let residual_norm = vector::norm(cpu, residual);

        let terms = system.equilibration.row_norm * vector::norm(cpu, y);
        let rounding_of_terms = ROUNDOFF * terms.max(vector::norm(cpu, b));
        let hidden = if self.has_plain_residuals { PRODUCT_ROUNDING * rounding_of_terms } else { 0.0 };
        let direct_residual = DIRECT_ROUNDINGS * rounding_of_terms + hidden;

        let evidence = match (self.goal.accuracy, self.cycle) {
            (Accuracy::Full, _) if residual_norm == 0.0 => Evidence::measured(0.0),
            (Accuracy::Full, None) => Evidence::measured(f64::INFINITY),
            (Accuracy::Full, Some(cycle)) => {
                let unfinished =
                    if cycle.residual > self.aim { self.worst_gain() * cycle.residual } else { 0.0 };
                Evidence::measured(ratio(cycle.change + unfinished, sizes.given))
            }
            (Accuracy::Standard, None) => Evidence::of_residual(system, sizes, residual),
            (Accuracy::Standard, Some(cycle)) => {
                // The fresh residual overrules the cycle's if it is larger than the rounding of y can explain.
                let explained = if cycle.is_forecast {
                    NEAR_DIRECT * direct_residual
                } else {
                    ROUNDOFF * system.equilibration.norm * vector::norm(cpu, y) + hidden
                };
                let of_cycle = (cycle.residual + cycle.rounding).max(residual_norm - explained);
                let unresolved = of_cycle.min(residual_norm) + hidden;
                // Forecasts have been ten times too low, and the fresh residual is the most that they can miss. The
                // estimate of the error rests on the geometric mean of the two.
                let cautious = if cycle.is_forecast { (unresolved * residual_norm).sqrt() } else { 0.0 };
                Evidence {
                    unresolved,
                    ..Evidence::after_cycle(system.n(), sizes, cycle, unresolved.max(cautious))
                }
            }
        };
        let passes = errors.backward <= error_limit(system.n());
        let is_refined = self.cycle.is_some();
        Assessment { errors, sizes, passes, residual_norm, direct_residual, evidence, is_refined }
    }

    fn is_better(&self, candidate: Assessment) -> bool {
        let Some(best) = self.best.filter(|best| best.passes) else {
            let to_beat = self.best.map_or(f64::INFINITY, |best| best.residual_norm);
            return candidate.passes
                || candidate.residual_norm < LEAST_PROGRESS * to_beat
                    && candidate.errors.backward.is_finite();
        };
        let is_nearer = match self.goal.accuracy {
            Accuracy::Full => candidate.evidence.observed < 0.5 * best.evidence.observed,
            Accuracy::Standard => {
                candidate.evidence.unresolved < 0.5 * best.evidence.unresolved
                    || candidate.errors.by_rows < 0.5 * best.errors.by_rows
            }
        };
        candidate.passes && (is_nearer || self.is_good_enough(candidate))
    }

    fn is_good_enough(&self, candidate: Assessment) -> bool {
        let evidence = candidate.evidence;
        let is_accurate = match self.goal.accuracy {
            Accuracy::Full => evidence.observed <= LAST_BIT,
            Accuracy::Standard => {
                let is_like_direct =
                    candidate.is_refined && evidence.unresolved <= NEAR_DIRECT * candidate.direct_residual;
                let has_even_rows = candidate.errors.by_rows <= 2.0 * error_limit(self.system.n());
                has_even_rows && (is_like_direct || self.is_tolerable(candidate))
            }
        };
        candidate.passes && (is_accurate || candidate.residual_norm == 0.0)
    }

    fn is_tolerable(&self, candidate: Assessment) -> bool {
        let Goal { sensitivity, tolerance, .. } = self.goal;
        sensitivity.is_some_and(|sensitivity| candidate.evidence.error(self.system, sensitivity) <= tolerance)
    }

    /// The 2-norm of the residual at which the cycle that starts from `candidate` ends.
    fn aim_from(&self, candidate: Assessment) -> f64 {
        // The cap keeps an x that is wrong by many orders from setting an aim beyond any use.
        let for_backward_error = candidate.residual_norm * AIM / candidate.errors.by_rows.min(1.0);
        let for_accuracy = match self.goal.accuracy {
            Accuracy::Standard => candidate.direct_residual,
            Accuracy::Full => 0.25 * ROUNDOFF * candidate.sizes.given / self.worst_gain(),
        };
        // A cycle must take a step, since only its steps tell of the error.
        let reachable = DEEPEST_CYCLE * candidate.residual_norm;
        for_accuracy.max(reachable).min(for_backward_error).min(0.1 * candidate.residual_norm)
    }

    fn worst_gain(&self) -> f64 {
        self.goal.sensitivity.map_or(f64::INFINITY, |sensitivity| sensitivity.worst_gain(self.system))
    }
}

impl<W: Wide> Criterion<W> for SolveCriterion<'_, W> {
    fn judge(&mut self, b: &[W], y: &[W], residual: &[W]) -> Verdict {
        let cpu = self.system.machine.cpu;
        let candidate = self.assess(b, y, residual);
        let passes = candidate.passes;
        let is_first = self.best.is_none();
        let is_better = self.is_better(candidate);
        let is_kept = is_first || is_better;
        if is_kept {
            self.best = Some(candidate);
        } else if let (Accuracy::Full, Some(best)) = (self.goal.accuracy, &mut self.best) {
            // The rejected correction has measured the error of the best candidate.
            best.evidence = candidate.evidence;
        }
        if self.is_good_enough(candidate) || !is_better {
            return Verdict { is_kept, passes, next_cycle: None };
        }

        let may_trust_factors = is_first && self.goal.accuracy == Accuracy::Standard;
        self.mismatch = may_trust_factors.then(|| candidate.residual_norm / vector::norm(cpu, y));
        self.aim = self.aim_from(candidate);
        let from_zero = is_first && !passes && is_poor_start(cpu, b, candidate.residual_norm);
        Verdict { is_kept, passes, next_cycle: Some(CyclePlan { aim: self.aim, from_zero }) }
    }

    fn round(&mut self, y: &mut [W]) {
        self.has_left_range |= self.system.round_like_solution(y, self.shift);
    }

    fn inspect(&mut self, _: &Gmres<W>, correction: &Correction<W>) {
        self.cycle = Some(CycleSummary::new(self.system, correction));
    }

    fn mismatch(&self) -> Option<f64> {
        self.mismatch
    }
}

/// Whether a first solve has missed `b` so badly that it is no place to start from.
pub(super) fn is_poor_start<W: Wide>(cpu: Cpu, b: &[W], residual_norm: f64) -> bool {
    residual_norm > 0.1 * vector::norm(cpu, b)
}
