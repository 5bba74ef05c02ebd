//! What the x86 generators of both kernels share: the walk over bags and entries, prefetching, and loading rows.

use std::mem::offset_of;

use iced_x86::{Code, Register};

use super::Format;
use super::bags::RawBags;
use super::layout::Layout;
use crate::jit::x86::{ARGUMENTS, Assembler, Forward, Label, Operand, Vector, at, emit, indexed, ops};

/// The address of the kernel's arguments.
pub(super) const GIVEN: Register = ARGUMENTS[0];
const ROWS: Register = Register::RSI;
const BOUND: Register = Register::R8;
/// The current entry, and the end of its bag.
pub(super) const ENTRY: Register = Register::RCX;
pub(super) const END: Register = Register::RDX;
/// The row of the current entry, or of the one that is being prefetched.
pub(super) const ROW: Register = Register::RAX;
/// Where that row's values are.
pub(super) const VALUES: Register = Register::R10;

/// Beyond this many bytes of a row, the hardware's prefetcher has taken over.
const PREFETCHED: usize = 1024;

/// A loop whose body is being emitted.
#[must_use]
pub(super) struct OpenLoop(Forward, Label);

impl Assembler {
    /// Opens a loop over the bags, in which [`END`] is set.
    pub(super) fn begin_bags(&mut self) -> OpenLoop {
        emit!(self, Code::Mov_r64_rm64, ROWS, at(GIVEN, offset_of!(RawBags, rows)));
        emit!(self, Code::Mov_r64_rm64, BOUND, at(GIVEN, offset_of!(RawBags, first_bound)));
        emit!(self, Code::Cmp_r64_rm64, BOUND, at(GIVEN, offset_of!(RawBags, last_bound)));
        let open = OpenLoop(self.jump_forward(Code::Jae_rel32_64), self.here());
        emit!(self, Code::Mov_r32_rm32, Register::EDX, at(BOUND, 4));
        open
    }

    pub(super) fn end_bags(&mut self, open: OpenLoop) {
        self.advance(BOUND, 4);
        emit!(self, Code::Cmp_r64_rm64, BOUND, at(GIVEN, offset_of!(RawBags, last_bound)));
        self.close(open);
    }

    /// Sets [`ENTRY`] to the first of the bag.
    pub(super) fn rewind(&mut self) {
        emit!(self, Code::Mov_r32_rm32, Register::ECX, at(BOUND, 0));
    }

    /// Opens a loop over the entries of the bag. Code that follows, up to [`Self::repeat_from_here`], runs once
    /// if the bag is not empty.
    pub(super) fn begin_entries(&mut self) -> Forward {
        self.rewind();
        emit!(self, Code::Cmp_r64_rm64, ENTRY, END);
        self.jump_forward(Code::Jae_rel32_64)
    }

    pub(super) fn repeat_from_here(&self, if_empty: Forward) -> OpenLoop {
        OpenLoop(if_empty, self.here())
    }

    pub(super) fn end_entries(&mut self, open: OpenLoop) {
        self.advance(ENTRY, 1);
        emit!(self, Code::Cmp_r64_rm64, ENTRY, END);
        self.close(open);
    }

    fn close(&mut self, OpenLoop(skip, top): OpenLoop) {
        self.jump_back(Code::Jb_rel32_64, top);
        self.land(skip);
    }

    /// Sets [`ROW`] to that of the entry `distance` after the current one, if there is one so far ahead.
    pub(super) fn row_ahead(&mut self, distance: usize) {
        if distance == 0 {
            return emit!(self, Code::Mov_r32_rm32, Register::EAX, indexed(ROWS, ENTRY, 4, 0));
        }
        emit!(self, Code::Lea_r64_m, ROW, at(ENTRY, distance));
        emit!(self, Code::Cmp_r64_rm64, ROW, at(GIVEN, offset_of!(RawBags, last_entry)));
        emit!(self, Code::Cmova_r64_rm64, ROW, ENTRY);
        emit!(self, Code::Mov_r32_rm32, Register::EAX, indexed(ROWS, ROW, 4, 0));
    }

    /// Points `to` at [`ROW`] of the array whose address is the argument at `field`.
    pub(super) fn locate(&mut self, to: Register, field: usize, row_bytes: usize) {
        emit!(self, Code::Imul_r64_rm64_imm32, to, ROW, row_bytes as i32);
        emit!(self, Code::Add_r64_rm64, to, at(GIVEN, field));
    }

    pub(super) fn prefetch(&mut self, layout: Layout, address: Operand) {
        emit!(self, if layout.to_second_level { Code::Prefetcht2_m8 } else { Code::Prefetcht0_m8 }, address);
    }

    /// Fetches `count` values of `size` bytes.
    pub(super) fn prefetch_row(
        &mut self,
        layout: Layout,
        row: Register,
        (count, size): (usize, usize),
        straddles: bool,
    ) {
        let bytes = self.reach(count, size).min(PREFETCHED);
        for offset in (0..bytes).step_by(64).chain(straddles.then_some(bytes - 1)) {
            self.prefetch(layout, at(row, offset));
        }
    }

    /// Loads `count` values of a row as `f32`. Changes `spare`.
    pub(super) fn load_values(
        &mut self,
        layout: Layout,
        to: Vector,
        from: Operand,
        count: usize,
        spare: Vector,
    ) {
        let op = match layout.format {
            Format::F32 => ops::LOAD,
            Format::F16 => ops::F16_TO_F32,
            Format::Bf16 => ops::U16_TO_U32,
        };
        self.load_some(op, to, from, (count, layout.format.bytes()), spare);
        if layout.format == Format::Bf16 {
            emit!(self, ops::SHIFT_LEFT_32, to, to, 16);
        }
    }
}
