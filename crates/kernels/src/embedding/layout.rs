//! What a kernel needs to know of a table, and how it fetches rows ahead of their turn.

use std::fmt;

use super::{Format, Rows};
use crate::Cpu;
use crate::cpu::Prefetch;

/// A larger table is taken to lie in main memory, and a smaller one in the last-level cache.
const CACHED_BYTES: usize = 16 << 20;
const FROM_CACHE: Prefetch = Prefetch { lines_ahead: 96, to_second_level: false };

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    pub(super) format: Format,
    pub(super) dim: usize,
    /// Whether a row can reach into one more cache line than its size needs.
    pub(super) straddles: bool,
    /// Entries between a row's prefetch and its use. Zero for no prefetching.
    pub(super) distance: usize,
    /// Whether rows are fetched into the second-level cache only.
    pub(super) to_second_level: bool,
    /// Whether the table is taken to lie in main memory.
    pub(super) is_in_memory: bool,
}

impl Layout {
    /// By default the distance follows the row's size, and a table within the core's own cache gets none.
    pub(super) fn of(cpu: Cpu, rows: Rows<'_>, distance: Option<u8>) -> Self {
        let bytes = rows.row_bytes();
        let total = rows.whole_bytes;
        let straddles =
            !(rows.bytes.as_ptr().addr() | bytes).is_multiple_of(bytes.next_power_of_two().min(64));
        let is_in_memory = total > CACHED_BYTES;
        let prefetch = if is_in_memory { cpu.memory_prefetch() } else { FROM_CACHE };
        // One more line holds the row's state, or its end.
        let lines_of_row = bytes.div_ceil(64) + 1;
        let usual = if total <= cpu.l2_bytes() { 0 } else { (prefetch.lines_ahead / lines_of_row).max(4) };
        Self {
            format: rows.format(),
            dim: rows.dim(),
            straddles,
            distance: distance.map_or(usual, usize::from),
            to_second_level: prefetch.to_second_level,
            is_in_memory,
        }
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let alignment = if self.straddles { "unaligned" } else { "aligned" };
        let place = if self.is_in_memory { "far" } else { "near" };
        write!(f, "{}x{}-{alignment}-{place}{}", self.format, self.dim, self.distance)
    }
}
