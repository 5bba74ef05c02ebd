//! The primitives that the pool is built from. The model checker in `checks/loom` puts its own in their place.

use std::sync::PoisonError;
pub(super) use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering, fence};
pub(super) use std::sync::{Condvar, Mutex, MutexGuard};
pub(super) use std::thread::yield_now;
use std::time::{Duration, Instant};

/// How long an idle thread stays awake. It bridges the gaps between the operations of a program.
pub const SPIN: Duration = Duration::from_micros(200);
/// Callers that can have workers at the same time. Any further one does its work alone.
pub(super) const SLOTS: usize = 32;

/// No lock here is held while an invariant is broken, so poisoning means nothing.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn wait<'a, T>(condition: &Condvar, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
    condition.wait(guard).unwrap_or_else(PoisonError::into_inner)
}

/// Waits awake for [`SPIN`] at most, and returns whether `is_over` came true.
pub(super) fn spin_until(mut is_over: impl FnMut() -> bool) -> bool {
    const BUSY_TRIES: usize = 64;
    for _ in 0..BUSY_TRIES {
        if is_over() {
            return true;
        }
        std::hint::spin_loop();
    }
    let start = Instant::now();
    while start.elapsed() < SPIN {
        // There may be more threads than cores, and the awaited one may need this core.
        yield_now();
        if is_over() {
            return true;
        }
    }
    false
}
