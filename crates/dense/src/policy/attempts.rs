//! One call of the solver on a matrix of a known type: scale, factor, test, and decide, until there is a result.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use halfstep_gpu::Gpu;
use halfstep_kernels::{Machine, MatRef, Wide};

use super::candidate::{Candidate, Findings};
use super::cost::CostModel;
use super::escalation::{Decision, Escalation, Refusal};
use super::trial::Trial;
use crate::factor::{Context, FactorOptions};
use crate::matrix::Share;
use crate::refine::{Batches, Inverse, Sensitivity, Summary};
use crate::scale::{
    Equilibration, MixedOutcome, ScaledFactors, ScaledSystem, Scaling, check_right_hand_sides,
    equilibrate_hermitian,
};
use crate::{Assume, Attempt, Error, Method, Observer, Outcome, Settings, Stage};

/// Flops that are over before a second thread has woken.
const SERIAL_FLOPS: f64 = 1e7;

/// A matrix, and how it is to be solved.
pub(crate) struct Problem<'a, W> {
    pub(crate) machine: &'a Machine,
    /// Updates factors that are narrower than `f64`.
    pub(crate) gpu: Option<&'a Gpu>,
    pub(crate) settings: Settings,
    pub(crate) a: Share<'a, W>,
    /// Whether the system is Aᵀ·X = B. Only on one rank.
    pub(crate) is_transposed: bool,
    /// Whether to fail instead of making `f64` factors.
    pub(crate) stays_narrow: bool,
    pub(crate) observer: &'a dyn Observer,
}

/// How X was found.
pub(crate) struct Solved {
    pub(crate) proven: Arc<ProvenFactors>,
    pub(crate) summary: Summary,
    pub(crate) attempts: Vec<Attempt>,
}

/// Factors that gave a result, with what that showed of them.
#[derive(Debug)]
pub(crate) struct ProvenFactors {
    pub(crate) candidate: Candidate,
    pub(crate) factors: ScaledFactors,
    pub(crate) rcond: f64,
    sensitivity: Sensitivity,
    /// The steps that refinement took.
    steps: usize,
    /// Whether they are the factors of Aᵀ.
    pub(crate) is_transposed: bool,
    pub(crate) equilibration: Arc<Equilibration>,
    /// The same scaling for the transpose of the factored matrix, once that has been needed.
    of_transpose: OnceLock<Arc<Equilibration>>,
}

impl ProvenFactors {
    /// Whether they can solve with A, or with Aᵀ if `is_transposed`. Extreme scales work only in their own order, and
    /// a scaling that came from factors suits only its own side.
    pub(crate) fn can_serve(&self, is_transposed: bool) -> bool {
        is_transposed == self.is_transposed
            || self.candidate.method == Method::Cholesky
            || self.equilibration.scaling.is_moderate && !self.candidate.is_rescaled()
    }
}

impl<W: Wide> Problem<'_, W> {
    /// Writes the column-major `x`. It starts with `kept` factors, which [must serve](ProvenFactors::can_serve).
    pub(crate) fn solve(
        &self,
        b: MatRef<'_, W>,
        x: &mut [W],
        kept: Option<Arc<ProvenFactors>>,
    ) -> Result<Solved, Error> {
        let n = b.rows() as f64;
        let flops = (n * W::PARTS as f64).powi(2) * (2.0 / 3.0 * n + 4.0 * b.columns() as f64);
        let machine = self.machine.parallel_if(flops >= SERIAL_FLOPS);
        let a = if self.is_transposed { self.a.transposed() } else { self.a };
        let (method, equilibration) = match &kept {
            Some(kept) => (kept.candidate.method, self.equilibration_of_kept(&machine, a, kept)?),
            None => self.choose_method(&machine, a)?,
        };
        tracing::debug!("scanned the matrix for {method}");
        check_right_hand_sides(&machine, b)?;
        let attempts = Attempts {
            problem: self,
            machine,
            a,
            b,
            x,
            method,
            equilibration,
            better_scaling: None,
            log: Vec::new(),
        };
        attempts.run(kept)
    }

    /// Cholesky where its factors may exist, and else LU.
    fn choose_method(
        &self,
        machine: &Machine,
        a: Share<'_, W>,
    ) -> Result<(Method, Arc<Equilibration>), Error> {
        if self.settings.assume != Assume::General {
            match equilibrate_hermitian(machine, self.a) {
                Ok(equilibration) => return Ok((Method::Cholesky, Arc::new(equilibration))),
                Err(Error::NotPositiveDefinite { .. }) if self.settings.assume == Assume::Auto => {}
                Err(error) => return Err(error),
            }
        }
        Ok((Method::Lu, Arc::new(Equilibration::new(machine, a)?)))
    }

    fn equilibration_of_kept(
        &self,
        machine: &Machine,
        a: Share<'_, W>,
        kept: &ProvenFactors,
    ) -> Result<Arc<Equilibration>, Error> {
        if kept.is_transposed == self.is_transposed || kept.candidate.method == Method::Cholesky {
            return Ok(Arc::clone(&kept.equilibration));
        }
        if let Some(equilibration) = kept.of_transpose.get() {
            return Ok(Arc::clone(equilibration));
        }
        let equilibration = Arc::new(kept.equilibration.for_transpose(machine, a)?);
        Ok(Arc::clone(kept.of_transpose.get_or_init(|| equilibration)))
    }
}

/// The state of one call between its attempts.
struct Attempts<'a, W> {
    problem: &'a Problem<'a, W>,
    machine: Machine,
    /// The matrix of the system, which may be the transpose of the user's.
    a: Share<'a, W>,
    b: MatRef<'a, W>,
    x: &'a mut [W],
    /// The method that `equilibration` is for.
    method: Method,
    equilibration: Arc<Equilibration>,
    /// What the last attempt suggested instead.
    better_scaling: Option<Scaling>,
    log: Vec<Attempt>,
}

/// An attempt with new factors.
struct Tried {
    /// With the precision that the factors have.
    candidate: Candidate,
    /// There are none if they were abandoned.
    factors: Option<ScaledFactors>,
    findings: Findings,
}

impl<W: Wide> Attempts<'_, W> {
    fn run(mut self, kept: Option<Arc<ProvenFactors>>) -> Result<Solved, Error> {
        let mut last_tried = kept.as_ref().map(|kept| kept.candidate);
        let mut decision = self.escalation().first();
        if let Some(kept) = kept {
            if let Some(replacement) = self.escalation().instead_of(kept.candidate, kept.steps) {
                decision = replacement;
            } else {
                let findings = self.try_kept(&kept)?;
                decision = self.escalation().after(kept.candidate, &findings);
                if decision == Decision::Accept {
                    return Ok(Solved { proven: kept, summary: findings.summary, attempts: self.log });
                }
            }
        }

        loop {
            let candidate = match decision {
                Decision::Try(candidate) => candidate,
                Decision::Refuse(refusal) => return Err(self.error(refusal)),
                Decision::Accept => unreachable!("the attempt that is accepted ends the loop"),
            };
            self.scale_for(candidate, last_tried)?;
            let Tried { candidate, factors, findings } = self.try_new(candidate)?;
            decision = self.escalation().after(candidate, &findings);
            if let (Decision::Accept, Some(factors)) = (decision, factors) {
                return Ok(self.into_solved(candidate, factors, &findings));
            }
            last_tried = Some(candidate);
        }
    }

    /// Scales the matrix anew if `candidate` needs another scaling than the one that was `last_tried`.
    fn scale_for(&mut self, candidate: Candidate, last_tried: Option<Candidate>) -> Result<(), Error> {
        let is_scaled = last_tried
            .is_none_or(|last| last.method == candidate.method && last.scaling == candidate.scaling);
        if let Some(scaling) = self.better_scaling.take() {
            self.equilibration = Arc::new(Equilibration::with_scaling(&self.machine, self.a, scaling, None)?);
        } else if !is_scaled {
            self.equilibration = Arc::new(Equilibration::new(&self.machine, self.a)?);
        }
        self.method = candidate.method;
        if self.equilibration.scaling.has_empty_line && !self.problem.settings.force {
            return Err(Error::Singular { rcond: 0.0 });
        }
        Ok(())
    }

    fn try_new(&mut self, mut candidate: Candidate) -> Result<Tried, Error> {
        let Candidate { method, precision, modification, .. } = candidate;
        let observer = self.problem.observer;
        let start = Instant::now();
        let machine = self.machine.clone();
        let equilibration = Arc::clone(&self.equilibration);
        let system = ScaledSystem::new(&machine, self.a, &equilibration);
        let context = Context { grid: self.a.grid, machine: &machine, gpu: self.problem.gpu, observer };

        observer.progress(Stage::Factoring(precision), 0.0);
        let mut is_clearly_indefinite = false;
        let factors = if candidate.is_mixed {
            let limits = self.escalation().limits(precision);
            let MixedOutcome { factors, gauge } = ScaledFactors::mixed(&system, method, limits, context)?;
            candidate.precision = gauge.narrowest();
            is_clearly_indefinite = gauge.has_shown_indefinite();
            factors
        } else {
            Some(ScaledFactors::new(&system, FactorOptions::new(method, precision), modification, context)?)
        };
        let Some(factors) = factors else {
            let findings = Findings::new(Outcome::Abandoned, 0.0, Summary::default());
            self.log_attempt(candidate, &findings, start);
            return Ok(Tried { candidate, factors: None, findings });
        };

        tracing::debug!("factored in {} after {:.3} s", factors.panels, start.elapsed().as_secs_f64());
        observer.progress(Stage::Refining(candidate.precision), 0.0);
        let inverse = Inverse {
            system: &system,
            factors: &factors,
            is_transposed: false,
            corrects: candidate.is_rescaled(),
        };
        let findings = self.put_on_trial(candidate, inverse, start, |trial| trial.of_new_factors())?;
        let findings =
            Findings { is_clearly_indefinite, has_wide_panels: factors.panels.f64 > 0, ..findings };
        Ok(Tried { candidate, factors: Some(factors), findings })
    }

    fn try_kept(&mut self, kept: &ProvenFactors) -> Result<Findings, Error> {
        let start = Instant::now();
        let machine = self.machine.clone();
        let equilibration = Arc::clone(&self.equilibration);
        let system = ScaledSystem::new(&machine, self.a, &equilibration);
        let is_transposed = kept.is_transposed != self.problem.is_transposed;
        let inverse = Inverse {
            system: &system,
            factors: &kept.factors,
            is_transposed,
            corrects: kept.candidate.is_rescaled(),
        };
        self.put_on_trial(kept.candidate, inverse, start, |trial| {
            trial.of_kept_factors(kept.sensitivity, kept.steps)
        })
    }

    /// Runs `test`, and logs the attempt that began at `start`.
    fn put_on_trial(
        &mut self,
        candidate: Candidate,
        inverse: Inverse<'_, W>,
        start: Instant,
        test: impl FnOnce(Trial<'_, W>) -> Result<Findings, Error>,
    ) -> Result<Findings, Error> {
        let precision = candidate.precision;
        let escalation = self.escalation();
        let batches = Batches {
            inverse,
            precision,
            effort: escalation.effort(precision),
            observer: self.problem.observer,
            b: self.b,
            x: self.x,
            summary: Summary::default(),
        };
        let findings = test(Trial {
            candidate,
            escalation: &escalation,
            batches,
            better_scaling: &mut self.better_scaling,
        })?;
        self.log_attempt(candidate, &findings, start);
        Ok(findings)
    }

    fn log_attempt(&mut self, candidate: Candidate, findings: &Findings, start: Instant) {
        let Candidate { method, precision, .. } = candidate;
        let seconds = start.elapsed().as_secs_f64();
        let iterations = findings.summary.steps;
        let attempt =
            Attempt { precision, factorization: method, outcome: findings.outcome, iterations, seconds };
        tracing::info!("{attempt} ({seconds:.3} s)");
        self.log.push(attempt);
    }

    fn escalation(&self) -> Escalation {
        let cost = CostModel {
            cpu: self.machine.cpu,
            has_gpu: self.problem.gpu.is_some(),
            n: self.a.n(),
            right_hand_sides: self.b.columns(),
            method: self.method,
            parts: W::PARTS,
        };
        let Problem { settings, stays_narrow, .. } = *self.problem;
        Escalation { settings, stays_narrow, cost, norm: self.equilibration.norm }
    }

    fn into_solved(self, candidate: Candidate, factors: ScaledFactors, findings: &Findings) -> Solved {
        let proven = ProvenFactors {
            candidate,
            factors,
            rcond: findings.rcond,
            sensitivity: findings.summary.sensitivity,
            steps: findings.summary.steps,
            is_transposed: self.problem.is_transposed,
            equilibration: self.equilibration,
            of_transpose: OnceLock::new(),
        };
        Solved { proven: Arc::new(proven), summary: findings.summary, attempts: self.log }
    }

    fn error(self, refusal: Refusal) -> Error {
        match refusal {
            Refusal::Singular { rcond } => Error::Singular { rcond },
            Refusal::NotPositiveDefinite => {
                let reason = "it has an eigenvalue that is negative, or zero to working precision".to_owned();
                Error::NotPositiveDefinite { reason }
            }
            // No factors could have solved it, which LAPACK's drivers must tell from factors that were too narrow.
            Refusal::NotConverged if self.equilibration.scaling.has_empty_line && self.log.is_empty() => {
                Error::Singular { rcond: 0.0 }
            }
            Refusal::NotConverged => Error::NotConverged { attempts: self.log },
            Refusal::OutOfRange => Error::OutOfRange,
        }
    }
}
