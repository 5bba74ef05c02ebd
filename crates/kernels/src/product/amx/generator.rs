//! The micro-kernel for AMX. Its sums pass through the stack into AVX-512's registers, which scale and subtract them.

use iced_x86::{Code, Register};

use super::{CELL_BYTES, PLACES, SIDE, STEP_BYTES};
use crate::cpu::Multiply;
use crate::jit::x86::{ARGUMENTS, Assembler, Operand, Vector, at, emit, indexed, ops};
use crate::product::tile::Tile;

const A: Register = ARGUMENTS[0];
const B: Register = ARGUMENTS[1];
const C: Register = ARGUMENTS[2];
const C_STRIDE: Register = ARGUMENTS[3];
const STEPS: Register = ARGUMENTS[4];
/// The square of sums on the stack, row-major.
const STORED: Register = Register::R9;
/// The next row of C to prefetch.
const COMING: Register = Register::RAX;
/// The bytes between two rows of a step of A.
const NARROW_STRIDE: Register = Register::R10;
/// The bytes between two rows of a step of B, or of the stored sums.
const WIDE_STRIDE: Register = Register::R11;

/// For the upper and the lower half of the square, the sums of its left and its right half.
const SUMS: [[Register; 2]; 2] = [[Register::TMM0, Register::TMM1], [Register::TMM2, Register::TMM3]];
const OF_A: [Register; 2] = [Register::TMM4, Register::TMM5];
const OF_B: [Register; 2] = [Register::TMM6, Register::TMM7];

const ROW_BYTES: usize = SIDE * CELL_BYTES;
const STORED_BYTES: usize = PLACES * PLACES * size_of::<f32>();
/// With room to align the sums.
const FRAME_BYTES: usize = STORED_BYTES + 64;

const SUM: Vector = Vector(0);
const SCRATCH: Vector = Vector(1);
const SCALES_OF_B: [Vector; 2] = [Vector(2), Vector(3)];
const CORRECTIONS_OF_B: Vector = Vector(4);
const SCALE_OF_A: Vector = Vector(5);

pub(in crate::product) fn generate(tile: Tile) -> Option<Vec<u8>> {
    let is_i16 = tile.family.multiply == Multiply::AmxI16;
    let (halves_down, halves_across) =
        if is_i16 { (2, 2) } else { (tile.rows.div_ceil(SIDE), tile.vectors()) };
    let mut generator =
        Generator { asm: Assembler::new(tile.family.isa)?, tile, is_i16, halves_down, halves_across };
    generator.kernel();
    Some(generator.asm.finish())
}

struct Generator {
    asm: Assembler,
    tile: Tile,
    is_i16: bool,
    /// How much of the square this tile needs.
    halves_down: usize,
    halves_across: usize,
}

impl Generator {
    fn kernel(&mut self) {
        self.open_frame();
        emit!(self.asm, Code::Mov_rm64_imm32, NARROW_STRIDE, ROW_BYTES as i32);
        emit!(self.asm, Code::Mov_rm64_imm32, WIDE_STRIDE, 2 * ROW_BYTES as i32);
        for (down, across) in self.quarters() {
            emit!(self.asm, Code::VEX_Tilezero_tmm, SUMS[down][across]);
        }
        self.prefetch_c();
        let top = self.asm.here();
        self.step();
        self.asm.advance(A, STEP_BYTES);
        self.asm.advance(B, STEP_BYTES);
        emit!(self.asm, Code::Sub_rm64_imm32, STEPS, 1);
        self.asm.jump_back(Code::Ja_rel32_64, top);
        for (down, across) in self.quarters() {
            let corner = indexed(STORED, WIDE_STRIDE, 1, stored_offset(down * SIDE, across));
            emit!(self.asm, Code::VEX_Tilestored_sibmem_tmm, corner, SUMS[down][across]);
        }
        self.subtract_sums();
        self.asm.advance(Register::RSP, FRAME_BYTES);
    }

    fn quarters(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let halves_across = self.halves_across;
        (0..self.halves_down).flat_map(move |down| (0..halves_across).map(move |across| (down, across)))
    }

    /// The frame is larger than a page, so a write half-way keeps it from stepping over the stack's guard.
    fn open_frame(&mut self) {
        emit!(self.asm, Code::Sub_rm64_imm32, Register::RSP, FRAME_BYTES as i32 / 2);
        emit!(self.asm, Code::Mov_rm64_r64, at(Register::RSP, 0), Register::RAX);
        emit!(self.asm, Code::Sub_rm64_imm32, Register::RSP, FRAME_BYTES as i32 / 2);
        emit!(self.asm, Code::Lea_r64_m, STORED, at(Register::RSP, 63));
        emit!(self.asm, Code::And_rm64_imm32, STORED, -64);
    }

    fn prefetch_c(&mut self) {
        emit!(self.asm, Code::Mov_r64_rm64, COMING, C);
        for _ in 0..self.tile.rows {
            for vector in 0..self.tile.vectors() {
                emit!(self.asm, Code::Prefetcht0_m8, at(COMING, vector * ROW_BYTES));
            }
            emit!(self.asm, Code::Add_r64_rm64, COMING, C_STRIDE);
        }
    }

    /// The registers are not renamed, so each is loaded just before its first use, when its last use is longest ago.
    fn step(&mut self) {
        let multiply =
            if self.is_i16 { Code::VEX_Tdpbuud_tmm_tmm_tmm } else { Code::VEX_Tdpbf16ps_tmm_tmm_tmm };
        for (down, across) in self.quarters() {
            if across == 0 {
                let rows = indexed(A, NARROW_STRIDE, 1, down * SIDE * ROW_BYTES);
                emit!(self.asm, Code::VEX_Tileloadd_tmm_sibmem, OF_A[down], rows);
            }
            if down == 0 {
                // This load's hint lets B pass by the first-level cache, where A stays.
                let rows = indexed(B, WIDE_STRIDE, 1, across * ROW_BYTES);
                emit!(self.asm, Code::VEX_Tileloaddt1_tmm_sibmem, OF_B[across], rows);
            }
            emit!(self.asm, multiply, SUMS[down][across], OF_A[down], OF_B[across]);
        }
    }

    /// By now `A` and `B` point at the scales. No FMA here, so that i16 gives the bits of the portable twin.
    fn subtract_sums(&mut self) {
        let scales_of_b = SCALES_OF_B.into_iter().take(self.tile.vectors()).enumerate();
        for (vector, scales) in scales_of_b.clone() {
            emit!(self.asm, ops::LOAD, scales, at(B, vector * ROW_BYTES));
        }
        if self.is_i16 {
            emit!(self.asm, ops::LOAD, CORRECTIONS_OF_B, at(B, ROW_BYTES));
        }
        for row in 0..self.tile.rows {
            emit!(self.asm, ops::BROADCAST_32, SCALE_OF_A, at(A, row * size_of::<f32>()));
            for (vector, scales) in scales_of_b.clone() {
                if self.is_i16 {
                    self.join_bytes(row);
                } else {
                    emit!(self.asm, ops::LOAD, SUM, stored(row, vector));
                }
                emit!(self.asm, ops::MULTIPLY_F32, SUM, SUM, SCALE_OF_A);
                emit!(self.asm, ops::MULTIPLY_F32, SUM, SUM, scales);
                emit!(self.asm, ops::LOAD, SCRATCH, at(C, vector * ROW_BYTES));
                emit!(self.asm, ops::SUBTRACT_F32, SUM, SCRATCH, SUM);
                emit!(self.asm, ops::STORE, at(C, vector * ROW_BYTES), SUM);
            }
            emit!(self.asm, Code::Add_r64_rm64, C, C_STRIDE);
        }
    }

    /// Sets `SUM` to the products of a row, from the four sums of their bytes.
    fn join_bytes(&mut self, row: usize) {
        let [high, low] = [0, 1];
        let sums = |of_a: usize, of_b: usize| stored(of_a * SIDE + row, of_b);
        emit!(self.asm, ops::SHIFT_LEFT_32, SUM, sums(high, high), 8);
        emit!(self.asm, ops::ADD_I32, SUM, SUM, sums(high, low));
        emit!(self.asm, ops::ADD_I32, SUM, SUM, sums(low, high));
        emit!(self.asm, ops::SHIFT_LEFT_32, SUM, SUM, 8);
        emit!(self.asm, ops::ADD_I32, SUM, SUM, sums(low, low));
        emit!(self.asm, ops::BROADCAST_32, SCRATCH, at(A, (SIDE + row) * size_of::<i32>()));
        emit!(self.asm, ops::SUBTRACT_I32, SUM, SUM, SCRATCH);
        emit!(self.asm, ops::SUBTRACT_I32, SUM, SUM, CORRECTIONS_OF_B);
        emit!(self.asm, ops::I32_TO_F32, SUM, SUM);
    }
}

/// The left or the right half of a row of the stored sums.
fn stored(row: usize, half: usize) -> Operand {
    at(STORED, stored_offset(row, half))
}

fn stored_offset(row: usize, half: usize) -> usize {
    (2 * row + half) * ROW_BYTES
}
