//! Cholesky's L of the matrix as it was given, which is R⁻¹·L̂ for the L̂ of the scaled matrix R·A·R.

use halfstep_kernels::{MatMut, MatRef, Order, Wide, copy, vector};

use super::Derivation;
use crate::Error;
use crate::api::observer::check_cancelled;
use crate::scale::check_right_hand_sides;

/// The columns that are solved between two looks at the observer.
const BATCH: usize = 768;

impl<W: Wide> Derivation<'_, W> {
    /// Writes L into the row-major zeros `lower`.
    pub(crate) fn root(&self, lower: &mut [W]) {
        let matrix = &self.factors().matrix;
        let rows = lower.chunks_mut(self.system.n()).zip(self.system.row_factors()).enumerate();
        self.system.machine.team.for_each(rows, |(row, (entries, factor))| {
            for block in matrix.rows().blocks().take_while(|block| block.start <= row) {
                let scaled = matrix.block_column(block.start).line(row);
                for (entry, scaled) in entries[block.start..=row].iter_mut().zip(scaled) {
                    *entry = scaled.times(factor.recip());
                }
            }
            entries[row] = W::from_f64(entries[row].to_f64());
        });
    }

    /// Writes L⁻¹·`b` into the column-major `x`.
    pub(crate) fn whiten(&self, b: MatRef<'_, W>, x: &mut [W]) -> Result<(), Error> {
        let machine = self.system.machine;
        let n = self.system.n();
        check_right_hand_sides(machine, b)?;
        copy(machine.cpu, b, MatMut::new(x, n, b.columns(), Order::ColumnMajor));
        for batch in x.chunks_mut(BATCH * n) {
            check_cancelled(self.observer)?;
            for column in batch.chunks_mut(n) {
                for (entry, &factor) in column.iter_mut().zip(self.system.row_factors()) {
                    *entry = entry.times(factor);
                }
            }
            self.factors().solve_with_root(machine, batch)?;
            if !vector::largest(machine.cpu, batch).is_finite() {
                return Err(Error::OutOfRange);
            }
        }
        Ok(())
    }
}
