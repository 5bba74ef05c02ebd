//! Tells the rows that stand in a batch once from those that may stand in it more often.
//!
//! The first kind need no sum, and so no sorting: in a large table that is most of them.

use halfstep_kernels::embedding::BagSlice;
use halfstep_kernels::memory::Arena;

use crate::by_row::Source;

/// Slots for each entry, so that about one single row in sixteen shares its slot and is sorted needlessly.
const SLOTS_PER_ENTRY: usize = 16;

/// Two bits for each slot of rows: whether it was hit, and whether it was hit again.
pub(crate) struct Repeats<'a>(&'a [u32]);

impl<'a> Repeats<'a> {
    /// Bytes that [`Self::new`] and [`Self::split`] take together.
    pub(crate) fn room(entries: usize, bags: usize) -> usize {
        Arena::room::<u32>(words_for(entries))
            + 3 * Arena::room::<u32>(entries + 1)
            + Arena::room::<u32>(bags + 1)
    }

    /// `rows` are all the entries of a table, so that the verdicts do not depend on how threads share it.
    pub(crate) fn new(rows: &[u32], arena: &mut Arena<'a>) -> Self {
        let words = arena.take(words_for(rows.len()));
        words.fill(0);
        for &row in rows {
            let (word, hit) = slot(row, words.len());
            words[word] |= (words[word] & hit) << 1 | hit;
        }
        Self(words)
    }

    /// Splits bags, whose rows count from `first_row`, into their single rows and all others.
    pub(crate) fn split(
        &self,
        bags: BagSlice<'_>,
        first_row: u32,
        arena: &mut Arena<'a>,
    ) -> (BagSlice<'a>, &'a mut [Source]) {
        let (singles, others) = (arena.take(bags.rows.len() + 1), arena.take(bags.rows.len() + 1));
        let (bounds, mut single_count, mut other_count) = (arena.take(bags.bounds.len()), 0, 0);
        bounds[0] = 0;
        for ((entries, bag), end) in bags.entries().zip(0..).zip(&mut bounds[1..]) {
            // Without a branch: each row is written to both lists, and stays in one.
            for &row in &bags.rows[entries] {
                let (word, hit) = slot(first_row + row, self.0.len());
                let repeats = usize::from(self.0[word] & hit << 1 != 0);
                (singles[single_count], others[other_count]) = (row, Source { row, origin: bag });
                (single_count, other_count) = (single_count + 1 - repeats, other_count + repeats);
            }
            *end = single_count as u32;
        }
        (BagSlice { rows: &singles[..single_count], bounds }, &mut others[..other_count])
    }
}

fn words_for(entries: usize) -> usize {
    (entries * SLOTS_PER_ENTRY / 16).next_power_of_two()
}

/// A row's word among a power of two of them, and its first bit there.
#[inline(always)]
fn slot(row: u32, words: usize) -> (usize, u32) {
    ((row >> 4) as usize & (words - 1), 1 << (row % 16 * 2))
}
