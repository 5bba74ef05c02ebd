//! Storage that gathers only the sum of the updates. A block's own entries are added just before it joins a panel,
//! so that small updates are not rounded away against them.

use halfstep_kernels::{Cpu, MatMut, Order, PackedProduct, Scalar, half_sums};
use serde::{Deserialize, Serialize};

/// Steps between two carries of compensated sums.
const CARRY_EVERY: usize = 32;
/// Rows whose update is held in the nearest caches before it joins 16-bit sums. A multiple of every tile's.
const ROWS: usize = 24;

/// How the sums of the updates are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sums {
    /// In the storage's own type.
    F32,
    /// In fp16, within half of the storage.
    F16,
    /// In fp16, and now and then carried into a second such sum in the other half.
    F16Compensated,
}

/// What a lazy matrix needs.
#[derive(Clone, Copy)]
pub struct Lazy<'a, T> {
    /// Adds the matrix's entries to a block, which is given after its first local row and first global column.
    pub add_entries: &'a (dyn Fn(usize, usize, MatMut<'_, T>) + Sync),
    /// How the sums are kept.
    pub sums: Sums,
    /// A power of two that brings the sums well within the range of fp16.
    pub scale: f32,
}

impl<T: Scalar> Lazy<'_, T> {
    /// Turns the sums of whole rows of a block column into values.
    pub(super) fn reveal(&self, cpu: Cpu, top: usize, left: usize, mut block: MatMut<'_, T>) {
        let mut spare = vec![T::ZERO; block.columns()];
        for row in (0..block.rows()).take_while(|_| self.sums != Sums::F32) {
            half_sums::widen(cpu, block.line(row), self.scale, &mut spare);
        }
        (self.add_entries)(top, left, block);
    }

    /// [`PackedProduct::subtract`] for 16-bit sums, in the step with this number.
    pub(super) fn subtract(
        &self,
        cpu: Cpu,
        step: usize,
        product: PackedProduct<T>,
        [a, b]: [&[u8]; 2],
        c: MatMut<'_, T>,
    ) {
        let (width, carries) =
            (c.columns(), self.sums == Sums::F16Compensated && (step + 1).is_multiple_of(CARRY_EVERY));
        let mut changes = vec![T::ZERO; ROWS * width];
        for (rows, mut c) in c.row_chunks(ROWS) {
            changes.fill(T::ZERO);
            let a = &a[product.a_bytes(rows.start)..product.a_bytes(rows.end)];
            product.subtract(a, b, MatMut::new(&mut changes, rows.len(), width, Order::RowMajor));
            (0..rows.len())
                .zip(changes.chunks(width))
                .for_each(|(row, changes)| half_sums::add(cpu, c.line(row), changes, self.scale, carries));
        }
    }
}
