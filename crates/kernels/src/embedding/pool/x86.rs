//! Generates the pooled look-up for x86-64. The sums of a bag stay in registers; a row that needs more than
//! there are takes several passes over the bag.

use std::mem::offset_of;
use std::ops::Range;

use iced_x86::{Code, Register};

use super::descriptor::{Arguments, Pool};
use crate::embedding::Format;
use crate::embedding::bags::RawBags;
use crate::embedding::x86::{END, ENTRY, GIVEN, ROW, VALUES};
use crate::jit::x86::{Assembler, Vector, at, emit, indexed, ops};

/// Points at the start of the current bag, which its end follows.
const BOUND: Register = Register::R8;
const OUT: Register = Register::R9;
const WEIGHTS: Register = Register::R11;

const LOADED: Vector = Vector(0);
const SPARE: Vector = Vector(1);
const FACTOR: Vector = Vector(2);
const FIRST_SUM: usize = 3;
const MOST_SUMS: usize = 16 - FIRST_SUM;

pub(super) fn generate(pool: Pool) -> Option<Vec<u8>> {
    let mut asm = Assembler::new(pool.isa)?;
    asm.expect_rows_of(pool.columns);
    emit!(asm, Code::Mov_r64_rm64, OUT, at(GIVEN, offset_of!(Arguments, out)));
    emit!(asm, Code::Mov_r64_rm64, WEIGHTS, at(GIVEN, offset_of!(Arguments, weights)));
    let vectors = pool.columns.div_ceil(asm.lanes());
    let width = vectors.div_ceil(vectors.div_ceil(MOST_SUMS)) * asm.lanes();
    asm.begin_kernel(pool.layout, offset_of!(Arguments, table));
    let last_bound = at(GIVEN, offset_of!(RawBags, last_bound));
    emit!(asm, Code::Mov_r64_rm64, BOUND, at(GIVEN, offset_of!(RawBags, first_bound)));
    emit!(asm, Code::Cmp_r64_rm64, BOUND, last_bound);
    let if_no_bags = asm.jump_forward(Code::Jae_rel32_64);

    let next_bag = asm.here();
    emit!(asm, Code::Mov_r32_rm32, Register::EDX, at(BOUND, 4));
    for first in (0..pool.columns).step_by(width) {
        pass(&mut asm, pool, first..pool.columns.min(first + width));
    }
    emit!(asm, Code::Add_r64_rm64, OUT, at(GIVEN, offset_of!(Arguments, out_stride_bytes)));
    asm.advance(BOUND, 4);
    emit!(asm, Code::Cmp_r64_rm64, BOUND, last_bound);
    asm.jump_back(Code::Jb_rel32_64, next_bag);
    asm.land(if_no_bags);
    asm.end_kernel();
    Some(asm.finish())
}

fn pass(asm: &mut Assembler, pool: Pool, columns: Range<usize>) {
    let layout = pool.layout;
    let lanes = asm.lanes();
    let size = pool.layout.format.bytes();
    // Each sum, with its first column and its number of columns.
    let sums: Vec<_> = (FIRST_SUM..)
        .zip(columns.clone().step_by(lanes))
        .map(|(register, column)| (Vector(register), column, lanes.min(columns.end - column)))
        .collect();
    sums.iter().for_each(|&(sum, ..)| emit!(asm, ops::XOR, sum, sum, sum));

    rewind(asm);
    emit!(asm, Code::Cmp_r64_rm64, ENTRY, END);
    let if_empty = asm.jump_forward(Code::Jae_rel32_64);
    let next_entry = asm.here();
    prefetch(asm, pool, &columns);
    asm.load_row(0);
    asm.locate_values(layout);
    if pool.weighted {
        emit!(asm, ops::BROADCAST_32, FACTOR, indexed(WEIGHTS, ENTRY, 4, 0));
    }
    for &(sum, column, count) in &sums {
        let mut values = at(VALUES, column * size);
        // A whole vector of `f32` is read by the instruction that adds it.
        if layout.format != Format::F32 || count < lanes {
            asm.load_values(layout, LOADED, values, count, SPARE);
            values = LOADED.into();
        }
        if pool.weighted {
            emit!(asm, ops::FMA_F32, sum, FACTOR, values);
        } else {
            emit!(asm, ops::ADD_F32, sum, sum, values);
        }
    }
    asm.advance(ENTRY, 1);
    emit!(asm, Code::Cmp_r64_rm64, ENTRY, END);
    asm.jump_back(Code::Jb_rel32_64, next_entry);
    asm.land(if_empty);

    if pool.mean {
        reciprocal_of_length(asm);
        sums.iter().for_each(|&(sum, ..)| emit!(asm, ops::MULTIPLY_F32, sum, sum, FACTOR));
    }
    sums.iter().for_each(|&(sum, column, count)| asm.store_some(at(OUT, column * 4), sum, (count, 4)));
}

/// Fetches the lines of a later row that start in this pass's columns. Sharing a row's lines among the passes keeps
/// memory busy during all of them.
fn prefetch(asm: &mut Assembler, pool: Pool, columns: &Range<usize>) {
    let layout = pool.layout;
    let size = layout.format.bytes();
    let mut offsets = asm.prefetch_offsets(pool.columns, size, layout.straddles);
    offsets.retain(|offset| columns.contains(&(offset / size).min(pool.columns - 1)));
    if layout.distance == 0 || offsets.is_empty() {
        return;
    }
    let if_none = asm.load_row_ahead(layout);
    asm.locate_values(layout);
    for offset in offsets {
        asm.prefetch(layout.to_second_level, at(VALUES, offset));
    }
    asm.land(if_none);
}

/// Sets `ENTRY` to the first of the bag.
fn rewind(asm: &mut Assembler) {
    emit!(asm, Code::Mov_r32_rm32, Register::ECX, at(BOUND, 0));
}

/// Sets `FACTOR` to 1 / max(length, 1).
fn reciprocal_of_length(asm: &mut Assembler) {
    let one = SPARE.xmm();
    let factor = FACTOR.xmm();
    asm.constant(SPARE, 1f32.to_bits());
    rewind(asm);
    emit!(asm, Code::Mov_r64_rm64, ROW, END);
    emit!(asm, Code::Sub_r64_rm64, ROW, ENTRY);
    emit!(asm, Code::VEX_Vcvtsi2ss_xmm_xmm_rm64, factor, one, ROW);
    emit!(asm, Code::VEX_Vmaxss_xmm_xmm_xmmm32, factor, factor, one);
    emit!(asm, Code::VEX_Vdivss_xmm_xmm_xmmm32, factor, one, factor);
    emit!(asm, ops::BROADCAST_LOWEST, FACTOR, factor);
}
