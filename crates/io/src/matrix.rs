//! A matrix as it comes from a file or goes to one.

use halfstep_kernels::memory::{MemoryError, zeros};

use crate::error::ReadErrorKind;

/// How the values of a matrix lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Row after row, as in C.
    RowMajor,
    /// Column after column, as in Fortran.
    ColumnMajor,
}

/// A dense matrix of finite values, with at least one row and one column.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub columns: usize,
    /// The order of `values`, which is that of the file.
    pub order: Order,
    /// `rows × columns` values.
    pub values: Vec<f64>,
    /// What the reader decided that a user should be told, such as `a.csv: line 1 is taken as a header`.
    /// Empty for a clean file.
    pub notes: Vec<String>,
}

impl Matrix {
    /// Zeros of a size that a file declares, and that may therefore be absurd.
    pub(crate) fn zeros(rows: u128, columns: u128, order: Order) -> Result<Self, ReadErrorKind> {
        if rows == 0 || columns == 0 {
            return Err(ReadErrorKind::Empty);
        }
        let needed = rows.saturating_mul(columns).saturating_mul(size_of::<f64>() as u128);
        let narrow = |size| usize::try_from(size).map_err(|_| MemoryError { needed, available: None });
        let (rows, columns) = (narrow(rows)?, narrow(columns)?);
        Ok(Self { rows, columns, order, values: zeros(rows, columns)?, notes: Vec::new() })
    }
}

/// A borrowed matrix whose `values` are known to number `rows × columns`.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub rows: usize,
    pub columns: usize,
    pub order: Order,
    pub values: &'a [f64],
}

impl View<'_> {
    pub fn at(&self, row: usize, column: usize) -> f64 {
        match self.order {
            Order::RowMajor => self.values[row * self.columns + column],
            Order::ColumnMajor => self.values[column * self.rows + row],
        }
    }
}
