//! The entries of an update, grouped by their gradient.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::Cpu;
use crate::embedding::bags::assert_rows_below;

/// Consecutive entries that have the same gradient, such as those of one bag. A run is never empty.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Run {
    /// The entry after the run's last. The next run starts there, and the first starts at zero.
    pub end: u32,
    /// The run's row of the gradient.
    pub origin: u32,
    /// That row's [sum of squares](super::sums_of_squares) over its length,
    /// if the step [needs it](super::Step::needs_mean_squares).
    pub mean_square: f32,
}

/// Entries in runs. Those after the last run are only prefetched.
#[derive(Clone, Copy, Debug)]
pub struct Runs<'a> {
    /// The table's row for each entry.
    pub rows: &'a [u32],
    /// In the order of their entries.
    pub runs: &'a [Run],
}

impl<'a> Runs<'a> {
    /// Each run, after its entries.
    pub fn entries(self) -> impl Iterator<Item = (Range<usize>, Run)> + 'a {
        self.runs.iter().scan(0, |start, &run| {
            let entries = *start..run.end as usize;
            *start = entries.end;
            Some((entries, run))
        })
    }

    /// Panics unless each run has entries, and names rows that the table and the gradient have. Generated code
    /// relies on it.
    pub(super) fn assert_within(self, cpu: Cpu, table_rows: usize, gradient_rows: usize) {
        let Some(last) = self.runs.last() else { return };
        let first = &self.runs[0];
        let is_valid = |start: u32, run: &Run| (run.end > start) & ((run.origin as usize) < gradient_rows);
        let pairs = self.runs.iter().zip(&self.runs[1..]);
        let are_valid = pairs.fold(is_valid(0, first), |all, (before, run)| all & is_valid(before.end, run));
        assert!(are_valid, "a run is empty, or outside the gradient");
        assert_rows_below(cpu, &self.rows[..last.end as usize], table_rows);
    }
}
