//! Cuts one table's update into ranges of rows for several threads. Each row's steps keep their order and their
//! random bits, so the result does not depend on the cuts.

use std::ops::Range;

use halfstep_kernels::embedding::{BagSlice, Trainable};
use halfstep_kernels::memory::Arena;

use crate::batch::Entries;

/// A smaller table stays in one core's cache, and passing it between cores costs more than they gain.
const SMALLEST_CUT_TABLE: usize = 8 << 20;
const FEWEST_ENTRIES: usize = 2048;
/// Rows that are sorted to find the cuts.
const SAMPLE: usize = 512;

/// The number of ranges, up to `most`, into which it pays to cut a table.
pub(crate) fn pieces(table: &Trainable<'_>, entries: &Entries, most: usize) -> usize {
    let is_large = table.rows.view().bytes().len() >= SMALLEST_CUT_TABLE;
    if is_large { most.min(entries.rows.len() / FEWEST_ENTRIES).max(1) } else { 1 }
}

/// Cuts `table` into `count` ranges with about the same number of entries.
pub(crate) fn cut<'a>(
    table: Trainable<'a>,
    entries: &Entries,
    count: usize,
) -> impl Iterator<Item = (Range<u32>, Trainable<'a>)> + use<'a> {
    let (mut sample, rows) = ([0; SAMPLE], table.rows.view().count() as u32);
    if count > 1 {
        // The scatter keeps the sample from meeting the same place in every bag.
        let spacing = entries.rows.len() / SAMPLE;
        sample = std::array::from_fn(|i| entries.rows[i * spacing + i * 7919 % spacing]);
        sample.sort_unstable();
    }
    let (mut start, mut rest) = (0, Some(table));
    (1..=count).map_while(move |piece| {
        let end = if piece == count { rows } else { sample[piece * SAMPLE / count] };
        let (own, after) = rest.take()?.split_at((end - start) as usize);
        rest = Some(after);
        Some((std::mem::replace(&mut start, end)..end, own))
    })
}

/// Some of a table's entries. Every bag is kept, even if empty.
pub(crate) struct Share<'a> {
    pub(crate) bags: BagSlice<'a>,
    pub(crate) weights: Option<&'a [f32]>,
    /// Each entry's place among those of the whole table, unless it is that one.
    pub(crate) places: Option<&'a [u32]>,
}

impl<'a> Share<'a> {
    /// Bytes that [`Self::within`] takes.
    pub(crate) fn room(entries: usize, bags: usize) -> usize {
        3 * Arena::room::<u32>(entries + 1) + Arena::room::<u32>(bags + 1)
    }

    pub(crate) fn whole(entries: &'a Entries) -> Self {
        Self { bags: entries.bags(), weights: entries.weights.as_deref(), places: None }
    }

    /// The entries whose rows lie in `range`, counted from its start.
    pub(crate) fn within(entries: &Entries, range: Range<u32>, arena: &mut Arena<'a>) -> Self {
        let (places, bounds, mut kept) =
            (arena.take(entries.rows.len() + 1), arena.take(entries.bounds.len()), 0);
        bounds[0] = 0;
        for (bag, end) in entries.bags().entries().zip(&mut bounds[1..]) {
            // Without a branch, which would be mispredicted half the time.
            for (place, row) in bag.clone().zip(&entries.rows[bag]) {
                places[kept] = place as u32;
                kept += usize::from(row.wrapping_sub(range.start) < range.end - range.start);
            }
            *end = kept as u32;
        }
        let places = &places[..kept];
        let rows = arena.collect(places.iter().map(|&place| entries.rows[place as usize] - range.start));
        let weights = entries
            .weights
            .as_ref()
            .map(|all| &*arena.collect(places.iter().map(|&place| all[place as usize])));
        Self { bags: BagSlice { rows, bounds }, weights, places: Some(places) }
    }
}
