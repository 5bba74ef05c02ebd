//! The micro-kernel for NEON. A step's words of A stay packed in a vector, and are used lane by lane.

use super::{A, B, C, C_STRIDE, COMING, FIRST_SUM, OF_A, OF_B, PREFETCH_A_BYTES, STEPS, sum};
use crate::Precision;
use crate::cpu::Multiply;
use crate::jit::arm::{Assembler, Condition, V, X, ops};
use crate::product::tile::Tile;

const UNROLL: usize = 8;

pub(super) fn generate(tile: Tile) -> Option<Vec<u8>> {
    let mut generator = Generator { asm: Assembler::new(tile.family.isa)?, tile, vectors: tile.vectors() };
    generator.kernel();
    Some(generator.asm.finish())
}

struct Generator {
    asm: Assembler,
    tile: Tile,
    /// Vector registers across a row of the tile.
    vectors: usize,
}

impl Generator {
    fn kernel(&mut self) {
        let family = self.tile.family;
        let [a_bytes, b_bytes] =
            [family.rows, family.columns].map(|lanes| lanes * family.multiply.word_bytes());
        (0..self.tile.rows.next_multiple_of(2) * self.vectors)
            .for_each(|register| self.asm.zero(V(FIRST_SUM + register)));
        self.asm.offset(COMING, C, 0);
        for unroll in [UNROLL, 1] {
            self.asm.compare_with(STEPS, unroll);
            let too_few = self.asm.jump_forward(Condition::Below);
            let top = self.asm.here();
            if unroll > 1 {
                // A row of C need not start on a cache line.
                [0, 56].into_iter().for_each(|offset| self.asm.prefetch(false, COMING, offset));
                self.asm.add(COMING, COMING, C_STRIDE, 0);
                (0..unroll * a_bytes)
                    .step_by(64)
                    .for_each(|line| self.asm.prefetch(false, A, PREFETCH_A_BYTES + line));
            }
            match family.multiply {
                Multiply::MatrixBf16 => {
                    (0..unroll).for_each(|step| self.step_by_matrices(step * a_bytes, step * b_bytes))
                }
                _ => self.steps_by_lanes(unroll),
            }
            self.asm.advance(A, unroll * a_bytes);
            self.asm.advance(B, unroll * b_bytes);
            self.asm.retreat(STEPS, unroll);
            self.asm.compare_with(STEPS, unroll);
            self.asm.jump_back(Condition::AtLeast, top);
            self.asm.land(too_few);
        }
        self.subtract_sums();
    }

    fn steps_by_lanes(&mut self, count: usize) {
        let family = self.tile.family;
        let mut loaded = None;
        let (multiplies, lanes) = match family.multiply {
            Multiply::F64 => (&[ops::FMA_F64_BY_LANE][..], 2),
            Multiply::LongF16 => (&ops::LONG_F16_BY_LANE[..], 8),
            Multiply::LongI16 => (&ops::LONG_I16_BY_LANE[..], 8),
            _ => (&[ops::FMA_F32_BY_LANE][..], 4),
        };
        for step in 0..count {
            for register in 0..self.vectors.div_ceil(multiplies.len()) {
                self.load(V(OF_B + register), B, step * family.columns + register * lanes, lanes);
            }
            for (row, word) in (0..self.tile.rows).zip(step * family.rows..) {
                let first = word / lanes * lanes;
                let of_a = V(OF_A + word / lanes % 4);
                if loaded.replace(first) != Some(first) {
                    // Only six 16-bit words are rounded up. Scales follow them, which are in the strip.
                    self.load(of_a, A, first, lanes.min(count * family.rows - first).next_power_of_two());
                }
                for vector in 0..self.vectors {
                    let multiply = multiplies[vector % multiplies.len()];
                    let of_b = V(OF_B + vector / multiplies.len());
                    self.asm.by_lane(multiply, sum(self.tile, row, vector), of_b, (of_a, word % lanes));
                }
            }
        }
    }

    /// Loads `count` words from the `first` on.
    fn load(&mut self, to: V, strip: X, first: usize, count: usize) {
        let multiply = self.tile.family.multiply;
        self.asm.load(to, count * multiply.word_bytes(), strip, first * multiply.word_bytes());
        match multiply {
            Multiply::WidenedF16 => self.asm.unary(ops::F16_TO_F32, to, to),
            Multiply::WidenedBf16 => self.asm.unary(ops::BF16_TO_F32, to, to),
            _ => {}
        }
    }

    /// The sums of two rows and four columns are two 2×2 matrices, in the registers that those rows have otherwise.
    fn step_by_matrices(&mut self, a_offset: usize, b_offset: usize) {
        let pairs = 0..self.tile.rows.div_ceil(2);
        pairs.clone().for_each(|pair| self.asm.load(V(OF_A + pair), 16, A, a_offset + 16 * pair));
        for columns in 0..2 * self.vectors {
            let of_b = V(OF_B + columns % 4);
            self.asm.load(of_b, 16, B, b_offset + 16 * columns);
            for pair in pairs.clone() {
                self.asm.binary(
                    ops::MATRIX_BF16,
                    sum(self.tile, 2 * pair + columns % 2, columns / 2),
                    V(OF_A + pair),
                    of_b,
                );
            }
        }
    }

    /// By now `A` and `B` point at the scales. No FMA here, so that i16 gives the bits of the portable twin.
    fn subtract_sums(&mut self) {
        let multiply = self.tile.family.multiply;
        let [scale, own, old] = [OF_A, OF_A + 1, OF_A + 2].map(V);
        let subtract = if multiply == Multiply::F64 { ops::SUBTRACT_F64 } else { ops::SUBTRACT_F32 };
        if multiply.is_scaled() {
            for vector in 0..self.vectors {
                self.asm.load(V(OF_B + vector), 16, B, 16 * vector);
            }
        }
        for row in 0..self.tile.rows {
            if multiply.is_scaled() {
                self.asm.load(scale, 4, A, 4 * row);
            }
            for vector in 0..self.vectors {
                let mut sums = sum(self.tile, row, vector);
                if multiply == Multiply::MatrixBf16 {
                    self.asm.binary(
                        ops::ZIP_64[row % 2],
                        own,
                        sum(self.tile, row & !1, vector),
                        sum(self.tile, row | 1, vector),
                    );
                    sums = own;
                } else if multiply.precision() == Precision::I16 {
                    self.asm.unary(ops::I32_TO_F32, sums, sums);
                }
                if multiply.is_scaled() {
                    self.asm.by_lane(ops::MULTIPLY_F32_BY_LANE, sums, sums, (scale, 0));
                    self.asm.binary(ops::MULTIPLY_F32, sums, sums, V(OF_B + vector));
                }
                self.asm.load(old, 16, C, 16 * vector);
                self.asm.binary(subtract, sums, old, sums);
                self.asm.store(sums, 16, C, 16 * vector);
            }
            self.asm.add(C, C, C_STRIDE, 0);
        }
    }
}
