//! The matrix that users pass in and get back.

use std::borrow::Cow;
use std::ops::Index;

use crate::{MatRef, Order};

/// A matrix of `f64` without gaps, which owns its values or borrows them.
#[derive(Clone, Debug)]
pub struct Matrix<'a> {
    values: Cow<'a, [f64]>,
    rows: usize,
    columns: usize,
    order: Order,
}

/// The number of values is not rows × columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{values} values do not make a {rows} x {columns} matrix")]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct ShapeError {
    pub values: usize,
    pub rows: usize,
    pub columns: usize,
}

impl<'a> Matrix<'a> {
    /// A matrix from a `Vec` or a slice, neither of which is copied.
    pub fn new(
        values: impl Into<Cow<'a, [f64]>>,
        rows: usize,
        columns: usize,
        order: Order,
    ) -> Result<Self, ShapeError> {
        let values = values.into();
        if rows.checked_mul(columns) != Some(values.len()) {
            return Err(ShapeError { values: values.len(), rows, columns });
        }
        Ok(Self { values, rows, columns, order })
    }

    /// A matrix of one column.
    pub fn vector(values: impl Into<Cow<'a, [f64]>>) -> Self {
        let values = values.into();
        Self { rows: values.len(), columns: 1, order: Order::ColumnMajor, values }
    }

    /// No right-hand sides, for a system with so many `rows`.
    #[doc(hidden)]
    pub fn without_columns(rows: usize) -> Self {
        Self { values: Cow::Borrowed(&[]), rows, columns: 0, order: Order::ColumnMajor }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The order of [`values`](Self::values).
    pub fn order(&self) -> Order {
        self.order
    }

    /// The entries, row by row or column by column.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The entries, copied only if they were borrowed.
    pub fn into_values(self) -> Vec<f64> {
        self.values.into_owned()
    }

    /// The entries for as long as they were lent, if they were.
    #[doc(hidden)]
    pub fn lent_values(&self) -> Option<&'a [f64]> {
        if let Cow::Borrowed(values) = self.values { Some(values) } else { None }
    }

    /// The same matrix, borrowing from this one.
    pub fn borrowed(&self) -> Matrix<'_> {
        Matrix { values: Cow::Borrowed(&self.values), ..*self }
    }
}

impl<'a> From<&'a Matrix<'_>> for MatRef<'a, f64> {
    fn from(matrix: &'a Matrix<'_>) -> Self {
        Self::new(&matrix.values, matrix.rows, matrix.columns, matrix.order)
    }
}

/// The entry at (row, column), from 0. Panics outside the matrix.
impl Index<(usize, usize)> for Matrix<'_> {
    type Output = f64;

    fn index(&self, (row, column): (usize, usize)) -> &f64 {
        let (line, place) = if self.order == Order::RowMajor { (row, column) } else { (column, row) };
        &MatRef::from(self).line(line)[place]
    }
}
