//! Generates the micro-kernel for x86-64, at either vector width.

use iced_x86::{Code, Register};

use super::tile::{Multiply, Tile};
use crate::Precision;
use crate::jit::x86::{ARGUMENTS, Assembler, Operand, Vector, at, emit, ops};

const A: Register = ARGUMENTS[0];
const B: Register = ARGUMENTS[1];
const C: Register = ARGUMENTS[2];
const C_STRIDE: Register = ARGUMENTS[3];
const STEPS: Register = ARGUMENTS[4];
/// An aligned vector on the stack, from which the widened words of A are broadcast.
const WIDENED: Register = Register::R9;
/// The next row of C to prefetch.
const COMING: Register = Register::RAX;

const UNROLL: usize = 16;
/// Strips of A come from the last-level cache, one after another.
const PREFETCH_A_BYTES: usize = 2048;

pub(super) fn generate(tile: Tile) -> Option<Vec<u8>> {
    let vectors = tile.columns / tile.family.vector_len;
    let mut generator = Generator { asm: Assembler::new(tile.family.isa)?, tile, vectors };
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
    const WORD: Vector = Vector(0);
    const SCRATCH: Vector = Vector(1);

    fn step_of_b(&self, vector: usize) -> Vector {
        Vector(2 + vector)
    }

    fn sum(&self, row: usize, vector: usize) -> Vector {
        Vector(2 + self.vectors * (row + 1) + vector)
    }

    fn kernel(&mut self) {
        let widens = matches!(self.tile.family.multiply, Multiply::WidenedF16 | Multiply::WidenedBf16);
        if widens {
            emit!(self.asm, Code::Sub_rm64_imm32, Register::RSP, 128);
            emit!(self.asm, Code::Lea_r64_m, WIDENED, at(Register::RSP, 64));
            emit!(self.asm, Code::And_rm64_imm32, WIDENED, -64);
        }
        self.start_sums();
        for unroll in [UNROLL, 1] {
            emit!(self.asm, Code::Cmp_rm64_imm32, STEPS, unroll as i32);
            let (too_few, top) = (self.asm.jump_forward(Code::Jb_rel32_64), self.asm.here());
            self.steps(unroll);
            emit!(self.asm, Code::Sub_rm64_imm32, STEPS, unroll as i32);
            emit!(self.asm, Code::Cmp_rm64_imm32, STEPS, unroll as i32);
            self.asm.jump_back(Code::Jae_rel32_64, top);
            self.asm.land(too_few);
        }
        self.subtract_sums();
        if widens {
            self.asm.advance(Register::RSP, 128);
        }
    }

    fn start_sums(&mut self) {
        emit!(self.asm, Code::Mov_r64_rm64, COMING, C);
        for row in 0..self.tile.rows {
            for vector in 0..self.vectors {
                let sum = self.sum(row, vector);
                emit!(self.asm, ops::XOR, sum, sum, sum);
            }
        }
    }

    /// Each round fetches one row of C, a line at a time: all at once, those misses would hold up the loads of B.
    /// Rounds beyond the tile fetch the one below it, which is often next.
    fn steps(&mut self, count: usize) {
        let family = self.tile.family;
        let word = family.multiply.word_bytes();
        let (a_bytes, b_bytes) = (family.rows * word, family.columns * word);
        let c_bytes = self.vectors * self.asm.vector_bytes();
        for step in 0..count {
            for (base, ahead, bytes) in [(A, PREFETCH_A_BYTES, UNROLL * a_bytes), (COMING, 0, c_bytes)] {
                let lines =
                    (0..bytes).step_by(64).filter(|line| count == UNROLL && line * UNROLL / bytes == step);
                lines.for_each(|line| emit!(self.asm, Code::Prefetcht0_m8, at(base, ahead + line)));
            }
            self.step(step * a_bytes, step * b_bytes);
        }
        emit!(self.asm, Code::Add_r64_rm64, COMING, C_STRIDE);
        self.asm.advance(A, count * a_bytes);
        self.asm.advance(B, count * b_bytes);
    }

    fn step(&mut self, a_offset: usize, b_offset: usize) {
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
        for row in 0..self.tile.rows {
            emit!(self.asm, broadcast, Self::WORD, at(words, offset + row * spacing));
            for vector in 0..self.vectors {
                self.multiply_add(self.sum(row, vector), self.step_of_b(vector));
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

    fn multiply_add(&mut self, sum: Vector, b: Vector) {
        let op = match self.tile.family.multiply {
            Multiply::F64 => ops::FMA_F64,
            Multiply::F32 | Multiply::WidenedF16 | Multiply::WidenedBf16 => ops::FMA_F32,
            Multiply::DotBf16 => ops::DOT_BF16,
            Multiply::DotI16 => ops::DOT_I16,
            Multiply::LongF16 | Multiply::LongI16 | Multiply::MatrixBf16 => {
                unreachable!("only NEON has these")
            }
            Multiply::PairedI16 => {
                emit!(self.asm, ops::MULTIPLY_I16_PAIRS, Self::SCRATCH, Self::WORD, b);
                return emit!(self.asm, ops::ADD_I32, sum, sum, Self::SCRATCH);
            }
        };
        emit!(self.asm, op, sum, Self::WORD, b);
    }

    /// By now `A` and `B` point at the scales. No FMA here, so that i16 gives the bits of the portable twin.
    fn subtract_sums(&mut self) {
        let multiply = self.tile.family.multiply;
        let bytes = self.asm.vector_bytes();
        let subtract = if multiply == Multiply::F64 { ops::SUBTRACT_F64 } else { ops::SUBTRACT_F32 };
        for row in 0..self.tile.rows {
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
