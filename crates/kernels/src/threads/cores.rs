//! Which cores the process may use, and how many threads it starts by default.

use std::marker::PhantomData;
use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering};

use super::openmp;
use crate::os;
use crate::os::fork::generation;

/// The numbers of the cores that the process may use.
///
/// Under `OMP_PROC_BIND`, an OpenMP runtime binds the calling thread to one place. The cores of its other places
/// belong to the process too.
pub fn allowed_cores() -> Vec<usize> {
    let Some(mut cores) = os::affinity() else {
        return (0..available_parallelism()).collect();
    };
    cores.extend(openmp::cores_of_all_places());
    cores.sort_unstable();
    cores.dedup();
    cores
}

/// The number of [`allowed_cores`], or fewer if a cgroup's quota of CPU time is smaller.
pub fn usable_core_count() -> usize {
    // Asking the system takes longer than a small solve, so each process asks once. The upper half of this number
    // says which process did, since the child of a fork may have been given other cores.
    static KNOWN: AtomicU64 = AtomicU64::new(0);
    let process = u64::from(generation()) + 1;
    let known = KNOWN.load(Ordering::Relaxed);
    if known >> 32 == process {
        return known as u32 as usize;
    }
    let pinned = Pinned::to(&allowed_cores());
    let count = available_parallelism();
    drop(pinned);
    KNOWN.store(process << 32 | count as u64, Ordering::Relaxed);
    count
}

/// The usable cores without the efficiency cores of Apple's chips, for whose tasks all other threads would wait.
pub(super) fn fast_core_count() -> usize {
    let usable = usable_core_count();
    os::performance_core_count().map_or(usable, |count| count.clamp(1, usable))
}

/// The number of threads that `HALFSTEP_NUM_THREADS` asks for, or else `OMP_NUM_THREADS`.
///
/// The second is meant for all libraries at once, so like OpenBLAS we take no more than the usable cores from it.
pub fn threads_from_environment() -> Option<usize> {
    if let Some(count) = count_in_variable("HALFSTEP_NUM_THREADS") {
        return Some(count);
    }
    count_in_variable("OMP_NUM_THREADS").map(|count| count.min(usable_core_count()))
}

/// OpenMP allows a list, with one count for each level of nesting. The first is for the outermost.
fn count_in_variable(name: &str) -> Option<usize> {
    let value = std::env::var(name).ok()?;
    let first = value.split(',').next()?;
    first.trim().parse().ok().map(NonZero::get)
}

fn available_parallelism() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

/// Holds this thread to some cores until it is dropped. Threads that it starts meanwhile stay there.
#[derive(Debug)]
pub struct Pinned {
    /// The thread's earlier cores, if they were different.
    before: Option<Vec<usize>>,
    same_thread: PhantomData<*const ()>,
}

impl Pinned {
    /// Where the system refuses or has no such notion, the thread stays free.
    pub fn to(cores: &[usize]) -> Self {
        let before = os::affinity().filter(|before| before != cores);
        if before.is_some() {
            os::set_affinity(cores);
        }
        Self { before, same_thread: PhantomData }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if let Some(before) = &self.before {
            os::set_affinity(before);
        }
    }
}
