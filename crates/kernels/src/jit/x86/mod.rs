//! An x86-64 assembler whose vector width is a parameter: the same calls emit VEX code on 256-bit registers or
//! EVEX code on 512-bit ones. It emits no legacy SSE, which stalls some cores when mixed with AVX.

pub(crate) mod ops;
mod ragged;

use std::fmt::Write;

use iced_x86::{Code, Decoder, Encoder, Formatter, Instruction, IntelFormatter, MemoryOperand, Register};

use crate::Isa;

/// The System V registers of the first five integer arguments.
pub(crate) const ARGUMENTS: [Register; 5] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8];

/// A vector register by number, at the assembler's width.
#[derive(Clone, Copy)]
pub(crate) struct Vector(pub(crate) usize);

impl Vector {
    /// The lower half, which holds as many 16-bit values as the whole holds 32-bit ones.
    pub(crate) fn half(self) -> Operand {
        Operand::Half(self)
    }

    /// The lowest 128 bits, for scalar instructions.
    pub(crate) fn xmm(self) -> Register {
        Register::XMM0 + self.0 as u32
    }
}

/// A vector instruction in its 256-bit and its 512-bit encoding.
#[derive(Clone, Copy)]
pub(crate) struct Op(Code, Code);

/// What an instruction works on.
#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Vector(Vector),
    Half(Vector),
    Register(Register),
    Memory(MemoryOperand),
    Immediate(i32),
}

impl From<Vector> for Operand {
    fn from(vector: Vector) -> Self {
        Self::Vector(vector)
    }
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<i32> for Operand {
    fn from(value: i32) -> Self {
        Self::Immediate(value)
    }
}

/// The memory `offset` bytes past `base`.
pub(crate) fn at(base: Register, offset: usize) -> Operand {
    Operand::Memory(MemoryOperand::with_base_displ(base, offset as i64))
}

/// The memory `offset` bytes past the element of `size` bytes that `index` counts from `base`.
pub(crate) fn indexed(base: Register, index: Register, size: usize, offset: usize) -> Operand {
    Operand::Memory(MemoryOperand::with_base_index_scale_displ_size(
        base,
        index,
        size as u32,
        offset as i64,
        1,
    ))
}

/// Emits one instruction: `emit!(assembler, op, operands...)`, the destination first.
macro_rules! emit {
    ($assembler:expr, $op:expr $(, $operand:expr)*) => {
        $assembler.instruction($op.into(), &[$($operand.into()),*])
    };
}
pub(crate) use emit;

impl From<Code> for Op {
    fn from(code: Code) -> Self {
        Self(code, code)
    }
}

/// A place in the code, to jump back to.
#[derive(Clone, Copy)]
pub(crate) struct Label(usize);

/// A jump whose target is still to come.
#[must_use]
pub(crate) struct Forward(Code, usize);

pub(crate) struct Assembler {
    wide: bool,
    encoder: Encoder,
    bytes: Vec<u8>,
}

impl Assembler {
    /// An assembler for `isa`, unless that is no x86 set.
    pub(crate) fn new(isa: Isa) -> Option<Self> {
        let wide = match isa {
            Isa::Portable | Isa::Neon => return None,
            Isa::Avx2 => false,
            Isa::Avx512 => true,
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
    fn build(&self, op: Op, operands: &[Operand]) -> Instruction {
        use Operand::{Immediate as I, Memory as M, Register as R};

        let (code, whole, half) = if self.wide {
            (op.1, Register::ZMM0, Register::YMM0)
        } else {
            (op.0, Register::YMM0, Register::XMM0)
        };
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
            [R(a), R(b), I(c)] => Instruction::with3(code, a, b, c),
            [M(a), R(b), I(c)] => Instruction::with3(code, a, b, c),
            [R(a), R(b), R(c), I(d)] => Instruction::with4(code, a, b, c, d),
            [R(a), R(b), M(c), I(d)] => Instruction::with4(code, a, b, c, d),
            _ => panic!("no such form of {code:?}"),
        };
        instruction.expect("operands fit")
    }

    fn push(&mut self, instruction: Instruction) {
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
        Forward(condition, position)
    }

    /// Makes the next instruction the target of a jump.
    pub(crate) fn land(&mut self, Forward(condition, position): Forward) {
        self.jump(condition, position, self.bytes.len());
    }

    /// Fills a vector with a constant. Changes `rax`.
    pub(crate) fn constant(&mut self, to: Vector, bits: u32) {
        emit!(self, Code::Mov_r32_imm32, Register::EAX, bits.cast_signed());
        emit!(self, Code::VEX_Vmovd_xmm_rm32, to.xmm(), Register::EAX);
        emit!(self, ops::BROADCAST_LOWEST, to, to.xmm());
    }

    /// Gives each `f32` at least the size of the positive `least`, and keeps its sign. Changes `spare`.
    pub(crate) fn raise_size_to(&mut self, values: Vector, least: Vector, spare: Vector) {
        if self.wide {
            const LARGER_SIZE_WITH_FIRST_SIGN: i32 = 0b0011;
            let range = Code::EVEX_Vrangeps_zmm_k1z_zmm_zmmm512b32_imm8_sae;
            return emit!(self, range, values, values, least, LARGER_SIZE_WITH_FIRST_SIGN);
        }
        // Doubling and halving the bits drops the sign.
        emit!(self, ops::ADD_I32, spare, values, values);
        emit!(self, ops::SHIFT_RIGHT_32, spare, spare, 1);
        emit!(self, ops::XOR, values, values, spare);
        emit!(self, ops::MAX_I32, spare, spare, least);
        emit!(self, ops::OR, values, values, spare);
    }

    /// Vector registers.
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

/// The code in Intel syntax, each line after its offset.
pub(crate) fn disassemble(bytes: &[u8]) -> String {
    let mut formatter = IntelFormatter::new();
    formatter.options_mut().set_space_after_operand_separator(true);
    formatter.options_mut().set_branch_leading_zeros(false);
    let mut text = String::new();
    for instruction in Decoder::new(64, bytes, 0) {
        let _ = write!(text, "{:04X}  ", instruction.ip());
        formatter.format(&instruction, &mut text);
        text.push('\n');
    }
    text
}
