//! The micro-kernel for SVE, at the vector length of this core.
//!
//! Each word of A is broadcast as it is loaded. A multiply by one lane, as in NEON's kernel, would take two
//! micro-operations on the A64FX.

use super::{A, B, C, C_STRIDE, COMING, FIRST_SUM, OF_A, OF_B, PREFETCH_A_BYTES, STEPS, sum};
use crate::cpu::Multiply;
use crate::jit::arm::{Assembler, Condition, Lanes, V, ops};
use crate::product::tile::Tile;

/// Strips of B come from the second-level cache, which the A64FX takes some 40 cycles to reach.
const PREFETCH_B_BYTES: usize = 2048;

pub(super) fn generate(tile: Tile) -> Option<Vec<u8>> {
    let mut generator =
        Generator { asm: Assembler::new(tile.family.isa)?, tile, multiply: tile.family.multiply };
    generator.kernel();
    Some(generator.asm.finish())
}

struct Generator {
    asm: Assembler,
    tile: Tile,
    multiply: Multiply,
}

impl Generator {
    /// A step is long enough to hide the loop's own instructions, so it is not unrolled.
    fn kernel(&mut self) {
        let family = self.tile.family;
        for register in 0..self.tile.rows.next_multiple_of(2) * self.tile.vectors() {
            self.asm.zero(V(FIRST_SUM + register));
        }
        self.prefetch_c();
        let top = self.asm.here();
        if self.multiply == Multiply::MatrixBf16 {
            self.step_by_matrices();
        } else {
            self.step();
        }
        self.asm.prefetch(false, A, PREFETCH_A_BYTES);
        self.asm.prefetch(false, B, PREFETCH_B_BYTES);
        self.asm.advance(A, family.rows * self.multiply.word_bytes());
        self.asm.advance(B, family.columns * self.multiply.word_bytes());
        self.asm.count_down(STEPS);
        self.asm.jump_back(Condition::Above, top);
        self.subtract_sums();
    }

    fn prefetch_c(&mut self) {
        let bytes = self.tile.columns * self.multiply.precision().storage().bytes();
        self.asm.offset(COMING, C, 0);
        for _ in 0..self.tile.rows {
            // A row need not start on a cache line, so its end may lie in one more.
            for offset in (0..bytes).step_by(64).chain([bytes - 8]) {
                self.asm.prefetch(false, COMING, offset);
            }
            self.asm.add(COMING, COMING, C_STRIDE, 0);
        }
    }

    fn step(&mut self) {
        let (lanes, multiply_add) = match self.multiply {
            Multiply::F64 => (Lanes::OF_64, ops::FMA_F64),
            Multiply::F32 => (Lanes::OF_32, ops::FMA_F32),
            Multiply::WidenedF16 | Multiply::WidenedBf16 => (Lanes::OF_16_IN_32, ops::FMA_F32),
            Multiply::SummedF16 => (Lanes::OF_16, ops::FMA_F16),
            Multiply::WideDotI16 => (Lanes::OF_64, ops::WIDE_DOT_I16),
            other => unreachable!("no set of SVE has {other:?}"),
        };
        for vector in 0..self.tile.vectors() {
            self.asm.load_lanes(V(OF_B + vector), lanes, B, vector);
            self.widen(V(OF_B + vector));
        }
        for row in 0..self.tile.rows {
            let word = V(OF_A + row % 4);
            self.asm.broadcast_lane(word, lanes, A, row);
            self.widen(word);
            for vector in 0..self.tile.vectors() {
                self.asm.binary(multiply_add, sum(self.tile, row, vector), word, V(OF_B + vector));
            }
        }
    }

    fn widen(&mut self, values: V) {
        match self.multiply {
            Multiply::WidenedF16 => self.asm.unary(ops::F16_TO_F32, values, values),
            Multiply::WidenedBf16 => self.asm.unary(ops::BF16_TO_F32, values, values),
            _ => {}
        }
    }

    /// Every 128 bits of a register hold the sums of two rows and two columns. So the two registers that two rows
    /// would have for some columns hold the first and the second half of those columns.
    fn step_by_matrices(&mut self) {
        let pairs = 0..self.tile.rows.div_ceil(2);
        for pair in pairs.clone() {
            self.asm.broadcast_128(V(OF_A + pair), A, pair);
        }
        for half in 0..2 * self.tile.vectors() {
            let of_b = V(OF_B + half % 4);
            self.asm.load_lanes(of_b, Lanes::OF_16, B, half);
            for pair in pairs.clone() {
                let sums = sum(self.tile, 2 * pair + half % 2, half / 2);
                self.asm.binary(ops::MATRIX_BF16, sums, V(OF_A + pair), of_b);
            }
        }
    }

    /// By now `A` and `B` point at the scales. No FMA here, so that i16 gives the bits of the portable twin.
    fn subtract_sums(&mut self) {
        let [scale, spare, old] = [OF_A, OF_A + 1, OF_A + 2].map(V);
        let (lanes, subtract) = match self.multiply {
            Multiply::F64 => (Lanes::OF_64, ops::SUBTRACT_F64),
            Multiply::WideDotI16 => (Lanes::OF_32_IN_64, ops::SUBTRACT_F32),
            _ => (Lanes::OF_32, ops::SUBTRACT_F32),
        };
        let vectors_of_c = self.tile.columns / lanes.count(self.asm.vector_bytes());
        if self.multiply.is_scaled() {
            for vector in 0..vectors_of_c {
                self.asm.load_lanes(V(OF_B + vector), lanes, B, vector);
            }
        }
        for row in 0..self.tile.rows {
            if self.multiply.is_scaled() {
                self.asm.broadcast_lane(scale, Lanes::OF_32, A, row);
            }
            for vector in 0..vectors_of_c {
                let sums = self.sums_as_in_c(row, vector, spare);
                if self.multiply.is_scaled() {
                    self.asm.binary(ops::MULTIPLY_F32, sums, sums, scale);
                    self.asm.binary(ops::MULTIPLY_F32, sums, sums, V(OF_B + vector));
                }
                self.asm.load_lanes(old, lanes, C, vector);
                self.asm.binary(subtract, sums, old, sums);
                self.asm.store_lanes(sums, lanes, C, vector);
            }
            self.asm.add(C, C, C_STRIDE, 0);
        }
    }

    /// Brings the sums for one vector of C into its type and order, and returns their register, which may be `spare`.
    fn sums_as_in_c(&mut self, row: usize, vector: usize, spare: V) -> V {
        match self.multiply {
            Multiply::MatrixBf16 => {
                let halves = [row & !1, row | 1].map(|row| sum(self.tile, row, vector));
                self.asm.binary(ops::UNZIP_64[row % 2], spare, halves[0], halves[1]);
                spare
            }
            Multiply::SummedF16 => {
                self.asm.unary(ops::SPREAD_HALVES[vector % 2], spare, sum(self.tile, row, vector / 2));
                self.asm.unary(ops::F16_TO_F32, spare, spare);
                spare
            }
            Multiply::WideDotI16 => {
                let sums = sum(self.tile, row, vector);
                self.asm.unary(ops::I64_TO_F32, sums, sums);
                sums
            }
            _ => sum(self.tile, row, vector),
        }
    }
}
