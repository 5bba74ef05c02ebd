//! Solves with the factors, for vectors that every rank holds whole.
//!
//! While a triangle is applied, what is not yet solved is the sum of all ranks' vectors. Row exchanges therefore
//! need no message, and each block of the diagonal needs one sum and one broadcast.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use halfstep_comm::{CommError, Grid};
use halfstep_kernels::{Machine, MatMut, Order, Precision, Scalar, copy, subtract_product, vector};

use super::{Form, Lu};
use crate::triangular::Triangle;

impl<T: Scalar> Lu<T> {
    /// Applies A⁻¹ or A⁻ᵀ in the type of the factors. The vectors lie one after another, with the two parts of a
    /// complex entry side by side.
    pub(crate) fn apply(
        &self,
        machine: &Machine,
        grid: Grid<'_>,
        vectors: &mut [f64],
        transposed: bool,
    ) -> Result<(), CommError> {
        if T::PRECISION == Precision::F64 {
            return self.solve(machine, grid, cast_slice_mut(vectors), transposed);
        }
        let mut narrow: Vec<T::Real> = vectors.iter().map(|&value| T::Real::from_f64(value)).collect();
        self.solve(machine, grid, cast_slice_mut(&mut narrow), transposed)?;
        vectors.iter_mut().zip(narrow).for_each(|(value, narrow)| *value = narrow.to_f64());
        Ok(())
    }

    fn solve(
        &self,
        machine: &Machine,
        grid: Grid<'_>,
        x: &mut [T],
        transposed: bool,
    ) -> Result<(), CommError> {
        if self.form != Form::Cholesky && transposed {
            self.solve_upper_transposed(machine, grid, x)?;
            return self.solve_lower_transposed(machine, grid, Triangle::L, x);
        }
        if self.form != Form::Cholesky {
            self.solve_lower(machine, grid, Triangle::L, x)?;
            return self.solve_upper(machine, grid, x);
        }
        // Lᴴ is Lᵀ between two conjugations, and so is Aᵀ to A.
        let conjugate_if = |holds: bool, x: &mut [T]| holds.then(|| vector::conjugate(x));
        conjugate_if(transposed, x);
        self.solve_lower(machine, grid, Triangle::CHOLESKY, x)?;
        vector::conjugate(x);
        self.solve_lower_transposed(machine, grid, Triangle::CHOLESKY, x)?;
        conjugate_if(!transposed, x);
        Ok(())
    }

    fn as_columns<'x>(&self, x: &'x mut [T]) -> MatMut<'x, T> {
        let (n, count) = (self.matrix.n(), x.len() / self.matrix.n());
        MatMut::new(x, n, count, Order::ColumnMajor)
    }

    fn solve_lower(
        &self,
        machine: &Machine,
        grid: Grid<'_>,
        lower: Triangle,
        x: &mut [T],
    ) -> Result<(), CommError> {
        let mut x = self.as_columns(x);
        clear_unless(grid.all().member() == 0, x.reborrow());
        for step in self.matrix.blocks() {
            step.clone().for_each(|row| x.swap_rows(row, self.pivots[row]));
            let (mut solved, below) = x.reborrow().part(step.start.., ..).split_rows(step.len());
            self.settle(machine, grid, (lower, false), &step, solved.reborrow())?;
            self.subtract_column(machine, &step, step.end..self.matrix.n(), solved, below);
        }
        Ok(())
    }

    fn solve_upper(&self, machine: &Machine, grid: Grid<'_>, x: &mut [T]) -> Result<(), CommError> {
        let mut x = self.as_columns(x);
        clear_unless(grid.all().member() == 0, x.reborrow());
        for step in self.matrix.blocks().rev() {
            let (above, mut solved) = x.reborrow().part(..step.end, ..).split_rows(step.start);
            self.settle(machine, grid, (Triangle::U, false), &step, solved.reborrow())?;
            self.subtract_column(machine, &step, 0..step.start, solved, above);
        }
        Ok(())
    }

    fn solve_upper_transposed(
        &self,
        machine: &Machine,
        grid: Grid<'_>,
        x: &mut [T],
    ) -> Result<(), CommError> {
        let mut x = self.as_columns(x);
        for step in self.matrix.blocks() {
            let (above, mut next) = x.reborrow().part(..step.end, ..).split_rows(step.start);
            self.subtract_row(machine, grid, &step, 0..step.start, above, next.reborrow());
            self.settle(machine, grid, (Triangle::U, true), &step, next)?;
        }
        Ok(())
    }

    fn solve_lower_transposed(
        &self,
        machine: &Machine,
        grid: Grid<'_>,
        lower: Triangle,
        x: &mut [T],
    ) -> Result<(), CommError> {
        let mut x = self.as_columns(x);
        for step in self.matrix.blocks().rev() {
            let (mut next, below) = x.reborrow().part(step.start.., ..).split_rows(step.len());
            self.subtract_row(machine, grid, &step, step.end..self.matrix.n(), below, next.reborrow());
            self.settle(machine, grid, (lower, true), &step, next)?;
            step.rev().for_each(|row| x.swap_rows(row, self.pivots[row]));
        }
        Ok(())
    }

    /// The largest entry of U, or NaN if there is one.
    pub(crate) fn largest_in_u(&self, machine: &Machine, grid: Grid<'_>) -> Result<f64, CommError> {
        let own = self.matrix.blocks().filter(|step| self.matrix.columns().holds(step.start));
        let of_columns = machine.team.map(own, |step| {
            let rows =
                self.matrix.block_column(step.start).part(..self.matrix.rows().local(step.end), ..).lines();
            f64::from_size(
                rows.map(|row| vector::largest(machine.cpu, row).to_f64().size()).max().unwrap_or_default(),
            )
        });
        let mut largest = [vector::largest(machine.cpu, &of_columns)];
        grid.all()
            .all_reduce(&mut largest, |x, y| f64::from_size(x.size().max(y.size())))
            .map(|()| largest[0])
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

    /// Subtracts this rank's part of the product of a block column's transposed `rows` with those rows, which are
    /// `solved`, from its share of `target`.
    fn subtract_row(
        &self,
        machine: &Machine,
        grid: Grid<'_>,
        step: &Range<usize>,
        rows: Range<usize>,
        solved: MatMut<'_, T>,
        mut target: MatMut<'_, T>,
    ) {
        clear_unless(grid.all().member() == 0, target.reborrow());
        for (local, run) in self.runs(step, rows.clone()) {
            let a = self.matrix.block_column(step.start).part(local..local + run.len(), ..).transposed();
            let solved = solved.view().part(run.start - rows.start..run.end - rows.start, ..);
            subtract_product(machine, a, solved, target.reborrow());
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
            match is_transposed {
                true => triangle.transposed().solve(machine, block.transposed(), x),
                false => triangle.solve(machine, block, x),
            }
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
