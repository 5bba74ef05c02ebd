//! The loops of the micro-kernel, its plain steps, and the subtraction from C.

use std::ops::Range;

use iced_x86::{Code, Register};

use super::winograd;
use crate::Precision;
use crate::cpu::Multiply;
use crate::jit::x86::{ARGUMENTS, Assembler, Operand, Vector, at, emit, ops};
use crate::product::tile::Tile;

pub(super) const A: Register = ARGUMENTS[0];
pub(super) const B: Register = ARGUMENTS[1];
const C: Register = ARGUMENTS[2];
const C_STRIDE: Register = ARGUMENTS[3];
const STEPS: Register = ARGUMENTS[4];
/// An aligned vector on the stack, from which the widened words of A are broadcast.
const WIDENED: Register = Register::R9;
/// The next row of C to prefetch.
const COMING: Register = Register::RAX;
const STEPS_LEFT: Register = Register::R10;
const REWIND: Register = Register::R11;

const UNROLL: usize = 16;
/// The steps during which one row of C is prefetched. At depth 128, all rows of a tile then arrive in time.
const STEPS_FOR_A_ROW: usize = 8;
/// Strips of A come from the last-level cache, one after another.
const PREFETCH_A_BYTES: usize = 2048;

pub(in crate::product) fn generate(tile: Tile) -> Option<Vec<u8>> {
    let asm = Assembler::new(tile.family.isa)?;
    let vectors = tile.vectors();
    let rows_in_a_pass = if tile.family.uses_winograd {
        let most_rows = (asm.registers() - winograd::OPERAND_REGISTERS) / vectors;
        tile.rows.div_ceil(tile.rows.div_ceil(most_rows))
    } else {
        tile.rows
    };
    let mut generator = Generator { asm, tile, vectors, rows_in_a_pass };
    generator.kernel();
    Some(generator.asm.finish())
}

pub(super) struct Generator {
    pub(super) asm: Assembler,
    pub(super) tile: Tile,
    /// Vector registers across a row of the tile.
    pub(super) vectors: usize,
    /// The rows whose sums are in registers at a time. Where those are not all, the kernel passes over its strips again.
    rows_in_a_pass: usize,
}

impl Generator {
    const WORD: Vector = Vector(0);
    const SCRATCH: Vector = Vector(1);

    fn step_of_b(&self, vector: usize) -> Vector {
        Vector(2 + vector)
    }

    /// The sums take the last registers.
    pub(super) fn sum(&self, row: usize, vector: usize) -> Vector {
        Vector(self.asm.registers() - 1 - (row % self.rows_in_a_pass * self.vectors + vector))
    }

    fn kernel(&mut self) {
        let widens = matches!(self.tile.family.multiply, Multiply::WidenedF16 | Multiply::WidenedBf16);
        if widens {
            emit!(self.asm, Code::Sub_rm64_imm32, Register::RSP, 128);
            emit!(self.asm, Code::Lea_r64_m, WIDENED, at(Register::RSP, 64));
            emit!(self.asm, Code::And_rm64_imm32, WIDENED, -64);
        }
        for top in (0..self.tile.rows).step_by(self.rows_in_a_pass) {
            if top > 0 {
                self.rewind_strips();
            }
            self.pass(top..self.tile.rows.min(top + self.rows_in_a_pass));
        }
        if widens {
            self.asm.advance(Register::RSP, 128);
        }
    }

    fn rewind_strips(&mut self) {
        let family = self.tile.family;
        for (strip, lanes) in [(A, family.rows), (B, family.columns)] {
            let step_bytes = lanes * family.multiply.word_bytes();
            emit!(self.asm, Code::Imul_r64_rm64_imm32, REWIND, STEPS, step_bytes as i32);
            emit!(self.asm, Code::Sub_r64_rm64, strip, REWIND);
        }
    }

    /// Computes `rows` of the tile, and leaves `C` at the row after them.
    fn pass(&mut self, rows: Range<usize>) {
        emit!(self.asm, Code::Mov_r64_rm64, STEPS_LEFT, STEPS);
        emit!(self.asm, Code::Mov_r64_rm64, COMING, C);
        for row in rows.clone() {
            for vector in 0..self.vectors {
                let sum = self.sum(row, vector);
                emit!(self.asm, ops::XOR, sum, sum, sum);
            }
        }
        let unrolls: &[usize] = if self.tile.family.uses_winograd { &[UNROLL, 2, 1] } else { &[UNROLL, 1] };
        for &unroll in unrolls {
            emit!(self.asm, Code::Cmp_rm64_imm32, STEPS_LEFT, unroll as i32);
            let too_few = self.asm.jump_forward(Code::Jb_rel32_64);
            let top = self.asm.here();
            self.steps(rows.clone(), unroll);
            emit!(self.asm, Code::Sub_rm64_imm32, STEPS_LEFT, unroll as i32);
            emit!(self.asm, Code::Cmp_rm64_imm32, STEPS_LEFT, unroll as i32);
            self.asm.jump_back(Code::Jae_rel32_64, top);
            self.asm.land(too_few);
        }
        self.subtract_sums(rows);
    }

    fn steps(&mut self, rows: Range<usize>, count: usize) {
        let family = self.tile.family;
        let a_bytes = family.rows * family.multiply.word_bytes();
        let b_bytes = family.columns * family.multiply.word_bytes();
        for step in 0..count {
            if count == UNROLL {
                self.prefetch(step, rows.start == 0);
            }
            if !family.uses_winograd || count == 1 {
                self.step(rows.clone(), step * a_bytes, step * b_bytes);
            } else if step % 2 == 0 {
                self.pair_of_steps(rows.clone(), step);
            }
        }
        self.asm.advance(A, count * a_bytes);
        self.asm.advance(B, count * b_bytes);
    }

    /// Fetches the share of one `step` of the unrolled loop. C comes a line at a time: all at once, those misses would
    /// hold up the loads of B. Steps beyond the tile's last row fetch the tile below it, whose turn comes soon.
    fn prefetch(&mut self, step: usize, is_first_pass: bool) {
        let a_bytes = self.tile.family.rows * self.tile.family.multiply.word_bytes();
        let c_bytes = self.vectors * self.asm.vector_bytes();
        if is_first_pass {
            for line in (0..UNROLL * a_bytes).step_by(64).filter(|line| line / a_bytes == step) {
                emit!(self.asm, Code::Prefetcht0_m8, at(A, PREFETCH_A_BYTES + line));
            }
        }
        let step_in_row = step % STEPS_FOR_A_ROW;
        for line in (0..c_bytes).step_by(64).filter(|line| line * STEPS_FOR_A_ROW / c_bytes == step_in_row) {
            emit!(self.asm, Code::Prefetcht0_m8, at(COMING, line));
        }
        if step_in_row == STEPS_FOR_A_ROW - 1 {
            emit!(self.asm, Code::Add_r64_rm64, COMING, C_STRIDE);
        }
    }

    fn step(&mut self, rows: Range<usize>, a_offset: usize, b_offset: usize) {
        let family = self.tile.family;
        let word = family.multiply.word_bytes();
        for vector in 0..self.vectors {
            self.load(self.step_of_b(vector), at(B, b_offset + vector * family.vector_len * word));
        }
        // One conversion serves all rows: broadcasting from memory leaves the vector units to the multiplies.
        // The load takes more than a step, and after the last one runs into the scales, which are in the strip.
        let (words, offset, spacing) = if word == 2 {
            assert!(family.vector_len * word <= family.rows * (word + size_of::<f32>()));
            self.load(Self::SCRATCH, at(A, a_offset));
            emit!(self.asm, ops::STORE, at(WIDENED, 0), Self::SCRATCH);
            (WIDENED, 0, size_of::<f32>())
        } else {
            (A, a_offset, word)
        };
        let broadcast = if word == 8 { ops::BROADCAST_64 } else { ops::BROADCAST_32 };
        for row in rows {
            emit!(self.asm, broadcast, Self::WORD, at(words, offset + row * spacing));
            for vector in 0..self.vectors {
                self.multiply_add(self.sum(row, vector), Self::WORD, self.step_of_b(vector), Self::SCRATCH);
            }
        }
    }

    fn load(&mut self, to: Vector, from: Operand) {
        match self.tile.family.multiply {
            Multiply::WidenedF16 => emit!(self.asm, ops::F16_TO_F32, to, from),
            Multiply::WidenedBf16 => {
                emit!(self.asm, ops::U16_TO_U32, to, from);
                emit!(self.asm, ops::SHIFT_LEFT_32, to, to, 16);
            }
            _ => emit!(self.asm, ops::LOAD, to, from),
        }
    }

    /// `sum` += `a`·`b`. It may change `scratch`.
    pub(super) fn multiply_add(&mut self, sum: Vector, a: Vector, b: Vector, scratch: Vector) {
        let op = match self.tile.family.multiply {
            Multiply::F64 => ops::FMA_F64,
            Multiply::F32 | Multiply::WidenedF16 | Multiply::WidenedBf16 => ops::FMA_F32,
            Multiply::DotBf16 => ops::DOT_BF16,
            Multiply::DotI16 => ops::DOT_I16,
            Multiply::PairedI16 => {
                emit!(self.asm, ops::MULTIPLY_I16_PAIRS, scratch, a, b);
                return emit!(self.asm, ops::ADD_I32, sum, sum, scratch);
            }
            other => unreachable!("no set of x86 vectors has {other:?}"),
        };
        emit!(self.asm, op, sum, a, b);
    }

    /// By now `A` and `B` point at the scales. No FMA here, so that i16 gives the bits of the portable twin.
    fn subtract_sums(&mut self, rows: Range<usize>) {
        let multiply = self.tile.family.multiply;
        let bytes = self.asm.vector_bytes();
        let subtract = if multiply == Multiply::F64 { ops::SUBTRACT_F64 } else { ops::SUBTRACT_F32 };
        for row in rows {
            if self.is_winograd_row(row) {
                self.correct(row);
            }
            if multiply.is_scaled() {
                emit!(self.asm, ops::BROADCAST_32, Self::WORD, at(A, row * size_of::<f32>()));
            }
            for vector in 0..self.vectors {
                let sum = self.sum(row, vector);
                if multiply.precision() == Precision::I16 {
                    emit!(self.asm, ops::I32_TO_F32, sum, sum);
                }
                if multiply.is_scaled() {
                    emit!(self.asm, ops::MULTIPLY_F32, sum, sum, Self::WORD);
                    emit!(self.asm, ops::MULTIPLY_F32, sum, sum, at(B, vector * bytes));
                }
                emit!(self.asm, ops::LOAD, Self::SCRATCH, at(C, vector * bytes));
                emit!(self.asm, subtract, sum, Self::SCRATCH, sum);
                emit!(self.asm, ops::STORE, at(C, vector * bytes), sum);
            }
            emit!(self.asm, Code::Add_r64_rm64, C, C_STRIDE);
        }
    }
}
