//! A batch seen from the table's side: for each step that a row takes, the bags whose gradients make it up.
//!
//! Those lists are themselves bags, over the rows of the gradient, so the look-up kernel can add them up.

use halfstep_kernels::embedding::BagSlice;

/// A row of the table, and the bag or the entry that named it.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub(crate) struct Source {
    pub(crate) row: u32,
    pub(crate) origin: u32,
}

pub(crate) struct ByRow {
    /// The row that takes each step.
    pub(crate) rows: Vec<u32>,
    bags: Vec<u32>,
    bounds: Vec<u32>,
    /// One for each of `bags`.
    pub(crate) weights: Option<Vec<f32>>,
}

impl ByRow {
    /// One step for each entry.
    pub(crate) fn sequential(bags: BagSlice<'_>, weights: &[f32]) -> Self {
        let bounds = (0..=bags.rows.len() as u32).collect();
        Self { rows: bags.rows.to_vec(), bags: bag_of_each(bags), bounds, weights: Some(weights.to_vec()) }
    }

    /// One step for each distinct row of `sources`, whose origins are bags and whose rows are below `limit`.
    pub(crate) fn summed(sources: Vec<Source>, limit: usize) -> Self {
        let (len, sorted) = (sources.len(), sort(sources, limit));
        let (mut rows, mut bounds, mut steps) = (vec![0; len + 1], vec![0; len + 1], 0);
        let mut previous = u32::MAX;
        for (index, &Source { row, .. }) in sorted.iter().enumerate() {
            // Without a branch: what is written for a repeated row is overwritten by the next new one.
            (rows[steps], bounds[steps]) = (row, index as u32);
            (steps, previous) = (steps + usize::from(row != previous), row);
        }
        bounds[steps] = len as u32;
        rows.truncate(steps);
        bounds.truncate(steps + 1);
        Self { rows, bags: sorted.iter().map(|source| source.origin).collect(), bounds, weights: None }
    }

    /// [`Self::summed`] for entries that each have a weight.
    pub(crate) fn summed_with_weights(bags: BagSlice<'_>, weights: &[f32], limit: usize) -> Self {
        let by_entry = Self::summed(
            bags.rows.iter().zip(0..).map(|(&row, origin)| Source { row, origin }).collect(),
            limit,
        );
        let (bag_of, entries) = (bag_of_each(bags), by_entry.bags.iter().map(|&entry| entry as usize));
        let (bags, weights) = entries.map(|entry| (bag_of[entry], weights[entry])).unzip();
        Self { bags, weights: Some(weights), ..by_entry }
    }

    /// For each step, rows of the gradient.
    pub(crate) fn sources(&self) -> BagSlice<'_> {
        BagSlice { rows: &self.bags, bounds: &self.bounds }
    }
}

fn bag_of_each(bags: BagSlice<'_>) -> Vec<u32> {
    let mut bag_of = vec![0; bags.rows.len()];
    bags.entries().zip(0..).for_each(|(entries, bag)| bag_of[entries].fill(bag));
    bag_of
}

/// By row, and otherwise in the order given. A radix sort takes two or three passes at any size.
fn sort(mut sources: Vec<Source>, limit: usize) -> Vec<Source> {
    const DIGIT_BITS: u32 = 11;
    if sources.len() < 256 {
        sources.sort_by_key(|source| source.row);
        return sources;
    }
    let mut spare = vec![Source::default(); sources.len()];
    for shift in (0..limit.next_power_of_two().ilog2()).step_by(DIGIT_BITS as usize) {
        let digit = |source: &Source| (source.row >> shift) as usize % (1 << DIGIT_BITS);
        let mut starts = [0u32; 1 << DIGIT_BITS];
        sources.iter().for_each(|source| starts[digit(source)] += 1);
        starts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for source in &sources {
            let start = &mut starts[digit(source)];
            spare[*start as usize] = *source;
            *start += 1;
        }
        std::mem::swap(&mut sources, &mut spare);
    }
    sources
}
