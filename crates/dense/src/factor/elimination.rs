//! Gaussian elimination within one panel, by halving its columns until products do nearly all the work.
//!
//! Nearly all the work happens in *rounds*, in which each member of a crew updates its own slab of rows. Between two
//! rounds, the leader exchanges rows and solves within the diagonal block. A column takes one round: the division by
//! the last pivot, the update of the column, and the search for its pivot.

use std::ops::Range;

use halfstep_comm::{CommError, Group};
use halfstep_kernels::{Machine, MatMut, MatRef, Scalar, subtract_product, vector};

use super::cholesky;
use super::lu::{self, Candidate};
use super::mixed::ColumnSize;
use super::options::FactorOptions;
use super::schedule::Step;
use super::triangular::Triangle;
use crate::Method;
use crate::matrix::Cyclic;

/// Columns that are eliminated one at a time.
const LEAF: usize = 8;

pub(super) struct Elimination<'a, T> {
    pub(super) crew: &'a Machine,
    /// The rows of `work` in each member's slab.
    pub(super) slab_rows: usize,
    /// The ranks that share the panel.
    pub(super) group: Group<'a>,
    pub(super) rows: Cyclic,
    pub(super) options: FactorOptions,
    pub(super) step: &'a Step,
    /// The diagonal block on top of this rank's rows below it, column-major.
    pub(super) work: MatMut<'a, T>,
    /// These three get what [`Panel`](super::panel::Panel) says of them, apart from the multipliers' sizes.
    pub(super) pivots: &'a mut [usize],
    pub(super) is_bad: &'a mut [u8],
    pub(super) sizes: &'a mut [ColumnSize],
    /// A division that the slabs have yet to do, at the start of their next round.
    pub(super) pending_division: Option<Division<T>>,
}

#[derive(Clone, Copy)]
pub(super) struct Division<T> {
    column: usize,
    pivot: T,
}

impl<T: Scalar> Elimination<'_, T> {
    /// Factors the whole panel.
    pub(super) fn run(mut self) -> Result<(), CommError> {
        let width = self.work.columns();
        let best = self.update(0..0, 0..1);
        self.factor(0..width, best)?;
        // One more round, with no columns, finishes the last division.
        self.update_slabs(width..width, width..width);
        Ok(())
    }

    /// Factors `columns`, which all earlier columns have already updated. The first has its `best` pivot in that row.
    fn factor(&mut self, columns: Range<usize>, best: usize) -> Result<(), CommError> {
        let Range { start, end } = columns;
        if columns.len() <= LEAF {
            self.eliminate(start, best)?;
            for column in start + 1..end {
                let best = self.update(start..column, column..column + 1);
                self.eliminate(column, best)?;
            }
            return Ok(());
        }
        let middle = start + (columns.len() / 2).next_multiple_of(LEAF);
        self.factor(start..middle, best)?;
        let best = self.update(start..middle, middle..end);
        self.factor(middle..end, best)
    }

    /// Updates `columns` with the `factored` columns just before them. Returns the row of this rank's best pivot for
    /// the first of them, which is the row on the diagonal if there is no pivoting.
    fn update(&mut self, factored: Range<usize>, columns: Range<usize>) -> usize {
        let square = self.work.reborrow().part(factored.start..columns.end, factored.start..columns.end);
        let (left, right) = square.split_columns(factored.len());
        let l11 = left.view().part(..factored.len(), ..);
        let l21 = left.view().part(factored.len().., ..);
        let u12 = right.part(..factored.len(), ..);
        match self.options.method {
            Method::Lu => Triangle::UNIT_LOWER.solve(self.crew, l11, u12),
            Method::Cholesky => cholesky::copy_conjugate_transpose(self.crew.cpu, l21, u12),
        }
        self.update_slabs(factored, columns)
    }

    /// One round: A₂₂ ← A₂₂ − L₂₁·U₁₂ within the panel.
    fn update_slabs(&mut self, factored: Range<usize>, columns: Range<usize>) -> usize {
        let width = self.work.columns();
        let (above, below) = self.work.reborrow().split_rows(factored.end);
        let round = Round {
            machine: self.crew.serial(),
            division: self.pending_division.take(),
            first_undivided_row: width,
            u12: above.view().part(factored.clone(), columns.clone()),
            searches: !columns.is_empty() && self.options.exchanges_rows(),
            factored,
            columns,
        };
        let top = round.factored.end;
        let best = if self.slab_rows >= top + below.rows() {
            round.run(top, below)
        } else {
            // Slabs that lie above `top` stay in the list, empty, so that the others keep their members.
            let finished_slabs = top / self.slab_rows;
            let first_boundary = (finished_slabs + 1) * self.slab_rows;
            let first_rows = below.rows().min(first_boundary - top);
            let (first, others) = below.split_rows(first_rows);
            let others = others
                .row_chunks(self.slab_rows)
                .map(|(rows, slab)| Some((first_boundary + rows.start, slab)));
            let slabs = (0..finished_slabs).map(|_| None).chain([Some((top, first))]).chain(others);
            self.crew
                .team
                .map(slabs, |slab| slab.and_then(|(top, slab)| round.run(top, slab)))
                .into_iter()
                .flatten()
                .max()
        };
        best.map_or(top, Candidate::row)
    }

    /// Brings the pivot of `column` to the diagonal, and divides the diagonal block's part of the column by it.
    fn eliminate(&mut self, column: usize, best: usize) -> Result<(), CommError> {
        let width = self.work.columns();
        let best_global = self.global_row(best);
        self.pivots[column] = if self.options.exchanges_rows() {
            lu::bring_pivot_to_diagonal(self.group, self.work.reborrow(), column, best, best_global)?
        } else {
            best_global
        };

        let entry = self.work[(column, column)];
        let pivot = match self.options.method {
            Method::Lu => lu::pivot_of(entry),
            Method::Cholesky => cholesky::pivot_of(entry),
        };
        if let Some(size) = self.sizes.get_mut(column) {
            size.pivot = match self.options.method {
                Method::Lu => entry.magnitude().to_f64(),
                Method::Cholesky => entry.to_f64(),
            };
        }
        self.is_bad[column] = u8::from(pivot.is_err());
        let (Ok(pivot) | Err(pivot)) = pivot;
        self.work[(column, column)] = pivot;
        vector::divide(self.crew.cpu, &mut self.work.line(column)[column + 1..width], pivot);
        self.pending_division = Some(Division { column, pivot });
        Ok(())
    }

    /// The global row of a row of the working copy.
    fn global_row(&self, row: usize) -> usize {
        let diagonal = &self.step.indices;
        match row.checked_sub(diagonal.len()) {
            None => diagonal.start + row,
            Some(below) => self.rows.global(self.rows.local(diagonal.end) + below),
        }
    }
}

/// What every slab does in one round.
struct Round<'a, T: Scalar> {
    machine: Machine,
    division: Option<Division<T>>,
    /// The leader has divided the rows of the diagonal block, which end here.
    first_undivided_row: usize,
    factored: Range<usize>,
    columns: Range<usize>,
    u12: MatRef<'a, T>,
    /// Whether to search the first of `columns` for a pivot.
    searches: bool,
}

impl<T: Scalar> Round<'_, T> {
    /// `slab` has all columns of the panel, from the row `top` on.
    fn run(&self, top: usize, mut slab: MatMut<'_, T>) -> Option<Candidate<T::Size>> {
        let cpu = self.machine.cpu;
        if let Some(Division { column, pivot }) = self.division {
            let first = self.first_undivided_row.saturating_sub(top).min(slab.rows());
            vector::divide(cpu, &mut slab.line(column)[first..], pivot);
        }
        let (left, right) = slab.split_columns(self.columns.start);
        let l21 = left.view().part(.., self.factored.clone());
        let mut a22 = right.part(.., ..self.columns.len());
        subtract_product(&self.machine, l21, self.u12, a22.reborrow());
        if self.searches { lu::search(cpu, top, a22.line(0)) } else { None }
    }
}
