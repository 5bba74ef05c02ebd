//! Narrows a band of lanes into the cells of AMX's strips.

use bytemuck::{cast_slice, cast_slice_mut};

use super::{CELL_BYTES, OFFSET, PLACES, SIDE, STEP_BYTES};
use crate::cpu::Multiply;
use crate::number::precision::{to_bf16, to_i16};
use crate::product::scales::Scales;
use crate::product::tile::{BAND, Family, Operand};
use crate::{Cpu, MatMut, MatRef, Order, copy};

/// `source` has one contiguous row for each value along the depth, and at most [`BAND`] lanes.
pub(in crate::product) fn pack_band(
    cpu: Cpu,
    family: Family,
    operand: Operand,
    source: MatRef<'_, f32>,
    strips: &mut [u8],
) {
    let lanes = family.lanes(operand);
    let strip_bytes = family.strip_bytes(lanes, source.rows());
    let scales = Scales::new(cpu, family.multiply, source);
    let mut corrections = [0; BAND];
    if family.multiply == Multiply::AmxI16 {
        pack_i16(cpu, source, &scales.factors, strips, strip_bytes, &mut corrections);
    } else {
        pack_bf16(cpu, source, &scales.factors, strips, strip_bytes);
    }
    for (strip, first) in strips.chunks_mut(strip_bytes).zip((0..).step_by(lanes)) {
        let (steps, end) = strip.split_at_mut(family.steps(source.rows()) * STEP_BYTES);
        if operand == Operand::A {
            steps.chunks_mut(STEP_BYTES).for_each(|step| transpose(cpu, cast_slice_mut(step)));
        }
        let (own_scales, own_corrections) = end.split_at_mut(lanes * size_of::<f32>());
        own_scales.copy_from_slice(cast_slice(&scales.reciprocals[first..][..lanes]));
        if family.multiply.has_corrections() {
            own_corrections.copy_from_slice(cast_slice(&corrections[first..][..lanes]));
        }
    }
}

fn pack_bf16(
    cpu: Cpu,
    source: MatRef<'_, f32>,
    factors: &[f32; BAND],
    strips: &mut [u8],
    strip_bytes: usize,
) {
    cpu.vectorized(
        #[inline(always)]
        || {
            let mut cells = [0u32; BAND];
            for row in 0..source.rows().div_ceil(2).next_multiple_of(SIDE) {
                let [first, second] = lines(source, 2 * row);
                for lane in 0..source.columns() {
                    let low = to_bf16(first[lane] * factors[lane]);
                    let high = to_bf16(second[lane] * factors[lane]);
                    cells[lane] = u32::from(low) | u32::from(high) << 16;
                }
                for (strip, cells) in strips.chunks_mut(strip_bytes).zip(cells.as_chunks::<PLACES>().0) {
                    row_of_cells(strip, row).copy_from_slice(cells);
                }
            }
        },
    );
}

fn pack_i16(
    cpu: Cpu,
    source: MatRef<'_, f32>,
    factors: &[f32; BAND],
    strips: &mut [u8],
    strip_bytes: usize,
    corrections: &mut [u32; BAND],
) {
    cpu.vectorized(
        #[inline(always)]
        || {
            // Spare lanes hold zeros, which have the offset too.
            let mut high_bytes = [u32::from_le_bytes([(OFFSET >> 8) as u8; _]); BAND];
            let mut low_bytes = [0u32; BAND];
            for row in 0..source.rows().div_ceil(CELL_BYTES).next_multiple_of(SIDE) {
                let lines: [_; CELL_BYTES] = lines(source, CELL_BYTES * row);
                for lane in 0..source.columns() {
                    let mut high = 0;
                    let mut low = 0;
                    let mut sum = 0;
                    for (place, line) in lines.into_iter().enumerate() {
                        let value = to_i16(line[lane] * factors[lane]);
                        let unsigned = u32::from(value.wrapping_add(OFFSET));
                        high |= unsigned >> 8 << (8 * place);
                        low |= (unsigned & 0xff) << (8 * place);
                        sum += i32::from(value.cast_signed());
                    }
                    high_bytes[lane] = high;
                    low_bytes[lane] = low;
                    let share = sum.cast_unsigned().wrapping_mul(OFFSET.into());
                    corrections[lane] = corrections[lane].wrapping_add(share);
                }
                for (strip, first) in strips.chunks_mut(strip_bytes).zip((0..).step_by(SIDE)) {
                    let (high, low) = row_of_cells(strip, row).split_at_mut(SIDE);
                    high.copy_from_slice(&high_bytes[first..][..SIDE]);
                    low.copy_from_slice(&low_bytes[first..][..SIDE]);
                }
            }
        },
    );
}

/// The rows of `source` from the `first` on. Those past its end are zeros.
#[inline(always)]
fn lines<const COUNT: usize>(source: MatRef<'_, f32>, first: usize) -> [&[f32]; COUNT] {
    let lanes = source.columns();
    let mut lines = [&[0.0; BAND][..lanes]; COUNT];
    for (line, row) in lines.iter_mut().zip(first..source.rows()) {
        *line = &source.line(row)[..lanes];
    }
    lines
}

#[inline(always)]
fn row_of_cells(strip: &mut [u8], row: usize) -> &mut [u32] {
    cast_slice_mut(&mut strip[row * PLACES * CELL_BYTES..][..PLACES * CELL_BYTES])
}

/// Turns a step of B's layout into one of A's. The cells are only moved, so they can pass as `f32`.
fn transpose(cpu: Cpu, step: &mut [f32]) {
    let before: [f32; SIDE * PLACES] = step.try_into().expect("a whole step");
    let from = MatRef::new(&before, SIDE, PLACES, Order::RowMajor);
    copy(cpu, from, MatMut::new(step, SIDE, PLACES, Order::ColumnMajor));
}
