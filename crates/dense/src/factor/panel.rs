//! A factored panel, in the form in which it travels along a process row.

use bytemuck::cast_slice_mut;
use halfstep_kernels::memory::{Buffer, MemoryError};
use halfstep_kernels::{MatRef, Order, PackedProduct, Scalar};

use super::mixed::ColumnSize;

/// The bytes of a panel's packed parts.
#[derive(Clone, Copy, Debug)]
pub(super) struct PackedBytes {
    pub(super) lower: usize,
    pub(super) upper: usize,
}

/// What the trailing matrix needs of a factored block column.
pub(super) struct Panel<T> {
    /// For each column, the global row of its pivot.
    pub(super) pivots: Vec<usize>,
    /// For each column, 1 if its pivot was bad and else 0.
    pub(super) is_bad: Vec<u8>,
    /// What the choice of the panel's precision rests on. Empty if that is fixed.
    pub(super) sizes: Vec<ColumnSize>,
    /// The product that applies the panel's update.
    pub(super) product: PackedProduct<T>,
    /// L₁₁ and U₁₁, column-major.
    pub(super) diagonal: Buffer<T>,
    /// This process row's part of L₂₁, packed for the update.
    pub(super) lower: Buffer<u8>,
    /// For Cholesky's factors, the conjugate transpose of each block of that part, packed for the update.
    pub(super) upper: Buffer<u8>,
    /// How much of `lower` and `upper` the present step uses.
    pub(super) used: PackedBytes,
}

impl<T: Scalar> Panel<T> {
    /// Room for a panel of up to `width` columns, packed for `product` or a narrower one.
    pub(super) fn with_room(
        width: usize,
        product: PackedProduct<T>,
        bytes: PackedBytes,
    ) -> Result<Self, MemoryError> {
        Ok(Self {
            pivots: Vec::new(),
            is_bad: Vec::new(),
            sizes: Vec::new(),
            product,
            diagonal: Buffer::zeros(width, width)?,
            lower: Buffer::zeros(bytes.lower, 1)?,
            upper: Buffer::zeros(bytes.upper, 1)?,
            used: bytes,
        })
    }

    /// Takes the width of another step.
    pub(super) fn resize(&mut self, width: usize, is_measured: bool) {
        self.pivots.resize(width, 0);
        self.is_bad.resize(width, 0);
        self.sizes.resize(if is_measured { width } else { 0 }, ColumnSize::default());
    }

    /// The columns within the panel whose pivots were bad.
    pub(super) fn bad_pivots(&self) -> impl Iterator<Item = usize> {
        (0..self.is_bad.len()).filter(|&column| self.is_bad[column] == 1)
    }

    pub(super) fn diagonal_block(&self) -> MatRef<'_, T> {
        let width = self.pivots.len();
        MatRef::new(&self.diagonal, width, width, Order::ColumnMajor)
    }

    /// All that is sent or received once the product is known.
    pub(super) fn message(&mut self) -> [&mut [u8]; 5] {
        [
            cast_slice_mut(&mut self.pivots),
            &mut self.is_bad,
            cast_slice_mut(&mut self.diagonal),
            &mut self.lower[..self.used.lower],
            &mut self.upper[..self.used.upper],
        ]
    }
}
