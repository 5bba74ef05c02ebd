//! Borrowed rows of a table, in any of its formats.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::format::Format;
use super::rounding::Rounding;

/// The most values in a row.
pub const LARGEST_DIM: usize = 1 << 24;

/// Memory cannot be seen as the rows of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum RowsError {
    #[error("a row must have from 1 to {LARGEST_DIM} values, not {0}")]
    Dim(usize),
    #[error("{bytes} bytes are not whole, aligned rows of {dim} values in {format}")]
    Size { bytes: usize, dim: usize, format: Format },
    #[error("a table can have at most 4294967295 rows, not {0}")]
    TooMany(usize),
}

/// Rows that lie one after another.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    pub(super) bytes: &'a [u8],
    format: Format,
    dim: usize,
    /// The size of the table of which these are some rows.
    pub(super) whole_bytes: usize,
}

/// [`Rows`] that can be changed.
#[derive(Debug)]
pub struct RowsMut<'a> {
    pub(super) bytes: &'a mut [u8],
    format: Format,
    dim: usize,
    /// The size of the table of which these are some rows.
    pub(super) whole_bytes: usize,
}

impl<'a> Rows<'a> {
    /// Views `values`, such as `f32`, `u16` or `half::f16`, as rows of `dim` values in `format`.
    pub fn new<T: Pod>(values: &'a [T], format: Format, dim: usize) -> Result<Self, RowsError> {
        // An empty slice may have any address.
        let bytes: &[u8] = if values.is_empty() { cast_slice::<f32, u8>(&[]) } else { cast_slice(values) };
        if !(1..=LARGEST_DIM).contains(&dim) {
            return Err(RowsError::Dim(dim));
        }
        if !bytes.len().is_multiple_of(dim * format.bytes())
            || !bytes.as_ptr().addr().is_multiple_of(format.bytes())
        {
            return Err(RowsError::Size { bytes: bytes.len(), dim, format });
        }
        let rows = Self { bytes, format, dim, whole_bytes: bytes.len() };
        u32::try_from(rows.count()).map(|_| rows).map_err(|_| RowsError::TooMany(rows.count()))
    }

    /// The number of rows.
    pub fn count(self) -> usize {
        self.bytes.len() / self.row_bytes()
    }

    /// Values in a row.
    pub fn dim(self) -> usize {
        self.dim
    }

    /// How the values are stored.
    pub fn format(self) -> Format {
        self.format
    }

    /// All rows as they are stored.
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// The values of a row, if it exists.
    pub fn row(self, row: usize) -> Option<Vec<f32>> {
        let mut values = vec![0.0; self.dim];
        self.format.widen(self.bytes.chunks_exact(self.row_bytes()).nth(row)?, &mut values);
        Some(values)
    }

    /// Bytes in a row.
    pub fn row_bytes(self) -> usize {
        self.dim * self.format.bytes()
    }
}

impl<'a> RowsMut<'a> {
    /// As [`Rows::new`].
    pub fn new<T: Pod>(values: &'a mut [T], format: Format, dim: usize) -> Result<Self, RowsError> {
        let whole_bytes = Rows::new(values, format, dim)?.whole_bytes;
        Ok(Self { bytes: cast_slice_mut(values), format, dim, whole_bytes })
    }

    /// The same rows, for reading.
    pub fn view(&self) -> Rows<'_> {
        Rows { bytes: self.bytes, format: self.format, dim: self.dim, whole_bytes: self.whole_bytes }
    }

    /// The same rows for a shorter time.
    pub fn reborrow(&mut self) -> RowsMut<'_> {
        RowsMut { bytes: self.bytes, ..*self }
    }

    /// Sets every entry to the nearest that the format has to `value(row, column)`.
    pub fn fill_with(&mut self, mut value: impl FnMut(usize, usize) -> f32) {
        let mut values = vec![0.0; self.dim];
        let row_bytes = self.view().row_bytes();
        for (index, row) in self.bytes.chunks_exact_mut(row_bytes).enumerate() {
            values.iter_mut().enumerate().for_each(|(column, entry)| *entry = value(index, column));
            Rounding::Nearest.narrow(self.format, &values, row, |_| 0);
        }
    }

    pub(super) fn split_at(self, row: usize) -> (Self, Self) {
        let row_bytes = self.view().row_bytes();
        let (first, second) = self.bytes.split_at_mut(row * row_bytes);
        (Self { bytes: first, ..self }, Self { bytes: second, ..self })
    }
}
