//! Encodes instructions and jumps into the bytes of one function.

use iced_x86::{Code, Encoder, Instruction, Register};

use super::operand::{Operand, Vector};
use super::ops::{self, Op};
use crate::Isa;

/// Emits one instruction: `emit!(assembler, op, operands...)`, the destination first.
macro_rules! emit {
    ($assembler:expr, $op:expr $(, $operand:expr)*) => {
        $assembler.instruction($op.into(), &[$($operand.into()),*])
    };
}
pub(crate) use emit;

/// A place in the code, to jump back to.
#[derive(Clone, Copy)]
pub(crate) struct Label(usize);

/// A jump whose target is still to come.
#[must_use]
pub(crate) struct Forward {
    condition: Code,
    position: usize,
}

pub(crate) struct Assembler {
    /// Whether vectors have 512 bits, rather than 256.
    pub(super) wide: bool,
    encoder: Encoder,
    bytes: Vec<u8>,
}

impl Assembler {
    /// An assembler for `isa`, unless that is no x86 set.
    pub(crate) fn new(isa: Isa) -> Option<Self> {
        let wide = match isa {
            Isa::Portable | Isa::Neon | Isa::Sve => return None,
            Isa::Avx2 => false,
            Isa::Avx512 | Isa::Amx => true,
        };
        Some(Self { wide, encoder: Encoder::new(64), bytes: Vec::new() })
    }

    pub(crate) fn vector_bytes(&self) -> usize {
        if self.wide { 64 } else { 32 }
    }

    /// Switches between 256 and 512 bits, and returns the earlier setting. An assembler that began narrow must
    /// stay so.
    pub(crate) fn set_wide(&mut self, wide: bool) -> bool {
        std::mem::replace(&mut self.wide, wide)
    }

    pub(crate) fn instruction(&mut self, op: Op, operands: &[Operand]) {
        self.push(self.build(op, operands));
    }

    /// Panics on operands that the instruction does not take, which only a fault in a generator can cause.
    pub(super) fn build(&self, op: Op, operands: &[Operand]) -> Instruction {
        use Operand::{Immediate as I, Memory as M, Register as R};

        let code = if self.wide { op.wide } else { op.narrow };
        let whole = if self.wide { Register::ZMM0 } else { Register::YMM0 };
        let half = if self.wide { Register::YMM0 } else { Register::XMM0 };
        let resolve = |&operand: &Operand| match operand {
            Operand::Vector(Vector(number)) => R(whole + number as u32),
            Operand::Half(Vector(number)) => R(half + number as u32),
            other => other,
        };
        let instruction = match operands.iter().map(resolve).collect::<Vec<_>>()[..] {
            [] => Ok(Instruction::with(code)),
            [R(a)] => Instruction::with1(code, a),
            [M(a)] => Instruction::with1(code, a),
            [R(a), R(b)] => Instruction::with2(code, a, b),
            [R(a), M(b)] => Instruction::with2(code, a, b),
            [R(a), I(b)] => Instruction::with2(code, a, b),
            [M(a), R(b)] => Instruction::with2(code, a, b),
            [R(a), R(b), R(c)] => Instruction::with3(code, a, b, c),
            [R(a), R(b), M(c)] => Instruction::with3(code, a, b, c),
            [R(a), M(b), I(c)] => Instruction::with3(code, a, b, c),
            [R(a), R(b), I(c)] => Instruction::with3(code, a, b, c),
            [M(a), R(b), I(c)] => Instruction::with3(code, a, b, c),
            [R(a), R(b), R(c), I(d)] => Instruction::with4(code, a, b, c, d),
            [R(a), R(b), M(c), I(d)] => Instruction::with4(code, a, b, c, d),
            _ => panic!("no such form of {code:?}"),
        };
        instruction.expect("operands fit")
    }

    pub(super) fn push(&mut self, instruction: Instruction) {
        let encoded = self.encode(instruction, self.bytes.len());
        self.bytes.extend(encoded);
    }

    pub(crate) fn here(&self) -> Label {
        Label(self.bytes.len())
    }

    /// `condition` is a jump with a 32-bit distance, here and in [`Self::jump_forward`].
    pub(crate) fn jump_back(&mut self, condition: Code, Label(target): Label) {
        self.jump(condition, self.bytes.len(), target);
    }

    pub(crate) fn jump_forward(&mut self, condition: Code) -> Forward {
        let position = self.bytes.len();
        self.jump(condition, position, position);
        Forward { condition, position }
    }

    /// Makes the next instruction the target of a jump.
    pub(crate) fn land(&mut self, Forward { condition, position }: Forward) {
        self.jump(condition, position, self.bytes.len());
    }

    /// Fills a vector with a constant. Changes `rax`.
    pub(crate) fn constant(&mut self, to: Vector, bits: u32) {
        emit!(self, Code::Mov_r32_imm32, Register::EAX, bits.cast_signed());
        emit!(self, Code::VEX_Vmovd_xmm_rm32, to.xmm(), Register::EAX);
        emit!(self, ops::BROADCAST_LOWEST, to, to.xmm());
    }

    /// Gives each `f32` at least the size of `least`, which is held with both signs, and keeps its sign.
    pub(crate) fn raise_size_to(&mut self, values: Vector, [least, negative_least]: [Vector; 2]) {
        if self.wide {
            const LARGER_SIZE_WITH_FIRST_SIGN: i32 = 0b0011;
            let range = Code::EVEX_Vrangeps_zmm_k1z_zmm_zmmm512b32_imm8_sae;
            return emit!(self, range, values, values, least, LARGER_SIZE_WITH_FIRST_SIGN);
        }
        // Among values of one sign, the bits grow with the size. Read as unsigned integers, all negative values lie
        // above `least`. Read as signed ones, all positive values lie above `negative_least`.
        emit!(self, Code::VEX_Vpmaxud_ymm_ymm_ymmm256, values, values, least);
        emit!(self, Code::VEX_Vpmaxsd_ymm_ymm_ymmm256, values, values, negative_least);
    }

    /// The number of vector registers.
    pub(crate) fn registers(&self) -> usize {
        if self.wide { 32 } else { 16 }
    }

    /// Adds `bytes` to a pointer.
    pub(crate) fn advance(&mut self, pointer: Register, bytes: usize) {
        emit!(self, Code::Add_rm64_imm32, pointer, bytes as i32);
    }

    /// Ends the function and returns its code.
    pub(crate) fn finish(mut self) -> Vec<u8> {
        emit!(self, Code::VEX_Vzeroupper);
        emit!(self, Code::Retnq);
        self.bytes
    }

    /// Writes a jump at `position`, over an earlier one or at the end.
    fn jump(&mut self, code: Code, position: usize, target: usize) {
        let encoded = self.encode(Instruction::with_branch(code, target as u64).expect("a jump"), position);
        self.bytes.splice(position..self.bytes.len().min(position + encoded.len()), encoded);
    }

    fn encode(&mut self, instruction: Instruction, position: usize) -> Vec<u8> {
        self.encoder.encode(&instruction, position as u64).expect("an encodable instruction");
        self.encoder.take_buffer()
    }
}
