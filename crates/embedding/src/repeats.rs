//! Tells the rows that stand in a batch once from those that may stand in it more often.
//!
//! The first kind need no sum, and so no sorting: in a large table that is most of them.

use halfstep_kernels::embedding::{Run, Runs};
use halfstep_kernels::memory::Arena;

use crate::by_row::Source;

/// Each has two bits: whether a row hit it, and whether one hit it again. With a word for each entry, about one
/// single row in sixteen shares its slot and is sorted needlessly.
const SLOTS_IN_WORD: u32 = 16;

/// The most bytes that [`split`] takes for each entry.
pub(crate) const ENTRY_BYTES: usize = 3 * size_of::<u32>() + size_of::<Run>() + size_of::<Source>();

/// Splits entries into those whose row stands once, and all others.
pub(crate) fn split<'a>(all: Runs<'_>, arena: &mut Arena<'a>) -> (Runs<'a>, &'a mut [Source]) {
    let words = arena.take::<u32>(all.rows.len().next_power_of_two());
    words.fill(0);
    for &row in all.rows {
        let (word, hit) = slot(row, words.len());
        words[word] |= (words[word] & hit) << 1 | hit;
    }

    let singles = arena.take(all.rows.len() + 1);
    let runs = arena.take(all.runs.len());
    let others = arena.take(all.rows.len() + 1);
    let mut single_count = 0;
    let mut run_count = 0;
    let mut other_count = 0;
    for (entries, run) in all.entries() {
        let singles_before = single_count;
        // Without a branch: each row is written to both lists, and stays in one.
        for &row in &all.rows[entries] {
            let (word, hit) = slot(row, words.len());
            let repeats = usize::from(words[word] & hit << 1 != 0);
            singles[single_count] = row;
            others[other_count] = Source { row, origin: run.origin };
            single_count += 1 - repeats;
            other_count += repeats;
        }
        runs[run_count] = Run { end: single_count as u32, ..run };
        run_count += usize::from(single_count > singles_before);
    }
    (Runs { rows: &singles[..single_count], runs: &runs[..run_count] }, &mut others[..other_count])
}

/// A row's word among a power of two of them, and its first bit there.
#[inline(always)]
fn slot(row: u32, words: usize) -> (usize, u32) {
    ((row / SLOTS_IN_WORD) as usize & (words - 1), 1 << (row % SLOTS_IN_WORD * 2))
}
