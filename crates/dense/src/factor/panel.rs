//! A factored panel, in the form in which it travels along a process row.

use bytemuck::cast_slice_mut;
use halfstep_kernels::memory::{Buffer, MemoryError};
use halfstep_kernels::{Cpu, MatMut, MatRef, Order, PackedProduct, Precision, Scalar, copy};

use super::mixed::ColumnSize;

/// The bytes of a panel's packed parts.
#[derive(Clone, Copy, Debug)]
pub(super) struct PackedBytes {
    pub(super) lower: usize,
    pub(super) upper: usize,
}

/// The form in which a panel carries L₂₁.
#[derive(Clone, Copy)]
pub(super) enum Packing<T> {
    /// As the host's product reads it.
    ForProduct(PackedProduct<T>),
    /// Row-major, with so many columns. A GPU packs it for itself.
    Plain { width: usize },
}

impl<T: Scalar> Packing<T> {
    pub(super) fn bytes(self, rows: usize) -> usize {
        match self {
            Self::ForProduct(product) => product.a_bytes(rows),
            Self::Plain { width } => rows * width * size_of::<T>(),
        }
    }

    pub(super) fn pack(self, cpu: Cpu, rows: MatRef<'_, T>, packed: &mut [u8]) {
        match self {
            Self::ForProduct(product) => product.pack_a(rows, packed),
            Self::Plain { width } => {
                copy(cpu, rows, MatMut::new(cast_slice_mut(packed), rows.rows(), width, Order::RowMajor));
            }
        }
    }
}

/// What the trailing matrix needs of a factored block column.
pub(super) struct Panel<T> {
    /// For each column, the global row of its pivot.
    pub(super) pivots: Vec<usize>,
    /// For each column, 1 if its pivot was bad and else 0.
    pub(super) is_bad: Vec<u8>,
    /// What the choice of the panel's precision rests on. Empty if that is fixed.
    pub(super) sizes: Vec<ColumnSize>,
    /// The precision of the panel's update, and the host's product for it.
    pub(super) precision: Precision,
    pub(super) product: PackedProduct<T>,
    /// L₁₁ and U₁₁, column-major.
    pub(super) diagonal: Buffer<T>,
    /// This process row's part of L₂₁, in its [`Packing`].
    pub(super) lower: Buffer<u8>,
    /// For Cholesky's factors on the host, the conjugate transpose of each block of that part, packed for the update.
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
            precision: T::PRECISION,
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
