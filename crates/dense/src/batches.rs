//! Takes the columns of B through refinement in batches of bounded memory, and writes X.

use std::ops::Range;

use halfstep_kernels::{MatMut, MatRef, Order, Wide, copy};

use crate::factors::Factors;
use crate::refine::{Column, Patience, Refiner};
use crate::system::System;
use crate::{Error, Observer, Stage};

/// Enough for the products to run at full speed.
const LARGEST_BATCH: usize = 768;

/// How refinement went, over all the columns so far.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub(crate) steps: usize,
    pub(crate) backward_error: f64,
    pub(crate) magnification: f64,
    pub(crate) failed: bool,
    /// Whether the x of a failed column overflowed or underflowed.
    pub(crate) left_range: bool,
}

/// Factors, and how hard to try with them.
#[derive(Clone, Copy)]
pub(crate) struct Effort<'a> {
    pub(crate) factors: &'a Factors,
    pub(crate) patience: Patience,
    /// Whether every column is wanted even if some fail.
    pub(crate) best_effort: bool,
}

pub(crate) struct Batches<'a, W> {
    pub(crate) system: &'a System<'a, W>,
    pub(crate) observer: &'a dyn Observer,
    /// Finite, with any number of columns.
    pub(crate) b: MatRef<'a, W>,
    /// Column-major, in the shape of `b`.
    pub(crate) x: &'a mut [W],
}

impl<W: Wide> Batches<'_, W> {
    /// Refines the columns from `first` on, in batches that leave room for about `steps` each.
    pub(crate) fn refine_rest(
        &mut self,
        first: usize,
        steps: usize,
        effort: Effort<'_>,
        tally: &mut Tally,
    ) -> Result<(), Error> {
        // A column needs two vectors for each step, and five for itself and its residual.
        let size = (self.vectors() / (2 * steps + 5)).clamp(1, LARGEST_BATCH);
        for start in (first..self.b.columns()).step_by(size) {
            if tally.failed && !effort.best_effort {
                break;
            }
            self.refine(start..self.b.columns().min(start + size), None, effort, tally)?;
        }
        Ok(())
    }

    /// Refines the columns of `batch` together with `extra`, which it gives back.
    pub(crate) fn refine(
        &mut self,
        batch: Range<usize>,
        extra: Option<Column<W>>,
        Effort { factors, patience, best_effort }: Effort<'_>,
        tally: &mut Tally,
    ) -> Result<Option<Column<W>>, Error> {
        let Self { system, observer, b, .. } = *self;
        let (n, machine) = (system.n(), system.machine);
        let refiner = Refiner { system, factors, patience, vectors: self.vectors(), best_effort, observer };
        let progress = |done: f64| {
            let columns = batch.start as f64 + done * batch.len() as f64;
            observer.progress(Stage::Refining(factors.precision), columns / b.columns().max(1) as f64);
        };

        let x = &mut self.x[batch.start * n..batch.end * n];
        let given = b.part(.., batch.clone());
        let pieces = MatMut::new(x, n, batch.len(), Order::ColumnMajor).column_chunks(64);
        machine.team.for_each(pieces, |(columns, x)| copy(machine.cpu, given.part(.., columns), x));
        let mut columns = machine.team.map(x.chunks(n), |b| Column::given(system, b.to_vec()));
        columns.extend(extra);
        tally.steps = tally.steps.max(refiner.refine(&mut columns, &progress)?);
        machine
            .team
            .for_each(columns.iter().zip(x.chunks_mut(n)), |(column, x)| column.write_solution(system, x));
        progress(1.0);

        for column in &columns[..batch.len()] {
            tally.backward_error = tally.backward_error.max(column.errors.backward);
            tally.magnification = tally.magnification.max(column.errors.magnification);
            tally.left_range |= column.left_range && !column.passed;
        }
        tally.failed |= columns.iter().any(|column| !column.passed);
        Ok(columns.into_iter().nth(batch.len()))
    }

    /// How many vectors refinement may hold: 32 MB, a sixteenth of this rank's A and a quarter of B.
    fn vectors(&self) -> usize {
        (32 << 20) / size_of::<W>() / self.system.n()
            + self.system.n() / 16 / self.system.a.grid.all().size()
            + self.b.columns() / 4
    }
}
