//! The matrix that users pass in and get back.

use std::borrow::Cow;
use std::ops::Index;

use bytemuck::allocation::{cast_vec, try_cast_vec};
use bytemuck::{cast_slice, cast_slice_mut};

use crate::memory::{self, MemoryError};
use crate::{Complex64, Cpu, MatMut, MatRef, Order, Team, Wide, copy};

/// A real or complex matrix of `f64` without gaps, which owns its values or borrows them.
#[derive(Clone, Debug)]
pub struct Matrix<'a> {
    values: Cow<'a, [f64]>,
    is_complex: bool,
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
    /// A real matrix from a `Vec` or a slice, neither of which is copied.
    pub fn new(
        values: impl Into<Cow<'a, [f64]>>,
        rows: usize,
        columns: usize,
        order: Order,
    ) -> Result<Self, ShapeError> {
        Self::from_parts(values, false, (rows, columns), order)
    }

    /// A complex matrix from a `Vec` or a slice, neither of which is copied.
    pub fn complex(
        values: impl Into<Cow<'a, [Complex64]>>,
        rows: usize,
        columns: usize,
        order: Order,
    ) -> Result<Self, ShapeError> {
        let parts = match values.into() {
            Cow::Borrowed(values) => Cow::Borrowed(cast_slice(values)),
            Cow::Owned(values) => Cow::Owned(cast_vec(values)),
        };
        Self::from_parts(parts, true, (rows, columns), order)
    }

    /// A matrix with these [`values`](Self::values).
    #[doc(hidden)]
    pub fn from_parts(
        values: impl Into<Cow<'a, [f64]>>,
        is_complex: bool,
        (rows, columns): (usize, usize),
        order: Order,
    ) -> Result<Self, ShapeError> {
        let values = values.into();
        let parts = 1 + usize::from(is_complex);
        if rows.checked_mul(columns).and_then(|len| len.checked_mul(parts)) != Some(values.len()) {
            return Err(ShapeError { values: values.len() / parts, rows, columns });
        }
        Ok(Self { values, is_complex, rows, columns, order })
    }

    /// A real matrix of one column.
    pub fn vector(values: impl Into<Cow<'a, [f64]>>) -> Self {
        let values = values.into();
        Self { rows: values.len(), columns: 1, order: Order::ColumnMajor, is_complex: false, values }
    }

    /// Zeros, if memory has room for them.
    #[doc(hidden)]
    pub fn zeros(
        is_complex: bool,
        (rows, columns): (usize, usize),
        order: Order,
    ) -> Result<Self, MemoryError> {
        let values = if is_complex {
            cast_vec(memory::zeros::<Complex64>(rows, columns)?)
        } else {
            memory::zeros(rows, columns)?
        };
        Ok(Self { values: values.into(), is_complex, rows, columns, order })
    }

    /// No right-hand sides, for a system with so many `rows`.
    #[doc(hidden)]
    pub fn without_columns(rows: usize) -> Self {
        Self { rows, columns: 0, ..Self::vector(Vec::new()) }
    }

    /// Whether the entries are complex.
    pub fn is_complex(&self) -> bool {
        self.is_complex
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

    /// The entries, row by row or column by column. A complex entry is its real and then its imaginary part.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The [`values`](Self::values), copied only if they were borrowed.
    pub fn into_values(self) -> Vec<f64> {
        self.values.into_owned()
    }

    /// The entries as complex numbers. Those of a complex matrix that owns them are seldom copied.
    pub fn into_complex_values(self) -> Vec<Complex64> {
        if !self.is_complex {
            return self.values.iter().map(Complex64::from).collect();
        }
        try_cast_vec(self.into_values()).unwrap_or_else(|(_, values)| cast_slice(&values).to_vec())
    }

    /// The entry of a real or a complex matrix at (row, column), from 0. Panics outside the matrix.
    pub fn entry(&self, row: usize, column: usize) -> Complex64 {
        if self.is_complex { self.view()[(row, column)] } else { self[(row, column)].into() }
    }

    /// The same matrix, borrowing from this one.
    pub fn borrowed(&self) -> Matrix<'_> {
        Matrix { values: Cow::Borrowed(&self.values), ..*self }
    }

    /// A matrix that owns a copy of the values, which the threads of `team` make together.
    #[doc(hidden)]
    pub fn copied_by(&self, team: &Team) -> Result<Matrix<'static>, MemoryError> {
        /// The values on one huge page.
        const PIECE: usize = (2 << 20) / size_of::<f64>();
        let mut values = memory::zeros(self.values.len(), 1)?;
        team.for_each(values.chunks_mut(PIECE).zip(self.values.chunks(PIECE)), |(to, from)| {
            to.copy_from_slice(from)
        });
        Ok(Matrix { values: values.into(), ..*self })
    }

    /// The transpose, without moving anything.
    #[must_use]
    pub fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, order: self.order.other(), ..self }
    }

    /// The values for as long as they were lent, if they were.
    #[doc(hidden)]
    pub fn lent_values(&self) -> Option<&'a [f64]> {
        if let Cow::Borrowed(values) = self.values { Some(values) } else { None }
    }

    /// The entries, which must be of this type.
    #[doc(hidden)]
    pub fn view<W: Wide>(&self) -> MatRef<'_, W> {
        assert_eq!(self.is_complex, W::PARTS == 2, "a complex matrix is not real, nor the reverse");
        MatRef::new(cast_slice(&self.values), self.rows, self.columns, self.order)
    }

    /// As [`view`](Self::view), to change them.
    #[doc(hidden)]
    pub fn view_mut<W: Wide>(&mut self) -> MatMut<'_, W> {
        assert_eq!(self.is_complex, W::PARTS == 2, "a complex matrix is not real, nor the reverse");
        MatMut::new(cast_slice_mut(self.values.to_mut()), self.rows, self.columns, self.order)
    }

    /// Writes the [`values`](Self::values) that it would have in row-major order.
    #[doc(hidden)]
    pub fn copy_by_rows(&self, cpu: Cpu, values: &mut [f64]) {
        let Self { rows, columns, .. } = *self;
        if self.is_complex {
            let target = MatMut::new(cast_slice_mut(values), rows, columns, Order::RowMajor);
            copy::<Complex64>(cpu, self.view(), target);
        } else {
            copy(cpu, self.view(), MatMut::new(values, rows, columns, Order::RowMajor));
        }
    }

    /// A complex matrix in the same order, with `change` applied to each entry.
    #[doc(hidden)]
    pub fn map_complex(
        &self,
        change: impl Fn(Complex64) -> Complex64,
    ) -> Result<Matrix<'static>, MemoryError> {
        let mut new = Matrix::zeros(true, (self.rows, self.columns), self.order)?;
        let old = self.values.chunks(1 + usize::from(self.is_complex));
        for (new, old) in cast_slice_mut(new.values.to_mut()).iter_mut().zip(old) {
            *new = change(Complex64::new(old[0], old.get(1).copied().unwrap_or(0.0)));
        }
        Ok(new)
    }
}

/// The entry of a real matrix at (row, column), from 0. Panics outside the matrix, and for a complex one, which has
/// [`Matrix::entry`].
impl Index<(usize, usize)> for Matrix<'_> {
    type Output = f64;

    fn index(&self, (row, column): (usize, usize)) -> &f64 {
        let (line, place) = if self.order == Order::RowMajor { (row, column) } else { (column, row) };
        &self.view().line(line)[place]
    }
}
