//! What the NEON generators of both kernels share: the walk over bags and entries, prefetching, and loading rows.

use std::mem::offset_of;

use super::Format;
use super::bags::RawBags;
use super::layout::Layout;
use crate::jit::arm::{Assembler, Condition, Forward, Label, SCRATCH, V, X, ops};

/// The address of the kernel's arguments.
pub(super) const GIVEN: X = X(0);
const ROWS: X = X(1);
const BOUND: X = X(2);
const LAST_BOUND: X = X(3);
const LAST_ENTRY: X = X(4);
const TABLE: X = X(5);
const ROW_BYTES: X = X(6);
/// The current entry, and the end of its bag.
pub(super) const ENTRY: X = X(7);
pub(super) const END: X = X(8);
/// The row of the current entry, or of the one that is being prefetched, and where its values are.
pub(super) const ROW: X = X(9);
pub(super) const VALUES: X = X(10);

/// 32-bit values in a vector.
pub(super) const LANES: usize = 4;
/// Beyond this many bytes of a row, the hardware's prefetcher has taken over.
const PREFETCHED: usize = 1024;

/// A loop whose body is being emitted.
#[must_use]
pub(super) struct OpenLoop(pub(super) Forward, pub(super) Label);

impl Assembler {
    /// Loads the argument at the offset `field`.
    pub(super) fn argument(&mut self, to: X, field: usize) {
        self.load_integer(to, 8, GIVEN, field);
    }

    /// Opens a loop over the bags, in which [`END`] is set.
    pub(super) fn begin_bags(&mut self, layout: Layout, table_field: usize) -> OpenLoop {
        self.argument(ROWS, offset_of!(RawBags, rows));
        self.argument(BOUND, offset_of!(RawBags, first_bound));
        self.argument(LAST_BOUND, offset_of!(RawBags, last_bound));
        self.argument(LAST_ENTRY, offset_of!(RawBags, last_entry));
        self.argument(TABLE, table_field);
        self.set(ROW_BYTES, layout.dim * layout.format.bytes());
        self.compare(BOUND, LAST_BOUND);
        let open = OpenLoop(self.jump_forward(Condition::AtLeast), self.here());
        self.load_integer(END, 4, BOUND, 4);
        open
    }

    /// Moves `pointer` on by the argument at `stride_field`, and goes to the next bag.
    pub(super) fn end_bags(&mut self, open: OpenLoop, pointer: X, stride_field: usize) {
        self.argument(SCRATCH, stride_field);
        self.add(pointer, pointer, SCRATCH, 0);
        self.advance(BOUND, 4);
        self.close(open, BOUND, LAST_BOUND);
    }

    /// Sets [`ENTRY`] to the first of the bag.
    pub(super) fn rewind(&mut self) {
        self.load_integer(ENTRY, 4, BOUND, 0);
    }

    /// Starts on the entries of the bag, and returns the jump past them if there are none.
    pub(super) fn begin_entries(&mut self) -> Forward {
        self.rewind();
        self.compare(ENTRY, END);
        self.jump_forward(Condition::AtLeast)
    }

    pub(super) fn end_entries(&mut self, open: OpenLoop) {
        self.advance(ENTRY, 1);
        self.close(open, ENTRY, END);
    }

    fn close(&mut self, OpenLoop(skip, top): OpenLoop, counter: X, end: X) {
        self.compare(counter, end);
        self.jump_back(Condition::Below, top);
        self.land(skip);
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

    /// Fills a vector with the current entry's value in the array whose address is the argument at `field`.
    pub(super) fn broadcast_of_entry(&mut self, to: V, field: usize) {
        self.argument(SCRATCH, field);
        self.add(SCRATCH, SCRATCH, ENTRY, 2);
        self.broadcast(to, SCRATCH);
    }

    pub(super) fn prefetch_row(&mut self, layout: Layout, row: X, bytes: usize, straddles: bool) {
        let bytes = bytes.min(PREFETCHED);
        for offset in (0..bytes).step_by(64).chain(straddles.then_some((bytes - 1).next_multiple_of(8))) {
            self.prefetch(layout.to_second_level, row, offset);
        }
    }

    /// Loads `count` values of the current row as `f32`, from the column `first` on. Changes `spare`.
    pub(super) fn load_values(&mut self, format: Format, to: V, (first, count): (usize, usize), spare: V) {
        self.load_some(to, (count, format.bytes()), (VALUES, first * format.bytes()), spare);
        match format {
            Format::F32 => {}
            Format::F16 => self.unary(ops::F16_TO_F32, to, to),
            Format::Bf16 => self.unary(ops::BF16_TO_F32, to, to),
        }
    }
}
