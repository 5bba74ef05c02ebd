//! What the AArch64 generators of both kernels share: finding, prefetching and loading the row of an entry.

use std::mem::offset_of;

use super::Format;
use super::bags::RawEntries;
use super::layout::Layout;
use crate::jit::arm::{Assembler, Condition, Label, V, X, ops};

/// The address of the kernel's arguments.
pub(super) const GIVEN: X = X(0);
const ROWS: X = X(1);
const LAST_ENTRY: X = X(4);
const TABLE: X = X(5);
const ROW_BYTES: X = X(6);
/// The current entry, and the end of its bag or run.
pub(super) const ENTRY: X = X(7);
pub(super) const END: X = X(8);
/// The row of the current entry, or of the one that is being prefetched, and where its values are.
pub(super) const ROW: X = X(9);
pub(super) const VALUES: X = X(10);

/// Beyond this many bytes of a row, the hardware's prefetcher has taken over.
const PREFETCHED: usize = 1024;

/// The columns of a row that one vector holds.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    /// Counted from the pointers into the row.
    pub(super) first: usize,
    pub(super) count: usize,
}

impl Assembler {
    /// Loads the argument at the offset `field`.
    pub(super) fn argument(&mut self, to: X, field: usize) {
        self.load_integer(to, 8, GIVEN, field);
    }

    /// Must come before any row is looked for.
    pub(super) fn load_entries(&mut self, layout: Layout, table_field: usize) {
        self.argument(ROWS, offset_of!(RawEntries, rows));
        self.argument(LAST_ENTRY, offset_of!(RawEntries, last_entry));
        self.argument(TABLE, table_field);
        self.set(ROW_BYTES, layout.dim * layout.format.bytes());
    }

    /// Goes to the next entry, and back to `top` unless that is [`END`].
    pub(super) fn next_entry(&mut self, top: Label) {
        self.advance(ENTRY, 1);
        self.compare(ENTRY, END);
        self.jump_back(Condition::Below, top);
    }

    /// Sets [`ROW`] and [`VALUES`] for the entry `distance` after the current one, if there is one so far ahead.
    pub(super) fn locate(&mut self, distance: usize) {
        if distance > 0 {
            self.offset(ROW, ENTRY, distance);
            self.compare(ROW, LAST_ENTRY);
            self.replace_if(Condition::Above, ROW, ENTRY);
        }
        self.add(ROW, ROWS, if distance > 0 { ROW } else { ENTRY }, 2);
        self.load_integer(ROW, 4, ROW, 0);
        self.multiply_add(VALUES, TABLE, ROW, ROW_BYTES);
    }

    pub(super) fn prefetch_row(&mut self, layout: Layout, row: X, bytes: usize, straddles: bool) {
        let bytes = bytes.min(PREFETCHED);
        for offset in (0..bytes).step_by(64).chain(straddles.then_some((bytes - 1).next_multiple_of(8))) {
            self.prefetch(layout.to_second_level, row, offset);
        }
    }

    /// Loads some columns of the current row as `f32`. Changes `spare`.
    pub(super) fn load_values(&mut self, format: Format, to: V, Columns { first, count }: Columns, spare: V) {
        self.load_some(to, (count, format.bytes()), (VALUES, first * format.bytes()), spare);
        match format {
            Format::F32 => {}
            Format::F16 => self.unary(ops::F16_TO_F32, to, to),
            Format::Bf16 => self.unary(ops::BF16_TO_F32, to, to),
        }
    }
}
