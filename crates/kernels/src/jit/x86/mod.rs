//! An x86-64 assembler whose vector width is a parameter: the same calls emit VEX code on 256-bit registers or
//! EVEX code on 512-bit ones. It emits no legacy SSE, which stalls some cores when mixed with AVX.

mod assembler;
mod disassemble;
mod operand;
pub(crate) mod ops;
mod ragged;

pub(crate) use assembler::{Assembler, Forward, emit};
pub(crate) use disassemble::disassemble;
pub(crate) use operand::{ARGUMENTS, Operand, Vector, at, indexed};
