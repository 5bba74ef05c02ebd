//! A matrix while it is being read.

use halfstep_kernels::memory::{MemoryError, zeros};
use halfstep_kernels::{Complex64, Order};

use crate::error::ReadErrorKind;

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
