//! A matrix while it is being read.

use halfstep_kernels::Order;
use halfstep_kernels::memory::{MemoryError, zeros};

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
        order: Order,
        wanted: Wanted,
    ) -> Result<Self, ReadErrorKind> {
        if rows == 0 || columns == 0 {
            return Err(ReadErrorKind::Empty);
        }
        let needed = rows.saturating_mul(columns).saturating_mul(size_of::<f64>() as u128);
        let narrow = |size| usize::try_from(size).map_err(|_| MemoryError { needed, available: None });
        let (rows, columns) = (narrow(rows)?, narrow(columns)?);
        let values = if wanted == Wanted::Shape { Vec::new() } else { zeros(rows, columns)? };
        Ok(Self { rows, columns, order, values, notes: Vec::new(), axes: None })
    }
}
