//! Makes newly written code visible to the fetching of instructions.

use std::arch::asm;

/// The caches of instructions need not follow those of data by themselves.
pub(in crate::jit) fn make_visible(code: &[u8]) {
    const SHORTEST_LINE: usize = 16;
    for line in code.chunks(SHORTEST_LINE) {
        // SAFETY: the address can be read, and these instructions change no value.
        unsafe { asm!("dc cvau, {0}", "dsb ish", "ic ivau, {0}", in(reg) line.as_ptr(), options(nostack)) };
    }
    // SAFETY: barriers change no value.
    unsafe { asm!("dsb ish", "isb", options(nostack)) };
}
