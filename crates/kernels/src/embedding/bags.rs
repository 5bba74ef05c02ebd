//! Bags of rows, in the one form that the kernels take.

use std::ops::Range;

use crate::Cpu;

/// Bag `i` holds the entries from `bounds[i]` up to `bounds[i + 1]`. Entries outside all bags are only prefetched.
#[derive(Clone, Copy, Debug)]
pub struct BagSlice<'a> {
    /// The row of each entry.
    pub rows: &'a [u32],
    /// One more than there are bags.
    pub bounds: &'a [u32],
}

impl<'a> BagSlice<'a> {
    /// The number of bags.
    pub fn count(self) -> usize {
        self.bounds.len() - 1
    }

    /// Some of the bags.
    pub fn part(self, bags: Range<usize>) -> Self {
        Self { bounds: &self.bounds[bags.start..=bags.end], ..self }
    }

    /// The entries of each bag.
    pub fn entries(self) -> impl Iterator<Item = Range<usize>> + 'a {
        self.bounds.windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
    }

    /// Panics unless every bag lies within `rows`, and names only rows below `limit`. Generated code relies on it.
    pub(super) fn assert_within(self, cpu: Cpu, limit: usize) {
        let descends = cpu.vectorized(
            #[inline(always)]
            || self.bounds.iter().zip(&self.bounds[1..]).fold(false, |any, (a, b)| any | (a > b)),
        );
        assert!(!descends, "a bag ends before it starts");
        assert_rows_below(
            cpu,
            &self.rows[self.bounds[0] as usize..self.bounds[self.count()] as usize],
            limit,
        );
    }

    pub(super) fn raw(self) -> RawBags {
        RawBags {
            entries: RawEntries::of(self.rows),
            first_bound: self.bounds.as_ptr(),
            last_bound: &self.bounds[self.count()],
        }
    }
}

/// Panics unless all `rows` are below `limit`.
pub(super) fn assert_rows_below(cpu: Cpu, rows: &[u32], limit: usize) {
    let highest = cpu.vectorized(
        #[inline(always)]
        || rows.iter().fold(0, |highest, &row| row.max(highest)),
    );
    assert!(rows.is_empty() || (highest as usize) < limit, "a row is outside the table");
}

/// The row of each entry, as generated code reads it. It comes first in every kernel's arguments.
#[repr(C)]
pub(super) struct RawEntries {
    pub(super) rows: *const u32,
    pub(super) last_entry: usize,
}

impl RawEntries {
    pub(super) fn of(rows: &[u32]) -> Self {
        Self { rows: rows.as_ptr(), last_entry: rows.len().saturating_sub(1) }
    }
}

/// [`BagSlice`] as generated code reads it. It comes first in the arguments of a look-up.
#[repr(C)]
pub(super) struct RawBags {
    pub(super) entries: RawEntries,
    pub(super) first_bound: *const u32,
    pub(super) last_bound: *const u32,
}
