//! Refines a batch of right-hand sides in `f64`, all in the same passes over the matrix and the factors.
//!
//! A first solve is followed by cycles of GMRES. After each, a fresh residual decides which columns are done.

mod column;
mod gmres;
mod patience;

pub(crate) use column::{Column, error_limit};
pub(crate) use gmres::Gmres;
pub(crate) use patience::Patience;

use halfstep_kernels::Wide;

use crate::factors::Factors;
use crate::observer::carry_on;
use crate::system::System;
use crate::{Error, Observer};

/// The longest cycle, where memory allows it.
const LONGEST_CYCLE: usize = 100;

pub(crate) struct Refiner<'a, W> {
    pub(crate) system: &'a System<'a, W>,
    pub(crate) factors: &'a Factors,
    pub(crate) patience: Patience,
    /// How many vectors the cycles may hold together.
    pub(crate) vectors: usize,
    /// Whether to go on with the other columns once one has failed.
    pub(crate) best_effort: bool,
    pub(crate) observer: &'a dyn Observer,
}

impl<W: Wide> Refiner<'_, W> {
    /// Returns the steps taken, whether or not every column has [`passed`](Column::passed). `progress` gets the
    /// share of the digits that has been won.
    pub(crate) fn refine(&self, columns: &mut [Column<W>], progress: &dyn Fn(f64)) -> Result<usize, Error> {
        let (machine, n) = (self.system.machine, self.system.n());
        carry_on(self.observer)?;
        let mut y = concatenated(columns.iter().map(Column::b));
        self.factors.solve(self.system, &mut y)?;
        self.verify(columns.iter_mut().collect(), y)?;

        let worst = |columns: &[Column<W>]| columns.iter().map(Column::missing_digits).fold(0.0, f64::max);
        let mut history = vec![worst(columns)];
        let mut gave_up = false;
        loop {
            let open = columns.iter().filter(|column| column.is_open()).count();
            let failed = columns.iter().any(|column| !column.passed && !column.is_open());
            if open == 0 || gave_up || failed && !self.best_effort {
                return Ok(history.len() - 1);
            }
            for _ in 0..(self.vectors / (2 * open)).clamp(2, LONGEST_CYCLE) {
                carry_on(self.observer)?;
                if gave_up || !self.step(columns)? {
                    break;
                }
                let missing = worst(columns);
                history.push(missing);
                tracing::debug!("step {}: {missing:.2} digits to go", history.len() - 1);
                progress((1.0 - missing / history[0]).clamp(0.0, 1.0));
                gave_up = missing > 0.0 && self.patience.has_run_out(&history);
            }
            // Where several digits are still missing, no residual is needed to know the verdict.
            if !gave_up || self.best_effort || worst(columns) < 3.0 {
                let mut open: Vec<_> = columns.iter_mut().filter(|column| column.is_open()).collect();
                let mut y = vec![W::ZERO; open.len() * n];
                machine
                    .team
                    .for_each(open.iter_mut().zip(y.chunks_mut(n)), |(column, y)| column.close_cycle(y));
                self.verify(open, y)?;
            }
        }
    }

    /// One GMRES step for every column that wants one. Returns whether any did.
    fn step(&self, columns: &mut [Column<W>]) -> Result<bool, Error> {
        let (machine, n) = (self.system.machine, self.system.n());
        let mut directions = concatenated(columns.iter().filter_map(Column::next));
        if directions.is_empty() {
            return Ok(false);
        }
        self.factors.solve(self.system, &mut directions)?;
        let mut lowered = vec![W::ZERO; directions.len()];
        self.system.subtract_product(&directions, &mut lowered)?;
        let stepping = columns.iter_mut().filter(|column| column.next().is_some());
        let results = directions.chunks(n).zip(lowered.chunks(n));
        machine.team.for_each(stepping.zip(results), |(column, (direction, lowered))| {
            column.step(direction, lowered)
        });
        Ok(true)
    }

    /// Judges one candidate of `y` for each column by its fresh residual.
    fn verify(&self, mut columns: Vec<&mut Column<W>>, mut y: Vec<W>) -> Result<(), Error> {
        let (system, team, n) = (self.system, &self.system.machine.team, self.system.n());
        team.for_each(columns.iter_mut().zip(y.chunks_mut(n)), |(column, y)| column.round(system, y));
        let mut residuals = concatenated(columns.iter().map(|column| column.b()));
        system.subtract_product(&y, &mut residuals)?;
        let candidates = y.chunks(n).zip(residuals.chunks(n));
        team.for_each(columns.into_iter().zip(candidates), |(column, (y, residual))| {
            column.judge(system, y, residual)
        });
        Ok(())
    }
}

fn concatenated<'a, W: Wide>(vectors: impl Iterator<Item = &'a [W]>) -> Vec<W> {
    vectors.collect::<Vec<_>>().concat()
}
