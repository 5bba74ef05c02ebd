//! The block row of one step: U₁₂ = L₁₁⁻¹·(P·A)₁₂, packed for the update.

use std::ops::Range;

use halfstep_comm::{CommError, Group};
use halfstep_kernels::threads::recording;
use halfstep_kernels::{Machine, MatMut, MatRef, Scalar};

use super::exchange::Exchange;
use crate::factor::block_column::BlockColumn;
use crate::factor::panel::Panel;
use crate::factor::schedule::Step;
use crate::factor::trailing::LazySums;
use crate::factor::triangular::Triangle;
use crate::matrix::Cyclic;

pub(in crate::factor) struct RowSolve<'a, T> {
    pub(in crate::factor) machine: &'a Machine,
    pub(in crate::factor) rows: Cyclic,
    pub(in crate::factor) lazy: Option<&'a dyn LazySums<T>>,
    pub(in crate::factor) step: &'a Step,
    pub(in crate::factor) panel: &'a Panel<T>,
}

impl<T: Scalar> RowSolve<'_, T> {
    /// Solves some of the columns of a block column, which count from its first, where this rank holds all rows.
    pub(in crate::factor) fn in_strip(&self, column: &BlockColumn<'_, T>, strip: Range<usize>) {
        let mut loan = column.lend_columns(strip.clone());
        self.solve(&self.exchange(), column.indices.start + strip.start, loan.matrix(), &mut []);
    }

    /// Packs the solved block of U₁₂ in `column`.
    pub(in crate::factor) fn pack(&self, column: &BlockColumn<'_, T>) {
        let mut u12 = column.lend_rows(self.local_rows());
        self.pack_into(column, u12.matrix().view());
    }

    /// Solves all `columns`, together with the other ranks of `group`. Only the rank that holds the step's rows gets
    /// the packed U₁₂.
    pub(in crate::factor) fn across_ranks(
        &self,
        group: Group<'_>,
        columns: &[BlockColumn<'_, T>],
    ) -> Result<(), CommError> {
        if columns.is_empty() {
            return Ok(());
        }
        let exchange = self.exchange();
        let mut loans: Vec<_> = columns.iter().map(BlockColumn::lend_all).collect();
        let mut entries: Vec<_> = loans.iter_mut().map(|loan| loan.matrix()).collect();
        let mut gathered = exchange.gather(group, &mut entries)?;
        if exchange.is_root() {
            let pieces = columns.iter().zip(&mut entries).zip(&mut gathered);
            self.machine.team.for_each(pieces, |((column, entries), gathered)| {
                self.solve(&exchange, column.indices.start, entries.reborrow(), gathered);
                self.pack_into(column, entries.view().part(self.local_rows(), ..));
            });
        }
        exchange.scatter(group, &gathered, &mut entries)
    }

    fn pack_into(&self, column: &BlockColumn<'_, T>, u12: MatRef<'_, T>) {
        let product = self.panel.product;
        product.pack_b(u12, &mut column.packed_upper_mut()[..column.packed_len(product)]);
    }

    fn exchange(&self) -> Exchange<'_> {
        Exchange::new(self.rows, self.step.indices.start, &self.panel.pivots)
    }

    /// The step's own rows, on the rank that holds them.
    fn local_rows(&self) -> Range<usize> {
        let top = self.rows.local(self.step.indices.start);
        top..top + self.step.indices.len()
    }

    /// `entries` has all local rows of some columns, from the global column `left` on.
    fn solve(&self, exchange: &Exchange<'_>, left: usize, mut entries: MatMut<'_, T>, gathered: &mut [T]) {
        exchange.swap(entries.reborrow(), gathered);
        let mut u12 = entries.part(self.local_rows(), ..);
        // The block's own rows and their pivots' rows are each read and written.
        recording::count_traffic(4 * u12.rows() * u12.columns() * size_of::<T>());
        if let Some(lazy) = self.lazy {
            lazy.materialize(self.local_rows().start, left, u12.reborrow());
        }
        Triangle::UNIT_LOWER.solve(&self.machine.serial(), self.panel.diagonal_block(), u12);
    }
}
