//! The cores on which a thread may run.

/// The most cores that an affinity mask can name.
const MOST_CORES: usize = 4096;

type Mask = [u64; MOST_CORES / 64];

/// The cores on which the calling thread may run.
pub(crate) fn affinity() -> Option<Vec<usize>> {
    let mut mask: Mask = [0; _];
    // SAFETY: the system writes at most the given number of bytes.
    let status = unsafe { libc::sched_getaffinity(0, size_of::<Mask>(), mask.as_mut_ptr().cast()) };
    if status != 0 {
        return None;
    }
    let is_set = |core: &usize| mask[core / 64] >> (core % 64) & 1 == 1;
    Some((0..MOST_CORES).filter(is_set).collect())
}

/// Holds the calling thread, and the threads that it starts, to `cores`. A refusal only costs speed.
pub(crate) fn set_affinity(cores: &[usize]) {
    let mut mask: Mask = [0; _];
    for &core in cores {
        if core < MOST_CORES {
            mask[core / 64] |= 1 << (core % 64);
        }
    }
    // SAFETY: the system reads at most the given number of bytes.
    unsafe { libc::sched_setaffinity(0, size_of::<Mask>(), mask.as_ptr().cast()) };
}

/// The core on which the calling thread runs at this moment.
pub(crate) fn current_core() -> Option<usize> {
    // SAFETY: the call has no arguments and changes nothing.
    usize::try_from(unsafe { libc::sched_getcpu() }).ok()
}

/// The number of the NUMA node that has `core`.
pub(crate) fn node_of_core(core: usize) -> Option<usize> {
    let entries = std::fs::read_dir(format!("/sys/devices/system/cpu/cpu{core}")).ok()?;
    entries.flatten().find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok())
}
