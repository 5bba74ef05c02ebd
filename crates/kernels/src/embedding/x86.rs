//! What the x86 generators of both kernels share: finding, prefetching and loading the row of an entry.

use std::mem::offset_of;

use iced_x86::{Code, Register};

use super::Format;
use super::bags::RawEntries;
use super::layout::Layout;
use crate::jit::x86::{ARGUMENTS, Assembler, Forward, Operand, Vector, at, emit, indexed, ops};

/// The address of the kernel's arguments.
pub(super) const GIVEN: Register = ARGUMENTS[0];
const ROWS: Register = Register::RSI;
/// The current entry, and the end of its bag or run.
pub(super) const ENTRY: Register = Register::RCX;
pub(super) const END: Register = Register::RDX;
/// The row of the current entry, or of the one that is being prefetched.
pub(super) const ROW: Register = Register::RAX;
/// Where that row's values are.
pub(super) const VALUES: Register = Register::R10;
const TABLE: Register = Register::R14;
/// The last entry that has another at the prefetch distance. It is negative if there is none.
const LAST_TO_PREFETCH: Register = Register::R15;
const SAVED: [Register; 2] = [TABLE, LAST_TO_PREFETCH];

/// Beyond this many bytes of a row, the hardware's prefetcher has taken over.
const PREFETCHED: usize = 1024;
const CACHE_LINE: usize = 64;
/// Entries whose pages are looked up together. A power of two.
const TRANSLATED_TOGETHER: usize = 32;

impl Assembler {
    /// Must come before any row is looked for. Saves the registers of this module that a function must preserve.
    pub(super) fn begin_kernel(&mut self, layout: Layout, table_field: usize) {
        for register in SAVED {
            emit!(self, Code::Push_r64, register);
        }
        emit!(self, Code::Mov_r64_rm64, ROWS, at(GIVEN, offset_of!(RawEntries, rows)));
        emit!(self, Code::Mov_r64_rm64, TABLE, at(GIVEN, table_field));
        emit!(self, Code::Mov_r64_rm64, LAST_TO_PREFETCH, at(GIVEN, offset_of!(RawEntries, last_entry)));
        emit!(self, Code::Sub_rm64_imm32, LAST_TO_PREFETCH, layout.distance as i32);
    }

    pub(super) fn end_kernel(&mut self) {
        for register in SAVED.into_iter().rev() {
            emit!(self, Code::Pop_r64, register);
        }
    }

    /// Sets [`ROW`] to that of the entry `distance` after the current one, which must exist.
    pub(super) fn load_row(&mut self, distance: usize) {
        emit!(self, Code::Mov_r32_rm32, Register::EAX, indexed(ROWS, ENTRY, 4, 4 * distance));
    }

    /// Sets [`ROW`] to that of the entry to prefetch. Returns the jump that is taken if there is none so far ahead.
    pub(super) fn load_row_ahead(&mut self, layout: Layout) -> Forward {
        emit!(self, Code::Cmp_r64_rm64, ENTRY, LAST_TO_PREFETCH);
        let if_none = self.jump_forward(Code::Jg_rel32_64);
        self.load_row(layout.distance);
        if_none
    }

    /// Points [`VALUES`] at [`ROW`].
    pub(super) fn locate_values(&mut self, layout: Layout) {
        emit!(self, Code::Imul_r64_rm64_imm32, VALUES, ROW, (layout.dim * layout.format.bytes()) as i32);
        emit!(self, Code::Add_r64_rm64, VALUES, TABLE);
    }

    pub(super) fn prefetch(&mut self, to_second_level: bool, address: Operand) {
        emit!(self, if to_second_level { Code::Prefetcht2_m8 } else { Code::Prefetcht0_m8 }, address);
    }

    /// Now and then, fetches the first lines of many rows that are still beyond the prefetch distance.
    ///
    /// A prefetch cannot retire before its address is translated, which in a large table, and above all in a
    /// virtual machine, takes a walk through the page tables. Where a row has many instructions, too few rows are
    /// in flight for those walks to overlap. In a burst of prefetches they do.
    pub(super) fn translate_ahead(&mut self, layout: Layout) {
        let first = layout.distance + TRANSLATED_TOGETHER;
        emit!(self, Code::Test_rm32_imm32, Register::ECX, TRANSLATED_TOGETHER as i32 - 1);
        let if_not_due = self.jump_forward(Code::Jne_rel32_64);
        emit!(self, Code::Lea_r64_m, ROW, at(ENTRY, first + TRANSLATED_TOGETHER));
        emit!(self, Code::Cmp_r64_rm64, ROW, at(GIVEN, offset_of!(RawEntries, last_entry)));
        let if_too_few = self.jump_forward(Code::Ja_rel32_64);
        for distance in first..first + TRANSLATED_TOGETHER {
            self.load_row(distance);
            self.locate_values(layout);
            self.prefetch(layout.to_second_level, at(VALUES, 0));
        }
        self.land(if_not_due);
        self.land(if_too_few);
    }

    /// The offsets at which to prefetch `count` values of `size` bytes.
    pub(super) fn prefetch_offsets(&self, count: usize, size: usize, straddles: bool) -> Vec<usize> {
        let bytes = self.reach(count, size).min(PREFETCHED);
        let mut offsets: Vec<usize> = (0..bytes).step_by(CACHE_LINE).collect();
        if straddles {
            offsets.push(bytes - 1);
        }
        offsets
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
