//! Some rows and columns of a matrix, such as one rank's share.

use std::ops::Range;

use crate::memory::MemoryError;
use crate::{Complex64, Cpu, MatMut, MatRef, Matrix, Wide, copy};

/// Runs of consecutive rows and of consecutive columns, each in rising order.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Part {
    pub rows: Vec<Range<usize>>,
    pub columns: Vec<Range<usize>>,
}

impl Part {
    /// The numbers of its rows and of its columns.
    pub fn shape(&self) -> (usize, usize) {
        let count = |runs: &[Range<usize>]| runs.iter().map(Range::len).sum();
        (count(&self.rows), count(&self.columns))
    }

    /// Its entries of `whole`, as a matrix of their own.
    pub fn of(&self, whole: &Matrix<'_>) -> Result<Matrix<'static>, MemoryError> {
        let mut part = Matrix::zeros(whole.is_complex(), self.shape(), whole.order())?;
        if whole.is_complex() {
            self.copy::<Complex64>(whole.view(), part.view_mut());
        } else {
            self.copy::<f64>(whole.view(), part.view_mut());
        }
        Ok(part)
    }

    fn copy<W: Wide>(&self, whole: MatRef<'_, W>, mut part: MatMut<'_, W>) {
        for (down, rows) in placed(&self.rows) {
            for (across, columns) in placed(&self.columns) {
                copy(
                    Cpu::PORTABLE,
                    whole.part(rows.clone(), columns),
                    part.reborrow().part(down.clone(), across),
                );
            }
        }
    }
}

/// Each run, after the place that it has within the part.
fn placed(runs: &[Range<usize>]) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    runs.iter().scan(0, |end, run| {
        *end += run.len();
        Some((*end - run.len()..*end, run.clone()))
    })
}
