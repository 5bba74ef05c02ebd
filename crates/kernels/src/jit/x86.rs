//! An x86-64 assembler whose vector width is a parameter: the same calls emit VEX code on 256-bit registers or
//! EVEX code on 512-bit ones. It emits no legacy SSE, which stalls some cores when mixed with AVX.

use std::fmt::Write;

use iced_x86::{Code, Decoder, Encoder, Formatter, Instruction, IntelFormatter, MemoryOperand, Register};

use crate::Isa;

/// The System V registers of the first five integer arguments.
pub(crate) const ARGUMENTS: [Register; 5] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8];

/// A vector register by number, at the assembler's width.
#[derive(Clone, Copy)]
pub(crate) struct Vector(pub(crate) usize);

/// A vector instruction in its 256-bit and its 512-bit encoding.
#[derive(Clone, Copy)]
pub(crate) struct Op(Code, Code);

#[rustfmt::skip]
pub(crate) mod ops {
    use iced_x86::Code::*;

    use super::Op;

    pub(crate) const LOAD: Op = Op(VEX_Vmovups_ymm_ymmm256, EVEX_Vmovups_zmm_k1z_zmmm512);
    pub(crate) const STORE: Op = Op(VEX_Vmovups_ymmm256_ymm, EVEX_Vmovups_zmmm512_k1z_zmm);
    pub(crate) const XOR: Op = Op(VEX_Vpxor_ymm_ymm_ymmm256, EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32);
    pub(crate) const BROADCAST_32: Op = Op(VEX_Vbroadcastss_ymm_m32, EVEX_Vbroadcastss_zmm_k1z_xmmm32);
    pub(crate) const BROADCAST_64: Op = Op(VEX_Vbroadcastsd_ymm_m64, EVEX_Vbroadcastsd_zmm_k1z_xmmm64);
    pub(crate) const MULTIPLY_F32: Op = Op(VEX_Vmulps_ymm_ymm_ymmm256, EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er);
    pub(crate) const SUBTRACT_F32: Op = Op(VEX_Vsubps_ymm_ymm_ymmm256, EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er);
    pub(crate) const SUBTRACT_F64: Op = Op(VEX_Vsubpd_ymm_ymm_ymmm256, EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er);
    pub(crate) const FMA_F32: Op = Op(VEX_Vfmadd231ps_ymm_ymm_ymmm256, EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er);
    pub(crate) const FMA_F64: Op = Op(VEX_Vfmadd231pd_ymm_ymm_ymmm256, EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er);
    pub(crate) const ADD_I32: Op = Op(VEX_Vpaddd_ymm_ymm_ymmm256, EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32);
    pub(crate) const SHIFT_LEFT_32: Op = Op(VEX_Vpslld_ymm_ymm_imm8, EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8);
    pub(crate) const MULTIPLY_I16_PAIRS: Op = Op(VEX_Vpmaddwd_ymm_ymm_ymmm256, EVEX_Vpmaddwd_zmm_k1z_zmm_zmmm512);
    pub(crate) const DOT_I16: Op = Op(VEX_Vpdpwssd_ymm_ymm_ymmm256, EVEX_Vpdpwssd_zmm_k1z_zmm_zmmm512b32);
    pub(crate) const DOT_BF16: Op = Op(EVEX_Vdpbf16ps_ymm_k1z_ymm_ymmm256b32, EVEX_Vdpbf16ps_zmm_k1z_zmm_zmmm512b32);
    pub(crate) const I32_TO_F32: Op = Op(VEX_Vcvtdq2ps_ymm_ymmm256, EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er);
    pub(crate) const F16_TO_F32: Op = Op(VEX_Vcvtph2ps_ymm_xmmm128, EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae);
    pub(crate) const U16_TO_U32: Op = Op(VEX_Vpmovzxwd_ymm_xmmm128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256);
}

/// What an instruction works on.
#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Vector(Vector),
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

/// A loop that is still open.
#[must_use]
pub(crate) struct CountDown {
    counter: Register,
    step: i32,
    /// Where the jump past the loop stands, whose target is not known yet.
    skip: usize,
    top: usize,
}

pub(crate) struct Assembler {
    wide: bool,
    encoder: Encoder,
    bytes: Vec<u8>,
}

impl Assembler {
    /// An assembler for `isa`, unless that is no x86 set.
    pub(crate) fn new(isa: Isa) -> Option<Self> {
        let wide = match isa {
            Isa::Portable => return None,
            Isa::Avx2 => false,
            Isa::Avx512 => true,
        };
        Some(Self { wide, encoder: Encoder::new(64), bytes: Vec::new() })
    }

    pub(crate) fn vector_bytes(&self) -> usize {
        if self.wide { 64 } else { 32 }
    }

    /// Panics on operands that the instruction does not take, which only a fault in a generator can cause.
    pub(crate) fn instruction(&mut self, op: Op, operands: &[Operand]) {
        use Operand::{Immediate as I, Memory as M, Register as R};

        let (code, first_vector) = if self.wide { (op.1, Register::ZMM0) } else { (op.0, Register::YMM0) };
        let resolve = |&operand: &Operand| match operand {
            Operand::Vector(Vector(number)) => R(first_vector + number as u32),
            other => other,
        };
        let instruction = match operands.iter().map(resolve).collect::<Vec<_>>()[..] {
            [] => Ok(Instruction::with(code)),
            [M(a)] => Instruction::with1(code, a),
            [R(a), R(b)] => Instruction::with2(code, a, b),
            [R(a), M(b)] => Instruction::with2(code, a, b),
            [R(a), I(b)] => Instruction::with2(code, a, b),
            [M(a), R(b)] => Instruction::with2(code, a, b),
            [R(a), R(b), R(c)] => Instruction::with3(code, a, b, c),
            [R(a), R(b), M(c)] => Instruction::with3(code, a, b, c),
            [R(a), R(b), I(c)] => Instruction::with3(code, a, b, c),
            _ => panic!("no such form of {code:?}"),
        };
        let encoded = self.encode(instruction.expect("operands fit"), self.bytes.len());
        self.bytes.extend(encoded);
    }

    /// Opens a loop that runs while `counter`, which is unsigned, holds at least `step`, and takes that off it.
    pub(crate) fn begin_count_down(&mut self, counter: Register, step: usize) -> CountDown {
        emit!(self, Code::Cmp_rm64_imm32, counter, step as i32);
        let skip = self.bytes.len();
        self.jump(Code::Jb_rel32_64, skip, skip);
        CountDown { counter, step: step as i32, skip, top: self.bytes.len() }
    }

    pub(crate) fn end_count_down(&mut self, CountDown { counter, step, skip, top }: CountDown) {
        emit!(self, Code::Sub_rm64_imm32, counter, step);
        emit!(self, Code::Cmp_rm64_imm32, counter, step);
        self.jump(Code::Jae_rel32_64, self.bytes.len(), top);
        self.jump(Code::Jb_rel32_64, skip, self.bytes.len());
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
