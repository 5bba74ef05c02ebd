//! Attempts with ever wider factors of one kind, until one gives a verified result.

use std::sync::Arc;
use std::time::Instant;

use halfstep_kernels::{Precision, Wide};

use crate::batches::{Batches, Effort, Tally};
use crate::condition::{self, Probe};
use crate::factors::{Factors, Plan};
use crate::ladder::Ladder;
use crate::refine::{Column, Patience};
use crate::{Assume, Attempt, Error, Method, Outcome, ROUNDOFF, Settings, Stage};

/// Below this reciprocal condition number only `f64` factors are believed, and the user is warned.
pub(crate) const ILL_CONDITIONED: f64 = 1e-12;
/// Random matrices grow by about n^(2/3). Beyond this, the factors have lost too many digits to judge by.
const MOST_GROWTH: f64 = 1e6;
/// Columns beside the probe in the first batch, which shows how many steps the others will need.
const FIRST_BATCH: usize = 11;

/// Factors, with what their first use showed.
#[derive(Debug)]
pub(crate) struct Proven {
    pub(crate) factors: Factors,
    pub(crate) rcond: f64,
    /// The steps that refinement took.
    steps: usize,
}

/// What came of one set of factors.
struct Trial {
    outcome: Outcome,
    rcond: f64,
    tally: Tally,
    /// The precision of the next attempt, should there be one.
    next: Precision,
}

impl Trial {
    fn new(rcond: f64, tally: Tally) -> Self {
        let outcome = match tally.failed {
            _ if rcond < ROUNDOFF => Outcome::Singular,
            true => Outcome::NotConverged,
            false => Outcome::Solved,
        };
        Self { outcome, rcond, tally, next: Precision::F64 }
    }
}

/// How a job ends, short of an error.
pub(crate) enum Ending {
    /// With the factors that gave x.
    Solved(Arc<Proven>, Tally),
    /// Cholesky's factors will not do. LU should take over in this precision.
    NeedsLu(Precision),
}

pub(crate) struct Job<'a, W> {
    pub(crate) options: &'a Settings,
    pub(crate) method: Method,
    /// How far the factored triangle and its mirror image may be from the whole matrix.
    pub(crate) asymmetry: f64,
    /// Whether to fail instead of making `f64` factors.
    pub(crate) stays_narrow: bool,
    pub(crate) batches: Batches<'a, W>,
    pub(crate) attempts: &'a mut Vec<Attempt>,
}

impl<W: Wide> Job<'_, W> {
    /// Solves with `existing` factors if they serve, and else with new ones, from the precision `first` on.
    pub(crate) fn run(
        &mut self,
        existing: Option<Arc<Proven>>,
        first: Option<Precision>,
    ) -> Result<Ending, Error> {
        let ladder = self.ladder();
        let Some(proven) = existing else {
            return self.climb(first.unwrap_or_else(|| ladder.first()));
        };
        let precision = proven.factors.precision;
        if self.is_free_to_choose() && ladder.refactoring_pays(precision, proven.steps) {
            return self.climb(Precision::F64);
        }
        let (start, mut tally) = (Instant::now(), Tally::default());
        self.batches.refine_rest(0, proven.steps + 2, self.effort(&proven.factors), &mut tally)?;
        let trial = Trial::new(proven.rcond, tally);
        if self.conclude(precision, &trial, start)? {
            Ok(Ending::Solved(proven, trial.tally))
        } else {
            self.climb(trial.next)
        }
    }

    fn climb(&mut self, precision: Precision) -> Result<Ending, Error> {
        let (n, method) = (self.batches.system.n(), self.method);
        let mut plan =
            Plan { method, precision, block: self.options.block_for(n), shuffle: false, shift: 0.0 };
        loop {
            let (start, precision) = (Instant::now(), plan.precision);
            if precision == Precision::F64 && self.stays_narrow {
                return Err(Error::NotConverged { attempts: std::mem::take(self.attempts) });
            }
            let (factors, trial) = self.attempt(plan)?;
            let (is_last, may_use_lu) = (precision == Precision::F64, self.options.assume == Assume::Auto);
            let has_failed =
                method == Method::Cholesky && !matches!(trial.outcome, Outcome::Solved | Outcome::Singular);
            let is_indefinite = trial.outcome == Outcome::NotPositiveDefinite;
            // LU needs no shift, so it may succeed where a shift was the obstacle and nothing wider is allowed.
            let lu_is_next = is_indefinite || plan.shift > 0.0 && !self.options.fallback;

            if trial.outcome == Outcome::PivotGrowth && !plan.shuffle {
                plan.shuffle = true;
            } else if let Some(shift) =
                self.next_shift(plan).filter(|_| is_indefinite && factors.has_bad_pivot())
            {
                plan.shift = shift;
            } else if is_indefinite && is_last && !may_use_lu {
                let reason = "it has an eigenvalue that is negative, or zero to working precision".to_owned();
                return Err(Error::NotPositiveDefinite { reason });
            } else if has_failed && (is_last || may_use_lu && lu_is_next) {
                self.record(precision, &trial, start);
                return Ok(Ending::NeedsLu(precision));
            } else if self.conclude(precision, &trial, start)? {
                let Trial { rcond, tally, .. } = trial;
                return Ok(Ending::Solved(Arc::new(Proven { factors, rcond, steps: tally.steps }), tally));
            } else {
                (plan.precision, plan.shift) = (trial.next, 0.0);
                continue;
            }
            self.record(precision, &trial, start);
        }
    }

    fn attempt(&mut self, plan: Plan) -> Result<(Factors, Trial), Error> {
        let (Batches { system, observer, .. }, start) = (&self.batches, Instant::now());
        observer.progress(Stage::Factoring(plan.precision), 0.0);
        let factors = Factors::new(system, plan, *observer)?;
        tracing::debug!("factored in {} after {:.3} s", plan.precision, start.elapsed().as_secs_f64());
        observer.progress(Stage::Refining(plan.precision), 0.0);
        let trial = if plan.method == Method::Cholesky && factors.has_bad_pivot() {
            Trial { outcome: Outcome::NotPositiveDefinite, ..Trial::new(0.0, Tally::default()) }
        } else if plan.precision == Precision::F64 {
            self.try_wide(&factors)?
        } else {
            self.try_narrow(&factors)?
        };
        Ok((factors, trial))
    }

    /// The shift to try after Cholesky's factors broke down, as long as rounding could be the cause. Each costs
    /// steps of refinement, so the first is only about as large as the rounding errors usually are.
    fn next_shift(&self, plan: Plan) -> Option<f64> {
        const GROWTH: f64 = 4.0;
        let error = match plan.precision {
            Precision::F64 => return None,
            Precision::F32 => 2.5e-8,
            Precision::I16 => 1e-6,
            Precision::F16 => 2.5e-5,
            _ => 2e-4,
        };
        // The errors are L times a random matrix, whose norms are about √‖Â‖ and `error`·√n.
        let system = self.batches.system;
        let first = error * (system.n() as f64 * system.norm()).sqrt();
        let tries = if self.is_free_to_choose() { 1 } else { 3 };
        (0..tries).map(|earlier| first * GROWTH.powi(earlier)).find(|&shift| shift > plan.shift)
    }

    /// `f64` factors judge the matrix themselves.
    fn try_wide(&mut self, factors: &Factors) -> Result<Trial, Error> {
        let (system, mut tally) = (self.batches.system, Tally::default());
        let growth = factors.growth(system)?;
        if growth.is_nan() || growth > MOST_GROWTH {
            return Ok(Trial { outcome: Outcome::PivotGrowth, ..Trial::new(0.0, tally) });
        }
        let rcond = condition::from_factors(system, factors)?;
        tracing::debug!("estimated rcond as {rcond:.1e}");
        // These are factors of a slightly different matrix, so they cannot judge one this near to singular.
        if rcond < 1e3 * self.asymmetry {
            return Ok(Trial { outcome: Outcome::IllConditioned, ..Trial::new(rcond, tally) });
        }
        if rcond < ROUNDOFF && !self.options.force {
            return Err(Error::Singular { rcond });
        }
        self.batches.refine_rest(0, 0, self.effort(factors), &mut tally)?;
        Ok(Trial::new(rcond, tally))
    }

    /// Narrower factors are believed only if they solve the probe too.
    fn try_narrow(&mut self, factors: &Factors) -> Result<Trial, Error> {
        let (system, ladder, effort) = (self.batches.system, self.ladder(), self.effort(factors));
        let (probe, count) = (Probe::new(system.n()), ladder.right_hand_sides.min(FIRST_BATCH));
        let mut tally = Tally::default();
        let probed = self.batches.refine(0..count, Some(Column::probe(&probe)), effort, &mut tally)?;
        let probed = probed.expect("the probe is given back");
        if tally.failed {
            let remaining = probed.remaining(system.machine.cpu);
            tracing::debug!("{remaining:.1e} of the probe's residual remains");
            let next = ladder.after(factors.precision, remaining);
            return Ok(Trial { outcome: Outcome::NotConverged, rcond: 0.0, tally, next });
        }
        // Narrow factors can exist where those of A itself do not.
        if probed.curves_down && self.options.assume == Assume::PositiveDefinite {
            return Ok(Trial { outcome: Outcome::NotPositiveDefinite, ..Trial::new(0.0, tally) });
        }
        let rcond = probe.rcond(system, factors, &probed.y, probed.unrefined)?;
        if rcond < ILL_CONDITIONED {
            return Ok(Trial { outcome: Outcome::IllConditioned, ..Trial::new(rcond, tally) });
        }
        let rest = Ladder { right_hand_sides: ladder.right_hand_sides - count, ..ladder };
        if self.is_free_to_choose() && rest.refactoring_pays(factors.precision, tally.steps) {
            return Ok(Trial { outcome: Outcome::TooSlow, ..Trial::new(rcond, tally) });
        }
        self.batches.refine_rest(count, tally.steps, effort, &mut tally)?;
        Ok(Trial::new(rcond, tally))
    }

    /// Records an attempt. Returns whether its x is the result, or else another attempt follows.
    fn conclude(&mut self, precision: Precision, trial: &Trial, start: Instant) -> Result<bool, Error> {
        self.record(precision, trial, start);
        let is_last = precision == Precision::F64;
        let has_finite_x = trial.outcome != Outcome::PivotGrowth && trial.tally.backward_error.is_finite();
        if trial.outcome == Outcome::Solved || is_last && self.options.force && has_finite_x {
            Ok(true)
        } else if !is_last && self.options.fallback {
            Ok(false)
        } else if is_last && trial.tally.left_range {
            Err(Error::OutOfRange)
        } else {
            Err(Error::NotConverged { attempts: std::mem::take(self.attempts) })
        }
    }

    fn record(&mut self, precision: Precision, trial: &Trial, start: Instant) {
        let seconds = start.elapsed().as_secs_f64();
        let attempt = Attempt {
            precision,
            factorization: self.method,
            outcome: trial.outcome,
            iterations: trial.tally.steps,
            seconds,
        };
        tracing::info!("{attempt} ({seconds:.3} s)");
        self.attempts.push(attempt);
    }

    fn effort<'f>(&self, factors: &'f Factors) -> Effort<'f> {
        let is_last = factors.precision == Precision::F64;
        let may_leave = self.is_free_to_choose() && !is_last;
        let patience = if may_leave { self.ladder().patience(factors.precision) } else { Patience::FULL };
        Effort { factors, patience, best_effort: is_last && self.options.force }
    }

    fn ladder(&self) -> Ladder {
        let Batches { system, b, .. } = self.batches;
        Ladder {
            cpu: system.machine.cpu,
            n: system.n(),
            right_hand_sides: b.columns(),
            method: self.method,
            parts: W::PARTS,
        }
    }

    /// Whether factors that would succeed may be left for others that are faster.
    fn is_free_to_choose(&self) -> bool {
        self.options.precision.is_none() && self.options.fallback
    }
}
