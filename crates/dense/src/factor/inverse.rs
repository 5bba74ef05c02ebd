//! The inverse from factors on one rank, a few columns at a time.
//!
//! Column j of L⁻¹ is zero above row j, so its sweep starts there. That saves a third of the work of solving for the
//! identity. A Hermitian inverse needs only its lower triangle, which saves another third.

use std::ops::Range;

use halfstep_comm::{CommError, Grid};
use halfstep_kernels::memory::Buffer;
use halfstep_kernels::{Machine, MatMut, Order, Scalar, copy, vector};

use super::factors::Factors;
use super::substitution::Substitution;
use super::triangular::Triangle;
use crate::api::observer::check_cancelled;
use crate::matrix::mirror_lower;
use crate::{Error, Method, Observer};

/// The columns that are transposed at a time, on their way into the inverse.
const TRANSPOSED_COLUMNS: usize = 16;

impl<T: Scalar> Factors<T> {
    /// Writes the column-major `inverse`.
    pub(crate) fn invert(
        &self,
        machine: &Machine,
        observer: &dyn Observer,
        inverse: &mut [T],
    ) -> Result<(), Error> {
        let n = self.pivots.len();
        let width = self.matrix.rows().block().min(n);
        // A⁻¹ = U⁻¹·L⁻¹·P, so the exchanges also say where each column of U⁻¹·L⁻¹ belongs.
        let mut targets: Vec<&mut [T]> = inverse.chunks_mut(n).collect();
        for (row, &pivot) in self.pivots.iter().enumerate() {
            targets.swap(row, pivot);
        }
        let serial = machine.serial();
        let results = machine.team.map(targets.chunks_mut(width).enumerate(), |(index, targets)| {
            check_cancelled(observer)?;
            let columns = index * width..index * width + targets.len();
            let mut values = Buffer::zeros(n, columns.len())?;
            let mut x = MatMut::new(&mut values, n, columns.len(), Order::RowMajor);
            let top = self.solve_for_unit_columns(&serial, columns, x.reborrow())?;

            let mut values = vec![T::ZERO; (n - top) * TRANSPOSED_COLUMNS];
            for (band, x) in x.part(top.., ..).column_chunks(TRANSPOSED_COLUMNS) {
                let mut by_columns = MatMut::new(&mut values, n - top, band.len(), Order::ColumnMajor);
                copy(machine.cpu, x.view(), by_columns.reborrow());
                for (target, column) in targets[band].iter_mut().zip(by_columns.view().lines()) {
                    target[top..].copy_from_slice(column);
                }
            }
            Ok::<_, Error>(())
        });
        results.into_iter().collect::<Result<(), Error>>()?;
        if self.method == Method::Cholesky {
            mirror_lower(machine, MatMut::new(inverse, n, n, Order::ColumnMajor));
        }
        Ok(())
    }

    /// Turns the row-major zeros `x` into one block of `columns` of U⁻¹·L⁻¹. Returns the first row that it has computed.
    fn solve_for_unit_columns(
        &self,
        machine: &Machine,
        columns: Range<usize>,
        mut x: MatMut<'_, T>,
    ) -> Result<usize, CommError> {
        for (place, row) in columns.clone().enumerate() {
            x[(row, place)] = T::ONE;
        }
        // The sweep makes the exchanges of this block again.
        for row in columns.clone().rev() {
            x.swap_rows(row, self.pivots[row]);
        }
        let conjugate =
            |x: &mut MatMut<'_, T>| (columns.start..x.rows()).for_each(|row| vector::conjugate(x.line(row)));
        Substitution::run(machine, Grid::ALONE, self, columns.len(), |sweeps| {
            let trailing = sweeps.starting_at(columns.start);
            match self.method {
                Method::Lu => {
                    trailing.lower(Triangle::UNIT_LOWER, x.reborrow())?;
                    sweeps.upper(x)?;
                    Ok(0)
                }
                Method::Cholesky => {
                    trailing.lower(Triangle::LOWER, x.reborrow())?;
                    conjugate(&mut x);
                    trailing.lower_transposed(Triangle::LOWER, x.reborrow())?;
                    conjugate(&mut x);
                    Ok(columns.start)
                }
            }
        })
    }
}
