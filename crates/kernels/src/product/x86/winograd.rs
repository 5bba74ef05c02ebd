//! The steps of an `i16` kernel by Winograd's inner product, which trades half of the multiplies for additions:
//!
//! ```text
//! a₀·b₀ + a₁·b₁ = (a₀ + b₁)·(a₁ + b₀) − a₀·a₁ − b₀·b₁
//! ```
//!
//! The indices count two consecutive steps. The last two terms belong to one lane each, so packing has summed them as
//! that lane's *correction*. Integer sums wrap, so the result has the bits of the plain product.

use std::ops::Range;

use super::generator::{A, B, Generator};
use crate::cpu::Multiply;
use crate::jit::x86::{Vector, at, emit, ops};

/// The two words of a row of A.
const OF_A: [Vector; 2] = [Vector(0), Vector(1)];
/// The two factors of Winograd's product.
const FACTORS: [Vector; 2] = [Vector(2), Vector(3)];
/// The two steps of each of the vectors of B that are held at a time.
const OF_B: [[Vector; 2]; 2] = [[Vector(4), Vector(5)], [Vector(6), Vector(7)]];
/// The registers above, which cannot hold sums.
pub(super) const OPERAND_REGISTERS: usize = 8;

impl Generator {
    /// Whether this row of the tile is summed by Winograd's product.
    ///
    /// With `vpdpwssd`, two steps take two multiplies, or one multiply and two additions. Half of the ports can multiply
    /// and all can add, so two rows of the second kind to one of the first keep every port busy.
    pub(super) fn is_winograd_row(&self, row: usize) -> bool {
        let family = self.tile.family;
        family.uses_winograd && (family.multiply != Multiply::DotI16 || row % 3 != 2)
    }

    /// Adds the steps `first` and `first + 1` to the sums of `rows`.
    pub(super) fn pair_of_steps(&mut self, rows: Range<usize>, first: usize) {
        let family = self.tile.family;
        let word = family.multiply.word_bytes();
        for left in (0..self.vectors).step_by(OF_B.len()) {
            let vectors = left..self.vectors.min(left + OF_B.len());
            for (vector, of_b) in vectors.clone().zip(OF_B) {
                for (step, register) in (first..).zip(of_b) {
                    let lane = vector * family.vector_len;
                    emit!(self.asm, ops::LOAD, register, at(B, (step * family.columns + lane) * word));
                }
            }
            for row in rows.clone() {
                for (step, register) in (first..).zip(OF_A) {
                    emit!(self.asm, ops::BROADCAST_32, register, at(A, (step * family.rows + row) * word));
                }
                for (vector, of_b) in vectors.clone().zip(OF_B) {
                    self.add_pair(row, vector, of_b);
                }
            }
        }
    }

    fn add_pair(&mut self, row: usize, vector: usize, of_b: [Vector; 2]) {
        let sum = self.sum(row, vector);
        if self.is_winograd_row(row) {
            emit!(self.asm, ops::ADD_I16, FACTORS[0], OF_A[0], of_b[1]);
            emit!(self.asm, ops::ADD_I16, FACTORS[1], OF_A[1], of_b[0]);
            self.multiply_add(sum, FACTORS[0], FACTORS[1], FACTORS[0]);
        } else {
            self.multiply_add(sum, OF_A[0], of_b[0], FACTORS[0]);
            self.multiply_add(sum, OF_A[1], of_b[1], FACTORS[0]);
        }
    }

    /// Takes the corrections from the sums of `row`. By now `A` and `B` point at the scales, which the corrections follow.
    pub(super) fn correct(&mut self, row: usize) {
        let family = self.tile.family;
        emit!(self.asm, ops::BROADCAST_32, OF_A[0], at(A, (family.rows + row) * size_of::<i32>()));
        for vector in 0..self.vectors {
            let sum = self.sum(row, vector);
            let lane = vector * family.vector_len;
            emit!(self.asm, ops::SUBTRACT_I32, sum, sum, OF_A[0]);
            emit!(self.asm, ops::SUBTRACT_I32, sum, sum, at(B, (family.columns + lane) * size_of::<i32>()));
        }
    }
}
