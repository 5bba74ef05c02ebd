//! Solves with factors that lie whole on one rank.

use halfstep_kernels::{Machine, MatMut, Scalar, subtract_product, vector};

use super::Lu;
use crate::triangular::Triangle;

impl<T: Scalar> Lu<T> {
    /// Overwrites `x` with A⁻¹·x.
    pub(crate) fn solve(&self, machine: &Machine, mut x: MatMut<'_, T>) {
        for step in self.matrix.blocks() {
            step.clone().for_each(|row| x.swap_rows(row, self.pivots[row]));
            let l = self.matrix.block_column(step.start);
            let (mut solved, below) = x.reborrow().part(step.start.., ..).split_rows(step.len());
            Triangle::L.solve(machine, l.part(step.clone(), ..), solved.reborrow());
            subtract_product(machine, l.part(step.end.., ..), solved.view(), below);
        }
        for step in self.matrix.blocks().rev() {
            let u = self.matrix.block_column(step.start);
            let (above, mut solved) = x.reborrow().part(..step.end, ..).split_rows(step.start);
            Triangle::U.solve(machine, u.part(step.clone(), ..), solved.reborrow());
            subtract_product(machine, u.part(..step.start, ..), solved.view(), above);
        }
    }

    /// Overwrites `x` with A⁻ᵀ·x.
    pub(crate) fn solve_transposed(&self, machine: &Machine, mut x: MatMut<'_, T>) {
        for step in self.matrix.blocks() {
            let u = self.matrix.block_column(step.start).transposed();
            let (above, mut next) = x.reborrow().part(..step.end, ..).split_rows(step.start);
            subtract_product(machine, u.part(.., ..step.start), above.view(), next.reborrow());
            Triangle::U_TRANSPOSED.solve(machine, u.part(.., step), next);
        }
        for step in self.matrix.blocks().rev() {
            let l = self.matrix.block_column(step.start).transposed();
            let (mut next, below) = x.reborrow().part(step.start.., ..).split_rows(step.len());
            subtract_product(machine, l.part(.., step.end..), below.view(), next.reborrow());
            Triangle::L_TRANSPOSED.solve(machine, l.part(.., step.clone()), next);
            step.rev().for_each(|row| x.swap_rows(row, self.pivots[row]));
        }
    }

    /// The largest entry of U, or NaN if there is one.
    pub(crate) fn largest_in_u(&self, machine: &Machine) -> T {
        let of_columns = machine.team.map(self.matrix.blocks(), |step| {
            let rows = self.matrix.block_column(step.start).part(..step.end, ..).lines();
            T::from_size(rows.map(|row| vector::largest(machine.cpu, row).size()).max().unwrap_or_default())
        });
        vector::largest(machine.cpu, &of_columns)
    }
}
