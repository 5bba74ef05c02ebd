//! Makes newly written code visible to the fetching of instructions, where the system has no call for that.

/// On Arm, the caches of instructions need not follow those of data by themselves.
#[cfg(target_arch = "aarch64")]
pub(super) fn flush_instructions(code: &[u8]) {
    use std::arch::asm;

    const SHORTEST_LINE: usize = 16;
    for line in code.chunks(SHORTEST_LINE) {
        // SAFETY: the address can be read, and these instructions change no value.
        unsafe { asm!("dc cvau, {0}", "dsb ish", "ic ivau, {0}", in(reg) line.as_ptr(), options(nostack)) };
    }
    // SAFETY: barriers change no value.
    unsafe { asm!("dsb ish", "isb", options(nostack)) };
}

/// On x86 they do, and no code is generated for other CPUs.
#[cfg(not(target_arch = "aarch64"))]
pub(super) fn flush_instructions(_code: &[u8]) {}
