//! One block column while tasks on several threads work on it.

use std::ops::Range;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use halfstep_kernels::{Loan, PackedProduct, Scalar, SharedMatrix};

use crate::matrix::BlockColumnMut;

/// The order of the tasks keeps them apart, so none of them ever waits for these locks.
pub(super) struct BlockColumn<'a, T> {
    /// The global indices of its columns.
    pub(super) indices: Range<usize>,
    /// See [`BlockColumnMut::home`].
    pub(super) home: usize,
    /// This rank's rows.
    entries: SharedMatrix<'a, T>,
    /// Its block of U₁₂ in the step that it has reached, packed for the update, and spare room after it.
    packed_upper: RwLock<&'a mut [u8]>,
}

impl<'a, T: Scalar> BlockColumn<'a, T> {
    pub(super) fn new(column: BlockColumnMut<'a, T>, packed_upper: &'a mut [u8]) -> Self {
        let BlockColumnMut { columns, home, entries } = column;
        Self {
            indices: columns,
            home,
            entries: SharedMatrix::new(entries),
            packed_upper: RwLock::new(packed_upper),
        }
    }

    pub(super) fn lend_all(&self) -> Loan<'_, 'a, T> {
        self.lend_rows(0..self.entries.rows())
    }

    pub(super) fn lend_rows(&self, rows: Range<usize>) -> Loan<'_, 'a, T> {
        self.entries.lend(rows, 0..self.indices.len())
    }

    /// Lends all rows of some `columns`, which count from the block column's first.
    pub(super) fn lend_columns(&self, columns: Range<usize>) -> Loan<'_, 'a, T> {
        self.entries.lend(0..self.entries.rows(), columns)
    }

    /// How many bytes of the packed U₁₂ are in use with this `product`.
    pub(super) fn packed_len(&self, product: PackedProduct<T>) -> usize {
        product.b_bytes(self.indices.len())
    }

    pub(super) fn packed_upper(&self) -> RwLockReadGuard<'_, &'a mut [u8]> {
        self.packed_upper.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn packed_upper_mut(&self) -> RwLockWriteGuard<'_, &'a mut [u8]> {
        self.packed_upper.write().unwrap_or_else(PoisonError::into_inner)
    }
}
