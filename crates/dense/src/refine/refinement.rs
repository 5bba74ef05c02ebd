//! The loop that refines several right-hand sides in the same passes over the matrix and the factors.
//!
//! A first solve is followed by cycles of GMRES. After each, a fresh residual decides which columns are done.

use halfstep_kernels::{Machine, Wide, memory};

use super::column::{AnyColumn, Column, Criterion};
use super::operator::{Operator, Preconditioner};
use super::patience::Patience;
use crate::api::observer::check_cancelled;
use crate::{Error, Observer};

/// The longest cycle, where memory allows it.
const LONGEST_CYCLE: usize = 100;
/// The most vectors that a column needs beside its cycle: itself, its solution, and those of a residual.
const WORKING_VECTORS: usize = 10;
/// A cycle that gives up with so many digits still missing needs no residual to know its verdict.
const HOPELESS_DIGITS: f64 = 3.0;

/// A matrix with its factors, and how hard to try with them.
pub struct Refinement<'a, W> {
    /// The kernels and threads for the work on vectors.
    pub machine: &'a Machine,
    /// The matrix.
    pub operator: &'a dyn Operator<W>,
    /// Its factors.
    pub preconditioner: &'a dyn Preconditioner<W>,
    /// When to give up.
    pub patience: Patience,
    /// How many vectors the cycles may hold together. Each step of each column takes two.
    pub most_vectors: usize,
    /// Whether every column should get its best solution, even once one has failed.
    pub is_best_effort: bool,
    /// Can cancel.
    pub observer: &'a dyn Observer,
}

impl<W: Wide> Refinement<'_, W> {
    /// Solves for `columns`, and returns the steps taken, whether or not they have all [passed](Column::has_passed).
    /// `progress` gets the share of the digits that has been won.
    pub fn run<C: Criterion<W>>(
        &self,
        columns: &mut [Column<W, C>],
        progress: &dyn Fn(f64),
    ) -> Result<usize, Error> {
        let mut columns: Vec<_> = columns.iter_mut().map(|column| column as &mut AnyColumn<'_, W>).collect();
        check_cancelled(self.observer)?;
        let mut first_solutions = concatenated(columns.iter().map(|column| &column.b[..]));
        self.preconditioner.solve(&mut first_solutions)?;
        self.run_from(first_solutions, &mut columns, progress)
    }

    /// [`run`](Self::run), given what the factors make of each column's right-hand side.
    pub(super) fn run_from(
        &self,
        first_solutions: Vec<W>,
        columns: &mut [&mut AnyColumn<'_, W>],
        progress: &dyn Fn(f64),
    ) -> Result<usize, Error> {
        check_cancelled(self.observer)?;
        self.verify(columns.iter_mut().collect(), first_solutions)?;

        let mut missing_digits = vec![most_missing(columns)];
        let mut has_given_up = false;
        let mut done: f64 = 0.0;
        loop {
            let open = columns.iter().filter(|column| column.has_open_cycle()).count();
            let has_failed = columns.iter().any(|column| !column.has_passed && !column.has_open_cycle());
            if open == 0 || has_given_up || has_failed && !self.is_best_effort {
                return Ok(missing_digits.len() - 1);
            }

            let cycle_length = (self.most_vectors / (2 * open)).clamp(2, LONGEST_CYCLE);
            self.require_vectors(open, 2 * cycle_length)?;
            for _ in 0..cycle_length {
                check_cancelled(self.observer)?;
                if has_given_up || !self.step(columns)? {
                    break;
                }
                let missing = most_missing(columns);
                missing_digits.push(missing);
                tracing::debug!("step {}: {missing:.2} digits to go", missing_digits.len() - 1);
                done = done.max(1.0 - missing / missing_digits[0]);
                progress(done);
                has_given_up = self.patience.has_run_out(&missing_digits);
            }
            if !has_given_up || self.is_best_effort || most_missing(columns) < HOPELESS_DIGITS {
                let before = most_missing(columns);
                self.close_cycles(columns)?;
                // New cycles may have further aims, and that must not look like lost ground.
                let further = (most_missing(columns) - before).max(0.0);
                missing_digits.iter_mut().for_each(|missing| *missing += further);
            }
        }
    }

    /// Checks that memory has room to work on so many `columns`, with `extra` more vectors for each.
    pub(super) fn require_vectors(&self, columns: usize, extra: usize) -> Result<(), Error> {
        let n = self.operator.order();
        let bytes = columns * (WORKING_VECTORS + extra) * n * size_of::<W>();
        memory::require(bytes as u128)?;
        Ok(self.machine.require_scratch(n, bytes)?)
    }

    /// One GMRES step for every column that wants one. Returns whether any did.
    fn step(&self, columns: &mut [&mut AnyColumn<'_, W>]) -> Result<bool, Error> {
        let n = self.operator.order();
        let mut directions = concatenated(columns.iter().filter_map(|column| column.next_vector()));
        if directions.is_empty() {
            return Ok(false);
        }
        self.preconditioner.solve(&mut directions)?;
        let stepping: Vec<_> = columns.iter_mut().filter(|column| column.next_vector().is_some()).collect();
        if stepping.iter().zip(directions.chunks(n)).all(|(column, direction)| column.can_end_with(direction))
        {
            let steps = stepping.into_iter().zip(directions.chunks(n));
            self.machine.team.for_each(steps, |(column, direction)| column.last_step(direction));
            return Ok(true);
        }
        let mut negated_images = vec![W::ZERO; directions.len()];
        self.operator.subtract_product(&directions, &mut negated_images)?;
        let results = directions.chunks(n).zip(negated_images.chunks(n));
        self.machine.team.for_each(
            stepping.into_iter().zip(results),
            |(column, (direction, negated_image))| {
                column.step(direction, negated_image);
            },
        );
        Ok(true)
    }

    fn close_cycles(&self, columns: &mut [&mut AnyColumn<'_, W>]) -> Result<(), Error> {
        let n = self.operator.order();
        let mut open: Vec<_> = columns.iter_mut().filter(|column| column.has_open_cycle()).collect();
        let mut candidates = vec![W::ZERO; open.len() * n];
        let Machine { cpu, team } = self.machine;
        team.for_each(open.iter_mut().zip(candidates.chunks_mut(n)), |(column, x)| {
            column.close_cycle(*cpu, x)
        });
        self.verify(open, candidates)
    }

    /// Judges one of `candidates` for each column by its fresh residual.
    fn verify(
        &self,
        mut columns: Vec<&mut &mut AnyColumn<'_, W>>,
        mut candidates: Vec<W>,
    ) -> Result<(), Error> {
        let Machine { cpu, team } = self.machine;
        let n = self.operator.order();
        team.for_each(columns.iter_mut().zip(candidates.chunks_mut(n)), |(column, x)| {
            column.criterion.round(x)
        });
        let mut residuals = concatenated(columns.iter().map(|column| &column.b[..]));
        self.operator.subtract_accurate_product(&candidates, &mut residuals)?;
        let results = candidates.chunks(n).zip(residuals.chunks(n));
        team.for_each(columns.into_iter().zip(results), |(column, (x, residual))| {
            column.consider(*cpu, x, residual)
        });
        Ok(())
    }
}

/// The most digits that any open cycle is from its aim.
fn most_missing<W: Wide>(columns: &[&mut AnyColumn<'_, W>]) -> f64 {
    columns.iter().map(|column| column.missing_digits()).fold(0.0, f64::max)
}

fn concatenated<'a, W: Wide>(vectors: impl Iterator<Item = &'a [W]>) -> Vec<W> {
    vectors.collect::<Vec<_>>().concat()
}
