//! One call of the solver: attempts with ever wider factors, until one gives a verified result.

use std::sync::Arc;
use std::time::Instant;

use halfstep_kernels::{MatMut, MatRef, Order, Precision, copy};

use crate::condition::{self, Probe};
use crate::factors::{Factors, Plan};
use crate::ladder::Ladder;
use crate::refine::{Column, Patience, Refiner, vector_budget};
use crate::system::System;
use crate::{Attempt, Error, Observer, Outcome, ROUNDOFF, Solver, Stage};

/// Below this reciprocal condition number only `f64` factors are believed, and the user is warned.
pub(crate) const ILL_CONDITIONED: f64 = 1e-12;
/// Random matrices grow by about n^(2/3). Beyond this, the factors have lost too many digits to judge by.
const MOST_GROWTH: f64 = 1e6;
/// Columns in the first batch of narrow factors, which shows how many steps the others will need.
const FIRST_BATCH: usize = 15;
const LARGEST_BATCH: usize = 384;

/// Factors, with what their first use showed.
#[derive(Debug)]
pub(crate) struct Proven {
    pub(crate) factors: Factors,
    pub(crate) rcond: f64,
    /// The steps that refinement took.
    steps: usize,
}

/// How refining all right-hand sides went.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub(crate) steps: usize,
    pub(crate) backward_error: f64,
    /// The digits gained in a step by the batch that failed, if one did.
    pub(crate) failed_at_rate: Option<f64>,
    left_range: bool,
}

pub(crate) struct Job<'a> {
    pub(crate) options: &'a Solver,
    pub(crate) system: &'a System<'a>,
    pub(crate) observer: &'a dyn Observer,
    /// Finite, with any number of columns.
    pub(crate) b: MatRef<'a, f64>,
    /// Column-major, in the shape of `b`.
    pub(crate) x: &'a mut [f64],
    pub(crate) attempts: Vec<Attempt>,
}

impl Job<'_> {
    /// Solves, with `existing` factors if they serve. Returns the factors that gave x.
    pub(crate) fn run(&mut self, existing: Option<Arc<Proven>>) -> Result<(Arc<Proven>, Tally), Error> {
        let ladder = self.ladder();
        let Some(proven) = existing else {
            return self.climb(self.options.precision.unwrap_or_else(|| ladder.first()));
        };
        let precision = proven.factors.precision;
        if self.is_free_to_choose() && ladder.refactoring_pays(precision, proven.steps) {
            return self.climb(Precision::F64);
        }
        let start = Instant::now();
        let tally =
            self.refine_from(0, &proven.factors, Tally { steps: proven.steps, ..Tally::default() })?;
        let outcome = outcome(&tally, proven.rcond);
        match self.conclude(precision, outcome, &tally, start)? {
            None => Ok((proven, tally)),
            Some(next) => self.climb(next),
        }
    }

    fn climb(&mut self, mut precision: Precision) -> Result<(Arc<Proven>, Tally), Error> {
        let block = self.options.block.unwrap_or(self.ladder().block());
        let mut shuffle = false;
        loop {
            let start = Instant::now();
            self.observer.progress(Stage::Factoring(precision), 0.0);
            let factors = Factors::new(self.system, Plan { precision, block, shuffle }, self.observer)?;
            tracing::debug!("factored in {precision} after {:.3} s", start.elapsed().as_secs_f64());
            self.observer.progress(Stage::Refining(precision), 0.0);

            let (outcome, rcond, tally) = if precision != Precision::F64 {
                self.try_narrow(&factors)?
            } else if factors.growth(self.system.machine) <= MOST_GROWTH {
                self.try_wide(&factors)?
            } else if shuffle {
                (Outcome::PivotGrowth, 0.0, Tally::default())
            } else {
                self.record(precision, Outcome::PivotGrowth, 0, start);
                shuffle = true;
                continue;
            };
            if outcome == Outcome::Singular && !self.options.force {
                return Err(Error::Singular { rcond });
            }
            match self.conclude(precision, outcome, &tally, start)? {
                None => return Ok((Arc::new(Proven { factors, rcond, steps: tally.steps }), tally)),
                Some(next) => precision = next,
            }
        }
    }

    /// `f64` factors judge the matrix themselves.
    fn try_wide(&mut self, factors: &Factors) -> Result<(Outcome, f64, Tally), Error> {
        let rcond = condition::from_factors(self.system, factors);
        tracing::debug!("estimated rcond as {rcond:.1e}");
        let wanted = rcond >= ROUNDOFF || self.options.force;
        let tally = if wanted { self.refine_from(0, factors, Tally::default())? } else { Tally::default() };
        Ok((outcome(&tally, rcond), rcond, tally))
    }

    /// Narrower factors are believed only if they solve the probe too.
    fn try_narrow(&mut self, factors: &Factors) -> Result<(Outcome, f64, Tally), Error> {
        let probe = Probe::new(self.system.n());
        let count = self.b.columns().min(FIRST_BATCH);
        let mut tally = Tally::default();
        let columns = self.refine_batch(0, count, Some(Column::probe(&probe)), factors, &mut tally)?;
        let probed = &columns[count];
        let rcond =
            if probed.is_done { probe.rcond(self.system, factors, &probed.y, probed.unrefined) } else { 0.0 };
        drop(columns);
        if tally.failed_at_rate.is_none() {
            if rcond < ILL_CONDITIONED {
                return Ok((Outcome::IllConditioned, rcond, tally));
            }
            let rest = Ladder { right_hand_sides: self.b.columns() - count, ..self.ladder() };
            if self.is_free_to_choose()
                && rest.right_hand_sides > 0
                && rest.refactoring_pays(factors.precision, tally.steps)
            {
                return Ok((Outcome::NotConverged, rcond, tally));
            }
            tally = self.refine_from(count, factors, tally)?;
        }
        Ok((
            if tally.failed_at_rate.is_none() { Outcome::Solved } else { Outcome::NotConverged },
            rcond,
            tally,
        ))
    }

    /// Refines the columns from `first` on, in batches that leave room for as many steps as `tally` has seen.
    fn refine_from(&mut self, mut first: usize, factors: &Factors, mut tally: Tally) -> Result<Tally, Error> {
        let size = (vector_budget(self.system.n()) / (2 * tally.steps + 2)).clamp(1, LARGEST_BATCH);
        if first == 0 {
            tally.steps = 0;
        }
        while first < self.b.columns()
            && (tally.failed_at_rate.is_none() || self.is_forced(factors.precision))
        {
            let count = size.min(self.b.columns() - first);
            self.refine_batch(first, count, None, factors, &mut tally)?;
            first += count;
        }
        Ok(tally)
    }

    /// Refines `count` columns from `first` on, and `extra` after them.
    fn refine_batch(
        &mut self,
        first: usize,
        count: usize,
        extra: Option<Column>,
        factors: &Factors,
        tally: &mut Tally,
    ) -> Result<Vec<Column>, Error> {
        let Self { system, observer, b, .. } = *self;
        let (n, machine, precision) = (system.n(), system.machine, factors.precision);
        let is_economical = self.is_free_to_choose() && precision != Precision::F64;
        let patience = if is_economical { self.ladder().patience(precision) } else { Patience::FULL };
        let refiner = Refiner { system, factors, patience, best_effort: self.is_forced(precision), observer };

        let x = &mut self.x[first * n..][..count * n];
        copy(machine.cpu, b.part(.., first..first + count), MatMut::new(x, n, count, Order::ColumnMajor));
        let mut columns = machine.team.map(x.chunks(n), |b| Column::given(system, b.to_vec()));
        columns.extend(extra);
        let share = |done: f64| (first as f64 + done * count as f64) / b.columns().max(1) as f64;
        let progress = |done| observer.progress(Stage::Refining(precision), share(done));
        let refined = refiner.refine(&mut columns, &progress)?;
        progress(1.0);
        machine
            .team
            .for_each(columns.iter().zip(x.chunks_mut(n)), |(column, x)| column.write_solution(system, x));

        tally.steps = tally.steps.max(refined.steps);
        tally.backward_error =
            columns[..count].iter().map(|c| c.backward_error).fold(tally.backward_error, f64::max);
        for column in columns.iter().filter(|column| !column.is_done) {
            tally.failed_at_rate = Some(refined.rate);
            tally.left_range |= column.left_range;
        }
        Ok(columns)
    }

    /// Records an attempt. Returns the precision of the next, or `None` if this one's x is the result.
    fn conclude(
        &mut self,
        precision: Precision,
        outcome: Outcome,
        tally: &Tally,
        start: Instant,
    ) -> Result<Option<Precision>, Error> {
        self.record(precision, outcome, tally.steps, start);
        let has_finite_x = outcome != Outcome::PivotGrowth && tally.backward_error.is_finite();
        if outcome == Outcome::Solved || self.is_forced(precision) && has_finite_x {
            Ok(None)
        } else if precision != Precision::F64 && self.options.fallback {
            Ok(Some(self.ladder().after(precision, tally.failed_at_rate.unwrap_or(0.0))))
        } else if tally.left_range && precision == Precision::F64 {
            Err(Error::OutOfRange)
        } else {
            Err(Error::NotConverged { attempts: std::mem::take(&mut self.attempts) })
        }
    }

    fn record(&mut self, precision: Precision, outcome: Outcome, iterations: usize, start: Instant) {
        let attempt = Attempt { precision, outcome, iterations, seconds: start.elapsed().as_secs_f64() };
        tracing::info!("{attempt} ({:.3} s)", attempt.seconds);
        self.attempts.push(attempt);
    }

    fn ladder(&self) -> Ladder {
        Ladder { cpu: self.system.machine.cpu, n: self.system.n(), right_hand_sides: self.b.columns() }
    }

    /// Whether factors that would succeed may be left for others that are faster.
    fn is_free_to_choose(&self) -> bool {
        self.options.precision.is_none() && self.options.fallback
    }

    /// Whether x is wanted from these factors even if it fails the checks.
    fn is_forced(&self, precision: Precision) -> bool {
        self.options.force && precision == Precision::F64
    }
}

fn outcome(tally: &Tally, rcond: f64) -> Outcome {
    match tally.failed_at_rate {
        _ if rcond < ROUNDOFF => Outcome::Singular,
        Some(_) => Outcome::NotConverged,
        None => Outcome::Solved,
    }
}
