//! A batch seen from the table's side: for each step that a row takes, the bags whose gradients make it up.
//!
//! Those lists are themselves bags, over the rows of the gradient, so the look-up kernel can add them up.

use bytemuck::{Pod, Zeroable};
use halfstep_kernels::embedding::{BagSlice, Runs};
use halfstep_kernels::memory::Arena;

use crate::partition::counts_to_starts;

/// A row of the table, and the bag or the entry that named it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(8))]
pub(crate) struct Source {
    pub(crate) row: u32,
    pub(crate) origin: u32,
}

pub(crate) struct ByRow<'a> {
    /// The row that takes each step.
    pub(crate) rows: &'a [u32],
    /// For each step, rows of the gradient.
    pub(crate) sources: BagSlice<'a>,
    /// One for each entry of `sources`.
    pub(crate) weights: Option<&'a [f32]>,
}

impl<'a> ByRow<'a> {
    /// The most bytes that [`Self::summed`] or [`Self::sequential`] takes for each entry.
    pub(crate) const SUMMED_ENTRY_BYTES: usize = size_of::<Source>() + 3 * size_of::<u32>();
    /// What [`Self::summed_with_weights`] takes beyond that.
    pub(crate) const WEIGHTED_ENTRY_BYTES: usize = size_of::<Source>() + 3 * size_of::<u32>();

    /// One step for each entry.
    pub(crate) fn sequential(runs: Runs<'a>, weights: &'a [f32], arena: &mut Arena<'a>) -> Self {
        let bounds = arena.collect((0..runs.rows.len() + 1).map(|entry| entry as u32));
        let sources = BagSlice { rows: bag_of_each(runs, arena), bounds };
        Self { rows: runs.rows, sources, weights: Some(weights) }
    }

    /// One step for each distinct row of `sources`, whose origins are bags and whose rows are below `limit`.
    pub(crate) fn summed(sources: &'a mut [Source], limit: usize, arena: &mut Arena<'a>) -> Self {
        let sorted = sort(sources, limit, arena);
        let rows = arena.take(sorted.len() + 1);
        let bounds = arena.take(sorted.len() + 1);
        let mut steps = 0;
        let mut previous = u32::MAX;
        for (index, &Source { row, .. }) in sorted.iter().enumerate() {
            // Without a branch: what is written for a repeated row is overwritten by the next new one.
            rows[steps] = row;
            bounds[steps] = index as u32;
            steps += usize::from(row != previous);
            previous = row;
        }
        bounds[steps] = sorted.len() as u32;
        let origins = arena.collect(sorted.iter().map(|source| source.origin));
        Self {
            rows: &rows[..steps],
            sources: BagSlice { rows: origins, bounds: &bounds[..=steps] },
            weights: None,
        }
    }

    /// [`Self::summed`] for entries that each have a weight.
    pub(crate) fn summed_with_weights(
        runs: Runs<'_>,
        weights: &[f32],
        limit: usize,
        arena: &mut Arena<'a>,
    ) -> Self {
        let sources = runs.rows.iter().enumerate().map(|(entry, &row)| Source { row, origin: entry as u32 });
        let by_entry = Self::summed(arena.collect(sources), limit, arena);
        let entries = by_entry.sources.rows.iter().map(|&entry| entry as usize);
        let bag_of = bag_of_each(runs, arena);
        let bags = arena.collect(entries.clone().map(|entry| bag_of[entry]));
        let weights = arena.collect(entries.map(|entry| weights[entry]));
        Self {
            rows: by_entry.rows,
            sources: BagSlice { rows: bags, ..by_entry.sources },
            weights: Some(weights),
        }
    }
}

fn bag_of_each<'a>(runs: Runs<'_>, arena: &mut Arena<'a>) -> &'a [u32] {
    let bag_of = arena.take(runs.rows.len());
    for (entries, run) in runs.entries() {
        bag_of[entries].fill(run.origin);
    }
    bag_of
}

/// By row, and otherwise by origin, in which order they come. A radix sort takes two or three passes at any size.
fn sort<'a>(mut sources: &'a mut [Source], limit: usize, arena: &mut Arena<'a>) -> &'a [Source] {
    const DIGIT_BITS: u32 = 11;
    if sources.len() < 256 {
        sources.sort_unstable_by_key(|source| (source.row, source.origin));
        return sources;
    }
    let mut spare = arena.take(sources.len());
    let passes = limit.next_power_of_two().ilog2().div_ceil(DIGIT_BITS);
    let digit = |source: &Source, pass: u32| (source.row >> (pass * DIGIT_BITS)) as usize % (1 << DIGIT_BITS);
    let mut counts = [[0u32; 1 << DIGIT_BITS]; 3];
    for source in &*sources {
        counts[0][digit(source, 0)] += 1;
        counts[1][digit(source, 1)] += 1;
        if passes > 2 {
            counts[2][digit(source, 2)] += 1;
        }
    }
    for (pass, starts) in (0..passes).zip(&mut counts) {
        counts_to_starts(starts);
        for source in &*sources {
            let start = &mut starts[digit(source, pass)];
            spare[*start as usize] = *source;
            *start += 1;
        }
        std::mem::swap(&mut sources, &mut spare);
    }
    sources
}
