//! Compressed sparse rows or columns, as SciPy, MATLAB and Harwell-Boeing store them.

use crate::error::ReadErrorKind;

/// Where the entries of a sparse matrix are. A *line* is a row or a column, by the format.
pub(crate) struct Compressed<'a> {
    /// The place of each line's first entry, and the end of the last line.
    pub starts: &'a [f64],
    /// For each entry, its index along its line.
    pub indices: &'a [f64],
    /// The number from which the file counts.
    pub first_index: usize,
}

impl Compressed<'_> {
    /// Calls `visit` with each entry's line, its index along the line and its place among the `values`, all from 0.
    pub fn visit(
        &self,
        lines: usize,
        values: usize,
        mut visit: impl FnMut(usize, usize, usize) -> Result<(), ReadErrorKind>,
    ) -> Result<(), ReadErrorKind> {
        let from_zero = |stored: f64| index(stored - self.first_index as f64);
        if self.starts.len() != lines + 1 || from_zero(self.starts[0])? != 0 || !self.starts.is_sorted() {
            return Err(damaged("its pointers do not fit its shape"));
        }
        if from_zero(self.starts[lines])? > values.min(self.indices.len()) {
            return Err(damaged("it has fewer entries than it declares"));
        }
        for line in 0..lines {
            for place in from_zero(self.starts[line])?..from_zero(self.starts[line + 1])? {
                visit(line, from_zero(self.indices[place])?, place)?;
            }
        }
        Ok(())
    }
}

/// An index or a size that was read as a float.
pub(crate) fn index(stored: f64) -> Result<usize, ReadErrorKind> {
    if stored >= 0.0 && stored.fract() == 0.0 {
        Ok(stored as usize)
    } else {
        Err(damaged("an index is out of range"))
    }
}

fn damaged(reason: &str) -> ReadErrorKind {
    ReadErrorKind::damaged("sparse matrix", reason)
}
