//! Some rows and columns of a matrix, such as one rank's share.

use std::ops::Range;

use crate::memory::{self, MemoryError};
use crate::{Cpu, MatMut, MatRef, Matrix, copy};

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
    pub fn of(&self, whole: MatRef<'_, f64>) -> Result<Matrix<'static>, MemoryError> {
        let (rows, columns) = self.shape();
        let mut values = memory::zeros(rows, columns)?;
        let mut own = MatMut::new(&mut values, rows, columns, whole.order());
        for (down, rows) in placed(&self.rows) {
            for (across, columns) in placed(&self.columns) {
                copy(
                    Cpu::PORTABLE,
                    whole.part(rows.clone(), columns),
                    own.reborrow().part(down.clone(), across),
                );
            }
        }
        Ok(Matrix::new(values, rows, columns, whole.order()).expect("allocated in this shape"))
    }
}

/// Each run, after the place that it has within the part.
fn placed(runs: &[Range<usize>]) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    runs.iter().scan(0, |end, run| {
        *end += run.len();
        Some((*end - run.len()..*end, run.clone()))
    })
}
