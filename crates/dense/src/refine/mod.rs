//! Refines a batch of right-hand sides in `f64`, all in the same passes over the matrix and the factors.
//!
//! A first solve is followed by cycles of GMRES. After each, a fresh residual decides which columns are done.

mod gmres;
mod patience;

use halfstep_kernels::{MatMut, MatRef, Order, vector};
pub(crate) use patience::Patience;

use self::gmres::Gmres;
use crate::condition::Probe;
use crate::factors::Factors;
use crate::observer::carry_on;
use crate::system::System;
use crate::{Error, Observer, ROUNDOFF};

/// The longest cycle, where memory allows it.
const LONGEST_CYCLE: usize = 100;
/// The backward error that a cycle aims at: about what rounding x alone leaves, and well inside what passes.
const AIM: f64 = 2.0 * ROUNDOFF;

/// The largest backward error that counts as solved.
pub(crate) fn error_limit(n: usize) -> f64 {
    (n as f64).sqrt().max(4.0) * ROUNDOFF
}

/// How many vectors of length `n` the cycles of a batch may hold: 32 MB and a sixteenth of the matrix.
pub(crate) fn vector_budget(n: usize) -> usize {
    (4 << 20) / n + n / 16
}

/// One right-hand side of the equilibrated system, and its best solution so far.
pub(crate) struct Column {
    b: Vec<f64>,
    /// The power of two between this column and the user's, or `None` for the probe.
    shift: Option<i32>,
    pub(crate) y: Vec<f64>,
    /// The ∞-norm of what the factors gave before any refinement.
    pub(crate) unrefined: f64,
    pub(crate) backward_error: f64,
    /// Whether x overflowed or underflowed.
    pub(crate) left_range: bool,
    pub(crate) is_done: bool,
    residual_norm: f64,
    /// The 2-norm of the residual at which the current cycle ends.
    aim: f64,
    cycle: Option<Gmres>,
}

impl Column {
    /// A finite right-hand side of the system as given.
    pub(crate) fn given(system: &System<'_>, mut b: Vec<f64>) -> Self {
        let shift = system.scale_right_hand_side(&mut b);
        Self::new(b, Some(shift))
    }

    pub(crate) fn probe(probe: &Probe) -> Self {
        Self::new(probe.b.clone(), None)
    }

    fn new(b: Vec<f64>, shift: Option<i32>) -> Self {
        let unknown = f64::INFINITY;
        Self {
            b,
            shift,
            y: Vec::new(),
            unrefined: 0.0,
            backward_error: unknown,
            left_range: false,
            is_done: false,
            residual_norm: unknown,
            aim: 0.0,
            cycle: None,
        }
    }

    /// Writes the solution of the system as given.
    pub(crate) fn write_solution(&self, system: &System<'_>, x: &mut [f64]) {
        x.copy_from_slice(&self.y);
        system.unscale_solution(x, self.shift.unwrap_or(0));
    }

    /// Takes `y` if it passes or improves on the last, and in the second case opens another cycle.
    fn judge(&mut self, system: &System<'_>, y: &[f64], residual: &[f64]) {
        let cpu = system.machine.cpu;
        let (error, norm) = (system.backward_error(y, residual), vector::dot(cpu, residual, residual).sqrt());
        let is_probe = self.shift.is_none();
        self.is_done = if is_probe { norm <= Probe::RESIDUAL } else { error <= error_limit(system.n()) };
        let improves = norm < 0.9 * self.residual_norm && error.is_finite();
        if self.y.is_empty() {
            self.unrefined = vector::largest(cpu, y);
        }
        if self.is_done || improves || self.y.is_empty() {
            (self.y, self.backward_error, self.residual_norm) = (y.to_vec(), error, norm);
        }
        if !self.is_done && improves {
            self.aim = if is_probe { Probe::RESIDUAL / 4.0 } else { norm * AIM / error };
            self.cycle = Some(Gmres::new(cpu, residual.to_vec()));
        }
    }

    /// The next vector of the cycle, while it has not reached its aim.
    fn next(&self) -> Option<&[f64]> {
        self.cycle.as_ref().filter(|cycle| cycle.residual() > self.aim)?.next()
    }

    fn missing_digits(&self) -> f64 {
        self.cycle.as_ref().map_or(0.0, |cycle| libm::log10(cycle.residual() / self.aim))
    }
}

/// What refining a batch came to. It converged if every column [`is_done`](Column::is_done).
pub(crate) struct Refined {
    pub(crate) steps: usize,
    /// The digits gained in a step, on average.
    pub(crate) rate: f64,
}

pub(crate) struct Refiner<'a> {
    pub(crate) system: &'a System<'a>,
    pub(crate) factors: &'a Factors,
    pub(crate) patience: Patience,
    /// Whether to go on with the other columns once one has failed.
    pub(crate) best_effort: bool,
    pub(crate) observer: &'a dyn Observer,
}

impl Refiner<'_> {
    /// `progress` gets the share of the digits that has been won.
    pub(crate) fn refine(&self, columns: &mut [Column], progress: &dyn Fn(f64)) -> Result<Refined, Error> {
        let (machine, n) = (self.system.machine, self.system.n());
        carry_on(self.observer)?;
        let mut y = concatenated(columns.iter().map(|column| &column.b[..]));
        self.factors.solve(machine, &mut y);
        self.verify(columns.iter_mut().collect(), y);

        let worst = |columns: &[Column]| columns.iter().map(Column::missing_digits).fold(0.0, f64::max);
        let mut history = vec![worst(columns)];
        let mut gave_up = false;
        loop {
            let open = columns.iter().filter(|column| column.cycle.is_some()).count();
            let failed = columns.iter().any(|column| !column.is_done && column.cycle.is_none());
            if open == 0 || gave_up || failed && !self.best_effort {
                break;
            }
            for _ in 0..(vector_budget(n) / (2 * open)).clamp(2, LONGEST_CYCLE) {
                carry_on(self.observer)?;
                if gave_up || !self.step(columns) {
                    break;
                }
                let missing = worst(columns);
                history.push(missing);
                tracing::debug!("step {}: {missing:.2} digits to go", history.len() - 1);
                progress((1.0 - missing / history[0]).clamp(0.0, 1.0));
                gave_up = missing > 0.0 && self.patience.has_run_out(&history);
            }
            if gave_up && !self.best_effort {
                break;
            }
            let mut open: Vec<_> = columns.iter_mut().filter(|column| column.cycle.is_some()).collect();
            let mut y = concatenated(open.iter().map(|column| &column.y[..]));
            machine.team.for_each(open.iter_mut().zip(y.chunks_mut(n)), |(column, y)| {
                column.cycle.take().into_iter().for_each(|cycle| cycle.correct(y));
            });
            self.verify(open, y);
        }
        let steps = history.len() - 1;
        Ok(Refined { steps, rate: (history[0] - history[steps]) / steps.max(1) as f64 })
    }

    /// One GMRES step for every column that wants one. Returns whether any did.
    fn step(&self, columns: &mut [Column]) -> bool {
        let (machine, n) = (self.system.machine, self.system.n());
        let mut directions = concatenated(columns.iter().filter_map(Column::next));
        if directions.is_empty() {
            return false;
        }
        self.factors.solve(machine, &mut directions);
        let mut lowered = vec![0.0; directions.len()];
        self.subtract_product(&directions, &mut lowered);
        let cycles =
            columns.iter_mut().filter(|column| column.next().is_some()).flat_map(|column| &mut column.cycle);
        let results = directions.chunks(n).zip(lowered.chunks(n));
        machine
            .team
            .for_each(cycles.zip(results), |(cycle, (direction, lowered))| cycle.step(direction, lowered));
        true
    }

    /// Judges one candidate of `y` for each column by its fresh residual.
    fn verify(&self, mut columns: Vec<&mut Column>, mut y: Vec<f64>) {
        let (system, team, n) = (self.system, &self.system.machine.team, self.system.n());
        team.for_each(columns.iter_mut().zip(y.chunks_mut(n)), |(column, y)| {
            column.left_range |= column.shift.is_some_and(|shift| system.round_like_solution(y, shift));
        });
        let mut residuals = concatenated(columns.iter().map(|column| &column.b[..]));
        self.subtract_product(&y, &mut residuals);
        let candidates = y.chunks(n).zip(residuals.chunks(n));
        team.for_each(columns.into_iter().zip(candidates), |(column, (y, residual))| {
            column.judge(system, y, residual)
        });
    }

    fn subtract_product(&self, y: &[f64], out: &mut [f64]) {
        let (n, count) = (self.system.n(), y.len() / self.system.n());
        let out = MatMut::new(out, n, count, Order::ColumnMajor);
        self.system.subtract_product(MatRef::new(y, n, count, Order::ColumnMajor), out);
    }
}

fn concatenated<'a>(vectors: impl Iterator<Item = &'a [f64]>) -> Vec<f64> {
    vectors.collect::<Vec<_>>().concat()
}
