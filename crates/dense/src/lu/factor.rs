//! The right-looking block loop. One machine is the 1×1 grid, on which every broadcast does nothing.
//!
//! ```text
//! ┌ A₁₁ A₁₂ ┐    panel:   P·[A₁₁; A₂₁] = [L₁₁; L₂₁]·U₁₁     along rows:    P, L₁₁ and packed L₂₁
//! └ A₂₁ A₂₂ ┘    row:     U₁₂ = L₁₁⁻¹·(P·A)₁₂               down columns:  packed U₁₂
//!                update:  A₂₂ ← A₂₂ − L₂₁·U₁₂
//! ```
//!
//! The next panel is updated, factored and sent first, while the other threads do the rest of the update.

use std::ops::Range;

use halfstep_comm::Grid;
use halfstep_kernels::memory::Buffer;
use halfstep_kernels::{Machine, MatMut, PackedProduct, Precision, Scalar};

use super::exchange::Exchange;
use super::panel::{Panel, PanelFactorizer};
use crate::layout::{BlockMatrix, Cyclic};
use crate::observer::carry_on;
use crate::triangular::Triangle;
use crate::{Error, Observer, Stage};

pub(super) struct Driver<'a> {
    pub(super) precision: Precision,
    pub(super) grid: Grid<'a>,
    pub(super) machine: &'a Machine,
    pub(super) observer: &'a dyn Observer,
    pub(super) rows: Cyclic,
    pub(super) columns: Cyclic,
}

impl Driver<'_> {
    /// Returns the pivots, and whether any was zero.
    pub(super) fn run<T: Scalar>(&self, a: &mut BlockMatrix<T>) -> Result<(Vec<usize>, bool), Error> {
        let (n, block) = (a.n(), a.block());
        let product = PackedProduct::<T>::new(self.machine.cpu, self.precision, block);
        let mut factorizer =
            PanelFactorizer::new(self.machine, self.grid.column(), self.rows, block, product)?;
        let (mut panel, mut next) = (factorizer.empty_panel()?, factorizer.empty_panel()?);
        let mut packed_u = Buffer::zeros(product.b_bytes(block), self.columns.local_len().div_ceil(block))?;
        let mut pivots = Vec::with_capacity(n);
        let mut is_singular = false;

        if let Some((step, column)) = a.block_columns_from(0).next().filter(|_| self.columns.holds(0)) {
            factorizer.factor(step, column, &mut panel)?;
            panel.broadcast(self.grid.row(), self.columns.owner(0))?;
        }
        for step in a.blocks() {
            if !self.columns.holds(step.start) {
                factorizer.expect(step.clone(), &mut panel);
                panel.broadcast(self.grid.row(), self.columns.owner(step.start))?;
            }
            pivots.extend_from_slice(panel.pivots());
            is_singular |= panel.is_singular();

            let mut trailing: Vec<_> = a.block_columns_from(step.end).collect();
            let packed_u = &mut packed_u[..trailing.len() * product.b_bytes(block)];
            self.solve_row(&step, &panel, product, &mut trailing, packed_u)?;

            let update = Update {
                product,
                machine: self.machine,
                observer: self.observer,
                first_row: self.rows.local(step.end),
                packed_l: panel.packed_l(),
            };
            let mut rest = trailing.into_iter().zip(packed_u.chunks(product.b_bytes(block)));
            let ahead = if self.columns.holds(step.end) { rest.next() } else { None };
            let look_ahead = || -> Result<(), Error> {
                let Some(((step, mut column), packed_u)) = ahead else { return Ok(()) };
                update.apply([(column.reborrow(), packed_u)]);
                factorizer.factor(step, column, &mut next)?;
                Ok(next.broadcast(self.grid.row(), self.grid.row().member())?)
            };
            self.machine
                .team
                .overlap(look_ahead, || update.apply(rest.map(|((_, column), u)| (column, u))))?;
            std::mem::swap(&mut panel, &mut next);

            carry_on(self.observer)?;
            let remaining = (n - step.end) as f64 / n as f64;
            self.observer.progress(Stage::Factoring(self.precision), 1.0 - remaining.powi(3));
        }
        Ok((pivots, is_singular))
    }

    /// Exchanges the rows of the trailing columns, solves for U₁₂, and leaves it packed on every rank.
    fn solve_row<T: Scalar>(
        &self,
        step: &Range<usize>,
        panel: &Panel<T>,
        product: PackedProduct<T>,
        trailing: &mut [(Range<usize>, MatMut<'_, T>)],
        packed_u: &mut [u8],
    ) -> Result<(), Error> {
        if trailing.is_empty() {
            return Ok(());
        }
        let group = self.grid.column();
        let mut columns: Vec<_> = trailing.iter_mut().map(|(_, column)| column.reborrow()).collect();
        let exchange = Exchange::new(self.rows, step.start, panel.pivots());
        let mut guests = exchange.gather(group, &mut columns)?;
        if self.rows.holds(step.start) {
            let (top, serial) = (self.rows.local(step.start), self.machine.serial());
            let packed = packed_u.chunks_mut(product.b_bytes(step.len()));
            let tasks = columns.iter_mut().zip(&mut guests).zip(packed);
            self.machine.team.for_each(tasks, |((column, guests), packed)| {
                exchange.swap(column.reborrow(), guests);
                let mut u = column.reborrow().part(top..top + step.len(), ..);
                Triangle::L.solve(&serial, panel.diagonal(), u.reborrow());
                product.pack_b(u.view(), &mut packed[..product.b_bytes(u.columns())]);
            });
        }
        exchange.scatter(group, &guests, &mut columns)?;
        Ok(group.broadcast(self.rows.owner(step.start), packed_u)?)
    }
}

/// A₂₂ ← A₂₂ − L₂₁·U₁₂ for one step.
struct Update<'a, T> {
    product: PackedProduct<T>,
    machine: &'a Machine,
    observer: &'a dyn Observer,
    /// The local row where A₂₂ starts.
    first_row: usize,
    packed_l: &'a [u8],
}

impl<T: Scalar> Update<'_, T> {
    /// Rows in a task: enough to pay for bringing its part of U into the core's cache.
    const ROWS: usize = 4 * PackedProduct::<T>::SPLIT;

    /// Updates block columns, each given with its packed part of U.
    fn apply<'c>(&self, columns: impl IntoIterator<Item = (MatMut<'c, T>, &'c [u8]), IntoIter: Send>) {
        let product = self.product;
        let tasks = columns.into_iter().flat_map(|(column, packed_u)| {
            column.part(self.first_row.., ..).row_chunks(Self::ROWS).map(move |(rows, c)| (rows, c, packed_u))
        });
        self.machine.team.for_each(tasks, |(rows, c, packed_u)| {
            if !self.observer.is_cancelled() {
                let packed_l = &self.packed_l[product.a_bytes(rows.start)..product.a_bytes(rows.end)];
                product.subtract(packed_l, &packed_u[..product.b_bytes(c.columns())], c);
            }
        });
    }
}
