//! A matrix while it is being read.

use halfstep_kernels::memory::{MemoryError, zeros};
use halfstep_kernels::{Complex64, Order};

use crate::error::{ReadErrorKind, Token};

/// How much of a file is wanted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wanted {
    /// Rows and columns alone, where a header gives them.
    Shape,
    Matrix,
    /// Any number of axes, of which all but the last become rows.
    Tensor,
}

pub(crate) struct Draft {
    pub rows: usize,
    pub columns: usize,
    pub order: Order,
    /// The values in an entry: 2 if it is complex.
    pub parts: usize,
    pub values: Vec<f64>,
    pub notes: Vec<String>,
    /// The axes of a `.npy` file.
    pub axes: Option<Vec<usize>>,
}

impl Draft {
    /// Zeros of a size that a file declares, and that may therefore be absurd.
    pub(crate) fn zeros(
        rows: u128,
        columns: u128,
        parts: usize,
        order: Order,
        wanted: Wanted,
    ) -> Result<Self, ReadErrorKind> {
        if rows == 0 || columns == 0 {
            return Err(ReadErrorKind::Empty);
        }
        let needed = rows.saturating_mul(columns).saturating_mul((parts * size_of::<f64>()) as u128);
        let narrow = |size| usize::try_from(size).map_err(|_| MemoryError { needed, available: None });
        let (rows, columns) = (narrow(rows)?, narrow(columns)?);
        let values = match (wanted, parts) {
            (Wanted::Shape, _) => Vec::new(),
            (_, 1) => zeros(rows, columns)?,
            _ => bytemuck::cast_vec(zeros::<Complex64>(rows, columns)?),
        };
        Ok(Self { rows, columns, order, parts, values, notes: Vec::new(), axes: None })
    }

    /// A real matrix in rows, which has none yet.
    pub(crate) fn empty() -> Self {
        Self {
            rows: 0,
            columns: 0,
            order: Order::RowMajor,
            parts: 1,
            values: Vec::new(),
            notes: Vec::new(),
            axes: None,
        }
    }

    pub(crate) fn entries(&self) -> usize {
        self.rows * self.columns
    }

    /// The place of an entry in its order.
    pub(crate) fn place(&self, row: usize, column: usize) -> usize {
        match self.order {
            Order::RowMajor => row * self.columns + column,
            Order::ColumnMajor => column * self.rows + row,
        }
    }

    /// Adds an entry of a sparse matrix, whose `row` and `column` come from a file.
    pub(crate) fn add(&mut self, row: usize, column: usize, value: Complex64) -> Result<(), ReadErrorKind> {
        for (axis, index, size) in [("row", row, self.rows), ("column", column, self.columns)] {
            if index >= size {
                let index = Token::new(&index.wrapping_add(1).to_string());
                return Err(ReadErrorKind::IndexOutOfRange { axis, index, size });
            }
        }
        let place = self.place(row, column);
        let sum = self.get(place) + value;
        check_finite(&[sum.re, sum.im], |_| (row, column))?;
        self.set(place, sum);
        Ok(())
    }

    pub(crate) fn check_finite(&self) -> Result<(), ReadErrorKind> {
        check_finite(&self.values, |offset| self.order.entry(offset / self.parts, self.rows, self.columns))
    }

    /// The entry at a place in its order.
    pub(crate) fn get(&self, place: usize) -> Complex64 {
        let entry = &self.values[place * self.parts..][..self.parts];
        Complex64::new(entry[0], entry.get(1).copied().unwrap_or(0.0))
    }

    pub(crate) fn set(&mut self, place: usize, value: Complex64) {
        let entry = &mut self.values[place * self.parts..][..self.parts];
        entry.iter_mut().zip([value.re, value.im]).for_each(|(part, value)| *part = value);
    }
}

/// `entry` gives the row and column of a position in `values`.
pub(crate) fn check_finite(
    values: &[f64],
    entry: impl Fn(usize) -> (usize, usize),
) -> Result<(), ReadErrorKind> {
    // A pass with no early exit compiles to vector instructions.
    if values.iter().fold(true, |all, value| all & value.is_finite()) {
        return Ok(());
    }
    let offset = values.iter().position(|value| !value.is_finite()).unwrap_or_default();
    let (row, column) = entry(offset);
    Err(ReadErrorKind::NotFiniteAt { row: row + 1, column: column + 1, value: values[offset] })
}
