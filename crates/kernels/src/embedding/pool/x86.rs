//! Generates the pooled look-up for x86-64. The sums of a bag stay in registers; a row that needs more than
//! there are takes several passes over the bag, of which the first fetches it whole.

use std::mem::offset_of;
use std::ops::Range;

use iced_x86::{Code, Register};

use super::{Arguments, Pool};
use crate::embedding::x86::{END, ENTRY, GIVEN, ROW, VALUES};
use crate::jit::x86::{Assembler, Vector, at, emit, indexed, ops};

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
    let bags = asm.begin_bags();
    for first in (0..pool.columns).step_by(width) {
        pass(&mut asm, pool, first..pool.columns.min(first + width));
    }
    emit!(asm, Code::Add_r64_rm64, OUT, at(GIVEN, offset_of!(Arguments, out_stride_bytes)));
    asm.end_bags(bags);
    Some(asm.finish())
}

fn pass(asm: &mut Assembler, pool: Pool, columns: Range<usize>) {
    let (layout, lanes, size) = (pool.layout, asm.lanes(), pool.layout.format.bytes());
    // Each sum, with its first column and its number of columns.
    let sums: Vec<_> = (FIRST_SUM..)
        .zip(columns.clone().step_by(lanes))
        .map(|(register, column)| (Vector(register), column, lanes.min(columns.end - column)))
        .collect();
    sums.iter().for_each(|&(sum, ..)| emit!(asm, ops::XOR, sum, sum, sum));

    let if_empty = asm.begin_entries();
    let entries = asm.repeat_from_here(if_empty);
    if columns.start == 0 && layout.distance > 0 {
        asm.row_ahead(layout.distance);
        asm.locate(VALUES, offset_of!(Arguments, table), layout.dim * size);
        asm.prefetch_row(layout, VALUES, (pool.columns, size), layout.straddles);
    }
    asm.row_ahead(0);
    asm.locate(VALUES, offset_of!(Arguments, table), layout.dim * size);
    if pool.weighted {
        emit!(asm, ops::BROADCAST_32, FACTOR, indexed(WEIGHTS, ENTRY, 4, 0));
    }
    for &(sum, column, count) in &sums {
        asm.load_values(layout, LOADED, at(VALUES, column * size), count, SPARE);
        match pool.weighted {
            true => emit!(asm, ops::FMA_F32, sum, LOADED, FACTOR),
            false => emit!(asm, ops::ADD_F32, sum, sum, LOADED),
        }
    }
    asm.end_entries(entries);

    if pool.mean {
        reciprocal_of_length(asm);
        sums.iter().for_each(|&(sum, ..)| emit!(asm, ops::MULTIPLY_F32, sum, sum, FACTOR));
    }
    sums.iter().for_each(|&(sum, column, count)| asm.store_some(at(OUT, column * 4), sum, (count, 4)));
}

/// Sets `FACTOR` to 1 / max(length, 1).
fn reciprocal_of_length(asm: &mut Assembler) {
    let (one, factor) = (SPARE.xmm(), FACTOR.xmm());
    asm.constant(SPARE, 1f32.to_bits());
    asm.rewind();
    emit!(asm, Code::Mov_r64_rm64, ROW, END);
    emit!(asm, Code::Sub_r64_rm64, ROW, ENTRY);
    emit!(asm, Code::VEX_Vcvtsi2ss_xmm_xmm_rm64, factor, one, ROW);
    emit!(asm, Code::VEX_Vmaxss_xmm_xmm_xmmm32, factor, factor, one);
    emit!(asm, Code::VEX_Vdivss_xmm_xmm_xmmm32, factor, one, factor);
    emit!(asm, ops::BROADCAST_LOWEST, FACTOR, factor);
}
