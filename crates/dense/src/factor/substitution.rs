//! Sweeps through one triangle of the factors, a block at a time, for vectors that every rank holds whole.
//!
//! During a sweep, the true value of an unsolved entry is the sum of what all ranks have there. Row exchanges
//! therefore need no message, and each block of the diagonal needs one sum and one broadcast.

use std::ops::Range;

use halfstep_comm::{CommError, Grid};
use halfstep_kernels::{Machine, MatMut, Order, Scalar, copy, subtract_product};

use super::factors::Factors;
use super::triangular::Triangle;
use crate::matrix::{BlockMatrix, Layout, Run};

/// With no more vectors than this, a block's product takes microseconds, and a crew does it.
const FEW_VECTORS: usize = 16;
/// The entries of a block column that are worth one more member of that crew.
const ENTRIES_FOR_A_MEMBER: usize = 32 << 10;
/// More members than this draw no more from memory, and take longer to meet.
const LARGEST_CREW: usize = 32;

pub(super) struct Substitution<'a, T> {
    machine: &'a Machine,
    grid: Grid<'a>,
    factors: &'a BlockMatrix<T>,
    pivots: &'a [usize],
    /// The global columns that `factors` has.
    factored: Range<usize>,
}

impl<T: Scalar> Substitution<'_, T> {
    /// Runs `sweeps` on so many `vectors`. The same threads stay for all blocks of all sweeps.
    pub(super) fn run<R>(
        machine: &Machine,
        grid: Grid<'_>,
        factors: &Factors<T>,
        vectors: usize,
        sweeps: impl FnOnce(&Substitution<'_, T>) -> R,
    ) -> R {
        let Factors { matrix: factors, pivots, first_column, .. } = factors;
        let run_on = |machine: &Machine| {
            sweeps(&Substitution { machine, grid, factors, pivots, factored: *first_column..pivots.len() })
        };
        if vectors > FEW_VECTORS {
            return run_on(machine);
        }
        let entries = factors.rows().local_len() * factors.rows().block() * T::PARTS;
        let members = (entries / ENTRIES_FOR_A_MEMBER).min(LARGEST_CREW).min(machine.team.concurrency());
        machine.with_crew(members, run_on)
    }

    /// The sweeps through the factors from the global `column` on, where a block starts.
    pub(super) fn starting_at(&self, column: usize) -> Self {
        Self { factored: column..self.factored.end, ..*self }
    }

    /// x ← L⁻¹·P·x.
    pub(super) fn lower(&self, triangle: Triangle, mut x: MatMut<'_, T>) -> Result<(), CommError> {
        self.keep_on_one_rank(x.reborrow());
        let n = x.rows();
        for block in self.blocks() {
            for row in block.clone() {
                x.swap_rows(row, self.pivots[row]);
            }
            let (mut solved, below) = x.reborrow().part(block.start.., ..).split_rows(block.len());
            self.solve_diagonal(&block, triangle, false, solved.reborrow())?;
            self.subtract_column(&block, block.end..n, solved, below);
        }
        Ok(())
    }

    /// x ← U⁻¹·x.
    pub(super) fn upper(&self, mut x: MatMut<'_, T>) -> Result<(), CommError> {
        self.keep_on_one_rank(x.reborrow());
        for block in self.blocks().rev() {
            let rows_above = self.factored.start..block.start;
            let (above, mut solved) =
                x.reborrow().part(rows_above.start..block.end, ..).split_rows(rows_above.len());
            self.solve_diagonal(&block, Triangle::UPPER, false, solved.reborrow())?;
            self.subtract_column(&block, rows_above, solved, above);
        }
        Ok(())
    }

    /// x ← U⁻ᵀ·x.
    pub(super) fn upper_transposed(&self, mut x: MatMut<'_, T>) -> Result<(), CommError> {
        for block in self.blocks() {
            let rows_above = self.factored.start..block.start;
            let (above, mut next) =
                x.reborrow().part(rows_above.start..block.end, ..).split_rows(rows_above.len());
            self.subtract_transposed_column(&block, rows_above, above, next.reborrow());
            self.solve_diagonal(&block, Triangle::UPPER, true, next)?;
        }
        Ok(())
    }

    /// x ← Pᵀ·L⁻ᵀ·x.
    pub(super) fn lower_transposed(&self, triangle: Triangle, mut x: MatMut<'_, T>) -> Result<(), CommError> {
        let n = x.rows();
        for block in self.blocks().rev() {
            let (mut next, below) = x.reborrow().part(block.start.., ..).split_rows(block.len());
            self.subtract_transposed_column(&block, block.end..n, below, next.reborrow());
            self.solve_diagonal(&block, triangle, true, next)?;
            for row in block.rev() {
                x.swap_rows(row, self.pivots[row]);
            }
        }
        Ok(())
    }

    fn blocks(&self) -> impl DoubleEndedIterator<Item = Range<usize>> {
        self.factors.rows().blocks().filter(|block| self.factored.contains(&block.start))
    }

    /// Clears `x` on all ranks but the first, so that it is their sum.
    fn keep_on_one_rank(&self, mut x: MatMut<'_, T>) {
        if self.grid.all().member() != 0 {
            (0..x.columns()).for_each(|column| x.line(column).fill(T::ZERO));
        }
    }

    /// What this rank holds of the global `rows` in the block column of `block`.
    fn runs(&self, block: &Range<usize>, rows: Range<usize>) -> impl Iterator<Item = Run> {
        let holds_column = self.factors.columns().holds(block.start);
        self.factors.rows().runs(if holds_column { rows } else { 0..0 })
    }

    /// `target` ← `target` − F·`solved`, where F is this rank's part of the global `rows` of a block column.
    fn subtract_column(
        &self,
        block: &Range<usize>,
        rows: Range<usize>,
        solved: MatMut<'_, T>,
        mut target: MatMut<'_, T>,
    ) {
        for Run { local, global } in self.runs(block, rows.clone()) {
            let factor = self.factors.block_column(block.start).part(local, ..);
            let target = target.reborrow().part(global.start - rows.start..global.end - rows.start, ..);
            subtract_product(self.machine, factor, solved.view(), target);
        }
    }

    /// `target` ← `target` − Fᵀ·`solved`, with the same F. `target` was whole, and is a sum over the ranks afterwards.
    fn subtract_transposed_column(
        &self,
        block: &Range<usize>,
        rows: Range<usize>,
        solved: MatMut<'_, T>,
        mut target: MatMut<'_, T>,
    ) {
        self.keep_on_one_rank(target.reborrow());
        for Run { local, global } in self.runs(block, rows.clone()) {
            let factor = self.factors.block_column(block.start).part(local, ..);
            let solved = solved.view().part(global.start - rows.start..global.end - rows.start, ..);
            subtract_product(self.machine, factor.transposed(), solved, target.reborrow());
        }
    }

    /// Solves the sum of all ranks' `x` with a `triangle` of the diagonal block, and gives every rank the result.
    fn solve_diagonal(
        &self,
        block: &Range<usize>,
        triangle: Triangle,
        transposed: bool,
        x: MatMut<'_, T>,
    ) -> Result<(), CommError> {
        let Layout { rows, columns } = self.factors.layout();
        let solve = |x: MatMut<'_, T>| {
            let top = rows.local(block.start);
            let diagonal = self.factors.block_column(block.start).part(top..top + block.len(), ..);
            triangle.prefetch(diagonal);
            if transposed {
                triangle.transposed().solve(self.machine, diagonal.transposed(), x);
            } else {
                triangle.solve(self.machine, diagonal, x);
            }
        };
        let all = self.grid.all();
        if all.size() == 1 {
            solve(x);
            return Ok(());
        }

        let owner = self.grid.member_at(rows.owner(block.start), columns.owner(block.start));
        let count = x.columns();
        let mut values: Vec<T> = x.view().lines().flatten().copied().collect();
        all.reduce(owner, &mut values, |x, y| x + y)?;
        if all.member() == owner {
            solve(MatMut::new(&mut values, block.len(), count, Order::ColumnMajor));
        }
        all.spread(owner, &mut values)?;
        copy(self.machine.cpu, MatMut::new(&mut values, block.len(), count, Order::ColumnMajor).view(), x);
        Ok(())
    }
}
