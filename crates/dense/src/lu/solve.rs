//! Solves with the factors, for vectors that every rank holds whole.
//!
//! While a triangle is applied, what is not yet solved is the sum of all ranks' vectors. Row exchanges therefore
//! need no message, and each block of the diagonal needs one sum and one broadcast.

use std::ops::Range;

use halfstep_comm::{CommError, Grid};
use halfstep_kernels::{Machine, MatMut, Order, Precision, Scalar, copy, subtract_product, vector};

use super::Lu;
use crate::triangular::Triangle;

impl<T: Scalar> Lu<T> {
    /// Applies A⁻¹ or A⁻ᵀ to `vectors`, which lie one after another, in the type of the factors.
    pub(crate) fn apply(
        &self,
        machine: &Machine,
        grid: Grid<'_>,
        vectors: &mut [f64],
        transposed: bool,
    ) -> Result<(), CommError> {
        let (n, count) = (self.matrix.n(), vectors.len() / self.matrix.n());
        let run = |values: &mut [T]| {
            let x = MatMut::new(values, n, count, Order::ColumnMajor);
            if transposed { self.solve_transposed(machine, grid, x) } else { self.solve(machine, grid, x) }
        };
        if T::PRECISION == Precision::F64 {
            return run(bytemuck::cast_slice_mut(vectors));
        }
        let mut narrow: Vec<T> = vectors.iter().map(|&value| T::from_f64(value)).collect();
        run(&mut narrow)
            .map(|()| vectors.iter_mut().zip(narrow).for_each(|(value, narrow)| *value = narrow.to_f64()))
    }

    /// Overwrites the column-major `x` with A⁻¹·x.
    fn solve(&self, machine: &Machine, grid: Grid<'_>, mut x: MatMut<'_, T>) -> Result<(), CommError> {
        clear_unless(grid.all().member() == 0, x.reborrow());
        for step in self.matrix.blocks() {
            step.clone().for_each(|row| x.swap_rows(row, self.pivots[row]));
            let (mut solved, below) = x.reborrow().part(step.start.., ..).split_rows(step.len());
            self.settle(machine, grid, (Triangle::L, false), &step, solved.reborrow())?;
            self.subtract_column(machine, &step, step.end..self.matrix.n(), solved, below);
        }
        clear_unless(grid.all().member() == 0, x.reborrow());
        for step in self.matrix.blocks().rev() {
            let (above, mut solved) = x.reborrow().part(..step.end, ..).split_rows(step.start);
            self.settle(machine, grid, (Triangle::U, false), &step, solved.reborrow())?;
            self.subtract_column(machine, &step, 0..step.start, solved, above);
        }
        Ok(())
    }

    /// Overwrites `x` with A⁻ᵀ·x.
    fn solve_transposed(
        &self,
        machine: &Machine,
        grid: Grid<'_>,
        mut x: MatMut<'_, T>,
    ) -> Result<(), CommError> {
        let finish = |triangle,
                      step: &Range<usize>,
                      rows: Range<usize>,
                      known: MatMut<'_, T>,
                      mut next: MatMut<'_, T>| {
            clear_unless(grid.all().member() == 0, next.reborrow());
            for (local, run) in self.runs(step, rows.clone()) {
                let a = self.matrix.block_column(step.start).part(local..local + run.len(), ..).transposed();
                subtract_product(
                    machine,
                    a,
                    known.view().part(run.start - rows.start..run.end - rows.start, ..),
                    next.reborrow(),
                );
            }
            self.settle(machine, grid, (triangle, true), step, next)
        };
        for step in self.matrix.blocks() {
            let (above, next) = x.reborrow().part(..step.end, ..).split_rows(step.start);
            finish(Triangle::U_TRANSPOSED, &step, 0..step.start, above, next)?;
        }
        for step in self.matrix.blocks().rev() {
            let (next, below) = x.reborrow().part(step.start.., ..).split_rows(step.len());
            finish(Triangle::L_TRANSPOSED, &step, step.end..self.matrix.n(), below, next)?;
            step.rev().for_each(|row| x.swap_rows(row, self.pivots[row]));
        }
        Ok(())
    }

    /// The largest entry of U, or NaN if there is one.
    pub(crate) fn largest_in_u(&self, machine: &Machine, grid: Grid<'_>) -> Result<T, CommError> {
        let own = self.matrix.blocks().filter(|step| self.matrix.columns().holds(step.start));
        let of_columns = machine.team.map(own, |step| {
            let rows =
                self.matrix.block_column(step.start).part(..self.matrix.rows().local(step.end), ..).lines();
            T::from_size(rows.map(|row| vector::largest(machine.cpu, row).size()).max().unwrap_or_default())
        });
        let mut largest = [vector::largest(machine.cpu, &of_columns)];
        grid.all().all_reduce(&mut largest, |x, y| T::from_size(x.size().max(y.size()))).map(|()| largest[0])
    }

    /// This rank's `rows` in the block column of `step`.
    fn runs(&self, step: &Range<usize>, rows: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.matrix.rows().runs(if self.matrix.columns().holds(step.start) { rows } else { 0..0 })
    }

    /// Subtracts this rank's part of the product of a block column's `rows` with `solved` from those rows.
    fn subtract_column(
        &self,
        machine: &Machine,
        step: &Range<usize>,
        rows: Range<usize>,
        solved: MatMut<'_, T>,
        mut target: MatMut<'_, T>,
    ) {
        for (local, run) in self.runs(step, rows.clone()) {
            let a = self.matrix.block_column(step.start).part(local..local + run.len(), ..);
            subtract_product(
                machine,
                a,
                solved.view(),
                target.reborrow().part(run.start - rows.start..run.end - rows.start, ..),
            );
        }
    }

    /// Solves the sum of all ranks' `x` with a triangle of the diagonal block, and gives all the result.
    fn settle(
        &self,
        machine: &Machine,
        grid: Grid<'_>,
        (triangle, is_transposed): (Triangle, bool),
        step: &Range<usize>,
        x: MatMut<'_, T>,
    ) -> Result<(), CommError> {
        let (all, owner) = (
            grid.all(),
            grid.member_at(self.matrix.rows().owner(step.start), self.matrix.columns().owner(step.start)),
        );
        let solve = |x: MatMut<'_, T>| {
            let top = self.matrix.rows().local(step.start);
            let block = self.matrix.block_column(step.start).part(top..top + step.len(), ..);
            triangle.solve(machine, if is_transposed { block.transposed() } else { block }, x);
        };
        if all.size() == 1 {
            solve(x);
            return Ok(());
        }
        let (rows, columns, mut values) =
            (x.rows(), x.columns(), x.view().lines().collect::<Vec<_>>().concat());
        all.reduce(owner, &mut values, |x, y| x + y)?;
        if all.member() == owner {
            solve(MatMut::new(&mut values, rows, columns, Order::ColumnMajor));
        }
        all.spread(owner, &mut values)?;
        copy(machine.cpu, MatMut::new(&mut values, rows, columns, Order::ColumnMajor).view(), x);
        Ok(())
    }
}

fn clear_unless<T: Scalar>(is_kept: bool, mut x: MatMut<'_, T>) {
    (0..x.columns()).take_while(|_| !is_kept).for_each(|column| x.line(column).fill(T::ZERO));
}
