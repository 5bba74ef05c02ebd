//! How a square matrix is dealt out to a process grid, and how a rank stores its share.

use std::ops::Range;

use halfstep_comm::{Grid, Group};
use halfstep_kernels::memory::{Buffer, MemoryError};
use halfstep_kernels::{MatMut, MatRef, Order, Scalar};

/// Rows, or columns, dealt out in blocks to the members of a group in turn. *Global* indices are those of the
/// whole matrix, and *local* ones count only what this rank holds.
#[derive(Clone, Copy, Debug)]
pub struct Cyclic {
    n: usize,
    block: usize,
    members: usize,
    member: usize,
}

impl Cyclic {
    fn new(n: usize, block: usize, group: Group<'_>) -> Self {
        Self { n, block, members: group.size(), member: group.member() }
    }

    /// The member that holds a global index.
    pub fn owner(self, global: usize) -> usize {
        global / self.block % self.members
    }

    /// Whether this rank holds a global index.
    pub fn holds(self, global: usize) -> bool {
        self.owner(global) == self.member
    }

    /// How many of the indices below `global` this rank holds: the local index, if it holds `global` too.
    pub fn local(self, global: usize) -> usize {
        let round = self.block * self.members;
        global / round * self.block
            + (global % round).saturating_sub(self.member * self.block).min(self.block)
    }

    /// The global index of a local one.
    pub fn global(self, local: usize) -> usize {
        (local / self.block * self.members + self.member) * self.block + local % self.block
    }

    /// How many indices this rank holds.
    pub fn local_len(self) -> usize {
        self.local(self.n)
    }
}

/// One rank's share of a block-cyclic matrix.
///
/// Each block column is stored on its own, row by row. A row exchange then moves whole cache lines, and the
/// trailing update streams through memory in order, whatever n is.
#[derive(Debug)]
pub struct BlockMatrix<T> {
    rows: Cyclic,
    columns: Cyclic,
    values: Buffer<T>,
}

impl<T: Scalar> BlockMatrix<T> {
    /// This rank's share of a zero matrix of order `n`. Neither `n` nor `block` may be zero.
    pub fn zeros(n: usize, block: usize, grid: Grid<'_>) -> Result<Self, MemoryError> {
        assert!(n > 0 && block > 0);
        let [rows, columns] = [grid.column(), grid.row()].map(|group| Cyclic::new(n, block.min(n), group));
        Ok(Self { rows, columns, values: Buffer::zeros(rows.local_len(), columns.local_len())? })
    }

    /// The order of the whole matrix.
    pub fn n(&self) -> usize {
        self.rows.n
    }

    /// The rows and columns in a block.
    pub fn block(&self) -> usize {
        self.rows.block
    }

    /// Who holds which rows.
    pub fn rows(&self) -> Cyclic {
        self.rows
    }

    /// Who holds which columns.
    pub fn columns(&self) -> Cyclic {
        self.columns
    }

    /// The global indices of each block along the diagonal.
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = Range<usize>> + use<T> {
        let Cyclic { n, block, .. } = self.rows;
        (0..n).step_by(block).map(move |start| start..n.min(start + block))
    }

    /// The local rows of the block column that starts at the global column `start`, which this rank holds.
    pub fn block_column(&self, start: usize) -> MatRef<'_, T> {
        assert!(self.columns.holds(start) && start.is_multiple_of(self.block()));
        let (rows, width) = (self.rows.local_len(), self.block().min(self.n() - start));
        MatRef::new(&self.values[self.columns.local(start) * rows..], rows, width, Order::RowMajor)
    }

    /// This rank's block columns from the global column `start` on, each with its global columns.
    pub fn block_columns_from(
        &mut self,
        start: usize,
    ) -> impl Iterator<Item = (Range<usize>, MatMut<'_, T>)> {
        let (rows, columns) = (self.rows.local_len(), self.columns);
        let mut rest = &mut self.values[columns.local(start) * rows..];
        (columns.local(start)..columns.local_len()).step_by(columns.block).map(move |local| {
            let (first, width) = (columns.global(local), columns.block.min(columns.local_len() - local));
            let (values, after) = std::mem::take(&mut rest).split_at_mut(rows * width);
            rest = after;
            (first..first + width, MatMut::new(values, rows, width, Order::RowMajor))
        })
    }
}
