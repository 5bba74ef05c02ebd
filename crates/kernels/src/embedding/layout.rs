//! What a kernel needs to know of a table, and how it fetches rows ahead of their turn.

use std::fmt;

use super::{Format, Rows};
use crate::Cpu;

/// A larger table is taken to lie in main memory, and a smaller one in the last-level cache.
const CACHED_BYTES: usize = 16 << 20;
/// Cache lines that should be on their way at any time, from main memory and from the cache.
const LINES_AHEAD: (usize, usize) = (192, 64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    pub(super) format: Format,
    pub(super) dim: usize,
    /// Whether a row can reach into one more cache line than its size needs.
    pub(super) straddles: bool,
    /// Entries between a row's prefetch and its use. Zero for no prefetching.
    pub(super) distance: usize,
    /// Whether rows are fetched into the second-level cache only. On most cores it can wait for several times as
    /// many lines from main memory as the first.
    pub(super) to_second_level: bool,
}

impl Layout {
    /// By default the distance follows the row's size, and a table within the core's own cache gets none.
    pub(super) fn of(cpu: Cpu, rows: Rows<'_>, distance: Option<u8>) -> Self {
        let (bytes, total) = (rows.row_bytes(), rows.whole_bytes);
        let straddles =
            !(rows.bytes.as_ptr().addr() | bytes).is_multiple_of(bytes.next_power_of_two().min(64));
        let is_far = total > CACHED_BYTES;
        let lines = if is_far { LINES_AHEAD.0 } else { LINES_AHEAD.1 };
        let usual = if total <= cpu.l2_bytes() { 0 } else { (lines / (bytes.div_ceil(64) + 1)).max(4) };
        Self {
            format: rows.format(),
            dim: rows.dim(),
            straddles,
            distance: distance.map_or(usual, usize::from),
            to_second_level: is_far && !cpu.has_deep_first_level(),
        }
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let alignment = if self.straddles { "unaligned" } else { "aligned" };
        write!(
            f,
            "{}x{}-{alignment}-{}{}",
            self.format,
            self.dim,
            if self.to_second_level { "far" } else { "near" },
            self.distance
        )
    }
}
