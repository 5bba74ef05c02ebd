//! Cuts a table into pieces, which are ranges of rows, and deals its entries out to them.
//!
//! Each thread sorts one chunk of the entries by piece. A piece then reads its own segment of every chunk, so no
//! entry is read by more than two threads, however many there are. Each row's steps keep their order and their
//! random numbers, so the result does not depend on the cuts.

use bytemuck::{Pod, Zeroable};
use halfstep_kernels::memory::Buffer;

use crate::Error;
use crate::entries::Entries;

/// A smaller table stays in one core's cache, and passing it between cores costs more than they gain.
const SMALLEST_CUT_TABLE: usize = 8 << 20;
const FEWEST_ENTRIES_OF_PIECE: usize = 2048;
/// Rows that are sorted to find the cuts.
const SAMPLES_PER_PIECE: usize = 32;
const FEWEST_SAMPLES: usize = 512;
/// The counters in a cache line. Those of two chunks must not share one.
const COUNTERS_IN_LINE: usize = 16;

/// The number of pieces, up to `most`, into which it pays to cut a table.
pub(crate) fn count_pieces(table_bytes: usize, entries: usize, most: usize) -> usize {
    if table_bytes < SMALLEST_CUT_TABLE {
        return 1;
    }
    most.min(entries / FEWEST_ENTRIES_OF_PIECE).max(1)
}

/// An entry that has left the order of its batch.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Dealt {
    pub(crate) row: u32,
    pub(crate) bag: u32,
    /// Its place among the table's entries.
    pub(crate) place: u32,
}

/// One table's entries, by piece. There are as many chunks as pieces.
#[derive(Debug, Default)]
pub(crate) struct Partition {
    /// The first row of each piece, and then the number of rows.
    cuts: Vec<u32>,
    sample: Vec<u32>,
    chunk_len: usize,
    /// The memory of the chunks' [`Dealt`] entries.
    words: Buffer<u32>,
    /// For each chunk, where each piece's segment ends.
    ends: Buffer<u32>,
}

impl Partition {
    const WORDS_OF_ENTRY: usize = size_of::<Dealt>() / size_of::<u32>();

    pub(crate) fn reserve(&mut self, entries: usize, pieces: usize) -> Result<(), Error> {
        self.cuts.clear();
        self.cuts.reserve(pieces + 1);
        self.sample.clear();
        self.sample.reserve(count_samples(pieces));
        self.words.reserve((entries + pieces) * Self::WORDS_OF_ENTRY)?;
        Ok(self.ends.reserve(pieces * pieces.next_multiple_of(COUNTERS_IN_LINE))?)
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of::<u32>() * (self.words.len() + self.ends.len())
    }

    /// Chooses `pieces` ranges with about the same number of entries. Room must have been reserved. The pieces are
    /// ready once all the chunks that this returns have been sorted.
    pub(crate) fn cut<'a>(
        &'a mut self,
        entries: &'a Entries,
        pieces: usize,
    ) -> impl Iterator<Item = Chunk<'a>> {
        let samples = count_samples(pieces);
        let spacing = entries.rows.len() / samples;
        self.sample.clear();
        // The scatter keeps the sample from meeting the same place in every bag.
        self.sample.extend((0..samples).map(|i| entries.rows[i * spacing + i * 7919 % spacing]));
        self.sample.sort_unstable();
        self.cuts.clear();
        self.cuts.push(0);
        self.cuts.extend((1..pieces).map(|piece| self.sample[piece * samples / pieces]));
        self.cuts.push(entries.table_rows as u32);

        let chunk_len = entries.rows.len().div_ceil(pieces);
        self.chunk_len = chunk_len;
        let inner_cuts = &self.cuts[1..pieces];
        let dealt = bytemuck::cast_slice_mut(&mut self.words[..chunk_len * pieces * Self::WORDS_OF_ENTRY]);
        let ends = self.ends.chunks_mut(pieces.next_multiple_of(COUNTERS_IN_LINE));
        dealt.chunks_mut(chunk_len).zip(ends).enumerate().map(move |(index, (dealt, ends))| Chunk {
            entries,
            first: (index * chunk_len).min(entries.rows.len()),
            inner_cuts,
            dealt,
            ends: &mut ends[..pieces],
        })
    }

    pub(crate) fn piece(&self, index: usize) -> Piece<'_> {
        Piece { partition: self, index }
    }
}

fn count_samples(pieces: usize) -> usize {
    FEWEST_SAMPLES.max(SAMPLES_PER_PIECE * pieces)
}

/// Consecutive entries, which one thread sorts.
pub(crate) struct Chunk<'a> {
    entries: &'a Entries,
    first: usize,
    /// The first row of each piece but the first.
    inner_cuts: &'a [u32],
    dealt: &'a mut [Dealt],
    ends: &'a mut [u32],
}

impl Chunk<'_> {
    /// A counting sort by piece.
    pub(crate) fn sort(self) {
        let Entries { rows, bounds, .. } = self.entries;
        let end = rows.len().min(self.first + self.dealt.len());
        let piece_of = |row: u32| self.inner_cuts.partition_point(|&cut| cut <= row);
        self.ends.fill(0);
        for &row in &rows[self.first..end] {
            self.ends[piece_of(row)] += 1;
        }
        counts_to_starts(self.ends);

        let mut bag = bounds.partition_point(|&bound| bound as usize <= self.first) - 1;
        let mut start = self.first;
        while start < end {
            let stop = end.min(bounds[bag + 1] as usize);
            for (place, &row) in (start..).zip(&rows[start..stop]) {
                let next = &mut self.ends[piece_of(row)];
                self.dealt[*next as usize] = Dealt { row, bag: bag as u32, place: place as u32 };
                *next += 1;
            }
            start = stop;
            bag += 1;
        }
    }
}

/// Replaces each count by the sum of those before it.
pub(crate) fn counts_to_starts(counts: &mut [u32]) {
    let mut start = 0;
    for count in counts {
        start += std::mem::replace(count, start);
    }
}

/// A range of rows, with its entries.
#[derive(Clone, Copy)]
pub(crate) struct Piece<'a> {
    partition: &'a Partition,
    index: usize,
}

impl<'a> Piece<'a> {
    pub(crate) fn first_row(self) -> u32 {
        self.partition.cuts[self.index]
    }

    /// The number of rows in the range.
    pub(crate) fn rows(self) -> usize {
        (self.partition.cuts[self.index + 1] - self.first_row()) as usize
    }

    /// The number of entries.
    pub(crate) fn len(self) -> usize {
        self.segments().map(<[Dealt]>::len).sum()
    }

    /// The entries, in the order of the batch.
    pub(crate) fn segments(self) -> impl Iterator<Item = &'a [Dealt]> {
        let Partition { cuts, chunk_len, words, ends, .. } = self.partition;
        let pieces = cuts.len() - 1;
        let dealt: &[Dealt] = bytemuck::cast_slice(&words[..chunk_len * pieces * Partition::WORDS_OF_ENTRY]);
        let ends = ends.chunks(pieces.next_multiple_of(COUNTERS_IN_LINE));
        dealt.chunks(*chunk_len).zip(ends).map(move |(chunk, ends)| {
            let start = if self.index == 0 { 0 } else { ends[self.index - 1] };
            &chunk[start as usize..ends[self.index] as usize]
        })
    }
}
