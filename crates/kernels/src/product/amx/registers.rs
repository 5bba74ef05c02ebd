//! Gives AMX's registers their shape, on the thread that is about to use them.

use std::arch::asm;
use std::marker::PhantomData;

use super::{CELL_BYTES, SIDE};

const REGISTERS: usize = 8;

/// The operand of `ldtilecfg`. It has room for 16 registers, and those that do not exist must be zero.
#[repr(C, align(64))]
struct Configuration {
    palette: u8,
    start_row: u8,
    reserved: [u8; 14],
    row_bytes: [[u16; REGISTERS]; 2],
    rows: [[u8; REGISTERS]; 2],
}

static WHOLE_REGISTERS: Configuration = Configuration {
    palette: 1,
    start_row: 0,
    reserved: [0; _],
    row_bytes: [[(SIDE * CELL_BYTES) as u16; _], [0; _]],
    rows: [[SIDE as u8; _], [0; _]],
};

/// While it lives, this thread's registers have the shape that the kernels need.
///
/// Other libraries on the same thread use other shapes, so the shape is set anew for each product.
pub(in crate::product) struct Registers {
    same_thread: PhantomData<*const ()>,
}

impl Registers {
    /// # Safety
    /// The CPU has AMX, and the system allows its use.
    pub(in crate::product) unsafe fn configure() -> Self {
        // SAFETY: the instruction exists, and reads only the configuration, which is a valid one.
        unsafe {
            asm!("ldtilecfg [{}]", in(reg) &raw const WHOLE_REGISTERS, options(nostack, preserves_flags))
        };
        Self { same_thread: PhantomData }
    }
}

/// Unless the registers are released, the system saves their 8 KiB whenever it switches threads.
impl Drop for Registers {
    fn drop(&mut self) {
        // SAFETY: `configure` has shown that the instruction exists, and no compiled code uses these registers.
        unsafe { asm!("tilerelease", options(nostack, preserves_flags)) };
    }
}
