//! Storage that gathers only the sum of the updates, in `f32` or in 16 bits.

use halfstep_dense::factor::LazySums;
use halfstep_kernels::{MatMut, Order, PackedProduct, Scalar, half_sums};
use serde::{Deserialize, Serialize};

use crate::matrix::Generator;

/// Steps between two carries of compensated sums.
const CARRY_EVERY: usize = 32;
/// The size that 16-bit sums are scaled to: 2⁸ below fp16's largest, and 2²² above its subnormals.
const SCALED_SUM: f64 = 256.0;
/// Rows whose update stays in the nearest caches before it joins 16-bit sums.
const CACHED_ROWS: usize = 24;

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

/// A matrix whose entries are generated only when they are needed.
pub(crate) struct LazyMatrix<'a> {
    generator: &'a Generator<'a>,
    sums: Sums,
    /// A power of two that brings the sums well within the range of fp16.
    scale: f32,
}

impl<'a> LazyMatrix<'a> {
    pub(crate) fn new(generator: &'a Generator<'a>, sums: Sums) -> Self {
        let scale = libm::ldexp(1.0, libm::ilogb(SCALED_SUM / generator.sum_of_updates())) as f32;
        Self { generator, sums, scale }
    }
}

impl<T: Scalar> LazySums<T> for LazyMatrix<'_> {
    fn materialize(&self, top: usize, left: usize, mut block: MatMut<'_, T>) {
        if self.sums != Sums::F32 {
            let mut spare = vec![T::ZERO; block.columns()];
            for row in 0..block.rows() {
                half_sums::widen(self.generator.machine.cpu, block.line(row), self.scale, &mut spare);
            }
        }
        self.generator.add_entries(top, left, block);
    }

    fn subtract(
        &self,
        step: usize,
        product: PackedProduct<T>,
        lower: &[u8],
        upper: &[u8],
        sums: MatMut<'_, T>,
    ) {
        if self.sums == Sums::F32 {
            return product.subtract(lower, upper, sums);
        }
        let cpu = self.generator.machine.cpu;
        let carries = self.sums == Sums::F16Compensated && (step + 1).is_multiple_of(CARRY_EVERY);
        let height = CACHED_ROWS.next_multiple_of(product.tile_rows());
        let width = sums.columns();
        let mut changes = vec![T::ZERO; height * width];
        for (rows, mut sums) in sums.row_chunks(height) {
            changes.fill(T::ZERO);
            let lower = &lower[product.a_bytes(rows.start)..product.a_bytes(rows.end)];
            product.subtract(lower, upper, MatMut::new(&mut changes, rows.len(), width, Order::RowMajor));
            for (row, changes) in changes.chunks(width).take(rows.len()).enumerate() {
                half_sums::add(cpu, sums.line(row), changes, self.scale, carries);
            }
        }
    }
}
