//! Registers and addresses.

use iced_x86::{MemoryOperand, Register};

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
