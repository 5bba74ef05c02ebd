//! Memory, caches and cores, as `sysctl` tells them. On Apple's chips, level 0 is that of the performance cores.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::OnceLock;

use crate::os::fork::without_fork;

/// Bytes that can be used without swapping. The level is the per cent that `memory_pressure` calls free.
pub(crate) fn machine_room() -> Option<u64> {
    Some(number(c"hw.memsize")? / 100 * number(c"kern.memorystatus_level")?)
}

/// One core's share of the second-level cache.
pub(crate) fn l2_bytes() -> Option<usize> {
    let bytes = number(c"hw.perflevel0.l2cachesize").or_else(|| number(c"hw.l2cachesize"))?;
    let cores = number(c"hw.perflevel0.cpusperl2").unwrap_or(1);
    usize::try_from(bytes.checked_div(cores)?).ok()
}

/// The number of performance cores, if the chip has efficiency cores too.
pub(crate) fn performance_core_count() -> Option<usize> {
    static COUNT: OnceLock<Option<usize>> = OnceLock::new();
    let ask = || {
        if number(c"hw.nperflevels")? < 2 {
            return None;
        }
        usize::try_from(number(c"hw.perflevel0.logicalcpu")?).ok()
    };
    // Asking takes longer than a small solve.
    *COUNT.get().unwrap_or_else(|| without_fork(|| COUNT.get_or_init(ask)))
}

/// Tells the scheduler that somebody waits for the calling thread, which keeps it off the efficiency cores.
pub(crate) fn prefer_performance_cores() {
    // SAFETY: the call takes no pointers. A refusal only costs speed.
    unsafe { libc::pthread_set_qos_class_self_np(libc::qos_class_t::QOS_CLASS_USER_INITIATED, 0) };
}

/// A value of 32 or 64 bits. Every Mac is little-endian, so the shorter kind fills the lower half.
fn number(name: &CStr) -> Option<u64> {
    let mut value = 0u64;
    let mut len = size_of::<u64>();
    // SAFETY: the name ends with a zero, and the system writes at most `len` bytes.
    let status =
        unsafe { libc::sysctlbyname(name.as_ptr(), (&raw mut value).cast(), &mut len, null_mut(), 0) };
    if status == 0 { Some(value) } else { None }
}
