//! Cuts one table's update into ranges of rows for several threads. Each row's steps keep their order and their
//! random bits, so the result does not depend on the cuts.

use std::borrow::Cow;
use std::ops::Range;

use halfstep_kernels::embedding::{BagSlice, Trainable};

use crate::batch::Entries;

/// A smaller table stays in one core's cache, and passing it between cores costs more than they gain.
const SMALLEST_CUT_TABLE: usize = 8 << 20;
const FEWEST_ENTRIES: usize = 2048;

/// Cuts `table` into at most `most` ranges with about the same number of entries.
pub(crate) fn cut<'a>(
    table: Trainable<'a>,
    entries: &Entries,
    most: usize,
) -> Vec<(Range<u32>, Trainable<'a>)> {
    let view = table.rows.view();
    let is_large = view.bytes().len() >= SMALLEST_CUT_TABLE;
    let count = if is_large { most.min(entries.rows.len() / FEWEST_ENTRIES) } else { 1 };
    let (mut range, mut rest, mut pieces) = (0..view.count() as u32, table, Vec::new());
    if count > 1 {
        let mut sample: Vec<u32> =
            entries.rows.iter().copied().step_by((entries.rows.len() / (128 * count)) | 1).collect();
        sample.sort_unstable();
        for end in (1..count).map(|piece| sample[piece * sample.len() / count]) {
            let (piece, after) = rest.split_at((end - range.start) as usize);
            pieces.push((range.start..end, piece));
            (range.start, rest) = (end, after);
        }
    }
    pieces.push((range, rest));
    pieces
}

/// Some of a table's entries. Every bag is kept, even if empty.
pub(crate) struct Share<'a> {
    rows: Cow<'a, [u32]>,
    bounds: Cow<'a, [u32]>,
    pub(crate) weights: Option<Cow<'a, [f32]>>,
    /// Each entry's place among those of the whole table, unless it is that one.
    pub(crate) places: Option<Vec<u32>>,
}

impl<'a> Share<'a> {
    pub(crate) fn whole(entries: &'a Entries) -> Self {
        let weights = entries.weights.as_deref().map(Cow::Borrowed);
        Self { rows: (&entries.rows).into(), bounds: (&entries.bounds).into(), weights, places: None }
    }

    /// The entries whose rows lie in `range`, counted from its start.
    pub(crate) fn within(entries: &Entries, range: Range<u32>) -> Self {
        let (mut places, mut bounds, mut kept) = (vec![0; entries.rows.len() + 1], vec![0], 0);
        for bag in entries.bags().entries() {
            // Without a branch, which would be mispredicted half the time.
            for (place, row) in bag.clone().zip(&entries.rows[bag]) {
                places[kept] = place as u32;
                kept += usize::from(row.wrapping_sub(range.start) < range.end - range.start);
            }
            bounds.push(kept as u32);
        }
        places.truncate(kept);
        let rows = places.iter().map(|&place| entries.rows[place as usize] - range.start).collect();
        let weights =
            entries.weights.as_ref().map(|all| places.iter().map(|&place| all[place as usize]).collect());
        Self { rows, bounds: bounds.into(), weights, places: Some(places) }
    }

    /// Bags that were made from others.
    pub(crate) fn unweighted(rows: Vec<u32>, bounds: Vec<u32>) -> Self {
        Self { rows: rows.into(), bounds: bounds.into(), weights: None, places: None }
    }

    pub(crate) fn bags(&self) -> BagSlice<'_> {
        BagSlice { rows: &self.rows, bounds: &self.bounds }
    }
}
