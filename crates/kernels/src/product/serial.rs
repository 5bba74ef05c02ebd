//! Products on the calling thread, in scratch that the caller keeps.

use serde::{Deserialize, Serialize};

use super::PackedProduct;
use crate::memory::Buffer;
use crate::{Cpu, MatMut, MatRef, Order, Scalar, vector};

/// Room for packed operands, which grows as needed.
#[derive(Debug, Default)]
pub struct Packing {
    a: Buffer<u8>,
    b: Buffer<u8>,
}

impl Packing {
    /// Grows now, so that products of up to `rows × depth × columns` allocate nothing.
    pub fn reserve<T: Scalar>(&mut self, cpu: Cpu, rows: usize, depth: usize, columns: usize) {
        let product = PackedProduct::<T>::new(cpu, T::PRECISION, depth);
        self.a.at_least(product.a_bytes(rows));
        self.b.at_least(product.b_bytes(columns.min(product.cached_columns().max(64))));
    }

    /// C ← C − A·B for a row-major C, in sweeps of `sweep` along the depth.
    pub(super) fn subtract<T: Scalar>(
        &mut self,
        cpu: Cpu,
        sweep: usize,
        a: MatRef<'_, T>,
        b: MatRef<'_, T>,
        mut c: MatMut<'_, T>,
    ) {
        // The same in every sweep, so that a short last one needs no more room.
        let cached =
            PackedProduct::<T>::new(cpu, T::PRECISION, sweep.min(a.columns()).max(1)).cached_columns();
        // With few rows, B is used only a few times: take it in pieces that stay in the nearest cache.
        let width = if a.rows() <= 32 { 64 } else { cached };
        for start in (0..a.columns()).step_by(sweep) {
            let depth = start..a.columns().min(start + sweep);
            let product = PackedProduct::new(cpu, T::PRECISION, depth.len());
            let packed_a = self.a.at_least(product.a_bytes(a.rows()));
            product.pack_a(a.part(.., depth.clone()), packed_a);
            for (columns, c) in c.reborrow().column_chunks(width) {
                let packed_b = self.b.at_least(product.b_bytes(columns.len()));
                product.pack_b(b.part(depth.clone(), columns), packed_b);
                product.subtract(packed_a, packed_b, c);
            }
        }
    }
}

/// A way to compute C = A·B. With the order of A, it fixes the order of summation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProductKernel {
    /// The generated tile kernels, on packed operands.
    Tiles {
        /// The depth of one sweep.
        depth: usize,
    },
    /// For a B of one contiguous column. A is read where it lies.
    Column,
}

impl ProductKernel {
    /// Sets `c`, row after row, to A·B. A row's bits do not depend on which other rows are in the call.
    pub fn multiply<T: Scalar>(
        self,
        cpu: Cpu,
        a: MatRef<'_, T>,
        b: MatRef<'_, T>,
        c: &mut [T],
        packing: &mut Packing,
    ) {
        assert!(a.columns() == b.rows() && c.len() == a.rows() * b.columns());
        c.fill(T::ZERO);
        if let Self::Tiles { depth } = self {
            packing.subtract(cpu, depth, a, b, MatMut::new(c, a.rows(), b.columns(), Order::RowMajor));
            return cpu.vectorized(
                #[inline(always)]
                || c.iter_mut().for_each(|value| *value = T::ZERO - *value),
            );
        }
        assert_eq!(b.columns(), 1);
        let b = b.without_gaps().expect("one contiguous column");
        match a.order() {
            Order::RowMajor => c.iter_mut().zip(a.lines()).for_each(|(c, row)| *c = vector::dot(cpu, row, b)),
            Order::ColumnMajor => {
                a.lines().zip(b).for_each(|(column, &b)| vector::add_multiple(cpu, c, b, column))
            }
        }
    }
}
