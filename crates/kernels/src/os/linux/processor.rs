//! What Linux tells of the processor, and what it allows.

use std::sync::atomic::{AtomicBool, Ordering};

/// The size of the first core's second-level cache.
pub(crate) fn l2_bytes() -> Option<usize> {
    let text = std::fs::read_to_string("/sys/devices/system/cpu/cpu0/cache/index2/size").ok()?;
    let kilobytes: usize = text.trim().strip_suffix('K')?.parse().ok()?;
    Some(kilobytes << 10)
}

/// The register `MIDR_EL1`, with the core's maker and part number.
#[cfg(target_arch = "aarch64")]
pub(crate) fn core_identity() -> Option<u64> {
    // SAFETY: the call takes no pointers.
    if unsafe { libc::getauxval(libc::AT_HWCAP) } & libc::HWCAP_CPUID == 0 {
        return None;
    }
    let identity;
    // SAFETY: with that capability, the system answers the instruction in the place of the core.
    unsafe {
        std::arch::asm!("mrs {}, midr_el1", out(reg) identity, options(nomem, nostack, preserves_flags))
    };
    Some(identity)
}

/// The standard library detects only NEON's instructions for bfloat16.
#[cfg(target_arch = "aarch64")]
pub(crate) fn has_sve_bf16() -> bool {
    const HWCAP2_SVEBF16: libc::c_ulong = 1 << 12;
    // SAFETY: the call takes no pointers.
    unsafe { libc::getauxval(libc::AT_HWCAP2) & HWCAP2_SVEBF16 != 0 }
}

/// Asks that the process may use AMX, whose first instruction would otherwise end it. A permission lasts, in forks
/// too. Linux refuses if a thread's stack for signals is too small for AMX's registers.
pub(crate) fn may_use_amx() -> bool {
    // Not a `OnceLock`, which a fork could find locked.
    static WAS_ASKED: AtomicBool = AtomicBool::new(false);
    static IS_ALLOWED: AtomicBool = AtomicBool::new(false);
    if !WAS_ASKED.load(Ordering::Acquire) {
        IS_ALLOWED.fetch_or(request_amx(), Ordering::Relaxed);
        WAS_ASKED.store(true, Ordering::Release);
    }
    IS_ALLOWED.load(Ordering::Relaxed)
}

#[cfg(target_arch = "x86_64")]
fn request_amx() -> bool {
    const ARCH_REQ_XCOMP_PERM: libc::c_long = 0x1023;
    const XFEATURE_XTILEDATA: libc::c_long = 18;
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) == 0 }
}

#[cfg(not(target_arch = "x86_64"))]
fn request_amx() -> bool {
    false
}
