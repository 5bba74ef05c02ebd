//! Loom's primitives, in the place of `crates/kernels/src/threads/sync.rs`.

pub use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering, fence};
pub use loom::sync::{Condvar, Mutex, MutexGuard};

pub const SLOTS: usize = 2;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

pub fn wait<'a, T>(condition: &Condvar, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
    condition.wait(guard).unwrap()
}

/// One try, so that both the way that stays awake and the way that sleeps are explored.
pub fn spin_until(mut is_over: impl FnMut() -> bool) -> bool {
    is_over()
}

pub fn yield_now() {
    loom::thread::yield_now();
}
