//! The distinct cells of a column, in a hash table whose slots can be fetched ahead of their turn.
//!
//! With the standard map and a list of counts beside it, each cell waited for memory three times.

use bytemuck::{Pod, Zeroable};
use halfstep_io::records::room;
use halfstep_kernels::memory::{Buffer, MemoryError};
use halfstep_kernels::vector::prefetch;

/// One distinct cell.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    pub(super) hash: u64,
    /// The training rows of each class.
    pub(super) counts: [u64; 2],
    /// NaN for a missing value, and infinite for a word. For a feature of libsvm or libffm, the size of its largest
    /// value.
    pub(super) number: f32,
    /// One more than its token, or zero in an empty slot.
    ordinal: u32,
}

impl Entry {
    /// The number of entries that were met before it.
    pub(super) fn token(&self) -> u32 {
        self.ordinal - 1
    }

    pub(super) fn count(&self) -> u64 {
        self.counts[0] + self.counts[1]
    }
}

/// Open addressing, at most half full.
#[derive(Default)]
pub(super) struct Entries {
    slots: Buffer<Entry>,
    len: usize,
}

impl Default for Entry {
    fn default() -> Self {
        Self::zeroed()
    }
}

impl Entries {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn prefetch(&self, hash: u64) {
        prefetch(self.slots.get(self.home(hash)).map_or(&[], std::slice::from_ref));
    }

    #[inline]
    pub(super) fn get(&mut self, hash: u64) -> Option<&mut Entry> {
        let slot = self.find(hash)?;
        Some(&mut self.slots[slot]).filter(|entry| entry.ordinal > 0)
    }

    /// Makes room for `more` entries.
    pub(super) fn reserve(&mut self, more: usize) -> Result<(), MemoryError> {
        let needed = 2 * (self.len + more);
        if needed <= self.slots.len() {
            return Ok(());
        }
        let larger = Buffer::zeros(needed.next_power_of_two().max(16), 1)?;
        room::require(0)?;
        let old = std::mem::replace(&mut self.slots, larger);
        for &entry in old.iter().filter(|entry| entry.ordinal > 0) {
            self.place(entry);
        }
        Ok(())
    }

    /// Adds one that is not there yet.
    pub(super) fn insert(&mut self, hash: u64, number: f32) -> Result<(), MemoryError> {
        self.reserve(1)?;
        self.len += 1;
        self.place(Entry { hash, counts: [0; 2], number, ordinal: self.len as u32 });
        Ok(())
    }

    /// By their tokens.
    pub(super) fn in_order(&self) -> Result<Vec<Entry>, MemoryError> {
        let mut all = room::zeros(self.len)?;
        self.slots
            .iter()
            .filter(|entry| entry.ordinal > 0)
            .for_each(|&entry| all[entry.token() as usize] = entry);
        Ok(all)
    }

    fn place(&mut self, entry: Entry) {
        let slot = self.find(entry.hash).expect("it has room");
        self.slots[slot] = entry;
    }

    /// The slot that has `hash` or would get it, if there are any slots.
    #[inline]
    fn find(&self, hash: u64) -> Option<usize> {
        let (slots, mut slot) = (&self.slots[..], self.home(hash));
        while slots.get(slot)?.hash != hash && slots[slot].ordinal > 0 {
            slot = (slot + 1) & (slots.len() - 1);
        }
        Some(slot)
    }

    #[inline]
    fn home(&self, hash: u64) -> usize {
        hash as usize & self.slots.len().wrapping_sub(1)
    }
}
