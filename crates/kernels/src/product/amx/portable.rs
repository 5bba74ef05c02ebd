//! The portable twin of AMX's kernels. It restores each lane's values, so it needs no corrections.

use bytemuck::cast_slice;

use super::{CELL_BYTES, OFFSET, PLACES, SIDE, STEP_BYTES};
use crate::MatMut;
use crate::cpu::Multiply;
use crate::number::precision::from_bf16;
use crate::product::tile::{Family, Operand};

/// Subtracts the product of the strips `a` and `b` from `c`.
pub(in crate::product) fn subtract(family: Family, steps: usize, a: &[u8], b: &[u8], c: MatMut<'_, f32>) {
    let a = Strip::new(Operand::A, a, steps);
    let b = Strip::new(Operand::B, b, steps);
    if family.multiply == Multiply::AmxI16 {
        subtract_inner_products(a, b, c, Strip::lane_of_i16, |a, b| {
            let products = a.iter().zip(b).map(|(&a, &b)| i32::from(a) * i32::from(b));
            products.fold(0, i32::wrapping_add) as f32
        });
    } else {
        subtract_inner_products(a, b, c, Strip::lane_of_bf16, |a, b| {
            a.iter().zip(b).map(|(a, b)| a * b).sum()
        });
    }
}

fn subtract_inner_products<'a, Value>(
    a: Strip<'a>,
    b: Strip<'a>,
    mut c: MatMut<'_, f32>,
    lane_of: fn(Strip<'a>, usize) -> Vec<Value>,
    inner_product: fn(&[Value], &[Value]) -> f32,
) {
    let columns: Vec<_> = (0..c.columns()).map(|column| lane_of(b, column)).collect();
    for row in 0..c.rows() {
        let of_a = lane_of(a, row);
        for (column, of_b) in columns.iter().enumerate() {
            c[(row, column)] -= inner_product(&of_a, of_b) * a.scales[row] * b.scales[column];
        }
    }
}

#[derive(Clone, Copy)]
struct Strip<'a> {
    operand: Operand,
    cells: &'a [[u8; CELL_BYTES]],
    scales: &'a [f32],
}

impl<'a> Strip<'a> {
    fn new(operand: Operand, bytes: &'a [u8], steps: usize) -> Self {
        let (cells, scales) = bytes.split_at(steps * STEP_BYTES);
        Self { operand, cells: cast_slice(cells), scales: cast_slice(scales) }
    }

    /// The cells of one place, along the whole depth.
    fn cells_at(self, place: usize) -> impl Iterator<Item = [u8; CELL_BYTES]> {
        let index = move |row: usize| match self.operand {
            Operand::A => place * SIDE + row,
            Operand::B => row * PLACES + place,
        };
        self.cells.chunks(SIDE * PLACES).flat_map(move |step| (0..SIDE).map(move |row| step[index(row)]))
    }

    fn lane_of_bf16(self, lane: usize) -> Vec<f32> {
        self.cells_at(lane).flat_map(bytemuck::cast::<_, [u16; 2]>).map(from_bf16).collect()
    }

    fn lane_of_i16(self, lane: usize) -> Vec<i16> {
        let high_bytes = self.cells_at(lane).flatten();
        let low_bytes = self.cells_at(SIDE + lane).flatten();
        let unsigned = high_bytes.zip(low_bytes).map(|(high, low)| u16::from_le_bytes([low, high]));
        unsigned.map(|value| value.wrapping_sub(OFFSET).cast_signed()).collect()
    }
}
