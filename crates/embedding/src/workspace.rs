//! The scratch of updates.

use std::mem;
use std::sync::{Mutex, MutexGuard, PoisonError};

use halfstep_kernels::memory::{Arena, Buffer};

use crate::partition::{Partition, count_pieces};
use crate::task::Task;
use crate::{Error, TableSpec};

/// The scratch of updates, in proportion to their batch. It grows as needed, and is worth keeping between them.
#[derive(Debug, Default)]
pub struct Workspace {
    /// The mean square of each bag's gradient, table after table.
    pub(crate) mean_squares: Buffer<f32>,
    /// One for each whole table that is being updated at any time.
    pub(crate) for_whole_tables: Vec<Buffer<u8>>,
    /// One for each table. It stays empty unless that table is cut.
    pub(crate) for_pieces: Vec<PieceScratch>,
}

/// The scratch that all pieces of one table share.
#[derive(Debug, Default)]
pub(crate) struct PieceScratch {
    /// The number of pieces in the current update.
    pub(crate) pieces: usize,
    pub(crate) partition: Partition,
    /// The gradient of each bag's sum, unless the caller's gradient is that.
    pub(crate) gradient: Buffer<f32>,
    /// Each piece takes a part in proportion to its entries.
    pub(crate) lists: Buffer<u8>,
}

/// What one table has in a batch.
#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub(crate) entries: usize,
    pub(crate) bags: usize,
    pub(crate) dim: usize,
}

impl Load {
    /// With a margin, since batches differ a little from step to step.
    fn padded_entries(self) -> usize {
        self.entries.next_multiple_of(self.entries.next_power_of_two().div_ceil(8))
    }
}

impl Workspace {
    /// Makes room to update one `table` on `threads`, from up to so many entries in so many bags.
    pub fn reserve(
        &mut self,
        threads: usize,
        table: &TableSpec,
        entries: usize,
        bags: usize,
    ) -> Result<(), Error> {
        let load = Load { entries, bags, dim: table.dim };
        self.reserve_for_tables(1, bags)?;
        self.reserve_whole(1, load)?;
        let table_bytes = table.rows.saturating_mul(table.dim * table.format.bytes());
        self.for_pieces[0].reserve(count_pieces(table_bytes, entries, threads), load)
    }

    /// The bytes that it holds.
    pub fn bytes(&self) -> usize {
        let of_whole_tables: usize = self.for_whole_tables.iter().map(|scratch| scratch.len()).sum();
        let of_pieces: usize = self.for_pieces.iter().map(PieceScratch::bytes).sum();
        size_of_val(&*self.mean_squares) + of_whole_tables + of_pieces
    }

    /// `bags` counts those of all `tables`.
    pub(crate) fn reserve_for_tables(&mut self, tables: usize, bags: usize) -> Result<(), Error> {
        self.for_pieces.resize_with(tables.max(self.for_pieces.len()), PieceScratch::default);
        Ok(self.mean_squares.reserve(bags)?)
    }

    /// Makes room for a table that is not cut, where `at_once` such tables may be updated at the same time.
    pub(crate) fn reserve_whole(&mut self, at_once: usize, load: Load) -> Result<(), Error> {
        self.for_whole_tables.resize_with(at_once.max(self.for_whole_tables.len()), Buffer::default);
        let bytes = Task::room(load.padded_entries(), load.dim) + Arena::room::<f32>(load.bags * load.dim);
        for scratch in &mut self.for_whole_tables[..at_once] {
            scratch.reserve(bytes)?;
        }
        Ok(())
    }
}

impl PieceScratch {
    pub(crate) fn reserve(&mut self, pieces: usize, load: Load) -> Result<(), Error> {
        self.pieces = pieces;
        if !self.is_cut() {
            return Ok(());
        }
        self.partition.reserve(load.padded_entries(), pieces)?;
        self.gradient.reserve(load.bags * load.dim)?;
        // Each piece has some scratch of fixed size, and rounds its lists up to a cache line.
        let bytes = Task::room(load.padded_entries(), load.dim) + (pieces - 1) * Task::room(1, load.dim);
        Ok(self.lists.reserve(bytes)?)
    }

    pub(crate) fn is_cut(&self) -> bool {
        self.pieces > 1
    }

    fn bytes(&self) -> usize {
        self.partition.bytes() + size_of_val(&*self.gradient) + self.lists.len()
    }
}

/// Lends buffers to threads. The one that came back last goes out first, as it is still in a cache.
pub(crate) struct Lender<'a>(Mutex<Shelf<'a>>);

struct Shelf<'a> {
    buffers: &'a mut [Buffer<u8>],
    /// So many of the first `buffers` are out.
    lent: usize,
}

impl<'a> Lender<'a> {
    pub(crate) fn new(buffers: &'a mut [Buffer<u8>]) -> Self {
        Self(Mutex::new(Shelf { buffers, lent: 0 }))
    }

    /// Panics if all buffers are out.
    pub(crate) fn lend(&self, work: impl FnOnce(&mut Buffer<u8>)) {
        let mut shelf = self.shelf();
        let place = shelf.lent;
        let mut buffer = mem::take(&mut shelf.buffers[place]);
        shelf.lent += 1;
        drop(shelf);

        work(&mut buffer);

        let mut shelf = self.shelf();
        shelf.lent -= 1;
        let place = shelf.lent;
        shelf.buffers[place] = buffer;
    }

    fn shelf(&self) -> MutexGuard<'_, Shelf<'a>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
