//! The block-cyclic layout: which rank holds which rows and columns.

use std::ops::Range;

use halfstep_comm::{Grid, Group};
use halfstep_kernels::{Part, Scalar};

/// Who holds the rows of a matrix, and who holds its columns.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// Rows are dealt out down a column of the grid.
    pub rows: Cyclic,
    /// Columns are dealt out along a row of the grid.
    pub columns: Cyclic,
}

impl Layout {
    /// A matrix of `rows × columns` in square blocks on `grid`. None of the three sizes may be zero.
    pub fn new(grid: Grid<'_>, rows: usize, columns: usize, block: usize) -> Self {
        assert!(rows > 0 && columns > 0 && block > 0);
        let block = block.min(rows.max(columns));
        Self {
            rows: Cyclic::new(grid.column(), rows, block),
            columns: Cyclic::new(grid.row(), columns, block),
        }
    }

    /// A matrix of order `n`.
    pub fn square(grid: Grid<'_>, n: usize, block: usize) -> Self {
        Self::new(grid, n, n, block)
    }
}

/// This rank's rows and columns of a matrix of order `n`.
pub fn part_on(grid: Grid<'_>, n: usize, block: usize) -> Part {
    let layout = Layout::square(grid, n, block);
    let global_runs = |cyclic: Cyclic| cyclic.runs(0..n).map(|run| run.global).collect();
    Part { rows: global_runs(layout.rows), columns: global_runs(layout.columns) }
}

/// Rows, or columns, dealt out in blocks to the members of a group in turn. *Global* indices are those of the
/// whole matrix, and *local* indices count only what this rank holds.
#[derive(Clone, Copy, Debug)]
pub struct Cyclic {
    global_len: usize,
    block: usize,
    members: usize,
    member: usize,
}

/// Indices that are consecutive both on this rank and in the whole matrix.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub(crate) local: Range<usize>,
    pub(crate) global: Range<usize>,
}

impl Cyclic {
    fn new(group: Group<'_>, global_len: usize, block: usize) -> Self {
        Self { global_len, block, members: group.size(), member: group.member() }
    }

    /// The same dealing, of no more than the first `len` indices.
    pub(crate) fn up_to(self, len: usize) -> Self {
        Self { global_len: self.global_len.min(len), ..self }
    }

    /// How many indices the whole matrix has.
    pub fn global_len(self) -> usize {
        self.global_len
    }

    /// How many indices this rank holds.
    pub fn local_len(self) -> usize {
        self.local(self.global_len)
    }

    /// The indices in a block.
    pub fn block(self) -> usize {
        self.block
    }

    /// The global indices of each block, on whichever rank.
    pub fn blocks(self) -> impl DoubleEndedIterator<Item = Range<usize>> {
        (0..self.global_len)
            .step_by(self.block)
            .map(move |start| start..self.global_len.min(start + self.block))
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
        let in_whole_rounds = global / round * self.block;
        let in_last_round = (global % round).saturating_sub(self.member * self.block).min(self.block);
        in_whole_rounds + in_last_round
    }

    /// The global index of a local index.
    pub fn global(self, local: usize) -> usize {
        (local / self.block * self.members + self.member) * self.block + local % self.block
    }

    /// What this rank holds of the `global` indices, which start where a block does.
    pub(crate) fn runs(self, global: Range<usize>) -> impl Iterator<Item = Run> {
        let longest = if self.members == 1 { self.global_len } else { self.block };
        let local_end = self.local(global.end);
        (self.local(global.start)..local_end).step_by(longest).map(move |local_start| {
            let len = longest.min(local_end - local_start);
            let global_start = self.global(local_start);
            Run { local: local_start..local_start + len, global: global_start..global_start + len }
        })
    }

    /// This rank's entries of each vector in `whole`.
    pub(crate) fn select<T: Scalar>(self, whole: &[T]) -> Vec<T> {
        let mut local = Vec::with_capacity(whole.len() / self.global_len * self.local_len());
        for vector in whole.chunks(self.global_len) {
            for run in self.runs(0..self.global_len) {
                local.extend_from_slice(&vector[run.global]);
            }
        }
        local
    }

    /// `count` whole vectors, with `local` at this rank's entries and zeros elsewhere.
    pub fn expand<T: Scalar>(self, local: &[T], count: usize) -> Vec<T> {
        let mut whole = vec![T::ZERO; self.global_len * count];
        for (vector, local) in whole.chunks_mut(self.global_len).zip(local.chunks(self.local_len().max(1))) {
            for run in self.runs(0..self.global_len) {
                vector[run.global].copy_from_slice(&local[run.local]);
            }
        }
        whole
    }
}
