//! One rank's part of the matrix that the user gave.

use halfstep_comm::Grid;
use halfstep_kernels::{MatRef, Scalar};

use super::cyclic::{Cyclic, Layout};

/// One rank's part of the given matrix, and its place on the grid. Vectors are whole, and the same on every rank.
#[derive(Clone, Copy)]
pub(crate) struct Share<'a, W> {
    pub(crate) grid: Grid<'a>,
    pub(crate) rows: Cyclic,
    pub(crate) columns: Cyclic,
    pub(crate) local: MatRef<'a, W>,
}

impl<'a, W: Scalar> Share<'a, W> {
    /// The `local` part of a matrix of order `n`.
    pub(crate) fn new(grid: Grid<'a>, n: usize, block: usize, local: MatRef<'a, W>) -> Self {
        let Layout { rows, columns } = Layout::square(grid, n, block);
        assert!(
            local.rows() == rows.local_len() && local.columns() == columns.local_len(),
            "not this rank's share"
        );
        Self { grid, rows, columns, local }
    }

    /// The order of the whole matrix.
    pub(crate) fn n(self) -> usize {
        self.rows.global_len()
    }

    /// The entry at a global row and column, if this rank holds it.
    pub(crate) fn entry(self, row: usize, column: usize) -> Option<W> {
        if self.grid.all().size() == 1 {
            Some(self.local[(row, column)])
        } else if self.rows.holds(row) && self.columns.holds(column) {
            Some(self.local[(self.rows.local(row), self.columns.local(column))])
        } else {
            None
        }
    }

    pub(crate) fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, local: self.local.transposed(), ..self }
    }
}
