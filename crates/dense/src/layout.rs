//! How a square matrix is dealt out to a process grid, and how a rank stores its share.

use std::ops::Range;

use halfstep_comm::Grid;
use halfstep_kernels::memory::{Buffer, MemoryError};
use halfstep_kernels::{MatMut, MatRef, Order, Part, Scalar};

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
    /// The rows and the columns of a matrix of order `n` on `grid`. Neither `n` nor `block` may be zero.
    pub fn on(grid: Grid<'_>, n: usize, block: usize) -> [Self; 2] {
        assert!(n > 0 && block > 0);
        [grid.column(), grid.row()].map(|group| Self {
            n,
            block: block.min(n),
            members: group.size(),
            member: group.member(),
        })
    }

    /// The order of the whole matrix.
    pub fn n(self) -> usize {
        self.n
    }

    /// What this rank holds of `global`, which starts with a block: each run of consecutive indices, after the local
    /// index of its first.
    pub fn runs(self, global: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let (len, end) = (if self.members == 1 { self.n } else { self.block }, self.local(global.end));
        (self.local(global.start)..end)
            .step_by(len)
            .map(move |local| (local, self.global(local)..self.global(local) + len.min(end - local)))
    }

    /// This rank's entries of each vector in `whole`.
    pub(crate) fn select<T: Scalar>(self, whole: &[T]) -> Vec<T> {
        whole
            .chunks(self.n)
            .flat_map(|vector| self.runs(0..self.n).map(|(_, run)| &vector[run]))
            .collect::<Vec<_>>()
            .concat()
    }

    /// `count` whole vectors, with `local` at this rank's entries and zeros elsewhere.
    pub(crate) fn expand<T: Scalar>(self, local: &[T], count: usize) -> Vec<T> {
        let mut whole = vec![T::ZERO; self.n * count];
        for (vector, local) in whole.chunks_mut(self.n).zip(local.chunks(self.local_len().max(1))) {
            self.runs(0..self.n)
                .for_each(|(first, run)| vector[run.clone()].copy_from_slice(&local[first..][..run.len()]));
        }
        whole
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

/// This rank's rows and columns of a matrix of order `n`.
pub fn part_on(grid: Grid<'_>, n: usize, block: usize) -> Part {
    let [rows, columns] = Cyclic::on(grid, n, block).map(|own| own.runs(0..n).map(|(_, run)| run).collect());
    Part { rows, columns }
}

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
        let [rows, columns] = Cyclic::on(grid, n, block);
        assert_eq!(
            (local.rows(), local.columns()),
            (rows.local_len(), columns.local_len()),
            "not this rank's share"
        );
        Self { grid, rows, columns, local }
    }

    /// The entry at a global row and column, if this rank holds it.
    pub(crate) fn entry(self, row: usize, column: usize) -> Option<W> {
        (self.rows.holds(row) && self.columns.holds(column))
            .then(|| self.local[(self.rows.local(row), self.columns.local(column))])
    }

    pub(crate) fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, local: self.local.transposed(), ..self }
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
        let [rows, columns] = Cyclic::on(grid, n, block);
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
