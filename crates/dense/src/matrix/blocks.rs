//! The storage in which a matrix is factored.

use std::ops::Range;

use halfstep_kernels::memory::{Buffer, MemoryError};
use halfstep_kernels::threads::Placement;
use halfstep_kernels::{MatMut, MatRef, Order, Scalar, Team};

use super::cyclic::{Cyclic, Layout};

/// Bytes that one task fills: a huge page, so that two threads seldom fault on the same one.
const FILLED_BYTES: usize = 2 << 20;

/// Fills a piece of a block column, which comes after its first local row and its first global column.
pub(crate) type Fill<'a, T> = dyn Fn(usize, usize, MatMut<'_, T>) + Sync + 'a;

/// One rank's share of a block-cyclic matrix.
///
/// Each block column is stored on its own, row by row. A row exchange then moves whole cache lines, and the
/// trailing update streams through memory in order, whatever n is.
#[derive(Debug)]
pub struct BlockMatrix<T> {
    layout: Layout,
    values: Buffer<T>,
}

/// This rank's rows of one block column.
#[derive(Debug)]
pub struct BlockColumnMut<'a, T> {
    /// The global indices of its columns.
    pub columns: Range<usize>,
    /// Its place among this rank's block columns, which decides its home NUMA domain.
    pub home: usize,
    /// Its entries, row-major.
    pub entries: MatMut<'a, T>,
}

impl<T: Scalar> BlockMatrix<T> {
    /// This rank's share of a zero matrix. Its pages are not yet in place.
    pub fn zeros(layout: Layout) -> Result<Self, MemoryError> {
        Ok(Self { layout, values: Buffer::zeros(layout.rows.local_len(), layout.columns.local_len())? })
    }

    /// Who holds which rows and columns.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Who holds which rows.
    pub fn rows(&self) -> Cyclic {
        self.layout.rows
    }

    /// Who holds which columns.
    pub fn columns(&self) -> Cyclic {
        self.layout.columns
    }

    /// The local rows of the block column that starts at the global column `start`, which this rank holds.
    pub fn block_column(&self, start: usize) -> MatRef<'_, T> {
        let Layout { rows, columns } = self.layout;
        assert!(columns.holds(start) && start.is_multiple_of(columns.block()));
        let height = rows.local_len();
        let width = columns.block().min(columns.global_len() - start);
        MatRef::new(&self.values[columns.local(start) * height..], height, width, Order::RowMajor)
    }

    /// The values of that block column from the local row `top` on.
    pub(crate) fn rows_of_block_column(&mut self, start: usize, top: usize) -> &mut [T] {
        let block_column = self.block_column(start);
        let height = block_column.rows();
        let width = block_column.columns();
        &mut self.values[self.layout.columns.local(start) * height..][top * width..height * width]
    }

    /// This rank's block columns, from left to right.
    pub fn block_columns_mut(&mut self) -> impl Iterator<Item = BlockColumnMut<'_, T>> {
        let Layout { rows, columns } = self.layout;
        let height = rows.local_len();
        let mut rest = &mut self.values[..];
        let local_blocks = columns.blocks().filter(move |block| columns.holds(block.start));
        local_blocks.enumerate().map(move |(home, block)| {
            let (values, after) = std::mem::take(&mut rest).split_at_mut(height * block.len());
            rest = after;
            let entries = MatMut::new(values, height, block.len(), Order::RowMajor);
            BlockColumnMut { columns: block, home, entries }
        })
    }

    /// Calls `fill` on pieces of every block column, each with its first local row and its first global column.
    pub fn fill(&mut self, team: &Team, fill: impl Fn(usize, usize, MatMut<'_, T>) + Sync) {
        fill_columns(team, self.block_columns_mut(), &fill);
    }
}

impl<T> BlockColumnMut<'_, T> {
    pub(crate) fn reborrow(&mut self) -> BlockColumnMut<'_, T> {
        BlockColumnMut { columns: self.columns.clone(), home: self.home, entries: self.entries.reborrow() }
    }
}

/// Calls `fill` on pieces of `columns`.
///
/// A page lands in the NUMA domain of the thread that first writes it. So pieces go to threads in the home domain
/// of their block column, where the factorization will also prefer to update it.
pub(crate) fn fill_columns<'a, T: Scalar>(
    team: &Team,
    columns: impl Iterator<Item = BlockColumnMut<'a, T>>,
    fill: &Fill<'_, T>,
) {
    let pieces = columns.flat_map(|BlockColumnMut { columns, home, entries }| {
        let pieces = entries.row_chunks(filled_rows::<T>(columns.len()));
        pieces.map(move |(rows, piece)| (home, rows.start, columns.start, piece))
    });
    if team.size() == 1 {
        return pieces.for_each(|(_, top, left, piece)| fill(top, left, piece));
    }
    team.with_tasks(|tasks| {
        for (home, top, left, piece) in pieces {
            tasks.spawn(Placement { deadline: 0, home }, 0..0, move || fill(top, left, piece));
        }
        tasks.finish_all();
    });
}

/// The rows that one task fills in a block column of this `width`.
pub(crate) fn filled_rows<T>(width: usize) -> usize {
    FILLED_BYTES.div_ceil(width * size_of::<T>())
}
